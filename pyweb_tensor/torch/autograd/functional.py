"""Jacobians, Hessians and their products with vectors, of a function of one tensor or several."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor.torch import func as transforms
from pyweb_tensor.torch._names import missing

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Function = Callable[..., Any]


def _on_tree(func: Function, inputs: Any, strict: bool) -> Function:
    """The function, with its arguments in one: a tensor, or a tuple of them."""
    if strict:
        raise NotImplementedError("strict=True: an unused input gets zeros here, and no error")
    return (lambda given: func(*given)) if isinstance(inputs, tuple) else func


def _direction(v: Any, like: Any) -> Any:
    if v is not None:
        return v
    if [x.numel() for x in leaves(like)] != [1]:
        raise GradientError("v can be left out only where it would have a single element")
    return map_leaves(lambda x: x.new_ones(x.shape), like)


def vjp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The result, and `v` times the Jacobian."""
    with tracking(create_graph):
        result, pull_back = transforms.vjp(_on_tree(func, inputs, strict), inputs)
        return result, pull_back(_direction(v, result))[0]


def jvp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The result, and the Jacobian times `v`."""
    with tracking(create_graph):
        v = _direction(v, inputs)
        return transforms.jvp(_on_tree(func, inputs, strict), (inputs,), (v,))


def jacobian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of each result by each input. It is always vectorized."""
    transform = transforms.jacfwd if strategy == "forward-mode" else transforms.jacrev
    with tracking(create_graph):
        return transform(_on_tree(func, inputs, strict))(inputs)


def hessian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a function that gives one number."""
    with tracking(create_graph):
        return transforms.jacrev(transforms.grad(_on_tree(func, inputs, strict)))(inputs)


def vhp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The one number that a function gives, and `v` times its Hessian."""
    both = transforms.grad_and_value(_on_tree(func, inputs, strict))
    with tracking(create_graph):
        _, pull_back, result = transforms.vjp(both, inputs, has_aux=True)
        return result, pull_back(_direction(v, inputs))[0]


hvp = vhp  # A Hessian is symmetric.

__getattr__ = partial(missing, "torch.autograd.functional")
