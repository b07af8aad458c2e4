"""Matrix products of groups of different sizes, as in a mixture of experts."""

from itertools import pairwise

from pyweb_tensor._src.graph.dtypes import as_dtype, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.products import matmul
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import concatenate, pad_with_zeros, reshape, stack
from pyweb_tensor._src.graph.node import Node, cast
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn.functional._operands import floats, like


def _groups(x: Node, axis: int, bounds: list[int]) -> list[Node]:
    """The matrices of a stack, or the parts of one matrix along an axis."""
    if len(x.shape) == 3:
        count, fits = x.shape[0], x.shape[0] == len(bounds) - 1
        parts = [reshape(span(x, 0, at, at + 1), x.shape[1:]) for at in range(count)]
    else:
        fits = bounds == sorted(bounds) and bounds[-1] <= x.shape[axis]
        parts = [span(x, axis, *ends) for ends in pairwise(bounds) if fits]
    if not fits or not parts:
        raise ShapeError(f"grouped_mm: offs {bounds[1:]} do not mark the groups of {x.shape}")
    return parts


def _products(a: Node, b: Node, bounds: list[int]) -> Node:
    if len(a.shape) == len(b.shape):
        pairs = _groups(a, 1, bounds), _groups(b, 0, bounds)
        return stack([*map(matmul, *pairs)], 0, backlog.settle)
    axis = int(len(a.shape) == 3)
    parts = [*map(matmul, _groups(a, 0, bounds), _groups(b, 1, bounds))]
    widths = [(0, 0), (0, 0)]
    widths[axis] = 0, (a, b)[axis].shape[axis] - bounds[-1]
    return pad_with_zeros(concatenate("grouped_mm", parts, axis, backlog.settle), widths)


def grouped_mm(
    mat_a: ArrayLike,
    mat_b: ArrayLike,
    *,
    offs: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    out_dtype: DTypeLike | None = None,
) -> Tensor:
    """The product of each group of `mat_a` with the same group of `mat_b`.

    Each operand is a stack of matrices, or one matrix whose groups end at `offs`, which is read.
    Beside a stack, `mat_a` is cut into rows and `mat_b` into columns, and the result is a matrix
    with zeros after the last group. Two matrices are cut along the axis that is summed.
    """
    a, b = floats("grouped_mm", mat_a, mat_b)
    ranks, ends = {len(a.shape), len(b.shape)}, None if offs is None else as_tensor(offs)
    if not ranks <= {2, 3} or (ends is None) != (ranks == {3}) or a.shape[-1] != b.shape[-2]:
        raise ShapeError(
            f"grouped_mm: got {a.shape} and {b.shape}; expected matrices or stacks of them that "
            "can be multiplied, and offs unless both are stacks"
        )
    dtype = a.dtype if out_dtype is None else as_dtype(out_dtype)
    if dtype is not a.dtype:
        a, b = cast(a, working(a.dtype)), cast(b, working(a.dtype))
    result = matmul(a, b) if ends is None else _products(a, b, [0, *ends.tolist()])
    return like(mat_a, cast(result if bias is None else result + node(bias), dtype))
