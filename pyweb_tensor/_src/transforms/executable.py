"""A finished recording: checking that it fits a call, running it, and handing out its results."""

from functools import partial
from itertools import repeat
from operator import call
from typing import Any, NamedTuple
from weakref import ref
from zlib import crc32

import numpy as np

from pyweb_tensor._src.autograd.tape import TapeNode, as_leaf
from pyweb_tensor._src.backends.locking import HAS_THREADS, lock
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.compiler.fusion import FREE
from pyweb_tensor._src.graph.functions.views import uncopied, untracked
from pyweb_tensor._src.graph.graphs import extract
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST, EMPTY
from pyweb_tensor._src.graph.pytree import leaves, map_leaves, structure_of
from pyweb_tensor._src.graph.symbolic import HostProgram, SymbolicScalar, fixed, is_symbolic
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.flush import backend_of, flush, supersede, try_flush
from pyweb_tensor._src.runtime.plans import readers_of
from pyweb_tensor._src.runtime.replay import Recorded
from pyweb_tensor._src.runtime.trace import any_shared
from pyweb_tensor._src.tensor.handle import (
    Handle,
    VirtualOwner,
    exports,
    locked,
    take_host_writes,
    ties,
)
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.arguments import Arguments, Same
from pyweb_tensor._src.transforms.bindings import replace_at
from pyweb_tensor._src.transforms.effects import Model, edits
from pyweb_tensor._src.transforms.recording import Recording
from pyweb_tensor._src.transforms.results import (
    Call,
    Fetched,
    Given,
    Number,
    Record,
    Result,
    Template,
    Viewed,
    Virtual,
)


class Write(NamedTuple):
    input: int
    output: int
    is_leaf: bool  # Afterwards.


class JitExecutable:
    def __init__(self, recording: Recording) -> None:
        """Take stock of the recording, which has to be open still. `plan` follows."""
        self.bindings = recording.bindings
        self.is_trusted = not recording.watch.has_seen_program
        self._has_made_state = recording.has_made_state
        self._summary: Any = None
        self.program: HostProgram
        inputs, arguments = recording.inputs, recording.arguments
        self._fetches = [given.fetch for given in inputs if given.fetch is not None]
        self._arguments = count = len(inputs) - len(self._fetches)
        self._signatures = [_signature(given.original) for given in inputs[count:]]
        # An argument that the function also reaches in another way has to be that very tensor.
        self._required = [
            (at, ref(owner))
            for at, owner in enumerate(arguments.owners)
            if id(owner) in recording.reads.owners
        ]
        self._positions: dict[Node, int] = {}  # Of the outputs.
        self._templates: dict[int, Template] = {}
        self._writes: list[Write] = []
        copies = {id(copy) for _, copy, _ in arguments.copies}
        for at, (owner, _, tracer, holder, _) in enumerate(inputs):
            final = holder._node
            if final.size and (uncopied(final) if id(owner) in copies else final) is not tracer:
                is_leaf = final.tape is not None and final.tape.is_leaf
                self._writes.append(Write(at, self._output(final, is_own=True), is_leaf))

        template = partial(self._template, recording)

        def locator(owner: Tensor) -> int | ref[Tensor]:
            return arguments.positions.get(id(owner), ref(owner))

        self._result, self._stored = map_leaves(template, (recording.result, recording.stored))
        grads = recording.written_grads()
        self._grads = [(locator(owner), template(grad)) for owner, grad in grads]
        self._stale_grads = [
            ref(x)
            for x, _ in grads
            if id(x) not in recording.grads_read and id(x) not in arguments.positions
        ]
        self._templates.clear()
        self._derivative: Any = None
        # With writes, no tensor may come in twice.
        self._reached = {
            id(x.owner) for x in inputs[count:] if self._writes and type(x.fetch) is ref
        }
        self._fetches_grads = bool(self._writes) and len(self._reached) < len(self._fetches)
        self._ties = _ties_between([given.owner for given in inputs]) if self._writes else set()
        self._arrays = [*map(ref, recording.reads.reached(np.ndarray))]

    def _template(self, recording: Recording, x: Any) -> Any:
        """A leaf that is the same in every call stands for itself."""
        if type(x) is Record:
            return Record(x.kind, map_leaves(partial(self._template, recording), x.fields))
        if id(x) not in self._templates and (made := self._new_template(recording, x)):
            self._templates[id(x)] = made
        return self._templates.get(id(x), x)

    def _new_template(self, recording: Recording, x: Any) -> Template | None:
        if isinstance(x, VirtualOwner):
            return Virtual(type(x), map_leaves(partial(self._template, recording), x.parts()))
        if isinstance(x, Tensor):
            if x._base is not None:
                return Viewed(x, self._template(recording, x._base))
            if (at := recording.positions.get(id(x))) is not None:
                return Given(at)
            return Result(x, self._output(x._node) if x.size else None)
        if type(x) is SymbolicScalar:
            return Number(x.slot) if is_symbolic(x) else Fetched(repeat(fixed(x)).__next__, None)
        if type(x) is np.ndarray:
            return Fetched(x.copy().copy, (x.shape, x.tobytes()))
        return Fetched(ref(x), Same(x)) if isinstance(x, Model) else None

    def _output(self, node: Node, is_own: bool = False) -> int:
        if is_own and node in self._positions:
            node, tape = untracked(node, always_new=True), node.tape
            node.tape = tape
        return self._positions.setdefault(node, len(self._positions))

    def plan(self, recording: Recording, earlier: "JitExecutable | None") -> bool:
        """A device has to be open. Gives whether the recording agrees with the `earlier` one."""
        tracers, values = [given.tracer for given in recording.inputs], [*self._positions]
        self._positions.clear()
        self._weak = [at for at, node in enumerate(values) if node.is_weak]
        spare = {tracers[write.input] for write in self._writes}
        tracked = [at for at, x in enumerate(values) if x.tape and not x.tape.is_leaf]
        self._spent = [at for at in tracked if not _awaits_backward(values[at])]
        if tracked := [at for at in tracked if at not in self._spent]:
            from pyweb_tensor._src.transforms.replayed_gradients import Derivative

            self._derivative = Derivative(recording, values, tracked)
            if recording.refusal:
                return True
            spare -= {tracers[at] for at in self._derivative.inputs}
            values += self._derivative.residuals
        if earlier is not None or not self.is_trusted:
            self._summary = self._summarize(recording, tracers, values)
        if earlier is not None:
            if self._summary == earlier._summary:
                self.is_trusted, self._summary = True, None
            elif earlier._has_made_state:
                earlier = None
            else:
                return False
        outputs = [stored_form(node) for node in values]
        if earlier is None:
            checks = len(recording.program.checks)
            # A gradient that waited for the optimizer's kernel would keep its activations.
            grads = [grad for _, grad in self._grads if type(grad) is Result]
            eager = {outputs[grad._output] for grad in grads if grad._output is not None}
            backend = backend_of([*(given.original for given in recording.inputs), *outputs])
            assert backend is not None
            successors = {
                output: at
                for at, output, _ in self._writes
                if _is_like(values[output], tracers[at])
            }
            loss = self._loss(outputs)
            self.recorded = Recorded(backend, tracers, spare, outputs, eager, successors, loss)
            self._planning = recording.program.checks[checks:]
        else:
            self.recorded = earlier.recorded
            recording.program.extend(earlier.program, earlier._planning)
            self._graph = extract(tracers, outputs, bool)[2]
        self.program = recording.program.snapshot()
        self._overwrites = frozenset(self.recorded.overwrites)
        self._handovers = [x for x in self._writes if x.output not in self.recorded.reused]
        return True

    def _loss(self, outputs: list[Node]) -> int | None:
        """The position of the first number that a function with writes returns.

        That output loses the copy in which it was handed out, or it would be computed last.
        """
        for x in leaves(self._result) if self._writes else ():
            if type(x) is Result and (at := x._output) is not None and not outputs[at].shape:
                source = uncopied(outputs[at])
                if stored_form(source) is source and source not in outputs:
                    outputs[at] = source
                return at
        return None

    def _summarize(self, recording: Recording, tracers: list[Node], outputs: list[Node]) -> Any:
        """All that a replay does, to compare with another recording of the same function."""

        def leaf(x: Any) -> Any:
            if type(x) is Record:
                return structure_of(x.fields, leaf)
            return x.key if isinstance(x, Template) else repr(x)

        graph, captured, _ = extract(tracers, outputs, bool)
        steps = [(*step[:5], _slot_or_value(step.offset)) for step in graph.steps]
        hash(tuple(steps))  # Specializes any symbolic scalar that is part of a shape or a setting.
        data = [_slot_or_value(x.value) if x.op is CONST else Frozen(x) for x in captured]
        handed_out = structure_of((self._result, self._stored, [g for _, g in self._grads]), leaf)
        numbers = len(recording.program.values), recording.program.constants()
        return graph.inputs, steps, graph.outputs, data, self._writes, handed_out, numbers

    def forget_graph(self) -> None:
        """Free the recorded nodes, once the recording has gone."""
        self.recorded.forget_graph()
        nodes = vars(self).pop("_graph", [])
        while nodes:
            nodes.pop()

    def fit(self, arguments: Arguments) -> tuple[list[Handle], list[Any]] | None:
        """The tensors and the numbers for a call, or None if it needs another recording."""
        owners = [*arguments.owners, *map(call, self._fetches)]
        try:
            nodes = [owner._node for owner in owners]
        except AttributeError:  # One of them has gone.
            return None
        if (
            not _have_signatures(nodes[self._arguments :], self._signatures)
            or backend_of(nodes) is not self.recorded.backend
            or not self._reached.isdisjoint(arguments.positions)
            or (self._fetches_grads and len({*map(id, owners)}) < len(owners))
        ):
            return None
        may_alias = arguments.copies and self._writes
        if may_alias and arguments.overlaps([*owners, *map(call, self._arrays)]):
            return None
        if locked and not locked.isdisjoint([id(owners[at]) for at, _, _ in self._writes]):
            return None
        if self._writes and (ties or self._ties) and _ties_between(owners) != self._ties:
            return None
        for at, weak in self._required:
            if owners[at] is not weak():
                return None
        numbers = self.program.check(arguments.numbers)
        return None if numbers is None else (owners, numbers)

    def replay(
        self,
        arguments: Arguments,
        owners: list[Handle],
        numbers: list[Any],
        has_effects: bool = True,
    ) -> Any:
        """The tensors that it overwrites get their new nodes before the lock is let go."""
        if exports:
            take_host_writes(owners)
        spare = None
        while True:
            with lock:
                wait: Steps[Any] | None = self._store_inputs(owners)
                if wait is None:
                    if has_effects:
                        has_effects = False
                        self.program.finish(numbers)
                    for owner in map(call, self._stale_grads):
                        if owner is not None:
                            owner._grad = None
                    pinned = backlog.pinned  # These are published when their nodes are new.
                    reuses = not pinned or pinned.keys().isdisjoint(map(id, owners))
                    outputs = self.recorded.launch(
                        [x._node for x in owners], numbers, spare, reuses
                    )
                    if isinstance(outputs, list):
                        done = self._store_outputs(
                            arguments, Call(owners, numbers, outputs), reuses
                        )
                        break
                    wait = outputs
            spare = run_blocking(wait)
        return map_leaves(done.make, self._result)

    def _store_outputs(self, arguments: Arguments, done: Call, reuses: bool) -> Call:
        owners, outputs = done.owners, done.outputs
        for at in self._weak:
            outputs[at].is_weak = True
        for at in self._spent:  # Still tracked, but a second backward pass through it raises.
            outputs[at].tape = spent = TapeNode(outputs[at], ())
            spent.edges = None
        if self._derivative:
            self._derivative.attach([x._node for x in owners], outputs, done.numbers)
        for at, output, is_leaf in self._handovers if reuses else self._writes:
            target, node = owners[at], outputs[output]
            old = target._node
            if is_leaf:
                if old.tape is None:
                    node = as_leaf(node, target)
                else:
                    node.tape = old.tape
            target._node = node
            if HAS_THREADS and at in self._overwrites:
                supersede(old, outputs[output])
        for locator, grad in self._grads:
            owner = owners[locator] if isinstance(locator, int) else locator()
            if owner is not None:
                owner._grad = grad and grad.make(done)
        for at, value in self._stored.items():
            holder, key, _ = arguments.places[at]
            replace_at(holder, key, map_leaves(done.make, value))
            if arguments.variables[at].is_counted:
                edits.note()
        return done

    def _store_inputs(self, owners: list[Handle]) -> Steps[None] | None:
        """Compute pending inputs, and copy those to be overwritten that something else can see.

        If that has to wait, gives the rest of it.
        """
        pending = [
            owners[at]._node for at in self.recorded.reads if owners[at]._node.op is not BUFFER
        ]
        if pending and (obstacle := try_flush(pending, None)):
            return flush(pending, obstacle)
        pending.clear()
        if not any_shared([owners[at]._node for at in self._overwrites]):
            return None
        for at in self._overwrites:
            owner = owners[at]
            while any_shared([owner._node]) and (readers := readers_of([owner._node])):
                if obstacle := try_flush(readers, None):
                    return flush(readers, obstacle)
            if any_shared([owner._node]):
                pending.append(untracked(owner._node, always_new=True))
                pending[-1].tape, owner._node = owner._node.tape, pending[-1]
        if pending and (obstacle := try_flush(pending, None)):
            return flush(pending, obstacle)
        return None


def _ties_between(owners: list[Handle]) -> set[Any]:
    """Those that may carry a write from one of the owners to another, which a plan has to do.

    Any other tie passes a write on after the replay.
    """
    keys = {*map(id, owners)}
    return {
        tie
        for key in keys & ties.keys()
        for tie in ties[key]
        if all(end in keys or len(ties[end]) > 1 for end in tie.keys)
    }


class Frozen:
    """Stored data that a plan keeps. Two are equal if they are one node, or have the same bytes."""

    def __init__(self, node: Node) -> None:
        host = getattr(node.value, "host", None)
        self._serial = node.serial
        self._checksum = None if host is None else crc32(np.ascontiguousarray(host).data)

    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and (
            self._serial == other._serial
            or (self._checksum is not None and self._checksum == other._checksum)
        )


def stored_form(node: Node) -> Node:
    """The same value, in a node that a plan gives a buffer of its own."""
    return untracked(node, always_new=True) if node.op in (*FREE, BUFFER, EMPTY) else node


def _slot_or_value(x: Any) -> Any:
    return ("slot", x.slot) if is_symbolic(x) else fixed(x)


def _signature(node: Node) -> tuple[Any, ...]:
    return node.shape, node.dtype, node.is_weak, node.tape and node.tape.is_leaf


def _have_signatures(nodes: list[Node], signatures: list[tuple[Any, ...]]) -> bool:
    """Without a call or a tuple for each node, since every replay pays for this."""
    for node, (shape, dtype, is_weak, is_leaf) in zip(nodes, signatures, strict=True):
        if (
            node.shape != shape
            or node.dtype is not dtype
            or node.is_weak != is_weak
            or (node.tape and node.tape.is_leaf) is not is_leaf
        ):
            return False
    return True


def _is_like(new: Node, old: Node) -> bool:
    is_tracked_alike = new.tape is old.tape and (old.tape is None or old.tape.is_leaf)
    return is_tracked_alike and _signature(new) == _signature(old)


def _awaits_backward(node: Node) -> bool:
    """Whether no backward pass has used up the tape of a tracked node."""
    from pyweb_tensor._src.autograd.backward import reachable  # Late: inference never gets here.

    return all(tape_node.edges is not None for tape_node in reachable([node.tape]))
