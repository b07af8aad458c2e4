"""The one way up through the layers: methods and protocols that stand for public functions."""

import sys
from typing import Any


def namespace() -> Any:
    """The `pyweb_tensor` module."""
    return sys.modules["pyweb_tensor"]
