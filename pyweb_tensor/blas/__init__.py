"""Reference BLAS for real numbers, in place on tensors or on NumPy arrays.

Matrices are column-major, as in Fortran. The `s` forms take float32, and the `d` forms float64.
"""

from pyweb_tensor.blas import _level1 as level1, _level2 as level2, _level3 as level3
from pyweb_tensor.blas._operands import form

__all__ = [
    "dasum", "daxpy", "dcopy", "ddot", "dgemm", "dgemm_strided_batched", "dgemv", "dger", "dnrm2",
    "drot", "drotg", "drotm", "drotmg", "dscal", "dswap", "dsymm", "dsymv", "dsyrk", "dtrmm",
    "dtrmv", "dtrsm", "dtrsv", "idamax", "isamax", "sasum", "saxpy", "scopy", "sdot", "sgemm",
    "sgemm_strided_batched", "sgemv", "sger", "snrm2", "srot", "srotg", "srotm", "srotmg", "sscal",
    "sswap", "ssymm", "ssymv", "ssyrk", "strmm", "strmv", "strsm", "strsv",
]  # fmt: skip

sswap = form("s", level1.swap)
dswap = form("d", level1.swap)
sscal = form("s", level1.scal)
dscal = form("d", level1.scal)
scopy = form("s", level1.copy)
dcopy = form("d", level1.copy)
saxpy = form("s", level1.axpy)
daxpy = form("d", level1.axpy)
sdot = form("s", level1.dot)
ddot = form("d", level1.dot)
snrm2 = form("s", level1.nrm2)
dnrm2 = form("d", level1.nrm2)
sasum = form("s", level1.asum)
dasum = form("d", level1.asum)
isamax = form("s", level1.iamax)
idamax = form("d", level1.iamax)
srot = form("s", level1.rot)
drot = form("d", level1.rot)
srotm = form("s", level1.rotm)
drotm = form("d", level1.rotm)

srotg = form("s", level1.rotg)
drotg = form("d", level1.rotg)
srotmg = form("s", level1.rotmg)
drotmg = form("d", level1.rotmg)

sgemv = form("s", level2.gemv)
dgemv = form("d", level2.gemv)
sger = form("s", level2.ger)
dger = form("d", level2.ger)
ssymv = form("s", level2.symv)
dsymv = form("d", level2.symv)
strmv = form("s", level2.trmv)
dtrmv = form("d", level2.trmv)
strsv = form("s", level2.trsv)
dtrsv = form("d", level2.trsv)

sgemm = form("s", level3.gemm)
dgemm = form("d", level3.gemm)
sgemm_strided_batched = form("s", level3.gemm_strided_batched)
dgemm_strided_batched = form("d", level3.gemm_strided_batched)
ssymm = form("s", level3.symm)
dsymm = form("d", level3.symm)
ssyrk = form("s", level3.syrk)
dsyrk = form("d", level3.syrk)
strmm = form("s", level3.trmm)
dtrmm = form("d", level3.trmm)
strsm = form("s", level3.trsm)
dtrsm = form("d", level3.trsm)
