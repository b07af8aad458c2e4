"""Sorting and searching, by keys that are in the same order as the values.

A row is sorted as pairs of a key's word and a position, once for each word from the lowest.
"""

from typing import NamedTuple

from pyweb_tensor._src.backends.wasm.codegen import memory
from pyweb_tensor._src.backends.wasm.codegen.assembler import Function, Word
from pyweb_tensor._src.backends.wasm.codegen.expressions import order_key
from pyweb_tensor._src.backends.wasm.codegen.lanes import LANES, Lanes, smaller, splat, where
from pyweb_tensor._src.backends.wasm.codegen.launch import TASK_ELEMENTS, Launch
from pyweb_tensor._src.backends.wasm.codegen.matmul import SCRATCH_BYTES
from pyweb_tensor._src.compiler.ir import Call
from pyweb_tensor._src.graph.dtypes import DType, int32, uint64
from pyweb_tensor._src.graph.primitives.routines import ARGSORT, SEARCH, SORT
from pyweb_tensor._src.graph.sizes import ceil_div

PAIR_BYTES = 8
DIGIT_BITS = 8
DIGITS = 2**DIGIT_BITS
COUNTS_BYTES = 4 * DIGITS  # At the start of a thread's scratch memory.
MAX_INSERTED = 40  # A longer row is sorted by digits.
MAX_SHORT = (SCRATCH_BYTES - COUNTS_BYTES) // (2 * PAIR_BYTES)  # Its pairs fit the scratch memory.
SEARCHES = 1024  # In a task.
MAX_LONG = 2**26  # Its pairs fit a buffer.


class Sort(NamedTuple):
    dtype: DType
    gives_positions: bool
    is_long: bool


def is_compiled(call: Call) -> bool:
    if call.op not in (SORT, ARGSORT, SEARCH) or (rows := call.sources[0]).dtype.kind == "c":
        return False
    return call.op is SEARCH or rows.size <= MAX_LONG or rows.shape[-1] <= MAX_SHORT


def scratch(call: Call) -> list[tuple[DType, int]]:
    """Two sets of pairs, for rows too long for a thread's own memory."""
    if is_compiled(call) and call.op is not SEARCH and call.sources[0].shape[-1] > MAX_SHORT:
        return [(uint64, 2 * call.sources[0].size)]
    return []


def describe(call: Call) -> Launch:
    source, result = call.sources[0], call.result
    if call.op is SEARCH:
        slots = [array.buffer for array in (result, *call.sources)]
        arguments = [source.size, 1 << source.size.bit_length() - 1, result.size]
        tasks = ceil_div(result.size, SEARCHES)
        return Launch(_write_search, (source.dtype, call.arg), tasks, slots, arguments, [])
    length = source.shape[-1]
    rows, batch = source.size // length, ceil_div(TASK_ELEMENTS // 8, length)
    key = Sort(source.dtype, call.op is ARGSORT, bool(call.scratch))
    slots = [array.buffer for array in (result, source, *(call.scratch or [source]))]
    return Launch(_write_sort, key, ceil_div(rows, batch), slots, [length, rows, batch], [])


def _write_sort(key: Sort, features: frozenset[str]) -> bytes:
    f, dtype, size = Function(features), key.dtype, key.dtype.itemsize
    result, source, spare, length, rows, batch = map(f.argument, range(6))
    span = length * PAIR_BYTES
    with f.counting(f.task * batch, (f.task * batch + batch).at_most(rows)) as row:
        values = source + row * length * size
        pairs = (spare + row * span * 2 if key.is_long else f.scratch + COUNTS_BYTES).variable()
        others = (pairs + span).variable()
        with f.counting(0, length) as at:
            (pairs + at * PAIR_BYTES).store(at, 4)
        for word in range(size // 4):
            with f.counting(0, span, PAIR_BYTES) as at:
                value = memory.load_one(values + (pairs + at).load(4) * size, dtype)
                (pairs + at).store(Lanes(f, "i", order_key(value).parts[:1]).word(word))
            with f.when(length < MAX_INSERTED):
                _insert(pairs, span)
                f.otherwise()
                _distribute(pairs, others, span)
        with f.counting(0, length) as at:
            position, place = (pairs + at * PAIR_BYTES).load(4), row * length + at
            if key.gives_positions:
                (result + place * 4).store(position)
            else:
                value = memory.load_one(values + position * size, dtype)
                memory.store_each([result + place * size], value, dtype)
    return f.module()


def _insert(pairs: Word, span: Word) -> None:
    f = pairs.f
    with f.counting(PAIR_BYTES, span, PAIR_BYTES) as at:
        gap = (pairs + at).variable()
        word, position = gap.load(), gap.load(4)
        with f.nested("block") as done, f.nested("loop") as again:
            before = gap - PAIR_BYTES
            f.jump(done, before.load().apply("le_u", word))
            gap.store(before.load())
            gap.store(before.load(4), 4)
            gap.set(before)
            f.jump(again, gap.apply("ne", pairs))
        gap.store(word)
        gap.store(position, 4)


def _distribute(pairs: Word, others: Word, span: Word) -> None:
    """A radix sort. Each pass moves the pairs to `others`, and exchanges the two addresses."""
    f = pairs.f
    with f.counting(0, 32, DIGIT_BITS) as shift:

        def counter(word: Word) -> Word:
            return f.scratch + word.apply("shr_u", shift).apply("and", DIGITS - 1) * 4

        f.emit("memory.fill", f.scratch.local, f.word(0).local, f.word(COUNTS_BYTES).local)
        with f.counting(0, span, PAIR_BYTES) as at:
            count = counter((pairs + at).load())
            count.store(count.load() + PAIR_BYTES)
        with f.when(counter(pairs.load()).load() < span):  # Or else all have the same digit.
            start = others.variable()
            with f.counting(0, COUNTS_BYTES, 4) as at:
                size = (f.scratch + at).load()
                (f.scratch + at).store(start)
                start.set(start + size)
            with f.counting(0, span, PAIR_BYTES) as at:
                word, position = (pairs + at).load(), (pairs + at).load(4)
                count = counter(word)
                target = count.load()
                count.store(target + PAIR_BYTES)
                target.store(word)
                target.store(position, 4)
            emptied = pairs.variable()
            pairs.set(others)
            others.set(emptied)


def _write_search(key: tuple[DType, str], features: frozenset[str]) -> bytes:
    """Each pass settles one bit of how many entries come before each of a task's values.

    So no step has to wait for the load of the one before it.
    """
    f, (dtype, side) = Function(features), key
    result, table, values, length, top_bit, count = map(f.argument, range(6))
    first, bit = f.task * SEARCHES, top_bit.variable()
    size, values = (count - first).at_most(SEARCHES), values + first * dtype.itemsize
    f.emit("memory.fill", f.scratch.local, f.word(0).local, f.word(4 * SEARCHES).local)
    with f.nested("loop") as again:
        step, most = splat(bit), splat(length)
        with f.counting(0, size, LANES) as at:
            value = order_key(memory.load_run(values + at * dtype.itemsize, dtype))
            found = memory.load_run(f.scratch + at * 4, int32)
            tried = smaller(found + step, most)
            entry = order_key(memory.load_each(memory.addresses_of(table, tried - 1, dtype), dtype))
            is_before = entry < value if side == "left" else entry <= value
            memory.store_run(f.scratch + at * 4, where(is_before, tried, found), int32)
        bit.set(bit.apply("shr_u", 1))
        f.jump(again, bit)
    with f.counting(0, size * 4, 4) as at:
        (result + first * 4 + at).store((f.scratch + at).load())
    return f.module()
