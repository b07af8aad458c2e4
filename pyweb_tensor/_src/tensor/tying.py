"""Owners that share elements, yet have places of their own on the tape, as tied parameters do.

A view cannot do that, since it is tracked as its owner is. So each has its own node, and a write to
one is repeated on the other, lazily and on the device. A tie lasts while both owners live,
and an owner lives for as long as it links two others.
"""

import gc
from collections.abc import Callable
from typing import Any
from weakref import ref

from pyweb_tensor._src.graph.modes import is_recording, tracking
from pyweb_tensor._src.graph.view import Detached, View, dense
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.tensor.handle import (
    Handle,
    VirtualOwner,
    base_of,
    exports,
    layout_of,
    node_of,
    ties,
    write,
)

_links: dict[int, Handle] = {}  # The owners that have several ties, by their ids.


class Tie:
    """`part` has the elements that `view` sees of `whole`."""

    def __init__(self, part: Handle, whole: Handle, view: View) -> None:
        self.part: Callable[[], Any] = ref(part, self.end)
        self.whole: Callable[[], Any] = ref(whole, self.end)
        self.view = view
        self.keys = id(part), id(whole)
        self._serials = part._node.serial, whole._node.serial  # Of the nodes that agree.
        self._signatures = [(x._node.size, x._node.dtype) for x in (part, whole)]
        self._is_busy = False
        for owner in (part, whole):
            ties.setdefault(id(owner), []).append(self)
            if len(ties[id(owner)]) > 1:
                _links[id(owner)] = owner
        backlog.pinned[~id(self)] = self

    def pass_on(self, written: Handle) -> None:
        """Repeat a write to one of the two on the other."""
        part, whole = self.part(), self.whole()
        if self._is_busy or part is None or whole is None:
            return
        if self._signatures != [(x._node.size, x._node.dtype) for x in (part, whole)]:
            return self.end()
        ends = [_detached(part, dense(self.view.shape)), _detached(whole, self.view)]
        source, target = ends if written is part else ends[::-1]
        self._is_busy = True
        try:
            with tracking(False):
                write(target, target._view, node_of(source))
        finally:
            self._is_busy = False
        if not is_recording():
            self._serials = part._node.serial, whole._node.serial

    def publish(self) -> None:
        """Pass on the writes that were made to a node directly, as an optimizer's are."""
        part, whole = self.part(), self.whole()
        if part is None or whole is None:
            return
        changed = [
            x._node.serial != old for x, old in zip((part, whole), self._serials, strict=True)
        ]
        if any(changed):
            self.pass_on(part if changed[0] else whole)

    def note_same(self, owner: Handle) -> None:
        """One of the two has a new node for the same values."""
        part, whole = self._serials
        new = owner._node.serial
        self._serials = (new, whole) if owner is self.part() else (part, new)

    def end(self, _: object = None) -> None:
        if backlog.pinned.pop(~id(self), None):
            for key in self.keys:
                ties[key].remove(self)
                if not ties[key]:
                    del ties[key]
        self.part = self.whole = lambda: None  # Breaks the cycle through the callbacks.
        for key in self.keys:
            if len(ties.get(key, ())) < 2:
                _links.pop(key, None)


def _detached(owner: Handle, view: View) -> Handle:
    handle = Handle()
    handle._base, handle._view = owner, Detached(*view)
    return handle


def tie(part: Handle, whole: Handle, view: View) -> None:
    """From now on, keep an owner the same as this view of another, whose values it has."""
    if not isinstance(whole, VirtualOwner) and part is not whole and 0 not in view.shape:
        Tie(part, whole, View(*view))


def untie(owner: Handle) -> None:
    for each in [*ties.get(id(owner), ())]:
        each.end()


def hand_over(owner: Handle, heir: Handle) -> None:
    """Give an owner's node, views and ties to a blank tensor. It has to search all objects."""
    heir._base, heir._node = None, node_of(owner)
    for holder in gc.get_referrers(owner):
        if isinstance(holder, VirtualOwner):
            holder.owner = heir
        elif isinstance(holder, Handle) and holder._base is owner:
            holder._base = heir
    for each in [*ties.get(id(owner), ())]:
        ends = [heir if x is owner else x for x in (each.part(), each.whole())]
        each.end()
        Tie(ends[0], ends[1], each.view)
    if id(owner) in exports:
        exports[id(owner)].end()


def storage_of(x: Handle) -> tuple[Handle, int]:
    """The first owner of a tensor's elements, behind any ties, and where in it they start."""
    owner, offset = base_of(x), layout_of(x).offset
    while True:
        if isinstance(owner, VirtualOwner):
            owner = owner.owner
            continue
        found = next((each for each in ties.get(id(owner), ()) if each.part() is owner), None)
        if found is None:
            return owner, offset
        owner, offset = found.whole(), found.view.offset + offset
