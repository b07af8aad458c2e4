"""A recurrence as one node: each turn is a matrix product and then elementwise work.

A recurrent layer is one, and so is its gradient. The node has values only.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor._src.graph import control
from pyweb_tensor._src.graph.dtypes import float32, int32
from pyweb_tensor._src.graph.functions.products import plain_matmul
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.views import (
    concatenate,
    pad_with_zeros,
    reshape,
    update,
    view_of,
)
from pyweb_tensor._src.graph.node import Composite, Node, apply
from pyweb_tensor._src.graph.primitives.routines import Routine, refuse
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, dense

# Every array is made of parts of one width, side by side. From the parts of the product, of the
# state and of each input, a turn gives those of the next state, by elementwise ops alone.
Turn: TypeAlias = Callable[..., list[Node]]

# Up to so many weights, one workgroup can take a sample through all the turns. With more, each
# turn is a dispatch, and beyond so many of those a loop keeps the list of commands short.
FEW_WEIGHTS, MAX_TURNS = 2**17, 2048


class Recurrence(NamedTuple):
    turn: Turn
    width: int
    reverse: bool
    blocks: int  # How many arrays the first state comes in.


def _parts(x: Node, width: int) -> list[Node]:
    last, size = len(x.shape) - 1, x.shape[-1]
    return [span(x, last, at, min(at + width, size)) for at in range(0, size, width)]


def _shape(start: Sequence[Node], inputs: Sequence[Node]) -> Shape:
    return inputs[0].shape[0] + 1, start[0].shape[0], sum(x.shape[1] for x in start)


def _started(start: Sequence[Node], shape: Shape, reverse: bool) -> Node:
    """Room for all the states, with the first in its place."""
    states, strides = control.blank(shape, start[0].dtype), dense(shape).strides
    offset = (shape[0] - 1) * strides[0] if reverse else 0
    for block in start:
        states = update(states, View(block.shape, strides[1:], offset), block)
        offset += block.shape[1]
    return states


def _define(matrix: Node, *others: Any) -> Node:
    *srcs, (turn, width, reverse, blocks) = others
    start, inputs = srcs[:blocks], srcs[blocks:]
    stacks, shared = ([x for x in inputs if len(x.shape) == rank] for rank in (3, 1))
    first, shape = concatenate("recurrence", start, 1), _shape(start, inputs)

    def body(tracers: list[Node]) -> list[Node]:
        _, state, *given, weights = tracers
        product = plain_matmul(span(state, 1, 0, weights.shape[0]), weights)
        parts = turn(*[_parts(x, width) for x in (product, state, *given)])
        return [concatenate("recurrence", parts, 1)] * 2

    rows = [(x.shape[1:], x.dtype) for x in stacks]
    types = [((), int32), control.type_of(first), *rows, *map(control.type_of, (*shared, matrix))]
    graph, scalars = control.graph_of(body, types)
    setting = control.Scan(graph, 1, len(stacks), shape[0] - 1, reverse)
    _, later = control.scan(setting, [first, *inputs, matrix, *scalars])
    both = [reshape(first, (1, *first.shape)), later]
    return concatenate("recurrence", both[::-1] if reverse else both, 0)


# (states, matrix, *inputs), where the states hold the first, and the matrix is `(depth, parts,
# width)` with zeros up to multiples of 4 in its depth and width. arg: the `Recurrence`, the depth
# without those zeros, the number of those parts, and the shapes of the inputs.
RECUR = Routine("recurrence", "recurrence", refuse, in_place=True)


def _in_one_routine(matrix: Node, *others: Any) -> Node | None:
    *srcs, setting = others
    start, inputs = srcs[: setting.blocks], srcs[setting.blocks :]
    shape, (depth, columns), width = _shape(start, inputs), matrix.shape, setting.width
    if matrix.dtype is not float32 or (matrix.size > FEW_WEIGHTS and shape[0] > MAX_TURNS):
        return None
    if depth % 4 or width % 4:
        by_part = reshape(matrix, (depth, columns // width, width))
        matrix = pad_with_zeros(by_part, [(0, -depth % 4), (0, 0), (0, -width % 4)])
    states = _started(start, shape, setting.reverse)
    arg = setting, depth, columns // width, tuple([x.shape for x in inputs])
    return apply(RECUR, (states, matrix, *inputs), shape, float32, arg)


RECURRENCE = Composite("recurrence", _define, fused_lowering=_in_one_routine)


class States(NamedTuple):
    """All the states of a recurrence, in the order of its inputs' rows."""

    every: Node
    reverse: bool

    def after(self, start: int, stop: int) -> Node:
        """A range of columns, of the state that each turn gives."""
        return self._rows(int(not self.reverse), self.every.shape[0] - 1, start, stop)

    def before(self, start: int, stop: int) -> Node:
        """The same of the state that each turn takes."""
        return self._rows(int(self.reverse), self.every.shape[0] - 1, start, stop)

    def last(self, start: int, stop: int) -> Node:
        """The same of the last state, as a single row."""
        return self._rows(0 if self.reverse else self.every.shape[0] - 1, 1, start, stop)

    def _rows(self, first: int, count: int, start: int, stop: int) -> Node:
        (_, batch, _), strides = self.every.shape, dense(self.every.shape).strides
        view = View((count, batch, stop - start), strides, first * strides[0] + start)
        return view_of(self.every, view)


def recur(
    turn: Turn,
    width: int,
    start: Sequence[Node],
    matrix: Node,
    inputs: Sequence[Node],
    reverse: bool,
) -> States:
    """Go through the rows of the inputs. Call it where gradients are not being tracked.

    Args:
        turn: What a turn does with its product. It has to be hashable.
        width: That of each part.
        start: The first state, in blocks `(batch, columns)` that lie side by side.
        matrix: Each turn multiplies the state's first columns by it.
        inputs: First those of `(length, batch, columns)`, and then any vectors, which all turns
            share. One with a single column has a single part, which is broadcast.
        reverse: Start with the last row.
    """
    setting, srcs = Recurrence(turn, width, reverse, len(start)), (matrix, *start, *inputs)
    return States(apply(RECURRENCE, srcs, _shape(start, inputs), matrix.dtype, setting), reverse)
