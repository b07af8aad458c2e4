"""Estimating how long a GPU takes over a kernel, so that long work can be cut up.

The unit of work is the time of one multiply-add in a large float32 matrix product. The figures are
from an H100, and err on the high side, since a piece that is too short costs little.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.elementwise import ADD, DIVIDE, MULTIPLY, SQRT, Elementwise
from pyweb_tensor._src.graph.primitives.reductions import DOT

MILLISECOND = 20 * 10**9
# Of a dispatch, and of a submit. A GPU that is a hundred times slower takes a second over it.
MAX_WORK = 10 * MILLISECOND
BYTE = 8  # To move one to or from memory, beside its neighbours.
LINE = 32 * BYTE  # The least that memory moves at once.
SCATTERED = 5 * LINE  # To reach an element at a computed position.
COORDINATE = 8  # To find one by division.

# By compute type: the work of a single operation, and of each unit of a library function's `cost`.
_OPERATION = {"c": 4, "U": 6, "I": 6, "d": 120, "z": 500}
_LIBRARY = {"c": 8, "U": 100, "I": 100, "d": 150, "z": 500}
# An op's `cost` is the length of its code, and these go through theirs several times.
_TURNS = {"gcd": 4, "random_gamma": 2, "random_binomial": 8}
MAX_VERSIONS = 64

T = TypeVar("T")


class Work(NamedTuple):
    amount: float
    # The records of the run-time values that it depends on, as they bound a user's loops.
    bounds: tuple[int, ...] = ()


def arithmetic(op: Op, dtype: DType) -> float:
    """The work of an elementwise op or of one step of a reduction, on operands of this dtype."""
    compute_type = dtype._compute_type
    if op is DOT:
        return arithmetic(MULTIPLY, dtype) + arithmetic(ADD, dtype)
    if not isinstance(op, Elementwise) or op.cost == 1:
        return _OPERATION.get(compute_type, 0.6)
    if compute_type == "f" and op in (DIVIDE, SQRT):
        return 4
    return op.cost * _LIBRARY.get(compute_type, 6) * _TURNS.get(op.name, 1)


# Plans with a user's loops whose bounds are run-time values, and so decide how long they take.


class Versions(Generic[T]):
    """A plan's commands, cut up to suit each size of its bounds. They all use the same shaders."""

    def __init__(self, works: Iterable[Work], link: Callable[[Mapping[int, int]], T]) -> None:
        self.bounds = sorted({record for work in works for record in work.bounds})
        self._link = link
        self._known: dict[tuple[int, ...], T] = {}

    def choose(self, values: Mapping[int, int]) -> T:
        key = tuple([_leading_bits(values[record]) for record in self.bounds])
        if key not in self._known:
            if len(self._known) >= MAX_VERSIONS:
                del self._known[next(iter(self._known))]
            self._known[key] = self._link(values)
        return self._known[key]


def _leading_bits(number: int) -> int:
    """The same only for numbers that are within a quarter of each other."""
    dropped = max(number.bit_length() - 3, 0)
    return number >> dropped << dropped
