"""Filters that pick one of the neighbours, and the grey morphology that is made of them."""

# ruff: noqa: B905 (a kernel's `zip` has no `strict`)

import warnings
from collections.abc import Callable
from functools import partial
from operator import index
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import DType, working
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.functions.elementwise import bitcast
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, cast, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, with_length
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy.ndimage._arguments import (
    Output,
    PerAxis,
    bound_count,
    checked_axes,
    checked_axis,
    delivered,
    launch,
    output_dtype,
    parts,
    per_axes,
    per_axis,
    real_input,
    unfilled,
)
from pyweb_tensor.scipy.ndimage._windows import (
    Window,
    converted,
    extreme,
    heights_of,
    placed,
    ranked,
    turned,
)

MAX_FUSED_RANKS = 9  # Taps. A larger window has a kernel of its own.
MAX_INSERTED = 64  # Taps. Beyond that, halving takes less work.


def _footprint(size: PerAxis, footprint: Any, count: int) -> Any:
    if footprint is None:
        if size is None:
            raise RuntimeError("the filter has no window; give size or footprint")
        return np.ones(per_axis("size", size, count), bool)
    if size is not None:
        warnings.warn("size has no effect beside a footprint", stacklevel=2)
    return np.asarray(footprint).astype(bool)


def _extreme(
    is_maximum: bool,
    x: Node,
    dtype: DType,
    size: PerAxis,
    footprint: Any,
    structure: Any,
    mode: PerAxis,
    cval: Any,
    origin: PerAxis,
    axes: PerAxis,
    turns: bool = False,
) -> Node:
    """A box is filtered one axis at a time. `turns` flips the window, as a dilation does."""
    ndim = len(x.shape)
    axes = checked_axes(axes, ndim)
    if structure is not None:
        structure = np.asarray(structure).astype(float) * (1 if is_maximum else -1)
        footprint = np.ones(structure.shape, bool) if footprint is None else footprint
    if footprint is not None or size is None:
        footprint = _footprint(size, footprint, len(axes))
        if not footprint.any():
            raise ValueError("the footprint is all zeros; set at least one element")
        if structure is not None and structure.shape != footprint.shape:
            raise RuntimeError(f"structure is {structure.shape}, and footprint {footprint.shape}")
        if structure is not None or not footprint.all():
            window = placed(footprint.shape, origin, axes, ndim, mode, cval, turns)
            heights = heights_of(footprint, 0.0 if structure is None else structure)
            return extreme(x, window, heights[::-1] if turns else heights, is_maximum, dtype)
        size = footprint.shape
    settings = per_axes(len(axes), size=size, origin=origin, mode=mode)
    for axis, (length, start, ends) in zip(axes, settings, strict=True):
        if length > 1:
            start = turned(start, length) if turns else start
            window = Window.along(axis, ndim, int(length), start, ends, cval)
            x = extreme(x, window, None, is_maximum, dtype)
    return views.copy(cast(x, dtype))


def _filtered(is_maximum: bool, input: Any, output: Output, *settings: Any) -> Any:
    x = real_input(input)
    dtype = output_dtype(output, x.shape, x.dtype)
    return delivered(_extreme(is_maximum, x, dtype, *settings), output)


def _along(is_maximum: bool, input: Any, size: int, axis: int, output: Output, *place: Any) -> Any:
    x = real_input(input)
    window = Window.along(checked_axis(axis, len(x.shape)), len(x.shape), size, *place)
    dtype = output_dtype(output, x.shape, x.dtype)
    return delivered(extreme(x, window, None, is_maximum, dtype), output)


def minimum_filter(
    input: ArrayLike,
    size: PerAxis = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: PerAxis = "reflect",
    cval: Any = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """The least of each element's neighbours."""
    return _filtered(False, input, output, size, footprint, None, mode, cval, origin, axes)


def maximum_filter(
    input: ArrayLike,
    size: PerAxis = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: PerAxis = "reflect",
    cval: Any = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """The greatest of each element's neighbours."""
    return _filtered(True, input, output, size, footprint, None, mode, cval, origin, axes)


def minimum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    """`minimum_filter` along one axis."""
    return _along(False, input, size, axis, output, origin, mode, cval)


def maximum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    """`maximum_filter` along one axis."""
    return _along(True, input, size, axis, output, origin, mode, cval)


# Other ranks.


def _by_insertion(keys: Any, corner: Any, offsets: Any, ranks: Any) -> Any:
    """The least keys are kept in order, one in a register for each of `ranks`."""
    least = [keys.dtype(0) - 1 for _ in ranks]
    for offset in offsets:
        key = keys[corner + offset]
        raised = (key, *[pw.maximum(kept, key) for kept in least[:-1]])
        least = [pw.minimum(kept, other) for kept, other in zip(least, raised)]
    return least[-1]


def _by_halving(keys: Any, corner: Any, offsets: Any, rank: Any) -> Any:
    """Each pass halves a range that has the rank, and draws its ends in to the nearest keys."""
    low, high = keys.dtype(0), keys.dtype(0) - 1
    while low < high:
        middle, count, below, above = low + (high - low) // 2, 0, low, high
        for offset in offsets:
            key = keys[corner + offset]
            count += key <= middle
            below = pw.maximum(below, pw.where(key <= middle, key, low))
            above = pw.minimum(above, pw.where(key <= middle, high, key))
        low, high = (low, below) if rank < count else (above, high)
    return low


@pw.kernel(workgroup=256, turns=12)
def _select(found: Any, keys: Any, offsets: Any, find: Any, rank: Any, layout: Any) -> None:
    """Where in `keys` each window has the one of this rank."""
    at = pw.uint32(pw.global_id(0))
    corner = sum([at // pw.uint32(step) * pw.uint32(gap) for step, gap in layout])
    key = find(keys, corner, offsets, rank)
    for offset in offsets:
        if keys[corner + offset] == key:
            found[at] = pw.int32(corner + offset)
            break


def _keys(x: Node, unsigned: DType) -> Node:
    """Unsigned integers in the order of the elements."""
    sign = 1 << (8 * unsigned.itemsize - 1)
    if x.dtype.kind != "f":
        return binary(ops.BITWISE_XOR, cast(x, unsigned), sign if x.dtype.kind == "i" else 0)
    bits = bitcast(cast(x, working(x.dtype)), unsigned)
    return where(bits < sign, binary(ops.BITWISE_OR, bits, sign), bits.apply(ops.INVERT))


KEYS = Composite("keys", _keys)


def _selected(x: Node, window: Window, footprint: Any, rank: int) -> Node:
    """A slab at a time, if the keys are too many for one binding."""
    padded, axis = window.padded(x), x.shape.index(max(x.shape))
    count = bound_count(x, padded.size, max(x.dtype.itemsize, 4))
    if count == 1:
        return _selected_in(padded, x.shape, window, footprint, rank)
    slabs = []
    for at in parts(x.shape[axis], count):
        slab = span(padded, axis, at.start, at.stop + window.shape[axis] - 1)
        shape = with_length(x.shape, axis, len(at))
        slabs.append(_selected_in(slab, shape, window, footprint, rank))
    return views.concatenate("rank_filter", slabs, axis)


def _selected_in(padded: Node, shape: Shape, window: Window, footprint: Any, rank: int) -> Node:
    offsets = np.array(window.offsets(shape), np.uint32)[footprint.ravel()]
    found = unfilled(shape, pw.int32)
    # Each time that a step along an axis is complete, the padding of the next axis is passed over.
    strides = dense(padded.shape).strides
    inner = [*[size * stride for size, stride in zip(shape[1:], strides[1:])], 0]
    layout = [(step, a - b) for step, a, b in zip(dense(shape).strides, strides, inner)]
    unsigned = pw.uint64 if padded.dtype.itemsize == 8 else pw.uint32
    is_few = len(offsets) <= MAX_INSERTED
    keys = wrap(apply(KEYS, (views.untracked(padded),), padded.shape, unsigned, unsigned)).ravel()
    find = (_by_insertion, (None,) * (rank + 1)) if is_few else (_by_halving, rank)
    launch(_select, found.ravel(), keys, offsets, *find, layout, grid=found.size)
    return gather(padded, node(found))


def _rank_filter(
    rank_among: Callable[[int], int],
    input: Any,
    size: PerAxis,
    footprint: Any,
    output: Output,
    mode: Any,
    cval: Any,
    origin: PerAxis,
    axes: PerAxis,
) -> Any:
    x = real_input(input)
    dtype, axes = output_dtype(output, x.shape, x.dtype), checked_axes(axes, len(x.shape))
    footprint = _footprint(size, footprint, len(axes))
    count = int(footprint.sum())
    if not -count <= (rank := rank_among(count)) < count:
        raise RuntimeError(f"{count} elements have no rank {rank}; use one below {count}")
    if (rank := rank % count) in (0, count - 1):
        settings = None, footprint, None, mode, cval, origin, axes
        return delivered(_extreme(rank > 0, x, dtype, *settings), output)
    window = placed(footprint.shape, origin, axes, len(x.shape), mode, cval)
    if count <= MAX_FUSED_RANKS or not x.size:
        return delivered(converted(ranked(x, window, heights_of(footprint), rank), dtype), output)
    return delivered(converted(_selected(x, window, footprint, rank), dtype), output)


def rank_filter(
    input: ArrayLike,
    rank: int,
    size: PerAxis = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """The neighbour of this rank, from 0 for the least to -1 for the greatest."""
    rank = index(rank)
    return _rank_filter(lambda _: rank, input, size, footprint, output, mode, cval, origin, axes)


def median_filter(
    input: ArrayLike,
    size: PerAxis = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """The median of each element's neighbours. Of two in the middle, it is the greater."""
    return _rank_filter(lambda n: n // 2, input, size, footprint, output, mode, cval, origin, axes)


def percentile_filter(
    input: ArrayLike,
    percentile: float,
    size: PerAxis = None,
    footprint: ArrayLike | None = None,
    output: Output = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """A percentile of each element's neighbours. A negative one counts down from 100."""
    if not -100 <= percentile <= 100:
        raise RuntimeError(f"there is no percentile {percentile}; use one from -100 to 100")

    def rank_among(count: int) -> int:
        return min(int(count * (percentile + 100.0 * (percentile < 0)) / 100), count - 1)

    return _rank_filter(rank_among, input, size, footprint, output, mode, cval, origin, axes)


# Grey morphology.


def _difference(a: Node, b: Node) -> Node:
    return binary(ops.BITWISE_XOR if a.dtype.kind == b.dtype.kind == "b" else ops.SUBTRACT, a, b)


def _grey_function(name: str, summary: str, formula: Callable[..., Node]) -> Callable[..., Any]:
    """`formula(x, erode, dilate)` with SciPy's arguments, which all of these functions share.

    A step gives the output's dtype. With False as a second argument, it keeps that of its input.
    """

    def function(
        input: ArrayLike,
        size: PerAxis = None,
        footprint: ArrayLike | None = None,
        structure: ArrayLike | None = None,
        output: Output = None,
        mode: PerAxis = "reflect",
        cval: Any = 0.0,
        origin: PerAxis = 0,
        *,
        axes: PerAxis = None,
    ) -> Any:
        if size is None and footprint is None and structure is None:
            raise ValueError(f"{name}: it has no window; give size, footprint or structure")
        x = real_input(input)
        dtype = output_dtype(output, x.shape, x.dtype)
        settings = size, footprint, structure, mode, cval, origin, axes

        def step(grows: bool, y: Node, is_last: bool = True) -> Node:
            own = pw.uint8 if y.dtype is pw.bool and structure is not None else y.dtype
            return _extreme(grows, y, dtype if is_last else own, *settings, turns=grows)

        return delivered(cast(formula(x, partial(step, False), partial(step, True)), dtype), output)

    function.__doc__ = summary
    return function


grey_erosion = _grey_function(
    "grey_erosion", "The least of each neighbour minus the structure.", lambda x, erode, _: erode(x)
)
grey_dilation = _grey_function(
    "grey_dilation",
    "The greatest of each neighbour plus the flipped structure.",
    lambda x, _, dilate: dilate(x),
)
grey_opening = _grey_function(
    "grey_opening",
    "An erosion, and then a dilation.",
    lambda x, erode, dilate: dilate(erode(x, False)),
)
grey_closing = _grey_function(
    "grey_closing",
    "A dilation, and then an erosion.",
    lambda x, erode, dilate: erode(dilate(x, False)),
)
morphological_gradient = _grey_function(
    "morphological_gradient",
    "The dilation minus the erosion.",
    lambda x, erode, dilate: dilate(x, False) - erode(x),
)
morphological_laplace = _grey_function(
    "morphological_laplace",
    "The dilation plus the erosion, minus twice the input.",
    lambda x, erode, dilate: dilate(x, False) + erode(x) - x - x,
)
white_tophat = _grey_function(
    "white_tophat",
    "The input minus its opening.",
    lambda x, erode, dilate: _difference(x, dilate(erode(x, False))),
)
black_tophat = _grey_function(
    "black_tophat",
    "The closing minus the input.",
    lambda x, erode, dilate: _difference(erode(dilate(x, False)), x),
)
