"""Dense layers, embeddings, convolutions and dropout."""

from math import prod, sqrt
from operator import index
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.autograd.cotangents import Scattered
from pyweb_tensor._src.autograd.pointwise import Pointwise
from pyweb_tensor._src.graph.dtypes import int32, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.convolution import convolve
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import take_unchecked, within
from pyweb_tensor._src.graph.functions.products import contract, matmul
from pyweb_tensor._src.graph.functions.reductions import reduction_space, sum_
from pyweb_tensor._src.graph.functions.scatter import accumulate_at, scatter
from pyweb_tensor._src.graph.functions.views import permuted, reshape
from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, cast, constant, where
from pyweb_tensor._src.graph.notes import note_reader
from pyweb_tensor._src.graph.primitives import VJP, elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.symbolic import derive, is_symbolic
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor, as_tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, ShapeLike
from pyweb_tensor.nn.functional._operands import (
    NUMBERS,
    draw_like,
    floats,
    integers_like,
    like,
    reordered,
    stored,
)


def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Tensor:
    """`input @ weight.T + bias`, over the last axis."""
    x, w, b = floats("linear", input, weight, bias, kinds=NUMBERS)
    if len(w.shape) not in (1, 2) or x.shape[-1:] != w.shape[-1:]:
        raise ShapeError(
            f"linear: input {x.shape} and weight {w.shape} do not match; expected "
            "(..., in_features) and (out_features, in_features)"
        )
    shape = x.shape[:-1] + w.shape[:-1]
    if b is not None and b.shape != w.shape[:-1]:
        sizes = zip(reversed(b.shape), reversed(shape), strict=False)
        if len(b.shape) > len(shape) or any(size not in (1, room) for size, room in sizes):
            raise ShapeError(f"linear: bias has shape {b.shape}, but the weight has {w.shape}")
    depth = x.shape[-1]
    outer = prod(x.shape[:-1]), prod(w.shape[:-1])
    arg = reduction_space(outer, (depth,), ((depth, 0, 1), 0), ((0, depth, 1), 0))
    result = contract(x, w, arg, shape)
    return like(input, result if b is None else binary(ops.ADD, result, b))


def bilinear(
    input1: ArrayLike, input2: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None
) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`, over the last axes."""
    x, y, w, b = floats("bilinear", input1, input2, weight, bias, kinds=NUMBERS)
    fits = len(w.shape) == 3 and w.shape[1:] == x.shape[-1:] + y.shape[-1:]
    if not fits or x.shape[:-1] != y.shape[:-1] or (b and b.shape != w.shape[:1]):
        raise ShapeError(
            f"bilinear: got inputs {x.shape} and {y.shape}, weight {w.shape} and bias "
            f"{b and b.shape}; expected (..., in1), (..., in2), (out, in1, in2) and (out,)"
        )
    lead, wide, (outputs, first, second) = x.shape[:-1], working(x.dtype), w.shape
    rows = reshape(cast(x, wide), (prod(lead), first))
    halfway = reordered(matmul(rows, cast(w, wide)), (outputs, prod(lead), second), (1, 0, 2))
    result = sum_(halfway * reshape(y, (prod(lead), 1, second)), 2, False)
    return like(input1, cast(reshape(result + b if b else result, (*lead, outputs)), x.dtype))


# Up to here it is quicker for every row of a table to look at every index, than to sort those.
MAX_COMPARISONS = 2**25


def _lookup_rule(result: Node, at: int) -> VJP:
    return _into_rows, result.srcs[1], result.arg


def _into_rows(g: Node, indices: Node, skipped: int | None) -> Scattered:
    rows = cast(indices, int32)
    rows = rows if skipped is None else where(binary(ops.EQUAL, rows, skipped), -1, rows)
    return Scattered(_add_rows, rows, g)


def _add_rows(total: Node | None, rows: Node, g: Node, shape: Shape) -> Node:
    if shape[0] * g.size <= MAX_COMPARISONS:
        hits = binary(ops.EQUAL, iota((shape[0], 1, 1)), reshape(rows, (rows.size, 1)))
        sums = sum_(where(hits, reshape(g, (rows.size, shape[1])), 0), 1, False)
        return binary(ops.ADD, total, sums) if total else sums
    total = total or constant(0, g.dtype, shape, g.device)
    return accumulate_at(ops.ADD, total, rows, reshape(g, rows.shape + shape[1:]), shape[1:])


EMBEDDING = Composite("embedding", lambda table, at, _: take_unchecked(table, at, 0), _lookup_rule)


def padding_row(padding_idx: int | None, count: int) -> int | None:
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueError(f"embedding: padding_idx {padding_idx} is not one of {count} rows")
    return None if padding_idx is None else padding_idx % count


def _limit_rows(weight: Any, indices: Node, max_norm: float, norm_type: float) -> None:
    """Scale down, in place, those of these rows whose norm is above `max_norm`."""
    with tracking(False):
        table = node(weight)
        rows = cast(take_unchecked(table, indices, 0), working(table.dtype))
        norms = node(pw.linalg.vector_norm(wrap(rows), axis=-1, keepdims=True, ord=norm_type))
        rows = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
        stored(weight, scatter(table, cast(indices, int32), rows, row=table.shape[1:]), True)


_SHARED = Pointwise("shared gradient", lambda x, count: x, lambda g, x, count: g / count)


def embedding(
    input: ArrayLike,
    weight: ArrayLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` at the indices. A negative index raises `IndexError`.

    Args:
        input: The indices.
        weight: A matrix with a row for each index.
        padding_idx: The row that gets no gradient.
        max_norm: Rows that are read and have a larger norm are first scaled down, in `weight`.
        norm_type: The order of that norm.
        scale_grad_by_freq: Divide each row's gradient by how often the row is read.
        sparse: Changes nothing: the gradient is a dense tensor.
    """
    table = node(weight)
    if len(table.shape) != 2:
        raise ShapeError(f"embedding: the weight has to be a matrix, got shape {table.shape}")
    count, width = table.shape
    indices = within("embedding", node(input), count, IndexError)
    shape, skipped = (*indices.shape, width), padding_row(padding_idx, count)
    if max_norm is not None:
        _limit_rows(weight, indices, max_norm, norm_type)
        table = node(weight)
    rows = note_reader(apply(EMBEDDING, (table, indices), shape, table.dtype, skipped), table)
    if scale_grad_by_freq and rows.tape:
        at = reshape(cast(indices, int32), (*indices.shape, 1))
        reads = accumulate_at(ops.ADD, constant(0, int32, (count,)), at, constant(1, int32))
        rows = _SHARED(rows, take_unchecked(reads, at, 0))
    return like(input, rows)


def one_hot(tensor: ArrayLike, num_classes: int = -1) -> Tensor:
    """A new last axis, 1 at each index and 0 elsewhere. Without `num_classes`, it has to read."""
    if (num_classes := index(num_classes)) == -1:
        num_classes = int(Tensor.max(as_tensor(tensor))) + 1
    indices = cast(within("one_hot", node(tensor), num_classes), int32)
    is_hot = binary(ops.EQUAL, reshape(indices, (*indices.shape, 1)), iota((num_classes,)))
    return integers_like(tensor, is_hot)


# Convolutions. As in PyTorch, the window is not flipped, and the batch axis may be left out.


def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike | str = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """`(batch, channels, length)` with a weight of `(out_channels, channels / groups, window)`."""
    x, w, b = floats("conv1d", input, weight, bias, kinds=NUMBERS)
    return like(input, convolve(1, x, w, b, stride, padding, dilation, groups))


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike | str = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """`pw.conv2d`, for tensors of one float dtype."""
    x, w, b = floats("conv2d", input, weight, bias, kinds=NUMBERS)
    return like(input, convolve(2, x, w, b, stride, padding, dilation, groups))


def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike | str = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d` for volumes, `(batch, channels, depth, height, width)`."""
    x, w, b = floats("conv3d", input, weight, bias, kinds=NUMBERS)
    return like(input, convolve(3, x, w, b, stride, padding, dilation, groups))


def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    """The gradient of `conv1d`, with a weight of `(channels, out_channels / groups, *window)`."""
    x, w, b = floats("conv_transpose1d", input, weight, bias, kinds=NUMBERS)
    return like(input, convolve(1, x, w, b, stride, padding, dilation, groups, output_padding or 0))


def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    """The gradient of `conv2d`, with a weight of `(channels, out_channels / groups, *window)`."""
    x, w, b = floats("conv_transpose2d", input, weight, bias, kinds=NUMBERS)
    return like(input, convolve(2, x, w, b, stride, padding, dilation, groups, output_padding or 0))


def conv_transpose3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    """The gradient of `conv3d`, with a weight of `(channels, out_channels / groups, *window)`."""
    x, w, b = floats("conv_transpose3d", input, weight, bias, kinds=NUMBERS)
    return like(input, convolve(3, x, w, b, stride, padding, dilation, groups, output_padding or 0))


def conv_tbc(input: ArrayLike, weight: ArrayLike, bias: ArrayLike, pad: int = 0) -> Tensor:
    """`conv1d` of `(time, batch, channels)`, with a weight of `(window, channels, filters)`."""
    x, w, b = floats("conv_tbc", input, weight, bias)
    if len(x.shape) != 3 or len(w.shape) != 3:
        raise ShapeError(f"conv_tbc: input {x.shape} and weight {w.shape} need 3 axes each")
    result = convolve(1, permuted(x, (1, 2, 0)), permuted(w, (2, 1, 0)), b, 1, pad, 1, 1)
    return like(input, permuted(result, (2, 0, 1)))


# Dropout.


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p has to be between 0 and 1, got {p}")


def survivor_scale(p: float) -> float:
    check_probability(p)
    return 1 / (1 - p) if p < 1 else 0.0


SELU_FLOOR = -1.7580993408473766  # What `selu` tends to, far below zero.


def _alpha_scale(p: float) -> float:
    """What restores a variance of 1, once a share `p` of the values are `SELU_FLOOR`."""
    return sqrt(survivor_scale(p) / (1 + p * SELU_FLOOR**2))


def _dropped(
    x: Tensor, shape: Shape | None, p: float, training: bool, inplace: bool, is_alpha: bool = False
) -> Tensor:
    if not is_symbolic(p):
        check_probability(p)
        training = training and p != 0
    if not training:
        return x
    (values,) = floats("dropout", x)
    is_kept = node(draw_like(x, "uniform", shape) >= p)
    if is_alpha:
        centred = where(is_kept, cast(values, working(values.dtype)), SELU_FLOOR) - p * SELU_FLOOR
        result = centred * derive(_alpha_scale, p)
    else:
        result = binary(ops.MULTIPLY, where(is_kept, values, 0), derive(survivor_scale, p))
    return stored(x, cast(result, values.dtype), inplace)


def _by_channel(name: str, x: Tensor, axes: int = 2) -> Shape:
    """The shape of a draw for each place along the first axes."""
    if x.ndim < axes:
        raise ShapeError(f"{name}: expected (batch, channels, ...), got {x.shape}")
    return (*x.shape[:axes], *[1] * (x.ndim - axes))


def dropout(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zero each element with probability `p`, and scale the rest to keep the mean."""
    x = as_any_tensor(input)
    return _dropped(x, None, p, training, inplace)


def dropout1d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of `(batch, channels, length)`, with or without the batch."""
    x = as_any_tensor(input)
    if x.ndim not in (2, 3):
        raise ShapeError(f"dropout1d: expected (batch, channels, length), got {x.shape}")
    return _dropped(x, (*x.shape[:-1], 1), p, training, inplace)


def dropout2d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of `(batch, channels, height, width)`."""
    x = as_any_tensor(input)
    return _dropped(x, _by_channel("dropout2d", x), p, training, inplace)


def dropout3d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of volumes, with or without the batch."""
    x = as_any_tensor(input)
    return _dropped(x, _by_channel("dropout3d", x, 2 if x.ndim == 5 else 1), p, training, inplace)


def alpha_dropout(
    input: ArrayLike, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """The dropout that goes with `selu`: it keeps a mean of 0 and a variance of 1."""
    x = as_any_tensor(input)
    return _dropped(x, None, p, training, inplace, True)


def feature_alpha_dropout(
    input: ArrayLike, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels of `(batch, channels, ...)`."""
    x = as_any_tensor(input)
    shape = _by_channel("feature_alpha_dropout", x) if training else ()
    return _dropped(x, shape, p, training, inplace, True)
