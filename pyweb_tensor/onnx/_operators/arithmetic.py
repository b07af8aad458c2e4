"""Arithmetic, activations and reductions."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.autograd.pointwise import GELU
from pyweb_tensor._src.graph.dtypes import as_dtype
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions import reductions
from pyweb_tensor._src.graph.functions.elementwise import bitcast
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._model import DTYPES
from pyweb_tensor.onnx._operators.base import (
    Operator,
    Table,
    along,
    converted,
    ints,
    library,
    number,
    on_device,
    widened,
)
from pyweb_tensor.onnx._operators.shapes import part

table = Table()

# Elementwise operators, and casts.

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
def bit_cast(x: Tensor, *, to: int) -> Any:
    dtype = DTYPES[to]
    if dtype.itemsize != x.dtype.itemsize or "c" in (dtype.kind, x.dtype.kind):
        raise DTypeError(f"cannot take the bits of {x.dtype} as {dtype}")
    return wrap(bitcast(node(x), dtype))


@table.add("Dropout", static="ratio training_mode", since=7, results=2)
def dropout(
    x: Tensor, ratio: Any = None, training_mode: Any = False, *, seed: int = 0, opset: int
) -> Any:
    assert not number(training_mode)  # That is refused when the model loads.
    return x, pw.ones(x.shape, pw.bool if opset >= 10 else x.dtype)


# Activation functions, and the softmax family.

APPROXIMATIONS = ("none", "tanh")

table["Relu"] = Operator(lambda x: pw.relu(x))
table["Sigmoid"] = Operator(lambda x: pw.sigmoid(x))
table["Softplus"] = Operator(lambda x: pw.nn.functional.softplus(x, threshold=40))
table["Softsign"] = Operator(lambda x: pw.nn.functional.softsign(x))
table["Mish"] = Operator(lambda x: pw.nn.functional.mish(x))
table["HardSwish"] = Operator(lambda x: pw.nn.functional.hardswish(x))
table["Elu"] = Operator(lambda x, *, alpha=1.0: pw.nn.functional.elu(x, alpha))
table["LeakyRelu"] = Operator(lambda x, *, alpha=0.01: pw.nn.functional.leaky_relu(x, alpha))
table["PRelu"] = Operator(lambda x, slope: pw.where(x < 0, x * slope, x), since=7)
table["ThresholdedRelu"] = Operator(lambda x, *, alpha=1.0: pw.where(x > alpha, x, 0))
table["HardSigmoid"] = Operator(lambda x, *, alpha=0.2, beta=0.5: pw.clip(x * alpha + beta, 0, 1))


@table.add("Erf")
def erf(x: Tensor) -> Any:
    return converted(pw.erf(x if x.dtype.kind == "f" else x.astype(pw.float32)), x.dtype)


@table.add("Gelu com.microsoft.Gelu", approximate=APPROXIMATIONS)
def gelu(x: Tensor, *, approximate: str = "none") -> Any:
    return wrap(GELU[approximate](node(x)))


@table.add("com.microsoft.BiasGelu")
def biased_gelu(x: Tensor, bias: Tensor) -> Any:
    return gelu(x + bias)


@table.add("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Any:
    return gelu(x if bias is None else x + bias, approximate="tanh")


@table.add("GeGLU", approximate=APPROXIMATIONS)
def geglu(a: Tensor, b: Tensor, *, approximate: str = "none") -> Any:
    return converted(gelu(widened(a), approximate=approximate) * widened(b), a.dtype)


@table.add("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Any:
    return converted(widened(x) * pw.sigmoid(widened(x) * alpha), x.dtype)


@table.add("com.microsoft.QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Any:
    return swish(x, alpha=alpha)


@table.add("SwiGLU")
def swiglu(a: Tensor, b: Tensor, *, alpha: float = 1.0) -> Any:
    return swish(a, alpha=alpha) * b


@table.add("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Any:
    return pw.nn.functional.celu(x, alpha)


@table.add("Selu", since=6)
def selu(x: Tensor, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Any:
    return converted(gamma * pw.nn.functional.elu(widened(x), alpha), x.dtype)


@table.add("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Any:
    return converted(pw.where(x < -lambd, x + bias, pw.where(x > lambd, x - bias, 0)), x.dtype)


def _rows(x: Tensor, axis: int | None, opset: int) -> tuple[Tensor, int]:
    """Before opset 13, a row is all the axes from `axis` on."""
    if opset >= 13:
        return x, as_axis("axis", -1 if axis is None else axis, x.shape)
    axis = as_axis("axis", 1 if axis is None else axis, x.shape)
    return x.reshape((*x.shape[:axis], math.prod(x.shape[axis:]))), axis


@table.add("Softmax")
def softmax(x: Tensor, *, axis: int | None = None, opset: int) -> Any:
    return pw.softmax(*_rows(x, axis, opset)).reshape(x.shape) if x.size else x


@table.add("LogSoftmax")
def log_softmax(x: Tensor, *, axis: int | None = None, opset: int) -> Any:
    rows, axis = _rows(x, axis, opset)
    return wrap(reductions.log_softmax(node(rows), (axis,), is_precise=True)).reshape(x.shape)


@table.add("Hardmax")
def hardmax(x: Tensor, *, axis: int | None = None, opset: int) -> Any:
    if not x.size:
        return x
    rows, axis = _rows(x, axis, opset)
    places = along(pw.arange(rows.shape[axis]), axis, rows.ndim)
    return (rows.argmax(axis, keepdims=True) == places).astype(x.dtype).reshape(x.shape)


# Reductions, running totals and losses.

Axes = tuple[int, ...]
LOSS_REDUCTIONS = ("none", "sum", "mean")


def _sum(x: Any, axes: Axes) -> Any:
    return x.sum(axes, keepdims=True)


def _mean(x: Any, axes: Axes) -> Any:
    if x.dtype.kind == "f":
        return x.mean(axes, keepdims=True)
    total = _sum(x.astype(pw.uint64 if x.dtype.kind == "u" else pw.int64), axes)
    return divide(total, pw.full((), math.prod(x.shape[axis] for axis in axes), total.dtype))


def _extreme(x: Any, axes: Axes, is_largest: bool) -> Any:
    if x.size:
        return x.max(axes, keepdims=True) if is_largest else x.min(axes, keepdims=True)
    if x.dtype.kind in "iu":
        limits = pw.iinfo(x.dtype)
        start: Any = limits.min if is_largest else limits.max
    else:
        start = not is_largest if x.dtype.kind == "b" else -math.inf if is_largest else math.inf
    return library(x).full(_sum(x, axes).shape, start, x.dtype)


def _real(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "f" else x.astype(pw.float64)


def _log_sum_exp(x: Any, axes: Axes) -> Any:
    x = _real(x)
    top = _extreme(x, axes, True)
    top = pw.where(pw.isfinite(top), top, 0)
    return pw.log(_sum(pw.exp(x - top), axes)) + top


def _reduction(function: Callable[[Any, Axes], Any], folds: bool = False) -> Operator:
    def reduce(
        x: Any, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Any:
        chosen = tuple(ints(axes) or (() if noop_with_empty_axes else range(x.ndim)))
        result = function(widened(x), chosen)
        return converted(result if keepdims else result.squeeze(chosen), as_dtype(x.dtype))

    return Operator(reduce, static="axes", folds=folds)


table["ReduceSum"] = _reduction(_sum, folds=True)
table["ReduceProd"] = _reduction(lambda x, axes: x.prod(axes, keepdims=True), folds=True)
table["ReduceMax"] = _reduction(lambda x, axes: _extreme(x, axes, True), folds=True)
table["ReduceMin"] = _reduction(lambda x, axes: _extreme(x, axes, False), folds=True)
table["ReduceMean"] = _reduction(_mean)
table["ReduceL1"] = _reduction(lambda x, axes: _sum(abs(x), axes))
table["ReduceL2"] = _reduction(lambda x, axes: pw.sqrt(_sum(_real(x) ** 2, axes)))
table["ReduceSumSquare"] = _reduction(lambda x, axes: _sum(x * x, axes))
table["ReduceLogSum"] = _reduction(lambda x, axes: pw.log(_sum(_real(x), axes)))
table["ReduceLogSumExp"] = _reduction(_log_sum_exp)


def _position(name: str) -> Operator:
    def find(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        rows = pw.flip(x, axis=axis) if select_last_index else x
        found = getattr(rows, name)(axis, keepdims=bool(keepdims))
        return (x.shape[axis] - 1 - found if select_last_index else found).astype(pw.int64)

    return Operator(find)


def _running(name: str) -> Operator:
    def scan(x: Tensor, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Any:
        axis = number(axis)
        rows = widened(pw.flip(x, axis=axis) if reverse else x)
        found = getattr(pw, name)(rows, axis=axis, include_initial=bool(exclusive))
        found = converted(part(found, axis, slice(x.shape[axis])), x.dtype)
        return pw.flip(found, axis=axis) if reverse else found

    return Operator(scan, static="axis")


table["ArgMax"], table["ArgMin"] = _position("argmax"), _position("argmin")
table["CumSum"], table["CumProd"] = _running("cumulative_sum"), _running("cumulative_prod")


@table.add("NegativeLogLikelihoodLoss", reduction=LOSS_REDUCTIONS)
def nll_loss(
    x: Tensor,
    target: Tensor,
    weight: Any = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Any:
    counts = pw.ones(target.shape, pw.bool) if ignore_index is None else target != ignore_index
    target = pw.where(counts, target, 0)
    picked = widened(pw.take_along_axis(x, target[:, None], axis=1)[:, 0])
    weights = converted(pw.where(counts, 1 if weight is None else weight[target], 0), picked.dtype)
    loss = pw.where(counts, -picked * weights, 0)
    if reduction != "none":
        loss = loss.sum() / weights.sum() if reduction == "mean" else loss.sum()
    return converted(loss, x.dtype)


@table.add("SoftmaxCrossEntropyLoss", results=2, reduction=LOSS_REDUCTIONS)
def cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Any = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Any:
    logs = log_softmax(widened(x), axis=1, opset=13)
    loss = nll_loss(logs, target, weight, ignore_index=ignore_index, reduction=reduction)
    return converted(loss, x.dtype), converted(logs, x.dtype)
