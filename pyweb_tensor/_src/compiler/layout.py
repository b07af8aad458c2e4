"""A kernel's index space: the order of its dimensions, splitting it up, and the work in it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import prod

from pyweb_tensor._src.compiler.ir import (
    BATCH,
    COLUMN,
    INDEX,
    LOAD,
    PARAM,
    PART,
    REDUCED,
    ROLES,
    ROW,
    Access,
    Builder,
    Kernel,
    copy_code,
    needed,
    reductions,
)
from pyweb_tensor._src.compiler.memory import Buffers
from pyweb_tensor._src.compiler.work import BYTE, COORDINATE, LINE, SCATTERED, Work, arithmetic
from pyweb_tensor._src.graph.dtypes import DType, uint32
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.primitives.reductions import ARGMAX, DOT, MAX, SUM
from pyweb_tensor._src.graph.sizes import CHUNK_ALIGNMENT, VECTOR_BYTES, ceil_div, round_up
from pyweb_tensor._src.graph.view import dense

MAX_REDUCED = 2**30  # Keeps a kernel's loop counter well within 32 bits.

_SWAP_ROWS_AND_COLUMNS = str.maketrans(ROW + COLUMN, COLUMN + ROW)


def main_load(kernel: Kernel) -> Access:
    """The access that moves the most data in."""
    return max(kernel.loads or kernel.written, key=lambda access: access.footprint(kernel.shape))


def are_nested(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether each nonzero stride passes all that the smaller ones reach, as a slice's do."""
    reach = 0
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if 0 < stride <= reach:
            return False
        reach += stride * (size - 1)
    return True


def tidy(kernel: Kernel) -> Kernel:
    """Sort dimensions by role and then by stride, drop those of size 1, and merge neighbours."""
    dims = [dim for dim, size in enumerate(kernel.shape) if size > 1]
    stored = kernel.written[0].strides
    results = [dim for dim in dims if kernel.roles[dim] not in (PART, REDUCED)]
    is_attention = kernel.is_attention  # Its two reduced dimensions are not alike.
    fastest = min(results, key=lambda dim: abs(stored[dim]), default=None)
    if fastest is not None and kernel.roles[fastest] == ROW and not is_attention:
        kernel = _transposed(kernel)
    loaded = stored if is_attention else main_load(kernel).strides
    roles = kernel.roles

    def order(dim: int) -> tuple[int, int]:
        return ROLES.index(roles[dim]), -abs((loaded if roles[dim] == REDUCED else stored)[dim])

    kept: list[int] = []
    shape: list[int] = []
    for dim in sorted(dims, key=order):
        size = kernel.shape[dim]
        if (
            kept
            and roles[kept[-1]] == roles[dim]
            and not (is_attention and roles[dim] == REDUCED)
            and all(a.strides[kept[-1]] == a.strides[dim] * size for a in kernel.accesses)
        ):
            kept[-1] = dim
            shape[-1] *= size
        else:
            kept.append(dim)
            shape.append(size)
    if not kept:
        point = tuple(access._replace(strides=(0,)) for access in kernel.accesses)
        return kernel._replace(shape=(1,), roles=BATCH, accesses=point)
    return kernel._replace(
        shape=tuple(shape),
        roles="".join(roles[dim] for dim in kept),
        accesses=tuple(
            Access(access.buffer, tuple([access.strides[dim] for dim in kept]), *access[2:])
            for access in kernel.accesses
        ),
    )


def _transposed(kernel: Kernel) -> Kernel:
    """The same dot product with its operands swapped, so that results run along columns."""
    return kernel._replace(
        roles=kernel.roles.translate(_SWAP_ROWS_AND_COLUMNS),
        code=tuple(i._replace(args=i.args[::-1]) if i.op is DOT else i for i in kernel.code),
    )


# Splitting a reduction into partial results and a second pass that combines them.


def can_split(kernel: Kernel) -> bool:
    """Whether it reduces once and stores only what follows from that, unlike a fused row."""
    if kernel.is_attention:
        return False
    reduced = [dim for dim, role in enumerate(kernel.roles) if role == REDUCED]
    return len(reductions(kernel.code)) == 1 and not any(
        access.strides[dim] for access in kernel.written for dim in reduced
    )


def split(kernel: Kernel, parts: int, buffers: Buffers) -> tuple[Kernel, Kernel]:
    """A kernel with a leading PART dimension that stores partial results, and one to finish."""
    [reduced] = reductions(kernel.code)
    reduction = kernel.code[reduced]
    rank = len(kernel.roles.rstrip(REDUCED))
    outer = kernel.shape[:rank]
    partials = dense((parts, *outer))

    first = Builder((parts, *kernel.shape), PART + kernel.roles)
    leading = [access._replace(strides=(0, *access.strides)) for access in kernel.accesses]
    copied = copy_code(kernel, leading, needed(kernel.code, [reduced]), first, {})
    results = [(reduction.dtype, copied[reduced])]
    if reduction.op is ARGMAX:
        results.insert(0, (uint32, first.emit(MAX, uint32, (copied[reduction.args[0]],))))

    second = Builder((*outer, parts), BATCH * rank + REDUCED)
    operands = []
    for dtype, value in results:
        buffer = buffers.temporary(dtype, parts * partials.strides[0])
        first.store(Access(buffer, partials.strides, 0), value)
        by_part = Access(buffer, (*partials.strides[1:], partials.strides[0]), 0)
        operands.append(second.fetch(LOAD, dtype, by_part))
    op = SUM if reduction.op is DOT else reduction.op
    known = {reduced: second.emit(op, reduction.dtype, tuple(operands))}
    trimmed = [access._replace(strides=access.strides[:rank]) for access in kernel.accesses]
    epilogue = needed(kernel.code, [store.value for store in kernel.stores], known)
    copied = copy_code(kernel, trimmed, epilogue, second, known)
    for store in kernel.stores:
        second.store(trimmed[store.access], copied[store.value])
    return first.finish(), second.finish()


# Cutting a kernel into pieces that each reach no more of a buffer than one binding can.


def cut(kernel: Kernel, limit: int, buffers: Buffers) -> Iterator[Kernel]:
    """Kernels that together do the work of `kernel`, each within `limit` bytes of a buffer."""
    tile = _tile(kernel, limit, buffers)
    if tuple(tile) == kernel.shape:
        yield kernel
        return
    rank = len(kernel.roles.rstrip(REDUCED))
    ranges = [
        [range(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(kernel.shape, tile, strict=True)
    ]
    whole = [range(size) for size in kernel.shape]
    runs = list(product(*ranges[rank:]))
    for outer in product(*ranges[:rank]):
        piece = _piece(kernel, [*outer, *whole[rank:]])
        if len(runs) == 1:
            yield piece
            continue
        partial, final = split(piece, len(runs), buffers)
        for part, run in enumerate(runs):
            yield _piece(partial, [range(part, part + 1), *map(range, map(len, outer)), *run])
        yield final


def _tile(kernel: Kernel, limit: int, buffers: Buffers) -> list[int]:
    """The shape of a piece: dimensions are halved, worst first, until everything fits."""
    tile = list(kernel.shape)
    rank = len(kernel.roles.rstrip(REDUCED))
    room = limit - CHUNK_ALIGNMENT - VECTOR_BYTES

    def halve(dim: int) -> None:
        half = ceil_div(tile[dim], 2)
        tile[dim] = round_up(half, 4) if half > 4 else half

    for access in kernel.loads + kernel.written:
        if buffers.capacity(access.buffer) > limit:
            while True:
                reaches = [(n - 1) * abs(s) for n, s in zip(tile, access.strides, strict=True)]
                if (sum(reaches) + 1) * buffers.dtypes[access.buffer].itemsize <= room:
                    break
                halve(reaches.index(max(reaches)))
    while prod(tile[rank:]) > MAX_REDUCED:
        halve(tile.index(max(tile[rank:]), rank))
    parts = prod(map(ceil_div, kernel.shape[rank:], tile[rank:]))
    # The partial results have to fit as well, after rounding up to a size class.
    each = parts * (16 if kernel.is_wide else 4)
    while parts > 1 and prod(tile[:rank]) > 1 and each * prod(tile[:rank]) > limit // 2:
        halve(tile.index(max(tile[:rank])))
    return tile


def _piece(kernel: Kernel, ranges: list[range]) -> Kernel:
    accesses = tuple(
        access._replace(
            offset=access.offset
            + sum(run.start * stride for run, stride in zip(ranges, access.strides, strict=True))
        )
        for access in kernel.accesses
    )
    return kernel._replace(shape=tuple(map(len, ranges)), accesses=accesses)


# The work that a kernel takes, which follows from its ops and from how its accesses are laid out.


def kernel_work(kernel: Kernel, values: Mapping[int, int]) -> Work:
    """The work of all of a kernel, with no sharing of loads. `values` are by record."""
    code, rank = kernel.code, len(kernel.roles.rstrip(REDUCED))
    results = kernel.size(kernel.roles.replace(REDUCED, ""))
    points = kernel.size(kernel.roles) // kernel.size(PART)
    reduced = reductions(code)
    each = point_work(kernel, range(len(code)), values)
    stores = sum(_move(kernel, kernel.accesses[at], code[n].dtype) for at, n in kernel.stores)
    if not reduced or any(any(access.strides[rank:]) for access in kernel.written):
        # A fused row is computed again after it has been reduced.
        passes = min(len(reduced), 2) + 1
        return Work(points * (passes * each.amount + stores), each.bounds)
    step = point_work(kernel, needed(code, reduced), values).amount
    return Work(points * step + results * (each.amount + stores), each.bounds)


def point_work(kernel: Kernel, computed: Iterable[int], values: Mapping[int, int]) -> Work:
    """The work of these values of a kernel's code, at one point."""
    code, amount, bounds = kernel.code, float(COORDINATE * (len(kernel.shape) - 1)), set[int]()
    for op, dtype, args, ref in map(code.__getitem__, computed):
        if op is LOAD:
            amount += _move(kernel, kernel.accesses[ref], dtype)
        elif op is GATHER:
            amount += SCATTERED
        elif op is INDEX:
            amount += len(kernel.shape)
        elif isinstance(op, Elementwise) and op.function:
            from pyweb_tensor._src.compiler.thread_work import thread_work

            scalars = {
                number: kernel.scalars[code[arg].ref]
                for number, arg in enumerate(args)
                if code[arg].op is PARAM
            }
            work = thread_work(op.function, {}, scalars, values)
            amount += work.amount
            bounds.update(work.bounds)
        elif args:
            amount += max(arithmetic(op, dtype), arithmetic(op, code[args[-1]].dtype))
    return Work(amount, tuple(sorted(bounds)))


def _move(kernel: Kernel, access: Access, dtype: DType) -> float:
    """Neighbouring threads go along the last dimension of a map, and any of a reduction."""
    strides = access.strides if REDUCED in kernel.roles else access.strides[-1:]
    gap = min(filter(None, map(abs, strides)), default=1)
    return min(BYTE * gap * max(dtype.itemsize, 4), LINE)
