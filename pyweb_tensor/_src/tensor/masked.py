"""`x[mask]` for a mask on the device, when nobody knows yet how many elements that selects.

It is kept at full length, beside its mask. Elementwise work is done on all of it, and an assignment
through the same mask takes the selected part. Any other use reads the mask, and from then on the
tensor is an ordinary one.
"""

import operator
from collections.abc import Callable
from functools import cache
from itertools import zip_longest
from math import prod
from threading import get_ident
from typing import Any
from weakref import ref

import numpy as np

from pyweb_tensor._src.graph.dtypes import float32, float64
from pyweb_tensor._src.graph.functions import gather, views
from pyweb_tensor._src.graph.functions.reductions import sum_
from pyweb_tensor._src.graph.modes import is_recording, modes, tracking
from pyweb_tensor._src.graph.node import Node, cast, where
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.symbolic import SymbolicScalar
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.runtime.backlog import EAGER_DEPTH
from pyweb_tensor._src.tensor import advanced_indexing
from pyweb_tensor._src.tensor.handle import (
    Handle,
    VirtualOwner,
    layout_of,
    node_of,
    owner_of,
    seen_through,
    tape_of,
    write,
)
from pyweb_tensor._src.tensor.interop import has_own_behaviour
from pyweb_tensor._src.tensor.typing import NUMBERS, ORDINARY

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
REDUCTIONS = frozenset(("mean", "sum"))
_DESCRIPTIONS = frozenset(("_is_scalar", "device", "dtype", "ndim", "requires_grad"))
_OWN = frozenset(("_dialect", "_scalar", "_spelling", "__array_ufunc__"))
_TRAPS = frozenset(("raise", "call"))
_MAX_COMPARED = 64  # Nodes, in telling whether two masks are the same.
# Outside a recording, these bound the work and the memory that saving a read may cost.
MAX_SIZE = 2**24
MAX_LIVE = 8
MAX_OPS = 32

# Weak references to the selections whose masks have not been read, oldest first, as keys.
live: dict[ref["Selection"], None] = {}


class Selection(VirtualOwner):
    """The base of a masked tensor. `mask` has the axis to select from, and ones for those after."""

    __slots__ = ("__weakref__", "_found", "_tensor", "full", "is_recorded", "mask", "ops", "thread")

    def __init__(self, tensor: Any, full: Any, mask: Node, ops: int) -> None:
        self._base, self._tensor, self._found = None, ref(tensor), None
        self.full, self.mask, self.is_recorded = full, mask, is_recording()
        self.ops = ops  # The longest run of elementwise ops that led to it.
        self.thread = get_ident()
        live[ref(self, lambda weak: live.pop(weak, None))] = None

    @property
    def owner(self) -> Handle:  # type: ignore[override]
        """The tensor, which becomes an ordinary one."""
        if self._found is None:
            tensor: Any = self._tensor()
            key = (..., views.reshape(self.mask, self.mask.shape[:1]))
            with tracking(True):  # The mode that counts was that of the ops which made `full`.
                value = advanced_indexing.read(self.full, key + (slice(None),) * self.after)
                value = node_of(self.full._wrap(value))
            object.__dict__["__class__"].__set__(tensor, type(self.full))
            tensor._node, tensor._base, tensor._view = value, None, dense(value.shape)
            if modes.recording:
                modes.recording.note_made(tensor)
            self._found = tensor
            live.pop(ref(self), None)
        return self._found  # type: ignore[no-any-return]

    @property
    def after(self) -> int:
        return len(self.mask.shape) - 1

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return node_of(self.owner)

    def written(self, view: View, values: Node) -> Node:
        return views.update(self._node, view, values)


def read_masks(spared: int = 0) -> None:
    """Make ordinary tensors of the selections from outside any recording, but for the newest.

    Those of another thread are left alone, since it may be writing to one.
    """
    waiting = [x for weak in [*live] if (x := weak()) and not x.is_recorded]
    own = [x for x in waiting if x.thread == get_ident()]
    for selection in own[: max(len(own) - spared, 0)]:
        try:
            _ = selection.owner
        except Exception:  # A mask that cannot be read raises at a use of its own tensor.
            live.pop(ref(selection), None)


def _selection(x: Any) -> Selection:
    found: Selection = object.__getattribute__(x, "_base")
    return found


class Masked:
    """Mixed into the class of a tensor."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        selection = _selection(self)
        if name == "__class__":
            return type(selection.full)
        if name == "_base" and selection.is_recorded:
            return selection
        if name in _DESCRIPTIONS:
            return getattr(selection.full, name)
        if name in ELEMENTWISE and hasattr(selection.full, name):
            return lambda *args, **options: elementwise(_method(name), self, *args, **options)
        if name in REDUCTIONS:
            return lambda *args, **options: reduction(_method(name), self, *args, **options)
        return getattr(selection.owner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "__class__":  # A dialect adopts it.
            _selection(self).full.__class__ = value
            object.__setattr__(self, name, _masked_class(value))
        else:
            setattr(_selection(self).owner, name, value)

    def __getitem__(self, key: Any) -> Any:
        """A recording needs no read for new axes after the selected one: `x[mask][:, None]`."""
        selection = _selection(self)
        full, is_first = selection.full, selection.full.ndim == selection.after + 1
        if selection.is_recorded and is_first and type(key) is tuple and key and key[0] is not None:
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
    """It applies Python's operator again, which picks a side by the ordinary tensors' classes."""
    is_reflected = not hasattr(operator, name)
    function = getattr(operator, name.replace("__r", "__", 1) if is_reflected else name)

    def method(self: Any, *others: Any) -> Any:
        operands = (*others, self) if is_reflected else (self, *others)
        return elementwise(function, *operands)

    return method


@cache
def _masked_class(kind: Any) -> type:
    members = {name: _operator(name) for name in _OPERATORS if hasattr(kind, name)}
    members |= {"__slots__": (), "__module__": kind.__module__}  # type: ignore[dict-item]
    made: type = type.__new__(type(kind), kind.__name__, (Masked, kind), members)
    ORDINARY.discard(made)  # So that a public function looks at it.
    return made


def _masked(full: Any, mask: Node, ops: int = 0) -> Any:
    if len(live) >= MAX_LIVE and not is_recording():
        read_masks(MAX_LIVE - 1)
    kind: Any = type(full)
    tensor: Any = object.__new__(_masked_class(kind))
    object.__setattr__(tensor, "_base", Selection(tensor, full, mask, ops))
    return tensor


def is_masked(x: Any) -> bool:
    return issubclass(type(x), Masked)


def _parts(handle: Handle, items: tuple[Any, ...]) -> tuple[View, tuple[int, ...], Node] | None:
    """For a key with one mask on the device: the view that it selects from, and both flattened."""
    masks = [item for item in items if type(item) is Node or type(item) is np.ndarray]
    if len(masks) != 1 or type(mask := masks[0]) is not Node or mask.dtype.kind != "b":
        return None
    target, at, rank = layout_of(handle), 0, len(mask.shape)
    if len(items) > 1 or not rank or type(target) is not View or target.shape[:rank] != mask.shape:
        view, [(_, axes)], rest, at = advanced_indexing.select(target, items)
        target = view.permute([*rest[:at], *axes, *rest[at:]])
    if not rank or 0 in mask.shape or 0 in target.shape:
        return None
    before, size, after = target.shape[:at], prod(mask.shape), target.shape[at + rank :]
    return target, (*before, size, *after), views.reshape(mask, (size, *[1] * len(after)))


def read(tensor: Any, items: tuple[Any, ...]) -> Any:
    """`tensor[items]` as a masked tensor, or None if it has to be an ordinary one."""
    if (parts := _parts(tensor, items)) is None:
        return None
    target, shape, mask = parts
    if not (is_recording() or _is_worth_deferring(tensor, mask, prod(shape))):
        return None
    if gather.known(mask) is not None:
        return None
    values = _guarded(mask, views.reshape(seen_through(tensor, target), shape))
    return _masked(tensor._wrap(views.copy(values)), mask)


def _is_worth_deferring(tensor: Any, mask: Node, size: int) -> bool:
    """Outside a recording."""
    is_pinned = mask.depth >= EAGER_DEPTH  # Other code may change it.
    return not is_pinned and size <= MAX_SIZE and _is_plain_array(tensor)


def _is_plain_array(tensor: Any) -> bool:
    """PyTorch's tensors have a place, and tracked ones a graph, that others can inspect."""
    return (tensor._dialect is None or hasattr(tensor, "_spelling")) and tape_of(tensor) is None


def assign(tensor: Handle, items: tuple[Any, ...], value: Any) -> bool:
    """`tensor[items] = value`, if that is a masked tensor with the same mask."""
    if not is_masked(value) or (parts := _parts(tensor, items)) is None:
        return False
    target, shape, mask = parts
    new = node_of(_selection(value).full)
    sizes = zip(reversed(new.shape), reversed(shape), strict=False)
    fits = new.shape == shape or (
        len(new.shape) <= len(shape) and all(size in (1, room) for size, room in sizes)
    )
    if not (fits and are_same(mask, _selection(value).mask)):
        return False
    old = views.reshape(views.view_of(owner_of(tensor)._node, target), shape)
    merged = views.reshape(where(mask, cast(new, old.dtype), old), target.shape)
    del old  # It would count as held, and keep the write from being in place.
    write(tensor, target, merged)
    return True


def elementwise(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a function that works on each element by itself. Some operand may be masked."""
    given = (*args, *options.values())
    selections = [_selection(x) for x in given if is_masked(x)]
    if selections and "out" not in options and _works_at_full_length(function, given, selections):
        mask = selections[0].mask

        def full(x: Any) -> Any:
            if is_masked(x):
                return _selection(x).full
            if isinstance(x, Handle) and tape_of(x) is not None:
                return x._wrap(_guarded(mask, node_of(x)))  # type: ignore[attr-defined]
            return x

        result = function(*map(full, args), **{key: full(x) for key, x in options.items()})
        ops = 1 + max(selection.ops for selection in selections)
        for selection in selections:
            if result is selection.full:  # As from `+=`.
                selection.ops = ops
                return selection._tensor()
        # A view has to be one of the operand itself, and strings, say, cannot be masked.
        if isinstance(result, Handle) and result._base is None:
            return _masked(result, mask, ops)
    for selection in selections:
        _ = selection.owner
    return function(*args, **options)


def _works_at_full_length(
    function: Callable[..., Any], given: tuple[Any, ...], selections: list[Selection]
) -> bool:
    first, name = selections[0], function.__name__
    is_power = "pow" in name and all(x.full.dtype.kind in "biu" for x in selections)
    if is_power and not isinstance(given[-1], int | float):
        return False  # It could fail on an element that is left out.
    if not first.is_recorded and not _TRAPS.isdisjoint(np.geterr().values()):
        return False  # An element that is left out must not raise.
    shapes = set()
    for x in given:
        if type(x) in NUMBERS or type(x) is SymbolicScalar:
            continue
        if is_masked(x):
            selection = _selection(x)
            if selection is not first and not are_same(selection.mask, first.mask):
                return False
            if selection.ops >= MAX_OPS and not selection.is_recorded:
                return False
            shapes.add(selection.full.shape)
        elif isinstance(x, Handle) and not (first.is_recorded or _is_plain_array(x)):
            return False
        elif type(x) is np.ndarray or isinstance(x, Handle):
            # It has to mean the same beside the full length as beside the selected part.
            shapes.add(shape := x.shape)  # type: ignore[union-attr]
            if len(shape) > first.after and shape[-1 - first.after] != 1:
                return False
        elif type(x) in (list, tuple, range) or has_own_behaviour(x) or np.ndim(x):
            return False
    if first.is_recorded or len(shapes) == 1:
        return True
    return prod(map(max, zip_longest(*map(reversed, shapes), fillvalue=1))) <= MAX_SIZE


def reduction(function: Callable[..., Any], x: Any, /, *args: Any, **options: Any) -> Any:
    """Call one of `REDUCTIONS`. Over the selected axis, it can leave elements out by itself."""
    if not is_masked(x):
        return function(x, *args, **options)
    selection, full = _selection(x), _selection(x).full
    [axis, *others] = [*args, *options.values()] or [None]
    axes = -1 - selection.after, full.ndim - 1 - selection.after
    is_across = axis is None or (type(axis) is int and axis in axes)
    if others or not is_across or not {"axis", "dim"}.issuperset(options):
        return function(selection.owner, *args, **options)
    values = node_of(full)
    if function.__name__ == "mean" and values.dtype not in (float32, float64):
        return function(selection.owner, *args, **options)
    total = full._wrap(where(selection.mask, values, values.zeros())).sum(*args, **options)
    if function.__name__ == "sum":
        return total
    copies = 1 if axis is not None else values.size // selection.mask.size
    count = cast(sum_(selection.mask, None, False), values.dtype) * copies
    return total / full._wrap(count)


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
