"""What a recording has assumed about the program's Python state, and whether that still holds.

The assumptions are steps from a call's function and arguments, such as "this item of that dict",
with what each gave. They are taken again at every call, so they keep no model alive.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import repeat
from operator import call, getitem, is_, itemgetter
from types import CellType
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor._src.transforms.effects import edits
from pyweb_tensor._src.transforms.purity import MISSING

Get: TypeAlias = Callable[[Any], Any]

ROOTS, CONSTANTS = 0, 1  # The positions that steps start from. Each step fills one more.


class Place(NamedTuple):
    """Where a value can be replaced: in a dict, a list, a cell, a class or a slot."""

    holder: int
    key: Hashable


class Step(NamedTuple):
    holder: int
    get: Get
    label: str  # As the program might spell it.
    line: str  # Where the program first needed it.
    is_counted: bool  # Its result can only change with its holder's, or as `edits` counts.
    place: Place | None = None
    whole: int | None = None  # The position of the replaceable value that this is, or is part of.


def value_at(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict):
        return dict.get(holder, key, MISSING)
    if isinstance(holder, list):
        return list.__getitem__(holder, key)
    if isinstance(holder, type):
        return vars(holder).get(key, MISSING)
    try:
        return holder.cell_contents if type(holder) is CellType else key.__get__(holder)
    except (ValueError, AttributeError):
        return MISSING


def replace_at(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, dict):
        dict.__setitem__(holder, key, value)
    elif isinstance(holder, list):
        list.__setitem__(holder, key, value)
    elif isinstance(holder, type):
        type.__setattr__(holder, key, value)
    elif type(holder) is CellType:
        holder.cell_contents = value
    else:
        key.__set__(holder, value)


class Variable(NamedTuple):
    """A place whose value keeps changing. It is treated as one more argument."""

    constant: Any  # Where the path starts: a module's globals, or None for the call's roots.
    path: tuple[Get, ...]
    key: Hashable
    is_counted: bool  # It is in one of a model's tables.

    def locate(self, roots: list[Any]) -> tuple[Any, Any]:
        """Its holder and its value in this call."""
        holder = roots if self.constant is None else self.constant
        try:
            for get in self.path:
                holder = get(holder)
            return holder, value_at(holder, self.key)
        except Exception:  # The path may lead through any other object by now.
            return None, MISSING


class Expected:
    """What the steps gave, by position."""

    def __init__(self) -> None:
        self.values: dict[int, Any] = {}  # An equal one will do.
        self.objects: dict[int, Callable[[], Any]] = {}  # Weak references.
        self.twins: dict[int, int] = {}  # The same object as at an earlier position.
        self.distinct: list[int] = []  # Any other objects, which are judged by their contents.


class Change(NamedTuple):
    step: Step
    value: Any  # That of the whole, if there is one.
    variable: Variable | None
    is_replacement: bool  # Of a model, a tensor or code by another.


class Bindings:
    def __init__(self, steps: list[Step], expected: Expected, constants: list[Any]) -> None:
        """`steps` is by position, so its first two only take up room."""
        self._steps, self._expected, self._constants = steps, expected, constants
        every = range(CONSTANTS + 1, len(steps))
        self._all = _Checks(steps, expected, every)
        self._uncounted = _Checks(steps, expected, [at for at in every if not steps[at].is_counted])
        self._edits = -1

    def hold(self, roots: list[Any]) -> bool:
        """The tables of a model are gone through only after an edit."""
        count = edits.count
        if count == self._edits:
            return self._uncounted.hold(roots, self._constants)
        if holds := self._all.hold(roots, self._constants):
            self._edits = count
        return holds

    def are_dead(self) -> bool:
        return any(weak() is None for weak in self._expected.objects.values())

    def changes(self, roots: list[Any]) -> list[Change]:
        """Each step that no longer gives what it did."""
        steps, expected = self._steps, self._expected
        found: list[Any] = [roots, self._constants]
        changed = []
        for at, step in enumerate(steps[len(found) :], len(found)):
            try:
                found.append(x := step.get(found[step.holder]))
            except Exception:
                found.append(x := MISSING)
            if at in expected.values:
                old = expected.values[at]
                is_same = x is old or (type(x) is type(old) and x == old)
            elif at in expected.objects:
                is_same = x is expected.objects[at]() and x is not None
            else:
                is_same = at not in expected.twins or x is found[expected.twins[at]]
            if not is_same:
                changed.append(at if step.whole is None else step.whole)
        return [
            Change(steps[at], found[at], self._variable(at), at in expected.objects)
            for at in dict.fromkeys(changed)
        ]

    def _variable(self, at: int) -> Variable | None:
        step = self._steps[at]
        if step.place is None or step.whole is None:
            return None
        path, at = [], step.place.holder
        while at > CONSTANTS:
            path.append(self._steps[at].get)
            at = self._steps[at].holder
        constant = path.pop()(self._constants) if at == CONSTANTS else None
        return Variable(constant, tuple(reversed(path)), step.place.key, step.is_counted)


def _picker(positions: Sequence[int]) -> Callable[[list[Any]], tuple[Any, ...]]:
    if len(positions) > 1:
        return itemgetter(*positions)
    return lambda found: (found[positions[0]],) if positions else ()


class _Checks:
    """The steps to some positions. All its loops run in C, since every replay pays for them."""

    def __init__(self, steps: list[Step], expected: Expected, ends: Collection[int]) -> None:
        needed, pending = {ROOTS, CONSTANTS}, [*ends]
        while pending:
            if (at := pending.pop()) not in needed:
                needed.add(at)
                pending += steps[at].holder, expected.twins.get(at, ROOTS)
        order = sorted(needed)
        new = {at: position for position, at in enumerate(order)}
        self._gets = [steps[at].get for at in order[CONSTANTS + 1 :]]
        self._holders = [new[steps[at].holder] for at in order[CONSTANTS + 1 :]]

        ends = {*ends}  # The other steps only lead to these, and give what they did.
        values = {new[at]: x for at, x in expected.values.items() if at in ends}
        self._pick_values, self._values = _picker([*values]), (*values.values(),)
        self._types = [*map(type, self._values)]
        objects = {new[at]: weak for at, weak in expected.objects.items() if at in ends}
        self._pick_objects, self._objects = _picker([*objects]), [*objects.values()]
        twins = {new[at]: new[first] for at, first in expected.twins.items() if at in new}
        self._pick_twins, self._pick_firsts = _picker([*twins]), _picker([*twins.values()])
        distinct = [new[at] for at in expected.distinct if at in new]
        self._pick_distinct, self._count = _picker(distinct), len(distinct)

    def hold(self, roots: list[Any], constants: list[Any]) -> bool:
        found = [roots, constants]
        try:
            # The iterator reads the list that it extends.
            found += map(call, self._gets, map(getitem, repeat(found), self._holders))
            values = self._pick_values(found)
            if [*map(type, values)] != self._types or values != self._values:
                return False
        except Exception:  # A step may meet any other object by now.
            return False
        objects = self._pick_objects(found)
        return (
            all(map(is_, objects, map(call, self._objects)))
            and not any(map(is_, objects, repeat(None)))
            and all(map(is_, self._pick_twins(found), self._pick_firsts(found)))
            and len({*map(id, self._pick_distinct(found))}) == self._count
        )
