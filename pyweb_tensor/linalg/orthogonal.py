"""The QR factorization."""

from typing import Any, NamedTuple

from pyweb_tensor.api.gradients import custom_gradient
from pyweb_tensor.api.matrices import triu
from pyweb_tensor.api.searching import where
from pyweb_tensor.core.dtypes import bool_
from pyweb_tensor.graph import ranges, views
from pyweb_tensor.graph.creation import constant
from pyweb_tensor.graph.elementwise import apply
from pyweb_tensor.handle.base import node_of
from pyweb_tensor.handle.dialects import keeps_dialect
from pyweb_tensor.handle.tensor import Tensor, wrap
from pyweb_tensor.linalg import gradients
from pyweb_tensor.linalg.checks import matrices
from pyweb_tensor.linalg.scaling import exponent_of, largest_part, scaled
from pyweb_tensor.ops.spectral import HOUSEHOLDER

# Each column is scaled to this power of two, so the sum of its squares is far from both limits.
COLUMN_EXPONENT = 40


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


@keeps_dialect
def qr(a: Any, mode: str = "reduced") -> Any:
    """`Q` with orthonormal columns and upper triangular `R`, such that `a = Q @ R`.

    `Q` has `min(M, N)` columns, or with `mode="complete"` is square. `mode="r"` gives only `R`.
    """
    x = wrap(matrices("qr", a))
    rows, size = x.shape[-2], min(x.shape[-2:])
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: got mode={mode!r}; use 'reduced', 'complete' or 'r'")
    height = rows if mode == "complete" else size
    if mode == "r":
        return (_qr(x, height) if x.requires_grad else factor(x, 0, height))[1]
    return QRResult(*_qr(x, height))


@custom_gradient(gradients.qr)
def _qr(a: Tensor, height: int) -> tuple[Tensor, Tensor]:
    q, r = factor(a, height, height)
    return q.copy(), r


def factor(a: Tensor, q_columns: int, r_rows: int) -> QRResult:
    """So many leading columns of `Q`, as a view, and rows of `R`."""
    *stack, rows, width = a.shape
    dtype, device = a.dtype, node_of(a).device
    identity = views.broadcast_to(
        ranges.eye(q_columns, rows, 0, dtype, device), (*stack, q_columns, rows)
    )
    if not a.size:
        nothing = constant(0, dtype, (*stack, r_rows, width), device)
        return QRResult(wrap(identity).mT, wrap(nothing))
    shift = COLUMN_EXPONENT - exponent_of(largest_part(a, (-2,)))
    spare = constant(0, dtype, (*stack, 1, rows), device)
    packed = views.concatenate("qr", [node_of(scaled(a.mT, shift.mT)), identity, spare], -2)
    work = wrap(apply(HOUSEHOLDER, [packed], packed.shape, dtype, width))
    is_diagonal = wrap(ranges.eye(r_rows, width, 0, bool_, None))
    r = where(is_diagonal, work[..., -1, :r_rows, None], triu(work[..., :width, :r_rows].mT))
    return QRResult(work[..., width:-1, :].mT, scaled(r, -shift))
