"""A finished recording: checking that it fits a call, running it, and handing out its results."""

from typing import Any, NamedTuple
from weakref import ref

from pyweb_tensor._src.autograd.tape import as_leaf
from pyweb_tensor._src.backends.locking import HAS_THREADS, lock
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.compiler.fusion import FREE
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import BUFFER, EMPTY
from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor._src.graph.symbolic import is_symbolic
from pyweb_tensor._src.runtime.flush import backend_of, flush, supersede, try_flush
from pyweb_tensor._src.runtime.plans import readers_of
from pyweb_tensor._src.runtime.replay import Recorded
from pyweb_tensor._src.runtime.trace import any_shared
from pyweb_tensor._src.tensor.handle import Handle
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.arguments import Arguments
from pyweb_tensor._src.transforms.recording import Recording, check_aliases, dead_end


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
    def __init__(self, recording: Recording) -> None:
        """Plan the recording, which has to be open still, as does a device."""
        self._program = recording.program
        inputs = recording.inputs
        self._fetches = [given.fetch for given in inputs if given.fetch is not None]
        self._signatures = _signatures(
            [given.original for given in inputs if given.fetch is not None]
        )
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
        if _signatures(nodes[self._arguments :]) != self._signatures:
            return None
        backend = backend_of(nodes)
        return owners if backend is self.recorded.backend else None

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


def _signatures(nodes: list[Node]) -> list[tuple[Any, ...]]:
    return [(node.shape, node.dtype, node.tape is None) for node in nodes]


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

    return all(e.edges is not None for e in reachable([node.tape]))
