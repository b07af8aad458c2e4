"""Choosing the tiles of a matrix product."""

from functools import lru_cache
from math import inf, prod
from typing import NamedTuple

from pyweb_tensor._src.compiler.ir import (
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
from pyweb_tensor._src.graph.sizes import ceil_div, round_up

LANES = 4  # Elements in a vector load.
MAX_TAPS = 128
FULL_GPU = 128  # Workgroups that give each core of a large GPU something to do.
CORES = 132  # Of the GPU that `PACES` are from.


class Tiles(NamedTuple):
    """A workgroup computes a tile of a matrix product, and each thread a block in registers."""

    rows: int
    columns: int
    depth: int
    block_rows: int
    block_columns: int
    slices: int = 1  # Sets of threads that share each step along k.

    @property
    def threads(self) -> int:
        return self.slices * self.rows * self.columns // (self.block_rows * self.block_columns)

    def workgroups(self, kernel: Kernel) -> int:
        rows = ceil_div(kernel.size(ROW), self.rows)
        return kernel.size(PART + BATCH) * rows * ceil_div(kernel.size(COLUMN), self.columns)


class Stencil(NamedTuple):
    """Each thread computes a patch of a convolution's results."""

    window: tuple[int, ...]  # The last one or two reduced dimensions.
    steps: tuple[int, ...]  # The taps that it moves by along each of the last column dimensions.
    patch: tuple[int, ...]
    threads: int = 128

    def workgroups(self, kernel: Kernel) -> int:
        sides = kernel.shape[: kernel.roles.index(REDUCED)][-len(self.patch) :]
        images = kernel.size(BATCH + ROW + COLUMN) // prod(sides)
        return ceil_div(images * prod(map(ceil_div, sides, self.patch)), self.threads)


class Pace(NamedTuple):
    """Nanoseconds that a workgroup takes for each unit of k, as measured on a core of an H100."""

    alone: float
    together: float  # Its share, when the core has as many as it can use.
    resident: int = 2  # How many that is.


PACES = {
    Tiles(128, 128, 16, 8, 8): Pace(122, 104),
    Tiles(64, 64, 16, 8, 8): Pace(100, 26.3, 1),
    Tiles(64, 64, 32, 8, 8, slices=2): Pace(48, 26.5),
    Tiles(64, 64, 32, 8, 4, slices=2): Pace(34, 31, 1),
    Tiles(128, 32, 16, 8, 4): Pace(55, 32),
    Tiles(32, 32, 16, 4, 4): Pace(29, 12, 3),
    Tiles(32, 32, 32, 4, 4, slices=2): Pace(18, 11, 3),
    Tiles(32, 32, 64, 4, 4, slices=4): Pace(12.5, 10.2),
    Tiles(16, 16, 128, 4, 4, slices=16): Pace(4.8, 4.1),
    Tiles(128, 16, 8, 4, 4): Pace(45, 24),
    Tiles(16, 128, 8, 4, 4): Pace(45, 24),
    Tiles(16, 64, 32, 4, 4, slices=4): Pace(22, 11.5),
    Tiles(8, 64, 32, 4, 4, slices=8): Pace(24, 12, 4),
}
SHALLOW = 64  # A shorter k is not worth slices.
LONG = 1024  # Nor is a shorter one than this worth a second dispatch.
DISPATCH_NS = 7000
PARTIAL_NS = 0.004  # To write and read one partial result.


class Sizes(NamedTuple):
    """Of a product."""

    batch: int
    rows: int
    columns: int
    length: int

    @classmethod
    def of(cls, kernel: Kernel) -> "Sizes":
        length = ceil_div(kernel.size(REDUCED), kernel.size(PART))
        return cls(kernel.size(PART + BATCH), kernel.size(ROW), kernel.size(COLUMN), length)


def estimate(tiles: Tiles, pace: Pace, sizes: Sizes, cores: int = CORES) -> float:
    """Nanoseconds until the busiest core is done."""
    if tiles.slices > 1 and sizes.length < SHALLOW:
        return inf
    groups = sizes.batch * ceil_div(sizes.rows, tiles.rows) * ceil_div(sizes.columns, tiles.columns)
    rounds, rest = divmod(ceil_div(groups, cores), pace.resident)
    each = rounds * pace.resident * pace.together + (rest and max(pace.alone, rest * pace.together))
    start_and_finish = 48 + 8 * tiles.slices  # In units of k.
    return max(each, pace.alone) * (round_up(sizes.length, tiles.depth) + start_and_finish)


@lru_cache(maxsize=1024)
def quickest(sizes: Sizes) -> tuple[float, Tiles]:
    return min((estimate(tiles, pace, sizes), tiles) for tiles, pace in PACES.items())


def _sliding(kernel: Kernel) -> Stencil | None:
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
    """The schedule for a convolution with too few filters for tiles."""
    stencil = _sliding(kernel) if kernel.size(ROW) < 8 else None
    if stencil is None:
        return None
    if kernel.size(REDUCED) > 2 * MAX_TAPS and kernel.size(BATCH + ROW + COLUMN) < 2**18:
        return None  # A few threads would each have a long way to go.
    sides = kernel.shape[: kernel.roles.index(REDUCED)][-len(stencil.window) :]
    # With a stride, a wide patch has little overlap and spreads neighbouring threads' loads apart.
    patch = (2, LANES) if stencil.steps[-1] == 1 else (4, 1)
    return stencil._replace(patch=tuple(map(min, sides, patch[-len(sides) :])))


def suits_tiles(kernel: Kernel) -> bool:
    rows, columns = kernel.size(ROW), kernel.size(COLUMN)
    if min(rows, columns) >= 8 and rows * columns >= 256:
        return True
    return min(rows, columns) >= 4 and rows * columns >= 64 and kernel.size(REDUCED) >= 128


def default_tiles(kernel: Kernel) -> Tiles:
    return quickest(Sizes.of(kernel))[1]


def parts(kernel: Kernel) -> int:
    """How many runs to cut k into, when the tiles alone leave the GPU idle."""
    batch, rows, columns, length = whole = Sizes.of(kernel)
    times = {1: quickest(whole)[0]}
    if length >= LONG and batch * rows * columns <= 2**20:
        for count in (2**power for power in range(1, (length // 128).bit_length())):
            cut = Sizes(batch * count, rows, columns, round_up(ceil_div(length, count), 32))
            adding = DISPATCH_NS + PARTIAL_NS * cut.batch * rows * columns + 4 * count
            times[count] = quickest(cut)[0] + adding
    return min(times, key=times.__getitem__)
