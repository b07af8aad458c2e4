"""NumPy arrays that share their elements with a tensor, as `np.asarray(t)` gives.

Such an array is a mirror: a host copy that is kept in step for as long as it lives. NumPy tells
nobody of a write, so a mirror is compared with what it last held, at each use of the tensor and
when it dies. A write to the tensor is read back into the mirror at once.
"""

import sys
from _thread import RLock
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from math import prod
from typing import Any
from weakref import WeakSet, ref

import numpy as np

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import Array, bool_, encode, float32
from pyweb_tensor._src.graph.errors import outside_frame
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.functions.views import untracked, view_of
from pyweb_tensor._src.graph.modes import is_recording, open_recordings, recording_into, tracking
from pyweb_tensor._src.graph.node import Node, constant, where
from pyweb_tensor._src.graph.sizes import KIB
from pyweb_tensor._src.graph.view import Detached, View, dense
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import (
    Handle,
    VirtualOwner,
    base_of,
    exports,
    is_writable,
    layout_of,
    node_of,
    root_of,
    ties,
    to_node,
    write,
)

# With this many mirrors of its parts, a tensor gets one of the whole, which later parts share.
MAX_PARTS = 4
SMALL_BYTES = 16 * KIB  # To read or compare so many takes no longer than a part of them.
SMALL_SIZE = 2**14  # With so few elements, a quick look for changes comes before the thorough one.
LARGE_SIZE = 2**18  # With so many elements, reading an index takes less than comparing them all.


class Mirror:
    """The host copy of one view of a base, which is an owner or a virtual one."""

    is_dropped = False  # Its arrays died while the mirrors were in use.

    def __init__(self, base: Handle, view: View) -> None:
        self.is_virtual = isinstance(base, VirtualOwner)
        # Only its views hold a virtual owner. A real one is free to die before its mirrors.
        self.base: Callable[[], Any] = (lambda: base) if self.is_virtual else ref(base)
        self.view = view
        self.values = _read(base, view).reshape(-1)
        self._last = bytearray(self.values.data)
        self.lent: Callable[[], Array | None] = lambda: None  # What every array of it refers to.

    def part(self, base: Handle, view: View) -> slice | None:
        """Where it has the elements of a view, in a row."""
        if base is not self.base():
            return None
        if view == self.view:
            return slice(None)
        start, size = view.offset - self.view.offset, prod(view.shape)
        is_inside = 0 <= start <= self.values.size - size
        is_row = is_inside and view.is_dense and self.view.is_dense
        return slice(start, start + size) if is_row else None

    def has_changed(self, used: View | None = None) -> bool:
        """Whether NumPy has written to it, or at least to the part that is `used`."""
        values = self.values
        if used is None or values.nbytes <= SMALL_BYTES or not self.is_whole or 0 in used.shape:
            return self._last != values.data  # The quickest comparison of bytes that Python has.
        low, high = used.span()
        part = slice(low * values.itemsize, (high + 1) * values.itemsize)
        return self._last[part] != values[low : high + 1].data

    @property
    def is_whole(self) -> bool:
        return not self.is_virtual and self.view == dense(self.base()._node.shape)

    def has_changed_rows(self, used: View, rows: Array) -> bool:
        """The same for some positions along the first axis of a view."""
        count, step = used.shape[0], used.strides[0]
        low, high = View(used.shape[1:], used.strides[1:], used.offset).span()
        if not self.is_whole or step <= 0:
            return self.has_changed(used)
        size = self.values.itemsize
        shape, strides = (count, (high - low + 1) * size), (step * size, 1)
        now, before = (
            np.ndarray(shape, np.uint8, each, low * size, strides)[rows % count]
            for each in (self.values, self._last)
        )
        return not np.array_equal(now, before)

    def is_abandoned(self) -> bool:
        """Whether nothing else can reach its memory, though it is still listed."""
        return self.is_dropped

    def store(self, is_current: bool) -> None:
        """Write to the tensor. Unless the mirror is current, only the elements that changed."""
        base, view, shape = self.base(), self.view, self.view.shape
        old = base._node
        now = bytearray(self.values.data)  # Another thread may go on writing to the array.
        values = np.frombuffer(now, self.values.dtype)
        new = stored(encode(values.reshape(shape), old.dtype), old.device, old.dtype)
        if not is_current:
            differs = values.view(np.uint8) != np.frombuffer(self._last, np.uint8)
            is_new = to_node(differs.reshape(*shape, -1).any(-1), None, old.device)
            new = where(is_new, new, untracked(view_of(old, view)))
        target = Handle()
        target._base, target._view = base, Detached(*view)
        write(target, view, new, settle=False)
        self._last = now

    def refresh(self, written: View | None) -> None:
        """Read the tensor again, where it may have been written."""
        view, start = self.view, 0
        if written is not None and not self.is_virtual:
            if 0 in written.shape:
                return
            (low, high), (first, last) = view.span(), written.span()
            low, high = max(low, first), min(high, last)
            if low > high:
                return
            if view.is_dense:
                view, start = View((high - low + 1,), (1,), low), low - view.offset
        fresh = _read(self.base(), view).reshape(-1)
        self.values[start : start + fresh.size] = fresh
        np.frombuffer(self._last, fresh.dtype)[start : start + fresh.size] = fresh


class Borrowed(Mirror):
    """The memory of an array from which its tensor was made, as by `torch.from_numpy`."""

    def __init__(self, owner: Handle, array: Array) -> None:
        self.is_virtual, self.base, self.view = False, ref(owner), dense(array.shape)
        own = array.view(np.ndarray)  # Its base is the array that has the memory.
        self._is_dense = own.flags.c_contiguous
        self._array = own.reshape(-1) if self._is_dense else own
        self._last = bytearray(self.values.data)
        memory = self._array.base
        self._can_be_abandoned = isinstance(memory, np.ndarray) and memory.flags.owndata
        self.lent = ref(self._array)
        self._peers: WeakSet[Borrowed] | None = None  # The mirrors of this memory, if several.

    def lent_to(self, owner: Handle, view: View) -> "Borrowed | None":
        """A mirror of the same memory, for an owner that has the values of this view of it.

        None unless it can tell when the array is dropped, since it would then never end.
        """
        array, size = self._array, self._array.itemsize
        if not self._can_be_abandoned:
            return None
        if self._is_dense:
            strides = [size * step for step in view.strides]
            array = np.ndarray(view.shape, array.dtype, array, size * view.offset, strides)
        elif view != self.view:
            return None
        peer = Borrowed(owner, array)
        peer._peers = self._peers = self._peers or WeakSet([self])
        self._peers.add(peer)
        return peer

    @property
    def values(self) -> Array:  # type: ignore[override]
        return self._array if self._is_dense else np.ascontiguousarray(self._array).reshape(-1)

    def part(self, base: Handle, view: View) -> slice | None:
        return super().part(base, view) if self._is_dense else None

    def refresh(self, written: View | None) -> None:
        if self._is_dense:
            return super().refresh(written)
        self._array[...] = _read(self.base(), self.view)
        self._last = bytearray(self.values.data)

    def is_abandoned(self) -> bool:
        ours = (len(self._peers) if self._peers else 1) + 1  # With the argument.
        return self._can_be_abandoned and sys.getrefcount(self._array.base) <= ours


def _read(base: Handle, view: View) -> Array:
    with tracking(False):
        return run_blocking(read(view_of(base._node, view)))


class Pause:
    """A block in which one thread has the mirrors, and its uses of the tensor ignore them."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.depth = 0

    def __enter__(self) -> None:
        self.lock.acquire()
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        self.lock.release()


class Exports:
    """The mirrors of one owner. It is listed for as long as it has any, and the owner lives."""

    def __init__(self, owner: Handle) -> None:
        self.mirrors: list[Mirror] = []
        self._key = id(owner)
        self._owner = ref(owner, self._bequeath)
        self._signature = prod(owner._node.shape), owner._node.dtype
        self._serial = owner._node.serial  # Of the node that the mirrors show.
        self._paused = Pause()  # Its own reads and writes are uses of the tensor too.
        self.lock = self._paused.lock
        if exports.setdefault(self._key, self) is self:
            backlog.pinned[~self._key] = self

    def reconcile(
        self,
        written: View | None = None,
        mirrors: list[Mirror] | None = None,
        used: View | None = None,
    ) -> None:
        """Pass on the writes to either side. `written` bounds the tensor's, if that is known.

        For a read of only the `used` part, writes to the arrays elsewhere may wait.
        """
        if self._signature[0] <= SMALL_SIZE and self._is_in_step():
            return
        with self._paused:
            if self._paused.depth == 1 and (owner := self._owner()) is not None:
                self._reconcile(owner, written, mirrors, used)

    def _is_in_step(self) -> bool:
        """Whether there is nothing to pass on to its mirrors or from them. This needs no lock."""
        owner = self._owner()
        for mirror in self.mirrors:
            if mirror.has_changed() or mirror.is_abandoned():
                return False
        return owner is not None and owner._node.serial == self._serial

    def _reconcile(
        self, owner: Handle, written: View | None, mirrors: list[Mirror] | None, used: View | None
    ) -> None:
        if (owner._node.size, owner._node.dtype) != self._signature:
            return self.end()
        abandoned = [each for each in self.mirrors if each.is_abandoned()]
        if abandoned or open_recordings:
            mirrors = used = None
        changed = [each for each in mirrors or self.mirrors if each.has_changed(used)]
        for each in abandoned:
            each.lent = lambda: None
        if changed or owner._node.serial != self._serial:
            with recording_into(None), tracking(False):
                self._exchange(owner, changed, written)
        if abandoned:
            self.mirrors = [each for each in self.mirrors if each not in abandoned]
            if not self.mirrors:
                self.end()

    def unless_changed(self, used: View, rows: Node | Array) -> AbstractContextManager[None]:
        """A block in which to read some rows of a view, without a comparison of all the others."""
        if is_recording() or self._signature[0] < LARGE_SIZE or 0 in used.shape:
            return nullcontext()
        if any(each.is_abandoned() for each in self.mirrors):
            return nullcontext()
        places = run_blocking(read(rows)) if isinstance(rows, Node) else rows
        is_stale = any(each.has_changed_rows(used, places.astype(np.intp)) for each in self.mirrors)
        return nullcontext() if is_stale else self._paused

    def _exchange(self, owner: Handle, changed: list[Mirror], written: View | None) -> None:
        is_pinned = self._key in backlog.pinned
        is_alone = owner._node.serial == self._serial and len(changed) == 1 and not is_pinned
        # A refresh overwrites, so every mirror that it reaches has to be stored first.
        changed = [each for each in self.mirrors if each in changed or each.has_changed()]
        is_alone &= len(changed) == 1
        for mirror in changed:
            mirror.store(is_alone)
        if changed and is_pinned:
            backlog.publish()
        serial = owner._node.serial  # Another thread may write during the reads.
        for mirror in list(self.mirrors):
            if mirror.lent() is not None and not (is_alone and mirror in changed):
                mirror.refresh(None if changed else written)
        self._serial = serial

    def publish(self) -> None:
        """Show the writes that were made to the owner's node directly, as a replay's are."""
        if (owner := self._owner()) is not None and owner._node.serial != self._serial:
            self.reconcile()

    def share(self, base: Handle, view: View) -> Array:
        """The bytes of a view, in a mirror that has them or else a new one."""
        if self.mirrors:
            self.publish()
        for mirror in self.mirrors:
            if (part := mirror.part(base, view)) and (lent := mirror.lent()) is not None:
                if others := [each for each in self.mirrors if each is not mirror]:
                    self.reconcile(mirrors=others)
                return lent[part]
        if self.mirrors:
            self.reconcile()
        else:
            self._serial = self._owner()._node.serial  # type: ignore[union-attr]
        exports[self._key] = backlog.pinned[~self._key] = self  # It may have ended.
        is_crowded = len(self.mirrors) >= MAX_PARTS and view.is_dense
        with self._paused:
            mirror = Mirror(base, dense(base._node.shape) if is_crowded else view)
        lent = np.frombuffer(mirror.values.data, mirror.values.dtype)
        self._adopt(mirror, lent)
        return lent[mirror.part(base, view)]

    def _adopt(self, mirror: Mirror, lent: Array) -> None:
        mirror.lent = ref(lent, lambda _: self._release(mirror))
        self.mirrors.append(mirror)

    def _bequeath(self, _: object) -> None:
        """The owner has died. As in `y.detach().numpy()`, another may still have its elements."""
        if self._key not in ties:
            return self.end()
        living = [(each, each.lent()) for each in self.mirrors if type(each) is Mirror]
        self.end()
        tie = next((each for each in ties.get(self._key, ()) if each.part() is None), None)
        if tie is None or (whole := tie.whole()) is None or not is_writable(whole):
            return
        for mirror, lent in living:
            if lent is not None and not mirror.is_virtual and mirror.view == dense(tie.view.shape):
                mirror.base, mirror.view = ref(whole), tie.view
                (exports.get(id(whole)) or Exports(whole))._adopt(mirror, lent)

    def lend(self, owner: Handle, view: View) -> None:
        """Share a borrowed array with a new owner too, which has the values of this view."""
        if is_recording() or 0 in view.shape or id(owner) in exports:
            return
        for mirror in self.mirrors:
            if isinstance(mirror, Borrowed) and (peer := mirror.lent_to(owner, View(*view))):
                Exports(owner).mirrors.append(peer)
                return

    def _release(self, mirror: Mirror) -> None:
        """The last array of a mirror has died."""
        mirror.lent = lambda: None  # Breaks the cycle, so that the memory is freed at once.
        mirror.is_dropped = True
        # The collector may call this in the midst of anything. Then the next use finishes it.
        if self._paused.depth or not self.lock.acquire(blocking=False):
            return
        try:
            mirror.is_dropped = False
            if mirror in self.mirrors:
                self.reconcile(mirrors=[mirror])
        finally:
            self.mirrors = [each for each in self.mirrors if each is not mirror]
            self.end_if_idle()
            self.lock.release()

    def end_if_idle(self) -> None:
        if not self.mirrors and not self._paused.depth:
            self.end()

    def end(self, _: object = None) -> None:
        if exports.get(self._key) is self:
            del exports[self._key], backlog.pinned[~self._key]
        for mirror in self.mirrors:
            mirror.lent = lambda: None
        self.mirrors = []


class Lenders:
    """The tensors that buffers hold. Once nothing else holds one, it gives up its device memory.

    Otherwise a list of frames from `np.asarray(step())` would keep every frame on the GPU too.
    """

    LOOKS = 4  # How many are checked, in turn, for each new buffer.

    def __init__(self) -> None:
        # By the tensor's id. Each of the live buffers stands for one reference to it.
        self._lent: OrderedDict[int, tuple[ref[Handle], list[ref[memoryview]]]] = OrderedDict()

    def add(self, x: Handle, memory: memoryview) -> None:
        for _ in range(min(self.LOOKS, len(self._lent))):
            self._check(*self._lent.popitem(last=False))
        if "__buffer__" in outside_frame().f_code.co_names:  # A call by name holds nothing.
            return
        weak, buffers = self._lent.get(id(x), (None, []))
        earlier = [each for each in buffers if each() is not None] if weak and weak() is x else []
        self._lent[id(x)] = ref(x), [*earlier, ref(memory)]

    def _check(self, key: int, entry: "tuple[ref[Handle], list[ref[memoryview]]]") -> None:
        weak, buffers = entry
        holders = sys.getrefcount(weak()) - 1
        count = sum(each() is not None for each in buffers)
        if (x := weak()) is None or not count:
            return
        if holders > count or key in backlog.pinned:
            self._lent[key] = entry
            return
        if key in exports:
            exports[key].end()
        x._node, x._base = constant(0, bool_, (0,)), None


lenders = Lenders()


def shared_array(x: Handle) -> Array:
    """A row-major array that shares the elements of `x`, or a read-only copy if none can."""
    view, owner = layout_of(x), root_of(x)
    if not is_writable(x) or is_recording() or 0 in view.shape:
        array = run_blocking(read(node_of(x)))
        array.flags.writeable = not array.size
        return array
    if "scipy.optimize" in sys.modules and _is_starting_point(x):
        return np.asarray(run_blocking(read(node_of(x))), np.float64)
    while True:  # Again if another thread has ended or replaced what this one found.
        found = exports.get(id(owner)) or Exports(owner)
        with found.lock:
            if exports.setdefault(id(owner), found) is not found:
                continue
            try:
                shared: Array = found.share(base_of(x), View(*view))
                return shared.reshape(view.shape)
            finally:
                found.end_if_idle()


def _is_starting_point(x: Handle) -> bool:
    """SciPy's optimizers work in the precision of `x0`, and stall in float32."""
    caller = outside_frame()
    is_optimizer = caller.f_globals.get("__package__") == "scipy.optimize"
    return is_optimizer and caller.f_locals.get("x0") is x and node_of(x).dtype is float32


def borrow(owner: Handle, array: Array) -> None:
    """Share the memory of an array with a new owner, which has its values."""
    if array.size and array.flags.writeable and not is_recording():
        Exports(owner).mirrors.append(Borrowed(owner, array))


def is_shared(x: Handle, array: Array) -> bool:
    """Whether an array may be in one of the mirrors of the owner of `x`."""
    found = exports.get(id(root_of(x)))
    return found is not None and any(np.may_share_memory(array, m.values) for m in found.mirrors)


def is_mirrored(array: Array) -> bool:
    """Whether an array may share the elements of any tensor."""
    return any(np.may_share_memory(array, m.values) for x in exports.values() for m in x.mirrors)
