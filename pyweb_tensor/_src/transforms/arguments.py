"""The arguments of a jitted call: what selects a recording, and what is a run-time value."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations
from typing import Any
from weakref import ref

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, defaults, scoped_spelling
from pyweb_tensor._src.graph.modes import autocast_dtypes, modes, recording_into
from pyweb_tensor._src.graph.pytree import leaves, structure_of
from pyweb_tensor._src.graph.symbolic import SymbolicScalar, fixed, plain
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.tensor.handle import (
    Handle,
    VirtualOwner,
    base_of,
    exports,
    layout_of,
    node_of,
    root_of,
    take_host_writes,
    write,
)
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.bindings import Variable
from pyweb_tensor._src.transforms.lookups import is_variable
from pyweb_tensor._src.transforms.purity import is_value
from pyweb_tensor._src.transforms.results import view_on
from pyweb_tensor._src.transforms.stand_ins import StandIn


class Same:
    """Equal to another only for the same object, which it does not keep alive."""

    def __init__(self, target: Any) -> None:
        self.target = ref(target)
        self._id = id(target)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self.target() is other.target()


def current_modes() -> tuple[Any, ...]:
    spelling = scoped_spelling.get() or defaults.of_pw
    of_torch = defaults.of_torch, autocast_dtypes.get(), modes.leaf_hooks
    return modes.tracks_gradients, spelling, of_torch


class Arguments:
    """`key` has the structure, shapes and dtypes; `owners`, `numbers` and `roots` have the rest."""

    _is_sharing = False

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        options: dict[str, Any],
        variables: Sequence[Variable],
    ) -> None:
        self.args, self.options, self.variables = args, options, variables
        self.owners: list[Any] = []  # Each once.
        self.numbers: list[Any] = []
        self.roots: list[Any] = [function]  # Then other objects, then the variables' holders.
        self.copies: list[tuple[Any, Tensor, int]] = []  # (given, copy, serial)
        self.places: list[tuple[Any, Any, Any]] = []  # For each variable: (holder, key, value).
        self.stand_ins: dict[int, Tensor] = {}  # For arrays and some views, by their ids.
        self.positions: dict[int, int] = {}  # In `owners`, by id.
        self.structures = [structure_of(x, self._describe) for x in args]
        if options:
            self.structures.append(structure_of(options, self._describe))
        if variables:
            self._locate(variables)
        self.key = (*self.structures, len(args), *current_modes())

    def overlaps(self, others: Iterable[Any]) -> bool:
        """Whether an argument that was copied shares elements with these arrays or owners."""
        return any(
            root_of(given) is other
            if isinstance(given, Tensor)
            else isinstance(other, np.ndarray) and np.may_share_memory(given, other)
            for other in others
            for given, _, _ in self.copies
        )

    def share_copies(self) -> None:
        """For a call without `jit`: keep each copy and its original in step, until `write_back`."""
        from pyweb_tensor._src.tensor.exporting import borrow
        from pyweb_tensor._src.tensor.tying import tie

        with recording_into(None):
            self.write_back()
            self._is_sharing = True
            for given, copy, _ in self.copies:
                if isinstance(given, Tensor):
                    tie(copy, base_of(given), layout_of(given))
                elif given.dtype.isnative:
                    borrow(copy, given)

    def write_back(self) -> None:
        for at, (given, copy, serial) in enumerate(self.copies):
            if self._is_sharing and id(copy) in exports:
                take_host_writes([copy])
                if shared := exports.get(id(copy)):
                    shared.end()
            if copy._node.serial == serial:
                continue
            self.copies[at] = given, copy, copy._node.serial
            if isinstance(given, Tensor):
                write(given, layout_of(given), node_of(copy))
            elif given.flags.writeable or not np.array_equal(given, copy.numpy(), equal_nan=True):
                given[...] = copy.numpy()

    def _locate(self, variables: Sequence[Variable]) -> None:
        seen = set()
        for variable in variables:
            holder, value = variable.locate(self.roots)
            if (id(holder), variable.key) in seen or not is_variable(value):
                holder = value = None
            seen.add((id(holder), variable.key))
            self.places.append((holder, variable.key, value))
            self.structures.append(structure_of(value, self._describe))
        self.roots += [holder for holder, _, _ in self.places]
        self.structures.append((None, tuple([holder is None for holder, _, _ in self.places])))

    def _describe(self, x: Any) -> tuple[Any, ...]:
        if isinstance(x, Tensor):
            if x._dialect and (attributes := getattr(x, "__dict__", None)):
                self.roots.append(attributes)
                return *self._tensor(x), "with attributes"
            return self._tensor(x)
        if type(x) is SymbolicScalar:
            x = fixed(x)
        if type(x) in (int, float) or isinstance(x, (np.integer, np.floating)):
            self.numbers.append(x)
            return "number", type(x)
        if type(x) in (np.ndarray, np.memmap) and x.dtype.kind in "biufc":
            if id(x) not in self.stand_ins:
                self._upload(x)
            return self._tensor(self.stand_ins[id(x)])
        if is_value(x) and isinstance(x, Hashable):
            return "value", type(x), x
        self.roots.append(x)
        return ("object",)

    def _upload(self, array: Array) -> None:
        """Arrays that overlap become views of one tensor, so that each sees the others' writes."""
        group = [array]
        if len(self.args) + len(self.options) > 1 or array is not next(iter(self.args), None):
            group = _overlapping(array, leaves((self.args, self.options)))
        memory, views = _span(group) if len(group) > 1 else (array, [None])
        copy = StandIn(memory)
        self.copies.append((memory, copy, copy._node.serial))
        for member, view in zip(group, views, strict=True):
            self.stand_ins[id(member)] = copy if view is None else view_on(copy, StandIn, view)

    def _tensor(self, x: Tensor) -> tuple[Any, ...]:
        owner, view = x._base, None
        if owner is None:
            return "tensor", view, self._owner(x)
        whole = root_of(x)._node
        device = whole.device or devices.default
        # A plan in chunks depends on the offset, and a replay's gradient skips the view.
        if (device and device.target.needs_chunks(whole.nbytes) and self._may_copy(x)) or (
            whole.tape is not None and _has_own_gradient(x, whole.tape)
        ):
            if id(x) not in self.stand_ins:
                self.stand_ins[id(x)] = copy = x.copy()
                self.copies.append((x, copy, copy._node.serial))
            return self._tensor(self.stand_ins[id(x)])
        self.numbers.append(plain(x._view.offset))
        return "tensor", (type(x), type(x._view), x._view[:2]), self._base(owner)

    def _may_copy(self, x: Tensor) -> bool:
        given = [y for y in leaves((self.args, self.options)) if isinstance(y, Tensor)]
        shared = [y for y in given if y is not x and root_of(y) is root_of(x)]
        return not x.requires_grad and all(_is_apart(x, y) for y in shared)

    def _base(self, owner: Handle) -> Any:
        if not isinstance(owner, VirtualOwner):
            return self._owner(owner)
        parts = owner.parts().values()
        return type(owner), *[self._base(x) if isinstance(x, Handle) else x for x in parts]

    def _owner(self, owner: Any) -> Any:
        at = self.positions.setdefault(id(owner), len(self.owners))
        if at < len(self.owners):
            return at
        self.owners.append(owner)
        whole = owner._node
        return (
            type(owner),
            whole.shape,
            whole.dtype,
            whole.is_weak,
            not whole.shape and owner._is_scalar,
            whole.tape and whole.tape.is_leaf,
            getattr(owner, "_on_cuda", False),
            # A gradient that is there already belongs to this very object.
            getattr(owner, "_grad", None) is None or Same(owner),
        )


def _has_own_gradient(view: Tensor, owner: Any) -> bool:
    """Whether `retain_grad` or a hook waits for the gradient of a view."""
    from pyweb_tensor._src.autograd.routes import next_stop

    return modes.tracks_gradients and next_stop(getattr(view, "_via", None), owner) is not None


def _is_apart(a: Tensor, b: Tensor) -> bool:
    def bounds(view: View) -> tuple[int, int]:
        reach = [(n - 1) * stride for n, stride in zip(view.shape, view.strides, strict=True)]
        low, high = sum(n for n in reach if n < 0), sum(n for n in reach if n > 0)
        return view.offset + low, view.offset + high

    first, second = sorted([bounds(layout_of(a)), bounds(layout_of(b))])
    return first[1] < second[0]


def _overlapping(array: Array, given: list[Any]) -> list[Array]:
    arrays = {id(x): x for x in given if isinstance(x, np.ndarray) and x.dtype == array.dtype}
    group = [arrays.pop(id(array))]
    for member in group:
        found = [key for key, x in arrays.items() if np.may_share_memory(member, x)]
        group += map(arrays.pop, found)
    is_shared = any(np.shares_memory(a, b) for a, b in combinations(group, 2))
    return group if is_shared and any(x.flags.writeable for x in group) else [array]


def _span(arrays: list[Array]) -> tuple[Array, list[Any]]:
    """The memory that some arrays lie in, and each as a view of that."""
    size, bounds = arrays[0].itemsize, [*map(np.lib.array_utils.byte_bounds, arrays)]
    start, end = min(low for low, _ in bounds), max(high for _, high in bounds)
    first = arrays[[low for low, _ in bounds].index(start)][None]
    corner = first[tuple(slice(None, None, -1 if n < 0 else 1) for n in first.strides)]
    memory = np.lib.stride_tricks.as_strided(corner, ((end - start) // size,), (size,))
    offsets = [(x.__array_interface__["data"][0] - start) // size for x in arrays]
    return memory, [
        View(x.shape, tuple(n // size for n in x.strides), offset)
        for x, offset in zip(arrays, offsets, strict=True)
    ]
