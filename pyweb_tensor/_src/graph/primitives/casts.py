"""Conversions between real dtypes: one primitive for each target."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.primitives import same
from pyweb_tensor._src.graph.primitives.elementwise import NAMES, Elementwise


def _reference(dtype: dtypes.DType) -> Callable[[dtypes.Array], Any]:
    """Floats become integers as NumPy does it in WebAssembly: clamped, with NaN as zero."""

    def convert(x: dtypes.Array) -> Any:
        if x.dtype.kind == "f" and dtype in dtypes.INT_RANGE:
            wide = dtype if dtype.itemsize >= 4 else dtypes.int32
            low, high = dtypes.INT_RANGE[wide]
            x = np.nan_to_num(x.astype(np.float64))
            above = x >= float(high + 1)
            inside = np.where(above, 0, np.maximum(x, float(low))).astype(wide.dtype)
            x = np.where(above, wide.dtype.type(high), inside)
        return x.astype(dtype.dtype)

    return convert


def _expressions(dtype: dtypes.DType) -> dict[str, str]:
    to = NAMES[dtype._compute_type]
    if dtype.kind == "b":
        return {
            "bui": "bool({0})",
            "f": "f32_magnitude({0}) != 0u",
            "UI": "!u64_is_zero({0})",
            "d": "!f64_is_zero({0})",
        }
    if dtype._compute_type in "ui":
        via = to if dtype.itemsize == 4 else "i32"
        return {
            "bui": f"{to}({{0}})",
            "UI": f"{to}({{0}}.x)",
            "f": f"{to}(to_{via}({{0}}))",
            "d": f"{to}({via}_from_f64({{0}}))",
        }
    from_library = f"{to}_from_{{t}}({{0}})"
    if dtype._compute_type in "UI":
        return {
            "bu": "vec2u(u32({0}), 0u)",
            "i": "i64_from_i32({0})",
            "UI": "{0}",
            "fd": from_library,
        }
    if dtype is dtypes.float64:
        return {"b": "f64_from_u32(u32({0}))", "uifUI": from_library, "d": "{0}"}
    # Rounding to odd first keeps a half type from being rounded twice.
    from_float64 = "f32_odd_from_f64({0})" if dtype is dtypes.float16 else from_library
    return {"bif": "f32({0})", "uUI": from_library, "d": from_float64}


def _cast(dtype: dtypes.DType) -> Elementwise:
    return Elementwise(
        f"to_{dtype}",
        1,
        _reference(dtype),
        _expressions(dtype),
        gradient=same,
        returns=lambda _: dtype,
    )


CAST = {dtype: _cast(dtype) for dtype in dtypes.ALL if dtype.kind != "c"}


def _bits_of(floats: dtypes.DType, bits: dtypes.DType, expression: str) -> Elementwise:
    def reference(x: dtypes.Array) -> Any:
        return x.view(np.uint32) >> 16 if floats is dtypes.bfloat16 else x.view(bits.dtype)

    expressions = {floats._compute_type: expression}
    return Elementwise(f"{floats}_bits", 1, reference, expressions, returns=lambda _: bits)


def _with_bits(floats: dtypes.DType, bits: dtypes.DType, expression: str) -> Elementwise:
    def reference(x: dtypes.Array) -> Any:
        return dtypes.decode(x.view(floats._stored), floats)

    expressions = {bits._compute_type: expression}
    return Elementwise(f"{floats}_from_bits", 1, reference, expressions, returns=lambda _: floats)


# By float dtype: its bits as an unsigned integer of the same size, and back.
TO_BITS = {
    dtypes.float16: _bits_of(dtypes.float16, dtypes.uint16, "float16_bits({0})"),
    dtypes.bfloat16: _bits_of(dtypes.bfloat16, dtypes.uint16, "bfloat16_bits({0})"),
    dtypes.float32: _bits_of(dtypes.float32, dtypes.uint32, "bitcast<u32>({0})"),
    dtypes.float64: _bits_of(dtypes.float64, dtypes.uint64, "{0}"),
}
FROM_BITS = {
    dtypes.float16: _with_bits(dtypes.float16, dtypes.uint16, "float16_from_bits({0})"),
    dtypes.bfloat16: _with_bits(dtypes.bfloat16, dtypes.uint16, "bfloat16_from_bits({0})"),
    dtypes.float32: _with_bits(dtypes.float32, dtypes.uint32, "from_bits({0})"),
    dtypes.float64: _with_bits(dtypes.float64, dtypes.uint64, "{0}"),
}
