"""The parts of PyTorch that are not here, but that programs ask whether they are running under."""

from enum import Enum
from typing import Any

from pyweb_tensor.torch._names import answering, ignored, submodule
from pyweb_tensor.torch.autograd.profiler import profile, record_function

_no = answering(False)
_NONE = {"is_available": _no, "device_count": answering(0)}
_HINTS = {"empty_cache": ignored, "manual_seed": ignored, "manual_seed_all": ignored}

is_vulkan_available = is_distributed = _no
thread_safe_generator = answering(None)  # No loader's worker is a thread.

mps = submodule(__package__, "mps", **_NONE, **_HINTS)
xpu = submodule(__package__, "xpu", **_NONE, **_HINTS)
mtia = submodule(__package__, "mtia", **_NONE, **_HINTS)
onnx = submodule(__package__, "onnx", is_in_onnx_export=_no)
overrides = submodule(
    __package__,
    "overrides",
    has_torch_function=_no,
    has_torch_function_unary=_no,
    has_torch_function_variadic=_no,
)
profiler = submodule(
    __package__,
    "profiler",
    ProfilerActivity=Enum("ProfilerActivity", ["CPU", "CUDA"]),
    profile=profile,
    record_function=record_function,
    schedule=ignored,
    tensorboard_trace_handler=ignored,
)
types = submodule(__package__, "types", Device=Any, Number=int | float | bool)
