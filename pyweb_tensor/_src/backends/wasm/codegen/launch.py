"""From a step of a plan to its module and arguments: the lanes' dimension, and the tasks."""

from collections.abc import Callable, Hashable
from math import prod
from typing import Any, NamedTuple

from pyweb_tensor._src.backends.wasm.codegen import matmul
from pyweb_tensor._src.backends.wasm.codegen.emitter import (
    OTHER,
    SCALAR_WORDS,
    UNIT,
    ZERO,
    Signature,
    has_expression,
)
from pyweb_tensor._src.backends.wasm.codegen.expressions import REDUCTIONS
from pyweb_tensor._src.backends.wasm.codegen.lanes import LANES
from pyweb_tensor._src.backends.wasm.codegen.loops import Loops
from pyweb_tensor._src.compiler.ir import (
    ACCESSING,
    BATCH,
    COLUMN,
    NO_BUFFER,
    NO_SHIFT,
    PARAM,
    PART,
    REDUCED,
    ROW,
    Kernel,
)
from pyweb_tensor._src.graph.dtypes import words
from pyweb_tensor._src.graph.primitives.reductions import DOT
from pyweb_tensor._src.graph.sizes import ceil_div, round_up

# Engines optimise a function between calls, so even one thread does its work in many tasks.
TASK_ELEMENTS = 2**15
TASK_PRODUCTS = 2**18  # The least that is worth another thread.
STRIDED_COST, REDUCTION_COST, LOOP_COST = 8, 16, 4  # In vector instructions.
LINE = 16  # Elements in a line of the cache.
TRANSPOSED_TILE = 32
# A reduction down columns reads so many rows side by side, which the prefetcher can still follow.
COLUMN_ROWS = 32
LARGE_REDUCTION = 2**18


class Launch(NamedTuple):
    """`write(key, features)` gives the module, which depends on nothing else."""

    write: Callable[[Any, frozenset[str]], bytes]
    key: Hashable
    tasks: int
    slots: list[int]  # The first arguments are their addresses.
    arguments: list[int]
    patches: list[tuple[int, int, int]]  # (argument, record, bit): add that value's word to it.


def _is_supported(kernel: Kernel) -> bool:
    return all(
        has_expression(op) or op in REDUCTIONS or op in ACCESSING or op is PARAM
        for op, *_ in kernel.code
    )


def parts(kernel: Kernel) -> int:
    """How many runs to cut a reduction's first dimension into."""
    length, size = kernel.size(REDUCED), prod(kernel.shape)
    if length == 1 or size < LARGE_REDUCTION or not _is_supported(kernel) or _is_tiled(kernel):
        return 1
    first = kernel.shape[kernel.roles.index(REDUCED)]
    if kernel.roles[_vector_dim(kernel)] != REDUCED and size // length >= 4 * LINE:
        return max(min(first, length // COLUMN_ROWS), 1)
    return min(first, length // (2 * TASK_ELEMENTS)) or 1


def describe(kernel: Kernel, threads: int) -> Launch | None:
    """None if some op has no scalar expression."""
    if not _is_supported(kernel):
        return None
    if _is_tiled(kernel):
        vector, rows = 0, LANES if kernel.size(ROW) in (2, 3, 4, 7, 8, 16) else matmul.PANEL_ROWS
        tiles, tasks = _blocks(kernel, rows, threads)
    else:
        vector, rows = _vector_dim(kernel), 0
        tiles, tasks = _tiles(kernel, vector)
    classes = tuple(
        "".join({0: ZERO, 1: UNIT}.get(stride, OTHER) for stride in access.strides)
        for access in kernel.accesses
    )
    signature = Signature(kernel.roles, vector, rows, kernel.code, kernel.stores, classes)
    arguments = [number for pair in zip(kernel.shape, tiles, strict=True) for number in pair]
    patches = []
    for at, access in enumerate(kernel.accesses):
        arguments += [access.offset, access.extent, *access.strides]
        if access.shift != NO_SHIFT:
            patches.append((signature.offset_at(at), access.shift, 0))
    arguments += [0] * (SCALAR_WORDS * len(kernel.scalars))
    for ref, count in {i.ref: words(i.dtype) for i in kernel.code if i.op is PARAM}.items():
        first, record = signature.scalar_at(ref), kernel.scalars[ref]
        patches += [(first + word, record, 32 * word) for word in range(count)]
    slots = [max(access.buffer, 0) for access in kernel.accesses]
    return Launch(_write, signature, tasks, slots, arguments, patches)


def _write(signature: Signature, features: frozenset[str]) -> bytes:
    emitter = (matmul.Product if signature.panel_rows else Loops)(signature, features)
    emitter.write()
    return emitter.f.module()


def _is_tiled(kernel: Kernel) -> bool:
    return (
        {ROW, COLUMN, REDUCED} <= set(kernel.roles)
        and PART not in kernel.roles
        and len(kernel.accesses) <= matmul.MAX_ACCESSES
        and any(instr.op is DOT and instr.dtype.kind != "c" for instr in kernel.code)
    )


def _vector_dim(kernel: Kernel) -> int:
    length, points = kernel.size(REDUCED), prod(kernel.shape)

    def cost(dim: int) -> float:
        size = kernel.shape[dim]
        step: float = len(kernel.code) + LOOP_COST / ceil_div(size, LANES)
        for access in kernel.accesses:
            if access.buffer != NO_BUFFER and access.strides[dim] not in (0, 1):
                is_per_result = access.footprint(kernel.shape) * length <= points
                step += STRIDED_COST / (length if is_per_result else 1)
        step *= round_up(size, LANES) / size
        return step + (LANES * REDUCTION_COST / length if kernel.roles[dim] == REDUCED else 0)

    dims = [dim for dim, role in enumerate(kernel.roles) if role != PART]
    return min(reversed(dims), key=cost)  # On a tie, loads have the stride and stores do not.


def _tiles(kernel: Kernel, vector: int) -> tuple[list[int], int]:
    """How much of each dimension a task covers, and how many tasks there are."""
    tiles, tasks = list(kernel.shape), 1
    length = kernel.size(REDUCED) // kernel.size(PART)
    room = TASK_ELEMENTS // max(length, 1)
    is_transposed = any(
        abs(access.strides[vector]) >= LINE and 1 in access.strides[:vector]
        for access in kernel.loads
    )
    for dim in sorted(range(len(tiles)), key=lambda dim: (dim != vector, -dim)):
        role, size = kernel.roles[dim], kernel.shape[dim]
        if role == REDUCED:
            continue
        most = 1 if role == PART else max(room, 1)
        if dim == vector:
            most = round_up(min(most, TRANSPOSED_TILE) if is_transposed else most, LINE)
        tiles[dim] = min(size, most)
        room //= tiles[dim]
        tasks *= ceil_div(size, tiles[dim])
    if PART in kernel.roles:
        first = kernel.roles.index(REDUCED)
        tiles[first] = ceil_div(kernel.shape[first], kernel.size(PART))
    return tiles, tasks


def _blocks(kernel: Kernel, rows: int, threads: int) -> tuple[list[int], int]:
    """The same for a product. Blocks shrink until each thread has a few, and no further."""
    sizes = {role: kernel.size(role) for role in (ROW, COLUMN)}
    counts = {role: ceil_div(size, matmul.BLOCK[role]) for role, size in sizes.items()}
    wanted = min(2 * threads if threads > 1 else 1, prod(kernel.shape) // TASK_PRODUCTS)
    while kernel.size(BATCH) * prod(counts.values()) < wanted:
        counts[max(counts, key=lambda role: sizes[role] / counts[role])] *= 2
    steps = {ROW: rows, COLUMN: LINE}
    blocks = {role: round_up(ceil_div(sizes[role], counts[role]), steps[role]) for role in sizes}
    tasks = kernel.size(BATCH) * prod(ceil_div(sizes[role], blocks[role]) for role in sizes)
    return [blocks.get(role, 1) for role in kernel.roles], tasks
