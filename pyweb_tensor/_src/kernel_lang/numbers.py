"""Run-time numbers. Arithmetic on them emits statements; on Python's own it is just done."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    KIND_RANK,
    DType,
    bool_,
    complex_dtype,
    default_dtype,
    int32,
    int64,
    promote,
    promote_all,
    uint32,
    uint64,
)
from pyweb_tensor._src.graph.functions.elementwise import compare as compare_nodes
from pyweb_tensor._src.graph.node import Composite, Node, binary, cast as cast_node, unary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import CONST, EMPTY
from pyweb_tensor._src.kernel_lang.code import Facts, RefusalError, current

MAX_MULTIPLIED_POWER = 4
_GROWING = {ops.ADD: operator.add, ops.SUBTRACT: operator.sub, ops.MULTIPLY: operator.mul}
_BITWISE = (ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR)


def _operators(op: Elementwise) -> tuple[Any, Any]:
    def forward(self: "Number", other: Any) -> Any:
        return arithmetic(op, self, other) if is_number(other) else NotImplemented

    def reflected(self: "Number", other: Any) -> Any:
        return arithmetic(op, other, self) if is_number(other) else NotImplemented

    return forward, reflected


class Number:
    """A value of the IR. A weak one stands for a Python number, and adapts to a tensor's dtype."""

    def __init__(self, value: int, is_weak: bool = False, span: Any = None) -> None:
        self.value = value
        self.dtype = current().dtypes[value]
        self.is_weak = is_weak
        whole = INT_RANGE.get(self.dtype, (0, 1))
        # An integer's lowest and highest value, which make most bounds checks needless.
        self.span: tuple[int, int] = span if span and fits(span, self.dtype) else whole
        self.implies: tuple[Facts, Facts] = (frozenset(), frozenset())  # If false, and if true.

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
        return _counted(self).apply(ops.ABSOLUTE)

    def __invert__(self) -> Any:
        return (_counted(self) if self.is_weak else self).apply(ops.INVERT)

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
    real = current().real
    return {float: real, complex: complex_dtype(real)}.get(type(x)) or default_dtype(x)


def span_of(x: Any) -> tuple[int, int]:
    return x.span if isinstance(x, Number) else (x, x)


def fits(span: tuple[int, int], dtype: DType) -> bool:
    return dtype in INT_RANGE and INT_RANGE[dtype][0] <= span[0] and span[1] <= INT_RANGE[dtype][1]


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
            raise RefusalError(f"{x} does not fit {dtype}; use a wider dtype, as in pw.int64(x)")
        return Number(current().constant(x, dtype), weak, span)
    return Number(transcribe(lambda node: cast_node(node, dtype), x), weak, span)


def adapt(x: Any, dtype: DType, weak: bool = False) -> Number:
    """`cast`, but a Python int that does not fit is an error, as in NumPy."""
    is_python_int = isinstance(x, Number) and x.is_weak and x.dtype in INT_RANGE
    if is_python_int and dtype in INT_RANGE and not fits(x.span, dtype):
        low, high = INT_RANGE[dtype]
        inside = compare(ops.LESS_EQUAL, low, x) & compare(ops.LESS_EQUAL, x, high)
        message = f"a Python integer does not fit {dtype}; convert one side, as in pw.int64(x)"
        current().require(cast(inside, bool_).value, OverflowError, message)
    return cast(x, dtype, weak)


def common_dtype(*items: Any) -> DType:
    """NumPy's promotion, in which a weak number can only raise the kind."""
    strong = [x.dtype for x in items if not is_weak(x)]
    if not strong:
        return promote_all(*map(dtype_of, items))
    dtype = promote_all(*strong)
    for own in map(dtype_of, items):
        if KIND_RANK[own.kind] > KIND_RANK[dtype.kind]:
            dtype = complex_dtype(dtype) if dtype.kind == "f" else own
    return dtype


def holding_dtype(*items: Any) -> DType:
    """The dtype of something that is one of these, so no integer among them may be lost."""
    dtype = common_dtype(*items)
    for x in items:
        is_lost = dtype in INT_RANGE and not fits(span_of(x), dtype)
        if is_lost and dtype is not uint64 and (dtype.itemsize < 4 or not isinstance(x, Number)):
            dtype = promote(dtype, dtype_of(x))
    return dtype


def _counted(x: Any) -> Any:
    """A bool as the int that Python takes it for."""
    if dtype_of(x) is not bool_:
        return x
    return cast(x, int32, weak=True) if isinstance(x, Number) else int(x)


def floating(x: Any) -> Any:
    return cast(x, current().real, is_weak(x)) if dtype_of(x).kind in "biu" else x


def arithmetic(op: Elementwise, a: Any, b: Any) -> Any:
    code = current()
    if op not in _BITWISE or dtype_of(a) is not dtype_of(b):
        a, b = _counted(a), _counted(b)
    dtype, weak = common_dtype(a, b), is_weak(a) and is_weak(b)
    if op is ops.POWER and isinstance(b, (int, float)) and (short := _short_power(a, b, dtype)):
        return short[0]
    span = None
    if op is ops.DIVIDE and dtype in INT_RANGE:
        dtype = code.real
    elif dtype in INT_RANGE:
        for x in (a, b):
            if isinstance(x, int) and not fits((x, x), dtype) and dtype is not uint64:
                dtype = promote(dtype, dtype_of(x))
        span = _span(op, span_of(a), span_of(b))
        if weak and not (span and fits(span, dtype)) and dtype is not uint64:
            dtype = promote(dtype, code.integer)
    if op is ops.POWER and dtype.kind == "i" and span_of(b)[0] < 0:
        allowed = cast(compare(ops.LESS_EQUAL, 0, b), bool_).value
        code.require(allowed, ValueError, "an integer to a negative power; use a float base")
    x, y = adapt(a, dtype), adapt(b, dtype)
    if span and op in (ops.FLOOR_DIVIDE, ops.REMAINDER) and x.span[0] >= 0 and dtype is int32:
        # Without signs there is nothing to correct.
        result = code.compute(op, cast(x, uint32).value, cast(y, uint32).value)
        return Number(cast(Number(result), dtype).value, weak, span)
    return Number(transcribe(lambda *nodes: binary(op, *nodes), x, y), weak, span)


def _short_power(base: Any, exponent: float, dtype: DType) -> tuple[Any] | None:
    if not isinstance(base, Number):
        return None
    if exponent < 0 and dtype in INT_RANGE:
        return (floating(base) ** exponent,)
    base = cast(base, dtype, base.is_weak)
    if exponent in range(1, MAX_MULTIPLIED_POWER + 1):
        return (math.prod([base] * (int(exponent) - 1), start=base),)
    if exponent == 0.5:
        return (base.apply(ops.SQRT),)
    if exponent in (-0.5, -1.5):
        return ((1 / base.apply(ops.SQRT)) ** int(-2 * exponent),)
    return None


def _span(op: Elementwise, a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int] | None:
    if op in _GROWING:
        corners = [_GROWING[op](x, y) for x in a for y in b]
    elif op is ops.FLOOR_DIVIDE and b[0] > 0:
        corners = [x // y for x in a for y in b]
    elif op is ops.REMAINDER and b[0] >= 0:
        corners = [0, max(b[1] - 1, 0)]
    elif op is ops.BITWISE_AND and max(a[0], b[0]) >= 0:
        corners = [0, min(high for low, high in (a, b) if low >= 0)]
    elif op is ops.RIGHT_SHIFT and b[0] >= 0:
        corners = [x >> y for x in a for y in b]
    else:
        return None
    return min(corners), max(corners)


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
        if op is ops.LESS:
            result.implies = frozenset(), frozenset({(a.value, b.value)})
        elif op is ops.LESS_EQUAL:
            result.implies = frozenset({(b.value, a.value)}), frozenset()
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
    return Number(value, is_weak(a) and is_weak(b), span)


def extreme(pick: Callable[..., Any], a: Any, b: Any) -> Any:
    """Python's `min` or `max`, which keeps the first unless the second beats it."""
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
    if x.dtype is uint64:
        return x
    if x.dtype.kind in "biu":
        return cast(x, int32 if fits(x.span, int32) else int64, weak=True)
    return cast(x, current().integer, weak=True)


def as_index(x: Any) -> Any:
    """An int or an int32. Wider integers are clamped, so that one out of range stays so."""
    if dtype_of(x).kind not in "iu":
        raise RefusalError(f"an integer is needed here, not {describe(x)}; use // or int()")
    low, high = INT_RANGE[int32]
    if span_of(x)[0] < low:
        x = extreme(max, x, low)
    if span_of(x)[1] > high:
        x = extreme(min, x, high)
    return cast(x, int32, weak=True) if isinstance(x, Number) else x
