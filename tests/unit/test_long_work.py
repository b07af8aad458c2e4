"""Long work goes in short dispatches and submits, and gives the same results."""

import asyncio
import json
import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from support.compare import counting, resident, sample

import pyweb_tensor as pw
from pyweb_tensor._src.backends.webgpu.codegen import launch
from pyweb_tensor._src.backends.webgpu.desktop import DesktopStopwatch
from pyweb_tensor._src.backends.webgpu.tuning import Tuner
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.plans import TracedGraph
from pyweb_tensor._src.runtime.trace import trace
from pyweb_tensor._src.tensor.handle import node_of

pytestmark = pytest.mark.filterwarnings("ignore:.*emulate")
LONGEST_MS = 15  # On an H100. A hundred times that is still within Windows' two seconds.
attention = pw.nn.functional.scaled_dot_product_attention


@pytest.fixture(autouse=True)
def backend(monkeypatch):
    monkeypatch.setattr(devices, "default", devices.default)
    asyncio.run(pw.init("webgpu"))
    monkeypatch.setattr(devices.default, "plans", {})
    return devices.default


@pytest.fixture
def shorten(backend, monkeypatch):
    def limit_to(amount):
        monkeypatch.setattr(work, "MAX_WORK", amount)
        monkeypatch.setattr(launch, "MIN_GROUPS", 1)
        backend.plans.clear()

    return limit_to


def zeros(*shape, dtype="float32"):
    return pw.tensor(np.zeros(shape, dtype))


def plan_of(backend, tensor):
    return TracedGraph(*trace([node_of(tensor)]), backend.target).plan()


def dispatches(backend, tensor):
    """What would run, without running it."""
    groups = backend._launches(plan_of(backend, tensor), {})
    return [piece for group in groups for whole in group for piece in launch.cut(whole)]


def squared(x):
    return x @ x


def distances(x):
    return ((x[:, None] - x[None]) ** 2).sum(-1)


def attention_gradient(x):
    return pw.grad(lambda q: attention(q, x, x).sum())(x)


# The milliseconds that each takes on an H100: measured, or scaled down from a larger size.
HEAVY = {
    "float64 matmul": (53, lambda: squared(zeros(3072, 3072, dtype="float64"))),
    "complex128 matmul": (64, lambda: squared(zeros(2048, 2048, dtype="complex128"))),
    "int64 matmul": (36, lambda: squared(zeros(4096, 4096, dtype="int64"))),
    "float32 matmul": (26, lambda: squared(zeros(8192, 8192))),
    "attention": (38, lambda: attention(*[zeros(1, 16, 16384, 64)] * 3)),
    "attention's gradient": (48, lambda: attention_gradient(zeros(1, 4, 16384, 64))),
    "recurrence": (32, lambda: pw.nn.LSTM(4, 128)(zeros(10000, 2, 4))[0]),
    "distances": (20, lambda: distances(zeros(8192, 512))),
    "svd": (655, lambda: pw.linalg.svd(zeros(2048, 2048))[0]),
    "float64 svd": (551, lambda: pw.linalg.svd(zeros(512, 512, dtype="float64"))[0]),
    "many small eigh": (33, lambda: pw.linalg.eigh(zeros(2**17, 4, 4, dtype="float64"))[1]),
    "float64 qr": (79, lambda: pw.linalg.qr(zeros(1024, 1024, dtype="float64"))[0]),
    "inv": (58, lambda: pw.linalg.inv(zeros(4096, 4096))),
}


@pytest.mark.parametrize("name", HEAVY)
def test_heavy_work_takes_enough_submits(backend, name, monkeypatch):
    milliseconds, build = HEAVY[name]
    submit, lengths = backend.driver._submit, []

    def only_stamp(batch):
        lengths.append(len(batch.dispatches) - 1)
        del batch.dispatches[:-1]
        submit(batch)

    monkeypatch.setattr(backend.driver, "_submit", only_stamp)
    with counting() as counted:
        pw.eval(build())
    pw.empty_cache()
    assert milliseconds / LONGEST_MS <= len(lengths) <= 2 * milliseconds
    assert (len(lengths), sum(lengths)) == (counted.submits, counted.dispatches)


@pytest.mark.parametrize(
    "build",
    [
        lambda: squared(zeros(4097, 4097)),
        lambda: pw.conv2d(zeros(16, 128, 56, 56), zeros(128, 128, 3, 3), padding=1),
        lambda: attention(*[zeros(1, 8, 4096, 64)] * 3),
        lambda: pw.softmax(zeros(4096, 4096)),
    ],
    ids=["matmul", "convolution", "attention", "softmax"],
)
def test_a_few_milliseconds_stay_one_dispatch(backend, build):
    assert len(dispatches(backend, build())) == 1


def test_a_long_reduction_is_split_until_short_dispatches_fill_the_gpu(backend):
    long = zeros(2**22, dtype="float64")
    *partial, _ = dispatches(backend, pw.sin(zeros(512, 1, dtype="float64") * long).sum(1))
    assert min(piece.groups for piece in partial[:-1]) >= launch.WAVE
    assert max(piece.work.amount for piece in partial) <= work.MAX_WORK


@given(st.integers(1, 2**26), st.floats(0.1, 300))
def test_pieces_have_each_workgroup_once(groups, limits):
    total = work.Work(limits * work.MAX_WORK)
    grid, params = launch.grid_for(groups), launch.grid_params(groups)
    done = 0
    for piece in launch.cut(launch.Launch("", "", (), 0, grid, params, [], total)):
        assert piece.params == [0, piece.grid[0], done, groups]
        assert done < groups and max(piece.grid) <= launch.MAX_GRID
        assert piece.work.amount <= 1.001 * work.MAX_WORK or piece.groups <= launch.MIN_GROUPS
        done += piece.groups
    assert done >= groups


@pw.kernel
def add_sums(out, x, count):
    i = pw.global_id(0)
    for k in range(count):
        out[i] += x[i] * k


@pw.vectorize
def halve(x, count):
    for _ in range(count):
        x = 0.5 * x + 1.0
    return x


def launched(x):
    out = x + 1
    add_sums(out, x, 3, grid=len(x))
    return out


def updated(x):
    x = x + 1
    pw.eval(x)
    x *= 3  # In place, so a workgroup that ran twice would show.
    return x


def accumulated(x):
    bins = pw.zeros(50)
    pw.add.at(bins, (x * 1000).astype("int32") % 50, x)
    return bins


def scattered(x):
    out = pw.zeros(999)
    out[(x * 1e5).astype("int32") % 999] = x
    return out


def recurred(x):
    pw.random.seed(0)
    return pw.nn.GRU(4, 8)(x)[0].detach()


CASES = {
    "map": ((9000,), updated),
    "packed map": ((9001,), lambda x: x > 0),
    "transpose": ((300, 260), lambda x: x.T + 1),
    "rows": ((70, 300), lambda x: pw.softmax(x)),
    "columns": ((300, 260), lambda x: x.argmax(0)),
    "split sum": ((90_000,), lambda x: (x > 0).sum()),
    "matmul": ((100, 100), squared),
    "float64 matmul": ((40, 40), lambda x: squared(x.astype("float64"))),
    "stencil": ((2, 3, 40, 40), lambda x: pw.conv2d(x, x[:, :, :3, :3])),
    "attention": ((2, 3, 70, 16), lambda x: attention(x, x, x, is_causal=True)),
    "one query": ((2, 3, 70, 16), lambda x: attention(x[:, :, :1], x, x)),
    "attention's gradient": ((9, 180, 8), attention_gradient),
    "recurrence": ((7, 3, 4), recurred),
    "sort": ((9000,), pw.argsort),
    "search": ((2000,), lambda x: pw.searchsorted(pw.arange(9.0) - 4, x)),
    "scan": ((9000,), pw.cumsum),
    "scan of columns": ((100, 600), lambda x: x.cumsum(0)),
    "mask": ((2000,), lambda x: x[x > 0]),
    "scatter": ((2000,), scattered),
    "add.at": ((5000,), accumulated),
    "bincount": ((20_000,), lambda x: pw.bincount((x * 1000).astype("int32") % 50)),
    "fft": ((40, 88), pw.fft.rfft),
    "inv": ((3, 40, 40), pw.linalg.inv),
    "small inv": ((200, 3, 3), pw.linalg.inv),
    "cholesky": ((3, 70, 70), lambda x: pw.linalg.cholesky(x @ x.mT + pw.eye(70))),
    "qr": ((3, 30, 20), lambda x: pw.linalg.qr(x)[0]),
    "svd": ((3, 12, 12), lambda x: pw.linalg.svd(x)[0]),
    "kernel": ((1000,), launched),
    "vectorize": ((2000,), lambda x: halve(x, 5)),
}


@pytest.mark.parametrize("name", CASES)
def test_results_are_the_same_to_the_bit(shorten, monkeypatch, name):
    shape, function = CASES[name]
    x = resident(sample(shape))
    with counting() as whole:
        expected = function(x).numpy()
    shorten(1)
    with counting() as cut:
        np.testing.assert_array_equal(function(x).numpy(), expected)
    assert cut.submits == cut.dispatches > whole.dispatches


def test_pieces_with_grids_of_several_rows(shorten, monkeypatch):
    x = sample(100_000)
    monkeypatch.setattr(launch, "MAX_GRID", 4)
    shorten(10**6)
    with counting() as cut:
        np.testing.assert_array_equal(updated(pw.tensor(x)).numpy(), (x + 1) * 3)
    assert 4 < cut.dispatches < 40


def test_a_replay_and_its_profile_span_several_submits(shorten):
    x = resident(sample(3000))
    shorten(1)
    step = pw.jit(lambda x, scale: (x * scale).cumsum() + 1)
    for scale in (2.0, 3.0, 4.0):
        with counting() as cut, pw.profile() as profile:
            found = step(x, scale).numpy()
        np.testing.assert_allclose(found, (x.numpy() * scale).cumsum() + 1, atol=0.01)
    assert len(profile.kernels) == cut.dispatches == cut.submits > 3


def over_argument(x, n):
    for _ in range(n):
        x[pw.global_id(0)] += 1.0


def in_steps(x, n):
    for _ in range(0, 4 * n, 4):
        x[pw.global_id(0)] += 1.0


def own_share(x, n):
    i = pw.global_id(0)
    for _ in range(i * n, (i + 1) * n):
        x[i] += 1.0


def counting_up(x, n):
    i, turns = pw.global_id(0), 0
    while turns < n and x[i] >= 0:
        x[i] += 1.0
        turns += 1


def counting_down(x, n):
    while n > 0:
        x[pw.global_id(0)] += 1.0
        n -= 1


@pytest.mark.parametrize(
    "function", [over_argument, in_steps, own_share, counting_up, counting_down]
)
@pytest.mark.parametrize("wrap", [lambda step: step, pw.jit], ids=["eager", "jit"])
def test_a_kernel_is_cut_by_how_often_its_loop_turns(shorten, function, wrap):
    kernel = pw.kernel(function)
    step = wrap(lambda x, n: kernel(x, n, grid=len(x)))
    shorten(5 * 10**6)
    x, counts = resident(np.zeros(4096, np.float32)), []
    for n in (2, 400, 1600, 3):
        with counting() as cut:
            step(x, n)
            pw.eval(x)
        counts.append(cut.dispatches)
    assert max(counts[0], counts[3]) < counts[1] < counts[2] / 2
    assert x.tolist() == [2005] * 4096


def test_a_check_for_overflow_does_not_count_as_the_end_of_a_loop(shorten):
    @pw.kernel
    def digits(x):
        n, count = x[pw.global_id(0)], 0
        while n > 0:
            n, count = n // 10, count + 1
        x[pw.global_id(0)] = count

    shorten(5 * 10**7)
    x = resident(np.full(4096, 12345, np.int32))
    with counting() as cut:
        digits(x, grid=len(x))
        pw.eval(x)
    assert cut.dispatches <= 2
    assert x.tolist() == [5] * 4096


def test_a_vectorized_function_is_cut_by_how_often_its_loop_turns(shorten):
    shorten(10**7)
    x, counts = resident(np.zeros(8192, np.float32)), []
    for n in (30, 2000, 40):
        with counting() as cut:
            np.testing.assert_allclose(halve(x, n).numpy(), 2)
        counts.append(cut.dispatches)
    assert counts[0] == counts[2] == 1 and counts[1] > 8


def test_a_users_wgsl_is_never_cut(shorten):
    shader = pw.wgsl("""
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(1)
        fn main(@builtin(workgroup_id) id: vec3u) { out[id.x] = id.x; }
    """)
    out = resident(np.zeros(50, np.uint32))
    shorten(1)
    shader(out, workgroups=50)
    assert out.tolist() == list(range(50))


def test_the_tuner_keeps_its_submits_short_when_timestamps_show_no_time(backend, monkeypatch):
    races = []

    async def race(_, launch, repeats):
        races.append(repeats)
        return [0.0]

    monkeypatch.setattr(Tuner, "_race", race)
    plan = plan_of(backend, squared(zeros(2048, 2048)))
    asyncio.run(Tuner(backend.reviser)._tune(plan.kernels[0], plan.capacities))
    assert 1 < max(races) <= LONGEST_MS / 0.4  # An H100 takes 0.4 ms for each.


def test_timestamps_are_in_the_queues_ticks(backend, monkeypatch):
    from wgpu.backends import wgpu_native

    class Library:
        wgpuQueueGetTimestampPeriod = staticmethod(lambda _: 52.0)

    monkeypatch.setattr(wgpu_native, "lib", Library)
    driver = type(backend.driver)(backend.gpu_device)
    stamps = np.array([1000, 21_000], np.int64)
    monkeypatch.setattr(type(driver.device.queue), "read_buffer", lambda *_: stamps.tobytes())
    [one] = dispatches(backend, zeros(4) + 1)
    runner = {"code": one.source, "grid": one.grid, "params": one.params}
    race = {"runner": runner, "written": [16], "read": [16], "repeats": 1}
    assert asyncio.run(DesktopStopwatch(driver).race(json.dumps(race))) == [1.04]

    def read(_):
        yield from ()
        return stamps.view(np.uint8)

    x = resident(sample(4))
    monkeypatch.setattr(backend.driver, "tick_nanoseconds", driver.tick_nanoseconds)
    with pw.profile() as profile:
        pw.eval(x + 1)
        monkeypatch.setattr(backend.queue, "read", read)
    assert math.isclose(profile.milliseconds, 1.04)


def test_a_kernel_may_say_how_often_the_data_lets_its_loops_turn(shorten):
    def halve(x):
        while x[pw.global_id(0)] > 1:
            x[pw.global_id(0)] /= 2

    shorten(5 * 10**6)
    counts = []
    for kernel in (pw.kernel(turns=2)(halve), pw.kernel(halve), pw.kernel(halve, turns=2000)):
        x = resident(np.full(4096, 4, np.float32))
        with counting() as cut:
            kernel(x, grid=len(x))
        counts.append(cut.dispatches)
        assert x.tolist() == [1] * 4096
    assert counts[0] < counts[1] < counts[2]


def test_a_bound_that_the_data_cuts_short_is_not_taken_at_its_word():
    @pw.kernel
    def find(out, x):
        for at in range(10**9):
            if x[at] == 0:
                out[pw.global_id(0)] = at
                break

    out, x = resident(np.zeros(2**14, np.int32)), resident(np.array([1, 1, 0], np.int32))
    with counting() as counted:
        find(out, x, grid=len(out))
    assert counted.dispatches <= 3
    assert out.tolist() == [2] * len(out)
