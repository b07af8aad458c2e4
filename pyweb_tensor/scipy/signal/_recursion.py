"""`lfilter`: a convolution with the numerator, and then the recursion of the denominator."""

from functools import reduce
from math import gcd, nan, prod
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import views
from pyweb_tensor._src.graph.functions.composites import is_finite
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.gather import known
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.products import plain_matmul
from pyweb_tensor._src.graph.functions.reductions import min_
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.functions.sorting import swap_last
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node, cast, where
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.runtime.eager import fetch
from pyweb_tensor._src.tensor.handle import node, node_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy.signal._blocks import levels
from pyweb_tensor.scipy.signal._convolution import summed


def _resized(rows: Node, length: int) -> Node:
    """Each row cut, or padded with zeros."""
    if length <= rows.shape[1]:
        return span(rows, 1, 0, length)
    return views.pad_with_zeros(rows, ((0, 0), (0, length - rows.shape[1])))


def _in_blocks(rows: Node, table: Node, order: int, sizes: tuple[int, ...], start: int = 0) -> Node:
    count, length = rows.shape
    width = sizes[0] * (order if start else 1)  # Above the first level, a step is a whole state.
    matrices = []
    for shape in ((width, width), (width, order), (order, width)):
        matrices.append(views.view_of(table, dense(shape)._replace(offset=start)))
        start += prod(shape)
    to_output, to_state, from_state = matrices
    blocks = ceil_div(length, width)
    x = views.reshape(_resized(rows, blocks * width), (count * blocks, width))
    y = plain_matmul(x, to_output)
    if blocks > 1:
        gains = views.reshape(plain_matmul(x, to_state), (count, blocks * order))
        states = _in_blocks(gains, table, order, sizes[1:], start)
        y = y + plain_matmul(views.reshape(states, (count * blocks, order)), from_state)
    return _resized(views.reshape(y, (count, blocks * width)), length)


@composite(2)
def _in_parallel(rows: Node, table: Node, order: int, sizes: tuple[int, ...], gap: int) -> Node:
    """With a `gap` between the denominator's terms, so many interleaved signals are filtered."""
    (count, length), is_good = rows.shape, is_finite(rows)
    steps = ceil_div(length, gap)
    # In a product, the zeros of a matrix would carry a NaN back to earlier samples.
    x = views.reshape(_resized(where(is_good, rows, 0), steps * gap), (count, steps, gap))
    y = _in_blocks(views.reshape(swap_last(x, 1), (count * gap, steps)), table, order, sizes)
    y = views.reshape(swap_last(views.reshape(y, (count, gap, steps)), 1), (count, steps * gap))
    at = iota((length,))
    first_bad = min_(where(is_good, length, at), 1, True)
    return where(at < first_bad, _resized(y, length), where(at > first_bad, nan, rows))


def _in_series(rows: Node, a: Node) -> Node:
    feedback = wrap(a)[1:, None]

    def step(state: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        y = state[0] + x
        return pw.pad(state[1:], ((0, 1), (0, 0))) - feedback * y, y

    start = pw.zeros((a.size - 1, rows.shape[0]), rows.dtype, device=wrap(rows).device)
    return node_of(pw.scan(step, start, wrap(rows).T)[1].T)


def _convolved(rows: Node, taps: Node, start: int, count: int) -> Node:
    if rows.shape[0] == 1:
        line = summed(views.flattened(rows), taps, ((start, count),), "constant", 0)
        return views.reshape(line, (1, count))
    part = (0, rows.shape[0]), (start, count)
    return summed(rows, views.reshape(taps, (1, taps.size)), part, "constant", 0)


def _recursion(rows: Node, a: Node, values: Any) -> Node:
    """The `y` whose convolution with `a` is each row. `values` are those of `a`, if known."""
    length = rows.shape[1]
    if values is None:
        return _in_series(rows, a)
    if not (gap := gcd(*np.flatnonzero(values).tolist())):
        gap = len(values) - 1
    terms = values[::gap] if values.imag.any() else values[::gap].real
    plan = levels(tuple(terms.tolist()), 1 << (ceil_div(length, gap) - 1).bit_length())
    if plan is None:
        return _in_series(rows, a)
    settings = to_node(plan[0], rows.dtype, rows.device), len(terms) - 1, plan[1], gap
    if a.tape:  # This term is zero, and has the gradient of the equation that `y` solves.
        y = _in_parallel(views.untracked(rows), *settings)
        rows = rows - _convolved(y, a - views.untracked(a), 0, length)
    return _in_parallel(rows, *settings)


def _on_host(a: Any, dtype: dtypes.DType) -> Any:
    """The denominator's values, unless they are a tensor's that a transform may change."""
    if isinstance(a, Tensor) and is_recording():
        return None
    found = views.untracked(node(a))
    values = known(found)
    return np.atleast_1d(fetch(found) if values is None else values).astype(dtype.dtype)


def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: Any = None) -> Any:
    """The `y` whose convolution with `a` is that of `x` with `b`, along an axis.

    With `zi`, the state of the transposed direct form II at the start, it also gives the last one.
    """
    given = [node(each) for each in (b, a, x, *([] if zi is None else [zi]))]
    top, bottom = (views.with_rank(each, 1) for each in given[:2])
    if any(len(each.shape) != 1 or not each.size for each in (top, bottom)):
        raise ShapeError(f"lfilter: b and a must be vectors, got {top.shape} and {bottom.shape}")
    if not given[2].shape:
        raise ShapeError("lfilter: x must be at least 1-D, but is a single number")
    dtype = reduce(dtypes.numpy_promotion, [each.dtype for each in given])
    dtype = dtypes.working(dtype) if dtype.kind in "fc" else dtypes.float64
    try:
        axis = as_axis("lfilter", axis, given[2].shape)
    except IndexError as error:
        raise ShapeError(str(error)) from None
    top, bottom, signal = cast(top, dtype), cast(bottom, dtype), cast(given[2], dtype)
    values = _on_host(a, dtype) if bottom.size > 1 else None
    if values is not None and values[0] == 0:
        raise ValueError("lfilter: a[0] is 0; remove the leading zeros of the denominator")
    if values is None or values[0] != 1 or bottom.tape:
        first = span(bottom, 0, 0, 1)
        top, bottom = top / first, bottom / first
        values = values if values is None else np.append(1, values[1:] / values[0])
    *batch, length = swap_last(signal, axis).shape
    rows, delays = prod(batch), max(top.size, bottom.size) - 1

    def restored(found: Node) -> Tensor:
        return wrap(views.copy(swap_last(views.reshape(found, (*batch, found.shape[1])), axis)))

    state = None
    if zi is not None:
        wanted, shape = (*signal.shape[:axis], delays, *signal.shape[axis + 1 :]), given[3].shape
        fits = len(shape) == len(wanted) and shape[axis] == delays
        if not fits or any(n not in (1, m) for n, m in zip(shape, wanted, strict=True)):
            raise ShapeError(f"lfilter: unexpected shape for zi: expected {wanted}, found {shape}")
        state = swap_last(views.broadcast_to(cast(given[3], dtype), wanted), axis)
        state = views.reshape(state, (rows, delays))
    y = signal = views.reshape(swap_last(signal, axis), (rows, length))
    if signal.size:
        y = _convolved(signal, top, 0, length)
        y = y + _resized(state, length) if state and delays else y
        y = _recursion(y, bottom, values) if bottom.size > 1 else y
    if state is None:
        return restored(y)
    if signal.size and delays:  # What the last samples have yet to add.
        kept = min(length, delays)
        state = _resized(span(state, 1, kept, delays), delays)
        for samples, taps in ((signal, top), (y, -bottom)):
            if taps.size > 1:
                rest = _convolved(
                    span(samples, 1, length - kept, length), taps, kept, taps.size - 1
                )
                state = state + _resized(rest, delays)
    return restored(y), restored(state)
