"""Weight norm and spectral norm in their earlier form: hooks that set a weight before each call."""

from typing import Any

from pyweb_tensor.torch._parameter import Parameter
from pyweb_tensor.torch.nn.utils.parametrizations import (
    _WeightNorm,
    as_matrix,
    output_axis,
    power_steps,
    random_directions,
)


class _Hook:
    name: str

    def compute_weight(self, module: Any) -> Any:
        """The weight, from the tensors that stand for it."""
        raise NotImplementedError

    def __call__(self, module: Any, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))


class WeightNorm(_Hook):
    """The hook of `weight_norm`."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, dim

    def compute_weight(self, module: Any) -> Any:
        parts = getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v")
        return _WeightNorm(self.dim).forward(*parts)


class SpectralNorm(_Hook):
    """The hook of `spectral_norm`."""

    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations has to be positive, got {n_power_iterations}")
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Any, do_power_iteration: bool = True) -> Any:
        weight, u, v = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = as_matrix(weight, self.dim)
        if do_power_iteration and module.training:
            power_steps(matrix.T, v, u, self.n_power_iterations, self.eps)
        return weight / (u @ (matrix @ v))


def _take_parameter(module: Any, name: str) -> Any:
    weight = module.get_parameter(name)
    weight.shape  # noqa: B018  # A lazy layer's raises, before anything has changed.
    delattr(module, name)
    return weight


def _take_hook(module: Any, kind: type[_Hook], name: str) -> Any:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, kind) and hook.name == name:
            return module._forward_pre_hooks.pop(key)
    raise ValueError(f"{type(module).__name__} has no {kind.__name__} of {name!r}")


def _restore(module: Any, name: str, weight: Any, *parts: str) -> Any:
    for part in parts:
        delattr(module, f"{name}_{part}")
    setattr(module, name, Parameter(weight.detach()))
    return module


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Learn a weight as lengths, `weight_g`, and directions, `weight_v`."""
    parts = _WeightNorm(dim).right_inverse(_take_parameter(module, name).detach())
    for suffix, part in zip("gv", parts, strict=True):
        module.register_parameter(f"{name}_{suffix}", Parameter(part))
    module.register_forward_pre_hook(hook := WeightNorm(name, dim))
    hook(module, ())
    return module


def remove_weight_norm(module: Any, name: str = "weight") -> Any:
    """Make the weight a plain parameter again, with the value that it has."""
    weight = _take_hook(module, WeightNorm, name).compute_weight(module)
    return _restore(module, name, weight, "g", "v")


def spectral_norm(
    module: Any,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Any:
    """Divide `weight_orig` by its largest singular value. In training, each call refines that."""
    hook = SpectralNorm(name, n_power_iterations, output_axis(module, dim), eps)
    weight = _take_parameter(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.data)
    for suffix, vector in zip("uv", random_directions(weight, hook.dim, eps), strict=True):
        module.register_buffer(f"{name}_{suffix}", vector)
    module.register_forward_pre_hook(hook)
    return module


def remove_spectral_norm(module: Any, name: str = "weight") -> Any:
    """Make the weight a plain parameter again, with the value that it has."""
    weight = _take_hook(module, SpectralNorm, name).compute_weight(module, False)
    return _restore(module, name, weight, "orig", "u", "v")
