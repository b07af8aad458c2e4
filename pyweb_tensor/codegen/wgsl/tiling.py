"""Choosing the tiles of a matrix product."""

from math import prod
from typing import NamedTuple

from pyweb_tensor.compiler.ir import (
    ACCESSING,
    BATCH,
    COLUMN,
    PART,
    REDUCED,
    ROW,
    Kernel,
    needed,
    reductions,
)
from pyweb_tensor.core.sizes import ceil_div

LANES = 4  # Elements in a vector load.
MAX_TAPS = 128
FULL_GPU = 128  # Workgroups that give each core of a large GPU something to do.


class Tiles(NamedTuple):
    """A workgroup computes a tile of a matrix product, and each thread a block in registers."""

    rows: int
    columns: int
    depth: int
    block_rows: int
    block_columns: int
    slices: int = 1  # Sets of threads that share each step along k.
    swizzle: bool = True

    @property
    def threads(self) -> int:
        return self.slices * self.rows * self.columns // (self.block_rows * self.block_columns)

    def workgroups(self, kernel: Kernel) -> int:
        rows = ceil_div(kernel.size(ROW), self.rows)
        return kernel.size(PART + BATCH) * rows * ceil_div(kernel.size(COLUMN), self.columns)


class Stencil(NamedTuple):
    """Each thread computes a patch of a convolution's results, for a few filters."""

    window: tuple[int, ...]  # The last one or two reduced dimensions.
    steps: tuple[int, ...]  # The taps that it moves by along each of the last column dimensions.
    patch: tuple[int, ...]
    filters: int = 1
    threads: int = 128

    def workgroups(self, kernel: Kernel) -> int:
        sides = kernel.shape[: kernel.roles.index(REDUCED)][-len(self.patch) :]
        images = kernel.size(BATCH + COLUMN) // prod(sides)
        patches = prod(map(ceil_div, sides, self.patch)) * ceil_div(kernel.size(ROW), self.filters)
        return ceil_div(images * patches, self.threads)


LARGE_TILES = Tiles(128, 128, 16, 8, 8)
MEDIUM_TILES = Tiles(64, 64, 16, 8, 4)
SMALL_TILES = Tiles(32, 32, 16, 4, 4)
TALL_TILES = Tiles(128, 16, 8, 4, 4)
WIDE_TILES = Tiles(16, 128, 8, 4, 4)
DEEP_TILES = Tiles(32, 32, 64, 4, 4, slices=4)
TINY_TILES = Tiles(16, 16, 128, 4, 4, slices=16)
LOW_TILES = Tiles(16, 64, 32, 4, 4, slices=4)
FLAT_TILES = Tiles(8, 64, 32, 4, 4, slices=8)


def sliding(kernel: Kernel) -> Stencil | None:
    """How the second operand's window slides, if it does, as a stencil of single results."""
    [dot] = reductions(kernel.code)
    image = [kernel.code[at] for at in needed(kernel.code, kernel.code[dot].args[1:])]
    strides = [kernel.accesses[instr.ref].strides for instr in image if instr.op in ACCESSING]
    columns = [dim for dim, role in enumerate(kernel.roles) if role == COLUMN]
    reduced = [dim for dim, role in enumerate(kernel.roles) if role == REDUCED]
    window: tuple[int, ...] = ()
    steps: tuple[int, ...] = ()
    for side, tap in zip(columns[:-3:-1], reduced[:-3:-1], strict=False):
        size = kernel.shape[tap]
        fitting = [s for s in range(1, min(size, 5)) if all(a[side] == s * a[tap] for a in strides)]
        if not fitting or size * prod(window) > MAX_TAPS:
            break
        window, steps = (size, *window), (fitting[0], *steps)
    return (
        Stencil(window, steps, (1,) * len(window)) if window and PART not in kernel.roles else None
    )


def default_stencil(kernel: Kernel) -> Stencil | None:
    stencil = sliding(kernel)
    if stencil is None or kernel.size(ROW) >= 8:
        return None
    sides = kernel.shape[: kernel.roles.index(REDUCED)][-len(stencil.window) :]
    return stencil._replace(patch=tuple(map(min, sides, (2, LANES)[-len(sides) :])))


def suits_tiles(kernel: Kernel) -> bool:
    rows, columns = kernel.size(ROW), kernel.size(COLUMN)
    if min(rows, columns) >= 8 and rows * columns >= 256:
        return True
    return min(rows, columns) >= 4 and rows * columns >= 64 and kernel.size(REDUCED) >= 128


def default_tiles(kernel: Kernel) -> Tiles:
    """The largest tiles that are mostly full and still occupy the GPU."""
    rows, columns = kernel.size(ROW), kernel.size(COLUMN)
    is_deep = kernel.size(REDUCED) >= 64
    if rows <= 8 and columns > 16 and is_deep:
        return FLAT_TILES
    if is_deep and DEEP_TILES.workgroups(kernel) < FULL_GPU // 2:
        return TINY_TILES
    if columns <= 16 and rows >= 256:
        return TALL_TILES
    if rows <= 16 and columns >= 256:
        return LOW_TILES if is_deep else WIDE_TILES
    for tiles in (LARGE_TILES, MEDIUM_TILES):
        count = tiles.workgroups(kernel)
        filled = kernel.size(PART + BATCH + ROW + COLUMN) / (count * tiles.rows * tiles.columns)
        if count >= FULL_GPU and filled > 0.7:
            return tiles
    return DEEP_TILES if is_deep and DEEP_TILES.workgroups(kernel) <= 2 * FULL_GPU else SMALL_TILES


def parts(kernel: Kernel) -> int:
    """How many runs to cut k into, when the tiles alone leave the GPU idle."""
    groups, length = default_tiles(kernel).workgroups(kernel), kernel.size(REDUCED)
    if length < 4096 or groups >= 2 * FULL_GPU:
        return 1
    return min(8 * FULL_GPU // groups, length // 256)
