"""What a jitted call hands out, and how each replay makes that anew."""

from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.graph.symbolic import fixed, is_symbolic
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.tensor.handle import Handle, VirtualOwner, root_of
from pyweb_tensor._src.tensor.tensor import Tensor


class Record:
    """A dataclass or a namespace among the results."""

    def __init__(self, kind: type, fields: dict[str, Any]) -> None:
        self.kind, self.fields = kind, fields

    def build(self, make: Callable[[Any], Any]) -> Any:
        instance = self.kind.__new__(self.kind)  # type: ignore[call-overload]
        vars(instance).update(map_leaves(make, self.fields))
        return instance


def is_record(x: Any) -> bool:
    return type(x) is SimpleNamespace or (is_dataclass(type(x)) and hasattr(x, "__dict__"))


def by_owner(tree: Any, is_older: Callable[[Any], bool]) -> dict[int, dict[int, Tensor]]:
    """The tensors in a tree and in its new records, by their owners' ids and then their own."""
    found: dict[int, dict[int, Tensor]] = {}
    pending = leaves(tree)
    for x in pending:
        if isinstance(x, Tensor):
            found.setdefault(id(root_of(x)), {})[id(x)] = x
        elif is_record(x) and not is_older(x):
            pending += leaves(vars(x))
    return found


def view_on(base: Handle, kind: type[Tensor], view: View) -> Tensor:
    tensor = object.__new__(kind)
    tensor._base, tensor._view = base, view
    return tensor


def rebuilt(kind: type[VirtualOwner], parts: dict[str, Any], make: Callable[[Any], Any]) -> Handle:
    """A virtual owner, with `make(part)` for each of these parts."""
    owner = object.__new__(kind)
    owner._base = None
    for name, part in parts.items():
        setattr(owner, name, make(part))
    return owner


class Call:
    """What one replay's results are made from."""

    def __init__(self, owners: list[Any], numbers: list[Any], outputs: list[Node]) -> None:
        self.owners, self.numbers, self.outputs = owners, numbers, outputs
        self.tensors: dict[Result, Tensor] = {}  # A tensor may be handed out in several places.

    def make(self, x: Any) -> Any:
        if isinstance(x, Template):
            return x.make(self)
        return x.build(self.make) if type(x) is Record else x


class Template:
    """How to make one leaf of what a call hands out."""

    key: Any  # Equal in two recordings that agree.

    def make(self, call: Call) -> Any:
        raise NotImplementedError


class Result(Template):
    """A new tensor."""

    def __init__(self, tensor: Tensor, output: int | None) -> None:
        node = tensor._node
        self._wrap = tensor._wrap
        self._is_array = not tensor._is_scalar
        self._output = output
        self._empty = constant(0, node.dtype, node.shape) if output is None else None
        self.key = type(tensor), output, node.shape

    def make(self, call: Call) -> Tensor:
        if self in call.tensors:
            return call.tensors[self]
        node = self._empty or call.outputs[self._output]  # type: ignore[index]
        call.tensors[self] = tensor = self._wrap(node)
        if self._is_array:
            tensor._is_array = True
        return tensor


class Given(Template):
    """One of the inputs."""

    def __init__(self, position: int) -> None:
        self.key = self._position = position

    def make(self, call: Call) -> Any:
        return call.owners[self._position]


class Viewed(Template):
    """A view of an input, of a new tensor or of a virtual owner."""

    def __init__(self, tensor: Tensor, base: Template) -> None:
        offset: Any = tensor._view.offset
        self._kind, self._base = type(tensor), base
        self._slot = offset.slot if is_symbolic(offset) else None
        self._view = tensor._view._replace(offset=fixed(offset) if self._slot is None else 0)
        self.key = type(base), base.key, self._view, self._slot

    def make(self, call: Call) -> Any:
        view = self._view
        if self._slot is not None:
            view = view._replace(offset=call.numbers[self._slot])
        return view_on(self._base.make(call), self._kind, view)


class Virtual(Template):
    """The base of a view that strides cannot express."""

    def __init__(self, kind: type[VirtualOwner], parts: dict[str, Any]) -> None:
        self._kind, self._parts = kind, parts
        self.key = kind, *[x.key if isinstance(x, Template) else x for x in parts.values()]

    def make(self, call: Call) -> Any:
        return rebuilt(self._kind, self._parts, call.make)


class Number(Template):
    """A symbolic scalar."""

    def __init__(self, slot: int) -> None:
        self.key = self._slot = slot

    def make(self, call: Call) -> Any:
        return call.numbers[self._slot]


class Fetched(Template):
    """What a function of no arguments gives, such as a copy of an array."""

    def __init__(self, fetch: Callable[[], Any], key: Hashable) -> None:
        self._fetch, self.key = fetch, key

    def make(self, call: Call) -> Any:
        return self._fetch()
