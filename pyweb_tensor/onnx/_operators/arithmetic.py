"""Elementwise operators, and casts."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import as_dtype
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions import elementwise
from pyweb_tensor._src.graph.primitives.casts import FROM_BITS, TO_BITS
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._graph.model import DTYPES
from pyweb_tensor.onnx._graph.operator import (
    Operator,
    Table,
    converted,
    library,
    number,
    on_device,
    widened,
)

table = Table()

# Those that NumPy has under the same name in lower case, and those that it names otherwise.
_ALIKE = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor IsNaN Log Log1p "
_ALIKE += "Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh"
UNARY = {name: name.lower() for name in _ALIKE.split()}
UNARY |= {"Neg": "negative", "Not": "logical_not", "BitwiseNot": "invert"}
BINARY = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}


def _unary(name: str) -> Operator:
    return Operator(lambda x: getattr(library(x), name)(x), folds=True)


def _binary(function: Callable[[Any, Any], Any]) -> Operator:
    return Operator(lambda a, b: function(a, b), folds=True)


table.update({op: _unary(name) for op, name in UNARY.items()})
table.update({op: _binary(function) for op, function in BINARY.items()})


@table.add("Div", folds=True)
def divide(a: Any, b: Any) -> Any:
    if a.dtype.kind == "i":  # It rounds towards zero.
        return (a - library(a).fmod(a, b)) // b
    return a // b if a.dtype.kind == "u" else a / b


@table.add("Mod", folds=True)
def modulo(a: Any, b: Any, *, fmod: int = 0) -> Any:
    return library(a).fmod(a, b) if fmod else a % b


@table.add("Pow", passes=True)
def power(x: Any, y: Any) -> Any:
    dtype = as_dtype(x.dtype)
    if dtype.kind == "f" and isinstance(y, np.ndarray) and y.size == 1 and y.item() == 0.5:
        # `**` may take a square root, which is NaN for -inf, where C's `pow` gives inf.
        x = library(x).where(x == -math.inf, math.inf, x)
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        with np.errstate(all="ignore"):
            return converted(np.asarray(x**y), dtype)
    x = widened(on_device(x))
    if isinstance(y, np.ndarray) and not y.ndim and dtype.kind == "f":
        return converted(x ** y.item(), dtype)
    y = on_device(y)
    if dtype.kind != "f" and y.dtype.kind == "f":  # A whole result must not come out just below.
        found = x.astype(pw.float64) ** y.astype(pw.float64)
        return pw.where(y == pw.floor(y), pw.where(y < 0, found, pw.round(found)), found).astype(
            dtype
        )
    return converted(x ** converted(y, x.dtype), dtype)


@table.add("BitShift", folds=True, direction=("LEFT", "RIGHT"))
def shift(x: Any, y: Any, *, direction: str) -> Any:
    return x << y if direction == "LEFT" else x >> y


@table.add("Max", folds=True)
def largest(*xs: Any) -> Any:
    return reduce(library(xs[0]).maximum, xs)


@table.add("Min", folds=True)
def smallest(*xs: Any) -> Any:
    return reduce(library(xs[0]).minimum, xs)


@table.add("Sum", folds=True)
def total(*xs: Any) -> Any:
    return reduce(operator.add, xs)


@table.add("Mean")
def mean(*xs: Tensor) -> Any:
    return converted(total(*map(widened, xs)) / len(xs), xs[0].dtype)


@table.add("Where", folds=True)
def where(condition: Any, x: Any, y: Any) -> Any:
    return library(x).where(condition, x, y)


@table.add("Clip", folds=True)
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    if x.dtype.kind == "f":  # A bound that is left out is the largest finite number.
        largest = float(pw.finfo(x.dtype).max)
        min, max = -largest if min is None else min, largest if max is None else max
    x = x if min is None else library(x).maximum(x, min)
    return x if max is None else library(x).minimum(x, max)


@table.add("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return ((x == -math.inf) & bool(detect_negative)) | ((x == math.inf) & bool(detect_positive))


# `saturate` and `round_mode` concern only the 8-bit floats, which are refused.
@table.add("Cast", folds=True, since=6)
def cast(x: Any, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    return converted(x, DTYPES[to])


@table.add("CastLike", passes=True)
def cast_like(x: Any, like: Any, *, saturate: int = 1, round_mode: str = "up") -> Any:
    with np.errstate(all="ignore"):
        return converted(x, as_dtype(like.dtype))


@table.add("BitCast")
def reinterpret(x: Tensor, *, to: int) -> Any:
    dtype, bits = DTYPES[to], node(x)
    if dtype.itemsize != x.dtype.itemsize or "c" in (dtype.kind, x.dtype.kind):
        raise DTypeError(f"cannot take the bits of {x.dtype} as {dtype}")
    bits = elementwise.unary(TO_BITS[x.dtype], bits) if x.dtype in TO_BITS else bits
    if dtype in FROM_BITS:
        unsigned = elementwise.cast(bits, as_dtype(f"uint{8 * dtype.itemsize}"))
        return wrap(elementwise.unary(FROM_BITS[dtype], unsigned))
    return wrap(elementwise.cast(bits, dtype))


@table.add("Dropout", static="ratio training_mode", since=7, results=2)
def dropout(
    x: Tensor, ratio: Any = None, training_mode: Any = False, *, seed: int = 0, opset: int
) -> Any:
    assert not number(training_mode)  # That is refused when the model loads.
    return x, pw.ones(x.shape, pw.bool if opset >= 10 else x.dtype)
