"""What `load(weights_only=False)` adds to its allow-list: the parts of a whole model.

They are classes that the program has imported already, and the functions that a layer may hold.
So a file still brings no code of its own, and has none of a user's modules imported.
"""

import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from importlib import import_module
from pathlib import PurePath
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor._src.io.pickles import RefusedError
from pyweb_tensor.nn import Module, functional
from pyweb_tensor.optim import Optimizer
from pyweb_tensor.optim.lr_scheduler import LRScheduler

_BASES = (Module, Optimizer, LRScheduler, torch.Tensor, Enum, PurePath)
# The classes of these packages, such as the tables of an optimizer, only hold and compute.
_PACKAGES = ("pyweb_tensor.nn", "pyweb_tensor.optim", "pyweb_tensor.torch.nn")
_FUNCTIONS = "torch._C._VariableFunctionsClass"  # PyTorch pickles `torch.relu` as its attribute.


def model_parts(paths: Iterable[str]) -> dict[str, Any]:
    """Those of a pickle's globals that may be used."""
    parts = {path: x for path in paths if _is_part(x := existing(path))}
    return parts | {_FUNCTIONS: _FUNCTIONS, "builtins.getattr": _torch_function}


def _is_part(x: Any) -> bool:
    if not isinstance(x, type):
        name = getattr(x, "__name__", "")
        return name in dir(functional) and any(
            x is getattr(namespace, name, None) for namespace in (functional, torch)
        )
    if issubclass(x, _BASES) or x.__module__.startswith(_PACKAGES):
        return True
    is_record = is_dataclass(x) or (issubclass(x, tuple) and hasattr(x, "_fields"))
    return is_record and not hasattr(x, "__post_init__")


def _torch_function(holder: Any, name: str) -> Any:
    if holder is not _FUNCTIONS or not _is_part(function := getattr(torch, name, None)):
        raise RefusedError(f"the attribute {name!r:.80}")
    return function


def existing(path: str) -> Any:
    """What a global means, or None. `torch` is this package, where a name may be higher up."""
    module, _, name = path.rpartition(".")
    if module.startswith(("pyweb_tensor.torch", *_PACKAGES)):
        package = module.removeprefix("pyweb_tensor.")
    elif module.partition(".")[0] in ("torch", "torchvision"):
        package = "torch.nn.functional" if module == "torch._C._nn" else module
    else:
        return vars(sys.modules[module]).get(name) if module in sys.modules else None
    while package:
        with suppress(ImportError, AttributeError):
            return getattr(import_module(f"pyweb_tensor.{package}"), name)
        package = package.rpartition(".")[0]
    return None
