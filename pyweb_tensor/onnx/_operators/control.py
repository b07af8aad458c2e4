"""Branches, loops, sequences and optionals. A subgraph comes as a function that gives `Steps`."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.modes import is_recording, is_tracing
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.runtime.flush import flush
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.control import MAX_TURNS
from pyweb_tensor.onnx._operators.base import (
    OWN,
    CannotRecordError,
    Operator,
    Table,
    ints,
    is_in_stage,
    number,
    on_device,
    on_host,
)
from pyweb_tensor.onnx._operators.shapes import part, pieces

table = Table()
MAX_UNROLLED = 32  # The iterations of a loop up to this long can fuse, and keep values on the host.


def _traced(transform: Callable[..., Any], *args: Any) -> Steps[Any]:
    """What a loop or a branch on the device gives, or None if its body has to run on the host.

    That is so if the body reads values, changes the shape of its state, or has a sequence in it.
    """
    try:
        results = transform(*args)
    except (CannotRecordError, ShapeError, DTypeError, TypeError):
        return None
    if not is_recording():  # A later recording could not await it.
        yield from flush([node_of(x) for x in leaves(results)])
    return results


def _outputs(body: Any, *args: Any) -> list[Any]:
    """Of a body that is being traced."""
    results: list[Any] = run_blocking(body(*args))
    if not all(isinstance(x, (Tensor, np.ndarray)) for x in results):
        raise CannotRecordError
    return results


def _tensors(values: Sequence[Any]) -> list[Any]:
    return [*map(on_device, values)]


@table.add(f"{OWN}Call", results=None)
def call(*args: Any, body: Any) -> Steps[Any]:
    return tuple((yield from body(*args)))


@table.add("If", prefers_host="condition", results=None)
def branch(condition: Any, *, then_branch: Any, else_branch: Any) -> Steps[Any]:
    if isinstance(condition, Tensor) and is_tracing():
        branches = [lambda b=b: _tensors(_outputs(b)) for b in (then_branch, else_branch)]
        if results := (yield from _traced(pw.cond, condition.reshape(()), *branches)):
            return tuple(results)
    is_true = number((yield from on_host(condition)))
    return tuple((yield from (then_branch if is_true else else_branch)()))


@table.add("Loop", static="limit", prefers_host="condition", results=None)
def loop(limit: Any = None, condition: Any = None, *state: Any, body: Any) -> Steps[Any]:
    turns = math.inf if limit is None else number(limit)
    if is_recording() and not MAX_UNROLLED < turns <= MAX_TURNS:
        with suppress(CannotRecordError):
            return (yield from _loop_on_host(limit, condition, state, body, MAX_UNROLLED))
    if turns > 0 and all(isinstance(x, (Tensor, np.ndarray)) for x in state):
        is_counted = condition is None or (type(condition) is np.ndarray and number(condition))
        if is_counted and turns <= MAX_TURNS:
            heeds = condition is not None
            if results := (yield from _traced(_counted, turns, heeds, _tensors(state), body)):
                return results
        has_stacks = len(body.program.outputs) > 1 + len(state)  # Their length is not known.
        if not has_stacks and (condition is not None or limit is None):
            if is_in_stage():
                raise CannotRecordError
            if results := (yield from _traced(_until, turns, condition, _tensors(state), body)):
                return results
    most = MAX_UNROLLED if is_in_stage() else math.inf
    return (yield from _loop_on_host(limit, condition, state, body, most))


def _counted(turns: int, heeds_condition: bool, state: list[Tensor], body: Any) -> tuple[Any, ...]:
    def turn(carry: list[Tensor], _: None) -> tuple[Any, Any]:
        iteration, *state = carry
        wants_more, *results = _outputs(body, iteration, np.array(True), *state)
        if heeds_condition and (isinstance(wants_more, Tensor) or not number(wants_more)):
            raise CannotRecordError
        results = _tensors(results)
        return [iteration + 1, *results[: len(state)]], results[len(state) :]

    last, stacks = pw.scan(turn, [pw.zeros((), pw.int64), *state], length=turns)
    return *last[1:], *stacks


def _until(turns: float, condition: Any, state: list[Tensor], body: Any) -> tuple[Any, ...]:
    def turn(carry: list[Tensor]) -> list[Tensor]:
        iteration, goes_on, *state = carry
        wants_more, *state = _tensors(_outputs(body, iteration, goes_on, *state))
        return [iteration + 1, wants_more.reshape(()), *state]

    goes_on = pw.asarray(True if condition is None else on_device(condition)).reshape(())
    end = min(turns, 2**63 - 1)
    start = [pw.zeros((), pw.int64), goes_on, *state]
    return tuple(pw.while_loop(lambda carry: carry[1] & (carry[0] < end), turn, start)[2:])


def _loop_on_host(
    limit: Any, condition: Any, state: tuple[Any, ...], body: Any, most: float
) -> Steps[Any]:
    goes_on = np.array(True) if condition is None else (yield from on_host(condition))
    iteration, count = 0, len(state)
    rows: list[list[Any]] = []
    while (limit is None or iteration < number(limit)) and number(goes_on):
        if iteration >= most:
            raise CannotRecordError
        wants_more, *results = yield from body(np.array(iteration, np.int64), goes_on, *state)
        if condition is not None or limit is None:
            goes_on = yield from on_host(wants_more)
        iteration, state = iteration + 1, tuple(results[:count])
        rows.append(results[count:])
    return *state, *_stacked(rows, body.empty_outputs()[1 + count :])


def _stacked(rows: list[list[Any]], if_none: list[Any]) -> list[Any]:
    columns = zip(*rows, strict=True)
    return [pw.stack([on_device(x) for x in column]) for column in columns] if rows else if_none


@table.add("Scan", since=9, results=None)
def scan(
    *args: Any,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Any = None,
    scan_input_directions: Any = None,
    scan_output_axes: Any = None,
    scan_output_directions: Any = None,
) -> Steps[Any]:
    count = len(args) - num_scan_inputs
    state, inputs = args[:count], []
    for at, x in enumerate(args[count:]):
        x = pw.moveaxis(on_device(x), scan_input_axes[at] if scan_input_axes else 0, 0)
        inputs.append(x[::-1] if scan_input_directions and scan_input_directions[at] else x)
    if len(set(map(len, inputs))) > 1:
        raise ShapeError(f"the inputs to scan differ in length: {list(map(len, inputs))}")
    state, stacks = yield from _scanned(state, inputs, body)
    outputs = []
    for at, y in enumerate(stacks):
        y = y[::-1] if scan_output_directions and scan_output_directions[at] else y
        outputs.append(pw.moveaxis(y, 0, scan_output_axes[at] if scan_output_axes else 0))
    return *state, *outputs


def _scanned(state: Sequence[Any], inputs: list[Tensor], body: Any) -> Steps[Any]:
    count, rows = len(state), []

    def turn(state: list[Tensor], row: list[Tensor]) -> tuple[Any, Any]:
        results = _tensors(_outputs(body, *state, *row))
        return results[:count], results[count:]

    if len(inputs[0]) > MAX_UNROLLED:
        if found := (yield from _traced(pw.scan, turn, _tensors(state), inputs)):
            return found
        if is_in_stage():
            raise CannotRecordError
    for iteration in range(len(inputs[0])):
        results = yield from body(*state, *(x[iteration, ...] for x in inputs))
        state = results[:count]
        rows.append(results[count:])
    return state, _stacked(rows, body.empty_outputs()[count:])


@table.add("SequenceMap", results=None)
def map_sequence(items: list[Any], *others: Any, body: Any, outputs: int) -> Steps[Any]:
    rows = []
    for at, item in enumerate(items):
        rows.append((yield from body(item, *(x[at] if isinstance(x, list) else x for x in others))))
    return tuple([on_device(row[at]) for row in rows] for at in range(outputs))


table["SequenceEmpty"] = Operator(lambda *, dtype=1: [])
table["SequenceConstruct"] = Operator(lambda *xs: list(xs))
table["SequenceLength"] = Operator(lambda items: np.array(len(items), np.int64), measures=True)
table["SequenceAt"] = Operator(lambda items, at: items[number(at)], static="at")
table["Optional"] = Operator(lambda x=None, *, type=None: x)
table["OptionalHasElement"] = Operator(lambda x=None: np.array(x is not None), measures=True)


@table.add("OptionalGetElement")
def optional_get_element(x: Any) -> Any:
    if x is None:
        raise ValueError("the optional is empty")
    return x


@table.add("SequenceInsert", static="position")
def insert(items: list[Any], x: Any, position: Any = None) -> Any:
    at = len(items) if position is None else number(position)
    if abs(at) > len(items):
        raise IndexError(f"position {at} is out of range for a sequence of {len(items)}")
    return [*items[:at], x, *items[at:]]


@table.add("SequenceErase", static="position")
def erase(items: list[Any], position: Any = None) -> Any:
    kept = items.copy()
    del kept[-1 if position is None else number(position)]
    return kept


@table.add("ConcatFromSequence")
def join(items: list[Any], *, axis: int, new_axis: int = 0) -> Any:
    return pw.stack(items, axis=axis) if new_axis else pw.concat(items, axis=axis)


@table.add("SplitToSequence", static="split")
def split_to_sequence(x: Any, split: Any = None, *, axis: int = 0, keepdims: int = 1) -> Any:
    size = x.shape[axis]
    if split is None:
        return [part(x, axis, slice(at, at + 1) if keepdims else at) for at in range(size)]
    if split.ndim:
        return list(pieces(x, axis, ints(split)))
    return [part(x, axis, slice(at, at + number(split))) for at in range(0, size, number(split))]
