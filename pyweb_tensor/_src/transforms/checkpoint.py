"""Trading time for memory: computing a function's values again for its gradient."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from pyweb_tensor._src.graph.functions.views import copy, untracked
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.tensor.handle import layout_of, node_of, write
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.tracers import Trace
from pyweb_tensor._src.transforms.tracing import Traced

F = TypeVar("F", bound=Callable[..., Any])


def checkpoint(fun: F, *, prevent_cse: bool = True, static_argnums: int | Sequence[int] = ()) -> F:
    """The same function, whose gradient keeps only its inputs and computes the rest again.

    Its Python runs once, so its random draws are the same both times, and its writes happen once.

    Args:
        fun: Any function or module.
        prevent_cse: As in JAX. Here no large result is kept for the repeat, whatever this says.
        static_argnums: As in JAX. Here the function can branch on any argument.
    """

    @wraps(fun, updated=())
    def call(*args: Any, **options: Any) -> Any:
        if not modes.tracks_gradients:
            return fun(*args, **options)
        trace = Trace("checkpoint", allows_writes=True)
        trace.can_move = True

        def with_values() -> tuple[Any, list[Node]]:
            returned = fun(*args, **options)
            return returned, [node_of(x) for x in leaves(returned) if isinstance(x, Tensor)]

        returned, outputs = trace.run(with_values)
        written = [outside for outside in trace.outside.values() if outside.written]
        outputs += [_off_leaf(outside._node) for outside in written]
        trace.outside.clear()
        results = iter(Traced(trace, [], outputs).apply([]))
        found = map_leaves(
            lambda x: x._like(copy(next(results))) if isinstance(x, Tensor) else x, returned
        )
        for outside, value in zip(written, results, strict=True):
            with tracking(value.tape is not None):
                write(outside.owner, layout_of(outside.owner), value)
        return found

    return cast("F", call)


def _off_leaf(value: Node) -> Node:
    """A leaf that is written to keeps its own place on the tape."""
    return untracked(value) if value.tape is not None and value.tape.is_leaf else value
