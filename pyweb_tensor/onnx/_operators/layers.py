"""Matrix products and norms."""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import working
from pyweb_tensor._src.graph.functions import normalization
from pyweb_tensor._src.graph.functions.creation import constant
from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._graph.operator import OWN, Operator, Table, along, converted, widened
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
    centre, spread, scale, bias = (along(widened(v), 1, x.ndim) for v in (*used, scale, bias))
    return converted(
        (wide - centre) * (scale / pw.sqrt(spread + epsilon)) + bias, x.dtype
    ), *running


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
def response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Any:
    widths = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    squares = pw.pad(widened(x) ** 2, widths)
    total: Any = sum(squares[:, at : at + x.shape[1]] for at in range(size))
    return converted(widened(x) / (bias + alpha / size * total) ** beta, x.dtype)
