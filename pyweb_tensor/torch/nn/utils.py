"""The same as `pw.nn.utils`."""

from functools import partial as _partial

from pyweb_tensor.nn.utils import *  # noqa: F403
from pyweb_tensor.nn.utils import __all__ as __all__
from pyweb_tensor.torch._names import missing as _missing

__getattr__ = _partial(_missing, "torch.nn.utils")
