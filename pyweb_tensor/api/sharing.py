"""Whether two tensors are views of the same elements."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.handle.base import Handle, layout_of, owner_of, root_of
from pyweb_tensor.handle.parts import Part
from pyweb_tensor.handle.picked import Picked
from pyweb_tensor.handle.readonly import ReadOnly

__all__ = ["may_share_memory", "shares_memory"]


def _part(x: Handle) -> tuple[int, int]:
    """Which halves of each element of its owner `x` covers: the first, and how many."""
    found = owner_of(x)
    found = found.owner if isinstance(found, ReadOnly) else found
    return (0 if found.is_real else 1, 1) if isinstance(found, Part) else (0, 2)


def _stand_in(x: Handle, origin: Array) -> Array:
    if isinstance(owner_of(x), Picked):  # It may be anywhere in its owner.
        x = root_of(x)
    (shape, strides, offset), (first, count) = layout_of(x), _part(x)
    start = as_strided(origin, (2,), (2 * offset + first,))[1:]
    return as_strided(start, (*shape, count), (*(2 * stride for stride in strides), 1))


def _stand_ins(a: Any, b: Any) -> list[Array]:
    """Arrays that overlap as the arguments do. Their elements are not there to be read."""
    tensors = [x for x in (a, b) if isinstance(x, Handle)]
    if not tensors:
        return [a, b]
    if len(tensors) == 1 or root_of(a) is not root_of(b):
        return [np.empty(0), np.empty(0)]
    origin = np.empty(1, np.uint8)
    return [_stand_in(x, origin) for x in tensors]


def shares_memory(a: Any, b: Any, /) -> bool:
    """Whether the two have an element in common, so that a write to one can change the other.

    A view whose position is a tensor on the device counts as all of its base.
    """
    first, second = _stand_ins(a, b)
    return np.shares_memory(first, second)


def may_share_memory(a: Any, b: Any, /) -> bool:
    """`shares_memory`, judged only by the lowest and the highest element of each."""
    first, second = _stand_ins(a, b)
    return np.may_share_memory(first, second)
