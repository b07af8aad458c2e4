"""From indices to vectors."""

from typing import Any

from pyweb_tensor.autograd.sums import Scattered
from pyweb_tensor.core.dtypes import defaults, int32
from pyweb_tensor.core.errors import ShapeError
from pyweb_tensor.core.node import Composite, Node, Pull
from pyweb_tensor.core.shapes import Shape
from pyweb_tensor.engine.readers import note_reader
from pyweb_tensor.graph.creation import constant, iota
from pyweb_tensor.graph.elementwise import apply, binary, cast, where
from pyweb_tensor.graph.gather import take_unchecked, within
from pyweb_tensor.graph.reductions import sum_
from pyweb_tensor.graph.scatter import accumulate_at
from pyweb_tensor.graph.views import reshape
from pyweb_tensor.handle.base import node
from pyweb_tensor.handle.tensor import Tensor, as_tensor
from pyweb_tensor.nn.functional.operands import like
from pyweb_tensor.ops.elementwise import ADD, EQUAL

__all__ = ["embedding", "one_hot"]

# Up to here it is quicker for every row of a table to look at every index, than to sort those.
MAX_COMPARISONS = 2**25


def _rule(result: Node, at: int) -> Pull:
    return _into_rows, result.srcs[1], result.arg


def _into_rows(g: Node, indices: Node, skipped: int | None) -> Scattered:
    rows = cast(indices, int32)
    rows = rows if skipped is None else where(binary(EQUAL, rows, skipped), -1, rows)
    return Scattered(_add_rows, rows, g)


def _add_rows(total: Node | None, rows: Node, g: Node, shape: Shape) -> Node:
    if shape[0] * g.size <= MAX_COMPARISONS:
        hits = binary(EQUAL, iota((shape[0], 1, 1)), reshape(rows, (rows.size, 1)))
        sums = sum_(where(hits, reshape(g, (rows.size, shape[1])), 0), 1, False)
        return binary(ADD, total, sums) if total else sums
    total = total or constant(0, g.dtype, shape, g.device)
    return accumulate_at(ADD, total, rows, reshape(g, rows.shape + shape[1:]), shape[1:])


EMBEDDING = Composite("embedding", lambda table, at, _: take_unchecked(table, at, 0), _rule)


def padding_row(padding_idx: int | None, count: int) -> int | None:
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueError(f"embedding: padding_idx {padding_idx} is not one of {count} rows")
    return None if padding_idx is None else padding_idx % count


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at the indices. The row at `padding_idx` gets no gradient."""
    table = node(weight)
    if len(table.shape) != 2:
        raise ShapeError(f"embedding: the weight has to be a matrix, got shape {table.shape}")
    count, width = table.shape
    indices = within("embedding", node(input), count, IndexError)
    shape, skipped = (*indices.shape, width), padding_row(padding_idx, count)
    rows = apply(EMBEDDING, (table, indices), shape, table.dtype, skipped)
    return like(input, note_reader(rows, table))


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """A new last axis, 1 at each index and 0 elsewhere. Without `num_classes`, it has to read."""
    if num_classes == -1:
        num_classes = int(Tensor.max(as_tensor(tensor))) + 1
    indices = cast(within("one_hot", node(tensor), num_classes), int32)
    is_hot = binary(EQUAL, reshape(indices, (*indices.shape, 1)), iota((num_classes,)))
    return like(tensor, cast(is_hot, defaults.integer))
