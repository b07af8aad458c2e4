"""How a training step reaches the device, and what its results carry."""

from contextvars import copy_context

import numpy as np
import pytest
import torch as real
from hypothesis import given, strategies as st
from support.compare import counting, resident, sample

import pyweb_tensor as pw
from pyweb_tensor import torch
from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor._src.graph.node import next_serial


def logged(monkeypatch):
    """The default device's runs, and its hints that a read will come, in order."""
    log, backend = [], pw.default_device()._backend
    for name in ("run", "read_ahead"):

        def call(*args, name=name, original=getattr(backend, name)):  # noqa: B008
            log.append(name)
            return original(*args)

        monkeypatch.setattr(backend, name, call)
    return log


def trainer(lib):
    first, second = (lib.tensor(sample((4, 4), seed=i), requires_grad=True) for i in range(2))
    optimizer = lib.optim.SGD([first, second], lr=0.01, momentum=0.5)

    def train(x, y):
        optimizer.zero_grad()
        loss = lib.nn.functional.cross_entropy((x @ first).tanh() @ second, y + 0)
        loss.backward()
        optimizer.step()
        return loss

    return train


def batch(lib, last=3):
    labels = lib.tensor([0, 1, last])
    return lib.tensor(sample((3, 4), seed=2)), labels.float().exp().log().round().long()


def test_the_loss_is_sent_for_before_the_backward_pass_runs(monkeypatch):
    train, inputs = trainer(torch), batch(torch)
    log = logged(monkeypatch)
    train(*inputs)
    assert log == ["run", "read_ahead", "run", "run"]


def test_a_loss_without_products_fuses_with_its_gradient(monkeypatch):
    x = resident(sample(64)).requires_grad_()
    log = logged(monkeypatch)
    (x.exp() * x).sum().backward()
    assert log == ["run"]


@pytest.mark.not_on_cpu
def test_a_replay_has_two_stages_only_while_its_loss_is_read(monkeypatch):
    train, inputs = torch.compile(trainer(torch)), batch(torch)
    reference = trainer(real)
    expected = [reference(*batch(real)).item() for _ in range(7)]
    losses = [train(*inputs).item() for _ in range(4)]
    log = logged(monkeypatch)
    unread = train(*inputs)
    assert log == ["run", "read_ahead", "run"]
    log.clear()
    later = train(*inputs), train(*inputs)
    assert log == ["run", "run"]
    np.testing.assert_allclose([*losses, *(x.item() for x in (unread, *later))], expected, 1e-5)


@pytest.mark.parametrize("compile", [lambda f: f, torch.compile], ids=["eager", "compiled"])
def test_a_loss_that_is_read_early_reports_a_bad_class(compile):
    train = compile(trainer(torch))
    for _ in range(4):
        train(*batch(torch)).item()
    with pytest.raises(IndexError):
        train(*batch(torch, last=4)).item()


@pytest.mark.cpu_only
@given(
    st.lists(st.booleans(), min_size=3, max_size=3), st.lists(st.booleans(), min_size=3, max_size=3)
)
def test_each_result_of_a_flush_carries_only_its_own_checks(are_bad, are_stored):
    """Every draw has the same graph as some earlier ones, whose plan it uses."""
    table, picks = resident(np.float32([1, 2, 3])), []
    for is_bad, is_stored in zip(are_bad, are_stored, strict=True):
        places = resident(np.float32([1, 9 if is_bad else 2])).astype("int32")
        picks.append(table[places])
        if is_stored:
            pw.eval(picks[-1])
    sums = {(a, b): picks[a] + picks[b] for a in range(3) for b in range(a, 3)}
    del picks
    pw.eval([*sums.values()])
    for (a, b), total in sums.items():
        if are_bad[a] or are_bad[b]:
            with pytest.raises(IndexError):
                total.tolist()
        else:
            assert total.tolist() == [4, 6]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool"])
def test_a_small_batch_of_host_data_takes_no_kernel(dtype):
    def batches(lib):
        values = lib.tensor(np.arange(24).reshape(6, 2, 2) % 5, dtype=getattr(lib, dtype))
        data = lib.utils.data
        return data.DataLoader(data.TensorDataset(values), batch_sampler=[[4, 0, -1], [2]])

    with counting() as counts:
        found = [(x.dtype == getattr(torch, dtype), x.tolist()) for [x] in batches(torch)]
    assert found == [(True, x.tolist()) for [x] in batches(real)]
    assert not counts.dispatches


def test_a_batch_sees_writes_to_its_dataset_and_refuses_a_bad_index():
    array = np.zeros((4, 2), np.float32)
    shared, own = torch.from_numpy(array), torch.zeros(4, 2)
    data = torch.utils.data
    dataset = data.TensorDataset(shared, own, torch.tensor(array))
    array[1], own[1] = 5, 7
    [found] = data.DataLoader(dataset, batch_sampler=[[1]])
    assert [x.tolist() for x in found] == [[[5, 5]], [[7, 7]], [[0, 0]]]
    with pytest.raises(IndexError):
        next(iter(data.DataLoader(data.TensorDataset(torch.tensor(array)), batch_sampler=[[4]])))


def adam_steps(lib, meddle):
    """The values that `meddle(step, weight, optimizer)` gives, and the weight after six steps."""
    weight = lib.tensor(sample((3, 4)), requires_grad=True)
    bias = lib.tensor(sample(4, seed=1), requires_grad=True)
    optimizer, seen = lib.optim.AdamW([weight, bias], lr=0.1), []
    for step in range(6):
        optimizer.zero_grad()
        ((weight + bias) ** 3).sum().backward()
        seen.append(meddle(step, weight, optimizer))
        optimizer.step()
    return [x.tolist() for x in (*seen, weight, bias) if x is not None]


def reschedule(step, weight, optimizer):
    optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)


def skip_some(step, weight, optimizer):
    weight.grad = None if step % 3 == 2 else weight.grad


def rewrite(step, weight, optimizer):
    weight.data.mul_(0.5 if step == 3 else 1)
    weight.grad.clamp_(-1, 1)


MEDDLING = {
    "nothing": lambda step, weight, optimizer: None,
    "a copy": lambda step, weight, optimizer: weight.detach().clone(),
    "a pending use": lambda step, weight, optimizer: weight * 2,
    "a view": lambda step, weight, optimizer: weight.detach()[1],
    "an array": lambda step, weight, optimizer: weight.detach().numpy(),
    "the gradient": lambda step, weight, optimizer: weight.grad,
    "the state": lambda step, w, optimizer: optimizer.state[w]["exp_avg"].clone() if step else None,
    "the rate": reschedule,
    "no gradient": skip_some,
    "writes": rewrite,
}


@pytest.mark.parametrize("name", MEDDLING)
def test_an_update_in_place_changes_what_it_does_in_pytorch(name):
    found, expected = (adam_steps(lib, MEDDLING[name]) for lib in (torch, real))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_a_later_update_builds_no_graph():
    params = [torch.zeros(3, requires_grad=True) for _ in range(8)]
    optimizer = torch.optim.Adam(params)
    for _ in range(3):
        sum(params).sum().backward()
        first = next_serial()
        optimizer.step()
    # A tensor that is overwritten may get a new serial, but there is no node for a formula.
    assert next_serial() - first <= 1 + 3 * len(params)


def test_a_block_that_is_entered_by_hand_outlives_its_object():
    def enter():
        torch.no_grad().__enter__()
        return torch.is_grad_enabled()

    assert not copy_context().run(enter)
    assert torch.is_grad_enabled()


def test_a_block_ends_if_an_interrupt_skips_its_exit():
    def enter():
        tracking(False).__enter__()
        return torch.is_grad_enabled()

    assert copy_context().run(enter)


@pytest.mark.cpu_only
def test_running_statistics_do_not_pile_up():
    """A chain of them would be cut after 200 steps, with a long plan for each."""

    def run(lib, after_step):
        layer, x = lib.nn.BatchNorm1d(4), lib.tensor(sample((3, 4)))
        for step in range(4):
            (layer(x + step) * x).sum().backward()
            after_step(layer)
        return [buffer.tolist() for buffer in layer.buffers()]

    def check(layer):
        with counting() as counts:
            pw.eval([*layer.buffers()])
        assert not counts.dispatches

    for ours, theirs in zip(run(torch, check), run(real, id), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.cpu_only
def test_a_deep_backward_pass_keeps_few_gradients_of_activations():
    def gradients(lib):
        weights = [lib.eye(4, requires_grad=True) for _ in range(150)]
        x = lib.tensor(sample((1024, 4)))
        for weight in weights:
            x = (x @ weight).tanh()
        x.sum().backward()
        return [weight.grad.tolist() for weight in weights]

    pw.reset_peak_bytes()
    before = pw.stats().live_bytes
    found = gradients(torch)
    assert pw.stats().peak_bytes - before < 1.25 * 150 * 1024 * 4 * 4
    np.testing.assert_allclose(found, gradients(real), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"), [("SGD", {"momentum": 0.9, "dampening": 0.5}), ("AdamW", {})]
)
def test_a_large_model_is_planned_in_its_first_step_alone(name, settings, monkeypatch):
    backend, losses = pw.default_device()._backend, {}
    monkeypatch.setattr(backend, "plans", {})
    for lib in torch, real:
        layers = [lib.nn.Linear(4, 4) for _ in range(8)]
        model = lib.nn.Sequential(*layers, lib.nn.BatchNorm1d(4))
        for seed, layer in enumerate(layers):
            layer.weight.data.copy_(lib.tensor(sample((4, 4), seed=seed)) / 4 + lib.eye(4))
            lib.nn.init.zeros_(layer.bias)
        optimizer = getattr(lib.optim, name)(model.parameters(), lr=0.01, **settings)
        losses[lib], counts = [], []
        for _ in range(3):
            optimizer.zero_grad()
            loss = (model(lib.tensor(sample((6, 4)))) - lib.tensor(sample((6, 4), seed=9))).square()
            (loss := loss.mean()).backward()
            optimizer.step()
            losses[lib].append(loss.item())
            counts.append(len(backend.plans))
        assert counts[0] == counts[-1]
    np.testing.assert_allclose(losses[torch], losses[real], rtol=1e-3)
