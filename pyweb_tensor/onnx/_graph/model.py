"""What an ONNX file holds, as plain records."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, DType, as_dtype, bfloat16
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.tensor import Tensor, new_array

# ONNX's names for its element types, in the order of their codes.
_ELEMENTS = """
    undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64
    complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4
    float4e2m1 float8e8m0 uint2 int2 float6e2m3 float6e3m2
"""
ELEMENTS = dict(enumerate(_ELEMENTS.split()))
DTYPES: dict[int, DType] = {
    code: as_dtype({"float": "float32", "double": "float64"}.get(name, name))
    for code, name in ELEMENTS.items()
    if 0 < code <= 16 and name != "string"
}
UINT4, INT4 = 21, 22


def element_name(code: int) -> str:
    return ELEMENTS.get(code, f"number {code}")


class Data(NamedTuple):
    """A stored tensor. `flat` has bfloat16 as bits and 4-bit integers in pairs, or is None."""

    element: int
    shape: Shape
    flat: Array | None

    def value(self) -> Array | Tensor:
        """An array, unless NumPy lacks the dtype."""
        if self.flat is None or self.element not in DTYPES:
            raise DTypeError(f"no tensor has the ONNX type {element_name(self.element)}")
        array = self.flat.reshape(self.shape)
        if DTYPES[self.element] is bfloat16:
            return new_array(stored(array, None, bfloat16))
        return array

    def tensor(self) -> Tensor:
        """4-bit integers become 8-bit ones."""
        if self.flat is not None and self.element in (UINT4, INT4):
            pairs = self.flat.view(np.int8 if self.element == INT4 else np.uint8)
            wide = np.stack([pairs << 4 >> 4, pairs >> 4], -1).reshape(-1)
            return new_array(stored(wide[: prod(self.shape)].reshape(self.shape)))
        value = self.value()
        return value if isinstance(value, Tensor) else new_array(stored(value))


class Port(NamedTuple):
    """An input or output of a graph."""

    name: str
    type: str  # Such as "tensor(float)" or "seq(tensor(int64))".
    element: int | None  # None if the type is not made of tensors.
    shape: list[int | str | None] | None


class Operation(NamedTuple):
    """A node of a graph. An input or output that is left out has the name ""."""

    op: str  # With its domain in front, unless that is the standard one.
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]

    def uses(self) -> list[str]:
        """Its inputs, and what its subgraphs take from outside themselves."""
        found = self.inputs
        for graph in self.attributes.values():
            if isinstance(graph, Graph):
                used, made = {port.name for port in graph.outputs}, set(graph.initializers)
                for operation in graph.operations:
                    used.update(operation.uses())
                    made.update(operation.outputs)
                found = [*found, *(used - made - {port.name for port in graph.inputs})]
        return found


class Reference(NamedTuple):
    """In a function, an attribute whose value the caller gives."""

    name: str


class Graph(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    initializers: dict[str, Data]
    operations: list[Operation]


class Function(NamedTuple):
    body: Graph
    defaults: dict[str, Any]
    opset: int | None


class ModelMetadata(NamedTuple):
    """What a model says about itself, under onnxruntime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Model(NamedTuple):
    graph: Graph
    opset: int | None
    functions: dict[str, Function]
    metadata: ModelMetadata
