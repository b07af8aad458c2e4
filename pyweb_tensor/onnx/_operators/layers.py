"""Dense layers, normalization and attention."""

import math
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import normalization
from pyweb_tensor._src.graph.functions.attention import attention_of, inputs_of
from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor._src.graph.node import constant
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._operators.arithmetic import softmax
from pyweb_tensor.onnx._operators.base import (
    OWN,
    Operator,
    Table,
    along,
    converted,
    on_device,
    widened,
)
from pyweb_tensor.onnx._operators.shapes import pieces

table = Table()

FLOAT_OR_DOUBLE = (1, 11)

table["MatMul"] = Operator(lambda a, b: a @ b)
table["Det"] = Operator(lambda x: converted(pw.linalg.det(widened(x)), x.dtype))


@table.add("Einsum")
def einsum(*xs: Tensor, equation: str) -> Any:
    return converted(pw.einsum(equation, *xs), xs[0].dtype)


@table.add("Gemm", since=7)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    if a.dtype.kind != "f":  # A factor that is a float would round the integers to float32.
        alpha, beta = (int(n) if n.is_integer() else n for n in (alpha, beta))
    result = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    result = result if alpha == 1 else result * alpha
    if c is not None and beta:
        result = result + (c if beta == 1 else c * beta)
    return converted(result, a.dtype)


@table.add(f"{OWN}Projections", results=None)
def projections(x: Tensor, weight: Tensor, bias: Tensor, *, sizes: list[int]) -> Any:
    return pieces(x @ weight + bias, -1, sizes)


@table.add(f"{OWN}Standardize")
def standardize(x: Tensor, *, epsilon: float, axis: int = -1) -> Any:
    wide, axes = node(widened(x)), tuple(range(as_axis("axis", axis, x.shape), x.ndim))
    with tracking(False):
        mean, variance = normalization.moments(wide, axes, True)
    found = normalization.standardize(wide, constant(1, wide.dtype), mean, variance, axes, epsilon)
    return converted(wrap(found), x.dtype)


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    return x.astype(pw.float64 if stash_type == 11 else working(x.dtype), copy=False)


def _moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    return x.mean(axes, keepdims=True), pw.var(x, axis=axes, keepdims=True)


@table.add("LayerNormalization", results=3, stash_type=FLOAT_OR_DOUBLE)
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> Any:
    wide, axis = _stashed(x, stash_type), as_axis("axis", axis, x.shape)
    result = standardize(wide, epsilon=epsilon, axis=axis) * scale
    result = converted(result if bias is None else result + bias, x.dtype)
    if outputs == 1:
        return result
    mean, variance = _moments(wide, tuple(range(axis, x.ndim)))
    stash = pw.float64 if stash_type == 11 else pw.float32
    return result, converted(mean, stash), converted((variance + epsilon) ** -0.5, stash)


@table.add("RMSNormalization SimplifiedLayerNormalization", stash_type=FLOAT_OR_DOUBLE)
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    rows = x.shape[as_axis("axis", axis, x.shape) :]
    found = pw.nn.functional.rms_norm(_stashed(x, stash_type), rows, eps=epsilon)
    return converted(found * scale, scale.dtype)


@table.add("BatchNormalization", since=7, results=3, spatial=(1,))
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Any:
    wide, used, running = widened(x), (mean, variance), []
    if training_mode:
        used = _moments(wide, (0, *range(2, x.ndim)))
        for old, new in zip((mean, variance), used, strict=True):
            running.append(converted(old * momentum + new.reshape(-1) * (1 - momentum), old.dtype))
    centre, variance, scale, bias = (along(widened(v), 1, x.ndim) for v in (*used, scale, bias))
    result = (wide - centre) * (scale / pw.sqrt(variance + epsilon)) + bias
    return converted(result, x.dtype), *running


@table.add("InstanceNormalization", since=6)
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Any:
    return pw.nn.functional.group_norm(x, x.shape[1], scale, bias, epsilon)


@table.add("GroupNormalization", since=21, stash_type=(1,))
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    return pw.nn.functional.group_norm(x, num_groups, scale, bias, epsilon)


@table.add("MeanVarianceNormalization")
def mean_variance_norm(x: Tensor, *, axes: Any = (0, 2, 3), epsilon: float = 1e-9) -> Any:
    mean, variance = _moments(widened(x), tuple(axes or range(x.ndim)))
    return converted((widened(x) - mean) / (pw.sqrt(variance) + epsilon), x.dtype)


@table.add("LpNormalization", p=(1, 2))
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Any:
    norm = (abs(widened(x)) ** p).sum(axis, keepdims=True) ** (1 / p)
    return converted(pw.where(norm == 0, 0, widened(x) / norm), x.dtype)


@table.add("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Any:
    return wrap(normalization.local_response(node(x), (size - 1) // 2, size, alpha, beta, bias))


@table.add(f"{OWN}Attention", measures=True)
def matched_attention(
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
        attend = pw.nn.functional.scaled_dot_product_attention
        result, shown = attend(a, b, c, bias, scale=scale, enable_gqa=True), q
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
    width = rotary_embedding_dim or heads.shape[-1]
    cos, sin = ((t if positions is None else t[positions])[:, None] for t in (cos, sin))
    cos, sin, turning = cos[..., : width // 2], sin[..., : width // 2], heads[..., :width]
    a, b = (turning[..., ::2], turning[..., 1::2]) if interleaved else pw.split(turning, 2, -1)
    turned = pw.stack([a * cos - b * sin, a * sin + b * cos], axis=-1 if interleaved else -2)
    result = pw.concat([turned.reshape(turning.shape), heads[..., width:]], axis=-1)
    return result if x.ndim == 4 else _joined(result)
