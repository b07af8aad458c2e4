"""`numpy.linalg`, on the device, in NumPy's precision and with the signs of NumPy's vectors."""

import typing as _typing

import pyweb_tensor.linalg as _ours
from pyweb_tensor.numpy._factorizations import FACTORIZATIONS as _FACTORIZATIONS
from pyweb_tensor.numpy._names import mirror as _mirror

if _typing.TYPE_CHECKING:
    from numpy.linalg import *  # noqa: F403

_mirror(globals(), _ours, _FACTORIZATIONS)
