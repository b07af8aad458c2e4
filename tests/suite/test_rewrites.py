"""Writes in place, merged kernels, shared reductions and lazy masks change no result."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import assert_equal

import pyweb_tensor as pw
from pyweb_tensor._src.runtime import plans
from pyweb_tensor._src.runtime.devices import devices

TURNS = 5
STATEMENTS = [
    "{0} = {1}",
    "{0} = {1}; {2} = {3}",
    "{0} = turn; {1} = 1",
    "{0} += {1}",
    "{0} = {1} - {2}",
    "{0} = xp.maximum({0}, {1}) - 1",
    "{0} -= {1}.max()",
    "{0} = {1}.min(0) + {1}.min(0) - {2}.max(0)",
    "{0}, {1} = {2} + {3}, {2} - {3}",
    "{0} = xp.roll({1}, turn, 0)",
    "{0} = xp.concatenate([{1}, {2}])[1::2]",
    "{0} = xp.sort({1}, 0) - xp.sort({1}, 0)[::-1]",
    "m = {1} > 0; {0}[m] = {2}[m] - {0}[m]",
    "{0}[{1} < 1] += 2",
    "m = {1} != 0; y = {2}[m]; {2} = 0; {0}[m] = y",
    "kept.append({0}[{1} > 0] * 2)",
    "kept += [{0}.max(-1), {0}.min(-1), {1}.copy()]",
    "b = a.copy()",
    "a, b = b, a",
]


def random_loop(random, shape):
    """A loop's body. Each statement works on parts of one shape, which may move with the turn."""
    lengths = [random.choice([1, 1, 2, size // 2, size - 1, size]) for size in shape]

    def part():
        key = []
        for size, length in zip(shape, lengths, strict=True):
            # NumPy itself gets an overlapping copy wrong between vectors with different steps.
            step = random.choice([1, 1, 1, 2]) if 2 * length <= size and shape[1:] else 1
            reach = (length - 1) * step + 1
            start = f"({random.randrange(size)} + {random.choice([0, 0, 1, 4])} * turn)"
            start += f" % {size - reach + 1}"
            key.append(f"{start} : {start} + {reach} : {step}")
        return f"{random.choice('aab')}[{', '.join(key)}]{random.choice(['', '', '[::-1]'])}[...]"

    lines = []
    for _ in range(random.randint(1, 4)):
        if random.random() < 0.4:
            lengths = [random.choice([1, 2, size - 2, size]) for size in shape]
        lines.append(random.choice(STATEMENTS).format(*[part() for _ in range(4)]))
    return "\n".join(lines)


@settings(max_examples=settings().max_examples // 2)
@given(st.integers(0, 2**32))
def test_loops_with_moving_views_overlapping_writes_and_masks(seed):
    random = Random(seed)
    shape = random.choice([(13,), (300,), (8, 8), (9, 12), (5, 4, 6), (70, 64)])
    dtype = random.choice(["float32", "float32", "int32", "int16", "float64"])
    body, period = random_loop(random, shape), random.choice([1, 1, 2, TURNS])
    a, b = np.random.default_rng(seed).integers(-3, 4, (2, *shape)).astype(dtype)
    ours = {"xp": pw, "a": pw.tensor(a), "b": pw.tensor(b), "kept": []}
    theirs = {"xp": np, "a": a, "b": b, "kept": []}
    for turn in range(TURNS):
        for names in ours, theirs:
            names["turn"] = turn
            exec(body, names)
        if turn % period == period - 1:
            pw.eval(ours["a"], ours["b"])
    found, wanted = ([names["a"], names["b"], *names["kept"]] for names in (ours, theirs))
    for tensor, expected in zip(found, wanted, strict=True):
        assert_equal(tensor, expected)


@pytest.fixture
def few_bindings(monkeypatch):
    """A back end whose kernels have to make do with six."""
    backend, compile_ = devices.default, devices.default.compile

    def checked(plan):
        for kernel in plan.kernels:
            assert len({access.buffer for access in kernel.loads + kernel.written}) <= 6
        return compile_(plan)

    monkeypatch.setattr(backend, "target", backend.target._replace(max_bindings=6))
    monkeypatch.setattr(backend, "plans", {})
    monkeypatch.setattr(backend, "compile", checked)


@pytest.mark.cpu_only
@given(st.integers(0, 2**32))
def test_formulas_with_more_values_at_hand_than_bindings(few_bindings, seed):
    def run(xp, values):
        random, kept = Random(seed), []
        for _ in range(random.choice([20, 60, 300])):
            a, b, c = (random.choice(values[-12:]) for _ in range(3))
            kind = random.randrange(30)
            others = [a[::-1], a.max(1, keepdims=True) - b, xp.roll(a, 1, 0), xp.where(a > 0, b, c)]
            values.append(others[kind] if kind < len(others) else a ^ (b + kind))
            kept += values[-1:] * (random.random() < 0.05)
        return [*kept, sum(values[-9:])]

    start = np.random.default_rng(seed).integers(-9, 9, (4, 3, 5), "int32")
    found = run(pw, [*map(pw.tensor, start)])
    pw.eval(found)
    for tensor, expected in zip(found, run(np, [*start]), strict=True):
        assert_equal(tensor, expected)


def test_a_formula_of_few_arrays_is_one_kernel(few_bindings):
    x = resident(5)
    y = sum([x + at for at in range(12)])
    assert dispatches(y) == 1
    assert_equal(y, 12 * x.numpy() + 66)


def resident(*shape):
    x = pw.tensor(np.arange(np.prod(shape), dtype="float32").reshape(shape) % 7) + 0
    pw.eval(x)
    return x


def dispatches(*tensors):
    before = pw.stats().dispatches
    pw.eval(*tensors)
    return pw.stats().dispatches - before


def heat(u):
    u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
    u[0], u[-1] = 1, 0
    u[:, 0] = u[:, 1]
    u[:, -1] = u[:, -2]
    return (u,)


def next_column(u):
    u[1:, 5] = u[1:, 4] * u[:-1, 6]
    return (u,)


@pytest.mark.parametrize(
    ("program", "merged", "apart"),
    [
        (lambda a: (a + 1, a - 1), 1, 2),
        (lambda a: (a.sum(1), (a * a).sum(1)), 1, 2),
        (lambda a: (np.concatenate([a, a + 1, -a, a * a], 1),), 1, 4),
        (lambda a: (a.T @ a + 1, a.T @ a - 1), 2, 2),
        (heat, 4, 6),
        (next_column, 1, 1),
    ],
)
def test_kernels_that_are_left(program, merged, apart):
    x = resident(24, 24)
    wanted, found = program(x.numpy()), program(x)
    assert dispatches(*found) == (merged if devices.default.target.merges_kernels else apart)
    for tensor, expected in zip(found, wanted, strict=True):
        assert_equal(tensor, expected)


@pytest.fixture
def planned(monkeypatch):
    made, compile_graph = [], plans.compile_graph
    monkeypatch.setattr(plans, "compile_graph", lambda *a: made.append(0) or compile_graph(*a))
    devices.default.plans.clear()
    return made


def test_parts_that_move_into_each_other_are_planned_once_more(planned):
    x = resident(400)
    expected = x.numpy()
    planned.clear()
    for start in 200, 100, 40, 4, 0, 200:
        for y in x, expected:
            y[start : start + 100] = y[:100][::-1] + 1
        pw.eval(x)
    assert len(planned) == 2
    assert_equal(x, expected)


def test_reads_leave_the_cuts_of_a_loop_where_they_are(planned):
    u, v, counts = resident(6), resident(6), []
    for _ in range(5):
        for _ in range(61):
            both = u * v
            u = abs(u - both) * 0.5
            v = pw.minimum(v + both, 1) - 0.25
        pw.eval(u)
        counts.append(len(planned))
    assert counts[1] == counts[-1]


def test_changing_shapes_are_planned_a_statement_at_a_time(monkeypatch):
    def run(a):
        for i in range(len(a)):
            for j in range(1, i):
                a[i, j] += a[i, :j].max() - a[:j, j].min()
        return a

    sizes, compile_graph = [], plans.compile_graph
    monkeypatch.setattr(
        plans, "compile_graph", lambda *a: sizes.append(len(a[1])) or compile_graph(*a)
    )
    start = np.arange(40 * 40, dtype="int32").reshape(40, 40) % 3
    assert_equal(run(pw.tensor(start)), run(start))
    assert 0 < sum(sizes) < 4 * 741  # It has 741 statements of 8 nodes.


def test_a_long_loop_is_cut_at_the_same_place(planned):
    x = resident(6)
    for _ in range(250):
        for _ in range(2):
            x = abs(x - 1) * 0.5
        x = -x + 2 - 1 + 1 - 1
    assert len(planned) <= 3
