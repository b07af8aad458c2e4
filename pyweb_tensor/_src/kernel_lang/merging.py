"""Where paths meet: a name that differs between them gets a variable, wide enough for each."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor._src.graph.dtypes import DType, bool_
from pyweb_tensor._src.kernel_lang.arrays import Array
from pyweb_tensor._src.kernel_lang.code import Block, Facts, current
from pyweb_tensor._src.kernel_lang.numbers import (
    Number,
    adapt,
    describe,
    holding_dtype,
    is_number,
    is_weak,
    like,
    span_of,
)

Names: TypeAlias = dict[str, Any]


class Unset:
    """What a name holds before it is assigned."""


class Conflict:
    """What a name holds after paths that left different kinds of things in it."""

    def __init__(self, kinds: str) -> None:
        self.kinds = kinds


class Perhaps:
    """A value that only some paths have assigned."""

    def __init__(self, value: Any, is_set: Any) -> None:
        self.value = value
        self.is_set = is_set


UNSET = Unset()


class Edge(NamedTuple):
    """A path's end: a place for the assignments that it will need, and what was known there."""

    block: Block
    names: Names
    facts: Facts


def edge(names: Names) -> Edge:
    code = current()
    code.block.append(block := [])  # type: ignore[var-annotated]
    return Edge(block, dict(names), code.facts)


class Slot:
    def __init__(self, dtype: DType, weak: bool, span: Any) -> None:
        self.variable = current().variable(dtype)
        self.dtype = dtype
        self.is_weak = weak
        self.span = span


def slots_for(values: Sequence[Any], visible: int, in_loop: bool = False) -> Any:
    """A structure that can hold any of the values, with a `Slot` for each number that varies.

    Values of the IR below `visible` are still in scope. In a loop every number gets a slot, and
    nothing is assumed of its range.
    """
    first = values[0]
    is_shared = all(x is first for x in values) and _is_visible(first, visible)
    if is_shared and not in_loop:
        return first
    present = [x.value if isinstance(x, Perhaps) else x for x in values if x is not UNSET]
    if not present:
        return UNSET
    if any(x is UNSET or isinstance(x, Perhaps) for x in values):
        return Perhaps(
            slots_for(present, 0 if in_loop else visible, in_loop), Slot(bool_, True, None)
        )
    if all(map(is_number, values)):
        dtype, span = holding_dtype(*values), None
        if not in_loop and dtype.kind in "iu":
            ends = [0, *(end for x in values for end in span_of(x))]  # A variable starts as zero.
            span = min(ends), max(ends)
        return Slot(dtype, all(map(is_weak, values)), span)
    if isinstance(first, tuple) and all(type(x) is type(first) for x in values):
        if all(len(x) == len(first) for x in values):
            columns = zip(*values, strict=True)
            return like(first, (slots_for(items, visible, in_loop) for items in columns))
    elif is_shared:
        return first
    kinds = dict.fromkeys(x.kinds if isinstance(x, Conflict) else describe(x) for x in values)
    return Conflict(" or ".join(kinds))


def _is_visible(x: Any, visible: int) -> bool:
    if isinstance(x, Perhaps):
        return _is_visible((x.value, x.is_set), visible)
    if isinstance(x, tuple):
        return all(_is_visible(item, visible) for item in x)
    if isinstance(x, Number):
        return x.value < visible
    return not isinstance(x, Array) or _is_visible(x.layout, visible)


def form(slots: Any) -> Any:
    """What has to stay the same from one pass over a loop to the next."""
    if isinstance(slots, Perhaps):
        return Perhaps, form(slots.value)
    if isinstance(slots, tuple):
        return tuple(map(form, slots))
    return (slots.dtype.name, slots.is_weak) if isinstance(slots, Slot) else type(slots)


def _put(slots: Any, value: Any) -> None:
    if slots is value:
        return
    if isinstance(slots, Perhaps):
        is_partly = isinstance(value, Perhaps)
        _put(slots.is_set, value.is_set if is_partly else value is not UNSET)
        if value is not UNSET:
            _put(slots.value, value.value if is_partly else value)
    elif isinstance(slots, Slot):
        current().assign(slots.variable, adapt(value, slots.dtype).value)
    elif isinstance(slots, tuple):
        for slot, item in zip(slots, value, strict=True):
            _put(slot, item)


def fill(slots: Names, edges: Sequence[Edge]) -> None:
    """Assign the slots at the end of each path."""
    code = current()
    for block, names, _ in edges:
        with code.inside(block):
            code.computed = {}  # What is in scope here need not be there.
            for name, slot in slots.items():
                _put(slot, names.get(name, UNSET))


def contents(slots: Any) -> Any:
    """What the slots hold now."""
    if isinstance(slots, Slot):
        return Number(current().read(slots.variable), slots.is_weak, slots.span)
    if isinstance(slots, Perhaps):
        return Perhaps(contents(slots.value), contents(slots.is_set))
    return like(slots, map(contents, slots)) if isinstance(slots, tuple) else slots


def merge(edges: Sequence[Edge], visible: int) -> Names | None:
    """The names after the paths have met. None if no path gets here."""
    if not edges:
        return None
    code = current()
    code.facts = frozenset.intersection(*(path.facts for path in edges))
    every = dict.fromkeys(name for path in edges for name in path.names)
    slots = {
        name: slots_for([path.names.get(name, UNSET) for path in edges], visible) for name in every
    }
    fill(slots, edges)
    return {name: contents(slot) for name, slot in slots.items()}
