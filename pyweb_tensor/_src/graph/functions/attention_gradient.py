"""The gradients of attention's queries, keys and values, as one node that keeps no weights."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from pyweb_tensor._src.graph.dtypes import float32, uint32
from pyweb_tensor._src.graph.functions.attention import (
    FEW_QUERIES,
    MANY_KEYS,
    along_keys,
    as_one_mask,
    block_inputs,
    block_length,
    dropped,
    masks_and_dropout,
    part,
    through_softmax,
    weights_of,
)
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import bitcast
from pyweb_tensor._src.graph.functions.products import plain_matmul
from pyweb_tensor._src.graph.functions.views import (
    broadcast_to,
    concatenate,
    flattened,
    pad_with_zeros,
    permuted,
    view_of,
)
from pyweb_tensor._src.graph.node import Composite, Node, apply, where
from pyweb_tensor._src.graph.primitives.elementwise import KEPT
from pyweb_tensor._src.graph.primitives.reductions import SUM
from pyweb_tensor._src.graph.primitives.routines import Routine, refuse
from pyweb_tensor._src.graph.view import View, dense


def _transposed(x: Node) -> Node:
    return permuted(x, [*range(len(x.shape) - 2), -1, -2])


def _define(g: Node, _result: Node, *arguments: Any) -> Node:
    *inputs, is_causal = arguments
    (*batch, length, _), count = g.shape, inputs[1].shape[-2]
    step = block_length(inputs[0].shape, inputs[1].shape) or length
    by_queries: list[Node] = []
    totals: list[Node] = []
    for start in range(0, length, step):
        q, k, v, scale, *others = block_inputs(inputs, start, step, is_causal)
        (masks, dropout), own = masks_and_dropout(others), part(g, -2, start, start + step)
        weights = weights_of(q, k, scale, masks, start if is_causal else None)
        by_weights = dropped(plain_matmul(own, _transposed(v)), dropout)
        by_scores = through_softmax(by_weights, weights, scale)
        by_queries.append(plain_matmul(by_scores, k).apply(KEPT))
        unseen = [*[(0, 0)] * len(batch), (0, count - k.shape[-2]), (0, 0)]
        terms = [
            pad_with_zeros(plain_matmul(_transposed(a), b), unseen)
            for a, b in ((by_scores, q), (dropped(weights, dropout), own))
        ]
        terms = [a + b for a, b in zip(totals, terms, strict=True)] if totals else terms
        totals = [term.apply(KEPT) for term in terms]
    found = concatenate("attention", by_queries, -2), *totals
    return concatenate("attention", [*map(flattened, found)], 0)


# (queries, keys, values, the result's gradient, rows, perhaps a float mask). For each query, `rows`
# has four words: the dot product of its result with that one's gradient, the scale, and the seed
# and threshold of its dropout. arg: the shapes of the result and the keys, the mask's strides over
# the scores, and whether it is causal and has dropout.
DIFFERENTIATE = Routine("attention gradient", "attention_gradient", refuse)


def _in_two_passes(g: Node, result: Node, *arguments: Any) -> Node | None:
    q, k, v, scale, *others, is_causal = arguments
    (masks, dropout), (count, width) = masks_and_dropout(others), k.shape[-2:]
    is_idle = g.size // g.shape[-1] < FEW_QUERIES and count > MANY_KEYS
    if q.dtype is not float32 or is_idle or not width or width % 4 or g.shape[-1] % 4:
        return None
    *earlier, rows = [*[bitcast(x, uint32) for x in (along_keys(SUM, g * result), scale)], *dropout]
    for at, word in enumerate(earlier):
        rows = where(iota((4,)).equals(at), word, rows)
    masks = [as_one_mask(masks)] if masks else []
    strides = [dense(mask.shape).broadcast((*g.shape[:-1], count)).strides for mask in masks]
    arg = g.shape, k.shape, next(iter(strides), None), is_causal, bool(dropout)
    size = q.size + k.size + v.size
    return apply(DIFFERENTIATE, (q, k, v, g, rows, *masks), (size,), float32, arg)


GRADIENT = Composite("attention gradient", _define, fused_lowering=_in_two_passes)


def gradients_of(g: Node, result: Node, inputs: Sequence[Node], is_causal: bool) -> list[Node]:
    """Values only. Each has all the batch axes of the result."""
    operands = [broadcast_to(x, (*g.shape[:-2], *x.shape[-2:])) for x in inputs[:3]]
    *starts, size = accumulate([x.size for x in operands], initial=0)
    joined = apply(GRADIENT, (g, result, *operands, *inputs[3:]), (size,), g.dtype, is_causal)
    pairs = zip(operands, starts, strict=True)
    return [view_of(joined, View(x.shape, dense(x.shape).strides, start)) for x, start in pairs]
