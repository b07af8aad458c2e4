"""What tensors do while a transform calls a function on tracers, which have no values."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from weakref import ref

from pyweb_tensor._src.autograd.tape import TapeNode
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import JitError
from pyweb_tensor._src.graph.modes import Tracing, modes, open_recordings, recording_into
from pyweb_tensor._src.graph.node import Node, constant, next_serial
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.storage import Unknown
from pyweb_tensor._src.graph.symbolic import HostProgram
from pyweb_tensor._src.tensor.handle import Handle
from pyweb_tensor._src.tensor.masked import read_masks
from pyweb_tensor._src.tensor.tensor import Tensor

T = TypeVar("T")


class Signature(NamedTuple):
    """All that a traced function can know of an input."""

    shape: Shape
    dtype: DType
    device: Any
    is_tracked: bool
    is_weak: bool = False


def signature_of(x: Node) -> Signature:
    is_tracked = x.tape is not None and modes.tracks_gradients
    return Signature(x.shape, x.dtype, x.device, is_tracked, x.is_weak)


class Outside(Handle):
    """What a traced function has of an owner that it did not make. The owner never changes."""

    __slots__ = ("_holder", "_refusal", "owner", "written")

    def __init__(self, owner: Tensor, holder: Handle, refusal: str | None) -> None:
        self._base = None
        self._holder = holder  # What has its node outside the function.
        self._refusal = refusal
        self.owner = owner
        self.written: Node | None = None

    @property
    def _node(self) -> Node:
        return self.written or self._holder._node

    @_node.setter
    def _node(self, value: Node) -> None:
        if self._refusal:
            raise JitError(self._refusal)
        self.written = value


class Trace(Tracing):
    """One call of a function on tracers. As `modes.recording`, it passes on to the one around it.

    Nodes and tape nodes are inner if they were made during the call, or during those of `base`.
    """

    requires_grad = False  # It owns its tracers' tape nodes, and `backward` leaves no `grad` here.

    def __init__(self, name: str, base: "Trace | None" = None, allows_writes: bool = False) -> None:
        super().__init__(name)
        self.program = self.outer.program if self.outer else _without_replays()
        self.outside: dict[int, Outside] = {}  # By the owner's id.
        # A graph that is planned whole has one device. One that is only applied can have several.
        self.can_move: bool = base is not None and base.can_move
        self._base = base
        self._allows_writes = allows_writes
        self._made: dict[int, ref[Handle]] = {}
        # What the outside owners had, which `jit` may only just have made.
        self._reached: set[Any] = set()
        self._start, self._end = next_serial(), float("inf")

    def tracer(self, signature: Signature) -> Node:
        shape, dtype, device, is_tracked, is_weak = signature
        if 0 in shape:
            node = constant(0, dtype, shape, device)
        else:
            node = Node(BUFFER, (), shape, dtype, device, 0, None, Unknown(self.name))
        node.is_weak = is_weak
        if is_tracked and dtype.kind in "fc":
            node.tape = TapeNode(node, ())
            node.tape.owner = ref(self)
        return node

    def run(self, function: Callable[[], T]) -> T:
        read_masks()  # Only ordinary tensors can be captured.
        try:
            open_recordings.append(self)
            with recording_into(self):
                return function()
        finally:
            open_recordings.remove(self)  # First, since an interrupt can come at any Python call.
            self.end()
            # A graph's nodes are no reason to keep the tensors that they came from.
            self.outside = {key: x for key, x in self.outside.items() if x.written}

    def end(self) -> None:
        self.caller = self.outer = None
        self._end = next_serial()
        self._made.clear()
        self.last_indexed = None, None, None

    def is_inner(self, x: Node | TapeNode) -> bool:
        if self._start < x.serial < self._end:
            return x not in self._reached
        return self._base is not None and self._base.is_inner(x)

    # What tensors call.

    def capture(self, owner: Handle) -> Handle:
        if not isinstance(owner, Tensor):
            return owner
        if (known := self.outside.get(id(owner))) is not None:
            return known
        holder: Handle = self.outer.capture(owner) if self.outer else owner
        if self._has_made(owner):
            return holder
        self._reached.update((holder._node, holder._node.tape))
        refusal = None if self._allows_writes else self._refusal("writes to")
        self.outside[id(owner)] = outside = Outside(owner, holder, refusal)
        return outside

    def note_made(self, tensor: Handle) -> None:
        self._made[id(tensor)] = ref(tensor)
        if self.outer:
            self.outer.note_made(tensor)

    def adopt(self, tensor: Tensor) -> None:
        self._made.pop(id(tensor), None)
        if self.outer:
            self.outer.adopt(tensor)

    def grad_of(self, tensor: Tensor) -> Any:
        return self.outer.grad_of(tensor) if self.outer else getattr(tensor, "_grad", None)

    def set_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        if not self._has_made(tensor):
            raise JitError(self._refusal("sets the grad of") + ", as pw.grad does")
        tensor._grad = grad

    def _has_made(self, tensor: Handle) -> bool:
        made = self._made.get(id(tensor))
        return made is not None and made() is tensor

    def _refusal(self, action: str) -> str:
        return (
            f"{self.name}: the function {action} a tensor from outside it, but is called only "
            "once, on stand-ins for its arguments; return the new value instead"
        )


def _without_replays() -> HostProgram:
    """Outside `jit` an effect just happens, as it does when it is part of another."""
    program = HostProgram()
    program.is_in_effect = True
    return program
