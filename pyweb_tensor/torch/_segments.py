"""Reductions of consecutive segments of one dimension."""

import math

from pyweb_tensor import torch
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.torch._ops.table import Number, Tensor, as_dim, floats, number, op

# The name that `scatter_reduce` has for each, and what it starts from.
_REDUCTIONS = {
    "sum": ("sum", 0),
    "mean": ("sum", 0),
    "prod": ("prod", 1),
    "max": ("amax", -math.inf),
    "min": ("amin", math.inf),
}


@op
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Number | None = None,
) -> Tensor:
    """Reduce each segment along `axis`. Checking their bounds takes a read, unless `unsafe`."""
    floats("segment_reduce", data, kinds="f")
    if reduce not in _REDUCTIONS:
        raise RuntimeError(f"segment_reduce: reduce is {reduce!r}; use one of {[*_REDUCTIONS]}")
    axis = as_dim("segment_reduce", axis, data.ndim)
    size = data.shape[axis]
    if offsets is None:
        if lengths is None:
            raise RuntimeError("segment_reduce: give lengths or offsets")
        offsets = torch.nn.functional.pad(lengths.cumsum(-1), (1, 0))
        if not unsafe and ((lengths < 0).any() | (offsets[..., -1] != size).any()):
            raise ShapeError(f"segment_reduce: lengths cannot be negative, and must sum to {size}")
    if offsets.ndim != axis + 1 or offsets.shape[:-1] != data.shape[:axis]:
        raise ShapeError(
            f"segment_reduce: expected a row of bounds for each of {data.shape[:axis]}"
        )
    count, rest = offsets.shape[-1] - 1, data.shape[axis + 1 :]
    spread = (..., *[None] * len(rest))
    places = torch.arange(size, device=data.device).expand(data.shape[: axis + 1])
    # The first and the last bin take what lies outside of all segments.
    bins = torch.searchsorted(offsets, places, right=True)[spread].expand(data.shape)
    how, start = _REDUCTIONS[reduce]
    start = start if initial is None else number(initial)
    found = data.new_full((*data.shape[:axis], count + 2, *rest), start)
    found = found.scatter_reduce(axis, bins, data, how).narrow(axis, 1, count)
    if reduce != "mean":
        return found.contiguous()
    counts = torch.diff(offsets)[spread]
    return found / (counts if initial is None else counts.clamp(min=1))
