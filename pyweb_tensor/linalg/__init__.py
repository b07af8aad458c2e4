"""Linear algebra on stacks of matrices, as in `numpy.linalg` and the Array API standard."""

from pyweb_tensor import matmul, matrix_transpose, tensordot, vecdot
from pyweb_tensor.linalg.checks import LinAlgError, deferred_errors
from pyweb_tensor.linalg.determinants import det, slogdet
from pyweb_tensor.linalg.eigen import eig, eigh, eigvals, eigvalsh
from pyweb_tensor.linalg.equations import cholesky, inv, matrix_power, solve, tensorinv, tensorsolve
from pyweb_tensor.linalg.norms import cond, matrix_norm, norm, vector_norm
from pyweb_tensor.linalg.orthogonal import qr
from pyweb_tensor.linalg.products import cross, diagonal, multi_dot, outer, trace
from pyweb_tensor.linalg.singular import lstsq, matrix_rank, pinv, svd, svdvals

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "deferred_errors",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]
