"""Primitives that hold, generate or move data without computing on it.

Each comment gives the sources, `arg` and `value` of a node with that op.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.view import View

KERNEL_COST = 1024  # What one more kernel counts as, in elements copied.

# Stored data. value: its `Storage`.
BUFFER = Op("buffer")
# Elements that later updates will all overwrite.
EMPTY = Op("empty")
# One scalar in every element. value: its bits.
CONST = Op("const")
# Each element's own flat index, as int32.
IOTA = Op("iota")
# (source,). arg: a `View`. value: a further offset, a multiple of 4, that plans do not depend on.
# It is zero unless the source is always stored: see `ALWAYS_STORED` in `routines.py`.
VIEW = Op("view")
# (source,). arg: a `Padding`.
PAD = Op("pad")
# (table, positions). arg: (start, count). Gives `table.flat[start + position]`; every position
# has to be in `range(count)`.
GATHER = Op("gather")
# (base, values). arg and value: as for VIEW. Gives `base` with `values` written through the view.
UPDATE = Op("update")


class Padding(NamedTuple):
    """A view of the source, with `widths[axis]` zeros added at both ends of each axis."""

    view: View
    widths: tuple[int, ...]


def parts_are_cheaper(sizes: Sequence[int], whole: int) -> bool:
    """Whether to copy parts of an array, each with a kernel of its own, rather than all of it."""
    return 2 * (sum(sizes) + KERNEL_COST * (len(sizes) - 1)) <= whole
