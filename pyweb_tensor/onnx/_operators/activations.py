"""Activation functions, and the softmax family."""

import math
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.autograd.pointwise import GELU, NORMAL
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._graph.operator import Operator, Table, converted, widened

table = Table()
APPROXIMATIONS = ("none", "tanh")
# Of the Taylor series of erf(x) / x in x * x, highest power first.
_ERF_SERIES = [
    2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(12)
][::-1]

table["Relu"] = Operator(lambda x: pw.relu(x))
table["Sigmoid"] = Operator(lambda x: pw.sigmoid(x))
table["Softplus"] = Operator(lambda x: pw.nn.functional.softplus(x, threshold=40))
table["Softsign"] = Operator(lambda x: x / (1 + abs(x)))
table["Mish"] = Operator(lambda x: pw.nn.functional.mish(x))
table["HardSwish"] = Operator(lambda x: pw.nn.functional.hardswish(x))
table["Elu"] = Operator(lambda x, *, alpha=1.0: pw.nn.functional.elu(x, alpha))
table["LeakyRelu"] = Operator(lambda x, *, alpha=0.01: pw.nn.functional.leaky_relu(x, alpha))
table["PRelu"] = Operator(lambda x, slope: pw.where(x < 0, x * slope, x), since=7)
table["ThresholdedRelu"] = Operator(lambda x, *, alpha=1.0: pw.where(x > alpha, x, 0))
table["HardSigmoid"] = Operator(lambda x, *, alpha=0.2, beta=0.5: pw.clip(x * alpha + beta, 0, 1))


@table.add("Erf")
def erf(x: Tensor) -> Any:
    wide = widened(x) if x.dtype.kind == "f" else x.astype(pw.float32)
    near_zero: Any = 0
    for coefficient in _ERF_SERIES[0 if x.dtype is pw.float64 else -7 :]:
        near_zero = near_zero * (wide * wide) + coefficient
    far = 1 - 2 * wrap(NORMAL(node(abs(wide) * -math.sqrt(2))))
    return converted(pw.where(abs(wide) < 0.5, wide * near_zero, pw.copysign(far, wide)), x.dtype)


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
    return converted(pw.where(x > 0, x, alpha * pw.expm1(widened(x) / alpha)), x.dtype)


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
    """The largest term is left out of the sum, so that a result near zero keeps its digits."""
    if not x.size:
        return x
    rows, axis = _rows(widened(x), axis, opset)
    shifted = rows - rows.max(axis, keepdims=True)
    is_top = shifted == 0
    ties = is_top.astype(rows.dtype).sum(axis, keepdims=True) - 1
    others = pw.where(is_top, 0, pw.exp(shifted)).sum(axis, keepdims=True)
    return converted(shifted - pw.log1p(others + ties), x.dtype).reshape(x.shape)


@table.add("Hardmax")
def hardmax(x: Tensor, *, axis: int | None = None, opset: int) -> Any:
    if not x.size:
        return x
    rows, axis = _rows(x, axis, opset)
    places = pw.arange(rows.shape[axis]).reshape((-1,) + (1,) * (rows.ndim - 1 - axis))
    return (rows.argmax(axis, keepdims=True) == places).astype(x.dtype).reshape(x.shape)
