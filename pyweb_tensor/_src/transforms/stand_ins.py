"""The tensor that a jitted function gets for a NumPy array, which answers as the array would.

That holds for the program's own code. The library's takes it for any other tensor, as it would have
made one of the array.
"""

# mypy: disable-error-code="override, assignment"

import sys
from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import NUMPY, WIDE, DType
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.tensor.handle import owner_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.purity import is_ours, is_program

_ARITHMETIC = "add and divmod floordiv lshift matmul mod mul or pow rshift sub truediv xor"
# Python offers these to the right operand next.
_BINARY = {f"__{name}__" for name in f"{_ARITHMETIC} eq ge gt le lt ne".split()}
_SPECIAL = {f"__{form}{name}__" for name in _ARITHMETIC.split() for form in "ri"}
_SPECIAL |= {f"__{name}__" for name in ("abs", "getitem", "invert", "neg", "pos")}
_SPECIAL |= {*_BINARY, "__array_function__", "__array_ufunc__"}
_VIEWS = ("T", "imag", "mT", "real")


class StandIn(Tensor):
    """What it computes with numbers and arrays has NumPy's dtype, and is a stand-in too."""

    __slots__ = ()

    _stands_for_array = True

    @classmethod
    def _wrap(cls, value: Node) -> Tensor:
        return Tensor._wrap(value)

    def _viewed(self, view: View) -> Tensor:
        tensor = super()._viewed(view)
        tensor.__class__ = Tensor
        return tensor

    def _claimed_class(self) -> type:
        """An installed package is told the truth, so that it converts the tensor."""
        frame = sys._getframe(1)
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        is_asked = "isinstance" in frame.f_code.co_names and "-packages" not in file
        return (
            np.ndarray if is_asked and is_program(module, file) and not self._is_scalar else StandIn
        )

    __class__ = property(_claimed_class, vars(object)["__class__"].__set__)


def make_plain(result: Any) -> None:
    """Turn the stand-ins that a call hands out into ordinary tensors."""
    for x in leaves(result):
        if type(x) is StandIn:
            x.__class__ = Tensor


def _as_of_array(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*args: Any, **options: Any) -> Any:
        if name in _BINARY and isinstance(args[1], Tensor) and args[1]._dialect:
            return NotImplemented
        given = leaves((args, options))
        meets_tensor = any(isinstance(x, Tensor) and type(x) is not StandIn for x in given)
        if meets_tensor or is_ours(sys._getframe(1).f_globals.get("__name__", "")):
            return method(*args, **options)
        result = NUMPY.call(method, *args, **options)
        may_be_weak = not any(map(_asks_for_64_bits, given))
        for x in leaves(result):
            if type(x) is Tensor:
                x.__class__ = StandIn
                if may_be_weak and x._base is None and x._node.dtype in WIDE:
                    x._node.is_weak = True  # So that it does not widen a float32 model.
        return result

    return call


def _asks_for_64_bits(x: Any) -> bool:
    """Whether an argument has them, or is a dtype and so decides the result's."""
    if isinstance(x, Tensor):
        whole = owner_of(x)._node
        return whole.dtype in WIDE and not whole.is_weak
    if isinstance(x, np.ndarray):
        return bool(x.dtype.itemsize >= 8)
    if isinstance(x, type):
        return issubclass(x, (int, float, complex, np.generic))
    return (
        x.lstrip("<=") in np.sctypeDict if isinstance(x, str) else isinstance(x, np.dtype | DType)
    )


for _name, _member in vars(Tensor).items():
    if _name in _VIEWS:
        setattr(StandIn, _name, property(_as_of_array(_name, _member.fget), _member.fset))
    elif isfunction(_member) and (_name in _SPECIAL or not _name.startswith("_")):
        setattr(StandIn, _name, _as_of_array(_name, _member))
