"""Ops whose gradients are written in Python."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from pyweb_tensor._src.autograd.backward import attach
from pyweb_tensor._src.autograd.tape import link_to, refuse, with_tape_node
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.functions.views import copy, untracked
from pyweb_tensor._src.graph.modes import jit_recording, modes, tracking
from pyweb_tensor._src.graph.node import Node, named
from pyweb_tensor._src.graph.shapes import broadcast_shapes
from pyweb_tensor._src.tensor.handle import layout_of, node_of, write
from pyweb_tensor._src.tensor.tensor import Tensor

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """What a `Function`'s `forward` leaves for its `backward`. It takes any attribute."""

    def __init__(self, args: tuple[Any, ...] = ()) -> None:
        self.needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in args)
        self.saved_tensors: tuple[Any, ...] = ()
        self._for_forward: tuple[Any, ...] = ()
        self._dirty: tuple[Any, ...] = ()
        self._constant: tuple[Any, ...] = ()
        self._makes_zeros = True

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors, for `saved_tensors`."""
        self.saved_tensors = tensors

    def save_for_forward(self, *tensors: Any) -> None:
        """Keep tensors, for `saved_tensors` in `jvp`."""
        self._for_forward = tensors

    def mark_dirty(self, *args: Any) -> None:
        """Name the arguments that `forward` writes to and returns."""
        self._dirty = args

    def mark_non_differentiable(self, *args: Any) -> None:
        """Name the results through which no gradient flows."""
        self._constant = args

    def set_materialize_grads(self, value: bool) -> None:
        """Whether the gradient of an unused result is zeros, or else None."""
        self._makes_zeros = value


def _as_tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, (tuple, list)) else (given,)


class _Call:
    """A `Function`'s call, once `forward` has run. It holds no tensor that is tracked."""

    def __init__(self, function: Any, context: FunctionCtx, args: Any, results: Any) -> None:
        self.function, self.context = function, context
        # For each argument and each result, how to make a tensor of it, or None if it is none.
        self.args, self.results = (
            [x._wrap if isinstance(x, Tensor) else None for x in items] for items in (args, results)
        )
        tensors = [x for x in (*args, *results) if isinstance(x, Tensor)]
        # A saved argument or result is known by its position, so higher orders flow through it.
        places = {id(x): at for at, x in enumerate(tensors)}
        places |= {id(x): at for at, x in enumerate(tensors[: len([*filter(None, self.args)])])
                   if not any(x is y for y in context._dirty)}  # fmt: skip
        self.saved, self.saved_for_forward = (
            [places.get(id(x), x) for x in kept]
            for kept in (context.saved_tensors, context._for_forward)
        )
        context.saved_tensors = context._for_forward = context._dirty = context._constant = ()

    def _run(
        self, method: Any, saved: list[Any], wraps: Any, seeds: Any, likes: Any, nodes: Any
    ) -> Any:
        """Call `backward` or `jvp` with a tensor, or None, for each of `wraps`."""
        every = [*filter(None, (*self.args, *self.results))]
        self.context.saved_tensors = tuple(
            every[x](copy(nodes[x])) if type(x) is int else x for x in saved
        )
        makes_zeros = self.context._makes_zeros
        values = iter(
            [g or (y.zeros() if makes_zeros else None) for g, y in zip(seeds, likes, strict=True)]
        )
        given = [wrap and (g := next(values)) and wrap(copy(g)) for wrap in wraps]
        try:
            return _as_tuple(method(self.context, *given))
        finally:
            self.context.saved_tensors = ()

    def backward(self, grads: list[Any], results: list[Node], inputs: list[Node]) -> list[Any]:
        name = f"{self.function.__name__}.backward"
        found = self._run(
            self.function.backward, self.saved, self.results, grads, results, inputs + results
        )
        if len(found) < len(self.args) or any(g is not None for g in found[len(self.args) :]):
            raise GradientError(
                f"{name} gave {len(found)} gradients for {len(self.args)} arguments"
            )
        nodes = _nodes(found, self.args)
        for g, x in zip(nodes, inputs, strict=True):
            if g and x.tape and broadcast_shapes(name, g.shape, x.shape) != g.shape:
                raise GradientError(f"{name} gave shape {g.shape} for an argument of {x.shape}")
        return nodes

    def jvp(self, tangents: list[Any], results: list[Node], inputs: list[Node]) -> list[Any]:
        found = self._run(
            self.function.jvp, self.saved_for_forward, self.args, tangents, inputs, inputs + results
        )
        return _nodes(found, self.results)


def _nodes(found: tuple[Any, ...], wraps: list[Any]) -> list[Any]:
    return [
        None if g is None else node_of(g) for g, wrap in zip(found, wraps, strict=False) if wrap
    ]


class Function:
    """An op with its own gradient: define static `forward` and `backward`, and call `apply`.

    `forward` takes a context first, unless there is a `setup_context(ctx, inputs, output)`. A
    static `jvp` serves forward mode, which otherwise transposes `backward`.
    """

    forward: Callable[..., Any]
    generate_vmap_rule = False  # `vmap` works either way.

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """From the gradient of each result, that of each argument or None."""
        raise NotImplementedError("this Function defines no backward, so it has no gradient")

    @classmethod
    def apply(cls, *args: Any, **options: Any) -> Any:
        """The result of `forward`."""
        context = FunctionCtx(args)
        inputs = [node_of(x) for x in args if isinstance(x, Tensor)]
        with tracking(False):
            if setup := getattr(cls, "setup_context", None):
                setup(context, args, returned := cls.forward(*args, **options))
            else:
                returned = cls.forward(context, *args, **options)
        if not (modes.tracks_gradients and any(context.needs_input_grad)):
            return returned
        if recording := jit_recording():
            recording.has_custom_gradient = True
        results = [*returned] if isinstance(returned, tuple) else [returned]
        dirty, constant = ({*map(id, marked)} for marked in (context._dirty, context._constant))
        call = _Call(cls, context, args, results)
        places = [at for at, y in enumerate(results) if isinstance(y, Tensor)]
        values = [copy(untracked(node_of(results[at]))) for at in places]
        tracked = attach(inputs, values, call.backward, call.jvp if hasattr(cls, "jvp") else None)
        for at, value in zip(places, tracked, strict=True):
            y = results[at]
            if id(y) in dirty:
                write(y, layout_of(y), value)
            elif id(y) not in constant:
                results[at] = y._wrap(named(value, f"{cls.__name__}Backward"))
        return tuple(results) if isinstance(returned, tuple) else results[0]

    def __call__(self, *args: Any) -> Any:
        raise RuntimeError(f"call {type(self).__name__}.apply(...), and not an instance")


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator for a `backward` that has no gradient itself, so that asking for one raises."""

    @wraps(fn)
    def backward(ctx: Any, *grads: Any) -> Any:
        with tracking(False):
            found = _as_tuple(fn(ctx, *grads))
        given = [x for x in (*grads, *ctx.saved_tensors) if isinstance(x, Tensor)]
        sources = [node_of(x) for x in given if x.requires_grad and modes.tracks_gradients]
        fault = refuse, f"{fn.__qualname__} is once_differentiable, and has no gradient itself"
        edges = tuple((link_to(x), fault) for x in sources)
        return tuple(
            g._wrap(with_tape_node(node_of(g), edges)) if edges and g is not None else g
            for g in found
        )

    return backward
