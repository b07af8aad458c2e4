"""Python numbers that stay run-time values while `jit` records."""

import operator
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.modes import caller


class Step(NamedTuple):
    slot: Any  # A slice of them, if it is an effect that gives a tuple.
    function: Callable[..., Any]
    sources: tuple[int, ...]
    is_specialized: bool  # The recording holds only while this gives the same value.
    line: str  # Of the program, if it is specialized.


class HostProgram:
    """The host's work in a recorded call, on numbered values. The arguments come first.

    `checks` have no effects, so they can tell whether the recording fits a call. `effects` follow.
    """

    def __init__(
        self, refuse: Callable[[str], None] | None = None, locate: Callable[[], str] = str
    ) -> None:
        """`refuse` is told what cannot be replayed, and `locate` gives the line that is running."""
        self.values: list[Any] = []
        self.checks: list[Step] = []
        self.effects: list[Step] = []
        self.needs: list[Callable[[], Any]] = []  # Weak references to what the steps work on.
        self.caller: Any = caller()  # None once the recording has ended.
        self.is_in_effect = False
        self.refuse = refuse
        self.locate = locate
        self._known: dict[Hashable, int] = {}
        self.bound: dict[Hashable, Callable[..., Any]] = {}  # See `effects.weakly`.
        self.assigned: set[Hashable] = set()  # The settings that it gives symbolic values.
        self.unforeseen: set[Hashable] = set()  # Those that an effect may move to or from zero.
        self._constants: list[int] = []
        self._is_resumed = False

    def argument(self, value: float) -> "SymbolicScalar":
        return SymbolicScalar(self, self._slot(value), True)

    def derive(
        self, function: Callable[..., Any], args: Any, is_specialized: bool = False
    ) -> "SymbolicScalar":
        is_pure = self._is_resumed or all(x.is_pure for x in args if is_symbolic(x))
        if self.is_in_effect and self.refuse:
            self.refuse("a schedule reads a number that keeps changing; step it outside")
        if is_specialized and not is_pure and self.refuse:
            self.refuse(
                "its Python code needs a value that changes during a step, such as a learning "
                "rate; look at that outside the function"
            )
        key = (function, is_specialized, *(x.slot if is_symbolic(x) else repr(x) for x in args))
        if key not in self._known:
            steps = self.checks if is_pure else self.effects
            self._known[key] = self._add(steps, function, args, is_specialized)
        return SymbolicScalar(self, self._known[key], is_pure)

    def effect(self, function: Callable[..., Any], args: Any) -> Any:
        """What the function gives, with symbolic numbers: None, one number or a tuple of them."""
        self.is_in_effect = True
        try:
            slot = self._add(self.effects, function, args, False)
        finally:
            self.is_in_effect = False
        value = self.values[slot]
        if not isinstance(value, tuple):
            return None if value is None else SymbolicScalar(self, slot, False)
        self.values[slot:] = value
        self.effects[-1] = self.effects[-1]._replace(slot=slice(slot, len(self.values)))
        return tuple(SymbolicScalar(self, at, False) for at in range(slot, len(self.values)))

    def check(self, arguments: list[Any]) -> list[Any] | None:
        """The values for a call, as far as the checks go; None if the recording does not fit."""
        for needed in self.needs:
            if needed() is None:
                return None
        recorded = self.values
        values = arguments + recorded[len(arguments) :]
        value_at = values.__getitem__
        try:
            for slot, function, sources, is_specialized, _ in self.checks:
                values[slot] = found = function(*map(value_at, sources)) if sources else function()
                if is_specialized and found != recorded[slot]:
                    return None
        except (ArithmeticError, LookupError, ValueError):  # The function itself will raise it.
            return None
        return values

    def line_that_needs(self, arguments: list[Any]) -> str | None:
        """Where the recording was specialized to other numbers than these, if it was."""
        values = arguments + self.values[len(arguments) :]
        for slot, function, sources, is_specialized, line in self.checks:
            if sources:
                try:
                    values[slot] = function(*[values[at] for at in sources])
                except (ArithmeticError, LookupError, ValueError):
                    return None
                if is_specialized and values[slot] != self.values[slot]:
                    return line
        return None

    def constants(self) -> list[str]:
        """The plain numbers that its steps take."""
        found = [self.values[slot] for slot in self._constants]
        return [repr(x) for x in found if isinstance(x, (Real, complex))]

    def extend(self, other: "HostProgram", checks: list[Step]) -> None:
        """Take over the last checks of a longer program, which was like this one up to there."""
        self.values += other.values[len(self.values) :]
        self.checks += checks
        for slot, function, sources, _, _ in checks:
            self.values[slot] = function(*[self.values[at] for at in sources])

    def snapshot(self) -> "HostProgram":
        """The program as it is now, for replays."""
        program = HostProgram()
        program.caller, program.values, program.needs = None, [*self.values], self.needs
        program.checks, program.effects = [*self.checks], [*self.effects]
        return program

    @contextmanager
    def resumed(self, values: list[Any], is_open: bool) -> Iterator[None]:
        """A block in which its symbolic scalars have the values of a finished replay.

        If it `is_open`, what is done with them is recorded as new checks, on those as arguments.
        """
        outer = vars(self).copy()
        try:
            self.values, self.checks, self.effects, self.needs = [*values], [], [], []
            self._known, self._constants, self._is_resumed = {}, [], True
            self.caller = caller() if is_open else None
            yield
        finally:
            vars(self).update(outer)

    def finish(self, values: list[Any]) -> None:
        value_at = values.__getitem__
        for slot, function, sources, _, _ in self.effects:
            values[slot] = function(*map(value_at, sources)) if sources else function()
        assert len(values) == len(self.values), "an effect gave a tuple of another length"

    def _slot(self, value: Any) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _add(self, steps: list[Step], function: Any, args: Any, is_specialized: bool) -> int:
        first = len(self.values)
        sources = tuple(x.slot if is_symbolic(x) else self._slot(plain(x)) for x in args)
        self._constants += range(first, len(self.values))
        slot = self._slot(function(*[self.values[at] for at in sources]))
        steps.append(
            Step(slot, function, sources, is_specialized, self.locate() if is_specialized else "")
        )
        return slot


def _arithmetic(
    function: Callable[[Any, Any], Any], is_specialized: bool = False
) -> tuple[Any, Any]:
    def compute(a: Any, b: Any) -> Any:
        return specialized(function, a, b) if is_specialized else derive(function, a, b)

    def forward(self: "SymbolicScalar", other: Any) -> Any:
        return compute(self, other) if _is_number(other) else NotImplemented

    def reflected(self: "SymbolicScalar", other: Any) -> Any:
        return compute(other, self) if _is_number(other) else NotImplemented

    return forward, reflected


def _is_number(x: Any) -> bool:
    return isinstance(x, (Real, complex))


class SymbolicScalar:
    """A number in a `HostProgram`. Arithmetic on it is recorded; any other use specializes it.

    It passes `isinstance` as its value does. It is no subclass of `int` or `float`, since C code
    would then read it unnoticed. Outside its recording it acts as a plain number.
    """

    __slots__ = ("is_pure", "program", "slot")

    def __init__(self, program: HostProgram, slot: int, is_pure: bool) -> None:
        self.program = program
        self.slot = slot
        self.is_pure = is_pure  # It does not depend on an effect.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(plain(self))

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __and__, __rand__ = _arithmetic(operator.and_)
    __or__, __ror__ = _arithmetic(operator.or_)
    __xor__, __rxor__ = _arithmetic(operator.xor)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift)
    __divmod__, __rdivmod__ = _arithmetic(divmod, is_specialized=True)
    __lt__, __gt__ = _arithmetic(operator.lt, is_specialized=True)
    __le__, __ge__ = _arithmetic(operator.le, is_specialized=True)
    __eq__ = _arithmetic(operator.eq, is_specialized=True)[0]

    def __pow__(self, other: Any) -> Any:
        return _power(self, other) if _is_number(other) else NotImplemented

    def __rpow__(self, other: Any) -> Any:
        return _power(other, self) if _is_number(other) else NotImplemented

    def __neg__(self) -> Any:
        return derive(operator.neg, self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return derive(abs, self)

    def __invert__(self) -> Any:
        return derive(operator.invert, self)

    def __round__(self, digits: int | None = None) -> Any:
        return derive(round, self, digits)

    def __bool__(self) -> bool:
        return bool(specialized(bool, self))

    def __int__(self) -> int:
        return int(specialized(int, self))

    __trunc__ = __int__

    def __index__(self) -> int:
        return operator.index(fixed(self))

    def __float__(self) -> float:
        return float(fixed(self))

    def __hash__(self) -> int:
        return hash(fixed(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(fixed(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """As a Python number, which is weak beside an array. A tensor can take it symbolic."""
        if any(hasattr(type(x), "_wrap") for x in inputs):
            return NotImplemented
        if (
            method == "__call__"
            and not options
            and ufunc.nout == 1
            and all(map(_is_number, inputs))
        ):
            return derive(ufunc, *inputs)
        return getattr(ufunc, method)(*map(fixed, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        getattr(plain(self), name)  # Asking for what a number lacks specializes nothing.
        return getattr(fixed(self), name)

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return self.__class__, (fixed(self),)

    def __repr__(self) -> str:
        return repr(fixed(self))

    def __str__(self) -> str:
        return str(fixed(self))

    def __format__(self, spec: str) -> str:
        return format(fixed(self), spec)


def _power(base: Any, exponent: Any) -> Any:
    result = derive(pow, base, exponent)
    if is_symbolic(result) and result.is_pure:
        specialized(type, result)  # The signs decide between int, float and complex.
    return result


def plain(x: Any) -> Any:
    return x.program.values[x.slot] if type(x) is SymbolicScalar else x


def is_symbolic(x: Any) -> bool:
    return type(x) is SymbolicScalar and x.program.caller == caller()


def derive(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, symbolic if any argument is. It has to depend on nothing else."""
    for x in args:
        if is_symbolic(x):
            return x.program.derive(function, args)
    return function(*map(plain, args))


def specialized(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` as a plain value. `jit` records again for a call that changes it."""
    for x in args:
        if is_symbolic(x):
            return plain(x.program.derive(function, args, is_specialized=True))
    return function(*map(plain, args))


def fixed(x: Any) -> Any:
    """The plain value of a number that may be symbolic."""
    if type(x) is not SymbolicScalar:
        return x
    if isinstance(value := specialized(operator.pos, x), (float, np.floating)) and value == 0:
        specialized(repr, x)  # For its sign.
    return value
