"""Describing a kernel as a shader plus the numbers that one dispatch passes to it."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.storage import Storage
from pyweb_tensor._src.backends.webgpu.codegen.schedule import (
    RESULTS,
    Map,
    Schedule,
    choose,
    estimate,
    workgroups,
)
from pyweb_tensor._src.backends.webgpu.codegen.shader import write_shader
from pyweb_tensor._src.backends.webgpu.codegen.signature import (
    GRID_PARAMS,
    OTHER,
    QUAD,
    UNIT,
    ZERO,
    Pattern,
    Signature,
)
from pyweb_tensor._src.backends.webgpu.codegen.tiling import LANES
from pyweb_tensor._src.compiler.ir import (
    COLUMN,
    LOAD,
    NO_SHIFT,
    PARAM,
    PART,
    REDUCED,
    ROW,
    Access,
    Kernel,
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
    # A wide kernel moves no vectors, so one slow-to-compile shader serves every alignment.
    vectors = not kernel.is_wide

    dtypes = {store.access: kernel.code[store.value].dtype for store in kernel.stores}
    dtypes |= {i.ref: i.dtype for i in kernel.code if i.op is LOAD or i.op is GATHER}
    chunks = {
        at: _chunk(kernel.accesses[at], kernel, dtype, capacities, limit)
        for at, dtype in dtypes.items()
    }
    bindings: dict[Chunk, DType] = {chunks[at]: dtype for at, dtype in dtypes.items()}
    order = list(bindings)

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
        aligned = vectors and offset % LANES == 0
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
    work = estimate(kernel, schedule, values or {})
    return Launch(
        kernel.name, source, tuple(order), signature.writable, grid, params, patches, work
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
    if stride and not vectors:
        return OTHER
    if stride in (0, 1):
        return UNIT if stride else ZERO
    return OTHER if stride % LANES else QUAD


def _exact_sizes(kernel: Kernel) -> tuple[int, ...]:
    is_product, first = kernel.is_product, kernel.roles.find(REDUCED)
    return tuple(
        size if is_product and 0 <= first < dim and size <= MAX_EXACT else 0
        for dim, size in enumerate(kernel.shape)
    )
