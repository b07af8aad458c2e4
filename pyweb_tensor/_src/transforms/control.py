"""Loops and branches that run on the device, with the names and meanings of `jax.lax`."""

from collections.abc import Callable
from operator import index
from typing import Any

from pyweb_tensor._src.graph.dtypes import (
    bool_,
    int32,
    int64,
    promote,
)
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.gather import known
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.node import Node, cast, constant
from pyweb_tensor._src.graph.symbolic import plain
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.transforms import loops
from pyweb_tensor._src.transforms.carries import Carry, converted, is_number, weak_as
from pyweb_tensor._src.transforms.tracers import Signature, signature_of
from pyweb_tensor._src.transforms.tracing import Traced, draw_apart, trace_nodes
from pyweb_tensor._src.transforms.trees import Tree, check_like, common_size, flatten, value_of

MAX_TURNS = 2**31 - 1
INDEX = Signature((), int32, None, False)
CONDITION = Signature((), bool_, None, False)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Go through the rows of `xs` with a state, and stack what each turn gives.

    `f` is traced, on tensors that have no values to read, and a turn then costs no Python.
    Gradients flow to `init`, to `xs` and to the tensors that `f` reaches from outside.

    Args:
        f: Takes the carry and a row of `xs`. Returns the next carry, of the same structure,
            shapes and dtypes, and the turn's results.
        init: The first carry: tensors and numbers, or dicts, lists and tuples of them.
        xs: Likewise, all of one length. With `None`, `f` gets `None` for its row.
        length: The number of turns, which is needed if there are no `xs`.
        reverse: Start with the last row. The results stay in the order of the rows.
        unroll: Changes nothing, as turns already follow each other with no gap.

    Returns:
        The last carry, and the results of all turns along a new first axis.
    """
    _check_functions("scan", f=f)
    rows, tree = flatten("scan: xs", xs)
    count = _length(dict(zip(tree.paths(), rows, strict=True)), length)
    carry = Carry("scan", init, xs)
    return _scan(carry, lambda _, c, x: f(c, tree.build(x)), rows, count, bool(reverse))


def fori_loop(
    lower: Any,
    upper: Any,
    body_fun: Callable[[Any, Any], Any],
    init_val: Any,
    *,
    unroll: int | bool | None = None,
) -> Any:
    """Do `val = body_fun(i, val)` for each `i` in `range(lower, upper)`, and return `val`.

    `body_fun` is traced as for `scan`, and gets `i` as a 0-d tensor. With bounds that the host
    knows, gradients flow through the loop. With computed ones it is a `while_loop`. `unroll`
    changes nothing.
    """
    _check_functions("fori_loop", body_fun=body_fun)
    (first, start), (last, stop) = _bound("lower", lower), _bound("upper", upper)
    dtype = promote(first.dtype, last.dtype)
    dtype = dtype if dtype.kind in "iu" else int64  # No integer holds both int64 and uint64.
    first = cast(first, dtype)
    carry = Carry("fori_loop", init_val)
    if start is None or stop is None:
        return _while_loop(
            carry,
            lambda i, _: i < wrap(last),
            lambda i, val: (i + 1, body_fun(carry.index(node(i)), val)),
            first,
        )

    def turn(number: Node, val: Any, _: list[Node]) -> tuple[Any, None]:
        i = cast(number, dtype)
        return body_fun(carry.index(i + first if start else i), val), None

    return _scan(carry, turn, [], max(stop - start, 0), False)[0]


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """Do `val = body_fun(val)` for as long as `cond_fun(val)`, a 0-d bool, is true.

    Both are traced as for `scan`. The loop runs when its result is needed, in growing batches of
    turns with one wait for the device after each, and Ctrl+C stops it. It has derivatives in
    forward mode only.
    """
    _check_functions("while_loop", cond_fun=cond_fun, body_fun=body_fun)
    return _while_loop(
        Carry("while_loop", init_val),
        lambda _, val: cond_fun(val),
        lambda turn, val: (turn + 1, body_fun(val)),
        constant(0, int32),
    )


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands)` if `pred` is true, or else `false_fun(*operands)`.

    Both are traced, and have to return the same structure, shapes and dtypes. Only one runs, and
    the host does not wait to learn which. The other raises no error of the device's, such as for
    an index, and adds nothing to a gradient.
    """
    _check_functions("cond", true_fun=true_fun, false_fun=false_fun)
    predicate = value_of("cond: pred", pred)
    if predicate.shape:
        raise ShapeError(
            f"cond: pred has shape {predicate.shape}, but has to be one value; reduce it with "
            ".any() or .all(), or choose for each element with pw.where"
        )
    nodes, given = flatten("cond: an operand", operands)
    signatures = [*map(signature_of, nodes)]
    tree: Any = None
    returned: list[list[Any]] = []

    def traced(name: str, function: Callable[..., Any]) -> Traced:
        def branch(tracers: list[Node]) -> list[Node]:
            nonlocal tree
            modes.recording.may_not_run = True
            result, what = function(*given.build(tracers)), f"cond: {name}'s result"
            tree = tree or Tree(result)
            items = tree.matched(what, result)
            returned.append([x if is_number(x) else None for x in items])
            return [value_of(what, x) for x in items]

        return trace_nodes("cond", branch, signatures)

    if_true, if_false = traced("true_fun", true_fun), traced("false_fun", false_fun)
    if_true = _with_numbers_as(if_true, returned[0], if_false)
    if_false = _with_numbers_as(if_false, returned[1], if_true)
    for path, a, b in zip(tree.paths(), if_false.outputs, if_true.outputs, strict=True):
        check_like(f"cond: beside true_fun's, false_fun's result{path}", a, b)
    results = loops.cond(cast(predicate, bool_), (if_false, if_true), nodes)
    pairs = zip(if_false.outputs, if_true.outputs, strict=True)
    return tree.build(weak_as(results, [b if a.is_weak else a for a, b in pairs]))


def scan_nodes(
    name: str,
    step: Callable[[list[Node], list[Node]], tuple[list[Node], list[Node]]],
    state: list[Node],
    rows: list[Node],
    reverse: bool = False,
    is_tracked: bool = False,
) -> tuple[list[Node], list[Node]]:
    """`scan` on lists of nodes, whose types have been checked.

    `is_tracked` says whether the state becomes so, which spares a second trace to find that out.
    """
    count = len(state)

    def turn(tracers: list[Node]) -> list[Node]:
        draw_apart(tracers[0])
        following, outputs = step(tracers[1 : 1 + count], tracers[1 + count :])
        return [*following, *outputs]

    signatures = [signature_of(x)._replace(is_tracked=is_tracked) for x in state]
    body = trace_nodes(name, turn, [INDEX, *signatures, *map(_row_of, rows)])
    results = loops.scan(
        body, [*state, *rows], loops.Layout(count, len(rows), rows[0].shape[0], reverse)
    )
    return results[:count], results[count:]


def _row_of(x: Node) -> Signature:
    return signature_of(x)._replace(shape=x.shape[1:])


def _scan(
    carry: Carry,
    function: Callable[[Node, Any, list[Node]], Any],
    rows: list[Node],
    length: int,
    reverse: bool,
) -> tuple[Any, Any]:
    name, count, trees = carry.name, len(carry.nodes), []
    if length > MAX_TURNS:
        raise ValueError(f"{name}: {length} turns are more than {MAX_TURNS}; nest two loops")

    def turn(tracers: list[Node]) -> list[Node]:
        draw_apart(tracers[0])
        result = function(tracers[0], carry.tree.build(tracers[1:]), tracers[1 + count :])
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(
                f"{name}: f has to return a pair, the new carry and the turn's results, which may "
                f"be None; got a {type(result).__name__}"
            )
        outputs, tree = flatten(f"{name}: the turn's result", result[1])
        trees.append(tree)
        return [*carry.following(result[0]), *outputs]

    body = carry.traced(turn, [INDEX], [*map(_row_of, rows)], 0)
    layout = loops.Layout(count, len(rows), length, reverse)
    results = loops.scan(body, [*carry.nodes, *rows], layout)
    return carry.last(results), trees[-1].build(weak_as(results[count:], body.outputs[count:]))


def _while_loop(
    carry: Carry,
    condition: Callable[[Tensor, Any], Any],
    function: Callable[[Tensor, Any], tuple[Tensor, Any]],
    first: Node,
) -> Any:
    """Both functions take a counter too, which starts at `first`."""

    def goes_on(counter: Node, state: list[Node]) -> Node:
        what = f"{carry.name}: cond_fun's result"
        found = value_of(what, condition(wrap(counter), carry.tree.build(state)))
        if found.shape or found.dtype is not bool_:
            error = ShapeError if found.shape else DTypeError
            raise error(
                f"{what} is {found.dtype} of shape {found.shape}, but has to be one bool; compare "
                "it, and reduce it with .any() or .all()"
            )
        return found

    def turn(tracers: list[Node]) -> list[Node]:
        modes.recording.may_not_run = True
        draw_apart(tracers[1])
        counter, value = function(carry.beside(tracers[1]), carry.tree.build(tracers[2:]))
        state = carry.following(value)
        fits = all(y.shape == x.shape for y, x in zip(state, carry.nodes, strict=True))
        return [goes_on(node(counter), state) if fits else tracers[0], node(counter), *state]

    body = carry.traced(turn, [CONDITION, signature_of(first)], [], 2)
    results = loops.while_loop(body, [goes_on(first, carry.nodes), first, *carry.nodes])
    return carry.last(results[2:])


def _check_functions(name: str, **functions: Any) -> None:
    for label, function in functions.items():
        if not callable(function):
            raise TypeError(
                f"{name}: {label} has to be a function, got a {type(function).__name__}"
            )


def _length(rows: dict[str, Node], length: Any) -> int:
    for path, x in rows.items():
        if not x.shape:
            raise ShapeError(f"scan: xs{path} has no axis to go through; pass it in the carry")
    sizes = {f"xs{path}": x.shape[0] for path, x in rows.items()}
    if length is not None:
        if not hasattr(plain(length), "__index__"):
            raise TypeError(f"scan: length has to be an int, got {length!r}")
        sizes["length"] = index(length)
        if sizes["length"] < 0:
            raise ValueError(f"scan: length cannot be negative, got {length}")
    if not sizes:
        raise ValueError("scan: there are no xs to go through; give some, or a length")
    return common_size("scan: the number of turns has to agree, but is", sizes)


def _bound(label: str, given: Any) -> tuple[Node, int | None]:
    """Also its value, if the host has that."""
    x = value_of(f"fori_loop: {label}", given)
    if x.shape or x.dtype.kind not in "iu":
        raise (ShapeError if x.shape else DTypeError)(
            f"fori_loop: {label} is {x.dtype} of shape {x.shape}, but has to be one integer"
        )
    if not isinstance(given, Tensor):
        return x, index(given)
    values = known(x)
    return x, None if values is None else int(values)


def _with_numbers_as(branch: Traced, numbers: list[Any], other: Traced) -> Traced:
    """The branch, with the dtypes of the other for the Python numbers that it returns."""
    triples = zip(branch.outputs, numbers, other.outputs, strict=True)
    outputs = [converted(y, number, like.dtype) for y, number, like in triples]
    return branch if outputs == branch.outputs else Traced(branch.trace, branch.inputs, outputs)
