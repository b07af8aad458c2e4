"""PyTorch on this library's engine. After `install()`, `import torch` gives this package.

`__init__.pyi` lists the names, and each is imported when it is first used. A name that is not here
raises `AttributeError`.
"""

from pyweb_tensor.torch._names import list_lazily as _list_lazily

_list_lazily(__name__)

# Ops make their results in its class, which is built on them, so it has to be there first.
import pyweb_tensor.torch._tensors  # noqa: E402, F401
