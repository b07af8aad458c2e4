"""Choosing how threads share a kernel's work. Every choice fits WebGPU's default limits."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.backends.webgpu.codegen import tiling
from pyweb_tensor._src.backends.webgpu.codegen.attention_schedule import (
    DecodeAttention,
    FlashAttention,
    default_attention,
)
from pyweb_tensor._src.backends.webgpu.codegen.tiling import CORES, FULL_GPU, LANES, Stencil, Tiles
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, PART, REDUCED, ROW, Kernel, reductions
from pyweb_tensor._src.compiler.layout import can_split, main_load
from pyweb_tensor._src.graph.primitives.reductions import DOT
from pyweb_tensor._src.graph.sizes import ceil_div

RESULTS = BATCH + ROW + COLUMN
THREADS = 256
ROW_STEPS = 4
LARGE_TRANSPOSE = 2**16
MAX_PARTIAL_BYTES = 2**26  # Half of what a binding is sure to reach.


class Map(NamedTuple):
    """Each thread computes a few consecutive elements."""

    lanes: int = LANES
    threads: int = THREADS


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


Schedule: TypeAlias = Map | Transpose | Reduce | Tiles | Stencil | FlashAttention | DecodeAttention


def choose(kernel: Kernel, subgroups: bool) -> Schedule:
    if kernel.is_attention:
        return default_attention(kernel)
    reduced = [kernel.code[at] for at in reductions(kernel.code)]
    if kernel.is_wide:  # Emulation is long, so each thread has one copy of it.
        if not reduced:
            return Map(lanes=1)
        usual = _default_reduce(kernel, subgroups=False)
        return usual._replace(result_lanes=1, reduced_lanes=1, steps=1, loops=True)
    if not reduced:
        return Map(lanes=1) if kernel.loops else _transpose(kernel) or Map()
    if reduced[0].op is DOT and (stencil := tiling.default_stencil(kernel)):
        return stencil
    if reduced[0].op is DOT and tiling.suits_tiles(kernel):
        return tiling.default_tiles(kernel)
    usual = _default_reduce(kernel, subgroups)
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
    return usual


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
        return work.kernel_work(kernel, values)
    length = ceil_div(kernel.size(REDUCED), kernel.size(PART))
    groups, results = workgroups(kernel, schedule), kernel.size(PART + RESULTS)
    if isinstance(schedule, Tiles):
        terms = 0.8 * schedule.rows * schedule.columns
        terms *= 1 if kernel.code[reductions(kernel.code)[0]].dtype.kind == "f" else 2
        fetches = 4 * len(kernel.shape) * (schedule.rows + schedule.columns)
        products = groups * length * (terms + fetches)
    elif isinstance(schedule, Stencil):
        products = results * length * 12
    else:  # Each key takes two products and an exponential, and one query shares no loads.
        keys, depth = kernel.shape[-2:]
        queries = 1.25 * schedule.rows if isinstance(schedule, FlashAttention) else 4 * work.BYTE
        products = groups * keys * queries * (depth + schedule.columns + 32)
    return work.Work(products + results * work.point_work(kernel, range(len(kernel.code)), {})[0])


def parts(kernel: Kernel) -> int:
    """How many runs to cut a long reduction into.

    That is for when its results alone leave the GPU idle, or when one workgroup would take so long
    that a short dispatch could not fill the GPU.
    """
    schedule = choose(kernel, subgroups=False)
    if not isinstance(schedule, (Reduce, Tiles)):
        return 1
    each = estimate(kernel, schedule, {}).amount / workgroups(kernel, schedule)
    to_shorten = min(
        int(each * 4 * CORES / work.MAX_WORK) + 1,
        kernel.size(REDUCED) // tiling.LONG,
        MAX_PARTIAL_BYTES // (kernel.size(RESULTS) * (16 if kernel.is_wide else 4)),
    )
    return max(to_shorten, _parts_to_fill(kernel, schedule))


def _parts_to_fill(kernel: Kernel, schedule: Reduce | Tiles) -> int:
    groups, length = workgroups(kernel, schedule), kernel.size(REDUCED)
    if isinstance(schedule, Reduce):
        steps = length // (schedule.group_size * schedule.reduced_lanes)
        if steps <= 64 or groups >= 2 * FULL_GPU:
            return 1
        return min(8 * FULL_GPU // groups, steps // 8)
    return tiling.parts(kernel)
