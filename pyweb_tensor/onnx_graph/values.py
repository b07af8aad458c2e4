"""The values that flow through a graph.

One is a NumPy array if the host knows it while recording, as it does constants and shapes, and
otherwise a tensor. A sequence is a list, and an optional that is empty is None.
"""

from typing import Any, TypeVar

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.dtypes import Array, DType, as_dtype, working
from pyweb_tensor.core.errors import JitError
from pyweb_tensor.core.modes import modes
from pyweb_tensor.engine.reading import read
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.handle.base import node_of
from pyweb_tensor.handle.tensor import Tensor, wrap

Value = TypeVar("Value", Tensor, Array)
SMALL = 16  # Elements in an array that may be a shape, and so may select a recording.
MAX_FOLDED = 2**16  # Elements in an array that the host makes out of smaller ones.


class CannotRecordError(JitError):
    """What comes next depends on values that only the device will have."""

    def __init__(self) -> None:
        super().__init__(
            "jit: this ONNX model has to read values to find its shapes or its path; call the "
            "session outside pw.jit, which it does not need"
        )


def on_host(x: Any) -> Steps[Any]:
    if not isinstance(x, Tensor):
        return x
    if modes.recording:
        raise CannotRecordError
    return (yield from read(node_of(x)))


def on_device(x: Any) -> Any:
    if type(x) is not np.ndarray:
        return x
    if x.size == 1 or (x.size and not any(x.strides)):
        return wrap(constant(x.flat[0].item(), as_dtype(x.dtype), x.shape))
    return Tensor(x)


def library(x: Any) -> Any:
    """The module whose functions suit the value."""
    return pw if isinstance(x, Tensor) else np


def converted(x: Any, dtype: DType) -> Any:
    if isinstance(x, Tensor) or dtype is pw.bfloat16:
        return on_device(x).astype(dtype, copy=False)
    return x.astype(dtype.dtype, copy=False)


def widened(x: Value) -> Value:
    """Half floats as float32, so that a formula is rounded only at its end."""
    wide: Value = converted(x, working(as_dtype(x.dtype))) if x.dtype.kind == "f" else x
    return wide


def ints(x: Any) -> list[int]:
    """An attribute or an input that lists integers, where None lists none."""
    if x is None:
        return []
    return x if isinstance(x, list) else [int(n) for n in np.ravel(x).tolist()]


def number(x: Any) -> Any:
    """An attribute or an input that has one element."""
    return x.item() if isinstance(x, np.ndarray) else x


def along(x: Any, axis: int, rank: int) -> Any:
    """A vector, ready to broadcast along one axis."""
    return (
        x.reshape((-1,) + (1,) * (rank - 1 - axis % max(rank, 1))) if x.size != 1 else x.reshape(())
    )
