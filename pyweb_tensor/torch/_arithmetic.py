"""Arithmetic under PyTorch's promotion, in which int64 does not turn float32 into float64."""

# mypy: disable-error-code="override, assignment"

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeAlias

from pyweb_tensor._src.graph.dtypes import defaults
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.node import Node, binary, unary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor

Method: TypeAlias = Callable[..., Any]


def _operator(name: str, build: Callable[..., Node] | None = None) -> Method:
    """The method of `Tensor` under PyTorch's rules.

    They agree on floats of one dtype, which therefore skip them. `build` spares a call.
    """
    inherited = getattr(Tensor, name)

    @wraps(inherited)
    def method(self: Tensor, other: Any) -> Any:
        if (a := node_of(self)).dtype.kind == "f":
            b = node_of(other) if isinstance(other, Tensor) else other
            if b.dtype is a.dtype if type(b) is Node else type(b) in (int, float):
                return self._wrap(build(a, b)) if build else inherited(self, other)
        return defaults.of_torch.call(inherited, self, other)

    return method


def _function(op: ops.Elementwise) -> Method:
    def method(self: Tensor) -> Any:
        x = node_of(self)
        return self._wrap(
            unary(op, x) if x.dtype.kind == "f" else defaults.of_torch.call(unary, op, x)
        )

    method.__doc__ = getattr(Tensor, op.name).__doc__
    return method


class Arithmetic(Tensor):
    __slots__ = ()

    __add__ = _operator("__add__", partial(binary, ops.ADD))
    __sub__ = _operator("__sub__", partial(binary, ops.SUBTRACT))
    __mul__ = _operator("__mul__", partial(binary, ops.MULTIPLY))
    __rmul__ = _operator("__rmul__", partial(binary, ops.MULTIPLY))
    __truediv__ = _operator("__truediv__", partial(binary, ops.DIVIDE))
    __pow__ = _operator("__pow__", power)
    exp, log, sqrt = _function(ops.EXP), _function(ops.LOG), _function(ops.SQRT)
    sin, cos = _function(ops.SIN), _function(ops.COS)
    tanh, sigmoid = _function(ops.TANH), _function(ops.SIGMOID)


_OTHERS = """
    __radd__ __iadd__ __rsub__ __isub__ __imul__ __rtruediv__ __itruediv__ __floordiv__
    __rfloordiv__ __ifloordiv__ __mod__ __rmod__ __imod__ __rpow__ __ipow__
    __eq__ __ne__ __lt__ __le__ __gt__ __ge__ maximum minimum
"""
for _name in _OTHERS.split():
    setattr(Arithmetic, _name, _operator(_name))
