"""What programs ask before they choose a device. The GPU here is always called `"cuda"`."""

from functools import partial
from types import SimpleNamespace

from pyweb_tensor.torch._names import missing

__all__ = ["mps"]

mps = SimpleNamespace(is_available=lambda: False, is_built=lambda: False)


__getattr__ = partial(missing, "torch.backends")
