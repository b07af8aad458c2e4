"""Attention, in memory that is linear in the length."""

from collections.abc import Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.autograd.backward import attach
from pyweb_tensor._src.autograd.cotangents import unview
from pyweb_tensor._src.graph.dtypes import bool_, uint32
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.attention import (
    ATTENTION,
    HASH_BITS,
    attention_of,
    block,
    block_length,
    dropped,
    inputs_of,
    keeps_weights,
    part,
    weights_of,
)
from pyweb_tensor._src.graph.functions.attention_gradient import gradients_of
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.products import matmul
from pyweb_tensor._src.graph.functions.reductions import mean
from pyweb_tensor._src.graph.functions.views import (
    broadcast_to,
    concatenate,
    pad_with_zeros,
    permuted,
    reshape,
    with_rank,
)
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Node, apply, cast, constant
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.random import UP_TO, WORD
from pyweb_tensor._src.graph.shapes import Shape, broadcast_shapes
from pyweb_tensor._src.graph.symbolic import derive, is_symbolic
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.nn.functional._activations import pieces
from pyweb_tensor.nn.functional._fused import attach_fused, gradients_by
from pyweb_tensor.nn.functional._layers import check_probability, linear, survivor_scale
from pyweb_tensor.nn.functional._operands import (
    floats,
    like,
    reordered,
)

SDPA = "scaled_dot_product_attention"


class Attention:
    """The settings of one call. A boolean mask is true where a query may attend."""

    def __init__(self, scale: float, is_causal: bool, dropout: float) -> None:
        if not is_symbolic(dropout):
            check_probability(dropout)
        self._scale, self._is_causal, self._dropout = scale, bool(is_causal), dropout
        self._drops = is_symbolic(dropout) or dropout > 0

    def _draw(self, q: Node, k: Node) -> list[Node]:
        """The inputs that dropout adds, if there is any."""
        if not self._drops:
            return []
        shape = (*broadcast_shapes(SDPA, q.shape[:-2], k.shape[:-2]), q.shape[-2], 1)
        words = pw.random._streams.word_nodes(pw.random._shared.bit_generator)
        seeds = apply(UP_TO[uint32], (iota(shape), *words, constant(WORD, uint32)), shape, uint32)
        return [seeds, constant(derive(_threshold, self._dropout), uint32, (1, 1))]

    def _scaled_up(self, x: Node) -> Node:
        return x * derive(survivor_scale, self._dropout) if self._drops else x

    def with_weights(self, *given: Node) -> tuple[Node, Node]:
        """From queries, keys, values and masks, the result and the weights in the working dtype."""
        q, k, v, scale, *masks = inputs_of(given, self._scale)
        weights = weights_of(q, k, scale, masks, 0 if self._is_causal else None)
        weights = self._scaled_up(dropped(weights, self._draw(q, k)))
        return matmul(weights, v), weights

    def __call__(self, *given: Node) -> Node:
        """The result alone. For its gradient, the weights are kept or else computed again."""
        is_tracked = modes.tracks_gradients and any(x.tape for x in given)
        if is_tracked and keeps_weights(given[0].shape, given[1].shape):
            return self.with_weights(*given)[0]
        inputs = inputs_of(given, self._scale)
        inputs += self._draw(*inputs[:2])
        if not is_tracked:
            return self._scaled_up(attention_of(inputs, self._is_causal))
        with tracking(False):
            result = attention_of(inputs, self._is_causal)
        if any(x.tape for x in inputs[3:]):  # A learned mask.
            [result] = attach(inputs, [result], partial(_by_blocks, self._is_causal))
        else:
            fast, defined = partial(_at_once, self._is_causal), partial(_defined, self._is_causal)
            [result] = attach_fused(inputs, [result], fast, defined)
        return self._scaled_up(result)


def _threshold(p: float) -> int:
    return round(p * (1 << HASH_BITS))


def _defined(is_causal: bool, inputs: list[Node]) -> list[Node]:
    return [ATTENTION.define(*inputs, is_causal)]


def _at_once(
    is_causal: bool, grads: list[Node], results: list[Node], inputs: list[Node]
) -> list[Any]:
    """The gradients of the queries, keys and values."""
    found = zip(gradients_of(grads[0], results[0], inputs, is_causal), inputs, strict=False)
    return [
        g if g.shape == x.shape else unview(g, dense(x.shape).broadcast(g.shape), x.shape)
        for g, x in found
    ]


def _by_blocks(is_causal: bool, grads: list[Node], _: Any, inputs: list[Node]) -> list[Node | None]:
    """The gradients of all the inputs, summed over one block of queries at a time."""
    length = inputs[0].shape[-2]
    step = block_length(inputs[0].shape, inputs[1].shape) or length

    def defined(start: int, sources: list[Node]) -> list[Node]:
        return [block(sources, start, step, is_causal)]

    totals: list[Node | None] = [None] * len(inputs)
    for start in range(0, length, step):
        seed = part(grads[0], -2, start, start + step)
        for at, g in enumerate(gradients_by(partial(defined, start), [seed], None, inputs)):
            total = totals[at]
            totals[at] = g and (total + g if total else g).apply(ops.KEPT)
    return totals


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


# Multi-head attention.

MHA = "multi_head_attention_forward"


def _projected(inputs: Sequence[Any], packed: Any, weights: Sequence[Any], bias: Any) -> list[Node]:
    """The queries, keys and values. Self-attention with a packed weight takes one product."""
    if packed is not None and inputs[0] is inputs[1] is inputs[2]:
        return pieces(node(linear(inputs[0], packed, bias)), 3, -1)
    if packed is not None:
        weights = [*map(wrap, pieces(node(packed), 3, 0))]
    if any(weight is None for weight in weights):
        raise ValueError(f"{MHA}: needs in_proj_weight, or else all three separate weights")
    biases = [None] * 3 if bias is None else map(wrap, pieces(node(bias), 3, 0))
    return [*map(node, map(linear, inputs, weights, biases))]


def _head_mask(given: Any, shapes: dict[Shape, Shape], extra: int) -> Node:
    """A mask for `Attention`, which hides none of the `extra` last keys."""
    mask = mask_node(MHA, given)
    if mask.shape not in shapes:
        expected = " or ".join(map(str, shapes))
        raise ShapeError(f"{MHA}: a mask has shape {mask.shape}; expected {expected}")
    mask = reshape(mask, shapes[mask.shape])
    if extra:
        mask = pad_with_zeros(mask, [(0, 0)] * (len(mask.shape) - 1) + [(0, extra)])
    return ~mask if mask.dtype is bool_ else mask


def _extended(x: Node, static: Any, bias: Any, add_zero: bool) -> Node:
    """Keys or values by head: static ones in their place, then a learned one, then a zero one."""
    *lead, _, width = x.shape
    if static is not None:
        given = node(static)
        if len(given.shape) != 3 or given.shape[::2] != (prod(lead), width) or bias is not None:
            raise ShapeError(
                f"{MHA}: static keys and values have to be ({prod(lead)}, length, {width}) and "
                f"have no bias, got {given.shape}"
            )
        x = reshape(given, (*lead, *given.shape[1:]))
    if bias is not None:
        learned = broadcast_to(reshape(node(bias), (lead[-1], 1, width)), (*lead, 1, width))
        x = concatenate(MHA, [x, learned], -2)
    return pad_with_zeros(x, [(0, 0)] * len(lead) + [(0, 1), (0, 0)]) if add_zero else x


def multi_head_attention_forward(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: ArrayLike | None,
    in_proj_bias: ArrayLike | None,
    bias_k: ArrayLike | None,
    bias_v: ArrayLike | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: ArrayLike,
    out_proj_bias: ArrayLike | None,
    training: bool = True,
    key_padding_mask: ArrayLike | None = None,
    need_weights: bool = True,
    attn_mask: ArrayLike | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: ArrayLike | None = None,
    k_proj_weight: ArrayLike | None = None,
    v_proj_weight: ArrayLike | None = None,
    static_k: ArrayLike | None = None,
    static_v: ArrayLike | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, for `(length, batch, width)` or `(length, width)`.

    It returns the result, and the weights if they are needed. Without them, memory is linear.
    A boolean mask is true where a query may not attend. `is_causal` needs no mask.
    """
    packed = None if use_separate_proj_weight else in_proj_weight
    separate = q_proj_weight, k_proj_weight, v_proj_weight
    q, k, v = _projected((query, key, value), packed, separate, in_proj_bias)
    rank, width = len(q.shape), embed_dim_to_check // num_heads
    along = int(batch_first and rank == 3)
    batch, key_batch = (x.shape[:along] + x.shape[along + 1 : -1] for x in (q, k))
    if rank not in (2, 3) or k.shape != v.shape or len(k.shape) != rank or batch != key_batch:
        raise ShapeError(
            f"{MHA}: query {node(query).shape}, key {node(key).shape} and value "
            f"{node(value).shape} do not match, with batch_first={batch_first}"
        )
    if not q.shape[-1] == k.shape[-1] == embed_dim_to_check == width * num_heads:
        raise ShapeError(
            f"{MHA}: expected a width of {embed_dim_to_check} that {num_heads} heads divide, "
            f"got {q.shape[-1]}"
        )
    if (bias_k is None) != (bias_v is None):
        raise ValueError(f"{MHA}: needs both bias_k and bias_v, or neither")
    order = (1, 0, 2) if rank == 2 else (1 - along, 2, along, 3)  # Batch, head, position.
    shape = q.shape
    q, k, v = (reordered(x, (*x.shape[:-1], num_heads, width), order) for x in (q, k, v))
    k = _extended(k, static_k, bias_k, add_zero_attn)
    v = _extended(v, static_v, bias_v, add_zero_attn)

    extra = (bias_k is not None) + bool(add_zero_attn)
    pair, masks = (q.shape[-2], k.shape[-2] - extra), []
    if attn_mask is not None:
        by_pair = {pair: pair, (prod(batch) * num_heads, *pair): (*batch, num_heads, *pair)}
        mask = _head_mask(attn_mask, by_pair, extra)
        # Beside a mask, `is_causal` is a promise about it, which may spare reading it.
        is_causal = is_causal and key_padding_mask is None and not need_weights
        masks += [] if is_causal else [mask]
    if key_padding_mask is not None:
        by_key = {(*batch, pair[1]): (*batch, 1, 1, pair[1])}
        masks.append(_head_mask(key_padding_mask, by_key, extra))

    attend, weights = Attention(width**-0.5, is_causal, dropout_p if training else 0), None
    if need_weights:
        mixed, found = attend.with_weights(q, k, v, *masks)
        found = mean(found, -3, False) if average_attn_weights else found
        weights = like(query, cast(found, q.dtype))
    else:
        mixed = attend(q, k, v, *masks)
    mixed = permuted(mixed, [order.index(axis) for axis in range(rank + 1)])
    mixed = reshape(cast(mixed, q.dtype), shape)
    return linear(like(query, mixed), out_proj_weight, out_proj_bias), weights
