"""Attention, in memory that is linear in the length. A boolean mask is true where it may attend.

The inputs are the queries, keys, values, scale and masks. Dropout adds two of `uint32`: a seed for
each query, and a threshold. The weights that it spares are not scaled up.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add, or_
from typing import Any

from pyweb_tensor._src.graph.dtypes import bool_, float32, uint32, working
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.products import plain_matmul
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.reductions import reduce_axes
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import concatenate, permuted, with_rank
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    apply,
    binary,
    cast,
    constant,
    regardless_of,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import VJP, elementwise as ops
from pyweb_tensor._src.graph.primitives.real_functions import is_finite
from pyweb_tensor._src.graph.primitives.reductions import ATTEND, MAX, SUM, ReductionSpace
from pyweb_tensor._src.graph.shapes import Shape, broadcast_shapes
from pyweb_tensor._src.graph.view import View, dense

# The weights are computed all at once if there are this few, or this few for each of the query's
# elements. Otherwise they come in blocks of queries.
KEPT_WEIGHTS, KEPT_PER_ELEMENT = 2**18, 4
SHORT = 32  # With so few keys, the gradient's tiles would be mostly empty.
BLOCK_WEIGHTS, BLOCK_PER_ELEMENT = 2**22, 1
# In a single pass the keys come in turn, so a few queries with many keys leave a GPU idle.
FEW_QUERIES, MANY_KEYS = 256, 2048

# A weight survives dropout if a hash of its query's seed and its key's place reaches the threshold.
# The places are spread by the golden ratio, and each round is a shift and a factor of MurmurHash3.
KEY_STEP, HASH_ROUNDS, HASH_BITS = 0x9E3779B9, ((16, 0x85EBCA6B), (13, 0xC2B2AE35)), 24


def along_keys(op: Any, x: Node) -> Node:
    return reduce_axes(op, x, (len(x.shape) - 1,))


def _hides(mask: Node) -> Node:
    return ~mask if mask.dtype is bool_ else mask.equals(-math.inf)


def _masked_softmax(scores: Node, scale: Node, *others: Any) -> Node:
    *masks, start = others  # `start` is the first query's position, if the attention is causal.
    x = scaled = scores * scale
    for mask in masks:
        x = where(mask, x, -math.inf) if mask.dtype is bool_ else x + mask
    # Under fast math a sum with -inf may be anything, so it is chosen and not computed.
    if any(mask.dtype is not bool_ for mask in masks):
        x = where(reduce(or_, map(_hides, masks)) & is_finite(scaled), -math.inf, x)
    if start is not None:
        query, key = (coordinate(scores.shape[-2:], axis) for axis in (0, 1))
        x = where(key > query + start, -math.inf, x)
    top = along_keys(MAX, x)
    weights = (x - (where(top.equals(-math.inf), 0, top) if masks else top)).apply(ops.EXP)
    total = along_keys(SUM, weights)
    return weights * (1 / (total.apply(ops.MAXIMUM, 1) if masks else total))


def through_softmax(g: Node, y: Node, scale: Node | None) -> Node:
    found = y * (g - along_keys(SUM, binary(ops.MULTIPLY, g, y)))
    return found * scale if scale else found


def _softmax_rule(y: Node, at: int) -> VJP:
    return through_softmax, y, None if at else y.srcs[1]


_MASKED_SOFTMAX = Composite("masked softmax", _masked_softmax, _softmax_rule)


def weights_of(q: Node, k: Node, scale: Node, masks: Sequence[Node], start: int | None) -> Node:
    order = [*range(len(k.shape) - 2), -1, -2]
    scores = plain_matmul(q, permuted(k, order))
    return apply(_MASKED_SOFTMAX, (scores, scale, *masks), scores.shape, q.dtype, start)


def masks_and_dropout(others: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The inputs after the scale, apart."""
    return [x for x in others if x.dtype is not uint32], [x for x in others if x.dtype is uint32]


def as_one_mask(masks: Sequence[Node]) -> Node:
    """The `float32` mask that does what all of these do."""
    biases = [mask for mask in masks if mask.dtype is not bool_] or [constant(0, float32)]
    return where(reduce(or_, map(_hides, masks)), -math.inf, reduce(add, biases))


def _without_dropped(x: Node, seeds: Node, threshold: Node, _: None) -> Node:
    hashed = seeds + cast(iota(x.shape[-1:]), uint32) * KEY_STEP
    for shift, factor in HASH_ROUNDS:
        hashed = hashed.apply(ops.BITWISE_XOR, hashed.apply(ops.RIGHT_SHIFT, shift)) * factor
    return where(hashed.apply(ops.RIGHT_SHIFT, 32 - HASH_BITS) < threshold, 0, x)


def _dropout_rule(y: Node, _: int) -> VJP:
    return lambda g, *dropout: dropped(g, dropout), *y.srcs[1:]


_DROPPED = Composite("dropped weights", _without_dropped, _dropout_rule)


def dropped(weights: Node, dropout: Sequence[Node]) -> Node:
    return (
        apply(_DROPPED, (weights, *dropout), weights.shape, weights.dtype) if dropout else weights
    )


def part(x: Node, axis: int, start: int, stop: int) -> Node:
    """A range along an axis, unless that one is broadcast."""
    size = x.shape[axis]
    return x if size == 1 else span(x, axis % len(x.shape), start, min(stop, size))


def keeps_weights(q: Shape, k: Shape) -> bool:
    """Whether the weights are so few that a gradient is better off with them than without."""
    count = math.prod(broadcast_shapes("attention", q[:-2], k[:-2])) * q[-2] * k[-2]
    return count <= KEPT_WEIGHTS or k[-2] <= SHORT


def block_length(q: Shape, k: Shape) -> int | None:
    """How many queries to take at a time, unless all their weights can be kept."""
    length, width = q[-2:]
    per_query = math.prod(broadcast_shapes("attention", q[:-2], k[:-2])) * k[-2]
    if per_query * length <= KEPT_WEIGHTS or k[-2] <= KEPT_PER_ELEMENT * width:
        return None
    step = max(BLOCK_WEIGHTS // per_query, BLOCK_PER_ELEMENT * width, 1)
    return 1 << step.bit_length() - 1


def block_inputs(inputs: Sequence[Node], start: int, step: int, is_causal: bool) -> list[Node]:
    """Those that some of the queries need."""
    q, k, v, scale, *others = inputs
    stop = min(start + step, q.shape[-2])
    # Blocks of few sizes can reuse each other's buffers.
    seen = 1 << (stop - 1).bit_length() if is_causal else k.shape[-2]
    others = [part(part(x, -2, start, stop), -1, 0, seen) for x in others]
    return [part(q, -2, start, stop), part(k, -2, 0, seen), part(v, -2, 0, seen), scale, *others]


def block(inputs: Sequence[Node], start: int, step: int, is_causal: bool) -> Node:
    """The result for some of the queries."""
    q, k, v, scale, *others = block_inputs(inputs, start, step, is_causal)
    masks, dropout = masks_and_dropout(others)
    weights = weights_of(q, k, scale, masks, start if is_causal else None)
    return plain_matmul(dropped(weights, dropout), v)


def _define(*arguments: Any) -> Node:
    *inputs, is_causal = arguments
    length, step = inputs[0].shape[-2], block_length(inputs[0].shape, inputs[1].shape)
    if step is None:
        return block(inputs, 0, length, is_causal)
    blocks = (block(inputs, start, step, is_causal) for start in range(0, length, step))
    # Keeping each block's result stops its last product from waiting for later blocks.
    return concatenate("attention", [unary(ops.KEPT, one) for one in blocks], -2)


def _result_shape(q: Node, k: Node, v: Node) -> Shape:
    batch = broadcast_shapes("attention", q.shape[:-2], k.shape[:-2], v.shape[:-2])
    return (*batch, q.shape[-2], v.shape[-1])


def _in_one_pass(q: Node, k: Node, v: Node, scale: Node, *others: Any) -> Node | None:
    (masks, dropout), is_causal = masks_and_dropout(others[:-1]), others[-1]
    outer, inner = _result_shape(q, k, v), k.shape[-2:]
    (length, _), (keys, width) = outer[-2:], inner
    is_idle = math.prod(outer[:-1]) < FEW_QUERIES and keys > MANY_KEYS
    fits = keys > 1 and width > 0 and width % 4 == 0 and keys * width <= 2**30 and len(masks) <= 2
    if q.dtype is not float32 or is_idle or not fits:
        return None
    if dropout and len(masks) > 1:  # The seeds take a binding.
        masks = [as_one_mask(masks)]
    space = outer + inner
    query, column, key, place = range(len(space) - 4, len(space))

    def seen(x: Node, *axes: int) -> View:
        """`x` with its last two axes along `axes` of the space."""
        *batch, down, across = (
            dense(x.shape).broadcast(outer[:-2] + tuple(space[axis] for axis in axes)).strides
        )
        strides = [*batch, 0, 0, 0, 0]
        strides[axes[0]], strides[axes[1]] = down, across
        return View(space, tuple(strides))

    srcs = [(q, query, place), (k, key, place), (v, key, column)]
    srcs += [(x, query, key) for x in (scale, *masks, *dropout)]
    srcs += [(iota((length, 1)), query, key)] if is_causal else []
    arg = ReductionSpace(outer, inner, tuple(seen(*src) for src in srcs))
    return apply(ATTEND, [x for x, _, _ in srcs], outer, float32, arg)


ATTENTION = Composite("attention", _define, fused_lowering=_in_one_pass)


def inputs_of(given: Sequence[Node], scale: float) -> list[Node]:
    """Queries, keys, values and masks in the working dtype, with the scale before the masks."""
    wide = working(given[0].dtype)
    q, k, v, *masks = [with_rank(x if x.dtype is bool_ else cast(x, wide), 2) for x in given]
    return [q, k, v, constant(scale, wide), *masks]


def attention_of(inputs: Sequence[Node], is_causal: bool) -> Node:
    """The result as one node. The caller has checked the shapes."""
    q, k, v, *_ = inputs
    if not k.shape[-2]:
        return regardless_of(constant(0, q.dtype, _result_shape(q, k, v), q.device), *inputs)
    return apply(ATTENTION, inputs, _result_shape(q, k, v), q.dtype, is_causal)
