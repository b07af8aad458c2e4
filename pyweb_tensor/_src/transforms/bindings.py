"""How a function reaches its tensors and models, so that a replay can tell when one is replaced.

A recording holds the objects that the function met, and runs none of the look-ups that led to
them. These are found by a search from the function, through the names that its code mentions.
"""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dis import get_instructions
from functools import partial
from inspect import getattr_static
from operator import attrgetter, itemgetter, methodcaller
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, TypeAlias
from weakref import ref

import numpy as np

from pyweb_tensor._src.graph.errors import is_our_function
from pyweb_tensor._src.tensor.handle import Handle, root_of
from pyweb_tensor._src.transforms.effects import edits

MAX_OBJECTS = 10_000
MAX_ITEMS = 1024  # A longer list or dict is taken for data, and not searched.

Get: TypeAlias = Callable[[Any], Any]

_GONE = (LookupError, AttributeError, ValueError, ReferenceError)  # An empty cell's is ValueError.
_PARTS = methodcaller("_parts_for_jit")
_OPAQUE = (int, float, complex, str, bytes, type(None), type, ModuleType, np.ndarray, np.generic)


class Search:
    """All that can be reached from the roots, breadth first. Links join positions in `objects`."""

    def __init__(self, roots: list[Any]) -> None:
        self.edits = edits.count
        self._names = {"__call__", "forward"}
        known = 0
        while known < len(self._names):  # Code that is found late may name what was passed over.
            known = len(self._names)
            self._run(roots)
        self.sizes = {
            at: len(x) for at, x in enumerate(self.objects) if isinstance(x, (list, dict))
        }

    def _run(self, roots: list[Any]) -> None:
        self.objects: list[Any] = [roots]
        self.links: list[tuple[int, Get, int]] = []
        positions: dict[int, int] = {}
        for at, holder in enumerate(self.objects):
            for get in self._ways_on(holder) if len(self.objects) < MAX_OBJECTS else ():
                with suppress(*_GONE):
                    if not isinstance(found := get(holder), _OPAQUE):
                        if positions.setdefault(id(found), len(self.objects)) == len(self.objects):
                            self.objects.append(found)
                        self.links.append((at, get, positions[id(found)]))

    def owner_ids(self) -> set[int]:
        return {id(root_of(x)) for x in self.objects if isinstance(x, Handle)}

    def leading_to(self, ends: list[int]) -> set[int]:
        """The objects on any path to one of these."""
        holders: dict[int, list[int]] = {}
        for holder, _, target in self.links:
            holders.setdefault(target, []).append(holder)
        found, pending = set(), [*ends]
        while pending:
            if (at := pending.pop()) not in found:
                found.add(at)
                pending += holders.get(at, ())
        return found

    def _ways_on(self, x: Any) -> Iterator[Get]:
        if isinstance(x, (list, tuple, dict)):
            if len(x) <= MAX_ITEMS:
                yield from map(itemgetter, [*x] if isinstance(x, dict) else range(len(x)))
        elif isinstance(x, MethodType):
            yield from map(attrgetter, ("__func__", "__self__"))
        elif isinstance(x, partial):
            yield from map(attrgetter, ("func", "args", "keywords"))
        elif isinstance(x, FunctionType):
            yield from self._captures(x)
        elif hasattr(type(x), "_parts_for_jit"):  # A module.
            yield _PARTS
            yield from self._attributes(x)
        elif not _is_ours(x):
            yield from self._attributes(x)

    def _captures(self, function: FunctionType) -> Iterator[Get]:
        if is_our_function(function):
            yield attrgetter("__wrapped__")
            return
        if function.__globals__.get("__name__", "").split(".")[0] not in sys.stdlib_module_names:
            codes = [*_codes_in(function.__code__)]
            self._names.update(name for code in codes for name in code.co_names)
            names = {name for code in codes for name in _globals_in(code)}
            yield from (partial(_global, name) for name in names & function.__globals__.keys())
        yield from (partial(_enclosed, at) for at in range(len(function.__closure__ or ())))

    def _attributes(self, x: Any) -> Iterator[Get]:
        """Those that can be read without running any code."""
        try:
            names = self._names.intersection(object.__dir__(x))
        except Exception:  # A proxy may raise anything, as that of a destroyed JS object does.
            return
        for name in names:
            found = getattr_static(x, name, None)
            if name in getattr(x, "__dict__", ()) or isinstance(found, MemberDescriptorType):
                yield attrgetter(name)
            elif isinstance(found, FunctionType) or not hasattr(type(found), "__get__"):
                yield attrgetter(f"__class__.{name}")


class Bindings:
    """The paths to the `captured` tensors, by id, and to modules, optimizers and generators.

    It keeps none of them alive.
    """

    def __init__(self, search: Search, captured: Collection[int]) -> None:
        ends = [at for at, x in enumerate(search.objects) if _matters(x, captured)]
        parts = [target for _, get, target in search.links if get is _PARTS]  # Even if empty.
        needed = search.leading_to(ends + parts)
        inside = {*parts}  # What happens to these is counted in `edits`.
        others = [b for a, _, b in search.links if b in needed and inside.isdisjoint((a, b))]
        self._all = Paths(search, needed, ends)
        self._uncounted = Paths(search, search.leading_to(others), ends)
        self._edits = search.edits

    def hold(self, roots: list[Any]) -> bool:
        """Whether the paths lead where they did. A model is gone through only after an edit."""
        count = edits.count
        if count == self._edits:
            return self._uncounted.hold(roots)
        if holds := self._all.hold(roots):
            self._edits = count
        return holds


class Paths:
    """The links among the `needed` objects of a search, as steps to take again."""

    def __init__(self, search: Search, needed: set[int], ends: list[int]) -> None:
        self._steps: list[tuple[int, Get]] = []
        self._twins: list[tuple[int, int]] = []  # Steps that have to give the same object.
        places = {0: 0}
        for holder, get, target in search.links:
            if target in needed:
                self._steps.append((places[holder], get))
                if places.setdefault(target, len(self._steps)) != len(self._steps):
                    self._twins.append((places[target], len(self._steps)))
        self._ends = [(places[at], ref(search.objects[at])) for at in ends if at in needed]
        self._sizes = [(places[at], size) for at, size in search.sizes.items() if at in needed]

    def hold(self, roots: list[Any]) -> bool:
        found = [roots]
        try:
            for holder, get in self._steps:
                found.append(get(found[holder]))
            for at, size in self._sizes:
                if len(found[at]) != size:
                    return False
        except (*_GONE, TypeError):
            return False
        for at, weak in self._ends:
            if found[at] is not weak() or found[at] is None:
                return False
        return not self._twins or all(found[a] is found[b] for a, b in self._twins)


def _matters(x: Any, captured: Collection[int]) -> bool:
    if isinstance(x, Handle):
        owner = root_of(x)
        return id(owner) in captured or not owner._node.size  # An empty one is never captured.
    kind: Any = type(x)
    return _is_ours(x) and kind.__eq__ is object.__eq__ and hasattr(kind, "__weakref__")


def _is_ours(x: Any) -> bool:
    return any(kind.__module__.startswith("pyweb_tensor.") for kind in type(x).__mro__)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes_in(inner)


def _globals_in(code: CodeType) -> list[str]:
    """`co_names` has attributes too, and `batch.x` does not reach a global `x`."""
    uses = ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME")
    return [step.argval for step in get_instructions(code) if step.opname in uses]


def _global(name: str, function: FunctionType) -> Any:
    return function.__globals__[name]


def _enclosed(at: int, function: Any) -> Any:
    return function.__closure__[at].cell_contents
