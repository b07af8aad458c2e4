"""PyTorch's devices.

`"cpu"` and `"cuda"` are two names for `pw.default_device()`, so a program that never asks for the
GPU still runs on it. A tensor remembers the name that it was made on or moved to, and an op's
result takes its inputs'. `"meta"` is a device of its own, whose tensors have shapes and no data.
"""

from contextvars import ContextVar
from typing import Any, ClassVar, Self

from pyweb_tensor._src.backends.meta import META
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.errors import DeviceError
from pyweb_tensor._src.runtime.devices import GPU_KINDS, devices
from pyweb_tensor._src.tensor.device import Device

# Programs name these while they look for an accelerator. Only the first three can hold a tensor.
_TYPES = ("cpu", "cuda", "meta", "mps", "xpu", "xla", "hpu", "mtia")

_blocks: ContextVar[tuple["device", ...]] = ContextVar("device_blocks", default=())


class device(Device):
    """A device's type and index. As a `with` block, it is where new tensors go."""

    __slots__ = ("_chosen", "index", "type")

    _default: ClassVar["device"]
    _is_cuda_used: ClassVar[bool] = False  # Until then, no op looks at where its inputs are.

    index: Any
    type: str

    def __init__(self, type: Any, index: int | None = None) -> None:
        self._chosen: Any = None  # The back end, if one of `pw`'s devices was given.
        if isinstance(type, device):
            self.type, self.index, self._chosen = type.type, type.index, type._chosen
        elif isinstance(type, Device):
            self.type, self.index = ("cuda", 0) if type.kind in GPU_KINDS else ("cpu", None)
            self._chosen = type._backend
        elif isinstance(type, (str, int)):
            name = f"cuda:{type}" if isinstance(type, int) else type
            self.type, colon, number = name.partition(":")
            if self.type not in _TYPES or (colon and not number.isdigit()):
                raise DeviceError(f"there is no device {name!r}; use 'cpu', 'cuda' or 'meta'")
            self.index = int(number) if colon else index
        else:
            raise TypeError(f"device: expected a name, an index or a device, got {type!r}")

    @property
    def _backend(self) -> Any:  # type: ignore[override]
        if self.type == "meta":
            return META
        return self._chosen or devices.default or run_blocking(devices.open_default())

    def __enter__(self) -> Self:
        _blocks.set((*_blocks.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        _blocks.set(_blocks.get()[:-1])

    def __eq__(self, other: object) -> bool:
        if isinstance(other, device):
            return (self.type, self.index) == (other.type, other.index)
        return isinstance(other, Device) and other._backend is self._backend

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_device, (str(self),)

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"


CPU, CUDA, ON_META = device("cpu"), device("cuda:0"), device("meta")
device._default = CPU


def _unpickled_device(name: str) -> device:
    return CPU if name.startswith("cuda") and not has_gpu() else device(name)


def has_gpu() -> bool:
    """Whether the default device is a GPU."""
    return CPU.kind in GPU_KINDS


def resolved(place: Any) -> device:
    """The device for a `device=` argument. None stands for the default."""
    if place is None:
        place = blocks[-1] if (blocks := _blocks.get()) else device._default
    if place is CPU or place is CUDA:
        return place
    found = device(place)
    if found._chosen is not None:
        return found
    if found.type in ("cpu", "meta"):
        return CPU if found.type == "cpu" else ON_META
    if found.type != "cuda" or found.index:
        raise DeviceError(f"there is no device '{found}' here; use 'cuda', 'cuda:0' or 'cpu'")
    if not has_gpu():
        raise DeviceError(
            "'cuda' needs a GPU, but the default device is the CPU; check "
            "torch.cuda.is_available(), or `await pw.init('webgpu')` first"
        )
    return CUDA


def checked(place: Any) -> device | None:
    """`resolved`, but None stays None."""
    return None if place is None else resolved(place)


def get_default_device() -> device:
    """Where new tensors go."""
    return resolved(None)


def set_default_device(device: Any) -> None:
    """Send new tensors to this device. None stands for `"cpu"`."""
    type(CPU)._default = checked(device) or CPU
