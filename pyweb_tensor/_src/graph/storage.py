"""Where a node's data is: its storage, and the checks that it is waiting for."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import JitError
from pyweb_tensor._src.graph.modes import is_tracing
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import BUFFER, VIEW
from pyweb_tensor._src.graph.view import View, dense, view_from


class Guard:
    """A check made on the device, such as of an index. It fails unless the flag is zero."""

    __slots__ = ("error", "flag", "make_error")

    def __init__(self, flag: Node, make_error: Callable[[int], Exception]) -> None:
        self.flag: Node | None = flag  # A 32-bit scalar; None once it has been read.
        self.make_error = make_error
        self.error: Exception | None = None


class Storage:
    """Data on the host, on a device, or both. With neither, a plan has overwritten it."""

    __slots__ = ("buffer", "guards", "host")

    is_pinned = False

    def __init__(self, host: Array | None, buffer: Any, guards: tuple[Guard, ...] = ()) -> None:
        self.host = host  # Row-major, and never changed.
        self.buffer = buffer  # What the device keeps it in, or None.
        self.guards = guards


class PinnedStorage(Storage):
    """Data in a GPU buffer that other code may write, so that any copy of it can go stale."""

    __slots__ = ()

    is_pinned = True


class Placeholder(Storage):
    """An input of a recording. For other threads, `resolve` makes it stand for the real value."""

    __slots__ = ("resolve",)

    def __init__(self, resolve: Callable[[], None]) -> None:
        super().__init__(None, None)
        self.resolve = resolve


class Unknown(Storage):
    """The data of a transform's tracer, which stands for many values and has none."""

    __slots__ = ("_transform",)

    def __init__(self, transform: str) -> None:
        self.host, self.guards, self._transform = None, (), transform

    @property
    def buffer(self) -> NoReturn:
        raise JitError(
            f"{self._transform}: a tensor that depends on the function's arguments has no values "
            "to read, as print, .item(), `if` and a mask index do; return it and read the result, "
            "or use pw.where or pw.cond for a choice"
        )


def is_unknown(node: Node) -> bool:
    """Whether it depends on a transform's tracer, and so has no values to read."""
    seen, pending = {node}, [node] if is_tracing() else []
    while pending:
        node = pending.pop()
        if type(node.value) is Unknown:
            return True
        pending += [src for src in node.srcs if src not in seen]
        seen.update(node.srcs)
    return False


def merge_guards(groups: Iterable[tuple[Guard, ...]]) -> tuple[Guard, ...]:
    """The guards that can still matter: those not read yet, up to the first that failed."""
    groups = list({id(group): group for group in groups if group}.values())
    if len(groups) == 1 and groups[0][0].flag:
        return groups[0]  # Sharing it keeps a graph with many guarded nodes cheap.
    kept = []
    for guard in dict.fromkeys(guard for group in groups for guard in group):
        if guard.flag or guard.error:
            kept.append(guard)
        if guard.error:
            break
    return tuple(kept)


def split_view(node: Node) -> tuple[Node, View]:
    """What a node is a view of, and how. Any other node is the dense view of itself."""
    if node.op is not VIEW:
        return node, dense(node.shape)
    view: View = node.arg
    return node.srcs[0], view_from((view.shape, view.strides, view.offset + node.value))


def host_view(base: Node, view: View) -> Array:
    """A view of a stored node's host copy, which is not to be changed."""
    size = base.dtype.itemsize
    strides = [stride * size for stride in view.strides]
    return np.ndarray(view.shape, base.dtype._stored, base.value.host, view.offset * size, strides)


def aliases_pinned(node: Node) -> bool:
    """Whether a kernel that takes the node may be given a pinned buffer itself."""
    while node.op is VIEW or node.op is COPY:
        node = node.srcs[0]
    return node.op is BUFFER and node.value.is_pinned
