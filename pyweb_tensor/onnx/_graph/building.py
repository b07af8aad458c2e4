"""From a model's graph to a program: checks, constants, rewrites, and where each value lives."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.tensor.tensor import new_array
from pyweb_tensor.onnx._graph.model import (
    DTYPES,
    INT4,
    UINT4,
    Data,
    Graph,
    Model,
    Operation,
    Reference,
    element_name,
)
from pyweb_tensor.onnx._graph.operator import NEWEST_OPSET, OWN, SMALL, Operator
from pyweb_tensor.onnx._graph.program import Program, Step, Values
from pyweb_tensor.onnx._graph.rewriting import Rewriter
from pyweb_tensor.onnx._operators import find

# Finding, before anything runs, all that a model needs and does not have here.

TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


def missing_in_ports(graph: Graph) -> Iterator[str]:
    for port in (*graph.inputs, *graph.outputs):
        if port.element is None:
            yield f"the type {port.type}"
        elif port.element and port.element not in DTYPES:
            yield f"the type {element_name(port.element)}"


def missing_in_operation(
    operation: Operation, operator: Operator | None, opset: int | None
) -> Iterator[str]:
    op = operation.op
    if operator is None:
        yield f"the op {op}"
        return
    if "." not in op and not operator.since <= (opset or 0) <= NEWEST_OPSET:
        yield f"the op {op} of opset {opset} (it has {operator.since} to {NEWEST_OPSET})"
        return
    if operator.max_inputs is not None and any(operation.inputs[operator.max_inputs :]):
        yield f"{op} with {len(operation.inputs)} inputs"
    if operator.results is not None and any(operation.outputs[operator.results :]):
        yield f"{op} with {len(operation.outputs)} outputs"
    for name, value in operation.attributes.items():
        if name not in operator.attributes:
            yield f"the attribute {name} of {op}"
        elif name in operator.choices and not _is_among(value, operator.choices[name]):
            yield f"{op} with {name}={value!r}"
        elif name in TYPE_ATTRIBUTES and value and value not in DTYPES:
            yield f"the type {element_name(value)} in {op}"
        elif isinstance(value, Data) and value.element not in DTYPES:
            yield f"the type {element_name(value.element)} in {op}"
    yield from _missing_combinations(operation)
    given = {key for key, name in zip(operator.parameters, operation.inputs, strict=False) if name}
    for name in operator.required:
        if name not in (*given, *operation.attributes, "opset", "outputs"):
            yield f"{op} without its {name}"


def _missing_combinations(operation: Operation) -> Iterator[str]:
    op, get = operation.op, operation.attributes.get
    if op == "BatchNormalization" and any(operation.outputs[1:]) and not get("training_mode"):
        yield "BatchNormalization in training mode, before opset 14"
    # ONNX's own test and onnxruntime disagree on what the last window is divided by.
    is_disputed = get("ceil_mode") and get("count_include_pad") and max(get("dilations") or [1]) > 1
    if op == "AveragePool" and is_disputed:
        yield "AveragePool with all of dilations, ceil_mode and count_include_pad"
    # The formula then gives a negative padding, which some libraries apply and others drop.
    if op.endswith("Pool") and get("auto_pad", "").startswith("SAME"):
        sides = zip(get("strides", ()), get("kernel_shape", ()), strict=False)
        if any(stride > window + 1 for stride, window in sides):
            yield f"{op} with auto_pad={get('auto_pad')!r} and a stride over its window plus 1"


def _is_among(value: Any, choices: Any) -> bool:
    return all(item in choices for item in (value if isinstance(value, list) else [value]))


MAX_NESTING = 64


def build(model: Model, checked: Collection[str]) -> Program:
    """The caller will say whether the `checked` inputs are in range for the tables they index."""
    inputs = [port for port in model.graph.inputs if port.name not in model.graph.initializers]
    graph = model.graph._replace(inputs=inputs)
    builder = _Builder(model)
    graph = builder.expanded(graph, model.opset, None, 0)
    if builder.missing:
        raise NotImplementedError(
            f"this ONNX model needs what pyweb_tensor lacks: {'; '.join(sorted(builder.missing))}"
        )
    program = _program(graph, checked)
    if unknown := [name for name in program.captured if not name.startswith(OWN)]:
        raise FormatError(f"the ONNX model uses {unknown}, which nothing in it makes")
    return program


class _Builder:
    def __init__(self, model: Model) -> None:
        self.missing: set[str] = set()
        self._functions = model.functions

    def expanded(self, graph: Graph, opset: int | None, caller: Any, depth: int) -> Graph:
        """The graph, checked, with all that each operation needs among its attributes."""
        if depth > MAX_NESTING:
            raise FormatError("the ONNX model has a function that calls itself")
        self.missing.update(missing_in_ports(graph))
        operations = []
        for operation in graph.operations:
            attributes = {}
            for key, value in operation.attributes.items():
                if isinstance(value, Graph):
                    value = self.expanded(value, opset, caller, depth + 1)
                elif isinstance(value, Reference):
                    value = (caller or {}).get(value.name)
                if value is not None:
                    attributes[key] = value
            operations.append(
                self._operation(operation._replace(attributes=attributes), opset, depth)
            )
        self._check_constants(graph, operations)
        return graph._replace(operations=operations)

    def _operation(self, operation: Operation, opset: int | None, depth: int) -> Operation:
        operator = None if operation.op.startswith(OWN) else find(operation.op)
        if operator is None and (function := self._functions.get(operation.op)):
            given = function.defaults | operation.attributes
            body = self.expanded(function.body, function.opset or opset, given, depth + 1)
            inputs = operation.inputs + [""] * (len(body.inputs) - len(operation.inputs))
            return Operation(
                f"{OWN}Call", operation.name, inputs, operation.outputs, {"body": body}
            )
        self.missing.update(missing_in_operation(operation, operator, opset))
        if operator and "opset" in operator.parameters:
            operation.attributes["opset"] = opset
        return operation

    def _check_constants(self, graph: Graph, operations: list[Operation]) -> None:
        constants = graph.initializers | {
            o.outputs[0]: o.attributes.get("value") for o in operations if o.op == "Constant"
        }
        for operation in operations:
            for name in operation.inputs:
                element = getattr(graph.initializers.get(name), "element", 1)
                is_unpacked = element in (UINT4, INT4) and operation.op == "DequantizeLinear"
                if element not in DTYPES and not is_unpacked:
                    self.missing.add(f"the type {element_name(element)} in {operation.op}")
            if operation.op == "Dropout" and any(operation.inputs[2:]):
                mode: Any = constants.get(operation.inputs[2])
                if mode is None or np.any(mode.flat):
                    self.missing.add("Dropout in training mode")


def _program(graph: Graph, checked: Collection[str] = (), is_loop: bool = False) -> Program:
    outputs = [port.name for port in graph.outputs]
    constants: Values = {}
    operations = []
    for name, data in graph.initializers.items():
        if data.element in DTYPES:
            constants[name] = data.value()
        elif data.flat is not None:
            packed = f"{OWN}{name} packed"
            constants[packed] = data.flat
            settings = {"shape": list(data.shape), "is_signed": data.element == INT4}
            operations.append(Operation(f"{OWN}Unpack", name, [packed], [name], settings))
    operations += [o for o in _in_order(graph.operations) if not _fold(o, constants)]
    operations = Rewriter(operations, constants, outputs).rewritten(checked)

    needed, steps = set(outputs), []
    shaping = set(outputs[:1] if is_loop else ())
    for operation in reversed(operations):
        if needed.intersection(operation.outputs):
            steps.append(step := _step(operation))
            needed.update(step.inputs, step.captured)
            shaping.update(_shaping(step, shaping))
    steps.reverse()
    placed = {
        name: _placed(value, name in shaping) for name, value in constants.items() if name in needed
    }
    return Program([port.name for port in graph.inputs], graph.outputs, placed, steps, shaping)


def _in_order(operations: list[Operation]) -> list[Operation]:
    """Each after those that it uses. The format asks for that, but not every tool obliges."""
    awaited = {name for operation in operations for name in operation.outputs if name}
    ordered: list[Operation] = []
    while operations:
        later = []
        for operation in operations:
            if awaited.isdisjoint(operation.uses()):
                ordered.append(operation)
                awaited.difference_update(operation.outputs)
            else:
                later.append(operation)
        if len(later) == len(operations):
            raise FormatError(f"the ONNX model has a cycle, at or before {later[0].outputs}")
        operations = later
    return ordered


def _operator(operation: Operation) -> Operator:
    operator = find(operation.op)
    assert operator  # Or else the model has been refused.
    return operator


def _step(operation: Operation) -> Step:
    operator, attributes, captured = _operator(operation), {}, []
    for key, value in operation.attributes.items():
        if isinstance(value, Graph):
            value = _program(value, is_loop=operation.op == "Loop")
            captured += value.captured
        attributes[key] = value.value() if isinstance(value, Data) else value
    inputs, outputs = _trimmed(operation.inputs), _trimmed(operation.outputs)
    if "outputs" in operator.parameters:
        attributes["outputs"] = len(outputs)
    label = f"{operation.op.removeprefix(OWN)} node {operation.name or ''.join(outputs[:1])!r}"
    if operator.max_inputs is None:
        inputs = operation.inputs
    return Step(label, operator, inputs, outputs, attributes, captured)


def _trimmed(names: list[str]) -> list[str]:
    return _trimmed(names[:-1]) if names and not names[-1] else names


def _fold(operation: Operation, constants: Values) -> bool:
    """Add the results to the constants, if the host can make them now."""
    inputs: list[Any] = [constants.get(name) for name in operation.inputs if name]
    if not _operator(operation).folds or not all(type(x) is np.ndarray for x in inputs):
        return False
    if operation.op == "Cast" and np.size(inputs[0]) > SMALL:
        return False  # Weights stay as narrow as they are stored.
    with suppress(ValueError, IndexError):  # In a branch, it may never have been meant to run.
        run_blocking(_step(operation).run(constants))
        return True
    return False


def _shaping(step: Step, shaping: set[str]) -> list[str]:
    """Those of the step's inputs that had better be on the host."""
    operator = step.operator
    if operator.folds and shaping.intersection(step.outputs):
        return step.inputs
    found = [step.inputs[at] for at in operator.static if at < len(step.inputs)]
    for body in step.attributes.values():
        if isinstance(body, Program):
            found += body.shaping.intersection(body.captured)
            pairs = zip(reversed(step.inputs), reversed(body.inputs), strict=False)
            found += [outer for outer, inner in pairs if inner in body.shaping]
    return found


def _placed(value: Any, is_shaping: bool) -> Any:
    if type(value) is not np.ndarray or is_shaping or value.size <= SMALL:
        return value
    return new_array(stored(np.ascontiguousarray(value)))
