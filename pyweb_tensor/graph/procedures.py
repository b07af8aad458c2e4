"""The nodes of a procedure, which changes several arrays in place."""

from collections.abc import Callable, Hashable, Sequence

from pyweb_tensor.core.dtypes import bool_, int32
from pyweb_tensor.core.node import Node, refuse_tracked
from pyweb_tensor.engine.devices import common_device
from pyweb_tensor.engine.storage import Guard
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.ops.routines import RESULT, Invocation, Procedure


def apply(
    op: Procedure,
    setting: Hashable,
    written: Sequence[Node],
    read: Sequence[Node] = (),
    scalars: Sequence[Node] = (),
    failure: Callable[[int], Exception] | None = None,
) -> list[Node]:
    """The new values of `written`. No array is empty, and the scalars are constants.

    The procedure runs once for each flush that needs a result, so flush them together.
    With a `failure`, it also writes a flag. Unless that stays zero, reading a result raises.
    """
    device, depth = None, 0
    if failure:
        written = (*written, constant(0, int32, (1,)))
    arrays = (*written, *read)
    for array in arrays:
        if array.tape is not None:
            refuse_tracked(op.name, array)
        if array.device is not device:
            device = common_device(op.name, device, array.device)
        if array.depth > depth:
            depth = array.depth
    invocation = Invocation(len(written), len(arrays), setting)
    call = Node(op, (), (), bool_, device, depth + 1, invocation)
    call.srcs = (*arrays, *scalars)  # Set afterwards, so that the tape does not follow them.
    srcs = [call]  # Each node needs a tuple of its own, since references are counted.
    guard = None
    if failure:
        *written, zero = written
        flag = Node(RESULT, (call,), zero.shape, int32, device, depth + 2, len(written))
        srcs, guard = [call, flag], Guard(flag, failure)
    return [
        Node(RESULT, tuple(srcs), array.shape, array.dtype, device, depth + 2, at, guard)
        for at, array in enumerate(written)
    ]
