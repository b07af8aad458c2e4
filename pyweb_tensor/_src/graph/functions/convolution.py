"""Convolution and its two gradients. Each is one dot product, and has the others as gradients."""

from collections.abc import Sequence
from functools import lru_cache
from operator import index, mul
from typing import Any, NamedTuple

from pyweb_tensor._src.graph.dtypes import bool_, promote, uint32, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.products import contract
from pyweb_tensor._src.graph.functions.reductions import reduce_views, reduction_space
from pyweb_tensor._src.graph.functions.views import pad_with_zeros, reshape, update, view_of
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    apply,
    binary,
    cast,
    constant,
    regardless_of,
    where,
)
from pyweb_tensor._src.graph.primitives import VJP
from pyweb_tensor._src.graph.primitives.elementwise import ADD
from pyweb_tensor._src.graph.primitives.reductions import MAX, SUM
from pyweb_tensor._src.graph.shapes import Shape, as_ints
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import View, dense


class Slide(NamedTuple):
    """How a window moves along one side of an image."""

    side: int
    window: int
    results: int
    stride: int
    dilation: int
    before: int  # The padding at the start. That at the end is whatever the last window needs.

    @property
    def span(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        return max((self.results - 1) * self.stride + self.span - self.before - self.side, 0)


class Geometry(NamedTuple):
    batch: int
    groups: int
    channels: int  # In each group, as the filters are.
    filters: int
    slides: tuple[Slide, ...]

    def shape(self, part: int) -> Shape:
        return _shapes(self)[part]


IMAGE, WEIGHT, RESULT = range(3)
SIDES = {1: "length", 2: "height, width", 3: "depth, height, width"}


@lru_cache(maxsize=256)
def _shapes(geometry: Geometry) -> tuple[Shape, Shape, Shape]:
    batch, groups, channels, filters, slides = geometry
    return (
        (batch, groups * channels, *(slide.side for slide in slides)),
        (groups * filters, channels, *(slide.window for slide in slides)),
        (batch, groups * filters, *(slide.results for slide in slides)),
    )


def per_axis(name: str, value: Any, count: int, lowest: int) -> Shape:
    """A setting such as a stride, given once or for each of `count` axes."""
    if type(value) is int and value >= lowest:
        return (value,) * count
    numbers = as_ints(name, value)
    if len(numbers) not in (1, count) or min(numbers) < lowest:
        raise ShapeError(
            f"{name} has to be an int from {lowest} up, or one for each side, got {value}"
        )
    return numbers * (count // len(numbers))


def windows(x: Node, slides: Sequence[Slide]) -> tuple[Node, View]:
    """`x` padded, and its view with the leading axes, then the results, then the window."""
    lead = len(x.shape) - len(slides)
    margins = [0] * lead + [max(slide.before, slide.after) for slide in slides]
    x = pad_with_zeros(x, [(margin, margin) for margin in margins])
    return x, window_view(x.shape, slides, margins[lead:])


def window_view(shape: Shape, slides: Sequence[Slide], margins: Sequence[int]) -> View:
    lead, strides = len(shape) - len(slides), dense(shape).strides
    pairs = list(zip(slides, strides[lead:], strict=True))
    return View(
        (*shape[:lead], *(s.results for s in slides), *(s.window for s in slides)),
        (*strides[:lead], *(s.stride * n for s, n in pairs), *(s.dilation * n for s, n in pairs)),
        sum((margin - s.before) * n for margin, (s, n) in zip(margins, pairs, strict=True)),
    )


def _product(
    outer: list[Shape], inner: list[Shape], a: Node, b: Node, offsets: Shape, shape: Shape
) -> Node:
    """A dot product. Each dimension is its size, its stride in `a`, and its stride in `b`."""
    sizes, *strides = zip(*outer, *inner, strict=True)
    arg = reduction_space(
        sizes[: len(outer)], sizes[len(outer) :], *zip(strides, offsets, strict=True)
    )
    return contract(a, b, arg, shape)


def _sliding(x: Node, other: Node, geometry: Geometry, wanted: int) -> Node:
    """The result from the weight, or the weight's gradient from the result's."""
    batch, groups, channels, filters, slides = geometry
    x, view = windows(x, slides)
    rank, is_result = len(slides), wanted == RESULT
    first, second, *rest = dense(other.shape).strides
    by_filter, unused = (first if is_result else second), [0] * rank
    steps = unused + rest if is_result else rest + unused
    dims: list[Shape] = list(zip(view.shape[2:], view.strides[2:], steps, strict=True))
    samples = batch, view.strides[0], 0 if is_result else first
    depth = channels, view.strides[1], second if is_result else 0
    own = [(groups, view.strides[1] * channels, by_filter * filters), (filters, 0, by_filter)]
    if is_result:
        outer, inner = [samples, *own, *dims[:rank]], [depth, *dims[rank:]]
    else:
        outer, inner = [*own, depth, *dims[rank:]], [samples, *dims[:rank]]
    return _product(outer, inner, x, other, (view.offset, 0), geometry.shape(wanted))


def _undilated(weight: Node, slides: Sequence[Slide]) -> Node:
    """The weight with zeros in its gaps, along the sides that have a stride too."""
    gaps = (1, 1, *(slide.dilation if slide.stride > 1 else 1 for slide in slides))
    shape = tuple((size - 1) * gap + 1 for size, gap in zip(weight.shape, gaps, strict=True))
    steps = tuple(step * gap for step, gap in zip(dense(shape).strides, gaps, strict=True))
    return update(constant(0, weight.dtype, shape), View(weight.shape, steps), weight)


def _blocking(slide: Slide, window: int) -> tuple[int, int, int]:
    """How many zeros to put before the window, and how many taps and blocks there then are.

    With enough of them, the first block starts where the image does, which may save one.
    """
    options = []
    for lead in -slide.before % slide.stride, 0:
        covered = (slide.before + lead) % slide.stride + slide.side
        options.append(
            (lead, ceil_div(lead + window, slide.stride), ceil_div(covered, slide.stride))
        )
    return min(options, key=lambda option: option[1] * option[2])


def _spreading(weight: Node, g: Node, geometry: Geometry) -> Node:
    """The image's gradient: a convolution of the result's with the flipped weight.

    With a stride, a side is cut into blocks of that length. Each place in a block meets only
    every so many taps, so the places act as further channels, and no zeros are multiplied.
    """
    batch, groups, channels, filters, slides = geometry
    if any(min(slide.stride, slide.dilation) > 1 for slide in slides):
        weight = _undilated(weight, slides)
    backs, extra = [], [(0, 0), (0, 0)]
    for slide, window in zip(slides, weight.shape[2:], strict=True):
        lead, taps, blocks = _blocking(slide, window)
        first = (slide.before + lead) // slide.stride
        gap = slide.dilation if slide.stride == 1 else 1
        backs.append(Slide(slide.results, taps, blocks, 1, gap, (taps - 1) * gap - first))
        extra.append((lead, taps * slide.stride - window - lead))
    g, view = windows(g, backs)
    weight = pad_with_zeros(weight, extra)
    by_filter, by_channel, *by_tap = dense(weight.shape).strides
    outer: list[Shape] = [
        (batch, view.strides[0], 0),
        (groups, view.strides[1] * filters, by_filter * filters),
        (channels, 0, by_channel),
    ]
    inner: list[Shape] = [(filters, view.strides[1], by_filter)]
    last_tap, sides = 0, []
    for axis, (slide, back, step) in enumerate(zip(slides, backs, by_tap, strict=True)):
        outer += [(back.results, view.strides[2 + axis], 0), (slide.stride, 0, step)]
        inner.append((back.window, view.strides[2 + len(slides) + axis], -step * slide.stride))
        last_tap += (back.window - 1) * step * slide.stride
        sides.append(back.results * slide.stride)
    whole = dense((batch, groups * channels, *sides))
    found = _product(outer, inner, g, weight, (view.offset, last_tap), whole.shape)
    skipped = [(s.before + lead) % s.stride for s, (lead, _) in zip(slides, extra[2:], strict=True)]
    start = sum(map(mul, skipped, whole.strides[2:]))
    return view_of(found, View(geometry.shape(IMAGE), whole.strides, start))


def _define(a: Node, b: Node, arg: tuple[Geometry, int]) -> Node:
    return _spreading(a, b, arg[0]) if arg[1] == IMAGE else _sliding(a, b, *arg)


def _rule(node: Node, at: int) -> VJP:
    geometry, made = node.arg
    parts = [part for part in (IMAGE, WEIGHT, RESULT) if part != made]
    return _gradient, node.srcs[1 - at], made < parts[1 - at], geometry, parts[at]


def _gradient(g: Node, other: Node, g_first: bool, geometry: Geometry, wanted: int) -> Node:
    return third(g, other, geometry, wanted) if g_first else third(other, g, geometry, wanted)


CONVOLUTION = Composite("convolution", _define, _rule)


def third(a: Node, b: Node, geometry: Geometry, wanted: int) -> Node:
    """One of the image, the weight and the result, from the other two in that order."""
    dtype, shape = promote(a.dtype, b.dtype), geometry.shape(wanted)
    if 0 in a.shape or 0 in b.shape:
        return regardless_of(constant(0, dtype, shape, a.device), a, b)
    return apply(CONVOLUTION, (cast(a, dtype), cast(b, dtype)), shape, dtype, (geometry, wanted))


def convolve(
    rank: int,
    x: Node,
    weight: Node,
    bias: Node | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    output_padding: Any = None,
) -> Node:
    """PyTorch's convolution over `rank` sides. With `output_padding`, it is the transposed one."""
    name = f"conv{'' if output_padding is None else '_transpose'}{rank}d"
    geometry = _geometry(
        name,
        x.shape,
        weight.shape,
        per_axis(f"{name}: stride", stride, rank, 1),
        padding if isinstance(padding, str) else per_axis(f"{name}: padding", padding, rank, 0),
        per_axis(f"{name}: dilation", dilation, rank, 1),
        index(groups),
        ()
        if output_padding is None
        else per_axis(f"{name}: output_padding", output_padding, rank, 0),
    )
    if output_padding is None:
        found = third(reshape(x, geometry.shape(IMAGE)), weight, geometry, RESULT)
    else:
        found = third(weight, reshape(x, geometry.shape(RESULT)), geometry, IMAGE)
    if bias is not None:
        if bias.shape != found.shape[1:2]:
            raise ShapeError(
                f"{name}: bias has shape {bias.shape}, but input {x.shape} and weight "
                f"{weight.shape} need {found.shape[1:2]}"
            )
        found = binary(ADD, found, reshape(bias, bias.shape + (1,) * rank))
    return reshape(found, found.shape[-len(x.shape) :])


@lru_cache(maxsize=256)
def _geometry(
    name: str,
    x: Shape,
    weight: Shape,
    strides: Shape,
    padding: Shape | str,
    dilations: Shape,
    groups: int,
    extras: Shape,
) -> Geometry:
    rank, shapes = len(strides), f"input {x} and weight {weight}"
    if len(x) - rank not in (1, 2) or len(weight) != rank + 2 or 0 in weight[2:]:
        raise ShapeError(
            f"{name}: got {shapes}; expected (batch, channels, {SIDES[rank]}), with or without "
            f"the batch, and a weight with {rank + 2} axes"
        )
    batch, channels = (1, *x)[-rank - 2 : -rank]
    if (
        groups < 1
        or channels != (weight[0] if extras else weight[1] * groups)
        or weight[0] % groups
    ):
        needed = "weight.shape[0]" if extras else "weight.shape[1] * groups"
        raise ShapeError(
            f"{name}: {shapes} do not fit groups={groups}: the input needs {needed} channels, "
            "and groups has to divide weight.shape[0]"
        )
    is_named = padding == "valid" or (padding == "same" and max(strides) == 1)
    if isinstance(padding, str) and (extras or not is_named):
        raise ShapeError(
            f"{name}: got padding={padding!r} with stride={strides}; use numbers, or else, unless "
            "it is transposed, 'valid' or 'same' with stride 1"
        )
    slides = []
    for axis, (side, window) in enumerate(zip(x[-rank:], weight[2:], strict=True)):
        step, gap = strides[axis], dilations[axis]
        reach = gap * (window - 1)
        total = reach * (padding == "same") if isinstance(padding, str) else 2 * padding[axis]
        if extras:
            side, results = (side - 1) * step + reach + 1 - total + extras[axis], side
            if side < 1 or results < 1 or extras[axis] >= max(step, gap):
                raise ShapeError(
                    f"{name}: with {shapes}, a side of the result has {side} elements; it needs "
                    f"some, and output_padding {extras} has to be below the stride or the dilation"
                )
        elif (results := (side + total - reach - 1) // step + 1) < 1:
            raise ShapeError(
                f"{name}: with {shapes}, a window spans {reach + 1} elements of a side that has "
                f"{side + total} after padding; add padding or use a smaller window"
            )
        slides.append(Slide(side, window, results, step, gap, total // 2))
    return Geometry(batch, groups, weight[1], weight[0] // groups, tuple(slides))


# Sliding dot products of two vectors.


def _define_correlation(signal: Node, taps: Node, arg: tuple[int, int]) -> Node:
    lead, count = arg
    padded = pad_with_zeros(signal, [(lead, count + taps.size - 1 - lead - signal.size)])
    windows = View((count, taps.size), (1, 1))
    terms = view_of(padded, windows) * taps
    if terms.dtype.kind in "fc" and padded is not signal:  # Zero times an infinite tap is NaN.
        position = view_of(iota(padded.shape), windows) - lead
        terms = where(cast(position, uint32) < signal.size, terms, 0)
    by_row = reduction_space((count,), (taps.size,), (dense(terms.shape).strides, 0))
    return reduce_views(
        MAX if terms.dtype is bool_ else SUM, (terms,), by_row, (count,), terms.dtype
    )


CORRELATE = Composite("correlate", _define_correlation)


def correlate(signal: Node, taps: Node, lead: int, count: int) -> Node:
    """For each `i` in `range(count)`, the sum of `signal[i + k - lead] * taps[k]` within bounds."""
    dtype = promote(signal.dtype, taps.dtype)
    inside = working(dtype)
    sources = cast(signal, inside), cast(taps, inside)
    return cast(apply(CORRELATE, sources, (count,), inside, (lead, count)), dtype)
