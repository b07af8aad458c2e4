"""What this layer does alike with names: of missing members, and of keywords."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn


def missing(owner: str, name: str) -> NoReturn:
    raise AttributeError(
        f"{owner}.{name} is not in pyweb_tensor.torch, which has only the common part of PyTorch"
    )


def numpy_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """Take `axis` for `dim` and `keepdims` for `keepdim`, as PyTorch does."""

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        for old, new in (("axis", "dim"), ("keepdims", "keepdim")):
            if old in options and new not in options:
                options[new] = options.pop(old)
        return function(*args, **options)

    return call


def unpacked(sizes: tuple[Any, ...]) -> Any:
    """Sizes that were given either one by one or in a sequence."""
    return tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], (tuple, list)) else sizes
