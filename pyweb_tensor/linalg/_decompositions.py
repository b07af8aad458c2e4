"""QR, eigenvalues and singular values, and what follows from them."""

import math
import warnings
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.exceptions import RankWarning

from pyweb_tensor._src.api.creation import ones_like, tensor
from pyweb_tensor._src.api.dtypes import finfo
from pyweb_tensor._src.api.gradients import custom_gradient
from pyweb_tensor._src.api.indexing import where
from pyweb_tensor._src.api.joining import concatenate, stack
from pyweb_tensor._src.graph.dtypes import (
    NUMPY,
    bool_,
    complex_dtype,
    defaults,
    float64,
    real_dtype,
)
from pyweb_tensor._src.graph.errors import CannotBlockError, NotForDevice
from pyweb_tensor._src.graph.functions import ranges, views
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.scans import span
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node, apply, constant, nominal_dtype, real, refuse_tracked
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.linalg import DIAGONALIZE, HOUSEHOLDER, Problem
from pyweb_tensor._src.tensor.handle import node_of, to_node
from pyweb_tensor._src.tensor.interop import note_fallback
from pyweb_tensor._src.tensor.pairing import paired
from pyweb_tensor._src.tensor.publishing import published
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.linalg import _gradients as gradients
from pyweb_tensor.linalg._operands import (
    LinAlgError,
    Normalized,
    adjoint,
    checked,
    exponent_of,
    hermitian_from,
    largest_part,
    matrices,
    may_wait,
    normalized,
    scaled,
    solver_dtype,
    square_matrices,
    times_power_of_two,
    transposed,
)
from pyweb_tensor.linalg._precision import SMALLEST_RATIO, Results, in_enough_precision

# Each column is scaled to this power of two, so the sum of its squares is far from both limits.
COLUMN_EXPONENT = 40


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Tensor: ...
@overload
def qr(a: ArrayLike, mode: str) -> Any: ...
@published
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """`Q` with orthonormal columns and upper triangular `R`, such that `a = Q @ R`.

    `Q` has `min(M, N)` columns, or with `mode="complete"` is square. `mode="r"` gives only `R`.
    """
    x = wrap(matrices("qr", a))
    rows, size = x.shape[-2], min(x.shape[-2:])
    if mode == "raw":
        raise NotForDevice("qr: only NumPy has mode='raw'; use 'reduced', 'complete' or 'r'")
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: got mode={mode!r}; use 'reduced', 'complete' or 'r'")
    height = rows if mode == "complete" else size
    if mode == "r":
        return (_qr(x, height) if x.requires_grad else factor(x, 0, height))[1]
    return QRResult(*_qr(x, height))


@custom_gradient(gradients.qr)
def _qr(a: Tensor, height: int) -> tuple[Tensor, Tensor]:
    q, r = factor(a, height, height)
    return q.copy(), r


def factor(a: Tensor, q_columns: int, r_rows: int) -> QRResult:
    """So many leading columns of `Q`, as a view, and rows of `R`."""
    x, (*batch, _, width) = node_of(a), a.shape
    if not x.size:
        nothing = constant(0, x.dtype, (*batch, r_rows, width), x.device)
        return QRResult(wrap(_leading_identity(x, q_columns)).mT, wrap(nothing))
    largest = largest_part(x, (-2,))
    work = _reflected(x, largest, q_columns)
    q = transposed(span(work, len(batch), width, width + q_columns))
    return QRResult(wrap(q), wrap(_upper_factor(work, largest, r_rows)))


def _leading_identity(a: Node, count: int) -> Node:
    """So many rows of the identity that is as tall as `a`."""
    *batch, rows, _ = a.shape
    return views.broadcast_to(ranges.eye(count, rows, 0, a.dtype, a.device), (*batch, count, rows))


@composite(2)
def _reflected(a: Node, largest: Node, q_columns: int) -> Node:
    *batch, rows, width = a.shape
    shift = COLUMN_EXPONENT - transposed(largest).apply(ops.EXPONENT)
    columns = times_power_of_two(transposed(a), shift)
    spare = constant(0, a.dtype, (*batch, 1, rows))
    packed = views.concatenate("qr", [columns, _leading_identity(a, q_columns), spare], -2)
    return apply(HOUSEHOLDER, [packed], packed.shape, a.dtype, width)


@composite(2)
def _upper_factor(work: Node, largest: Node, rows: int) -> Node:
    width, last = largest.shape[-1], len(work.shape) - 1
    top = span(transposed(work), last - 1, 0, rows)
    above, diagonal = span(top, last, 0, width), span(top, last, top.shape[-1] - 1, top.shape[-1])
    r = ranges.lower_triangle(rows, width, 0, None).where(0, above)
    r = ranges.eye(rows, width, 0, bool_, None).where(diagonal, r)
    return times_power_of_two(r, largest.apply(ops.EXPONENT) - COLUMN_EXPONENT)


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


@published
def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    Only the lower triangle is used, or with `UPLO="U"` the upper one.
    """
    return EighResult(*_eigh(as_tensor(a), UPLO))


@custom_gradient(gradients.eigh)
def _eigh(a: Tensor, triangle: str) -> tuple[Tensor, Tensor]:
    x = normalized(hermitian_from("eigh", a, triangle))
    values, vectors = diagonalize("eigh", x, Problem(True, True))
    return x.restore(values), vectors.copy()


@published
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a Hermitian matrix, given by its lower or upper triangle."""
    return _eigvalsh(as_tensor(a), UPLO)


@custom_gradient(gradients.eigvalsh)
def _eigvalsh(a: Tensor, triangle: str) -> Tensor:
    x = normalized(hermitian_from("eigvalsh", a, triangle))
    return x.restore(diagonalize("eigvalsh", x, Problem(True, False))[0])


@published
def eig(a: ArrayLike) -> EigResult:
    """The complex eigenvalues and right eigenvectors of any square matrix. Runs on the host."""
    x = wrap(square_matrices("eig", a))
    refuse_tracked("linalg.eig", node_of(x))
    note_fallback("linalg.eig")
    found = np.linalg.eig(x.numpy())
    return EigResult(*(tensor(part, complex_dtype(x.dtype), device=x.device) for part in found))


@published
def eigvals(a: ArrayLike) -> Tensor:
    """The complex eigenvalues of any square matrix. Runs on the host."""
    x = wrap(square_matrices("eigvals", a))
    refuse_tracked("linalg.eigvals", node_of(x))
    note_fallback("linalg.eigvals")
    return tensor(np.linalg.eigvals(x.numpy()), complex_dtype(x.dtype), device=x.device)


MAX_QUICK_SIZE = 32  # Up to this size, all the sweeps that a matrix may need take little time.


def diagonalize(name: str, x: Normalized, problem: Problem) -> tuple[Tensor, Tensor]:
    """The real values of square matrices, and a view of their vectors, as `DIAGONALIZE` has it."""
    *batch, size, _ = x.matrix.shape
    shape = (*batch, 1 + problem.bases * size, size)
    attempt = partial(apply, DIAGONALIZE, [node_of(x.matrix)], shape, x.matrix.dtype)
    result = None
    # Sweeps that have nothing left to do still cost their dispatches, so a few are tried first.
    if size > MAX_QUICK_SIZE and may_wait():
        found = attempt(problem._replace(is_brief=True))
        with suppress(CannotBlockError):
            result = None if wrap(_failures(found, x.largest)).any() else found
    if result is None:
        found = attempt(problem)
        message = f"{name} did not converge; check the matrix for NaN and infinity"
        result = checked(found, _failures(found, x.largest), message)
    return wrap(_first_row(result)), wrap(span(result, len(batch), 1, shape[-2]))


@composite(1)
def _first_row(x: Node) -> Node:
    return real(views.reshape(span(x, len(x.shape) - 2, 0, 1), x.shape[:-2] + x.shape[-1:]))


@composite(2)
def _failures(found: Node, largest: Node) -> Node:
    is_finite = views.reshape(largest, largest.shape[:-1]) < math.inf
    return _first_row(found).apply(ops.ISNAN) | ~is_finite


# The singular value decomposition, and what follows from it.

# A square matrix above this size converges in fewer sweeps as the R of its QR factorization.
MAX_DIRECT_SIZE = 32
DOUBLE_EPSILON = 2.0**-52
_UNSET: Any = object()


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


@overload
def svd(
    a: ArrayLike, full_matrices: bool = ..., compute_uv: Literal[True] = ..., hermitian: bool = ...
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = ..., *, compute_uv: Literal[False], hermitian: bool = ...
) -> Tensor: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = ..., compute_uv: bool = ..., hermitian: bool = ...
) -> Any: ...
@published
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """Unitary `U` and `Vh` and descending `S`, such that `a = (U * S) @ Vh` if they are not full.

    With `compute_uv=False`, only `S`. If `hermitian`, only the lower triangle is used.
    """
    x = _prepared("svd", a, hermitian)
    return SVDResult(*_svd(x, bool(full_matrices))) if compute_uv else _svdvals(x)


@custom_gradient(gradients.svd)
def _svd(a: Tensor, full: bool) -> tuple[Tensor, Tensor, Tensor]:
    x = normalized(a)
    left, values, right = _decompose("svd", x, full)
    return left.copy(), x.restore(values), adjoint(right).copy()


@published
def svdvals(x: ArrayLike, /) -> Tensor:
    """The singular values, descending."""
    return _svdvals(_prepared("svdvals", x, False))


@custom_gradient(gradients.svdvals)
def _svdvals(a: Tensor) -> Tensor:
    x = normalized(a)
    return x.restore(_values("svd", x))


@published
def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Tensor:
    """How many singular values exceed `tol`, or `rtol` (`max(M, N) * eps`) times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give either tol or rtol, not both")
    a = as_tensor(A)
    if a.ndim < 2:
        return a.any().astype(defaults.integer)
    a = _prepared("matrix_rank", a.detach(), hermitian)
    ratio = max(a.shape[-2:]) * finfo(a).eps if rtol is None else rtol

    def compute(matrix: Tensor) -> tuple[Results, Tensor]:
        x = normalized(matrix)
        values = _values("matrix_rank", x)
        if tol is None:
            cutoff = values[..., :1] * _per_matrix(ratio, values)
        else:
            cutoff = scaled(_per_matrix(tol, values), -x.exponent)
        rank = (values > cutoff).sum(-1, defaults.integer)
        return (rank,), abs(values - cutoff) < values[..., :1] * _noise(matrix)

    return in_enough_precision(compute, a)[0]


@published
def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = _UNSET,
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond`, or `rtol`, times the largest count as 0.

    The default is 1e-15, and `rtol=None` means `max(M, N) * eps`. As in PyTorch, the
    gradient takes the values that are cut off to be zero already.
    """
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("pinv: give either rcond or rtol, not both")
    x = _prepared("pinv", a, hermitian)
    if rtol is None:
        rcond = max(x.shape[-2:]) * finfo(x).eps
    elif rcond is None:
        rcond = 1e-15 if rtol is _UNSET else rtol
    return _pinv(x, rcond=rcond.detach() if isinstance(rcond, Tensor) else rcond)


@custom_gradient(gradients.pinv)
def _pinv(a: Tensor, rcond: Any) -> Tensor:
    return in_enough_precision(partial(_pseudo_inverse, rcond=rcond), a)[0]


def _pseudo_inverse(a: Tensor, rcond: Any) -> tuple[Results, Tensor]:
    x = normalized(a)
    left, values, right = _decompose("pinv", x, False)
    weights = where(_above(values, rcond), 1 / values, 0)
    inverse = scaled((right * weights[..., None, :]) @ adjoint(left), -x.exponent[..., None])
    return (inverse,), _are_too_small(values, rcond)


@published
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `x` that minimizes `|b - a @ x|`; the squared residuals; rank; singular values.

    Singular values up to `rcond` times the largest count as zero; by default, `max(M, N) * 2**-52`.
    The residuals are empty unless `a` is tall and of full rank. Under `jit` only its shape counts.
    """
    a, b = map(wrap, paired(a, b))
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(
            f"lstsq: got shapes {a.shape} and {b.shape}; expected (M, N), and (M,) or (M, K)"
        )
    dtype = solver_dtype(*(nominal_dtype(node_of(x)) for x in (a, b)))
    a, targets = a.astype(dtype), (b if b.ndim == 2 else b[:, None]).astype(dtype)
    if rcond is None:
        rcond = max(a.shape) * DOUBLE_EPSILON
    elif not 0 < rcond < 1:  # As in LAPACK.
        rcond = DOUBLE_EPSILON / 2
    solution, residuals, rank, values = _lstsq(a, targets, rcond=rcond)
    if len(a) <= a.shape[1] or (not is_recording() and int(rank) < a.shape[1]):
        residuals = residuals[:0]
    return solution if b.ndim == 2 else solution[:, 0], residuals, rank, values


@custom_gradient(gradients.lstsq)
def _lstsq(a: Tensor, targets: Tensor, rcond: float) -> Results:
    return in_enough_precision(partial(_least_squares, rcond=rcond), a, targets)


def _least_squares(a: Tensor, targets: Tensor, rcond: float) -> tuple[Results, Tensor]:
    x = normalized(a)
    left, values, right = _decompose("lstsq", x, False)
    kept = _above(values, rcond)
    inverse, project = right * where(kept, 1 / values, 0), adjoint(left)

    exponent = exponent_of(wrap(largest_part(node_of(targets), (0,))))
    targets = scaled(targets, -exponent)
    solution = inverse @ (project @ targets)
    # One step of refinement removes most of the error that the factors brought in.
    solution = solution + inverse @ (project @ (targets - x.matrix @ solution))
    errors = targets - x.matrix @ solution
    residuals = scaled((errors * adjoint(errors).T).real.sum(0), 2 * exponent[0])
    solution = scaled(solution, exponent - x.exponent)
    results = solution, residuals, kept.sum(dtype=defaults.integer), x.restore(values)
    return results, _are_too_small(values, rcond)


def _prepared(name: str, a: Any, hermitian: bool) -> Tensor:
    return hermitian_from(name, a, "L") if hermitian else wrap(matrices(name, a))


def _values(name: str, x: Normalized) -> Tensor:
    return _decompose(name, x, False, has_vectors=False)[1]


def _decompose(
    name: str, x: Normalized, full: bool, has_vectors: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """The left vectors, the values and the right vectors. Vectors not asked for are empty."""
    rows, size = x.matrix.shape[-2:]
    if rows < size:
        tall = x._replace(matrix=adjoint(x.matrix))
        return _decompose(name, tall, full, has_vectors)[::-1]
    problem = Problem(False, has_vectors)
    if rows == size <= MAX_DIRECT_SIZE:
        values, vectors = diagonalize(name, x, problem)
        return vectors[..., size:, :], values, vectors[..., :size, :]
    q, r = factor(x.matrix, has_vectors * (rows if full else size), size)
    values, vectors = diagonalize(name, x._replace(matrix=r), problem)
    left = vectors[..., size:, :]
    if has_vectors:
        left = q[..., :size] @ left
        if full and rows > size:
            left = concatenate([left, q[..., size:]], -1)
    return left, values, vectors[..., :size, :]


def _noise(a: Tensor) -> float:
    """The size, relative to the largest, that rounding can give to singular values of zero."""
    return 2 * math.sqrt(min(a.shape[-2:])) * finfo(a).eps


def _above(values: Tensor, ratio: Any) -> Tensor:
    return values > values[..., :1] * _per_matrix(ratio, values)


def _are_too_small(values: Tensor, rcond: Any) -> Tensor:
    """Which singular values may be kept, although they have few digits in single precision."""
    return (values < values[..., :1] * SMALLEST_RATIO) & (
        _per_matrix(rcond, values) < SMALLEST_RATIO
    )


def _per_matrix(tolerance: Any, values: Tensor) -> Tensor:
    return wrap(to_node(tolerance, real_dtype(values.dtype), node_of(values).device))[..., None]


# Fitting polynomials to data. This is `pw.polyfit`, which is here because it needs `lstsq`.


@overload
def polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = ..., full: Literal[False] = ...,
    w: ArrayLike | None = ..., cov: Literal[False] = ...,
) -> Tensor: ...  # fmt: skip
@overload
def polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = ..., full: bool = ...,
    w: ArrayLike | None = ..., cov: bool | str = ...,
) -> tuple[Any, ...]: ...  # fmt: skip
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:
    """The least-squares polynomial through `(x, y)`, with weights `w`; the highest power is first.

    `full` adds the residuals, rank, singular values and `rcond`, and `cov` the covariance of the
    coefficients. Powers of `x` are too much alike for float32, so the work is done in float64.
    """
    order = int(deg) + 1
    given = [as_tensor(data) for data in (x, y, w) if data is not None]
    _check_fit(order, *given)
    dtypes = [nominal_dtype(node_of(data)) for data in given]
    dtype = solver_dtype(*dtypes)
    wide = solver_dtype(dtype, float64)
    epsilon = DOUBLE_EPSILON  # In `pw`, float32 often stands for what would be float64 in NumPy.
    if defaults.spelling is NUMPY:
        dtype, epsilon = wide, finfo(solver_dtype(dtypes[0])).eps
    x, y = Tensor(x, wide), Tensor(y, wide)
    powers = [ones_like(x)]
    for _ in range(order - 1):
        powers.append(powers[-1] * x)
    design = stack(powers[::-1])
    if w is not None:
        weights = Tensor(w, wide)
        design, y = design * weights, (y.T * weights).T
    scale = (abs(design) ** 2).sum(1).sqrt()
    design = design.T / scale
    rcond = len(x) * epsilon if rcond is None else rcond
    solution, residuals, rank, values = lstsq(design, y, rcond)
    coefficients = (solution.T / scale).T.astype(dtype)
    if full:
        real_type = real_dtype(dtype)
        return coefficients, residuals.astype(real_type), rank, values.astype(real_type), rcond
    if not is_recording() and int(rank) != order:
        warnings.warn("polyfit: the fit is poorly conditioned; lower deg", RankWarning, 2)
    if not cov:
        return coefficients
    inverse = pinv(design, 0) / scale[:, None]
    covariance = inverse @ inverse.T
    if y.ndim == 2:
        covariance = covariance[..., None]
    if cov != "unscaled":
        if len(x) <= order:
            raise ValueError(f"polyfit: cov needs more than {order} points, got {len(x)}")
        covariance = covariance * residuals / (len(x) - order)
    return coefficients, covariance.astype(dtype)


def _check_fit(order: int, x: Tensor, y: Tensor, w: Tensor | None = None) -> None:
    if order < 1:
        raise ValueError(f"polyfit: deg cannot be negative, got {order - 1}")
    if x.ndim != 1 or not x.size or y.ndim > 2 or y.shape[:1] != x.shape:
        raise TypeError(
            f"polyfit: got shapes {x.shape} and {y.shape}; expected (M,), and (M,) or (M, K), "
            "with M above 0"
        )
    if w is not None and w.shape != x.shape:
        raise TypeError(f"polyfit: w has shape {w.shape}, but x has shape {x.shape}")
