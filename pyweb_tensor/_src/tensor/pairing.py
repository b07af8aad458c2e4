"""Turning arguments that will be compared or combined into nodes, without losing precision."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    WIDE,
    DType,
    complex128,
    defaults,
    float64,
    floating,
    optional_dtype,
    real_dtype,
)
from pyweb_tensor._src.graph.node import Node, nominal_dtype
from pyweb_tensor._src.tensor.handle import Handle, node, to_node


def beside(x: Any, dtype: DType) -> Node:
    """`x` as a node. Python numbers, in lists too, are as precise as the `dtype` they will meet."""
    found = node(x)
    if isinstance(x, Handle) or (isinstance(x, np.ndarray) and x.ndim) or found.dtype is dtype:
        return found
    if nominal_dtype(found) in WIDE and (dtype.kind == "f" or defaults.spelling.strong_scalars):
        return found
    if found.dtype.kind in "fc":
        if dtype.itemsize >= (16 if dtype.kind == "c" else 8):
            return to_node(x, complex128 if found.dtype.kind == "c" else float64)
    elif (dtype.kind == "f" and dtype.itemsize >= 4) or (
        type(x) is int and dtype in INT_RANGE and INT_RANGE[dtype][0] <= x <= INT_RANGE[dtype][1]
    ):
        return to_node(x, dtype)
    return found


def paired(a: Any, b: Any) -> tuple[Node, Node]:
    """Both as nodes, each `beside` the other."""
    if isinstance(a, (Handle, np.ndarray)):
        first = node(a)
        return first, beside(b, nominal_dtype(first))
    second = node(b)
    return beside(a, nominal_dtype(second)), second


def compared(a: Any, b: Any) -> tuple[Node, Node]:
    """`paired`, but Python floats keep every digit beside integers that float32 cannot hold."""
    first, second = paired(a, b)
    if first.dtype.kind in "iu" and first.dtype.itemsize >= 4 and second.dtype.kind == "f":
        return first, beside(b, float64)
    if second.dtype.kind in "iu" and second.dtype.itemsize >= 4 and first.dtype.kind == "f":
        return beside(a, float64), second
    return first, second


def together(values: Iterable[Any], dtype: DType | None = None) -> list[Node]:
    """Any number of values as nodes, each `beside` the others, or `dtype`, if that has 64 bits."""
    given = list(values)
    found = [node(value) for value in given]
    for met in [dtype] if dtype else [x.dtype for x in found if not x.is_weak]:
        if met in WIDE and real_dtype(met := floating(met)) is float64:
            pairs = zip(given, found, strict=True)
            return [beside(value, met) if x.dtype.kind in "fc" else x for value, x in pairs]
    return found


def taken_as(x: Any, dtype: Any) -> Node:
    """The operand of a function with a `dtype` argument, whose precision Python's floats keep."""
    return node(x) if dtype is None else together([x], optional_dtype(dtype))[0]
