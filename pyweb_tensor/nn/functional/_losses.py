"""Loss functions. Each `reduction` is `"mean"`, `"sum"` or `"none"`."""

from operator import index
from typing import Any

from pyweb_tensor._src.autograd.pointwise import Pointwise
from pyweb_tensor._src.graph.dtypes import int32, working
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError, warn
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip, compare
from pyweb_tensor._src.graph.functions.gather import known
from pyweb_tensor._src.graph.functions.reductions import guard, log_softmax, mean, sum_
from pyweb_tensor._src.graph.functions.views import broadcast_to, reshape
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, cast, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, as_axis, broadcast_shapes
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.nn.functional._activations import LOGSIGMOID
from pyweb_tensor.nn.functional._operands import floats, like

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_similarity",
    "cross_entropy",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
]


def _smooth_l1(x: Node, y: Node, beta: Node) -> Node:
    size = abs(x - y)
    return where(size < beta, 0.5 * size * size / beta, size - 0.5 * beta)


def _binary_entropy(x: Node, y: Node) -> Node:
    yes, no = (log.apply(ops.MAXIMUM, -100) for log in (x.apply(ops.LOG), (-x).apply(ops.LOG1P)))
    return (y - 1) * no - y * yes


def _logit_entropy(x: Node, y: Node, positive: Node) -> Node:
    return (y - 1) * LOGSIGMOID(-x) - positive * y * LOGSIGMOID(x)


_SQUARED = Pointwise("mse_loss", lambda x, y: (x - y) * (x - y), lambda g, x, y: 2 * g * (x - y))
_ABSOLUTE = Pointwise("l1_loss", lambda x, y: abs(x - y))
_SMOOTH = Pointwise("smooth_l1_loss", _smooth_l1)
_HUBER = Pointwise("huber_loss", lambda x, y, delta: delta * _smooth_l1(x, y, delta))
_BINARY = Pointwise(
    "binary_cross_entropy",
    _binary_entropy,
    lambda g, x, y: g * (x - y) / (x * (1 - x)).apply(ops.MAXIMUM, 1e-12),
)
_LOGITS = Pointwise(
    "binary_cross_entropy_with_logits",
    _logit_entropy,
    lambda g, x, y, p: g * ((1 - y) * x.apply(ops.SIGMOID) - p * y * (-x).apply(ops.SIGMOID)),
)
_KL = Pointwise("kl_div", lambda x, y: y * (where(y.equals(0), 1, y).apply(ops.LOG) - x))
_KL_OF_LOGS = Pointwise("kl_div", lambda x, y: y.apply(ops.EXP) * (y - x))


def _reduced(input: Any, losses: Node, reduction: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction has to be 'mean', 'sum' or 'none', got {reduction!r}")
    if reduction != "none":
        losses = (mean if reduction == "mean" else sum_)(losses, None, False)
    return like(input, cast(losses, node(input).dtype))


def _distance(op: Pointwise, input: Any, target: Any, reduction: str, *settings: float) -> Tensor:
    y = node(target)
    x, _ = floats(op.name, input, target if y.dtype.kind in "fc" else None)
    losses = op(x, y, *settings)
    if x.shape != y.shape:
        warn(f"{op.name}: input {x.shape} and target {y.shape} are broadcast; reshape one of them")
    return _reduced(input, losses, reduction)


def mse_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """The squared difference."""
    return _distance(_SQUARED, input, target, reduction)


def l1_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """The absolute difference."""
    return _distance(_ABSOLUTE, input, target, reduction)


def smooth_l1_loss(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute difference less `beta / 2`, rounded off to a parabola within `beta` of zero."""
    if beta < 0:
        raise ValueError(f"smooth_l1_loss: beta cannot be negative, got {beta}")
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return _distance(_SMOOTH, input, target, reduction, beta)


def huber_loss(
    input: ArrayLike, target: ArrayLike, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared difference up to `delta`, and linear from there."""
    if delta <= 0:
        raise ValueError(f"huber_loss: delta has to be positive, got {delta}")
    return _distance(_HUBER, input, target, reduction, delta)


def _matched(name: str, input: Any, target: Any, *weights: Any) -> list[Any]:
    x, y, *others = floats(name, input, target, *weights)
    if x.shape != y.shape:
        raise ShapeError(f"{name}: input {x.shape} and target {y.shape} have to have one shape")
    for other in others:
        if other and broadcast_shapes(name, x.shape, other.shape) != x.shape:
            raise ShapeError(f"{name}: weights {other.shape} do not broadcast to {x.shape}")
    return [x, y, *others]


def _scaled(x: Node, factor: Node | None) -> Node:
    return binary(ops.MULTIPLY, x, factor) if factor else x


def binary_cross_entropy(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, *, reduction: str = "mean"
) -> Tensor:
    """The cross-entropy of probabilities. Each logarithm is at least -100."""
    x, y, w = _matched(_BINARY.name, input, target, weight)
    faults = (x < 0) | (x > 1) | x.apply(ops.ISNAN) | (y < 0) | (y > 1)
    message = f"{_BINARY.name}: input and target have to be from 0 to 1; apply sigmoid to logits"
    x = guard(x, faults, lambda _: ValueError(message))
    return _reduced(input, _scaled(_BINARY(x, y), w), reduction)


def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, accurate for large logits too."""
    x, y, w, positive = _matched(_LOGITS.name, input, target, weight, pos_weight)
    return _reduced(input, _scaled(_LOGITS(x, y, positive or 1.0), w), reduction)


def kl_div(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """`target * (log(target) - input)`. The reduction `"batchmean"` gives the true divergence."""
    losses = (_KL_OF_LOGS if log_target else _KL)(*floats("kl_div", input, target))
    if reduction == "batchmean":
        total = sum_(losses, None, False, working(losses.dtype))
        return _reduced(input, binary(ops.DIVIDE, total, (*node(input).shape, 1)[0]), "none")
    return _reduced(input, losses, reduction)


def cosine_similarity(x1: ArrayLike, x2: ArrayLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. No norm counts as less than `eps`."""
    a, b = floats("cosine_similarity", x1, x2)
    shape = broadcast_shapes("cosine_similarity", a.shape, b.shape)
    axis = as_axis("cosine_similarity", dim, shape)

    def unit(vectors: Node) -> Node:
        x = cast(broadcast_to(vectors, shape), working(a.dtype))
        square = sum_(x * x, axis, True)
        is_short = square.apply(ops.SQRT) <= eps
        return x / where(is_short, eps, where(is_short, 1, square).apply(ops.SQRT))

    return like(x1, cast(sum_(unit(a) * unit(b), axis, False), a.dtype))


def _by_class(x: Node, rank: int) -> Node:
    """A value for each class, to broadcast along the class axis of an input of this rank."""
    return reshape(x, x.shape + (1,) * (rank - 2))


def _at_targets(values: Node, classes: Node, count: int, ignored: int) -> Node:
    """Zero but for the values at each row's class."""
    expanded = reshape(classes, (*classes.shape[:1], 1, *classes.shape[1:]))
    is_target = cast(expanded, int32).equals(_by_class(iota((count,)), len(expanded.shape)))
    return where(is_target & compare(ops.NOT_EQUAL, expanded, ignored), values, 0)


def _pick(x: Node, classes: Node, arg: tuple[int, int]) -> Node:
    axis, ignored = arg
    return sum_(_at_targets(x, classes, x.shape[axis], ignored), axis, False)


def _unpick(g: Node, classes: Node, shape: Shape, axis: int, ignored: int) -> Node:
    expanded = reshape(g, (*shape[:axis], 1, *shape[axis + 1 :]))
    return _at_targets(expanded, classes, shape[axis], ignored)


def _faults(classes: Node, arg: tuple[int, int]) -> Node:
    """Zero for a valid class. The others are themselves, plus one unless they are negative."""
    count, ignored = arg
    is_low = compare(ops.LESS, classes, 0)
    is_wrong = is_low | compare(ops.LESS_EQUAL, count, classes)
    is_wrong &= compare(ops.NOT_EQUAL, classes, ignored)
    found = cast(clip(classes, -(2**31), 2**31 - 2), int32)
    return where(is_wrong, where(is_low, found, found + 1), 0)


# Each row's element at its class. Unlike a gather, it fuses with a softmax in both directions.
_PICK = Composite("pick", _pick, lambda y, _: (_unpick, y.srcs[1], y.srcs[0].shape, *y.arg))
_FAULTS = Composite("class faults", _faults)


def _checked(name: str, x: Node, classes: Node, count: int, ignored: int) -> Node:
    """`x`, if the classes are in range. Those that only the device knows raise at a read."""

    def error(found: int) -> Exception:
        return IndexError(f"{name}: target {found} is out of range for {count} classes")

    if (values := known(classes)) is None:
        faults = apply(_FAULTS, (classes,), classes.shape, int32, (count, ignored))
        return guard(x, faults, lambda flag: error(flag - (flag > 0)))
    wrong = values[((values < 0) | (values >= count)) & (values != ignored)]
    if wrong.size:
        raise error(wrong[0])
    return x


def _class_operands(name: str, input: Any, weight: Any) -> tuple[Node, Node | None, int]:
    x, w = floats(name, input, weight)
    if not x.shape:
        raise ShapeError(f"{name}: the input has to be (classes,) or (batch, classes, ...), got ()")
    axis = min(len(x.shape) - 1, 1)
    if w and w.shape != (x.shape[axis],):
        raise ShapeError(f"{name}: weight has shape {w.shape}, for {x.shape[axis]} classes")
    wide = working(x.dtype)
    return cast(x, wide), w and _by_class(cast(w, wide), len(x.shape)), axis


def _class_loss(
    name: str, logs: Node, classes: Node, w: Node | None, ignored: int, smoothing: float, how: str
) -> Node:
    """The loss of each row, or the weighted mean if `how` is `"mean"`."""
    axis = min(len(logs.shape) - 1, 1)
    count, shape = logs.shape[axis], logs.shape[:axis] + logs.shape[axis + 1 :]
    if classes.dtype.kind not in "iu":
        raise DTypeError(f"{name}: classes have to be integers, got {classes.dtype}; use .astype()")
    if not shape and classes.size == 1:
        classes = reshape(classes, ())
    if classes.shape != shape:
        raise ShapeError(f"{name}: input {logs.shape} needs a target {shape}, got {classes.shape}")

    ignored = index(ignored)
    if how != "mean":
        classes = _checked(name, classes, classes, count, ignored)

    def picked(x: Node) -> Node:
        srcs = broadcast_to(x, logs.shape), classes
        return apply(_PICK, srcs, shape, x.dtype, (axis, ignored))

    logs = _scaled(logs, w)
    losses, is_counted = -picked(logs), compare(ops.NOT_EQUAL, classes, ignored)
    if smoothing:
        uniform = where(is_counted, mean(logs, axis, False), 0)
        losses = losses * (1 - smoothing) - uniform * smoothing
    if how != "mean":
        return losses
    total = sum_(picked(w) if w else cast(is_counted, logs.dtype), None, False)
    total = _checked(name, total, classes, count, ignored)
    return binary(ops.DIVIDE, sum_(losses, None, False), total)


def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` for an input that holds log-probabilities."""
    x, w, _ = _class_operands("nll_loss", input, weight)
    losses = _class_loss("nll_loss", x, node(target), w, ignore_index, 0, reduction)
    return _reduced(input, losses, "none" if reduction == "mean" else reduction)


def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits `(batch, classes, ...)` with classes, or with probabilities.

    A class out of range raises `IndexError`, at the latest when the loss or a gradient is read.
    """
    name, smoothing = "cross_entropy", label_smoothing
    if not 0 <= smoothing <= 1:
        raise ValueError(f"{name}: label_smoothing has to be from 0 to 1, got {smoothing}")
    x, w, axis = _class_operands(name, input, weight)
    logs, y = log_softmax(x, (axis,)), node(target)
    if y.shape != x.shape or y.dtype.kind != "f":
        losses = _class_loss(name, logs, y, w, ignore_index, smoothing, reduction)
        return _reduced(input, losses, "none" if reduction == "mean" else reduction)
    if ignore_index >= 0:
        raise ValueError(f"{name}: ignore_index needs classes as the target, not probabilities")
    probabilities = cast(floats(name, input, target)[1], x.dtype)
    if smoothing:
        probabilities = probabilities * (1 - smoothing) + smoothing / x.shape[axis]
    return _reduced(input, sum_(_scaled(-probabilities * logs, w), axis, False), reduction)
