"""Describing a kernel as a shader plus the numbers that its dispatches pass to it."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.text import LANES, Storage, fill, link
from pyweb_tensor._src.backends.webgpu.codegen.emitter import (
    GRID_PARAMS,
    OTHER,
    QUAD,
    UNIT,
    ZERO,
    Emitter,
    Pattern,
    Signature,
    param_names,
)
from pyweb_tensor._src.backends.webgpu.codegen.schedule import (
    CORES,
    RESULTS,
    DecodeAttention,
    Draft,
    FlashAttention,
    Map,
    Reduce,
    Schedule,
    Stencil,
    Tiles,
    Transpose,
    WideTiles,
    choose,
    estimate,
    moves_vectors,
    workgroups,
)
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.compiler.ir import (
    COLUMN,
    LOAD,
    NO_BUFFER,
    NO_SHIFT,
    PARAM,
    PART,
    REDUCED,
    ROW,
    Access,
    Kernel,
    calls_functions,
)
from pyweb_tensor._src.compiler.work import Work
from pyweb_tensor._src.graph.dtypes import DType, words
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.sizes import CHUNK_ALIGNMENT, VECTOR_BYTES, ceil_div, round_up
from pyweb_tensor._src.graph.view import dense

MAX_GRID = 65535
GRID_X, FIRST_GROUP, GROUPS = map(GRID_PARAMS.index, ("grid_x", "first_group", "groups"))
# A convolution divides by its window's sides for every element it loads, and a constant divisor
# costs a fraction of a variable one.
MAX_EXACT = 11
DISPATCH_WORK = work.MILLISECOND // 200  # Of one that does nothing.
WAVE = 2 * CORES  # The workgroups that run side by side. Fewer take as long.
MIN_GROUPS = 8  # The same on the smallest GPUs.

_SHADER = """
$enable
struct Params {
  $params
}

@group(0) @binding(0) var<uniform> p: Params;
$bindings

// A long dispatch is cut into several, whose workgroups are numbered on from each other.
fn group_number(id: vec3u) -> u32 { return p.first_group + id.y * p.grid_x + id.x; }
$main
"""


class Chunk(NamedTuple):
    """The bytes of a slot that one binding reaches."""

    slot: int
    start: int
    size: int


class Launch(NamedTuple):
    name: str
    source: str
    chunks: tuple[Chunk, ...]
    writable: int  # The first so many chunks are written.
    grid: tuple[int, ...]  # Workgroups along two or three axes.
    params: list[int]
    # (parameter, the record whose run-time value adds to it, the bits to shift that down by)
    patches: list[tuple[int, int, int]]
    work: Work
    interface: str = ""  # Of a shader with bindings of its own: see the command DEFINE.
    is_divisible: bool = True  # Its parameters begin with `GRID_PARAMS`.

    @property
    def groups(self) -> int:
        return max(prod(self.grid), 1)


def grid_for(groups: int) -> tuple[int, int]:
    rows = ceil_div(groups, MAX_GRID)
    return ceil_div(groups, rows), rows


def grid_params(groups: int) -> list[int]:
    """The values of `GRID_PARAMS`."""
    return [0, grid_for(groups)[0], 0, groups]


def describe(
    kernel: Kernel,
    capacities: tuple[int, ...],
    limit: int,
    features: frozenset[str],
    schedule: Schedule | None = None,
    values: Mapping[int, int] | None = None,
) -> Launch:
    """`values` are the run-time values that are known, by record. They only affect its `work`."""
    schedule = schedule or choose(kernel, "subgroups" in features)
    groups = workgroups(kernel, schedule)
    grid = grid_for(groups)
    # Without vectors, one shader serves every alignment.
    vectors = moves_vectors(kernel) and not isinstance(schedule, Draft)

    dtypes = {store.access: kernel.code[store.value].dtype for store in kernel.stores}
    dtypes |= {i.ref: i.dtype for i in kernel.code if i.op is LOAD or i.op is GATHER}
    chunks = {
        at: _chunk(kernel.accesses[at], kernel, dtype, capacities, limit)
        for at, dtype in dtypes.items()
    }
    bindings: dict[Chunk, DType] = {chunks[at]: dtype for at, dtype in dtypes.items()}
    order = tuple(bindings)

    parts, length = kernel.size(PART), kernel.size(REDUCED)
    run = round_up(ceil_div(length, parts), 32)
    params = [*grid_params(groups), parts, run, kernel.size(RESULTS)]
    params += [kernel.size(ROW), kernel.size(COLUMN), length, *kernel.shape]
    patches, patterns = [], []
    in_order = dense(kernel.shape).strides if vectors and isinstance(schedule, Map) else None
    for at, access in enumerate(kernel.accesses):
        binding, offset = -1, access.offset
        if at in chunks:
            binding = order.index(chunks[at])
            offset -= chunks[at].start // dtypes[at].itemsize
        if access.shift != NO_SHIFT:
            patches.append((len(params), access.shift, 0))
        params += [offset, *filter(None, access.strides)]
        classes = "".join(_stride_class(stride, vectors) for stride in access.strides)
        is_wide = at in dtypes and dtypes[at].itemsize > 4  # Four of those make no vector.
        aligned = vectors and offset % LANES == 0 and not is_wide
        patterns.append(Pattern(binding, classes, aligned, access.strides == in_order))
    scalars = dict(sorted((i.ref, i.dtype) for i in kernel.code if i.op is PARAM))
    for scalar, dtype in scalars.items():
        for word in range(words(dtype)):
            patches.append((len(params), kernel.scalars[scalar], 32 * word))
            params.append(0)

    signature = Signature(
        schedule,
        kernel.roles,
        tuple(vectors and size % LANES == 0 for size in kernel.shape),
        _exact_sizes(kernel),
        kernel.code,
        kernel.stores,
        tuple(patterns),
        tuple(
            Storage.of(dtype, "shader-f16" in features, kernel.multiplies)
            for dtype in bindings.values()
        ),
        len({chunks[store.access] for store in kernel.stores}),
        tuple(scalars.values()),
    )
    source, params = write_shader(signature), [param & 0xFFFFFFFF for param in params]
    total = estimate(kernel, schedule, values or {})
    return Launch(kernel.name, source, order, signature.writable, grid, params, patches, total)


class Describer:
    """`describe` for one plan, where a kernel that repeats on other buffers is worked out once."""

    def __init__(
        self,
        capacities: tuple[int, ...],
        limit: int,
        features: frozenset[str],
        values: Mapping[int, int],
    ) -> None:
        self._device = capacities, limit, features
        self._values = values
        self._known: dict[Hashable, tuple[Launch, list[int], list[int]]] = {}

    def __call__(self, kernel: Kernel, schedule: Schedule | None) -> Launch:
        accesses, capacities = kernel.accesses, self._device[0]
        slots = [access.buffer for access in accesses]
        records = [*[access.shift for access in accesses], *kernel.scalars]
        key = (
            (schedule, kernel.shape, kernel.roles, kernel.code, kernel.stores),
            *[(a.strides, a.offset, a.extent, a.shift == NO_SHIFT) for a in accesses],
            *[slot != NO_BUFFER and capacities[slot] for slot in slots],
            *map(slots.index, slots),  # Which of them are the same.
            *map(records.index, records),
        )
        if (known := self._known.get(key)) is None:
            launch = describe(kernel, *self._device, schedule, self._values)
            if not calls_functions(kernel.code):  # The work of those depends on the values.
                self._known[key] = launch, slots, records
            return launch
        launch, own_slots, own_records = known
        return launch._replace(
            chunks=tuple([Chunk(slots[own_slots.index(at)], *rest) for at, *rest in launch.chunks]),
            patches=[(at, records[own_records.index(x)], bits) for at, x, bits in launch.patches],
        )


def _chunk(
    access: Access, kernel: Kernel, dtype: DType, capacities: tuple[int, ...], limit: int
) -> Chunk:
    capacity = capacities[access.buffer]
    if capacity <= limit:
        return Chunk(access.buffer, 0, capacity)
    low, high = access.span(kernel.shape)  # A padded load's span passes the buffer's ends.
    start = min(max(low * dtype.itemsize, 0), capacity - 1) // CHUNK_ALIGNMENT * CHUNK_ALIGNMENT
    end = min(round_up((high + 1) * dtype.itemsize, VECTOR_BYTES), capacity)
    return Chunk(access.buffer, start, max(end - start, VECTOR_BYTES))


def _stride_class(stride: int, vectors: bool) -> str:
    if stride in (0, 1):
        return UNIT if stride else ZERO
    return QUAD if vectors and stride % LANES == 0 else OTHER


def _exact_sizes(kernel: Kernel) -> tuple[int, ...]:
    is_product, first = kernel.is_product, kernel.roles.find(REDUCED)
    return tuple(
        size if is_product and 0 <= first < dim and size <= MAX_EXACT else 0
        for dim, size in enumerate(kernel.shape)
    )


@lru_cache(maxsize=1024)
def write_shader(signature: Signature) -> str:
    emitter = Emitter(signature)
    main = _write_main(emitter)
    if emitter.scalar & emitter.vector:
        emitter = Emitter(signature, emitter.scalar)
        main = _write_main(emitter)
    if calls_functions(signature.code):
        from pyweb_tensor._src.backends.shader_lib.statements import define_functions

        main += define_functions(signature.code)
    features = ["f16"] * any(storage.is_f16 for storage in signature.bindings)
    if isinstance(signature.schedule, Reduce) and signature.schedule.subgroups:
        features.append("subgroups")
    params = param_names(signature)
    if isinstance(signature.schedule, Draft):
        params += ["slices", "share_bits"]
    return assemble(features, params, emitter.declarations(), main)


def assemble(features: Iterable[str], params: Iterable[str], bindings: str, main: str) -> str:
    """A shader with its `u32` parameters, and all that it needs from the library."""
    source = fill(
        _SHADER,
        enable="\n".join(f"enable {feature};" for feature in features),
        params="\n".join(f"{name}: u32," for name in params),
        bindings=bindings,
        main=main,
    )
    return link(source)


def _write_main(emitter: Emitter) -> str:
    """Each family of shaders is imported when it is first needed, for a quick first result."""
    match schedule := emitter.signature.schedule:
        case Map():
            from pyweb_tensor._src.backends.webgpu.codegen.map import write_map

            return write_map(emitter, schedule)
        case Transpose():
            from pyweb_tensor._src.backends.webgpu.codegen.map import write_transpose

            return write_transpose(emitter, schedule)
        case Reduce():
            from pyweb_tensor._src.backends.webgpu.codegen.reduce import write_reduce

            return write_reduce(emitter, schedule)
        case Tiles():
            from pyweb_tensor._src.backends.webgpu.codegen.matmul import write_matmul

            return write_matmul(emitter, schedule)
        case Draft():
            from pyweb_tensor._src.backends.webgpu.codegen.draft import write_draft

            return write_draft(emitter, schedule)
        case WideTiles():
            from pyweb_tensor._src.backends.webgpu.codegen.wide_matmul import write_wide_matmul

            return write_wide_matmul(emitter, schedule)
        case Stencil():
            from pyweb_tensor._src.backends.webgpu.codegen.stencil import write_stencil

            return write_stencil(emitter, schedule)
        case FlashAttention() | DecodeAttention():
            from pyweb_tensor._src.backends.webgpu.codegen.attention import write_attention

            return write_attention(emitter, schedule)


# Cutting long work into dispatches and submits that are each short.
# Windows resets a GPU that spends two seconds on one submit, which loses every tensor. Workgroups
# never wait for each other, so any run of them can be a dispatch of its own, with the same results.


class Section(NamedTuple):
    """The dispatches of one submit."""

    dispatches: range
    work: float


def work_of(launch: Launch) -> float:
    """A dispatch that cannot fill the GPU counts as one that does, as far as the limit."""
    each = launch.work.amount / launch.groups
    return DISPATCH_WORK + max(launch.work.amount, min(each * WAVE, work.MAX_WORK))


def cut(launch: Launch) -> Iterator[Launch]:
    """Dispatches that together do the work of `launch`, each within the limit if it can be."""
    if launch.work.amount <= work.MAX_WORK or not launch.is_divisible:
        yield launch
        return
    groups = launch.params[GROUPS]
    each = launch.work.amount / groups
    most = max(int(work.MAX_WORK / each), MIN_GROUPS)
    unit = WAVE if most >= WAVE else 1  # Whole waves leave no core idle at the end.
    size = round_up(ceil_div(groups, ceil_div(groups, most // unit * unit)), unit)
    first = 0
    while first < groups:
        across, rows = grid = grid_for(min(size, groups - first))
        params = launch.params.copy()
        params[GRID_X], params[FIRST_GROUP] = across, first
        share = launch.work._replace(amount=each * min(across * rows, groups - first))
        yield launch._replace(grid=grid, params=params, work=share)
        first += across * rows


def sections(launches: Sequence[Launch]) -> list[Section]:
    """The submits for these dispatches, of which there is always one."""
    found, first, total = [], 0, 0.0
    for at, amount in enumerate(map(work_of, launches)):
        if at > first and total + amount > work.MAX_WORK:
            found.append(Section(range(first, at), total))
            first, total = at, 0.0
        total += amount
    return [*found, Section(range(first, len(launches)), total)]
