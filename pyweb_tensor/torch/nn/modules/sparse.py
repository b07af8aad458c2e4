"""Embeddings."""

from typing import Any

from pyweb_tensor import nn
from pyweb_tensor.nn import (
    _linear,
)
from pyweb_tensor.nn._module import unusual
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.module import Module


class Embedding(nn.Embedding, Module): ...


class EmbeddingBag(_linear.Lookup, Module):
    """The sum, mean or maximum of the vectors in each bag of indices."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = num_embeddings, embedding_dim
        options = max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(shape, padding_idx, options, _weight, device, dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Any:
        """A layer whose parameter is this matrix."""
        options = {"max_norm": max_norm, "norm_type": norm_type, "mode": mode, "sparse": sparse}
        options |= {"scale_grad_by_freq": scale_grad_by_freq, "padding_idx": padding_idx}
        options |= {"include_last_offset": include_last_offset}
        return _linear.pretrained(cls, embeddings, freeze, **options)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Any:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return F.embedding_bag(input, self.weight, offsets, *options, *bags)

    def extra_repr(self) -> str:
        norms = unusual(self, max_norm=None, norm_type=2, scale_grad_by_freq=False)
        padding = unusual(self, padding_idx=None)
        return f"{self.num_embeddings}, {self.embedding_dim}{norms}, mode={self.mode!r}{padding}"
