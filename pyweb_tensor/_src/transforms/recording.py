"""A call of a jitted function that builds one graph on tracers, and runs nothing."""

import gc
from collections.abc import Callable, Iterable
from functools import partial
from types import FrameType
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from pyweb_tensor._src.autograd.tape import TapeNode, link_to
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.modes import caller, jit_recording, open_recordings, recording_into
from pyweb_tensor._src.graph.node import Node, next_serial
from pyweb_tensor._src.graph.primitives.elementwise import KEPT
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.graph.storage import Placeholder, Storage
from pyweb_tensor._src.graph.symbolic import HostProgram, SymbolicScalar, fixed
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.tensor.handle import (
    Handle,
    VirtualOwner,
    base_of,
    exports,
    is_writable,
    node_of,
    root_of,
    take_host_writes,
)
from pyweb_tensor._src.tensor.masked import read_masks
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.arguments import Arguments, current_modes
from pyweb_tensor._src.transforms.bindings import Bindings, Change, replace_at
from pyweb_tensor._src.transforms.effects import Model, depends_on
from pyweb_tensor._src.transforms.lines import Line
from pyweb_tensor._src.transforms.lookups import is_variable
from pyweb_tensor._src.transforms.purity import is_value
from pyweb_tensor._src.transforms.reads import Reads
from pyweb_tensor._src.transforms.results import Record, by_owner, is_record, rebuilt, view_on
from pyweb_tensor._src.transforms.substitution import Substitution, without_symbols
from pyweb_tensor._src.transforms.tracers import Trace
from pyweb_tensor._src.transforms.watching import Watch, line_of


class Input(NamedTuple):
    """A tensor that existed before the call: an argument, or one that the function reached."""

    owner: Handle
    original: Node
    tracer: Node
    holder: Handle  # What has its node in the function.
    fetch: Callable[[], Any] | None  # How a replay finds the owner, unless it is an argument.


class Refusal(NamedTuple):
    """Why a call cannot be replayed."""

    line: str
    reason: str  # With the remedy.
    may_pass: bool = False  # The function may only have made its state on first use.
    is_change: bool = False  # It only changed Python state, which may be made a variable.


class Recording:
    """While it is `modes.recording`, tensors report here.

    It changes no tensor that existed before, since other threads and tasks can see those. Their
    nodes and gradients are kept here instead, until `abandon` or a replay hands them over.
    """

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.caller: Any = caller()  # None once it is closed.
        self.program = HostProgram(self._note_refusal, line_of)
        self.trace = Trace("jit")
        self.inputs: list[Input] = []
        self.positions: dict[int, int] = {}  # In `inputs`, by the owner's id.
        self.grads_read: dict[int, Tensor | None] = {}  # By owner, those from before the call.
        self.result: Any = None
        self.stored: dict[int, Any] = {}  # What it assigned to variables, by their numbers.
        self.changes: list[Change] = []  # What else it changed.
        self.refusal: Refusal | None = None
        self.has_custom_gradient = False
        self.has_made_state = False  # An optimizer's, so that the next call may do other work.
        self.watch = Watch(self)
        places = {(id(holder), key) for holder, key, _ in arguments.places if holder is not None}
        self.reads = Reads(arguments.roots, places, self.refuse, self._note_array)
        self.bindings: Bindings
        self._substitution = Substitution(arguments, self.program)
        self._start = next_serial()
        self._is_settled = False
        self._modes = current_modes()
        self._grads: dict[int, tuple[Tensor, Tensor | None]] = {}  # (owner, grad), by the id.
        self._made: dict[int, ref[Handle]] = {}  # By id.
        self._renewed: dict[int, Any] = {}  # By the ids of those that they stand for.
        self._handed_out: dict[int, dict[int, Tensor]] = {}  # By their owners' ids, and their own.

    def run(self, function: Callable[..., Any]) -> None:
        """Call the function. Its tensors are left lazy, whether it returns or raises."""
        arguments = self.arguments
        objects = len(arguments.roots) - len(arguments.places)
        read_masks()  # Only ordinary tensors can be captured.
        open_recordings.append(self)
        with recording_into(self):
            for owner in arguments.owners:
                self._add(owner, None)
            try:
                args, options = self._substitution.apply()
                self._refuse_overlap(arguments.owners)
                self._start_reads(objects)
                self.result = self.watch.call(function, args, options)
            finally:
                self._substitution.undo()
        self.stored = self._substitution.stored
        self.bindings = self.reads.bindings(objects, self.positions)
        self._review()

    def _start_reads(self, objects: int) -> None:
        try:
            self.reads.start(objects)
        except Exception as error:  # A look-up may raise anything, as on a destroyed proxy.
            self.refuse(f"its arguments cannot be checked ({error!r}); pass tensors and numbers")

    def _review(self) -> None:
        """Look for what the call has done that a replay would not."""
        self.changes = self.bindings.changes(self.arguments.roots)
        for new, old in self._substitution.owned_views():
            old._node, old._base, old._grad = new._node, None, getattr(new, "_grad", None)
            if old._node.tape is not None and old._node.tape.owner:
                old._node.tape.owner = ref(old)
            self._note_refusal(
                "it tracks the gradient of a view that it was passed; pass a .copy()"
            )
        if self.changes:
            step = self.changes[0].step
            reason = (
                f"it changes `{step.label}`; do that outside the function, or keep that state in "
                "a number or a tensor"
            )
            self.refusal = (self.refusal or Refusal(step.line, reason, True, True))._replace(
                may_pass=True
            )
        if self.changes or self.refusal:
            for container in self.reads.reached(list, dict):
                without_symbols(container)
            for change in self.changes:
                if change.variable and type(change.value) is SymbolicScalar:
                    holder, value = change.variable.locate(self.arguments.roots)
                    replace_at(holder, change.variable.key, without_symbols(value))
        if self._substitution.has_changed_containers:
            self._note_refusal(
                "it changes a list or a dict that it was passed; return the new items, or write "
                'into a tensor, as in `params["w"][...] = new`'
            )
        if not all(map(is_variable, self.stored.values())):
            self._note_refusal("it stores an object outside itself; return that instead", True)
        if self._modes != current_modes():
            self._note_refusal("it changes the gradient mode or a default; do that outside")
        if not self.watch.is_whole:
            self._note_refusal("a debugger is stepping through it; let it run", True)

    def settle(self) -> None:
        """Put handles of our own in place of the function's, which should now all die."""
        with recording_into(self):
            self._is_settled = True
            self._handed_out = by_owner(
                (self.result, self.stored, [grad for _, grad in self.written_grads()]),
                self.reads.has_reached,
            )
            self.result, self.stored = map_leaves(self._renew, (self.result, self.stored))
            self._grads |= {id(x): (x, self._renew(grad)) for x, grad in self.written_grads()}
        self._handed_out.clear()
        self._substitution.stored.clear()
        for at in self.stored:
            replace_at(*self.arguments.places[at])
        others = [self._made[key] for key in self._made.keys() - {*map(id, self._renewed.values())}]
        if any(made() is not None for made in others):
            gc.collect()
        if any(made() is not None for made in others):
            self._note_refusal(
                "it keeps a tensor where a replay cannot put it; return that tensor, or write "
                "into an existing one, as in `state[...] = new`",
                may_pass=True,
            )

    def unreplayed_result(self) -> Any:
        """What the call gives, and stores, as it was."""

        def made(x: Any) -> Any:
            return x.build(made) if type(x) is Record else without_symbols(x)

        for at, value in self.stored.items():
            replace_at(*self.arguments.places[at][:2], without_symbols(value))
        result = map_leaves(made, self.result) if self._is_settled else without_symbols(self.result)
        # Nothing was flushed meanwhile, and Pyodide cannot free a long chain of pending nodes.
        handles = [*leaves((result, self.stored)), *(given.owner for given in self.inputs)]
        nodes = [root_of(x)._node for x in handles if isinstance(x, Handle)]
        backlog.start([node for node in nodes if node.depth > backlog.max_depth])
        return result

    # What the watch calls.

    @property
    def is_watchable(self) -> bool:
        return jit_recording() is self and not self.program.is_in_effect

    def show_types(self, frame: FrameType, line: Line) -> None:
        """Give a line plain numbers."""
        self._substitution.show_types(line.attributes | line.strings | line.names)
        variables = frame.f_locals
        for name in line.names & {*variables}:
            if (value := without_symbols(variables[name], fixed)) is not variables[name]:
                variables[name] = value

    def refuse(self, reason: str) -> None:
        """Let the rest of the call run as it would without `jit`."""
        is_open = self.caller is not None
        self._note_refusal(reason)
        self.abandon()
        if is_open and self.arguments.copies and not self._is_settled:
            self.arguments.share_copies()

    def _note_refusal(self, reason: str, may_pass: bool = False) -> None:
        if self.caller is not None and self.refusal is None:
            line = line_of() if self.watch.is_running else ""
            self.refusal = Refusal(line, reason.removeprefix("jit: "), may_pass)

    # What tensors call. A transform inside may still do so once this is closed.

    def capture(self, owner: Handle) -> Handle:
        """What has the owner's node while the function runs."""
        if self.caller is None:
            return owner
        if (at := self.positions.get(id(owner))) is not None:
            return self.inputs[at].holder
        if not isinstance(owner, Tensor) or 0 in owner._node.shape:
            return owner
        if self._has_made(owner) and owner._node.serial > self._start:
            return owner
        if self.arguments.copies:
            self._refuse_overlap([owner])
        return owner if self.caller is None else self._add(owner, ref(owner))

    def note_made(self, tensor: Handle) -> None:
        self._made[id(tensor)] = ref(tensor)

    def note_reached(self, tensors: Iterable[Handle]) -> None:
        """For tensors that an object of ours has, and that may be arguments too."""
        self.reads.owners.update(map(id, map(root_of, tensors)))

    def adopt(self, tensor: Tensor) -> None:
        """Treat a tensor that was just made, from no other, as if it had existed before."""
        if self.caller is not None:
            self._made.pop(id(tensor), None)
            self.has_made_state = True
            self._add(tensor, ref(tensor))

    def grad_of(self, tensor: Tensor) -> Tensor | None:
        if self.caller is not None and id(tensor) in self._grads:
            return self._grads[id(tensor)][1]
        fetch = partial(_grad_of, ref(tensor))
        grad = fetch()
        if self.caller is not None and not self._has_made(tensor):
            self._grads[id(tensor)], self.grads_read[id(tensor)] = (tensor, grad), grad
            if grad is None:
                if id(tensor) not in self.arguments.positions:  # Or else the key has it.
                    depends_on(lambda: fetch() is None)
                return None
            if id(grad) in self.positions or id(grad) in self.reads.owners:
                self.note_reached([grad])  # One input serves both ways.
                self._require_same(fetch, grad)
            if id(grad) not in self.positions:
                self._add(grad, fetch)
        return grad

    def set_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        if self.caller is None or self._has_made(tensor):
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

    # The end.

    def close(self) -> None:
        """For a call that its plan is going to finish."""
        self.caller = self.program.caller = None
        if self in open_recordings:
            open_recordings.remove(self)

    def release(self, is_planned: bool) -> None:
        """Drop all that it holds. Its parts refer to each other, and must not wait for `gc`."""
        self.program.refuse = None
        for _, _, tracer, _, _ in self.inputs if is_planned else ():
            if type(tracer.value) is Placeholder:
                tracer.value = Storage(None, None)
            if tracer.tape is not None and not tracer.tape.is_leaf:
                tracer.tape.edges = ()
        vars(self.reads).clear()
        vars(self).clear()
        self.caller = None

    def abandon(self) -> None:
        """Close it, and leave the tensors as a call without `jit` would have."""
        with lock:
            if self.caller is None:
                return
            self._resolve()
            self.close()
            for tensor, grad in self.written_grads():
                tensor._grad = grad
            for owner, _, tracer, holder, _ in self.inputs:
                if holder._node is not tracer:
                    owner._node = holder._node

    def _resolve(self) -> None:
        """Let each tracer stand for its tensor's real value."""
        for _, original, tracer, _, _ in self.inputs:
            if type(tracer.value) is Placeholder:
                tracer.op, tracer.srcs, tracer.value = KEPT, (original,), None

    def _resolve_for_thread(self) -> None:
        self._note_refusal("another thread reads its tensors; return them first")
        self._resolve()

    def _require_same(self, fetch: Callable[[], Any], grad: Tensor) -> None:
        weak = ref(grad)
        self.program.derive(lambda: fetch() is weak(), (), is_specialized=True)

    def _has_made(self, tensor: Handle) -> bool:
        made = self._made.get(id(tensor))
        return made is not None and made() is tensor

    def _add(self, owner: Handle, fetch: Callable[[], Any] | None) -> Handle:
        if exports:
            with recording_into(None):
                take_host_writes([owner])
        with lock:  # So that no replay in another thread is overwriting the node.
            original = owner._node
            if 0 in original.shape:
                tracer = untracked(original, always_new=True)
            else:
                tracer = Node(BUFFER, (), original.shape, original.dtype, original.device, 0)
                tracer.value = Placeholder(self._resolve_for_thread)
            tracer.is_weak = original.is_weak
            if original.tape is not None and original.tape.is_leaf:
                tracer.tape = original.tape
            elif original.tape is not None:
                tracer.tape = TapeNode(tracer, ((link_to(original), (_leave, ref(self))),))
                tracer.tape.has_tensor = True
            holder = Handle()
            holder._base, holder._node = None, tracer
            self.positions[id(owner)] = len(self.inputs)
            self.inputs.append(Input(owner, original, tracer, holder, fetch))
        return holder

    def _note_array(self, array: Any) -> None:
        """A recording keeps its writes to itself, so an array would not show them."""
        from pyweb_tensor._src.tensor.exporting import is_mirrored

        if self.arguments.overlaps([array]) or (exports and is_mirrored(array)):
            self.refuse(
                "it reads a NumPy array that shares its elements with an argument or a tensor; "
                "reach them in one way only"
            )

    def _refuse_overlap(self, owners: Iterable[Handle]) -> None:
        if self.arguments.overlaps(owners):
            self.refuse(
                "it gets a very large tensor from outside, and a part of that as an argument; "
                "reach it in one way only"
            )

    def _renew(self, x: Any) -> Any:
        if isinstance(x, Tensor):
            return self._renew_tensor(x)
        kind = type(x)
        if is_value(x) or kind is SymbolicScalar:
            return x
        if isinstance(x, Model) and self.reads.has_reached(x):
            return x
        is_array = kind is np.ndarray and not x.dtype.hasobject
        if is_array and not (self.reads.has_reached(x) or self.reads.has_reached(x.base)):
            return x
        if is_record(x) and not self.reads.has_reached(x):
            return Record(kind, map_leaves(self._renew, vars(x)))
        self._note_refusal(
            f"it returns a {kind.__name__}; return tensors and numbers, or dicts, lists, tuples "
            "and dataclasses of them"
        )
        return x

    def _renew_tensor(self, x: Any) -> Any:
        """A view of a new tensor becomes an owner, unless the caller could tell."""
        root = root_of(x)
        self.capture(root)
        if self.caller is None or id(base_of(x)) in self.positions:
            return x
        if id(x) not in self._renewed:
            sharing = self._handed_out.get(id(root), {})
            is_seen = id(root) in self.positions or len(sharing) > 1 or not is_writable(x)
            if x._base is not None and is_seen:
                base = self._renew_base(x._base)
                self._renewed[id(x)] = view_on(base, type(x), x._view)
                return self._renewed[id(x)]
            value = node_of(x)
            if sharing and not any(other.requires_grad for other in sharing.values()):
                value = untracked(value)
            if value.tape is not None and value.tape.owner and value.tape.owner() is x:
                self._note_refusal("it returns a new leaf; call requires_grad_() on its result")
                return x
            if getattr(x, "__dict__", None):
                self._note_refusal("it returns a tensor with attributes; set those outside")
                return x
            self._renewed[id(x)] = fresh = x._wrap(value)
            if not x._is_scalar:
                fresh._is_array = True
        return self._renewed[id(x)]

    def _renew_base(self, base: Any) -> Any:
        if isinstance(base, VirtualOwner):
            return rebuilt(type(base), base.parts(), self._renew_base)
        return self._renew_tensor(base) if isinstance(base, Tensor) else base


def _leave(g: Node, weak: "ref[Recording]") -> Node:
    """The VJP from a tracer to the tracked result that it stands for."""
    if (recording := weak()) is not None and recording.caller is not None:
        recording.refuse(
            "its backward pass goes on into a tensor that was computed before the call; "
            ".detach() that tensor, or call backward() outside"
        )
    return g


def _grad_of(weak: "ref[Tensor]") -> Tensor | None:
    return getattr(weak(), "_grad", None)
