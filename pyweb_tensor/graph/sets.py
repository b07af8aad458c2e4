"""Finding equal values by sorting them."""

from pyweb_tensor.core.dtypes import bool_, int32, uint32, uint64
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.view import View
from pyweb_tensor.graph import sorting
from pyweb_tensor.graph.creation import constant, iota
from pyweb_tensor.graph.elementwise import binary, cast, compare, imag, real, relu, unary, where
from pyweb_tensor.graph.scans import scan
from pyweb_tensor.graph.views import concatenate, flattened, reshape, view_of
from pyweb_tensor.ops import elementwise as ops


def _differ(a: Node, b: Node) -> Node:
    """Like `a != b`, but NaNs are equal, and no subnormal passes for zero."""
    if a.dtype.kind != "c":
        return binary(ops.NOT_EQUAL, unary(ops.ORDER_KEY, a), unary(ops.ORDER_KEY, b))
    either = binary(ops.BITWISE_OR, _differ(real(a), real(b)), _differ(imag(a), imag(b)))
    return where(binary(ops.BITWISE_AND, unary(ops.ISNAN, a), unary(ops.ISNAN, b)), False, either)


def run_starts(rows: Node) -> Node:
    """Whether each element of sorted rows is the first of its value."""
    column = iota(rows.shape[-1:], rows.device)
    previous = sorting.pick_in_rows(rows, relu(binary(ops.SUBTRACT, column, 1)))
    return binary(ops.BITWISE_OR, binary(ops.EQUAL, column, 0), _differ(rows, previous))


def run_numbers(starts: Node, order: Node) -> Node:
    """The run that each element is in, counting from 0, at its place before `order` sorted it."""
    counted = scan(ops.ADD, cast(starts, int32), len(starts.shape) - 1)
    return binary(ops.SUBTRACT, sorting.pick_in_rows(counted, sorting.argsort(order)), 1)


def column_keys(x: Node) -> Node:
    """One number for each column of a matrix, which orders as the column does from the top down.

    Each round ranks every row and packs pairs of ranks, so a tall matrix takes few sorts.
    """
    count, length = x.shape
    wide = uint32 if length <= 2**16 else uint64
    if not x.size:
        return constant(0, uint32, (length,), x.device)
    while count > 1:
        order = sorting.argsort(x)
        ranks = cast(run_numbers(run_starts(sorting.pick_in_rows(x, order)), order), wide)
        if count % 2:
            ranks = concatenate("unique", [ranks, constant(0, wide, (1, length))], 0)
        count = (count + 1) // 2
        major, minor = (
            view_of(ranks, View((count, length), (2 * length, 1), start)) for start in (0, length)
        )
        x = binary(ops.ADD, binary(ops.MULTIPLY, major, length), minor)
    return reshape(x, (length,))


def isin(x: Node, among: Node) -> Node:
    if not among.size:
        return constant(False, bool_, x.shape, x.device)
    table = sorting.sort(flattened(among))
    dtype = sorting.exact_dtype(x.dtype, table.dtype)
    if dtype.kind == "f" and "f" not in (x.dtype.kind, table.dtype.kind):
        # No dtype holds both uint64 and signed values, and the negative ones cannot match.
        after = sorting.search(cast(relu(table), uint64), cast(relu(x), uint64), "right")
    else:
        x, table = cast(x, dtype), cast(table, dtype)
        after = sorting.search(table, x, "right")
    return compare(ops.EQUAL, x, sorting.pick(table, relu(binary(ops.SUBTRACT, after, 1))))
