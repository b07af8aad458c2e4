"""Activation functions."""

from collections.abc import Callable
from typing import Any

from pyweb_tensor._src.autograd.pointwise import GELU, SILU, Pointwise
from pyweb_tensor._src.graph.dtypes import working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import elementwise, reductions
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.views import reshape, untracked, view_of
from pyweb_tensor._src.graph.node import Node, Operand, cast, unary, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor, as_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn.functional._operands import as_float, draw_like, floats, like, stored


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
_CELU = Pointwise(
    "celu",
    lambda x, a: where(x > 0, x, a * (x / a).apply(ops.EXPM1)),
    lambda g, x, a: where(x > 0, g, g * (where(x > 0, 0, x) / a).apply(ops.EXP)),
)
_HARDSHRINK = Pointwise("hardshrink", lambda x, limit: where(abs(x) <= limit, 0, x))
_SOFTSHRINK = Pointwise(
    "softshrink", lambda x, limit: where(abs(x) <= limit, 0, x - where(x < 0, -limit, limit))
)
_SOFTSIGN = Pointwise("softsign", lambda x: x / (1 + abs(x)))
_TANHSHRINK = Pointwise("tanhshrink", lambda x: x - x.apply(ops.TANH))
_GLU = Pointwise("glu", lambda x, y: x * _sigmoid(y))


def _activate(op: Pointwise, input: ArrayLike, inplace: bool, *settings: Operand) -> Tensor:
    return stored(input, op(floats(op.name, input)[0], *settings), inplace)


def relu(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return stored(input, elementwise.relu(node(input)), inplace)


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
    return like(input, unary(ops.SIGMOID, as_float(input)))


def logsigmoid(input: ArrayLike) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return _activate(LOGSIGMOID, input, False)


def tanh(input: ArrayLike) -> Tensor:
    """The hyperbolic tangent."""
    return like(input, unary(ops.TANH, as_float(input)))


def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""
    return _activate(_SOFTPLUS, input, False, beta, threshold)


def hardtanh(
    input: ArrayLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`x`, clipped to between `min_val` and `max_val`."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is greater than max_val {max_val}")
    x = floats("hardtanh", input, kinds="fiu")[0]
    if x.dtype.kind != "f":
        return stored(input, elementwise.clip(x, int(min_val), int(max_val)), inplace)
    return stored(input, _HARDTANH(x, min_val, max_val), inplace)


def hardsigmoid(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return _activate(_HARDSIGMOID, input, inplace)


def hardswish(input: ArrayLike, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _activate(_HARDSWISH, input, inplace)


def celu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` above zero, and `alpha * (exp(x / alpha) - 1)` below."""
    if alpha == 0:
        raise ValueError("celu: alpha cannot be 0")
    return _activate(_CELU, input, inplace, alpha)


def rrelu(
    input: ArrayLike,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`leaky_relu` with a random slope for each element in training, and otherwise their mean."""
    if lower > upper:
        raise ValueError(f"rrelu: lower {lower} is greater than upper {upper}")
    share = node(draw_like(as_any_tensor(input), "uniform")) if training else 0.5
    return _activate(_LEAKY, input, inplace, share * (upper - lower) + lower)


def threshold(input: ArrayLike, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` above `threshold`, and `value` elsewhere."""
    x = floats("threshold", input, kinds="fiu")[0]
    number = float if x.dtype.kind == "f" else int
    is_low = elementwise.compare(ops.LESS_EQUAL, x, number(threshold))
    return stored(input, where(is_low, number(value), x), inplace)


def hardshrink(input: ArrayLike, lambd: float = 0.5) -> Tensor:
    """Zero within `lambd` of zero, and `x` elsewhere."""
    return _activate(_HARDSHRINK, input, False, lambd)


def softshrink(input: ArrayLike, lambd: float = 0.5) -> Tensor:
    """`x` moved towards zero by `lambd`, and no further than zero."""
    if lambd < 0:
        raise ValueError(f"softshrink: lambd cannot be negative, got {lambd}")
    return _activate(_SOFTSHRINK, input, False, lambd)


def softsign(input: ArrayLike) -> Tensor:
    """`x / (1 + abs(x))`."""
    return like(input, _SOFTSIGN(as_float(input)))


def tanhshrink(input: ArrayLike) -> Tensor:
    """`x - tanh(x)`."""
    return like(input, _TANHSHRINK(as_float(input)))


def relu_(input: Tensor) -> Tensor:
    """`relu`, in place."""
    return relu(input, True)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu`, in place."""
    return leaky_relu(input, negative_slope, True)


def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """`rrelu`, in place."""
    return rrelu(input, lower, upper, training, True)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu`, in place."""
    return elu(input, alpha, True)


def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`celu`, in place."""
    return celu(input, alpha, True)


def selu_(input: Tensor) -> Tensor:
    """`selu`, in place."""
    return selu(input, True)


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`hardtanh`, in place."""
    return hardtanh(input, min_val, max_val, True)


_threshold = threshold  # Its own parameter hides it.


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """`threshold`, in place."""
    return _threshold(input, threshold, value, True)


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


def softmax(
    input: ArrayLike, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """Exponentials that sum to 1 along `dim`."""
    return _along("softmax", reductions.softmax, input, dim, dtype)


def softmin(
    input: ArrayLike, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """`softmax(-x)`."""
    return _along("softmin", lambda x, axes: reductions.softmax(-x, axes), input, dim, dtype)


def log_softmax(
    input: ArrayLike, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """`log(softmax(x))`, without underflow."""
    return _along("log_softmax", reductions.log_softmax, input, dim, dtype)


def gumbel_softmax(
    logits: ArrayLike, tau: Any = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A soft draw from the classes along `dim`, which is sharper at a lower temperature `tau`.

    With `hard`, it is one-hot but has the soft draw's gradient. `eps` changes nothing.
    """
    (x,) = floats("gumbel_softmax", logits)
    wide, axis = working(x.dtype), as_axis("gumbel_softmax", dim, x.shape or (1,))
    noise = node(draw_like(as_any_tensor(logits), "exponential")).apply(ops.LOG)
    temperature = cast(node(tau), wide) if isinstance(tau, Tensor) else tau
    drawn = reductions.softmax((cast(x, wide) - noise) / temperature, axis)
    if hard and x.shape:
        is_best = reductions.argmax(drawn, axis, True).equals(coordinate(x.shape, axis))
        drawn = drawn - untracked(drawn) + cast(is_best, wide)
    return like(logits, cast(drawn, x.dtype))
