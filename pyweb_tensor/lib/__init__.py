"""What NumPy keeps in `numpy.lib`. A name that is not here gives NumPy's object."""

from typing import Any as _Any

import numpy as _np

from pyweb_tensor.lib import stride_tricks

__all__ = ["stride_tricks"]


def __getattr__(name: str) -> _Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_np.lib, name)
