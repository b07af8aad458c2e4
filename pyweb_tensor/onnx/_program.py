"""A graph as a program of operators: building it, and running it as recordings of `pw.jit`.

Most graphs are one recording for each set of input shapes. Where a step needs a value that only
the device has, the recording ends, that step runs by itself, and another recording starts.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.api.creation import zeros
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph.errors import DTypeError, FormatError, ShapeError
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor._src.tensor.tensor import Tensor, new_array
from pyweb_tensor._src.transforms.jit import MAX_RECORDINGS, jit
from pyweb_tensor.onnx._model import (
    DTYPES,
    INT4,
    UINT4,
    Data,
    Graph,
    Model,
    Operation,
    Port,
    Reference,
    element_name,
)
from pyweb_tensor.onnx._operators import find
from pyweb_tensor.onnx._operators.base import (
    MAX_FOLDED,
    NEWEST_OPSET,
    OWN,
    SMALL,
    CannotRecordError,
    Operator,
    before_reading,
    on_device,
    on_host,
    records_stage,
)
from pyweb_tensor.onnx._rewriting import Rewriter

# What Python raises when a node gives its op a number for a list, a stride of 0, and the like.
MISFITS = (TypeError, LookupError, AttributeError, ArithmeticError)
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
TAKE_4_BITS = ("DequantizeLinear", "com.microsoft.GatherBlockQuantized")
MAX_NESTING = 64


Values = dict[str, Any]


class Step(NamedTuple):
    """An operation, ready to run. `captured` are the outer values that its subgraphs use."""

    label: str
    operator: Operator
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    captured: list[str]

    def run(self, values: Values) -> Steps[None]:
        operator, attributes = self.operator, self.attributes
        args = [values[name] if name else None for name in self.inputs]
        if operator.waits:
            before_reading()
        data = [at for at, x in enumerate(args) if x is not None and at not in operator.static]
        for at in operator.static:
            if at < len(args) and isinstance(args[at], Tensor):
                args[at] = yield from on_host(args[at])
        folds = operator.folds and all(type(args[at]) is np.ndarray for at in data)
        if not (folds or operator.takes_any):
            for at in data:
                args[at] = on_device(args[at])
        try:
            if operator.has_steps:
                outer = {name: values[name] for name in self.captured}
                attributes = {key: _bound(value, outer) for key, value in attributes.items()}
                results = yield from operator.function(*args, **attributes)
            elif folds:
                with np.errstate(all="ignore"):
                    results = operator.function(*args, **attributes)
            else:
                results = operator.function(*args, **attributes)
        except (ValueError, IndexError, DTypeError) as error:
            is_kept = type(error) in (IndexError, DTypeError, FormatError)
            kind = type(error) if is_kept else ShapeError
            raise kind(f"{self.label}: {error}") from error
        except MISFITS as error:
            raise FormatError(
                f"the ONNX model is damaged: the inputs or attributes of its {self.label} do not "
                f"fit that op ({error!r})"
            ) from error
        results = results if type(results) is tuple else (results,)
        if len(results) < len(self.outputs):
            raise ShapeError(f"{self.label}: has {len(results)} results for {self.outputs}")
        for name, result in zip(self.outputs, results, strict=False):
            if isinstance(result, (np.generic, np.ndarray)):
                result = np.asarray(result)
                result = on_device(result) if result.size > MAX_FOLDED else result
            values[name] = result


class Body(NamedTuple):
    """A subgraph, with the values around it."""

    program: "Program"
    outer: Values

    def __call__(self, *args: Any) -> Steps[list[Any]]:
        names = self.program.inputs
        if len(args) != len(names):
            raise ShapeError(f"a subgraph with the inputs {names} gets {len(args)} values")
        given = {name: self.outer[name] for name in self.program.captured}
        return self.program.run(given | dict(zip(names, args, strict=True)))

    def empty_outputs(self) -> list[Tensor]:
        """Each output, stacked over no iterations of a loop."""
        return [
            zeros(
                (0, *(n if type(n) is int else 0 for n in port.shape or ())),
                DTYPES.get(port.element or 1),
            )
            for port in self.program.ports
        ]


def _bound(attribute: Any, outer: Values) -> Any:
    return Body(attribute, outer) if isinstance(attribute, Program) else attribute


class _Interpreter:
    """A program without its recordings. They refer to this, so there is no cycle to collect."""

    def __init__(self, constants: Values, steps: list[Step], outputs: list[str]) -> None:
        self.constants, self.steps = constants, steps
        self.last_use = {
            name: at for at, step in enumerate(steps) for name in (*step.inputs, *step.captured)
        }
        self.last_use |= dict.fromkeys(outputs, len(steps))

    def still_needed(self, values: Values, at: int, old: Values) -> Values:
        last_use = self.last_use
        return {
            name: value
            for name, value in values.items()
            if last_use.get(name, -1) >= at and (name not in old or old[name] is not value)
        }

    def record(self, start: int, fixed: Values, names: list[str], *args: Any) -> tuple[int, Values]:
        old = self.constants | fixed | dict(zip(names, args, strict=True))
        values, at = old.copy(), start
        token = records_stage.set(True)
        try:
            for step in self.steps[start:]:
                run_blocking(step.run(values))
                at += 1
        except CannotRecordError:
            pass
        finally:
            records_stage.reset(token)
        # A step may have passed a constant on, and `jit` hands out only arrays that are new.
        made = self.still_needed(values, at, old)
        return at, map_leaves(lambda x: x.copy() if type(x) is np.ndarray else x, made)


class Program:
    """`ports` are the outputs, and `shaping` the values that may decide a shape or a path."""

    def __init__(
        self,
        inputs: list[str],
        ports: list[Port],
        constants: Values,
        steps: list[Step],
        shaping: set[str],
    ) -> None:
        self.inputs, self.ports, self.shaping = inputs, ports, shaping
        self.outputs = [port.name for port in ports]
        self._interpreter = _Interpreter(constants, steps, self.outputs)
        made = {*inputs, *constants, "", *(name for step in steps for name in step.outputs)}
        self.captured = [name for name in self._interpreter.last_use if name not in made]
        self._stages: dict[Hashable, Callable[..., tuple[int, Values]]] = {}

    def run(self, given: Values) -> Steps[list[Any]]:
        constants, steps = self._interpreter.constants, self._interpreter.steps
        at, count = 0, len(steps)
        while at < count:
            if not is_recording():
                at, made = self._run_stage(at, given)
                given |= made
            if at < count:
                values = constants | given
                for step in steps[at : count if is_recording() else at + 1]:
                    yield from step.run(values)
                    at += 1
                given = self._interpreter.still_needed(values, at, constants)
        return [given[name] if name in given else constants[name] for name in self.outputs]

    def _run_stage(self, start: int, given: Values) -> tuple[int, Values]:
        """Run as many steps as one recording holds. Gives the next step, and the new values."""
        fixed: Values = {}
        key: list[Hashable] = [start]
        names, args = [], []
        for name, value in given.items():
            if type(value) is np.ndarray and value.size <= SMALL and name in self.shaping:
                fixed[name] = value = value.copy()
                key += name, value.shape, value.dtype, value.tobytes()
            else:
                names.append(name)
                args.append(value)
                key += name, _outline(value)
        stage = self._stages.pop(signature := tuple(key), None)
        stage = stage or jit(partial(self._interpreter.record, start, fixed, names))
        self._stages[signature] = stage
        if len(self._stages) > MAX_RECORDINGS:
            del self._stages[next(iter(self._stages))]
        return stage(*args)


def _outline(value: Any) -> Hashable:
    return tuple(map(_outline, value)) if isinstance(value, list) else getattr(value, "shape", None)


# From a model's graph to a program: checks, constants, rewrites, and where each value lives.
# All that a model needs and does not have here is found before anything runs.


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
                is_unpacked = element in (UINT4, INT4) and operation.op in TAKE_4_BITS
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
    if operation.op == "Reshape" and inputs[0].dtype == np.uint8 and inputs[0].size > MAX_FOLDED:
        return False  # A table may share its packed weights with a product.
    with suppress(ValueError, IndexError):  # In a branch, it may never have been meant to run.
        run_blocking(_step(operation).run(constants))
        return True
    return False


def _shaping(step: Step, shaping: set[str]) -> list[str]:
    """Those of the step's inputs that had better be on the host."""
    operator = step.operator
    if operator.folds and shaping.intersection(step.outputs):
        return step.inputs
    found = [step.inputs[at] for at in operator.shaping if at < len(step.inputs)]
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
