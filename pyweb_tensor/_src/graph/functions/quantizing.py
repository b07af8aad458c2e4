"""Rounding floats to the codes and scales of a packed matrix: see `packed.py`."""

from math import prod

from pyweb_tensor._src.graph.dtypes import float16, float32, int32, uint32
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import reduce_axes
from pyweb_tensor._src.graph.functions.views import pad_with_zeros, reshape
from pyweb_tensor._src.graph.node import Node, cast, where
from pyweb_tensor._src.graph.primitives.elementwise import KEPT, LEFT_SHIFT, RIGHT_SHIFT, RINT
from pyweb_tensor._src.graph.primitives.reductions import MAX, MIN, SUM
from pyweb_tensor._src.graph.sizes import round_up

BITS = {"q4": 4, "q5": 5, "q6": 6, "q8": 8}
BLOCK = 32  # The columns that share a scale.
TRIALS, TRIAL_STEP = 9, 0.25  # The codes that a block's extreme is tried at, around the lowest.


def _levels(ratios: Node, bits: int) -> Node:
    return clip(ratios.apply(RINT), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _ratio(a: Node, b: Node) -> Node:
    return where(b.equals(0), 0, a / b)


@composite(1)
def _scales(matrix: Node, bits: int) -> Node:
    """Each trial rounds a block and fits a scale by least squares. The least error wins.

    A scale is negative if that puts the block's extreme on the side that has one more code.
    """
    blocks = reshape(cast(matrix, float32), (matrix.size // BLOCK, 1, BLOCK))
    low, high = reduce_axes(MIN, blocks, (2,)), reduce_axes(MAX, blocks, (2,))
    extreme = where(high > -low, high, low).apply(KEPT)
    unit = _ratio(blocks, extreme).apply(KEPT)
    trials = (cast(iota((TRIALS, 1)), float32) - TRIALS // 2) * TRIAL_STEP - 2 ** (bits - 1)
    levels, importance = _levels(unit * trials, bits), abs(unit)
    along = reduce_axes(SUM, importance * levels * unit, (2,))
    fitted = _ratio(along, reduce_axes(SUM, importance * levels * levels, (2,))).apply(KEPT)
    explained = (fitted * along).apply(KEPT)
    is_best = explained.equals(reduce_axes(MAX, explained, (1,)))
    best = reduce_axes(MIN, where(is_best, fitted, 0), (1,))
    return reshape(cast(best * extreme, float16), (matrix.shape[0], matrix.shape[1] // BLOCK))


@composite(2)
def _fields(matrix: Node, scales: Node, bits: int, first: int, count: int) -> Node:
    """So many bits of each code from the `first` on, in words."""
    each = 32 // count
    blocks = reshape(cast(matrix, float32), (scales.size, BLOCK // each, each))
    levels = _levels(_ratio(blocks, reshape(cast(scales, float32), (scales.size, 1, 1))), bits)
    codes = cast(cast(levels, int32) + 2 ** (bits - 1), uint32)
    fields = codes.apply(RIGHT_SHIFT, first) & 2**count - 1
    words = reduce_axes(SUM, fields.apply(LEFT_SHIFT, cast(iota((each,)) * count, uint32)), (2,))
    return reshape(words, (matrix.shape[0], prod(matrix.shape[1:]) // each))


def quantized(matrix: Node, bits: int) -> dict[str, Node]:
    """The arrays by name. A weight that is not finite makes its block's scale so."""
    columns = matrix.shape[1]
    matrix = pad_with_zeros(matrix, [(0, 0), (0, round_up(columns, BLOCK) - columns)])
    scales, low = _scales(matrix, bits), 8 if bits == 8 else 4
    parts = {"codes": _fields(matrix, scales, bits, 0, low), "scales": scales}
    if bits > low:
        parts["high"] = _fields(matrix, scales, bits, low, bits - low)
    return parts
