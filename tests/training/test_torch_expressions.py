"""Expressions that are evaluated both in PyTorch and in `pyweb_tensor.torch`."""

import copy
import pickle

import numpy as np
import pytest
import torch as real

import pyweb_tensor.torch as ours

# Semicolons divide expressions. To compile less, a GPU takes one from every third line.
VALUES = """
x.size(); x.size(-1); x.dim(); x.numel(); x.shape[1:].numel(); str(x.shape[1:]); len({x, x, m})
x.view(4, -1); x.view((-1,)); x.view_as(x.flatten()); x.reshape(2, -1); x.ravel(); m.T.ravel()
s.transpose(0, 1); x.permute(2, 0, 1); torch.permute(x, (1, 0, 2)); m.t(); m.T; x.mT
x.flatten(1); x.flatten(0, 1); torch.flatten(x, start_dim=1); x.unflatten(2, (2, -1)); z.flatten()
x[:1].squeeze(1); x[:1].squeeze(); x[:1, :1].squeeze((0, 2)); x.unsqueeze(-1); x.movedim(0, 2)
v[:, None].expand(2, -1, 3); v.expand_as(m); m.T.is_contiguous(); m.T.contiguous().view(-1)
m.repeat(2, 1, 2); v.repeat(2); m.repeat_interleave(2, dim=1); m.tile((2,)); m.roll(1, 0)
x[:0].chunk(3); reversed(m); (x > 0).byte().any(); (x > 0).byte().all(1)
x.split(3, dim=2); x.split([1, 2], 1); x.chunk(3, -1); x.unbind(1); x.narrow(2, -3, 2)
torch.flip(x, [0, 2]); s.diag(); v.diag(1); x.diagonal(dim1=1, dim2=2); s.trace(); m.triu(1)
m.gather(1, i); m.gather(0, i[:, :1] % 3); m.index_select(1, i[0]); m.take(i); m[i[0] % 3]
m.scatter(1, i, m * 2); m.scatter(1, i, 5.0); m.scatter_add(1, i // 2, m); torch.tril(m)
m.masked_fill(m > 0, float("-inf")); i.masked_fill(i > 1, 7); m.masked_fill(v > 0, z); m[m > 0]
x[0, :, i[0]]; x[0, :, [1, 2]]; x[0, :, v > 0]; x[i[0, 1], ..., i[0]]; x[i[0], :, 0]
x[1, None, i[0]]
x[None, i[0], :, i[0]]; x[None][0, :, m > 0]; (x.__setitem__((0, slice(2), i[0]), m[:2, :2]), x)
i.nonzero(); i.nonzero(as_tuple=True); torch.where(i > 1); torch.where(m > 0, 1, 0)
torch.where(m > 0, m, 0.0); m.where(m > 0, v); torch.where(m > 0, 1.0, -1.0)
x.sum(1, True); x.sum(); x.sum(dim=(0, 2)); x.sum(axis=1, keepdims=True); (m > 0).sum(); i.prod()
x.mean(dim=[0, 1], keepdim=True); i.int().sum(1); (m > 0).all(1); (m > 0).any(dim=0, keepdim=True)
x.std(1); x.var(); x.std(False); x.var(1, False, True); x.var(dim=0, correction=0); torch.std(x)
x.max(1); x.max(); x.min(dim=-1, keepdim=True); torch.max(m, v); m.max(0).values; x.amax((0, 1))
t.max(1); t.min(1); x.argmax(); x.argmin(1, keepdim=True); torch.argmax(x, dim=2); t.amin(1)
t.sort(dim=1, descending=True, stable=True); m.sort(0); m.argsort(descending=True); t.sort()
x.topk(2); x.topk(1, 0, largest=False); t.topk(1).values; m.median(); m.median(1); t.median(1)[0]
x.cumsum(1); (m > 0).cumsum(0); m.cumprod(dim=1); i.unique(return_counts=True); i[0].bincount()
x.softmax(1); torch.log_softmax(x, dim=0); (100 * x).logsumexp((0, 2)); (m - torch.inf).logsumexp(1)
x.norm(); x.norm(1, dim=1, keepdim=True); torch.norm(x, dim=-1); torch.linalg.norm(m, dim=1)
m.clamp(min=0); m.clamp(-0.5, 0.5); torch.clip(m, max=v); i.clamp(1, 2); m.round(decimals=1)
m.add(v, alpha=2); m.sub(1); m.lerp(v, 0.25); m.addcmul(m, v, value=2); m.addcdiv(m, v); i / 2
(i - 2).div(2, rounding_mode="trunc"); (i - 2).div(2, rounding_mode="floor"); i * 0.5; i + m[:, :2]
m.abs().rsqrt(); m.square(); m.sign(); torch.atan2(m, v); torch.log1p(i); m.reciprocal(); 2**i
m.eq(m); m.gt(0); torch.le(m, v); t.isnan(); torch.equal(m, m); torch.allclose(m, m + 1); ~(m > 0)
m.mm(m.T); torch.bmm(x, x.mT); m.mv(v); v.dot(v); torch.outer(v, v); torch.einsum("ij,kj", m, m)
torch.cat([m, m], 1); torch.cat((torch.tensor([]), m)); torch.stack([v, v], dim=-1)
torch.cat([i, m], 1)
torch.linalg.solve(s, m[:, 0]); torch.linalg.inv(s); torch.linalg.det(s); torch.linalg.svdvals(m)
m.long(); i.float(); m.to(torch.float16); i.type(torch.FloatTensor); i.type_as(m); m.bool(); m.cpu()
m.to("cpu", torch.int32); i.to(m); m.to(m.device); m.clone(); m.new_zeros(2, 3); i.new_ones((2,))
torch.tensor([1, 2]); torch.tensor(1.5); torch.tensor([True]); torch.tensor([[1, 2.0]])
torch.tensor([])
torch.tensor(np.int32(3)); torch.from_numpy(np.ones(2)); torch.as_tensor([z, z])
torch.tensor(range(3))
torch.Tensor([1, 2]); torch.Tensor(2, 3).shape; torch.LongTensor([1]); torch.FloatTensor(np.ones(2))
torch.arange(5); torch.arange(1, 2, 0.25); torch.arange(3.0); torch.linspace(0, 1, 5)
torch.eye(2, 3)
torch.zeros(2, 3); torch.ones((2,), dtype=torch.long); torch.full((2,), 3); torch.zeros(size=(1,))
torch.zeros_like(i); torch.full_like(m, 2); torch.ones_like(m, dtype=torch.bool)
torch.meshgrid(v, v, indexing="ij")
torch.randn(2, 3) * 0; torch.rand_like(m) * 0; torch.randint(1, (2,))
torch.randint(3, 4, size=(2,))
torch.randperm(5).sort().values; torch.normal(m, 0.0); torch.normal(2, 0, (3,))
torch.bernoulli(m * 0 + 1)
torch.multinomial(torch.eye(3), 1); torch.multinomial(torch.eye(3)[1], 4, True); F.one_hot(i, 5)
(m.add_(1).mul_(v).clamp_(min=0), m); (m.T[0].zero_(), m); (m[0, 0].fill_(3), m); (m.data.neg_(), m)
(z.__iadd__(1), z); (m.copy_(v), m); (m.masked_fill_(m > 0, 0), m); (m.scatter_(1, i, 1), m)
(m.clone().zero_(), m.flip(0).zero_(), m.diag().zero_(), m.repeat(1, 1).zero_(), m)
(v[v.argmax()].add_(1), v); (m[1, v.argmax()].zero_(), m); (x[..., v.argmin()].T[0].neg_(), x)
(v[np.int64(1)].zero_(), v); (v[np.array(1)].zero_(), v); (v[torch.tensor(1)].zero_(), v)
(x[v.argmin(), :, i[0]].zero_(), x); (x.__setitem__((v.argmin(), ..., [3, 1]), m[:, :2]), x)
(v[v.argmax()], v.neg_()); x[v.argmin(), m > 0]; x[None, :, v.argmin(), None, [1]]; m[True, 1]
v[torch.tensor([1, 0, 1, 0], dtype=torch.uint8)]; m[0, np.uint8([0, 1, 1, 0])]; m[[]]; m[range(2)]
(v[::2].ravel().zero_(), v); (v.expand(1, 4).add_(1), v); (copy.copy(m).zero_(), m); m.tile(2, 1)
torch.nan_to_num(t, 1.0); t.nan_to_num(); t.sign(); i.reciprocal(); z.cumsum(0); z.sort()
torch.pow(2, i.int()); torch.mul(0.1, m.double()) - 0.1 * m.double() == 0; torch.add(0.5, i)
torch.linspace(-3, 3, 5, dtype=torch.long); torch.tensor([np.float64(1)]); torch.tensor([1j])
torch.linalg.qr(s[:2, :2], "r"); torch.linalg.pinv(m, rtol=0.9); torch.linalg.svd(m, False).S
torch.linalg.pinv(torch.tensor([1] * 39 + [3e-6]).diag()); torch.Tensor(np.int64(3)).shape
pickle.loads(pickle.dumps(m.requires_grad_())).requires_grad; copy.copy(m.requires_grad_()).is_leaf
F.interpolate(x, None, 1.1, "linear"); F.interpolate(x[None], None, (1.2, 2.3), "bilinear")
(m.requires_grad_().sum().backward(), nn.utils.clip_grad_norm_(m, 0.1), m.grad)
repr(i); str(z); f"{z:.2f}"; str(v.abs()); str(torch.ones(2).requires_grad_()); str(i.int())
str(v > 0)
copy.deepcopy(i); pickle.loads(pickle.dumps(i)); m.nbytes; z.item(); list(v); m.tolist(); z in m
"""
GRADIENTS = """
x.permute(2, 0, 1).flatten(1)[1:]; v.expand(3, 4); m.repeat(2, 2); x.chunk(2, 2)[1]; m.flip(0)
m[0, 1]
m.gather(1, i // 2); m.scatter(1, i, m[:, 2:]); m.scatter_add(1, i // 2, m[:, 2:])
m.masked_fill(m > 0, 2)
m.round().add(m - m.detach()).max(1).values; m.topk(2)[0]; m.sort(0)[0]; m.median(); x.max()
x.std(1); (m * 0).std(); x.logsumexp(1); x.log_softmax(1); m.norm(); m.clamp(min=0)
m.clone().mul_(2)
torch.cat([m, m * m]); torch.stack([v, v * v]); torch.einsum("ij,j", m, v); m.double().float()
m.tril(); m[v.argmin()]; (m * 1)[1, v.argmax()].mul_(v[0]); (y := m * 1, y[v.argmin()].mul_(v))[0]
"""
LAYERS = """
nn.Linear(4, 2); nn.Identity(); nn.Flatten(); nn.Unflatten(2, (2, 2)); nn.Dropout(0)
nn.Dropout().eval()
nn.Conv1d(3, 2, 2); nn.Conv2d(2, 2, 2); nn.ConvTranspose2d(2, 2, 2); nn.MaxPool2d(2)
nn.AvgPool1d(2)
nn.BatchNorm1d(3); nn.LayerNorm(4); nn.GroupNorm(1, 3); nn.RMSNorm(4); nn.Upsample(scale_factor=2)
nn.Sequential(nn.ReLU(True), nn.Flatten(), nn.Softmax(1)); nn.PReLU(); nn.AdaptiveAvgPool2d(1)
nn.GELU()
nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True), 2)
nn.GRU(4, 2); nn.LSTM(4, 2, 2, batch_first=True, bidirectional=True)
"""


def pytest_generate_tests(metafunc):
    tables = {"value": VALUES, "differentiated": GRADIENTS, "layer": LAYERS}
    for name in tables.keys() & metafunc.fixturenames:
        lines = [line.split("; ") for line in tables[name].strip().splitlines()]
        if metafunc.config.getoption("--device") != "cpu":
            lines = [line[:1] for line in lines[::3]]
        metafunc.parametrize(name, [item for line in lines for item in line])


def scope(torch, requires_grad=False):
    rng = np.random.default_rng(0)
    shapes = {"x": (2, 3, 4), "m": (3, 4), "s": (3, 3), "v": (4,), "z": ()}
    names = {
        name: torch.tensor(rng.normal(size=shape), dtype=torch.float, requires_grad=requires_grad)
        for name, shape in shapes.items()
    }
    names["i"] = torch.tensor([[0, 1], [3, 2], [2, 0]])
    names["t"] = torch.tensor([[1, 3, 3, 1], [2, np.nan, 0, 2]])  # Ties, and a NaN.
    modules = {"np": np, "copy": copy, "pickle": pickle, "nn": torch.nn, "F": torch.nn.functional}
    return names | modules | {"torch": torch}


def assert_same(actual, expected):
    if isinstance(expected, real.Tensor):
        assert isinstance(actual, ours.Tensor)
        assert str(actual.dtype) == str(expected.dtype)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual.numpy(), expected.detach().numpy(), 1e-4, 1e-5)
    elif isinstance(expected, (tuple, list)):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert actual == expected


def test_values(value):
    assert_same(eval(value, scope(ours)), eval(value, scope(real)))


def test_gradients(differentiated):
    def gradients(torch):
        names = scope(torch, requires_grad=True)
        result = eval(differentiated, names)
        weights = torch.arange(1.0, result.numel() + 1).view(result.shape)
        return torch.autograd.grad(result, [names[n] for n in "xmv"], weights, allow_unused=True)

    assert_same(gradients(ours), gradients(real))


def test_layers_have_and_give_this_tensor(layer):
    mine, theirs = eval(layer, scope(ours)), eval(layer, scope(real))
    mine.load_state_dict({key: x.numpy() for key, x in theirs.state_dict().items()})
    assert_same(mine(scope(ours)["x"]), theirs(scope(real)["x"]))
    assert_same(list(mine.state_dict().values()), list(theirs.state_dict().values()))
    assert all(isinstance(p, ours.nn.Parameter) for p in copy.deepcopy(mine).parameters())
    assert all(isinstance(part, ours.nn.Module) for part in mine.modules())
    assert [type(x).__name__ for x in mine.modules()] == [
        type(x).__name__ for x in theirs.modules()
    ]


@pytest.mark.parametrize(
    "mistake",
    """
    m.T.view(-1); m.view(5); x.t(); m.repeat(2); m.size(2); m.split([1, 1]); m.narrow(0, 2, 2)
    m.topk(5); m.gather(1, i[0]); m.gather(1, m); m.gather(1, i + 4).tolist(); m.masked_fill(m, 0)
    x.mm(x); m.dot(v); i.add_(0.5); v.add_(m); m.expand(2, 4); m.requires_grad_().zero_()
    torch.randint(3); torch.multinomial(-v.abs(), 1).tolist(); torch.bernoulli(m + 9).tolist()
    torch.device("abacus"); m.sum(axes=1); m.sum(1, 0, 0)
    """.strip()
    .replace("\n    ", "; ")
    .split("; "),
)
def test_what_pytorch_refuses_raises(mistake):
    for torch in (real, ours):
        with pytest.raises((RuntimeError, ValueError, TypeError, IndexError)):
            eval(mistake, scope(torch))
