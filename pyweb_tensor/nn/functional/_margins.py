"""Distances between vectors, and the losses that ask for a margin."""

from collections.abc import Callable
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.autograd.pointwise import Pointwise
from pyweb_tensor._src.graph.dtypes import int32, working
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip, relu
from pyweb_tensor._src.graph.functions.gather import take_along_axis, take_unchecked, within
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.functions.reductions import any_, mean, sum_
from pyweb_tensor._src.graph.functions.scans import scan
from pyweb_tensor._src.graph.functions.views import broadcast_to, reshape, untracked, with_rank
from pyweb_tensor._src.graph.node import Node, cast, regardless_of, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_axis, broadcast_shapes
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.nn.functional._losses import reduced, reduction_of
from pyweb_tensor.nn.functional._operands import floats, like, widened


def cosine_similarity(x1: ArrayLike, x2: ArrayLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. No norm counts as less than `eps`."""
    dtype, (a, b) = widened("cosine_similarity", x1, x2)
    shape = broadcast_shapes("cosine_similarity", a.shape, b.shape) or (1,)
    axis = as_axis("cosine_similarity", dim, shape)

    def unit(vectors: Node) -> Node:
        x = broadcast_to(vectors, shape)
        square = sum_(x * x, axis, True)
        is_short = square.apply(ops.SQRT) <= eps
        return x / where(is_short, eps, where(is_short, 1, square).apply(ops.SQRT))

    return like(x1, cast(sum_(unit(a) * unit(b), axis, False), dtype))


def _length(x: Node, p: float, keepdim: bool = False) -> Node:
    axis = -1 if x.shape else None
    length = node(pw.linalg.vector_norm(wrap(x), axis=axis, keepdims=keepdim, ord=p))
    return length if p else regardless_of(length, x)


def pairwise_distance(
    x1: ArrayLike, x2: ArrayLike, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps`, along the last axis."""
    dtype, (a, b) = widened("pairwise_distance", x1, x2)
    return like(x1, cast(_length(a - b + eps, p, keepdim), dtype))


def pdist(input: ArrayLike, p: float = 2.0) -> Tensor:
    """The `p`-norm of the difference of each row of a matrix from each later row."""
    dtype, (x,) = widened("pdist", input)
    if len(x.shape) != 2 or p < 0:
        raise ShapeError(f"pdist: needs a matrix and a p from 0 up, got {x.shape} and {p}")
    pairs = np.triu_indices(x.shape[0], 1)
    first, second = (take_unchecked(x, to_node(rows, int32), 0) for rows in pairs)
    return like(input, cast(_length(first - second, p), dtype))


def _hinge(x: Node) -> Node:
    """`max(x, 0)`. Unlike `relu`, it passes the gradient at zero."""
    return clip(x, 0, None)


def _same_rank(name: str, *nodes: Node) -> None:
    if len({len(x.shape) for x in nodes}) > 1:
        shapes = ", ".join(str(x.shape) for x in nodes)
        raise ShapeError(f"{name}: the tensors need equally many axes, got {shapes}")


def hinge_embedding_loss(
    input: ArrayLike,
    target: ArrayLike,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A distance where the target is 1, and how far it falls short of `margin` where that is -1."""
    (dtype, (x,)), y = widened("hinge_embedding_loss", input), node(target)
    y = cast(untracked(y), x.dtype)
    losses = where(y.equals(1), 0, _hinge(margin - x)) + where(y.equals(-1), 0, x)
    return reduced(input, losses, dtype, reduction, size_average, reduce)


def margin_ranking_loss(
    input1: ArrayLike,
    input2: ArrayLike,
    target: ArrayLike,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`."""
    dtype, (a, b, y) = widened("margin_ranking_loss", input1, input2, target)
    _same_rank("margin_ranking_loss", a, b, y)
    return reduced(input1, _hinge(margin - y * (a - b)), dtype, reduction, size_average, reduce)


def cosine_embedding_loss(
    input1: ArrayLike,
    input2: ArrayLike,
    target: ArrayLike,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cosine` of two rows where the target is 1, and the cosine above `margin` where -1."""
    name = "cosine_embedding_loss"
    dtype, (a, b) = widened(name, input1, input2)
    y = cast(untracked(node(target)), a.dtype)
    if len(y.shape) > 1 or not len(a.shape) == len(b.shape) == len(y.shape) + 1:
        raise ShapeError(
            f"{name}: got inputs {a.shape} and {b.shape} and target {y.shape}; expected "
            "(batch, width) and (batch,), with or without the batch"
        )
    squares = (sum_(a * a, -1, False) + 1e-12) * (sum_(b * b, -1, False) + 1e-12)
    cosine = sum_(a * b, -1, False) / squares.apply(ops.SQRT)
    losses = where(y.equals(1), 1 - cosine, where(y.equals(-1), _hinge(cosine - margin), 0))
    return reduced(input1, losses, dtype, reduction, size_average, reduce)


def triplet_margin_with_distance_loss(
    anchor: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    *,
    distance_function: Callable[[Any, Any], Any] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """How far the negative falls short of being `margin` further from the anchor than the positive.

    With `swap`, the negative's distance is to the nearer of the other two.
    """
    if margin <= 0:
        raise ValueError(f"triplet_margin_loss: margin has to be positive, got {margin}")
    _same_rank("triplet_margin_loss", *map(node, (anchor, positive, negative)))
    distance = pairwise_distance if distance_function is None else distance_function
    pairs = [(anchor, positive), (anchor, negative), (positive, negative)][: 3 if swap else 2]
    dtype, (near, far, *other) = widened("triplet_margin_loss", *(distance(*x) for x in pairs))
    far = far.apply(ops.MINIMUM, other[0]) if swap else far
    return reduced(anchor, _hinge(margin + near - far), dtype, reduction)


def triplet_margin_loss(
    anchor: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` with `pairwise_distance`."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda a, b: pairwise_distance(a, b, p, eps),
        margin=margin,
        swap=swap,
        reduction=reduction_of(size_average, reduce, reduction),
    )


def _scores(name: str, x: Node) -> Node:
    """`(batch, classes)` in the working dtype."""
    if len(x.shape) > 2 or x.shape[-1:] == (0,):
        raise ShapeError(f"{name}: expected (batch, classes) or (classes,), got {x.shape}")
    return with_rank(cast(x, working(x.dtype)), 2)


def multi_margin_loss(
    input: ArrayLike,
    target: ArrayLike,
    p: int = 1,
    margin: float = 1.0,
    weight: ArrayLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean over the classes of `max(0, margin - x[target] + x[other]) ** p`."""
    name = "multi_margin_loss"
    given, w = floats(name, input, weight)
    x, y = _scores(name, given), node(target)
    batch, count = x.shape
    if p not in (1, 2):
        raise ValueError(f"{name}: p has to be 1 or 2, got {p}")
    if len(y.shape) > 1 or y.size != batch or (w and w.shape != (count,)):
        raise ShapeError(
            f"{name}: input {given.shape} needs a target ({batch},) and a weight ({count},), "
            f"got {y.shape} and {w and w.shape}"
        )
    classes = reshape(cast(within(name, y, count, IndexError), int32), (batch, 1))
    is_target = classes.equals(iota((count,)))
    shortfalls = where(is_target, 0, relu(margin - sum_(where(is_target, x, 0), 1, True) + x))
    losses = mean(power(shortfalls, 2) if p == 2 else shortfalls, 1, True)
    losses = losses * take_unchecked(w, classes, 0) if w else losses
    return reduced(input, reshape(losses, y.shape), given.dtype, reduction, size_average, reduce)


# It keeps only its operands for the gradient, and no value for each pair of classes.
_SHORTFALL = Pointwise(
    "multilabel_margin_loss",
    lambda x, is_other, chosen, is_listed: where(is_other * is_listed > 0, relu(1 - chosen + x), 0),
)


def multilabel_margin_loss(
    input: ArrayLike,
    target: ArrayLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`multi_margin_loss` for several classes a row, which `target` lists up to its first -1."""
    name = "multilabel_margin_loss"
    (given,) = floats(name, input)
    x, y = _scores(name, given), node(target)
    batch, count = x.shape
    if (y.shape or (1,)) != (given.shape or (1,)):
        raise ShapeError(f"{name}: input {given.shape} and target {y.shape} need one shape")
    if y.dtype.kind != "i":
        raise DTypeError(f"{name}: classes have to be signed integers, got {y.dtype}")
    y = reshape(y, x.shape)
    classes = cast(within(name, where(y.equals(-1), 0, y), count, IndexError), int32)
    is_listed = reshape(~scan(ops.MAXIMUM, y < 0, 1), (batch, count, 1))
    is_target = any_(reshape(classes, is_listed.shape).equals(iota((count,))) & is_listed, 1, True)
    chosen = reshape(take_along_axis(x, classes, 1), is_listed.shape)
    shortfalls = _SHORTFALL(reshape(x, (batch, 1, count)), ~is_target, chosen, is_listed)
    losses = reshape(sum_(shortfalls, (1, 2), False) / count, given.shape[:-1])
    return reduced(input, losses, given.dtype, reduction, size_average, reduce)
