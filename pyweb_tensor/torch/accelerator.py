"""PyTorch's newer way of asking for the GPU."""

from functools import partial
from typing import Any

from pyweb_tensor.torch import cuda
from pyweb_tensor.torch._devices import device
from pyweb_tensor.torch._names import answering, ignored, missing, submodule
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


cpu = submodule(
    __package__,
    "cpu",
    is_available=answering(True),
    device_count=answering(1),
    current_device=answering("cpu"),
    set_device=ignored,
    synchronize=synchronize,
)


def get_device_module(device: Any = None) -> Any:
    """`torch.cuda` or `torch.cpu`: by default, the first if there is a GPU."""
    kind = str(device or current_accelerator() or "cpu").partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise RuntimeError(f"get_device_module: {kind!r} has no module; use 'cuda' or 'cpu'")
    return cuda if kind == "cuda" else cpu


__getattr__ = partial(missing, "torch.accelerator")
