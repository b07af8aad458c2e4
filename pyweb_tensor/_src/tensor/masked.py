"""`x[mask]` while a function is recorded, when nobody can say how many elements that selects.

It is kept at full length, beside its mask. Elementwise work is done on all of it, and an assignment
through the same mask takes the selected part. Any other use reads the mask, as a plain call does.
"""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any
from weakref import ref

import numpy as np

from pyweb_tensor._src.graph.dtypes import float32, float64
from pyweb_tensor._src.graph.functions import gather, views
from pyweb_tensor._src.graph.modes import is_recording, modes
from pyweb_tensor._src.graph.node import Node, cast, where
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.symbolic import SymbolicScalar
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor import advanced_indexing
from pyweb_tensor._src.tensor.handle import (
    Handle,
    VirtualOwner,
    layout_of,
    node_of,
    owner_of,
    seen_through,
    write,
)
from pyweb_tensor._src.tensor.typing import ORDINARY

_ARITHMETIC = "add and floordiv lshift mod mul or pow rshift sub truediv xor"
_OTHERS = "abs eq ge gt invert le lt ne neg pos"
_OPERATORS = [f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r", "i")]
_OPERATORS += [f"__{name}__" for name in _OTHERS.split()]
# The methods and functions, besides ufuncs, that work on each element by itself.
ELEMENTWISE = frozenset(
    "abs astype ceil clamp clip clone conj copy cos double exp float floor half log log1p long "  # noqa: SIM905
    "maximum minimum nan_to_num neg pow reciprocal relu round rsqrt sigmoid sign sin sqrt square "
    "tanh to where".split()
)
_DESCRIPTIONS = frozenset(("_is_scalar", "device", "dtype", "ndim", "requires_grad"))
_OWN = frozenset(("__class__", "_base", "_dialect", "_scalar", "_spelling", "__array_ufunc__"))
_MAX_COMPARED = 64  # Nodes, in telling whether two masks are the same.


class Selection(VirtualOwner):
    """The base of a masked tensor. `mask` has the axis to select from, and ones for those after."""

    __slots__ = ("_found", "_tensor", "full", "mask")

    def __init__(self, tensor: Any, full: Any, mask: Node) -> None:
        self._base, self._tensor, self._found = None, ref(tensor), None
        self.full, self.mask = full, mask

    @property
    def owner(self) -> Handle:  # type: ignore[override]
        """The tensor, which becomes an ordinary one."""
        if self._found is None:
            tensor: Any = self._tensor()
            key = (..., views.reshape(self.mask, self.mask.shape[:1]))
            value = advanced_indexing.read(self.full, key + (slice(None),) * self.after)
            object.__dict__["__class__"].__set__(tensor, type(self.full))
            tensor._node, tensor._base = node_of(self.full._wrap(value)), None
            tensor._view = dense(value.shape)
            if modes.recording:
                modes.recording.note_made(tensor)
            self._found = tensor
        return self._found  # type: ignore[no-any-return]

    @property
    def after(self) -> int:
        return len(self.mask.shape) - 1

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return node_of(self.owner)

    def written(self, view: View, values: Node) -> Node:
        return views.update(self._node, view, values)


class Masked:
    """Mixed into the class of a tensor."""

    __slots__ = ()

    _base: Selection

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        selection = self._base
        if name in _DESCRIPTIONS:
            return getattr(selection.full, name)
        if name in ELEMENTWISE and hasattr(selection.full, name):
            return lambda *args, **options: elementwise(_method(name), self, *args, **options)
        if name in ("sum", "mean"):
            return lambda *args, **options: _reduced(name, self, args, options)
        return getattr(selection.owner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "__class__":  # A dialect adopts it.
            self._base.full.__class__ = value
            object.__setattr__(self, name, _masked_class(value))
        else:
            setattr(self._base.owner, name, value)

    def __getitem__(self, key: Any) -> Any:
        """New axes after the selected one, as in `x[mask][:, None]`, need no read."""
        selection, full = self._base, self._base.full
        if full.ndim == selection.after + 1 and type(key) is tuple and key and key[0] is not None:
            is_whole = [x is None or (type(x) is slice and x == slice(None)) for x in key]
            if all(is_whole):
                part = full[key]
                shape = (len(part), *[1] * (part.ndim - 1))
                return _masked(part, views.reshape(selection.mask, shape))
        return selection.owner[key]  # type: ignore[index]


def _method(name: str) -> Callable[..., Any]:
    def call(x: Any, *args: Any, **options: Any) -> Any:
        return getattr(x, name)(*args, **options)

    call.__name__ = name
    return call


def _operator(name: str) -> Callable[..., Any]:
    def method(self: Any, *others: Any) -> Any:
        selection = self._base
        result = elementwise(_method(name), self, *others)
        if name.startswith("__i") and name != "__invert__" and is_masked(result):
            selection.full = result._base.full
            return self
        return result

    return method


@cache
def _masked_class(kind: Any) -> type:
    members = {name: _operator(name) for name in _OPERATORS if hasattr(kind, name)}
    members |= {"__slots__": (), "__module__": kind.__module__}  # type: ignore[dict-item]
    made: type = type.__new__(type(kind), kind.__name__, (Masked, kind), members)
    ORDINARY.discard(made)  # So that a public function looks at it.
    return made


def _masked(full: Any, mask: Node) -> Any:
    kind: Any = type(full)
    tensor: Any = object.__new__(_masked_class(kind))
    object.__setattr__(tensor, "_base", Selection(tensor, full, mask))
    return tensor


def is_masked(x: Any) -> bool:
    return issubclass(type(x), Masked)


def _parts(handle: Handle, items: tuple[Any, ...]) -> tuple[View, tuple[int, ...], Node] | None:
    """For a key with one mask on the device: the view that it selects from, and both flattened."""
    masks = [*filter(advanced_indexing.is_array, items)]
    if len(masks) != 1 or not isinstance(mask := masks[0], Node) or mask.dtype.kind != "b":
        return None
    view, [(_, axes)], rest, at = advanced_indexing.select(layout_of(handle), items)
    target = view.permute([*rest[:at], *axes, *rest[at:]])
    if not (mask.shape and mask.size and prod(target.shape)):
        return None
    before, after = target.shape[:at], target.shape[at + len(axes) :]
    return target, (*before, mask.size, *after), views.reshape(mask, (mask.size, *[1] * len(after)))


def read(tensor: Any, items: tuple[Any, ...]) -> Any:
    """`tensor[items]` as a masked tensor, or None if it has to be an ordinary one."""
    if not is_recording() or (parts := _parts(tensor, items)) is None:
        return None
    target, shape, mask = parts
    if gather.known(next(filter(advanced_indexing.is_array, items))) is not None:
        return None
    values = _guarded(mask, views.reshape(seen_through(tensor, target), shape))
    return _masked(tensor._wrap(views.copy(values)), mask)


def assign(tensor: Handle, items: tuple[Any, ...], value: Any) -> bool:
    """`tensor[items] = value`, if that is a masked tensor with the same mask."""
    if not is_masked(value) or (parts := _parts(tensor, items)) is None:
        return False
    target, shape, mask = parts
    new = node_of(value._base.full)
    sizes = zip(reversed(new.shape), reversed(shape), strict=False)
    fits = len(new.shape) <= len(shape) and all(size in (1, room) for size, room in sizes)
    if not (fits and are_same(mask, value._base.mask)):
        return False
    old = views.reshape(views.view_of(owner_of(tensor)._node, target), shape)
    merged = views.reshape(where(mask, cast(new, old.dtype), old), target.shape)
    del old  # It would count as held, and keep the write from being in place.
    write(tensor, target, merged)
    return True


def elementwise(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a function that works on each element by itself. Some operand is masked."""
    given = (*args, *options.values())
    selections = [x._base for x in given if is_masked(x)]
    mask = selections[0].mask
    is_power = "pow" in function.__name__ and all(x.full.dtype.kind in "biu" for x in selections)
    can_fail = is_power and not isinstance(given[-1], int | float)  # On an element left out.
    if "out" in options or can_fail or not all(_fits(x, mask) for x in given):
        for selection in selections:
            _ = selection.owner
        return function(*args, **options)

    def full(x: Any) -> Any:
        if is_masked(x):
            return x._base.full
        if isinstance(x, Handle) and node_of(x).tape is not None:
            return x._wrap(_guarded(mask, node_of(x)))  # type: ignore[attr-defined]
        return x

    result = function(*map(full, args), **{key: full(x) for key, x in options.items()})
    return _masked(result, mask) if isinstance(result, Handle) else result


def _fits(x: Any, mask: Node) -> bool:
    """Whether an operand means the same beside the full length as beside the selected part."""
    if is_masked(x):
        return are_same(x._base.mask, mask)
    shape = x.shape if isinstance(x, Handle | np.ndarray) else ()  # type: ignore[union-attr]
    is_spread = len(shape) < len(mask.shape) or shape[-len(mask.shape)] == 1
    return is_spread and not isinstance(x, list | tuple | range)


def _reduced(name: str, x: Any, args: Any, options: Any) -> Any:
    selection, full = x._base, x._base.full
    values = node_of(full)
    if args or options or (name == "mean" and values.dtype not in (float32, float64)):
        return getattr(selection.owner, name)(*args, **options)
    total = full._wrap(where(selection.mask, values, values.zeros())).sum()
    if name == "sum":
        return total
    count = full._wrap(views.broadcast_to(selection.mask, values.shape)).sum()
    return total / full._wrap(cast(node_of(count), values.dtype))


def _guarded(mask: Node, x: Node) -> Node:
    """The same values. Those that are left out pass on no gradient, not even a NaN."""
    if x.tape is None:
        return x
    return where(mask, x, views.untracked(x))


def are_same(a: Node, b: Node) -> bool:
    """Whether two nodes have the same value, as those of `x > 0` and `x > 0` have."""
    pairs = [(a, b)]
    for x, y in pairs:
        while x.op is COPY:
            x = x.srcs[0]
        while y.op is COPY:
            y = y.srcs[0]
        if x is y:
            continue
        if x.op is BUFFER or len(pairs) > _MAX_COMPARED or _description(x) != _description(y):
            return False
        pairs += zip(x.srcs, y.srcs, strict=True)
    return True


def _description(x: Node) -> tuple[Any, ...]:
    value = [x.value.slot] if type(x.value) is SymbolicScalar else x.value
    return x.op, x.shape, x.dtype, x.arg, value, len(x.srcs)
