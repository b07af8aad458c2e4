"""The buffers of a plan: which results overwrite their inputs, and which share memory."""

from collections import defaultdict
from collections.abc import Iterator
from math import prod

from pyweb_tensor._src.compiler.fusion import Fusion
from pyweb_tensor._src.compiler.ir import (
    ACCESSING,
    BATCH,
    LOAD,
    REDUCED,
    Access,
    Builder,
    Call,
    Kernel,
    Record,
    Store,
    copy_code,
    needed,
)
from pyweb_tensor._src.graph.dtypes import DType, uint32
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import GATHER, UPDATE, parts_are_cheaper
from pyweb_tensor._src.graph.primitives.routines import SCATTER, CustomCall
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import round_up, size_class
from pyweb_tensor._src.graph.view import dense

ALIGNMENT = 4  # Of each part that is read early, in elements, so that it loads as vectors.


class Buffers:
    """Numbers buffers: one for each record, then the temporaries that passes ask for."""

    def __init__(self, records: list[Record], max_bytes: int) -> None:
        self.dtypes = [record.dtype for record in records]
        self.sizes = [record.size for record in records]
        self.home = list(range(len(records)))  # Whose memory each buffer really is.
        self._max_bytes = max_bytes

    def temporary(self, dtype: DType, size: int) -> int:
        self.dtypes.append(dtype)
        self.sizes.append(size)
        self.home.append(len(self.home))
        return self.home[-1]

    def capacity(self, buffer: int) -> int:
        return size_class(self.sizes[buffer] * self.dtypes[buffer].itemsize, self._max_bytes)


def write_in_place(
    kernels: dict[int, Kernel | Call],
    early: dict[int, list[Kernel]],
    records: list[Record],
    held: list[bool],
    buffers: Buffers,
) -> Iterator[Kernel | Call]:
    """Let each result of a kernel overwrite an input that nothing else can see, setting `home`.

    An update, or a routine that works in place, copies its base first if that can still be seen.
    Its `early` kernels run before it.
    """
    last_use = {}
    for root, kernel in kernels.items():
        last_use.update({access.buffer: root for access in kernel.loads})
        if records[root].op is UPDATE:
            last_use[records[root].srcs[0]] = root
        elif isinstance(records[root].op, CustomCall):
            last_use.update(dict.fromkeys(records[root].srcs, root))

    for root, kernel in kernels.items():
        record = records[root]
        yield from early.get(root, ())
        if isinstance(kernel, Call):
            if kernel.op.in_place or isinstance(kernel.op, CustomCall):
                kernel = kernel._replace(sources=(kernel.result, *kernel.sources[1:]))
                for base, (target, _, _) in zip(record.srcs, kernel.written, strict=False):
                    if held[base] or last_use[base] != root or record.srcs.count(base) > 1:
                        yield _copy_whole(records[target], base, target)
                    else:
                        buffers.home[target] = buffers.home[base]
            yield kernel
            continue
        if record.op is not UPDATE:
            spares = dict.fromkeys(
                buffer
                for buffer, *_ in kernel.loads
                if buffer < len(records) and last_use[buffer] == root and not held[buffer]
            )
            for destination in kernel.written:
                result = records[destination.buffer]
                for spare in spares:
                    is_alike = (
                        records[spare].dtype is result.dtype and records[spare].size == result.size
                    )
                    if is_alike and _reads_only_what_it_writes(kernel, destination, spare):
                        buffers.home[destination.buffer] = buffers.home[spare]
                        del spares[spare]
                        break
            if not _copies_onto_itself(kernel, records, buffers):
                yield kernel
            continue
        base = record.srcs[0]
        if held[base] or last_use[base] != root:
            yield _copy_whole(record, base, root)
            yield kernel
            continue
        buffers.home[root] = buffers.home[base]
        if _can_update_in_place(kernel, base, record.dtype):
            yield kernel
        else:
            yield from _through_a_temporary(kernel, record.dtype, buffers)


def _reads_only_what_it_writes(kernel: Kernel, destination: Access, buffer: int) -> bool:
    """Whether every thread would read no element of `buffer` but those it then overwrites."""
    destination = destination._replace(buffer=buffer)
    return all(
        access == destination and REDUCED not in kernel.roles
        for access in kernel.loads
        if access.buffer == buffer
    )


def _can_update_in_place(kernel: Kernel, base: int, dtype: DType) -> bool:
    """Whether no thread would read an element of `base` that another one overwrites."""
    destination = kernel.written[0]._replace(buffer=base)
    has_one_result = kernel.size(REDUCED) == prod(kernel.shape)
    if has_one_result and not any(any(access.strides) for access in kernel.written):
        return True  # One thread stores, after all the loads.
    return all(
        (access == destination and REDUCED not in kernel.roles)
        or (dtype.itemsize >= 4 and are_apart(access, destination, kernel.shape))
        for access in kernel.loads
        if access.buffer == base
    )


def are_apart(a: Access, b: Access, shape: Shape) -> bool:
    """Whether two accesses to one array are known to share no element."""
    if a.shift != b.shift:
        return False
    (a_low, a_high), (b_low, b_high) = a.span(shape), b.span(shape)
    if a_high < b_low or b_high < a_low:
        return True
    # Otherwise they may have different places in each row, whose length is one of the strides.
    for row in {*map(abs, a.strides + b.strides)} - {0, 1}:
        (a_low, a_high), (b_low, b_high) = (
            x._replace(strides=tuple(s if s % row else 0 for s in x.strides)).span(shape)
            for x in (a, b)
        )
        if a_high - a_low < (b_low - a_low) % row < row - (b_high - b_low):
            return True
    return False


def _copies_onto_itself(kernel: Kernel, records: list[Record], buffers: Buffers) -> bool:
    """As for a write that is not tracked. A plan's input is only taken over by writing to it."""
    if any(instr.op is not LOAD and instr.op is not COPY for instr in kernel.code):
        return False
    source = kernel.loads[0].buffer
    return (
        source < len(records)
        and records[source].op in (UPDATE, SCATTER)
        and all(buffers.home[a.buffer] == buffers.home[source] for a in kernel.written)
    )


def _through_a_temporary(kernel: Kernel, dtype: DType, buffers: Buffers) -> Iterator[Kernel]:
    """An overlapping write, as two kernels: compute all the values, then put them in place."""
    destination = kernel.written[0]
    rank = sum(map(bool, destination.strides))
    shape = kernel.shape[:rank]
    temporary = Access(
        buffers.temporary(dtype, destination.footprint(kernel.shape)), dense(shape).strides, 0
    )
    accesses = list(kernel.accesses)
    padding = (0,) * (len(kernel.shape) - rank)
    first: Store = kernel.stores[0]
    accesses[first.access] = temporary._replace(strides=temporary.strides + padding)
    yield kernel._replace(accesses=tuple(accesses))
    yield _copy(shape, dtype, temporary, destination._replace(strides=destination.strides[:rank]))


def _copy_whole(record: Record, source: int, destination: int) -> Kernel:
    return _copy(
        (record.size,), record.dtype, Access(source, (1,), 0), Access(destination, (1,), 0)
    )


def copy_words(source: int, destination: int, nbytes: int, limit: int) -> Iterator[Kernel]:
    """Kernels that copy a buffer, each within `limit` bytes of it."""
    size, step = nbytes // 4, limit // 8
    for at in range(0, size, step):
        ends = Access(source, (1,), at), Access(destination, (1,), at)
        yield _copy((min(step, size - at),), uint32, *ends)


def _copy(shape: tuple[int, ...], dtype: DType, source: Access, destination: Access) -> Kernel:
    builder = Builder(shape, BATCH * len(shape))
    builder.store(destination, builder.fetch(LOAD, dtype, source))
    return builder.finish()


def assign_slots(
    kernels: list[Kernel | Call], inputs: list[int], kept: set[int], buffers: Buffers
) -> tuple[list[int], list[int]]:
    """The slot of each buffer, and the capacity of each slot. The inputs take the first slots.

    A temporary's slot passes to a later buffer of the same capacity once it has been read.
    """
    slots = [-1] * len(buffers.home)
    capacities = [buffers.capacity(buffer) for buffer in inputs]
    for slot, buffer in enumerate(inputs):
        slots[buffer] = slot
    used = [
        dict.fromkeys([a.buffer for a in k.loads] + [a.buffer for a in k.written]) for k in kernels
    ]
    last_use = {buffer: at for at, found in enumerate(used) for buffer in found}
    free: dict[int, list[int]] = {}
    for at, found in enumerate(used):
        for buffer in found:
            if slots[buffer] < 0:
                capacity = buffers.capacity(buffer)
                if free.get(capacity):
                    slots[buffer] = free[capacity].pop()
                else:
                    slots[buffer] = len(capacities)
                    capacities.append(capacity)
        for buffer in found:
            slot = slots[buffer]
            if last_use[buffer] == at and buffer not in kept and slot >= len(inputs):
                free.setdefault(capacities[slot], []).append(slot)
    return slots, capacities


# Reading the parts of an array that later kernels need before a write replaces it.
# The write can then be in place. Otherwise it copies the whole array, and a loop that fills an
# array row by row keeps one copy for every row.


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
