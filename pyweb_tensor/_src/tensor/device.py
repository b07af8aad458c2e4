"""The public face of a back end."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.errors import DeviceError
from pyweb_tensor._src.runtime.devices import devices


class Device:
    """Where tensors are stored and computed. It equals its kind, so `t.device == "cpu"` works."""

    __slots__ = ("_backend",)

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @property
    def kind(self) -> str:
        """`"webgpu"`, `"webgl"`, `"wasm"` or `"cpu"`."""
        return self._backend.kind

    @property
    def name(self) -> str:
        """The adapter's name, as far as the browser tells it."""
        return self._backend.name

    @property
    def features(self) -> frozenset[str]:
        """The optional WebGPU features in use."""
        return self._backend.features

    @property
    def limits(self) -> Mapping[str, int]:
        """The limits in force, under their WebGPU names."""
        return MappingProxyType(self._backend.limits)

    @property
    def is_software(self) -> bool:
        """Whether the work is done by the CPU, as it is on a software adapter."""
        return self._backend.is_software

    @property
    def blocking_reads(self) -> str:
        """How a blocking read here would wait: `"native"`, `"jspi"`, `"canvas"` or `"none"`."""
        return self._backend.blocking_reads

    @property
    def gpu_device(self) -> Any:
        """The `GPUDevice` behind `"webgpu"`, for other code to use too. None for other kinds."""
        return self._backend.gpu_device

    def __eq__(self, other: object) -> bool:
        return other._backend is self._backend if isinstance(other, Device) else other == self.kind

    def __hash__(self) -> int:
        return hash(self.kind)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickled_device, (self.kind,)

    def __repr__(self) -> str:
        return f"Device({self.kind!r}, name={self.name!r})"


def backend_for(device: Device | str | None) -> Backend | None:
    """The back end that a `device=` argument names. None stands for a default not yet open."""
    if device is None:
        return devices.default
    if isinstance(device, Device):
        return device._backend
    backend = backend_of_kind(device)
    devices.named.add(device)
    return backend


def backend_of_kind(kind: str) -> Backend:
    if devices.default and devices.default.kind == kind:
        return devices.default
    return run_blocking(devices.open(kind))


def unpickled_device(kind: str) -> Device:
    """A device of this kind, or where there is none, the default one."""
    try:
        backend = backend_of_kind(kind)
    except DeviceError:
        backend = None
    return Device(backend or run_blocking(devices.open_default()))
