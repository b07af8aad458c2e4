"""Running totals along an axis."""

from pyweb_tensor._src.graph import sizes
from pyweb_tensor._src.graph.dtypes import DType, bool_, int32, uint32, working
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions.views import concatenate, underlying, view_of
from pyweb_tensor._src.graph.node import Node, apply, binary, cast, common_device
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.routines import SCAN
from pyweb_tensor._src.graph.view import View, dense


def in_whole_words(combine: ops.Elementwise, dtype: DType) -> tuple[ops.Elementwise, DType]:
    """An op and a dtype of at least 4 bytes, whose results convert back to the ones asked for."""
    if dtype not in combine.results:
        raise DTypeError(f"{combine.name} is not defined for {dtype}; convert with .astype()")
    if dtype is bool_ and combine is ops.ADD:
        combine = ops.MAXIMUM
    if dtype.itemsize >= 4 or dtype.kind == "f":
        return combine, working(dtype)
    return combine, int32 if dtype.kind == "i" else uint32


def scan(combine: ops.Elementwise, x: Node, axis: int) -> Node:
    """Each element combined with those before it on `axis`, which counts from the front.

    `combine` is ADD, MULTIPLY, MAXIMUM, MINIMUM or a bitwise op. The dtype stays as it is.
    """
    combine, dtype = in_whole_words(combine, x.dtype)
    if x.shape[axis] <= 1:
        return x
    return cast(_scan(combine, cast(x, dtype), axis), x.dtype)


def _scan(combine: ops.Elementwise, x: Node, axis: int) -> Node:
    if x.nbytes <= chunk_bytes("scan", x):
        base, view = underlying(x)
        source = base if view.is_dense and view.covers(base.size) else x  # Spares a copy.
        return apply(SCAN, (source,), x.shape, x.dtype, (combine, axis, x.shape))
    cut = x.shape.index(max(x.shape))
    head, tail = (_scan(combine, half, axis) for half in halves(x, cut))
    if cut == axis:
        tail = binary(combine, span(head, axis, head.shape[axis] - 1, head.shape[axis]), tail)
    return concatenate("scan", [head, tail], cut)


def chunk_bytes(name: str, *sources: Node) -> int:
    """The largest array that a routine can bind, on the device of these sources."""
    device = None
    for source in sources:
        device = common_device(name, device, source.device)
    return device.target.max_chunk_bytes if device else sizes.PORTABLE_CHUNK_BYTES


def span(x: Node, axis: int, start: int, stop: int) -> Node:
    """The slices from `start` up to `stop` along an axis."""
    strides = dense(x.shape).strides
    shape = (*x.shape[:axis], stop - start, *x.shape[axis + 1 :])
    return view_of(x, View(shape, strides, start * strides[axis]))


def halves(x: Node, axis: int) -> tuple[Node, Node]:
    middle = x.shape[axis] // 2
    return span(x, axis, 0, middle), span(x, axis, middle, x.shape[axis])
