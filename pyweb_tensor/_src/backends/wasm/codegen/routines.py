"""The routines that move along rows: scatter, accumulation at positions, scan and compaction.

A task takes a band of their columns. Running results stay in scratch
memory, floats as float64.
"""

from math import prod
from typing import NamedTuple

from pyweb_tensor._src.backends.wasm.codegen import memory, sorting
from pyweb_tensor._src.backends.wasm.codegen.assembler import Function, Word
from pyweb_tensor._src.backends.wasm.codegen.expressions import EXPRESSIONS
from pyweb_tensor._src.backends.wasm.codegen.lanes import LANES, lane_numbers, splat
from pyweb_tensor._src.backends.wasm.codegen.launch import TASK_ELEMENTS, Launch
from pyweb_tensor._src.compiler.ir import Call
from pyweb_tensor._src.compiler.statements import THREADS
from pyweb_tensor._src.graph.dtypes import DType, complex64, complex128, float32, float64
from pyweb_tensor._src.graph.primitives.elementwise import ADD, Elementwise
from pyweb_tensor._src.graph.primitives.routines import (
    ACCUMULATE_ATOMIC,
    ACCUMULATE_SORTED,
    COMPACT,
    SCAN,
    SCATTER,
)
from pyweb_tensor._src.graph.sizes import ceil_div

BAND = 1024


class Rows(NamedTuple):
    dtype: DType
    combine: Elementwise | None  # Without one, a value replaces what was there.
    is_narrow: bool  # Rows have one element.
    is_uniform: bool = False  # One value serves for all.
    is_sorted: bool = False


def _scan(call: Call) -> Launch:
    combine, axis, shape = call.arg
    outer, length, width = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
    batch = ceil_div(TASK_ELEMENTS, length * width)
    tasks = ceil_div(outer, batch) * ceil_div(width, BAND)
    key = Rows(call.result.dtype, combine, width == 1)
    slots = [call.result.buffer, call.sources[0].buffer]
    return Launch(_write_scan, key, tasks, slots, [width, length, outer, batch], [])


def _scatter(call: Call) -> Launch:
    base, positions, values, *order = call.sources
    combine, width = (call.arg, 1) if call.op is ACCUMULATE_ATOMIC else call.arg
    combine = None if call.op is SCATTER else combine
    key = Rows(base.dtype, combine, width == 1, values.size == 1, bool(order))
    slots = [array.buffer for array in (base, values, positions, *(order or [positions]))]
    arguments = [width, base.size // width, positions.size]
    return Launch(_write_scatter, key, ceil_div(width, BAND), slots, arguments, [])


def describe(call: Call) -> Launch | None:
    """None for a routine that is left to NumPy."""
    if call.op is THREADS:
        from pyweb_tensor._src.backends.wasm.codegen import threads

        return threads.describe(call)
    if call.op.family == "fourier":
        from pyweb_tensor._src.backends.wasm.codegen import fourier

        return fourier.describe(call)
    if call.op.family == "factors":
        from pyweb_tensor._src.backends.wasm.codegen import factors

        return factors.describe(call)
    if call.op is SCAN:
        return _scan(call)
    if call.op is COMPACT:
        counts, result = call.sources[0], call.result
        slots, sizes = [result.buffer, counts.buffer], [counts.size, result.size]
        return Launch(_write_compact, None, ceil_div(counts.size, TASK_ELEMENTS), slots, sizes, [])
    if sorting.is_compiled(call):
        return sorting.describe(call)
    return _scatter(call) if call.op in (SCATTER, ACCUMULATE_ATOMIC, ACCUMULATE_SORTED) else None


def _write_scan(key: Rows, features: frozenset[str]) -> bytes:
    f = Function(features)
    result, source, width, length, outer, batch = map(f.argument, range(6))
    number, band = divmod(f.task, (width + (BAND - 1)) // BAND)
    pitch = width * key.dtype.itemsize
    with f.counting(number * batch, (number * batch + batch).at_most(outer)) as matrix:
        target, values = (array + matrix * length * pitch for array in (result, source))
        if key.is_narrow:
            _scan_line(key, target, values, length)
        else:
            with f.counting(0, length) as row:
                start = row * pitch
                _combine_row(key, target + start, values + start, band, width, row < 1, False)
    return f.module()


def _scan_line(key: Rows, target: Word, source: Word, length: Word) -> None:
    """Of consecutive elements, whose running result stays in a register."""
    assert key.combine
    dtype, wide = key.dtype, _running_dtype(key)._compute_type
    value = memory.load_one(source, dtype)
    memory.store_each([target], value, dtype)
    total = value.to(wide).variable()
    with target.f.counting(1, length) as at:
        value = memory.load_one(source + at * dtype.itemsize, dtype)
        total.set(EXPRESSIONS[key.combine](total, value.to(wide)))
        memory.store_each([target + at * dtype.itemsize], total.to(dtype._compute_type), dtype)


def _running_dtype(key: Rows) -> DType:
    wider = {float32: float64, complex64: complex128} if key.combine is ADD else {}
    return wider.get(key.dtype, key.dtype)


def _write_compact(_: None, features: frozenset[str]) -> bytes:
    """Each place is written until the count rises, as a test of that would be mispredicted."""
    f = Function(features)
    result, counts, length, size = map(f.argument, range(4))
    first = f.task * TASK_ELEMENTS
    end = (first + TASK_ELEMENTS).at_most(length)
    found, last = f.word(0).variable(), (counts + end * 4 - 4).load().at_most(size)
    with f.when(first):
        found.set((counts + first * 4 - 4).load())
    with f.counting(first, end) as at:
        with f.when(found < last):
            (result + found * 4).store(at)
        found.set((counts + at * 4).load())
    return f.module()


def _write_scatter(key: Rows, features: frozenset[str]) -> bytes:
    f = Function(features)
    base, values, positions, order, width, rows, count = map(f.argument, range(7))
    pitch, previous = width * key.dtype.itemsize, f.word(-1).variable()
    with f.counting(0, count) as step:
        at = (order + step * 4).load() if key.is_sorted else step
        position = (positions + at * 4).load()
        with f.when(position.apply("lt_u", rows)):
            source = values if key.is_uniform else values + at * pitch
            is_first = position.apply("ne", previous)
            _combine_row(key, base + position * pitch, source, f.task, width, is_first)
            previous.set(position)
    return f.module()


def _combine_row(
    key: Rows,
    target: Word,
    source: Word,
    band: Word,
    width: Word,
    is_first: Word,
    from_target: bool = True,
) -> None:
    """Store the running result. The first row of a run starts from the target, or from nothing."""
    f, dtype, wide = target.f, key.dtype, _running_dtype(key)
    load = memory.load_one if key.is_narrow else memory.load_run
    with f.counting(band * BAND, (band * BAND + BAND).at_most(width), LANES) as column:
        start = column * dtype.itemsize
        value = memory.load_one(source, dtype) if key.is_uniform else load(source + start, dtype)
        if key.combine:
            running = f.scratch + (column - band * BAND) * wide.itemsize
            total = value.to(wide._compute_type).variable()
            with f.when(is_first):
                if from_target:
                    before = load(target + start, dtype).to(wide._compute_type)
                    total.set(EXPRESSIONS[key.combine](before, total))
                f.otherwise()
                total.set(EXPRESSIONS[key.combine](load(running, wide), total))
            memory.store_run(running, total, wide)
            value = total.to(dtype._compute_type)
        if key.is_narrow:
            memory.store_each([target], value, dtype)
        else:
            numbers = splat(column) + lane_numbers(f)
            memory.store_masked(target, numbers, value, dtype, numbers < splat(width))
