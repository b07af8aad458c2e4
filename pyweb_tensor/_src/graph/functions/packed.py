"""Matrices of quantized weights, which stay packed: their products, and their rows.

`_values` is the one definition of what the bits mean.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

from pyweb_tensor._src.graph.dtypes import DType, float32, int32, uint32
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import take_unchecked
from pyweb_tensor._src.graph.functions.products import plain_matmul
from pyweb_tensor._src.graph.functions.reductions import reduce_axes
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import (
    concatenate,
    pad_with_zeros,
    permuted,
    reshape,
    view_of,
)
from pyweb_tensor._src.graph.node import Composite, Node, apply, cast, constant
from pyweb_tensor._src.graph.primitives import VJP
from pyweb_tensor._src.graph.primitives.elementwise import KEPT, RIGHT_SHIFT
from pyweb_tensor._src.graph.primitives.reductions import SUM
from pyweb_tensor._src.graph.primitives.routines import Routine, refuse
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View

# A weight is `(code - zero) * scale * subscale - minimum * subminimum`.
PARTS = ("codes", "high", "scales", "subscales", "zeros", "minima", "subminima")
RUN = 16  # The columns that a kernel unpacks at a time.
MAX_ARRAYS = 6  # That every GPU can bind, beside the inputs and the result.
FEW_ROWS = 2  # Up to so many inputs, each unpacks the weights for itself.
BAND = 2**22  # For more, the definition unpacks so many weights at a time.


class Packing(NamedTuple):
    """The layout of a matrix. Each of its arrays has a row for each row of the matrix.

    `codes` has the 8 bits of each code, or else the low 4, and `high` has any others. Both are
    unsigned integers, filled from the lowest bit up. Each other array has a number for each block
    of columns.
    """

    bits: int
    columns: int
    padded: int  # The columns that the arrays have.
    parts: tuple[str, ...]  # The names of the arrays, in the order of `PARTS`.

    @property
    def zero(self) -> int:
        """The code that stands for no multiple of the scale, unless there are `zeros`."""
        return 0 if "minima" in self.parts else 1 << self.bits - 1

    def field_bits(self, part: str) -> int:
        low = 8 if self.bits == 8 else 4
        return low if part == "codes" else self.bits - low

    def blocks(self, arrays: Sequence[Node]) -> list[int]:
        """How many columns share an element of each array."""
        return [self.padded // prod(x.shape[1:]) for x in arrays]


def _values(arrays: Sequence[Node], packing: Packing) -> Node:
    """The weights in float32. The columns take several axes, so that strides reach every array."""
    rows, blocks = arrays[0].shape[0], packing.blocks(arrays)
    steps = sorted({packing.padded, *blocks, 1}, reverse=True)
    shape = (rows, *(outer // inner for outer, inner in pairwise(steps)))
    found = {}
    for part, array, block in zip(packing.parts, arrays, blocks, strict=True):
        strides = (packing.padded // block, *(step // block for step in steps[1:]))
        value = view_of(array, View(shape, strides))
        if part in ("codes", "high"):
            bits = packing.field_bits(part)
            places = (0, *(step * bits * (step < block) for step in steps[1:]))
            shifts = cast(view_of(iota((block * bits,)), View(shape, places)), uint32)
            value = cast(cast(value, uint32).apply(RIGHT_SHIFT, shifts) & 2**bits - 1, int32)
        found[part] = value
    codes = found.pop("codes")
    codes = cast(codes + found.pop("high") * 16 if "high" in found else codes, float32)
    numbers = {part: cast(value, float32) for part, value in found.items()}

    def times(first: str, second: str) -> Node:
        return numbers[first] * numbers[second] if second in numbers else numbers[first]

    values = (codes - numbers.get("zeros", packing.zero)) * times("scales", "subscales")
    return values - times("minima", "subminima") if "minima" in numbers else values


def _matrix(arrays: Sequence[Node], packing: Packing) -> Node:
    values = reshape(_values(arrays, packing).apply(KEPT), (arrays[0].shape[0], packing.padded))
    return span(values, 1, 0, packing.columns)


def _bands(arrays: Sequence[Node], packing: Packing) -> Iterator[tuple[int, int, list[Node]]]:
    rows, step = arrays[0].shape[0], max(BAND // packing.padded // RUN, 1) * RUN
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        yield start, stop, [span(array, 0, start, stop) for array in arrays]


def _padded(x: Node, packing: Packing) -> Node:
    return pad_with_zeros(x, [*[(0, 0)] * (len(x.shape) - 1), (0, packing.padded - x.shape[-1])])


def _multiplied(x: Node, *rest: Any) -> Node:
    *arrays, (packing, dtype) = rest
    count = prod(x.shape[:-1])
    inputs, products = reshape(cast(x, float32), (count, packing.columns)), []
    for _, _, band in _bands(arrays, packing):
        if count <= FEW_ROWS:
            values = _values(band, packing)
            terms = reshape(_padded(inputs, packing), (count, 1, *values.shape[1:])) * values
            sums = reduce_axes(SUM, terms, tuple(range(2, len(terms.shape))))
            products.append(reshape(sums, terms.shape[:2]))
        else:
            products.append(plain_matmul(inputs, permuted(_matrix(band, packing), (1, 0))))
    joined = concatenate("linear", [cast(product, dtype) for product in products], 1)
    return reshape(joined, (*x.shape[:-1], arrays[0].shape[0]))


def _multiplied_back(g: Node, *rest: Any) -> Node:
    *arrays, (packing, dtype) = rest
    outputs = reshape(cast(g, float32), (prod(g.shape[:-1]), g.shape[-1]))
    total = constant(0, float32)
    for start, stop, band in _bands(arrays, packing):
        total = (total + plain_matmul(span(outputs, 1, start, stop), _matrix(band, packing))).apply(
            KEPT
        )
    return reshape(cast(total, dtype), (*g.shape[:-1], packing.columns))


# (inputs, *arrays), with the padded columns. arg: the packing.
MULTIPLY_PACKED = Routine("packed product", "packed", refuse)


def _in_one_routine(x: Node, *rest: Any) -> Node | None:
    *arrays, (packing, dtype) = rest
    blocks = dict(zip(packing.parts, packing.blocks(arrays), strict=True))
    shared = [block for part, block in blocks.items() if part not in ("codes", "high")]
    if len(arrays) > MAX_ARRAYS or any(block % RUN for block in shared):
        return None
    shape = (*x.shape[:-1], arrays[0].shape[0])
    return cast(
        apply(MULTIPLY_PACKED, (_padded(x, packing), *arrays), shape, float32, packing), dtype
    )


def _rule(node: Node, _: int) -> VJP:
    x, *arrays = node.srcs
    other = PRODUCT_BACK if node.op is PRODUCT else PRODUCT
    return _by_input, other, x.shape, (node.arg[0], x.dtype), *arrays


def _by_input(
    g: Node, op: Composite, shape: Shape, arg: tuple[Packing, DType], *arrays: Node
) -> Node:
    return apply(op, (g, *arrays), shape, arg[1], arg)


# (inputs, *arrays). arg: the packing, and the result's dtype. Each is the other's gradient.
PRODUCT = Composite("packed product", _multiplied, _rule, _in_one_routine)
PRODUCT_BACK = Composite("packed product back", _multiplied_back, _rule)


def packed_product(x: Node, arrays: Sequence[Node], packing: Packing, dtype: DType) -> Node:
    """`x @ weights.T`, summed in float32. No gradient reaches the arrays."""
    shape = (*x.shape[:-1], arrays[0].shape[0])
    return apply(PRODUCT, (x, *arrays), shape, dtype, (packing, dtype))


def _looked_up(indices: Node, *rest: Any) -> Node:
    *arrays, packing = rest
    flat = reshape(indices, (indices.size,))
    rows = _matrix([take_unchecked(array, flat, 0) for array in arrays], packing)
    return reshape(rows, (*indices.shape, packing.columns))


ROWS = Composite("packed rows", _looked_up)


def packed_rows(indices: Node, arrays: Sequence[Node], packing: Packing) -> Node:
    """The rows at indices that are in range, in float32."""
    return apply(ROWS, (indices, *arrays), (*indices.shape, packing.columns), float32, packing)
