"""Rolling, padding, trimming and tiling."""

from math import prod
from typing import Any

import numpy as np

from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.shapes import as_axes, as_axis, as_ints, as_shape
from pyweb_tensor.graph import borders, reductions, views
from pyweb_tensor.graph.creation import check_size
from pyweb_tensor.graph.elementwise import binary, cast, unary, where
from pyweb_tensor.graph.ranges import coordinate
from pyweb_tensor.handle.base import node, to_node
from pyweb_tensor.handle.tensor import Axes, Tensor, as_tensor, wrap
from pyweb_tensor.ops import elementwise as ops

__all__ = ["pad", "resize", "roll", "tile", "trim_zeros"]

_EXTENSIONS = ("edge", "reflect", "symmetric", "wrap")
_STATISTICS = {"maximum": reductions.max_, "minimum": reductions.min_, "mean": reductions.mean}


def roll(a: Any, shift: Any, axis: Axes = None) -> Tensor:
    """The elements moved `shift` places along axes, or along the flattened tensor, in a cycle."""
    x, steps = node(a), as_ints("roll", shift)
    if axis is None:
        flat = borders.roll(views.flattened(x), {0: sum(steps)})
        return wrap(views.reshape(flat, x.shape))
    axes = as_ints("roll", axis)
    if len(steps) == 1:
        steps *= len(axes)
    elif len(axes) == 1:
        axes *= len(steps)
    if len(steps) != len(axes):
        raise ShapeError(f"roll: cannot pair shifts {shift} with axes {axis}")
    shifts: dict[int, int] = {}
    for given, step in zip(axes, steps, strict=True):
        at = as_axis("roll", given, x.shape)
        shifts[at] = shifts.get(at, 0) + step
    return wrap(borders.roll(x, shifts))


def tile(A: Any, reps: Any) -> Tensor:
    """The whole tensor repeated so many times along each axis."""
    counts = as_shape("tile", reps)
    x = views.with_rank(node(A), len(counts))
    pairs = list(zip((1,) * (len(x.shape) - len(counts)) + counts, x.shape, strict=True))
    spaced = views.reshape(x, tuple(size for _, own in pairs for size in (1, own)))
    repeated = views.broadcast_to(spaced, tuple(size for pair in pairs for size in pair))
    check_size(repeated.shape, x.dtype.itemsize, x.device)
    return wrap(views.reshape(views.copy(repeated), tuple(count * own for count, own in pairs)))


def resize(a: Any, new_shape: Any) -> Tensor:
    """A new tensor of any shape, filled with the flattened elements over and over."""
    x, shape = node(a), as_shape("resize", new_shape)
    size = prod(shape)
    flat, widths = views.flattened(x), [(0, max(size - x.size, 0))]
    longer = borders.extend(flat, widths, "wrap") if x.size else views.pad_with_zeros(flat, widths)
    return wrap(views.copy(views.reshape(longer, shape)))


def trim_zeros(filt: Any, trim: str = "fb", axis: Axes = None) -> Tensor:
    """A view without the zeros at the front (`"f"`) and back (`"b"`). It takes a blocking read."""
    x, ends = as_tensor(filt), trim.lower()
    if ends not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim_zeros: trim has to be 'f', 'b' or 'fb', got {trim!r}")
    key = [slice(None)] * x.ndim
    for at in as_axes("trim_zeros", axis, x.shape):
        used = x.any(tuple(other for other in range(x.ndim) if other != at))
        if not used.any():
            key[at] = slice(0)
            continue
        start = int(used.argmax()) if "f" in ends else 0
        key[at] = slice(start, len(used) - int(used[::-1].argmax()) if "b" in ends else None)
    return x[tuple(key)]


def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tensor:
    """The tensor with elements added at the ends of its axes.

    Args:
        array: What to pad.
        pad_width: One width, a `(before, after)` pair, a pair for each axis, or a dict by axis.
        mode: `"constant"`, `"edge"`, `"reflect"`, `"symmetric"`, `"wrap"`, `"maximum"`,
            `"minimum"`, `"mean"` or `"empty"`.
        constant_values: For `"constant"`: one value, a pair, or a pair for each axis.
    """
    x = node(array)
    widths = _widths(pad_width, x)
    shape = views.padded_shape(x.shape, widths)
    check_size(shape, x.dtype.itemsize, x.device)
    is_zero = type(constant_values) is int and constant_values == 0
    if mode == "constant" and not is_zero:
        return wrap(_with_constants(x, widths, constant_values))
    modes = ("constant", "empty", *_EXTENSIONS, *_STATISTICS)
    if mode not in modes:
        raise ValueError(f"pad: mode {mode!r} is not supported; use one of {', '.join(modes)}")
    if not is_zero:
        raise ValueError(f"pad: constant_values has no meaning with mode {mode!r}")
    if mode in ("constant", "empty"):
        return wrap(views.pad_with_zeros(x, widths))
    if any(new and not old for old, new in zip(x.shape, shape, strict=True)):
        raise ShapeError(f"pad: mode {mode!r} cannot extend an empty axis of shape {x.shape}")
    if mode in _EXTENSIONS or not x.size:
        return wrap(borders.extend(x, widths, mode))
    for axis, ends in enumerate(widths):
        value = _STATISTICS[mode](x, axis, True)
        if value.dtype is not x.dtype:
            value = cast(value if x.dtype.kind == "b" else unary(ops.RINT, value), x.dtype)
        before, after = (
            views.broadcast_to(value, (*x.shape[:axis], end, *x.shape[axis + 1 :])) for end in ends
        )
        x = views.concatenate("pad", [before, x, after], axis)
    return wrap(x)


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
