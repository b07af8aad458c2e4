"""What library code relies on in graph nodes."""

import pyweb_tensor as pw
from pyweb_tensor._src.graph.node import Composite, broadcasting
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import wrap


def test_a_node_has_operators_but_stays_itself():
    x, y = (node_of(pw.tensor([0, 3], device="cpu")) for _ in range(2))
    assert wrap(0.5 - x).tolist() == [0.5, -2.5]
    assert wrap(x.equals(y) & (x > 0)).tolist() == [False, True]
    assert x != y
    assert len({x, y, x}) == 2
    assert x < 0


def test_an_op_gets_no_gradient_from_its_name():
    namesake = Composite("sum", lambda x, _: x * x)

    def total(x):
        return wrap(broadcasting(namesake, [node_of(x)], x.dtype)).sum()

    assert pw.grad(total)(pw.tensor([1.0, 3.0], device="cpu")).tolist() == [2, 6]
