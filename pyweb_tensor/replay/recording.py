"""The first call of a jitted function, which builds one graph on stand-ins and runs nothing."""

import gc
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import ref

from pyweb_tensor.autograd.tape import Entry, refuse
from pyweb_tensor.core.effects import depends_on
from pyweb_tensor.core.errors import JitError
from pyweb_tensor.core.live import Script
from pyweb_tensor.core.modes import modes
from pyweb_tensor.core.node import Node, next_serial
from pyweb_tensor.core.trees import leaves, map_leaves
from pyweb_tensor.engine.storage import Storage
from pyweb_tensor.graph.views import untracked
from pyweb_tensor.handle.base import Handle, layout_of, node_of, write
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.ops.elementwise import KEPT
from pyweb_tensor.ops.movement import BUFFER
from pyweb_tensor.replay.arguments import Arguments

NO_GRADIENT = (
    "no gradient flows into or out of a jitted function; call backward() inside it, or "
    ".detach() the tensor"
)


class Input(NamedTuple):
    """A tensor that existed before the call: an argument, or one that the function reached."""

    owner: Handle
    original: Node
    stand_in: Node
    fetch: Callable[[], Any] | None  # How a replay finds the owner, unless it is an argument.


class Recording:
    """While `modes.recording` is set to it, tensors report here."""

    def __init__(self, arguments: Arguments) -> None:
        self.script = Script()
        self.inputs: list[Input] = []
        self.finals: list[Node] = []  # What each input's owner had when the function returned.
        self.grads_written: dict[int, ref[Tensor]] = {}
        self.grads_read: dict[int, Tensor | None] = {}  # By owner, those from before the call.
        self.result: Any = None
        self._arguments = arguments
        self._start = next_serial()
        self._made: dict[int, ref[Handle]] = {}  # By id.
        self._stand_ins: set[Node] = set()
        self._kept_alive: list[Tensor] = []  # So that no id is used twice.

    def run(self, function: Callable[..., Any]) -> None:
        """Call the function. Its tensors are left lazy, whether it returns or raises."""
        modes.recording = self
        owners: list[Tensor] = []
        try:
            for owner in self._arguments.owners:
                self._add(owner, None)
            numbers = [self.script.argument(number) for number in self._arguments.numbers]
            args, options, owners = self._arguments.rebuilt(
                [given.stand_in for given in self.inputs], numbers
            )
            given = leaves((args, options))
            result = function(*args, **options)
            _check_unchanged(given, leaves((args, options)))
            self._made, made = {}, self._made
            # Handles of our own take the place of the function's, which should now all die.
            self.result = map_leaves(_renewed, result)
            for tensor in self.written_grad_owners():
                tensor._grad = _renewed(tensor._grad)
            self._made = made
        finally:
            modes.recording = None
            self.finals = [owner._node for owner in owners]
            self.finals += [given.owner._node for given in self.inputs[len(owners) :]]
            self._kept_alive = []

    def capture(self, owner: Handle) -> None:
        if owner._node.serial < self._start and 0 not in owner._node.shape:
            owner._node = self._add(owner, ref(owner))

    def note_made(self, tensor: Handle) -> None:
        self._made[id(tensor)] = ref(tensor)

    def adopt(self, tensor: Tensor) -> None:
        """Treat a tensor that was just made, from no other, as if it had existed before."""
        self._made.pop(id(tensor), None)
        tensor._node = self._add(tensor, ref(tensor))

    def note_grad_read(self, tensor: Tensor) -> None:
        if id(tensor) in self.grads_read or id(tensor) in self.grads_written:
            return
        if (made := self._made.get(id(tensor))) and made() is tensor:
            return
        self._kept_alive.append(tensor)
        fetch = partial(_grad_of, ref(tensor))
        self.grads_read[id(tensor)] = grad = fetch()
        if grad is None:
            depends_on(lambda: fetch() is None)
        else:
            grad._node = self._add(grad, fetch)

    def note_grad_write(self, tensor: Tensor) -> None:
        self.grads_written[id(tensor)] = ref(tensor)

    def written_grad_owners(self) -> list[Tensor]:
        """The tensors that no longer have the `grad` that they had before the call."""
        return [
            tensor
            for key, weak in self.grads_written.items()
            if (tensor := weak()) is not None and tensor._grad is not self.grads_read.get(key, ...)
        ]

    def keeps_tensors(self) -> bool:
        """Whether the function stored a new tensor somewhere, which a replay could not do."""
        if any(made() is not None for made in self._made.values()):
            gc.collect()
        return any(made() is not None for made in self._made.values())

    def check_aliases(self) -> None:
        written = [a is not b.stand_in for a, b in zip(self.finals, self.inputs, strict=True)]
        check_aliases([given.owner for given in self.inputs], written)

    def resolve(self) -> None:
        """End the recording, and let each stand-in stand for its tensor's real value."""
        self.script.is_open = False
        for _, original, stand_in, _ in self.inputs:
            stand_in.op, stand_in.srcs, stand_in.value = KEPT, (original,), None

    def restore(self) -> None:
        """Give each tensor back the value that it had before the call."""
        for tensor in self.written_grad_owners():
            tensor._grad = self.grads_read.get(id(tensor))
        for given in reversed(self.inputs):
            given.owner._node = given.original

    def keep_effects(self) -> None:
        """Leave the tensors as a call without `jit` would have."""
        for (owner, original, stand_in, fetch), final in zip(self.inputs, self.finals, strict=True):
            if final is not stand_in and fetch is None:
                write(owner, layout_of(owner), untracked(final))
            elif final is stand_in and owner._node is stand_in:
                owner._node = original

    def _add(self, owner: Handle, fetch: Callable[[], Any] | None) -> Node:
        original = owner._node
        if original.serial >= self._start and original in self._stand_ins:
            return original
        if 0 in original.shape:
            stand_in = untracked(original)
        else:
            stand_in = Node(BUFFER, (), original.shape, original.dtype, original.device, 0)
            stand_in.value = Storage(None, None)
        if original.tape is not None and fetch is not None:
            stand_in.tape = original.tape if original.tape.is_leaf else dead_end(stand_in)
        self.inputs.append(Input(owner, original, stand_in, fetch))
        self._stand_ins.add(stand_in)
        return stand_in


def dead_end(node: Node) -> Entry:
    """An entry that raises if a gradient reaches it."""
    return Entry(node, ((Entry(node, ()), (refuse, NO_GRADIENT)),))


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


def _renewed(x: Any) -> Any:
    if not isinstance(x, Tensor):
        return x
    fresh = x._wrap(node_of(x))
    if not x._is_scalar:
        fresh._is_array = True
    return fresh
