"""PyTorch's newer way of asking for the GPU."""

from functools import partial

from pyweb_tensor.torch._devices import device
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.cuda import (
    current_device as current_device_index,
    device_count,
    empty_cache,
    is_available,
    max_memory_allocated,
    memory_allocated,
    set_device as set_device_index,
    synchronize,
)

__all__ = [
    "current_accelerator", "current_device_index", "device_count", "empty_cache", "is_available",
    "max_memory_allocated", "memory_allocated", "set_device_index", "synchronize",
]  # fmt: skip


def current_accelerator(check_available: bool = False) -> device | None:
    """The GPU, if there is one."""
    return device("cuda") if is_available() else None


__getattr__ = partial(missing, "torch.accelerator")
