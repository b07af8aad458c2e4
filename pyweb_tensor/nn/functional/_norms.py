"""Normalization. Half types work in float32, and may have weights of that."""

from math import prod
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import reductions
from pyweb_tensor._src.graph.functions.normalization import local_response, moments, standardize
from pyweb_tensor._src.graph.functions.views import reshape, untracked
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, cast, constant, named
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, as_ints
from pyweb_tensor._src.graph.symbolic import is_symbolic
from pyweb_tensor._src.tensor.handle import layout_of, node, write
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn.functional._batch_norm import by_own_statistics
from pyweb_tensor.nn.functional._operands import floats, like, stored


def _operands(name: str, input: Any, *others: Any) -> list[Any]:
    """The input's node, and those of weights and statistics in its dtype or the working one."""
    x = node(input)
    nodes = [None if other is None else node(other) for other in others]
    for other in nodes:
        if other and other.dtype is not x.dtype and other.dtype is not working(x.dtype):
            floats(name, input, *others)
    return [x, *nodes] if x.dtype.kind == "f" else floats(name, input)


def _check_shapes(name: str, others: list[Any], expected: Shape) -> None:
    for other in others:
        if other and other.shape != expected:
            raise ShapeError(
                f"{name}: the input needs weights and statistics of shape {expected}, "
                f"got {other.shape}"
            )


def _laid(name: str, x: Node, others: list[Any], expected: Shape, shape: Shape) -> list[Any]:
    """Weights and the like, checked, in the dtype of `x`, and ready to broadcast."""
    _check_shapes(name, others, expected)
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
    given, *others = _operands(name, input, weight, bias)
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
    if is_centred:
        named(result, "NativeLayerNormBackward0")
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
    given, *others = _operands("group_norm", input, weight, bias)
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
    given, *others = _operands("batch_norm", input, weight, bias, running_mean, running_var)
    x = cast(given, working(given.dtype))
    count = prod(x.shape[:1] + x.shape[2:])
    if len(x.shape) < 2 or (training and count == 1):
        raise ShapeError(
            f"batch_norm: expected (batch, channels, ...), with more than 1 value per channel when "
            f"training, got {x.shape}; for a single sample, call .eval() first"
        )
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("batch_norm: needs both running statistics, or in training neither")
    channels = x.shape[1:2]
    if not (training and x.size):
        laid = _laid("batch_norm", x, others, channels, channels + (1,) * len(x.shape[2:]))
        statistics = map(untracked, laid[2:]) if laid[2] else [constant(1, x.dtype)] * 2
        return like(input, cast(_scaled(x, laid[0], laid[1], *statistics, (), eps), given.dtype))
    _check_shapes("batch_norm", others, channels)
    w, b = [other and cast(other, x.dtype) for other in others[:2]]
    result, mean, variance = by_own_statistics(x, w, b, eps)
    if running_mean is not None and running_var is not None:
        _follow(running_mean, mean, momentum)
        _follow(running_var, variance, momentum, count / (count - 1))
    return like(input, cast(named(result, "NativeBatchNormBackward0"), given.dtype))


def _moved(old: Node, latest: Node, share: Node, correction: Node, _: None) -> Node:
    new = reshape(latest, old.shape) * correction
    return cast(cast(old, latest.dtype) * (1 - share) + new * share, old.dtype)


_MOVED = Composite("running statistic", _moved)


def _follow(running: Tensor, latest: Node, momentum: Any, correction: float = 1) -> None:
    """Move a running statistic towards the latest one times `correction`, in place."""
    with tracking(False):
        old, dtype = node(running), latest.dtype
        share = cast(node(momentum) if isinstance(momentum, Tensor) else momentum, dtype)
        srcs = old, latest, share, constant(correction, dtype)
        write(running, layout_of(running), apply(_MOVED, srcs, old.shape, old.dtype))


def instance_norm(
    input: ArrayLike,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    use_input_stats: bool = True,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of each sample of `(batch, channels, ...)`, then scale and shift.

    With `use_input_stats`, the running statistics move in place towards the samples' mean ones.
    """
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    given, *others = _operands("instance_norm", input, weight, bias, running_mean, running_var)
    x, count = cast(given, working(given.dtype)), prod(given.shape[2:])
    if count == 1:
        raise ShapeError(
            "instance_norm: expected (batch, channels, ...), with more than 1 value in a channel, "
            f"got {x.shape}"
        )
    channels, axes = x.shape[1:2], tuple(range(2, len(x.shape)))
    w, b, _, _ = _laid("instance_norm", x, others, channels, channels + (1,) * len(axes))
    centre, variance = _moments(x, axes)
    if running_mean is not None and x.size:
        _follow(running_mean, reductions.mean(centre, 0, False), momentum)
    if running_var is not None and x.size:
        _follow(running_var, reductions.mean(variance, 0, False), momentum, count / (count - 1))
    return like(input, cast(_scaled(x, w, b, centre, variance, axes, eps), given.dtype))


def local_response_norm(
    input: ArrayLike, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide by `(k + alpha * m) ** beta`, where `m` is the mean square of `size` near channels."""
    (x,) = floats("local_response_norm", input)
    if len(x.shape) < 3 or size < 1:
        raise ShapeError(
            "local_response_norm: expected (batch, channels, length, ...) and a size from 1 up, "
            f"got {x.shape} and {size}"
        )
    return like(input, local_response(x, size // 2, size, alpha, beta, k))


def normalize(
    input: ArrayLike, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divide by the `p`-norm along `dim`, or by `eps` where that is larger."""
    (x,) = floats("normalize", input)
    wide = wrap(cast(x, working(x.dtype)))
    dim = (tuple(dim) if isinstance(dim, list) else dim) if x.shape else None
    if p == 2 and eps > 1e-18:  # Fewer kernels, while the square of `eps` fits float32.
        norm = (wide * wide).sum(dim, keepdims=True).maximum(eps * eps).sqrt()
    else:
        norm = pw.linalg.vector_norm(wide, axis=dim, keepdims=True, ord=p).maximum(eps)
    return stored(input if out is None else out, cast(node(wide / norm), x.dtype), out is not None)
