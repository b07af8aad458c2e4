"""Checking and combining the shapes and axes that users pass."""

from functools import lru_cache
from math import prod
from operator import index
from typing import Any, TypeAlias

from pyweb_tensor._src.graph.errors import AxisError, ShapeError

Shape: TypeAlias = tuple[int, ...]


def as_ints(name: str, value: Any) -> tuple[int, ...]:
    """An int, or a sequence of them, as a tuple."""
    if type(value) is int:
        return (value,)
    try:
        if isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) > 0:
            return tuple(map(index, value))
        return (index(value),)
    except TypeError:
        raise TypeError(f"{name}: expected an int or a tuple of ints, got {value!r}") from None


def as_shape(name: str, value: Any) -> Shape:
    shape = as_ints(name, value)
    if shape and min(shape) < 0:
        raise ShapeError(f"{name}: shape {shape} has a negative size")
    return shape


def as_axis(name: str, axis: int, shape: Shape) -> int:
    """`axis` counted from the front."""
    rank = len(shape)
    if not -rank <= index(axis) < rank:
        raise AxisError(f"{name}: axis {axis} is out of range for shape {shape}")
    return index(axis) % rank


def as_axes(name: str, axes: Any, shape: Shape) -> tuple[int, ...]:
    """Distinct axes counted from the front; `None` means all of them."""
    if axes is None:
        return tuple(range(len(shape)))
    if type(axes) is int:
        return (as_axis(name, axes, shape),)
    found = as_ints(name, axes)
    if found and not 0 <= min(found) <= max(found) < len(shape):
        found = tuple([as_axis(name, axis, shape) for axis in found])
    if len(set(found)) < len(found):
        raise ShapeError(f"{name}: axes {axes} repeat an axis of shape {shape}")
    return found


def with_length(shape: Shape, axis: int, n: int) -> Shape:
    return (*shape[:axis], n, *shape[axis + 1 :])


@lru_cache(maxsize=256)
def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                listed = " and ".join(map(str, shapes))
                raise ShapeError(
                    f"{name}: shapes {listed} do not broadcast; "
                    "from the last axis back, sizes must be equal or 1"
                )
    return tuple(result)


def resolve_reshape(old: Shape, wanted: Any) -> Shape:
    """The shape that `reshape` was asked for, with its -1 worked out."""
    return _resolved(old, as_ints("reshape", wanted))


@lru_cache(maxsize=256)
def _resolved(old: Shape, sizes: Shape) -> Shape:
    shape = sizes
    known = prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known > 0:
        shape = tuple(prod(old) // known if size == -1 else size for size in sizes)
    if prod(shape) != prod(old) or any(size < 0 for size in shape):
        raise ShapeError(
            f"reshape: cannot turn shape {old} ({prod(old)} elements) into {sizes}; "
            "keep the number of elements, and use -1 at most once"
        )
    return shape
