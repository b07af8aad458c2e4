"""`numpy.lib.stride_tricks`, on the device."""

import typing as _typing

import pyweb_tensor.lib.stride_tricks as _ours
from pyweb_tensor.numpy._names import mirror as _mirror

if _typing.TYPE_CHECKING:
    from numpy.lib.stride_tricks import *  # noqa: F403

_mirror(globals(), _ours, {})
