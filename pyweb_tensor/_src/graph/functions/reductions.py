"""Reductions over axes, and the composites that are built on them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf, nan, prod
from typing import Any

from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    WIDE,
    DType,
    bool_,
    defaults,
    float32,
    float64,
    floating,
    int32,
    int64,
    uint32,
    uint64,
    working,
)
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip, real_floating
from pyweb_tensor._src.graph.functions.views import copy, reshape, view_of
from pyweb_tensor._src.graph.modes import open_recordings
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    Operand,
    apply,
    binary,
    cast,
    common_device,
    constant,
    imag,
    nominal_dtype,
    promoted,
    real,
    regardless_of,
    strong,
    unary,
    where,
)
from pyweb_tensor._src.graph.notes import note_summary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.reductions import (
    ARGMAX,
    DOT,
    MAX,
    MIN,
    PROD,
    SUM,
    Reduction,
    ReductionSpace,
)
from pyweb_tensor._src.graph.shapes import Shape, as_axes, as_axis
from pyweb_tensor._src.graph.storage import Guard
from pyweb_tensor._src.graph.view import View, dense


def accumulator(dtype: DType) -> DType:
    """The dtype of a sum or a product: integers widen to 64 bits."""
    return dtype if dtype.kind in "fc" else uint64 if dtype.kind == "u" else int64


def narrow_accumulator(dtype: DType, count: int) -> DType | None:
    """The 32-bit dtype that holds any sum of `count` bools or small integers, if there is one."""
    if dtype.kind not in "biu" or dtype.itemsize >= 4:
        return None
    largest = 1 if dtype is bool_ else 1 << 8 * dtype.itemsize
    narrow = uint32 if dtype.kind == "u" else int32
    return narrow if count * largest <= INT_RANGE[narrow][1] else None


def totalled(
    total: Callable[[Node], Node], x: Node, dtype: DType | None, terms: int | None
) -> Node:
    """The sums or products that `total` makes, in `dtype` or else in that of the `accumulator`.

    A sum gives its number of `terms`, since 32 bits are faster where they cannot overflow.
    """
    wanted = dtype or accumulator(x.dtype)
    convert = cast if dtype else promoted
    if (
        terms
        and wanted in WIDE
        and wanted.kind in "iu"
        and (narrow := narrow_accumulator(x.dtype, terms))
    ):
        return convert(total(cast(x, narrow)), wanted)
    result = cast(total(cast(convert(x, wanted), working(wanted))), wanted)
    return strong(result) if dtype else result


def reduce_views(
    op: Reduction, srcs: Sequence[Node], arg: ReductionSpace, shape: Shape, dtype: DType
) -> Node:
    """A reduction node. `shape` has the elements of `arg.outer`, in the same order."""
    first, last = srcs[0], srcs[-1]
    device = first.device
    if last.device is not device:
        device = common_device(op.name, device, last.device)
    if 0 in shape or 0 in arg.inner:
        return regardless_of(constant(op is PROD, dtype, shape, device), *srcs)
    if not arg.inner:
        seen = [cast(view_of(x, view), dtype) for x, view in zip(srcs, arg.views, strict=True)]
        return copy(reshape(binary(ops.MULTIPLY, *seen) if op is DOT else seen[-1], shape))
    depth = first.depth if first.depth > last.depth else last.depth
    return Node(op, tuple(srcs), shape, dtype, device, depth + 1, arg)


def reduction_space(
    outer: Shape, inner: Shape, *views: tuple[Sequence[int], int]
) -> ReductionSpace:
    """The space with each source's strides and offset, less the inner dimensions of size 1."""
    build = _space if open_recordings else _cached_space  # An offset may be symbolic.
    return build(outer, inner, *[(tuple(strides), offset) for strides, offset in views])


def _space(outer: Shape, inner: Shape, *views: tuple[Shape, int]) -> ReductionSpace:
    kept = [dim for dim, size in enumerate(outer + inner) if dim < len(outer) or size != 1]
    whole = [View(outer + inner, strides, offset).permute(kept) for strides, offset in views]
    return ReductionSpace(outer, whole[0].shape[len(outer) :], tuple(whole))


_cached_space = lru_cache(maxsize=256)(_space)


@lru_cache(maxsize=256)
def _over_axes(shape: Shape, axes: Shape, keepdims: bool) -> tuple[ReductionSpace, Shape]:
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    view = dense(shape).permute([*kept, *sorted(axes)])
    outer, inner = view.shape[: len(kept)], view.shape[len(kept) :]
    full = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return reduction_space(outer, inner, (view.strides, 0)), full if keepdims else outer


def reduce_axes(op: Reduction, x: Node, axes: Shape, keepdims: bool = True) -> Node:
    """A reduction with no checks or conversions, for the definition of a composite."""
    return reduce_views(op, (x,), *_over_axes(x.shape, axes, keepdims), x.dtype)


def _reduce(name: str, op: Reduction, x: Node, axis: Any, keepdims: bool) -> Node:
    is_plain = type(axis) is int and 0 <= axis < len(x.shape)
    axes = (axis,) if is_plain else as_axes(name, axis, x.shape)
    arg, shape = _over_axes(x.shape, axes, bool(keepdims))
    return note_summary(reduce_views(op, (x,), arg, shape, x.dtype), x)


def _check_not_empty(name: str, x: Node, axis: Any) -> None:
    if 0 in x.shape and any(x.shape[dim] == 0 for dim in as_axes(name, axis, x.shape)):
        raise ShapeError(f"{name}: shape {x.shape} has no elements along axis {axis}")


def _accumulate(op: Reduction, x: Node, axis: Any, keepdims: bool, dtype: DType | None) -> Node:
    if dtype is None and x.dtype is float32:
        return _reduce(op.name, op, x, axis, keepdims)
    is_count = op is SUM and x.dtype.kind in "biu"
    terms = prod(x.shape[dim] for dim in as_axes(op.name, axis, x.shape)) if is_count else None
    return totalled(lambda y: _reduce(op.name, op, y, axis, keepdims), x, dtype, terms)


def sum_(x: Node, axis: Any, keepdims: bool, dtype: DType | None = None) -> Node:
    return any_(x, axis, keepdims) if dtype is bool_ else _accumulate(SUM, x, axis, keepdims, dtype)


def prod_(x: Node, axis: Any, keepdims: bool, dtype: DType | None = None) -> Node:
    if dtype is bool_:
        return all_(x, axis, keepdims)
    return _accumulate(PROD, x, axis, keepdims, dtype)


def mean(x: Node, axis: Any, keepdims: bool, dtype: DType | None = None) -> Node:
    count = prod(map(x.shape.__getitem__, as_axes("mean", axis, x.shape)))
    if dtype is None and x.dtype is float32:
        return binary(ops.DIVIDE, _reduce(SUM.name, SUM, x, axis, keepdims), count)
    dtype = dtype or floating(nominal_dtype(x))
    return divided(sum_(x, axis, keepdims, working(dtype)), count, dtype)


def divided(total: Node, count: Operand, dtype: DType) -> Node:
    """A total over its count, in `dtype`. As in NumPy, integers are truncated."""
    inside = total.dtype if total.dtype.kind in "fc" else float64
    divisor = cast(count, inside) if isinstance(count, Node) else count
    return cast(binary(ops.DIVIDE, cast(total, inside), divisor), dtype)


def max_(x: Node, axis: Any, keepdims: bool) -> Node:
    _check_not_empty("max", x, axis)
    return (_extreme_complex if x.dtype.kind == "c" else _reduce)("max", MAX, x, axis, keepdims)


def min_(x: Node, axis: Any, keepdims: bool) -> Node:
    _check_not_empty("min", x, axis)
    return (_extreme_complex if x.dtype.kind == "c" else _reduce)("min", MIN, x, axis, keepdims)


def _extreme_complex(name: str, op: Reduction, x: Node, axis: Any, keepdims: bool) -> Node:
    """By the real parts, and among equal ones by the imaginary parts."""
    first = where(unary(ops.ISNAN, x), nan, real(x))
    best = _reduce(name, op, first, axis, True)
    loser = where(unary(ops.ISNAN, best), nan, constant(-inf if op is MAX else inf, best.dtype))
    tied = where(binary(ops.EQUAL, first, best), imag(x), loser)
    second = _reduce(name, op, tied, axis, keepdims)
    return binary(ops.COMPLEX, reshape(best, second.shape), second)


def any_(x: Node, axis: Any, keepdims: bool) -> Node:
    return _reduce("any", MAX, cast(x, bool_), axis, keepdims)


def all_(x: Node, axis: Any, keepdims: bool) -> Node:
    return unary(ops.INVERT, _reduce("all", MAX, unary(ops.INVERT, cast(x, bool_)), axis, keepdims))


def argmax(x: Node, axis: int | None, keepdims: bool) -> Node:
    if x.dtype.kind == "c":
        x = is_at(x, max_(x, axis if x.shape else None, True))
    return _position_of_highest("argmax", unary(ops.ORDER_KEY, x), axis, keepdims)


def argmin(x: Node, axis: int | None, keepdims: bool) -> Node:
    if x.dtype.kind == "c":
        x = unary(ops.INVERT, is_at(x, min_(x, axis if x.shape else None, True)))
    key = unary(ops.INVERT, unary(ops.ORDER_KEY, x))
    if x.dtype.kind == "f":
        key = where(unary(ops.ISNAN, x), INT_RANGE[key.dtype][1], key)
    return _position_of_highest("argmin", key, axis, keepdims)


def is_at(x: Node, extreme: Node) -> Node:
    """Whether each value is the extreme. A NaN always is."""
    return binary(ops.BITWISE_OR, binary(ops.EQUAL, x, extreme), unary(ops.ISNAN, x))


@lru_cache(maxsize=256)
def _with_positions(shape: Shape, axes: Shape, keepdims: bool) -> tuple[ReductionSpace, Shape]:
    """`_over_axes`, with a second source that counts the elements of a row."""
    arg, reduced = _over_axes(shape, axes, keepdims)
    positions = dense(arg.inner).broadcast(arg.outer + arg.inner)
    return arg._replace(views=(*arg.views, positions)), reduced


def _position_of_highest(name: str, key: Node, axis: int | None, keepdims: bool) -> Node:
    if axis is not None:
        axis = as_axis(name, axis, key.shape) if key.shape else None
    _check_not_empty(name, key, axis)
    if key.dtype is uint64:
        key = cast(binary(ops.EQUAL, key, max_(key, axis, True)), uint32)
    arg, shape = _with_positions(key.shape, as_axes(name, axis, key.shape), bool(keepdims))
    found = reduce_views(ARGMAX, (key, iota(arg.inner, key.device)), arg, shape, int32)
    return cast(note_summary(found, key), defaults.integer)


def _softmax(x: Node, axes: Shape) -> Node:
    arg, shape = _over_axes(x.shape, axes, True)
    dtype, x = x.dtype, cast(x, working(x.dtype))
    weights = unary(ops.EXP, x - reduce_views(MAX, (x,), arg, shape, x.dtype))
    total = reduce_views(SUM, (weights,), arg, shape, x.dtype)
    return cast(weights * (1.0 / total), dtype)


SOFTMAX = Composite("softmax", _softmax)


def _log_softmax(x: Node, arg: tuple[Shape, bool]) -> Node:
    axes, is_precise = arg
    wide = cast(x, working(x.dtype))
    shifted = wide - max_(wide, axes, True)
    weights = shifted.apply(ops.EXP)
    if not is_precise:
        return cast(shifted - sum_(weights, axes, True).apply(ops.LOG), x.dtype)
    is_top = shifted.equals(0)
    ties = sum_(cast(is_top, wide.dtype), axes, True) - 1
    others = sum_(where(is_top, 0, weights), axes, True)
    return cast(shifted - (others + ties).apply(ops.LOG1P), x.dtype)


def _log_softmax_vjp(g: Node, x: Node, axes: Shape) -> Node:
    return g - softmax(x, axes) * sum_(g, axes, True)


# It keeps its input and not its result, which can then fuse into a loss.
LOG_SOFTMAX = Composite(
    "log_softmax", _log_softmax, lambda y, _: (_log_softmax_vjp, y.srcs[0], y.arg[0])
)


def softmax(x: Node, axis: Any) -> Node:
    axes = as_axes("softmax", axis, x.shape) if x.shape else ()
    x = x if x.dtype.kind == "f" else cast(x, real_floating("softmax", nominal_dtype(x)))
    return Node(SOFTMAX, (x,), x.shape, x.dtype, x.device, x.depth + 1, axes)


def log_softmax(x: Node, axes: Shape, is_precise: bool = False) -> Node:
    """Of real floats, over axes that the caller has checked.

    With `is_precise`, the largest term is left out of the sum of exponentials, so that a result
    near zero keeps its digits. That takes a second sum.
    """
    return apply(LOG_SOFTMAX, (x,), x.shape, x.dtype, (axes, is_precise))


def guard(x: Node, faults: Node, make_error: Callable[[int], Exception]) -> Node:
    """`x`, to raise when anything that depends on it is read, unless all `faults` are zero.

    `make_error` gets one of the nonzero integers or bools, clamped to int32.
    """
    if 0 in x.shape or 0 in faults.shape:
        return x
    if faults.dtype.itemsize == 8:
        faults = clip(faults, *INT_RANGE[int32])
    flag = unary(ops.COPY, max_(cast(faults, uint32), None, False))
    check = Guard(flag, make_error)
    return Node(
        ops.GUARD, (x, flag), x.shape, x.dtype, x.device, max(x.depth, flag.depth) + 1, None, check
    )
