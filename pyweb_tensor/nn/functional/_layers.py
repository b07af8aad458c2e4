"""Dense layers, embeddings, convolutions and dropout."""

from math import prod
from typing import Any

from pyweb_tensor._src.autograd.cotangents import Scattered
from pyweb_tensor._src.graph.dtypes import defaults, int32
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.convolution import convolve
from pyweb_tensor._src.graph.functions.creation import constant, iota
from pyweb_tensor._src.graph.functions.elementwise import apply, binary, cast, where
from pyweb_tensor._src.graph.functions.gather import take_unchecked, within
from pyweb_tensor._src.graph.functions.products import contract
from pyweb_tensor._src.graph.functions.reductions import make_fold, sum_
from pyweb_tensor._src.graph.functions.scatter import accumulate_at
from pyweb_tensor._src.graph.functions.views import reshape
from pyweb_tensor._src.graph.node import VJP, Composite, Node
from pyweb_tensor._src.graph.notes import note_reader
from pyweb_tensor._src.graph.primitives.elementwise import ADD, EQUAL, MULTIPLY
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.symbolic import derive, is_symbolic
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor, as_tensor
from pyweb_tensor.nn.functional._operands import draw_like, floats, like

__all__ = [
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "dropout",
    "dropout1d",
    "dropout2d",
    "embedding",
    "linear",
    "one_hot",
]

# Dense layers.


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`, over the last axis."""
    x, w, b = floats("linear", input, weight, bias)
    if len(w.shape) not in (1, 2) or x.shape[-1:] != w.shape[-1:]:
        raise ShapeError(
            f"linear: input {x.shape} and weight {w.shape} do not match; expected "
            "(..., in_features) and (out_features, in_features)"
        )
    if b is not None and b.shape not in (w.shape[:-1], (1,), ()):
        raise ShapeError(f"linear: bias has shape {b.shape}, but the weight has {w.shape}")
    depth = x.shape[-1]
    outer = prod(x.shape[:-1]), prod(w.shape[:-1])
    arg = make_fold(outer, (depth,), ((depth, 0, 1), 0), ((0, depth, 1), 0))
    result = contract(x, w, arg, x.shape[:-1] + w.shape[:-1])
    return like(input, result if b is None else binary(ADD, result, b))


# From indices to vectors.

# Up to here it is quicker for every row of a table to look at every index, than to sort those.
MAX_COMPARISONS = 2**25


def _rule(result: Node, at: int) -> VJP:
    return _into_rows, result.srcs[1], result.arg


def _into_rows(g: Node, indices: Node, skipped: int | None) -> Scattered:
    rows = cast(indices, int32)
    rows = rows if skipped is None else where(binary(EQUAL, rows, skipped), -1, rows)
    return Scattered(_add_rows, rows, g)


def _add_rows(total: Node | None, rows: Node, g: Node, shape: Shape) -> Node:
    if shape[0] * g.size <= MAX_COMPARISONS:
        hits = binary(EQUAL, iota((shape[0], 1, 1)), reshape(rows, (rows.size, 1)))
        sums = sum_(where(hits, reshape(g, (rows.size, shape[1])), 0), 1, False)
        return binary(ADD, total, sums) if total else sums
    total = total or constant(0, g.dtype, shape, g.device)
    return accumulate_at(ADD, total, rows, reshape(g, rows.shape + shape[1:]), shape[1:])


EMBEDDING = Composite("embedding", lambda table, at, _: take_unchecked(table, at, 0), _rule)


def padding_row(padding_idx: int | None, count: int) -> int | None:
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueError(f"embedding: padding_idx {padding_idx} is not one of {count} rows")
    return None if padding_idx is None else padding_idx % count


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the indices. The row at `padding_idx` gets no gradient."""
    table = node(weight)
    if len(table.shape) != 2:
        raise ShapeError(f"embedding: the weight has to be a matrix, got shape {table.shape}")
    count, width = table.shape
    indices = within("embedding", node(input), count, IndexError)
    shape, skipped = (*indices.shape, width), padding_row(padding_idx, count)
    rows = apply(EMBEDDING, (table, indices), shape, table.dtype, skipped)
    return like(input, note_reader(rows, table))


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """A new last axis, 1 at each index and 0 elsewhere. Without `num_classes`, it has to read."""
    if num_classes == -1:
        num_classes = int(Tensor.max(as_tensor(tensor))) + 1
    indices = cast(within("one_hot", node(tensor), num_classes), int32)
    is_hot = binary(EQUAL, reshape(indices, (*indices.shape, 1)), iota((num_classes,)))
    return like(tensor, cast(is_hot, defaults.integer))


# Convolutions. As in PyTorch, the window is not flipped, and the batch axis may be left out.


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`(batch, channels, length)` with a weight of `(out_channels, channels / groups, window)`."""
    x, w, b = floats("conv1d", input, weight, bias)
    return like(input, convolve(1, x, w, b, stride, padding, dilation, groups))


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`pw.conv2d`, for tensors of one float dtype."""
    x, w, b = floats("conv2d", input, weight, bias)
    return like(input, convolve(2, x, w, b, stride, padding, dilation, groups))


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """The gradient of `conv2d`, with a weight of `(channels, out_channels / groups, *window)`."""
    x, w, b = floats("conv_transpose2d", input, weight, bias)
    return like(input, convolve(2, x, w, b, stride, padding, dilation, groups, output_padding or 0))


# Dropout.


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p has to be between 0 and 1, got {p}")


def survivor_scale(p: float) -> float:
    check_probability(p)
    return 1 / (1 - p) if p < 1 else 0.0


def _dropped(x: Tensor, shape: Shape, p: float, training: bool, inplace: bool) -> Tensor:
    if not is_symbolic(p):
        check_probability(p)
        training = training and p != 0
    if not training:
        return x
    (values,) = floats("dropout", x)
    is_kept = node(draw_like(x, "uniform", shape) >= p)
    scale = derive(survivor_scale, p)
    result = like(x, binary(MULTIPLY, where(is_kept, values, 0), scale))
    if inplace:
        x[...] = result
    return x if inplace else result


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the rest to keep the mean."""
    x = as_any_tensor(input)
    return _dropped(x, x.shape, p, training, inplace)


def dropout1d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of `(batch, channels, length)`, with or without the batch."""
    x = as_any_tensor(input)
    if x.ndim not in (2, 3):
        raise ShapeError(f"dropout1d: expected (batch, channels, length), got {x.shape}")
    return _dropped(x, (*x.shape[:-1], 1), p, training, inplace)


def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of `(batch, channels, height, width)`."""
    x = as_any_tensor(input)
    if x.ndim < 2:
        raise ShapeError(f"dropout2d: expected (batch, channels, height, width), got {x.shape}")
    return _dropped(x, x.shape[:2] + (1,) * (x.ndim - 2), p, training, inplace)
