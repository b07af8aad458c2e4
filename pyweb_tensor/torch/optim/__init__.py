"""The same as `pw.optim`."""

from functools import partial as _partial

from pyweb_tensor.optim import *
from pyweb_tensor.optim import __all__ as __all__
from pyweb_tensor.torch._names import missing as _missing

__getattr__ = _partial(_missing, "torch.optim")
