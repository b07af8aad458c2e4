"""Elementwise ops: promotion, broadcasting, and the cases that NumPy treats specially."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    DType,
    Scalar,
    bool_,
    default_dtype,
    float32,
    int8,
    promote,
    promote_all,
    promote_weak,
    uint64,
)
from pyweb_tensor._src.graph.errors import DTypeError, warn
from pyweb_tensor._src.graph.functions.creation import constant
from pyweb_tensor._src.graph.node import Composite, Node, Op, refuse_tracked
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.casts import CAST, FROM_BITS, TO_BITS
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.shapes import Shape, broadcast_shapes
from pyweb_tensor._src.graph.storage import common_device

# Python scalars are weak: they take the dtype of the tensor that they meet.
Operand: TypeAlias = Node | Scalar

_BOOL_AS_INT8 = (
    ops.FLOOR_DIVIDE,
    ops.REMAINDER,
    ops.FMOD,
    ops.POWER,
    ops.LEFT_SHIFT,
    ops.RIGHT_SHIFT,
)


def as_node(x: Operand) -> Node:
    return x if isinstance(x, Node) else constant(x, default_dtype(x))


def apply(op: Op, srcs: Sequence[Node], shape: Shape, dtype: DType, arg: Any = None) -> Node:
    """A node of any op, on the device of its sources. Nothing else about them is checked."""
    device, depth = None, 0
    for src in srcs:
        if src.device is not device and src.device is not None:
            device = common_device(op.name, device, src.device)
        if src.depth > depth:
            depth = src.depth
    if 0 in shape:
        return constant(0, dtype, shape, device)
    # A tuple of its own, since references are counted to tell which nodes are still held.
    return Node(op, (*srcs,), shape, dtype, device, depth + 1, arg)


def broadcasting(op: Op, srcs: Sequence[Node], dtype: DType, arg: Any = None) -> Node:
    """A node of an elementwise op or composite, whose sources already have their dtypes."""
    return apply(op, srcs, broadcast_shapes(op.name, *[src.shape for src in srcs]), dtype, arg)


def cast(x: Operand, dtype: DType) -> Node:
    if not isinstance(x, Node):
        return constant(x, dtype)
    if x.dtype is dtype:
        return x
    if x.dtype.kind == "c" or dtype.kind == "c":
        return _cast_complex(x, dtype)
    return Node(CAST[dtype], (x,), x.shape, dtype, x.device, x.depth + 1)


def _cast_complex(x: Node, dtype: DType) -> Node:
    if dtype is bool_:
        return binary(ops.NOT_EQUAL, x, 0)
    if dtype.kind != "c":
        warn(f"converting {x.dtype} to {dtype} discards the imaginary part; take .real first")
        return cast(real(x), dtype)
    part = dtypes.real_dtype(dtype)
    return binary(ops.COMPLEX, cast(real(x), part), cast(imag(x), part))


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


def real(x: Node) -> Node:
    return unary(ops.REAL, x) if x.dtype.kind == "c" else x


def imag(x: Node) -> Node:
    return unary(ops.IMAG, x) if x.dtype.kind == "c" else constant(0, x.dtype, x.shape, x.device)


def conjugate(x: Node) -> Node:
    if x.dtype.kind != "c":
        return x
    return binary(ops.COMPLEX, real(x), unary(ops.NEGATIVE, imag(x)))


def common_dtype(a: Operand, b: Operand) -> DType:
    if isinstance(a, Node):
        return promote(a.dtype, b.dtype) if isinstance(b, Node) else promote_weak(a.dtype, b)
    if isinstance(b, Node):
        return promote_weak(b.dtype, a)
    return promote(default_dtype(a), default_dtype(b))


def unary(op: Elementwise, x: Node) -> Node:
    if op.floating and x.dtype.kind in "biu":
        x = cast(x, dtypes.defaults.real)
    result = op.results.get(x.dtype)
    if result is None:
        return _beyond_primitive(op, x.dtype, x)
    return Node(op, (x,), x.shape, result, x.device, x.depth + 1)


def binary(op: Elementwise, a: Operand, b: Operand) -> Node:
    # Nearly every call has two float32 tensors, or one and a real Python number.
    if (
        type(a) is Node
        and a.dtype is float32
        and (b.dtype is float32 if type(b) is Node else not isinstance(b, complex))
    ):
        result = op.results.get(float32) or _refuse(op, float32)
        if not isinstance(b, Node):
            return Node(op, (a, constant(b, float32)), a.shape, result, a.device, a.depth + 1)
    else:
        common = dtypes.floating(common_dtype(a, b)) if op.floating else common_dtype(a, b)
        if common not in op.results:
            return _beyond_primitive(op, common, a, b)
        result = op.results[common]
        a, b = cast(a, common), cast(b, common)
    shape, device = a.shape, a.device
    if b.shape and b.shape != shape:
        shape = broadcast_shapes(op.name, shape, b.shape) if shape else b.shape
    if b.device is not device and b.device is not None:
        device = common_device(op.name, device, b.device)
    return Node(op, (a, b), shape, result, device, (a.depth if a.depth > b.depth else b.depth) + 1)


def where(condition: Operand, a: Operand, b: Operand) -> Node:
    dtype = common_dtype(a, b)
    return broadcasting(ops.WHERE, (cast(condition, bool_), cast(a, dtype), cast(b, dtype)), dtype)


def logical(op: Elementwise, a: Operand, b: Operand) -> Node:
    return binary(op, cast(a, bool_), cast(b, bool_))


# False is the one scalar that leaves every dtype as it is.
RELU = Composite("relu", lambda x, _: binary(ops.MAXIMUM, x, False))


def relu(x: Node) -> Node:
    if x.dtype not in ops.MAXIMUM.results:
        _refuse(ops.MAXIMUM, x.dtype)
    return Node(RELU, (x,), x.shape, x.dtype, x.device, x.depth + 1)


def _clip(x: Node, *rest: Any) -> Node:
    for step, bound in zip(rest[-1], rest, strict=False):
        x = binary(step, x, bound)
    return x


# (x, *bounds). arg: MAXIMUM or MINIMUM, for each bound.
CLIP = Composite("clip", _clip)


def clip(x: Node, low: Operand | None, high: Operand | None) -> Node:
    bounds = {op: end for op, end in ((ops.MAXIMUM, low), (ops.MINIMUM, high)) if end is not None}
    dtype = promote_all(x.dtype, *(common_dtype(x, end) for end in bounds.values()))
    if bounds and dtype.kind == "f":
        srcs = [cast(item, dtype) for item in (x, *bounds.values())]
        return broadcasting(CLIP, srcs, dtype, tuple(bounds))
    # As in NumPy, a Python int that lies outside an integer dtype's range does not bind.
    smallest, largest = INT_RANGE.get(x.dtype, (-math.inf, math.inf))
    if low is not None and not (isinstance(low, int) and low < smallest):
        x = binary(ops.MAXIMUM, x, low)
    if high is not None and not (isinstance(high, int) and high > largest):
        x = binary(ops.MINIMUM, x, high)
    return x


def compare(op: Elementwise, a: Operand, b: Operand) -> Node:
    """EQUAL, NOT_EQUAL, LESS or LESS_EQUAL, exact for integers where promotion would not be."""
    if isinstance(a, Node) and isinstance(b, Node):
        if {a.dtype.kind, b.dtype.kind} != {"i", "u"} or uint64 not in (a.dtype, b.dtype):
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
    op: Elementwise,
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


def _beyond_primitive(op: Elementwise, dtype: DType, *operands: Operand) -> Node:
    """An op on a dtype that it has no form for."""
    if dtype is bool_ and op in _BOOL_AS_INT8:
        return binary(op, *(cast(x, int8) for x in operands))
    # Imported late: it builds on this module, and most programs never need it.
    from pyweb_tensor._src.graph.functions.composites import ON_COMPLEX

    if dtype.kind != "c" or op not in ON_COMPLEX:
        _refuse(op, dtype)
    return ON_COMPLEX[op](*(cast(x, dtype) for x in operands))


def _refuse(op: Elementwise, dtype: DType) -> NoReturn:
    accepted = ", ".join(map(str, op.results))
    raise DTypeError(
        f"{op.name} is not defined for {dtype}, only for {accepted}; convert with .astype()"
    )
