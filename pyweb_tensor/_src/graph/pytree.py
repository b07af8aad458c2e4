"""Pytrees: nested containers, such as dicts, lists and tuples. All else in them is a leaf."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

# A tree as nested tuples: (container, setting, *children), or (None, what stands for a leaf).
Structure: TypeAlias = tuple[Any, ...]


class Container(NamedTuple):
    """How to take one type of container apart, and to put another like it together."""

    split: Callable[[Any], tuple[Any, Iterable[Any]]]  # Gives a hashable setting, and the items.
    join: Callable[[Any, list[Any]], Any]  # Takes those.


def _join_sequence(kind: Any, items: list[Any]) -> Any:
    return getattr(kind, "_make", kind)(items)


def _split_dict(tree: dict[Any, Any]) -> tuple[Any, Iterable[Any]]:
    return (type(tree), tuple(tree)), tree.values()


def _join_dict(setting: Any, items: list[Any]) -> Any:
    kind, keys = setting
    plain = dict(zip(keys, items, strict=True))
    if kind is not dict:
        with suppress(TypeError):  # A subclass whose constructor takes no dict is lost.
            if (made := kind(plain)).keys() == plain.keys():
                return made
    return plain


def _split_defaultdict(tree: defaultdict[Any, Any]) -> tuple[Any, Iterable[Any]]:
    return (tree.default_factory, tuple(tree)), tree.values()


def _join_defaultdict(setting: Any, items: list[Any]) -> Any:
    factory, keys = setting
    return defaultdict(factory, zip(keys, items, strict=True))


_SEQUENCE = Container(lambda tree: (type(tree), tree), _join_sequence)
# Each entry serves the subclasses of its type too.
REGISTRY: dict[type, Container] = {
    tuple: _SEQUENCE,
    list: _SEQUENCE,
    dict: Container(_split_dict, _join_dict),
    defaultdict: Container(_split_defaultdict, _join_defaultdict),
}


def _look_up(kind: Any) -> Container | None:
    return next((REGISTRY[base] for base in kind.__mro__ if base in REGISTRY), None)


_container_of: Any = lru_cache(maxsize=256)(_look_up)


def register(kind: type, container: Container) -> None:
    REGISTRY[kind] = container
    _container_of.cache_clear()


def leaves(tree: Any) -> list[Any]:
    found = []
    container = _container_of(type(tree))
    for item in container.split(tree)[1] if container else (tree,):
        if _container_of(type(item)):
            found += leaves(item)
        else:
            found.append(item)
    return found


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same structure, with `function` applied to each leaf, in order."""
    container = _container_of(type(tree))
    if container is None:
        return function(tree)
    setting, items = container.split(tree)
    return container.join(setting, [map_leaves(function, item) for item in items])


def structure_of(tree: Any, describe: Callable[[Any], Any]) -> Structure:
    """The tree with a description for each leaf. It is hashable if those are."""
    container = _container_of(type(tree))
    if container is None:
        return None, describe(tree)
    setting, items = container.split(tree)
    return container, setting, *[structure_of(item, describe) for item in items]


def build(structure: Structure, make: Callable[[Any], Any]) -> Any:
    """A tree of this structure, with a leaf made from each description, in order."""
    container, setting, *children = structure
    if container is None:
        return make(setting)
    return container.join(setting, [build(child, make) for child in children])
