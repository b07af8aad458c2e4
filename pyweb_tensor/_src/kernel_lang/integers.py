"""The range of an integer operation's result, and tests of whether it has wrapped around.

A test is emitted only where the ranges leave room for doubt.
"""

import operator
from collections.abc import Iterable
from functools import partial, reduce
from math import isqrt
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.graph.dtypes import INT_RANGE, DType, bool_, float32, to_bits, uint32, uint64
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.casts import CAST, TO_BITS
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.kernel_lang.code import Bound, current

Span: TypeAlias = tuple[int, int]  # An integer's lowest and highest value.

MAX_EXPONENT = 65  # Ranges are worked out up to here, as no dtype holds a larger power of two.
_MONOTONIC = {ops.ADD: operator.add, ops.SUBTRACT: operator.sub, ops.MULTIPLY: operator.mul}


class Operand(NamedTuple):
    value: int
    span: Span


def fits(span: Span, dtype: DType) -> bool:
    return dtype in INT_RANGE and INT_RANGE[dtype][0] <= span[0] and span[1] <= INT_RANGE[dtype][1]


def overlap(span: Span, limits: Span) -> Span:
    """The part of `span` within the limits. If it has none, the limits: no thread can get there."""
    low, high = max(span[0], limits[0]), min(span[1], limits[1])
    return (low, high) if low <= high else limits


def known_span(value: int, span: Span) -> Span:
    """A value's range, given the comparisons on the path that is being compiled."""
    for fact in current().facts:
        if isinstance(fact, Bound) and fact.value == value:
            span = overlap((fact.low, fact.high), span)
    return span


def bounds(a: Operand, b: Operand, gap: int) -> set[Bound]:
    """What follows from `a + gap <= b`."""
    return {Bound(a.value, a.span[0], b.span[1] - gap), Bound(b.value, a.span[0] + gap, b.span[1])}


def result_span(op: Elementwise, a: Span, b: Span) -> Span | None:
    """The range of Python's result. None if all that is known is that it cannot outgrow a dtype."""
    largest = max(-a[0], a[1])
    if op in _MONOTONIC:
        corners = [_MONOTONIC[op](x, y) for x in a for y in b]
    elif op is ops.LEFT_SHIFT:
        corners = [x << min(max(y, 0), MAX_EXPONENT) for x in a for y in b]
    elif op is ops.POWER:
        most = max(largest, 1) ** min(max(b[1], 0), MAX_EXPONENT)
        corners = [-most if a[0] < 0 else 0, most]
    elif op is ops.FLOOR_DIVIDE and b[0] > 0:
        corners = [x // y for x in a for y in b]
    elif op is ops.FLOOR_DIVIDE and b[0] == 0:
        corners = [0, *a]
    elif op is ops.FLOOR_DIVIDE:
        corners = [-largest, largest if b[1] >= -1 else largest // 2]
    elif op is ops.REMAINDER and b[0] >= 0:
        corners = [0, max(b[1] - 1, 0)]
    elif op is ops.BITWISE_AND and max(a[0], b[0]) >= 0:
        corners = [0, min(high for low, high in (a, b) if low >= 0)]
    elif op in (ops.BITWISE_OR, ops.BITWISE_XOR) and min(a[0], b[0]) >= 0:
        corners = [0, 2 ** max(a[1], b[1]).bit_length() - 1]
    elif op is ops.RIGHT_SHIFT and b[0] >= 0:
        corners = [x >> min(y, MAX_EXPONENT) for x in a for y in b]
    else:
        return None
    return min(corners), max(corners)


def product_span(a: Operand, b: Operand, span: Span) -> Span:
    """What is left of `span`, as a square has no sign, and a constant divides its multiples."""
    if a.value == b.value:
        return overlap((0, span[1]), span)
    step = next((abs(low) for low, high in (a.span, b.span) if low == high != 0), 1)
    return overlap((ceil_div(span[0], step) * step, span[1] // step * step), span)


def every(conditions: Iterable[int]) -> int:
    return reduce(partial(current().compute, ops.BITWISE_AND), conditions)


def is_within(x: Operand, low: int, high: int) -> int:
    """A bool of the IR, by one comparison."""
    code = current()
    dtype = code.dtypes[x.value]
    low, high = max(low, x.span[0]), min(high, x.span[1])
    if low > high:
        return code.constant(False, bool_)
    if low == x.span[0]:
        return code.compute(ops.LESS_EQUAL, x.value, code.constant(high, dtype))
    if high == x.span[1]:
        return code.compute(ops.LESS_EQUAL, code.constant(low, dtype), x.value)
    unsigned = uint64 if dtype.itemsize == 8 else uint32
    start = code.constant(low % (INT_RANGE[unsigned][1] + 1), unsigned)
    offset = code.compute(ops.SUBTRACT, code.compute(CAST[unsigned], x.value), start)
    return code.compute(ops.LESS_EQUAL, offset, code.constant(high - low, unsigned))


def is_exact(op: Elementwise, a: Operand, b: Operand, result: int) -> int:
    """A bool of the IR: whether `result`, of int32 or int64, is what Python gives for `op`."""
    code = current()
    dtype = code.dtypes[result]
    low, high = INT_RANGE[dtype]
    if op in (ops.ADD, ops.MULTIPLY) and a.span[0] == a.span[1]:
        a, b = b, a
    if b.span[0] == b.span[1] and (allowed := _allowed(op, b.span[0], low, high)):
        return is_within(a, *allowed)
    if op is ops.SUBTRACT and a.span[0] == a.span[1]:
        return is_within(b, a.span[0] - high, a.span[0] - low)
    if op is ops.MULTIPLY and a.value == b.value:
        return is_within(a, -isqrt(high), isqrt(high))
    if op is ops.LEFT_SHIFT:
        return code.compute(ops.EQUAL, code.compute(ops.RIGHT_SHIFT, result, b.value), a.value)
    if op is ops.FLOOR_DIVIDE:
        by_other = code.compute(ops.NOT_EQUAL, b.value, code.constant(-1, dtype))
        return code.compute(ops.BITWISE_OR, is_within(a, low + 1, high), by_other)
    if op in (ops.MULTIPLY, ops.POWER):
        # Wrapping moves a result by at least the dtype's whole range, which float32 cannot miss.
        x, y, found = (code.compute(CAST[float32], n) for n in (a.value, b.value, result))
        error = code.compute(ops.SUBTRACT, code.compute(op, x, y), found)
        # Doubling its bits drops the sign, and they compare more cheaply than floats do.
        bits = code.compute(TO_BITS[float32], error)
        limit = code.constant(2 * to_bits(float(-low), float32), uint32)
        return code.compute(ops.LESS, code.compute(ops.ADD, bits, bits), limit)
    signs = result
    if op is ops.SUBTRACT or min(a.span[0], b.span[0]) < 0:
        # A sum has wrapped if its sign differs from those of both terms. `a` is `b` + a difference.
        total, *terms = (result, a.value, b.value) if op is ops.ADD else (a.value, b.value, result)
        changes = (code.compute(ops.BITWISE_XOR, total, term) for term in terms)
        signs = code.compute(ops.BITWISE_AND, *changes)
    return code.compute(ops.LESS_EQUAL, code.constant(0, dtype), signs)


def _allowed(op: Elementwise, constant: int, low: int, high: int) -> Span | None:
    """The first operands that give a result from `low` to `high`."""
    if op in (ops.ADD, ops.SUBTRACT):
        added = constant if op is ops.ADD else -constant
        return low - added, high - added
    if op is ops.LEFT_SHIFT:
        op, constant = ops.MULTIPLY, 2 ** min(max(constant, 0), MAX_EXPONENT)
    if op is not ops.MULTIPLY:
        return None
    if constant < 0:
        low, high, constant = -high, -low, -constant
    return ceil_div(low, constant), high // constant
