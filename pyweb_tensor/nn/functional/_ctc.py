"""Connectionist temporal classification: the likelihood of a target, over all its alignments."""

import math
from typing import Any

from pyweb_tensor._src.autograd.pointwise import Pointwise
from pyweb_tensor._src.graph.dtypes import int32, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.gather import gather, known, take_along_axis, within
from pyweb_tensor._src.graph.functions.reductions import guard, max_, sum_
from pyweb_tensor._src.graph.functions.scans import scan, span
from pyweb_tensor._src.graph.functions.views import (
    broadcast_to,
    pad_with_zeros,
    reshape,
    untracked,
)
from pyweb_tensor._src.graph.node import Node, cast, constant, where
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor._src.transforms.control import scan_nodes
from pyweb_tensor.nn.functional._losses import reduced
from pyweb_tensor.nn.functional._operands import floats

NEVER = -1e30  # The logarithm of an impossible path. Minus infinity would give NaN gradients.


def _log_sum(*terms: Node) -> Node:
    top = untracked(terms[0].apply(ops.MAXIMUM, terms[1]).apply(ops.MAXIMUM, terms[2]))
    first, second, third = ((term - top).apply(ops.EXP) for term in terms)
    return top + (first + second + third).apply(ops.LOG)


_LOG_SUM = Pointwise("log of a sum of three", _log_sum)
# PyTorch's gradient is that of the logits: it has the probabilities added. Through `log_softmax`
# they cancel, so this only shows in the gradient of `log_probs` itself.
_PROBABILITIES = Pointwise("ctc_loss", lambda x: x.zeros(), lambda g, x: g * x.apply(ops.EXP))


def _moved(x: Node, by: int) -> Node:
    """Each row moved to the right, with zeros coming in."""
    return span(pad_with_zeros(x, [(0, 0), (by, 0)]), 1, 0, x.shape[1])


def _lengths(name: str, given: Any, batch: int, longest: int) -> Node:
    lengths = node(given)
    if lengths.size != batch:
        raise ShapeError(f"ctc_loss: {name} has shape {lengths.shape}, for a batch of {batch}")
    return reshape(cast(within(f"ctc_loss: {name}", lengths, longest + 1), int32), (batch, 1))


def _states(targets: Node, lengths: Node, longest: int, classes: int, blank: int) -> Node:
    """The class of each state: a row's targets, with a blank before, between and after them."""
    batch, at = lengths.shape[0], iota((2 * longest + 1,))
    if not targets.size:
        return constant(blank, int32, (batch, at.size))
    if len(targets.shape) == 2:
        starts = iota((batch, 1)) * targets.shape[1]
    else:
        starts = scan(ops.ADD, lengths, 0) - lengths
        error = ValueError(f"ctc_loss: target_lengths have to sum to {targets.size}, the targets")
        starts = guard(starts, ~sum_(lengths, None, False).equals(targets.size), lambda _: error)
    place = at.apply(ops.RIGHT_SHIFT, 1)
    labels = gather(targets, clip(starts + place, 0, targets.size - 1))
    labels = cast(labels, int32) if labels.dtype.kind == "f" else labels
    labels = where((at & 1).equals(1) & (place < lengths), labels, blank)
    return cast(within("ctc_loss: target", labels, classes, IndexError), int32)


def _log_likelihoods(x: Node, states: Node, frames: Node, lengths: Node) -> Node:
    """The forward algorithm. A path stays in its state, takes the next, or skips a blank."""
    at = iota(states.shape[1:])
    may_skip = (at > 1) & ~states.equals(_moved(states, 2))
    emitted = clip(take_along_axis(x, reshape(states, (1, *states.shape)), 2), NEVER, None)

    def step(state: list[Node], row: list[Node]) -> tuple[list[Node], list[Node]]:
        (paths,), (frame, time) = state, row
        following = where(at > 0, _moved(paths, 1), NEVER)
        skipping = where(may_skip, _moved(paths, 2), NEVER)
        return [where(time < frames, _LOG_SUM(paths, following, skipping) + frame, paths)], []

    start = broadcast_to(where(at > 0, constant(NEVER, x.dtype), 0), states.shape)
    rows = [emitted, iota(x.shape[:1])]
    (paths,), _ = scan_nodes("ctc_loss", step, [start], rows, is_tracked=bool(emitted.tape))
    ends = where(at.equals(2 * lengths) | at.equals(2 * lengths - 1), paths, NEVER)
    top = untracked(max_(ends, 1, True))
    return top + sum_((ends - top).apply(ops.EXP), 1, True).apply(ops.LOG)


def ctc_loss(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-likelihood of each target, summed over its alignments with the frames.

    Args:
        log_probs: `(frames, batch, classes)`, with or without the batch.
        targets: `(batch, longest)`, or all the targets end to end.
        input_lengths: How many frames of each sample count.
        target_lengths: How long each target is.
        blank: The class that stands for no output.
        reduction: For `"mean"`, each loss is first divided by its target's length.
        zero_infinity: A target that cannot be aligned has a loss of 0 and not infinity. Either
            way it gives no gradient.
    """
    (given,), labels = floats("ctc_loss", log_probs), untracked(node(targets))
    batch = given.shape[1] if len(given.shape) == 3 else 1
    if len(given.shape) == 2 and len(labels.shape) == 1:
        labels = reshape(labels, (1, labels.size))
    fits = len(labels.shape) == 1 or labels.shape[:-1] == (batch,)
    if len(given.shape) not in (2, 3) or not given.size or not fits:
        raise ShapeError(
            f"ctc_loss: got log_probs {given.shape} and targets {labels.shape}; expected "
            "(frames, batch, classes), and (batch, longest) or the targets end to end"
        )
    count, classes = given.shape[0], given.shape[-1]
    if not 0 <= blank < classes:
        raise ValueError(f"ctc_loss: blank {blank} is not one of {classes} classes")
    x = reshape(cast(given, working(given.dtype)), (count, batch, classes))
    frames = _lengths("input_lengths", input_lengths, batch, count)
    lengths = _lengths("target_lengths", target_lengths, batch, labels.shape[-1])
    values = known(node(target_lengths))
    longest = min(labels.shape[-1] if values is None else int(values.max()), count)
    states = _states(labels, lengths, longest, classes, blank)
    losses = -_log_likelihoods(x, states, frames, lengths)
    if x.tape:
        is_counted = iota((count, 1, 1)) < frames
        losses += reshape(sum_(where(is_counted, _PROBABILITIES(x), 0), (0, 2), False), (batch, 1))
    losses = where(losses > -NEVER / 2, 0 if zero_infinity else math.inf, losses)
    if reduction == "mean":
        losses /= cast(clip(lengths, 1, None), x.dtype)
    return reduced(log_probs, reshape(losses, given.shape[1:-1]), given.dtype, reduction)
