"""Gradients of functions, and switching their tracking on and off."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from pyweb_tensor._src.autograd.backward import attach, gradients, seed_for
from pyweb_tensor._src.autograd.tape import TapeNode
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.views import copy, untracked
from pyweb_tensor._src.graph.modes import GradientMode, jit_recording, modes, tracking
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.tensor.differentiation import Differentiation, positions_of, released
from pyweb_tensor._src.tensor.handle import node, node_of
from pyweb_tensor._src.tensor.tensor import Tensor, as_any_tensor

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Tree = TypeVar("Tree", bound=Mapping[Any, Tensor] | list[Tensor] | tuple[Tensor, ...])


class Gradient(Protocol[P]):
    """The gradient by the first argument, which has its structure."""

    @overload
    def __call__(
        self, x: Tensor | Array | complex, /, *args: P.args, **options: P.kwargs
    ) -> Tensor: ...
    @overload
    def __call__(self, x: Tree, /, *args: P.args, **options: P.kwargs) -> Tree: ...
    @overload
    def __call__(self, x: Any, /, *args: P.args, **options: P.kwargs) -> Any: ...


class ValueAndGradient(Protocol[P, R_co]):
    """The function's own result, and then that of `Gradient`."""

    @overload
    def __call__(
        self, x: Tensor | Array | complex, /, *args: P.args, **options: P.kwargs
    ) -> tuple[R_co, Tensor]: ...
    @overload
    def __call__(self, x: Tree, /, *args: P.args, **options: P.kwargs) -> tuple[R_co, Tree]: ...
    @overload
    def __call__(self, x: Any, /, *args: P.args, **options: P.kwargs) -> tuple[R_co, Any]: ...


def no_grad() -> GradientMode:
    """A `with` block, or a decorator, in which ops are not tracked and leaves can be written."""
    return GradientMode(False)


def enable_grad() -> GradientMode:
    """A `with` block, or a decorator, that undoes an enclosing `no_grad`."""
    return GradientMode(True)


def is_grad_enabled() -> bool:
    """Whether ops are being tracked."""
    return modes.tracks_gradients


@overload
def grad(
    function: Callable[Concatenate[Any, P], Any], argnums: Literal[0] = ...,
    has_aux: Literal[False] = ...,
) -> Gradient[P]: ...  # fmt: skip
@overload
def grad(
    function: Callable[..., tuple[Any, R]], argnums: int | Sequence[int] = ..., *,
    has_aux: Literal[True],
) -> Callable[..., tuple[Any, R]]: ...  # fmt: skip
@overload
def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = ..., has_aux: bool = ...
) -> Callable[..., Any]: ...
def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of a function that returns one real number. Nest it for higher orders.

    Args:
        function: Takes tensors, or dicts, lists and tuples of them.
        argnums: The argument to differentiate by, or several, for a tuple of gradients.
        has_aux: `function` returns `(number, other)`, and the result is `(gradient, other)`.
    """
    both = value_and_grad(function, argnums, has_aux)

    @wraps(function)
    def gradient(*args: Any, **options: Any) -> Any:
        value, found = both(*args, **options)
        return (found, value[1]) if has_aux else found

    return gradient


@overload
def value_and_grad(
    function: Callable[Concatenate[Any, P], R], argnums: Literal[0] = ..., has_aux: bool = ...
) -> ValueAndGradient[P, R]: ...
@overload
def value_and_grad(
    function: Callable[..., R], argnums: int | Sequence[int] = ..., has_aux: bool = ...
) -> Callable[..., tuple[R, Any]]: ...
def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """The same as `grad`, but the new function returns `(what function returned, gradient)`."""

    @wraps(function)
    def both(*args: Any, **options: Any) -> tuple[Any, Any]:
        positions = positions_of("grad", argnums, len(args))
        call, given = Differentiation(), list(args)
        for at in set(positions):
            given[at] = map_leaves(partial(_watched, call), args[at])
        inputs = [
            map_leaves(lambda x: x if x is None else _Input(x), given[at]) for at in positions
        ]
        with tracking(True, is_in_grad=True):
            value = function(*given, **options)
            result = _number(value, has_aux)
        is_nested, found = call.is_nested(value), {}
        if result.tape is not None:
            found = gradients([(result, seed_for(result))], call.watched, is_nested, is_nested)
        grads = map_leaves(lambda x: x and x.gradient(found), inputs)
        value = value if is_nested else released(value)
        return value, grads[0] if isinstance(argnums, int) else tuple(grads)

    return both


def _watched(call: Differentiation, given: Any) -> Tensor | None:
    if given is None:
        return None
    x = as_any_tensor(given)
    if (dtype := node_of(x).dtype).kind not in "fc":
        raise DTypeError(
            f"grad: cannot differentiate by an argument of {dtype}; pass floats, such as 3.0"
        )
    value = call.watch(node_of(x))
    with tracking(True):
        return x._wrap(value)


class _Input:
    """An argument as it was before the function could write to it."""

    def __init__(self, x: Tensor) -> None:
        self._wrap, self._tape_node = x._wrap, node_of(x).tape

    def gradient(self, found: dict[TapeNode, Node]) -> Tensor:
        at = self._tape_node
        return self._wrap(copy(found.get(at) or constant(0, at.dtype, at.shape)))


def _number(value: Any, has_aux: bool) -> Node:
    if has_aux and not (isinstance(value, tuple) and len(value) == 2):
        raise TypeError("grad: with has_aux=True the function has to return (number, other)")
    number = value[0] if has_aux else value
    if number is None or isinstance(number, (tuple, list, dict)):
        raise TypeError(
            f"grad: the function returned a {type(number).__name__}; return one number, "
            "or (number, other) with has_aux=True"
        )
    result = node(number)
    if result.size != 1:
        raise ShapeError(
            f"grad: the function returned shape {result.shape}; reduce it to one number with "
            ".sum() or .mean()"
        )
    if result.dtype.kind != "f":
        raise DTypeError(f"grad: the function returned {result.dtype}, not a real float")
    return result


def custom_gradient(backward: Callable[..., Any]) -> Callable[[F], F]:
    """A decorator that makes `backward` the gradient of a function, whatever its body does.

    `backward(g, result, *args, **options)` gets the result's gradient, the result and the
    arguments. It returns a gradient, or `None`, for each positional argument that is a tensor: in
    a tuple if there are several. Where the result is a tuple, so is `g`.
    """

    def decorate(function: F) -> F:
        @wraps(function)
        def call(*args: Any, **options: Any) -> Any:
            hidden = [x for x in args if not isinstance(x, Tensor)]
            if any(isinstance(x, Tensor) and x.requires_grad for x in leaves([hidden, options])):
                raise TypeError(
                    f"{function.__name__}: a tensor that requires a gradient has to be a "
                    "positional argument of its own"
                )
            if not any(isinstance(x, Tensor) and x.requires_grad for x in args):
                return function(*args, **options)
            return _with_gradient(function, backward, args, options)

        return cast("F", call)

    return decorate


def _with_gradient(
    function: Callable[..., Any], backward: Callable[..., Any], args: Any, options: Any
) -> Any:
    if recording := jit_recording():
        recording.has_custom_gradient = True
    kinds = [type(x) if isinstance(x, Tensor) else None for x in args]
    inputs = [node_of(x) for x in args if isinstance(x, Tensor)]
    others = [None if kind else x for x, kind in zip(args, kinds, strict=True)]
    with tracking(False):
        returned = function(*args, **options)
        results = [untracked(node(y)) for y in leaves(returned)]
    structure = map_leaves(lambda y: type(y) if isinstance(y, Tensor) else Tensor, returned)

    def shaped(nodes: list[Node]) -> Any:
        remaining = iter(nodes)
        return map_leaves(lambda kind: kind._wrap(next(remaining)), structure)

    def vjp(known: list[Any], results: list[Node], inputs: list[Node]) -> list[Node | None]:
        grads = [g or y.zeros() for g, y in zip(known, results, strict=True)]
        remaining = iter(inputs)
        given = [k._wrap(next(remaining)) if k else x for x, k in zip(others, kinds, strict=True)]
        found = backward(shaped(grads), shaped(results), *given, **options)
        found = list(found) if isinstance(found, (tuple, list)) else [found]
        if len(found) != len(inputs):
            raise TypeError(
                f"{function.__name__}: its gradient function returned {len(found)} values "
                f"for {len(inputs)} tensor arguments"
            )
        nodes = [None if g is None else node(g) for g in found]
        for at, (g, x) in enumerate(zip(nodes, inputs, strict=True)):
            if g is not None and not _broadcasts(x.shape, g.shape):
                raise ShapeError(
                    f"{function.__name__}: the gradient for tensor {at} has shape {g.shape}, "
                    f"and the tensor has {x.shape}"
                )
        return nodes

    return shaped(attach(inputs, results, vjp))


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    sizes = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(size in (1, room) for size, room in sizes)
