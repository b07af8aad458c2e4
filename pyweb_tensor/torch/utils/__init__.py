"""Holds `torch.utils.data`."""

from functools import partial

from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.utils import checkpoint, data

__all__ = ["checkpoint", "data"]


__getattr__ = partial(missing, "torch.utils")
