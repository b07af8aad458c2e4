"""Loops over the parts of an array cost memory and work in proportion to their length."""

import gc
import random
import tracemalloc
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.calls import python_calls
from support.compare import assert_same, resident, small_ints

import pyweb_tensor as pw
import pyweb_tensor.torch as torch
from pyweb_tensor._src.compiler.ir import Call
from pyweb_tensor._src.runtime import backlog
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor.nn.functional import _layers as layers, embedding

ROWS, WIDTH = 48, 512
SIZE = ROWS * WIDTH


class Meter:
    """Counts the elements that kernels compute, and the most memory that is in use at once."""

    def __init__(self, backend, monkeypatch):
        self.elements = 0
        sizes = {}  # By id, with the executable so that it stays alive.
        compile_, bake, run = backend.compile, backend.bake, backend.run

        def noted(executable, size):
            sizes[id(executable)] = size, executable
            return executable

        def counted(executable, *rest):
            self.elements += sizes[id(executable)][0]
            return run(executable, *rest)

        monkeypatch.setattr(backend, "plans", {})
        monkeypatch.setattr(backend, "compile", lambda p: noted(compile_(p), self._size(p)))
        monkeypatch.setattr(backend, "bake", lambda e, v: noted(bake(e, v), sizes[id(e)][0]))
        monkeypatch.setattr(backend, "run", counted)
        gc.collect()
        pw.synchronize()
        pw.reset_peak_bytes()
        self._before = pw.stats().live_bytes

    @staticmethod
    def _size(plan):
        return sum(
            sum(x.size for x in k.sources[k.op.in_place :])
            if isinstance(k, Call)
            else prod(k.shape)
            for k in plan.kernels
        )

    def assert_within(self, memory, work):
        """In units of the array. A copy of it for every row would be `ROWS` of them."""
        assert pw.stats().peak_bytes - self._before <= memory * SIZE * 4
        assert 0 < self.elements <= work * SIZE


@pytest.fixture
def meter(monkeypatch):
    return Meter(devices.default, monkeypatch)


@pytest.fixture(autouse=True)
def short_backlog(monkeypatch):
    """So that these short loops are flushed several times on their way, as long ones are."""
    monkeypatch.setattr(backlog, "MAX_DEPTH", 35)
    monkeypatch.setattr(backlog.backlog, "max_depth", 24)


def next_row(u, i):
    u[i] = 1 - u[i - 1]


def next_column(u, i):
    u.reshape(WIDTH, ROWS)[:, i] = 1 - u.reshape(WIDTH, ROWS)[:, i - 1]


def listed_rows(u, i):
    u[[i, i - 1]] = 1 - u[[i - 1, i - 1]]


def masked_row(u, i):
    u[i][u[i - 1] > 0] = 2


def swapped_elements(u, i):
    u[0, i], u[0, i - 1] = u[0, i - 1], u[0, i]


def energy(xp, u, i):
    return (u[i] * u[i]).sum()


LOOPS = {
    "rows": (next_row, energy),
    "columns": (next_column, lambda xp, u, i: u.reshape(WIDTH, ROWS)[:, i].sum()),
    "listed rows": (listed_rows, energy),
    "masked rows": (masked_row, energy),
    "swaps": (swapped_elements, lambda xp, u, i: u[0, i]),
    "copies": (next_row, lambda xp, u, i: u[i].copy()),
    "differences": (next_row, lambda xp, u, i: u[i, 4:] - u[i, :-4]),
    "gathers": (next_row, lambda xp, u, i: u[i, [3, 1]]),
    "padded rows": (next_row, lambda xp, u, i: xp.pad(u[i], 2)),
    "rolled rows": (next_row, lambda xp, u, i: xp.roll(u[i], 1)),
    "flat columns": (next_row, lambda xp, u, i: u.T.flat[i]),
}


def fill(xp, start, write=next_row, read=energy):
    u, log = start + 0, []
    for i in range(1, ROWS):
        write(u, i)
        log.append(read(xp, u, i))
    return log


@pytest.mark.parametrize("wrap", [lambda f: f, pw.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_writing_parts_and_keeping_reads(loop, wrap, meter):
    start = small_ints((ROWS, WIDTH))
    found = wrap(lambda x: pw.stack(fill(pw, x, *loop)))(pw.tensor(start))
    assert_same(found, np.stack(fill(np, start, *loop)))
    meter.assert_within(memory=8, work=12)


@pytest.mark.parametrize("wrap", [lambda f: f, pw.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", ["rows", "columns", "listed rows", "gathers"])
def test_the_gradient_of_such_a_loop(name, wrap, meter):
    def total(xp, x):
        return xp.stack(fill(xp, x, *LOOPS[name])).sum()

    start = small_ints((ROWS, WIDTH))
    found = wrap(pw.grad(lambda x: total(pw, x)))(pw.tensor(start)).numpy()
    meter.assert_within(memory=10, work=30)
    assert_is_gradient(found, lambda x: total(np, x), start)


def assert_is_gradient(found, function, at):
    """Along random directions. For a quadratic, a central difference is exact."""
    for seed in (1, 2):
        step = small_ints(at.shape, seed).astype(np.float64)
        assert (found * step).sum() == (function(at + step) - function(at - step)) / 2


@pytest.mark.parametrize("wrap", [lambda f: f, pw.jit], ids=["eager", "jit"])
def test_products_whose_gradient_needs_the_rows_as_they_were(wrap, meter):
    def total(weight):
        u = pw.tensor(rows)
        for i in range(1, ROWS):
            u[i - 1] = u[i] @ weight
        return (u * u).sum()

    rows, weight = small_ints((ROWS, WIDTH // 4, 4)), small_ints((4, 4), 3)
    found = wrap(pw.grad(total))(pw.tensor(weight)).numpy()
    meter.assert_within(memory=8, work=24)
    assert_is_gradient(found, lambda w: ((rows[1:] @ w) ** 2).sum(), weight)


def test_the_gradient_in_torchs_spelling(meter):
    first = torch.ones(WIDTH, requires_grad=True)
    u, log = torch.zeros(ROWS, WIDTH), []
    for i in range(ROWS):
        u[i] = first * i
        log.append(u[i].sum())
    torch.stack(log).sum().backward()
    assert first.grad.tolist() == [sum(range(ROWS))] * WIDTH
    meter.assert_within(memory=6, work=14)


@pytest.mark.parametrize("order", [1, -1])
def test_reading_the_log_one_number_at_a_time(order, meter):
    start = small_ints((ROWS, WIDTH))
    assert [x.item() for x in fill(pw, pw.tensor(start))[::order]] == fill(np, start)[::order]
    meter.assert_within(memory=5, work=8)


@pytest.mark.parametrize("is_read", [False, True])
def test_untracked_writes_to_a_parameter(is_read, meter):
    start, log = small_ints((ROWS, WIDTH)), []
    weight = torch.tensor(start, requires_grad=True)
    for i in range(1, ROWS):
        next_row(weight.data, i)
        total = weight.data[i, [3, 1]].sum()
        log.append(total.item() if is_read else total)
    assert [*map(float, log[::-1])] == fill(np, start, read=lambda _, u, i: u[i, [3, 1]].sum())[
        ::-1
    ]
    meter.assert_within(memory=4, work=8)


def test_the_parts_of_complex_rows(meter):
    def run(xp):
        u, log = xp.asarray(small_ints((ROWS, WIDTH // 2))).astype(xp.complex64), []
        for i in range(1, ROWS):
            u.imag[i] = u.real[i - 1]
            log.append(u.imag[i].sum())
        return xp.stack(log)

    assert_same(run(pw), run(np))
    meter.assert_within(memory=5, work=8)


@pytest.mark.parametrize("write", [np.ndarray.__setitem__, np.add.at], ids=["set", "add.at"])
def test_numpy_allocates_little_for_an_indexed_write(write):
    expected = np.ones((4096, 256), np.float32)
    u = pw.tensor(expected).to_device("cpu") + 0

    def step():
        (pw.add.at if write == np.add.at else pw.Tensor.__setitem__)(u, [7, 3, 7], 2.0)
        write(expected, [7, 3, 7], 2.0)
        pw.eval(u)

    step()
    tracemalloc.start()
    step()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < expected.nbytes // 8
    assert_same(u, expected)


def test_a_jitted_step_with_a_log_outside(meter):
    start, step = small_ints((ROWS, WIDTH)), pw.jit(next_row)
    assert_same(pw.stack(fill(pw, pw.tensor(start), step)), np.stack(fill(np, start)))
    meter.assert_within(memory=5, work=8)


@pytest.mark.parametrize("wrap", [lambda f: f, pw.jit], ids=["eager", "jit"])
def test_sums_of_the_whole_array_keep_no_copies_of_it(wrap, meter, monkeypatch):
    def run(xp, start):
        u, log = start + 0, []
        for i in range(1, ROWS):
            next_row(u, i)
            log.append((u * u).sum())
        return u, xp.stack(log)

    monkeypatch.setattr(backlog, "MAX_DEPTH", 200)
    monkeypatch.setattr(backlog.backlog, "max_depth", 200)
    start = small_ints((ROWS, WIDTH))
    found = wrap(lambda x: run(pw, x))(pw.tensor(start))
    for tensor, expected in zip(found, run(np, start), strict=True):
        assert_same(tensor, expected)
    meter.assert_within(memory=4, work=ROWS + 6)


def test_many_overlapping_views_share_one_copy(meter):
    start = small_ints((ROWS, WIDTH))
    u = resident(start)
    sums = [u[i : i + ROWS // 2, ::2].sum() for i in range(ROWS // 2)]
    u[0] = 9
    pw.eval(u)
    meter.assert_within(memory=3, work=3)
    assert sums[0].item() == start[: ROWS // 2, ::2].sum()


@pytest.mark.parametrize("take", [lambda x, at: x[at], lambda x, at: embedding(at, x)])
def test_the_gradient_of_many_lookups(take, meter, monkeypatch):
    monkeypatch.setattr(layers, "MAX_COMPARISONS", 0)
    table = pw.ones((ROWS, WIDTH)).requires_grad_()
    sum(take(table, pw.tensor([i, 0])).sum() for i in range(ROWS)).backward()
    assert_same(table.grad, np.ones((ROWS, WIDTH)) + ROWS * (np.arange(ROWS) == 0)[:, None])
    meter.assert_within(memory=16, work=24)


def test_einsum_plans_many_operands_in_linear_time():
    def chain(count):
        shear = pw.tensor([[1.0, 1], [0, 1]])
        operands = [item for i in range(count) for item in (shear, [i, i + 1])]
        assert pw.einsum(*operands, [0, count]).tolist() == [[1, count], [0, 1]]

    chain(3)
    assert python_calls(lambda: chain(48)) < 8 * python_calls(lambda: chain(12))


def test_a_long_stack_is_planned_once_for_its_batches():
    def calls(count):
        parts = [resident(np.float32([i] * 4)) for i in range(7)] * count
        devices.default.plans.clear()
        return python_calls(lambda: pw.eval(pw.stack(parts))), pw.stack(parts)[:, 0].tolist()

    (few, _), (many, values) = calls(28), calls(280)
    assert values == [*range(7)] * 280
    assert many < 7 * few


def random_loop(xp, start, seed, pause=lambda *_: None):
    """Random writes to the parts of an array, which are linear in it. Gives reads made between."""
    rng, u, log = random.Random(seed), start + 0, []

    def part():
        i, j = rng.randrange(len(u)), rng.randrange(8)
        return rng.choice([(i,), (i, slice(None, None, -1)), (slice(j, j + 12), j), (j, ..., j)])

    def rows():
        return [rng.randrange(len(u)) for _ in range(3)]

    reads = [
        lambda: u[part()].copy(),
        lambda: u[part()].sum(-1),
        lambda: u[rng.randrange(len(u)), 2, 3],
        lambda: u[part()].T * 2 + u[1, :, 0],
        lambda: xp.pad(u[part()], (1, 2)),
        lambda: u[part()] @ xp.asarray(small_ints((12, 12))),
        lambda: u[rows(), 1],
        lambda: u[::3, 0].sum(0),
    ]
    for _ in range(10):
        kind = rng.randrange(5)
        if kind == 0:
            u[rows()] = u[rows()]
        elif kind == 1:
            u[part()] -= u[rng.randrange(len(u)), 0]
        elif kind == 2 and log:
            u[part()] = rng.choice(log).reshape(-1)[-1]
        else:
            u[part()] = -u[rng.randrange(len(u)), :, 1]
        log += [rng.choice(reads)() for _ in range(rng.randrange(3))]
        pause(u, log)
    return [*log, u]


fewer = settings(max_examples=settings().max_examples // 3)


@fewer
@given(seed=st.integers(0, 2**32), is_jitted=st.booleans())
def test_random_writes_with_kept_reads(seed, is_jitted):
    start, rng = small_ints((128, 12, 12)), random.Random(seed)

    def pause(u, log):
        if is_jitted:
            return
        if rng.random() < 0.3:
            pw.eval(rng.choice([u, *log[-2:]]))

    def joined(xp, x, *options):
        return xp.concatenate([y.reshape(-1) for y in random_loop(xp, x, seed, *options)])

    def total(xp, x, *options):
        return (joined(xp, x, *options) ** 2).sum()

    wrap = pw.jit if is_jitted else lambda f: f
    assert_same(wrap(lambda x: joined(pw, x, pause))(pw.tensor(start)), joined(np, start))
    found = wrap(pw.grad(lambda x: total(pw, x, pause)))(pw.tensor(start))
    assert_is_gradient(found.numpy(), lambda x: total(np, x), start)
