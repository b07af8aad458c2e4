"""`torch.compile` against the plain function, and traced indices on PyTorch's tensors."""

import pytest

import pyweb_tensor as pw
from pyweb_tensor import torch
from pyweb_tensor.torch import nn, optim
from pyweb_tensor.torch.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(inplace=True))
        self.drop, self.heads = nn.Dropout(0.3), nn.ModuleList([nn.Linear(8, 3)])

    def forward(self, x):
        x = self.drop(self.features(x).view(x.size(0), -1))
        return F.log_softmax(self.heads[0](x), dim=1)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(5, 4), nn.LSTM(4, 4, batch_first=True)
        self.block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, x):
        words = (x.flatten(1)[:, :3] > 0).long() + torch.arange(3, device=x.device)
        return self.block(self.lstm(self.embed(words))[0]).mean(1)[:, :3]


def trained(kind, make_optimizer, compiled, device):
    torch.manual_seed(0)
    model = kind().to(device)
    optimizer = make_optimizer(model.parameters())
    schedule = optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    forward = torch.compile(model) if compiled == "model" else model

    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        return loss.detach()

    step = torch.compile(step) if compiled == "step" else step
    batches = [(torch.randn(4, 1, 4, 4), torch.randint(3, (4,))) for _ in range(6)]
    losses = [step(x.to(device), y.to(device)).item() for x, y in batches]
    forward.eval()
    losses.append(forward(batches[0][0].to(device)).sum().item())
    return losses, getattr(forward, "_jitted", step)


@pytest.mark.parametrize("compiled", ["model", "step"])
@pytest.mark.parametrize(
    ("kind", "make_optimizer"),
    [(Net, optim.AdamW), (Text, lambda params: optim.SGD(params, 0.1, momentum=0.9))],
    ids=["convolutional", "text"],
)
def test_compiled_training_replays(kind, make_optimizer, compiled):
    found, jitted = trained(kind, make_optimizer, compiled, "cpu")
    assert found == pytest.approx(trained(kind, make_optimizer, None, "cpu")[0], rel=1e-3)
    assert jitted.replays >= 3


DRAWS = [
    "torch.rand(3)",
    "torch.randn_like(x)",
    "torch.randint(100, (3,))",
    "torch.randperm(9)",
    "torch.bernoulli(torch.full((20,), 0.5))",
    "torch.multinomial(x, 2)",
    "torch.empty(3).uniform_()",
    "torch.rand(3, generator=generator)",
    "F.dropout(x.repeat(9))",
]


@pytest.mark.parametrize("draw", DRAWS)
def test_each_replay_draws_anew_from_the_seed(draw):
    generator, found = torch.Generator(), []
    jitted = torch.compile(eval(f"lambda x: {draw}", {**globals(), "generator": generator}))
    for _ in range(2):
        torch.manual_seed(0)
        generator.manual_seed(1)
        found += [jitted(torch.ones(8)).tolist() for _ in range(4)]
    assert len({*map(tuple, found[:4])}) == 4
    assert found[:4] == found[4:]
    assert jitted.replays >= 4


@pytest.mark.parametrize(
    "index",
    ["x[i]", "x[i : i + 2]", "x[i + 1 : i + 3, 0]", "x[..., i : i + 1]", "x.narrow(0, i, 2)"],
)
def test_a_traced_index(index):
    x, f = torch.arange(15.0).reshape(5, 3).requires_grad_(), eval(f"lambda x, i: {index}")
    wanted = torch.stack([f(x, i) for i in range(3)])
    mapped = torch.vmap(lambda i: f(x, i))(torch.arange(3))
    scanned = pw.scan(lambda carry, i: (carry, f(x, i)), 0.0, torch.arange(3))[1]
    grad = torch.autograd.grad(wanted.sum(), x)[0].tolist()
    for found in (mapped, scanned):
        assert type(found) is torch.Tensor
        assert found.tolist() == wanted.tolist()
        assert torch.autograd.grad(found.sum(), x)[0].tolist() == grad


def test_writes_through_a_traced_index():
    def body(i, x):
        x[i : i + 2] += 1
        x[i].mul_(2)
        x[i + 1 : i + 3, 0] = x[i, 1]
        return x

    wanted = torch.zeros(5, 2)
    for i in range(3):
        body(i, wanted)
    assert pw.fori_loop(0, 3, body, torch.zeros(5, 2)).tolist() == wanted.tolist()
