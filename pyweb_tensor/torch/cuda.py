"""PyTorch's ways of asking about the GPU, which here is whatever `pw.default_device()` is."""

import gc
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.graph.errors import OutOfMemoryError as OutOfMemoryError
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor.torch import amp as _amp
from pyweb_tensor.torch._devices import (
    has_gpu,
    resolved,
)
from pyweb_tensor.torch._names import alias, answering, ignored, missing, refused, submodule
from pyweb_tensor.torch._tensors import TYPES
from pyweb_tensor.torch.random import cuda_generator

__all__ = [
    "Event", "Stream", "amp", "current_device", "device", "device_count", "empty_cache",
    "get_device_capability", "get_device_name", "get_device_properties", "get_rng_state",
    "get_rng_state_all", "initial_seed", "is_available", "is_bf16_supported", "manual_seed",
    "manual_seed_all", "max_memory_allocated", "memory_allocated", "memory_reserved",
    "reset_peak_memory_stats", "seed", "seed_all", "set_device", "set_rng_state",
    "set_rng_state_all", "synchronize",
]  # fmt: skip

is_available = is_initialized = has_gpu
current_device = answering(0)
is_bf16_supported = answering(True)
is_current_stream_capturing = is_tf32_supported = answering(False)
CUDAGraph, graph = (
    refused(f"torch.cuda.{name}", "use torch.compile") for name in ("CUDAGraph", "graph")
)
init = ipc_collect = ignored


def device_count() -> int:
    """1 with a GPU, or else 0."""
    return int(has_gpu())


def set_device(device: Any) -> None:
    """Check that this is the one GPU."""
    if device != -1:
        resolved(device)


def device(device: Any) -> Any:
    """A `with` block for the one GPU."""
    set_device(device)
    return nullcontext()


def get_device_name(device: Any = None) -> str:
    """The adapter's name, as far as the browser tells it."""
    return resolved("cuda" if device is None else device).name


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """(0, 0): it runs no CUDA."""
    return 0, 0


def get_device_properties(device: Any = None) -> Any:
    """Its name. Browsers do not tell `total_memory`, so that is the largest buffer's size."""
    largest = pw.default_device()._backend.target.max_buffer_bytes
    return SimpleNamespace(name=get_device_name(device), major=0, minor=0, total_memory=largest)


def synchronize(device: Any = None) -> None:
    """Compute every tensor that is still lazy, and block until that is done."""
    if device is not None:
        resolved(device)
    if backlog.unread is None:  # From now on it keeps a list, which spares this search.
        tensors = (x for x in gc.get_objects() if issubclass(type(x), pw.Tensor))
        backlog.list_unread([x._node for x in tensors if getattr(x, "_base", x) is None])
    backlog.start_unread()
    pw.synchronize()


def empty_cache() -> None:
    """Give the memory that is pooled for reuse back to the system."""
    pw.empty_cache()


def memory_allocated(device: Any = None) -> int:
    """The bytes that tensors have."""
    return counters.live_bytes


def memory_reserved(device: Any = None) -> int:
    """The same, with those that are pooled for reuse."""
    return counters.live_bytes + counters.pooled_bytes


def max_memory_allocated(device: Any = None) -> int:
    """The most bytes that were in use at once."""
    return counters.peak_bytes


def reset_peak_memory_stats(device: Any = None) -> None:
    """Start `max_memory_allocated` anew."""
    counters.peak_bytes = counters.live_bytes


max_memory_reserved, reset_max_memory_allocated = max_memory_allocated, reset_peak_memory_stats


default_generators = (cuda_generator,)
initial_seed = cuda_generator.initial_seed


def manual_seed(seed: int) -> None:
    """Start the GPU's stream anew."""
    cuda_generator.manual_seed(seed)


def seed() -> None:
    """The same, from a random seed."""
    cuda_generator.seed()


def get_rng_state(device: Any = "cuda") -> Any:
    """The state of the GPU's stream."""
    return cuda_generator.get_state()


def set_rng_state(new_state: Any, device: Any = "cuda") -> None:
    """Take what `get_rng_state` gave."""
    cuda_generator.set_state(new_state)


def get_rng_state_all() -> list[Any]:
    """A state for each GPU."""
    return [get_rng_state()] * device_count()


def set_rng_state_all(new_states: Any) -> None:
    """Take what `get_rng_state_all` gave."""
    for state in [*new_states][:1]:
        set_rng_state(state)


manual_seed_all, seed_all = manual_seed, seed
random = alias(sys.modules[__name__], "random")


class Event:
    """A point in time, up to which all work is done. Recording one waits for that."""

    def __init__(self, enable_timing: bool = False, **options: Any) -> None:
        self._seconds = float("nan")

    def record(self, stream: Any = None) -> None:
        """Finish the work so far, and note the time."""
        synchronize()
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        """The milliseconds from this event to a later one."""
        return 1000 * (end_event._seconds - self._seconds)

    synchronize = wait = ignored
    query = answering(True)


class Stream(nullcontext[None]):
    """The one queue of the GPU, whose work runs in order."""

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        super().__init__()

    def synchronize(self) -> None:
        """`torch.cuda.synchronize`."""
        synchronize()

    wait_event = wait_stream = ignored


current_stream = default_stream = stream = StreamContext = Stream


def _autocast(enabled: bool = True, dtype: Any = None, cache_enabled: bool = True) -> Any:
    """`torch.autocast` for `"cuda"`."""
    return _amp.autocast("cuda", dtype, enabled)


class _GradScaler(_amp.GradScaler):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__("cuda", *args, **options)


amp = submodule(
    __name__,
    "amp",
    autocast=_autocast,
    GradScaler=_GradScaler,
    custom_fwd=_amp.custom_fwd,
    custom_bwd=_amp.custom_bwd,
)
nvtx = submodule(__name__, "nvtx", range_push=ignored, range_pop=ignored, mark=ignored)


def __getattr__(name: str) -> Any:
    """`FloatTensor` and the like."""
    return TYPES.get(f"torch.cuda.{name}") or missing("torch.cuda", name)
