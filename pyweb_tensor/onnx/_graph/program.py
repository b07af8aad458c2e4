"""Running a graph as recordings of `pw.jit`.

Most graphs are one recording for each set of input shapes. Where a step needs a value that only
the device has, the recording ends, that step runs by itself, and another recording starts.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.api.creation import zeros
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph.errors import DTypeError, FormatError, ShapeError
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.transforms.jit import MAX_RECORDINGS, jit
from pyweb_tensor.onnx._graph.model import DTYPES, Port
from pyweb_tensor.onnx._graph.operator import (
    MAX_FOLDED,
    SMALL,
    CannotRecordError,
    Operator,
    on_device,
    on_host,
)

Values = dict[str, Any]
# What Python raises when a node gives its op a number for a list, a stride of 0, and the like.
MISFITS = (TypeError, LookupError, AttributeError, ArithmeticError)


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
        if operator.waits and modes.recording:
            raise CannotRecordError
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
        """Each output, stacked over no turns of a loop."""
        return [
            zeros(
                (0, *(n if type(n) is int else 0 for n in port.shape or ())),
                DTYPES.get(port.element or 1),
            )
            for port in self.program.ports
        ]


def _bound(attribute: Any, outer: Values) -> Any:
    return Body(attribute, outer) if isinstance(attribute, Program) else attribute


class _Script:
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
        try:
            for step in self.steps[start:]:
                run_blocking(step.run(values))
                at += 1
        except CannotRecordError:
            pass
        return at, self.still_needed(values, at, old)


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
        self._script = _Script(constants, steps, self.outputs)
        made = {*inputs, *constants, "", *(name for step in steps for name in step.outputs)}
        self.captured = [name for name in self._script.last_use if name not in made]
        self._stages: dict[Hashable, Callable[..., tuple[int, Values]]] = {}

    def run(self, given: Values) -> Steps[list[Any]]:
        constants, steps = self._script.constants, self._script.steps
        at, count = 0, len(steps)
        while at < count:
            if not modes.recording:
                at, made = self._play(at, given)
                given |= made
            if at < count:
                values = constants | given
                for step in steps[at : count if modes.recording else at + 1]:
                    yield from step.run(values)
                    at += 1
                given = self._script.still_needed(values, at, constants)
        return [given[name] if name in given else constants[name] for name in self.outputs]

    def _play(self, start: int, given: Values) -> tuple[int, Values]:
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
        stage = stage or jit(partial(self._script.record, start, fixed, names))
        self._stages[signature] = stage
        if len(self._stages) > MAX_RECORDINGS:
            del self._stages[next(iter(self._stages))]
        return stage(*args)


def _outline(value: Any) -> Hashable:
    return tuple(map(_outline, value)) if isinstance(value, list) else getattr(value, "shape", None)
