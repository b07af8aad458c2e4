"""A function as a value: a graph with inputs and outputs, which holds no node and no data."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.freeing import kept_short
from pyweb_tensor._src.graph.functions.views import view_of
from pyweb_tensor._src.graph.node import Node, common_device
from pyweb_tensor._src.graph.notes import note_result
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST, VIEW
from pyweb_tensor._src.graph.primitives.routines import RESULT
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.storage import Guard
from pyweb_tensor._src.graph.view import View


class Step(NamedTuple):
    """What one node computes. Its sources are numbered: the inputs first, and then the steps."""

    op: Op
    srcs: tuple[int, ...]
    shape: Shape
    dtype: DType
    arg: Any
    offset: int  # The `value` of a view or an update.
    make_error: Callable[[int], Exception] | None  # Of a guard, whose flag is its last source.

    @property
    def view(self) -> View:
        """That of a view or an update, with all of its offset."""
        return View(self.arg.shape, self.arg.strides, self.arg.offset + self.offset)

    def apply(self, srcs: Sequence[Node]) -> Node:
        """The same op on other sources, of the same shapes and dtypes."""
        op = self.op
        if op is VIEW:
            return view_of(srcs[0], self.view)
        if op.rebuild:
            return op.rebuild(*srcs, self.arg)  # type: ignore[no-any-return]
        device, depth = None, 0
        for src in srcs:
            if src.device is not device:
                device = common_device(op.name, device, src.device)
            depth = max(depth, src.depth + 1)
        value = Guard(srcs[-1], self.make_error) if self.make_error else self.offset
        node = Node(op, (), self.shape, self.dtype, device, depth, self.arg, value)
        node.srcs = (*srcs,)  # Set afterwards, so that the tape does not follow them.
        return note_result(node) if op is RESULT else node


class Graph:
    """Steps from inputs to outputs. It says what the values are, and nothing of their gradients.

    Two are equal if one plan serves both, so an op can have one as its `arg`. Only their guards'
    errors may differ then.
    """

    def __init__(
        self,
        inputs: Sequence[tuple[Shape, DType]],
        steps: Sequence[Step],
        outputs: Sequence[int],
    ) -> None:
        self.inputs = tuple(inputs)
        self.steps = tuple(steps)
        self.outputs = tuple(outputs)

    @cached_property
    def _key(self) -> Hashable:
        return self.inputs, tuple([step[:-1] for step in self.steps]), self.outputs

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Graph) and self._key == other._key)

    def __repr__(self) -> str:
        return f"graph of {len(self.steps)} steps"

    def with_unused(self, inputs: Sequence[tuple[Shape, DType]], first: int) -> "Graph":
        """The same function, with further inputs from position `first` on."""

        def moved(numbers: Sequence[int]) -> tuple[int, ...]:
            return tuple([at + len(inputs) * (at >= first) for at in numbers])

        steps = [step._replace(srcs=moved(step.srcs)) for step in self.steps]
        every = [*self.inputs[:first], *inputs, *self.inputs[first:]]
        return Graph(every, steps, moved(self.outputs))

    def apply(self, inputs: Sequence[Node]) -> list[Node]:
        """The outputs for these inputs. Call it where gradients are not being tracked."""
        values = [*inputs]
        for step in self.steps:
            values.append(kept_short(step.apply([values[at] for at in step.srcs])))
        return [values[at] for at in self.outputs]


def extract(
    inputs: Sequence[Node], outputs: Sequence[Node], is_inner: Callable[[Node], bool]
) -> tuple[Graph, list[Node], list[Node]]:
    """The graph between some nodes; the nodes that it closes over; and those of its steps.

    It closes over stored data, scalars and all that is not inner. Those are further inputs.
    """
    seen, inner, captured = set(inputs), [], []
    pending = [*outputs]
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if node.op is BUFFER or node.op is CONST or (node.srcs and not is_inner(node)):
            captured.append(node)
        else:
            inner.append(node)
            pending += node.srcs
    inner.sort(key=lambda node: node.serial)
    numbers = {node: at for at, node in enumerate((*inputs, *captured, *inner))}
    steps = [_step(node, tuple([numbers[src] for src in node.srcs])) for node in inner]
    signatures = [(node.shape, node.dtype) for node in (*inputs, *captured)]
    return Graph(signatures, steps, [numbers[node] for node in outputs]), captured, inner


def _step(node: Node, srcs: tuple[int, ...]) -> Step:
    value = node.value
    if isinstance(value, Guard):
        return Step(node.op, srcs, node.shape, node.dtype, node.arg, 0, value.make_error)
    return Step(
        node.op, srcs, node.shape, node.dtype, node.arg, 0 if value is None else value, None
    )
