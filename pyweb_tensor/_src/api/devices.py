"""Choosing a device, and starting or waiting for its work."""

from collections.abc import Sequence
from typing import Any

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import run_async, run_blocking
from pyweb_tensor._src.graph.dtypes import as_dtype
from pyweb_tensor._src.graph.errors import CannotBlockError, DeviceError
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.graph.shapes import as_shape
from pyweb_tensor._src.runtime import reading
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.devices import KINDS, devices as _devices, rank
from pyweb_tensor._src.runtime.flush import flush_blocking
from pyweb_tensor._src.tensor.device import Device, backend_for, backend_of_kind
from pyweb_tensor._src.tensor.handle import Handle, owner_of
from pyweb_tensor._src.tensor.tensor import Tensor, new_array
from pyweb_tensor._src.tensor.typing import DTypeLike


async def init(
    kind: str | None = None,
    *,
    portable: bool | None = None,
    threads: int | None = None,
    gpu_device: Any = None,
    tune: bool | None = None,
) -> Device:
    """Open a device and make it the default. Needed only where Python cannot block for it.

    After a `DeviceLostError`, this opens a new device.

    Args:
        kind: `"webgpu"`, `"webgl"`, `"wasm"` or `"cpu"`, which is used or raises `DeviceError`.
            Without it, the current device stays, or the best one is chosen, with a warning if
            that is not WebGPU.
        portable: Keep to WebGPU's default limits and use no optional shader features, so as to
            behave as the least capable GPU would.
        threads: How many threads `"wasm"` uses, on a page that is cross-origin isolated. It starts
            as `PYWEB_TENSOR_THREADS`, or else as one for each core, up to 8.
        gpu_device: The page's own `GPUDevice`, or wgpu's on the desktop, to compute on. Tensors
            can then share buffers with the code that opened it.
        tune: Whether to time a few kernels for each product that keeps running, and switch to the
            fastest. It starts as true. Without it, a product rounds the same way on every run.
            Either value also waits for the timing that is under way.
    """
    if tune is not None:
        await _devices.set_tuning(bool(tune))
    if threads is not None:
        await run_async(_devices.set_threads(threads))
    if gpu_device is not None:
        if kind not in (None, "webgpu") or portable:
            raise ValueError(
                f"init: gpu_device settles the kind and the limits, got {kind=} and {portable=}"
            )
        return Device(await run_async(_devices.share(gpu_device)))
    return Device(await run_async(_devices.init(kind, portable)))


def default_device() -> Device:
    """The device that new tensors go to."""
    return Device(run_blocking(_devices.open_default()))


def set_default_device(device: Device | str) -> None:
    """Send new tensors to this device. `PYWEB_TENSOR_DEVICE` names the one to start with."""
    _devices.select(device.kind if isinstance(device, Device) else device)
    if isinstance(device, Device):
        _devices.default = backend_for(device)


def is_available(kind: str) -> bool:
    """Whether a device of this kind can be opened."""
    try:
        backend_of_kind(kind)
    except CannotBlockError:
        raise
    except DeviceError:
        return False
    return True


def devices() -> list[Device]:
    """The devices that can be opened, best first."""
    found = [backend_of_kind(kind) for kind in KINDS if is_available(kind)]
    return [Device(backend) for backend in sorted(found, key=rank)]


def eval(*tensors: Any) -> None:
    """Start computing tensors without waiting. They may be in lists, tuples and dicts."""
    roots = roots_of("eval", tensors)
    if is_recording():
        return
    if len(roots) == 1:
        flush_blocking(roots)
    else:
        for device in dict.fromkeys(root.device for root in roots):
            flush_blocking([root for root in roots if root.device is device])
    backlog.note_flush()


def roots_of(name: str, tensors: Any) -> list[Node]:
    """The nodes behind some tensors. A view needs only its owner."""
    roots = []
    is_single = len(tensors) == 1 and isinstance(tensors[0], Handle)
    for item in tensors if is_single else leaves(tensors):
        if not isinstance(item, Handle):
            raise TypeError(f"{name}: expected tensors, got a {type(item).__name__}")
        roots.append(owner_of(item)._node)
    return roots


def synchronize() -> None:
    """Block until all work that has been started is done."""
    run_blocking(reading.synchronize())


async def synchronize_async() -> None:
    """Await the end of all work that has been started."""
    await run_async(reading.synchronize())


def empty_cache() -> None:
    """Give the memory that is pooled for reuse back to the system."""
    for backend in _devices.opened:
        backend.empty_cache()


def from_gpu_buffer(
    buffer: Any, shape: int | Sequence[int], dtype: DTypeLike = "float32"
) -> Tensor:
    """A tensor whose elements are the first bytes of a `GPUBuffer`, in row-major order.

    Nothing is copied, and the buffer is never destroyed. An op on the tensor is submitted at the
    call, so it sees all that was submitted before; an in-place write lands in the buffer.

    Args:
        buffer: A buffer of the default device, with the usages `STORAGE` and `COPY_SRC`.
    """
    from pyweb_tensor._src.tensor.pinning import wrap_foreign  # Late: it loads all of WebGPU.

    sizes = browser.from_js(shape) if browser.is_js(shape) else shape
    return wrap_foreign(buffer, as_shape("from_gpu_buffer", sizes), as_dtype(dtype), new_array)
