"""The procedure that runs a user's WGSL."""

from typing import Any, NamedTuple, NoReturn

from pyweb_tensor.core.errors import DeviceError
from pyweb_tensor.ops.routines import Procedure


class Dispatch(NamedTuple):
    entry: str
    source: str
    interface: str  # For the command DEFINE.
    workgroups: tuple[int, ...]


def refuse(*_: Any) -> NoReturn:
    raise DeviceError(
        "wgsl: WGSL runs only on the device 'webgpu'; call `await pw.init('webgpu')` before making "
        "the tensors, or write the kernel with @pw.kernel, which runs on every device"
    )


SHADER = Procedure("wgsl", "shaders", refuse)
