"""Batch norm in separate steps, between which the statistics of several batches can be joined."""

from __future__ import annotations

from pyweb_tensor.torch._layers import _moments
from pyweb_tensor.torch._ops.table import Tensor, op


def _others(input: Tensor) -> tuple[int, ...]:
    """The dimensions but that of the channels."""
    return 0, *range(2, input.ndim)


def _spread(channels: Tensor, input: Tensor) -> Tensor:
    return channels.view(input.shape[1], *[1] * (input.ndim - 2))


@op
def batch_norm_stats(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """Each channel's mean and inverse deviation."""
    mean, variance = _moments(input, _others(input))
    return mean, (variance + eps).rsqrt()


@op
def batch_norm_elemt(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    invstd: Tensor,
    eps: float,
) -> Tensor:
    """The input, normalized by these statistics. `invstd` already allows for `eps`."""
    gain = invstd if weight is None else invstd * weight
    output = (input - _spread(mean, input)) * _spread(gain, input)
    return (output if bias is None else output + _spread(bias, input)).to(input.dtype)


@op
def batch_norm_gather_stats_with_counts(
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """The statistics of a union of batches, from a row for each. The running ones move."""
    counts = counts.to(mean.dtype).view(-1, 1)
    total = counts.sum()
    joint = (mean * counts).sum(0) / total
    spreads = invstd**-2 - eps + (mean - joint) ** 2
    squares = (spreads * counts).where(counts > 0, 0).sum(0)
    for running, new in (running_mean, joint), (running_var, squares / (total - 1)):
        if running is not None:
            running.detach().lerp_(new.detach().to(running.dtype), momentum)
    return joint, (squares / total + eps).rsqrt()


@op
def batch_norm_gather_stats(
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    count: int,
) -> tuple[Tensor, Tensor]:
    """The same, for batches that all have `count` values in a channel."""
    counts = mean.new_full((len(mean),), count)
    return batch_norm_gather_stats_with_counts(
        input, mean, invstd, running_mean, running_var, momentum, eps, counts
    )


@op
def batch_norm_backward_reduce(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    input_g: bool,
    weight_g: bool,
    bias_g: bool,
) -> tuple[Tensor | None, ...]:
    """The two sums that the input's gradient needs, and the gradients of the weight and bias."""
    grad, dims = grad_out.to(mean.dtype), _others(input)
    plain, centred = grad.sum(dims), (grad * (input - _spread(mean, input))).sum(dims)
    dtype = (mean if weight is None else weight).dtype
    return (
        *((plain, centred) if input_g else (None, None)),
        (centred * invstd).to(dtype) if weight_g else None,
        plain.to(dtype, copy=True) if bias_g else None,
    )


@op
def batch_norm_backward_elemt(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    count: Tensor,
) -> Tensor:
    """The input's gradient, from those sums over batches whose sizes are in `count`."""
    total, gain = count.sum().to(mean.dtype), invstd if weight is None else invstd * weight
    through_variance = (input - _spread(mean, input)) * _spread(sum_dy_xmu * invstd**2, input)
    grad = grad_out - (_spread(sum_dy, input) + through_variance) / total
    return (grad * _spread(gain, input)).to(input.dtype)
