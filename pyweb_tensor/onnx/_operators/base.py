"""How operators are declared, and the values that flow between them.

An operator is a function. Inputs come by position and attributes by name, so an attribute that a
later opset made an input is one parameter. An attribute with no parameter is refused. `opset` and
`outputs`, if it has them, get the model's opset and the number of results that are asked for.
"""

from collections.abc import Callable, Collection
from contextvars import ContextVar
from functools import cached_property
from inspect import CO_GENERATOR, CO_VARARGS
from typing import Any, TypeVar

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array, DType, as_dtype, working
from pyweb_tensor._src.graph.errors import JitError
from pyweb_tensor._src.graph.modes import is_tracing, jit_recording, refuse_in_jit
from pyweb_tensor._src.graph.node import constant
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, wrap

F = TypeVar("F", bound=Callable[..., Any])

NEWEST_OPSET = 29
OWN = "pyweb_tensor."  # The domain of the operators that only rewrites make.


class Operator:
    """`static` names the inputs that have to be on the host, such as shapes. One that it
    `prefers_host` for is kept there if it can be, and otherwise comes as a tensor.

    The others come as tensors, with three exceptions. If it `folds`, they stay NumPy arrays when
    all are. If it `passes`, each comes as it is, and it folds them itself. If it `measures`, each
    comes as it is, and only its shape matters. If it `waits`, it reads from the device.

    Opsets before `since` meant something else. `also` names the attributes that its `**` takes,
    and `choices` has the values that some attributes may have.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        static: str = "",
        prefers_host: str = "",
        folds: bool = False,
        passes: bool = False,
        measures: bool = False,
        waits: bool = False,
        since: int = 1,
        results: int | None = 1,
        also: str = "",
        **choices: Collection[Any],
    ) -> None:
        code = function.__code__
        self.function = function
        self.parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.max_inputs = None if code.co_flags & CO_VARARGS else code.co_argcount
        self.static = [self.parameters.index(name) for name in static.split()]
        self.shaping = [*self.static, *map(self.parameters.index, prefers_host.split())]
        self.has_steps = bool(code.co_flags & CO_GENERATOR)
        self.folds, self.waits = folds or passes, waits
        self.takes_any = passes or measures or self.has_steps
        self.attributes = {*self.parameters, *also.split()}
        self.since, self.results, self.choices = since, results, choices

    @cached_property
    def required(self) -> list[str]:
        """The parameters that have no default."""
        count = self.function.__code__.co_argcount
        by_position = self.parameters[: count - len(self.function.__defaults__ or ())]
        optional = self.function.__kwdefaults__ or {}
        return [*by_position, *(name for name in self.parameters[count:] if name not in optional)]


class Table(dict[str, Operator]):
    """A module's operators, by their names in ONNX."""

    def add(self, names: str, **traits: Any) -> Callable[[F], F]:
        def declare(function: F) -> F:
            self.update(dict.fromkeys(names.split(), Operator(function, **traits)))
            return function

        return declare


# The values that flow through a graph.
#
# One is a NumPy array if the host knows it while recording, as it does constants and shapes, and
# otherwise a tensor. A sequence is a list, and an optional that is empty is None.

Value = TypeVar("Value", Tensor, Array)
SMALL = 16  # Elements in an array that may be a shape, and so may select a recording.
MAX_FOLDED = 2**16  # Elements in an array that the host makes out of smaller ones.
READS_VALUES = "this ONNX model has to read values to find its shapes or its path"

records_stage: ContextVar[bool] = ContextVar("records_stage", default=False)


class CannotRecordError(JitError):
    """What comes next depends on values that only the device will have."""

    def __init__(self) -> None:
        super().__init__(f"{READS_VALUES}; call the session outside any transform")


def is_in_stage() -> bool:
    """Whether the session's own recording is open, which can end before any step."""
    return records_stage.get() and jit_recording() is not None


def before_reading() -> None:
    if is_tracing() or is_in_stage():
        raise CannotRecordError
    refuse_in_jit(READS_VALUES)


def on_host(x: Any) -> Steps[Any]:
    if not isinstance(x, Tensor):
        return x
    before_reading()
    return (yield from read(node_of(x)))


def on_device(x: Any) -> Any:
    if type(x) is not np.ndarray:
        return x
    if x.size == 1 or (x.size and not any(x.strides)):
        return wrap(constant(x.flat[0].item(), as_dtype(x.dtype), x.shape))
    return Tensor(x)


def library(x: Any) -> Any:
    """The module whose functions suit the value."""
    return pw if isinstance(x, Tensor) else np


def converted(x: Any, dtype: DType) -> Any:
    if isinstance(x, Tensor) or dtype is pw.bfloat16:
        return on_device(x).astype(dtype, copy=False)
    return x.astype(dtype.dtype, copy=False)


def widened(x: Value) -> Value:
    """Half floats as float32, so that a formula is rounded only at its end."""
    wide: Value = converted(x, working(as_dtype(x.dtype))) if x.dtype.kind == "f" else x
    return wide


def ints(x: Any) -> list[int]:
    """An attribute or an input that lists integers, where None lists none."""
    if x is None:
        return []
    return x if isinstance(x, list) else [int(n) for n in np.ravel(x).tolist()]


def number(x: Any) -> Any:
    """An attribute or an input that has one element."""
    return x.item() if isinstance(x, np.ndarray) else x


def along(x: Any, axis: int, rank: int) -> Any:
    """A vector, ready to broadcast along one axis."""
    return (
        x.reshape((-1,) + (1,) * (rank - 1 - axis % max(rank, 1))) if x.size != 1 else x.reshape(())
    )


def halves(packed: Any) -> Any:
    """The two 4-bit integers in each byte along the last axis, the low one first."""
    shifts = library(packed).arange(2).astype(packed.dtype) * 4
    return (packed[..., None] << (4 - shifts) >> 4).reshape(*packed.shape[:-1], -1)


def one_a_block(zeros: Any, shape: tuple[int, ...], bits: int) -> Any:
    """Zero points in the shape of the scales. Those of 4 bits come in pairs if they are uint8."""
    zeros = zeros.reshape(*shape[:-1], -1)
    if bits == 4 and zeros.dtype == np.uint8:
        return halves(zeros)[..., : shape[-1]].astype(np.int8)
    return zeros
