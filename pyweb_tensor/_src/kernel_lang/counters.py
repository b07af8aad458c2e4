"""The range of a name that a loop only adds to.

It spares `count += 1` a check for overflow, or `n % count` the care for signs.
"""

import ast
from collections import Counter
from typing import Any

from pyweb_tensor._src.graph.dtypes import INT_RANGE
from pyweb_tensor._src.kernel_lang.expressions import Names, Slot
from pyweb_tensor._src.kernel_lang.integers import Span, fits
from pyweb_tensor._src.kernel_lang.numbers import Number, span_of

UNBOUNDED = 2**64


def counters_of(loop: ast.stmt) -> set[str]:
    """The names that nothing in the loop changes but `+=` and `-=`."""
    others: Counter[str] = Counter()
    for node in ast.walk(loop):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            others[node.id] += 1
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            others[node.target.id] -= isinstance(node.op, (ast.Add, ast.Sub))
    return {name for name, count in others.items() if not count}


def _is_integer(x: Any) -> bool:
    return isinstance(x, int) or (isinstance(x, Number) and x.dtype.kind in "biu" and not x.doubts)


class Drift(dict[str, Span]):
    """By name, how far one turn of a loop can lower it and raise it."""

    def add(self, name: str, term: Any, sign: int) -> None:
        low, high = span_of(term) if _is_integer(term) else (-UNBOUNDED, UNBOUNDED)
        self._extend(name, *sorted((sign * min(low, 0), sign * max(high, 0))))

    def add_loop(self, inner: "Drift", turns: int) -> None:
        for name, (down, up) in inner.items():
            self._extend(name, turns * down, turns * up)

    def _extend(self, name: str, down: int, up: int) -> None:
        low, high = self.get(name, (0, 0))
        self[name] = low + down, high + up

    def spans(self, names: set[str], entry: Names, slots: Names, turns: int) -> dict[str, Span]:
        """The range in the loop of each signed counter that cannot overflow, or be negative."""
        found = {}
        for name in names & self.keys():
            slot, start = slots[name], entry.get(name)
            if isinstance(slot, Slot) and slot.dtype.kind == "i" and _is_integer(start):
                (low, high), (down, up) = span_of(start), self[name]
                span = low + turns * down, high + turns * up
                if fits(span, slot.dtype):
                    found[name] = span
                elif span[0] >= 0:
                    found[name] = 0, INT_RANGE[slot.dtype][1]
        return found
