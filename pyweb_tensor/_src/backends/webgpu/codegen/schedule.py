"""Choosing how threads share a kernel's work. Every choice fits WebGPU's default limits."""

from collections.abc import Mapping
from functools import lru_cache
from math import inf, prod
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.backends.shader_lib.text import LANES
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.compiler.ir import (
    ACCESSING,
    BATCH,
    COLUMN,
    PART,
    REDUCED,
    ROW,
    Instr,
    Kernel,
    needed,
    reductions,
    varying,
)
from pyweb_tensor._src.compiler.layout import can_split, kernel_work, main_load, point_work
from pyweb_tensor._src.graph.dtypes import uint32
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.reductions import DOT, SUM
from pyweb_tensor._src.graph.sizes import ceil_div, round_up

RESULTS = BATCH + ROW + COLUMN
THREADS = 256
ROW_STEPS = 4
LARGE_TRANSPOSE = 2**16
MAX_PARTIAL_BYTES = 2**26  # Half of what a binding is sure to reach.
MAX_COMPACT = 2**15
MAX_TAPS = 128
FULL_GPU = 128  # Workgroups that give each core of a large GPU something to do.
CORES = 132  # Of the GPU that `PACES` are from.
GROUP_SIZE = 8  # The threads that share a query in `FlashAttention`, or a key in `DecodeAttention`.
LARGE_WORK = 2**24  # Terms in the second product. With fewer, a short shader is the better buy.

# Choosing the tiles of a matrix product.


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
        return _tile_count(kernel, self.rows, self.columns)


class Draft(NamedTuple):
    """Square tiles whose shader is quick to compile, and several times slower to run."""

    rows: int = 64

    def workgroups(self, kernel: Kernel) -> int:
        return _tile_count(kernel, self.rows, self.rows)


class WideTiles(NamedTuple):
    """Tiles of a product of 64-bit types. Each thread has a block of results, as with `Tiles`."""

    rows: int
    columns: int
    block_rows: int
    block_columns: int

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (self.block_rows * self.block_columns)

    def workgroups(self, kernel: Kernel) -> int:
        return _tile_count(kernel, self.rows, self.columns)


def _tile_count(kernel: Kernel, rows: int, columns: int) -> int:
    each = ceil_div(kernel.size(ROW), rows) * ceil_div(kernel.size(COLUMN), columns)
    return kernel.size(PART + BATCH) * each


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


def tile_time(tiles: Tiles, pace: Pace, sizes: Sizes, cores: int = CORES) -> float:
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
    return min((tile_time(tiles, pace, sizes), tiles) for tiles, pace in PACES.items())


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


def _tile_parts(kernel: Kernel) -> int:
    """How many runs to cut k into, when the tiles alone leave the GPU idle."""
    batch, rows, columns, length = whole = Sizes.of(kernel)
    times = {1: quickest(whole)[0]}
    if length >= LONG and batch * rows * columns <= 2**20:
        for count in (2**power for power in range(1, (length // 128).bit_length())):
            cut = Sizes(batch * count, rows, columns, round_up(ceil_div(length, count), 32))
            adding = DISPATCH_NS + PARTIAL_NS * cut.batch * rows * columns + 4 * count
            times[count] = quickest(cut)[0] + adding
    return min(times, key=times.__getitem__)


WIDE_DEPTH = 8  # The terms of a step. With more, the sums in `wide_matmul.py` would not be exact.
FEW_WIDE_TERMS = 2**21  # With fewer, a thread group for each result is as quick as tiles.
LARGE_WIDE_TILES = WideTiles(32, 32, 4, 2)
SMALL_WIDE_TILES = WideTiles(16, 16, 2, 1)


def _multiplies_floats(kernel: Kernel) -> bool:
    return kernel.code[reductions(kernel.code)[0]].dtype.kind == "f"


def wide_tiles(kernel: Kernel) -> WideTiles | None:
    """The tiles for a product of 64-bit types, if it fills enough of them to gain."""

    def share(tiles: WideTiles) -> float:
        return kernel.size(PART + RESULTS) / (tiles.workgroups(kernel) * tiles.rows * tiles.columns)

    terms = kernel.size(RESULTS + REDUCED)
    if terms < FEW_WIDE_TERMS or kernel.size(REDUCED) < 6:
        return None
    if terms >= 4 * FEW_WIDE_TERMS and share(LARGE_WIDE_TILES) >= 0.7:
        return LARGE_WIDE_TILES
    least = 0.4 if _multiplies_floats(kernel) else 0.8
    return SMALL_WIDE_TILES if share(SMALL_WIDE_TILES) >= least else None


# Choosing how threads share single-pass attention.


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


def _attended(kernel: Kernel) -> list[Instr]:
    return [kernel.code[at] for at in kernel.code[reductions(kernel.code)[0]].args]


def default_attention(kernel: Kernel) -> FlashAttention | DecodeAttention:
    rows, (keys, _) = kernel.size(ROW), kernel.shape[-2:]
    columns = min(max(1 << (kernel.size(COLUMN) - 1).bit_length(), GROUP_SIZE * LANES), 128)
    has_dropout = any(instr.dtype is uint32 for instr in _attended(kernel))
    if rows < 16 and not has_dropout:
        return DecodeAttention(columns, steps=8)
    if kernel.size(BATCH + ROW + COLUMN) * keys < LARGE_WORK:
        return FlashAttention(32, columns, keys=32, unrolled=False)
    return flash_variants(columns)[0]


# Elementwise work and reductions, and the choice among all the schedules.


class Map(NamedTuple):
    """Each thread computes a few consecutive elements."""

    lanes: int = LANES
    threads: int = THREADS
    is_compact: bool = False  # The work is so little that a quick compile matters more.


class Transpose(NamedTuple):
    """Each thread computes a 4 x 4 block, so that both its loads and its stores are vectors."""

    down: int  # The dimension that a load runs along, while the stores run along the last.
    threads_x: int = 16
    threads_y: int = 16
    patch_x: int = 8  # Each run of 32 threads is this wide.

    def workgroups(self, kernel: Kernel) -> int:
        height, width = kernel.shape[self.down], kernel.shape[-1]
        tiles = ceil_div(height, LANES * self.threads_y) * ceil_div(width, LANES * self.threads_x)
        return kernel.size(RESULTS) // (height * width) * tiles


class Reduce(NamedTuple):
    """A thread group, which is a workgroup or a part of one, reduces each result."""

    threads: int
    group_size: int
    across: bool  # Neighbouring threads are in different groups, as memory runs across results.
    result_lanes: int
    reduced_lanes: int
    subgroups: bool
    steps: int = 1  # Taken at once along the row, so that several loads are in flight.
    loops: bool = True  # Else those are all the steps, and a row read twice stays in registers.


Schedule: TypeAlias = (
    Map
    | Transpose
    | Reduce
    | Tiles
    | Draft
    | WideTiles
    | Stencil
    | FlashAttention
    | DecodeAttention
)


def choose(kernel: Kernel, subgroups: bool) -> Schedule:
    if kernel.is_attention:
        return default_attention(kernel)
    reduced = [kernel.code[at] for at in reductions(kernel.code)]
    if not moves_vectors(kernel):
        return _default_emulated(kernel, reduced)
    if not reduced:
        return Map(lanes=1) if kernel.loops else _transpose(kernel) or Map()
    if reduced[0].op is DOT and (stencil := default_stencil(kernel)):
        return stencil
    if reduced[0].op is DOT and suits_tiles(kernel):
        return default_tiles(kernel)
    usual = _default_reduce(kernel, subgroups and all(i.dtype.itemsize <= 4 for i in reduced))
    if reduced[0].op is DOT and (vector := _vector_reduce(kernel, usual)):
        return vector
    steps = kernel.size(REDUCED) // (kernel.size(PART) * usual.group_size * usual.reduced_lanes)
    is_light = len(kernel.code) <= 12 and kernel.roles.count(REDUCED) == 1
    is_large = kernel.size(RESULTS + REDUCED) > 2**20
    if is_light and is_large and usual.across and (wide := _vector_reduce(kernel, usual)):
        is_long = wide.result_lanes > 1 and steps * usual.group_size >= 16 * wide.group_size
        return wide._replace(steps=16) if is_long else wide
    if is_light and steps >= ROW_STEPS and kernel.size(RESULTS + REDUCED) >= 2**15:
        return usual._replace(steps=ROW_STEPS)
    # Too few workgroups to hide the wait for memory, as over each channel of a batch of images.
    is_starved = is_large and workgroups(kernel, usual) <= CORES and not usual.across
    if is_starved and usual.loops and steps >= 2 * ROW_STEPS and len(kernel.code) <= 32:
        return usual._replace(steps=ROW_STEPS)
    return usual


def moves_vectors(kernel: Kernel) -> bool:
    """Whether threads take four elements at once.

    Emulation is long, so a thread has one copy of it. That does not stop a kernel whose 64-bit
    values are the same along a row, as in `x / mask.sum()`, or only add up narrower integers.
    """
    if not kernel.is_wide:
        return True
    if kernel.is_attention:
        return False
    code, reduced = kernel.code, reductions(kernel.code)
    first = len(kernel.roles.rstrip(REDUCED)) if reduced else -1

    def moves(access: int) -> bool:
        return any(kernel.accesses[access].strides[first:])

    if any(code[value].dtype.itemsize > 4 and moves(access) for access, value in kernel.stores):
        return False
    wide = [code[at] for at in (*varying(code, moves), *reduced) if code[at].dtype.itemsize > 4]
    return all(reduced and i.dtype.kind in "iu" and i.op in (SUM, CAST[i.dtype]) for i in wide)


def _default_emulated(kernel: Kernel, reduced: list[Instr]) -> Schedule:
    if not reduced:
        return Map(lanes=1, is_compact=kernel.size(RESULTS) <= MAX_COMPACT)
    if reduced[0].op is DOT and (tiles := wide_tiles(kernel)):
        return tiles
    usual = _default_reduce(kernel, subgroups=False)
    steps = kernel.size(REDUCED) // (kernel.size(PART) * usual.group_size)
    is_light = len(kernel.code) <= 6 and kernel.size(RESULTS + REDUCED) > 2**20
    in_flight = ROW_STEPS if is_light and steps >= ROW_STEPS else 1
    return usual._replace(result_lanes=1, reduced_lanes=1, steps=in_flight, loops=True)


def _vector_reduce(kernel: Kernel, usual: Reduce) -> Reduce | None:
    """For a large matrix times a vector: enough loads in flight that one dispatch does it all."""
    results, length = kernel.size(RESULTS), kernel.size(REDUCED) // kernel.size(PART)
    if min(results, length) < 512 or kernel.roles.count(REDUCED) > 1:
        return None
    if usual.across and usual.result_lanes == LANES:
        group_size = (
            128 if results <= 1024 else 64 if results <= 4096 else 32 if results <= 16384 else 16
        )
        return usual._replace(group_size=group_size, steps=min(8, length // group_size))
    if not usual.across and length <= 1024 and results >= 2048:
        return Reduce(THREADS, 16, False, 1, usual.reduced_lanes, False, ROW_STEPS)
    return usual._replace(steps=ROW_STEPS)


def _transpose(kernel: Kernel) -> Transpose | None:
    """The schedule for a large, light kernel that reads memory across the way it writes."""
    size = kernel.size(RESULTS)
    if size < LARGE_TRANSPOSE or len(kernel.code) > 32 or kernel.shape[-1] < 16:
        return None
    for load in kernel.loads:
        if 1 in load.strides[:-1] and abs(load.strides[-1]) >= 16:
            down = load.strides.index(1)
            if kernel.shape[down] >= 16:
                return Transpose(down)
    return None


def _default_reduce(kernel: Kernel, subgroups: bool) -> Reduce:
    length = kernel.size(REDUCED)
    rank = len(kernel.roles.rstrip(REDUCED))
    strides = [abs(stride) for stride in main_load(kernel).strides]
    fastest = min(filter(None, strides), default=0)
    if length == 1 or (rank and (fastest not in strides[rank:] or _is_window(kernel))):
        lanes = LANES if kernel.roles[rank - 1] != PART and kernel.shape[rank - 1] % 4 == 0 else 1
        plenty = kernel.size(RESULTS) >= 2**18 and length <= 1024
        group_size = 1 if length <= 32 or plenty else 16
        if length > 256 and length * kernel.size(RESULTS) <= 2**20:  # Too few to fill the GPU.
            group_size = 64 if length <= 1024 else THREADS
        return Reduce(THREADS, group_size, True, lanes, 1, False)
    lanes = LANES if kernel.shape[-1] % LANES == 0 else 1
    if lanes > 1 and 256 < length <= 512 and not can_split(kernel):
        return Reduce(128, 32, False, 1, lanes, False, ceil_div(length, 32 * lanes), loops=False)
    if length <= 512:
        return Reduce(THREADS, 1 if length <= 16 else 16, False, 1, lanes, False)
    if lanes > 1 and length <= THREADS * lanes * ROW_STEPS and not can_split(kernel):
        group_size = 1 << (ceil_div(length, lanes * ROW_STEPS) - 1).bit_length()
        return Reduce(group_size, group_size, False, 1, lanes, subgroups, ROW_STEPS, loops=False)
    group_size = 64 if length <= 2048 else THREADS
    return Reduce(group_size, group_size, False, 1, lanes, subgroups)


def _is_window(kernel: Kernel) -> bool:
    """Whether results read overlapping runs of memory, as those of a convolution do."""
    last_result = len(kernel.roles.rstrip(REDUCED)) - 1
    stride = abs(main_load(kernel).strides[last_result])
    return 0 < stride < kernel.shape[-1] * abs(main_load(kernel).strides[-1])


def workgroups(kernel: Kernel, schedule: Schedule) -> int:
    if isinstance(schedule, Map):
        return ceil_div(kernel.size(RESULTS + REDUCED), schedule.threads * schedule.lanes)
    if isinstance(schedule, Reduce):
        results = schedule.threads // schedule.group_size * schedule.result_lanes
        return kernel.size(PART) * ceil_div(kernel.size(RESULTS), results)
    return schedule.workgroups(kernel)


def estimate(kernel: Kernel, schedule: Schedule, values: Mapping[int, int]) -> work.Work:
    """The work of all the kernel's workgroups."""
    if isinstance(schedule, (Map, Transpose, Reduce)):
        return kernel_work(kernel, values)
    length = ceil_div(kernel.size(REDUCED), kernel.size(PART))
    groups, results = workgroups(kernel, schedule), kernel.size(PART + RESULTS)
    if isinstance(schedule, Tiles):
        terms = 0.8 * schedule.rows * schedule.columns
        terms *= 1 if _multiplies_floats(kernel) else 2
        fetches = 4 * len(kernel.shape) * (schedule.rows + schedule.columns)
        products = groups * length * (terms + fetches)
    elif isinstance(schedule, Draft):
        products = groups * length * schedule.rows * (3 * schedule.rows + 32 * len(kernel.shape))
    elif isinstance(schedule, WideTiles):
        terms = 40 if _multiplies_floats(kernel) else 10
        fetches = 8 * (len(kernel.shape) + 6) * (schedule.rows + schedule.columns)
        each = terms * schedule.rows * schedule.columns + fetches
        products = groups * round_up(length, WIDE_DEPTH) * each
    elif isinstance(schedule, Stencil):
        products = results * length * 12
    else:  # Each key takes two products and an exponential, and one query shares no loads.
        keys, depth = kernel.shape[-2:]
        queries = 1.25 * schedule.rows if isinstance(schedule, FlashAttention) else 4 * work.BYTE
        products = groups * keys * queries * (depth + schedule.columns + 32)
    return work.Work(products + results * point_work(kernel, range(len(kernel.code)), {})[0])


def parts(kernel: Kernel) -> int:
    """How many runs to cut a long reduction into.

    That is for when its results alone leave the GPU idle, or when one workgroup would take so long
    that a short dispatch could not fill the GPU.
    """
    schedule = choose(kernel, subgroups=False)
    if not isinstance(schedule, (Reduce, Tiles, WideTiles)):
        return 1
    each = estimate(kernel, schedule, {}).amount / workgroups(kernel, schedule)
    to_shorten = min(
        int(each * 4 * CORES / work.MAX_WORK) + 1,
        kernel.size(REDUCED) // LONG,
        MAX_PARTIAL_BYTES // (kernel.size(RESULTS) * (16 if kernel.is_wide else 4)),
    )
    return max(to_shorten, _parts_to_fill(kernel, schedule))


def _parts_to_fill(kernel: Kernel, schedule: Reduce | Tiles | WideTiles) -> int:
    groups, length = workgroups(kernel, schedule), kernel.size(REDUCED)
    if isinstance(schedule, Reduce):
        steps = length // (schedule.group_size * schedule.reduced_lanes)
        if steps <= 64 or groups >= 2 * FULL_GPU:
            return 1
        return min(8 * FULL_GPU // groups, steps // 8)
    if isinstance(schedule, WideTiles):
        return 1 if groups >= 4 * FULL_GPU else min(8 * FULL_GPU // groups, length // 32)
    return _tile_parts(kernel)
