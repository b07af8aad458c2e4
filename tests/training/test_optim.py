import copy

import numpy as np
import pytest
import torch

import pyweb_tensor as pw

SHAPES = [(3, 4), (8,), ()]
OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.01, "momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.8, 0.5), "amsgrad": True, "weight_decay": 0.1}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.2, "maximize": True, "eps": 1e-2}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "centered": True, "momentum": 0.5, "weight_decay": 0.1}),
    ("Adadelta", {"rho": 0.8, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adamax", {"lr": 0.1, "betas": (0.8, 0.5), "foreach": True}),
    ("ASGD", {"lr": 0.1, "lambd": 0.1, "t0": 2}),
    ("NAdam", {"lr": 0.1, "momentum_decay": 0.5, "decoupled_weight_decay": True}),
    ("RAdam", {"lr": 0.1, "betas": (0.8, 0.9), "weight_decay": 0.1}),
    ("Rprop", {"lr": 0.3, "step_sizes": (0.02, 0.4)}),
    ("Adafactor", {}),
    ("Adafactor", {"lr": 0.5, "eps": (1e-3, 0.1), "d": 1.1, "maximize": True}),
]
SCHEDULES = [
    lambda s, o: s.StepLR(o, 3, 0.5),
    lambda s, o: s.MultiStepLR(o, [0, 2, 5, 5]),
    lambda s, o: s.ExponentialLR(o, 0.9),
    lambda s, o: s.LambdaLR(o, [lambda n: 1 / (n + 1), lambda n: 0.9**n]),
    lambda s, o: s.ConstantLR(o),
    lambda s, o: s.LinearLR(o, 0.1, 0.8, 4),
    lambda s, o: s.CosineAnnealingLR(o, 3, 1e-4),
    lambda s, o: s.OneCycleLR(o, [0.1, 0.2], 12),
    lambda s, o: s.OneCycleLR(o, 0.1, None, 3, 4, anneal_strategy="linear", three_phase=True),
    lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, 1, 3), s.CosineAnnealingLR(o, 5), s.ConstantLR(o, 0.5, 2)], [3, 7]
    ),
    lambda s, o: s.MultiplicativeLR(o, lambda n: 1 - 1 / (n + 2)),
    lambda s, o: s.PolynomialLR(o, 6, 2),
    lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2, 1e-3),
    lambda s, o: s.CyclicLR(o, 0.01, [0.1, 0.2], 2, 3, "triangular2"),
    lambda s, o: s.CyclicLR(o, 0.01, 0.1, 3, mode="exp_range", gamma=0.9, cycle_momentum=False),
    lambda s, o: s.CyclicLR(o, 0.01, 0.1, 2, scale_fn=lambda x: 1 / x),
    lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 3), s.ExponentialLR(o, 0.9)]),
]


class Run:
    """The same small problem in either library, with two groups."""

    def __init__(self, lib, name="Adam", dtype="float32", **settings):
        rng = np.random.default_rng(0)
        values = [np.array(rng.normal(size=shape), dtype) for shape in SHAPES]
        self.lib, self.params = lib, [lib.tensor(x, requires_grad=True) for x in values]
        groups = [{"params": self.params[:2]}, {"params": self.params[2], "lr": 0.03}]
        self.opt = getattr(lib.optim, name)(groups, **settings)

    def step(self, target, used=(0, 1, 2)):
        self.opt.zero_grad()
        sum(((self.params[at] - target) ** 2).sum() for at in used).backward()
        self.opt.step()

    def check(self, other, tolerance=2e-5):
        for ours, theirs in zip(self.params, other.params, strict=True):
            close(ours, theirs, tolerance)


def close(ours, theirs, tolerance=2e-5):
    np.testing.assert_allclose(ours.tolist(), theirs.tolist(), tolerance, tolerance / 10)


def maybe_jit(function, jitted):
    return pw.jit(function) if jitted else function


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_trajectory_and_state_follow_torch(name, settings, jitted):
    ours, theirs = Run(pw, name, **settings), Run(torch, name, **settings)
    step = maybe_jit(ours.step, jitted)
    for n in range(8):
        step(n / 4), theirs.step(n / 4)
        if n == 4:
            for run in (ours, theirs):
                run.opt.param_groups[0].update(lr=0.02, weight_decay=0.3)
    ours.check(theirs)
    assert not jitted or step.recordings == 2
    saved, expected = ours.opt.state_dict(), theirs.opt.state_dict()
    assert saved["state"].keys() == expected["state"].keys()
    for number, state in expected["state"].items():
        assert saved["state"][number].keys() == state.keys()
        for key, value in state.items():
            close(np.asarray(saved["state"][number][key]), value, 1e-4)
    for group, wanted in zip(saved["param_groups"], expected["param_groups"], strict=True):
        assert group == wanted


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize(("name", "settings"), [OPTIMIZERS[1], OPTIMIZERS[3]])
def test_a_parameter_without_a_gradient_keeps_its_own_count(name, settings, jitted):
    ours, theirs = Run(pw, name, **settings), Run(torch, name, **settings)
    steps = {used: maybe_jit(lambda u=used: ours.step(1.0, u), jitted) for used in [(0,), (0, 1)]}
    held = []
    for order in ([(0,), (0, 1), (0, 1)], [(0, 1), (0, 1), (0,), (0, 1), (0,)]):
        for used in order:
            steps[used](), theirs.step(1.0, used)
        ours.check(theirs)
        held.append(ours.opt.state_dict())
        ours.opt.state.clear(), theirs.opt.state.clear()


@pytest.mark.parametrize(
    ("name", "settings"), OPTIMIZERS[:4] + OPTIMIZERS[5:7] + OPTIMIZERS[9:11] + OPTIMIZERS[12:15]
)
def test_an_update_is_one_kernel_in_place(name, settings):
    params = [pw.tensor(np.ones(2**16, "f4"), requires_grad=True) for _ in range(3)]
    opt = getattr(pw.optim, name)(params, **settings)
    for param in params:
        param.grad = pw.tensor(np.ones(2**16, "f4"))
    opt.step(), opt.step()
    before = pw.stats()
    opt.step()
    after = pw.stats()
    assert after.dispatches - before.dispatches <= 3
    assert after.submits - before.submits <= 1
    assert after.readbacks == before.readbacks
    assert after.live_bytes == before.live_bytes

    def buffers():
        state = [x for s in opt.state.values() for x in s.values() if isinstance(x, pw.Tensor)]
        return {id(x._node.value.buffer) for x in params + state}

    old = buffers()
    opt.step()
    assert buffers() == old


def test_a_jitted_function_sets_and_reads_the_rate():
    def step(run, scale):
        run.opt.param_groups[0]["lr"] *= scale
        run.opt.param_groups[1]["weight_decay"] = scale
        run.step(1.0)
        return run.opt.param_groups[0]["lr"]

    ours, theirs = Run(pw, lr=0.1), Run(torch, lr=0.1)
    jitted = pw.jit(step)
    for scale in (0.9, 0.5, 1.5):
        assert jitted(ours, scale) == step(theirs, scale) == ours.opt.param_groups[0]["lr"]
    ours.check(theirs)
    assert jitted.replays == 1


def test_state_from_torch_reaches_a_jitted_step():
    ours, theirs = Run(pw), Run(torch, lr=0.1)
    step = pw.jit(ours.step)
    step(0.0), step(0.0), theirs.step(1.0)
    held = ours.opt.state_dict()
    ours.opt.load_state_dict(theirs.opt.state_dict())
    for param, value in zip(ours.params, theirs.params, strict=True):
        param.detach()[...] = value.detach().numpy()
    for _ in range(3):
        step(2.0), theirs.step(2.0)
    ours.check(theirs)
    assert held["state"][0]["step"] == 2


def test_a_closure_and_gradients_kept_as_zeros():
    runs = Run(pw), Run(torch)
    for run in runs:

        def closure(run=run):
            run.opt.zero_grad(set_to_none=False)
            (run.params[0] ** 2).sum().backward()
            return 7

        run.step(1.0)
        with run.lib.no_grad():
            assert run.opt.step(closure) == 7
    runs[0].check(runs[1])


def test_other_dtypes():
    ours, theirs = Run(pw, dtype="float64"), Run(torch, dtype="float64")
    half = Run(pw, dtype="float16")
    for run in (ours, theirs, half) * 2:
        run.step(1.0)
    ours.check(theirs, 1e-12)
    half.check(theirs, 1e-2)
    assert half.params[0].dtype == pw.float16


def test_bad_arguments_and_state():
    w = pw.tensor([1.0], requires_grad=True)
    for params, settings, message in [
        ([], {}, "empty"),
        ([w * 2], {}, "non-leaf"),
        ([{"params": w}, {"params": w}], {}, "more than one"),
        ([w], {"lr": -1}, "lr"),
        ([w], {"betas": (1, 0.5)}, "betas"),
    ]:
        with pytest.raises(ValueError, match=message):
            pw.optim.Adam(params, **settings)
    run = Run(pw)
    run.step(1.0)
    saved = copy.deepcopy(run.opt.state_dict())
    saved["param_groups"][0]["lr"], saved["state"][2]["exp_avg"] = 5.0, pw.zeros(9)
    for state, message in [(saved, "exp_avg"), (Run(pw, "SGD").opt.state_dict(), "not from Adam")]:
        with pytest.raises(ValueError, match=message):
            run.opt.load_state_dict(state)
    assert run.opt.param_groups[0]["lr"] == 1e-3


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize("make", SCHEDULES)
def test_schedules_follow_torch(make, jitted):
    ours, theirs = Run(pw, lr=0.05), Run(torch, lr=0.05)
    mine, reference = (make(run.lib.optim.lr_scheduler, run.opt) for run in (ours, theirs))

    def step(run, scheduler):
        run.step(1.0)
        scheduler.step()
        return scheduler.get_last_lr()

    fast = maybe_jit(step, jitted)
    for _ in range(11):
        assert fast(ours, mine) == pytest.approx(step(theirs, reference), rel=1e-9)
    ours.check(theirs, 1e-4)
    assert not jitted or fast.recordings == 2
    assert mine.state_dict().keys() == reference.state_dict().keys()
    mine.load_state_dict(reference.state_dict())
    assert fast(ours, mine) == pytest.approx(step(theirs, reference), rel=1e-9)


@pytest.mark.parametrize(
    "settings", [{}, {"mode": "max", "cooldown": 2}, {"threshold_mode": "abs", "min_lr": 1e-4}]
)
def test_plateau_follows_torch(settings):
    mine, reference = (
        lib.optim.lr_scheduler.ReduceLROnPlateau(
            Run(lib).opt, patience=1, threshold=0.1, **settings
        )
        for lib in (pw, torch)
    )
    for metric in np.random.default_rng(0).normal(size=30).tolist():
        mine.step(metric), reference.step(metric)
        assert mine.get_last_lr() == reference.get_last_lr()
    assert mine.state_dict().items() <= reference.state_dict().items()


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize("order", [2, 3, "inf", None])
def test_clipping_follows_torch(order, jitted):
    def step(run, limit):
        run.opt.zero_grad()
        sum((param * param).sum() for param in run.params).backward()
        utils = run.lib.nn.utils
        if order is None:
            norm = utils.clip_grad_value_(run.params, limit)
        else:
            norm = utils.clip_grad_norm_(iter(run.params), limit, order)
        run.opt.step()
        return norm

    ours, theirs = Run(pw, "SGD", lr=0.1), Run(torch, "SGD", lr=0.1)
    fast, before = maybe_jit(step, jitted), pw.stats().readbacks
    norms = [(fast(ours, limit), step(theirs, limit)) for limit in (0.5, 100.0, 1.0)]
    assert pw.stats().readbacks == before
    ours.check(theirs)
    for found, expected in norms if order else ():
        close(found, expected)
