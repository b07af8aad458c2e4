"""The calls of SciPy's other modules, and their inputs: large is a Laplacian of a million rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Rows(NamedTuple):
    """A sparse matrix, of which each library makes its own."""

    data: Any
    indices: Any
    indptr: Any


def laplacian(side: int) -> Rows:
    """Of five points, on a square grid."""
    y, x = np.indices((side, side), np.int32).reshape(2, -1, 1)
    y, x = y + np.array([-1, 0, 0, 0, 1], "i"), x + np.array([0, -1, 0, 1, 0], "i")
    is_inside = (np.minimum(y, x) >= 0) & (np.maximum(y, x) < side)
    data = np.broadcast_to(np.array([-1, -1, 4, -1, -1], "f"), y.shape)
    starts = np.append(0, is_inside.sum(1).cumsum()).astype(np.int32)
    return Rows(data[is_inside], (y * side + x)[is_inside], starts)


def links(rng: np.random.Generator, count: int) -> Rows:
    """A graph in which a few nodes have thousands of neighbours."""
    starts = np.append(0, np.minimum(rng.zipf(2, count), count // 8).cumsum()).astype(np.int32)
    columns = rng.integers(0, count, starts[-1], np.int32)
    columns[-1] = count - 1
    return Rows(rng.random(starts[-1], np.float32), columns, starts)


def side(size: Any) -> int:
    return int(size.side) // 2


INPUTS: dict[str, Callable[[np.random.Generator, Any], Any]] = {
    "laplacian": lambda rng, size: laplacian(side(size)),
    "links": lambda rng, size: links(rng, side(size) ** 2),
    "field": lambda rng, size: rng.standard_normal(side(size) ** 2, np.float32),
    "fields": lambda rng, size: rng.standard_normal((side(size) ** 2, 8), np.float32),
    "shares": lambda rng, size: rng.uniform(0.01, 0.99, size.length).astype(np.float32),
    "patch": lambda rng, size: rng.standard_normal((7, 7), np.float32),
    "zeros": lambda rng, size: np.array([0.0675, 0.135, 0.0675], "f"),
    "poles": lambda rng, size: np.array([1, -1.143, 0.413], "f"),
}
CODES = [
    f"scipy.{call}"
    for call in (
        "signal.convolve(x, taps, 'same')",
        "signal.convolve2d(a, patch, 'same', 'symm')",
        "signal.fftconvolve(x, v)",
        "signal.fftconvolve(a, a[:31, :31], 'same')",
        "signal.stft(x)[2]",
        "signal.spectrogram(x)[2]",
        "signal.welch(x)[1]",
        "signal.lfilter(zeros, poles, x)",
        "fft.dct(a)",
        "fft.idctn(a, norm='ortho')",
        "fft.dst(x)",
        "special.erfinv(shares)",
        "special.gamma(shares)",
        "special.gammaln(shares)",
        "special.j0(x)",
        "special.logsumexp(a, 1)",
        "linalg.solve_triangular(spd, rhs)",
        "linalg.lu_factor(spd)[0]",
        "linalg.lu_solve(scipy.linalg.lu_factor(spd), rhs)",
        "linalg.expm(spd)",
        "sparse.linalg.cg(laplacian, field, maxiter=100)[0]",
    )
] + ["laplacian @ field", "laplacian @ fields", "links @ field"]
