"""What the functions of `nn` do alike with their arguments and results."""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import DType, defaults, int64, promote_all, working
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions.views import copy, view_of
from pyweb_tensor._src.graph.modes import autocast_dtypes
from pyweb_tensor._src.graph.node import Node, autocast, cast, nominal_dtype, strong
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap

_PRODUCTS = ("bilinear", "conv", "linear", "scaled_dot_product_attention")
NUMBERS = "fciu"  # The kinds of dtype that have sums of products.


def floats(name: str, first: Any, *others: Any, kinds: str = "f") -> list[Any]:
    """The nodes of tensors that have to share one dtype, a real float unless `kinds` has more.

    `None` stays `None`.
    """
    x = node(first)
    if x.dtype.kind not in kinds:
        raise DTypeError(f"{name}: needs floats, got {x.dtype}; convert with .astype(pw.float32)")
    nodes = [None if other is None else node(other) for other in others]
    if autocast_dtypes.get():
        is_product = name.startswith(_PRODUCTS)
        if is_product or others:
            x, *nodes = autocast([x, *nodes], is_product)
    for other in nodes:
        if other is not None and other.dtype is not x.dtype:
            floats(name, first)
            if x.is_weak or other.is_weak:  # Beside floats it counts as 32 bits wide.
                return floats(name, *[y and wrap(_narrowed(y)) for y in (x, *nodes)], kinds=kinds)
            raise DTypeError(
                f"{name}: the input is {x.dtype}, but another tensor is {other.dtype}; convert "
                f"the input with .astype(pw.{other.dtype}), or the module with .to(pw.{x.dtype})"
            )
    return [x, *nodes]


def _narrowed(x: Node) -> Node:
    return strong(cast(x, nominal_dtype(x)))


def as_float(input: Any) -> Node:
    """The input's node, with integers as the floats that its own spelling makes of them."""
    x = node(input)
    if x.dtype.kind not in "biu":
        return x
    spelling = defaults.spelling
    if isinstance(input, Tensor) and input._dialect:
        spelling = getattr(input, "_spelling", defaults.of_torch)
    return cast(x, spelling.functions[nominal_dtype(x)])


def widened(name: str, *tensors: Any) -> tuple[DType, list[Any]]:
    """The float dtype that real tensors have in common, and their nodes, ready to work in it.

    `None` stays `None`.
    """
    nodes = [None if x is None else node(x) for x in tensors]
    reals = [x.dtype for x in nodes if x and x.dtype.kind in "fc"]
    dtype = promote_all(*reals) if reals else as_float(tensors[0]).dtype
    if dtype.kind == "c":
        raise DTypeError(f"{name} is not defined for {dtype}; use abs() or .real first")
    return dtype, [x and cast(x, working(dtype)) for x in nodes]


def like(input: Any, result: Node) -> Tensor:
    """A result, in the subclass of `Tensor` that the input has."""
    return input._wrap(copy(result)) if isinstance(input, Tensor) else wrap(copy(result))


def integers_like(input: Any, result: Node) -> Tensor:
    """`like`, for indices and counts. They have 64 bits in NumPy's and PyTorch's spellings."""
    is_wide = isinstance(input, Tensor) and input._dialect is not None
    return like(input, cast(result, int64 if is_wide else defaults.integer))


def stored(input: Any, result: Node, inplace: bool) -> Tensor:
    """`like`, or else the input itself with the result written to it."""
    if not inplace:
        return like(input, result)
    if not isinstance(input, Tensor):
        raise TypeError(f"inplace=True needs a tensor to write to, got {type(input).__name__}")
    input[...] = like(input, result)
    return input


def reordered(x: Node, shape: Shape, order: Shape) -> Node:
    """`x` seen in a shape, with the axes of that in another order."""
    return view_of(x, dense(shape).permute(order))


def draw_like(x: Any, kind: str, shape: Shape | None = None, generator: Any = None) -> Tensor:
    """Standard values of a kind such as `"uniform"`, on the device of `x` and as precise."""
    values = node(x)
    if values.dtype.kind != "f":
        raise DTypeError(f"random values need a tensor of floats, got {values.dtype}")
    source = (generator or pw.random._shared).bit_generator
    draw = getattr(pw.random._streams, kind)
    drawn: Tensor = draw(source, values.shape if shape is None else shape, values.dtype)
    return drawn if values.device in (None, drawn._node.device) else drawn.to_device(x.device)
