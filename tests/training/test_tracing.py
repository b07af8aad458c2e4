"""A function as a value: tracing it, applying its graph, and the derivatives of that."""

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.transforms.tracers import signature_of
from pyweb_tensor._src.transforms.tracing import trace_nodes
from pyweb_tensor._src.transforms.trees import flatten

A = np.arange(6, dtype=np.float32).reshape(2, 3) / 4
B = A[::-1] - 0.7


def trace(name, function, *args):
    nodes, given = flatten(name, args)
    trees = []

    def on_nodes(tracers):
        outputs, tree = flatten(name, function(*given.build(tracers)))
        trees.append(tree)
        return outputs

    return trace_nodes(name, on_nodes, [*map(signature_of, nodes)]), trees[0]


def through_graph(function, example):
    traced, tree = trace("transform", function, example)
    return lambda x: tree.build(traced.apply([node_of(x)]))


def test_a_graph_gives_the_functions_values_for_other_inputs():
    def function(x):
        y = x.copy()
        y[0, 1:] += x[1, :2]
        return {"sum": y.T @ x, "rest": (y[pw.argsort(x[:, 0])], None)}

    before = counters.dispatches
    applied = through_graph(function, pw.tensor(A))
    assert counters.dispatches == before
    found, expected = applied(pw.tensor(B)), function(pw.tensor(B))
    np.testing.assert_allclose(found["sum"].numpy(), expected["sum"].numpy(), 1e-6)
    np.testing.assert_array_equal(found["rest"][0].numpy(), expected["rest"][0].numpy())
    assert found["rest"][1] is None


def test_graphs_are_equal_whatever_they_close_over():
    def graph_of(w, scale, op=pw.sin):
        return trace("transform", lambda x: op(x * w) * scale + pw.random.rand(), A)[0].graph

    first = graph_of(pw.tensor(A), 2.0)
    assert {first: 1}[graph_of(pw.tensor(B), 3.0)]
    assert first != graph_of(pw.tensor(A), 2.0, pw.cos)


@pytest.mark.parametrize("wrap", [lambda f: f, pw.jit], ids=["plain", "jit"])
def test_gradients_reach_inputs_and_parameters_as_in_the_plain_function(wrap):
    model = nn.Sequential(nn.Linear(3, 3), nn.LayerNorm(3))

    def function(x):
        y = model(x) * x.detach()
        return y.sin().sum() + pw.linalg.det(y[:, :2]) + pw.grad(lambda z: (z**3).sum())(y).sum()

    def gradients(is_traced):
        model.zero_grad()
        x = pw.tensor(B, requires_grad=True)
        (through_graph(function, x) if is_traced else function)(x).backward()
        return [x.grad, *(p.grad for p in model.parameters())]

    expected = [g.numpy() for g in gradients(False)]
    for found, wanted in zip(wrap(gradients)(True), expected, strict=True):
        np.testing.assert_allclose(found.numpy(), wanted, 1e-4, 1e-5)


def test_tangents_and_second_derivatives():
    x = pw.tensor(A, requires_grad=True)
    traced, tree = trace("transform", lambda x: x.sin() * x, x)
    seeds = [node_of(pw.tensor(B))] + [None] * len(traced.captured)
    found = tree.build(traced.push_forward([node_of(x)], seeds))
    np.testing.assert_allclose(found.numpy(), B * (np.cos(A) * A + np.sin(A)), 1e-5, 1e-6)
    second = pw.grad(pw.grad(lambda x: through_graph(lambda y: y**3, x)(x)))(2.0)
    assert second.item() == pytest.approx(12)


def test_reading_a_tracer_names_the_transform():
    outside, leaked = pw.tensor(A) + 1, []

    def function(x):
        leaked.append(x * outside.sum().item())
        return x if x.sum() > 0 else -x

    with pytest.raises(pw.JitError, match=r"transform: .* no values .* pw\.where"):
        trace("transform", function, A)
    with pytest.raises(pw.JitError, match="no values"):
        leaked[0].numpy()
    np.testing.assert_array_equal(outside.numpy(), A + 1)


def test_writing_outside_is_refused_and_loses_nothing():
    outside, w = pw.tensor(A), pw.tensor(A, requires_grad=True)
    squared = w * w

    def writes(x):
        outside[0] = x[0]

    with pytest.raises(pw.JitError, match="transform: the function writes to a tensor"):
        trace("transform", writes, B)
    with pytest.raises(pw.JitError, match="sets the grad"):
        trace("transform", lambda x: (x * squared).sum().backward(), B)
    np.testing.assert_array_equal(outside.numpy(), A)
    squared.sum().backward()
    np.testing.assert_array_equal(w.grad.numpy(), 2 * A)
