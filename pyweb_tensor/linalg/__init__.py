"""Linear algebra on stacks of matrices, as in `numpy.linalg` and the Array API standard."""

import typing as _typing

from pyweb_tensor import (
    matmul as matmul,
    matrix_transpose as matrix_transpose,
    tensordot as tensordot,
    vecdot as vecdot,
)
from pyweb_tensor.linalg._decompositions import (
    eig as eig,
    eigh as eigh,
    eigvals as eigvals,
    eigvalsh as eigvalsh,
    lstsq as lstsq,
    matrix_rank as matrix_rank,
    pinv as pinv,
    qr as qr,
    svd as svd,
    svdvals as svdvals,
)
from pyweb_tensor.linalg._equations import (
    cholesky as cholesky,
    det as det,
    inv as inv,
    matrix_power as matrix_power,
    slogdet as slogdet,
    solve as solve,
    tensorinv as tensorinv,
    tensorsolve as tensorsolve,
)
from pyweb_tensor.linalg._norms import (
    cond as cond,
    cross as cross,
    diagonal as diagonal,
    matrix_norm as matrix_norm,
    multi_dot as multi_dot,
    norm as norm,
    outer as outer,
    trace as trace,
    vector_norm as vector_norm,
)
from pyweb_tensor.linalg._operands import (
    LinAlgError as LinAlgError,
    deferred_errors as deferred_errors,
)

if not _typing.TYPE_CHECKING:  # Type checkers cannot follow it.
    __all__ = [name for name in dir() if name[0].isalpha()]
