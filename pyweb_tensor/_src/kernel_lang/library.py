"""The built-in functions, `math`, and the elementwise functions of NumPy and this package."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from inspect import unwrap
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import DType, as_dtype, bool_, float64, real_dtype
from pyweb_tensor._src.graph.errors import is_our_function
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.kernel_lang import numbers
from pyweb_tensor._src.kernel_lang.arguments import MAX_TABLE
from pyweb_tensor._src.kernel_lang.arrays import Array, scalar
from pyweb_tensor._src.kernel_lang.code import RefusalError, current
from pyweb_tensor._src.kernel_lang.numbers import Number, cast, floating, is_weak, truth, whole
from pyweb_tensor._src.kernel_lang.vectors import Vector, array_of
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


def converted(result: Any, otypes: list[DType] | None) -> Any:
    if not otypes:
        return result
    items = result if isinstance(result, tuple) else (result,)
    if len(otypes) != len(items):
        raise TypeError(f"it returns {len(items)} numbers; give as many otypes")
    found = tuple(map(cast, items, otypes))
    return found if isinstance(result, tuple) else found[0]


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
    if dtype.kind in "biu":  # An integer's float is the kernel's, not the default one.
        probe = Node(ops.COPY, (), (), dtype, None, 0)
        dtype = current().real if build(*[probe] * len(given)).dtype.kind == "f" else dtype
    operands = [numbers.adapt(x, dtype) for x in given]
    return Number(numbers.transcribe(build, *operands), all(map(is_weak, given)))


def convert(dtype: DType, x: Any = 0) -> Any:
    x = numeric(x)
    return Vector(cast(item, dtype) for item in x) if isinstance(x, Vector) else cast(x, dtype)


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


HELPERS: dict[Any, Any] = {math.gcd: _gcd}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    abs: lambda x: abs(numeric(x)),
    all: partial(_every, operator.and_, True),
    any: partial(_every, operator.or_, False),
    bool: truth,
    complex: _complex,
    divmod: lambda a, b: (a // b, a % b),
    float: _float,
    int: whole,
    len: lambda x: x.shape[0] if isinstance(x, Array) else len(items_of(x)),
    max: partial(_extreme, max),
    min: partial(_extreme, min),
    pow: lambda base, exp: base**exp,
    range: _range,
    round: _round,
    sum: lambda items, start=0: sum(items_of(items), start),
    tuple: lambda items: tuple(items_of(items)),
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


def unavailable(name: str) -> RefusalError:
    return RefusalError(f"{name} cannot run in a kernel; call it outside, and pass in the result")


def conjugate(x: Number) -> Any:
    return elementwise("conj", x)
