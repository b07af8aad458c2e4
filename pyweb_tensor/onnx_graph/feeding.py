"""Checking what a caller passes against what a model declares."""

from typing import Any

import numpy as np

from pyweb_tensor.backends import browser
from pyweb_tensor.core.dtypes import bfloat16
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.handle.tensor import Tensor, as_tensor
from pyweb_tensor.onnx_graph.model import DTYPES, Graph, Port


def described(port: Port) -> str:
    return f"{port.name!r}, a {port.type}" + (
        "" if port.shape is None else f" of shape {port.shape}"
    )


def accepted(port: Port, value: Any) -> Any:
    """The value as an array, a tensor, a list of those or None. Only lists are converted."""
    if value is None and port.type.startswith("optional"):
        return None
    if "seq(" not in port.type:
        return _checked(port, value)
    if not isinstance(value, (list, tuple)):
        raise DTypeError(f"got a {type(value).__name__}, but the model expects {described(port)}")
    return [Tensor(_checked(port, item)) for item in value]


def _checked(port: Port, value: Any) -> Any:
    if isinstance(value, Tensor):
        value = as_tensor(value)
    elif type(value) is not np.ndarray:
        value = _converted(port, value)
    dtype, sizes = DTYPES.get(port.element or 0), port.shape
    if dtype and (dtype is bfloat16 or value.dtype != dtype):
        if value.dtype.name != dtype.name:
            raise DTypeError(
                f"got {value.dtype}, but the model expects {described(port)}; "
                f"convert it with .astype({dtype.name!r})"
            )
        if not isinstance(value, Tensor):  # It has ml_dtypes' bfloat16, or the other byte order.
            value = Tensor(value.astype(dtype.dtype), dtype)
    if sizes is not None and (
        len(sizes) != value.ndim
        or any(a != b for a, b in zip(sizes, value.shape, strict=True) if type(a) is int)
    ):
        raise ShapeError(f"got shape {value.shape}, but the model expects {described(port)}")
    return value


def _converted(port: Port, value: Any) -> Any:
    """Python's numbers take the model's dtype, unless that would cut off fractions."""
    array = np.asarray(browser.from_js(value) if browser.is_js(value) else value)
    dtype = DTYPES.get(port.element or 0)
    if dtype is None or not isinstance(value, (list, tuple, int, float)):
        return array
    kinds = "biuf" if dtype.kind in "fc" else "biu" if dtype.kind in "iu" else "b"
    if array.size and array.dtype.kind not in kinds:
        raise DTypeError(f"got {array.dtype} values, but the model expects {described(port)}")
    return Tensor(value, dtype) if dtype is bfloat16 else np.array(value, dtype.dtype)


def index_limits(graph: Graph) -> dict[str, int]:
    """For inputs that only index stored tables, as token ids do, the length of the shortest."""
    limits: dict[str, int] = {}
    others = set(graph.initializers)
    for operation in graph.operations:
        if operation.op == "Gather" and len(operation.inputs) == 2:
            table, name = graph.initializers.get(operation.inputs[0]), operation.inputs[1]
            if table and table.shape and not operation.attributes.get("axis"):
                limits[name] = min(table.shape[0], limits.get(name, table.shape[0]))
            else:
                others.add(name)
    return {
        port.name: limits[port.name] for port in graph.inputs if port.name in limits.keys() - others
    }
