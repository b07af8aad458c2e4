"""The same as `pw.optim.lr_scheduler`."""

from functools import partial as _partial

from pyweb_tensor.optim.lr_scheduler import *  # noqa: F403
from pyweb_tensor.optim.lr_scheduler import __all__ as __all__, _LRScheduler as _LRScheduler
from pyweb_tensor.torch._names import missing as _missing

__getattr__ = _partial(_missing, "torch.optim.lr_scheduler")
