"""Putting stand-ins in the place of a jitted call's arguments and variables, and back."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pyweb_tensor._src.graph.pytree import Structure, leaves
from pyweb_tensor._src.graph.symbolic import HostProgram, SymbolicScalar, fixed, plain
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.arguments import Arguments
from pyweb_tensor._src.transforms.bindings import replace_at, value_at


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
