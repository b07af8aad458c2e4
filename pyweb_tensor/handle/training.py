"""A tensor's part in autograd."""

import weakref
from typing import Any, Self

from pyweb_tensor.core.errors import DTypeError, GradientError, ShapeError
from pyweb_tensor.core.modes import modes, open_recordings
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.view import Detached
from pyweb_tensor.engine.backlog import backlog
from pyweb_tensor.graph.views import copy, untracked
from pyweb_tensor.handle.base import is_detached, layout_of, node_of, owner_of, tape_of
from pyweb_tensor.handle.methods import Methods


class Training(Methods):
    __slots__ = ("_grad",)

    _grad: Any

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow through this tensor."""
        if self._base is None and not open_recordings:
            return self._node.tape is not None
        return tape_of(self) is not None and not is_detached(self)

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.requires_grad_(value)

    @property
    def is_leaf(self) -> bool:
        """Whether it is not the tracked result of an op. Only leaves get a `grad`."""
        if not self.requires_grad:
            return True
        entry = tape_of(self) if self._base is None else None
        return entry is not None and entry.is_leaf and entry.owner() is self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Start or stop tracking gradients. A view that starts gets elements of its own."""
        from pyweb_tensor.autograd.tape import as_leaf  # Late, to keep the package's import quick.

        if bool(requires_grad) == self.requires_grad:
            return self
        if not self.is_leaf:
            raise GradientError("requires_grad_: this is the result of an op; use .detach()")
        if requires_grad and self.dtype.kind not in "fc":
            raise DTypeError(
                f"requires_grad: {self.dtype} has no gradients; convert with .astype(pw.float32)"
            )
        value = node_of(self)
        self._own(as_leaf(value, self) if requires_grad else untracked(value))
        self._is_array = True
        del value
        backlog.publish()
        return self

    @property
    def grad(self) -> Self | None:
        """The sum of the gradients that `backward` has left here since this was set to `None`."""
        if open_recordings and modes.recording:
            grad: Self | None = modes.recording.grad_of(self)
            return grad
        return getattr(self, "_grad", None)

    @grad.setter
    def grad(self, value: Self | None) -> None:
        if value is not None:
            if not isinstance(value, Training) or value.dtype is not self.dtype:
                found = getattr(value, "dtype", type(value).__name__)
                raise DTypeError(f"grad: has to be None or a tensor of {self.dtype}, got {found}")
            if value.shape != self.shape:
                raise ShapeError(f"grad: has to have shape {self.shape}, got {value.shape}")
            value = value if value._base is None else value.copy()
            value._is_array = True
        if open_recordings and modes.recording:
            modes.recording.set_grad(self, value)
        else:
            self._grad = value

    def detach(self) -> Self:
        """The same values, through which no gradient flows.

        Of a leaf it is a view, so a write to it reaches the leaf. Of any other it is a snapshot.
        """
        entry = tape_of(self)
        if (entry is None and not self._is_scalar) or (entry is not None and entry.is_leaf):
            return self._viewed(Detached(*layout_of(self)))
        return self._wrap(copy(untracked(node_of(self))))

    def retain_grad(self) -> None:
        """Have `backward` fill in `grad`, though this is no leaf. A view gets its own elements."""
        from pyweb_tensor.autograd.tape import watched

        if not self.requires_grad:
            raise GradientError("retain_grad: this tensor does not require a gradient")
        if self.is_leaf:
            return
        value = node_of(self)
        if self._base is not None or value.tape.owner:
            value = watched(value)
        value.tape.owner = weakref.ref(self)
        self._own(value)

    def _own(self, value: Node) -> None:
        """Become the owner of another node."""
        if self._base is None:
            owner_of(self)._node = value
            return
        if modes.recording:
            modes.recording.note_made(self)
        self._node, self._base = value, None

    def backward(
        self, gradient: Any = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Add this tensor's gradient by each leaf to that leaf's `grad`, and start the work.

        Args:
            gradient: The gradient of this tensor itself. Needed unless it has one element.
            retain_graph: Keep the saved values, so that `backward` can run again.
            create_graph: Track the gradients too, for higher orders.
        """
        from pyweb_tensor.handle.differentiation import backward

        backward([self], [gradient], retain_graph, create_graph)
