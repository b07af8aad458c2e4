"""The rules that find a common dtype."""

from functools import cache

import numpy as np

from pyweb_tensor.core.dtypes import (
    INT_RANGE,
    Array,
    DType,
    Scalar,
    as_dtype,
    bfloat16,
    bool_,
    complex64,
    complex_dtype,
    defaults,
    float32,
    float64,
    int64,
    real_dtype,
    uint64,
)

KIND_RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def promote(a: DType, b: DType) -> DType:
    """NumPy 2's common dtype, but with no 64-bit float unless one is given or is the default."""
    return a if a is b else _promote(a, b, defaults.real is float64)


@cache
def _promote(a: DType, b: DType, allows_float64: bool) -> DType:
    if bfloat16 in (a, b):
        other = b if a is bfloat16 else a
        return bfloat16 if other.itemsize == 1 else _promote(float32, other, allows_float64)
    common = as_dtype(np.promote_types(a.dtype, b.dtype))
    is_given = real_dtype(a) is float64 or real_dtype(b) is float64
    if real_dtype(common) is not float64 or is_given or allows_float64:
        return common
    return complex64 if common.kind == "c" else float32


def promote_all(first: DType, *others: DType) -> DType:
    for other in others:
        first = promote(first, other)
    return first


def default_dtype(value: Scalar) -> DType:
    """The dtype that a Python scalar has on its own. An int takes 64 bits if it needs them."""
    if isinstance(value, bool):
        return bool_
    if isinstance(value, int):
        low, high = INT_RANGE[defaults.integer]
        return defaults.integer if low <= value <= high else int64 if value < 2**63 else uint64
    return complex_dtype(defaults.real) if isinstance(value, complex) else defaults.real


def has_python_dtype(x: np.generic | Array) -> bool:
    """Whether it has a dtype that NumPy gives to Python's own numbers, here or on a desktop."""
    return x.dtype.name in ("int64", "float64", "complex128")


def promote_weak(dtype: DType, value: Scalar) -> DType:
    """The common dtype of a tensor and a Python scalar, which can only raise the kind."""
    own = default_dtype(value)
    if KIND_RANK[own.kind] <= KIND_RANK[dtype.kind]:
        return dtype
    return complex_dtype(dtype) if own.kind == "c" else own
