"""Nested containers, under the names by which libraries register their own."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor._src.graph import pytree
from pyweb_tensor._src.graph.pytree import leaves as tree_leaves
from pyweb_tensor.torch._names import missing

__all__ = ["register_pytree_node", "tree_flatten", "tree_leaves", "tree_map", "tree_unflatten"]

Context: TypeAlias = Any


class MappingKey(NamedTuple):
    key: Any


def register_pytree_node(cls: type, flatten_fn: Any, unflatten_fn: Any, **hints: Any) -> None:
    """Have these functions, `compile` and the transforms look inside a class's instances."""

    def split(tree: Any) -> tuple[Any, Iterable[Any]]:
        items, context = flatten_fn(tree)
        is_list = isinstance(context, list)  # Its setting has to be hashable.
        return (is_list, tuple(context) if is_list else context), items

    def join(setting: Any, items: list[Any]) -> Any:
        is_list, context = setting
        return unflatten_fn(items, [*context] if is_list else context)

    pytree.register(cls, pytree.Container(split, join))


def tree_flatten(tree: Any) -> tuple[list[Any], Any]:
    """The leaves, and what `tree_unflatten` needs to put them together."""
    return tree_leaves(tree), pytree.structure_of(tree, lambda _: None)


def tree_unflatten(leaves: Iterable[Any], treespec: Any) -> Any:
    """The opposite of `tree_flatten`."""
    remaining = iter(leaves)
    return pytree.build(treespec, lambda _: next(remaining))


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any) -> Any:
    """The tree with `func` of each leaf, and of those at its place in the other trees."""
    found, structure = tree_flatten(tree)
    rows = zip(found, *map(tree_leaves, rests), strict=True)
    return tree_unflatten([func(*row) for row in rows], structure)


def _dict_flatten_with_keys(d: dict[Any, Any]) -> tuple[list[Any], Context]:
    return [(MappingKey(key), value) for key, value in d.items()], [*d]


__getattr__ = partial(missing, "torch.utils._pytree")
