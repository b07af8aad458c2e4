"""A sample of `pyweb_tensor.torch` for every device and host. It needs no real PyTorch."""

import io

import numpy as np
import pytest

import pyweb_tensor.torch as torch

nn = torch.nn


def assert_close(found, expected):
    np.testing.assert_allclose(found.tolist(), expected, rtol=1e-3, atol=1e-4)


def test_a_seed_gives_pytorchs_numbers():
    torch.manual_seed(0)
    assert_close(torch.randn(3), [1.5410, -0.2934, -2.1788])
    torch.manual_seed(0)
    assert_close(torch.rand(3), [0.4963, 0.7682, 0.0885])
    torch.manual_seed(0)
    assert torch.randint(0, 10, (4,)).tolist() == [4, 9, 3, 0]
    torch.manual_seed(0)
    assert torch.randperm(5).tolist() == [4, 0, 1, 3, 2]


def test_indices_have_64_bits_and_print_as_in_pytorch():
    x = torch.tensor([[1.0, 5, 2], [7, 3, 4]])
    order = x.argsort(dim=1, descending=True)
    assert order.dtype is torch.tensor([1]).dtype is torch.int64
    assert repr(order) == "tensor([[1, 2, 0],\n        [0, 2, 1]])"
    assert repr(x.gather(1, order[:, :1]).flatten() / 2) == "tensor([2.5000, 3.5000])"
    assert (torch.arange(2) + 2**40).tolist() == [2**40, 2**40 + 1]


def test_an_array_shares_its_elements():
    array = np.zeros(2, np.float32)
    x = torch.from_numpy(array)
    array[0] = 1
    x += 1
    assert x.tolist() == array.tolist() == [2, 1]


def test_a_checkpoint_comes_back():
    state = {"weights": torch.arange(6.0).view(2, 3).T, "steps": torch.tensor(2**40), "epoch": 3}
    torch.save(state, file := io.BytesIO())
    file.seek(0)
    assert repr(torch.load(file)) == repr(state)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_training_follows_pytorch(is_compiled):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8, 3))
    data = torch.utils.data.TensorDataset(torch.randn(6, 1, 4, 4), torch.randint(3, (6,)))
    optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.1), []
    forward = torch.compile(model) if is_compiled else model
    for images, labels in torch.utils.data.DataLoader(data, batch_size=2, shuffle=True):
        optimizer.zero_grad()
        losses.append(nn.functional.cross_entropy(forward(images), labels))
        losses[-1].backward()
        optimizer.step()
    assert_close(torch.stack(losses), [1.0529, 1.4485, 1.4001])  # From PyTorch 2.13.


def test_numpys_default_integers_serve_as_indices():
    """They have 32 bits in Pyodide."""
    x, labels = torch.zeros(2, 2), torch.from_numpy(np.array([1, 0], np.int32))
    marked = x.scatter(1, labels[:, None], 1.0)
    assert marked.tolist() == nn.functional.one_hot(labels).tolist() == [[0, 1], [1, 0]]
    assert marked.gather(1, labels[:, None]).tolist() == [[1], [1]]
    assert_close(nn.functional.cross_entropy(x, labels), np.log(2))
