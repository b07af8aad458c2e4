"""Factoring in double precision, as NumPy always does, where single precision is not enough."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from pyweb_tensor._src.graph.dtypes import float64, real_dtype
from pyweb_tensor._src.graph.errors import CannotBlockError
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.linalg._operands import may_wait, solver_dtype

# A result that rests on a pivot or a singular value this far below the largest has 3 digits left.
SMALLEST_RATIO = 2.0**-13

Results: TypeAlias = tuple[Tensor, ...]


def is_double(x: Tensor) -> bool:
    return real_dtype(node_of(x).dtype) is float64


def in_enough_precision(
    compute: Callable[..., tuple[Results, Tensor]], *operands: Tensor
) -> Results:
    """The results of `compute`, which also gives bools that say where they are in doubt.

    If any is true, single precision operands are widened, and the results of those are rounded.
    Where Python cannot wait to find that out, the device decides.
    """
    results, doubts = compute(*operands)
    if is_double(operands[0]) or not doubts.size or not any(x.size for x in results):
        return results

    def widened() -> Results:
        wide, _ = compute(*(x.astype(solver_dtype(node_of(x).dtype, float64)) for x in operands))
        return tuple(x.astype(node_of(like).dtype) for x, like in zip(wide, results, strict=True))

    is_in_doubt, known = doubts.any(), None
    del doubts  # It would count as held, and be stored.
    if may_wait():
        with suppress(CannotBlockError):
            known = bool(is_in_doubt)
    if known is not None:
        return widened() if known else results
    from pyweb_tensor._src.transforms.control import cond  # Most programs never need it.

    chosen: Results = cond(is_in_doubt, widened, lambda: results)
    return chosen
