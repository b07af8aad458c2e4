"""TorchScript, as far as it leaves results alone: scripted and traced code stays Python.

There is no `save` or `load`, since nothing here can run without its source.
"""

from functools import partial
from typing import Any, Final

from pyweb_tensor.torch._names import answering, missing, submodule, unchanged
from pyweb_tensor.torch.futures import fork, wait
from pyweb_tensor.torch.nn import Module

__all__ = [
    "Final", "ScriptModule", "annotate", "annotations", "export", "fork", "freeze", "ignore",
    "interface", "is_scripting", "is_tracing", "optimize_for_inference", "script",
    "script_if_tracing", "script_method", "trace", "trace_module", "unused", "wait",
]  # fmt: skip


class ScriptModule(Module):
    """A module like any other."""


def script(obj: Any, *args: Any, **options: Any) -> Any:
    """The function, class or module itself. For speed, use `torch.compile`."""
    return obj


def trace(func: Any, example_inputs: Any = None, *args: Any, **options: Any) -> Any:
    """The function or module itself, whose branches are therefore taken anew at each call."""
    return func


def trace_module(mod: Any, inputs: Any, *args: Any, **options: Any) -> Any:
    """The module itself."""
    return mod


def annotate(the_type: Any, the_value: Any) -> Any:
    """The value."""
    return the_value


freeze = optimize_for_inference = script
export = ignore = interface = script_if_tracing = script_method = unused = unchanged
_overload = _overload_method = _script_if_tracing = unchanged
is_scripting = is_tracing = answering(False)
annotations = submodule(__name__, "annotations", List=list, Dict=dict, Tuple=tuple)

__getattr__ = partial(missing, "torch.jit")
