"""Gradients, as PyTorch asks for them."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, overload

import pyweb_tensor as pw
from pyweb_tensor._src.graph.modes import GradientMode, modes, tracking
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.tensor import differentiation
from pyweb_tensor.torch._names import missing

__all__ = [
    "Function",
    "backward",
    "enable_grad",
    "grad",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
]

F = TypeVar("F", bound=Callable[..., Any])


class set_grad_enabled(GradientMode):
    """Switch tracking at once. As a `with` block or a decorator, only inside that."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        self._before: bool | None = modes.tracks_gradients
        modes.tracks_gradients = bool(mode)

    def __enter__(self) -> None:
        self._switch_back()
        super().__enter__()

    def __call__(self, function: F) -> F:
        self._switch_back()
        return super().__call__(function)

    def _switch_back(self) -> None:
        if self._before is not None:
            modes.tracks_gradients, self._before = self._before, None


@overload
def no_grad() -> GradientMode: ...
@overload
def no_grad(function: F) -> F: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """A `with` block or a decorator, with or without brackets, in which ops are not tracked."""
    return GradientMode(False) if function is None else GradientMode(False)(function)


@overload
def enable_grad() -> GradientMode: ...
@overload
def enable_grad(function: F) -> F: ...
def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """The opposite of `no_grad`."""
    return GradientMode(True) if function is None else GradientMode(True)(function)


@overload
def inference_mode(mode: bool = True) -> GradientMode: ...
@overload
def inference_mode(mode: F) -> F: ...
def inference_mode(mode: Any = True) -> Any:
    """The same as `no_grad`, unless `mode` is false."""
    return no_grad(mode) if callable(mode) else GradientMode(not mode)


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, pw.Tensor) else list(given)


def _seeds(outputs: list[Any], given: Any) -> list[Any]:
    return [None] * len(outputs) if given is None else _listed(given)


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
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
    *,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs by each input. No `grad` changes."""
    outputs = _listed(outputs)
    seeds = _seeds(outputs, grad_outputs)
    found = differentiation.gradients_by(
        outputs, _listed(inputs), seeds, retain_graph, create_graph
    )
    if not allow_unused and any(g is None for g in found):
        raise pw.GradientError("grad: the outputs do not use an input; pass allow_unused=True")
    return tuple(found)


class Context:
    """What a `Function`'s `forward` leaves for its `backward`. It takes any attribute."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(getattr(x, "requires_grad", False) for x in args)
        self.saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors, for `saved_tensors`."""
        self.saved_tensors = tensors


class Function:
    """An op with its own gradient: define static `forward` and `backward`, and call `apply`."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """The result of `forward`."""
        context = Context(args)
        saved: list[Any] = []  # A position among the arguments and results, or else the tensor.

        @wraps(cls.forward)
        def forward(*args: Any) -> Any:
            with tracking(False):
                if setup := getattr(cls, "setup_context", None):
                    setup(context, args, result := cls.forward(*args))
                else:
                    result = cls.forward(context, *args)
            places = {id(x): at for at, x in enumerate((*leaves(result), *args))}
            saved.extend(places.get(id(x), x) for x in context.saved_tensors)
            context.saved_tensors = ()
            return result

        def backward(g: Any, result: Any, *args: Any) -> list[Any]:
            tracked = (*leaves(result), *args)  # So that higher orders flow through them.
            context.saved_tensors = tuple(tracked[x] if type(x) is int else x for x in saved)
            found = leaves(cls.backward(context, *leaves(g)))
            if len(found) < len(args):
                raise pw.GradientError(
                    f"{cls.__name__}.backward gave {len(found)} gradients for {len(args)} arguments"
                )
            return [g for g, x in zip(found, args, strict=False) if isinstance(x, pw.Tensor)]

        return pw.custom_gradient(backward)(forward)(*args)


__getattr__ = partial(missing, "torch.autograd")
