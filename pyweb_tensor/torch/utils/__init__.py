"""Holds `torch.utils.data`."""

from functools import partial

from pyweb_tensor.nn._hooks import RemovableHandle
from pyweb_tensor.torch._names import missing, submodule
from pyweb_tensor.torch.utils import checkpoint, data

__all__ = ["checkpoint", "data", "hooks"]

hooks = submodule(__name__, "hooks", RemovableHandle=RemovableHandle)


__getattr__ = partial(missing, "torch.utils")
