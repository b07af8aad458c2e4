"""Dense layers, normalization, and the attention that a graph spells out."""

from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import working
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


@table.add("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Any:
    def operand(x: Tensor, is_transposed: int, has_batch_inside: int) -> Tensor:
        x = pw.moveaxis(x, 0, -2) if has_batch_inside else x
        return x.mT if is_transposed and x.ndim > 1 else x

    product = operand(a, transA, transBatchA) @ operand(b, transB, transBatchB)
    return product if alpha == 1 else product * alpha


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


def _with_skip(x: Tensor, skip: Tensor, bias: Any) -> Tensor:
    total: Tensor = widened(x) + widened(skip)
    return total if bias is None else total + widened(bias)


@table.add("com.microsoft.SkipLayerNormalization", results=4)
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Any = None,
    bias: Any = None,
    *,
    epsilon: float = 1e-12,
) -> Any:
    total = _with_skip(x, skip, bias)
    result, mean, inverse = layer_norm(total, scale, shift, epsilon=epsilon, outputs=3)
    return converted(result, x.dtype), mean, inverse, converted(total, x.dtype)


@table.add("com.microsoft.SkipSimplifiedLayerNormalization", results=4)
def skip_rms_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Any = None, *, epsilon: float = 1e-12
) -> Any:
    total = _with_skip(x, skip, bias)
    inverse = converted(((total * total).mean(-1, keepdims=True) + epsilon) ** -0.5, pw.float32)
    result = rms_norm(total, scale, epsilon=epsilon)
    return result, pw.zeros_like(inverse), inverse, converted(total, x.dtype)


@table.add("com.microsoft.EmbedLayerNormalization", results=3)
def embed_layer_norm(
    ids: Tensor,
    segment_ids: Any = None,
    words: Any = None,
    positions: Any = None,
    segments: Any = None,
    scale: Any = None,
    shift: Any = None,
    mask: Any = None,
    position_ids: Any = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # It only says whether the second result is used.
) -> Any:
    position_ids = np.arange(ids.shape[1]) if position_ids is None else position_ids
    total = widened(words[ids]) + widened(positions[position_ids])
    if segment_ids is not None:
        total = total + widened(segments[segment_ids])
    result = layer_norm(total, scale, shift, epsilon=epsilon, outputs=1)
    lengths = pw.zeros(len(ids), pw.int32) if mask is None else (mask == 1).sum(1, dtype=pw.int32)
    return converted(result, words.dtype), lengths, converted(total, words.dtype)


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
