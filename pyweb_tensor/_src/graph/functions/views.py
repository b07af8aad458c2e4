"""Reading and writing through strides."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from math import prod
from operator import index
from typing import Any, TypeAlias

from pyweb_tensor._src.graph.dtypes import WIDE, defaults
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import (
    Node,
    cast,
    common_device,
    constant,
    promoted,
    regardless_of,
    result_dtype,
    strong,
    unary,
)
from pyweb_tensor._src.graph.notes import note_reader
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.elementwise import COPY, KEPT, Elementwise
from pyweb_tensor._src.graph.primitives.movement import BUFFER, EMPTY, PAD, UPDATE, VIEW, Padding
from pyweb_tensor._src.graph.primitives.routines import ALWAYS_STORED
from pyweb_tensor._src.graph.shapes import Shape, as_axis, with_length
from pyweb_tensor._src.graph.storage import split_view
from pyweb_tensor._src.graph.symbolic import is_symbolic
from pyweb_tensor._src.graph.view import View, compose, compose_cached, dense, is_dense, view_from

# For each axis, how many elements are added before it and after it.
Widths: TypeAlias = Sequence[tuple[int, int]]
Settle: TypeAlias = Callable[[Node], None]  # Flushes a node, which this layer cannot.

PARTS_PER_BATCH = 200
CONCATENATE = Op("concatenate")  # Only on the tape.


def view_of(node: Node, view: View, via: Any = None) -> Node:
    """`via` is the route of the tensor that this is a use of: see `autograd/routes.py`."""
    shape, strides, offset = view
    if 0 in shape:
        return regardless_of(constant(0, node.dtype, shape, node.device), node)
    if type(offset) is not int and is_symbolic(offset) and node.op not in ALWAYS_STORED:
        node, via = routed(node, via, KEPT), None
    if node.op is VIEW and via:
        node, via = routed(node, via), None
    if node.op is VIEW:
        if node.tape is None and _is_cut_off(node):
            with tracking(False):
                return untracked(view_of(node, view))
        base, inner = split_view(node)
        is_plain = type(offset) is type(inner.offset) is int
        if composed := (compose_cached if is_plain else compose)(view, inner):
            node, view, via = base, composed, node.tape and node.tape.via
            _, strides, offset = view
    if shape == node.shape and is_dense(shape, strides):
        return routed(node, via) if via else node
    depth, shift = node.depth + (node.op is VIEW), 0
    if node.op in ALWAYS_STORED and (type(offset) is not int or offset or type(view) is not View):
        view, shift = _with_run_time_offset(view)
    seen = Node(VIEW, (node,), shape, node.dtype, node.device, depth, view, shift)
    if via and seen.tape:
        seen.tape.via = via
    return note_reader(seen, node) if 2 * prod(shape) <= prod(node.shape) else seen


def routed(node: Node, via: Any, op: Elementwise = COPY) -> Node:
    """The same value, whose gradient takes this route."""
    fresh = unary(op, node)
    if fresh.tape:
        fresh.tape.via = via
    return fresh


def underlying(node: Node) -> tuple[Node, View]:
    """`split_view`, for building on: no gradient reaches the base unless one reaches the node."""
    base, view = split_view(node)
    if node.op is VIEW and node.tape and node.tape.via:
        return routed(base, node.tape.via), view
    return untracked(base) if node.op is VIEW and _is_cut_off(node) else base, view


def _is_cut_off(view: Node) -> bool:
    """Whether it is untracked, while an op on its base would be tracked."""
    return view.tape is None and view.srcs[0].tape is not None and modes.tracks_gradients


def reshape(node: Node, shape: Shape) -> Node:
    if shape == node.shape and node.op is not VIEW and 0 not in shape:
        return node
    return view_of(node, dense(shape))


def flattened(node: Node) -> Node:
    return reshape(node, (node.size,))


def permuted(node: Node, order: Sequence[int]) -> Node:
    return view_of(node, dense(node.shape).permute(order))


def flipped(x: Node, axis: int) -> Node:
    strides = list(dense(x.shape).strides)
    strides[axis] *= -1
    return view_of(x, View(x.shape, tuple(strides), (1 - x.shape[axis]) * strides[axis]))


def with_rank(node: Node, rank: int) -> Node:
    """The node with axes of size 1 in front, if it has fewer than `rank`."""
    missing = rank - len(node.shape)
    return reshape(node, (1,) * missing + node.shape) if missing > 0 else node


def broadcast_to(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else view_of(node, dense(node.shape).broadcast(shape))


def copy(node: Node) -> Node:
    """The same value, in a node that a flush will cut loose from a larger or a pinned base."""
    is_tied = node.op is VIEW or (node.op is BUFFER and node.value.is_pinned)
    return unary(COPY, node) if is_tied else node


def untracked(node: Node, always_new: bool = False) -> Node:
    """The same value, in a node that no gradient flows through."""
    if node.tape is None and not always_new:
        return node
    fresh = Node(COPY, (), node.shape, node.dtype, node.device, node.depth + 1)
    fresh.srcs, fresh.is_weak = (node,), node.is_weak
    return fresh


def uncopied(node: Node) -> Node:
    """The value behind any copies, which a change to its place on the tape makes too."""
    while node.op is COPY:
        node = node.srcs[0]
    return node


def assignable(values: Node, shape: Shape) -> Node:
    """The values, if they broadcast to `shape` without their extra leading axes of size 1."""
    if values.op is not VIEW and not values.shape:
        return values
    extra = max(len(values.shape) - len(shape), 0)
    sizes = zip(reversed(values.shape), reversed(shape), strict=False)
    if prod(values.shape[:extra]) != 1 or any(size not in (1, room) for size, room in sizes):
        raise ShapeError(
            f"assignment: values of shape {values.shape} do not broadcast to the target's "
            f"shape {shape}"
        )
    return reshape(values, values.shape[extra:])


def update(base: Node, view: View, values: Node) -> Node:
    """`base` with `values` written through `view`."""
    shape, device = view.shape, base.device
    if values.shape != shape:
        values = assignable(values, shape)
    if values.device is not device and values.device is not None:
        device = common_device("assignment", device, values.device)
    if 0 in shape:
        return regardless_of(base, values)
    if values.dtype is not base.dtype:
        values = (promoted if base.is_weak else cast)(values, base.dtype)
    if values.is_weak and not base.is_weak:
        values = strong(values)
    is_whole = values.device is device and prod(shape) == prod(base.shape)
    if is_whole and is_dense(shape, view.strides):
        fits = values.shape == shape == base.shape
        whole = copy(values if fits else reshape(broadcast_to(values, shape), base.shape))
        return whole if base.tape is None or base in values.srcs else regardless_of(whole, base)
    depth = (base.depth if base.depth > values.depth else values.depth) + 1
    static, shift = _with_run_time_offset(view)
    return Node(UPDATE, (base, values), base.shape, base.dtype, device, depth, static, shift)


def _with_run_time_offset(view: View) -> tuple[View, int]:
    """Only the offset's alignment shapes a plan, so a loop over slices plans once."""
    shape, strides, offset = view
    misalignment = offset % 4 if type(offset) is int else index(offset % 4)
    return view_from((shape, strides, misalignment)), offset - misalignment


def padded_shape(shape: Shape, widths: Widths) -> Shape:
    return tuple(size + sum(ends) for size, ends in zip(shape, widths, strict=True))


def pad_with_zeros(x: Node, widths: Widths) -> Node:
    """A negative width cuts elements off."""
    shape = padded_shape(x.shape, widths)
    if shape == x.shape and not any(map(any, widths)):
        return x
    if 0 in x.shape:
        return regardless_of(constant(0, x.dtype, shape, x.device), x)
    margins = tuple([max(*ends, 0) for ends in widths])
    whole = tuple(size + 2 * margin for size, margin in zip(x.shape, margins, strict=True))
    base, view = underlying(x)
    padded = Node(PAD, (base,), whole, x.dtype, x.device, x.depth + 1, Padding(view, margins))
    strides = dense(whole).strides
    start = sum(
        (max(*ends, 0) - ends[0]) * step for ends, step in zip(widths, strides, strict=True)
    )
    return view_of(note_reader(padded, base), View(shape, strides, start))


def concatenate(name: str, parts: Sequence[Node], axis: int, settle: Settle | None = None) -> Node:
    """Many parts make a deep graph, so `settle` gets the result so far after each batch."""
    if not parts:
        raise ShapeError(f"{name}: need at least one tensor")
    shape, places = _joined(name, tuple([part.shape for part in parts]), index(axis))
    dtype = result_dtype(*parts)
    if 0 in shape:
        return regardless_of(constant(0, dtype, shape, parts[0].device), *parts)
    result = Node(EMPTY, (), shape, dtype, None, 0)
    # It stays weak until a part is not.
    result.is_weak = dtype.kind != "c" and dtype in WIDE and defaults.spelling.weak_nodes
    for at, (part, place) in enumerate(zip(parts, places, strict=True)):
        if 0 not in part.shape:
            if settle and at and not at % PARTS_PER_BATCH and result.op is UPDATE:
                settle(result)
            result = update(result, place, part)
    if result.tape and result.op is UPDATE:
        # The parts do not overlap, which the gradients of single updates cannot know.
        result.tape = Node(CONCATENATE, tuple(parts), shape, dtype, None, 0, places).tape
        return result
    return regardless_of(result, *[part for part in parts if 0 in part.shape])


@lru_cache(maxsize=32)
def _joined(name: str, shapes: tuple[Shape, ...], axis: int) -> tuple[Shape, tuple[View, ...]]:
    """The shape of a concatenation, and the place of each part in it."""
    first = shapes[0]
    axis = as_axis(name, axis, first)
    for at, shape in enumerate(shapes):
        if len(shape) != len(first) or _without(shape, axis) != _without(first, axis):
            raise ShapeError(
                f"{name}: tensor 0 has shape {first} and tensor {at} has shape {shape}; "
                f"they must agree on every axis but {axis}"
            )
    *starts, length = accumulate([shape[axis] for shape in shapes], initial=0)
    whole = dense(with_length(first, axis, length))
    step, pairs = whole.strides[axis], zip(shapes, starts, strict=True)
    return whole.shape, tuple([View(shape, whole.strides, start * step) for shape, start in pairs])


def stack(parts: Sequence[Node], axis: int, settle: Settle | None = None) -> Node:
    for at, part in enumerate(parts):
        if part.shape != parts[0].shape:
            raise ShapeError(
                f"stack: tensor 0 has shape {parts[0].shape} and tensor {at} has shape "
                f"{part.shape}; all must be the same"
            )
    if parts:
        shape = parts[0].shape
        axis = as_axis("stack", axis, (*shape, 1))
        parts = [reshape(part, (*shape[:axis], 1, *shape[axis:])) for part in parts]
    return concatenate("stack", parts, axis, settle)


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]
