"""Eigenvalues and eigenvectors."""

from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor.api.creation import tensor
from pyweb_tensor.api.elementwise import real
from pyweb_tensor.api.gradients import custom_gradient
from pyweb_tensor.core.dtypes import complex_dtype
from pyweb_tensor.core.node import refuse_tracked
from pyweb_tensor.graph.elementwise import apply
from pyweb_tensor.handle.base import node_of
from pyweb_tensor.handle.dialects import keeps_dialect
from pyweb_tensor.handle.fallback import note_fallback
from pyweb_tensor.handle.tensor import Tensor, as_tensor, wrap
from pyweb_tensor.linalg import gradients
from pyweb_tensor.linalg.checks import checked, square_matrices
from pyweb_tensor.linalg.hermitian import hermitian_from
from pyweb_tensor.linalg.scaling import Normalized, normalized
from pyweb_tensor.ops.spectral import DIAGONALIZE, Problem


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


@keeps_dialect
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    Only the lower triangle is used, or with `UPLO="U"` the upper one.
    """
    return EighResult(*_eigh(as_tensor(a), UPLO))


@custom_gradient(gradients.eigh)
def _eigh(a: Tensor, triangle: str) -> tuple[Tensor, Tensor]:
    x = normalized(hermitian_from("eigh", a, triangle))
    values, vectors = diagonalize("eigh", x, Problem(True, True))
    return x.restore(values), vectors.copy()


@keeps_dialect
def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a Hermitian matrix, given by its lower or upper triangle."""
    values: Tensor = _eigvalsh(as_tensor(a), UPLO)
    return values


@custom_gradient(gradients.eigvalsh)
def _eigvalsh(a: Tensor, triangle: str) -> Tensor:
    x = normalized(hermitian_from("eigvalsh", a, triangle))
    return x.restore(diagonalize("eigvalsh", x, Problem(True, False))[0])


@keeps_dialect
def eig(a: Any) -> EigResult:
    """The complex eigenvalues and right eigenvectors of any square matrix. Runs on the host."""
    x = wrap(square_matrices("eig", a))
    refuse_tracked("linalg.eig", node_of(x))
    note_fallback("linalg.eig")
    found = np.linalg.eig(x.numpy())
    return EigResult(*(tensor(part, complex_dtype(x.dtype), device=x.device) for part in found))


@keeps_dialect
def eigvals(a: Any) -> Tensor:
    """The complex eigenvalues of any square matrix. Runs on the host."""
    x = wrap(square_matrices("eigvals", a))
    refuse_tracked("linalg.eigvals", node_of(x))
    note_fallback("linalg.eigvals")
    return tensor(np.linalg.eigvals(x.numpy()), complex_dtype(x.dtype), device=x.device)


def diagonalize(name: str, x: Normalized, problem: Problem) -> tuple[Tensor, Tensor]:
    """The real values of square matrices, and a view of their vectors, as `DIAGONALIZE` has it."""
    *stack, size, _ = x.matrix.shape
    shape = (*stack, 1 + problem.bases * size, size)
    found = apply(DIAGONALIZE, [node_of(x.matrix)], shape, x.matrix.dtype, problem)
    values = real(wrap(found)[..., 0, :])
    faults = node_of((values != values) | x.is_invalid)
    del values
    message = f"{name} did not converge; check the matrix for NaN and infinity"
    result = wrap(checked(found, faults, message))
    return real(result[..., 0, :]), result[..., 1:, :]
