"""Multi-head attention, and the encoder of a transformer."""

import copy
import math
from collections.abc import Callable
from typing import Any

from pyweb_tensor._src.api.creation import Place, full
from pyweb_tensor._src.api.ranges import triu
from pyweb_tensor._src.graph.dtypes import bool_
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.reductions import mean
from pyweb_tensor._src.graph.functions.views import reshape, view_of
from pyweb_tensor._src.graph.node import Node, cast
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn import init
from pyweb_tensor.nn._containers import ModuleList
from pyweb_tensor.nn._layers import LayerNorm, Linear
from pyweb_tensor.nn._module import Module, blank
from pyweb_tensor.nn._wrappers import Dropout
from pyweb_tensor.nn.functional._activations import gelu, pieces, relu
from pyweb_tensor.nn.functional._attention import Attention, mask_node
from pyweb_tensor.nn.functional._layers import linear
from pyweb_tensor.nn.functional._operands import like

__all__ = ["MultiheadAttention", "Transformer", "TransformerEncoder", "TransformerEncoderLayer"]


_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {"relu": relu, "gelu": gelu}


class MultiheadAttention(Module):
    """Attention between projections of `(length, batch, width)`, with or without the batch."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0 or embed_dim % num_heads:
            raise ValueError(f"MultiheadAttention: {num_heads} heads do not divide {embed_dim}")
        if add_bias_kv or add_zero_attn:
            raise NotImplementedError("MultiheadAttention has no add_bias_kv or add_zero_attn")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        is_packed = embed_dim == self.kdim == self.vdim
        widths = {"in": embed_dim, "q": embed_dim, "k": self.kdim, "v": self.vdim}
        for name, width in widths.items():
            weight = None
            if is_packed == (name == "in"):
                weight = blank((embed_dim * (3 if is_packed else 1), width), device, dtype)
                init.xavier_uniform_(weight)
            self.register_parameter(f"{name}_proj_weight", weight)
        offsets = blank(3 * embed_dim, device, dtype) if bias else None
        self.register_parameter("in_proj_bias", offsets)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if bias:
            init.zeros_(self.out_proj.bias)

    def _projected(self, query: Any, key: Any, value: Any) -> list[Node]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and query is key is value:
            return pieces(node(linear(query, packed, bias)), 3, -1)
        weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        if packed is not None:
            weights = [*map(wrap, pieces(node(packed), 3, 0))]
        biases = [None] * 3 if bias is None else map(wrap, pieces(node(bias), 3, 0))
        return [*map(node, map(linear, (query, key, value), weights, biases))]

    def forward(
        self,
        query: ArrayLike,
        key: ArrayLike,
        value: ArrayLike,
        key_padding_mask: ArrayLike | None = None,
        need_weights: bool = True,
        attn_mask: ArrayLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and the weights if they are needed. Without them, memory is linear.

        A boolean mask is true where a query may not attend. `is_causal` needs no mask.
        """
        q, k, v = self._projected(query, key, value)
        rank, heads, name = len(q.shape), self.num_heads, "MultiheadAttention"
        along = int(self.batch_first and rank == 3)
        batch, key_batch = (x.shape[:along] + x.shape[along + 1 : -1] for x in (q, k))
        if rank not in (2, 3) or k.shape != v.shape or len(k.shape) != rank or batch != key_batch:
            raise ShapeError(
                f"{name}: query {node(query).shape}, key {node(key).shape} and value "
                f"{node(value).shape} do not match, with batch_first={self.batch_first}"
            )
        order = (1, 0, 2) if rank == 2 else (1 - along, 2, along, 3)  # Batch, head, position.

        def by_head(x: Node) -> Node:
            return view_of(x, dense((*x.shape[:-1], heads, self.head_dim)).permute(order))

        pair = q.shape[along], k.shape[along]
        by_pair = {pair: pair, ((*batch, 1)[0] * heads, *pair): (*batch, heads, *pair)}
        by_key = {(*batch, pair[1]): (*batch, 1, 1, pair[1])}
        masks = []
        for given, shapes in (attn_mask, by_pair), (key_padding_mask, by_key):
            if given is not None:
                mask = mask_node(name, given)
                if mask.shape not in shapes:
                    expected = " or ".join(map(str, shapes))
                    raise ShapeError(f"{name}: a mask has shape {mask.shape}; expected {expected}")
                mask = reshape(mask, shapes[mask.shape])
                masks.append(~mask if mask.dtype is bool_ else mask)

        attend = Attention(self.head_dim**-0.5, is_causal, self.dropout if self.training else 0)
        inputs, weights = [*map(by_head, (q, k, v)), *masks], None
        if need_weights:
            mixed, found = attend.with_weights(*inputs)
            found = mean(found, -3, False) if average_attn_weights else found
            weights = like(query, cast(found, q.dtype))
        else:
            mixed = attend(*inputs)
        back = dense(mixed.shape).permute([order.index(axis) for axis in range(rank + 1)])
        joined = reshape(cast(view_of(mixed, back), q.dtype), q.shape)
        return self.out_proj(like(query, joined)), weights


class TransformerEncoderLayer(Module):
    """Self-attention and then two dense layers, each with a residual and a norm."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Any], Any] = relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise ValueError(f"activation has to be 'relu', 'gelu' or callable, got {activation!r}")
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, batch_first=batch_first, **common
        )
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        self.norm_first = norm_first
        self.norm1 = LayerNorm(d_model, layer_norm_eps, **common)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, **common)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation

    def forward(
        self,
        src: ArrayLike,
        src_mask: ArrayLike | None = None,
        src_key_padding_mask: ArrayLike | None = None,
        is_causal: bool = False,
    ) -> Any:
        def attended(x: Any) -> Any:
            masks = {"attn_mask": src_mask, "key_padding_mask": src_key_padding_mask}
            mixed, _ = self.self_attn(x, x, x, need_weights=False, is_causal=is_causal, **masks)
            return self.dropout1(mixed)

        def fed(x: Any) -> Any:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        for block, norm in (attended, self.norm1), (fed, self.norm2):
            src = block(norm(src)) + src if self.norm_first else norm(block(src) + src)
        return src


class TransformerEncoder(Module):
    """Copies of a layer, one after another. The last two arguments never change its results."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = ModuleList([copy.deepcopy(encoder_layer) for _ in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        src: ArrayLike,
        mask: ArrayLike | None = None,
        src_key_padding_mask: ArrayLike | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        masks = {"src_mask": mask, "src_key_padding_mask": src_key_padding_mask}
        for layer in self.layers:
            src = layer(src, is_causal=bool(is_causal), **masks)
        return src if self.norm is None else self.norm(src)


class Transformer(Module):
    """Only its mask is here: there is no decoder."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("nn.Transformer has no decoder; use nn.TransformerEncoder")

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: Place = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """A causal mask: minus infinity above the diagonal, and zero elsewhere."""
        return triu(full((sz, sz), -math.inf, dtype=dtype, device=device), k=1)
