"""Layers and losses, with PyTorch's names, arguments, defaults and `state_dict` keys."""

import typing as _typing

from pyweb_tensor.nn import functional as functional, init as init, utils as utils
from pyweb_tensor.nn._containers import *
from pyweb_tensor.nn._layers import *
from pyweb_tensor.nn._module import *
from pyweb_tensor.nn._recurrent import *
from pyweb_tensor.nn._transformer import *
from pyweb_tensor.nn._wrappers import *

if not _typing.TYPE_CHECKING:  # Type checkers cannot follow it.
    __all__ = [name for name in dir() if name[0].isalpha()]
