"""Parameters together: clipping, vectors, fusing layers and skipping their start."""

import copy
from collections.abc import Iterable
from typing import Any

from pyweb_tensor import torch
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.nn import utils
from pyweb_tensor.torch._parameter import Parameter
from pyweb_tensor.torch._tensors import Tensor

Tensors = Tensor | Iterable[Tensor]


def get_total_norm(
    tensors: Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Any:
    """The norm of all their elements together."""
    listed: list[Any] = (
        [tensors] if isinstance(tensors, Tensor) else [x for x in tensors if x.numel()]
    )
    return utils.total_norm(listed, norm_type, error_if_nonfinite) if listed else torch.tensor(0.0)


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale gradients whose joint norm is `total_norm` so that it is at most `max_norm`."""
    utils.scale_down(utils.grads_of(parameters), max_norm, total_norm)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Any:
    """Scale the gradients so that their joint norm is at most `max_norm`. Gives what it was."""
    grads: list[Any] = utils.grads_of(parameters)
    total = get_total_norm(grads, norm_type, error_if_nonfinite)
    utils.scale_down(grads, max_norm, total)
    return total


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Limit each element of the gradients to [-clip_value, clip_value]."""
    utils.clip_grad_value_(parameters, clip_value)


clip_grad_norm = clip_grad_norm_


def parameters_to_vector(parameters: Iterable[Tensor]) -> Any:
    """All their elements in one vector."""
    return torch.cat([param.reshape(-1) for param in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Give the parameters the values in a vector."""
    params, start = list(parameters), 0
    if (needed := sum(param.numel() for param in params)) > len(vec):
        raise ShapeError(f"vector_to_parameters: needs {needed} elements, got {len(vec)}")
    for param in params:
        param.data = vec[start : (start := start + param.numel())].reshape(param.shape).data


def skip_init(module_cls: Any, *args: Any, **kwargs: Any) -> Any:
    """A module whose tensors have no starting values. Its class has to take `device`."""
    device = kwargs.pop("device", "cpu")
    return module_cls(*args, **kwargs, device="meta").to_empty(device=device)


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a convolution that does a batch norm's work too."""
    scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    weight = conv_w * scale.reshape(-1, *[1] * (conv_w.ndim - 1 - transpose))
    bias = ((0 if conv_b is None else conv_b) - bn_rm) * scale + (0 if bn_b is None else bn_b)
    return (
        Parameter(weight.detach().to(conv_w.dtype), conv_w.requires_grad),
        Parameter(bias.detach().to(conv_w.dtype), conv_b is not None and conv_b.requires_grad),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor,
    bn_b: Tensor,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a dense layer that does a batch norm's work too."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: Any, bn: Any, transpose: bool = False) -> Any:
    """One convolution that gives what these two do after `eval()`."""
    if conv.training or bn.training or bn.running_mean is None:
        raise AssertionError("fusing needs running statistics, and both layers after eval()")
    fused, norm = copy.deepcopy(conv), (bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias)
    fused.weight, fused.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *norm, transpose)
    return fused


def fuse_linear_bn_eval(linear: Any, bn: Any) -> Any:
    """One dense layer that gives what these two do after `eval()`."""
    return fuse_conv_bn_eval(linear, bn)


def convert_conv2d_weight_memory_format(module: Any, memory_format: Any) -> Any:
    """The module itself: the compiler chooses how weights lie in memory."""
    return module


convert_conv3d_weight_memory_format = convert_conv2d_weight_memory_format
