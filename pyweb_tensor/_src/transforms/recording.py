"""The first call of a jitted function, which builds one graph on tracers and runs nothing."""

import gc
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple
from weakref import ref

from pyweb_tensor._src.autograd.tape import TapeNode, refuse
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.graph.errors import JitError
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.modes import caller, open_recordings, recording_into
from pyweb_tensor._src.graph.node import Node, next_serial
from pyweb_tensor._src.graph.primitives.elementwise import KEPT
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.graph.storage import Placeholder
from pyweb_tensor._src.graph.symbolic import HostProgram
from pyweb_tensor._src.tensor.handle import Handle, layout_of, node_of, write
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.arguments import Arguments
from pyweb_tensor._src.transforms.effects import depends_on

NO_GRADIENT = (
    "no gradient flows into or out of a jitted function; call backward() inside it, or "
    ".detach() the tensor"
)


class Input(NamedTuple):
    """A tensor that existed before the call: an argument, or one that the function reached."""

    owner: Handle
    original: Node
    tracer: Node
    fetch: Callable[[], Any] | None  # How a replay finds the owner, unless it is an argument.


class Recording:
    """While it is `modes.recording`, tensors report here.

    It changes no tensor that existed before, since other threads and tasks can see those. Their
    nodes and gradients are kept here instead, until `keep_effects` or a replay hands them over.
    """

    def __init__(self, arguments: Arguments, named: Collection[int]) -> None:
        """`named` has the ids of the owners that the function can reach other than as a `grad`."""
        self.caller: Any = caller()  # None once it is closed.
        self.program = HostProgram()
        self.inputs: list[Input] = []
        self.grads_read: dict[int, Tensor | None] = {}  # By owner, those from before the call.
        self.result: Any = None
        self.is_resolved = False
        self._arguments = arguments
        self._named = named
        self._start = next_serial()
        self._holders: list[Handle] = []  # For each input, what has its node in the function.
        self._captured: dict[int, Handle] = {}  # Those holders, by their owners' ids.
        self._grads: dict[int, tuple[Tensor, Tensor | None]] = {}  # (owner, grad), by the id.
        self._made: dict[int, ref[Handle]] = {}  # By id.
        self._renewed: list[Tensor] = []

    @property
    def finals(self) -> list[Node]:
        """What each input had when the function returned."""
        return [holder._node for holder in self._holders]

    def run(self, function: Callable[..., Any]) -> None:
        """Call the function. Its tensors are left lazy, whether it returns or raises."""
        open_recordings.append(self)
        with recording_into(self):
            holders = [self._add(owner, None) for owner in self._arguments.owners]
            numbers = [self.program.argument(number) for number in self._arguments.numbers]
            args, options, owners = self._arguments.rebuilt([x._node for x in holders], numbers)
            self._holders[: len(owners)] = owners
            given = leaves((args, options))
            result = function(*args, **options)
            _check_unchanged(given, leaves((args, options)))
            # Handles of our own take the place of the function's, which should now all die.
            self.result = map_leaves(self._renew, result)
            for owner, grad in self.written_grads():
                self._grads[id(owner)] = owner, self._renew(grad)
            self._holders[: len(owners)] = [_holder_of(node_of(owner)) for owner in owners]

    def capture(self, owner: Handle) -> Handle:
        """What has the owner's node while the function runs."""
        if (holder := self._captured.get(id(owner))) is not None:
            return holder
        if not isinstance(owner, Tensor) or 0 in owner._node.shape:
            return owner
        if self._has_made(owner) and owner._node.serial > self._start:
            return owner
        return self._add(owner, ref(owner))

    def note_made(self, tensor: Handle) -> None:
        self._made[id(tensor)] = ref(tensor)

    def adopt(self, tensor: Tensor) -> None:
        """Treat a tensor that was just made, from no other, as if it had existed before."""
        self._made.pop(id(tensor), None)
        self._add(tensor, ref(tensor))

    def grad_of(self, tensor: Tensor) -> Tensor | None:
        if id(tensor) in self._grads:
            return self._grads[id(tensor)][1]
        fetch = partial(_grad_of, ref(tensor))
        grad = fetch()
        if not self._has_made(tensor):
            self._grads[id(tensor)], self.grads_read[id(tensor)] = (tensor, grad), grad
            if grad is None:
                depends_on(lambda: fetch() is None)
                return None
            if id(grad) in self._captured or id(grad) in self._named:  # One input serves both ways.
                weak = ref(grad)
                depends_on(lambda: fetch() is weak())
            if id(grad) not in self._captured:
                self._add(grad, fetch)
        return grad

    def set_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        if self._has_made(tensor):
            tensor._grad = grad
        else:
            self._grads[id(tensor)] = tensor, grad

    def written_grads(self) -> list[tuple[Tensor, Tensor | None]]:
        """Each older tensor that no longer has the `grad` that it had, and its new one."""
        return [
            (owner, grad)
            for owner, grad in self._grads.values()
            if grad is not self.grads_read.get(id(owner), ...)
        ]

    def keeps_tensors(self) -> bool:
        """Whether the function stored a new tensor somewhere, which a replay could not do."""
        others = [self._made[key] for key in self._made.keys() - set(map(id, self._renewed))]
        if any(made() is not None for made in others):
            gc.collect()
        return any(made() is not None for made in others)

    def check_aliases(self) -> None:
        written = [a is not b.tracer for a, b in zip(self.finals, self.inputs, strict=True)]
        check_aliases(self._arguments.uncopied([given.owner for given in self.inputs]), written)

    def close(self) -> None:
        self.caller = self.program.caller = None
        self._resolve()
        if self in open_recordings:
            open_recordings.remove(self)

    def keep_effects(self) -> None:
        """Leave the tensors as a call without `jit` would have."""
        for tensor, grad in self.written_grads():
            tensor._grad = grad
        for (owner, _, tracer, fetch), final in zip(self.inputs, self.finals, strict=True):
            if final is not tracer and fetch is None:
                write(owner, layout_of(owner), untracked(final), settle=False)
            elif final is not tracer:
                owner._node = final

    def _resolve(self) -> None:
        """Let each tracer stand for its tensor's real value. No plan can be made after that."""
        self.is_resolved = True
        for _, original, tracer, _ in self.inputs:
            if type(tracer.value) is Placeholder:
                tracer.op, tracer.srcs, tracer.value = KEPT, (original,), None

    def _has_made(self, tensor: Handle) -> bool:
        made = self._made.get(id(tensor))
        return made is not None and made() is tensor

    def _add(self, owner: Handle, fetch: Callable[[], Any] | None) -> Handle:
        with lock:  # So that no replay in another thread is overwriting the node.
            original = owner._node
            if 0 in original.shape:
                tracer = untracked(original)
            else:
                tracer = Node(BUFFER, (), original.shape, original.dtype, original.device, 0)
                tracer.value = Placeholder(self._resolve)
            if original.tape is not None and fetch is not None:
                tracer.tape = original.tape if original.tape.is_leaf else dead_end(tracer)
            holder = _holder_of(tracer)
            self.inputs.append(Input(owner, original, tracer, fetch))
            self._holders.append(holder)
            if fetch is not None:
                self._captured[id(owner)] = holder
        return holder

    def _renew(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        fresh = x._wrap(node_of(x))
        if not x._is_scalar:
            fresh._is_array = True
        self._renewed.append(fresh)
        return fresh


def _holder_of(node: Node) -> Handle:
    holder = Handle()
    holder._base, holder._node = None, node
    return holder


def dead_end(node: Node) -> TapeNode:
    """A tape node that raises if a gradient reaches it."""
    return TapeNode(node, ((TapeNode(node, ()), (refuse, NO_GRADIENT)),))


def check_aliases(owners: list[Handle], written: list[bool]) -> None:
    counts = Counter(map(id, owners))
    if any(is_written and counts[id(x)] > 1 for x, is_written in zip(owners, written, strict=True)):
        raise JitError(
            "jit: the function writes to a tensor that it also gets in another way, as an argument "
            "or from outside; pass a .copy(), or reach it in one way only"
        )


def _check_unchanged(before: list[Any], after: list[Any]) -> None:
    """The function gets copies of lists and dicts, so the caller would never see a change."""
    if list(map(id, before)) != list(map(id, after)):
        raise JitError(
            "jit: the function changes a list or a dict that it was passed, which a replay cannot "
            'do; return the new items, or write into a tensor, as in `params["w"][...] = new`'
        )


def _grad_of(weak: "ref[Tensor]") -> Tensor | None:
    return getattr(weak(), "_grad", None)
