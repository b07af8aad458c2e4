"""`pw.optim` under PyTorch's module paths, and `swa_utils`."""

from pyweb_tensor.torch._names import list_lazily as _list_lazily
from pyweb_tensor.torch.optim import _paths as _paths

_list_lazily(__name__)
