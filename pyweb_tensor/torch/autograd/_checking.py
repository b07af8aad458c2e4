"""Checking gradients against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor._src.tensor.differentiation import gradients_by
from pyweb_tensor.torch._conversions import tensor
from pyweb_tensor.torch._tensors import Tensor


class GradcheckError(RuntimeError):
    """A gradient differs from the finite differences."""


def _tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, (tuple, list)) else (given,)


def _tracked(items: Any) -> list[Tensor]:
    return [x for x in _tuple(items) if isinstance(x, Tensor) and x.requires_grad]


def _reals(tensors: list[Any]) -> Array:
    """All their real and imaginary parts, in one vector."""
    wide = [np.array(x.tolist(), complex if x.is_complex() else float) for x in tensors]
    return np.concatenate([np.empty(0), *(x.reshape(-1).view(float) for x in wide)])


def _units(like: Tensor) -> list[Tensor]:
    """A tensor for each of those numbers, in which that is 1 and the others are 0."""
    rows = np.eye(_reals([like]).size).view(complex if like.is_complex() else float)
    return [tensor(row.reshape(like.shape), dtype=like.dtype, device=like.device) for row in rows]


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    **other_checks: Any,
) -> bool:
    """Whether the gradients of `func` by the `inputs`, which should be float64, are right."""
    args, sources = _tuple(inputs), _tracked(inputs)
    if not sources:
        raise ValueError("gradcheck: no input requires a gradient")

    def results() -> list[Any]:
        return [y for y in _tuple(func(*args)) if isinstance(y, Tensor) and y.dtype.kind in "fc"]

    def moved(x: Tensor, step: Tensor) -> Array:
        before = x.detach().clone()
        x.detach().add_(step)
        try:
            return _reals(results())
        finally:
            x.detach().copy_(before)

    with tracking(True):
        outputs, rows = results(), []
        for y in outputs:
            for unit in _units(y):
                found = (
                    gradients_by([y], sources, [unit], True, False)
                    if y.requires_grad
                    else [None] * len(sources)
                )
                rows.append(
                    _reals(
                        [
                            x.detach() * 0 if g is None else g
                            for g, x in zip(found, sources, strict=True)
                        ]
                    )
                )
        columns = [
            moved(x, eps * unit) - moved(x, -eps * unit) for x in sources for unit in _units(x)
        ]
    numeric = np.array(columns).T / (2 * eps)
    analytic = np.array(rows).reshape(numeric.shape)
    if any(y.requires_grad for y in outputs):  # The others are marked as having no gradient.
        counts = np.repeat([y.requires_grad for y in outputs], [_reals([y]).size for y in outputs])
        numeric, analytic = numeric[counts], analytic[counts]
    if np.allclose(analytic, numeric, rtol, atol):
        return True
    if raise_exception:
        raise GradcheckError(f"Jacobian mismatch:\nnumerical:\n{numeric}\nanalytical:\n{analytic}")
    return False


def gradgradcheck(
    func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any
) -> bool:
    """`gradcheck` of the gradient of `func`."""
    args, rng = _tuple(inputs), np.random.default_rng(0)
    if grad_outputs is None:
        grad_outputs = [
            tensor(rng.uniform(-1, 1, y.shape), dtype=y.dtype, requires_grad=True)
            for y in _tracked(func(*args))
        ]

    def gradient(*given: Any) -> Any:
        own, seeds = given[: len(args)], given[len(args) :]
        return gradients_by(_tracked(func(*own)), _tracked(own), seeds, True, True)

    return gradcheck(gradient, (*args, *_tuple(grad_outputs)), **options)
