"""Looking up parts of a program's Python state, and noting each look-up as a step to take again."""

from collections import OrderedDict
from collections.abc import Collection, Hashable
from functools import partial
from operator import attrgetter, itemgetter
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
)
from typing import Any
from weakref import ref

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.graph.symbolic import SymbolicScalar, fixed
from pyweb_tensor._src.tensor.handle import Handle, root_of
from pyweb_tensor._src.transforms.bindings import (
    CONSTANTS,
    ROOTS,
    Bindings,
    Expected,
    Get,
    Place,
    Step,
    value_at,
)
from pyweb_tensor._src.transforms.effects import Model, Table
from pyweb_tensor._src.transforms.purity import (
    MISSING,
    is_ours,
    is_program,
    is_value,
    module_of,
)


class Lookups:
    """Objects are known by their positions, each of which is that of the first step to one."""

    def __init__(self, roots: list[Any], variables: Collection[tuple[int, Hashable]]) -> None:
        self.line = ""
        self.owners: set[int] = set()  # The ids of those of the tensors that were reached.
        self._variables = variables
        self._objects: list[Any] = [roots, []]
        self._steps = [Step(ROOTS, id, "", "", False)] * len(self._objects)
        self._expected = Expected()
        self._positions: dict[int, int] = {}  # By id.
        self._taken: dict[tuple[int, Hashable], int] = {}

    def has_reached(self, x: Any) -> bool:
        return id(x) in self._positions

    def reached(self, *kinds: type) -> list[Any]:
        return [x for x in self._objects[CONSTANTS + 1 :] if issubclass(type(x), kinds)]

    def bindings(self, first_holder: int, inputs: Collection[int]) -> Bindings:
        """The variables' holders, which are the last roots, have to be those that were reached.

        A replay checks the shapes of its `inputs`, given by id. Those of other tensors count too.
        """
        for at in [*self._positions.values()]:
            x, label = self._objects[at], self._steps[at].label
            if issubclass(type(x), Handle) and id(x) not in inputs:
                shape = self._step(at, attrgetter("shape"), f"{label}.shape")
                self._step(shape, repr, f"{label}.shape")
        for at, holder in enumerate(self._objects[ROOTS][first_holder:], first_holder):
            if self.has_reached(holder):
                self._step(ROOTS, itemgetter(at), "")
        return Bindings(self._steps, self._expected, self._objects[CONSTANTS])

    def _step(
        self, holder: int, get: Get, label: str, place: Place | None = None, key: Hashable = None
    ) -> int:
        """The position of what `get` gives. Steps from one holder with one `key` are one."""
        if key is not None and (holder, key) in self._taken:
            return self._taken[holder, key]
        source, above, at = self._objects[holder], self._steps[holder], len(self._steps)
        x = get(source)
        if type(x) is SymbolicScalar:
            x = fixed(x)
        is_fixed = type(source) in (tuple, MethodType) or is_value(source)
        whole = above.whole if is_fixed else at if place and is_variable(x) else None
        is_counted = holder == CONSTANTS or _counts_edits(source) or (above.is_counted and is_fixed)
        self._steps.append(Step(holder, get, label, self.line, is_counted, place, whole))
        self._objects.append(x)
        first = self._expect(at, x)
        if key is not None:
            self._taken[holder, key] = first
        return first

    def _expect(self, at: int, x: Any) -> int:
        expected, kind, label = self._expected, type(x), self._steps[at].label
        if is_value(x) or is_constant(x):
            expected.values[at] = x
            if issubclass(kind, (float, np.floating)) and x == 0:
                self._step(at, repr, label)  # For its sign.
            return at
        first = self._positions.setdefault(id(x), at)
        if is_known_by_identity(x):
            expected.objects[at] = ref(x)
            if issubclass(kind, Handle):
                self.owners.add(id(root_of(x)))
        elif first != at and kind is not tuple:
            expected.twins[at] = first
        elif not browser.is_js(x):  # Each look-up of one of those makes another proxy.
            if kind is not tuple:
                expected.distinct.append(at)
            step = self._steps[at]
            if step.holder != CONSTANTS and step.get is not vars:  # Or else its class is no matter.
                self._step(at, type, label, key=type)
            return at
        return first

    def _constant(self, x: Any, label: str) -> int:
        constants = self._objects[CONSTANTS]
        if (CONSTANTS, id(x)) not in self._taken:
            constants.append(x)
        return self._step(CONSTANTS, itemgetter(len(constants) - 1), label, key=id(x))

    def _replaceable(self, holder: int, key: Any, get: Get, label: str) -> int | None:
        if (id(self._objects[holder]), key) in self._variables:
            return None
        return self._step(holder, get, label, Place(holder, key), ("item", key))

    def _item(self, at: int, key: Any, label: str) -> int | None:
        holder = self._objects[at]
        get: Get
        if issubclass(type(holder), tuple):
            get = itemgetter(key) if type(holder) is tuple else partial(_tuple_item, key)
            return self._step(at, get, label, key=("item", key))
        if type(holder) is list:
            return self._replaceable(at, key, itemgetter(key), label)
        # Not `methodcaller("get", ...)`: Pyodide crashes when it collects one that is in a cycle.
        is_plain = type(holder) in (dict, OrderedDict, Table) and key in holder
        get = itemgetter(key) if is_plain else partial(_value_at, key)
        return self._replaceable(at, key, get, label)

    def _global(self, name: str, scope: dict[str, Any], builtins: Any) -> int | None:
        at = self._constant(scope, name)
        if name not in scope and name in builtins:
            names = self._step(at, dict.keys, name, key=dict.keys)
            self._step(names, {name: None}.keys().isdisjoint, name, key=name)
            at = self._constant(builtins, name)
        return self._item(at, name, name)

    def _cell(self, function: int, name: str) -> int | None:
        cells = self._step(function, attrgetter("__closure__"), name, key="__closure__")
        cell = self._item(cells, self._objects[function].__code__.co_freevars.index(name), name)
        assert cell is not None
        is_empty = value_at(self._objects[cell], None) is MISSING
        get = partial(_value_at, None) if is_empty else attrgetter("cell_contents")
        return self._replaceable(cell, None, get, name)

    def _namespace(self, at: int) -> int:
        return self._step(at, vars, self._steps[at].label, key=vars)

    def _own(self, at: int, name: str) -> int | None:
        """An entry of an object's `__dict__`."""
        label = f"{self._steps[at].label}.{name}"
        if not issubclass(type(x := self._objects[at]), type):
            return self._item(self._namespace(at), name, label)
        if (id(x), name) in self._variables:
            return None
        return self._step(self._namespace(at), itemgetter(name), label, Place(at, name), name)

    def _slot(self, at: int, slot: Any) -> int | None:
        is_empty = value_at(self._objects[at], slot) is MISSING
        get = partial(_value_at, slot) if is_empty else slot.__get__
        return self._replaceable(at, slot, get, f"{self._steps[at].label}.{slot.__name__}")

    def _require_empty(self, at: int, names: list[str]) -> None:
        """One step for several of an object's dicts. Most of a model's tables are empty."""
        holder, position = self._namespace(at), len(self._steps)
        label = f"the hooks or members of {self._steps[at].label}"
        self._steps.append(Step(holder, itemgetter(*names), label, self.line, False))
        self._objects.append(None)
        self._expected.values[position] = ({},) * len(names)

    def _bases(self, at: int) -> list[int]:
        """The program's classes among a class and its bases."""
        found = []
        for number, base in enumerate(self._objects[at].__mro__):
            if is_program(module_of(base)):
                order = self._step(at, attrgetter("__mro__"), "", key="__mro__") if number else at
                position = self._item(order, number, base.__name__) if number else at
                assert position is not None
                self._step(self._namespace(position), len, base.__name__, key=len)
                found.append(position)
        return found

    def _class_of(self, at: int) -> int:
        return self._step(at, type, type(self._objects[at]).__name__, key=type)

    def _count_as(self, at: int, step: Step) -> None:
        self._steps[at] = self._steps[at]._replace(is_counted=step.is_counted)


def is_variable(x: Any) -> bool:
    """Whether a place that holds it can be treated as an argument."""
    if type(x) is tuple:
        return all(map(is_variable, x))
    return issubclass(type(x), (int, float, str, type(None), np.number, Handle, SymbolicScalar))


def _value_at(key: Any, holder: Any) -> Any:
    return value_at(holder, key)


def _tuple_item(key: int, holder: Any) -> Any:
    return tuple.__getitem__(holder, key)


def _counts_edits(x: Any) -> bool:
    return issubclass(type(x), (Model, Table))


def is_of_ours(x: Any) -> bool:
    return any(is_ours(module_of(base)) for base in type(x).__mro__)


def is_known_by_identity(x: Any) -> bool:
    kind = type(x)
    if issubclass(kind, (type, CodeType, ModuleType, Table)):
        return True
    if kind is FunctionType:
        return not is_program(x.__globals__.get("__name__", ""), x.__code__.co_filename)
    return is_of_ours(x) and kind.__weakrefoffset__ != 0 and not issubclass(kind, (dict, list))


def is_constant(x: Any) -> bool:
    """Whether it is a function written in C, or a helper object of NumPy's or of `typing`."""
    kind = type(x)
    if kind is BuiltinFunctionType:
        return isinstance(x.__self__, ModuleType | None)
    if issubclass(kind, (type, np.ndarray)) or hasattr(kind, "__next__"):
        return False
    if kind.__module__.startswith("numpy.polynomial") or kind is np.poly1d:  # They have arrays.
        return False
    is_descriptor = kind.__module__ == "builtins" and kind.__name__.endswith("_descriptor")
    is_function = kind.__name__ in ("cython_function_or_method", "_tuplegetter")
    return is_descriptor or is_function or module_of(kind).partition(".")[0] in ("numpy", "typing")
