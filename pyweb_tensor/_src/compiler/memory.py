"""The buffers of a plan: which results overwrite their inputs, and which share memory."""

from collections.abc import Iterator

from pyweb_tensor._src.compiler.ir import (
    BATCH,
    LOAD,
    REDUCED,
    Access,
    Builder,
    Call,
    Kernel,
    Record,
    Store,
)
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import UPDATE
from pyweb_tensor._src.graph.primitives.routines import SCATTER, CustomCall
from pyweb_tensor._src.graph.sizes import size_class
from pyweb_tensor._src.graph.view import dense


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
        if _reads_only_what_it_writes(kernel, kernel.written[0], base):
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
