"""A back end on a device that other code has opened."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.browser import IN_PYODIDE
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.backends.webgpu.backend import WebGpuBackend
from pyweb_tensor._src.backends.webgpu.driver import DEFAULT_LIMITS
from pyweb_tensor._src.graph.errors import DeviceError


def backend_on(gpu_device: Any, opened: Sequence[Backend]) -> Steps[Backend]:
    """The one in `opened` if there is one, or a new one. The device is known to work."""
    backend = next((known for known in opened if known.gpu_device == gpu_device), None)
    if backend is None:
        module = import_module(f"{__package__}.{'bridge' if IN_PYODIDE else 'desktop'}")
        driver = module.share(gpu_device)
        for name, least in DEFAULT_LIMITS.items():
            if driver.adapter.limits[name] < least:
                raise DeviceError(
                    f"init: the device's {name} is {driver.adapter.limits[name]}, and kernels "
                    f"need {least}; ask for that in requiredLimits"
                )
        backend = WebGpuBackend(driver)
    yield from backend.confirm()
    return backend
