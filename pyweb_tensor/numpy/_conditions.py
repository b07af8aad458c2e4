"""Deciding `if a[i] > 0` on the host, so that a loop over elements does not wait at each one."""

import numpy as np

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import Array, from_bits, rounded
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST, VIEW
from pyweb_tensor._src.runtime.flush import SMALL_BYTES
from pyweb_tensor._src.runtime.reading import read

MAX_DEPTH = 6  # Of the arithmetic between the elements and the condition.


def decided(condition: Node) -> bool | None:
    """A 0-d node's truth, from the host's copies of the arrays whose elements it depends on.

    One small array is read if it has no copy, and later conditions use that. If that is not
    enough, the answer is None, since the device then needs fewer round trips.
    """
    unread: set[Node] = set()
    if not _is_of_elements(condition, unread, MAX_DEPTH) or len(unread) > 1:
        return None
    with np.errstate(all="ignore"):
        return bool(_value(condition))


def _is_of_elements(x: Node, unread: set[Node], depth: int) -> bool:
    if _is_arithmetic(x):
        return depth > 0 and all(_is_of_elements(src, unread, depth - 1) for src in x.srcs)
    base = x.srcs[0] if x.op is VIEW else x
    if x.op is CONST or (base.op is BUFFER and base.value.host is not None):
        return True
    unread.add(base)
    return x.op is VIEW and base.nbytes <= SMALL_BYTES


def _is_arithmetic(x: Node) -> bool:
    return isinstance(x.op, Elementwise) and x.op.function is None


def _value(x: Node) -> Array:
    if x.op is CONST:
        return from_bits(x.value, x.dtype).reshape(1)
    if isinstance(op := x.op, Elementwise) and _is_arithmetic(x):
        return rounded(np.asarray(op.reference(*map(_value, x.srcs))), x.dtype)
    return run_blocking(read(x)).reshape(1)
