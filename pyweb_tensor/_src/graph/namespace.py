"""The one way up through the layers: methods and protocols that stand for public functions."""

import sys
from types import FunctionType
from typing import Any


def namespace() -> Any:
    """The `pyweb_tensor` module."""
    return sys.modules["pyweb_tensor"]


def is_our_function(x: Any) -> bool:
    """Whether its code is this package's. `functools.wraps` changes a function's `__module__`."""
    return type(x) is FunctionType and x.__globals__.get("__name__", "").startswith("pyweb_tensor.")
