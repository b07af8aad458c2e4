"""For each constraint, a transform from unconstrained numbers onto it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pyweb_tensor.torch.distributions import constraints, transforms


class ConstraintRegistry:
    """Call it with a constraint to get a transform."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Any]] = {}

    def register(self, constraint: Any, factory: Any = None) -> Any:
        """Say what makes the transform for a kind of constraint. It also serves as a decorator."""
        if factory is None:
            return partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"register: expected a constraint or its class, got {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Any) -> Any:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"there is no transform onto {constraint!r}")
        return self._registry[type(constraint)](constraint)


def _then_affine(first: transforms.Transform, loc: Any, scale: Any) -> Any:
    return transforms.ComposeTransform([first, transforms.AffineTransform(loc, scale)])


def _above(bounds: Any) -> Any:
    return _then_affine(transforms.ExpTransform(), bounds.lower_bound, 1)


def _between(bounds: Any) -> Any:
    if bounds is constraints.unit_interval:
        return transforms.SigmoidTransform()
    width = bounds.upper_bound - bounds.lower_bound
    return _then_affine(transforms.SigmoidTransform(), bounds.lower_bound, width)


def _registry(own: dict[Any, Any]) -> ConstraintRegistry:
    onto = ConstraintRegistry()
    shared = {
        constraints.real: lambda _: transforms.identity_transform,
        constraints.greater_than: _above,
        constraints.greater_than_eq: _above,
        constraints.less_than: lambda c: _then_affine(transforms.ExpTransform(), c.upper_bound, -1),
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.corr_cholesky: lambda _: transforms.CorrCholeskyTransform(),
        constraints.independent: lambda c: transforms.IndependentTransform(
            onto(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda c: transforms.CatTransform([*map(onto, c.cseq)], c.dim, c.lengths),
        constraints.stack: lambda c: transforms.StackTransform([*map(onto, c.cseq)], c.dim),
    }
    for constraint, factory in (shared | own).items():
        onto.register(constraint, factory)
    return onto


biject_to = _registry({constraints.simplex: lambda _: transforms.StickBreakingTransform()})
transform_to = _registry(
    {
        constraints.simplex: lambda _: transforms.SoftmaxTransform(),
        constraints.lower_cholesky: lambda _: transforms.LowerCholeskyTransform(),
        constraints.positive_definite: lambda _: transforms.PositiveDefiniteTransform(),
        constraints.positive_semidefinite: lambda _: transforms.PositiveDefiniteTransform(),
    }
)
