"""`torch.fx`, against PyTorch's."""

import copy
import math
import operator

import pytest
from support.pytorch import agree, ours, same


def network(torch):
    nn, F = torch.nn, torch.nn.functional

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU())
            self.gain = nn.Parameter(torch.randn(8))
            self.register_buffer("shift", torch.randn(8))

        def forward(self, input, power=2):
            x = self.body(input)
            count, channels, _, _ = x.shape
            x = F.gelu(x.view(count, -1) * self.gain + self.shift) / math.sqrt(channels)
            x = torch.cat([torch.ones(3, 1), -x[:, 1:]], dim=1)
            return {"y": (1 - x**power).sum(), "z": (torch.max(x, 1)[0], power)}

    return Net()


def kinds(graph):
    return [(node.op, node.name, len(node.users)) for node in graph.nodes]


@same
def test_a_trace_has_the_same_nodes_results_and_gradients(torch, nn):
    model, x = network(torch), torch.randn(3, 1, 4, 4)
    traced = torch.fx.symbolic_trace(model)
    result = traced(x)
    result["y"].backward()
    again = torch.fx.Interpreter(copy.deepcopy(traced)).run(x, 3)
    return kinds(traced.graph), result, again, model.gain.grad, sorted(traced.state_dict())


@same
def test_the_code_reads_the_same(torch, nn):
    def function(x, y):
        return torch.add(x.float() @ y.T, x[0], alpha=2).softmax(dim=-1), torch.neg(x)

    layers = nn.Sequential(nn.ReLU(), nn.Sequential(nn.Tanh()))
    return [torch.fx.symbolic_trace(each).code for each in (function, layers)]


@same
def test_a_graph_is_edited_in_a_loop(torch, nn):
    traced = torch.fx.symbolic_trace(lambda x: torch.nn.functional.relu(x + 1) + x)
    graph = traced.graph
    for node in graph.nodes:
        if node.target is torch.nn.functional.relu:
            with graph.inserting_before(node):
                node.replace_all_uses_with(nn.LeakyReLU(0.5)(torch.fx.Proxy(node.args[0])).node)
            graph.erase_node(node)
        elif node.target is operator.add:
            node.target = operator.mul
    graph.lint()
    traced.recompile()
    return kinds(graph), traced(torch.randn(5))


@same
def test_a_pattern_is_replaced_where_nothing_else_needs_its_parts(torch, nn):
    def function(x, y):
        kept = torch.neg(y)
        return torch.neg(torch.neg(x).sum(0)).sum(0) + kept.sum(0) * kept + torch.neg(x).sum(1)

    traced = torch.fx.symbolic_trace(function)
    found = torch.fx.replace_pattern(traced, lambda a: torch.neg(a).sum(0), lambda a: a.mean(0))
    return len(found), traced(torch.randn(2, 2), torch.randn(2, 2))


@ours.fx.wrap
def halved_if_long(x):
    return x / 2 if len(x) > 2 else x


def test_a_wrapped_function_branches_at_each_call():
    traced = ours.fx.symbolic_trace(lambda x: halved_if_long(x))
    assert [traced(ours.ones(n)).sum().item() for n in (2, 3)] == [2, 1.5]


def test_the_code_keeps_a_wrapped_function_whole_in_another_trace():
    traced = ours.fx.symbolic_trace(lambda x: halved_if_long(halved_if_long(x)))
    line = f'torch.fx._symbolic_trace.wrap("{__name__}_halved_if_long")'
    assert traced.code.startswith(f"\n{line}\n\ndef forward")
    again = ours.fx.symbolic_trace(traced)
    assert [again(ours.ones(n)).sum().item() for n in (2, 3)] == [2, 0.75]


@pytest.mark.parametrize("function", [lambda x: x if x.sum() > 0 else -x, lambda x: [*x]])
def test_python_that_needs_values_raises_and_leaves_nothing_patched(function):
    before = ours.nn.functional.relu, math.sqrt, ours.nn.Module.__call__
    with pytest.raises(ours.fx.proxy.TraceError, match=r"fx\.wrap"):
        ours.fx.symbolic_trace(function)
    after = ours.nn.functional.relu, math.sqrt, ours.nn.Module.__call__
    assert all(map(operator.is_, before, after))


def test_a_fixed_argument_is_checked():
    traced = ours.fx.symbolic_trace(lambda x, flips: -x if flips else x, {"flips": True})
    assert traced(3, True) == -3
    with pytest.raises(AssertionError, match="traced for True"):
        traced(3, False)


def test_a_negative_base_keeps_its_sign_inside_the_power():
    assert ours.fx.symbolic_trace(lambda x: (-2) ** x)(2) == 4


def test_odd_names_stay_text():
    model = ours.nn.Sequential()
    model.add_module('a") + (b\n', ours.nn.ReLU())
    assert ours.fx.symbolic_trace(model)(ours.tensor([-1.0, 2.0])).tolist() == [0, 2]


def test_any_class_can_take_over_an_op():
    class Spy:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__, len(args), kwargs or {}

    agree(lambda torch: [torch.sum(Spy(), dim=1), torch.mul(torch.ones(2), Spy())])
    agree(lambda torch: torch.stack([torch.ones(2), Spy()]))
