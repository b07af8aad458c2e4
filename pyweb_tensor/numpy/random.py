"""`numpy.random`, with NumPy's numbers for a seed: they are drawn on the host, and uploaded."""

import typing as _typing
from collections.abc import Callable as _Callable
from functools import partial as _partial, wraps as _wraps
from threading import local as _local
from typing import Any as _Any

import numpy.random as _numpys

from pyweb_tensor._src.graph.errors import JitError as _JitError
from pyweb_tensor._src.graph.modes import (
    is_recording as _is_recording,
    refuse_in_jit as _refuse_in_jit,
)
from pyweb_tensor.numpy._integers import IS_NARROW as _IS_NARROW
from pyweb_tensor.numpy._names import (
    call_numpy as _call_numpy,
    mirror as _mirror,
    with_wide_integers as _with_wide_integers,
)

_STATE = {"get_bit_generator", "get_state", "seed", "set_bit_generator", "set_state", "spawn"}
_drawing = _local()  # NumPy's generators call their own methods, and need NumPy's arrays back.


def _drawn(function: _Callable[..., _Any]) -> _Callable[..., _Any]:
    @_wraps(function, updated=())
    def call(*args: _Any, **options: _Any) -> _Any:
        if getattr(_drawing, "is_open", False):
            return function(*args, **options)
        _refuse_in_jit("it draws on the host; draw outside the function and pass the numbers")
        if _is_recording():
            raise _JitError(
                f"random.{function.__name__} draws on the host, so vmap or a loop would "
                "repeat its numbers; pass them as an argument, or use pw.random"
            )
        is_legacy = _IS_NARROW and function.__name__ == "randint"
        is_default = is_legacy and not any(map(_is_dtype, (*args, *options.values())))
        draw = _partial(_randint, function) if is_default else function
        try:
            _drawing.is_open = True
            result = _call_numpy(draw, *args, **options)
        finally:
            _drawing.is_open = False
        is_chosen = any(map(_sets_int32, (*args, *options.values())))
        return result if is_chosen else _with_wide_integers(result)

    return call


def _randint(numpys: _Callable[..., _Any], *args: _Any, **options: _Any) -> _Any:
    """With the range that it has on a desktop."""
    result = numpys(*args, **options, dtype="int64")
    return result if result.ndim else int(result)


def _is_dtype(x: _Any) -> bool:
    return isinstance(x, (type, str)) or hasattr(x, "kind")


def _sets_int32(x: _Any) -> bool:
    return x is not int and (_is_dtype(x) or getattr(x, "dtype", None) == "int32")


def _draws(names: list[str]) -> list[str]:
    return [name for name in names if name[0].islower() and name not in _STATE]


class _GeneratorType(type):
    """Wraps the methods that draw, and counts NumPy's own generators as instances."""

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, _Any]) -> None:
        super().__init__(name, bases, members)
        if cls.__module__ == __name__:
            for draw in _draws(dir(cls.__base__)):
                if callable(method := getattr(cls, draw)):
                    setattr(cls, draw, _drawn(method))

    def __instancecheck__(cls, x: _Any) -> bool:
        return issubclass(type(x), cls.__mro__[cls.__module__ == __name__])


if _typing.TYPE_CHECKING:
    from numpy.random import *  # noqa: F403
else:

    class Generator(_numpys.Generator, metaclass=_GeneratorType):
        """NumPy's `Generator`, whose arrays go to the device."""

        def __reduce__(self):
            return type(self), (self.bit_generator,)

    class RandomState(_numpys.RandomState, metaclass=_GeneratorType):
        """NumPy's `RandomState`, whose arrays go to the device."""

        def __reduce__(self):
            return type(self), (self._bit_generator,), self.get_state(legacy=False)

    def default_rng(seed=None):
        """`numpy.random.default_rng`."""
        made = _numpys.default_rng(seed)
        return made if isinstance(seed, Generator) else Generator(made.bit_generator)


_FUNCTIONS = {*_draws(_numpys.__all__)} - {"default_rng"}
_mirror(globals(), None, {name: _partial(_drawn, getattr(_numpys, name)) for name in _FUNCTIONS})
