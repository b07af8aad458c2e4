"""Reading, writing, finding and choosing elements."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, Literal, overload

import numpy as np

from pyweb_tensor._src.api.creation import tensor, zeros_like
from pyweb_tensor._src.api.joining import stack
from pyweb_tensor._src.api.manipulation import moveaxis
from pyweb_tensor._src.api.ufunc import as_mask
from pyweb_tensor._src.graph import node as graph
from pyweb_tensor._src.graph.dtypes import (
    bool_,
    complex128,
    defaults,
    float64,
    int32,
    int64,
    promote_weak,
)
from pyweb_tensor._src.graph.errors import DTypeError, NotForDevice, ShapeError
from pyweb_tensor._src.graph.functions import gather, reductions, scans, views
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import as_node
from pyweb_tensor._src.graph.functions.scatter import fitted
from pyweb_tensor._src.graph.functions.views import flattened
from pyweb_tensor._src.graph.node import Node, Operand, binary, cast, common_dtype, constant
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import as_axis, as_shape
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime import eager
from pyweb_tensor._src.tensor import advanced_indexing
from pyweb_tensor._src.tensor.advanced_indexing import as_indices
from pyweb_tensor._src.tensor.handle import layout_of, node, node_of, operand, to_node, write
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, ShapeLike

# These only spell keys, as in `s_[::2]`, and hold no data.
s_, index_exp = np.s_, np.index_exp


# Reading and writing by index.
# An index out of range raises: at the call if the indices are on the host, or else at the next read
# that depends on them. Where a write repeats an index, the last value stays.


def _flat_unless(axis: int | None, x: Any) -> Node:
    found = node(x)
    return flattened(found) if axis is None or not found.shape else found


def _integers(indices: Any) -> gather.Indices:
    """Indices, for the functions that take bools as 0 and 1."""
    found = as_indices(indices)
    if found.dtype.kind != "b":
        return found
    return cast(found, int32) if isinstance(found, Node) else found.astype(np.int32)


def take(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    axis: int | None = None,
    out: Tensor | None = None,
    mode: str = "raise",
) -> Tensor:
    """The elements at `indices` along an axis, or of the flattened tensor.

    Negative indices count from the end. `mode` may also be `"wrap"` or `"clip"`.
    """
    taken = gather.take(_flat_unless(axis, x), _integers(indices), axis or 0, mode)
    return deliver("take", taken, out)


def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: int | None = -1) -> Tensor:
    """From each line along an axis, the elements at the matching line of `indices`."""
    return wrap(gather.take_along_axis(_flat_unless(axis, x), as_indices(indices), axis or 0))


def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """The slices along an axis, or the elements, for which a 1-D condition holds."""
    mask = node(condition)
    if len(mask.shape) != 1:
        raise ShapeError(f"compress: the condition has to be 1-D, got shape {mask.shape}")
    taken = gather.take(_flat_unless(axis, a), eager.flatnonzero(mask), axis or 0)
    return deliver("compress", taken, out)


def extract(condition: ArrayLike, arr: ArrayLike) -> Tensor:
    """The elements for which the condition holds, with both flattened."""
    return wrap(gather.take(flattened(node(arr)), eager.flatnonzero(node(condition)), 0))


def _target(name: str, x: Any) -> Tensor:
    if not isinstance(x, Tensor):
        error = NotForDevice if isinstance(x, np.ndarray) else TypeError
        raise error(f"{name}: can only write to a Tensor, got a {type(x).__name__}")
    return x


def _cycled(values: Node, places: Node) -> Node:
    """The flattened values, repeated without end, at the given places."""
    if values.size == 1:
        return views.reshape(values, ())
    return gather.gather(values, binary(ops.REMAINDER, places, values.size))


def put(a: Tensor, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Write values, repeated as needed, at indices of the flattened tensor."""
    places = gather.flat_positions("put", layout_of(_target("put", a)), _integers(ind), mode)
    values = to_node(v, a.dtype)
    if values.size:
        advanced_indexing.put(a, places, _cycled(values, iota(places.shape)))


def put_along_axis(arr: Tensor, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Write to the elements that `take_along_axis` would take."""
    name = "put_along_axis"
    view, picks = layout_of(_target(name, arr)), as_indices(indices)
    if axis is not None:
        places = gather.positions_along(name, view, picks, axis)
    elif len(picks.shape) == 1:
        places = gather.flat_positions(name, view, picks)
    else:
        raise ShapeError(f"{name}: with axis=None, indices have to be 1-D, got {picks.shape}")
    advanced_indexing.put(arr, places, to_node(values, arr.dtype))


def _mask_for(name: str, x: Any, mask: Any) -> Node:
    found = cast(node(mask), bool_)
    if found.size != _target(name, x).size:
        raise ShapeError(f"{name}: the mask has {found.size} elements, and the tensor {x.size}")
    return views.reshape(found, x.shape)


def putmask(a: Tensor, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where the mask holds, write the value with the same flat index, repeating the values."""
    chosen, source = _mask_for("putmask", a, mask), to_node(values, a.dtype)
    if source.size:
        write(a, layout_of(a), graph.where(chosen, _cycled(source, iota(a.shape)), node_of(a)))


def place(arr: Tensor, mask: ArrayLike, vals: ArrayLike) -> None:
    """Write the values in turn, repeated as needed, where the mask holds."""
    chosen, source = _mask_for("place", arr, mask), to_node(vals, arr.dtype)
    if source.size:
        turns = binary(ops.SUBTRACT, scans.scan(ops.ADD, flattened(cast(chosen, int32)), 0), 1)
        values = _cycled(source, views.reshape(turns, arr.shape))
        write(arr, layout_of(arr), graph.where(chosen, values, node_of(arr)))
    elif eager.flatnonzero(chosen).size:
        raise ValueError("place: the mask selects elements, but there are no values")


def copyto(
    dst: Tensor,
    src: ArrayLike,
    casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "same_kind",
    where: ArrayLike = True,
) -> None:
    """Write `src`, broadcast, to the elements of `dst` where `where` holds."""
    dtype, source = _target("copyto", dst).dtype, operand(src, dst)
    given = source.dtype if isinstance(source, Node) else promote_weak(dtype, source)
    if not np.can_cast(given.dtype, dtype.dtype, casting):
        raise DTypeError(f"copyto: cannot cast {given} to {dtype} under the rule {casting!r}")
    values = cast(source, dtype)
    if where is not True:
        mask, old = as_mask("copyto", where), node_of(dst)
        values = graph.where(fitted(mask, old.shape), fitted(values, old.shape), old)
    write(dst, layout_of(dst), values)


def fill_diagonal(a: Tensor, val: ArrayLike, wrap: bool = False) -> None:
    """Write values, repeated as needed, on the main diagonal.

    With `wrap`, the diagonal of a tall matrix starts again after a gap of one row.
    """
    shape, strides, offset = view = layout_of(_target("fill_diagonal", a))
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise ShapeError(f"fill_diagonal: needs a matrix, or axes of one size, got shape {shape}")
    values = to_node(val, a.dtype)
    if values.size and wrap and len(shape) == 2:
        places = gather.flat_positions("fill_diagonal", view, np.arange(0, a.size, shape[1] + 1))
        advanced_indexing.put(a, places, _cycled(values, iota(places.shape)), True)
    elif values.size:
        diagonal = View((min(shape),), (sum(strides),), offset)
        write(a, diagonal, _cycled(values, iota(diagonal.shape)))


def ix_(*args: ArrayLike) -> tuple[Tensor, ...]:
    """1-D indices or masks, shaped so that indexing with them all selects a block."""
    grids = []
    for axis, given in enumerate(args):
        line = node(given)
        if len(line.shape) != 1:
            raise ShapeError(f"ix_: argument {axis} has to be 1-D, got shape {line.shape}")
        if line.dtype is bool_ or not (line.size or hasattr(given, "dtype")):
            line = cast(eager.flatnonzero(line), defaults.integer)
        shape = tuple(line.size if other == axis else 1 for other in range(len(args)))
        grids.append(wrap(views.copy(views.reshape(line, shape))))
    return tuple(grids)


def _direction(name: str, order: str) -> int:
    if order not in ("C", "F"):
        raise ValueError(f"{name}: order has to be 'C' or 'F', got {order!r}")
    return 1 if order == "C" else -1


def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[Tensor, ...]:
    """The coordinates, one tensor for each axis, of flat indices into `shape`."""
    sizes, step = as_shape("unravel_index", shape), _direction("unravel_index", order)
    dtype = defaults.integer if prod(sizes) < 2**31 else int64
    flat = cast(gather.within("unravel_index", _integers(indices), prod(sizes)), dtype)
    return tuple(map(wrap, gather.unravel(flat, sizes[::step])[::step]))


def ravel_multi_index(
    multi_index: Sequence[ArrayLike] | Tensor,
    dims: ShapeLike,
    mode: str | Sequence[str] = "raise",
    order: str = "C",
) -> Tensor:
    """The flat indices into a shape of the given coordinates. `mode` may differ by axis."""
    name = "ravel_multi_index"
    sizes, step = as_shape(name, dims), _direction(name, order)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(sizes):
        raise ShapeError(f"{name}: shape {sizes} needs {len(sizes)} coordinates and modes")
    flat = constant(0, defaults.integer if prod(sizes) < 2**31 else int64)
    for given, size, rule in [*zip(multi_index, sizes, modes, strict=True)][::step]:
        if rule == "raise":
            coordinate = gather.within(name, _integers(given), size)
        else:
            coordinate = gather.checked(name, _integers(given), size, f"shape {sizes}", rule)
        flat = binary(ops.ADD, binary(ops.MULTIPLY, flat, size), cast(coordinate, flat.dtype))
    return wrap(flat)


# Finding and choosing elements.
# Where the size of a result depends on the data, the call blocks once to read that size.


def argmax(
    x: ArrayLike, /, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The first position of the largest value, or of a NaN."""
    return deliver("argmax", reductions.argmax(node(x), axis, keepdims), out)


def argmin(
    x: ArrayLike, /, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The first position of the smallest value, or of a NaN."""
    return deliver("argmin", reductions.argmin(node(x), axis, keepdims), out)


@overload
def where(condition: ArrayLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Tensor: ...
def where(condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /) -> Any:
    """`x1` where the condition is nonzero, and `x2` elsewhere. Without them, `nonzero`."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:  # If it was passed, NumPy makes an array of objects.
        raise NotForDevice("where: pass both x1 and x2, or neither")
    return wrap(graph.where(operand(condition), operand(x1, x2), operand(x2, x1)))


def _coordinates(x: Node) -> list[Node]:
    found = gather.unravel(eager.flatnonzero(x), x.shape)
    return [cast(coordinate, defaults.integer) for coordinate in found]


def nonzero(x: ArrayLike, /) -> tuple[Tensor, ...]:
    """The coordinates of the nonzero elements in row-major order, as one tensor for each axis."""
    values = node(x)
    if not values.shape:
        raise ShapeError("nonzero: a 0-d tensor has no coordinates; reshape it to (1,) first")
    return tuple(map(wrap, _coordinates(values)))


def flatnonzero(a: ArrayLike) -> Tensor:
    """The positions of the nonzero elements in the flattened tensor."""
    return wrap(cast(eager.flatnonzero(node(a)), defaults.integer))


def argwhere(a: ArrayLike) -> Tensor:
    """The coordinates of the nonzero elements, one to a row."""
    x = node(a)
    if not x.shape:
        return wrap(constant(0, defaults.integer, (eager.flatnonzero(x).size, 0), x.device))
    return wrap(views.stack(_coordinates(x), 1))


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are nonzero, over the given axes or all."""
    return wrap(reductions.sum_(cast(node(x), bool_), axis, keepdims, defaults.integer))


def _promoted(choices: Sequence[Any]) -> list[Node]:
    """The choices in their common dtype, with Python's numbers weak."""
    wide = next((x for x in choices if getattr(x, "dtype", bool_) in (float64, complex128)), None)
    given: list[Operand] = [operand(choice, wide) for choice in choices]
    first, *others = sorted(given, key=lambda choice: not isinstance(choice, Node))
    dtype = as_node(first).dtype
    for other in others:
        dtype = common_dtype(constant(0, dtype), other)
    return [cast(choice, dtype) for choice in given]


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Tensor:
    """For each element, the choice of the first condition that holds, or else the default."""
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError(
            f"select: got {len(condlist)} conditions and {len(choicelist)} choices; "
            "pass one choice for each condition, and at least one"
        )
    *choices, result = _promoted([*choicelist, default])
    for condition, choice in zip([*map(node, condlist)][::-1], choices[::-1], strict=True):
        if condition.dtype is not bool_:
            raise DTypeError(f"select: conditions have to be bool, got {condition.dtype}")
        result = graph.where(condition, choice, result)
    return wrap(result)


def choose(
    a: ArrayLike,
    choices: Sequence[ArrayLike] | Tensor,
    out: Tensor | None = None,
    mode: str = "raise",
) -> Tensor:
    """For each element, the choice that `a` numbers. `mode` is as for `take`."""
    count = len(choices)
    if not count:
        raise ValueError("choose: pass at least one choice")
    numbers = _integers(a)
    if mode == "raise":
        picked = gather.within("choose", numbers, count)
    else:
        picked = gather.checked("choose", numbers, count, f"{count} choices", mode)
    picked = cast(picked, defaults.integer)
    options = _promoted(list(choices))
    result = options[0]
    for number, option in enumerate(options):
        result = graph.where(binary(ops.EQUAL, picked, number), option, result)
    return deliver("choose", result, out)


# Calling Python functions on parts of a tensor.


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Tensor:
    """`func1d` of each vector along an axis. It is a Python loop, so prefer an `axis` argument."""
    x = as_tensor(arr)
    axis = as_axis("apply_along_axis", axis, x.shape)
    vectors = moveaxis(x, axis, -1)
    outer = vectors.shape[:-1]
    if 0 in outer:
        raise ShapeError(f"apply_along_axis: shape {x.shape} has no vectors along axis {axis}")
    results = [func1d(vectors[at], *args, **kwargs) for at in np.ndindex(outer)]
    first = as_tensor(results[0])
    joined = stack([tensor(result, first.dtype) for result in results])
    inner = range(first.ndim)
    return moveaxis(
        joined.reshape(outer + first.shape),
        [len(outer) + at for at in inner],
        [axis + at for at in inner],
    )


def piecewise(x: ArrayLike, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Tensor:
    """For each condition, its number or its function of the elements where it holds.

    The last condition that holds counts. One more function is for where none does, in place of 0.
    """
    x = as_tensor(x)
    masks = tensor(condlist, bool_)
    conditions = list(masks) if masks.ndim > x.ndim else [masks]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~stack(conditions).any(0))
    if len(funclist) != len(conditions):
        raise ValueError(
            f"piecewise: got {len(funclist)} functions for {len(conditions)} conditions; "
            "give as many, or one more"
        )
    result = zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result[condition] = piece
        elif (chosen := x[condition]).size:
            result[condition] = piece(chosen, *args, **kw)
    return result
