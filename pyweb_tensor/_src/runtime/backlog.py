"""Keeping laziness bounded: flushing work that nobody has read before it piles up."""

import sys
import weakref
from operator import attrgetter
from types import FrameType
from typing import Any

from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.errors import CannotBlockError
from pyweb_tensor._src.graph.modes import is_recording, is_tracing
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.notes import notes
from pyweb_tensor._src.graph.primitives.movement import BUFFER, UPDATE
from pyweb_tensor._src.graph.sizes import MIB
from pyweb_tensor._src.runtime import tiny
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import flush_blocking, postpone
from pyweb_tensor._src.runtime.plans import still_pending
from pyweb_tensor._src.runtime.trace import trace

MAX_DEPTH = 200
EARLY = 0.7  # From this share of that depth on, a chain is cut where that suits its loop.
LATE = 0.9  # And from this one on, at any write.
# Pending nodes keep their inputs alive, so the limit drops while memory in use is growing.
MAX_DEPTH_UNDER_PRESSURE = 16
PRESSURE_BYTES = 256 * MIB
MAX_UNREAD = 4096  # After so many, the list of unread nodes is rid of those that are done.
EAGER_DEPTH = MAX_DEPTH + 1  # Any op on a node this deep is flushed at once.

_depth = attrgetter("depth")


class Backlog:
    """`max_depth` is how deep a new node may be before `settle` has to be called with it."""

    def __init__(self) -> None:
        self.max_depth = int(EARLY * MAX_DEPTH)
        self.pinned: dict[int, Any] = {}  # By the owner's id: see `tensor/pinning.py`.
        # Once `list_unread` is called, the nodes that tensors have got and that may be pending.
        self.unread: list[weakref.ref[Node]] | None = None
        self._settled_bytes = 0
        self._may_be_stale = False  # Whether a read may have left stale depths.
        # The op and the call stack at which a chain was last cut, unless a read has come since.
        self._last_cut: tuple[Any, list[int]] | None = None

    def settle(self, node: Node) -> None:
        if is_tracing():
            from pyweb_tensor._src.graph.freeing import end_chain  # Late: few programs get here.

            return end_chain(node)
        if self._may_be_stale:
            self._may_be_stale = _correct_depths(node)  # If it had to, there may be more.
            if node.depth <= self.max_depth:
                return self.review(node) if notes.has_news else None
        is_due = node.depth >= MAX_DEPTH or self.max_depth == MAX_DEPTH_UNDER_PRESSURE
        if is_due or self._suits_a_cut(node):
            self._last_cut = node.op, _call_stack()
            if devices.is_free_choice:
                tiny.store_if_tiny(node, is_read=False)
            if node.op is BUFFER:
                notes.snapshot_bytes = 0
            else:
                self._flush([node], node)
        elif notes.has_news:
            self.review(node)

    def _suits_a_cut(self, node: Node) -> bool:
        """A loop that is always cut at the same place has the same plan, and shaders, each time.

        The best first place is a write, which leaves no part of an expression to be stored.
        """
        if self._last_cut is None:
            return node.op is UPDATE
        op, stack = self._last_cut
        is_last_chance = node.op is UPDATE and node.depth >= LATE * MAX_DEPTH
        return is_last_chance or (node.op is op and stack == _call_stack())

    def start(self, roots: list[Node]) -> None:
        """Flush nodes that are going to be needed soon."""
        groups: dict[Any, list[Node]] = {}  # Made first, since a flush gives nodes a device.
        for root in roots:
            groups.setdefault(root.device or devices.default, []).append(root)
        for group in groups.values():
            self._flush(group, group[0])
        if self.pinned:
            self.publish()

    def list_unread(self, nodes: list[Node]) -> None:
        """Keep track of these nodes and all later ones, for `start_unread`. Each op pays a call."""
        self.unread = [*map(weakref.ref, nodes)]
        notes.has_news = True

    def start_unread(self) -> None:
        """Flush all that is pending. Nodes that only others need are left to fuse."""
        if is_recording() or not self.unread:
            return
        pending, self.unread = {*still_pending(self.unread)}, []
        pending -= {src for node in trace([*pending])[0] for src in node.srcs} if pending else set()
        roots = sorted((node for node in pending if node.srcs), key=lambda node: node.serial)
        del pending
        self.start(roots)

    def publish(self) -> None:
        """Bring the buffers that other code sees up to date with their tensors."""
        if not is_recording():
            for pinned in list(self.pinned.values()):
                pinned.publish()

    def note_flush(self) -> None:
        notes.snapshot_bytes, self._last_cut, self._may_be_stale = 0, None, True
        if not 0 <= counters.live_bytes - self._settled_bytes <= PRESSURE_BYTES:
            self._check_pressure()

    def review(self, latest: Node) -> None:
        """Act on the news in `notes`, which came with the node that a tensor has just got."""
        notes.has_news = self.unread is not None
        if self.unread is not None and not is_recording():
            if len(self.unread) % MAX_UNREAD == MAX_UNREAD - 1:
                self.unread = [*map(weakref.ref, still_pending(self.unread))]
            self.unread.append(weakref.ref(latest))
        if notes.snapshot_bytes:
            self._check_pressure()
        if len(notes.summaries) > self.max_depth:
            self._flush([], latest)

    def _check_pressure(self) -> None:
        growth = counters.live_bytes - self._settled_bytes
        if growth < 0:
            self._settled_bytes += growth
        if growth + notes.snapshot_bytes > PRESSURE_BYTES:
            self.max_depth = MAX_DEPTH_UNDER_PRESSURE

    def _flush(self, roots: list[Node], latest: Node) -> None:
        """Flush `roots` and the summaries, but for those that `latest` is still building on."""
        if is_recording():
            return
        if devices.default is None and (latest.device is None or latest.device.lost):
            try:
                run_blocking(devices.open_default())
            except CannotBlockError:  # The device is still starting.
                if roots:
                    postpone(latest)
                return
        if summaries := notes.summaries:
            waiting = still_pending(summaries)
            summaries.clear()
            if waiting:
                building = set(trace([latest])[0])
                roots += [n for n in waiting if n not in building and n.device is latest.device]
                if latest in waiting and latest not in roots:
                    summaries.append(weakref.ref(latest))
                del building
            del waiting  # These references would make the nodes count as held.
        try:
            flush_blocking(roots)
        except CannotBlockError:  # A `while_loop` has to wait, which the next awaited read will.
            postpone(latest)
            return
        if roots:
            self.max_depth = int(EARLY * MAX_DEPTH)
            notes.snapshot_bytes = 0
            self._settled_bytes = counters.live_bytes


def _correct_depths(latest: Node) -> bool:
    """A node that a read left pending still counts the ops under it that have been computed.

    Each read would then move the places where a loop is cut. Returns whether any were wrong.
    """
    node = latest
    while node.srcs and (deepest := max(node.srcs, key=_depth)).depth >= node.depth - 1:
        node = deepest
    if not node.srcs:
        return False
    for node in sorted(trace([latest])[0], key=lambda node: node.serial):
        node.depth = min(node.depth, 1 + max(map(_depth, node.srcs), default=node.depth))
    return True


def _call_stack() -> list[int]:
    """The instruction that each function outside this module has got to."""
    frame: FrameType | None = sys._getframe()
    places = []
    while frame:
        if frame.f_globals is not globals():
            places.append(frame.f_lasti)
        frame = frame.f_back
    return places


backlog = Backlog()
