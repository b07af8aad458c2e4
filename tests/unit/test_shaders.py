"""What the planner and the code generator make at WebGPU's default limits. No device runs it."""

import re

import pytest
from support.compare import sample

import pyweb_tensor as pw
from pyweb_tensor._src.backends.webgpu.codegen import schedule
from pyweb_tensor._src.backends.webgpu.codegen.launch import Describer, describe
from pyweb_tensor._src.backends.webgpu.driver import DEFAULT_LIMITS
from pyweb_tensor._src.backends.webgpu.tuning import ALL_TILES, _shortened, variants
from pyweb_tensor._src.compiler.ir import Target
from pyweb_tensor._src.graph.sizes import MIB, size_class
from pyweb_tensor._src.runtime.plans import TracedGraph
from pyweb_tensor._src.runtime.trace import trace
from pyweb_tensor._src.tensor.handle import node_of

CHUNK = DEFAULT_LIMITS["maxStorageBufferBindingSize"]
BINDINGS = DEFAULT_LIMITS["maxStorageBuffersPerShaderStage"]
TARGET = Target(2048 * MIB, CHUNK, BINDINGS, schedule.parts, lambda _: [])


def launches(tensor):
    plan = TracedGraph(*trace([node_of(tensor)]), TARGET).plan()
    return [describe(kernel, plan.capacities, CHUNK, frozenset()) for kernel in plan.kernels]


def stored(*shape):
    """A tensor that a plan has to keep in memory, although this one takes none until it runs."""
    tensor = pw.zeros(shape, device="cpu")
    tensor[(0,) * len(shape)] = 1
    return tensor


HUGE = {
    "transpose": lambda: stored(16384, 16384).T + stored(16384, 16384),
    "sum": lambda: stored(2**29).sum(),
    "argmax": lambda: stored(16384, 16384).argmax(0),
    "softmax": lambda: stored(8, 2**25).softmax(),
    "matmul": lambda: (stored(8192, 8192) @ stored(8192, 8192)).relu(),
    "take": lambda: stored(2**28).take(stored(2**26).astype(pw.int32)),
    "conv2d": lambda: pw.conv2d(stored(1, 64, 1024, 1024), stored(64, 64, 3, 3), padding=1),
    "many inputs": lambda: sum(stored(2**26)[k:][:1000] for k in range(20)).sum(),
    "virtual": lambda: (stored(2**17, 1) * stored(2**17)).sum(),
}


@pytest.mark.parametrize("build", HUGE.values(), ids=HUGE)
def test_huge_work_stays_within_the_default_limits(build):
    for launch in launches(build()):
        assert len(launch.chunks) <= BINDINGS
        assert all(chunk.size <= CHUNK and chunk.start % 256 == 0 for chunk in launch.chunks)
        assert max(launch.grid) <= DEFAULT_LIMITS["maxComputeWorkgroupsPerDimension"]
        written = {chunk.slot for chunk in launch.chunks[: launch.writable]}
        assert not written & {chunk.slot for chunk in launch.chunks[launch.writable :]}


@pytest.mark.parametrize("tiles", ALL_TILES, ids=str)
def test_tiles_fit_the_default_limits(tiles):
    floats = (tiles.rows + tiles.columns) * tiles.depth
    assert 4 * floats <= DEFAULT_LIMITS["maxComputeWorkgroupStorageSize"]
    assert tiles.depth % (4 * tiles.slices) == 0
    assert (
        max(tiles.rows, tiles.columns) * tiles.depth // 16
        <= tiles.threads
        <= DEFAULT_LIMITS["maxComputeInvocationsPerWorkgroup"]
    )


@pytest.mark.parametrize(
    "build", [lambda x: x * x + x, lambda x: x @ x, lambda x: x.sum(0), lambda x: x.softmax()]
)
def test_aligned_work_moves_whole_vectors(build):
    [launch] = launches(build(pw.tensor(sample((128, 128)), device="cpu")))
    types = re.findall(r"data\d: array<(.*)>;", launch.source)
    assert set(types) == {"vec4<f32>"}


@pytest.mark.parametrize(
    "build",
    [
        lambda x, counts: counts.sum(0),
        lambda x, counts: counts.sum(1),
        lambda x, counts: x / counts.sum(),
        lambda x, counts: (x @ x).astype(pw.float64),
    ],
)
def test_64_bit_totals_leave_narrow_elements_in_vectors(build):
    x, counts = (pw.tensor(sample((128, 128), dtype), device="cpu") for dtype in ("f4", "i4"))
    for launch in launches(build(x, counts)):
        assert re.search(r"data\d: array<vec4<[fi]32>>;", launch.source)


def test_a_scan_that_widens_reads_its_source_itself():
    totals = pw.tensor(sample((40, 30), "int32"), device="cpu").cumsum()
    plan = TracedGraph(*trace([node_of(totals)]), TARGET._replace(scan_widens=True)).plan()
    [scan] = plan.kernels
    assert (scan.sources[0].dtype, scan.result.dtype) == (pw.int32, pw.int64)


def test_a_shader_has_only_the_library_functions_that_it_reaches():
    [launch] = launches(pw.tensor([1.0, 2.0], device="cpu").tanh())
    source = launch.source
    assert "fn tanh_f32" in source
    assert "fn sin_f32" not in source


def test_size_classes_waste_little():
    for nbytes in [1, 255, 257, 4097, 10**6, 2**24, 2**24 + 1]:
        assert nbytes <= size_class(nbytes, 2**31) <= max(nbytes * 1.125, nbytes + 255)


@pytest.mark.parametrize(
    "sizes", [(4096, 4097, 4096), (128, 384, 1536), (32, 65536, 32), (17, 5, 17)]
)
def test_the_variants_of_a_product_bind_the_same_memory(sizes):
    tensor = stored(*sizes[:2]) @ stored(*sizes[1:])
    plan = TracedGraph(*trace([node_of(tensor)]), TARGET).plan()
    [kernel] = [kernel for kernel in plan.kernels if kernel.is_product]
    schedules = variants(kernel, subgroups=False)
    assert len(set(schedules)) == 5
    assert set(schedules) <= set(ALL_TILES)
    found = [describe(kernel, plan.capacities, CHUNK, frozenset(), one) for one in schedules]
    assert len({(launch.chunks, launch.writable) for launch in found}) == 1
    sample = describe(_shortened(kernel), plan.capacities, CHUNK, frozenset(), schedules[-1])
    assert sample.source == found[-1].source


@pytest.mark.parametrize("width", [32, 64, 128])
def test_attention_fits_the_default_workgroup_memory(width):
    x = pw.tensor(sample((1024, width)), device="cpu")
    result = pw.nn.functional.scaled_dot_product_attention(x, x, x)
    plan = TracedGraph(
        *trace([node_of(result)]), TARGET._replace(fused_lowerings=("attention",))
    ).plan()
    [kernel] = plan.kernels
    for flash in variants(kernel, subgroups=False):
        source = describe(kernel, plan.capacities, CHUNK, frozenset(), flash).source
        [quads] = re.findall(r"var<workgroup> \w+: array<Quad, (\d+)>", source)
        assert 16 * int(quads) <= DEFAULT_LIMITS["maxComputeWorkgroupStorageSize"]


def test_attention_to_more_than_a_binding_holds_is_cut_into_chunks():
    cache = stored(2**20, 64)
    result = pw.nn.functional.scaled_dot_product_attention(stored(256, 64), cache[:99], cache[-99:])
    plan = TracedGraph(
        *trace([node_of(result)]), TARGET._replace(fused_lowerings=("attention",))
    ).plan()
    assert not any(kernel.is_attention for kernel in plan.kernels)


def test_a_kernel_that_repeats_is_described_once():
    x, other = stored(12, 8), stored(12, 8)
    for layer in range(6):
        source = other if layer % 3 else x  # Some kernels load one buffer twice.
        x = (x[::-1] * (layer + 0.5) + source) @ stored(9, 8)[layer % 2 :][:8]
    plan = TracedGraph(*trace([node_of(x)]), TARGET).plan()
    describe_once = Describer(plan.capacities, CHUNK, frozenset(), {})
    found = [describe_once(kernel, None) for kernel in plan.kernels]
    assert found == [describe(k, plan.capacities, CHUNK, frozenset()) for k in plan.kernels]
    assert len({id(launch.params) for launch in found}) < len(found) * 2 // 3
