"""Weight norm and spectral norm, as parametrizations."""

from functools import partial
from typing import Any

from pyweb_tensor import torch
from pyweb_tensor.nn._conv import ConvNd
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.module import Module
from pyweb_tensor.torch.nn.utils.parametrize import register_parametrization


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim  # -1 stands for the norm of the whole.

    def _norm(self, weight: Tensor) -> Any:
        if self.dim == -1:
            return weight.square().sum().sqrt()
        others = [axis for axis in range(weight.ndim) if axis != self.dim % weight.ndim]
        return weight.square().sum(others, keepdim=True).sqrt() if others else weight.abs()

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Any:
        wide = weight_v.to(torch.promote_types(weight_v.dtype, torch.float32))
        return (wide * (weight_g / self._norm(wide))).to(weight_v.dtype)

    def right_inverse(self, weight: Tensor) -> tuple[Any, Any]:
        return self._norm(weight), weight


def _rename_old_keys(name: str, state_dict: Any, prefix: str, *_: Any) -> None:
    """Take a state that was saved with `nn.utils.weight_norm`."""
    keys = f"{prefix}{name}_g", f"{prefix}{name}_v"
    for at, key in enumerate(keys if all(key in state_dict for key in keys) else ()):
        state_dict[f"{prefix}parametrizations.{name}.original{at}"] = state_dict.pop(key)


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Learn a weight as a length and a direction, for each index along `dim`."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(partial(_rename_old_keys, name))
    return module


def output_axis(module: Module, dim: int | None) -> int:
    """`dim`, or else the axis of the module's weight that its outputs are along."""
    return int(isinstance(module, ConvNd) and module.transposed) if dim is None else dim


def as_matrix(weight: Tensor, dim: int) -> Any:
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def random_directions(matrix: Tensor, eps: float) -> list[Any]:
    """A unit vector for each side of a matrix."""
    return [F.normalize(matrix.new_empty(n).normal_(0, 1), dim=0, eps=eps) for n in matrix.shape]


def power_steps(matrix: Any, left: Any, right: Any, count: int, eps: float) -> None:
    """Move two unit vectors towards the first singular vectors, `left` first."""
    with torch.no_grad():
        for _ in range(count):
            left.copy_(F.normalize(matrix @ right, dim=0, eps=eps))
            right.copy_(F.normalize(left @ matrix, dim=0, eps=eps))


class _SpectralNorm(Module):
    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations has to be positive, got {n_power_iterations}")
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            matrix = as_matrix(weight, dim)
            for name, vector in zip(("_u", "_v"), random_directions(matrix, eps), strict=True):
                self.register_buffer(name, vector)
            power_steps(matrix, self._u, self._v, 15, eps)

    def forward(self, weight: Tensor) -> Any:
        if weight.ndim == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = as_matrix(weight, self.dim)
        power_steps(matrix, self._u, self._v, self.n_power_iterations * self.training, self.eps)
        return weight / (self._u @ (matrix @ self._v))

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Any,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Any:
    """Divide a weight by its largest singular value. In training, each read refines that."""
    norm = _SpectralNorm(getattr(module, name), n_power_iterations, output_axis(module, dim), eps)
    return register_parametrization(module, name, norm)


__getattr__ = partial(missing, "torch.nn.utils.parametrizations")
