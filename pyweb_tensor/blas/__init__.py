"""Reference BLAS for real numbers, in place on tensors or on NumPy arrays.

Matrices are column-major, as in Fortran. The `s` forms take float32, and the `d` forms float64.
"""

from pyweb_tensor.blas import matrices, matrix_vector, rotations, vectors
from pyweb_tensor.blas.operands import form

__all__ = [
    "dasum", "daxpy", "dcopy", "ddot", "dgemm", "dgemm_strided_batched", "dgemv", "dger", "dnrm2",
    "drot", "drotg", "drotm", "drotmg", "dscal", "dswap", "dsymm", "dsymv", "dsyrk", "dtrmm",
    "dtrmv", "dtrsm", "dtrsv", "idamax", "isamax", "sasum", "saxpy", "scopy", "sdot", "sgemm",
    "sgemm_strided_batched", "sgemv", "sger", "snrm2", "srot", "srotg", "srotm", "srotmg", "sscal",
    "sswap", "ssymm", "ssymv", "ssyrk", "strmm", "strmv", "strsm", "strsv",
]  # fmt: skip

sswap = form("s", vectors.swap)
dswap = form("d", vectors.swap)
sscal = form("s", vectors.scal)
dscal = form("d", vectors.scal)
scopy = form("s", vectors.copy)
dcopy = form("d", vectors.copy)
saxpy = form("s", vectors.axpy)
daxpy = form("d", vectors.axpy)
sdot = form("s", vectors.dot)
ddot = form("d", vectors.dot)
snrm2 = form("s", vectors.nrm2)
dnrm2 = form("d", vectors.nrm2)
sasum = form("s", vectors.asum)
dasum = form("d", vectors.asum)
isamax = form("s", vectors.iamax)
idamax = form("d", vectors.iamax)
srot = form("s", vectors.rot)
drot = form("d", vectors.rot)
srotm = form("s", vectors.rotm)
drotm = form("d", vectors.rotm)

srotg = form("s", rotations.rotg)
drotg = form("d", rotations.rotg)
srotmg = form("s", rotations.rotmg)
drotmg = form("d", rotations.rotmg)

sgemv = form("s", matrix_vector.gemv)
dgemv = form("d", matrix_vector.gemv)
sger = form("s", matrix_vector.ger)
dger = form("d", matrix_vector.ger)
ssymv = form("s", matrix_vector.symv)
dsymv = form("d", matrix_vector.symv)
strmv = form("s", matrix_vector.trmv)
dtrmv = form("d", matrix_vector.trmv)
strsv = form("s", matrix_vector.trsv)
dtrsv = form("d", matrix_vector.trsv)

sgemm = form("s", matrices.gemm)
dgemm = form("d", matrices.gemm)
sgemm_strided_batched = form("s", matrices.gemm_strided_batched)
dgemm_strided_batched = form("d", matrices.gemm_strided_batched)
ssymm = form("s", matrices.symm)
dsymm = form("d", matrices.symm)
ssyrk = form("s", matrices.syrk)
dsyrk = form("d", matrices.syrk)
strmm = form("s", matrices.trmm)
dtrmm = form("d", matrices.trmm)
strsm = form("s", matrices.trsm)
dtrsm = form("d", matrices.trsm)
