"""Jacobians and their products with vectors, with JAX's names and meanings.

The function runs once, on real values, so it may branch on them. The tape that it leaves gives
the derivatives in either direction.
"""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

from pyweb_tensor._src.autograd.backward import between, gradients
from pyweb_tensor._src.graph.batching import stacked
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions.ranges import eye
from pyweb_tensor._src.graph.functions.views import permuted, reshape, untracked
from pyweb_tensor._src.graph.modes import modes, tracking
from pyweb_tensor._src.graph.node import Node, conjugate
from pyweb_tensor._src.tensor.differentiation import Differentiation, positions_of, released
from pyweb_tensor._src.tensor.handle import to_node
from pyweb_tensor._src.transforms.forward import tangents
from pyweb_tensor._src.transforms.tracing import Sparse
from pyweb_tensor._src.transforms.trees import Tree, check_like, flatten, value_of
from pyweb_tensor._src.transforms.vmap import map_nodes


class _Linearized:
    """A function's call at one point, and its derivatives there, on flat lists of nodes."""

    def __init__(self, name: str, function: Callable[..., Any], args: Any, has_aux: bool) -> None:
        self._call = Differentiation()
        nodes, self.given = flatten(f"{name}: an argument", args)
        self.inputs = [self._call.watch(x) if x.dtype.kind in "fc" else x for x in nodes]
        with tracking(True, is_in_grad=True):
            returned = function(*self.given.build(self.inputs))
            if has_aux and not (isinstance(returned, (tuple, list)) and len(returned) == 2):
                raise TypeError(
                    f"{name}: with has_aux=True the function has to return (result, other)"
                )
            result, aux = returned if has_aux else (returned, None)
            self.outputs, self.returned = flatten(f"{name}: the result", result)
        self._is_nested = self._call.is_nested(returned)
        self.aux = aux if self._is_nested else released(aux)

    def result(self) -> Any:
        return self.returned.build([y if self._is_nested else untracked(y) for y in self.outputs])

    def push_forward(self, seeds: Sparse) -> list[Node]:
        known = {x.tape: t for x, t in zip(self.inputs, seeds, strict=True) if t and x.tape}
        with tracking(self._tracks(seeds)):
            found = tangents(self.outputs, known)
        return [t or y.zeros() for t, y in zip(found, self.outputs, strict=True)]

    def pull_back(self, grads: Sparse) -> list[Node]:
        """As in JAX this is the transpose, where the tape's gradients are the adjoint."""
        pairs, targets = zip(self.outputs, grads, strict=True), self._call.watched
        seeded = [(y, conjugate(g)) for y, g in pairs if g and y.tape]
        through = between([y for y, _ in seeded], targets)
        found = gradients(seeded, targets, True, self._tracks(grads), through)
        return [conjugate(found[x.tape]) if x.tape in found else x.zeros() for x in self.inputs]

    def _tracks(self, seeds: Sparse) -> bool:
        return modes.tracks_gradients and (self._is_nested or any(g and g.tape for g in seeds))


def _like(what: str, tree: Tree, nodes: list[Node], given: Any) -> list[Node | None]:
    """Tangents or cotangents that are checked against their values. Integers have none."""
    found: list[Node | None] = []
    for path, x, item in zip(tree.paths(), nodes, tree.matched(what, given), strict=True):
        if x.dtype.kind not in "fc":
            found.append(None)
            continue
        is_weak = isinstance(item, (int, float, complex)) and not hasattr(item, "dtype")
        found.append(seed := to_node(item, x.dtype) if is_weak else value_of(what, item))
        check_like(what + path, seed, x)
    return found


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)`, and its derivative in the direction of `tangents`: forward mode.

    Args:
        fun: Takes and returns tensors, or dicts, lists and tuples of them.
        primals: A tuple or a list of its arguments.
        tangents: The same structure, shapes and dtypes.
        has_aux: `fun` returns `(result, other)`, and `other` comes third.
    """
    if not (isinstance(primals, (tuple, list)) and isinstance(tangents, (tuple, list))):
        raise TypeError(
            f"jvp: primals and tangents have to be tuples or lists, got a {type(primals).__name__} "
            f"and a {type(tangents).__name__}; write jvp(f, (x,), (t,))"
        )
    nodes, tree = flatten("jvp: primals", primals)
    seeds = _like("jvp: tangents", tree, nodes, tangents)
    call = _Linearized("jvp", fun, primals, has_aux)
    both = call.result(), call.returned.build(call.push_forward(seeds))
    return (*both, call.aux) if has_aux else both


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function from a cotangent like that to one for each argument.

    Args:
        fun: Takes and returns tensors, or dicts, lists and tuples of them.
        primals: Its arguments.
        has_aux: `fun` returns `(result, other)`, and `other` comes third.
    """
    call = _Linearized("vjp", fun, primals, has_aux)

    def pull_back(cotangent: Any) -> Any:
        grads = _like("vjp: cotangent", call.returned, call.outputs, cotangent)
        return call.given.build(call.pull_back(grads))

    return (call.result(), pull_back, call.aux) if has_aux else (call.result(), pull_back)


def jacfwd(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """The Jacobian of a function, by columns, which suits one with more outputs than inputs.

    For each result and argument, it has the result's shape and then the argument's.

    Args:
        fun: Takes and returns tensors, or dicts, lists and tuples of them.
        argnums: The argument to differentiate by, or several, for a tuple for each result.
        has_aux: `fun` returns `(result, other)`, and the new one `(Jacobian, other)`.
        holomorphic: Promises that of `fun`, whose arguments and results are then complex.
    """

    def blocks(call: _Linearized) -> list[Sequence[Node]]:
        _check_kinds("jacfwd", "an argument", call.inputs, "c" if holomorphic else "f")
        _check_kinds("jacfwd", "a result", call.outputs, "c" if holomorphic else "biufc")
        columns = [
            [_last(found) for found in _on_basis("jacfwd", call.push_forward, call.inputs, at)]
            for at in range(len(call.inputs))
        ]
        return [[column[at] for column in columns] for at in range(len(call.outputs))]

    return _jacobian("jacfwd", fun, argnums, has_aux, blocks)


def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """The same as `jacfwd`, but by rows, which suits a function with more inputs than outputs.

    With `allow_int`, an integer argument gets zeros instead of an error.
    """

    def blocks(call: _Linearized) -> list[Sequence[Node]]:
        kinds = "c" if holomorphic else "biufc" if allow_int else "fc"
        _check_kinds("jacrev", "an argument", call.inputs, kinds)
        _check_kinds("jacrev", "a result", call.outputs, "c" if holomorphic else "f")
        count = len(call.outputs)
        return [_on_basis("jacrev", call.pull_back, call.outputs, at) for at in range(count)]

    return _jacobian("jacrev", fun, argnums, has_aux, blocks)


def hessian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """The second derivatives of a function: `jacfwd` of `jacrev`, with the same arguments."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


def _jacobian(
    name: str,
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    blocks: Callable[[_Linearized], list[Sequence[Node]]],
) -> Callable[..., Any]:
    """`blocks` gives, for each output and each input, the elements of that part of the Jacobian."""

    @wraps(fun)
    def jacobian(*args: Any, **options: Any) -> Any:
        positions = positions_of(name, argnums, len(args))
        if len(set(positions)) < len(positions):
            raise ValueError(f"{name}: argnums names an argument twice: {argnums}")

        def of_chosen(*chosen: Any) -> Any:
            given = dict(enumerate(args)) | dict(zip(positions, chosen, strict=True))
            return fun(*given.values(), **options)

        call = _Linearized(name, of_chosen, tuple([args[at] for at in positions]), has_aux)

        def by_arguments(y: Node, row: Sequence[Node]) -> Any:
            pairs = zip(call.inputs, row, strict=True)
            trees = call.given.build([reshape(block, y.shape + x.shape) for x, block in pairs])
            return trees[0] if isinstance(argnums, int) else trees

        rows = [*map(by_arguments, call.outputs, blocks(call))]
        found = call.returned.filled(rows, lambda _, row: row)
        return (found, call.aux) if has_aux else found

    return jacobian


def _on_basis(
    name: str, linear: Callable[[Sparse], list[Node]], values: list[Node], at: int
) -> list[Node]:
    """What a linear function gives for a 1 in each element of one of `values`, stacked."""
    x = values[at]
    basis = reshape(eye(x.size, x.size, 0, x.dtype, x.device), (x.size, *x.shape))
    on_one = partial(_on_one, linear, len(values), at)
    return [stacked(y, x.size) for y in map_nodes(name, on_one, [basis], x.size)]


def _on_one(linear: Callable[[Sparse], list[Node]], count: int, at: int, given: list[Node]) -> Any:
    return linear([given[0] if place == at else None for place in range(count)])


def _last(x: Node) -> Node:
    """`x` with its first axis at the end."""
    return permuted(x, [*range(1, len(x.shape)), 0])


def _check_kinds(name: str, role: str, nodes: list[Node], kinds: str) -> None:
    for x in nodes:
        if x.dtype.kind in kinds:
            continue
        if kinds == "c":
            remedy = "with holomorphic=True, all have to be complex"
        elif x.dtype.kind == "c":
            remedy = "pass holomorphic=True if the function is so, or else use pw.jvp or pw.vjp"
        else:
            remedy = "use floats, such as 3.0"
        raise DTypeError(f"{name}: {role} is {x.dtype}; {remedy}")
