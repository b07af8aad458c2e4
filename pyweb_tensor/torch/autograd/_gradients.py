"""Gradients of tensors, as PyTorch asks for them."""

from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.tensor import differentiation
from pyweb_tensor.torch._tensors import Tensor


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, pw.Tensor) else list(given)


def _seeds(outputs: list[Any], given: Any) -> list[Any]:
    return [None] * len(outputs) if given is None else _listed(given)


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
) -> None:
    """Add the gradients of some tensors to the `grad` of each leaf, or of each of `inputs`."""
    outputs = _listed(tensors)
    inputs = None if inputs is None else _listed(inputs)
    seeds = _seeds(outputs, grad_tensors)
    differentiation.backward(outputs, seeds, retain_graph, create_graph, inputs)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs by each input. No `grad` changes."""
    outputs, inputs = _listed(outputs), _listed(inputs)
    seeds = _seeds(outputs, grad_outputs)

    def gradients(seeds: list[Any], retain: bool | None = True) -> list[Any]:
        return differentiation.gradients_by(outputs, inputs, seeds, retain, create_graph)

    found = pw.vmap(gradients)(seeds) if is_grads_batched else gradients(seeds, retain_graph)
    if materialize_grads:
        found = [
            x.new_zeros(x.shape) if g is None else g for g, x in zip(found, inputs, strict=True)
        ]
    if not allow_unused and any(g is None for g in found):
        raise pw.GradientError("grad: the outputs do not use an input; pass allow_unused=True")
    return tuple(found)


class _AnyTensor(type):
    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, Tensor)

    def __call__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Any:
        return Tensor._make_subclass(Tensor, data, requires_grad)


class Variable(metaclass=_AnyTensor):
    """The old way to make a leaf that shares a tensor's elements. Every tensor is one."""
