"""The operators for attention, standard and of `com.microsoft`, and rotary embeddings."""

import math
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.onnx._operators.base import OWN, Table, converted, number, widened
from pyweb_tensor.onnx._operators.layers import rms_norm
from pyweb_tensor.onnx._operators.shapes import pieces

table = Table()

SCORES, CAPPED, BIASED, WEIGHTS = range(4)  # The stages that an operator may show.


def _by_head(x: Tensor, heads: int) -> Tensor:
    if x.ndim == 4:
        return x
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def _joined(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], x.shape[1] * x.shape[3])


def _attended(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Any,
    scale: float | None,
    softcap: float = 0.0,
    shown: int | None = None,
    sinks: Any = None,
) -> tuple[Tensor, Any]:
    """The result, and the stage that is to be `shown`. `sinks` has one more score for each head."""
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    if shown is None and softcap <= 0 and sinks is None:
        attend = pw.nn.functional.scaled_dot_product_attention
        return attend(q, k, v, bias, scale=scale, enable_gqa=True), None
    k, v = (pw.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    scores = q @ k.mT * scale
    capped = softcap * pw.tanh(scores / softcap) if softcap > 0 else scores
    biased = every = capped if bias is None else capped + bias
    if sinks is not None:
        column = pw.broadcast_to(sinks.reshape(-1, 1, 1), (*biased.shape[:-1], 1))
        every = pw.concat([biased, converted(column, biased.dtype)], axis=-1)
    weights = pw.where(every.max(-1, keepdims=True) == -math.inf, 0, pw.softmax(every, -1))
    weights = weights[..., : k.shape[2]]
    return weights @ v, None if shown is None else (scores, capped, biased, weights)[shown]


def _hiding(conditions: list[Any], bias: Any, dtype: Any) -> Any:
    for condition in conditions:
        bias = pw.where(condition, -math.inf, pw.zeros((), dtype) if bias is None else bias)
    return bias


def _ahead(queries: int, keys: int, start: Any) -> Any:
    """How far each key is after each query, of which the first is at `start`."""
    return pw.arange(keys) - (pw.arange(queries)[:, None] + start)


@table.add("Attention", results=4, qk_matmul_output_mode=range(4))
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    lengths: Any = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = SCORES,
    outputs: int,
    opset: int,
) -> Any:
    q = _by_head(query, q_num_heads)
    k, v = _by_head(key, kv_num_heads), _by_head(value, kv_num_heads)
    offset: Any = 0
    if past_key is not None:
        offset = past_key.shape[2]
        k, v = pw.concat([past_key, k], axis=2), pw.concat([past_value, v], axis=2)
    wide = pw.float64 if softmax_precision == 11 else widened(q).dtype
    hidden = []
    if lengths is not None:
        lengths = converted(lengths, pw.int32).reshape(-1, 1, 1, 1)
        offset = lengths - q.shape[2]
        hidden.append(pw.arange(k.shape[2]) >= lengths)
    ahead = _ahead(q.shape[2], k.shape[2], offset)
    if is_causal or right_window_size >= 0:
        hidden.append(ahead > (0 if is_causal else right_window_size))
    if left_window_size >= 0:
        hidden.append(ahead < -left_window_size)
    bias = None if mask is None else _as_bias(mask, wide)
    if bias is not None and opset >= 24:  # Until then, a mask of one column broadcasts.
        bias = _padded(bias, k.shape[2])
    a, b, c = (converted(x, wide) for x in (q, k, v))
    stage = qk_matmul_output_mode if outputs == 4 else None
    result, shown = _attended(a, b, c, _hiding(hidden, bias, wide), scale, softcap, stage)
    result = converted(result if query.ndim == 4 else _joined(result), q.dtype)
    return result, k, v, shown if shown is None else converted(shown, q.dtype)


def _as_bias(mask: Tensor, dtype: Any) -> Any:
    return converted(pw.where(mask, 0.0, -math.inf) if mask.dtype.kind == "b" else mask, dtype)


def _padded(bias: Tensor, length: int) -> Tensor:
    widths = [*[(0, 0)] * (bias.ndim - 1), (0, length - bias.shape[-1])]
    return pw.pad(bias, widths, constant_values=-math.inf) if widths[-1][1] else bias


def _is_padding(mask: Tensor, batch: int, keys: int) -> Any:
    """A mask has a flag for each key, or where each row's keys end and then where they start."""
    if mask.ndim in (2, 3):
        return mask.reshape(len(mask), 1, -1, mask.shape[-1]) <= 0
    if mask.shape not in ((batch,), (2 * batch,)):
        raise ShapeError(
            f"a mask of shape {mask.shape} is not supported; it has to be (batch,), (2 * batch,), "
            "(batch, keys) or (batch, queries, keys)"
        )
    ends, *starts = mask.reshape(-1, batch, 1, 1, 1)
    is_after = pw.arange(keys) >= ends
    return is_after | (pw.arange(keys) < starts[0]) if starts else is_after


@table.add("com.microsoft.MultiHeadAttention", results=3)
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Any = None,
    mask: Any = None,
    attention_bias: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> Any:
    if bias is not None:  # Keys and values that come by head have had theirs.
        width = query.shape[-1]
        query = query + bias[:width]
        if key.ndim == 3:
            key, value = key + bias[width : 2 * width], value + bias[2 * width :]
    q, k, v = (_by_head(x, num_heads) for x in (query, key, value))
    start = 0 if past_key is None else past_key.shape[2]
    if past_key is not None:
        k, v = pw.concat([past_key, k], axis=2), pw.concat([past_value, v], axis=2)
    wide, (queries, keys) = widened(q).dtype, (q.shape[2], k.shape[2])
    added = None if attention_bias is None else widened(attention_bias)
    if mask is not None:
        filtered = converted(pw.where(_is_padding(mask, len(q), keys), mask_filter_value, 0), wide)
        added = filtered if added is None else added + filtered
    hidden = [_ahead(queries, keys, start) > 0] if unidirectional and queries > 1 else []
    added = _hiding(hidden, added, wide)
    result, _ = _attended(widened(q), widened(k), widened(v), added, scale or None)
    return converted(_joined(result), q.dtype), k, v


@table.add(
    "com.microsoft.Attention",
    results=2,
    also="num_heads scale unidirectional mask_filter_value",
    do_rotary=(0,),
    past_present_share_buffer=(0,),
)
def projected_attention(
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    mask: Any = None,
    past: Any = None,
    attention_bias: Any = None,
    *,
    qkv_hidden_sizes: list[int] | None = None,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    outputs: int,
    **how: Any,
) -> Any:
    projected = x @ weight if bias is None else x @ weight + bias
    q, k, v = pieces(projected, -1, qkv_hidden_sizes or [weight.shape[1] // 3] * 3)
    pasts = () if past is None else (past[0], past[1])
    result, *present = multi_head_attention(q, k, v, None, mask, attention_bias, *pasts, **how)
    return result if outputs == 1 else (result, pw.stack(present))


def _appended(past: Any, new: Tensor, start: Tensor, count: Any, capacity: int) -> Tensor:
    """A cache with `start` old positions, `count` new ones and then zeros, for each of a batch."""
    offsets = pw.arange(capacity)[:, None] - start
    if new.shape[2] > 1:
        places = pw.clip(offsets[:, 0, :, 0], 0, new.shape[2] - 1)
        rows = pw.arange(len(new))[:, None] * new.shape[2] + places
        by_position = new.transpose(0, 2, 1, 3).reshape(-1, new.shape[1], new.shape[3])
        new = pw.take(by_position, rows, axis=0, mode="clip").transpose(0, 2, 1, 3)
    cache = pw.where((offsets >= 0) & (offsets < count), new, 0)
    if past is None or not past.shape[2]:
        return cache
    if missing := capacity - past.shape[2]:
        past = pw.pad(past, [(0, 0), (0, 0), (0, missing), (0, 0)])
    return pw.where(offsets < 0, past, cache)


@table.add(
    "com.microsoft.GroupQueryAttention",
    static="total",
    results=3,
    qk_output=(0,),
    sliding_window_cache=(0,),
    k_quant_type=("NONE",),
    v_quant_type=("NONE",),
    also="qk_output sliding_window_cache k_quant_type v_quant_type kv_cache_bit_width",
)
def group_query_attention(
    query: Tensor,
    key: Any = None,
    value: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    last: Any = None,
    total: Any = None,
    cos: Any = None,
    sin: Any = None,
    positions: Any = None,
    bias: Any = None,
    sinks: Any = None,
    k_scale: Any = None,  # These two are for a quantized cache, which is refused.
    v_scale: Any = None,
    q_norm: Any = None,
    k_norm: Any = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    **_: Any,
) -> Any:
    """`last` is each row's last position. No shape depends on it, so a cache may have room."""
    if key is None:
        every = _by_head(query, num_heads + 2 * kv_num_heads)
        q, k, v = pieces(every, 1, [num_heads, kv_num_heads, kv_num_heads])
    else:
        q, k, v = _by_head(query, num_heads), *(_by_head(x, kv_num_heads) for x in (key, value))
    length, room = q.shape[2], 0 if past_key is None else past_key.shape[2]
    if not length <= number(total) <= room + length:
        raise ShapeError(
            f"{length} new tokens and a cache of {room} do not make a total length of "
            f"{number(total)}; the attention mask needs a column for each old and new token"
        )
    capacity, (start, ends) = max(number(total), room), _span(last, length)
    if q_norm is not None:
        q = rms_norm(q, q_norm, epsilon=q_norm_epsilon or qk_norm_epsilon)
        k = rms_norm(k, k_norm, epsilon=k_norm_epsilon or qk_norm_epsilon)
    if do_rotary:
        if cos.ndim == 2:  # Or else they are the `Rotation` that the layers share.
            cos, sin = rotation(query, last, cos, sin, positions, interleaved=rotary_interleaved)
        if cos.shape[2] != length:
            raise ShapeError(f"has {length} new tokens, and an earlier layer has {cos.shape[2]}")
        q, k = (_rotated(x, cos, sin, rotary_interleaved) for x in (q, k))
    k = _appended(past_key, k, start, length, capacity)
    v = _appended(past_value, v, start, length, capacity)

    ahead, wide = _ahead(length, capacity, start), widened(q).dtype
    hidden = [pw.arange(capacity) >= ends, *[ahead > 0] * bool(causal)]
    if local_window_size >= 0:
        hidden.append(ahead <= -local_window_size)
    bias = _hiding(hidden, None if bias is None else _padded(widened(bias), capacity), wide)
    if sinks is None and smooth_softmax == 1:
        sinks = pw.zeros(num_heads, wide)
    a, b, c = (widened(x) for x in (q, k, v))
    result = _attended(a, b, c, bias, scale or None, softcap, sinks=sinks)[0]
    return converted(_joined(result), q.dtype), k, v


def _span(last: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Where each row's new tokens start and end. Those of a first prompt may end in padding."""
    ends = converted(last, pw.int32).reshape(-1, 1, 1, 1) + 1
    return pw.maximum(ends - length, 0), ends


@table.add(f"{OWN}Rotation", results=2)
def rotation(
    query: Tensor, last: Tensor, cos: Any, sin: Any, positions: Any = None, *, interleaved: int
) -> Any:
    """The factors for the new tokens of a `GroupQueryAttention`."""
    steps, (start, _) = pw.arange(query.shape[1]), _span(last, query.shape[1])
    if positions is None:
        positions = start[:, 0, 0] + steps
    else:  # Of those of a first prompt, only the very first counts.
        positions = pw.where(start.max() > 0, positions, positions[0, 0] + steps)
    return _factors(cos[positions], sin[positions], interleaved)


def _factors(cos: Tensor, sin: Tensor, interleaved: int) -> tuple[Tensor, Tensor]:
    """From `(batch, length, pairs)`, what each of a pair and its partner are multiplied by."""
    axis = -1 if interleaved else -2
    cos, sin = (widened(t)[:, None] for t in (cos, sin))
    return pw.stack([cos, cos], axis), pw.stack([-sin, sin], axis)


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Any:
    """The first columns turn in pairs, by the `_factors`."""
    lead, width = heads.shape[:3], math.prod(cos.shape[3:])
    pairs = widened(heads)[..., :width].reshape(*lead, *cos.shape[3:])
    turned = pairs * cos + pw.flip(pairs, -1 if interleaved else -2) * sin
    turned = converted(turned.reshape(*lead, width), heads.dtype)
    return turned if width == heads.shape[-1] else pw.concat([turned, heads[..., width:]], axis=-1)


@table.add("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Any = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Any:
    if positions is not None and positions.ndim != 2:
        raise ShapeError(f"position_ids has to be (batch, sequence), and is {positions.shape}")
    heads = _by_head(x, num_heads)
    pairs = (rotary_embedding_dim or heads.shape[-1]) // 2
    cos, sin = ((t if positions is None else t[positions])[..., :pairs] for t in (cos, sin))
    if cos.shape[-1] != pairs:
        raise ShapeError(f"{pairs} pairs have to turn, and there are cosines for {cos.shape[-1]}")
    result = _rotated(heads, *_factors(cos, sin, interleaved), interleaved)
    return result if x.ndim == 4 else _joined(result)


@table.add("com.microsoft.RotaryEmbedding", is_packed_batching=(0,), scale=(1,))
def rotary_embedding_from(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Any:
    """A single position is that of the first token."""
    if positions.ndim < 2:
        positions = positions.reshape(1, 1) + pw.arange(x.shape[-2])
    return rotary_embedding(
        x,
        cos,
        sin,
        positions,
        interleaved=interleaved,
        num_heads=num_heads or x.shape[-1] // (2 * cos.shape[-1]),
        rotary_embedding_dim=rotary_embedding_dim,
    )
