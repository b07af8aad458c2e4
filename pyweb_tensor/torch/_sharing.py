"""Which tensors share their elements: `detach`, `data`, `set_`, copying and pickling."""

# mypy: disable-error-code="override, assignment"

from copy import deepcopy
from typing import Any, Self
from weakref import ref

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, DType, encode
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.functions.views import (
    copy,
    flattened,
    pad_with_zeros,
    untracked,
    view_of,
)
from pyweb_tensor._src.graph.modes import is_recording, modes, refuse_in_jit, tracking
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.shapes import as_shape
from pyweb_tensor._src.graph.view import Detached, View, dense
from pyweb_tensor._src.tensor.dialects import is_on_cuda
from pyweb_tensor._src.tensor.handle import (
    VirtualOwner,
    base_of,
    exports,
    is_detached,
    layout_of,
    node_of,
    tape_of,
    ties,
)
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor._src.tensor.tying import storage_of, tie, untie
from pyweb_tensor.torch._base import TensorBase, created
from pyweb_tensor.torch._devices import device
from pyweb_tensor.torch._names import unpacked
from pyweb_tensor.torch._storages import TypedStorage, UntypedStorage, address_of


def _views_of(owner: Any) -> list[Any]:
    return [
        x
        for weak in [*getattr(owner, "_views", ())]
        if (x := weak()) is not None and x._base is owner
    ]


class Sharing(TensorBase):
    __slots__ = ()

    def detach(self) -> Any:
        """The same elements, through which no gradient flows."""
        tape_node = tape_of(self)
        if tape_node is None or tape_node.is_leaf or isinstance(self._base, VirtualOwner):
            return self._viewed(Detached(*layout_of(self)))
        # A view would keep its owner alive, and with that the whole tape.
        twin = self._wrap(copy(untracked(node_of(self))))
        tie(twin, base_of(self), layout_of(self))
        return twin

    def detach_(self) -> Self:
        """Stop gradients from flowing through this tensor."""
        if self._base is None:
            self._own(untracked(node_of(self)))
        else:
            self._view = Detached(*self._view)
        return self

    def _track_if_detached(self) -> None:
        """Before a write of tracked values, give what `detach` made its own place on the tape."""
        is_view = is_detached(self) and not isinstance(self._base, VirtualOwner)
        if is_view and modes.tracks_gradients and not is_recording():
            self._own(copy(node_of(self)))

    def _own(self, value: Node) -> None:
        """A view that gets a node of its own stays tied to its owner."""
        base, view = self._base, layout_of(self)
        self._on_cuda = is_on_cuda(self)
        super()._own(value)
        self._via = None
        if base is not None:
            tie(self, base, view)
        for each in ties.get(id(self), ()):
            each.note_same(self)

    @property
    def data(self) -> Any:
        """The same as `detach()`. To await the values, use `numpy_async`."""
        return self.detach()

    @data.setter
    def data(self, value: Any) -> None:
        if not isinstance(value, PlainTensor):
            raise TypeError(f"data: has to be a tensor, got a {type(value).__name__}")
        if base_of(value) is base_of(self) and layout_of(value) == layout_of(self):
            return  # `x.data -= y` has already written.
        if value.requires_grad and id(value) in ties and self.is_set_to(value):
            return  # Likewise, for a `y` that is tracked.
        fits = value.shape == self.shape and value.dtype == self.dtype
        if is_recording() and fits:
            from pyweb_tensor._src.transforms.effects import depends_on

            weak = ref(self)  # A replay could not part it from a view taken before the call.
            depends_on(lambda: not is_recording() and bool(_views_of(weak())))
        elif not fits:
            refuse_in_jit("it gives a tensor another shape or dtype; do that before the call")
            if not self.is_leaf:
                raise RuntimeError("data: only a leaf can get another shape or dtype")
        self._share(value, fits and (is_recording() or not self.is_leaf))

    def _share(self, source: Any, writes: bool = False) -> None:
        """Leave its elements to whatever shares them, and share those of `source` instead."""
        with tracking(False):
            value = copy(untracked(node_of(source)))
        whole, view = base_of(source), layout_of(source)
        if earlier := _views_of(self):
            heir = self._wrap(untracked(old_value := node_of(self)))
            heir._node, heir._views, self._views = old_value, self._views, set()
            whole = heir if whole is self else whole
            for each in earlier:
                each._base = heir
        untie(self)
        if id(self) in exports:
            exports[id(self)].end()
        self._on_cuda = is_on_cuda(source)
        if writes:
            PlainTensor.__setitem__(self._viewed(Detached(*layout_of(self))), ..., source.detach())
            return
        old = self._node if self._base is None else None
        self._base, self._node, self._via = None, value, None
        if modes.recording:
            modes.recording.note_made(self)
        if old is not None and old.tape is not None:
            self._node = untracked(value, always_new=True)
            if (old.shape, old.dtype) == (value.shape, value.dtype):
                self._node.tape = old.tape  # So a pending backward pass still finds this leaf.
            elif value.dtype.kind in "fc":
                self.requires_grad_()._node.tape.hooks = old.tape.hooks
        tie(self, whole, view)
        if id(whole) in exports:
            exports[id(whole)].lend(self, view)

    def set_(
        self, source: Any = None, storage_offset: int = 0, size: Any = None, stride: Any = None
    ) -> Self:
        """Share the elements of a tensor or a storage from now on, or with neither, have none."""
        if source is None:
            source = created(constant(0, node_of(self).dtype, (0,)), self.device)
        if isinstance(source, UntypedStorage) or size is not None:
            owner: Any = source._owner if isinstance(source, UntypedStorage) else base_of(source)
            shape = (owner._node.size,) if size is None else as_shape("set_", size)
            view = View(
                shape, dense(shape).strides if stride is None else tuple(stride), storage_offset
            )
            if 0 not in shape and not 0 <= view.span()[0] <= view.span()[1] < owner._node.size:
                raise RuntimeError(f"set_: {view} is not within {owner._node.size} elements")
            source = owner._viewed(view)
        if source.dtype != self.dtype:
            raise RuntimeError(f"set_: the tensor is {self.dtype}, and the source {source.dtype}")
        self.data = source
        return self

    def resize_(self, *sizes: Any, memory_format: Any = None) -> Self:
        """Change the shape in place, cutting off the last elements or adding zeros."""
        if self.requires_grad:
            raise RuntimeError("resize_: cannot resize a tensor that requires a gradient")
        view = dense(as_shape("resize_", unpacked(sizes)))
        lacking = int(np.prod(view.shape)) - self.numel()
        if lacking <= 0 and self.is_contiguous():
            return self._become(self._viewed(view._replace(offset=self.storage_offset())))
        padded = pad_with_zeros(flattened(node_of(self)), [(0, max(lacking, 0))])
        return self.set_(created(view_of(padded, view), self.device))

    def resize_as_(self, the_template: Any, memory_format: Any = None) -> Self:
        """`resize_`, to the shape of another tensor."""
        return self.resize_(the_template.shape)

    def untyped_storage(self) -> UntypedStorage:
        """What stands for the bytes that it shares with other tensors."""
        return UntypedStorage(self)

    def storage(self) -> TypedStorage:
        """What stands for the elements that it shares with other tensors."""
        return TypedStorage(self)

    def data_ptr(self) -> int:
        """The address of its first element, in a host copy that this call brings up to date."""
        return address_of(self)

    def is_set_to(self, tensor: PlainTensor) -> bool:
        """Whether both have the same elements, in the same layout."""
        (mine, start), (theirs, other_start) = storage_of(self), storage_of(tensor)
        return mine is theirs and (start, *layout_of(self)[:2]) == (
            other_start,
            *layout_of(tensor)[:2],
        )

    def share_memory_(self) -> Self:
        """The tensor itself: no other process could use its device."""
        return self

    def is_shared(self) -> bool:
        """False: no other process sees its elements."""
        return False

    def __copy__(self) -> Any:
        twin = self._dialect._make_subclass(type(self), self, self.requires_grad)
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if isinstance(self._base, TensorBase):
            twin = _view(type(self), deepcopy(self._base, memo), *self._layout())
        else:
            values = created(node_of(self), self.device)
            twin = self._dialect._make_subclass(type(self), values, self.requires_grad)
            twin.grad = deepcopy(self.grad, memo)
        memo[id(self)] = twin
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._base, TensorBase):
            return _view, (type(self), self._base, *self._layout()), vars(self) or None
        value = node_of(self)
        data = value.shape if self.is_meta else PlainTensor.numpy(self.detach())
        place = device(str(self.device))
        return (
            _owner,
            (type(self), data, value.dtype, place, self.requires_grad),
            vars(self) or None,
        )

    def _layout(self) -> tuple[tuple[Any, ...], bool]:
        return tuple(self._view), self.requires_grad


# Pickles name these two.


def _owner(
    kind: Any, data: Array | tuple[int, ...], dtype: DType, place: device, is_tracked: bool
) -> Any:
    value = (
        constant(0, dtype, data)
        if isinstance(data, tuple)
        else stored(encode(data, dtype), None, dtype)
    )
    return kind._make_subclass(kind, created(value, place), is_tracked)


def _view(kind: Any, owner: Any, layout: tuple[Any, ...], is_tracked: bool) -> Any:
    view = owner._viewed(Detached(*layout))
    return (view if type(view) is kind else view.as_subclass(kind)).requires_grad_(is_tracked)
