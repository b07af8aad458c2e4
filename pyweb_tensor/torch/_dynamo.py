"""The private names under which programs and libraries still look for `torch.compiler`."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

from pyweb_tensor._src.transforms.jit import JittedModel
from pyweb_tensor.torch._names import ignored, missing, submodule
from pyweb_tensor.torch.compiler import (
    allow_in_graph,
    assume_constant_result,
    disable,
    is_compiling,
    reset,
)

__all__ = ["allow_in_graph", "assume_constant_result", "config", "disable", "is_compiling", "reset"]

config = SimpleNamespace(suppress_errors=False, cache_size_limit=8, recompile_limit=8)
graph_break = mark_dynamic = mark_static = mark_static_address = maybe_mark_dynamic = ignored
eval_frame = submodule(__name__, "eval_frame", OptimizedModule=JittedModel)
# transformers indexes with tensors in such a block under `vmap`, which here needs none.
submodule(__name__, "_trace_wrapped_higher_order_op", TransformGetItemToIndex=nullcontext)

__getattr__ = partial(missing, "torch._dynamo")
