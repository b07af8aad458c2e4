"""Pending nodes that keep the whole of an array's old value alive to read a little of it.

A flush that writes to the array computes them too, so that the write can be in place.
"""

from collections.abc import Collection, Iterable
from weakref import ref

from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.notes import notes
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import (
    BUFFER,
    CONST,
    IOTA,
    PAD,
    VIEW,
    parts_are_cheaper,
)
from pyweb_tensor._src.graph.primitives.routines import in_place_writes
from pyweb_tensor._src.runtime.trace import Key

# How far the search for an array's summaries goes: back through the list, and down from each one.
SUMMARIES_PER_ARRAY = 8
MAX_SUMMARY_NODES = 16


def shared_arrays(nodes: list[Node], key: Key) -> list[int]:
    """Where the arrays are that a traced graph writes to while something else can see them."""
    written = set()
    for _, array in in_place_writes(nodes):
        written.add(array)
        while array.op is COPY:
            written.add(array := array.srcs[0])
    shared = written & _held(nodes, key) if written else ()
    return [at for at, n in enumerate(nodes) if n in shared and n.op not in (CONST, IOTA)]


def readers_beside(nodes: list[Node], key: Key, shared: list[int]) -> list[Node]:
    """What else to compute with a traced graph, to let go of its `shared` arrays."""
    # A flush stores the held nodes of its graph, except those that only move elements.
    lazy = {node for node in _held(nodes, key) if node.op is VIEW or node.op is PAD}
    return readers_of([nodes[at] for at in shared], set(nodes) - lazy)


def readers_of(arrays: list[Node], computed: Collection[Node] = ()) -> list[Node]:
    """The readers that are cheaper to compute now than their arrays are to copy."""
    # After a failure, a reader with other sources too might fail a flush that does not need them.
    is_sound = not any(array.device and array.device.failures for array in arrays)
    if found := _summaries_of(set(arrays), computed) if is_sound else []:
        return found
    for array in arrays:
        readers = [
            node
            for node in still_pending(getattr(array, "readers", ()))
            if node not in computed and (is_sound or len(node.srcs) == 1)
        ]
        if parts_are_cheaper([reader.size for reader in readers], array.size):
            found += readers
    return sorted(found, key=lambda node: node.serial)


def still_pending(references: Iterable[ref[Node]]) -> list[Node]:
    return [node for weak in [*references] if (node := weak()) and node.op is not BUFFER]


def _held(nodes: list[Node], key: Key) -> set[Node]:
    """The nodes, roots aside, that can be seen after the flush, if only through a view."""
    structure, _, roots = key
    held = set()
    for node, (*_, is_held) in zip(nodes[roots:], structure[roots:], strict=True):
        if is_held:
            held.add(node)
            while node.op is VIEW or node.op is PAD:
                held.add(node := node.srcs[0])
    return held.difference(nodes[:roots])


def _summaries_of(arrays: Collection[Node], computed: Collection[Node]) -> list[Node]:
    found = []
    for summary in still_pending(notes.summaries[-SUMMARIES_PER_ARRAY * len(arrays) :]):
        reached = [summary]
        for node in reached:
            if node not in computed and len(reached) < MAX_SUMMARY_NODES:
                reached += node.srcs
        if summary not in computed and any(node in arrays for node in reached):
            found.append(summary)
    return found
