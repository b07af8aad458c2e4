"""Whatever happens to a program's Python state, a jitted function gives what the plain one does."""

import copy
import gc
import io
import itertools
import math
import pickle
import random
import sys
import time
import warnings
import weakref
from collections import namedtuple
from contextlib import nullcontext
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyweb_tensor as pw
from pyweb_tensor import nn, optim

PROGRAM = """
import dataclasses, functools, types
import numpy as np

@dataclasses.dataclass
class Config:
    scale: float = 1.0
    kind: str = "tanh"
    shift: object = None
    power = 1

    @property
    def double(self):
        return 2 * self.scale

class Slotted:
    __slots__ = ("size",)

class Trait:
    def __get__(self, owner, kind):
        return owner._values["value"]

class Slider:
    value = Trait()

    def __init__(self):
        self._values = {"value": 0.5}

class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.act, self.gains = nn.Linear(3, 3), nn.LeakyReLU(), [1.0]

    def forward(self, x):
        return self.act(self.linear(x)) * self.gains[-1] + self.training

def enclosing():
    rate = 1.0
    def get():
        return rate
    def put(value):
        nonlocal rate
        rate = value
    return get, put

def helper(x, offset=0.0):
    return x + offset

config, slotted, slider, model = Config(), Slotted(), Slider(), Scaled()
slotted.size = 2
get_rate, put_rate = enclosing()
gain, is_negated, clock, table = 1.0, False, 0.0, np.ones(3, "f")
options, batch, hidden = {"terms": [1.0], "unread": []}, pw.ones(3), pw.zeros(3)
bound = functools.partial(helper, offset=1.0)

def step(x, config):
    global clock, hidden
    clock += 0.25
    y = helper(model(x * gain + batch)) + bound(x) * slider.value * get_rate() + library.bias
    y = getattr(pw, config.kind)(y) * config.double**config.power + clock
    if config.shift is not None:
        y = y + config.shift
    for term in options["terms"]:
        y = y + term * pw.tensor(table)
    hidden = hidden / 2 + y.detach()
    return (-y if is_negated else y)[: slotted.size] + abs(hidden).sum() / 9
"""

CHANGES = [
    "gain = r",
    "gain = k",
    "abs = pw.square",
    "is_negated = not is_negated",
    "clock = r",
    "hidden = pw.full(3, r)",
    "batch = pw.full(3, r)",
    "batch[k % 3] = r",
    "table[k % 3] = r",
    "table = np.full(3, r, 'f')",
    "config.scale = r",
    "config.kind = ['tanh', 'sin', 'cos'][k % 3]",
    "config.shift = [None, r, pw.full(3, r)][k % 3]",
    "config.power = k % 3",
    "config = Config(r)",
    "Config.power = k % 3",
    "Config.double = property(lambda self, k=k: k * self.scale)",
    "slotted.size = 1 + k % 3",
    "slider._values['value'] = r",
    "put_rate(r)",
    "library.bias = r",
    "options['terms'].append(r)",
    "options['terms'][0] = r",
    "options = {'terms': [r]}",
    "def helper(x, offset=r): return x * 2 + offset",
    "helper.__defaults__ = (r,)",
    "helper.__code__ = (lambda x, offset: x - offset).__code__",
    "bound.keywords['offset'] = r",
    "model.train(k % 2 == 0)",
    "model.act.negative_slope = r",
    "model.act = nn.LeakyReLU(r)",
    "model.gains.append(r)",
    "model.gains[-1] = r",
    "model.linear.bias = nn.Parameter(pw.full(3, r))",
    "model.linear.register_forward_hook(lambda _, x, y, r=r: y + r)",
    "Scaled.forward = lambda self, x: self.linear(x) * self.gains[0]",
]


def program():
    pw.random.seed(0)
    scope = {"pw": pw, "nn": nn, "library": ModuleType("library")}
    scope["library"].bias = 0.0
    exec(PROGRAM, scope)
    return scope


@pytest.mark.parametrize("seed", range(6))
def test_random_changes_to_a_program(seed):
    rng, scopes = random.Random(seed), (program(), program())
    steps = pw.jit(scopes[0]["step"]), scopes[1]["step"]
    for change in rng.sample(CHANGES, len(CHANGES)):
        numbers = {"r": round(rng.uniform(-2, 2), 2), "k": rng.randrange(1, 9)}
        for scope in scopes:
            scope.update(numbers)
            exec(change, scope)
        for _ in range(rng.choice([1, 3, 4])):
            x = pw.full(3, rng.random())
            ours, plain = (f(x, scope["config"]) for f, scope in zip(steps, scopes, strict=True))
            assert_allclose(ours.numpy(), plain.numpy(), 1e-4, 1e-4, err_msg=change)
            assert type(scopes[0]["clock"]) is float
            assert scopes[0]["clock"] == scopes[1]["clock"]
    assert steps[0].replays > 25


@pytest.mark.parametrize(
    "change",
    [
        "gain = r",
        "config.scale = r",
        "slider._values['value'] = r",
        "put_rate(r)",
        "library.bias = r",
        "options['terms'][0] = r",
        "options['unread'].append(r)",
        "model.act.negative_slope = r",
        "batch = pw.full(3, r)",
    ],
)
def test_what_keeps_changing_needs_no_new_recording(change):
    scope = program()
    step = pw.jit(scope["step"])
    for at in range(12):
        scope["r"] = 0.3 + at / 7
        exec(change, scope)
        step(pw.ones(3), scope["config"])
    assert step.recordings <= 5


def with_effect(kind):
    """A function of a tensor, and one that tells the state of what it affects."""
    log, counter, file = [], itertools.count(), io.StringIO()
    numbers, rng, python_rng = (n for n in range(99)), np.random.default_rng(0), random.Random(0)
    array, seen = np.zeros(1, "f"), set()
    np.random.seed(0)
    random.seed(0)
    return {
        "append": lambda x: log.append(1) or x * 2,
        "set": lambda x: seen.add(len(seen)) or x * 2,
        "array": lambda x: x + np.add(array, 1, out=array),
        "iterator": lambda x: x + next(counter) // 3,
        "generator": lambda x: x + next(numbers) // 3,
        "numpy": lambda x: x + rng.integers(2),
        "global numpy": lambda x: x + np.random.randint(2),
        "python": lambda x: x + python_rng.randrange(2),
        "global python": lambda x: x + (random.random() < 0.2),
        "new numpy": lambda x: x + np.random.default_rng().integers(1),
        "new python": lambda x: x + random.Random().randrange(1),
        "file": lambda x: x * file.write("a"),
        "print": lambda x: print(end="a", file=file) or x * 2,
        "clock": lambda x: x + (time.time() < 0),
        "shape": lambda x: pw.arange(4)[pw.arange(4) < x.sum()],
    }[kind], lambda: (len(log), len(seen), array[0], file.getvalue())


@pytest.mark.parametrize(
    "kind",
    "append,set,array,iterator,generator,numpy,global numpy,python,global python,file,print,clock,"  # noqa: SIM905
    "shape,new numpy,new python".split(","),
)
def test_an_effect_happens_at_each_call_and_warns_once(kind):
    def run(transform):
        function, state = with_effect(kind)
        function = transform(function)
        return [function(pw.full(1, n % 4)).tolist() for n in range(12)], state()

    with pytest.warns(
        RuntimeWarning, match=r"without jit: .*test_jit_state.py:\d+: .*; "
    ) as caught:
        found = run(pw.jit)
    assert (found, len(caught)) == (run(lambda f: f), 1)


def test_a_second_recording_finds_what_no_line_names():
    source = pw.random.default_rng(0)

    def draw(x):
        source.random(1)
        return x + source.bit_generator.state["state"]["counter"]

    f = pw.jit(draw)
    with pytest.warns(RuntimeWarning, match="two calls did different work"):
        assert [f(pw.zeros(1)).item() for _ in range(5)] == [1, 2, 3, 4, 5]


def test_a_branch_that_is_not_taken_has_no_effect(capsys):
    @pw.jit
    def f(x, n):
        if n == 5:
            print("five")
        return x * n

    with pytest.warns(RuntimeWarning, match="`print`"):
        assert [f(pw.ones(1), n).item() for n in range(8)] == [*range(8)]
    assert (capsys.readouterr().out, f.replays) == ("five\n", 5)


def test_a_counter_in_an_optimizer_is_replayed():
    class Decaying(optim.Optimizer):
        def step(self):
            for group in self.param_groups:
                for w in group["params"]:
                    state = self.state[w]
                    state["step"] = state.get("step", 0) + 1
                    with pw.no_grad():
                        w -= group["lr"] / np.sqrt(state["step"])

    w = nn.Parameter(pw.zeros(1))
    optimizer = Decaying([w], {"lr": 2.0})
    step = pw.jit(optimizer.step)
    for _ in range(8):
        step()
    assert w.item() == pytest.approx(-sum(2 / math.sqrt(n) for n in range(1, 9)))
    assert (optimizer.state[w], type(optimizer.state[w]["step"])) == ({"step": 8}, int)
    assert step.replays == 4


def test_functions_that_set_the_mode_can_take_turns():
    model, x = nn.Sequential(nn.Dropout(1.0)), pw.ones(2)
    train, test = pw.jit(lambda: model.train()(x)), pw.jit(lambda: model.eval()(x))
    for _ in range(8):
        assert (train().tolist(), model[0].training) == ([0, 0], True)
        assert (test().tolist(), model[0].training) == ([1, 1], False)
    assert min(train.replays, test.replays) >= 4


def test_a_number_that_python_needs_ends_the_recordings():
    f = pw.jit(lambda x, t: x * math.sin(t))
    with pytest.warns(RuntimeWarning, match=r"test_jit_state.py:\d+: it needs the value"):
        found = [f(pw.ones(1), t / 9).item() for t in range(60)]
    assert_allclose(found, np.sin(np.arange(60) / 9), atol=1e-6)
    assert f.recordings < 20
    for _ in range(300):
        f(pw.ones(1), 0.123)
    assert f.replays > 0


def test_the_type_of_a_number_is_its_own():
    held = {"n": 1}

    def body(x, n):
        m = n + 1
        return x * (type(m) is int) + 2 * (type(held["n"]) is int)

    f = pw.jit(body)
    for n in (1, 1, 1, 2, 2.0, 3, 4.0):
        held["n"] = n
        assert f(pw.ones(1), n).item() == body(pw.ones(1), n).item()


def test_attributes_that_are_asked_for_by_name():
    held = SimpleNamespace(history=[], pair=namedtuple("Pair", "a b")(1, 2))

    def asking(x):
        return x * getattr(held, "gain", 1) + held.pair.b

    def listing(x):
        return x * len("{0.history}".format(held)) + len(held.__dict__)  # noqa: UP030, UP032

    jitted = pw.jit(asking), pw.jit(listing)
    for n in range(8):
        if n == 4:
            held.gain = 3
        held.history.append(n)
        for ours, plain in zip(jitted, (asking, listing), strict=True):
            assert ours(pw.ones(1)).item() == plain(pw.ones(1)).item()
    assert jitted[0].replays == 4


def test_a_file_is_read_at_each_call(tmp_path):
    path = str(tmp_path / "w.safetensors")
    f = pw.jit(lambda: pw.load(path)["w"] * 2)
    with pytest.warns(RuntimeWarning, match="`pw.load`"):
        for n in (0, 0, 0, 1):
            pw.save({"w": pw.full(1, n)}, path)
            assert f().item() == 2 * n


def test_a_large_array_is_not_frozen():
    data = np.zeros(2**19, "f")
    f = pw.jit(lambda i: pw.tensor(data[i : i + 1]))
    with pytest.warns(RuntimeWarning, match="`data`, which is too large"):
        for n in range(4):
            data[0] = n
            assert f(0).item() == n


@dataclass
class Output:
    value: object
    count: int


def test_results_are_what_the_plain_function_returns():
    state = pw.zeros(4)
    f = pw.jit(lambda x, n: (Output(x * 2, n), x, state[n : n + 1], np.ones(2)))
    for n in range(4):
        x = pw.full(2, n)
        output, same, part, array = f(x, n)
        assert (output.value.tolist(), output.count, same is x) == ([2 * n] * 2, n, True)
        part += array.sum()
        array[:] = 0
    assert (state.tolist(), f.replays) == ([2] * 4, 2)


def test_an_argument_that_is_also_reached_from_outside():
    w = pw.ones(1)
    f = pw.jit(lambda x: x.__iadd__(1) + w)
    assert [f(x).item() for x in (w, w, w, pw.zeros(1), w)] == [4, 6, 8, 5, 10]


@pytest.mark.parametrize("second", [slice(None), slice(None, None, -1), slice(1, 2), None])
def test_arrays_that_share_memory_see_each_others_writes(second):
    def body(a, b):
        a += pw.arange(3) if isinstance(a, pw.Tensor) else np.arange(3)
        return b * 1

    def run(f):
        array = np.zeros(3, "f")
        return [f(array, array[second] if second else array).tolist() for _ in range(4)], [*array]

    assert run(pw.jit(body)) == run(body)


@pytest.mark.parametrize("prints", [False, True])
@pytest.mark.parametrize("first_shared", [0, 4])
def test_an_array_that_is_also_reached_from_outside(prints, first_shared):
    def run(transform):
        array = np.zeros(3, "f")

        def body(x):
            if prints:
                print(end="")
            x += 1
            return x.__iadd__(1).sum() + array.sum()

        def from_outside(x):
            array[1] += 1
            return x.sum()

        f, g = transform(body), transform(from_outside)
        given = [np.zeros(2, "f") if n < first_shared else array[1:] for n in range(8)]
        return [float(f(x)) for x in given], [float(g(array)) for _ in range(4)], [*array]

    with pytest.warns(RuntimeWarning, match="without jit"):
        assert run(pw.jit) == run(lambda f: f)


def test_an_array_that_mirrors_a_written_tensor():
    u = pw.zeros(2)
    array = np.asarray(u)
    f = pw.jit(lambda: u.__iadd__(1) * array.sum())
    with pytest.warns(RuntimeWarning, match="shares its elements"):
        assert [f()[0].item() for _ in range(4)] == [2, 8, 18, 32]


def test_a_part_of_a_very_large_tensor_that_is_also_reached_from_outside(monkeypatch):
    whole = pw.zeros(4)
    monkeypatch.setattr(type(whole.device._backend.target), "needs_chunks", lambda *_: True)

    @pw.jit
    def f(part):
        part += 1
        whole[1] *= 2
        return part.sum() + whole.sum()

    with pytest.warns(RuntimeWarning, match="very large"):
        assert [f(whole[1:3]).item() for _ in range(4)] == [6, 16, 34, 68]
    assert whole.tolist() == [0, 30, 4, 0]


# A program, and a line to run 12 times with `i` counting. It leaves its result in `r`.
SEEN_ALIKE = {
    "a layer's __dict__": (
        "layer = nn.LeakyReLU(); f = jit(layer)",
        "vars(layer).update(negative_slope=i // 5); r = f(-x)",
    ),
    "an attribute that is replaced twice": (
        "layer = nn.LeakyReLU(); f = jit(layer); put = vars(layer).update",
        "i % 4 or [put(negative_slope=i / n) for n in (2, 3)]; r = f(-x)",
    ),
    "a layer's tables": (
        "layer, other = nn.Linear(3, 1), nn.Linear(3, 1); f = jit(layer); kept = layer._parameters",
        "i == 5 and layer.__dict__.update(other.__dict__); r = f(x)",
    ),
    "a layer's own dict of hooks": (
        "layer = nn.Tanh(); f = jit(layer); hooks = {}",
        "i == 4 and vars(layer).update(_forward_hooks=hooks)\n"
        "i == 7 and hooks.update({0: lambda m, x, y: y * 2}); r = f(x)",
    ),
    "a layer's class": (
        "layer = nn.Tanh(); f = jit(lambda: layer(x))",
        "i == 5 and setattr(layer, '__class__', nn.Sigmoid); r = f()",
    ),
    "a copy of state that is overwritten": (
        "f = jit(lambda: x.__imul__(2)); before = x",
        "f(); r = x, before + 0; before = x.copy() if i % 3 else x[::-1] * 1",
    ),
    "state that an array shares": (
        "w = torch.ones(3); f = jit(lambda: w.add_(1).sum()); a = w.numpy()",
        "f(); r = pw.tensor(a)",
    ),
    **{
        f"a result in a cache of size {size}": (
            f"get = functools.lru_cache({size})(lambda key: [1.0]); f = jit(lambda: x * get(0)[0])",
            "get(0)[0] = i // 5; get(1); r = f()",
        )
        for size in (None, 4)
    },
    "a cleared cache": (
        "k = 1; get = functools.cache(lambda: k); get(); f = jit(lambda: x * get())",
        "k = i; i == 6 and get.cache_clear(); r = f()",
    ),
    "singledispatch": (
        "g = functools.singledispatch(lambda x: x); f = jit(lambda: g(x) * 2)",
        "i == 6 and g.register(pw.Tensor, lambda x: x + 1); r = f()",
    ),
    "a polynomial": (
        "p = np.polynomial.Polynomial([1.0, 2.0]); f = jit(lambda: x * p(2.0))",
        "p.coef[0] = i // 5; r = f()",
    ),
    "a tensor's attribute": (
        "w = torch.ones(3); f = jit(lambda: w * w.scale)",
        "w.scale = i // 5; r = f()",
    ),
    "an argument's attribute": (
        "w = torch.ones(3); f = jit(lambda w: w * w.scale)",
        "w.scale = i // 5; r = f(w)",
    ),
    "only a tensor's shape": (
        "w = pw.ones(6); f = jit(lambda: x * len(w))",
        "w.shape = (6,) if i < 6 else (2, 3); r = f()",
    ),
    "the sign of zero": (
        "f = jit(lambda n: x * math.copysign(1, n))",
        "r = f(0.0 if i < 6 else -0.0)",
    ),
    "a momentum that starts at zero": (
        "r = x.requires_grad_(); o = optim.SGD([x], 0.1); group = o.param_groups[0]\n"
        "@jit\ndef f(m): group['momentum'] = m; o.zero_grad(); (x * x).sum().backward(); o.step()",
        "f(0.0 if i < 5 else 0.9 - i / 100)",
    ),
    "a setting that is assigned and read": (
        "group = optim.SGD([nn.Parameter(x)], 0.1).param_groups[0]\n"
        "@jit\ndef f(m): group['weight_decay'] = m; return x * group['weight_decay']",
        "r = f(1.0 + i // 6)",
    ),
    "a locked tensor": ("f = jit(lambda: x.__iadd__(1))", "x.flags.writeable = i < 8; r = f()"),
    "views of one result": (
        "f = jit(lambda n: (y := x * 2, y[n : n + 2], y[::-1].detach()))",
        "r = f(i % 2); r[1][0] = i",
    ),
    "gradients through views": (
        "x.requires_grad_(); f = jit(lambda: pw.split(x**2, 3))",
        "a, b, _ = f(); (a * b).sum().backward(); r = x.grad",
    ),
    "parts of a complex result": (
        "f = jit(lambda: (z := x * 1j, z.imag))",
        "r = f(); r[1][0] = i",
    ),
    "a read-only view of state": (
        "f = jit(lambda: pw.broadcast_to(x, (2, 3)))",
        "r = f(); x += 1; r = r, pw.tensor(1 * r.flags.writeable)",
    ),
    "a loss after its backward pass": (
        "x.requires_grad_(); f = jit(lambda: (loss := (x * x).sum(), loss.backward())[0])",
        "r = f(); i % 2 and r.backward()",
    ),
}


def outcomes(program, line, transform):
    pw.random.seed(0)
    scope = {"jit": transform, "x": pw.tensor([1.0, 2.0, 3.0]), "pw": pw, "nn": nn, "np": np}
    exec(f"import functools, math; from pyweb_tensor import optim, torch\n{program}", scope)
    found = []
    for i in range(12):
        try:
            exec(f"i = {i}; {line}", scope)
        except (ValueError, pw.GradientError) as error:
            found.append(type(error))
        else:
            results = scope["r"] if type(scope["r"]) is tuple else [scope["r"]]
            found.append([(y.requires_grad, np.round(y.tolist(), 3).tolist()) for y in results])
    return found, getattr(scope["f"], "_jitted", scope["f"])


@pytest.mark.parametrize("name", SEEN_ALIKE)
def test_a_program_cannot_tell_that_it_is_replayed(name):
    found, jitted = outcomes(*SEEN_ALIKE[name], pw.jit)
    assert found == outcomes(*SEEN_ALIKE[name], lambda f: f)[0]
    assert jitted.replays >= 4


@pytest.mark.parametrize(("holder", "name"), [(nn.ReLU, "forward"), (nn.functional, "tanh")])
def test_a_function_of_the_package_that_is_replaced(holder, name, monkeypatch):
    layer, functional = nn.ReLU(), nn.functional
    f = pw.jit(lambda x: layer(x) + functional.tanh(x))
    assert [f(pw.zeros(1)).item() for _ in range(3)] == [0] * 3
    monkeypatch.setattr(holder, name, lambda *args: args[-1] + 5)
    assert [f(pw.zeros(1)).item() for _ in range(3)] == [5] * 3


def test_a_number_with_attributes():
    length = type("Length", (float,), {})(1)
    f = pw.jit(lambda x: x * length.unit)
    with warnings.catch_warnings(action="ignore"):  # Some Pythons can replay it.
        for length.unit in (1, 1, 1, 2):
            assert f(pw.ones(1)).item() == length.unit


def test_a_new_shape_for_an_older_tensor():
    w = pw.arange(6)

    @pw.jit
    def f():
        w.shape = (2, 3) if w.ndim == 1 else (6,)
        return w * 2

    with pytest.warns(RuntimeWarning, match="sets the shape"):
        assert [f().shape for _ in range(4)] == [(2, 3), (6,)] * 2


def test_the_garbage_collector_is_no_part_of_the_function():
    log, f = [], pw.jit(lambda x: x * len([[] for _ in range(5000)]))
    gc.callbacks.append(lambda phase, _: log.append(phase))
    try:
        assert [f(pw.ones(1)).item() for _ in range(3)] == [5000] * 3
    finally:
        gc.callbacks.pop()
    assert (bool(log), f.replays) == (True, 1)


def test_an_argument_that_starts_to_track_gets_its_gradient():
    f = pw.jit(lambda x: (x.requires_grad_() ** 2).sum().backward())
    for n in range(4):
        f(x := pw.full(2, float(n)))
        assert (x.grad.tolist(), x.requires_grad, x.is_leaf) == ([2 * n] * 2, True, True)
    assert f.replays == 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("is_whole", [False, True])
def test_a_copy_of_a_model_replays_with_its_own_weights(duplicate, is_whole):
    model, x = nn.Linear(3, 1), pw.ones((1, 3))
    if is_whole:
        model = pw.jit(model)
    else:
        model.forward = pw.jit(model.forward)
    expected = [model(x).item() for _ in range(3)]
    twin = duplicate(model)
    twin.load_state_dict({"weight": np.ones((1, 3)), "bias": [1]})
    assert [twin(x).item() for _ in range(3)] == [4] * 3
    assert [model(x).item() for _ in range(3)] == expected
    assert (twin._jitted if is_whole else twin.forward).replays == 2


def test_a_jitted_model_is_the_model():
    plain = nn.Sequential(nn.Linear(2, 2), nn.Dropout(1.0))
    model = pw.jit(plain)
    assert isinstance(model, nn.Sequential)
    assert [*model.state_dict()] == ["0.weight", "0.bias"]
    assert [*map(id, nn.Sequential(model).parameters())] == [*map(id, plain.parameters())]
    for mode in [True, False] * 3:
        assert model.train(mode) is model
        assert model(pw.ones(2)).tolist() == plain(pw.ones(2)).tolist()
    assert_allclose(model[:1](pw.ones(2)).numpy(), model[0](pw.ones(2)).numpy())


def test_a_dropped_model_is_freed_at_once():
    @pw.jit
    def step(model, optimizer, scheduler):
        optimizer.zero_grad()
        model(pw.ones(4)).sum().backward()
        optimizer.step()
        optimizer.param_groups[0]["eps"] = scheduler.get_last_lr()[0]
        scheduler.step()

    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
    optimizer = optim.Adam(model.parameters())
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1)
    gc.disable()
    try:
        for _ in range(3):
            step(model, optimizer, scheduler)
        weights = [*map(weakref.ref, model.parameters())]
        del model, optimizer, scheduler
        assert (step.replays, [weight() for weight in weights]) == (1, [None, None])
    finally:
        gc.enable()


def test_another_trace_function_sees_every_line():
    def lines_seen(transform):
        seen, held = [], {"scale": 2.0}

        def body(x):
            y = x * held["scale"]
            return y + 1

        def trace(frame, event, _):
            sys.settrace(trace)  # As coverage does.
            if frame.f_code is body.__code__:
                seen.append((event, frame.f_lineno))
                return trace
            return None

        f, before = transform(body), sys.gettrace()
        sys.settrace(trace)
        try:
            f(pw.ones(1)), f(pw.ones(1))
            assert sys.gettrace() is trace
        finally:
            sys.settrace(before)
        held["scale"] = 3.0
        return seen, f(pw.ones(1)).item()

    with warnings.catch_warnings(action="error"):
        assert lines_seen(pw.jit) == lines_seen(lambda f: f)


def python_cost(function):
    """The calls and the bytecodes of a call, but for those in the back end."""
    counts = {"call": 0, "opcode": 0}

    def trace(frame, event, _):
        if "backends" in frame.f_code.co_filename or "pyweb_tensor" not in frame.f_code.co_filename:
            return None
        frame.f_trace_opcodes = True
        counts[event] = counts.get(event, 0) + 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(before)
    return counts["call"], counts["opcode"]


@pytest.mark.parametrize(
    ("make", "calls", "bytecodes"),
    [
        (lambda: nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8)), 115, 6400),
        (lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 2), 230, 26000),
    ],
    ids=["mlp", "transformer"],
)
def test_the_python_budget_of_a_training_step(make, calls, bytecodes, monkeypatch):
    model, x, y = make(), pw.ones((2, 4, 8)), pw.zeros((2, 4, 8))
    optimizer = optim.Adam(model.parameters())

    @pw.jit
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    for _ in range(4):
        backend = step(x, y)._node.device
    monkeypatch.setattr(backend, "run", lambda *_: backend.confirmed)
    found = python_cost(lambda: step(x, y))
    assert step.replays == 3
    assert found[0] <= calls
    assert found[1] <= bytecodes


class Switching(optim.lr_scheduler.LRScheduler):
    def get_lr(self):
        self.optimizer.param_groups[0]["momentum"] = 0.9 * (self.last_epoch > 4)
        return self.base_lrs


def cyclic(optimizer, lowest):
    return optim.lr_scheduler.CyclicLR(optimizer, 0.01, 0.1, 5, base_momentum=lowest)


@pytest.mark.parametrize(
    ("make", "is_first", "replays"),
    [
        (lambda optimizer: cyclic(optimizer, 0), True, False),
        (Switching, True, False),
        (lambda optimizer: cyclic(optimizer, 0), False, True),
        (lambda optimizer: cyclic(optimizer, 0.5), True, True),
    ],
)
def test_a_schedule_that_turns_momentum_on_or_off(make, is_first, replays):
    def trained(transform):
        w = nn.Parameter(pw.ones(2))
        optimizer = optim.SGD([w], 0.1)
        schedule = make(optimizer)

        @transform
        def step():
            optimizer.zero_grad()
            (w * w).sum().backward()
            for part in (schedule, optimizer) if is_first else (optimizer, schedule):
                part.step()

        for _ in range(9):
            step()
        return w.tolist(), step

    with nullcontext() if replays else pytest.warns(RuntimeWarning, match="momentum on or off"):
        found, step = trained(pw.jit)
    assert found == pytest.approx(trained(lambda f: f)[0])
    assert bool(step.replays) == replays
