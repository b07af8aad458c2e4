"""Attention and rotary embeddings."""

import math
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.attention import attention_of, inputs_of
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._graph.operator import OWN, Table, converted, on_device, widened
from pyweb_tensor.onnx._operators.activations import softmax

table = Table()


@table.add(f"{OWN}Attention", measures=True)
def recognised(
    q: Any,
    q_factor: Any,
    k: Any,
    k_factor: Any,
    v: Any,
    factor: Any = None,
    divisor: Any = None,
    mask: Any = None,
    *,
    axis: Any = None,
    opset: int,
) -> Any:
    """What a graph spells out, with `k` transposed already.

    Only here are the ranks known, and those factors that a graph works out from shapes.
    """
    (q, q_scale), (k, k_scale) = _scaled(q, q_factor), _scaled(k, k_factor)
    v, mask, scale = on_device(v), on_device(mask), q_scale * k_scale
    by, over = _scalar(factor), _scalar(divisor)
    if min(q.ndim, k.ndim, v.ndim) > 1 and by and over and scale:
        scores = (*pw.broadcast_shapes(q.shape[:-2], k.shape[:-2]), q.shape[-2], k.shape[-1])
        is_last = axis in (-1, len(scores) - 1) or (axis is None and opset >= 13)
        fits = is_last and k.shape[-2:] == (q.shape[-1], v.shape[-2]) and q.dtype.kind == "f"
        if fits and (mask is None or pw.broadcast_shapes(mask.shape, scores) == scores):
            given = [node(x) for x in (q, k.mT, v, mask) if x is not None]
            mixed = attention_of(inputs_of(given, scale * by / over), is_causal=False)
            return converted(wrap(mixed), q.dtype)
    found = q @ k * scale
    found = found if factor is None else found * on_device(factor)
    found = found if divisor is None else found / on_device(divisor)
    return softmax(found if mask is None else found + mask, axis=axis, opset=opset) @ v


def _scalar(x: Any) -> float | None:
    """The value of a factor that the host knows, and that changes no shape."""
    if x is None:
        return 1.0
    return float(x.item()) if isinstance(x, np.ndarray) and x.shape in ((), (1,)) else None


def _scaled(x: Any, factor: Any) -> tuple[Tensor, float]:
    scale = _scalar(factor) if x.ndim else None
    return (on_device(x) * on_device(factor), 1.0) if scale is None else (on_device(x), scale)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


def _joined(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], x.shape[1] * x.shape[3])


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
    qk_matmul_output_mode: int = 0,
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
    keys, hidden = pw.arange(k.shape[2]), []
    if lengths is not None:
        lengths = converted(lengths, pw.int32).reshape(-1, 1, 1, 1)
        offset = lengths - q.shape[2]
        hidden.append(keys >= lengths)
    ahead = keys - (pw.arange(q.shape[2])[:, None] + offset)
    if is_causal or right_window_size >= 0:
        hidden.append(ahead > (0 if is_causal else right_window_size))
    if left_window_size >= 0:
        hidden.append(ahead < -left_window_size)
    bias = None if mask is None else _as_bias(mask, wide)
    if bias is not None and opset >= 24:  # Until then, a mask of one column broadcasts.
        bias = _padded(bias, k.shape[2])
    for condition in hidden:
        bias = pw.where(condition, -math.inf, pw.zeros((), wide) if bias is None else bias)

    scale = q.shape[-1] ** -0.5 if scale is None else scale
    a, b, c = (converted(x, wide) for x in (q, k, v))
    if outputs < 4 and softcap <= 0:
        result, shown = (
            pw.nn.functional.scaled_dot_product_attention(
                a, b, c, bias, scale=scale, enable_gqa=True
            ),
            q,
        )
    else:
        b, c = (pw.repeat(x, q.shape[1] // k.shape[1], axis=1) for x in (b, c))
        scores = a @ b.mT * scale
        capped = softcap * pw.tanh(scores / softcap) if softcap > 0 else scores
        biased = capped if bias is None else capped + bias
        weights = pw.where(biased.max(-1, keepdims=True) == -math.inf, 0, pw.softmax(biased, -1))
        result, shown = weights @ c, (scores, capped, biased, weights)[qk_matmul_output_mode]
    result = result if query.ndim == 4 else _joined(result)
    return converted(result, q.dtype), k, v, converted(shown, q.dtype)


def _as_bias(mask: Tensor, dtype: Any) -> Any:
    return converted(pw.where(mask, 0.0, -math.inf) if mask.dtype.kind == "b" else mask, dtype)


def _padded(bias: Tensor, length: int) -> Tensor:
    widths = [*[(0, 0)] * (bias.ndim - 1), (0, length - bias.shape[-1])]
    return pw.pad(bias, widths, constant_values=-math.inf) if widths[-1][1] else bias


@table.add("RotaryEmbedding")
def rotate(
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
    width = rotary_embedding_dim or heads.shape[-1]
    cos, sin = ((t if positions is None else t[positions])[:, None] for t in (cos, sin))
    cos, sin, turning = cos[..., : width // 2], sin[..., : width // 2], heads[..., :width]
    a, b = (turning[..., ::2], turning[..., 1::2]) if interleaved else pw.split(turning, 2, -1)
    turned = pw.stack([a * cos - b * sin, a * sin + b * cos], axis=-1 if interleaved else -2)
    result = pw.concat([turned.reshape(turning.shape), heads[..., width:]], axis=-1)
    return result if x.ndim == 4 else _joined(result)
