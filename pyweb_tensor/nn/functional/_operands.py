"""What the functions of `nn` do alike with their arguments and results."""

from typing import Any

from pyweb_tensor import random
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions.views import copy
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.random import _streams


def floats(name: str, first: Any, *others: Any) -> list[Any]:
    """The nodes of tensors that have to share one real float dtype. `None` stays `None`."""
    x = node(first)
    if x.dtype.kind != "f":
        raise DTypeError(f"{name}: needs floats, got {x.dtype}; convert with .astype(pw.float32)")
    nodes = [None if other is None else node(other) for other in others]
    for other in nodes:
        if other is not None and other.dtype is not x.dtype:
            raise DTypeError(
                f"{name}: the input is {x.dtype}, but another tensor is {other.dtype}; convert "
                f"the input with .astype(pw.{other.dtype}), or the module with .to(pw.{x.dtype})"
            )
    return [x, *nodes]


def like(input: Any, result: Node) -> Tensor:
    """A result, in the subclass of `Tensor` that the input has."""
    return input._wrap(copy(result)) if isinstance(input, Tensor) else wrap(copy(result))


def draw_like(x: Tensor, kind: str, shape: Shape | None = None, generator: Any = None) -> Tensor:
    """Standard `"uniform"` or `"normal"` values on the device of `x`, and as precise."""
    if x.dtype.kind != "f":
        raise DTypeError(f"random values need a tensor of floats, got {x.dtype}")
    source = (generator or random._shared).bit_generator
    values: Tensor = getattr(_streams, kind)(source, x.shape if shape is None else shape, x.dtype)
    device = node(x).device
    return values if device in (None, node(values).device) else values.to_device(x.device)
