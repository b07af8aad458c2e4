"""The layers and losses of `nn` as functions, with PyTorch's names, arguments and defaults."""

import typing as _typing

from pyweb_tensor.nn.functional._activations import *
from pyweb_tensor.nn.functional._layers import *
from pyweb_tensor.nn.functional._losses import *
from pyweb_tensor.nn.functional._pooling import *

if not _typing.TYPE_CHECKING:  # Type checkers cannot follow it.
    __all__ = [name for name in dir() if name[0].isalpha()]
