"""One step of a graph, which keeps track of the steps that it uses and that use it."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from pyweb_tensor.torch._names import missing

Target: TypeAlias = Callable[..., Any] | str
Argument: TypeAlias = Any


def map_aggregate(a: Any, fn: Callable[[Any], Any]) -> Any:
    """The same tuples, lists, dicts and slices, with `fn` of everything else in them."""
    if isinstance(a, (tuple, list)):
        parts = [map_aggregate(x, fn) for x in a]
        if hasattr(a, "_fields"):
            return type(a)(*parts)
        return parts if isinstance(a, list) else tuple(parts)
    if isinstance(a, dict):
        return {key: map_aggregate(x, fn) for key, x in a.items()}
    if isinstance(a, slice):
        return slice(*map_aggregate((a.start, a.stop, a.step), fn))
    return fn(a)


def map_arg(a: Any, fn: Callable[["Node"], Any]) -> Any:
    """`map_aggregate`, for the nodes alone."""
    return map_aggregate(a, lambda x: fn(x) if isinstance(x, Node) else x)


class Node:
    """An input, an attribute, a call of a function, a method or a module, or the output."""

    def __init__(
        self, graph: Any, name: str, op: str, target: Any, args: Any = (), kwargs: Any = None
    ) -> None:
        self.graph, self.name, self.op, self.target = graph, name, op, target
        self.type: Any = None
        self.meta: dict[str, Any] = {}
        self.users: dict[Node, None] = {}
        self.all_input_nodes: list[Node] = []
        self.prev = self.next = self
        self._erased = False
        self._take(args, kwargs or {})

    def _take(self, args: Any, kwargs: Any) -> None:
        inputs: dict[Node, None] = {}
        self._args, self._kwargs = map_arg(
            (tuple(args), dict(kwargs)), lambda x: inputs.setdefault(x) or x
        )
        for old in self.all_input_nodes:
            del old.users[self]
        self.all_input_nodes = list(inputs)
        for new in inputs:
            new.users[self] = None

    args = property(
        lambda self: self._args,
        lambda self, new: self._take(new, self._kwargs),
        doc="Its positional arguments.",
    )
    kwargs = property(
        lambda self: self._kwargs,
        lambda self, new: self._take(self._args, new),
        doc="Its keyword arguments.",
    )

    def update_arg(self, idx: int, arg: Argument) -> None:
        """Replace one positional argument."""
        args = list(self.args)
        args[idx] = arg
        self.args = args

    def update_kwarg(self, key: str, arg: Argument) -> None:
        """Replace or add one keyword argument."""
        self.kwargs = self.kwargs | {key: arg}

    def _unlink(self) -> None:
        self.prev.next, self.next.prev = self.next, self.prev

    def prepend(self, x: "Node") -> None:
        """Move `x` to just before this node."""
        if x is not self:
            x._unlink()
            x.prev, x.next = self.prev, self
            self.prev.next = self.prev = x

    def append(self, x: "Node") -> None:
        """Move `x` to just after this node."""
        self.next.prepend(x)

    def replace_input_with(self, old_input: "Node", new_input: "Node") -> None:
        """Use one node wherever this one used the other."""
        self._take(*map_arg((self.args, self.kwargs), lambda x: new_input if x is old_input else x))

    def replace_all_uses_with(
        self, replace_with: "Node", delete_user_cb: Callable[["Node"], bool] | None = None
    ) -> list["Node"]:
        """Redirect its users, or those that the callback accepts, and return them."""
        changed = [*filter(delete_user_cb, self.users)]
        for user in changed:
            user.replace_input_with(self, replace_with)
        return changed

    def __repr__(self) -> str:
        return self.name


__getattr__ = partial(missing, "torch.fx.node")
