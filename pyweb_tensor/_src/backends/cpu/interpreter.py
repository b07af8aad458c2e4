"""Running kernel IR with NumPy: each value is an array over the kernel's whole space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.compiler.ir import (
    BATCH,
    COLUMN,
    INDEX,
    LOAD,
    NO_SHIFT,
    PARAM,
    REDUCED,
    ROW,
    Access,
    Call,
    Instr,
    Kernel,
)
from pyweb_tensor._src.graph.dtypes import (
    Array,
    DType,
    bfloat16,
    decode,
    encode,
    from_bits,
    rounded,
)
from pyweb_tensor._src.graph.primitives.elementwise import ADD, COPY, Elementwise
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.primitives.reductions import DOT, Reduction
from pyweb_tensor._src.graph.primitives.routines import CustomCall

BATCH_THREADS = 2**15  # Threads at a time, so that their values stay in the cache.


def interpret(kernel: Kernel | Call, memory: Sequence[Array], values: Mapping[int, int]) -> None:
    if isinstance(kernel, Call):
        run_routine(kernel, memory, values)
    else:
        Interpreter(kernel, memory, values).run()


def run_routine(call: Call, memory: Sequence[Array], values: Mapping[int, int]) -> None:
    result, *sources = (
        np.ndarray(shape, dtype._stored, memory[buffer])
        for buffer, shape, dtype in (call.result, *call.sources)
    )
    with np.errstate(all="ignore"):
        if isinstance(call.op, CustomCall):
            run = run_threads if call.op is ir.THREADS else call.op.reference
            run(sources, [values[record] for record in call.scalars], call.arg)
        else:
            result[...] = call.op.reference(*sources, call.arg)


class Interpreter:
    """Runs one kernel on byte arrays. A value has size 1 on the dimensions it is constant along."""

    def __init__(self, kernel: Kernel, memory: Sequence[Array], values: Mapping[int, int]) -> None:
        self._kernel = kernel
        self._memory = memory
        self._values = values

    def run(self) -> None:
        code, stores = self._kernel.code, self._kernel.stores
        last_use = {arg: at for at, instr in enumerate(code) for arg in instr.args}
        last_use |= {store.value: len(code) for store in stores}
        results: dict[int, Array] = {}
        with np.errstate(all="ignore"):
            for at, instr in enumerate(code):
                result = self._compute(instr, [results[arg] for arg in instr.args])
                results[at] = rounded(np.asarray(result), instr.dtype)
                for arg in set(instr.args):
                    if last_use[arg] == at:
                        del results[arg]
        for access, value in stores:
            dtype, result = code[value].dtype, results[value]
            stored = encode(result, dtype) if dtype is bfloat16 else result
            self._strided(self._kernel.accesses[access], dtype)[...] = stored

    def _compute(self, instr: Instr, args: list[Array]) -> Any:
        kernel = self._kernel
        op, dtype, _, ref = instr
        if isinstance(op, ir.Vectorized):
            return run_vectorized(op, args)
        if isinstance(op, Elementwise):
            return op.reference(*args)
        if op is PARAM:
            scalar = from_bits(self._values[kernel.scalars[ref]], dtype)
            return scalar.reshape([1] * len(kernel.shape))
        if op is DOT:
            return self._dot(*(arg.astype(dtype.dtype, copy=False) for arg in args))
        if isinstance(op, Reduction):
            axes = tuple(dim for dim, role in enumerate(kernel.roles) if role == REDUCED)
            return op.reference(*np.broadcast_arrays(*self._expand(args, REDUCED)), axes)
        access = kernel.accesses[ref]
        if op is INDEX:
            return self._indices(access)
        return decode(np.asarray(self._load(instr, access, args)), dtype)

    def _load(self, instr: Instr, access: Access, args: list[Array]) -> Any:
        elements = self._memory[access.buffer].view(instr.dtype._stored)
        if instr.op is GATHER:
            return elements[access.offset :][args[0]]
        assert instr.op is LOAD
        if args:
            return np.where(args[0], elements.take(self._indices(access), mode="clip"), False)
        return self._strided(access, instr.dtype)

    def _offset(self, access: Access) -> int:
        shift = 0 if access.shift == NO_SHIFT else self._values[access.shift]
        return access.offset + shift

    def _shape(self, access: Access) -> list[int]:
        return [n if s else 1 for n, s in zip(self._kernel.shape, access.strides, strict=True)]

    def _strided(self, access: Access, dtype: DType) -> Array:
        return np.ndarray(
            self._shape(access),
            dtype._stored,
            self._memory[access.buffer],
            self._offset(access) * dtype.itemsize,
            [stride * dtype.itemsize for stride in access.strides],
        )

    def _indices(self, access: Access) -> Any:
        grids = np.indices(self._shape(access), sparse=True)
        terms = (grid * stride for grid, stride in zip(grids, access.strides, strict=True))
        return sum(terms, self._offset(access))

    def _expand(self, arrays: list[Array], roles: str) -> list[Array]:
        """The arrays at full size along the dimensions with these roles."""
        kernel = self._kernel
        full = [
            n if role in roles else 1 for n, role in zip(kernel.shape, kernel.roles, strict=True)
        ]
        return [np.broadcast_to(x, np.broadcast_shapes(x.shape, full)) for x in arrays]

    def _dot(self, a: Array, b: Array) -> Array:
        kernel = self._kernel
        batch, rows, columns, length = map(kernel.size, (BATCH, ROW, COLUMN, REDUCED))
        [a] = self._expand([a], BATCH + ROW + REDUCED)
        [b] = self._expand([b], BATCH + COLUMN + REDUCED)
        product: Array = a.reshape(batch, rows, length) @ b.reshape(batch, columns, length).mT
        rank = len(kernel.roles.rstrip(REDUCED))
        return product.reshape(*kernel.shape[:rank], *[1] * (len(kernel.shape) - rank))


# Running the statement IR with NumPy: many threads in step, each value an array over them.


def run_vectorized(op: ir.Vectorized, operands: Sequence[Array]) -> Array:
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    flat = [x.reshape(1) if x.size == 1 else np.broadcast_to(x, shape).ravel() for x in operands]
    result = np.empty(shape, op.function.dtypes[op.result].dtype)
    for start in range(0, result.size, BATCH_THREADS):
        part = result.reshape(-1)[start : start + BATCH_THREADS]
        inputs = {
            n: x if x.size == 1 else x[start : start + BATCH_THREADS] for n, x in enumerate(flat)
        }
        part[:] = Batch(op.function, inputs, [], part.size).values[op.result]
    return result


def run_threads(arrays: Sequence[Array], scalars: Sequence[int], setting: ir.Threads) -> None:
    function, groups, fixed = setting
    bits = [number & 0xFFFFFFFF for number in fixed] + list(scalars)
    inputs = {n: from_bits(bits[n], d).reshape(1) for n, d in enumerate(function.parameters)}
    buffers = [array.reshape(-1) for array in arrays]
    shared = function.arrays[len(buffers) :]
    at_once = BATCH_THREADS // max([function.threads, *(memory.size // 16 for memory in shared)])
    for first in range(0, groups, at_once):
        count = min(at_once, groups - first)
        group, thread = np.divmod(np.arange(count * function.threads, dtype="i4"), function.threads)
        inputs |= {ir.THREAD: thread, ir.GROUP: group + first}
        own = [np.zeros(count * memory.size, memory.dtype._stored) for memory in shared]
        Batch(function, inputs, buffers + own, thread.size)


class Batch:
    """Runs a function. A mask says which threads a statement is for.

    The others compute junk, and never use it. A barrier is free, as no thread is ever ahead.
    """

    def __init__(
        self, function: ir.Function, inputs: dict[int, Array], arrays: list[Array], count: int
    ) -> None:
        self._function = function
        self._inputs = inputs
        self._arrays = arrays
        self._variables = set(function.variables)
        self._nobody = np.zeros(count, bool)
        self._jumped = dict.fromkeys((ir.BREAK, ir.CONTINUE, ir.RETURN), self._nobody)
        self.values: dict[int, Array] = {
            variable: np.zeros(1, function.dtypes[variable].dtype) for variable in self._variables
        }
        self._run(function.body, ~self._nobody)

    def _run(self, body: ir.Body, mask: Array) -> Array:
        """Gives the threads that reach the block's end."""
        values, dtypes = self.values, self._function.dtypes
        count = np.count_nonzero(mask)
        for statement in body:
            if not count:
                break
            match statement:
                case ir.Compute(value, op, args):
                    result = values[args[0]]
                    if op is not COPY:
                        result = np.asarray(op.reference(*[values[arg] for arg in args]))
                        if result.dtype != dtypes[value]._stored:
                            result = rounded(result, dtypes[value])
                    if count < mask.size and value in self._variables:
                        result = np.where(mask, result, values[value])
                    values[value] = result
                case ir.Constant(value, bits):
                    values[value] = from_bits(bits, dtypes[value]).reshape(1)
                case ir.Input(value, number):
                    values[value] = self._inputs[number]
                case ir.Load(value, array, position):
                    found = self._arrays[array].take(self._places(array, position), mode="clip")
                    values[value] = decode(found, dtypes[value])
                case ir.Store(array, position, source):
                    stored = values[source]
                    stored = encode(stored, bfloat16) if dtypes[source] is bfloat16 else stored
                    places = _masked(self._places(array, position), mask)
                    self._arrays[array][places] = _masked(stored, mask)
                case ir.Atomic():
                    self._update(statement, mask)
                case ir.Control() if statement in self._jumped:
                    self._jumped[statement] = self._jumped[statement] | mask
                    return self._nobody
                case ir.If(condition, then, otherwise):
                    taken = mask & values[condition]
                    mask = self._run(then, taken) | self._run(otherwise, mask ^ taken)
                    count = np.count_nonzero(mask)
                case ir.Loop() | ir.For():
                    mask = self._repeat(statement, mask)
                    count = np.count_nonzero(mask)
        return mask

    def _repeat(self, loop: ir.Loop | ir.For, mask: Array) -> Array:
        values, jumped = self.values, self._jumped
        outer, entered = (jumped[ir.BREAK], jumped[ir.CONTINUE]), mask
        if isinstance(loop, ir.For):
            values[loop.value] = values[loop.start]
        while mask.any():
            if isinstance(loop, ir.For):
                mask = mask & (values[loop.value] < values[loop.stop])
            jumped[ir.CONTINUE] = self._nobody
            mask = self._run(loop.body, mask) | jumped[ir.CONTINUE]
            if isinstance(loop, ir.For):
                values[loop.value] = values[loop.value] + 1
        jumped[ir.BREAK], jumped[ir.CONTINUE] = outer
        return entered & ~jumped[ir.RETURN]

    def _places(self, array: int, position: int) -> Array:
        """Each workgroup has its own part of an array of workgroup memory."""
        size = self._function.arrays[array].size
        if not size:
            return self.values[position]
        groups = self._inputs[ir.GROUP]
        places: Array = self.values[position] + (groups - groups[0]) * size
        return places

    def _update(self, atomic: ir.Atomic, mask: Array) -> None:
        elements, dtype = self._arrays[atomic.array], self._function.dtypes[atomic.value]
        places = _masked(self._places(atomic.array, atomic.position), mask)
        operands = _masked(self.values[atomic.operand], mask)
        reference: Any = atomic.op.reference
        if atomic.op is not COPY and dtype is not bfloat16 and not atomic.is_read:
            reference.at(elements, places, operands)
            return
        if atomic.op is ADD and dtype.kind in "iu":
            self.values[atomic.value] = np.zeros(mask.size, dtype.dtype)
            self.values[atomic.value][mask] = elements[places] + _earlier_sums(places, operands)
            reference.at(elements, places, operands)
            return
        wanted = None
        if atomic.expected is not None:
            wanted = encode(_masked(self.values[atomic.expected], mask), dtype)
        before = np.empty(places.size, dtype._stored)
        for at, place in enumerate(places.tolist()):
            before[at] = elements[place]
            if wanted is None or wanted[at].tobytes() == before[at].tobytes():
                new = operands[at : at + 1]
                if atomic.op is not COPY:
                    new = reference(decode(before[at : at + 1], dtype), new)
                elements[place] = (encode(new, dtype) if dtype is bfloat16 else new)[0]
        self.values[atomic.value] = np.zeros(mask.size, dtype.dtype)
        self.values[atomic.value][mask] = decode(before, dtype)


def _earlier_sums(places: Array, terms: Array) -> Array:
    """For each integer term, the wrapped sum of those before it that have the same place."""
    order = np.argsort(places, kind="stable")
    running = np.cumsum(terms[order], dtype=terms.dtype) - terms[order]
    sums: Array = np.empty_like(running)
    sums[order] = running - running[np.searchsorted(places[order], places[order])]
    return sums


def _masked(values: Array, mask: Array) -> Array:
    return np.broadcast_to(values, mask.shape)[mask]
