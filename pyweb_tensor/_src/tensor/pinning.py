"""Keeping a tensor in one GPU buffer, which other code reads and writes.

A write makes a new node, as for any tensor. That node is then computed at once and, unless the plan
has put it there already, copied into the buffer. What still needs the old value is moved out first.
"""

from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import Any, TypeVar
from weakref import ref

from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.backends.webgpu.backend import WebGpuBackend
from pyweb_tensor._src.backends.webgpu.driver import COPY_SRC, STORAGE
from pyweb_tensor._src.backends.webgpu.pins import Pin
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import (
    CannotBlockError,
    DeviceError,
    OutOfMemoryError,
    ShapeError,
    warn,
)
from pyweb_tensor._src.graph.modes import refuse_in_jit
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import VECTOR_BYTES, round_up
from pyweb_tensor._src.graph.storage import PinnedStorage
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.runtime.backlog import EAGER_DEPTH, backlog
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import backend_of, flush_blocking, reserve, unavailable
from pyweb_tensor._src.runtime.trace import any_shared
from pyweb_tensor._src.tensor.handle import Handle, layout_of, owner_of, root_of

H = TypeVar("H", bound=Handle)


class Pinned:
    """The tie between an owner and its buffer, which lasts as long as the owner."""

    def __init__(self, owner: Handle, pin: Pin) -> None:
        self.pin = pin
        self.owner = ref(owner, self._end)
        self._key = id(owner)
        self._signature = owner._node.shape, owner._node.dtype
        self._node = ref(owner._node)  # The last that was landed, or failed to be.
        backlog.pinned[self._key] = self

    def publish(self) -> None:
        """Make the buffer hold the owner's value, if that is a new one."""
        while (owner := self.owner()) is not None and owner._node is not self._node():
            self._node = ref(owner._node)
            self.land(owner)

    def land(self, owner: Handle) -> None:
        pin, node = self.pin, owner._node
        flush_blocking([node])
        stays = (node.shape, node.dtype) == self._signature and node.device is pin.backend
        is_there = node.value.buffer is pin.lease
        if pin.lease and not is_there and not pin.backend.lost:
            spare = reserve(pin.backend, pin.capacity)
            with lock:
                if owner._node is node:
                    pin.evict(spare)
        with lock:
            if owner._node is not node:  # Another task has written meanwhile.
                return
            if not stays:
                del backlog.pinned[self._key]
                warn("a tensor has changed its shape, dtype or device, and so left its GPU buffer")
            elif is_there:
                node.value = PinnedStorage(None, pin.lease, node.value.guards)
                node.depth = EAGER_DEPTH
            else:
                storage = PinnedStorage(None, pin.fill(node.value.buffer), node.value.guards)
                owner._node = _node_in(pin, node.shape, node.dtype, storage)
                owner._node.tape = node.tape
                self._node = ref(owner._node)

    def _end(self, _: object) -> None:
        """A plan takes over the buffer of a node that nothing holds, so a survivor holds itself."""
        backlog.pinned.pop(self._key, None)
        last: list[Any] = [self._node()]
        if last[0] and any_shared(last):  # The owner still counts.
            self.pin.survivor = last[0]


def export(x: Handle) -> Any:
    """The buffer that holds a tensor from now on."""
    owner, view = root_of(x), layout_of(x)
    node = owner._node
    if owner_of(x) is not owner or not view.is_dense or prod(view.shape) != node.size:
        raise ValueError(
            "gpu_buffer: this is a view of part of a tensor, or in another order; "
            "use that tensor's buffer, or a .copy()"
        )
    if id(owner) not in backlog.pinned:
        backend = webgpu_for("gpu_buffer", backend_of([node]), node.shape)
        flush_blocking([node])
        room = round_up(node.nbytes, VECTOR_BYTES)
        pin = Pin(backend.queue, backend.driver.create_shared(room), node.nbytes, room)
        if not _is_readable(pin):
            raise OutOfMemoryError(f"gpu_buffer: the GPU could not allocate {room} bytes")
        if id(owner) not in backlog.pinned:
            owner._is_array = True  # type: ignore[attr-defined]
            Pinned(owner, pin).land(owner)
    found: Pinned = backlog.pinned[id(owner)]
    if found.pin.backend.lost:
        raise unavailable(node)
    return found.pin.gpu_buffer


def wrap_foreign(buffer: Any, shape: Shape, dtype: DType, new_owner: Callable[[Node], H]) -> H:
    backend = webgpu_for("from_gpu_buffer", None, shape)
    size, usage, is_mapped = backend.driver.describe(buffer)
    nbytes = prod(shape) * dtype.itemsize
    if size < round_up(nbytes, 4):
        raise ShapeError(
            f"from_gpu_buffer: {dtype} of shape {shape} takes {round_up(nbytes, 4)} bytes, and the "
            f"buffer's size is {size}"
        )
    needed = {"STORAGE": STORAGE, "COPY_SRC": COPY_SRC}
    if missing := [name for name, flag in needed.items() if not usage & flag]:
        raise ValueError(
            f"from_gpu_buffer: the buffer's usage lacks {' and '.join(missing)}; "
            "create it with STORAGE | COPY_SRC as well"
        )
    if is_mapped:
        raise ValueError("from_gpu_buffer: the buffer is mapped; call its unmap() first")
    for known in list(backlog.pinned.values()):
        if (
            type(known) is Pinned
            and known.pin.backend is backend
            and known.pin.gpu_buffer == buffer
        ):
            view: H = _view_of(known.owner(), shape, dtype)
            return view
    pin = Pin(backend.queue, buffer, nbytes, nbytes)
    if not _is_readable(pin):
        raise DeviceError(
            "from_gpu_buffer: the buffer belongs to another device, or has been destroyed; "
            "call `await pw.init(gpu_device=device)` with the device that made it"
        )
    owner = new_owner(constant(0, dtype, shape, backend))
    owner._node = _node_in(pin, shape, dtype, PinnedStorage(None, pin.new_lease()))
    Pinned(owner, pin)
    return owner


def webgpu_for(name: str, backend: Backend | None, shape: Shape) -> WebGpuBackend:
    backend = backend or run_blocking(devices.open_default())
    if not isinstance(backend, WebGpuBackend):
        raise DeviceError(
            f"{name}: only the device 'webgpu' has GPU buffers, and this is {backend.kind!r}; "
            "call `await pw.init('webgpu')`, or pass it gpu_device="
        )
    refuse_in_jit(f"jit: a replay cannot repeat {name}; call it outside the function")
    if 0 in shape:
        raise ShapeError(f"{name}: a tensor of shape {shape} is empty, and has no buffer")
    return backend


def _view_of(owner: Any, shape: Shape, dtype: DType) -> Any:
    """Two owners of one buffer could not keep their reads and writes in order."""
    if dtype is not owner.dtype or prod(shape) > owner._node.size:
        raise ValueError(
            f"from_gpu_buffer: the buffer already holds a tensor of {owner.dtype} and shape "
            f"{owner.shape}; use views of that one, or delete it first"
        )
    return owner._viewed(dense(shape))


def _node_in(pin: Pin, shape: Shape, dtype: DType, storage: PinnedStorage) -> Node:
    return Node(BUFFER, (), shape, dtype, pin.backend, EAGER_DEPTH, None, storage)


def _is_readable(pin: Pin) -> bool:
    """Only a copy tells. Where Python cannot wait for one, a fault shows at the next read."""
    with suppress(CannotBlockError):
        return run_blocking(pin.is_readable())
    return True
