"""The built-in functions, `math`, and the elementwise functions of NumPy and this package."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from inspect import unwrap
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import (
    DType,
    as_dtype,
    bool_,
    float64,
    int32,
    int64,
    real_dtype,
    uint32,
    uint64,
)
from pyweb_tensor._src.graph.errors import KernelError, is_our_function
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.kernel_lang import numbers
from pyweb_tensor._src.kernel_lang.arrays import MAX_TABLE, Array, Vector, array_of, checked, scalar
from pyweb_tensor._src.kernel_lang.code import RefusalError, current
from pyweb_tensor._src.kernel_lang.integers import fits
from pyweb_tensor._src.kernel_lang.numbers import (
    Number,
    cast,
    compare,
    floating,
    is_weak,
    truth,
    whole,
)
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor

_ALSO_ELEMENTWISE = ["angle", "erf", "erfc", "imag", "real", "relu", "sigmoid", "sinc"]


class Range(NamedTuple):
    start: Any
    stop: Any
    step: Any


class Sequence:
    """What a for loop walks: so many items, and how to get one."""

    def __init__(self, count: Any, item: Callable[[Any], Any]) -> None:
        self.count = count
        self.item = item


class Compilable:
    """What `pw.vectorize` returns, as a kernel that calls it sees it."""

    def __init__(self, function: FunctionType, otypes: list[DType] | None) -> None:
        self._function = function
        self._otypes = otypes


def undecorated(function: Any) -> Any:
    """A vectorized function under this package's decorators, which keep its values. Or as given."""
    inner = unwrap(function, stop=lambda outer: not is_our_function(outer))
    return inner if isinstance(inner, Compilable) else function


def python_function(name: str, function: Any) -> FunctionType:
    if isinstance(function := undecorated(function), Compilable):
        return function._function
    if not isinstance(function, FunctionType):
        raise KernelError(
            f"{name}: {function!r} has no Python source to compile; write it as a def or a lambda"
        )
    return function


def converted(result: Any, otypes: list[DType] | None) -> Any:
    if not otypes:
        return result
    items = result if isinstance(result, tuple) else (result,)
    if len(otypes) != len(items):
        raise TypeError(f"it returns {len(items)} numbers; give as many otypes")
    found = tuple(map(_output, items, otypes))
    return found if isinstance(result, tuple) else found[0]


def _output(x: Any, dtype: DType) -> Number:
    return (numbers.wrap if dtype.kind == "u" else numbers.stored)(x, dtype)


def numeric(x: Any) -> Any:
    """A 0-d tensor as a number, and a short row of one as a vector."""
    x = scalar(x)
    return Vector(x.items()) if isinstance(x, Array) else x


def items_of(x: Any) -> tuple[Any, ...]:
    x = numeric(x)
    if isinstance(x, (Range, range)) and len(x := range(x.start, x.stop, x.step)) <= MAX_TABLE:
        return tuple(x)
    if not isinstance(x, tuple):
        raise RefusalError(f"this needs a tuple, not {numbers.describe(x)}; write a for loop")
    return x


def item_of(items: tuple[Any, ...], index: Any) -> Any:
    if not isinstance(index, Number) and -len(items) <= index < len(items):
        return items[index]
    position, _ = checked(index, len(items), f"{len(items)} items")
    found = items[0]
    for at, item in enumerate(items[1:], 1):
        found = numbers.select(compare(ops.EQUAL, position, at), item, found)
    return found


def sequence_of(x: Any) -> Sequence:
    """Anything that a for loop can walk."""
    if isinstance(x, Sequence):
        return x
    if isinstance(x, Array) and x.ndim:
        return Sequence(x.shape[0], x.get)
    if not isinstance(x, (Range, range)):
        return Sequence(len(items := items_of(x)), partial(item_of, items))
    start, stop, step = (scalar(end) for end in (x.start, x.stop, x.step))
    for end in (start, stop, step):
        numbers.as_index(end)
    start, stop, step = (numbers.settled(whole(end)) for end in (start, stop, step))
    if not isinstance(step, Number) and not step:
        raise RefusalError("the step of a range cannot be zero; use a while loop")
    if isinstance(step, Number) and step.span[0] <= 0 <= step.span[1]:
        is_moving = compare(ops.NOT_EQUAL, step, 0).value
        current().require(is_moving, ValueError, "the step of a range is zero")
    low = min(numbers.span_of(start)[0], numbers.span_of(stop)[0] + 1)
    high = max(numbers.span_of(start)[1], numbers.span_of(stop)[1] - 1)
    if numbers.span_of(step)[0] > 0:
        low = numbers.span_of(start)[0]

    def item(at: Any) -> Any:
        if not any(isinstance(n, Number) for n in (start, at, step)):
            return start + at * step
        dtype = int32 if fits((low, high), int32) else int64 if fits((low, high), int64) else uint64
        first, index, stride = (_low_bits(n, dtype) for n in (start, at, step))
        # It lies between the ends, so it is right even if the product wraps around.
        return Number(cast(first + index * stride, dtype).value, True, (low, high))

    return Sequence(_turns(start, stop, step), item)


def _turns(start: Any, stop: Any, step: Any) -> Any:
    """The length of a range, or less if that is 0. For the usual ones it needs no check."""
    if numbers.span_of(step)[1] < 0:
        start, stop, step = stop, start, -step
    if numbers.span_of(step)[0] <= 0:
        return -((start - stop) // step)
    distance = numbers.extreme(max, stop, numbers.span_of(start)[0]) - start
    return distance if numbers.span_of(step) == (1, 1) else (distance - 1) // step + 1


def _low_bits(x: Any, dtype: DType) -> Number:
    unsigned = uint64 if dtype.itemsize == 8 else uint32
    return numbers.wrap(x if isinstance(x, Number) else x % 256**unsigned.itemsize, unsigned)


def _zip(*sources: Any) -> Sequence:
    parts = [sequence_of(source) for source in sources]
    count = reduce(partial(numbers.extreme, min), (part.count for part in parts))
    return Sequence(count, lambda at: tuple(part.item(at) for part in parts))


def _enumerate(source: Any, start: Any = 0) -> Sequence:
    inner = sequence_of(source)
    return Sequence(inner.count, lambda at: (at + start, inner.item(at)))


def _reversed(source: Any) -> Sequence:
    inner = sequence_of(source)
    return Sequence(inner.count, lambda at: inner.item(inner.count - 1 - at))


def _public(name: str) -> Any:
    # Imported late: a kernel that has only operators needs neither.
    from pyweb_tensor._src.api import elementwise

    if hasattr(elementwise, name):
        return getattr(elementwise, name)
    from pyweb_tensor._src.api import logic

    if not hasattr(logic, name):
        raise unavailable(name)
    return getattr(logic, name)


def elementwise(name: str, *args: Any) -> Any:
    """The package's function of that name, on numbers or on each element of vectors."""
    given = [numeric(x) for x in args]
    if model := next((x for x in given if isinstance(x, Vector)), None):
        return Vector(map(partial(elementwise, name), *map(model._matching, given)))
    function = _public(name)

    def build(*nodes: Node) -> Node:
        return node_of(function(*map(Tensor._wrap, nodes)))

    dtype = numbers.common_dtype(*given)
    if dtype.kind == "i" and name in _MAY_OVERFLOW:
        return _MAY_OVERFLOW[name](*(cast(x, numbers.dtype_of(x), is_weak(x)) for x in given))
    if dtype.kind == "i":
        dtype = numbers.holding_dtype(*given)
    if dtype.kind in "biu":  # An integer's float is the kernel's, not the default one.
        probe = Node(ops.COPY, (), (), dtype, None, 0)
        dtype = current().real if build(*[probe] * len(given)).dtype.kind == "f" else dtype
    operands = [numbers.adapt(x, dtype) for x in given]
    return Number(numbers.transcribe(build, *operands), all(map(is_weak, given)))


def convert(dtype: DType, x: Any = 0) -> Any:
    x = numeric(x)
    if isinstance(x, Vector):
        return Vector(convert(dtype, item) for item in x)
    is_bits = numbers.dtype_of(x).kind == "u" and not is_weak(x)  # Its conversions wrap as well.
    return cast(x, dtype) if is_bits else _output(x, dtype)


def _float(x: Any = 0.0) -> Any:
    if not isinstance(x, Number):
        return float(x)
    return cast(x, float64 if x.dtype is float64 else current().real, weak=True)


def _complex(real: Any = 0, imag: Any = 0) -> Any:
    dtype = real_dtype(numbers.common_dtype(floating(real), floating(imag), 1j))
    value = current().compute(ops.COMPLEX, cast(real, dtype).value, cast(imag, dtype).value)
    return Number(value, is_weak(real) and is_weak(imag))


def _range(*args: Any) -> Range:
    if not 0 < len(args) < 4:
        raise RefusalError(f"range takes 1 to 3 integers, and got {len(args)}")
    return Range(*((0, *args, 1) if len(args) == 1 else (*args, 1)[:3]))


def _extreme(pick: Callable[..., Any], *args: Any) -> Any:
    return reduce(partial(numbers.extreme, pick), items_of(args[0]) if len(args) == 1 else args)


def _rounded(name: str, x: Any) -> Any:
    return whole(elementwise(name, x) if numbers.dtype_of(x).kind == "f" else x)


def _round(x: Any, ndigits: int | None = None) -> Any:
    if ndigits is None:
        return _rounded("rint", x)
    return _round_to(x, ndigits)


def _round_to(a: Any, decimals: int = 0) -> Any:
    if isinstance(a := numeric(a), Vector):
        return Vector(_round_to(item, decimals) for item in a)
    x = cast(a, numbers.dtype_of(a), is_weak(a))
    if x.dtype.kind == "i" and decimals < 0:
        unit = 10**-decimals
        count, rest = x // unit, x % unit
        return (count + compare(ops.LESS, unit // 2, rest + count % 2)) * unit
    value = numbers.transcribe(lambda n: node_of(_public("round")(Tensor._wrap(n), decimals)), x)
    return Number(value, x.is_weak)


def _clip(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else elementwise("maximum", x, low)
    return x if high is None else elementwise("minimum", x, high)


def _real_function(name: str, *args: Any) -> Any:
    return elementwise(name, *(floating(x) if numbers.is_number(x) else x for x in args))


def _log(x: Any, base: Any = None) -> Any:
    return _real_function("log", x) if base is None else _log(x) / _log(base)


def _ldexp(x: Any, exponent: Any) -> Any:
    dtype = numbers.dtype_of(x := floating(x))
    value = current().compute(ops.LDEXP, cast(x, dtype).value, cast(exponent, dtype).value)
    return Number(value, is_weak(x))


def _every(op: Callable[[Any, Any], Any], start: bool, items: Any) -> Any:
    return reduce(op, map(truth, items_of(items)), start)


def _gcd(a: Any, b: Any) -> Any:
    """Compiled as a helper."""
    while b:
        a, b = b, a % b
    return abs(a)


def _signed_gcd(a: Number, b: Number) -> Number:
    sizes = abs(a), abs(b)
    dtype = numbers.holding_dtype(*sizes)
    found = current().compute(ops.GCD, *(_low_bits(size, dtype).value for size in sizes))
    return cast(Number(found), dtype, is_weak(a) and is_weak(b))


# The elementwise functions whose signed results can outgrow their operands.
_MAY_OVERFLOW: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "gcd": _signed_gcd,
    "lcm": lambda a, b: abs(a // _signed_gcd(a, b) * b),
    **dict.fromkeys(("abs", "absolute"), abs),
    **dict.fromkeys(("pow", "power"), operator.pow),
    **dict.fromkeys(("left_shift", "bitwise_left_shift"), operator.lshift),
}
HELPERS: dict[Any, Any] = {math.gcd: _gcd}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    abs: lambda x: abs(numeric(x)),
    all: partial(_every, operator.and_, True),
    any: partial(_every, operator.or_, False),
    bool: truth,
    complex: _complex,
    divmod: lambda a, b: (a // b, a % b),
    enumerate: _enumerate,
    float: _float,
    int: whole,
    len: lambda x: x.shape[0] if isinstance(x, Array) else len(items_of(x)),
    max: partial(_extreme, max),
    min: partial(_extreme, min),
    pow: lambda base, exp: base**exp,
    range: _range,
    reversed: _reversed,
    round: _round,
    sum: lambda items, start=0: sum(items_of(items), start),
    tuple: lambda items: tuple(items_of(items)),
    zip: _zip,
    math.ceil: partial(_rounded, "ceil"),
    math.floor: partial(_rounded, "floor"),
    math.trunc: whole,
    math.hypot: lambda *args: reduce(partial(_real_function, "hypot"), args[1:], abs(args[0])),
    math.ldexp: _ldexp,
    math.log: _log,
    math.pow: lambda x, y: floating(x) ** y,
    math.prod: lambda items, start=1: math.prod(items_of(items), start=start),
    math.sqrt: partial(_real_function, "sqrt"),
}
_BY_NAME: dict[str, Callable[..., Any]] = {
    "clip": _clip,
    "cross": lambda a, b: Vector(items_of(a)).cross(b),
    "dot": lambda a, b: array_of(items_of(a)).dot(b),
    "norm": lambda a: Vector(items_of(a)).length(),
    "phase": partial(elementwise, "angle"),
    "round": _round_to,
    "where": lambda condition, a, b: numbers.select(cast(condition, bool_), a, b),
}


def is_pure(function: Any) -> bool:
    """Whether it is Python's own, and can be called at once on constants."""
    if not isinstance(function, BuiltinFunctionType) or function is pow:  # Its size is checked.
        return False
    return function in FUNCTIONS or function.__self__ is math


def find(function: Any) -> Callable[..., Any] | None:
    """What stands for a function in a kernel, unless that is its own source."""
    is_scalar_type = isinstance(function, type) and issubclass(function, np.generic)
    if isinstance(function, DType) or is_scalar_type:
        return partial(convert, as_dtype(function))
    if callable(function) and function in FUNCTIONS:
        return FUNCTIONS[function]
    name = getattr(function, "__name__", "")
    package = (getattr(function, "__module__", None) or type(function).__module__).split(".")[0]
    if package not in ("math", "cmath", "numpy", "pyweb_tensor"):
        return None
    if name in _BY_NAME:
        return _BY_NAME[name]
    is_our_ufunc = package == "pyweb_tensor" and hasattr(function, "nin")
    if is_our_ufunc or isinstance(vars(np).get(name), np.ufunc) or name in _ALSO_ELEMENTWISE:
        if package == "cmath":
            return lambda x: elementwise(name, x + 0j)
        if package != "math":
            return partial(elementwise, name)
        if name not in ("remainder", "frexp", "modf", "lcm"):  # NumPy's mean something else.
            return partial(_real_function, name)
    raise unavailable(name)


def is_builtin(function: Any) -> bool:
    """Whether a kernel can call it without compiling any source of its own."""
    if isinstance(undecorated(function), Compilable):
        return False
    try:
        return find(function) is not None or (callable(function) and function in HELPERS)
    except RefusalError:
        return function in HELPERS


def unavailable(name: str) -> RefusalError:
    return RefusalError(f"{name} cannot run in a kernel; call it outside, and pass in the result")


def conjugate(x: Number) -> Any:
    return elementwise("conj", x)
