"""Recording a function's work once, and replaying it."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast
from weakref import ref

from pyweb_tensor._src.autograd.tape import as_leaf
from pyweb_tensor._src.backends.locking import HAS_THREADS, lock
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.compiler.fusion import FREE
from pyweb_tensor._src.graph.errors import warn
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.modes import is_recording, modes
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import BUFFER, EMPTY
from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor._src.graph.symbolic import is_symbolic
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import backend_of, flush, supersede, try_flush
from pyweb_tensor._src.runtime.plans import readers_of
from pyweb_tensor._src.runtime.replay import Recorded
from pyweb_tensor._src.runtime.trace import any_shared
from pyweb_tensor._src.tensor.handle import Handle
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.bindings import Bindings, Search
from pyweb_tensor._src.transforms.recording import Arguments, Recording, check_aliases, dead_end

MAX_RECORDINGS = 64
F = TypeVar("F", bound=Callable[..., Any])


class Result:
    """How to make one of the tensors that a call hands out."""

    def __init__(self, tensor: Tensor, output: int | None) -> None:
        node = tensor._node
        self._kind = type(tensor)
        self._is_array = not tensor._is_scalar
        self._output = output
        self._empty = constant(0, node.dtype, node.shape) if output is None else None
        self._is_tracked = _awaits_backward(node)

    def make(self, outputs: list[Node]) -> Tensor:
        node = self._empty or outputs[self._output or 0]
        if self._is_tracked:
            node = untracked(node, always_new=True)
            node.tape = dead_end(node)
        tensor = self._kind._wrap(node)
        if self._is_array:
            tensor._is_array = True
        return tensor


class Number:
    """A symbolic scalar among the results."""

    def __init__(self, slot: int) -> None:
        self.slot = slot


class Write(NamedTuple):
    input: int
    output: int
    is_leaf: bool | None  # Afterwards. None for an argument, whose place on the tape stays.


class JitExecutable:
    """A finished recording: checking that it fits a call, running it, handing out its results."""

    def __init__(self, recording: Recording) -> None:
        """Plan the recording, which has to be open still, as does a device."""
        self._program = recording.program
        inputs = recording.inputs
        self._fetches = [given.fetch for given in inputs if given.fetch is not None]
        reached = [given.original for given in inputs if given.fetch is not None]
        self._signatures = [(node.shape, node.dtype, node.tape is not None) for node in reached]
        self._arguments = len(inputs) - len(self._fetches)
        outputs: dict[Node, Node] = {}
        positions: dict[Node, int] = {}

        def output(node: Node) -> int:
            if node not in outputs:
                is_stored = node.op not in (*FREE, BUFFER, EMPTY)
                outputs[node] = node if is_stored else untracked(node, always_new=True)
                positions[node] = len(positions)
            return positions[node]

        def result(x: Any) -> Any:
            if isinstance(x, Tensor):
                return Result(x, output(x._node) if x.size else None)
            return Number(x.slot) if is_symbolic(x) else x

        self._writes, spare = [], set()
        for at, (given, final) in enumerate(zip(inputs, recording.finals, strict=True)):
            if final.size and (final if given.fetch else _uncopied(final)) is not given.tracer:
                is_leaf = final.tape is not None and final.tape.is_leaf
                own = untracked(final, always_new=True) if final in outputs else final
                self._writes.append(Write(at, output(own), is_leaf if given.fetch else None))
                spare.add(given.tracer)
        self._result = map_leaves(result, recording.result)
        grads = recording.written_grads()
        self._grads = [(ref(owner), result(grad)) for owner, grad in grads]
        self._stale_grads = [ref(x) for x, _ in grads if id(x) not in recording.grads_read]
        # A gradient that waited for the optimizer's kernel would keep its activations until then.
        eager = {outputs[grad._node] for _, grad in grads if grad is not None and grad.size}

        originals = [given.original for given in inputs]
        backend = backend_of([*originals, *outputs])
        assert backend is not None
        tracers = [given.tracer for given in inputs]
        self.recorded = Recorded(backend, tracers, spare, list(outputs.values()), eager)
        self._overwrites = frozenset(self.recorded.overwrites)

    def fit(self, arguments: Arguments) -> tuple[list[Handle], list[Any]] | None:
        """The tensors and the numbers for a call, or None if it needs another recording."""
        owners = self._owners(arguments)
        if owners is None:
            return None
        numbers = self._program.check(arguments.numbers)
        if numbers is None:
            return None
        if self._arguments and self._writes:
            reached = arguments.uncopied(owners) if arguments.copies else owners
            if len(set(map(id, reached))) < len(reached):
                written = {write.input for write in self._writes}
                check_aliases(reached, [at in written for at in range(len(reached))])
        return owners, numbers

    def run_recorded_call(self, owners: list[Handle]) -> Any:
        """Run the call that was recorded, whose work on the host has been done."""
        return self.replay(owners, self._program.values, has_effects=False)

    def replay(self, owners: list[Handle], numbers: list[Any], has_effects: bool = True) -> Any:
        """The tensors that it overwrites get their new nodes before the lock is let go."""
        spare = None
        while True:
            with lock:
                wait: Steps[Any] | None = self._store_inputs(owners)
                if wait is None:
                    if has_effects:
                        has_effects = False
                        self._program.finish(numbers)
                    self._drop_stale_grads()
                    outputs = self.recorded.launch([x._node for x in owners], numbers, spare)
                    if isinstance(outputs, list):
                        self._store_outputs(owners, outputs)
                        break
                    wait = outputs
            spare = run_blocking(wait)

        def made(x: Any) -> Any:
            if isinstance(x, Result):
                return x.make(outputs)
            return numbers[x.slot] if isinstance(x, Number) else x

        return map_leaves(made, self._result)

    def _drop_stale_grads(self) -> None:
        for weak in self._stale_grads:
            if (owner := weak()) is not None:
                owner._grad = None

    def _store_outputs(self, owners: list[Handle], outputs: list[Node]) -> None:
        for at, output, is_leaf in self._writes:
            target, node = owners[at], outputs[output]
            old = target._node
            if is_leaf is None or (is_leaf and old.tape is not None):
                node.tape = old.tape if old.tape is not None and old.tape.is_leaf else None
            elif is_leaf:
                node = as_leaf(node, target)
            target._node = node
            if HAS_THREADS and at in self._overwrites:
                supersede(old, outputs[output])
        for weak, grad in self._grads:
            if (owner := weak()) is not None:
                owner._grad = grad and grad.make(outputs)

    def _owners(self, arguments: Arguments) -> list[Handle] | None:
        owners = arguments.owners + [fetch() for fetch in self._fetches]
        nodes = [owner._node for owner in owners if owner is not None]
        if len(nodes) < len(owners):
            return None
        for node, (shape, dtype, is_tracked) in zip(nodes[self._arguments :], self._signatures):  # noqa: B905
            if node.shape != shape or node.dtype is not dtype or (node.tape is None) is is_tracked:
                return None
        return owners if backend_of(nodes) is self.recorded.backend else None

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


def _uncopied(node: Node) -> Node:
    """`requires_grad_` gives an argument another node, and is no write."""
    while node.op is COPY:
        node = node.srcs[0]
    return node


def _awaits_backward(node: Node) -> bool:
    """Whether it is tracked, and no backward pass has used up its tape."""
    if node.tape is None:
        return False
    from pyweb_tensor._src.autograd.backward import reachable  # Late: inference never gets here.

    return all(tape_node.edges is not None for tape_node in reachable([node.tape]))


def jit(function: F) -> F:
    """Record a function's work at its first call, and replay it as one plan from then on.

    A replay runs none of the function's Python. It takes these as they are at that call: tensors,
    whether passed or reached from outside, and their gradients; int and float arguments, slice
    offsets included; random state; optimizers' settings and schedules. In-place writes take effect.
    Any other Python value that the function reads is frozen.

    It records again for other shapes, dtypes or training modes, for a number that Python code
    branches on or makes a shape of, and when a tensor, layer, hook, optimizer or generator that it
    reaches has been replaced. Reading a tensor's values inside it raises `JitError`.
    """
    jitted = _Jitted(function)

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        return jitted.call(args, options)

    return cast("F", call)


class _Jitted:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = getattr(function, "__name__", "the function")
        # By the arguments' key, the newest first.
        self._executables: dict[Hashable, list[tuple[Bindings, JitExecutable]]] = {}
        self._recordings = 0
        self._unreplayable = 0  # Recordings in a row that kept a tensor.

    def call(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if is_recording() or modes.is_in_grad or self._unreplayable > 1:
            return self._function(*args, **options)
        arguments = Arguments(args, options)
        if arguments.is_tracked:
            return self._function(*args, **options)
        roots = [self._function, *arguments.objects]
        for bindings, executable in self._executables.get(arguments.key, ()):
            if bindings.hold(roots) and (fitted := executable.fit(arguments)):
                result = executable.replay(*fitted)
                break
        else:
            result = self._record(arguments, roots)
        arguments.write_back()
        if backlog.pinned:
            backlog.publish()
        backlog.note_flush()
        return result

    def _record(self, arguments: Arguments, roots: list[Any]) -> Any:
        search = Search(roots)
        recording, executable = Recording(arguments, search.owner_ids()), None
        try:
            recording.run(self._function)
            recording.check_aliases()
            bindings = Bindings(search, {id(x.owner) for x in recording.inputs if x.fetch})
            if bindings.hold(roots) and not recording.keeps_tensors():
                executable = _planned(recording)
            _close(recording, is_replayed=executable is not None)
        except BaseException:  # Not `finally`: an interrupt can come just as that begins.
            _close(recording, is_replayed=False)
            arguments.write_back()
            backlog.publish()
            raise
        if executable is None:
            self._note_unreplayable()
            return recording.result
        owners = [given.owner for given in recording.inputs]
        del recording, search
        executable.recorded.forget_graph()
        self._keep(arguments.key, bindings, executable)
        return executable.run_recorded_call(owners)

    def _note_unreplayable(self) -> None:
        """Once is no fault: the function may have made its state on first use."""
        self._unreplayable += 1
        if self._unreplayable > 1:
            warn(
                f"jit: {self._name} stores a tensor outside itself at every call, which a "
                "replay cannot do, so it runs without jit; return that tensor, or write into an "
                "existing one, as in `state[...] = new`"
            )

    def _keep(self, key: Hashable, bindings: Bindings, executable: JitExecutable) -> None:
        self._unreplayable = 0
        older = self._executables.pop(key, [])[: MAX_RECORDINGS - 1]
        self._executables[key] = [(bindings, executable), *older]
        if len(self._executables) > MAX_RECORDINGS:
            del self._executables[next(iter(self._executables))]
        self._recordings += 1
        if self._recordings == MAX_RECORDINGS:
            warn(
                f"jit: {self._name} has been recorded {MAX_RECORDINGS} times, which is slow; keep "
                "shapes the same, pass changing tensors as arguments, and use changing numbers "
                "only in arithmetic and as slice offsets"
            )


def _planned(recording: Recording) -> JitExecutable | None:
    """None if another thread has needed the value of one of its tensors."""
    if backend_of([given.original for given in recording.inputs]) is None:
        run_blocking(devices.open_default())
    with lock:
        return None if recording.is_resolved else JitExecutable(recording)


def _close(recording: Recording, is_replayed: bool) -> None:
    with lock:
        if recording.caller is not None:
            recording.close()
            if not is_replayed:
                recording.keep_effects()
