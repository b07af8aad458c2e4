"""Finding, before anything runs, all that a model needs and does not have here."""

from collections.abc import Iterator
from typing import Any

from pyweb_tensor.onnx_graph.model import DTYPES, Data, Graph, Operation, element_name
from pyweb_tensor.onnx_graph.table import NEWEST_OPSET, Operator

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
