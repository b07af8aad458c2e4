"""Activation functions."""

from collections.abc import Callable
from typing import Any

from pyweb_tensor._src.autograd.pointwise import GELU, SILU, Pointwise
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import elementwise, reductions
from pyweb_tensor._src.graph.functions.views import reshape, view_of
from pyweb_tensor._src.graph.node import Node, Operand, unary, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn.functional._operands import floats, like

__all__ = [
    "elu",
    "gelu",
    "glu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]


def _sigmoid(x: Node) -> Node:
    return x.apply(ops.SIGMOID)


def _softplus(x: Node) -> Node:
    return x.apply(ops.MAXIMUM, 0) + (-abs(x)).apply(ops.EXP).apply(ops.LOG1P)


def _mish_vjp(g: Node, x: Node) -> Node:
    gate = (-LOGSIGMOID(-x)).apply(ops.TANH)
    return g * (gate + x * _sigmoid(x) * (1 - gate * gate))


def _clamped(x: Node, low: Node | float, high: Node | float) -> Node:
    return x.apply(ops.MAXIMUM, low).apply(ops.MINIMUM, high)


def _exp_below_zero(x: Node) -> Node:
    return where(x > 0, 0, x).apply(ops.EXP)


LOGSIGMOID = Pointwise("logsigmoid", lambda x: -_softplus(-x), lambda g, x: g * _sigmoid(-x))
_LEAKY = Pointwise(
    "leaky_relu", lambda x, a: where(x > 0, x, x * a), lambda g, x, a: where(x > 0, g, g * a)
)
_ELU = Pointwise(
    "elu",
    lambda x, a, scale: scale * where(x > 0, x, a * x.apply(ops.EXPM1)),
    lambda g, x, a, scale: g * scale * where(x > 0, 1, a * _exp_below_zero(x)),
)
_MISH = Pointwise("mish", lambda x: x * _softplus(x).apply(ops.TANH), _mish_vjp)
_SOFTPLUS = Pointwise(
    "softplus",
    lambda x, beta, limit: where(x * beta > limit, x, _softplus(x * beta) / beta),
    lambda g, x, beta, limit: where(x * beta > limit, g, g * _sigmoid(x * beta)),
)
_HARDTANH = Pointwise(
    "hardtanh", _clamped, lambda g, x, low, high: where((x > low) & (x < high), g, 0)
)
_HARDSIGMOID = Pointwise(
    "hardsigmoid", lambda x: _clamped(x + 3, 0, 6) / 6, lambda g, x: where(abs(x) < 3, g / 6, 0)
)
_HARDSWISH = Pointwise(
    "hardswish",
    lambda x: x * _clamped(x + 3, 0, 6) / 6,
    lambda g, x: where(x > -3, where(x < 3, g * (x / 3 + 0.5), g), 0),
)
_GLU = Pointwise("glu", lambda x, y: x * _sigmoid(y))


def _stored(input: ArrayLike, result: Node, inplace: bool) -> Tensor:
    if not inplace:
        return like(input, result)
    if not isinstance(input, Tensor):
        raise TypeError(f"inplace=True needs a tensor to write to, got {type(input).__name__}")
    input[...] = like(input, result)
    return input


def _activate(op: Pointwise, input: ArrayLike, inplace: bool, *settings: Operand) -> Tensor:
    return _stored(input, op(floats(op.name, input)[0], *settings), inplace)


def relu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return _stored(input, elementwise.relu(node(input)), inplace)


def relu6(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`x`, clipped to between 0 and 6."""
    return hardtanh(input, 0.0, 6.0, inplace)


def leaky_relu(input: ArrayLike, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` above zero, and `negative_slope * x` below."""
    return _activate(_LEAKY, input, inplace, negative_slope)


def prelu(input: ArrayLike, weight: ArrayLike) -> Tensor:
    """`leaky_relu` with a tensor of slopes: one, or one for each channel along axis 1."""
    x, slopes = floats("prelu", input, weight)
    if slopes.size != 1 and slopes.shape != x.shape[1:2]:
        raise ShapeError(f"prelu: weight {slopes.shape} does not fit the channels of {x.shape}")
    shape = (slopes.size, *[1] * (len(x.shape) - 2)) if slopes.size != 1 else ()
    return like(input, _LEAKY(x, reshape(slopes, shape)))


def elu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` above zero, and `alpha * (exp(x) - 1)` below."""
    return _activate(_ELU, input, inplace, alpha, 1.0)


def selu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """The scaled `elu` that keeps a mean of 0 and a variance of 1."""
    return _activate(_ELU, input, inplace, 1.6732632423543772, 1.0507009873554805)


def gelu(input: ArrayLike, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function at `x`, or its `"tanh"` approximation."""
    if approximate not in GELU:
        raise ValueError(f"gelu: approximate has to be 'none' or 'tanh', got {approximate!r}")
    return _activate(GELU[approximate], input, False)


def silu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return _activate(SILU, input, inplace)


def mish(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _activate(_MISH, input, inplace)


def sigmoid(input: ArrayLike) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return like(input, unary(ops.SIGMOID, node(input)))


def logsigmoid(input: ArrayLike) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return _activate(LOGSIGMOID, input, False)


def tanh(input: ArrayLike) -> Tensor:
    """The hyperbolic tangent."""
    return like(input, unary(ops.TANH, node(input)))


def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""
    return _activate(_SOFTPLUS, input, False, beta, threshold)


def hardtanh(
    input: ArrayLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`x`, clipped to between `min_val` and `max_val`."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is greater than max_val {max_val}")
    return _activate(_HARDTANH, input, inplace, min_val, max_val)


def hardsigmoid(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return _activate(_HARDSIGMOID, input, inplace)


def hardswish(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _activate(_HARDSWISH, input, inplace)


def pieces(x: Node, count: int, axis: int) -> list[Node]:
    """Views of `count` equal parts."""
    shape, strides = list(x.shape), dense(x.shape).strides
    shape[axis] //= count
    step = shape[axis] * strides[axis]
    return [view_of(x, View(tuple(shape), strides, at * step)) for at in range(count)]


def glu(input: ArrayLike, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second half."""
    (x,) = floats("glu", input)
    if x.shape[as_axis("glu", dim, x.shape)] % 2:
        raise ShapeError(f"glu: axis {dim} of {x.shape} has to have an even size")
    return like(input, _GLU(*pieces(x, 2, dim)))


def _along(name: str, op: Callable[..., Node], input: Any, dim: int | None, dtype: Any) -> Tensor:
    (x,) = floats(name, input if dtype is None else as_tensor(input).astype(dtype))
    if dim is None:  # PyTorch's old guess.
        dim = 0 if len(x.shape) in (0, 1, 3) else 1
    axis = as_axis(name, dim, x.shape or (1,))
    return like(input, op(x, (axis,) if x.shape else ()))


def softmax(input: ArrayLike, dim: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """Exponentials that sum to 1 along `dim`."""
    return _along("softmax", reductions.softmax, input, dim, dtype)


def log_softmax(
    input: ArrayLike, dim: int | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    return _along("log_softmax", reductions.log_softmax, input, dim, dtype)
