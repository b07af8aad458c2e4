"""Running the statement IR with NumPy: many threads in step, each value an array over them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.compiler.statements import Threads
from pyweb_tensor._src.graph.dtypes import Array, bfloat16, decode, encode, from_bits, rounded
from pyweb_tensor._src.graph.primitives.elementwise import COPY

BATCH = 2**15  # Threads at a time, so that their values stay in the cache.


def run_vectorized(op: ir.Vectorized, operands: Sequence[Array]) -> Array:
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    flat = [x.reshape(1) if x.size == 1 else np.broadcast_to(x, shape).ravel() for x in operands]
    result = np.empty(shape, op.function.dtypes[op.result].dtype)
    for start in range(0, result.size, BATCH):
        part = result.reshape(-1)[start : start + BATCH]
        inputs = {n: x if x.size == 1 else x[start : start + BATCH] for n, x in enumerate(flat)}
        part[:] = Batch(op.function, inputs, [], part.size).values[op.result]
    return result


def run_threads(arrays: Sequence[Array], scalars: Sequence[int], setting: Threads) -> None:
    function, groups, fixed = setting
    bits = [number & 0xFFFFFFFF for number in fixed] + list(scalars)
    inputs = {n: from_bits(bits[n], d).reshape(1) for n, d in enumerate(function.parameters)}
    buffers = [array.reshape(-1) for array in arrays]
    shared = function.arrays[len(buffers) :]
    at_once = BATCH // max([function.threads, *(memory.size // 16 for memory in shared)])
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


def _masked(values: Array, mask: Array) -> Array:
    return np.broadcast_to(values, mask.shape)[mask]
