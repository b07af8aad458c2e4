"""Hand-written shaders, on both drivers."""

import numpy as np
import pytest
from scenarios import in_callback, on

BOTH = ("desktop", "main-jspi")

SCALE = """
override factor: f32 = 2.0;
@id(7) override width: u32 = 4;
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(width)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let n = arrayLength(&y);
  if (id.x < n) { y[id.x] += factor * x[n - 1u - id.x]; }
}

@compute @workgroup_size(1)
fn length() { y[0] = f32(arrayLength(&y)); }
"""

GRID = """
struct Options { steps: vec3<i32>, /* /* nested */ @binding(9) var<uniform> no: f32; */ }
// @group(0) @binding(8) var<storage> neither: f32;
@binding(5) @group(0) var<storage, read_write> count: atomic<u32>;
@group(0) @binding(1) var<uniform> options: Options;
@group(0) @binding(0) var<storage, read_write> out: array<array<array<i32, 4>, 3>, 2>;
@group(0) @binding(3) var<storage> unused: array<u32>;
@group(0) @binding(6) var<uniform> start: i32;

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3u) {
  out[id.z][id.y][id.x] = start + dot(vec3i(id), options.steps);
  atomicAdd(&count, 1u);
}
"""


@on(*BOTH)
async def test_entries_constants_and_views(pw, gpu):
    await pw.init("webgpu")
    data = np.arange(10, dtype=np.float32)
    x, y = pw.tensor(data), pw.zeros(10)
    pw.wgsl(SCALE)(x, y, workgroups=3)
    assert y.tolist() == (2 * data[::-1]).tolist()
    compiles = pw.stats().compiles
    pw.wgsl(SCALE)(x, y, workgroups=(1, 1))
    pw.wgsl(SCALE)(x, y, workgroups=0)
    assert y.tolist() == (np.where(data < 4, 4, 2) * data[::-1]).tolist()
    assert pw.stats().compiles == compiles
    for _ in range(3):
        before = y + 0
        pw.wgsl(SCALE)(x, y, workgroups=3)
        pw.wgsl(SCALE)(x, y, workgroups=3)
        assert (y - before).tolist() == (4 * data[::-1]).tolist()
    assert pw.wgsl(SCALE, constants={"factor": 1}) is pw.wgsl(SCALE, "main", {"factor": 1.0})

    y = pw.zeros((2, 5))
    pw.wgsl(SCALE, constants={"factor": -1, "width": 16})(data, y.reshape(-1), workgroups=1)
    expected = -data[::-1].reshape(2, 5)
    pw.wgsl(SCALE, constants={7: 2})(x[::-3][:2], y[:, 1], workgroups=1)
    expected[:, 1] += 2 * data[::-3][:2][::-1]
    pw.wgsl(SCALE, "length")([0.0], y[1, 2:], workgroups=1)
    expected[1, 2] = 3
    assert y.tolist() == expected.tolist()


@on(*BOTH)
async def test_order_with_lazy_work_and_replays(pw, gpu):
    await pw.init("webgpu")
    scale, data = pw.wgsl(SCALE), np.arange(6, dtype=np.float32)
    x = pw.tensor(data) + 0
    before, twin = x + 1, x.copy()
    scale(x, x, workgroups=2)  # The read binding sees the values from before the call.
    after = x * 2
    x[...] = 0
    assert after.tolist() == (2 * (data + 2 * data[::-1])).tolist()
    assert (before.tolist(), twin.tolist()) == ((data + 1).tolist(), data.tolist())

    out, count = pw.zeros((2, 3, 4), dtype=pw.int32), pw.zeros(1, dtype=pw.uint32)

    def step(start):
        pw.wgsl(GRID)(out, [1, 10, 100, 0], [0], count, start, workgroups=(4, 3, 2))
        return out.sum()

    z, y, x = np.indices(out.shape)
    for start, call in enumerate([step, *[pw.jit(step)] * 3]):
        total, expected = call(start), start + x + 10 * y + 100 * z
        assert (out.tolist(), total.item()) == (expected.tolist(), expected.sum())
        assert count.item() == 24 * (start + 1)


@on(*BOTH)
async def test_mistakes_are_named_and_lose_nothing(pw, gpu):
    await pw.init("webgpu")
    x, y = pw.ones(4), pw.arange(4.0) + 1
    for old, new, line, column in [
        ("let n = arrayLength(&y);", "let n = 1 + ;", 9, 15),
        ("factor * x", "fcator * x", 10, 30),
        ("@group(0) @binding(0)", "@group(1) @binding(0)", 4, 23),
        ("@compute @workgroup_size(width)", "@compuet @workgroup_size(width)", 7, 2),
    ]:
        source = SCALE.replace(old, new)
        with pytest.raises(pw.KernelError, match=f"line {line}, column {column}: .") as caught:
            pw.wgsl(source)(x, y, workgroups=1)
        error, text = caught.value, source.split("\n")[line - 1]
        assert (error.line, error.column, error.source_line) == (line, column, text)
        assert str(error).endswith(f"\n    {text}\n    {' ' * (column - 1)}^")
    for options, message in [
        ({"entry": "mian"}, "'mian'.*'main', 'length'"),
        ({"constants": {"fator": 1}}, "'fator'.*'factor'"),
        ({"constants": {"factor": np.nan}}, "finite"),
        ({"constants": {"width": 100_000}}, "(?i)workgroup|constant"),
    ]:
        with pytest.raises(pw.KernelError, match=message):
            pw.wgsl(SCALE, **options)(x, y, workgroups=1)

    scale, grid = pw.wgsl(SCALE), pw.wgsl(GRID)
    out, count = pw.zeros(24, dtype=pw.int32), pw.zeros(1, dtype=pw.uint32)
    for shader, arguments, kind, message in [
        (scale, (x,), TypeError, r"main\(x, y\) has 2 bindings, got 1"),
        (scale, (x, np.ones(4, np.float32)), TypeError, "y is read_write"),
        (scale, (np.ones(4), y), pw.DTypeError, "x holds f32.*float64"),
        (scale, (x[:0], y), pw.ShapeError, "x needs at least 4 bytes"),
        (scale, (pw.tensor([1.0], requires_grad=True), y), pw.GradientError, "detach"),
        (scale, (x, pw.broadcast_to(y[0], (4,))), ValueError, "read-only"),
        (grid, (out, [1, 2, 3], [0], count, 0), pw.ShapeError, "options needs at least 16"),
        (grid, (out[1:], [0] * 4, [0], count, 0), pw.ShapeError, "out needs at least 96"),
        (grid, (out, [0] * 4, [0], out[3:4], 0), ValueError, "out and count .* overlap"),
    ]:
        with pytest.raises(kind, match=message):
            shader(*arguments, workgroups=1)
    for workgroups in (-1, 2**32, (), (1, 1, 1, 1), 1.5):
        with pytest.raises((TypeError, ValueError), match="workgroups has to be"):
            scale(x, y, workgroups=workgroups)
    assert y.tolist() == [1, 2, 3, 4]
    await pw.synchronize_async()

    await pw.init("cpu")
    with pytest.raises(pw.DeviceError, match=r"only on the device 'webgpu'.*pw\.kernel"):
        scale(pw.ones(4), pw.ones(4), workgroups=1)


@pytest.mark.slow
@on("main-jspi")
async def test_where_python_cannot_block(pw, gpu):
    await pw.init("webgpu")
    y = pw.zeros(2)
    in_callback(gpu, lambda: pw.wgsl(SCALE)([1, 2], y, workgroups=1))
    assert await y.tolist_async() == [4, 2]
    with pytest.raises(pw.KernelError, match="line 10, column 30"):
        await pw.wgsl(SCALE.replace("factor * x", "fcator * x")).compile_async()
