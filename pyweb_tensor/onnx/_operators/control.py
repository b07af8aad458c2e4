"""Branches, loops, sequences and optionals. A subgraph comes as a function that gives `Steps`."""

from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor.onnx._operators.base import (
    OWN,
    CannotRecordError,
    Operator,
    Table,
    ints,
    number,
    on_device,
    on_host,
)
from pyweb_tensor.onnx._operators.shapes import part, pieces

table = Table()
MAX_UNROLLED = 32  # A longer loop replays its body, and is not part of one recording.


def check_unrolling(iterations: int) -> None:
    if iterations > MAX_UNROLLED and is_recording():
        raise CannotRecordError


@table.add(f"{OWN}Call", results=None)
def call(*args: Any, body: Any) -> Steps[Any]:
    return tuple((yield from body(*args)))


@table.add("If", static="condition", results=None)
def branch(condition: Any, *, then_branch: Any, else_branch: Any) -> Steps[Any]:
    return tuple((yield from (then_branch if number(condition) else else_branch)()))


@table.add("Loop", static="limit condition", results=None)
def loop(limit: Any = None, condition: Any = None, *state: Any, body: Any) -> Steps[Any]:
    goes_on = np.array(True) if condition is None else condition
    iteration, count = 0, len(state)
    rows: list[list[Any]] = []
    while (limit is None or iteration < number(limit)) and number(goes_on):
        check_unrolling(iteration + 1)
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
    state, inputs, rows = args[:count], [], []
    for at, x in enumerate(args[count:]):
        x = pw.moveaxis(on_device(x), scan_input_axes[at] if scan_input_axes else 0, 0)
        inputs.append(x[::-1] if scan_input_directions and scan_input_directions[at] else x)
    if len(set(map(len, inputs))) > 1:
        raise ShapeError(f"the inputs to scan differ in length: {list(map(len, inputs))}")
    check_unrolling(len(inputs[0]))
    for iteration in range(len(inputs[0])):
        results = yield from body(*state, *(x[iteration, ...] for x in inputs))
        state = results[:count]
        rows.append(results[count:])
    outputs = []
    for at, y in enumerate(_stacked(rows, body.empty_outputs()[count:])):
        y = y[::-1] if scan_output_directions and scan_output_directions[at] else y
        outputs.append(pw.moveaxis(y, 0, scan_output_axes[at] if scan_output_axes else 0))
    return *state, *outputs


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
