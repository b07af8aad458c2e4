"""Python kernels. A task runs whole workgroups, and each of those four threads at a time.

At a barrier, the four save their state and the next four have their turn. To resume, they go
through the function again with no lane active, which does nothing, until they reach that barrier.
"""

from itertools import groupby

from pyweb_tensor._src.backends.wasm.codegen import memory
from pyweb_tensor._src.backends.wasm.codegen.assembler import I32, I64, Function, Word
from pyweb_tensor._src.backends.wasm.codegen.emitter import (
    SCALAR_WORDS,
    Statements,
    has_expressions,
)
from pyweb_tensor._src.backends.wasm.codegen.expressions import EXPRESSIONS
from pyweb_tensor._src.backends.wasm.codegen.lanes import (
    LANES,
    Lanes,
    constant,
    lane_numbers,
    splat,
    where,
)
from pyweb_tensor._src.backends.wasm.codegen.launch import Launch
from pyweb_tensor._src.backends.wasm.codegen.matmul import SCRATCH_BYTES
from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.compiler.ir import Call
from pyweb_tensor._src.graph.dtypes import uint32, words
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.sizes import VECTOR_BYTES, ceil_div, round_up

TASK_THREADS = 1024
FINISHED = -1  # In place of the barrier that four threads wait at. Zero is the start.
ATOMICS = {1: "i32.cmpxchg8", 2: "i32.cmpxchg16", 4: "i32.cmpxchg", 8: "i64.atomic_add"}  # By size.


def describe(call: Call) -> Launch | None:
    """The arguments are the buffers, the number of workgroups, and the parameters."""
    function, groups, fixed = call.arg
    if not has_expressions(function) or _layout(function)[-1] > SCRATCH_BYTES:
        return None
    slots = [array.buffer for array in call.sources]
    arguments, patches = [groups], []
    for number, dtype in enumerate(function.parameters):
        if number >= len(fixed):
            at, record = len(slots) + len(arguments), call.scalars[number - len(fixed)]
            patches += [(at + word, record, 32 * word) for word in range(words(dtype))]
        arguments += [fixed[number] if number < len(fixed) else 0, *[0] * (SCALAR_WORDS - 1)]
    tasks = ceil_div(groups, ceil_div(TASK_THREADS, function.threads))
    return Launch(_write, function, tasks, slots, arguments, patches)


def _barriers(body: ir.Body) -> int:
    return sum(statement == ir.BARRIER for statement in ir.walk(body))


def _layout(function: ir.Function) -> list[int]:
    """Where in scratch memory each array starts, then the threads' states, and then their end."""
    starts = [0]
    for array in function.arrays:
        starts.append(starts[-1] + round_up(array.size * array.dtype.itemsize, VECTOR_BYTES))
    masks = 2 * sum(isinstance(s, (ir.If, ir.Loop, ir.For)) for s in ir.walk(function.body))
    vectors = 2 + masks + sum(map(words, function.dtypes)) if _barriers(function.body) else 1
    return [*starts, starts[-1] + ceil_div(function.threads, LANES) * vectors * VECTOR_BYTES]


def _write(function: ir.Function, features: frozenset[str]) -> bytes:
    f, (*starts, states, end) = Function(features), _layout(function)
    buffers = sum(not array.size for array in function.arrays)
    arrays = [f.argument(at) for at in range(buffers)] + [f.scratch + x for x in starts[buffers:]]
    inputs = {
        number: memory.load_argument(f, buffers + 1 + SCALAR_WORDS * number, dtype)
        for number, dtype in enumerate(function.parameters)
    }
    batch, quads = ceil_div(TASK_THREADS, function.threads), ceil_div(function.threads, LANES)
    first, pitch = f.task * batch, (end - states) // quads
    with f.counting(first, first + (f.argument(buffers) - first).at_most(batch)) as group:
        if states:
            f.emit("memory.fill", f.scratch.local, f.word(0).local, f.word(states).local)
        with f.counting(0, quads) as quad:
            (f.scratch + quad * pitch).store(f.word(0), states)
        with f.nested("loop") as again:
            is_waiting = f.word(0).variable()
            with f.counting(0, quads) as quad, f.nested("block") as leave:
                inputs[ir.GROUP] = splat(group)
                inputs[ir.THREAD] = splat(quad * LANES) + lane_numbers(f)
                state = f.scratch + quad * pitch + states
                Threads(function, inputs, arrays, state, is_waiting, leave).block(function.body)
            f.jump(again, is_waiting)
    return f.module()


class Threads(Statements):
    def __init__(
        self,
        function: ir.Function,
        inputs: dict[int, Lanes],
        arrays: list[Word],
        state: Word,
        is_waiting: Word,
        leave: int,
    ) -> None:
        self.arrays, self.state, self.is_waiting, self.leave = arrays, state, is_waiting, leave
        self.passed = 0  # How many barriers have been written.
        self.resume = state.load()
        state.store(state.f.word(FINISHED))
        active = (inputs[ir.THREAD] < function.threads) & splat(self.resume).equals(0)
        super().__init__(state.f, function, inputs, active)

    def block(self, body: ir.Body) -> None:
        if not _barriers(body):
            super().block(body)
            return
        for waits, statements in groupby(body, lambda statement: bool(_barriers((statement,)))):
            if waits:
                super().block(tuple(statements))
            else:
                self.if_entered(tuple(statements))

    def enters(self, body: ir.Body) -> Word:
        if not (count := _barriers(body)):
            return self.active.any()
        return self.active.any() + (self.resume - (self.passed + 1)).apply("lt_u", count)

    def statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Load(value, array, position):
                base, dtype = self.arrays[array], self.function.arrays[array].dtype
                indices = self.values[position]
                self.define(value, memory.load_likely_run(base, indices, dtype, self.active))
            case ir.Store(array, position, source):
                base, dtype = self.arrays[array], self.function.arrays[array].dtype
                indices = self.values[position]
                memory.store_masked(base, indices, self.values[source], dtype, self.active)
            case ir.Atomic():
                self._atomic(statement)
            case ir.BARRIER:
                self._barrier()
            case _:
                super().statement(statement)

    def _barrier(self) -> None:
        f, self.passed = self.f, self.passed + 1
        kept = [self.active, *self.masks, *self.values.values()]
        vectors = [Lanes(f, "u", [part]) for value in kept for part in value.parts]
        with f.when(self.active.any()):
            for at, vector in enumerate(vectors, 1):
                memory.store_run(self.state, vector, uint32, at * VECTOR_BYTES)
            self.state.store(f.word(self.passed))
            self.is_waiting.set(f.word(1))
            f.jump(self.leave)
        with f.when(self.resume.apply("eq", self.passed)):
            for at, vector in enumerate(vectors, 1):
                vector.set(memory.load_run(self.state, uint32, at * VECTOR_BYTES))
            self.resume.set(f.word(0))

    def _atomic(self, atomic: ir.Atomic) -> None:
        f, dtype = self.f, self.function.arrays[atomic.array].dtype
        operand = self.values[atomic.operand]
        before = constant(f, dtype._compute_type, 0).variable()
        places = memory.addresses_of(self.arrays[atomic.array], self.values[atomic.position], dtype)
        name, aligned = ATOMICS[dtype.itemsize], bytes([dtype.itemsize.bit_length() - 1, 0])
        for lane, place in enumerate(places):
            with f.when(self.active.word(lane)), f.nested("loop") as again:
                if dtype.itemsize == 8:
                    found = f.value(I64, name, place.local, operand.scalar(lane), tail=aligned)
                    old = before.each(dtype._compute_type, lambda _: found)  # noqa: B023
                    before.set(where(lane_numbers(f).equals(lane), old, before))
                    continue
                seen = place.load().apply("and", {1: 0xFF, 2: 0xFFFF}.get(dtype.itemsize, -1))
                stored = splat(seen).view(dtype._compute_type)
                old = memory.unpacked(stored, dtype).reordered((0,) * 4)
                new = operand if atomic.op is COPY else EXPRESSIONS[atomic.op](old, operand)
                if atomic.expected is not None:
                    new = where(old.view("i").equals(self.values[atomic.expected]), new, old)
                bits = Lanes(f, "i", memory.packed(new.reordered((lane,) * 4), dtype)).scalar(0)
                found = f.value(I32, name, place.local, seen.local, bits, tail=aligned)
                f.jump(again, Word(f, found).apply("ne", seen))
                before.set(where(lane_numbers(f).equals(lane), old, before))
        self.define(atomic.value, before)
