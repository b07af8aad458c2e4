"""Weight norm, spectral norm and orthogonality, as parametrizations."""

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


def random_directions(weight: Tensor, dim: int, eps: float) -> list[Any]:
    """A unit vector for each side of `as_matrix`."""
    sides = as_matrix(weight, dim).shape
    return [F.normalize(weight.new_empty(n).normal_(0, 1), dim=0, eps=eps) for n in sides]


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
            for name, vector in zip(("_u", "_v"), random_directions(weight, dim, eps), strict=True):
                self.register_buffer(name, vector)
            power_steps(as_matrix(weight, dim), self._u, self._v, 15, eps)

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


class _Orthogonal(Module):
    """`base` times an orthogonal matrix that is made from the original's lower triangle."""

    def __init__(self, weight: Tensor, orthogonal_map: str) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Any:
        tall = _tall(X)
        rows, columns = tall.shape[-2:]
        if self.orthogonal_map == "householder":
            below = tall.tril(-1)
            turned = torch.linalg.householder_product(below, 2 / (1 + below.square().sum(-2)))
            turned = turned * tall.diagonal(0, -2, -1).int().unsqueeze(-2)
        else:
            lower = F.pad(tall.tril(), (0, rows - columns))
            skew, one = lower - lower.mT, torch.eye(rows, dtype=X.dtype, device=X.device)
            if self.orthogonal_map == "cayley":
                turned = torch.linalg.solve(one - skew / 2, one + skew / 2)
            else:
                turned = torch.linalg.matrix_exp(skew)
        result = self.base @ turned[..., :columns]
        return result if tall is X else result.mT

    def right_inverse(self, Q: Tensor) -> Any:
        if Q.shape != self.shape:
            raise ValueError(f"orthogonal: expected shape {self.shape}, got {Q.shape}")
        *batch, rows, columns = _tall(Q).shape
        others = torch.randn(*batch, rows, rows - columns, dtype=Q.dtype, device=Q.device)
        q, r = torch.linalg.qr(torch.cat([_tall(Q), others], -1))
        self.base = q * r.diagonal(0, -2, -1).sign().unsqueeze(-2)
        return -torch.eye(*Q.shape[-2:], dtype=Q.dtype, device=Q.device).expand(Q.shape)


def _tall(matrix: Tensor) -> Any:
    return matrix.mT if matrix.shape[-2] < matrix.shape[-1] else matrix


def orthogonal(
    module: Any,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> Any:
    """Keep a real matrix's columns orthonormal, or its rows if those are fewer."""
    weight, maps = getattr(module, name), ("matrix_exp", "cayley", "householder")
    if not use_trivialization or weight.is_complex():
        raise NotImplementedError("orthogonal: needs real weights and use_trivialization=True")
    if weight.ndim < 2 or orthogonal_map not in (None, *maps):
        given = f"shape {weight.shape} and {orthogonal_map!r}"
        raise ValueError(f"orthogonal: needs a matrix and a map in {maps}, got {given}")
    usual = "matrix_exp" if weight.shape[-2] == weight.shape[-1] else "householder"
    steps = _Orthogonal(weight, orthogonal_map or usual)
    return register_parametrization(module, name, steps, unsafe=True)


__getattr__ = partial(missing, "torch.nn.utils.parametrizations")
