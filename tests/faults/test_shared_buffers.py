"""Sharing a device and its buffers with the page, or with a program that uses wgpu."""

import gc
import sys

import numpy as np
import pytest
from scenarios import in_callback, on, start_burst

BOTH = ("desktop", "main-jspi")
MAP_READ, COPY_SRC, COPY_DST, VERTEX, STORAGE = 0x1, 0x4, 0x8, 0x20, 0x80
USUAL = STORAGE | COPY_SRC | COPY_DST


class Page:
    """The other user of a device. It never goes through the library."""

    @classmethod
    async def open(cls):
        import js

        page = cls()
        page.device = await (await js.navigator.gpu.requestAdapter()).requestDevice()
        return page

    def create(self, size, usage=USUAL, mapped=False):
        return self.device.createBuffer(size=size, usage=usage, mappedAtCreation=mapped)

    def write(self, buffer, data):
        from pyodide.ffi import to_js

        self.device.queue.writeBuffer(buffer, 0, to_js(data.tobytes()))

    def read(self, buffer, dtype=np.float32):
        """Submits its copy at the call."""
        staging = self.create(buffer.size, MAP_READ | COPY_DST)
        encoder = self.device.createCommandEncoder()
        encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size)
        self.device.queue.submit([encoder.finish()])

        async def finish():
            await staging.mapAsync(MAP_READ)
            return np.frombuffer(staging.getMappedRange().to_bytes(), dtype).tolist()

        return finish()


class Program:
    @classmethod
    async def open(cls):
        import wgpu

        program = cls()
        program.device = wgpu.gpu.request_adapter_sync().request_device_sync()
        return program

    def create(self, size, usage=USUAL, mapped=False):
        return self.device.create_buffer(size=size, usage=usage, mapped_at_creation=mapped)

    def write(self, buffer, data):
        self.device.queue.write_buffer(buffer, 0, data)

    async def read(self, buffer, dtype=np.float32):
        return np.frombuffer(self.device.queue.read_buffer(buffer), dtype).tolist()


Other = Page if sys.platform == "emscripten" else Program


async def shared(pw):
    other = await Other.open()
    device = await pw.init(gpu_device=other.device)
    assert device.gpu_device == other.device
    assert device == await pw.init(gpu_device=other.device) == await pw.init("webgpu")
    return other


@on(*BOTH)
async def test_a_foreign_buffer_is_read_and_written_in_order(pw, gpu):
    other = await shared(pw)
    for count, spare in [(8, 0), (7, 0), (7, 5)]:
        data = np.arange(count + spare, dtype=np.float32)
        buffer = other.create(data.nbytes)
        other.write(buffer, data)
        x, expected = pw.from_gpu_buffer(buffer, count, "f32"), data[:count]
        whole = pw.zeros(count)
        whole[...] = x
        earlier = [x.copy(), pw.tensor(x), +x, x.astype(pw.float32), x * 1, x.flatten(), whole]
        assert x.tolist() == expected.tolist()
        data += 10
        other.write(buffer, data)
        assert x.tolist() == expected.tolist()
        assert all(t.tolist() == list(range(count)) for t in earlier)

        for step in ("x += 1", "x[1:] = x[:-1]", "x[...] = x[::-1] * 2", "x[2] = 5", "x.fill(3)"):
            for target in (x, expected):
                exec(step, {"x": target})
            assert await other.read(buffer) == data.tolist(), step
        pw.from_gpu_buffer(buffer, (2, 2))[1] = 9
        expected[2:4] = 9
        assert x.tolist() == expected.tolist()
        del x
        gc.collect()
        pw.empty_cache()
        assert await other.read(buffer) == data.tolist()


@on(*BOTH)
async def test_an_exported_buffer_follows_its_tensor(pw, gpu):
    other = await shared(pw)
    x, expected = pw.arange(8.0) + 1, np.arange(8.0) + 1
    pending = x * 2
    buffer = x.gpu_buffer()
    assert buffer == x.reshape(2, 4).gpu_buffer()
    assert buffer.usage & VERTEX

    def step(x, by):
        x[::2] += by
        x *= 2

    for by, call in enumerate([step, *[pw.jit(step)] * 3]):
        call(x, float(by))
        step(expected, by)
        assert await other.read(buffer) == expected.tolist()
    start_burst(pw, pw.zeros(4))
    before = pw.stats()
    for _ in range(20):
        x += 1
    assert await other.read(buffer) == (expected + 20).tolist()
    assert pw.stats().dispatches - before.dispatches <= 20  # In place, with no copy.
    assert pw.stats().readbacks == 0
    assert pending.tolist() == list(range(2, 18, 2))
    del x
    pw.eval(pw.ones(8) * 7)
    assert await other.read(buffer) == (expected + 20).tolist()


@pytest.mark.slow
@on("desktop")
async def test_old_values_outlive_writes_to_the_buffer(pw, gpu):
    other = await shared(pw)
    data = np.arange(4, dtype=np.float32)
    w = pw.tensor(data, requires_grad=True)
    buffer, optimizer = w.gpu_buffer(), pw.optim.SGD([w], lr=0.25)

    def step():
        optimizer.zero_grad()
        (w * w).sum().backward()
        optimizer.step()

    for call in (step, *[pw.jit(step)] * 3):
        before = w.detach().data()
        call()
        assert (await before).tolist() == data.tolist()
        data /= 2
        assert await other.read(buffer) == data.tolist()

    foreign = other.create(16)
    other.write(foreign, data)
    x = pw.from_gpu_buffer(foreign, 4)
    reading, loss = x.data(), (x * w).sum()  # Both keep the present value of x.
    x += 1
    later = (x * w * 2).sum()
    del x
    for result, expected in [(loss, data), (later, 2 * (data + 1))]:
        w.grad = None
        result.backward()
        assert w.grad.tolist() == expected.tolist()
    assert (await reading).tolist() == data.tolist()
    assert await other.read(foreign) == (data + 1).tolist()


@on(*BOTH)
async def test_wrong_buffers_and_devices_are_named(pw, gpu):
    other, stranger = await shared(pw), await Other.open()
    kept = pw.arange(4.0) + 1
    taken, destroyed = kept.gpu_buffer(), other.create(16)
    destroyed.destroy()
    for buffer, dtype, kind, message in [
        (other.create(12), "f32", pw.ShapeError, "takes 16 bytes.*size is 12"),
        (other.create(16, VERTEX | COPY_SRC), "f32", ValueError, "usage lacks STORAGE;"),
        (other.create(16, mapped=True), "f32", ValueError, "mapped"),
        (stranger.create(16), "f32", pw.DeviceError, "another device"),
        (destroyed, "f32", pw.DeviceError, "destroyed"),
        (taken, "i32", ValueError, "already holds a tensor of float32"),
        (np.ones(4), "f32", TypeError, "expected a.* GPUBuffer"),
    ]:
        with pytest.raises(kind, match=f"from_gpu_buffer: .*{message}"):
            pw.from_gpu_buffer(buffer, 4, dtype)
    for tensor, message in [(kept[1:], "view"), (pw.ones((2, 2)).T, "view"), (pw.ones(0), "empty")]:
        with pytest.raises(ValueError, match=f"gpu_buffer: .*{message}"):
            tensor.gpu_buffer()
    with pytest.raises(TypeError, match=r"has to be a.* GPUDevice"):
        await pw.init(gpu_device=taken)
    with pytest.raises(ValueError, match="kind='cpu'"):
        await pw.init("cpu", gpu_device=other.device)
    assert (kept + 1).tolist() == [2, 3, 4, 5]
    await pw.synchronize_async()
    await pw.init("cpu")
    with pytest.raises(pw.DeviceError, match="only the device 'webgpu'"):
        pw.ones(4).gpu_buffer()


@on(*BOTH)
async def test_an_earlier_result_never_passes_for_a_destroyed_buffer(pw, gpu):
    buffer = (await shared(pw)).create(16)
    tensor = pw.from_gpu_buffer(buffer, 4, "i32")
    assert pw.full(100, 30, dtype=pw.int32).tolist() == [30] * 100  # A count that reads reach.
    buffer.destroy()
    for _ in range(15):
        with pytest.raises(pw.DeviceError, match="shared GPU buffer has been destroyed"):
            tensor.numpy()
    with pytest.raises(pw.DeviceError, match="destroyed"):
        (tensor + 1).numpy()
    assert (pw.arange(2) + 1).tolist() == [1, 2]


@pytest.mark.slow
@on("main-jspi")
async def test_the_page_keeps_its_error_handler_and_calls_from_callbacks(pw, gpu):
    import js

    page = await Page.open()
    page.device.onuncapturederror = handler = js.Function.new("")
    await pw.init(gpu_device=page.device)
    assert page.device.onuncapturederror == handler
    buffer = page.create(16)
    in_callback(gpu, lambda: pw.from_gpu_buffer(buffer, js.Array.of(2, 2), "i32").fill(7))
    assert await page.read(buffer, np.int32) == [7] * 4
    page.device.destroy()
    with pytest.raises(pw.DeviceLostError):
        await pw.init(gpu_device=page.device)


@on("main-jspi")
async def test_reads_into_typed_arrays(pw, gpu):
    import js

    await pw.init("webgpu")
    data = np.arange(20_000, dtype=np.float32).reshape(100, -1)
    x, out = pw.tensor(data) + 0, js.Float32Array.new(104)
    await x[:, 3].data(out=out.subarray(2, 102))
    assert list(out) == [0, 0, *data[:, 3], 0, 0]
    assert await x.read_bytes_async(out, 4000) == out
    assert list(out) == list(range(1000, 1104))
    odd = await x.read_bytes_async(js.Uint8Array.new(9), 4003)
    assert odd.to_bytes() == data.tobytes()[4003:4012]
    with pytest.raises(pw.DTypeError, match="typed array of float32, got a Int32Array"):
        x.data(out=js.Int32Array.new(20_000))
    with pytest.raises(pw.ShapeError, match="104 elements"):
        x.data(out=out)


@on("desktop")
async def test_kernels_write_to_shared_buffers(pw, gpu):
    other = await shared(pw)
    source = """
        @group(0) @binding(0) var<uniform> by: f32;
        @group(0) @binding(1) var<storage, read_write> a: array<f32>;
        @group(0) @binding(2) var<storage, read_write> b: array<f32>;
        @compute @workgroup_size(1) fn main() { a[2] += by; b[1] = a[2]; }
    """

    @pw.kernel
    def double(x):
        x[pw.global_id(0)] *= 2

    given, first, b = other.create(4), other.create(12), pw.zeros(4)
    by, a, second = pw.from_gpu_buffer(given, ()), pw.from_gpu_buffer(first, 3), b.gpu_buffer()
    other.write(given, np.float32([1]))
    for total in (1, 2, 3):
        pw.wgsl(source)(by, a, b, workgroups=1)
        double(b, grid=4)
        assert await other.read(first) == [0, 0, total]
        assert await other.read(second) == [0, 2 * total, 0, 0]
