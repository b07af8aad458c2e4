"""Tools for modules. `__init__.pyi` lists the names, and each is imported when it is first used."""

import sys as _sys

from pyweb_tensor.torch._names import alias as _alias, list_lazily as _list_lazily

_list_lazily(__name__)
_package = _sys.modules[__name__]

# PyTorch's paths for names that are in the package itself.
for _name in ("clip_grad", "convert_parameters", "fusion", "init", "memory_format", "stateless"):
    globals()[_name] = _alias(_package, _name)
for _name in ("spectral_norm", "weight_norm"):  # As attributes, these are the functions.
    _alias(_package, _name)
