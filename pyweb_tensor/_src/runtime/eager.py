"""Functions of nodes that flush or read on their way, so that no composite can use them."""

from collections.abc import Sequence

import numpy as np

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import Array, bool_, int32
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.functions.gather import known
from pyweb_tensor._src.graph.functions.reductions import max_, min_
from pyweb_tensor._src.graph.functions.scans import chunk_bytes, halves, scan, span
from pyweb_tensor._src.graph.node import Node, apply, binary, cast, constant
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.routines import COMPACT
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.reading import read


def concatenate(name: str, parts: Sequence[Node], axis: int) -> Node:
    """Many parts are flushed in batches."""
    return views.concatenate(name, parts, axis, backlog.settle)


def stack(parts: Sequence[Node], axis: int) -> Node:
    return views.stack(parts, axis, backlog.settle)


def fetch(x: Node) -> Array:
    """The values, not to be changed, by a blocking read unless the host has them."""
    values = known(x)
    return run_blocking(read(x)) if values is None else values


def extremes(x: Node) -> Array:
    """The least and the largest value, if there are any. Blocks unless the host has the values."""
    if not x.size:
        return np.empty(0, x.dtype.dtype)
    if (values := known(x)) is not None:
        return np.array([values.min(), values.max()])
    return fetch(views.stack([min_(x, None, False), max_(x, None, False)], 0))


def flatnonzero(x: Node, count: int | None = None) -> Node:
    """The flat int32 positions of the nonzero elements. Blocks to read a `count` not given."""
    if not x.size:
        return constant(0, int32, (0,), x.device)
    x = views.flattened(x)
    if x.size * int32.itemsize > chunk_bytes("nonzero", x):
        head, tail = map(flatnonzero, halves(x, 0))
        return views.concatenate("nonzero", [head, binary(ops.ADD, tail, x.size // 2)], 0)
    counts = scan(ops.ADD, cast(cast(x, bool_), int32), 0)
    if count is None and (values := known(x)) is not None:
        count = int(np.count_nonzero(values))
    elif count is None:
        count = fetch(span(counts, 0, x.size - 1, x.size)).item()
    return apply(COMPACT, (counts,), (count,), int32)
