"""Running a procedure on tensors, which it changes in place."""

from collections.abc import Callable, Hashable, Sequence

from pyweb_tensor.core.node import Node
from pyweb_tensor.engine.backlog import backlog
from pyweb_tensor.graph.procedures import apply
from pyweb_tensor.handle.base import Handle, layout_of, node_of, owner_of, root_of, write
from pyweb_tensor.ops.routines import Procedure


def run_procedure(
    op: Procedure,
    setting: Hashable,
    written: Sequence[Handle],
    read: Sequence[Node] = (),
    scalars: Sequence[Node] = (),
    failure: Callable[[int], Exception] | None = None,
) -> None:
    """A view among `written` is copied out and back, and an owner is changed where it is."""
    results = apply(op, setting, list(map(node_of, written)), read, scalars, failure)
    for handle in written:
        write(handle, layout_of(handle), results.pop(0), settle=False)
    roots = [owner_of(root_of(handle))._node for handle in written]
    if len(roots) > 1 or roots[0].depth > backlog.max_depth:
        backlog.start(roots)
