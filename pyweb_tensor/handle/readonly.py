"""Views that refuse writes."""

from typing import NoReturn

from pyweb_tensor.core.node import Node
from pyweb_tensor.core.view import View
from pyweb_tensor.handle.base import StandIn, base_of, node_of
from pyweb_tensor.handle.tensor import Tensor


class ReadOnly(StandIn):
    """Stands in for an owner, so that views of a read-only view are read-only as well."""

    __slots__ = ()

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return node_of(self.owner)

    def written(self, view: View, values: Node) -> NoReturn:
        raise ValueError(
            "assignment destination is read-only, since its elements repeat; write to a .copy()"
        )


def read_only(x: Tensor, view: View) -> Tensor:
    """A view of the owner of `x` that sees later writes, but takes none."""
    result, owner = x._viewed(view), base_of(x)
    result._base = owner if isinstance(owner, ReadOnly) else ReadOnly(owner)
    return result
