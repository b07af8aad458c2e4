"""Dense layers and embeddings."""

import math
from typing import Any

from pyweb_tensor._src.api.creation import Place
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.tensor.tensor import as_any_tensor
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn._module import Module, unusual
from pyweb_tensor.nn.functional._layers import padding_row


def reset_by_fan_in(layer: Module) -> None:
    """PyTorch's start for dense and convolutional layers."""
    layer._pw_nn.init.kaiming_uniform_(layer.weight, a=math.sqrt(5))
    if layer.bias is not None:
        fan_in = math.prod(layer.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        layer._pw_nn.init.uniform_(layer.bias, -bound, bound)


class Linear(Module):
    """`input @ weight.T + bias`, over the last axis."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = self._pw_blank((out_features, in_features), device, dtype)
        self.register_parameter(
            "bias", self._pw_blank(out_features, device, dtype) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        reset_by_fan_in(self)

    def forward(self, input: ArrayLike) -> Any:
        return self._pw_nn.functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class Lookup(Module):
    """A matrix with a row for each index."""

    def __init__(
        self,
        shape: tuple[int, int],
        padding_idx: int | None,
        options: tuple[float | None, float, bool, bool],
        weight: ArrayLike | None,
        device: Place,
        dtype: DTypeLike | None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = padding_row(padding_idx, shape[0])
        self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse = options
        if weight is None:
            self.weight = self._pw_blank(shape, device, dtype)
            self.reset_parameters()
        elif (given := as_any_tensor(weight)).shape == shape:
            self.weight = self._pw_nn.Parameter(given, False)
            self.weight.requires_grad_(given.dtype.kind in "fc")
        else:
            raise ShapeError(f"{type(self).__name__}: _weight is {given.shape}, and not {shape}")

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        self._pw_nn.init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def extra_repr(self) -> str:
        usual = {"padding_idx": None, "max_norm": None, "norm_type": 2}
        usual |= {"scale_grad_by_freq": False, "sparse": False}
        return f"{self.num_embeddings}, {self.embedding_dim}{unusual(self, **usual)}"


def pretrained(kind: Any, embeddings: ArrayLike, freeze: bool, **options: Any) -> Any:
    table = as_any_tensor(embeddings)
    if table.ndim != 2:
        raise ShapeError(f"from_pretrained: needs a matrix, got shape {table.shape}")
    return kind(*table.shape, _weight=table, **options).requires_grad_(not freeze)


class Embedding(Lookup):
    """A vector for each index. The one at `padding_idx` starts as zeros and is not learned."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: ArrayLike | None = None,
        _freeze: bool = False,
        device: Place = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        shape, options = (
            (num_embeddings, embedding_dim),
            (max_norm, norm_type, scale_grad_by_freq, sparse),
        )
        super().__init__(shape, padding_idx, options, _weight, device, dtype)
        if _freeze:
            self.weight.requires_grad_(False)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: ArrayLike,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Any:
        """A layer whose parameter is made of this matrix."""
        norms = {"max_norm": max_norm, "norm_type": norm_type}
        grads = {"scale_grad_by_freq": scale_grad_by_freq, "sparse": sparse}
        return pretrained(cls, embeddings, freeze, padding_idx=padding_idx, **norms, **grads)

    def forward(self, input: ArrayLike) -> Any:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return self._pw_nn.functional.embedding(input, self.weight, self.padding_idx, *options)
