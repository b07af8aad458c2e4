"""Cutting a kernel into pieces that each reach no more of a buffer than one binding can."""

from collections.abc import Iterator
from itertools import product
from math import prod

from pyweb_tensor._src.compiler.ir import REDUCED, Kernel
from pyweb_tensor._src.compiler.layout import split
from pyweb_tensor._src.compiler.memory import Buffers
from pyweb_tensor._src.graph.sizes import CHUNK_ALIGNMENT, VECTOR_BYTES, ceil_div, round_up

MAX_REDUCED = 2**30  # Keeps a kernel's loop counter well within 32 bits.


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
