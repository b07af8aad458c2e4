"""Clipping gradients, on the device."""

import math
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

from pyweb_tensor._src.api.creation import zeros
from pyweb_tensor._src.graph.dtypes import promote_all, real_dtype, working
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.functions.reductions import max_, sum_
from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor._src.graph.node import Composite, Node, apply, binary, cast, strong
from pyweb_tensor._src.graph.primitives.elementwise import ADD, MAXIMUM, MULTIPLY
from pyweb_tensor._src.tensor.dialects import in_dialect_of
from pyweb_tensor._src.tensor.handle import layout_of, node_of, write
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, wrap

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`, and return what it was.

    Nothing is read unless `error_if_nonfinite` is set.
    """
    grads = grads_of(parameters)
    total = total_norm(grads, norm_type, error_if_nonfinite)
    scale_down(grads, max_norm, total)
    return total


def total_norm(tensors: list[Tensor], norm_type: float | str, error_if_nonfinite: bool) -> Tensor:
    if not (order := float(norm_type)) > 0:
        raise ValueError(f"clip_grad_norm_: norm_type has to be above 0, got {norm_type}")
    if not tensors:
        return zeros(())
    with tracking(False):
        nodes = [*map(node_of, tensors)]
        dtype = promote_all(*{real_dtype(working(x.dtype)) for x in nodes})
        total = wrap(strong(apply(TOTAL_POWER, nodes, (), dtype, order)))
        if order not in (1, math.inf):
            total = total.sqrt() if order == 2 else total ** (1 / order)
    if error_if_nonfinite and not math.isfinite(total):
        raise RuntimeError(f"clip_grad_norm_: the norm of the gradients is non-finite: {total}")
    return in_dialect_of(total, *tensors)


def scale_down(grads: list[Tensor], max_norm: float, total: Tensor) -> None:
    with tracking(False):
        scale = node_of(Tensor.clip(max_norm / (as_tensor(total) + 1e-6), None, 1.0))
        for grad in grads:
            write(grad, layout_of(grad), binary(MULTIPLY, node_of(grad), scale))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of the gradients to [-clip_value, clip_value]."""
    with tracking(False):
        for grad in grads_of(parameters):
            grad[...] = Tensor.clip(grad, -clip_value, clip_value)


def grads_of(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    params = [parameters] if isinstance(parameters, Tensor) else parameters
    return [g for param in params if (g := param.grad) is not None and 0 not in layout_of(g).shape]


def _total_power(*arguments: Any) -> Node:
    """The sum of the magnitudes of all elements, each to a power; or the largest magnitude."""
    *nodes, order = arguments
    parts = []
    for x in nodes:
        size = abs(cast(x, working(x.dtype)))
        if order == math.inf:
            parts.append(max_(size, None, False))
        else:
            parts.append(sum_(power(size, order), None, False))
    return reduce(partial(binary, MAXIMUM if order == math.inf else ADD), parts)


TOTAL_POWER = Composite("total norm", _total_power)
