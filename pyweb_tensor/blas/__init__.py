"""Reference BLAS for real numbers, in place on tensors or on NumPy arrays.

Matrices are column-major, as in Fortran. The `s` forms take float32, and the `d` forms float64.
"""

from pyweb_tensor.blas import _level1, _level2, _level3
from pyweb_tensor.blas._operands import form

__all__ = [
    "dasum", "daxpy", "dcopy", "ddot", "dgemm", "dgemm_strided_batched", "dgemv", "dger", "dnrm2",
    "drot", "drotg", "drotm", "drotmg", "dscal", "dswap", "dsymm", "dsymv", "dsyrk", "dtrmm",
    "dtrmv", "dtrsm", "dtrsv", "idamax", "isamax", "sasum", "saxpy", "scopy", "sdot", "sgemm",
    "sgemm_strided_batched", "sgemv", "sger", "snrm2", "srot", "srotg", "srotm", "srotmg", "sscal",
    "sswap", "ssymm", "ssymv", "ssyrk", "strmm", "strmv", "strsm", "strsv",
]  # fmt: skip

sswap = form("s", _level1.swap)
dswap = form("d", _level1.swap)
sscal = form("s", _level1.scal)
dscal = form("d", _level1.scal)
scopy = form("s", _level1.copy)
dcopy = form("d", _level1.copy)
saxpy = form("s", _level1.axpy)
daxpy = form("d", _level1.axpy)
sdot = form("s", _level1.dot)
ddot = form("d", _level1.dot)
snrm2 = form("s", _level1.nrm2)
dnrm2 = form("d", _level1.nrm2)
sasum = form("s", _level1.asum)
dasum = form("d", _level1.asum)
isamax = form("s", _level1.iamax)
idamax = form("d", _level1.iamax)
srot = form("s", _level1.rot)
drot = form("d", _level1.rot)
srotm = form("s", _level1.rotm)
drotm = form("d", _level1.rotm)

srotg = form("s", _level1.rotg)
drotg = form("d", _level1.rotg)
srotmg = form("s", _level1.rotmg)
drotmg = form("d", _level1.rotmg)

sgemv = form("s", _level2.gemv)
dgemv = form("d", _level2.gemv)
sger = form("s", _level2.ger)
dger = form("d", _level2.ger)
ssymv = form("s", _level2.symv)
dsymv = form("d", _level2.symv)
strmv = form("s", _level2.trmv)
dtrmv = form("d", _level2.trmv)
strsv = form("s", _level2.trsv)
dtrsv = form("d", _level2.trsv)

sgemm = form("s", _level3.gemm)
dgemm = form("d", _level3.gemm)
sgemm_strided_batched = form("s", _level3.gemm_strided_batched)
dgemm_strided_batched = form("d", _level3.gemm_strided_batched)
ssymm = form("s", _level3.symm)
dsymm = form("d", _level3.symm)
ssyrk = form("s", _level3.syrk)
dsyrk = form("d", _level3.syrk)
strmm = form("s", _level3.trmm)
dtrmm = form("d", _level3.trmm)
strsm = form("s", _level3.trsm)
dtrsm = form("d", _level3.trsm)
