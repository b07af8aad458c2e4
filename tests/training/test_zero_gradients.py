"""An input that an op turns out not to need has a gradient of zeros, as in PyTorch."""

import pytest
import torch

import pyweb_tensor as pw
import pyweb_tensor.torch as ours
from pyweb_tensor._src.autograd.backward import reachable
from pyweb_tensor._src.tensor.handle import node_of


def assigned(w, v, key):
    y = w * 1
    y[key] = v[key]
    return y


CASES = {
    "overwritten": lambda t, w, v: assigned(w, v, ...),
    "overwritten by constants": lambda t, w, v: assigned(w, v.detach(), slice(None)),
    "empty slice written": lambda t, w, v: assigned(w, v, slice(0, 0)),
    "empty mask written": lambda t, w, v: assigned(w, v, w > 9),
    "empty mask": lambda t, w, v: (w[w > 9].exp() ** 2).sum() + v[:0].prod(),
    "empty part": lambda t, w, v: t.cat([w[:0], v]),
    "empty parts": lambda t, w, v: t.cat([w[:0], v[:0]]),
    "empty batch": lambda t, w, v: t.nn.functional.linear(t.zeros(0, 2), w, v[0]).softmax(1),
    "no images": lambda t, w, v: t.nn.functional.conv2d(t.zeros(0, 1, 2, 2), w[None, None]),
    "empty product": lambda t, w, v: w[:, :0] @ v[:0] + t.einsum("ij,jk->ik", w[:, :0], v[:0]),
    "only padding": lambda t, w, v: t.nn.functional.pad(w[:, :0], (1, 1)),
}


@pytest.mark.parametrize("wrap", [lambda f: f, pw.checkpoint], ids=["plain", "checkpoint"])
@pytest.mark.parametrize("name", CASES)
def test_gradients_are_pytorchs(name, wrap):
    found = []
    for t, function in ((torch, CASES[name]), (ours, wrap(CASES[name]))):
        inputs = [t.ones(2, 2, requires_grad=True) for _ in range(2)]
        function(t, *inputs).sum().backward()
        found.append([None if x.grad is None else x.grad.tolist() for x in inputs])
    assert found[1] == found[0]


def test_overwriting_after_each_backward_pass_leaves_no_history():
    w, y, lengths = pw.ones((4, 4)).requires_grad_(), pw.zeros((4, 4)), []
    for _ in range(4):
        y[...] = (w @ w).sin()
        y.sum().backward()
        lengths.append(len([*reachable([node_of(y).tape])]))
    assert lengths[1] == lengths[3]
