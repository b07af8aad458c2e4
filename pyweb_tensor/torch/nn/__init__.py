"""PyTorch's `nn`. `__init__.pyi` lists the names, and each is imported when it is first used."""

from pyweb_tensor.torch._names import list_lazily as _list_lazily

_list_lazily(__name__)
