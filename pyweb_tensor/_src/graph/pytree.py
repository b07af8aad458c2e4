"""Nested dicts, lists and tuples."""

from collections.abc import Callable
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same structure, with `function` applied to everything else in it, in order."""
    if isinstance(tree, dict):
        mapped = tree.copy()
        mapped.update({key: map_leaves(function, item) for key, item in tree.items()})
        return mapped
    if isinstance(tree, (list, tuple)):
        items = [map_leaves(function, item) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found
