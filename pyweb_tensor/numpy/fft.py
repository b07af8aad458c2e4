"""`numpy.fft`, on the device."""

import typing as _typing

import pyweb_tensor.fft as _ours
from pyweb_tensor.numpy._names import mirror as _mirror

if _typing.TYPE_CHECKING:
    from numpy.fft import *  # noqa: F403

_mirror(globals(), _ours, {})
