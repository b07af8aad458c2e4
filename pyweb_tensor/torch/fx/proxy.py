"""Values that add a node to a graph for each thing that is done to them."""

import dis
import operator
import sys
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NoReturn

from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.fx.node import Node, Target, map_aggregate


class TraceError(ValueError):
    """Python needed the value of something that is only being traced."""


class TracerBase:
    """Makes the nodes of `graph`."""

    graph: Any

    def create_node(
        self,
        kind: str,
        target: Target,
        args: Any,
        kwargs: Any,
        name: str | None = None,
        type_expr: Any = None,
    ) -> Any:
        """Add a node whose arguments hold no proxies."""
        return self.graph.create_node(kind, target, args, kwargs, name, type_expr)

    def create_proxy(
        self,
        kind: str,
        target: Target,
        args: Any,
        kwargs: Any,
        name: str | None = None,
        type_expr: Any = None,
    ) -> "Proxy":
        """Add a node, and give the proxy of its result."""
        args, kwargs = self.create_arg(args), self.create_arg(kwargs)
        return self.proxy(self.create_node(kind, target, args, kwargs, name, type_expr))

    def proxy(self, node: Node) -> "Proxy":
        """The proxy of a node."""
        return Proxy(node, self)

    def create_arg(self, a: Any) -> Any:
        """A value as a node holds it."""
        return map_aggregate(a, self._argument)

    def _argument(self, x: Any) -> Any:
        if isinstance(x, Proxy):
            return x.node
        if any(isinstance(each, Proxy) for each in getattr(x, "__dict__", {}).values()):
            raise TraceError(f"a {type(x).__name__} hides traced values; use a tuple or a dict")
        return x


class GraphAppendingTracer(TracerBase):
    """Adds to a graph that exists."""

    def __init__(self, graph: Any) -> None:
        self.graph = graph


def _forward(function: Callable[..., Any]) -> Any:
    return lambda *args: args[0].tracer.create_proxy("call_function", function, args, {})


def _both(function: Callable[..., Any]) -> tuple[Any, Any]:
    def reflected(self: "Proxy", other: Any) -> "Proxy":
        return self.tracer.create_proxy("call_function", function, (other, self), {})

    return _forward(function), reflected


class Proxy:
    """Stands for the result of a node."""

    __array_ufunc__ = None

    def __init__(self, node: Node, tracer: TracerBase | None = None) -> None:
        self.node, self.tracer = node, tracer or GraphAppendingTracer(node.graph)

    __add__, __radd__ = _both(operator.add)
    __sub__, __rsub__ = _both(operator.sub)
    __mul__, __rmul__ = _both(operator.mul)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod)
    __pow__, __rpow__ = _both(operator.pow)
    __matmul__, __rmatmul__ = _both(operator.matmul)
    __lshift__, __rlshift__ = _both(operator.lshift)
    __rshift__, __rrshift__ = _both(operator.rshift)
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __eq__, __ne__, __lt__ = _forward(operator.eq), _forward(operator.ne), _forward(operator.lt)
    __le__, __gt__, __ge__ = _forward(operator.le), _forward(operator.gt), _forward(operator.ge)
    __neg__, __pos__ = _forward(operator.neg), _forward(operator.pos)
    __invert__, __abs__ = _forward(operator.invert), _forward(operator.abs)
    __getitem__ = _forward(operator.getitem)
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"a traced value has no {name}; {_REMEDY}")
        return Attribute(self, name)

    def __call__(self, *args: Any, **kwargs: Any) -> "Proxy":
        return self.tracer.create_proxy("call_method", "__call__", (self, *args), kwargs)

    def _unknown(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(f"Python cannot branch on, count or loop over {self}; {_REMEDY}")

    __bool__ = __len__ = __index__ = __float__ = __array__ = _unknown

    def __iter__(self) -> Iterator[Any]:
        """Only an assignment such as `n, c = x.shape` says how many parts there are."""
        caller = sys._getframe(1)
        steps = dis.get_instructions(caller.f_code)
        step = next((x for x in steps if x.offset == caller.f_lasti), None)
        if step is None or step.opname != "UNPACK_SEQUENCE":
            self._unknown()
        return iter([self[at] for at in range(step.argval)])

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> "Proxy":
        found: list[Any] = []
        map_aggregate((args, kwargs), found.append)
        tracer = next(x.tracer for x in found if isinstance(x, Proxy))
        return tracer.create_proxy("call_function", func, args, kwargs or {})

    def __repr__(self) -> str:
        return f"Proxy({self.node})"


_REMEDY = "put that part in a function of its own, and name it to torch.fx.wrap"


class Attribute(Proxy):
    """It becomes a node only if it is used as a value, since most are methods."""

    def __init__(self, root: Proxy, attr: str) -> None:
        self.root, self.attr, self.tracer = root, attr, root.tracer

    @cached_property
    def node(self) -> Node:  # type: ignore[override]
        return self.tracer.create_proxy("call_function", getattr, (self.root, self.attr), {}).node

    def __call__(self, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", self.attr, (self.root, *args), kwargs)


__getattr__ = partial(missing, "torch.fx.proxy")
