"""A jitted function has to do what it does without `jit`, call after call."""

import gc
import math
import weakref
from pathlib import PurePath

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyweb_tensor as pw
from pyweb_tensor import torch
from pyweb_tensor._src.runtime.devices import devices

TABLE = np.arange(96, dtype=np.float32).reshape(24, 4)


def test_a_replay_takes_new_tensors_and_numbers_in_one_submit():
    f = pw.jit(lambda d, *, scale: {"y": (d["x"] * (scale / 2) + d["n"]).sum(0), "k": "v"})
    for n in range(4):
        x = pw.tensor(TABLE + n)
        before = pw.stats().submits
        result = f({"x": x, "n": n}, scale=n + 0.5)
        assert pw.stats().submits == before + 1
        assert_allclose(result["y"].numpy(), ((TABLE + n) * (n + 0.5) / 2 + n).sum(0), rtol=1e-6)
        assert result["k"] == "v"
    assert f.recordings == 2


def test_it_records_again_for_other_shapes_dtypes_and_branches():
    f = pw.jit(lambda x, n: x + 1 if n % 2 else x - n)
    for n in range(6):
        assert_array_equal(f(TABLE, n).numpy(), TABLE + 1 if n % 2 else TABLE - n)
    assert f.recordings == 4
    assert f(TABLE[:2], 1).shape == (2, 4)
    assert f(TABLE.astype(np.int32), 1).dtype == pw.int32
    assert f.recordings == 6


def test_a_number_that_becomes_a_shape_or_leaves_the_library_is_not_frozen():
    f = pw.jit(lambda n, a: pw.ones(n).sum() * float(np.sqrt(a)) + len(range(n)))
    for n, a in [(2, 4.0), (3, 4.0), (3, 9.0), (2, 4.0)]:
        assert f(n, a).item() == n * a**0.5 + n


def test_slice_offsets_and_valid_lengths_are_run_time_values():
    data, out = pw.tensor(TABLE), pw.zeros((24, 4))

    def body(i, batch):
        out[i] = (data * 2)[i] + data[i : i + 2].sum(0) + batch[1]
        return pw.where(pw.arange(24) < i, data[:, 0], 0).sum(), i + 1

    f = pw.jit(body)
    for i in range(20):
        total, following = f(i, data[i + 1 : i + 4])
        assert (total.item(), following) == (TABLE[:i, 0].sum(), i + 1)
    expected = [TABLE[i] * 2 + TABLE[i : i + 2].sum(0) + TABLE[i + 2] for i in range(20)]
    assert_array_equal(out[:20].numpy(), expected)
    assert f.recordings == 2
    with pytest.raises(IndexError):
        f(24, data[:3])


def test_offsets_that_were_equal_when_recorded_may_overlap_later():
    t, expected = pw.tensor(TABLE), TABLE.copy()

    def shift(t, i, j):
        t[i : i + 8] = t[j : j + 8] + 1

    f = pw.jit(shift)
    for i, j in [(0, 0), (1, 0), (2, 5)]:
        f(t, i, j)
        shift(expected, i, j)
    assert_array_equal(t.numpy(), expected)


def test_writes_reach_captured_tensors_but_not_their_earlier_snapshots():
    state = pw.zeros(4)
    twin = state.copy()

    @pw.jit
    def step(x):
        before = state.copy()
        state[...] += x
        return before, state * 1

    history = []
    for _ in range(4):
        history += [state.copy(), state * 2, *step(pw.ones(4))]
    state[...] = 10
    assert step(pw.ones(4))[1].tolist() == [11] * 4
    assert [t[0].item() for t in history] == [v for n in range(4) for v in (n, 2 * n, n, n + 1)]
    assert twin.tolist() == [0] * 4


def test_state_is_updated_in_its_own_memory():
    a, b = pw.zeros(2**16), pw.ones(2**16)

    @pw.jit
    def step():
        a[...] = a * 0.5 + 1
        b[...] -= a

    step(), step()
    pw.reset_peak_bytes()
    before = pw.stats()
    step()
    after = pw.stats()
    assert (after.peak_bytes, after.dispatches) == (before.live_bytes, before.dispatches + 1)
    assert (a[5].item(), b[5].item()) == (1.75, -3.25)


def training_run(transform, zeroes_first):
    w = pw.tensor(TABLE[:4] / 50, requires_grad=True)

    def accumulate(x):
        loss = ((x @ w).tanh() ** 2).mean()
        loss.backward()
        return loss

    def step(x, rate):
        if zeroes_first:
            w.grad = None
        loss = accumulate(x)
        with pw.no_grad():
            w[...] -= rate * w.grad
        if not zeroes_first:
            w.grad = None
        return loss

    extra, step = transform(accumulate), transform(step)
    seen = []
    for n in range(6):
        x = pw.tensor(np.sin(TABLE + n))
        seen += [extra(x * 2) for _ in range(n % 3)]
        seen += [step(x, 0.1 * n), w.grad, w.detach().copy()]
    return [None if t is None else t.numpy() for t in seen]


@pytest.mark.parametrize("zeroes_first", [True, False])
def test_gradients_accumulate_and_reset_as_without_jit(zeroes_first):
    runs = [training_run(transform, zeroes_first) for transform in (pw.jit, lambda f: f)]
    for ours, expected in zip(*runs, strict=True):
        assert (ours is None) == (expected is None)
        if ours is not None:
            assert_allclose(ours, expected, rtol=1e-4, atol=1e-6)


def test_grad_works_inside_and_outside():
    def f(x):
        return (x**3).sum()

    for gradient in (pw.jit(pw.grad(f)), pw.grad(pw.jit(f))):
        for n in range(3):
            assert gradient(pw.full(2, float(n))).tolist() == [3 * n * n] * 2


def test_no_gradient_is_dropped_at_the_boundary():
    w = pw.tensor([1.0, 2.0], requires_grad=True)
    predict = pw.jit(lambda x: (x * w).sum())
    for n in range(1, 5):
        (predict(pw.ones(2)) + w.sum()).backward()
        assert w.grad.tolist() == [2 * n] * 2


def test_random_state_is_live():
    def draws(transform):
        rng = pw.random.default_rng(1)
        f = transform(lambda: rng.random(4) + pw.random.default_rng(2).random(4) + pw.random.rand())
        pw.random.seed(3)
        found = [f(), f(), rng.random(4), f()]
        pw.random.seed(4)
        return pw.stack([*found, f()]).numpy()

    assert_allclose(draws(pw.jit), draws(lambda f: f), rtol=1e-6)


def test_an_index_out_of_range_raises_from_its_own_call_alone():
    f = pw.jit(lambda x, i: x[i] * 2)
    x = pw.tensor(TABLE)
    first, bad, last = (f(x, pw.tensor([i])) for i in (1, 24, 2))
    assert_array_equal(pw.concat([first, last]).numpy(), TABLE[1:3] * 2)
    with pytest.raises(IndexError):
        bad.numpy()


@pytest.mark.parametrize("read", [float, print, bool, np.asarray, lambda t: t.item()])
def test_a_function_that_reads_values_runs_without_jit(read):
    state = pw.zeros(1)

    @pw.jit
    def f():
        state[...] += 1
        read(state)

    with pytest.warns(RuntimeWarning, match="runs without jit: .*test_jit.py:") as caught:
        f(), f(), f()
    assert (state.tolist(), len(caught)) == ([3], 1)


def test_state_made_on_first_use_is_replayed():
    state = {}

    def body(x):
        if not state:
            state["total"] = x * 0
        state["total"] += x

    f = pw.jit(body)
    for _ in range(5):
        f(pw.ones(2))
    assert (state["total"].tolist(), f.replays) == ([5, 5], 2)


def test_a_function_that_rebinds_a_tensor_is_replayed():
    state = [pw.zeros(2)]

    @pw.jit
    def f():
        state[0] = state[0] + 1
        return state[0]

    assert [f()[0].item() for _ in range(5)] == [1, 2, 3, 4, 5]
    assert f() is state[0]
    assert f.replays == 3


class Holder:
    __slots__ = ("__weakref__", "tensor")

    def get(self):
        return self.tensor


def test_a_captured_tensor_that_is_replaced_is_not_frozen():
    rows = pw.tensor(TABLE)
    items, holder, enclosed = {"list": [rows[0]]}, Holder(), rows[0]
    holder.tensor = rows[0]
    f = pw.jit(lambda: sum(items["list"]) + holder.get() + enclosed)
    f()
    items["list"][0] = rows[1]
    assert_array_equal(f().numpy(), TABLE[[1, 0, 0]].sum(0))
    items["list"].append(rows[2])
    assert_array_equal(f().numpy(), TABLE[[1, 2, 0, 0]].sum(0))
    holder.tensor = rows[3]
    assert_array_equal(f().numpy(), TABLE[[1, 2, 3, 0]].sum(0))
    enclosed = rows[4]
    for _ in range(3):
        assert_array_equal(f().numpy(), TABLE[[1, 2, 3, 4]].sum(0))


def test_a_tensor_that_was_empty_can_grow():
    seen = pw.zeros(0)
    total = pw.jit(lambda: seen.sum())
    for n in range(3):
        assert total().item() == n
        seen = pw.concat([seen, pw.ones(1)])


def test_an_object_that_cannot_be_looked_into_is_passed_over():
    class Proxy:
        __slots__ = ()

        def __getattr__(self, name):
            raise RuntimeError("destroyed")

    proxy = Proxy()
    assert pw.jit(lambda x: x + (proxy is not None))(pw.ones(1)).item() == 2


def test_a_path_or_any_object_with_parts_is_not_taken_for_a_module():
    class Robot:
        _parts = ("arm", "leg")

    robot, path = Robot(), PurePath("a", "b")
    f = pw.jit(lambda x: x + len(robot._parts) + len(path.parts))
    assert f(pw.ones(1)).item() == 5


def test_a_global_with_the_name_of_an_attribute_is_not_followed():
    scope = {"data": pw.arange(4.0)}
    exec("def step(i): return i * data.mean()", scope)
    step = pw.jit(scope["step"])
    for i in range(3):
        scope["mean"] = scope["data"][i:]
        assert step(i).item() == 1.5 * i
    assert step.replays == 1


def test_two_global_tensors_can_take_turns():
    scope = {"old": pw.zeros(1), "new": pw.zeros(1)}
    exec("def step(): new[...] = old + 1", scope)
    step = pw.jit(scope["step"])
    for _ in range(6):
        step()
        scope["old"], scope["new"] = scope["new"], scope["old"]
    assert (scope["old"].item(), step.replays) == (6, 3)


def test_a_function_that_swaps_tensors_is_replayed():
    pair = [pw.zeros(1), pw.zeros(1)]

    @pw.jit
    def step():
        pair[1][...] = pair[0] + 1
        pair.reverse()

    [step() for _ in range(5)]
    assert (pair[0].item(), step.replays) == (5, 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.__setitem__(0, pw.nn.Linear(4, 4)),
        lambda model: model.__setitem__(1, pw.nn.Tanh()),
        lambda model: model.append(pw.nn.Sigmoid()),
        lambda model: model.pop(1),
        lambda model: setattr(model[0], "weight", pw.nn.Parameter(pw.eye(4))),
        lambda model: setattr(model[0], "bias", pw.nn.Parameter(pw.ones(4))),
        lambda model: model[1].register_forward_hook(lambda _, args, y: y + 1),
    ],
)
@pytest.mark.parametrize("is_passed", [False, True])
def test_a_change_to_a_model_is_followed(change, is_passed):
    model = pw.nn.Sequential(pw.nn.Linear(4, 4, bias=False), pw.nn.ReLU())
    optimizer, x = pw.optim.SGD(model.parameters()), pw.tensor(TABLE[:2] - 4)
    f = pw.jit(lambda passed: (model if passed is None else passed)(x))
    f(model if is_passed else None)
    change(model)
    for _ in range(2):
        assert_allclose(f(model if is_passed else None).numpy(), model(x).numpy(), 1e-5, 1e-6)
    assert (f.recordings, len(optimizer.param_groups)) == (3, 1)


def test_a_change_deep_in_a_model_is_followed():
    class Masked(pw.nn.Module):
        def forward(self, x):
            return x * self.mask

    inner = Masked()
    inner.mask, hook = (first := pw.ones(4)), inner.register_forward_hook(lambda _, x, y: -y)
    model = pw.nn.Sequential(pw.nn.Sequential(inner))
    del inner
    f, x = pw.jit(model), pw.ones(4)
    assert f(x).sum().item() == f(x).sum().item() == -4
    model[0][0].mask = first * 2
    assert f(x).sum().item() == -8
    hook.remove()
    assert f(x).sum().item() == 8


def test_a_new_optimizer_or_generator_takes_the_place_of_the_old():
    w = pw.nn.Parameter(pw.zeros(1))

    @pw.jit
    def step():
        w.grad = pw.ones(1)
        optimizer.step()
        return rng.random(1)

    for rate, seed in [(1, 0), (10, 0), (100, 1)]:
        optimizer, rng = pw.optim.SGD([w], rate), pw.random.default_rng(seed)
        assert step().item() == pw.random.default_rng(seed).random(1).item()
    assert w.item() == -111


def test_a_recording_keeps_no_model_alive():
    models = [pw.nn.Linear(4, 4)]
    f, weight = pw.jit(lambda x: models[0](x)), weakref.ref(models[0].weight)
    f(TABLE)
    models.clear()
    assert weight() is None


def test_a_change_to_a_passed_dict_reaches_the_caller():
    @pw.jit
    def step(params, is_in_place):
        if is_in_place:
            params["w"] -= 1
        else:
            params["w"] = params["w"] - 1

    params = {"w": pw.zeros(1)}
    step(params, True)
    with pytest.warns(RuntimeWarning, match="changes a list or a dict"):
        step(params, False)
    assert params["w"].item() == -2


def test_a_gradient_by_a_numpy_argument_does_not_write_to_it():
    @pw.jit
    def slope(array):
        x = pw.asarray(array).requires_grad_()
        (x * x).sum().backward()
        return x.grad

    for value in (1, 2, 3):
        read_only = np.broadcast_to(np.float32(value), (2,))
        assert slope(read_only).tolist() == [2 * value] * 2


def test_a_write_reaches_a_numpy_argument():
    array, f = np.zeros(2, np.float32), pw.jit(lambda x: x.__iadd__(1).sum())
    assert [f(array).item() for _ in range(3)] == [2, 4, 6]


@pytest.mark.parametrize("kind", [np.int32, np.uint8, np.float32])
def test_a_numpy_scalar_keeps_its_dtype_and_is_a_run_time_value(kind):
    pixels, rows = pw.tensor([200, 100], pw.uint8), pw.tensor(TABLE)

    def body(k):
        picked = rows[0] if kind is np.float32 else rows[k - 90] + rows[k - 90 : k - 88].sum()
        return pixels + k, pixels * (k + 1), pw.asarray(k), picked

    f = pw.jit(body)
    for k in map(kind, (96, 97, 103)):
        for ours, expected in zip(f(k), body(k), strict=True):
            assert_array_equal(ours.numpy(), expected.numpy(), strict=True)
    assert f.replays == 1


def test_a_written_tensor_can_come_in_twice():
    @pw.jit
    def f(a, b):
        a += 1
        return b * 1

    x = pw.zeros(2)
    assert [f(x, y)[0].item() for y in [pw.zeros(2)] * 3 + [x] * 3] == [0, 0, 0, 4, 5, 6]
    assert f.replays == 2


def test_a_long_loop_is_recorded_whole():
    @pw.jit
    def f(x):
        for _ in range(3000):
            x = x + 1
        return x

    assert [f(pw.full(2, n))[0].item() for n in (0.0, 1.0)] == [3000, 3001]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x * int(str(k)),
        lambda x, k: x * (1j * k),
        lambda x, k: x + TABLE[0] * (k / 2),
        lambda x, k: np.add(k, np.multiply(x, k)),
        lambda x, k: x * math.trunc(k / 2),
        lambda x, k: pw.repeat(x, k),
        lambda x, k: pw.clip(x.astype(pw.uint8), 2 - k, 300),
        lambda x, k: pw.histogram(x, 2, (0, k))[0],
    ],
)
def test_a_number_argument_acts_as_a_python_number(function):
    x, jitted = pw.tensor(TABLE[0]), pw.jit(function)
    for k in (2, 3, 1, 2):
        assert_array_equal(jitted(x, k).numpy(), function(x, k).numpy(), strict=True)


def test_a_step_that_checks_an_index_seldom_waits(monkeypatch):
    total, table, index = pw.zeros(4), pw.tensor(TABLE), pw.arange(1) + 1
    step = pw.jit(lambda: total.__iadd__(table[index][0]).sum())
    step()
    backend, waits = devices.default, []
    for name in ("read", "prepare"):
        wait = getattr(backend, name)
        monkeypatch.setattr(backend, name, lambda x, wait=wait: waits.append(None) or wait(x))
    for _ in range(199):
        step()
    assert len(waits) < 20
    assert_array_equal(total.numpy(), 200 * TABLE[1])


@pytest.mark.parametrize("is_name_first", [False, True])
def test_a_kept_gradient_is_not_taken_for_the_next_one(is_name_first):
    w = pw.ones(3).requires_grad_()
    w.sum().backward()
    first = w.grad
    change = pw.jit(lambda: -first + w.grad if is_name_first else w.grad - first)
    assert_array_equal(change().numpy(), 0)
    for scale in (5, 7):
        w.grad = None
        (w * scale).sum().backward()
        assert_array_equal(change().numpy(), scale - 1)


def test_two_tensors_that_shared_a_gradient_get_their_own():
    a, b = pw.ones(3).requires_grad_(), pw.ones(3).requires_grad_()
    a.grad = b.grad = pw.ones(3)
    total = pw.jit(lambda: a.grad + b.grad)
    assert_array_equal(total().numpy(), 2)
    b.grad = pw.full(3, 5.0)
    assert_array_equal(total().numpy(), 6)


def test_data_taken_before_a_replay_keeps_its_values():
    w = torch.ones(3, requires_grad=True)

    def double():
        w.data = w.data * 2

    step = pw.jit(double)
    step(), step(), step()
    assert step.replays == 1
    before = w.data
    step()
    assert (before.tolist(), w.tolist()) == ([8] * 3, [16] * 3)


@pytest.mark.parametrize("make", [lambda: np.zeros(3, "f"), lambda: pw.zeros(3, pw.complex64).real])
def test_writes_before_an_error_reach_every_kind_of_argument(make):
    @pw.jit
    def fail(x):
        x += 1
        raise KeyError

    x = make()
    with pytest.raises(KeyError):
        fail(x)
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("is_part_written", [False, True])
def test_a_part_of_a_tensor_that_is_also_reached_whole_sees_its_writes(is_part_written):
    def f(part, whole):
        (part if is_part_written else whole)[...] = 1
        return part + whole.real

    jitted = pw.jit(f)
    for is_shared in (False, False, False, True, True, True):
        found = []
        for function in (jitted, f):
            z, other = pw.zeros(3, pw.complex64), pw.zeros(3, pw.complex64)
            found.append((function(z.real, z if is_shared else other).tolist(), z.tolist()))
        assert found[0] == found[1]
    assert jitted.replays == 2


def test_python_state_is_checked_on_every_host():
    class Settings:
        gain = 1.0

    settings, table, rates = Settings(), np.ones(2, "f"), {"a": [1.0]}

    def body(x, n):
        y = x * settings.gain + pw.tensor(table)
        return sum(y * rate for rate in rates["a"]) + (type(n) is int)

    f, x = pw.jit(body), pw.ones(2)
    changes = [
        lambda: setattr(Settings, "gain", 2.0),
        lambda: setattr(settings, "gain", 3.0),
        lambda: table.fill(4),
        lambda: rates["a"].append(5.0),
    ]
    for change in changes:
        change()
        assert [f(x, 1).tolist() for _ in range(3)] == [body(x, 1).tolist()] * 3
    assert f.replays == len(changes)
    cycle = [f]
    cycle.append(cycle)
    del f, cycle
    assert gc.collect()  # Pyodide cannot collect every kind of object.


def test_a_javascript_object_is_read_at_each_call():
    js = pytest.importorskip("js", reason="needs Pyodide")
    slider = js.JSON.parse('{"input": {"value": "1"}}')
    f = pw.jit(lambda x: x * float(slider.input.value))
    for value in "111222":
        slider.input.value = value
        assert f(pw.ones(1)).item() == int(value)
    assert f.replays == 2
    with pytest.warns(RuntimeWarning, match="js.Math.random"):
        pw.jit(lambda x: x + js.Math.random())(pw.ones(1))


def test_weakness_crosses_jit():
    divide, double = pw.jit(lambda x, n: x / n), pw.jit(lambda n: n * 2)
    x, count = pw.ones(2), (pw.arange(5) > 1).sum()
    for n, dtype in [(count, pw.float32), (count.astype(int), pw.float64)] * 3:
        assert divide(x, n).dtype == (x / double(n)).dtype == dtype
    scale = pw.jit(lambda x, n: x * n)
    for _ in range(3):
        assert divide(x, np.int64(3)).dtype == pw.float32
        assert scale(pw.full(1, 200, pw.uint8), np.int64(2)).item() == 400
