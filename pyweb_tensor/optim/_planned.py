"""An update of many parameters that is planned once, and then launched with no nodes built."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.storage import Storage
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.plans import remember
from pyweb_tensor._src.runtime.replay import Recorded
from pyweb_tensor._src.runtime.trace import any_shared
from pyweb_tensor._src.tensor.handle import exports, ties
from pyweb_tensor._src.tensor.tensor import Tensor

# From the nodes to replace, the gradients and the scalars, the next value of each of the first.
Update = Callable[[list[Node], list[Node], list[Node]], list[Node]]

_node, _base = attrgetter("_node"), attrgetter("_base")
_place, _signature = attrgetter("op", "device", "is_weak"), attrgetter("shape", "dtype")


def launched(
    key: tuple[Any, ...],
    update: Update,
    targets: list[Tensor],
    grads: list[Tensor],
    words: Sequence[int],
    dtype: DType,
) -> bool:
    """Start the update in place, unless a tensor is pending or something else can see one.

    `key` has all that `update` depends on besides the nodes, and `words` are the scalars' bits.
    """
    tensors, spare = targets + grads, None
    while True:
        with lock:
            if not _are_plain(tensors) or any_shared([*map(_node, targets)]):
                return False
            nodes = [*map(_node, tensors)]
            backend = nodes[0].device
            if (
                backend is None
                or backend.lost
                or {*map(_place, nodes)} != {(BUFFER, backend, False)}
            ):
                return False
            whole_key = key, tuple(map(_signature, nodes))
            if (recorded := backend.plans.get(whole_key)) is None:
                recorded = _planned(update, nodes, len(targets), len(words), dtype)
                remember(backend, whole_key, recorded)
            outputs = recorded.launch(nodes, [*words], spare, reuses=True)
            if isinstance(outputs, list):
                for tensor, node in zip(targets, outputs, strict=True):
                    node.tape, tensor._node = tensor._node.tape, node
                return True
            del nodes
        spare = run_blocking(outputs)


def _are_plain(tensors: list[Tensor]) -> bool:
    """Whether each owns its node, and shares its elements with no tensor, array or buffer."""
    if {*map(type, map(_base, tensors))} != {type(None)}:
        return False
    keys = {*map(id, tensors)} if exports or ties or backlog.pinned else set()
    return keys.isdisjoint(exports) and keys.isdisjoint(ties) and keys.isdisjoint(backlog.pinned)


def _planned(update: Update, like: list[Node], count: int, scalars: int, dtype: DType) -> Any:
    backend = like[0].device
    blanks = [
        Node(BUFFER, (), x.shape, x.dtype, backend, 0, None, Storage(None, None)) for x in like
    ]
    numbers = [constant(0, dtype) for _ in range(scalars)]
    outputs = update(blanks[:count], blanks[count:], numbers)
    successors = {at: at for at in range(count)}
    recorded = Recorded(
        backend, blanks, {*blanks[:count]}, outputs, set(), successors, None, numbers
    )
    del outputs
    recorded.forget_graph()
    return recorded
