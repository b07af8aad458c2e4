"""A graph that is planned once and then run on other inputs, with no nodes built or traced."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.locking import HAS_THREADS
from pyweb_tensor._src.backends.pool import Buffer, counters
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.compiler.ir import Plan
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.node import Node, next_serial
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.storage import Guard, Storage
from pyweb_tensor._src.graph.symbolic import is_symbolic
from pyweb_tensor._src.runtime.flush import launch
from pyweb_tensor._src.runtime.plans import compile_graph, executable_for, remember
from pyweb_tensor._src.runtime.reading import prefetch
from pyweb_tensor._src.runtime.trace import release, trace


class Stages(NamedTuple):
    """A plan in two parts, and the output that the first completes."""

    first: Plan
    second: Plan
    slot: int
    shape: Shape
    dtype: DType


class Recorded:
    """The plan for `outputs`, which are pending and not views.

    An output that another is built on may share that one's kernel, unless it is in `eager`.
    The plan may overwrite those of `tracers` that are in `spare`.

    `successors` has, by position, the tracer that each of some outputs replaces and is like in all
    but its values. If the plan overwrites that input, a launch can reuse its node for the output.

    `awaited` is the position of an output that the program may wait for, such as a loss. While it
    does, the plan runs in two stages, so that the wait ends with the first.

    `variables` are constants whose bits each launch gives, as its first `numbers`.
    """

    def __init__(
        self,
        backend: Backend,
        tracers: Sequence[Node],
        spare: set[Node],
        outputs: Sequence[Node],
        eager: set[Node],
        successors: Mapping[int, int],
        awaited: int | None = None,
        variables: Sequence[Node] = (),
    ) -> None:
        self.backend = backend
        used = {src for node in trace(outputs)[0] for src in node.srcs}
        roots = [node for node in outputs if node in eager or node not in used]
        nodes, (structure, edges, count) = trace(roots)
        guards: list[Any] = [node.value for node in nodes if type(node.value) is Guard]
        flags = {guard.flag: guard.make_error for guard in guards}
        results = {*outputs, *flags}
        structure = tuple(
            (*part[:-1], node not in spare if node.op is BUFFER else node in results)
            for node, part in zip(nodes, structure, strict=True)
        )
        hash(structure)  # Specializes any symbolic scalar that is part of a shape or a setting.
        self._plan = plan = compile_graph(backend, nodes, (structure, edges, count))[0]

        numbers = {tracer: at for at, tracer in enumerate(tracers)}
        self._frozen = [nodes[at] for at in plan.inputs if nodes[at] not in numbers]
        numbers |= {node: len(tracers) + at for at, node in enumerate(self._frozen)}
        self._sources = [numbers[nodes[at]] for at in plan.inputs]
        self.reads = [source for source in self._sources if source < len(tracers)]
        self.overwrites = [self._sources[slot] for slot in plan.overwritten]

        self._symbolic: list[tuple[int, int]] = []  # (record, the position of its number)
        self._fixed = dict(plan.constants)
        given = {node: at for at, node in enumerate(variables)}
        for record, at in plan.arguments:
            value = nodes[at].value
            if nodes[at] in given or is_symbolic(value):
                self._symbolic.append(
                    (record, value.slot if is_symbolic(value) else given[nodes[at]])
                )
            else:
                self._fixed[record] = int(value)
        slots = {nodes[at]: slot for at, slot in plan.outputs}
        overwritten = {*self.overwrites}
        self.reused = {at: tracer for at, tracer in successors.items() if tracer in overwritten}
        self._outputs = [
            (slots[node], self.reused.get(at), node.shape, node.dtype)
            for at, node in enumerate(outputs)
        ]
        self._guards = [(slots[flag], flag.dtype, error) for flag, error in flags.items()]
        self._token = object()
        self._stages = None if awaited is None else self._staged(self._outputs[awaited])
        self._readbacks = counters.readbacks
        if plan.plan.flow:
            self._compile_again()
        else:
            remember(backend, self._token, backend.bake(plan.executable, self._fixed))
        self._graph = nodes

    def _staged(self, output: tuple[int, int | None, Shape, DType]) -> "Stages | None":
        """None unless much of the work comes after the output and the guards."""
        plan, (slot, _, shape, dtype) = self._plan.plan, output
        if plan.flow or not self.backend.reads_ahead:
            return None
        early = {slot, *(flag for flag, _, _ in self._guards)}
        written = [{array.buffer for array in kernel.written} for kernel in plan.kernels]
        cut = max((at + 1 for at, slots in enumerate(written) if slots & early), default=0)
        if not 0 < 3 * cut <= 2 * len(written):
            return None
        first, second = plan.kernels[:cut], plan.kernels[cut:]
        return Stages(
            plan._replace(kernels=first), plan._replace(kernels=second), slot, shape, dtype
        )

    def forget_graph(self) -> None:
        """Free the recorded nodes, once nothing else refers to the newest."""
        release(self._graph)

    def launch(
        self,
        inputs: list[Node],
        numbers: list[Any],
        spare: list[Buffer] | None,
        reuses: bool = False,
    ) -> list[Node] | Steps[list[Buffer] | None]:
        """The outputs, started on these stored inputs with the host program's `numbers`.

        Or what to wait for first, which gives the next try's `spare`. The caller holds the lock.
        If it `reuses` nodes, each of the inputs that it overwrites has to be one tensor's alone.
        """
        backend, every = self.backend, inputs + self._frozen
        sources = [every[source] for source in self._sources]
        values = self._fixed
        if self._symbolic:
            values = values | {record: numbers[slot] for record, slot in self._symbolic}
        stages = self._stages if counters.readbacks != self._readbacks else None
        if stages:
            executable, rest = backend.plans.get((self._token,)) or self._compile_stages(stages)
        else:
            executable = backend.plans.get(self._token) or self._compile_again()
        started = launch(backend, self._plan, executable, sources, values, spare)
        if not isinstance(started, tuple):
            return started
        buffers, number, guards = started
        self._readbacks = counters.readbacks
        for slot, dtype, make_error in self._guards:
            buffers[slot].written = number
            flag = Node(BUFFER, (), (), dtype, backend, 0, None, Storage(None, buffers[slot]))
            guards += (Guard(flag, make_error),)
        if stages:
            awaited = Storage(None, buffers[stages.slot], guards)
            awaited.buffer.written = number
            prefetch(Node(BUFFER, (), stages.shape, stages.dtype, backend, 0, None, awaited))
            number = backend.run(rest, buffers, values, ())
        outputs = []
        for slot, reused, shape, dtype in self._outputs:
            buffer = buffers[slot]
            if not stages or slot != stages.slot:
                buffer.written = number
            if reused is None or not reuses:
                node = Node(
                    BUFFER, (), shape, dtype, backend, 0, None, Storage(None, buffer, guards)
                )
            else:
                node = inputs[reused]
                storage, node.device = node.value, backend
                storage.buffer, storage.host, storage.guards = buffer, None, guards
                # The serial tells a tensor's versions apart. Another thread may have just built on
                # this node, and a source comes before its user.
                node.serial = node.serial - 1 if HAS_THREADS else next_serial()
            outputs.append(node)
        return outputs

    def _compile_stages(self, stages: Stages) -> tuple[Any, Any]:
        backend, generation = self.backend, self.backend.generation
        first = executable_for(backend, stages.first, self._fixed)
        both = first, executable_for(backend, stages.second, self._fixed)
        if backend.generation != generation:  # It has forgotten the shaders of the first.
            both = executable_for(backend, stages.first, self._fixed), both[1]
        remember(backend, (self._token,), both)
        return both

    def _compile_again(self) -> Any:
        """After the device's cache has dropped the executable."""
        backend = self.backend
        executable = executable_for(backend, self._plan.plan, self._fixed)
        remember(backend, self._token, executable)
        return executable
