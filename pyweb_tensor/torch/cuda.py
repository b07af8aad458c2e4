"""PyTorch's ways of asking for the GPU, which here is WebGPU.

Every tensor is on `pw.default_device()`. The name `"cpu"` stands for that device too, because
PyTorch programs expect to mix what they move there with what they have just made.
"""

from functools import partial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.runtime.devices import GPU_KINDS
from pyweb_tensor._src.tensor.device import Device
from pyweb_tensor.torch._names import missing

__all__ = [
    "device_count",
    "empty_cache",
    "get_device_name",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    "synchronize",
]


class device(Device):
    """`"cuda"` is the GPU, and raises without one. `"cpu"` is wherever tensors are made."""

    __slots__ = ("index", "type")

    index: Any
    type: str

    def __init__(self, type: Any, index: int | None = None) -> None:
        if isinstance(type, Device) and not isinstance(type, device):
            super().__init__(type._backend)
            self.type, self.index = ("cuda", 0) if type.kind in GPU_KINDS else ("cpu", None)
            return
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        self.type, _, number = name.partition(":")
        self.index = int(number) if number.isdigit() else number or index
        if self.type not in ("cpu", "cuda") or self.index not in (None, 0):
            raise pw.DeviceError(f"there is no device {name!r}; use 'cuda', 'cuda:0' or 'cpu'")
        if self.type == "cuda" and not is_available():
            raise pw.DeviceError(
                "'cuda' needs a GPU, but the default device is the CPU; check "
                "torch.cuda.is_available(), or `await pw.init('webgpu')` first"
            )
        super().__init__(pw.default_device()._backend)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_device, (str(self),)

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"


def _unpickled_device(name: str) -> device:
    return device(name if is_available() else "cpu")


def checked(place: Any) -> Device | None:
    """The device for a `device=` argument."""
    return place if place is None or isinstance(place, Device) else device(place)


def is_available() -> bool:
    """Whether the default device is a GPU."""
    return pw.default_device().kind in GPU_KINDS


def device_count() -> int:
    """1 with a GPU, or else 0."""
    return int(is_available())


def get_device_name(device: Any = None) -> str:
    """The adapter's name, as far as the browser tells it."""
    return (checked(device) or pw.default_device()).name


def synchronize(device: Any = None) -> None:
    """Block until all work that has been started is done."""
    checked(device)
    pw.synchronize()


def manual_seed(seed: int) -> None:
    """The same as `torch.manual_seed`, since all devices share one stream."""
    pw.random.seed(seed % 2**64)


empty_cache = pw.empty_cache
manual_seed_all = manual_seed


__getattr__ = partial(missing, "torch.cuda")
