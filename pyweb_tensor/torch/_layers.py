"""The functions of `nn.functional` that `torch` has too, with their arguments in another order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyweb_tensor.torch as torch
from pyweb_tensor.nn import functional as F
from pyweb_tensor.torch._ops.table import Tensor, in_place, op

_REDUCTIONS = ("none", "mean", "sum")  # By the number that stands for each.


@op
def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`."""
    return F.dropout(input, p, train)


@op
def alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.alpha_dropout`."""
    return F.alpha_dropout(input, p, train)


@op
def feature_alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.feature_alpha_dropout`."""
    return F.feature_alpha_dropout(input, p, train)


@op
def feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """Dropout of whole channels."""
    return F.dropout1d(input.unsqueeze(-1).flatten(2), p, train).view(input.shape)


@op
def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`nn.functional.embedding`, with the table first."""
    padding = None if padding_idx == -1 else padding_idx
    return F.embedding(indices, weight, padding, None, 2.0, scale_grad_by_freq, sparse)


@op
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Tensor, ...]:
    """That of `nn.functional`, with each index's bag, the bags' sizes, and the rows of maxima."""
    how = ("sum", "mean", "max")[mode]
    options = scale_grad_by_freq, how, sparse, per_sample_weights, include_last_offset, padding_idx
    output = F.embedding_bag(indices, weight, offsets, None, 2, *options)
    count, places = len(output), torch.arange(len(indices), device=indices.device)
    bags = (torch.searchsorted(offsets[:count], places, right=True) - 1).to(indices.dtype)
    is_counted = indices != (-1 if padding_idx is None else padding_idx % len(weight))
    sizes = indices.new_zeros(count).index_add(0, bags, is_counted.to(indices.dtype))
    if how != "max":
        return output, bags, sizes, sizes.clone()
    is_best = (weight.detach()[indices] == output.detach()[bags]) & is_counted[:, None]
    firsts = places.new_full(output.shape, len(indices)).scatter_reduce(
        0,
        bags.long()[:, None].expand_as(is_best),
        places[:, None].where(is_best, len(indices)),
        "amin",
    )
    return output, bags, sizes, torch.cat([indices, indices.new_zeros(1)])[firsts]


@op
def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.batch_norm`, with the weights first."""
    return F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


@op
def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.instance_norm`, with the weights first."""
    statistics = running_mean, running_var
    return F.instance_norm(input, *statistics, weight, bias, use_input_stats, momentum, eps)


@op
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    """`nn.functional.layer_norm`."""
    return F.layer_norm(input, normalized_shape, weight, bias, eps)


@op
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """`nn.functional.group_norm`."""
    return F.group_norm(input, num_groups, weight, bias, eps)


@op
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Tensor:
    """A convolution, or a transposed one, over the dimensions that `weight` has."""
    if transposed:
        spread = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[weight.ndim - 3]
        return spread(input, weight, bias, stride, padding, output_padding, groups, dilation)
    convolve = (F.conv1d, F.conv2d, F.conv3d)[weight.ndim - 3]
    return convolve(input, weight, bias, stride, padding, dilation, groups)


@op
def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with numbers for its modes."""
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    padding = ("zeros", "border", "reflection")[padding_mode]
    return F.grid_sample(input, grid, mode, padding, align_corners)


@op
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: int = 0,
) -> Tensor:
    """That of `nn.functional`, with a number for the reduction."""
    how = _REDUCTIONS[reduction]
    return F.binary_cross_entropy_with_logits(
        input, target, weight, reduction=how, pos_weight=pos_weight
    )


@op
def kl_div(
    input: Tensor, target: Tensor, reduction: int = 0, *, log_target: bool = False
) -> Tensor:
    """That of `nn.functional`, with a number for the reduction."""
    return F.kl_div(input, target, reduction=_REDUCTIONS[reduction], log_target=log_target)


@op
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, reduction: int = 0
) -> Tensor:
    """That of `nn.functional`, with a number for the reduction."""
    return F.cosine_embedding_loss(input1, input2, target, margin, reduction=_REDUCTIONS[reduction])


@op
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, reduction: int = 0
) -> Tensor:
    """That of `nn.functional`, with a number for the reduction."""
    return F.margin_ranking_loss(input1, input2, target, margin, reduction=_REDUCTIONS[reduction])


@op
def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1, reduction: int = 0
) -> Tensor:
    """That of `nn.functional`, with a number for the reduction."""
    return F.hinge_embedding_loss(input, target, margin, reduction=_REDUCTIONS[reduction])


@op
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: int = 0,
) -> Tensor:
    """That of `nn.functional`, with a number for the reduction."""
    return F.triplet_margin_loss(
        anchor, positive, negative, margin, p, eps, swap, reduction=_REDUCTIONS[reduction]
    )


@op
def poisson_nll_loss(
    input: Tensor, target: Tensor, log_input: bool, full: bool, eps: float, reduction: int
) -> Tensor:
    """That of `nn.functional`, with a number for the reduction."""
    return F.poisson_nll_loss(
        input, target, log_input, full, eps=eps, reduction=_REDUCTIONS[reduction]
    )


@op
def affine_grid_generator(theta: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    """`nn.functional.affine_grid`."""
    return F.affine_grid(theta, size, align_corners)


@op
def adaptive_max_pool1d(input: Tensor, output_size: Any) -> tuple[Tensor, Tensor]:
    """That of `nn.functional`, with the indices."""
    values, indices = F.adaptive_max_pool1d(input, output_size, return_indices=True)
    return values, indices


@op
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: int = 0,
    zero_infinity: bool = False,
) -> Tensor:
    """That of `nn.functional`, with a number for the reduction."""
    lengths = input_lengths, target_lengths
    return F.ctc_loss(log_probs, targets, *lengths, blank, _REDUCTIONS[reduction], zero_infinity)


@op
def embedding_renorm_(input: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    """Scale down the rows at `indices` whose norm is above `max_norm`."""
    F.embedding(indices.where(indices >= 0, indices + len(input)), input, None, max_norm, norm_type)
    return input


@op
def native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """`dropout`, and the mask of the elements that it keeps."""
    mask = input.new_ones(input.shape).bool()
    if train is not None and not train:
        return input.clone(), mask
    mask.bernoulli_(1 - p)
    return input * mask * (0 if p == 1 else 1 / (1 - p)), mask


def _moments(x: Tensor, dims: Sequence[int], keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance, in float32 at least."""
    wide = x.float() if x.element_size() < 4 else x
    return wide.mean(dims, keepdim), wide.var(dims, correction=0, keepdim=keepdim)


def _statistics(
    x: Tensor, dims: Sequence[int], weight: Tensor | None, eps: float, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """What a norm subtracts, and what it then multiplies by."""
    mean, variance = _moments(x, dims, keepdim)
    dtype = (x if weight is None else weight).dtype
    return mean.to(dtype), (variance + eps).rsqrt().to(dtype)


@op
def batch_norm_update_stats(
    input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, momentum: float
) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each channel. The running ones move towards them."""
    mean, variance = _moments(input, (0, *range(2, input.ndim)))
    count = input.numel() // input.shape[1]
    for running, new in (running_mean, mean), (running_var, variance * count / (count - 1)):
        if running is not None:
            running.detach().lerp_(new.detach().to(running.dtype), momentum)
    dtype = (input if running_mean is None else running_mean).dtype
    return mean.to(dtype), variance.to(dtype)


@op
def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    """`batch_norm`, with each channel's mean and inverse deviation in training."""
    output = F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    typed = next(x for x in (weight, running_mean, input) if x is not None)
    if not training:
        return output, typed.new_empty(0), typed.new_empty(0)
    return output, *_statistics(input.detach(), (0, *range(2, input.ndim)), typed, eps)


@op
def native_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> tuple[Tensor, ...]:
    """`layer_norm`, with the means and the inverse deviations."""
    output = F.layer_norm(input, normalized_shape, weight, bias, eps)
    dims = tuple(range(-len(normalized_shape), 0))
    return output, *_statistics(input.detach(), dims, weight, eps, keepdim=True)


@op
def native_group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> tuple[Tensor, ...]:
    """`group_norm`, with the means and the inverse deviations."""
    output = F.group_norm(input.reshape(N, C, HxW), group, weight, bias, eps)
    groups = input.reshape(N, group, C // group * HxW)
    return output.reshape(input.shape), *_statistics(groups, (2,), weight, eps)


grid_sampler_2d = grid_sampler_3d = grid_sampler
dropout_, feature_dropout_ = in_place(dropout), in_place(feature_dropout)
alpha_dropout_, feature_alpha_dropout_ = in_place(alpha_dropout), in_place(feature_alpha_dropout)
