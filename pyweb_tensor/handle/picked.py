"""Views at an index that only the device knows."""

from typing import Any, TypeVar

from pyweb_tensor.core.live import Live
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.view import View, dense
from pyweb_tensor.graph.gather import gather
from pyweb_tensor.graph.scatter import scatter
from pyweb_tensor.graph.views import update
from pyweb_tensor.handle import selections
from pyweb_tensor.handle.base import Handle, StandIn, base_of, layout_of, node, node_of
from pyweb_tensor.handle.tensor import Tensor, wrap

T = TypeVar("T", bound=Tensor)


class Picked(StandIn):
    """Stands in for an owner, and reads and writes its elements at some distinct positions."""

    __slots__ = ("_places",)

    def __init__(self, owner: Handle, places: Node) -> None:
        super().__init__(owner)
        self._places = wrap(places)

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return gather(node_of(self.owner), node_of(self._places))

    def written(self, view: View, values: Node) -> Node:
        new = update(self._node, view, values)
        return scatter(node_of(self.owner), node_of(self._places), new, True)


def picked(x: T, items: tuple[Any, ...]) -> T:
    """`x[items]` as a view, with no read. Each item is a basic index or a 0-d integer tensor."""
    items = tuple(node(item) if isinstance(item, (Handle, Live)) else item for item in items)
    places = selections.positions(selections.select(layout_of(x), items))
    result = x._viewed(dense(places.shape))
    result._base = Picked(base_of(x), places)
    return result
