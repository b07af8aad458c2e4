"""The same as `pw.nn.init`."""

from functools import partial as _partial

from pyweb_tensor.nn.init import *  # noqa: F403
from pyweb_tensor.nn.init import __all__ as __all__
from pyweb_tensor.torch._names import missing as _missing

__getattr__ = _partial(_missing, "torch.nn.init")
