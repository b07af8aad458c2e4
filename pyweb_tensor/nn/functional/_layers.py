"""Dense layers, embeddings, convolutions, dropout, normalization and attention."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.autograd.backward import attach, gradients
from pyweb_tensor._src.autograd.cotangents import Scattered
from pyweb_tensor._src.autograd.tape import watched
from pyweb_tensor._src.graph.dtypes import defaults, float32, int32, working
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.attention import (
    Block,
    attention_of,
    block,
    block_length,
    inputs_of,
    joined,
    part,
    weights_of,
)
from pyweb_tensor._src.graph.functions.convolution import convolve
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import take_unchecked, within
from pyweb_tensor._src.graph.functions.normalization import moments, standardize
from pyweb_tensor._src.graph.functions.products import contract, matmul
from pyweb_tensor._src.graph.functions.reductions import reduction_space, sum_
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.views import broadcast_to, reshape, untracked, with_rank
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, cast, constant, where
from pyweb_tensor._src.graph.notes import note_reader
from pyweb_tensor._src.graph.primitives import VJP, elementwise as ops
from pyweb_tensor._src.graph.primitives.random import UNIFORM
from pyweb_tensor._src.graph.shapes import Shape, as_ints, broadcast_shapes
from pyweb_tensor._src.graph.symbolic import derive, is_symbolic
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor, as_tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn.functional._operands import draw_like, floats, like
from pyweb_tensor.random._streams import word_nodes

__all__ = [
    "batch_norm", "conv1d", "conv2d", "conv_transpose2d", "dropout", "dropout1d", "dropout2d",
    "embedding", "group_norm", "layer_norm", "linear", "normalize", "one_hot", "rms_norm",
    "scaled_dot_product_attention",
]  # fmt: skip


def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Tensor:
    """`input @ weight.T + bias`, over the last axis."""
    x, w, b = floats("linear", input, weight, bias)
    if len(w.shape) not in (1, 2) or x.shape[-1:] != w.shape[-1:]:
        raise ShapeError(
            f"linear: input {x.shape} and weight {w.shape} do not match; expected "
            "(..., in_features) and (out_features, in_features)"
        )
    if b is not None and b.shape not in (w.shape[:-1], (1,), ()):
        raise ShapeError(f"linear: bias has shape {b.shape}, but the weight has {w.shape}")
    depth = x.shape[-1]
    outer = prod(x.shape[:-1]), prod(w.shape[:-1])
    arg = reduction_space(outer, (depth,), ((depth, 0, 1), 0), ((0, depth, 1), 0))
    result = contract(x, w, arg, x.shape[:-1] + w.shape[:-1])
    return like(input, result if b is None else binary(ops.ADD, result, b))


# Up to here it is quicker for every row of a table to look at every index, than to sort those.
MAX_COMPARISONS = 2**25


def _lookup_rule(result: Node, at: int) -> VJP:
    return _into_rows, result.srcs[1], result.arg


def _into_rows(g: Node, indices: Node, skipped: int | None) -> Scattered:
    rows = cast(indices, int32)
    rows = rows if skipped is None else where(binary(ops.EQUAL, rows, skipped), -1, rows)
    return Scattered(_add_rows, rows, g)


def _add_rows(total: Node | None, rows: Node, g: Node, shape: Shape) -> Node:
    if shape[0] * g.size <= MAX_COMPARISONS:
        hits = binary(ops.EQUAL, iota((shape[0], 1, 1)), reshape(rows, (rows.size, 1)))
        sums = sum_(where(hits, reshape(g, (rows.size, shape[1])), 0), 1, False)
        return binary(ops.ADD, total, sums) if total else sums
    total = total or constant(0, g.dtype, shape, g.device)
    return accumulate_at(ops.ADD, total, rows, reshape(g, rows.shape + shape[1:]), shape[1:])


EMBEDDING = Composite("embedding", lambda table, at, _: take_unchecked(table, at, 0), _lookup_rule)


def padding_row(padding_idx: int | None, count: int) -> int | None:
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueError(f"embedding: padding_idx {padding_idx} is not one of {count} rows")
    return None if padding_idx is None else padding_idx % count


def embedding(input: ArrayLike, weight: ArrayLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the indices. The row at `padding_idx` gets no gradient."""
    table = node(weight)
    if len(table.shape) != 2:
        raise ShapeError(f"embedding: the weight has to be a matrix, got shape {table.shape}")
    count, width = table.shape
    indices = within("embedding", node(input), count, IndexError)
    shape, skipped = (*indices.shape, width), padding_row(padding_idx, count)
    rows = apply(EMBEDDING, (table, indices), shape, table.dtype, skipped)
    return like(input, note_reader(rows, table))


def one_hot(tensor: ArrayLike, num_classes: int = -1) -> Tensor:
    """A new last axis, 1 at each index and 0 elsewhere. Without `num_classes`, it has to read."""
    if num_classes == -1:
        num_classes = int(Tensor.max(as_tensor(tensor))) + 1
    indices = cast(within("one_hot", node(tensor), num_classes), int32)
    is_hot = binary(ops.EQUAL, reshape(indices, (*indices.shape, 1)), iota((num_classes,)))
    return like(tensor, cast(is_hot, defaults.integer))


# Convolutions. As in PyTorch, the window is not flipped, and the batch axis may be left out.


def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike | str = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """`(batch, channels, length)` with a weight of `(out_channels, channels / groups, window)`."""
    x, w, b = floats("conv1d", input, weight, bias)
    return like(input, convolve(1, x, w, b, stride, padding, dilation, groups))


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike | str = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """`pw.conv2d`, for tensors of one float dtype."""
    x, w, b = floats("conv2d", input, weight, bias)
    return like(input, convolve(2, x, w, b, stride, padding, dilation, groups))


def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    """The gradient of `conv2d`, with a weight of `(channels, out_channels / groups, *window)`."""
    x, w, b = floats("conv_transpose2d", input, weight, bias)
    return like(input, convolve(2, x, w, b, stride, padding, dilation, groups, output_padding or 0))


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p has to be between 0 and 1, got {p}")


def survivor_scale(p: float) -> float:
    check_probability(p)
    return 1 / (1 - p) if p < 1 else 0.0


def _dropped(x: Tensor, shape: Shape, p: float, training: bool, inplace: bool) -> Tensor:
    if not is_symbolic(p):
        check_probability(p)
        training = training and p != 0
    if not training:
        return x
    (values,) = floats("dropout", x)
    is_kept = node(draw_like(x, "uniform", shape) >= p)
    scale = derive(survivor_scale, p)
    result = like(x, binary(ops.MULTIPLY, where(is_kept, values, 0), scale))
    if inplace:
        x[...] = result
    return x if inplace else result


def dropout(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zero each element with probability `p`, and scale the rest to keep the mean."""
    x = as_any_tensor(input)
    return _dropped(x, x.shape, p, training, inplace)


def dropout1d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of `(batch, channels, length)`, with or without the batch."""
    x = as_any_tensor(input)
    if x.ndim not in (2, 3):
        raise ShapeError(f"dropout1d: expected (batch, channels, length), got {x.shape}")
    return _dropped(x, (*x.shape[:-1], 1), p, training, inplace)


def dropout2d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of `(batch, channels, height, width)`."""
    x = as_any_tensor(input)
    if x.ndim < 2:
        raise ShapeError(f"dropout2d: expected (batch, channels, height, width), got {x.shape}")
    return _dropped(x, x.shape[:2] + (1,) * (x.ndim - 2), p, training, inplace)


# Norms. Half types work in float32.


def _laid(name: str, x: Node, others: list[Any], expected: Shape, shape: Shape) -> list[Any]:
    """Weights and the like, checked, in the dtype of `x`, and ready to broadcast."""
    for other in others:
        if other and other.shape != expected:
            raise ShapeError(
                f"{name}: the input needs weights and statistics of shape {expected}, "
                f"got {other.shape}"
            )
    return [other and reshape(cast(other, x.dtype), shape) for other in others]


def _scaled(x: Node, weight: Node | None, bias: Node | None, *statistics: Any) -> Node:
    result = standardize(x, weight or constant(1, x.dtype), *statistics)
    return binary(ops.ADD, result, bias) if bias else result


def _moments(x: Node, axes: Shape, is_centred: bool = True) -> tuple[Node, Node]:
    with tracking(False):
        return moments(x, axes, is_centred)


def _norm(x: Node, *rest: Any) -> Node:
    *others, (axes, is_centred, has_weight, eps) = rest
    weight = others.pop(0) if has_weight else None
    return _scaled(x, weight, next(iter(others), None), *moments(x, axes, is_centred), axes, eps)


NORM = Composite("norm", _norm)  # One node for six, where no gradient needs the moments.


def _over_last(name: str, input: Any, shape: Any, weight: Any, bias: Any, eps: float) -> Tensor:
    given, *others = floats(name, input, weight, bias)
    x, shape = cast(given, working(given.dtype)), as_ints(name, shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ShapeError(f"{name}: input {x.shape} has to end with normalized_shape {shape}")
    axes = tuple(range(len(x.shape) - len(shape), len(x.shape)))
    w, b = _laid(name, x, others, shape, shape)
    srcs, is_centred = [x, *filter(None, (w, b))], name == "layer_norm"
    if is_symbolic(eps) or (modes.tracks_gradients and any(src.tape for src in srcs)):
        result = _scaled(x, w, b, *_moments(x, axes, is_centred), axes, eps)
    else:
        result = apply(NORM, srcs, x.shape, x.dtype, (axes, is_centred, w is not None, float(eps)))
    return like(input, cast(result, given.dtype))


def layer_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Bring the last axes to mean 0 and variance 1, then scale and shift."""
    return _over_last("layer_norm", input, normalized_shape, weight, bias, eps)


def rms_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> Tensor:
    """Bring the last axes to a mean square of 1, then scale."""
    if eps is None:
        eps = float(pw.finfo(working(floats("rms_norm", input)[0].dtype)).eps)
    return _over_last("rms_norm", input, normalized_shape, weight, None, eps)


def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each group of channels of each sample, then scale and shift each channel."""
    given, *others = floats("group_norm", input, weight, bias)
    if len(given.shape) < 2 or num_groups < 1 or given.shape[1] % num_groups:
        raise ShapeError(
            f"group_norm: {num_groups} groups have to divide the channels of "
            f"(batch, channels, ...), got {given.shape}"
        )
    batch, channels, *sides = given.shape
    groups = num_groups, channels // num_groups
    x = reshape(cast(given, working(given.dtype)), (batch, *groups, prod(sides)))
    w, b = _laid("group_norm", x, others, (channels,), (*groups, 1))
    result = _scaled(x, w, b, *_moments(x, (2, 3)), (2, 3), eps)
    return like(input, reshape(cast(result, given.dtype), given.shape))


def batch_norm(
    input: ArrayLike,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of `(batch, channels, ...)`, then scale and shift it.

    In training it uses the batch's statistics, and moves the running ones towards them in place.
    """
    given, *others = floats("batch_norm", input, weight, bias, running_mean, running_var)
    x = cast(given, working(given.dtype))
    count = prod(x.shape[:1] + x.shape[2:])
    if len(x.shape) < 2 or (training and count < 2):
        raise ShapeError(
            f"batch_norm: expected (batch, channels, ...), with more than 1 value per channel when "
            f"training, got {x.shape}; for a single sample, call .eval() first"
        )
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("batch_norm: needs both running statistics, or in training neither")
    channels, axes = x.shape[1:2], (0, *range(2, len(x.shape)))
    w, b, mean, variance = _laid("batch_norm", x, others, channels, channels + (1,) * len(axes[1:]))
    if not training:
        result = _scaled(x, w, b, untracked(mean), untracked(variance), (), eps)
        return like(input, cast(result, given.dtype))
    mean, variance = _moments(x, axes)
    result = _scaled(x, w, b, mean, variance, axes, eps)
    if running_mean is not None and running_var is not None:
        unbiased = wrap(variance) * (count / (count - 1))
        with tracking(False):
            for old, new in ((running_mean, wrap(mean)), (running_var, unbiased)):
                old[...] = wrap(node(old)) * (1 - momentum) + new.reshape(channels) * momentum
    return like(input, cast(result, given.dtype))


def normalize(input: ArrayLike, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the `p`-norm along `dim`, or by `eps` where that is larger."""
    (x,) = floats("normalize", input)
    wide = wrap(cast(x, working(x.dtype)))
    if p == 2 and eps > 1e-18:  # Fewer kernels, while the square of `eps` fits float32.
        norm = (wide * wide).sum(dim, keepdims=True).maximum(eps * eps).sqrt()
    else:
        norm = pw.linalg.vector_norm(wide, axis=dim, keepdims=True, ord=p).maximum(eps)
    return like(input, cast(node(wide / norm), x.dtype))


# Attention, in memory that is linear in the length.

SDPA = "scaled_dot_product_attention"


class Attention:
    """The settings of one call. A boolean mask is true where a query may attend."""

    def __init__(self, scale: float, is_causal: bool, dropout: float) -> None:
        if not is_symbolic(dropout):
            check_probability(dropout)
        self._scale, self._is_causal, self._dropout = scale, bool(is_causal), dropout
        self._drops = is_symbolic(dropout) or dropout > 0

    def _draw(self) -> Callable[[Node], Node] | None:
        """One block's dropout, if there is any."""
        if not self._drops:
            return None
        return partial(_with_dropout, self._dropout, word_nodes(pw.random._shared.bit_generator))

    def with_weights(self, *given: Node) -> tuple[Node, Node]:
        """From queries, keys, values and masks, the result and the weights in the working dtype."""
        q, k, v, scale, *masks = inputs_of(given, self._scale)
        weights = weights_of(q, k, scale, masks, 0 if self._is_causal else None)
        if drop := self._draw():
            weights = drop(weights)
        return matmul(weights, v), weights

    def __call__(self, *given: Node) -> Node:
        """The result alone. For its gradient, the weights are kept or else computed again."""
        if not (self._drops or (modes.tracks_gradients and any(x.tape for x in given))):
            return attention_of(inputs_of(given, self._scale), self._is_causal)
        step = block_length(given[0].shape, given[1].shape)
        if step is None:
            return self.with_weights(*given)[0]
        blocks = [
            partial(block, start, step, self._is_causal, self._draw())
            for start in range(0, given[0].shape[-2], step)
        ]
        inputs = inputs_of(given, self._scale)
        with tracking(False):
            result = (
                joined(blocks, inputs) if self._drops else attention_of(inputs, self._is_causal)
            )
        return attach(inputs, [result], partial(_recomputed, blocks, step))[0]


def _with_dropout(p: float, words: list[Node], weights: Node) -> Node:
    drawn = apply(UNIFORM, (iota(weights.shape), *words), weights.shape, float32)
    return where(drawn < p, 0, weights * derive(survivor_scale, p))


def _recomputed(
    blocks: Sequence[Block], step: int, grads: list[Node], _: Any, inputs: list[Node]
) -> list[Node | None]:
    """The gradients of the inputs, summed over one block at a time."""
    sources = [watched(x) if x.tape else x for x in inputs]
    targets = [x.tape for x in sources if x.tape]
    totals: dict[Any, Node] = {}
    for at, one in enumerate(blocks):
        with tracking(True):
            seeded = [(one(sources), part(grads[0], -2, at * step, (at + 1) * step))]
        for tape_node, g in gradients(seeded, targets, True, modes.tracks_gradients).items():
            totals[tape_node] = (totals[tape_node] + g if at else g).apply(ops.KEPT)
    return [totals.get(x.tape) for x in sources]


def mask_node(name: str, mask: Any) -> Node:
    found = node(mask)
    if found.dtype.kind not in "bf":
        raise DTypeError(f"{name}: a mask has to be bool or float, got {found.dtype}")
    return found


def _repeat_kv(x: Node, heads: int) -> Node:
    """Each head of keys or values, repeated for the heads of queries that share it."""
    *batch, own, length, width = x.shape
    repeated = reshape(x, (*batch, own, 1, length, width))
    repeated = broadcast_to(repeated, (*batch, own, heads // own, length, width))
    return reshape(repeated, (*batch, heads, length, width))


def _grouped(x: Node, groups: int) -> Node:
    """With the heads in groups, along an axis of their own."""
    *batch, heads, length, width = with_rank(x, 3).shape
    split = (groups, heads // groups) if heads > 1 else (1, 1)
    return reshape(x, (*batch, *split, length, width))


@lru_cache(maxsize=64)
def _check_shapes(q: Shape, k: Shape, v: Shape, mask: Shape, enable_gqa: bool) -> None:
    shapes = f"query {q}, key {k} and value {v}"
    if min(map(len, (q, k, v))) < 2 + enable_gqa or q[-1] != k[-1] or k[-2] != v[-2]:
        raise ShapeError(f"{SDPA}: got {shapes}; expected (..., L, E), (..., S, E) and (..., S, V)")
    if enable_gqa:
        if q[-3] % k[-3] or q[-3] % v[-3]:
            raise ShapeError(f"{SDPA}: the heads of {shapes} cannot be shared evenly")
        k, v = ((*x[:-3], q[-3], *x[-2:]) for x in (k, v))
    broadcast_shapes(f"{SDPA} of {shapes}, batch axes", q[:-2], k[:-2], v[:-2])
    scores = (*broadcast_shapes(SDPA, q[:-2], k[:-2]), q[-2], k[-2])
    if broadcast_shapes(f"{SDPA}, mask", mask, scores) != scores:
        raise ShapeError(f"{SDPA}: the mask {mask} does not broadcast to {scores}")


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, in memory linear in the length.

    Each is `(..., length, width)`. A boolean mask is true where a query may attend. A query that
    may attend to nothing gives zeros. With `enable_gqa`, heads of queries share keys and values.
    """
    q, k, v = floats(SDPA, query, key, value)
    masks = [] if attn_mask is None else [mask_node(SDPA, attn_mask)]
    _check_shapes(q.shape, k.shape, v.shape, masks[0].shape if masks else (), bool(enable_gqa))
    if isinstance(scale, Tensor):
        raise TypeError(f"{SDPA}: scale has to be a number; multiply the query by a tensor")
    attend = Attention(
        max(q.shape[-1], 1) ** -0.5 if scale is None else scale, is_causal, dropout_p
    )
    if enable_gqa and k.shape[-3] == v.shape[-3]:
        result = cast(attend(*(_grouped(x, k.shape[-3]) for x in (q, k, v, *masks))), q.dtype)
        return like(query, result).reshape((*result.shape[:-4], *q.shape[-3:-1], v.shape[-1]))
    if enable_gqa:
        k, v = _repeat_kv(k, q.shape[-3]), _repeat_kv(v, q.shape[-3])
    return like(query, cast(attend(q, k, v, *masks), q.dtype))
