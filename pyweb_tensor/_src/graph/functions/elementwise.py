"""Elementwise ops that are more than one primitive, or that NumPy treats specially."""

import math
from collections.abc import Callable
from typing import Any

from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    DType,
    bool_,
    default_dtype,
    function_dtype,
    uint64,
)
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    Operand,
    binary,
    broadcasting,
    cast,
    constant,
    promoted,
    refuse_dtype,
    refuse_tracked,
    result_dtype,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops, elementwise_rule
from pyweb_tensor._src.graph.primitives.casts import FROM_BITS, TO_BITS


def as_node(x: Operand) -> Node:
    return x if isinstance(x, Node) else constant(x, default_dtype(x))


def real_floating(name: str, dtype: DType) -> DType:
    if dtype.kind == "c":
        raise DTypeError(f"{name} is not defined for {dtype}; use abs() or .real first")
    return function_dtype(dtype)


def bitcast(x: Node, dtype: DType) -> Node:
    """The same bits in another integer or real float dtype of the same size."""
    assert x.dtype.itemsize == dtype.itemsize
    if x.dtype is dtype:
        return x
    if x.dtype.kind == "f":
        refuse_tracked("a bit cast", x)
        x = unary(TO_BITS[x.dtype], x)
    if dtype.kind != "f":
        return cast(x, dtype)
    return unary(FROM_BITS[dtype], cast(x, TO_BITS[dtype].results[dtype]))


def logical(op: ops.Elementwise, a: Operand, b: Operand) -> Node:
    return binary(op, cast(a, bool_), cast(b, bool_))


_RELU_RULE = elementwise_rule(lambda g, out: where(out <= 0, 0, g))
# False is the one scalar that leaves every dtype as it is.
RELU = Composite("relu", lambda x, _: binary(ops.MAXIMUM, x, False), _RELU_RULE)


def relu(x: Node) -> Node:
    if x.dtype not in ops.MAXIMUM.results:
        refuse_dtype(ops.MAXIMUM, x.dtype)
    return Node(RELU, (x,), x.shape, x.dtype, x.device, x.depth + 1)


def _clip(x: Node, *rest: Any) -> Node:
    for step, bound in zip(rest[-1], rest, strict=False):
        x = binary(step, x, bound)
    return x


def _clip_vjp(g: Node, steps: tuple[ops.Elementwise, ...], at: int, x: Node, *bounds: Node) -> Node:
    """A bound gets the gradient only where it changes the value."""
    for place, (step, bound) in enumerate(zip(steps, bounds, strict=True), 1):
        binds = x < bound if step is ops.MAXIMUM else x > bound
        if place >= at:
            g = where(binds, g, 0) if place == at else where(binds, 0, g)
        x = x.apply(step, bound)
    return g


# (x, *bounds). arg: MAXIMUM or MINIMUM, for each bound.
CLIP = Composite("clip", _clip, lambda y, at: (_clip_vjp, y.arg, at, *y.srcs))


def clip(x: Node, low: Operand | None, high: Operand | None) -> Node:
    bounds = {op: end for op, end in ((ops.MAXIMUM, low), (ops.MINIMUM, high)) if end is not None}
    dtype = result_dtype(x, *bounds.values())
    if bounds and dtype.kind == "f":
        srcs = [promoted(item, dtype) for item in (x, *bounds.values())]
        return broadcasting(CLIP, srcs, dtype, tuple(bounds))
    # As in NumPy, a Python int that lies outside an integer dtype's range does not bind.
    smallest, largest = INT_RANGE.get(x.dtype, (-math.inf, math.inf))
    if low is not None and not (isinstance(low, int) and low < smallest):
        x = binary(ops.MAXIMUM, x, low)
    if high is not None and not (isinstance(high, int) and high > largest):
        x = binary(ops.MINIMUM, x, high)
    return x


def compare(op: ops.Elementwise, a: Operand, b: Operand) -> Node:
    """EQUAL, NOT_EQUAL, LESS or LESS_EQUAL, exact for integers where promotion would not be."""
    if isinstance(a, Node) and isinstance(b, Node):
        has_uint64 = a.dtype is uint64 or b.dtype is uint64
        if not has_uint64 or {a.dtype.kind, b.dtype.kind} != {"i", "u"}:
            return binary(op, a, b)
        signed = a if a.dtype.kind == "i" else b
        if_negative = bool(op.reference(*((-1, 0) if signed is a else (0, -1))))
        as_unsigned = binary(op, cast(a, uint64), cast(b, uint64))
        return where(binary(ops.LESS, signed, 0), if_negative, as_unsigned)
    if isinstance(a, Node) and a.dtype in INT_RANGE and isinstance(b, (int, float)):
        return _compare_with_number(op, a, b, lambda x, y: (x, y))
    if isinstance(b, Node) and b.dtype in INT_RANGE and isinstance(a, (int, float)):
        return _compare_with_number(op, b, a, lambda x, y: (y, x))
    return binary(op, a, b)


def _compare_with_number(
    op: ops.Elementwise,
    x: Node,
    number: float,
    ordered: Callable[[Operand, Operand], tuple[Operand, Operand]],
) -> Node:
    low, high = INT_RANGE[x.dtype]
    if low <= number <= high and isinstance(number, int):
        return binary(op, *ordered(x, number))
    if low <= number <= high and number == int(number):
        return binary(op, *ordered(x, int(number)))
    if not low <= number <= high:  # Every element is on the same side of it, as zero is.
        below = above = bool(op.reference(*ordered(0.0, float(number))))
        split = low
    else:
        split = math.floor(number)
        below, above = (bool(op.reference(*ordered(n, number))) for n in (split, split + 1))
    return where(binary(ops.LESS_EQUAL, x, split), below, above)
