"""The layers, under PyTorch's module paths. Those that `pw.nn` has derive from its classes."""

import sys as _sys

from pyweb_tensor.torch._names import alias as _alias, list_lazily as _list_lazily
from pyweb_tensor.torch.nn.modules import utils as utils

_list_lazily(__name__)
_package = _sys.modules[__name__]
__all__ = [_name for _name in dir(_package) if _name[0].isupper()]

# These hold too few layers for a file each.
for _name in ("channelshuffle", "distance", "flatten", "fold", "pixelshuffle", "upsampling"):
    globals()[_name] = _alias(_package, _name)
