"""`pyweb_tensor.torch` with the rest of the library: functions, jit, data and files."""

import asyncio
import importlib
import pickle

import numpy as np
import pytest
import torch as real

import pyweb_tensor as pw
import pyweb_tensor.torch as torch
from pyweb_tensor.torch import nn
from pyweb_tensor.torch.utils.data import DataLoader, TensorDataset, random_split

SQUARE = np.array([[3, 1, 4], [1, 5, 9], [2, 6, 5]], np.float32)


@pytest.mark.parametrize(
    "call",
    """
    pw.exp(x); pw.add(1, x); np.sin(x); SQUARE + x; pw.max(x, 1); pw.std(x)
    pw.transpose(x, (0, 1)); pw.repeat(x, 2); pw.sort(x); pw.median(x, 0); pw.ravel(x.T); pw.cov(x)
    pw.concatenate([x, x]); pw.split(x, 3)[1]; pw.average(SQUARE, weights=x); pw.nonzero(x)[0]
    pw.unique_counts(x).counts; pw.grad(lambda y: (y * y).sum())(x); pw.jit(lambda y: y + 1)(x)
    pw.linalg.inv(x); pw.linalg.svd(x).S; pw.linalg.matmul(x, x); pw.fft.fft(x); pw.linalg.norm(x)
    pw.lib.stride_tricks.sliding_window_view(x, 2, 0); pw.linalg.lstsq(x, SQUARE)[0]
    pw.nn.Flatten(0)(x); pw.nn.functional.dropout(x, 0); pw.nn.functional.normalize(x)
    """.strip()
    .replace("\n    ", "; ")
    .split("; "),
)
def test_the_library_keeps_numpys_meanings_and_the_subclass(call):
    actual, expected = (eval(call, globals() | {"x": m.tensor(SQUARE)}) for m in (torch, pw))
    assert (type(actual), type(expected)) == (torch.Tensor, pw.Tensor)
    np.testing.assert_array_equal(actual.numpy(), expected.numpy())
    assert actual.dtype == (pw.int64 if expected.dtype == pw.int32 else expected.dtype)


def test_arguments_keep_their_class_and_identity():
    x, out = torch.tensor(SQUARE), pw.zeros(3)
    assert pw.asarray(x) is x
    assert pw.sum(x, 0, out=out) is out
    assert type(out) is pw.Tensor
    assert pickle.loads(pickle.dumps(pw.sum)) is pw.sum


@pytest.mark.parametrize(
    "module",
    [
        "",
        "autograd",
        "cuda",
        "linalg",
        "nn",
        "nn.functional",
        "nn.init",
        "nn.utils",
        "optim",
        "utils.data",
    ],
)
def test_what_is_missing_raises_by_name(module):
    name = f"torch.{module}".strip(".")
    with pytest.raises(AttributeError, match=rf"{name}\.Absent is not in pyweb_tensor.torch"):
        _ = importlib.import_module(f"pyweb_tensor.{name}").Absent


def test_every_listed_name_exists_here_and_in_pytorch():
    for name in set(dir(torch)) - {"install"}:
        assert hasattr(torch, name) and hasattr(real, name), name


def test_blas_takes_these_tensors():
    x, y = torch.tensor(SQUARE), torch.ones(9)
    pw.blas.saxpy(9, torch.tensor(2.0), x, 1, y, 1)
    assert y.tolist() == (2 * SQUARE.ravel() + 1).tolist()


@pytest.mark.parametrize("wrap", [lambda function: function, pw.jit])
def test_a_position_on_the_device_gives_a_view_without_a_read(wrap):
    def run(lib, wrap):
        x = lib.tensor(SQUARE)
        kept = x[x[:, 0].argmin()]

        def bump(row, column):
            x[row].mul_(-1)
            x[x[:, 2].argmax(), column].add_(7)
            kept.sub_(1)
            return x[row, column] * 1

        step = wrap(bump)
        return lib.stack([step(x[0].argmax(), at % 3) for at in range(4)]), x

    before = pw.stats().readbacks
    mine = run(torch, wrap)
    assert pw.stats().readbacks == before
    assert [x.tolist() for x in mine] == [x.tolist() for x in run(real, lambda function: function)]


@pytest.mark.parametrize("key", [[[0, 1], [1, 2]], [slice(None), 0], [np.arange(2)] * 2])
@pytest.mark.filterwarnings("ignore:Using a non-tuple")
def test_a_short_list_of_more_than_numbers_is_a_tuple(key):
    assert torch.tensor(SQUARE)[key].tolist() == real.tensor(SQUARE)[key].tolist()


def test_cuda_is_the_gpu_or_raises(device):
    x = torch.ones(2, requires_grad=True)
    assert torch.cuda.is_available() == (device.kind == "webgpu")
    assert x.to("cpu") is x
    if torch.cuda.is_available():
        assert (x.is_cuda, x.cuda().is_cuda) == (False, True)
        assert nn.Linear(1, 1, device="cuda:0").cuda().weight.is_cuda
    else:
        with pytest.raises(pw.DeviceError, match="needs a GPU"):
            x.cuda()


def test_data_is_a_detached_view_that_can_be_assigned():
    weight = nn.Linear(3, 3).weight
    weight.data = torch.tensor(SQUARE)
    weight.data -= 1
    weight.data[0].zero_()
    assert weight.tolist() == [[0, 0, 0], *(SQUARE[1:] - 1).tolist()]
    weight.data = torch.ones(2)
    (weight * 2).sum().backward()
    assert asyncio.run(weight.grad.numpy_async()).tolist() == [2, 2]


@pytest.mark.parametrize("wrap", [lambda function: function, pw.jit])
def test_data_kept_before_an_assignment_restores_the_weights(wrap):
    def run(lib, wrap):
        a, b = (lib.tensor(values, requires_grad=True) for values in (SQUARE, -SQUARE))

        def swap():
            a.data, b.data = b.data, a.data + 1
            a.data, b.data = b.data, a.data
            backup = a.data
            a.data = b.data * 2
            total = a.data.sum()
            a.data = backup
            return total

        step = wrap(swap)
        return [(step().item(), a.tolist(), b.tolist()) for _ in range(4)]

    assert run(torch, wrap) == run(real, lambda function: function)


@pytest.mark.parametrize(
    "switch", ["no_grad", "no_grad()", "inference_mode", "set_grad_enabled(False)"]
)
def test_switches_decorate(switch):
    decorated = eval(f"torch.{switch}")(torch.is_grad_enabled)
    assert (torch.is_grad_enabled(), decorated(), torch.is_grad_enabled()) == (True, False, True)


def test_a_function_has_higher_orders_through_what_it_saved():
    def second_derivative(torch):
        class Scaled(torch.autograd.Function):
            @staticmethod
            def forward(ctx, factor, x):
                y = (factor * x).exp()
                ctx.factor = factor
                ctx.save_for_backward(y)
                return y

            @staticmethod
            def backward(ctx, g):
                return None, g * ctx.factor * ctx.saved_tensors[0]

        x = torch.tensor(0.5, requires_grad=True)
        (slope,) = torch.autograd.grad(Scaled.apply(3, x), x, create_graph=True)
        return torch.autograd.grad(slope, x)[0].item()

    assert second_derivative(torch) == pytest.approx(second_derivative(real), rel=1e-5)


def test_a_jitted_step_follows_the_plain_one():
    def train(decorate):
        torch.manual_seed(1)
        model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.2))
        optimizer = torch.optim.Adam(model.parameters(), 0.1)
        total = torch.tensor(0.0)

        @decorate
        def step(x):
            optimizer.zero_grad()
            loss = model(x).view(x.size(0), -1).max(1).values.mean()
            loss.backward()
            optimizer.step()
            model[0].weight.data.clamp_(-0.5, 0.5)
            total.add_(loss.detach())
            return loss

        losses = [step(torch.tensor(SQUARE)) for _ in range(4)]
        assert {type(loss) for loss in losses} == {torch.Tensor}
        return torch.stack([*losses, total]).numpy()

    np.testing.assert_allclose(train(pw.jit), train(lambda step: step), 1e-5)


def test_multinomial_follows_its_weights_and_its_generator():
    weights = torch.tensor([1.0, 0, 3])
    first, again = (
        torch.multinomial(weights, 4000, True, generator=torch.Generator().manual_seed(2))
        for _ in range(2)
    )
    assert first.equal(again)
    np.testing.assert_allclose(np.bincount(first.numpy()) / 4000, [0.25, 0, 0.75], atol=0.03)


def test_a_loader_gathers_each_sample_once_without_reading():
    dataset = TensorDataset(torch.arange(10.0), torch.arange(10))
    part, rest = random_split(dataset, [0.75, 0.25])
    before = pw.stats().readbacks
    batches = list(DataLoader(part, 3, shuffle=True))
    assert pw.stats().readbacks == before
    assert [len(x) for x, _ in batches] == [3, 3, 2]
    assert all(x.tolist() == y.tolist() for x, y in batches)
    assert sorted(torch.cat([y for _, y in batches]).tolist() + rest.indices) == list(range(10))
    assert len(list(DataLoader(part, 3, drop_last=True))) == 2


def test_samples_are_collated_as_in_pytorch():
    samples = [(np.float32([n, 1]), {"label": n, "size": n / 2, "name": "a"}) for n in range(3)]
    mine, theirs = (list(m.utils.data.DataLoader(samples, 2)) for m in (torch, real))
    assert str(mine[0]) == str(theirs[0])


def test_nested_state_is_saved(tmp_path):
    model, path = nn.Linear(3, 1), tmp_path / "run.pt"
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.tensor(SQUARE)).sum().backward()
    optimizer.step()
    torch.save({"epoch": 2, "model": model.state_dict(), "adam": optimizer.state_dict()}, path)
    saved, other = torch.load(path, map_location="cpu", weights_only=True), nn.Linear(3, 1)
    other.load_state_dict(saved["model"])
    made = optimizer.state[model.weight]["exp_avg"]
    optimizer.load_state_dict(saved["adam"])
    assert type(made) is type(optimizer.state[model.weight]["exp_avg"]) is torch.Tensor
    assert (saved["epoch"], saved["model"]["weight"].size(1)) == (2, 3)
    assert other.weight.equal(model.weight)
