"""Gradients of elementwise ops."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from pyweb_tensor._src.autograd.tape import same
from pyweb_tensor._src.graph.functions import composites
from pyweb_tensor._src.graph.functions.creation import constant
from pyweb_tensor._src.graph.functions.elementwise import conjugate
from pyweb_tensor._src.graph.functions.formulas import Term, joined, where
from pyweb_tensor._src.graph.functions.real_functions import LN2, LOG10_E, exponent, sqrt
from pyweb_tensor._src.graph.node import VJP, Node, Rule
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.casts import CAST

X, Y, OUT = 0, 1, -1  # What a derivative needs: a source, or the result.

Derivative: TypeAlias = tuple[Any, ...]  # A function of `g` and other terms, then which those are.


def rule(*derivatives: Derivative) -> Rule:
    """The rule for an op that has one derivative for each source."""

    def vjp(node: Node, at: int) -> VJP:
        function, *needs = derivatives[at]
        return _on_terms, function, *[node if need == OUT else node.srcs[need] for need in needs]

    return vjp


def _on_terms(g: Node, function: Callable[..., Term], *saved: Node) -> Node:
    return function(Term(g), *map(Term, saved)).node


def _passes(node: Node, at: int) -> VJP:
    return (same,)


def _zero(g: Term) -> Term:
    return Term(constant(0, g.node.dtype, g.node.shape, g.node.device))


def _steps(node: Node, at: int) -> VJP:
    return _on_terms, _zero


def _nonzero(x: Term) -> Term:
    return where(x.equals(0), 1, x)


def _over(x: Term, size: Term) -> Term:
    """Zero where the size is, as PyTorch has it at the tip of a cone."""
    return where(size.equals(0), 0, x / _nonzero(size))


def _conjugate(x: Term) -> Term:
    return Term(conjugate(x.node))


def _share_of_larger(g: Term, own: Term, other: Term) -> Term:
    return where(own < other, 0, where(own.equals(other), g * 0.5, g))


def _power_by_base(g: Term, x: Term, y: Term) -> Term:
    return g * y * x.apply(ops.POWER, where(y.equals(0), 1, y) - 1)


def _power_by_exponent(g: Term, x: Term, out: Term) -> Term:
    return g * out * where(x.equals(0) & ~out.apply(ops.ISINF), 1, x).apply(ops.LOG)


def _absolute(g: Term, x: Term) -> Term:
    if x.node.dtype.kind != "c":
        return where(x.equals(0), 0, where(x < 0, -g, g))
    return _length(g, x, abs(x))


def _length(g: Term, x: Term, out: Term) -> Term:
    return g * _over(_conjugate(x), out)


def _sign(node: Node, at: int) -> VJP:
    return (_on_terms, _direction, *node.srcs, node) if node.dtype.kind == "c" else _steps(node, at)


def _direction(g: Term, x: Term, out: Term) -> Term:
    return _over(g - _conjugate(g * out * out), 2 * abs(x))


def _copysign(g: Term, x: Term, y: Term) -> Term:
    return _absolute(where(y.apply(ops.SIGNBIT), -g, g), x)


def _angle(g: Term, x: Term, y: Term) -> Term:
    size = Term(composites.HYPOT(x.node, y.node))
    return g * _over(_over(x, size), size)


def _by_divisor(g: Term, x: Term, y: Term, out: Term) -> Term:
    return g * ((out - x) / y).apply(ops.RINT)


def _share_of_sum(scale: float) -> Rule:
    def share(g: Term, x: Term, y: Term) -> Term:
        return g * (where(x.apply(ops.ISINF) & x.equals(y), 0, x - y) * scale).apply(ops.SIGMOID)

    return rule((share, X, Y), (share, Y, X))


def _sinc(g: Term, x: Term, out: Term) -> Term:
    is_near, angle = abs(x) < 0.03, x * math.pi
    square = angle * angle
    series = angle * (-math.pi / 3) * (1 - square / 10 * (1 - square / 28))
    return g * where(is_near, series, (angle.apply(ops.COS) - out) / where(is_near, 1, x))


def _clip(node: Node, at: int) -> VJP:
    return _clipped, node.arg, at, *node.srcs


def _clipped(g: Node, steps: tuple[ops.Elementwise, ...], at: int, *srcs: Node) -> Node:
    """A bound gets the gradient only where it changes the value."""
    value, share = Term(srcs[0]), Term(g)
    for place, (step, bound) in enumerate(zip(steps, map(Term, srcs[1:]), strict=True), 1):
        binds = value < bound if step is ops.MAXIMUM else value > bound
        if place >= at:
            share = where(binds, share, 0) if place == at else where(binds, 0, share)
        value = value.apply(step, bound)
    return share.node


RULES: dict[str, Rule] = {
    **dict.fromkeys(["add", "copy", "guard", "kept", *(op.name for op in CAST.values())], _passes),
    **dict.fromkeys(["floor", "ceil", "trunc", "rint", "floor_divide"], _steps),
    **dict.fromkeys(["remainder", "fmod"], rule((lambda g: g,), (_by_divisor, X, Y, OUT))),
    **dict.fromkeys(["abs", "norm"], rule((_length, X, OUT))),
    "subtract": rule((lambda g: g,), (Term.__neg__,)),
    "negative": rule((Term.__neg__,)),
    "multiply": rule((Term.__mul__, Y), (Term.__mul__, X)),
    "divide": rule((Term.__truediv__, Y), (lambda g, y, out: -g * out / y, Y, OUT)),
    "power": rule((_power_by_base, X, Y), (_power_by_exponent, X, OUT)),
    "maximum": rule((_share_of_larger, X, Y), (_share_of_larger, Y, X)),
    "minimum": rule((_share_of_larger, Y, X), (_share_of_larger, X, Y)),
    "relu": rule((lambda g, out: where(out > 0, g, 0), OUT)),
    "absolute": rule((_absolute, X)),
    "where": rule((), (lambda g, c: where(c, g, 0), X), (lambda g, c: where(c, 0, g), X)),
    "sqrt": rule((lambda g, out: g / (out * 2), OUT)),
    "exp": rule((Term.__mul__, OUT)),
    "expm1": rule((lambda g, x: g * x.apply(ops.EXP), X)),
    "log": rule((Term.__truediv__, X)),
    "log1p": rule((lambda g, x: g / (x + 1), X)),
    "sin": rule((lambda g, x: g * x.apply(ops.COS), X)),
    "cos": rule((lambda g, x: -g * x.apply(ops.SIN), X)),
    "tanh": rule((lambda g, out: g * (1 - out * out), OUT)),
    "sigmoid": rule((lambda g, out: g * out * (1 - out), OUT)),
    "clip": _clip,
    "sign": _sign,
    "modf": _passes,
    "copysign": rule((_copysign, X, Y), (_zero,)),
    "nextafter": rule((lambda g: g,), (_zero,)),
    "heaviside": rule((_zero,), (lambda g, x: where(x.equals(0), g, 0), X)),
    "ldexp": rule((lambda g, y: g.apply(ops.LDEXP, y), Y), (_zero,)),
    "frexp": rule((lambda g, x: g.apply(ops.LDEXP, -exponent(x)), X)),
    "hypot": rule((_length, X, OUT), (_length, Y, OUT)),
    "deviation": rule((lambda g, out: _over(g, out * 2), OUT)),
    "cbrt": rule((lambda g, out: g / (3 * out * out), OUT)),
    "exp2": rule((lambda g, out: g * out * LN2, OUT)),
    "log2": rule((lambda g, x: g / (x * LN2), X)),
    "log10": rule((lambda g, x: g * LOG10_E / x, X)),
    "logaddexp": _share_of_sum(1),
    "logaddexp2": _share_of_sum(LN2),
    "tan": rule((lambda g, out: g * (1 + out * out), OUT)),
    "asin": rule((lambda g, x: g / sqrt((1 - x) * (1 + x)), X)),
    "acos": rule((lambda g, x: -g / sqrt((1 - x) * (1 + x)), X)),
    "atan": rule((lambda g, x: g / (1 + x * x), X)),
    "atan2": rule((_angle, Y, X), (lambda g, y, x: -_angle(g, y, x), X, Y)),
    "sinh": rule((lambda g, x: g * Term(composites.COSH(x.node)), X)),
    "cosh": rule((lambda g, x: g * Term(composites.SINH(x.node)), X)),
    "asinh": rule((lambda g, x: g / sqrt(x * x + 1), X)),
    "acosh": rule((lambda g, x: g / (sqrt(x - 1) * sqrt(x + 1)), X)),
    "atanh": rule((lambda g, x: g / ((1 - x) * (1 + x)), X)),
    "sinc": rule((_sinc, X, OUT)),
    "real": rule((lambda g: g,)),
    "imag": rule((lambda g: joined((g.like(0), -g)),)),
    "complex": rule((lambda g: g.apply(ops.REAL),), (lambda g: -g.apply(ops.IMAG),)),
}
