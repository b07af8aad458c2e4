"""Views of the real and the imaginary parts of complex tensors."""

from pyweb_tensor.core.dtypes import real_dtype
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.view import View
from pyweb_tensor.graph.elementwise import binary, cast, imag, real
from pyweb_tensor.graph.views import assignable, update, view_of
from pyweb_tensor.handle.base import Handle, StandIn, node_of
from pyweb_tensor.ops.elementwise import COMPLEX


class Part(StandIn):
    """Stands in for a complex owner, and reads and writes one part of its elements."""

    __slots__ = ("is_real",)

    def __init__(self, owner: Handle, is_real: bool) -> None:
        super().__init__(owner)
        self.is_real = is_real

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return (real if self.is_real else imag)(node_of(self.owner))

    def written(self, view: View, values: Node) -> Node:
        whole = node_of(self.owner)
        old = view_of(whole, view)
        new = cast(assignable(values, view.shape), real_dtype(whole.dtype))
        parts = (new, imag(old)) if self.is_real else (real(old), new)
        return update(whole, view, binary(COMPLEX, *parts))
