"""`torch.compile`, which is `pw.jit`, and what programs ask about it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.transforms.effects import Model
from pyweb_tensor.torch._names import missing, unchanged

__all__ = [
    "allow_in_graph", "assume_constant_result", "compile", "cudagraph_mark_step_begin", "disable",
    "is_compiling", "is_dynamo_compiling", "is_exporting", "reset",
]  # fmt: skip


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
) -> Any:
    """`pw.jit` of a function or a module. Only `disable` changes what it does."""
    if model is None:
        return partial(compile, disable=disable)
    if disable:
        return model
    compiled: Any = pw.jit(model)
    if isinstance(model, Model) and compiled is not model:
        type(compiled)._orig_mod = property(lambda twin: twin._jitted._function)
    return compiled


def is_compiling() -> bool:
    """Whether `compile` or another transform is recording, so that no values can be read."""
    return is_recording()


def is_exporting() -> bool:
    """False: there is no `torch.export`."""
    return False


def reset() -> None:
    """Nothing needs it: a compiled function checks its recordings at each call."""


is_dynamo_compiling, cudagraph_mark_step_begin = is_compiling, reset
allow_in_graph = assume_constant_result = disable = unchanged

__getattr__ = partial(missing, "torch.compiler")
