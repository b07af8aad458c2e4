"""Choosing how threads share single-pass attention."""

from typing import NamedTuple

from pyweb_tensor._src.backends.webgpu.codegen.tiling import LANES
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, ROW, Kernel
from pyweb_tensor._src.graph.sizes import ceil_div

GROUP_SIZE = 8  # The threads that share a query in `FlashAttention`, or a key in `DecodeAttention`.
LARGE_WORK = 2**24  # Terms in the second product. With fewer, a short shader is the better buy.


class FlashAttention(NamedTuple):
    """A workgroup takes a tile of queries past the keys. A thread has a few queries' sums."""

    rows: int
    columns: int
    keys: int = 64
    block_rows: int = 4
    depth: int = 16  # How much of each product's reduced axis is in workgroup memory at once.
    unrolled: bool = True

    @property
    def threads(self) -> int:
        return self.rows // self.block_rows * GROUP_SIZE

    def workgroups(self, kernel: Kernel) -> int:
        rows = ceil_div(kernel.size(ROW), self.rows)
        return kernel.size(BATCH) * rows * ceil_div(kernel.size(COLUMN), self.columns)


class DecodeAttention(NamedTuple):
    """A workgroup has one query, and its threads share the keys."""

    columns: int
    threads: int = 256
    steps: int = 4  # Loads that are in flight together.

    def workgroups(self, kernel: Kernel) -> int:
        return kernel.size(BATCH + ROW) * ceil_div(kernel.size(COLUMN), self.columns)


def flash_variants(columns: int) -> list[FlashAttention]:
    """For large work: the default, and others for GPUs with more registers or fewer."""
    greedy = [FlashAttention(128, columns, block_rows=8)] if columns <= 64 else []
    return [FlashAttention(64, columns), *greedy, FlashAttention(64, min(columns, 64), keys=32)]


def default_attention(kernel: Kernel) -> FlashAttention | DecodeAttention:
    rows, (keys, _) = kernel.size(ROW), kernel.shape[-2:]
    columns = min(max(1 << (kernel.size(COLUMN) - 1).bit_length(), GROUP_SIZE * LANES), 128)
    if rows < 16:
        return DecodeAttention(columns, steps=8)
    if kernel.size(BATCH + ROW + COLUMN) * keys < LARGE_WORK:
        return FlashAttention(32, columns, keys=32, unrolled=False)
    return flash_variants(columns)[0]


def highest_of(values: list[str]) -> str:
    return f"max({values[0]}, {highest_of(values[1:])})" if values[1:] else values[0]
