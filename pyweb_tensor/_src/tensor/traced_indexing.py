"""Views at a position that a transform traces, as `x[i]` and `x[i : i + 2]` in a loop's body."""

from collections import Counter
from operator import index, is_
from typing import Any

from pyweb_tensor._src.graph.errors import JitError
from pyweb_tensor._src.graph.functions import gather
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.movement import CONST
from pyweb_tensor._src.graph.storage import is_unknown
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.tensor.advanced_indexing import is_array, parse
from pyweb_tensor._src.tensor.handle import Handle, layout_of, node
from pyweb_tensor._src.tensor.indexing import is_plain
from pyweb_tensor._src.tensor.masked import are_same
from pyweb_tensor._src.tensor.virtual_views import Picked, picked


def read(x: Any, key: Any) -> Any:
    """`x[key]`, or None if ordinary indexing serves."""
    window, rest = without_traced_slices(x, key)
    if window is not x:
        found = window[rest]
    else:
        items = () if is_plain(key) else parse(key, x.ndim, is_write=False)
        if not (any(map(is_array, items)) and _selects_view(key, items, x.ndim)):
            return None
        found = picked(x, items)
    modes.recording.last_indexed = x, key, found
    return found


def assign(x: Any, key: Any, value: Any) -> bool:
    """`x[key] = value`, unless ordinary indexing serves."""
    is_done = all(map(is_, modes.recording.last_indexed, (x, key, value)))
    if is_done and isinstance(value._base, Picked):
        return True  # `x[key] += y` has already written through the view that it now assigns.
    window, rest = without_traced_slices(x, key)
    if window is not x:
        window[rest] = value
    return window is not x


def _selects_view(key: Any, items: tuple[Any, ...], rank: int) -> bool:
    """Whether NumPy would give a view for a key, some of whose parsed `items` are arrays."""
    given = key if isinstance(key, tuple) else (key,)
    arrays = [x for x, item in zip(given, items, strict=True) if is_array(item)]
    is_element = len(items) == rank == len(arrays) + sum(type(item) is int for item in items)
    return not is_element and all(
        getattr(x, "_is_scalar", False) and node(x).dtype.kind != "b" for x in arrays
    )


def without_traced_slices(x: Any, key: Any) -> tuple[Any, Any]:
    """A view and a key that select the same, with no traced bound in any slice."""
    items = [*key] if isinstance(key, tuple) else [key]
    traced = [at for at, item in enumerate(items) if _is_traced(item)]
    if not traced:
        return x, key
    rank = len(layout_of(x).shape)
    widths = [*map(_axes_taken, parse(tuple(items), rank, is_write=True))]
    if sum(widths) > rank:
        raise IndexError(f"too many indices: {sum(widths)} for a tensor of shape {x.shape}")
    for at in traced:
        is_from_end = any(item is ... for item in items[:at])
        x = _window(x, rank - sum(widths[at:]) if is_from_end else sum(widths[:at]), items[at])
        items[at] = slice(None, None, items[at].step)
    return x, tuple(items)


def _is_traced(item: Any) -> bool:
    bounds = (item.start, item.stop) if isinstance(item, slice) else ()
    return any(isinstance(bound, Handle) and is_unknown(node(bound)) for bound in bounds)


def _axes_taken(item: Any) -> int:
    if is_array(item) and item.dtype.kind == "b":
        return len(item.shape)
    return 0 if item is None or item is ... else 1


def _window(x: Any, axis: int, part: slice) -> Any:
    """The view from a slice's start to its stop."""
    shape, strides, offset = layout_of(x)
    length = _length(part)
    if not 0 <= length <= shape[axis]:
        raise IndexError(f"a slice of length {length} does not fit an axis of size {shape[axis]}")
    count = shape[axis] - length + 1
    start = gather.within("the start of a slice", node(part.start), count, IndexError)
    windows = View(
        (count, *shape[:axis], length, *shape[axis + 1 :]), (strides[axis], *strides), offset
    )
    return picked(x._viewed(windows), (start,))


def _length(part: slice) -> int:
    terms: Counter[Node | None] = Counter()
    has_bounds = part.start is not None and part.stop is not None
    if has_bounds and (part.step is None or index(part.step) > 0):
        bounds = node(part.start), node(part.stop)
        if any(bound.shape or bound.dtype.kind not in "iu" for bound in bounds):
            raise TypeError("the bounds of a slice have to be integers; convert with .astype(int)")
        _add_terms(terms, bounds[0], -1)
        _add_terms(terms, bounds[1], 1)
        length = terms.pop(None, 0)
        if not any(terms.values()):
            return length
    raise JitError(
        "a slice with a traced bound needs a fixed length and a positive step, as in "
        "`x[i : i + 3]`; otherwise mask the elements with pw.where"
    )


def _add_terms(terms: Counter[Node | None], x: Node, factor: int) -> None:
    """Add a multiple of an integer to a sum of multiples of nodes. None stands for 1."""
    constants = [src for src in x.srcs if src.op is CONST]
    if x.op is CONST:
        terms[None] += factor * index(x.value)
    elif x.op in (ops.ADD, ops.SUBTRACT):
        _add_terms(terms, x.srcs[0], factor)
        _add_terms(terms, x.srcs[1], factor if x.op is ops.ADD else -factor)
    elif x.op is ops.MULTIPLY and constants:
        other = x.srcs[1] if x.srcs[0] is constants[0] else x.srcs[0]
        _add_terms(terms, other, factor * index(constants[0].value))
    elif x.op in (ops.COPY, CAST[x.dtype]) and x.srcs[0].dtype.kind in "iu":
        _add_terms(terms, x.srcs[0], factor)
    else:
        terms[next((y for y in terms if y and are_same(x, y)), x)] += factor
