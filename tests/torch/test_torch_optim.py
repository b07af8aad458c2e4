import copy
import importlib
import inspect
from collections import defaultdict

import numpy as np
import pytest
from support.pytorch import agree, assert_alike, ours, real

import pyweb_tensor as pw

NAMES = [name for name in pw.optim.__all__ if name not in ("Optimizer", "lr_scheduler")]
START = np.random.default_rng(0).normal(size=(4, 3)).astype("f4")


def problem(torch, make, start=START):
    """A parameter, its optimizer, and a function that takes one step."""
    weight = torch.nn.Parameter(torch.tensor(start))
    optimizer = make([weight])

    def closure():
        optimizer.zero_grad()
        loss = (abs(weight - 1) ** 4).sum() + abs(weight[0] - weight[1] ** 2).square().sum()
        loss.backward()
        return loss

    return weight, optimizer, lambda: optimizer.step(closure)


def translated(value, torch):
    """A state with the other library's tensors."""
    if isinstance(value, dict):
        return {key: translated(item, torch) for key, item in value.items()}
    if isinstance(value, list):
        return [translated(item, torch) for item in value]
    return torch.tensor(value.numpy()) if hasattr(value, "numpy") else value


def signature(kind):
    return [(p.name, p.kind, p.default) for p in inspect.signature(kind).parameters.values()]


def test_signatures_are_pytorchs():
    assert {*real.optim.lr_scheduler.__all__} == {*ours.optim.lr_scheduler.__all__}
    for path, names in [
        (lambda t: t.optim, NAMES),
        (lambda t: t.optim.lr_scheduler, real.optim.lr_scheduler.__all__),
        (lambda t: t.optim.swa_utils, real.optim.swa_utils.__all__),
    ]:
        for name in names:
            assert signature(getattr(path(ours), name)) == signature(getattr(path(real), name))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("first", "second"), [(ours, real), (real, ours)])
def test_either_library_resumes_the_others_state(name, first, second):
    settings = {"LBFGS": {"max_iter": 2, "lr": 0.3}, "SGD": {"momentum": 0.9}}.get(name, {})

    def make(torch, start):
        return problem(torch, lambda params: getattr(torch.optim, name)(params, **settings), start)

    weight, optimizer, step = make(first, START)
    step(), step()
    other, resumed, other_step = make(second, weight.detach().numpy().copy())
    resumed.load_state_dict(translated(optimizer.state_dict(), second))
    for _ in range(3):
        step(), other_step()
    np.testing.assert_allclose(other.tolist(), weight.tolist(), 1e-4, 1e-4)
    if name != "LBFGS":
        states = [each.state_dict()["state"][0] for each in (optimizer, resumed)]
        states = [dict(sorted(state.items())) for state in states]
        assert_alike(*states[:: 1 if first is ours else -1], rtol=1e-2, atol=1e-4)


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", NAMES)
def test_a_checkpoint_resumes_exactly(name, tmp_path):
    def make():
        weight, optimizer, step = problem(ours, getattr(ours.optim, name))
        return ours.nn.ParameterList([weight]), optimizer, step

    (model, optimizer, step), (other, resumed, other_step) = make(), make()
    step()
    pw.save_checkpoint(tmp_path / "run", model, optimizer)
    pw.load_checkpoint(tmp_path / "run", other, resumed)
    step(), other_step()
    assert other[0].tolist() == model[0].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("search", [None, "strong_wolfe"])
@pytest.mark.parametrize("settings", [{"max_iter": 5, "history_size": 2}, {"lr": 0.01}])
def test_lbfgs_takes_pytorchs_path(search, settings):
    def program(torch):
        def make(params):
            return torch.optim.LBFGS(params, line_search_fn=search, **settings)

        weight, optimizer, step = problem(torch, make, START.astype("f8"))
        return (
            step(),
            step(),
            weight,
            [optimizer.state[weight][k] for k in ("n_iter", "func_evals")],
        )

    agree(program)


def test_lbfgs_takes_a_jitted_closure():
    def program(torch):
        weight = torch.tensor(START, requires_grad=True)
        optimizer = torch.optim.LBFGS([weight], 0.5, 6)

        def closure():
            optimizer.zero_grad()
            loss = ((weight - 1) ** 4).sum()
            loss.backward()
            return loss

        closure = pw.jit(closure) if torch is ours else closure
        optimizer.step(closure)
        assert torch is real or closure.replays
        return weight

    agree(program, 1e-3, 1e-3)


@pytest.mark.parametrize("settings", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}])
def test_muon_replays_with_a_changing_rate(settings):
    def program(torch):
        weight, optimizer, step = problem(torch, lambda p: torch.optim.Muon(p, 0.05, **settings))
        step = pw.jit(step) if torch is ours else step
        for at in range(5):
            step()
            optimizer.param_groups[0]["lr"] = 0.01 * at
        assert torch is real or step.replays >= 2
        return weight

    agree(program, atol=3e-3)


@pytest.mark.parametrize("name", ["SGD", "Adam", "Adagrad", "Rprop"])
def test_complex_parameters(name):
    def program(torch):
        weight, _, step = problem(torch, getattr(torch.optim, name), START + 1j * START[::-1])
        step(), step()
        return weight

    agree(program)


def test_a_subclass_written_for_pytorch():
    def program(torch):
        class Signed(torch.optim.Optimizer):
            def __init__(self, params, lr=0.1):
                super().__init__(params, {"lr": lr, "beta": 0.5})

            def __setstate__(self, state):
                super().__setstate__(state)
                for group in self.param_groups:
                    group.setdefault("beta", 0.25)

            @torch.no_grad()
            def step(self, closure=None):
                with torch.enable_grad():
                    closure()
                self.state["calls"] = self.state.get("calls", 0) + 1
                for group in self.param_groups:
                    for param in group["params"]:
                        state = self.state[param]
                        if len(state) == 0:
                            state.update(step=torch.tensor(0.0), means=[torch.zeros_like(param)])
                        state["step"] += 1
                        state["means"][0].lerp_(param.grad, group["beta"])
                        param.add_(
                            state["means"][0].sign(), alpha=-group["lr"] / state["step"].item()
                        )

        class Warm(torch.optim.lr_scheduler._LRScheduler):
            def step(self, epoch=None):
                self.seen = getattr(self, "seen", 0) + 1
                super().step(epoch)

            def get_lr(self):
                assert self._get_lr_called_within_step
                return [base * self.seen for base in self.base_lrs]

        weight, optimizer, step = problem(torch, Signed)
        schedule = Warm(optimizer)
        step(), schedule.step()
        saved = copy.deepcopy(optimizer.state_dict())
        del saved["param_groups"][0]["beta"]
        optimizer.load_state_dict(saved)
        step()
        return weight, optimizer.state["calls"], optimizer.state[weight], schedule.get_last_lr()

    agree(program)


def test_hooks():
    def program(torch):
        _, optimizer, step = problem(torch, torch.optim.Adam)
        module, calls = importlib.import_module(f"{torch.__name__}.optim.optimizer"), []

        def note(name):
            return lambda *args: calls.append((name, len(args)))

        handles = [
            optimizer.register_step_pre_hook(note("before")),
            optimizer.register_step_post_hook(note("after")),
            module.register_optimizer_step_pre_hook(note("before all")),
            module.register_optimizer_step_post_hook(note("after all")),
            optimizer.register_state_dict_pre_hook(note("second")),
            optimizer.register_state_dict_pre_hook(note("first"), prepend=True),
            optimizer.register_state_dict_post_hook(lambda _, saved: saved | {"extra": 1}),
            optimizer.register_load_state_dict_pre_hook(lambda _, s: calls.append(s["extra"])),
            optimizer.register_load_state_dict_post_hook(note("loaded")),
        ]
        try:
            step()
            optimizer.load_state_dict(optimizer.state_dict())
        finally:
            for handle in handles:
                handle.remove()
        step()
        return calls

    agree(program)


@pytest.mark.filterwarnings("ignore:jit")
def test_a_jitted_step_follows_a_hook_that_comes_and_goes():
    def program(torch):
        weight, optimizer, step = problem(torch, torch.optim.SGD)
        step = pw.jit(step) if torch is ours else step
        step(), step()
        with optimizer.register_step_post_hook(lambda *_: weight.detach().mul_(0.5)):
            step(), step()
        step()
        return weight

    agree(program)


@pytest.mark.filterwarnings("ignore:.*(duplicate|more than once)")
def test_common_liberties_with_an_optimizer():
    def program(torch):
        rate = torch.tensor(0.1)
        weight, optimizer, step = problem(torch, lambda params: torch.optim.Adam(params * 2, rate))
        step()
        rate.fill_(0.01)
        step()
        counts = [optimizer.state[weight]["step"].item()]
        optimizer.state = defaultdict(dict)
        step()
        return weight, counts, [int(x["step"]) for x in copy.deepcopy(optimizer).state.values()]

    agree(program)
    with pytest.raises(NotImplementedError, match="differentiable"):
        problem(ours, lambda params: ours.optim.SGD(params, differentiable=True))


@pytest.mark.filterwarnings("ignore:.*(epoch parameter|lr_scheduler.step)")
@pytest.mark.parametrize(
    "make",
    [
        lambda s, o: s.StepLR(o, 2),
        lambda s, o: s.MultiStepLR(o, [1, 4]),
        lambda s, o: s.ExponentialLR(o, 0.9),
        lambda s, o: s.ConstantLR(o),
        lambda s, o: s.LinearLR(o),
        lambda s, o: s.PolynomialLR(o, 6, 2),
        lambda s, o: s.CosineAnnealingLR(o, 5),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2),
        lambda s, o: s.LambdaLR(o, lambda at: 1 / (1 + at)),
        lambda s, o: s.CyclicLR(o, 0.01, 0.1, 3),
        lambda s, o: s.OneCycleLR(o, 0.1, 20),
    ],
)
def test_a_schedule_jumps_to_an_epoch_and_pytorch_resumes_it(make):
    mine, theirs, resumed = (
        make(torch.optim.lr_scheduler, problem(torch, torch.optim.Adam)[1])
        for torch in (ours, real, real)
    )
    for epoch in (3, None, 1.5, 7, None):
        mine.step(epoch), theirs.step(epoch)
        assert mine.get_last_lr() == pytest.approx(theirs.get_last_lr())
    resumed.optimizer.load_state_dict(mine.optimizer.state_dict())
    resumed.load_state_dict(mine.state_dict())
    resumed.step(), theirs.step()
    assert resumed.get_last_lr() == pytest.approx(theirs.get_last_lr())


@pytest.mark.parametrize(
    "settings",
    [
        lambda swa: {},
        lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7), "use_buffers": True},
        lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7)},
    ],
)
def test_weight_averaging(settings):
    def program(torch):
        torch.manual_seed(0)
        swa, x = torch.optim.swa_utils, torch.tensor(START)
        model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        mean, schedule = swa.AveragedModel(model, **settings(swa)), swa.SWALR(optimizer, 0.02, 3)

        def step():
            optimizer.zero_grad()
            model(x)[0].square().sum().backward()
            optimizer.step(), schedule.step(), mean.update_parameters(model)

        step = pw.jit(step) if torch is ours else step
        for _ in range(5):
            step()
        assert torch is real or step.replays
        before = copy.deepcopy(dict(mean.state_dict()))
        swa.update_bn([x, (x * 2, 0)], mean)
        return before, mean.eval()(x), schedule.get_last_lr()

    agree(program)


def test_states_from_before_the_newer_settings_load():
    weight, optimizer, step = problem(ours, ours.optim.AdamW)
    group = {"lr": 0.5, "betas": (0.9, 0.9), "eps": 1e-8, "weight_decay": 0.0, "amsgrad": False}
    state = {"step": 3, "exp_avg": pw.ones((4, 3)), "exp_avg_sq": pw.ones((4, 3))}
    optimizer.load_state_dict({"state": {0: state}, "param_groups": [group | {"params": [0]}]})
    step()
    assert optimizer.state[weight]["step"] == 4
    schedule = ours.optim.lr_scheduler.LambdaLR(optimizer, lambda at: at)
    schedule.load_state_dict({"base_lrs": [2], "last_epoch": 4, "_step_count": 5, "_last_lr": [8]})
    schedule.step()
    assert optimizer.param_groups[0]["lr"] == 10


def test_module_paths():
    for name in {*NAMES, "Optimizer"} - {"Adafactor", "Muon"}:
        module = importlib.import_module(f"pyweb_tensor.torch.optim.{name.lower()}")
        assert getattr(module, name) is getattr(ours.optim, name)


def test_a_scheduler_names_the_module_that_has_it():
    agree(lambda torch: (x := torch.optim.lr_scheduler).StepLR.__module__ == x.__name__)


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("shared_from", [0, 4])
@pytest.mark.parametrize("sharing", ["each other", "one vector"])
def test_parameters_that_share_elements_all_take_their_steps(sharing, shared_from, is_compiled):
    def program(torch):
        first, second = (torch.nn.Parameter(torch.tensor(START)) for _ in range(2))
        vector, optimizer = torch.arange(24.0) / 9, torch.optim.Adam([first, second], 0.1)

        def step():
            optimizer.zero_grad()
            (first.square() + second.sin()).sum().backward()
            optimizer.step()

        step = torch.compile(step) if is_compiled and torch is ours else step
        for at in range(8):
            if at == shared_from and sharing == "each other":
                second.data = first.data
            elif at == shared_from:
                torch.nn.utils.vector_to_parameters(vector, [first, second])
            step()
        return first, second, vector

    agree(program)
