"""Run-time numbers. Arithmetic on them emits statements; on Python's own it is just done.

Signed arithmetic gives Python's integers. Where a result may have wrapped around, it carries that
doubt until something needs more than its low bits, and only then is it checked.
"""

import math
from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, NamedTuple

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    KIND_RANK,
    DType,
    bool_,
    complex_dtype,
    float64,
    int32,
    int64,
    promote,
    promote_all,
    uint32,
    uint64,
    working,
)
from pyweb_tensor._src.graph.functions.elementwise import compare as compare_nodes
from pyweb_tensor._src.graph.node import Composite, Node, binary, cast as cast_node, unary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import CONST, EMPTY
from pyweb_tensor._src.kernel_lang.code import Facts, Place, RangeTest, RefusalError, current
from pyweb_tensor._src.kernel_lang.integers import (
    Operand,
    bounds,
    every,
    fits,
    is_exact,
    is_within,
    known_span,
    overlap,
    product_span,
    result_span,
)

MAX_MULTIPLIED_POWER = 4
MAX_UNCHECKED = 24  # Operations in a row whose doubts are passed on.
_BITWISE = (ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR)
# The low bits of their result depend only on the low bits of the first operand.
_MODULAR = (ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.POWER, ops.LEFT_SHIFT, *_BITWISE)
_NEGATIVE_ERRORS = {
    ops.POWER: "an integer to a negative power; use a float base",
    ops.LEFT_SHIFT: "a shift count is negative; use >>",
    ops.RIGHT_SHIFT: "a shift count is negative; use <<",
}


class Doubt(NamedTuple):
    holds: int  # A bool of the IR, which is false if the arithmetic at `place` has wrapped around.
    place: Place


def _operators(op: Elementwise) -> tuple[Any, Any]:
    def forward(self: "Number", other: Any) -> Any:
        return arithmetic(op, self, other) if is_number(other) else NotImplemented

    def reflected(self: "Number", other: Any) -> Any:
        return arithmetic(op, other, self) if is_number(other) else NotImplemented

    return forward, reflected


class Number:
    """A value of the IR. A weak one stands for a Python number, and adapts to a tensor's dtype."""

    def __init__(self, value: int, is_weak: bool = False, span: Any = None) -> None:
        self.wrapped = value
        self.dtype = current().dtypes[value]
        self.is_weak = is_weak
        whole = INT_RANGE.get(self.dtype, (0, 1))
        # An integer's lowest and highest value, which make most bounds checks needless.
        self.span: tuple[int, int] = span if span and fits(span, self.dtype) else whole
        self.implies: tuple[Facts, Facts] = (frozenset(), frozenset())  # If false, and if true.
        # With doubts, `wrapped` is the number, and is within `span`, only if they all hold.
        self.doubts: tuple[Doubt, ...] = ()
        self.widen: Callable[[], Number] | None = None  # Computes a doubtful int32 again as int64.
        self.depth = 0  # How many operations that repeats.
        self.has_product = False  # Whether a multiplication is among them.

    @property
    def conditions(self) -> list[int]:
        return [doubt.holds for doubt in self.doubts]

    @property
    def value(self) -> int:
        """Emits the checks for overflow. If one fails, the value is junk, but within `span`."""
        if not self.doubts:
            return self.wrapped
        code = current()
        for holds, place in self.doubts:
            code.require(holds, OverflowError, _too_large(self.dtype), place)
        if self.span == INT_RANGE[self.dtype]:
            return self.wrapped
        code.presumed.add(holds := every(self.conditions))
        harmless = code.constant(min(max(self.span[0], 0), self.span[1]), self.dtype)
        return code.compute(ops.WHERE, holds, self.wrapped, harmless)

    def settled(self) -> "Number":
        return Number(self.value, self.is_weak, self.span) if self.doubts else self

    __add__, __radd__ = _operators(ops.ADD)
    __sub__, __rsub__ = _operators(ops.SUBTRACT)
    __mul__, __rmul__ = _operators(ops.MULTIPLY)
    __truediv__, __rtruediv__ = _operators(ops.DIVIDE)
    __floordiv__, __rfloordiv__ = _operators(ops.FLOOR_DIVIDE)
    __mod__, __rmod__ = _operators(ops.REMAINDER)
    __pow__, __rpow__ = _operators(ops.POWER)
    __and__, __rand__ = _operators(ops.BITWISE_AND)
    __or__, __ror__ = _operators(ops.BITWISE_OR)
    __xor__, __rxor__ = _operators(ops.BITWISE_XOR)
    __lshift__, __rlshift__ = _operators(ops.LEFT_SHIFT)
    __rshift__, __rrshift__ = _operators(ops.RIGHT_SHIFT)

    def __neg__(self) -> Any:
        return 0 - self if self.dtype.kind in "biu" else self.apply(ops.NEGATIVE)

    def __pos__(self) -> Any:
        return _counted(self)

    def __abs__(self) -> Any:
        x = _as_known(_counted(self).settled()) if self.dtype.kind in "bi" else self
        if x.dtype.kind != "i":
            return x.apply(ops.ABSOLUTE)
        span = max(x.span[0], -x.span[1], 0), max(-x.span[0], x.span[1])
        if not fits(span, x.dtype):  # The lowest value's opposite needs room, or a check.
            x = cast(x, (-x).settled().dtype, x.is_weak)
        size = x.apply(ops.ABSOLUTE)
        if not fits(span, x.dtype):
            size = size & INT_RANGE[x.dtype][1]
        return Number(size.value, x.is_weak, overlap(span, INT_RANGE[x.dtype]))

    def __invert__(self) -> Any:
        return -1 - self if self.is_weak or self.dtype.kind == "i" else self.apply(ops.INVERT)

    def __bool__(self) -> bool:
        raise RefusalError("this has to be a constant; use a number from outside the kernel")

    __index__ = __bool__

    def apply(self, op: Elementwise) -> "Number":
        return Number(transcribe(lambda x: unary(op, x), self), self.is_weak)


def is_number(x: Any) -> bool:
    return isinstance(x, (Number, int, float, complex))


def describe(x: Any) -> str:
    if isinstance(x, Number):
        return f"a number of dtype {x.dtype}"
    if x is None:
        return "None"
    kind = {"Array": "tensor", "int": "number"}.get(type(x).__name__, type(x).__name__.lower())
    return f"a {kind} of {len(x)}" if isinstance(x, tuple) else f"a {kind}"


def like(model: tuple[Any, ...], items: Iterable[Any]) -> Any:
    """A tuple of the same class."""
    return tuple.__new__(type(model), items)


def is_weak(x: Any) -> bool:
    return not isinstance(x, Number) or x.is_weak


def dtype_of(x: Any) -> DType:
    if isinstance(x, Number):
        return x.dtype
    if not is_number(x):
        raise RefusalError(f"a number is needed here, not {describe(x)}; index it to get one")
    if isinstance(x, int):
        return int_dtype(x)
    return complex_dtype(current().real) if isinstance(x, complex) else current().real


def int_dtype(x: int) -> DType:
    """The narrowest dtype for a Python int. Arithmetic widens it as its results need."""
    if isinstance(x, bool):
        return bool_
    return int32 if -(2**31) <= x < 2**31 else int64 if x < 2**63 else uint64


def settled(x: Any) -> Any:
    return x.settled() if isinstance(x, Number) else x


def span_of(x: Any) -> tuple[int, int]:
    return x.span if isinstance(x, Number) else (x, x)


def transcribe(build: Callable[..., Node], *operands: Any) -> int:
    """Emit the graph that `build` makes of scalars, so that kernels have every op of tensors."""
    code = current()
    inputs = [
        Node(EMPTY, (), (), x.dtype, None, 0, None, x.value) if isinstance(x, Number) else x
        for x in operands
    ]
    emitted: dict[Node, int] = {}

    def emit(node: Node) -> int:
        if node in emitted:
            return emitted[node]
        if node.op is EMPTY:
            value: int = node.value
        elif node.op is CONST and not node.shape:
            value = code.with_bits(node.value, node.dtype)
        elif isinstance(node.op, Composite):
            value = emit(node.op.define(*node.srcs, node.arg))
        elif isinstance(node.op, Elementwise) and node.op is not ops.GUARD:
            value = code.compute(node.op, *map(emit, node.srcs))
        else:
            raise RefusalError("this works on whole tensors, not in a kernel; write a loop")
        emitted[node] = value
        return value

    return emit(build(*inputs))


def cast(x: Any, dtype: DType, weak: bool = False) -> Number:
    """As `astype` converts."""
    source = dtype_of(x)
    if source.kind == "c" and dtype.kind not in "bc":
        raise RefusalError(f"a complex number cannot become {dtype}; take its .real or abs()")
    span = span_of(x) if source.kind in "biu" else None
    if not isinstance(x, Number):
        if span and dtype in INT_RANGE and not fits(span, dtype):
            raise OverflowError(_too_large(dtype, str(x)))
        return Number(current().constant(x, dtype), weak, span)
    if x.widen and dtype is int64:
        code, key = current(), (x, current().facts)
        if key not in code.computed:
            code.computed[key] = x.widen()
        x = code.computed[key]
        span = x.span
    if x.doubts and dtype is x.dtype:
        same: Number = x if x.is_weak is weak else copy(x)
        same.is_weak = weak
        return same
    return Number(transcribe(lambda node: cast_node(node, dtype), x), weak, span)


def wrap(x: Any, dtype: DType) -> Number:
    """The low bits of an integer, as an unsigned dtype. They are right even if it overflowed."""
    if _doubts(x):
        x = Number((cast(x, int64) if dtype is uint64 else x).wrapped)
    return cast(x, dtype)


def adapt(x: Any, dtype: DType, weak: bool = False) -> Number:
    """`cast`, but an integer that does not fit is an error."""
    if isinstance(x, Number) and x.dtype in INT_RANGE and dtype in INT_RANGE:
        x = _as_known(cast(x, int64) if x.widen and dtype in (uint32, uint64) else x)
        if not fits(x.span, dtype):
            inside = is_within(Operand(x.value, x.span), *INT_RANGE[dtype])
            current().require(inside, OverflowError, _too_large(dtype))
    return cast(x, dtype, weak)


def stored(x: Any, dtype: DType) -> Number:
    """As an element of a tensor: it has to fit a signed dtype, and wraps into an unsigned one."""
    kind = dtype_of(x).kind
    if dtype.kind == "i":
        return adapt(_truncated(x, dtype) if kind == "f" else x, dtype)
    if dtype.kind != "u" or kind not in "iu":
        return cast(x, dtype)
    return adapt(x, dtype) if is_weak(x) and dtype.itemsize < 4 else wrap(x, dtype)


def _truncated(x: Any, dtype: DType) -> Any:
    """A float as an int32 or an int64, whichever holds `dtype`."""
    if not isinstance(x, Number):
        return int(x)
    x, dtype = cast(x, working(x.dtype)), promote(dtype, int32)
    end = float(INT_RANGE[dtype][1] + 1)
    inside = compare(ops.LESS_EQUAL, -end, x) & compare(ops.LESS, x, end)
    current().require(inside.value, OverflowError, _too_large(dtype, "a float is NaN, or"))
    return cast(x, dtype, weak=True)


def _too_large(dtype: DType, subject: str = "an integer") -> str:
    remedy = "compute in 64 bits, with pw.int64(x) or tensors of int64"
    if dtype.itemsize == 8:
        remedy = "use floats, or pw.uint64(x) for arithmetic that wraps"
    return f"{subject} does not fit {dtype}; {remedy}"


def _integer_holding(*dtypes: DType) -> DType:
    """NumPy has only a float for both uint64 and a signed dtype."""
    dtype = promote_all(*dtypes)
    return int64 if dtype.kind == "f" else dtype


def common_dtype(*items: Any) -> DType:
    """NumPy's promotion, in which a weak number can only raise the kind."""
    strong = [x.dtype for x in items if not is_weak(x)]
    dtypes = strong or [*map(dtype_of, items)]
    if any(dtype.kind in "fc" for dtype in dtypes):
        # An integer that has only grown to 64 bits is no reason for an emulated float64.
        narrow = current().real is not float64
        dtype = promote_all(*(int32 if narrow and d in (int64, uint64) else d for d in dtypes))
    else:
        dtype = _integer_holding(*dtypes)
    for own in map(dtype_of, items):
        if KIND_RANK[own.kind] > KIND_RANK[dtype.kind]:
            dtype = complex_dtype(dtype) if dtype.kind == "f" else own
    return dtype


def holding_dtype(*items: Any) -> DType:
    """The dtype of something that is one of these, so no integer among them may be lost."""
    dtype = common_dtype(*items)
    for x in items:
        if dtype not in INT_RANGE or dtype is uint64 or fits(span_of(x), dtype):
            continue
        if dtype_of(x) is uint64:
            dtype = uint64
        elif dtype is not uint32 or not isinstance(x, Number):
            dtype = promote(dtype, dtype_of(x))
    return dtype


def stays_weak(dtype: DType, *items: Any) -> bool:
    """An integer that is a uint64 only for want of room is still Python's, and must not wrap."""
    return all(is_weak(x) or (dtype is uint64 and x.dtype.kind != "u") for x in items)


def _counted(x: Any) -> Any:
    """A bool as the int that Python takes it for."""
    if dtype_of(x) is not bool_:
        return x
    return cast(x, int32, weak=True) if isinstance(x, Number) else int(x)


def floating(x: Any) -> Any:
    return cast(x, current().real, is_weak(x)) if dtype_of(x).kind in "biu" else x


def arithmetic(op: Elementwise, a: Any, b: Any) -> Any:
    if op not in _BITWISE or dtype_of(a) is not dtype_of(b):
        a, b = _counted(a), _counted(b)
    dtype, weak = common_dtype(a, b), is_weak(a) and is_weak(b)
    if op is ops.POWER and isinstance(b, (int, float)) and (short := _short_power(a, b, dtype)):
        return short[0]
    if dtype in INT_RANGE and op is not ops.DIVIDE:
        return _integer_arithmetic(op, _as_known(a), _as_known(b), dtype, weak)
    if dtype in INT_RANGE:
        dtype = current().real
    x, y = cast(a, dtype), cast(b, dtype)
    return Number(transcribe(lambda *nodes: binary(op, *nodes), x, y), weak)


def _as_known(x: Any) -> Any:
    """An integer with what the path so far has found out about it."""
    if not isinstance(x, Number) or not all(map(current().has_required, x.conditions)):
        return x
    return Number(x.value, x.is_weak, known_span(x.value, x.span))


def _integer_arithmetic(op: Elementwise, a: Any, b: Any, dtype: DType, weak: bool) -> Number:
    """Unsigned dtypes wrap around. Any other result is Python's, or has doubts."""
    for x in (a, b):
        if isinstance(x, int) and not fits((x, x), dtype) and dtype is not uint64:
            dtype = _integer_holding(dtype, dtype_of(x))
    if op in _NEGATIVE_ERRORS and span_of(b)[0] < 0 and (op is ops.POWER or dtype.kind == "i"):
        allowed = cast(compare(ops.LESS_EQUAL, 0, b), bool_).value
        current().require(allowed, ValueError, _NEGATIVE_ERRORS[op])
        b = extreme(max, b, 0) if isinstance(b, Number) else 0
    if dtype.kind == "u" and not weak:
        return _unsigned(op, a, b, dtype, weak)
    if op in (ops.FLOOR_DIVIDE, ops.REMAINDER) and _is_power_of_two(b):
        is_rest = op is ops.REMAINDER
        op, b = (ops.BITWISE_AND, b - 1) if is_rest else (ops.RIGHT_SHIFT, b.bit_length() - 1)
    spans = span_of(a), span_of(b)
    if uint64 in map(dtype_of, (a, b)) and not all(fits(span, int64) for span in spans):
        is_natural = [span_of(x)[0] >= 0 and not _doubts(x) for x in (a, b)]
        is_masked = op is ops.BITWISE_AND and any(is_natural)
        if op not in _MODULAR or is_masked or (op in _BITWISE and all(is_natural)):
            return _unsigned(op, a, b, uint64, stays_weak(uint64, a, b))
    dtype = int64 if dtype is uint64 else dtype
    span = result_span(op, *spans)
    for needed in (*spans, span or spans[0]):
        if not fits(needed, dtype):
            dtype = promote(dtype, int32 if fits(needed, int32) else current().integer)
    if not all(fits(span, dtype) for span in spans):
        dtype = int64
    return _signed(op, _as_signed(a, dtype), _as_signed(b, dtype), weak)


def _is_power_of_two(x: Any) -> bool:
    return isinstance(x, int) and x > 0 and x.bit_count() == 1


def _unsigned(op: Elementwise, a: Any, b: Any, dtype: DType, weak: bool) -> Number:
    """As in NumPy, a Python int has to fit a narrow dtype."""
    wraps = op in _MODULAR and dtype.itemsize >= 4
    x = wrap(a, dtype) if wraps else adapt(a, dtype)
    y = wrap(b, dtype) if wraps and op not in (ops.POWER, ops.LEFT_SHIFT) else adapt(b, dtype)
    return Number(current().compute(op, x.value, y.value), weak, result_span(op, x.span, y.span))


def _as_signed(x: Any, dtype: DType) -> Number:
    """One that is beyond int64 keeps its low bits, which may be all that is asked of it."""
    if fits(span_of(x), dtype):
        return cast(x, dtype)
    code, (low, high) = current(), INT_RANGE[dtype]
    if isinstance(x, Number):
        result = Number(cast(x, dtype).value, span=overlap(x.span, (low, high)))
        holds = is_within(Operand(x.value, x.span), low, high)
    else:
        result = Number(code.constant((x - low) % (high + 1 - low) + low, dtype))
        holds = code.constant(False, bool_)
    result.doubts = (Doubt(holds, code.place),)
    return result


def _signed(op: Elementwise, x: Number, y: Number, weak: bool) -> Number:
    """Of two numbers of one dtype."""
    code, dtype = current(), x.dtype
    if op is ops.REMAINDER and x.has_product and x.widen:
        return _remainder_of_product(x, y.settled(), weak)
    if op not in _MODULAR or x.depth > MAX_UNCHECKED:
        x = x.settled()
    if op not in _MODULAR or op in (ops.POWER, ops.LEFT_SHIFT) or y.depth > MAX_UNCHECKED:
        y = y.settled()
    given = x, y
    if op is ops.BITWISE_AND:  # A mask that is not negative drops the bits that wrapping loses.
        if x.span[0] >= 0 and (y.span[0] < 0 or not x.doubts):
            x, y = y, x
        if y.span[0] >= 0 and x.doubts:
            x = Number(x.wrapped)
    span = result_span(op, x.span, y.span)
    if op in (ops.FLOOR_DIVIDE, ops.REMAINDER) and min(x.span[0], y.span[0]) >= 0:
        unsigned = uint64 if dtype is int64 else uint32  # With no signs, nothing needs correcting.
        found = code.compute(op, cast(x, unsigned).value, cast(y, unsigned).value)
        return Number(cast(Number(found), dtype).value, weak, span)
    found = code.compute(op, x.wrapped, y.wrapped)
    result = Number(found, weak, span and overlap(span, INT_RANGE[dtype]))
    doubts = [*x.doubts, *y.doubts]
    operands = Operand(x.wrapped, x.span), Operand(y.wrapped, y.span)
    if op is ops.MULTIPLY:
        result.span = product_span(*operands, result.span)
    if span and not fits(span, dtype):
        doubts.append(Doubt(holds := is_exact(op, *operands, found), code.place))
        code.range_tests[holds] = RangeTest(found)
    if doubts:
        result.doubts, result.depth = _by_line(doubts), max(x.depth, y.depth) + 1
        result.has_product = op is ops.MULTIPLY or x.has_product or y.has_product
        if dtype is int32:
            result.widen = lambda: _signed(op, cast(given[0], int64), cast(given[1], int64), weak)
    return result


def _remainder_of_product(x: Number, divisor: Number, weak: bool) -> Number:
    """`a * b % m` always fits. Only a thread whose product does not takes the 64-bit way."""
    code, slow = current(), list[Any]()
    holds, result = every(x.conditions), code.variable(int32)
    code.presumed.add(holds)
    fast = _signed(ops.REMAINDER, Number(x.wrapped, span=x.span), divisor, weak)
    code.assign(result, fast.value)
    with code.inside(slow):
        wide = _signed(ops.REMAINDER, cast(x, int64), cast(divisor, int64), weak)
        code.assign(result, cast(wide, int32).value)
    code.block.append(ir.If(holds, (), tuple(slow)))
    return Number(code.read(result), weak, fast.span)


def _doubts(x: Any) -> tuple[Doubt, ...]:
    return x.doubts if isinstance(x, Number) else ()


def _by_line(doubts: list[Doubt]) -> tuple[Doubt, ...]:
    """One for each line of the source, since an error names no more than that."""
    lines: dict[Any, list[Doubt]] = {}
    for doubt in doubts:
        definition, node = doubt.place
        lines.setdefault((definition.filename, node.lineno), []).append(doubt)
    return tuple(
        Doubt(every(dict.fromkeys(doubt.holds for doubt in line)), line[-1].place)
        for line in lines.values()
    )


def _short_power(base: Any, exponent: float, dtype: DType) -> tuple[Any] | None:
    if not isinstance(base, Number):
        return None
    if exponent < 0 and dtype in INT_RANGE:
        return (floating(base) ** exponent,)
    base = base if dtype in INT_RANGE else cast(base, dtype, base.is_weak)
    if exponent in range(1, MAX_MULTIPLIED_POWER + 1):
        return (math.prod([base] * (int(exponent) - 1), start=base),)
    if exponent == 0.5:
        return (base.apply(ops.SQRT),)
    if exponent in (-0.5, -1.5):
        return ((1 / base.apply(ops.SQRT)) ** int(-2 * exponent),)
    return None


def compare(op: Elementwise, a: Any, b: Any) -> Any:
    """EQUAL, NOT_EQUAL, LESS or LESS_EQUAL. Integers are compared exactly."""
    dtype, weak = common_dtype(a, b), is_weak(a) and is_weak(b)
    if not (isinstance(a, Number) or isinstance(b, Number)):
        return bool(op.reference(a, b, dtype=object))
    are_whole = dtype_of(a).kind in "biu" and dtype_of(b).kind in "biu"
    if are_whole:
        a, b = _counted(a), _counted(b)
        if fits(span_of(a), dtype) and fits(span_of(b), dtype):
            a, b = cast(a, dtype), cast(b, dtype)
    elif isinstance(a, Number) and isinstance(b, Number):
        a, b = cast(a, dtype), cast(b, dtype)
    result = Number(transcribe(lambda *nodes: compare_nodes(op, *nodes), a, b), weak)
    if are_whole and isinstance(a, Number) and isinstance(b, Number):
        x, y = (Operand(n.value, known_span(n.value, n.span)) for n in (a, b))
        if op in (ops.LESS, ops.LESS_EQUAL):
            x, y = (x, y) if op is ops.LESS else (y, x)
            less: Facts = frozenset({(x.value, y.value), *bounds(x, y, 1)})
            no_less: Facts = frozenset(bounds(y, x, 0))
            result.implies = (no_less, less) if op is ops.LESS else (less, no_less)
    return result


def truth(x: Any) -> "Number | bool":
    if isinstance(x, Number):
        return x if x.dtype is bool_ else cast(x, bool_, weak=True)
    if is_number(x) or x is None or type(x) in (tuple, str):
        return bool(x)
    raise RefusalError(f"{describe(x)} is neither true nor false; test one of its elements")


def negation(x: Any) -> "Number | bool":
    known = truth(x)
    if isinstance(known, bool):
        return not known
    result = Number(current().compute(ops.INVERT, known.value), is_weak=True)
    result.implies = known.implies[::-1]
    return result


def select(condition: Any, a: Any, b: Any) -> Any:
    """One of two numbers, or of two tuples of them."""
    known = truth(condition)
    if isinstance(known, bool):
        return a if known else b
    if a is b:
        return a
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return like(a, (select(known, x, y) for x, y in zip(a, b, strict=True)))
    dtype = holding_dtype(a, b)
    x, y = adapt(a, dtype), adapt(b, dtype)
    span = min(x.span[0], y.span[0]), max(x.span[1], y.span[1])
    value = current().compute(ops.WHERE, known.value, x.value, y.value)
    return Number(value, stays_weak(dtype, a, b), span)


def extreme(pick: Callable[..., Any], a: Any, b: Any) -> Any:
    """Python's `min` or `max`, which keeps the first unless the second beats it."""
    a, b = settled(a), settled(b)
    if Number in (type(a), type(b)) and dtype_of(a) is dtype_of(b) is int32:
        result = arithmetic(ops.MINIMUM if pick is min else ops.MAXIMUM, a, b)  # See `opaque_i32`.
    else:
        result = select(compare(ops.LESS, *((b, a) if pick is min else (a, b))), b, a)
    if isinstance(result, Number) and result.dtype in INT_RANGE:
        return Number(result.value, result.is_weak, tuple(map(pick, span_of(a), span_of(b))))
    return result


def whole(x: Any) -> Any:
    """Python's `int(x)`."""
    if not isinstance(x, Number):
        return int(x)
    if x.dtype.kind == "f":
        return _truncated(x, current().integer)
    holding = (dtype for dtype in (int32, int64) if fits(x.span, dtype))
    return cast(x, x.dtype if x.doubts else next(holding, uint64), weak=True)


def as_index(x: Any) -> Any:
    """An int or an int32. Wider integers are clamped, so that one out of range stays so."""
    if dtype_of(x).kind not in "iu":
        raise RefusalError(f"an integer is needed here, not {describe(x)}; use // or int()")
    low, high = INT_RANGE[int32]
    if span_of(x)[0] < low:
        x = extreme(max, x, low)
    if span_of(x)[1] > high:
        x = extreme(min, x, high)
    return cast(x, int32, weak=True).settled() if isinstance(x, Number) else x
