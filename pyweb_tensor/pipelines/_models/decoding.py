"""The two halves of a language model's layer: products with what surrounds them, and attention.

Plain ops define each. For a single token, a device that has the routines of `graph/decoding.py`
does each in one dispatch instead.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.graph.control import blank
from pyweb_tensor._src.graph.decoding import (
    ATTEND_CACHED,
    BLOCK,
    MAX_HEAD_DIM,
    PROJECT,
    SPLIT_KEYS,
    CachedAttention,
    Projection,
    can_decode,
)
from pyweb_tensor._src.graph.dtypes import float32, int32
from pyweb_tensor._src.graph.node import Node, apply, cast, constant
from pyweb_tensor._src.runtime.flush import backend_of
from pyweb_tensor._src.tensor import custom_calls
from pyweb_tensor._src.tensor.handle import layout_of, node_of, write
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.nn import functional as F
from pyweb_tensor.pipelines._models.layers import Activation, Dense, Norm, Table, attend


def project(
    x: Tensor,
    layer: Dense | Table,
    norm: Norm | None = None,
    residual: Tensor | None = None,
    gate: Activation | None = None,
) -> Tensor:
    """`residual + layer(norm(x))`. With a `gate`, that of the first half scales the second."""
    if len(x) == 1:
        if norm is not None and norm.bias is not None:
            x, norm = norm(x), None
        if gate not in (None, F.silu):
            return _finished(project(x, layer, norm), residual, gate)
        if fused := _project_vector(x, layer, norm, residual, gate is not None):
            return wrap(fused)
    x = x if norm is None else norm(x)
    return _finished(layer.project(x) if isinstance(layer, Table) else layer(x), residual, gate)


def _finished(y: Tensor, residual: Tensor | None, gate: Activation | None) -> Tensor:
    if gate is not None:
        half = y.shape[1] // 2
        y = gate(y[:, :half]) * y[:, half:]
    return y if residual is None else residual + y


def _project_vector(
    x: Tensor, layer: Dense | Table, norm: Norm | None, residual: Tensor | None, is_gated: bool
) -> Node | None:
    weight, bias = layer.weight, layer.bias if isinstance(layer, Dense) else None
    if isinstance(weight, Tensor) and x.shape[1] % BLOCK == 0:
        packing, arrays = None, [node_of(weight)]
    elif isinstance(weight, nn.PackedMatrix) and weight.packing.padded == x.shape[1]:
        packing, arrays = weight.packing, weight._arrays()
    else:
        return None
    vectors = [x, None if norm is None else norm.weight, bias, residual]
    srcs = [cast(node_of(vector), float32) for vector in vectors if vector is not None]
    if not can_decode(backend_of(arrays), arrays, len(srcs) + 1):
        return None
    eps, rows = None if norm is None else norm.eps, arrays[0].shape[0]
    setting = Projection(packing, eps, bias is not None, is_gated, residual is not None)
    return apply(PROJECT, [*srcs, *arrays], (1, rows // 2 if is_gated else rows), float32, setting)


class Positions(NamedTuple):
    """Where some tokens are, and what a layer needs to know of that."""

    start: int
    mask: Tensor  # The `causal_mask`.
    sliding_window: int | None = None  # That of the mask.
    # RoPE's `(length, 2, head_dim)` cosines and sines, with the first half of the sines negated.
    rotation: Tensor | None = None


def through_layers(
    x: Tensor, layers: nn.ModuleList, cache: list[Tensor], positions: Sequence[Positions]
) -> Tensor:
    """Several tokens are computed a layer at a time, so that all the layers share one plan."""
    if len(x) > 1:
        shared = [part for own in positions for part in own if isinstance(part, Tensor)]
        pw.eval(x, *cache, *shared)
    for layer, own_cache, own in zip(layers, cache, positions, strict=True):
        x = layer(x, own_cache, own)
        if len(x) > 1:
            pw.eval(x, own_cache)
    return x


def attend_cached(
    qkv: Tensor,
    cache: Tensor,
    positions: Positions,
    scale: float | None = None,
    norms: tuple[Norm, Norm] | None = None,
) -> Tensor:
    """Write the tokens' keys and values into the cache, and attend to it.

    `qkv` has each token's queries, keys and values side by side. `norms` are the RMS norms of each
    query and of each key.
    """
    (start, mask, _, rotation), length = positions, len(qkv)
    _, _, key_heads, head_dim = cache.shape
    heads = qkv.shape[1] // head_dim - 2 * key_heads
    scale = head_dim**-0.5 if scale is None else scale
    fits = length == 1 and head_dim % BLOCK == 0 and head_dim <= MAX_HEAD_DIM
    if fits and can_decode(backend_of([node_of(qkv)]), [node_of(cache)], 6):
        return _attend_token(qkv, cache, positions, heads, scale, norms)
    q, k, v = pw.split(qkv.reshape(length, -1, head_dim), [heads, heads + key_heads], axis=1)
    if norms:
        q, k = norms[0](q), norms[1](k)
    if rotation is not None:
        q, k, v = _rotated(q, rotation), _rotated(k, rotation), v.reshape(length, key_heads, 2, -1)
    is_key = pw.arange(2).reshape(2, *[1] * (k.ndim - 1)) == 0  # So that one kernel writes both.
    both = pw.where(is_key, k[:, None], v[:, None]).astype(cache.dtype, copy=False)
    cache.reshape(-1, *both.shape[1:])[start : start + length] = both
    return attend(q.astype(cache.dtype, copy=False).reshape(length, heads, -1), cache, mask, scale)


def _rotated(x: Tensor, rotation: Tensor) -> Tensor:
    """RoPE: the two halves of each head are rotated as the two parts of complex numbers.

    The result is `(length, heads, 2, head_dim / 2)`.
    """
    halves, parts = x.reshape(*x.shape[:2], 2, -1), rotation.reshape(len(x), 2, 1, 2, -1)
    return halves * parts[:, 0] + halves[:, :, ::-1] * parts[:, 1]


def _attend_token(
    qkv: Tensor,
    cache: Tensor,
    positions: Positions,
    heads: int,
    scale: float,
    norms: tuple[Norm, Norm] | None,
) -> Tensor:
    start, _, sliding_window, rotation = positions
    read = [qkv, *([] if rotation is None else [rotation]), *[norm.weight for norm in norms or ()]]
    eps = norms[0].eps if norms else None
    written, attended = custom_calls.apply(
        ATTEND_CACHED,
        CachedAttention(heads, scale, sliding_window, rotation is not None, eps),
        [node_of(cache), blank((1, heads * cache.shape[-1]), float32)],
        [cast(node_of(x), float32) for x in read],
        [constant(start, int32), constant(start // SPLIT_KEYS, int32)],
    )
    write(cache, layout_of(cache), written, settle=False)
    return wrap(attended)
