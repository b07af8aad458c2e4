"""A small torchvision. After `pyweb_tensor.torch.install()`, `import torchvision` gives it."""

from pyweb_tensor.torch._installing import VERSIONS as _VERSIONS
from pyweb_tensor.torch._names import list_lazily as _list_lazily

__version__ = _VERSIONS["torchvision"]
_list_lazily(__name__)
