"""A loaded model."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import IO, Any, NamedTuple, Self

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor._src.graph.dtypes import bfloat16
from pyweb_tensor._src.graph.errors import DTypeError, FormatError, ShapeError
from pyweb_tensor._src.graph.functions.gather import known
from pyweb_tensor._src.io.contents import Progress
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, new_array
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.onnx._cache import find_cache
from pyweb_tensor.onnx._model import DTYPES, Graph, Model, ModelMetadata, Port, read_model
from pyweb_tensor.onnx._operators.base import SMALL, on_host
from pyweb_tensor.onnx._program import MISFITS, build
from pyweb_tensor.onnx._rewriting import in_range

ModelFile = str | PathLike[str] | bytes | IO[bytes] | Model


def described(port: Port) -> str:
    return f"{port.name!r}, a {port.type}" + (
        "" if port.shape is None else f" of shape {port.shape}"
    )


def accepted(port: Port, value: Any) -> Any:
    """The value as an array, a tensor, a list of those or None. Only lists are converted."""
    if value is None and port.type.startswith("optional"):
        return None
    if "seq(" not in port.type:
        return _checked(port, value)
    if not isinstance(value, (list, tuple)):
        raise DTypeError(f"got a {type(value).__name__}, but the model expects {described(port)}")
    return [Tensor(_checked(port, item)) for item in value]


def _checked(port: Port, value: Any) -> Any:
    if isinstance(value, Tensor):
        value = as_tensor(value)
    elif type(value) is not np.ndarray:
        value = _converted(port, value)
    dtype, sizes = DTYPES.get(port.element or 0), port.shape
    if dtype and (dtype is bfloat16 or value.dtype != dtype):
        if value.dtype.name != dtype.name:
            raise DTypeError(
                f"got {value.dtype}, but the model expects {described(port)}; "
                f"convert it with .astype({dtype.name!r})"
            )
        if not isinstance(value, Tensor):  # It has ml_dtypes' bfloat16, or the other byte order.
            value = Tensor(value.astype(dtype.dtype), dtype)
    if sizes is not None and (
        len(sizes) != value.ndim
        or any(a != b for a, b in zip(sizes, value.shape, strict=True) if type(a) is int)
    ):
        raise ShapeError(f"got shape {value.shape}, but the model expects {described(port)}")
    return value


def _converted(port: Port, value: Any) -> Any:
    """Python's numbers take the model's dtype, unless that would cut off fractions."""
    array = np.asarray(browser.from_js(value) if browser.is_js(value) else value)
    dtype = DTYPES.get(port.element or 0)
    if dtype is None or not isinstance(value, (list, tuple, int, float)):
        return array
    kinds = "biuf" if dtype.kind in "fc" else "biu" if dtype.kind in "iu" else "b"
    if array.size and array.dtype.kind not in kinds:
        raise DTypeError(f"got {array.dtype} values, but the model expects {described(port)}")
    return Tensor(value, dtype) if dtype is bfloat16 else np.array(value, dtype.dtype)


def index_limits(graph: Graph) -> dict[str, int]:
    """For inputs that only index stored tables, as token ids do, the length of the shortest."""
    limits: dict[str, int] = {}
    others = set(graph.initializers)
    for operation in graph.operations:
        if operation.op == "Gather" and len(operation.inputs) == 2:
            table, name = graph.initializers.get(operation.inputs[0]), operation.inputs[1]
            if table and table.shape and not operation.attributes.get("axis"):
                limits[name] = min(table.shape[0], limits.get(name, table.shape[0]))
            else:
                others.add(name)
    return {
        port.name: limits[port.name] for port in graph.inputs if port.name in limits.keys() - others
    }


class NodeArg(NamedTuple):
    """An input or output. A size in `shape` is a number, a name, or None if it is unknown."""

    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession:
    """An ONNX model from a path, a URL or bytes, run as our own ops on the default device.

    One on the Hugging Face Hub is named as `owner/model/onnx/model.onnx`.
    A model that needs something missing here raises `NotImplementedError`, which names all of it.
    `progress(file, done, total)` is told of the bytes as they arrive.
    """

    def __init__(self, path_or_bytes: ModelFile, *, progress: Progress | None = None) -> None:
        self._prepare(run_blocking(read_model(path_or_bytes, progress)))

    @classmethod
    async def create(cls, path_or_bytes: ModelFile, *, progress: Progress | None = None) -> Self:
        """The same, for where Python cannot block. It also waits for the default device."""
        session = cls.__new__(cls)
        session._prepare(await run_async(read_model(path_or_bytes, progress)))
        await run_async(devices.open_default())
        return session

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike | None]
    ) -> list[Any]:
        """Start the model, and return the named outputs, or all, as tensors.

        An input is a tensor or a NumPy array of the model's dtype, or a list. The first call with
        each set of shapes is recorded, and later ones replay it.
        """
        return run_blocking(self._run(output_names, input_feed))

    async def run_async(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike | None]
    ) -> list[Any]:
        """`run`, for a model that reads values to find its shapes where Python cannot block."""
        return await run_async(self._run(output_names, input_feed))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that `run` needs."""
        return [_arg(port) for port in self._inputs.values()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order that `run` gives them."""
        return [_arg(port) for port in self._outputs.values()]

    def get_modelmeta(self) -> ModelMetadata:
        """What the model says about itself."""
        return self._metadata

    def _prepare(self, model: Model) -> None:
        graph = model.graph
        self._metadata = model.metadata
        self._inputs = {p.name: p for p in graph.inputs if p.name not in graph.initializers}
        self._outputs = {port.name: port for port in graph.outputs}
        try:
            self._limits = index_limits(graph)
            self._program = build(model, self._limits)
            self._cache = find_cache(graph)
        except FormatError:
            raise
        except (ValueError, *MISFITS) as error:
            raise FormatError(
                f"the ONNX model is damaged: a node's inputs or attributes do not fit its op "
                f"({error!r})"
            ) from error

    def _run(self, names: Sequence[str] | None, feed: Mapping[str, Any]) -> Steps[list[Any]]:
        if names and (isinstance(names, str) or not self._outputs.keys() >= set(names)):
            raise ValueError(f"run: asked for {names!r}; list some of {list(self._outputs)}")
        if feed.keys() != self._inputs.keys():
            self._check_names(feed)
        given = {}
        for name, port in self._inputs.items():
            value = accepted(port, feed.get(name))
            if name in self._program.shaping and _may_be_shape(value):
                value = yield from on_host(value)
            if name in self._limits:
                given[in_range(name)] = np.array(self._is_in_range(name, value))
            given[name] = value
        length = self._cache.pad(given) if self._cache else None
        results = yield from self._program.run(given)
        found = dict(zip(self._program.outputs, results, strict=True))
        if self._cache and length is not None:
            self._cache.trim(found, length)
        return [_own(found[name]) for name in names or self._program.outputs]

    def _check_names(self, feed: Mapping[str, Any]) -> None:
        needed = [name for name, p in self._inputs.items() if not p.type.startswith("optional")]
        faults = [f"there is no input {name!r}" for name in feed if name not in self._inputs]
        faults += [f"the input {name!r} is missing" for name in needed if name not in feed]
        if faults:
            expected = "; ".join(map(described, self._inputs.values()))
            raise ValueError(f"run: {', and '.join(faults)}. The model expects {expected}")

    def _is_in_range(self, name: str, indices: Any) -> bool:
        """Checking on the host what is there anyway spares the device some kernels and a read."""
        if isinstance(indices, Tensor):
            indices = known(node_of(indices))
        if not isinstance(indices, np.ndarray) or not indices.size:
            return False
        limit = self._limits[name]
        for index in (int(indices.min()), int(indices.max())):
            if not -limit <= index < limit:
                raise IndexError(f"run: {name!r} has {index}, but indexes a table of {limit} rows")
        return True


def _may_be_shape(value: Any) -> bool:
    return isinstance(value, Tensor) and value.size <= SMALL and value.dtype.kind in "biu"


def _arg(port: Port) -> NodeArg:
    return NodeArg(port.name, port.type, list(port.shape or ()))


def _own(value: Any) -> Any:
    """A result that can be written to without changing an input, a weight or another result."""
    if isinstance(value, Tensor):
        return new_array(node_of(value))
    if isinstance(value, list):
        return [_own(item) for item in value]
    return None if value is None else Tensor(value)
