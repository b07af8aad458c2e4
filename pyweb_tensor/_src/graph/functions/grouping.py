"""Turning a function of nodes into one composite node, which costs Python far less."""

from collections.abc import Callable
from functools import lru_cache, wraps
from operator import attrgetter
from typing import Any, TypeVar, cast

from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.node import Composite, Node, apply
from pyweb_tensor._src.graph.primitives.movement import EMPTY
from pyweb_tensor._src.graph.shapes import Shape

F = TypeVar("F", bound=Callable[..., Node])

_type_of = attrgetter("shape", "dtype")


def composite(sources: int) -> Callable[[F], F]:
    """A decorator for a function of so many nodes, and then of hashable settings.

    The function has to keep the rules of a `Composite`. It runs once for each set of shapes, dtypes
    and settings, to learn those of its result. Tracked and empty sources get its own nodes.
    """

    def decorate(function: F) -> F:
        op = Composite(function.__name__.strip("_"), lambda *args: function(*args[:-1], *args[-1]))

        @lru_cache(maxsize=256)
        def result_type(settings: Any, *types: tuple[Shape, DType]) -> tuple[Shape, DType]:
            result = op.define(*[Node(EMPTY, (), *each, None, 0) for each in types], settings)
            return result.shape, result.dtype

        @wraps(function)
        def call(*args: Any) -> Node:
            srcs, settings = args[:sources], args[sources:]
            for src in srcs:
                if src.tape is not None or 0 in src.shape:
                    return op.define(*srcs, settings)
            return apply(op, srcs, *result_type(settings, *map(_type_of, srcs)), settings)

        return cast("F", call)

    return decorate
