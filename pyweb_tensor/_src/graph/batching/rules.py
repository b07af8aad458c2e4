"""How each primitive runs on a batch.

A rule is `rule(step, srcs, size)`, and is called only if some source is batched. It gives the node
of all the samples' results. That of a custom call gives a `Batched` for each array that it writes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor._src.graph.dtypes import int32, uint32
from pyweb_tensor._src.graph.functions.attention import ATTENTION
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.reductions import guard
from pyweb_tensor._src.graph.functions.scans import scan, span
from pyweb_tensor._src.graph.functions.scatter import ACCUMULATE, accumulate_at, scatter
from pyweb_tensor._src.graph.functions.sorting import search
from pyweb_tensor._src.graph.functions.views import (
    broadcast_to,
    flattened,
    reshape,
    stack,
    update,
    view_of,
)
from pyweb_tensor._src.graph.graphs import Step
from pyweb_tensor._src.graph.node import Node, apply, cast, constant, where
from pyweb_tensor._src.graph.primitives import Op, elementwise as ops, linalg, routines, triangular
from pyweb_tensor._src.graph.primitives.fourier import FFT, REAL_FFT
from pyweb_tensor._src.graph.primitives.movement import GATHER, PAD, UPDATE, VIEW, Padding
from pyweb_tensor._src.graph.primitives.reductions import Reduction, ReductionSpace
from pyweb_tensor._src.graph.view import View


class Batched(NamedTuple):
    """A value for each sample: along the node's first axis, or else the same node for all."""

    node: Node
    is_batched: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one sample."""
        return self.node.shape[self.is_batched :]

    @property
    def stride(self) -> int:
        """From one sample's elements to the next one's."""
        return self.node.size // self.node.shape[0] if self.is_batched else 0


BatchingRule: TypeAlias = Callable[[Step, list[Any], int], Any]


def stacked(value: Batched, size: int) -> Node:
    """The value with a batch axis, which it may have to be repeated along."""
    return value.node if value.is_batched else broadcast_to(value.node, (size, *value.shape))


def sample(x: Node, at: int) -> Node:
    return reshape(span(x, 0, at, at + 1), x.shape[1:])


def aligned(value: Batched, rank: int) -> Node:
    """The value, ready to broadcast with a batch of samples of this rank."""
    x, missing = value.node, rank - len(value.shape)
    if not (value.is_batched and missing):
        return x
    return reshape(x, (x.shape[0], *(1,) * missing, *value.shape))


def widened(step: Step, size: int, srcs: list[Node], **changes: Any) -> Node:
    """The step, for a result with a batch axis."""
    return step._replace(shape=(size, *step.shape), **changes).apply(srcs)


def _across(view: View, source: Batched, size: int) -> View:
    """The same view of each sample."""
    return View((size, *view.shape), (source.stride, *view.strides), view.offset)


def _numbers(size: int, rank: int) -> Node:
    """Each sample's number, ready to broadcast with samples of this rank."""
    return iota((size, *(1,) * rank))


# Elementwise ops, views and reductions.


def _broadcasting(step: Step, srcs: list[Batched], size: int) -> Node:
    return widened(step, size, [aligned(src, len(step.shape)) for src in srcs])


def _guard(step: Step, srcs: list[Batched], size: int) -> Node:
    assert step.make_error
    return guard(stacked(srcs[0], size), srcs[1].node, step.make_error)


def _view(step: Step, srcs: list[Batched], size: int) -> Node:
    return view_of(srcs[0].node, _across(step.view, srcs[0], size))


def _pad(step: Step, srcs: list[Batched], size: int) -> Node:
    view, widths = step.arg
    padding = Padding(_across(view, srcs[0], size), (0, *widths))
    return widened(step, size, [srcs[0].node], arg=padding)


def _update(step: Step, srcs: list[Batched], size: int) -> Node:
    base, view = Batched(stacked(srcs[0], size), True), step.view
    return update(base.node, _across(view, base, size), aligned(srcs[1], len(view.shape)))


def _gather(step: Step, srcs: list[Batched], size: int) -> Node:
    table, positions = srcs
    if not table.is_batched:
        return widened(step, size, [table.node, positions.node])
    starts = _numbers(size, len(step.shape)) * table.stride + step.arg[0]
    return gather(table.node, positions.node + starts)


def _reduction(step: Step, srcs: list[Batched], size: int) -> Node:
    outer, inner, views = step.arg
    seen = tuple([_across(view, src, size) for view, src in zip(views, srcs, strict=True)])
    space = ReductionSpace((size, *outer), inner, seen)
    return widened(step, size, [src.node for src in srcs], arg=space)


def _attention(step: Step, srcs: list[Batched], size: int) -> Node:
    """As one more batch axis, since its blocks and its fast kernel depend on the whole size."""
    queries, *others = srcs
    return _broadcasting(step, [Batched(stacked(queries, size), True), *others], size)


# Routines.


def _stack_of_arrays(step: Step, srcs: list[Batched], size: int) -> Node:
    return widened(step, size, [srcs[0].node])


def _along_axis(step: Step, srcs: list[Batched], size: int) -> Node:
    along = step.arg._replace(axis=step.arg.axis + 1)
    return widened(step, size, [src.node for src in srcs], arg=along)


def _scan(step: Step, srcs: list[Batched], size: int) -> Node:
    combine, axis, shape = step.arg
    return scan(combine, reshape(srcs[0].node, (size, *shape)), axis + 1)


def _compact(step: Step, srcs: list[Batched], size: int) -> Node:
    """With each sample's counts raised above the last one's, they are one sorted table."""
    length, numbers = srcs[0].stride, _numbers(size, 1)
    table = flattened(srcs[0].node + numbers * (length + 1))
    return search(table, iota(step.shape) + numbers * (length + 1), "right") - numbers * length


def _search(step: Step, srcs: list[Batched], size: int) -> Node:
    table, values = srcs
    if not table.is_batched:
        return widened(step, size, [table.node, values.node])
    if table.node.dtype.kind == "c":  # These have no key to be compared by.
        return stack([step.apply(_samples(srcs, at)) for at in range(size)], 0)
    keys, wanted = table.node.apply(ops.ORDER_KEY), values.node.apply(ops.ORDER_KEY)
    length = table.stride
    lasts, below = _numbers(size, len(step.shape)) * length - 1, constant(0, int32)
    for bit in reversed(range(length.bit_length())):  # A binary search.
        tried = (below + (1 << bit)).apply(ops.MINIMUM, length)
        key = gather(keys, lasts + tried)
        below = where(key < wanted if step.arg == "left" else key <= wanted, tried, below)
    return below


def rows_of(srcs: list[Batched], width: int, size: int) -> tuple[Node, Node]:
    """From the sources of a scatter, a matrix of positions, and a row of values for each."""
    positions, values = stacked(srcs[1], size), srcs[2]
    positions = reshape(positions, (size, positions.size // size))
    if not values.shape:
        return positions, aligned(values, 2)
    return positions, reshape(stacked(values, size), (*positions.shape, width))


def _scattering(step: Step, srcs: list[Batched], size: int) -> Node:
    setting, width = (step.arg, 1) if step.op is routines.ACCUMULATE_ATOMIC else step.arg
    base, (positions, values) = stacked(srcs[0], size), rows_of(srcs, width, size)
    rows = base.size // size // width
    moved = where(cast(positions, uint32) < rows, positions + _numbers(size, 1) * rows, -1)
    if step.op is routines.SCATTER:
        return scatter(base, moved, values, setting, (width,))
    return accumulate_at(setting, base, moved, values, (width,))


# Custom calls.


def _samples(srcs: list[Batched], at: int) -> list[Node]:
    return [sample(x, at) if is_batched else x for x, is_batched in srcs]


def _one_at_a_time(step: Step, srcs: list[Batched], size: int) -> list[Batched]:
    calls = [step.apply(_samples(srcs, at)) for at in range(size)]

    def results(at: int, array: Batched) -> Node:
        shape, dtype = array.shape, array.node.dtype
        return stack([apply(routines.RESULT, [call], shape, dtype, at) for call in calls], 0)

    return [Batched(results(*each), True) for each in enumerate(srcs[: step.arg.writes])]


# By op, and then by class.
RULES: dict[Op | type[Op], BatchingRule] = {
    ops.Elementwise: _broadcasting,
    ops.GUARD: _guard,
    VIEW: _view,
    PAD: _pad,
    UPDATE: _update,
    GATHER: _gather,
    Reduction: _reduction,
    ATTENTION: _attention,
    routines.SCAN: _scan,
    routines.COMPACT: _compact,
    routines.SCATTER: _scattering,
    routines.ACCUMULATE_ATOMIC: _scattering,
    routines.ACCUMULATE_SORTED: _scattering,
    routines.ACCUMULATE_UNSORTED: _scattering,
    ACCUMULATE: _scattering,
    routines.SORT: _stack_of_arrays,
    routines.ARGSORT: _stack_of_arrays,
    routines.SMALLEST: _stack_of_arrays,
    routines.SEARCH: _search,
    routines.CustomCall: _one_at_a_time,
    FFT: _along_axis,
    REAL_FFT: _along_axis,
    linalg.SOLVE: _stack_of_arrays,
    linalg.ELIMINATE: _stack_of_arrays,
    linalg.CHOLESKY: _stack_of_arrays,
    triangular.LU: _stack_of_arrays,
    triangular.SUBSTITUTE: _stack_of_arrays,
    linalg.HOUSEHOLDER: _stack_of_arrays,
    linalg.DIAGONALIZE: _stack_of_arrays,
}
