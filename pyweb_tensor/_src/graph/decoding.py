"""The routines that take one token through a layer of a language model in five dispatches.

Such a step is bound by its dispatches, so each routine also does the small work around it. Only a
back end with "decoding" in `Target.fused_lowerings` has them. Plain ops define what they compute,
in `pipelines/_models/decoding.py`. Vectors are `float32`, and there is no gradient.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pyweb_tensor._src.graph.functions.packed import Packing
from pyweb_tensor._src.graph.node import Node, NodeDevice
from pyweb_tensor._src.graph.primitives.routines import CustomCall, Routine, refuse

BLOCK = 8  # The elements that a thread takes at once. Rows and heads have whole blocks.
MAX_HEAD_DIM = 256
SPLIT_KEYS = 512  # From so many keys on, several workgroups share each head.


class Projection(NamedTuple):
    """`residual + activation(matrix @ rms_norm(x) + bias)`, of which each part may be left out."""

    packing: Packing | None  # Of the matrix.
    eps: float | None  # Of the norm.
    has_bias: bool
    is_gated: bool  # The result is the first half's SiLU times the second half.
    has_residual: bool


# (x, the norm's weight, bias, residual, the matrix's arrays), without those that it lacks.
# arg: a `Projection`.
PROJECT = Routine("project", "decoding", refuse)


class CachedAttention(NamedTuple):
    """A token's heads are normalized and rotated, join the cache, and attend to what it has."""

    heads: int
    scale: float
    sliding_window: int | None
    rotates: bool
    eps: float | None  # Of the norms of each query and key.


# It writes the cache, `(capacity, 2, key heads, head_dim)`, and the result. It reads the queries,
# keys and values side by side, RoPE's `(2, head_dim)` cosines and signed sines, and the two norms'
# weights. Its scalars are the position, and that divided by `SPLIT_KEYS`.
ATTEND_CACHED = CustomCall("attend_cached", "decoding", refuse)


def can_decode(device: NodeDevice | None, arrays: Sequence[Node], others: int) -> bool:
    """Whether a back end has the routines, and can bind these arrays whole with so many others."""
    target = None if device is None else device.target
    return (
        target is not None
        and "decoding" in target.fused_lowerings
        and len(arrays) + others <= target.max_bindings
        and not target.needs_chunks(max([x.nbytes for x in arrays]))
    )
