"""How operators are declared.

An operator is a function. Inputs come by position and attributes by name, so an attribute that a
later opset made an input is one parameter. An attribute with no parameter is refused. `opset` and
`outputs`, if it has them, get the model's opset and the number of results that are asked for.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from inspect import CO_GENERATOR, CO_VARARGS
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

NEWEST_OPSET = 29
OWN = "pyweb_tensor."  # The domain of the operators that only rewrites make.


class Operator:
    """`static` names the inputs that have to be on the host, such as shapes.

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
