"""Finding and choosing elements.

Where the size of a result depends on the data, the call blocks once to read that size.
"""

from collections.abc import Sequence
from typing import Any, overload

from pyweb_tensor.core.dtypes import bool_, complex128, defaults, float64
from pyweb_tensor.core.errors import DTypeError, ShapeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.graph import elementwise, gather, reductions, scans, views
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.elementwise import Operand, as_node, binary, cast, common_dtype
from pyweb_tensor.handle.base import node, operand
from pyweb_tensor.handle.selections import as_indices
from pyweb_tensor.handle.tensor import Axes, Tensor, deliver, wrap
from pyweb_tensor.ops import elementwise as ops

__all__ = [
    "argmax",
    "argmin",
    "argwhere",
    "choose",
    "count_nonzero",
    "flatnonzero",
    "nonzero",
    "select",
    "where",
]


def argmax(
    x: Any, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The first position of the largest value, or of a NaN."""
    found = reductions.argmax(node(x), axis, keepdims)
    return deliver("argmax", cast(found, defaults.integer), out)


def argmin(
    x: Any, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Tensor:
    """The first position of the smallest value, or of a NaN."""
    found = reductions.argmin(node(x), axis, keepdims)
    return deliver("argmin", cast(found, defaults.integer), out)


@overload
def where(condition: Any, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Any, x1: Any, x2: Any, /) -> Tensor: ...
def where(condition: Any, x1: Any = None, x2: Any = None, /) -> Any:
    """`x1` where the condition is nonzero, and `x2` elsewhere. Without them, `nonzero`."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where: pass both x1 and x2, or neither")
    return wrap(elementwise.where(operand(condition), operand(x1, x2), operand(x2, x1)))


def _coordinates(x: Node) -> list[Node]:
    found = gather.unravel(scans.flatnonzero(x), x.shape)
    return [cast(coordinate, defaults.integer) for coordinate in found]


def nonzero(x: Any, /) -> tuple[Tensor, ...]:
    """The coordinates of the nonzero elements in row-major order, as one tensor for each axis."""
    values = node(x)
    if not values.shape:
        raise ShapeError("nonzero: a 0-d tensor has no coordinates; reshape it to (1,) first")
    return tuple(map(wrap, _coordinates(values)))


def flatnonzero(a: Any) -> Tensor:
    """The positions of the nonzero elements in the flattened tensor."""
    return wrap(cast(scans.flatnonzero(node(a)), defaults.integer))


def argwhere(a: Any) -> Tensor:
    """The coordinates of the nonzero elements, one to a row."""
    x = node(a)
    if not x.shape:
        return wrap(constant(0, defaults.integer, (scans.flatnonzero(x).size, 0), x.device))
    return wrap(views.stack(_coordinates(x), 1))


def count_nonzero(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are nonzero, over the given axes or all."""
    return wrap(reductions.sum_(cast(node(x), bool_), axis, keepdims))


def _promoted(choices: Sequence[Any]) -> list[Node]:
    """The choices in their common dtype, with Python's numbers weak."""
    wide = next((x for x in choices if getattr(x, "dtype", bool_) in (float64, complex128)), None)
    given: list[Operand] = [operand(choice, wide) for choice in choices]
    first, *others = sorted(given, key=lambda choice: not isinstance(choice, Node))
    dtype = as_node(first).dtype
    for other in others:
        dtype = common_dtype(constant(0, dtype), other)
    return [cast(choice, dtype) for choice in given]


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    """For each element, the choice of the first condition that holds, or else the default."""
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError(
            f"select: got {len(condlist)} conditions and {len(choicelist)} choices; "
            "pass one choice for each condition, and at least one"
        )
    *choices, result = _promoted([*choicelist, default])
    for condition, choice in zip([*map(node, condlist)][::-1], choices[::-1], strict=True):
        if condition.dtype is not bool_:
            raise DTypeError(f"select: conditions have to be bool, got {condition.dtype}")
        result = elementwise.where(condition, choice, result)
    return wrap(result)


def choose(a: Any, choices: Sequence[Any], out: Any = None, mode: str = "raise") -> Tensor:
    """For each element, the choice that `a` numbers. `mode` is as for `take`."""
    count = len(choices)
    if not count:
        raise ValueError("choose: pass at least one choice")
    numbers = as_indices(a)
    if numbers.dtype.kind == "b":
        numbers = cast(node(a), defaults.integer)
    if mode == "raise":
        picked = gather.within("choose", numbers, count)
    else:
        picked = gather.checked("choose", numbers, count, f"{count} choices", mode)
    picked = cast(picked, defaults.integer)
    options = _promoted(list(choices))
    result = options[0]
    for number, option in enumerate(options):
        result = elementwise.where(binary(ops.EQUAL, picked, number), option, result)
    return deliver("choose", result, out)
