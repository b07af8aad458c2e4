"""Loss functions. Each `reduction` is `"mean"`, `"sum"` or `"none"`.

`size_average` and `reduce` are an older way to choose it, and win if either is given.
"""

import math
from operator import index
from typing import Any

from pyweb_tensor._src.autograd.pointwise import Pointwise
from pyweb_tensor._src.graph.dtypes import DType, int32, promote, working
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError, warn
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip, compare
from pyweb_tensor._src.graph.functions.gather import known
from pyweb_tensor._src.graph.functions.reductions import guard, log_softmax, mean, softmax, sum_
from pyweb_tensor._src.graph.functions.views import broadcast_to, reshape
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    apply,
    binary,
    cast,
    constant,
    named,
    where,
)
from pyweb_tensor._src.graph.primitives import VJP, elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, broadcast_shapes
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.nn.functional._activations import LOGSIGMOID
from pyweb_tensor.nn.functional._layers import linear
from pyweb_tensor.nn.functional._operands import floats, like, widened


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


def reduction_of(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def reduced(input: Any, losses: Node, dtype: DType, reduction: str, *flags: bool | None) -> Tensor:
    """The loss to return. The flags are `size_average` and `reduce`."""
    if flags and flags != (None, None):
        reduction = reduction_of(flags[0], flags[1], reduction)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction has to be 'mean', 'sum' or 'none', got {reduction!r}")
    if reduction != "none":
        losses = (mean if reduction == "mean" else sum_)(losses, None, False)
    return like(input, cast(losses, dtype))


def _pair(name: str, input: Any, target: Any) -> tuple[Node, Node]:
    """An input, in the dtype that it has in common with its target, and the target."""
    x, y = node(input), node(target)
    if x.dtype is not y.dtype or x.dtype.kind != "f":
        x = cast(x, widened(name, input, target)[0])
    return x, y


def _distance(op: Pointwise, input: Any, target: Any, weight: Any, *settings: float) -> Node:
    x, y = _pair(op.name, input, target)
    losses = op(x, y, *settings)
    if x.shape != y.shape:
        warn(f"{op.name}: input {x.shape} and target {y.shape} are broadcast; reshape one of them")
    if weight is None:
        return losses
    if (w := node(weight)).shape != x.shape:
        raise ShapeError(f"{op.name}: input {x.shape} and weight {w.shape} need one shape")
    return losses * cast(w, x.dtype)


def _weighted_mean(input: Any, losses: Node, weight: Any, reduction: str, *flags: Any) -> Tensor:
    """`reduced`, where a mean is over the sum of the weights, if there are any."""
    if weight is None or reduction_of(flags[0], flags[1], reduction) != "mean":
        return reduced(input, losses, losses.dtype, reduction, *flags)
    total, count = (sum_(x, None, False, working(losses.dtype)) for x in (losses, node(weight)))
    return like(input, cast(total / count, losses.dtype))


def mse_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: ArrayLike | None = None,
) -> Tensor:
    """The squared difference. With a `weight` for each element, the mean is the weighted one."""
    losses = _distance(_SQUARED, input, target, weight)
    return _weighted_mean(input, losses, weight, reduction, size_average, reduce)


def l1_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: ArrayLike | None = None,
) -> Tensor:
    """The absolute difference. With a `weight` for each element, the mean is the weighted one."""
    losses = _distance(_ABSOLUTE, input, target, weight)
    return _weighted_mean(input, losses, weight, reduction, size_average, reduce)


def smooth_l1_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute difference less `beta / 2`, rounded off to a parabola within `beta` of zero."""
    if beta < 0:
        raise ValueError(f"smooth_l1_loss: beta cannot be negative, got {beta}")
    if beta == 0:
        return l1_loss(input, target, size_average, reduce, reduction)
    losses = _distance(_SMOOTH, input, target, None, beta)
    return reduced(input, losses, losses.dtype, reduction, size_average, reduce)


def huber_loss(
    input: ArrayLike,
    target: ArrayLike,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: ArrayLike | None = None,
) -> Tensor:
    """Half the squared difference up to `delta`, and linear from there."""
    if delta <= 0:
        raise ValueError(f"huber_loss: delta has to be positive, got {delta}")
    losses = _distance(_HUBER, input, target, weight, delta)
    return reduced(input, losses, node(input).dtype, reduction)


def _matched(name: str, input: Any, target: Any, *weights: Any) -> list[Any]:
    x, y = _pair(name, input, target)
    if y.dtype.kind != "f":
        floats(name, input, target)
    others = [None if weight is None else cast(node(weight), x.dtype) for weight in weights]
    if x.shape != y.shape:
        raise ShapeError(f"{name}: input {x.shape} and target {y.shape} have to have one shape")
    for other in others:
        if other and broadcast_shapes(name, x.shape, other.shape) != x.shape:
            raise ShapeError(f"{name}: weights {other.shape} do not broadcast to {x.shape}")
    return [x, y, *others]


def _scaled(x: Node, factor: Node | None) -> Node:
    return binary(ops.MULTIPLY, x, factor) if factor else x


def binary_cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of probabilities. Each logarithm is at least -100."""
    x, y, w = _matched(_BINARY.name, input, target, weight)
    faults = (x < 0) | (x > 1) | x.apply(ops.ISNAN) | (y < 0) | (y > 1)
    message = f"{_BINARY.name}: input and target have to be from 0 to 1; apply sigmoid to logits"
    x = guard(x, faults, lambda _: ValueError(message))
    return reduced(input, _scaled(_BINARY(x, y), w), x.dtype, reduction, size_average, reduce)


def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, accurate for large logits too."""
    x, y, w, positive = _matched(_LOGITS.name, input, target, weight, pos_weight)
    losses = _scaled(_LOGITS(x, y, positive or 1.0), w)
    return reduced(input, losses, x.dtype, reduction, size_average, reduce)


def kl_div(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`. The reduction `"batchmean"` gives the true divergence."""
    losses = (_KL_OF_LOGS if log_target else _KL)(*_pair("kl_div", input, target))
    reduction = reduction_of(size_average, reduce, reduction)
    if reduction == "batchmean":
        total = sum_(losses, None, False, working(losses.dtype))
        return like(input, cast(total / (*node(input).shape, 1)[0], losses.dtype))
    return reduced(input, losses, losses.dtype, reduction)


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


def _classes_for(name: str, x: Node, classes: Node) -> Node:
    shape = x.shape[:1] + x.shape[2:] if len(x.shape) > 1 else ()
    if classes.dtype.kind not in "iu":
        raise DTypeError(f"{name}: classes have to be integers, got {classes.dtype}; use .astype()")
    if not shape and classes.size == 1:
        classes = reshape(classes, ())
    if classes.shape != shape:
        raise ShapeError(f"{name}: input {x.shape} needs a target {shape}, got {classes.shape}")
    return classes


# The usual loss, a plain mean, is one node beside the count of its rows. So is its gradient.
# The setting is the axis of the classes, the one that is ignored, and whether it takes logits.


def _count(classes: Node, arg: tuple[int, DType]) -> Node:
    return sum_(cast(compare(ops.NOT_EQUAL, classes, arg[0]), arg[1]), None, False)


def _mean_loss(x: Node, classes: Node, total: Node, arg: tuple[int, int, bool]) -> Node:
    axis, ignored, is_logits = arg
    logs = log_softmax(x, (axis,)) if is_logits else x
    return sum_(-_pick(logs, classes, (axis, ignored)), None, False) / total


def _mean_loss_vjp(g: Node, classes: Node, total: Node, *others: Any) -> Node:
    *logits, (shape, axis, ignored) = others
    shares = where(compare(ops.NOT_EQUAL, classes, ignored), g / total, 0)
    by_logs = _unpick(-shares, classes, shape, axis, ignored)
    if not logits:
        return by_logs
    by_row = reshape(shares, (*shape[:axis], 1, *shape[axis + 1 :]))
    return by_logs + softmax(logits[0], axis) * by_row


def _mean_loss_rule(y: Node, _: int) -> VJP:
    (x, classes, total), (axis, ignored, is_logits) = y.srcs, y.arg
    return _through_mean_loss, (x.shape, axis, ignored), classes, total, *[x] * is_logits


def _through_mean_loss(g: Node, arg: tuple[Shape, int, int], *saved: Node) -> Node:
    return apply(_MEAN_LOSS_VJP, (g, *saved), arg[0], g.dtype, arg)


_COUNT = Composite("counted rows", _count)
_MEAN_LOSS = Composite("class loss", _mean_loss, _mean_loss_rule)
_MEAN_LOSS_VJP = Composite("class loss vjp", _mean_loss_vjp)


def _plain_mean(name: str, input: Any, x: Node, classes: Node, ignored: int) -> Tensor:
    axis, ignored = min(len(x.shape) - 1, 1), index(ignored)
    classes = _classes_for(name, x, classes)
    total = apply(_COUNT, (classes,), (), x.dtype, (ignored, x.dtype))
    total = _checked(name, total, classes, x.shape[axis], ignored)
    arg = axis, ignored, name == "cross_entropy"
    loss = named(apply(_MEAN_LOSS, (x, classes, total), (), x.dtype, arg), "NllLossBackward0")
    return like(input, cast(loss, node(input).dtype))


def _class_loss(
    name: str, logs: Node, classes: Node, w: Node | None, ignored: int, smoothing: float, how: str
) -> Node:
    """The loss of each row, or the weighted mean if `how` is `"mean"`."""
    axis, ignored = min(len(logs.shape) - 1, 1), index(ignored)
    classes = _classes_for(name, logs, classes)
    count, shape = logs.shape[axis], classes.shape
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
    return named(binary(ops.DIVIDE, sum_(losses, None, False), total), "NllLossBackward0")


def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` for an input that holds log-probabilities."""
    reduction = reduction_of(size_average, reduce, reduction)
    x, w, _ = _class_operands("nll_loss", input, weight)
    if reduction == "mean" and x.size and not w:
        return _plain_mean("nll_loss", input, x, node(target), ignore_index)
    losses = _class_loss("nll_loss", x, node(target), w, ignore_index, 0, reduction)
    return reduced(input, losses, node(input).dtype, "none" if reduction == "mean" else reduction)


def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits `(batch, classes, ...)` with classes, or with probabilities.

    A class out of range raises `IndexError`, at the latest when the loss or a gradient is read.
    """
    name, smoothing = "cross_entropy", label_smoothing
    if not 0 <= smoothing <= 1:
        raise ValueError(f"{name}: label_smoothing has to be from 0 to 1, got {smoothing}")
    if size_average is not None or reduce is not None:
        reduction = reduction_of(size_average, reduce, reduction)
    x, w, axis = _class_operands(name, input, weight)
    y = node(target)
    if reduction == "mean" and y.dtype.kind != "f" and x.size and not (w or smoothing):
        return _plain_mean(name, input, x, y, ignore_index)
    logs = log_softmax(x, (axis,))
    if y.shape != x.shape or y.dtype.kind != "f":
        losses = _class_loss(name, logs, y, w, ignore_index, smoothing, reduction)
        return reduced(
            input, losses, node(input).dtype, "none" if reduction == "mean" else reduction
        )
    if ignore_index >= 0:
        raise ValueError(f"{name}: ignore_index needs classes as the target, not probabilities")
    dtype = promote(node(input).dtype, y.dtype)
    probabilities = cast(y, working(dtype))
    if smoothing:
        probabilities = probabilities * (1 - smoothing) + smoothing / x.shape[axis]
    return reduced(input, sum_(_scaled(-probabilities * logs, w), axis, False), dtype, reduction)


def linear_cross_entropy(
    input: ArrayLike,
    linear_weight: ArrayLike,
    target: ArrayLike,
    *,
    linear_bias: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """`cross_entropy` of `linear`, for a weight of `(classes, ..., in_features)`.

    `options` change nothing: the logits are computed all at once.
    """
    x, w, b = floats("linear_cross_entropy", input, linear_weight, linear_bias)
    fits = len(x.shape) == 2 <= len(w.shape) or (len(x.shape), len(w.shape)) == (1, 2)
    if not fits or (b and b.shape != w.shape[:-1]):
        raise ShapeError(
            f"linear_cross_entropy: got input {x.shape}, weight {w.shape} and bias "
            f"{b and b.shape}; expected (batch, in), (classes, ..., in) and (classes, ...)"
        )
    rows = math.prod(w.shape[:-1])
    matrix, bias = (
        like(input, reshape(w, (rows, w.shape[-1]))),
        b and like(input, reshape(b, (rows,))),
    )
    logits = like(input, reshape(node(linear(input, matrix, bias)), x.shape[:-1] + w.shape[:-1]))
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)


def poisson_nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of counts. `full` adds Stirling's estimate of `log(target!)`."""
    dtype, (x, y) = widened("poisson_nll_loss", input, target)
    losses = x.apply(ops.EXP) - y * x if log_input else x - y * (x + eps).apply(ops.LOG)
    if full:
        n = where(y <= 1, 1, y)
        stirling = n * n.apply(ops.LOG) - n + 0.5 * (2 * math.pi * n).apply(ops.LOG)
        losses += where(y <= 1, 0, stirling)
    return reduced(input, losses, dtype, reduction, size_average, reduce)


_AT_LEAST = Pointwise("at least", lambda x, low: x.apply(ops.MAXIMUM, low), lambda g, x, low: g)


def gaussian_nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    var: ArrayLike,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of normal targets. A variance counts as at least `eps`."""
    name = "gaussian_nll_loss"
    if isinstance(var, (int, float)):
        var = like(input, constant(var, node(input).dtype, node(input).shape))
    dtype, (x, y, variance) = widened(name, input, target, var)
    if variance.shape != x.shape and variance.shape == x.shape[:-1]:
        variance = reshape(variance, (*variance.shape, 1))
    sizes = zip(variance.shape, x.shape, strict=False)
    if len(variance.shape) != len(x.shape) or any(size not in (1, room) for size, room in sizes):
        raise ShapeError(f"{name}: var {variance.shape} does not fit the input {x.shape}")
    variance = guard(variance, variance < 0, lambda _: ValueError(f"{name}: var is negative"))
    variance = _AT_LEAST(variance, eps)
    losses = 0.5 * (variance.apply(ops.LOG) + _SQUARED(x, y) / variance)
    return reduced(
        input, losses + 0.5 * math.log(2 * math.pi) if full else losses, dtype, reduction
    )


def soft_margin_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""
    (given,) = floats("soft_margin_loss", input)
    _, (x, y) = widened("soft_margin_loss", input, target)
    if broadcast_shapes("soft_margin_loss", x.shape, y.shape) != x.shape:
        raise ShapeError(f"soft_margin_loss: target {y.shape} does not broadcast to {x.shape}")
    return reduced(input, -LOGSIGMOID(x * y), given.dtype, reduction, size_average, reduce)


def multilabel_soft_margin_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over the classes on the last axis."""
    dtype, (x, y, w) = widened("multilabel_soft_margin_loss", input, target, weight)
    losses = mean(_scaled(_LOGITS(x, y, 1.0), w), -1, False)
    return reduced(input, losses, dtype, reduction, size_average, reduce)
