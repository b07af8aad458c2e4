"""The conjugate transpose, and matrices that equal theirs."""

from typing import Any

from pyweb_tensor.core.dtypes import bool_
from pyweb_tensor.graph import ranges
from pyweb_tensor.graph.elementwise import conjugate, real, where
from pyweb_tensor.handle.base import node_of
from pyweb_tensor.handle.tensor import Tensor, wrap
from pyweb_tensor.linalg.checks import square_matrices


def adjoint(x: Tensor) -> Tensor:
    return wrap(conjugate(node_of(x.mT)))


def hermitian_from(name: str, a: Any, triangle: str) -> Tensor:
    """The Hermitian matrices that one triangle stands for."""
    x = wrap(square_matrices(name, a))
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"{name}: got UPLO={triangle!r}; use 'L' or 'U'")
    lower = adjoint(x) if triangle in "Uu" else x
    size = x.shape[-1]
    whole = where(
        ranges.lower_triangle(size, size, 0, None), node_of(lower), node_of(adjoint(lower))
    )
    if x.dtype.kind == "c":
        whole = where(ranges.eye(size, size, 0, bool_, None), real(whole), whole)
    return wrap(whole)
