"""Fourier transforms, of four lines at a time, by Stockham's passes in scratch memory.

There, a cell holds one term of each line: the real parts, and then the imaginary ones.
"""

import cmath
import struct
from functools import reduce
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.backends.wasm.codegen import memory
from pyweb_tensor._src.backends.wasm.codegen.assembler import Function, Word
from pyweb_tensor._src.backends.wasm.codegen.expressions import EXPRESSIONS, add, multiply
from pyweb_tensor._src.backends.wasm.codegen.lanes import (
    LANES,
    Lanes,
    joined,
    lane_numbers,
    splat,
    where,
)
from pyweb_tensor._src.backends.wasm.codegen.launch import TASK_ELEMENTS, Launch
from pyweb_tensor._src.backends.wasm.codegen.matmul import SCRATCH_BYTES
from pyweb_tensor._src.compiler.ir import Call
from pyweb_tensor._src.graph.dtypes import DType, complex_dtype, float32, real_dtype
from pyweb_tensor._src.graph.primitives.fourier import ROOT, small_factors
from pyweb_tensor._src.graph.sizes import ceil_div

MAX_RADIX = 13  # A pass is written out, and its length goes by the square.
MIN_GROUPS = 4  # Of four lines in a task, which share the cost of its roots of unity.


class Transform(NamedTuple):
    source: DType
    result: DType
    is_inverse: bool
    radices: tuple[int, ...]  # Each is used for as long as it divides what is left of the length.


def describe(call: Call) -> Launch | None:
    """None for a length that is too great, or has too large a factor."""
    (axis, (is_inverse, scale)), source, result = call.arg, call.sources[0], call.result
    lengths = source.shape[axis], result.shape[axis]
    n = max(lengths)
    primes = sorted(set(small_factors(n)[0]))
    room = SCRATCH_BYTES // ((2 * LANES + 1) * complex_dtype(source.dtype).itemsize) - LANES
    if n > room or primes[-1] > MAX_RADIX:
        return None
    key = Transform(source.dtype, result.dtype, is_inverse, (4, *primes))
    lines, inner = source.size // lengths[0], prod(source.shape[axis + 1 :])
    batch = LANES * max(TASK_ELEMENTS // (LANES * n), MIN_GROUPS)
    [factor] = struct.unpack("I", struct.pack("f", scale))
    arguments = [n, *lengths, inner, lines, batch, factor]
    return Launch(
        _write, key, ceil_div(lines, batch), [result.buffer, source.buffer], arguments, []
    )


def _write(key: Transform, features: frozenset[str]) -> bytes:
    """An inverse is the forward transform with the two parts exchanged before and after it."""
    f, dtype = Function(features), complex_dtype(key.source)
    result, source, n, source_length, result_length, inner, lines, batch = map(f.argument, range(8))
    cell = LANES * dtype.itemsize
    scale = memory.load_argument(f, 8, float32).to(real_dtype(dtype)._compute_type)
    roots = f.scratch + n * (2 * cell)
    with f.counting(0, n, LANES) as k:
        root = EXPRESSIONS[ROOT[dtype]](splat(k) + lane_numbers(f), splat(n))
        memory.store_run(roots + k * dtype.itemsize, root, dtype)

    with f.counting(f.task * batch, (f.task * batch + batch).at_most(lines), LANES) as first:
        places = [divmod((first + lane).at_most(lines - 1), inner) for lane in range(LANES)]

        def starts(array: Word, length: Word, size: int) -> list[Word]:
            return [array + (outer * length * inner + at) * size for outer, at in places]

        cells, others = f.scratch.variable(), (f.scratch + n * cell).variable()
        firsts = starts(source, source_length, key.source.itemsize)
        with f.counting(0, n) as k:
            is_halved = key.result.kind != "c"  # The other terms are these ones' mirror images.
            step = (k.at_most(n - k) if is_halved else k) * inner * key.source.itemsize
            term = memory.load_each([start + step for start in firsts], key.source)
            real, imag = (term.real, term.imag) if key.source.kind == "c" else (term, term.like(0))
            if is_halved:
                imag = where(splat(k) < splat(source_length), imag, -imag)
            _store(
                cells + k * cell,
                joined(imag, real) if key.is_inverse else joined(real, imag),
                dtype,
            )

        _transform(key.radices, cells, others, roots, n, dtype)

        firsts = starts(result, result_length, key.result.itemsize)
        with f.counting(0, result_length) as k:
            term, step = _load(cells + k * cell, dtype), k * inner * key.result.itemsize
            real, imag = (term.imag, term.real) if key.is_inverse else (term.real, term.imag)
            term = joined(real * scale, imag * scale) if key.result.kind == "c" else real * scale
            memory.store_each([start + step for start in firsts], term, key.result)
    return f.module()


def _transform(
    radices: tuple[int, ...], cells: Word, others: Word, roots: Word, n: Word, dtype: DType
) -> None:
    """Each pass writes to `others`, and exchanges the two addresses."""
    f, cell = n.f, LANES * dtype.itemsize
    left, done = n.variable(), f.word(1).variable()  # Their product is n.
    for radix in radices:
        with f.nested("block") as end, f.nested("loop") as again:
            shorter, rest = divmod(left, radix)
            f.jump(end, rest)
            run, reach = done * cell, shorter * done * cell
            with f.counting(0, shorter) as p:
                turn = p * done * dtype.itemsize
                twiddles = [memory.load_one(roots + turn * j, dtype) for j in range(1, radix)]
                source, target = cells + p * run, others + p * run * radix
                with f.counting(0, run, cell) as q:
                    first, *sums = _butterfly(
                        [_load(source + q + reach * j, dtype) for j in range(radix)]
                    )
                    for j, term in enumerate([first, *map(multiply, sums, twiddles)]):
                        _store(target + q + run * j, term, dtype)
            emptied = cells.variable()
            cells.set(others)
            others.set(emptied)
            left.set(shorter)
            done.set(done * radix)
            f.jump(again)


def _butterfly(terms: list[Lanes]) -> list[Lanes]:
    """The transform of a few terms."""
    count = len(terms)
    if count % 2:
        return [
            reduce(add, (_turned(term, j * k % count, count) for j, term in enumerate(terms)))
            for k in range(count)
        ]
    even, odd = _butterfly(terms[::2]), _butterfly(terms[1::2])
    pairs = [(a, _turned(b, k, count)) for k, (a, b) in enumerate(zip(even, odd, strict=True))]
    differences = [joined(a.real - b.real, a.imag - b.imag) for a, b in pairs]
    return [add(a, b) for a, b in pairs] + differences


def _turned(x: Lanes, k: int, n: int) -> Lanes:
    """x exp(-2 pi i k / n)."""
    if k == 0:
        return x
    if 4 * k == n:
        return joined(x.imag, -x.real)
    root = cmath.exp(-2j * cmath.pi * (k if 2 * k < n else k - n) / n)
    return multiply(x, joined(x.real.like(root.real), x.real.like(root.imag)))


def _load(address: Word, dtype: DType) -> Lanes:
    part = real_dtype(dtype)
    return joined(*(memory.load_run(address, part, at) for at in (0, LANES * part.itemsize)))


def _store(address: Word, value: Lanes, dtype: DType) -> None:
    part = real_dtype(dtype)
    memory.store_run(address, value.real, part)
    memory.store_run(address, value.imag, part, LANES * part.itemsize)
