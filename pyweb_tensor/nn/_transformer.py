"""Multi-head attention, and the transformer."""

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar

from pyweb_tensor._src.api.creation import Place, full
from pyweb_tensor._src.api.ranges import triu
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn._module import Module
from pyweb_tensor.nn.functional._activations import gelu, relu


def _get_activation_fn(activation: str | Callable[[Any], Any]) -> Callable[[Any], Any]:
    if not isinstance(activation, str):
        return activation
    if activation not in ("relu", "gelu"):
        raise ValueError(f"activation has to be 'relu', 'gelu' or callable, got {activation!r}")
    return relu if activation == "relu" else gelu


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
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        self._qkv_same_embed_dim = is_packed = embed_dim == self.kdim == self.vdim
        for name, shape, is_used in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), is_packed),
            ("q_proj_weight", (embed_dim, embed_dim), not is_packed),
            ("k_proj_weight", (embed_dim, self.kdim), not is_packed),
            ("v_proj_weight", (embed_dim, self.vdim), not is_packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ):
            self.register_parameter(name, self._pw_blank(shape, device, dtype) if is_used else None)
        self.out_proj = self._pw_projection(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _pw_projection(self, *args: Any) -> Any:
        return self._pw_nn.Linear(*args)

    def _reset_parameters(self) -> None:
        init = self._pw_nn.init
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        for fill, params in (
            (init.xavier_uniform_, (self.in_proj_weight, *separate)),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for param in params:
                if param is not None:
                    fill(param)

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
    ) -> Any:
        """The result, and the weights if they are needed. Without them, memory is linear.

        A boolean mask is true where a query may not attend. `is_causal` needs no mask.
        """
        return self._pw_nn.functional.multi_head_attention_forward(
            *(query, key, value, self.embed_dim, self.num_heads),
            *(self.in_proj_weight, self.in_proj_bias, self.bias_k, self.bias_v, self.add_zero_attn),
            *(self.dropout, self.out_proj.weight, self.out_proj.bias, self.training),
            *(key_padding_mask, need_weights, attn_mask, not self._qkv_same_embed_dim),
            *(self.q_proj_weight, self.k_proj_weight, self.v_proj_weight),
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
            batch_first=self.batch_first,
        )


class _Layer(Module):
    """Attention blocks and then two dense layers, each block with a residual and a norm."""

    _pw_attentions: ClassVar[tuple[str, ...]]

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
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        nn, blocks = self._pw_nn, range(1, len(self._pw_attentions) + 2)
        for name in self._pw_attentions:
            heads = nn.MultiheadAttention(
                d_model, nhead, dropout, batch_first=batch_first, **common
            )
            self.add_module(name, heads)
        self.linear1 = nn.Linear(d_model, dim_feedforward, **common)
        self.dropout = nn.Dropout(dropout)
        self.linear2 = nn.Linear(dim_feedforward, d_model, **common)
        self.norm_first = norm_first
        for block in blocks:
            self.add_module(f"norm{block}", nn.LayerNorm(d_model, layer_norm_eps, **common))
        for block in blocks:
            self.add_module(f"dropout{block}", nn.Dropout(dropout))
        self.activation = _get_activation_fn(activation)

    def _pw_residual(self, x: Any, norm: Module, block: Callable[..., Any], *args: Any) -> Any:
        return block(norm(x), *args) + x if self.norm_first else norm(block(x, *args) + x)

    def _sa_block(
        self, x: Any, attn_mask: Any, key_padding_mask: Any, is_causal: bool = False
    ) -> Any:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        mixed = self.self_attn(x, x, x, need_weights=False, is_causal=is_causal, **masks)
        return self.dropout1(mixed[0])

    def _ff_block(self, x: Any) -> Any:
        last = self._modules[f"dropout{len(self._pw_attentions) + 1}"]
        return last(self.linear2(self.dropout(self.activation(self.linear1(x)))))


class TransformerEncoderLayer(_Layer):
    """Self-attention and then two dense layers, each with a residual and a norm."""

    _pw_attentions = ("self_attn",)

    def forward(
        self,
        src: ArrayLike,
        src_mask: ArrayLike | None = None,
        src_key_padding_mask: ArrayLike | None = None,
        is_causal: bool = False,
    ) -> Any:
        masks = src_mask, src_key_padding_mask, is_causal
        x = self._pw_residual(src, self.norm1, self._sa_block, *masks)
        return self._pw_residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_Layer):
    """As an encoder's layer, with attention to the encoder's result after the self-attention."""

    _pw_attentions = "self_attn", "multihead_attn"

    def _mha_block(
        self, x: Any, mem: Any, attn_mask: Any, key_padding_mask: Any, is_causal: bool = False
    ) -> Any:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        mixed = self.multihead_attn(x, mem, mem, need_weights=False, is_causal=is_causal, **masks)
        return self.dropout2(mixed[0])

    def forward(
        self,
        tgt: ArrayLike,
        memory: ArrayLike,
        tgt_mask: ArrayLike | None = None,
        memory_mask: ArrayLike | None = None,
        tgt_key_padding_mask: ArrayLike | None = None,
        memory_key_padding_mask: ArrayLike | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Any:
        masks = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        x = self._pw_residual(tgt, self.norm1, self._sa_block, *masks)
        masks = memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._pw_residual(x, self.norm2, self._mha_block, memory, *masks)
        return self._pw_residual(x, self.norm3, self._ff_block)


def _get_clones(module: Module, N: int) -> Any:
    return module._pw_nn.ModuleList([copy.deepcopy(module) for _ in range(N)])


class TransformerEncoder(Module):
    """Copies of a layer, one after another."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = _get_clones(encoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check

    def _pw_finished(self, output: Any, src: Any, mask: Any, padding: Any) -> Any:
        return output if self.norm is None else self.norm(output)

    def forward(
        self,
        src: ArrayLike,
        mask: ArrayLike | None = None,
        src_key_padding_mask: ArrayLike | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        masks = {"src_mask": mask, "src_key_padding_mask": src_key_padding_mask}
        output = src
        for layer in self.layers:
            output = layer(output, is_causal=bool(is_causal), **masks)
        return self._pw_finished(output, src, mask, src_key_padding_mask)


class TransformerDecoder(Module):
    """Copies of a decoder's layer, one after another."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = _get_clones(decoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: ArrayLike,
        memory: ArrayLike,
        tgt_mask: ArrayLike | None = None,
        memory_mask: ArrayLike | None = None,
        tgt_key_padding_mask: ArrayLike | None = None,
        memory_key_padding_mask: ArrayLike | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder of the source, and a decoder of the target that attends to the encoding."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Any], Any] = relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        nn, common = self._pw_nn, {"bias": bias, "device": device, "dtype": dtype}
        sizes = d_model, nhead, dim_feedforward
        settings = dropout, activation, layer_norm_eps, batch_first, norm_first

        def stack(kind: Any, layer: Any, count: int) -> Any:
            norm = nn.LayerNorm(d_model, layer_norm_eps, **common)
            return kind(layer(*sizes, *settings, **common), count, norm)

        if custom_encoder is None:
            custom_encoder = stack(
                nn.TransformerEncoder, nn.TransformerEncoderLayer, num_encoder_layers
            )
        if custom_decoder is None:
            custom_decoder = stack(
                nn.TransformerDecoder, nn.TransformerDecoderLayer, num_decoder_layers
            )
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self._reset_parameters()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first

    def _reset_parameters(self) -> None:
        for param in self.parameters():
            if param.ndim > 1:
                self._pw_nn.init.xavier_uniform_(param)

    def forward(
        self,
        src: ArrayLike,
        tgt: ArrayLike,
        src_mask: ArrayLike | None = None,
        tgt_mask: ArrayLike | None = None,
        memory_mask: ArrayLike | None = None,
        src_key_padding_mask: ArrayLike | None = None,
        tgt_key_padding_mask: ArrayLike | None = None,
        memory_key_padding_mask: ArrayLike | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        masks = {"mask": src_mask, "src_key_padding_mask": src_key_padding_mask}
        memory = self.encoder(src, is_causal=src_is_causal, **masks)
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: Place = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """A causal mask: minus infinity above the diagonal, and zero elsewhere."""
        return triu(full((sz, sz), -math.inf, dtype=dtype, device=device), k=1)
