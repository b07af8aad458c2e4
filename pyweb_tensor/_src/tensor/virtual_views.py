"""Read-only views, and views at an index that only the device knows."""

from typing import Any, TypeVar

from pyweb_tensor._src.graph.functions.gather import gather
from pyweb_tensor._src.graph.functions.scatter import scatter
from pyweb_tensor._src.graph.functions.views import update
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.symbolic import SymbolicScalar
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.tensor import advanced_indexing
from pyweb_tensor._src.tensor.handle import (
    Handle,
    ReadOnly,
    VirtualOwner,
    base_of,
    layout_of,
    node,
    node_of,
)

# A `Tensor`, which cannot be named here, since its indexing calls this module.
T = TypeVar("T", bound=Any)


def read_only(x: T, view: View) -> T:
    """A view of the owner of `x` that sees later writes, but takes none."""
    result: T = x._viewed(view)
    owner = base_of(x)
    result._base = owner if isinstance(owner, ReadOnly) else ReadOnly(owner)
    return result


class Picked(VirtualOwner):
    """A base that reads and writes its owner's elements at some distinct positions."""

    __slots__ = ("_places",)

    def __init__(self, owner: Handle, places: Handle) -> None:
        super().__init__(owner)
        self._places = places

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return gather(node_of(self.owner), node_of(self._places))

    def written(self, view: View, values: Node) -> Node:
        new = update(self._node, view, values)
        return scatter(node_of(self.owner), node_of(self._places), new, True)


def picked(x: T, items: tuple[Any, ...]) -> T:
    """`x[items]` as a view, with no read. Each item is a basic index or a 0-d integer tensor."""
    items = tuple(
        node(item) if isinstance(item, (Handle, SymbolicScalar)) else item for item in items
    )
    places = advanced_indexing.positions(advanced_indexing.select(layout_of(x), items))
    result: T = x._viewed(dense(places.shape))
    result._base = Picked(base_of(x), x._wrap(places))
    return result
