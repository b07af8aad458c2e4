"""Reading the parts of an array that later kernels need before a write replaces it.

The write can then be in place. Otherwise it copies the whole array, and a loop that fills an array
row by row keeps one copy for every row.
"""

from collections import defaultdict
from math import prod

from pyweb_tensor._src.compiler.fusion import Fusion
from pyweb_tensor._src.compiler.ir import (
    ACCESSING,
    BATCH,
    LOAD,
    Access,
    Builder,
    Call,
    Kernel,
    copy_code,
    needed,
)
from pyweb_tensor._src.compiler.memory import Buffers
from pyweb_tensor._src.graph.primitives.movement import GATHER, parts_are_cheaper
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import round_up
from pyweb_tensor._src.graph.view import dense

ALIGNMENT = 4  # Of each part, in elements, so that it can be loaded as vectors.


def read_early(
    kernels: dict[int, Kernel | Call], fusion: Fusion, buffers: Buffers
) -> dict[int, list[Kernel]]:
    """By write, the kernels to run before it. Changes the later `kernels` to load their results."""
    writers = {
        base: root
        for base, root in fusion.writers.items()
        if root in kernels and not fusion.held[base]
    }
    late: dict[int, list[int]] = defaultdict(list)
    for root, kernel in kernels.items() if writers else ():
        for base in {access.buffer for access in kernel.loads}:
            if base in writers and writers[base] < root:
                late[base].append(root)

    before: dict[int, list[Kernel]] = defaultdict(list)
    for base, roots in late.items():
        readers = {root: k for root in roots if isinstance(k := kernels[root], Kernel)}
        loads = [(kernel, at) for kernel in readers.values() for at in _loads_of(kernel, base)]
        if (
            len(readers) == len(roots)
            and not any(kernel.code[at].op is GATHER for kernel, at in loads)
            and parts_are_cheaper([prod(_extent(*load)) for load in loads], buffers.sizes[base])
        ):
            for root, kernel in readers.items():
                copies, kernels[root] = _set_aside(kernel, base, buffers)
                before[writers[base]] += copies
    return before


def _loads_of(kernel: Kernel, buffer: int) -> list[int]:
    return [
        at
        for at, instr in enumerate(kernel.code)
        if instr.op in ACCESSING and kernel.accesses[instr.ref].buffer == buffer
    ]


def _extent(kernel: Kernel, load: int) -> Shape:
    """The kernel's shape, with size 1 where neither the load nor its mask varies."""
    instrs = [kernel.code[at] for at in needed(kernel.code, [load])]
    accesses = [kernel.accesses[instr.ref] for instr in instrs if instr.op in ACCESSING]
    return tuple(
        size if any(access.strides[dim] for access in accesses) else 1
        for dim, size in enumerate(kernel.shape)
    )


def _set_aside(kernel: Kernel, buffer: int, buffers: Buffers) -> tuple[list[Kernel], Kernel]:
    """Kernels that copy what `kernel` loads from `buffer`, and `kernel` on those copies.

    The copies share one temporary, so the kernel needs no more bindings than before.
    """
    extents = {at: _extent(kernel, at) for at in _loads_of(kernel, buffer)}
    rooms = {at: round_up(prod(extent), ALIGNMENT) for at, extent in extents.items()}
    dtype, accesses = buffers.dtypes[buffer], list(kernel.accesses)
    temporary, offset = buffers.temporary(dtype, sum(rooms.values())), 0
    copies, known, reader = [], {}, Builder(kernel.shape, kernel.roles)
    for at, extent in extents.items():
        part = Access(temporary, _packed(extent, accesses[kernel.code[at].ref].strides), offset)
        copy = Builder(extent, BATCH * len(extent))
        copy.store(part, copy_code(kernel, accesses, needed(kernel.code, [at]), copy, {})[at])
        copies.append(copy.finish())
        known[at] = reader.fetch(LOAD, dtype, part)
        offset += rooms[at]
    rest = needed(kernel.code, [store.value for store in kernel.stores], known)
    values = copy_code(kernel, accesses, rest, reader, known)
    for store in kernel.stores:
        reader.store(accesses[store.access], values[store.value])
    return copies, reader.finish()


def _packed(extent: Shape, strides: tuple[int, ...]) -> tuple[int, ...]:
    """Strides without gaps, in the same order of size as `strides`."""
    dims = [dim for dim, size in enumerate(extent) if size > 1]
    dims.sort(key=lambda dim: -abs(strides[dim]))
    packed = dict(zip(dims, dense(tuple(extent[dim] for dim in dims)).strides, strict=True))
    return tuple(packed.get(dim, 0) for dim in range(len(extent)))
