"""`numpy.lib`, on the device."""

import typing as _typing

import pyweb_tensor.lib as _ours
from pyweb_tensor.numpy._names import mirror as _mirror

if _typing.TYPE_CHECKING:
    from numpy.lib import *

_mirror(globals(), _ours, {})
