"""The products that `linalg` defines more strictly than the top level does, and chains of them."""

from collections.abc import Sequence
from math import prod
from typing import Any

from pyweb_tensor.api import manipulation, products
from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.shapes import as_axis
from pyweb_tensor.handle.dialects import keeps_dialect
from pyweb_tensor.handle.pairing import together
from pyweb_tensor.handle.tensor import Tensor, as_tensor, wrap
from pyweb_tensor.linalg.checks import LinAlgError


@keeps_dialect
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """Cross products of the vectors of 3 elements along an axis."""
    for shape in (as_tensor(x1).shape, as_tensor(x2).shape):
        if shape[as_axis("cross", axis, shape)] != 3:
            raise ShapeError(f"cross: axis {axis} of shape {shape} has to have 3 elements")
    return products.cross(x1, x2, axis=axis)


@keeps_dialect
def diagonal(x: Any, /, *, offset: int = 0) -> Tensor:
    """A view of each matrix's diagonal, `offset` places above the main one."""
    return manipulation.diagonal(x, offset, -2, -1)


@keeps_dialect
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """The sum along each matrix's diagonal, `offset` places above the main one."""
    return products.trace(x, offset, -2, -1, dtype)


@keeps_dialect
def outer(x1: Any, x2: Any, /) -> Tensor:
    """The matrix of every product of an element of one vector and an element of another."""
    shapes = as_tensor(x1).shape, as_tensor(x2).shape
    if any(len(shape) != 1 for shape in shapes):
        raise ShapeError(f"outer: needs two vectors, got shapes {shapes}; pw.outer flattens them")
    return products.outer(x1, x2)


@keeps_dialect
def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. Its ends may be vectors."""
    if len(arrays) < 2:
        raise ValueError(f"multi_dot: needs at least two tensors, got {len(arrays)}")
    if len(arrays) == 2:
        return products.dot(arrays[0], arrays[1], out)
    chain = list(map(wrap, together(arrays)))
    shapes, last = [x.shape for x in chain], len(chain) - 1
    for at, shape in enumerate(shapes):
        if len(shape) != 2 and (len(shape) != 1 or 0 < at < last):
            raise LinAlgError(f"multi_dot: tensor {at} has shape {shape}, and is not a matrix")
    sides = [prod(shapes[0][:-1]), *(shape[0] for shape in shapes[1:]), prod(shapes[-1][1:])]

    # For each run of the chain: the least cost of its product, and where that splits it.
    best = {(at, at + 1): (0, at) for at in range(len(chain))}
    for length in range(2, len(chain) + 1):
        for start in range(len(chain) - length + 1):
            stop = start + length
            area = sides[start] * sides[stop]
            best[start, stop] = min(
                (best[start, cut][0] + best[cut, stop][0] + area * sides[cut], cut)
                for cut in range(start + 1, stop)
            )
    return _multiply(chain, best, 0, len(chain), out)


def _multiply(
    chain: list[Tensor],
    best: dict[tuple[int, int], tuple[int, int]],
    start: int,
    stop: int,
    out: Any,
) -> Tensor:
    if stop == start + 1:
        return chain[start]
    _, cut = best[start, stop]
    left, right = _multiply(chain, best, start, cut, None), _multiply(chain, best, cut, stop, None)
    return products.matmul(left, right, out)
