"""The primitives of Fourier transforms."""

from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, DType, complex64, complex128
from pyweb_tensor._src.graph.primitives.elementwise import LIBRARY_CALL, Elementwise
from pyweb_tensor._src.graph.primitives.routines import Routine

# A prime factor costs its own size in products for each element, so larger ones take another way.
MAX_PRIME = 61


class Direction(NamedTuple):
    """The sign of a transform's exponent, and a factor for its sums, which is 1 in complex128."""

    inverse: bool
    scale: float = 1.0


class AxisTransform(NamedTuple):
    """The setting of a routine. Arrays keep their shapes, because a reshaped one is copied."""

    axis: int
    direction: Direction


def small_factors(n: int) -> tuple[list[int], int]:
    """The prime factors up to `MAX_PRIME`, in rising order, and the product of the others."""
    found = []
    for factor in range(2, MAX_PRIME + 1):
        while n % factor == 0:
            found.append(factor)
            n //= factor
    return found, n


def _root_of_unity(dtype: DType, function: str) -> Elementwise:
    def reference(k: Array, n: Array) -> Any:
        quarters = np.rint(4.0 * k / n)
        turned = np.array([1, -1j, -1, 1j])[quarters.astype(np.int32) % 4]
        return turned * np.exp(-0.5j * np.pi * (4.0 * k - quarters * n) / n)

    expressions = {"i": function + "(u32({0}), u32({1}))"}
    return Elementwise(
        "root", 2, reference, expressions, returns=lambda _: dtype, cost=2 * LIBRARY_CALL
    )


def _fft(x: Array, *rest: Any) -> Any:
    axis, (inverse, scale) = rest[-1]
    x = x.astype(np.complex128)
    if inverse:
        return scale * np.fft.ifft(x, axis=axis, norm="forward")
    return scale * np.fft.fft(x, axis=axis)


def _real_fft(x: Array, *rest: Any) -> Any:
    axis, (inverse, scale) = rest[-1]
    if inverse:
        return scale * np.fft.irfft(x.astype(np.complex128), axis=axis, norm="forward")
    return scale * np.fft.rfft(x.astype(np.float64), axis=axis)


# exp(-2 pi i k / n), for 0 <= k < n.
ROOT = {
    complex64: _root_of_unity(complex64, "root_c64"),
    complex128: _root_of_unity(complex128, "root_c128"),
}
# Along an axis whose length n > 1 has only small factors. The setting is an `AxisTransform`.
# In double precision a second source holds the n roots of unity.
FFT = Routine("fft", "fourier", _fft)
# The same between real rows of even length n > 2 and the first n / 2 + 1 terms of their spectra.
REAL_FFT = Routine("real_fft", "fourier", _real_fft)
