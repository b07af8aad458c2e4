"""The state of a loop, and the dtypes that its Python numbers take."""

from collections.abc import Callable, Sequence
from typing import Any

from pyweb_tensor._src.graph.dtypes import (
    DType,
    bool_,
    int32,
    int64,
    promote_weak,
    real_dtype,
)
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Node, cast, promoted, strong, unary
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.graph.symbolic import plain
from pyweb_tensor._src.tensor.dialects import Spelled, adopted, recast
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.transforms.tracers import Signature, signature_of
from pyweb_tensor._src.transforms.tracing import Traced, trace_nodes
from pyweb_tensor._src.transforms.trees import check_like, flatten, value_of


class Carry:
    """The state of a loop, whose body is traced again until its signatures stay as they are.

    A Python number takes the dtype that the body gives it, as does an integer that a sum widens.
    A carry may become tracked. And if the body reaches arrays of `pyweb_tensor.numpy`, the numbers
    and the index follow NumPy's dtypes too.
    """

    def __init__(self, name: str, init: Any, xs: Any = None) -> None:
        self.name = name
        tensors = [x for x in leaves((init, xs)) if isinstance(x, Tensor)]
        self._dialect: Any = next((x._dialect for x in tensors if x._dialect), None)
        self._init = init
        self._start()

    def _start(self) -> None:
        given = map_leaves(self._as_tensor, self._init) if self._dialect else self._init
        self.nodes, self.tree = flatten(f"{self.name}: the carry", given)
        self._numbers = [x if is_number(x) else None for x in leaves(self._init) if x is not None]
        self._signatures = [*map(signature_of, self.nodes)]

    def index(self, value: Node) -> Tensor:
        """In a loop of 64-bit floats, `i / 3` has as many digits as it has for a Python int."""
        dtypes = [x.dtype for x in self.nodes if x.dtype is not bool_]
        is_wide = all(real_dtype(dtype).itemsize == 8 for dtype in dtypes)
        if is_wide and value.dtype is int32 and any(dtype.kind in "fc" for dtype in dtypes):
            value = strong(cast(value, int64))
        return self.beside(value)

    def beside(self, value: Node) -> Tensor:
        """A tensor in the dialect of the loop's own."""
        if self._dialect and issubclass(self._dialect, Spelled):
            return adopted(self._dialect, wrap(value))
        return recast(wrap(value), self._dialect or Tensor)

    def _as_tensor(self, x: Any) -> Any:
        if not is_number(x):
            return x
        is_spelled = issubclass(self._dialect, Spelled)
        return self.beside(self._dialect._spelling.call(node, x) if is_spelled else node(x))

    def following(self, value: Any) -> list[Node]:
        """The leaves of what the body has returned."""
        what = f"{self.name}: the body's new carry"
        items = zip(self.tree.matched(what, value), self._signatures, strict=True)
        return [converted(value_of(what, x), x, signature.dtype) for x, signature in items]

    def traced(
        self,
        function: Callable[[list[Node]], Sequence[Node]],
        before: Sequence[Signature],
        after: Sequence[Signature],
        first: int,
    ) -> Traced:
        """The function has the carry between these inputs, and from output `first` on."""

        def noting_dialect(tracers: list[Node]) -> Sequence[Node]:
            outputs = function(tracers)
            reached = [x.owner._dialect for x in modes.recording.outside.values()]
            spelled = (kind for kind in reached if kind and issubclass(kind, Spelled))
            self._dialect = self._dialect or next(spelled, None)
            return outputs

        while True:
            dialect = self._dialect
            body = trace_nodes(self.name, noting_dialect, [*before, *self._signatures, *after])
            if self._dialect is not dialect:
                self._start()
                continue
            outputs, signatures = body.outputs[first:][: len(self.nodes)], [*self._signatures]
            for at, y in enumerate(outputs):
                self._follow(at, y)
            if self._signatures == signatures:
                break
        for path, y, x in zip(self.tree.paths(), outputs, self.nodes, strict=True):
            check_like(f"{self.name}: the body's new carry{path}", y, x)
        return body

    def _follow(self, at: int, y: Node) -> None:
        x, number, old = self.nodes[at], self._numbers[at], self._signatures[at]
        is_weak = old.is_weak
        if y.dtype is not x.dtype:
            if number is not None:
                x, self._numbers[at] = converted(x, number, y.dtype), None
            elif y.is_weak and x.dtype.kind == "i":
                x = promoted(x, y.dtype)
            self.nodes[at], is_weak = x, x.dtype is y.dtype
        self._signatures[at] = old._replace(
            dtype=x.dtype,
            is_tracked=old.is_tracked or signature_of(y).is_tracked,
            is_weak=is_weak and y.is_weak,
        )

    def last(self, results: list[Node]) -> Any:
        return self.tree.build(weak_as(results, self._signatures))


def weak_as(results: Sequence[Node], models: Sequence[Node | Signature]) -> list[Node]:
    found = []
    for y, model in zip(results, models, strict=False):
        found.append(y if y.is_weak == model.is_weak else unary(COPY, y))
        found[-1].is_weak = model.is_weak
    return found


def is_number(x: Any) -> bool:
    return type(plain(x)) in (bool, int, float, complex)


def converted(value: Node, given: Any, dtype: DType) -> Node:
    """The `value` of what was `given`, in this dtype if that is a Python number that fits it."""
    if is_number(given) and promote_weak(dtype, given) is dtype:
        return to_node(given, dtype) if value.dtype is not dtype else value
    return value
