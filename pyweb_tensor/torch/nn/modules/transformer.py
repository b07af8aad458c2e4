"""The transformer."""

from typing import Any

from pyweb_tensor import nn, torch
from pyweb_tensor.nn._transformer import (
    _get_activation_fn as _get_activation_fn,
    _get_clones as _get_clones,
)
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.module import Module


class TransformerEncoderLayer(nn.TransformerEncoderLayer, Module): ...


class TransformerDecoderLayer(nn.TransformerDecoderLayer, Module): ...


class TransformerEncoder(nn.TransformerEncoder, Module):
    """Copies of a layer. Where PyTorch would skip the padding at inference, it is zero here too."""

    def _pw_finished(self, output: Any, src: Any, mask: Any, padding: Any) -> Any:
        if padding is not None and mask is None and src.ndim == 3 and self._pw_skips_padding(src):
            is_padding = padding.bool()
            is_at_ends = (is_padding[:, 1:] | ~is_padding[:, :-1]).all()
            output = output.masked_fill((is_padding & is_at_ends)[..., None], 0)
        return super()._pw_finished(output, src, mask, padding)

    def _pw_skips_padding(self, src: Any) -> bool:
        layer = self.layers[0]
        if not (self.enable_nested_tensor and isinstance(layer, TransformerEncoderLayer)):
            return False
        heads, activation = layer.self_attn, layer.activation
        is_tracked = torch.is_grad_enabled() and any(
            x.requires_grad for x in (src, *layer.parameters())
        )
        return (
            not (layer.training or layer.norm_first or is_tracked or heads.num_heads % 2)
            and heads.batch_first
            and heads.in_proj_bias is not None
            and (activation in (F.relu, F.gelu) or isinstance(activation, (nn.ReLU, nn.GELU)))
        )


class TransformerDecoder(nn.TransformerDecoder, Module): ...


class Transformer(nn.Transformer, Module):
    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Any:
        """A causal mask: minus infinity above the diagonal, and zero elsewhere."""
        return torch.full((sz, sz), -torch.inf, device=device, dtype=dtype).triu(1)
