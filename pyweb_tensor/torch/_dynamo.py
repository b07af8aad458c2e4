"""The private names under which programs and libraries still look for `torch.compiler`."""

from functools import partial
from types import SimpleNamespace

from pyweb_tensor.torch._names import ignored, missing
from pyweb_tensor.torch.compiler import allow_in_graph, disable, is_compiling, reset

__all__ = ["allow_in_graph", "config", "disable", "is_compiling", "reset"]

config = SimpleNamespace(suppress_errors=False, cache_size_limit=8, recompile_limit=8)
graph_break = mark_dynamic = mark_static = mark_static_address = maybe_mark_dynamic = ignored

__getattr__ = partial(missing, "torch._dynamo")
