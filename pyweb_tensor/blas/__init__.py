"""Reference BLAS for real numbers, in place on tensors or on NumPy arrays.

Matrices are column-major, as in Fortran. The `s` routines take float32, and the `d` ones float64.
"""

import typing as _typing

from pyweb_tensor.blas import _routines
from pyweb_tensor.blas._operands import in_precision as _in_precision

sswap = _in_precision("s", _routines.swap)
dswap = _in_precision("d", _routines.swap)
sscal = _in_precision("s", _routines.scal)
dscal = _in_precision("d", _routines.scal)
scopy = _in_precision("s", _routines.copy)
dcopy = _in_precision("d", _routines.copy)
saxpy = _in_precision("s", _routines.axpy)
daxpy = _in_precision("d", _routines.axpy)
sdot = _in_precision("s", _routines.dot)
ddot = _in_precision("d", _routines.dot)
snrm2 = _in_precision("s", _routines.nrm2)
dnrm2 = _in_precision("d", _routines.nrm2)
sasum = _in_precision("s", _routines.asum)
dasum = _in_precision("d", _routines.asum)
isamax = _in_precision("s", _routines.iamax)
idamax = _in_precision("d", _routines.iamax)
srot = _in_precision("s", _routines.rot)
drot = _in_precision("d", _routines.rot)
srotm = _in_precision("s", _routines.rotm)
drotm = _in_precision("d", _routines.rotm)

srotg = _in_precision("s", _routines.rotg)
drotg = _in_precision("d", _routines.rotg)
srotmg = _in_precision("s", _routines.rotmg)
drotmg = _in_precision("d", _routines.rotmg)

sgemv = _in_precision("s", _routines.gemv)
dgemv = _in_precision("d", _routines.gemv)
sger = _in_precision("s", _routines.ger)
dger = _in_precision("d", _routines.ger)
ssymv = _in_precision("s", _routines.symv)
dsymv = _in_precision("d", _routines.symv)
strmv = _in_precision("s", _routines.trmv)
dtrmv = _in_precision("d", _routines.trmv)
strsv = _in_precision("s", _routines.trsv)
dtrsv = _in_precision("d", _routines.trsv)

sgemm = _in_precision("s", _routines.gemm)
dgemm = _in_precision("d", _routines.gemm)
sgemm_strided_batched = _in_precision("s", _routines.gemm_strided_batched)
dgemm_strided_batched = _in_precision("d", _routines.gemm_strided_batched)
ssymm = _in_precision("s", _routines.symm)
dsymm = _in_precision("d", _routines.symm)
ssyrk = _in_precision("s", _routines.syrk)
dsyrk = _in_precision("d", _routines.syrk)
strmm = _in_precision("s", _routines.trmm)
dtrmm = _in_precision("d", _routines.trmm)
strsm = _in_precision("s", _routines.trsm)
dtrsm = _in_precision("d", _routines.trsm)

if not _typing.TYPE_CHECKING:  # Type checkers cannot follow it.
    __all__ = [name for name in dir() if name[0].isalpha()]
