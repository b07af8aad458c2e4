"""The arguments of a jitted call: what selects a recording, and what is a run-time value."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations
from typing import Any
from weakref import ref

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, defaults, scoped_spelling
from pyweb_tensor._src.graph.modes import autocast_dtypes, modes
from pyweb_tensor._src.graph.pytree import Structure, leaves, structure_of
from pyweb_tensor._src.graph.symbolic import HostProgram, SymbolicScalar, fixed, plain
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.tensor.handle import Handle, VirtualOwner, layout_of, node_of, root_of, write
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.bindings import Variable, replace_at, value_at
from pyweb_tensor._src.transforms.purity import is_value
from pyweb_tensor._src.transforms.reads import is_variable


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

    def write_back(self) -> None:
        for given, copy, serial in self.copies:
            if copy._node.serial == serial:
                continue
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
        copy = Tensor(memory)
        self.copies.append((memory, copy, copy._node.serial))
        for member, view in zip(group, views, strict=True):
            self.stand_ins[id(member)] = copy if view is None else copy._viewed(view)

    def _tensor(self, x: Tensor) -> tuple[Any, ...]:
        owner, view = x._base, None
        if owner is None:
            return "tensor", view, self._owner(x)
        whole = root_of(x)._node
        device = whole.device or devices.default
        if device and device.target.needs_chunks(whole.nbytes) and self._may_copy(x):
            # A plan in chunks depends on the offset.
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
        names = [name for kind in type(owner).__mro__[:-2] for name in kind.__slots__]  # type: ignore[attr-defined]
        parts = [getattr(owner, name) for name in names]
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
            # A gradient that is there already belongs to this very object.
            getattr(owner, "_grad", None) is None or Same(owner),
        )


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


class Substitution:
    """The arguments as the function gets them: arrays as tensors and, to record, numbers symbolic.

    The function works on the caller's own lists and dicts, so their items are replaced for a while.
    """

    def __init__(self, arguments: Arguments, program: HostProgram | None) -> None:
        self.stored: dict[int, Any] = {}  # The values that the function gave variables, by number.
        self.has_changed_containers = False
        self._arguments = arguments
        self._symbols = program and [program.argument(number) for number in arguments.numbers]
        self._numbers = iter(self._symbols or ())
        self._originals: dict[int, tuple[Any, Any]] = {}  # (stand-in, original), by the id.
        self._containers: dict[int, tuple[Any, list[int], list[Any]]] = {}  # With their items.
        self._variables: list[tuple[int, Any]] = []  # (number, stand-in)

    def apply(self) -> tuple[Sequence[Any], dict[str, Any]]:
        arguments = self._arguments
        structures = iter(arguments.structures)
        args = [self._tree(x, next(structures)) for x in arguments.args]
        options = arguments.options and self._tree({**arguments.options}, next(structures))
        for at, (holder, key, value) in enumerate(
            arguments.places if self._symbols is not None else ()
        ):
            stand_in = self._tree(value, next(structures))
            if holder is not None:
                self._variables.append((at, stand_in))
                replace_at(holder, key, stand_in)
        return args, options

    def show_types(self, names: set[str]) -> None:
        """Make the numbers under these names plain, for a line that could tell the difference."""
        for position, (at, stand_in) in enumerate(self._variables):
            holder, key, _ = self._arguments.places[at]
            is_named = not isinstance(key, str) or key in names
            if is_named and value_at(holder, key) is stand_in:
                self._variables[position] = at, (value := without_symbols(stand_in, fixed))
                replace_at(holder, key, value)

    def undo(self) -> None:
        """Put back what the function has not replaced."""
        while self._variables:
            at, stand_in = self._variables[-1]
            holder, key, original = self._arguments.places[at]
            if (value := value_at(holder, key)) is not stand_in:
                self.stored[at] = value
            replace_at(holder, key, without_symbols(original if value is stand_in else value))
            self._variables.pop()
        for container, ids, _ in self._containers.values():
            self.has_changed_containers |= ids != [*map(id, _parts(container))]
            for key, item in [*_items(container)]:
                original = self._originals.get(id(item), (item, item))[1]
                if (original := without_symbols(original)) is not item:
                    replace_at(container, key, original)
        self._containers.clear()

    def _tree(self, tree: Any, structure: Structure) -> Any:
        container, setting, *children = structure
        if container is None:
            new = self._leaf(tree, setting)
        elif id(tree) in self._containers:  # One set of symbols has to serve for both places.
            for x in (*leaves(tree), *self._skipped(structure)):
                fixed(x._view.offset if isinstance(x, Tensor) and x._base is not None else x)
            return tree
        elif isinstance(tree, (list, dict)):
            self._containers[id(tree)] = tree, [], []
            for (key, item), child in zip([*_items(tree)], children, strict=True):
                if (new := self._tree(item, child)) is not item:
                    replace_at(tree, key, new)
            self._containers[id(tree)] = tree, [*map(id, parts := _parts(tree))], parts
            return tree
        else:
            items = [*container.split(tree)[1]]
            made = [self._tree(item, child) for item, child in zip(items, children, strict=True)]
            is_same = [*map(id, made)] == [*map(id, items)]
            new = tree if is_same else container.join(setting, made)
        if new is not tree:
            self._originals[id(new)] = new, tree
        return new

    def _skipped(self, structure: Structure) -> Iterator[Any]:
        container, setting, *children = structure
        for child in children:
            yield from self._skipped(child)
        if container is None and (
            setting[0] == "number" or (setting[0] == "tensor" and setting[1])
        ):
            yield next(self._numbers, None)

    def _leaf(self, x: Any, description: tuple[Any, ...]) -> Any:
        if description[0] == "number":
            return next(self._numbers, x)
        x = self._arguments.stand_ins.get(id(x), x)
        if description[0] == "tensor" and description[1] and self._symbols:
            moved = object.__new__(type(x))
            moved._base, moved._view = x._base, x._view._replace(offset=next(self._numbers))
            return moved
        return x

    def owned_views(self) -> list[tuple[Tensor, Tensor]]:
        """(stand-in, original) for each view that has got elements of its own during the call."""
        return [
            (new, old)
            for new, old in self._originals.values()
            if isinstance(old, Tensor) and old._base is not None and new._base is None
            if id(old) not in self._arguments.stand_ins
        ]


def without_symbols(x: Any, value_of: Callable[[Any], Any] = plain, depth: int = 4) -> Any:
    """The same with plain numbers. Lists and dicts are changed in place."""
    if type(x) is SymbolicScalar:
        return value_of(x)
    if depth and issubclass(type(x), (list, dict)):
        for key, item in [*_items(x)]:
            if (new := without_symbols(item, value_of, depth - 1)) is not item:
                replace_at(x, key, new)
    elif depth and issubclass(type(x), tuple):
        items = [without_symbols(item, value_of, depth - 1) for item in x]
        if [*map(id, items)] != [*map(id, x)]:
            return tuple.__new__(type(x), items)
    return x


def _items(container: Any) -> Any:
    return container.items() if isinstance(container, dict) else enumerate(container)


def _parts(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]
