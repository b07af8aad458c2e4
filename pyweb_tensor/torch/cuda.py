"""PyTorch's ways of asking for the GPU, which here is WebGPU.

Every tensor is on `pw.default_device()`. The name `"cpu"` stands for that device too, because
PyTorch programs expect to mix what they move there with what they have just made.
"""

from functools import partial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.runtime.devices import GPU_KINDS
from pyweb_tensor.torch._devices import checked, device as device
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
