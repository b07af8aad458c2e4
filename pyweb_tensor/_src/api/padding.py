"""`pad`, in each of NumPy's modes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import float64, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import padding, reductions, views
from pyweb_tensor._src.graph.functions.creation import check_size
from pyweb_tensor._src.graph.functions.ranges import coordinate
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.node import Node, binary, cast, unary, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_axis, with_length
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.interop import on_host
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike


def _median(x: Node, axis: int, keepdims: bool) -> Node:
    from pyweb_tensor._src.api.statistics import median  # Late, since few programs need it.

    return node(median(wrap(x), axis, keepdims=keepdims))


_STATISTICS: dict[str, Callable[[Node, int, bool], Node]] = {
    "maximum": reductions.max_,
    "minimum": reductions.min_,
    "mean": reductions.mean,
    "median": _median,
}
# Each mode, and the keyword that it takes.
_MODES = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(("empty", "edge", "wrap"), ""),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
}


def pad(
    array: ArrayLike,
    pad_width: Any,
    mode: str | Callable[..., Any] = "constant",
    *,
    constant_values: ArrayLike = 0,
    **options: Any,
) -> Tensor:
    """The tensor with elements added at the ends of its axes.

    Args:
        array: What to pad.
        pad_width: One width, a `(before, after)` pair, a pair for each axis, or a dict by axis.
        mode: `"constant"`, `"edge"`, `"reflect"`, `"symmetric"`, `"wrap"`, `"linear_ramp"`,
            `"maximum"`, `"minimum"`, `"mean"`, `"median"` or `"empty"`. A function runs in NumPy.
        constant_values: For `"constant"`: one value, a pair, or a pair for each axis.
        options: `end_values` for `"linear_ramp"`, and `stat_length` for a statistic, in the same
            forms; or `reflect_type="odd"`, which reflects the values about that at the edge too.
    """
    if not (type(constant_values) is int and constant_values == 0):
        options["constant_values"] = constant_values
    x = node(array)
    if callable(mode):
        padded: Tensor = on_host("numpy.pad", np.pad, wrap(x), pad_width, mode, **options)
        return padded
    widths = _widths(pad_width, x)
    shape = views.padded_shape(x.shape, widths)
    check_size(shape, x.dtype.itemsize, x.device)
    if mode not in _MODES:
        raise ValueError(f"pad: mode {mode!r} is not supported; use one of {', '.join(_MODES)}")
    if unknown := options.keys() - {_MODES[mode]}:
        raise ValueError(f"pad: {', '.join(sorted(unknown))} has no meaning with mode {mode!r}")
    setting = options.get(_MODES[mode])
    if mode in ("constant", "empty"):
        is_zero = setting is None
        return wrap(
            views.pad_with_zeros(x, widths) if is_zero else _with_constants(x, widths, setting)
        )
    if any(new and not old for old, new in zip(x.shape, shape, strict=True)):
        raise ShapeError(f"pad: mode {mode!r} cannot extend an empty axis of shape {x.shape}")
    if not x.size:
        return wrap(views.pad_with_zeros(x, widths))
    if mode in _STATISTICS:
        return wrap(_with_statistic(x, widths, _STATISTICS[mode], setting))
    if mode == "linear_ramp":
        return wrap(_with_ramps(x, widths, 0 if setting is None else setting))
    if setting == "odd":
        return wrap(_reflected_oddly(x, widths, repeats_edge=mode == "symmetric"))
    return wrap(padding.extend(x, widths, mode))


def _widths(pad_width: Any, x: Node) -> views.Widths:
    if isinstance(pad_width, dict):
        by_axis = {as_axis("pad", axis, x.shape): ends for axis, ends in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(len(x.shape))]
    given = np.asarray(pad_width)
    if given.dtype.kind not in "iu" and given.size:
        raise TypeError(f"pad: the widths have to be ints, got {pad_width!r}")
    _check_pairs("pad_width", given.shape, x)
    if (given < 0).any():
        raise ValueError(f"pad: the widths {pad_width} include a negative one")
    return np.broadcast_to(given, (len(x.shape), 2)).tolist()  # type: ignore[no-any-return]


def _check_pairs(name: str, given: tuple[int, ...], x: Node) -> None:
    rows, columns = (1, 1, *given)[-2:]
    if len(given) > 2 or rows not in (1, len(x.shape)) or columns not in (1, 2):
        raise ShapeError(
            f"pad: {name} has shape {given}; give one value, a pair, or a pair for each axis "
            f"of shape {x.shape}"
        )


def _with_constants(x: Node, widths: views.Widths, constants: Any) -> Node:
    is_number = isinstance(constants, (int, float, complex))
    values = cast(constants, x.dtype) if is_number else to_node(constants, x.dtype)
    _check_pairs("constant_values", values.shape, x)
    pairs = wrap(views.broadcast_to(values, (len(x.shape), 2)))
    result = views.pad_with_zeros(x, widths)
    for axis, (before, after) in enumerate(widths):
        at = coordinate(result.shape, axis)
        if before:
            result = where(binary(ops.LESS, at, before), node(pairs[axis, 0]), result)
        if after:
            end = before + x.shape[axis]
            result = where(binary(ops.LESS, at, end), result, node(pairs[axis, 1]))
    return result


def _joined(before: Node, x: Node, after: Node, axis: int) -> Node:
    return views.concatenate("pad", [cast(before, x.dtype), x, cast(after, x.dtype)], axis)


def _with_statistic(
    x: Node, widths: views.Widths, statistic: Callable[[Node, int, bool], Node], lengths: Any
) -> Node:
    given = np.round(max(x.shape, default=1) if lengths is None else lengths).astype(int)
    _check_pairs("stat_length", given.shape, x)
    if (given < 1).any():
        raise ValueError(f"pad: stat_length has to be at least 1, got {lengths}")
    for axis, pair in enumerate(np.broadcast_to(given, (len(x.shape), 2)).tolist()):
        size = x.shape[axis]
        ranges = (0, min(pair[0], size)), (max(size - pair[1], 0), size)
        values = {each: statistic(span(x, axis, *each), axis, True) for each in ranges}
        sides = []
        for each, width in zip(ranges, widths[axis], strict=True):
            value = values[each]
            if x.dtype.kind in "iu" and value.dtype is not x.dtype:
                value = unary(ops.RINT, value)
            sides.append(views.broadcast_to(value, with_length(x.shape, axis, width)))
        x = _joined(sides[0], x, sides[1], axis)
    return x


def _with_ramps(x: Node, widths: views.Widths, end_values: Any) -> Node:
    """Integers are rounded down from NumPy's own formula, which takes float64."""
    is_whole = x.dtype.kind in "biu"
    inside = float64 if is_whole else working(x.dtype)
    ends = to_node(end_values, inside)
    _check_pairs("end_values", ends.shape, x)
    pairs = wrap(views.broadcast_to(ends, (len(x.shape), 2)))
    for axis, both in enumerate(widths):
        sides = []
        for side, width in enumerate(both):
            at = side * (x.shape[axis] - 1)
            edge, end = cast(span(x, axis, at, at + 1), inside), node(pairs[axis, side])
            steps = coordinate(with_length(x.shape, axis, width), axis)
            steps = width - 1 - steps if side else steps
            ramp = cast(steps, inside) * ((edge - end) / max(width, 1)) + end
            sides.append(unary(ops.FLOOR, ramp) if x.dtype.kind in "iu" else ramp)
        x = _joined(sides[0], x, sides[1], axis)
    return x


def _reflected_oddly(x: Node, widths: views.Widths, repeats_edge: bool) -> Node:
    """Each round reflects whole periods about the new edges, so the reach doubles."""
    skipped = 0 if repeats_edge else 1
    for axis, (before, after) in enumerate(widths):
        if x.shape[axis] == 1:
            alone = [(before, after) if at == axis else (0, 0) for at in range(len(widths))]
            x = padding.extend(x, alone, "edge")
            continue
        period = x.shape[axis] - skipped
        while before or after:
            size = x.shape[axis]
            reach = (size - skipped) // period * period
            left, right = min(before, reach), min(after, reach)
            first = _turned(x, axis, 0, skipped, left)
            last = _turned(x, axis, size - 1, size - skipped - right, right)
            x, before, after = _joined(first, x, last, axis), before - left, after - right
    return x


def _turned(x: Node, axis: int, edge: int, start: int, count: int) -> Node:
    """`count` slices from `start`, backwards, and reflected in value about the slice `edge`."""
    backwards = (*[slice(None)] * axis, slice(None, None, -1))
    return 2 * span(x, axis, edge, edge + 1) - node(
        wrap(span(x, axis, start, start + count))[backwards]
    )
