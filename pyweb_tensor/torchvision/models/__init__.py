"""ResNets."""

from pyweb_tensor.torch._names import list_lazily as _list_lazily

_list_lazily(__name__)
