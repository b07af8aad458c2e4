"""Pytrees of tensors as flat lists of nodes, and back. As in JAX, None is a tree with no leaves."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.views import copy
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.pytree import Structure, build, leaves, structure_of
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor


class Leaf(NamedTuple):
    """How to make a tensor like the one that was here."""

    kind: type[Tensor]
    is_array: bool

    def of(self, value: Node) -> Tensor:
        tensor = self.kind._wrap(copy(value))
        if self.is_array:
            tensor._is_array = True
        return tensor


class Tree:
    """The structure of a pytree of tensors, without their values."""

    def __init__(self, example: Any) -> None:
        self.structure = structure_of(example, _describe)

    def build(self, nodes: Sequence[Node]) -> Any:
        """A tree like the example, of new tensors."""
        return self.filled(nodes, Leaf.of)

    def filled(self, items: Sequence[Any], make: Callable[[Leaf, Any], Any]) -> Any:
        """A tree like the example, with `make(leaf, item)` for each leaf."""
        remaining = iter(items)
        return build(self.structure, lambda leaf: leaf and make(leaf, next(remaining)))

    def paths(self) -> list[str]:
        """How to index the tree for each leaf, such as `[0]['w']`."""
        return [*_paths(self.structure, "")]

    def matched(self, what: str, tree: Any) -> list[Any]:
        """The leaves of another tree of this structure, whose dicts may be in another order."""
        found = []
        for path, own, other in _paired(what, self.structure, structure_of(tree, _same), ""):
            if own[0] or other[0] or (own[1] is None) != (other[1] is None):
                raise _mismatch(what, path, own, other)
            if own[1] is not None:
                found.append(other[1])
        return found

    def spread(self, what: str, prefix: Any) -> list[Any]:
        """For each leaf, the leaf of `prefix` that stands for the subtree that it is in."""
        found = []
        for path, own, other in _paired(what, self.structure, structure_of(prefix, _same), ""):
            if other[0]:
                raise _mismatch(what, path, own, other)
            found += [other[1] for _ in _paths(own, "")]
        return found


def flatten(what: str, tree: Any) -> tuple[list[Node], Tree]:
    """The values of a tree of tensors, arrays and numbers, and its structure."""
    structure = Tree(tree)
    return [value_of(what, x) for x in leaves(tree) if x is not None], structure


def value_of(what: str, x: Any) -> Node:
    if not (isinstance(x, (Tensor, int, float, complex)) or hasattr(x, "__array__")):
        raise TypeError(
            f"{what} has a {type(x).__name__} in it; use tensors, arrays and numbers, or dicts, "
            "lists and tuples of them"
        )
    return node(x)


def check_like(what: str, found: Node, expected: Node) -> None:
    if found.shape != expected.shape:
        raise ShapeError(f"{what} has shape {found.shape}, but has to have {expected.shape}")
    if found.dtype is not expected.dtype:
        raise DTypeError(
            f"{what} is {found.dtype}, but has to be {expected.dtype}; convert it with .astype()"
        )


def common_size(what: str, sizes: dict[str, int]) -> int:
    """The one size that all these have, by name."""
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{size} for {path}" for path, size in sizes.items())
        raise ShapeError(f"{what} {listed}")
    return next(iter(sizes.values()))


def _same(x: Any) -> Any:
    return x


def _describe(x: Any) -> Leaf | None:
    if isinstance(x, Tensor):
        is_array = not (x.shape or x._is_scalar)  # First: it gives a masked tensor its own class.
        return Leaf(type(x), is_array)
    return None if x is None else Leaf(Tensor, False)


def _children(structure: Structure) -> dict[Any, Structure]:
    """By key, or by position."""
    _, setting, *children = structure
    keys = setting[1] if _is_dict(structure) else range(len(children))
    return dict(zip(keys, children, strict=True))


def _is_dict(structure: Structure) -> bool:
    return isinstance(structure[1], tuple)


def _paths(structure: Structure, path: str) -> Iterator[str]:
    if structure[0]:
        for key, child in _children(structure).items():
            yield from _paths(child, f"{path}[{key!r}]")
    elif structure[1] is not None:
        yield path


def _paired(
    what: str, own: Structure, other: Structure, path: str
) -> Iterator[tuple[str, Structure, Structure]]:
    """The parts of two trees at each place where one of them has a leaf."""
    if not (own[0] and other[0]):
        yield path, own, other
        return
    ours, theirs = _children(own), _children(other)
    if ours.keys() != theirs.keys() or _is_dict(own) != _is_dict(other):
        raise _mismatch(what, path, own, other)
    for key, child in ours.items():
        yield from _paired(what, child, theirs[key], f"{path}[{key!r}]")


def _mismatch(what: str, path: str, own: Structure, other: Structure) -> TypeError:
    return TypeError(f"{what}{path} is {_named(other)}, but has to match {_named(own)}")


def _named(structure: Structure) -> str:
    if not structure[0]:
        return "None" if structure[1] is None else "a single value"
    if _is_dict(structure):
        return f"a dict with the keys {[*_children(structure)]}"
    return f"a {structure[1].__name__} of {len(structure) - 2}"
