"""Attention, in memory that is linear in the length."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from pyweb_tensor import random
from pyweb_tensor._src.autograd.backward import attach, gradients
from pyweb_tensor._src.autograd.tape import watched
from pyweb_tensor._src.graph.dtypes import float32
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
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import apply, binary, cast, unary
from pyweb_tensor._src.graph.functions.products import matmul
from pyweb_tensor._src.graph.functions.views import broadcast_to, reshape, with_rank
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Node, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.random import UNIFORM
from pyweb_tensor._src.graph.shapes import Shape, broadcast_shapes
from pyweb_tensor._src.graph.symbolic import derive, is_symbolic
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn.functional._layers import check_probability, survivor_scale
from pyweb_tensor.nn.functional._operands import floats, like
from pyweb_tensor.random._streams import word_nodes

__all__ = ["scaled_dot_product_attention"]

NAME = "scaled_dot_product_attention"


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
        return partial(_dropped, self._dropout, word_nodes(random._shared.bit_generator))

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


def _dropped(p: float, words: list[Node], weights: Node) -> Node:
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
        for entry, g in gradients(seeded, targets, True, modes.tracks_gradients).items():
            totals[entry] = unary(ops.KEPT, binary(ops.ADD, totals[entry], g) if at else g)
    return [totals.get(x.tape) for x in sources]


def mask_node(name: str, mask: Any) -> Node:
    found = node(mask)
    if found.dtype.kind not in "bf":
        raise DTypeError(f"{name}: a mask has to be bool or float, got {found.dtype}")
    return found


def _shared(x: Node, heads: int) -> Node:
    """Each head of keys or values, repeated for the heads of queries that share it."""
    *batch, own, length, width = x.shape
    spread = reshape(x, (*batch, own, 1, length, width))
    spread = broadcast_to(spread, (*batch, own, heads // own, length, width))
    return reshape(spread, (*batch, heads, length, width))


def _grouped(x: Node, groups: int) -> Node:
    """With the heads in groups, along an axis of their own."""
    *batch, heads, length, width = with_rank(x, 3).shape
    split = (groups, heads // groups) if heads > 1 else (1, 1)
    return reshape(x, (*batch, *split, length, width))


@lru_cache(maxsize=64)
def _check_shapes(q: Shape, k: Shape, v: Shape, mask: Shape, enable_gqa: bool) -> None:
    shapes = f"query {q}, key {k} and value {v}"
    if min(map(len, (q, k, v))) < 2 + enable_gqa or q[-1] != k[-1] or k[-2] != v[-2]:
        raise ShapeError(f"{NAME}: got {shapes}; expected (..., L, E), (..., S, E) and (..., S, V)")
    if enable_gqa:
        if q[-3] % k[-3] or q[-3] % v[-3]:
            raise ShapeError(f"{NAME}: the heads of {shapes} cannot be shared evenly")
        k, v = ((*x[:-3], q[-3], *x[-2:]) for x in (k, v))
    broadcast_shapes(f"{NAME} of {shapes}, batch axes", q[:-2], k[:-2], v[:-2])
    scores = (*broadcast_shapes(NAME, q[:-2], k[:-2]), q[-2], k[-2])
    if broadcast_shapes(f"{NAME}, mask", mask, scores) != scores:
        raise ShapeError(f"{NAME}: the mask {mask} does not broadcast to {scores}")


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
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
    q, k, v = floats(NAME, query, key, value)
    masks = [] if attn_mask is None else [mask_node(NAME, attn_mask)]
    _check_shapes(q.shape, k.shape, v.shape, masks[0].shape if masks else (), bool(enable_gqa))
    if isinstance(scale, Tensor):
        raise TypeError(f"{NAME}: scale has to be a number; multiply the query by a tensor")
    attend = Attention(
        max(q.shape[-1], 1) ** -0.5 if scale is None else scale, is_causal, dropout_p
    )
    if enable_gqa and k.shape[-3] == v.shape[-3]:
        result = cast(attend(*(_grouped(x, k.shape[-3]) for x in (q, k, v, *masks))), q.dtype)
        return like(query, result).reshape((*result.shape[:-4], *q.shape[-3:-1], v.shape[-1]))
    if enable_gqa:
        k, v = _shared(k, q.shape[-3]), _shared(v, q.shape[-3])
    return like(query, cast(attend(q, k, v, *masks), q.dtype))
