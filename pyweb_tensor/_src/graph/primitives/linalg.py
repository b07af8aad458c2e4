"""The routines of linear algebra: factorizations, solvers and spectral decompositions."""

from typing import NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.primitives.routines import Routine

# Routines that factor or solve stacks of matrices in place.
# A system is one array `[A | B]` of shape `(..., n, n + k)`, and its solution takes the place of B.


def _with_diagonal(x: Array, diagonal: Array | int) -> Array:
    result, at = x.copy(), np.arange(x.shape[-2])
    result[..., at, at] = diagonal
    return result


def _solve(system: Array, _: None) -> Array:
    size = system.shape[-2]
    result = _with_diagonal(system, 1)
    try:
        result[..., size:] = np.linalg.solve(system[..., :size], system[..., size:])
    except np.linalg.LinAlgError:
        if system.ndim == 2:
            return _with_diagonal(system, 0)
        return np.stack([_solve(part, None) for part in system])
    return result


def _eliminate(a: Array, _: None) -> Array:
    """NumPy does not give its pivots, so the determinant's power of two is shared among them."""
    size = a.shape[-1]
    sign, log = np.linalg.slogdet(a.astype(np.promote_types(a.dtype, np.float64)))
    power = np.where(np.isfinite(log), log // np.log(2), 0)
    diagonal = np.exp2((power[..., None] + np.arange(size)) // size).astype(sign.dtype)
    diagonal[..., 0] *= sign * np.exp(log - power * np.log(2))
    return _with_diagonal(a, diagonal)


def _cholesky(a: Array, _: None) -> Array:
    try:
        return np.linalg.cholesky(a.mT).mT
    except np.linalg.LinAlgError:
        return _with_diagonal(a, 0)


# The diagonal that is left has a zero if an A is singular.
SOLVE = Routine("solve", "factors", _solve, in_place=True)
# Leaves a diagonal whose product is the determinant.
ELIMINATE = Routine("eliminate", "factors", _eliminate, in_place=True)
# Turns the upper triangle of A into the U of `U^H U`. Its diagonal is positive if A is definite.
CHOLESKY = Routine("cholesky", "factors", _cholesky, in_place=True)


# The routines behind QR, eigenvalues and singular values. Each takes a stack of matrices.


class Problem(NamedTuple):
    is_hermitian: bool
    has_vectors: bool
    is_brief: bool = False  # It gives up after about as many sweeps as most matrices need.

    @property
    def bases(self) -> int:
        """How many matrices of vectors the result has."""
        return self.has_vectors * (1 if self.is_hermitian else 2)


def _householder(columns: Array, width: int) -> Array:
    result = columns.copy()
    a = np.swapaxes(columns[..., :width, :], -1, -2)
    wanted = columns.shape[-2] - width - 1
    if wanted:
        q, r = np.linalg.qr(a, "complete" if wanted > width else "reduced")
        result[..., width:-1, :] = np.swapaxes(q, -1, -2)
    else:
        r = np.asarray(np.linalg.qr(a, "r"))
    result[..., :width, : r.shape[-2]] = np.swapaxes(r, -1, -2)
    result[..., -1, : min(a.shape[-2:])] = np.diagonal(r, 0, -2, -1)
    return result


def _diagonalize(a: Array, problem: Problem) -> Array:
    a = np.where(np.isfinite(a), a, 0)
    if not problem.has_vectors:
        values = np.linalg.eigvalsh(a) if problem.is_hermitian else np.linalg.svdvals(a)
        return values[..., None, :]
    if problem.is_hermitian:
        values, right = np.linalg.eigh(a)
        return np.concatenate([values[..., None, :], right], -2)
    left, values, adjoint = np.linalg.svd(a)
    return np.concatenate([values[..., None, :], np.swapaxes(adjoint, -1, -2).conj(), left], -2)


# Each row holds a column: the `arg` columns of A, then leading columns of the identity, then a
# spare one. They become R above its diagonal, Q, and R's diagonal. A tail of a column whose square
# underflows counts as zero, so the columns have to be scaled up first.
HOUSEHOLDER = Routine("householder", "householder", _householder, in_place=True)

# Takes square matrices with entries near 1 at most, and a `Problem`. The result's first row has
# the eigenvalues, ascending, or the singular values, descending, with NaN where the iteration did
# not converge. Below it are the matrix of right vectors, and then that of the left ones.
DIAGONALIZE = Routine("diagonalize", "jacobi", _diagonalize)
