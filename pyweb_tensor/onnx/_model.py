"""An ONNX model as plain data, and reading one from its file and the external data beside it."""

import os
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array, DType, as_dtype, bfloat16
from pyweb_tensor._src.graph.errors import DTypeError, FormatError
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.io.contents import Progress
from pyweb_tensor._src.io.entries import is_possible
from pyweb_tensor._src.io.files import MissingPartError, is_url, name_of, whole, with_contents
from pyweb_tensor._src.io.sources import ONNX_MODELS, ModelSource, hub_file
from pyweb_tensor._src.tensor.tensor import Tensor, new_array
from pyweb_tensor.onnx._protobuf import DecodeError, Message, decode, message_classes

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


# The parts of ONNX's file format that are read.
# A string that is not UTF-8 is refused, so prose, which need not be, is bytes.
MESSAGES = {
    "Model": """
        ir_version:1:int64 producer_name:2:bytes domain:4:string model_version:5:int64
        doc_string:6:bytes graph:7:Graph opset_import:8:Opset* metadata_props:14:Note*
        functions:25:Function*
    """,
    "Opset": "domain:1:string version:2:int64",
    "Entry": "key:1:string value:2:string",
    "Note": "key:1:string value:2:bytes",
    "Graph": """
        node:1:Node* name:2:string initializer:5:Tensor* doc_string:10:bytes input:11:Value*
        output:12:Value* sparse_initializer:15:bytes*
    """,
    "Function": """
        name:1:string input:4:string* output:5:string* node:7:Node* opset_import:9:Opset*
        domain:10:string attribute_proto:11:Attribute* overload:13:string
    """,
    "Node": """
        input:1:string* output:2:string* name:3:string op_type:4:string attribute:5:Attribute*
        domain:7:string overload:8:string
    """,
    "Attribute": """
        name:1:string f:2:float i:3:int64 s:4:bytes t:5:Tensor g:6:Graph floats:7:float*
        ints:8:int64* strings:9:bytes* type:20:int32 ref_attr_name:21:string
    """,
    "Tensor": """
        dims:1:int64* data_type:2:int32 float_data:4:float* int32_data:5:int32* int64_data:7:int64*
        name:8:string raw_data:9:bytes double_data:10:double* uint64_data:11:uint64*
        external_data:13:Entry* data_location:14:int32
    """,
    "Value": "name:1:string type:2:Type",
    "Type": """
        tensor_type:1:TensorType sequence_type:4:Holder map_type:5:bytes opaque_type:7:bytes
        sparse_tensor_type:8:bytes optional_type:9:Holder
    """,
    "Holder": "elem_type:1:Type",
    "TensorType": "elem_type:1:int32 shape:2:Shape",
    "Shape": "dim:1:Dimension*",
    "Dimension": "dim_value:1:int64 dim_param:2:string",
}
MODEL = message_classes(MESSAGES)["Model"]

STANDARD_DOMAINS = ("", "ai.onnx")
FLOAT, INT, STRING, TENSOR, GRAPH, FLOATS, INTS, STRINGS = range(1, 9)
VALUE_FIELDS = dict(enumerate(("f", "i", "s", "t", "g", "floats", "ints", "strings"), FLOAT))
EXTERNAL = 1


def read_model(file: Any, progress: Progress | None = None) -> Steps[Model]:
    """The model at a path or URL, on the Hub, or in bytes or a file, unless it has been read."""
    if isinstance(file, Model):
        return file
    if found := hub_file(file):
        return (yield from read_from(ModelSource(found[0], progress=progress), found[1]))
    source = None
    if isinstance(file, (str, os.PathLike)):
        if not is_url(file) and not Path(file).expanduser().is_file():
            raise FileNotFoundError(
                f"there is no file {file}; give the path or URL of a .onnx file, or name one on "
                "the Hub as owner/model/file.onnx"
            )
        source, name = ModelSource.beside(file, progress)
        data = yield from source.with_file(name, whole)
    else:
        data = yield from with_contents(file, whole)
    reader = _Reader(name_of(file), source)
    message = reader.parse(data)
    del data
    return (yield from reader.model(message))


def read_from(source: ModelSource, name: str) -> Steps[Model]:
    """One of a pretrained model's files."""
    reader = _Reader(f"{name} of {source.name}", source.folder_of(name))
    return (yield from reader.model(reader.parse((yield from source.with_file(name, whole)))))


def find_model(source: ModelSource) -> Steps[Model | None]:
    """The ONNX model among a pretrained model's files, if it has one."""
    for name in ONNX_MODELS:
        try:
            return (yield from read_from(source, name))
        except MissingPartError:
            raise
        except FileNotFoundError:
            continue
    return None


def read_weights(
    file: Any, progress: Progress | None = None
) -> Steps[tuple[dict[str, Tensor], dict[str, str]]]:
    """A model's initializers and metadata."""
    model = yield from read_model(file, progress)
    tensors = {name: data.tensor() for name, data in model.graph.initializers.items()}
    return tensors, model.metadata.custom_metadata_map


def external_files(name: str, data: memoryview) -> list[str]:
    """The files in which the model of these bytes keeps tensors, relative to its own folder."""
    return sorted(set(_locations(_Reader(name, None).parse(data))))


def _locations(message: Any) -> Iterator[str]:
    """A tensor may be an initializer or an attribute, of a subgraph or a function too."""
    if getattr(message, "data_location", None) == EXTERNAL:
        yield {entry.key: entry.value for entry in message.external_data}.get("location", "")
    for value in vars(message).values():
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, Message):
                yield from _locations(part)


class _Reader:
    def __init__(self, name: str, source: ModelSource | None) -> None:
        self._name = name
        self._source = source
        self._files: dict[str, memoryview] = {}

    def parse(self, data: memoryview) -> Any:
        try:
            message = decode(MODEL, data)
        except DecodeError:
            message = MODEL()
        if not vars(message).keys() >= {"graph", "opset_import"}:
            raise FormatError(
                f"{self._name} ({len(data)} bytes) is cut off or damaged, or is no ONNX model"
            )
        return message

    def model(self, message: Any) -> Steps[Model]:
        functions = {}
        for function in message.functions:
            inputs, outputs = (
                [Port(name, "", 0, None) for name in names]
                for names in (function.input, function.output)
            )
            body = Graph(inputs, outputs, {}, (yield from self._operations(function.node)))
            defaults = yield from self._attributes(function.attribute_proto)
            functions[_full_name(function, function.name)] = Function(
                body, defaults, _opset(function)
            )
        metadata = ModelMetadata(
            _prose(message.producer_name),
            message.graph.name,
            message.domain,
            _prose(message.doc_string),
            _prose(message.graph.doc_string),
            message.model_version,
            {note.key: _prose(note.value) for note in message.metadata_props},
        )
        return Model((yield from self._graph(message.graph)), _opset(message), functions, metadata)

    def _graph(self, graph: Any) -> Steps[Graph]:
        if graph.sparse_initializer:
            raise NotImplementedError(f"{self._name} has sparse initializers; store them dense")
        initializers = {}
        for tensor in graph.initializer:
            initializers[tensor.name] = yield from self._data(tensor)
        inputs, outputs = (
            [Port(value.name, *_type(value.type)) for value in values]
            for values in (graph.input, graph.output)
        )
        if not all(port.name for port in (*inputs, *outputs)):
            raise FormatError(f"{self._name} is damaged: a graph's input or output has no name")
        return Graph(inputs, outputs, initializers, (yield from self._operations(graph.node)))

    def _operations(self, nodes: Any) -> Steps[list[Operation]]:
        operations = []
        for node in nodes:
            attributes = yield from self._attributes(node.attribute)
            op = _full_name(node, node.op_type)
            if not (node.op_type and node.output):
                raise FormatError(f"{self._name} is damaged: a node {op!r} lacks its op or outputs")
            operations.append(Operation(op, node.name, [*node.input], node.output, attributes))
        return operations

    def _attributes(self, attributes: Any) -> Steps[dict[str, Any]]:
        found: dict[str, Any] = {}
        for attribute in attributes:
            kind = attribute.type
            if attribute.ref_attr_name:
                found[attribute.name] = Reference(attribute.ref_attr_name)
            elif not kind:
                raise FormatError(
                    f"{self._name}: the attribute {attribute.name!r} has no type; the file is "
                    "damaged, or of IR version 1 and has to be exported again"
                )
            elif not _is_as_declared(attribute):
                raise FormatError(
                    f"{self._name} is damaged: the attribute {attribute.name!r} has a value that "
                    "is not of its type"
                )
            elif kind == TENSOR:
                found[attribute.name] = yield from self._data(attribute.t)
            elif kind == GRAPH:
                found[attribute.name] = yield from self._graph(attribute.g)
            else:
                found[attribute.name] = _plain(attribute)
        return found

    def _data(self, tensor: Any) -> Steps[Data]:
        element, shape = tensor.data_type, tuple(tensor.dims)
        if element in (UINT4, INT4):
            dtype, count = np.dtype(np.uint8), (prod(shape) + 1) // 2
        elif element in DTYPES:
            dtype, count = np.dtype(DTYPES[element]._stored), prod(shape)
        else:
            return Data(element, shape, None)
        raw: bytes | memoryview
        if tensor.data_location == EXTERNAL:
            raw = yield from self._external(tensor, count * dtype.itemsize)
        else:
            raw = tensor.raw_data or _listed(tensor, dtype).tobytes()
        if len(raw) != count * dtype.itemsize or not is_possible(shape):
            raise FormatError(
                f"{self._name}: tensor {tensor.name!r} of shape {shape} needs "
                f"{count * dtype.itemsize} bytes and has {len(raw)}; a file is damaged or cut off"
            )
        return Data(element, shape, np.require(np.frombuffer(raw, dtype), requirements="A"))

    def _external(self, tensor: Any, nbytes: int) -> Steps[memoryview]:
        place = {entry.key: entry.value for entry in tensor.external_data}
        location, numbers = place.get("location"), (place.get("offset", "0"), place.get("length"))
        what = f"{self._name} keeps tensor {tensor.name!r} in {location!r}"
        if not location or not all(text.isdecimal() for text in numbers if text is not None):
            raise FormatError(f"{what}, at a place that makes no sense: {place}")
        if self._source is None:
            raise FormatError(f"{what}; give the model's path or URL, so that it can be found")
        if location not in self._files:
            try:
                self._files[location] = yield from self._source.with_file(location, whole)
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
                raise MissingPartError(f"{what}, which is not beside it ({error})") from None
        return self._files[location][int(numbers[0]) :][: int(numbers[1] or nbytes)]


def _listed(tensor: Any, dtype: Any) -> Array:
    """The elements of a tensor that has them as numbers, not as bytes."""
    if tensor.float_data:
        return np.array(tensor.float_data, np.float32)
    if tensor.double_data:
        return np.array(tensor.double_data, np.float64)
    if tensor.uint64_data:
        return np.array(tensor.uint64_data, np.uint64).astype(dtype)
    numbers = np.array(tensor.int64_data or tensor.int32_data, np.int64)
    return numbers.astype(f"u{min(dtype.itemsize, 8)}")  # Half floats are listed as their bits.


def _plain(attribute: Any) -> Any:
    kind = attribute.type
    if kind in (FLOAT, INT):
        return attribute.f if kind == FLOAT else attribute.i
    if kind in (FLOATS, INTS):
        return list(attribute.floats if kind == FLOATS else attribute.ints)
    if kind == STRING:
        return _prose(attribute.s)
    if kind == STRINGS:
        return [_prose(text) for text in attribute.strings]
    return kind  # No operator looks into any other kind, such as a type.


def _prose(text: bytes) -> str:
    return text.decode(errors="replace")


def _is_as_declared(attribute: Any) -> bool:
    """Whether it has no value but of the type that it gives."""
    fields = {name for name, value in vars(attribute).items() if value} - {"name", "type"}
    return fields <= {VALUE_FIELDS.get(attribute.type)}


def _type(kind: Any) -> tuple[str, int | None, list[int | str | None] | None]:
    for field, word in (("sequence_type", "seq"), ("optional_type", "optional")):
        if field in vars(kind):
            inner, element, shape = _type(getattr(kind, field).elem_type)
            return f"{word}({inner})", element, shape
    for field in ("map_type", "opaque_type", "sparse_tensor_type"):
        if field in vars(kind):
            return field.removesuffix("_type"), None, None
    tensor, shape = kind.tensor_type, None
    if "shape" in vars(tensor):
        shape = [
            dim.dim_value
            if "dim_value" in vars(dim) and dim.dim_value >= 0
            else dim.dim_param or None
            for dim in tensor.shape.dim
        ]
    return f"tensor({element_name(tensor.elem_type)})", tensor.elem_type, shape


def _full_name(message: Any, name: str) -> str:
    name = name if message.domain in STANDARD_DOMAINS else f"{message.domain}.{name}"
    return f"{name}:{message.overload}" if message.overload else name


def _opset(message: Any) -> int | None:
    return next((o.version for o in message.opset_import if o.domain in STANDARD_DOMAINS), None)
