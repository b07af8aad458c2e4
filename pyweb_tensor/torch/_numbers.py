"""The functions that PyTorch has for symbolic sizes. Here a size is always a Python number."""

import math
from collections.abc import Iterable
from typing import Any


def sym_int(a: Any) -> int:
    """`int(a)`."""
    return int(a)


def sym_float(a: Any) -> float:
    """`float(a)`."""
    return float(a)


def sym_fresh_size(expr: int) -> int:
    """`expr`, which is already a number."""
    return expr


def sym_not(a: Any) -> bool:
    """`not a`."""
    return not a


def sym_ite(b: bool, t: Any, f: Any) -> Any:
    """`t if b else f`."""
    return t if b else f


def _promoted(found: float, a: float, b: float) -> float:
    return float(found) if isinstance(a, float) or isinstance(b, float) else found


def sym_max(a: float, b: float) -> float:
    """The larger, which is a float if either is."""
    return _promoted(max(a, b), a, b)


def sym_min(a: float, b: float) -> float:
    """The smaller, which is a float if either is."""
    return _promoted(min(a, b), a, b)


def sym_sum(args: Iterable[float]) -> float:
    """`sum(args)`."""
    return sum(args)


def sym_sqrt(a: float) -> float:
    """`math.sqrt(a)`."""
    return math.sqrt(a)


def sym_constrain_range(size: int, *, min: int | None = None, max: int | None = None) -> None:
    """Raise unless `min <= size <= max`."""
    if (min is not None and size < min) or (max is not None and size > max):
        raise RuntimeError(f"sym_constrain_range: {size} is not between {min} and {max}")


def sym_constrain_range_for_size(
    size: int, *, min: int | None = None, max: int | None = None
) -> None:
    """The same, with 0 as the default of `min`."""
    sym_constrain_range(size, min=min or 0, max=max)
