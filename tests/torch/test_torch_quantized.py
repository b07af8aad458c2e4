"""Quantized tensors and fake quantizing, against PyTorch."""

import numpy as np
import pytest
from support.pytorch import agree, ours, real

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scope(torch):
    values = np.random.default_rng(0).normal(size=(2, 3, 4, 6)).astype("f4")
    names = {name: getattr(torch, name) for name in ("qint8", "quint8", "qint32")}
    names |= {"torch": torch, "x": torch.tensor(values), "s": torch.tensor([0.1, 0.02, 0.3])}
    names["z"] = torch.tensor([3, 0, 9], dtype=torch.int32)
    names["q"] = torch.quantize_per_tensor(names["x"], 0.013, 100, torch.quint8)
    return names


QUANTIZED = """
q
torch.quantize_per_tensor(x, s[1], z[0], qint8)
torch.quantize_per_tensor(x, 1e-4, -7, qint32)
torch.quantize_per_tensor(torch.arange(-4, 5) / 4, 0.5, 1, qint8)
torch.quantize_per_tensor([x, x[0]], s[:2], z[:2], qint8)[1]
torch.quantize_per_channel(x, s, z, 1, quint8)
torch.quantize_per_tensor_dynamic(x, quint8, False)
torch.quantize_per_tensor_dynamic(x, qint8, True)
torch.quantize_per_tensor_dynamic(x.abs() + 1, qint8, False)
torch.quantize_per_tensor_dynamic(x * 0, quint8, False)
torch.quantize_per_tensor_dynamic(x * 1e-4, quint8, False)
torch.quantized_max_pool1d(torch.quantize_per_tensor(x[0], 0.1, 0, qint8), [2])
torch.quantized_max_pool2d(q, [3, 3], [2, 2], [1, 1], ceil_mode=True)
torch.quantized_max_pool3d(torch.quantize_per_tensor(x[None], 0.1, 9, quint8), [2, 2, 2])
torch.quantized_batch_norm(q, s, -s, s / 2, s + 1, 1e-3, 0.007, 50)
torch.empty_quantized((0, 2), q)
"""


@pytest.mark.parametrize("case", QUANTIZED.strip().splitlines())
def test_quantized_tensors(case):
    def program(torch):
        q = eval(case, scope(torch))
        found = [str(q.dtype), str(q.qscheme()), torch.int_repr(q), torch.dequantize(q)]
        if q.qscheme() == torch.per_tensor_affine:
            return found, torch.q_scale(q), torch.q_zero_point(q)
        parts = "scales", "zero_points", "axis"
        return found, [getattr(torch, f"q_per_channel_{part}")(q) for part in parts]

    agree(program, 1e-6, 0)


@pytest.mark.parametrize(
    "case",
    [
        "torch.fake_quantize_per_tensor_affine(x, 0.1, 2, -8, 7)",
        "torch.fake_quantize_per_tensor_affine(x.double(), s[2], z[0], 0, 5)",
        "torch.fake_quantize_per_tensor_affine(x / (x > 0), 0.1, 2, -8, 7)",
        "torch.fake_quantize_per_channel_affine(x, s, z, 1, 0, 15)",
    ],
)
def test_fake_quantizing(case):
    def program(torch):
        names = scope(torch)
        x = names["x"].requires_grad_()
        (y := eval(case, names)).backward(x.detach().to(y.dtype))
        return y, x.grad

    agree(program, 1e-6, 1e-7)


@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize("per_row", [False, True])
def test_the_observer_follows_the_range(per_row, is_symmetric):
    def program(torch):
        x, found, count = scope(torch)["x"].requires_grad_(), [], 0 if per_row else 1
        state = [torch.full((count,), value) for value in (np.inf, -np.inf, 1.0)]
        state.append(torch.zeros(count, dtype=torch.int32))
        for step, flags in enumerate([(1, 1), (1, 0), (1, 1), (0, 1)], 1):
            on = torch.tensor(flags)[:, None]
            options = 0.3, -128, 127, 0, per_row, is_symmetric
            y = torch.fused_moving_avg_obs_fake_quant(x * step, *on, *state, *options)
            found += [y, *torch.autograd.grad(y.sum(), x), *(part.clone() for part in state)]
        return found

    agree(program, 1e-5, 1e-6)


@pytest.mark.parametrize(
    "case",
    [
        "torch.quantize_per_tensor(x, 0.1, 300, quint8)",
        "torch.quantize_per_tensor(x.double(), 0.1, 0, quint8)",
        "torch.quantize_per_channel(x, s, z, 0, quint8)",
        "torch.fake_quantize_per_tensor_affine(x, 0.1, 9, 0, 5)",
        "torch.q_per_channel_axis(q)",
        "torch.int_repr(x)",
        "torch.exp(q)",
    ],
)
def test_errors(case):
    for torch in real, ours:
        with pytest.raises(RuntimeError):
            eval(case, scope(torch))
