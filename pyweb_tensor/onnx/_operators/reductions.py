"""Reductions, running totals and losses."""

import math
from collections.abc import Callable
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import as_dtype
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.onnx._graph.operator import (
    Operator,
    Table,
    converted,
    ints,
    library,
    number,
    widened,
)
from pyweb_tensor.onnx._operators.activations import log_softmax
from pyweb_tensor.onnx._operators.arithmetic import divide
from pyweb_tensor.onnx._operators.shapes import part

table = Table()
Axes = tuple[int, ...]
LOSS_REDUCTIONS = ("none", "sum", "mean")


def _sum(x: Any, axes: Axes) -> Any:
    return x.sum(axes, keepdims=True)


def _mean(x: Any, axes: Axes) -> Any:
    if x.dtype.kind == "f":
        return x.mean(axes, keepdims=True)
    total = _sum(x.astype(pw.uint64 if x.dtype.kind == "u" else pw.int64), axes)
    return divide(total, pw.full((), math.prod(x.shape[axis] for axis in axes), total.dtype))


def _extreme(x: Any, axes: Axes, is_largest: bool) -> Any:
    if x.size:
        return x.max(axes, keepdims=True) if is_largest else x.min(axes, keepdims=True)
    if x.dtype.kind in "iu":
        limits = pw.iinfo(x.dtype)
        start: Any = limits.min if is_largest else limits.max
    else:
        start = not is_largest if x.dtype.kind == "b" else -math.inf if is_largest else math.inf
    return library(x).full(_sum(x, axes).shape, start, x.dtype)


def _real(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "f" else x.astype(pw.float64)


def _log_sum_exp(x: Any, axes: Axes) -> Any:
    x = _real(x)
    top = _extreme(x, axes, True)
    top = pw.where(pw.isfinite(top), top, 0)
    return pw.log(_sum(pw.exp(x - top), axes)) + top


def _reduction(fold: Callable[[Any, Axes], Any], folds: bool = False) -> Operator:
    def reduce(
        x: Any, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Any:
        chosen = tuple(ints(axes) or (() if noop_with_empty_axes else range(x.ndim)))
        result = fold(widened(x), chosen)
        return converted(result if keepdims else result.squeeze(chosen), as_dtype(x.dtype))

    return Operator(reduce, static="axes", folds=folds)


table["ReduceSum"] = _reduction(_sum, folds=True)
table["ReduceProd"] = _reduction(lambda x, axes: x.prod(axes, keepdims=True), folds=True)
table["ReduceMax"] = _reduction(lambda x, axes: _extreme(x, axes, True), folds=True)
table["ReduceMin"] = _reduction(lambda x, axes: _extreme(x, axes, False), folds=True)
table["ReduceMean"] = _reduction(_mean)
table["ReduceL1"] = _reduction(lambda x, axes: _sum(abs(x), axes))
table["ReduceL2"] = _reduction(lambda x, axes: pw.sqrt(_sum(_real(x) ** 2, axes)))
table["ReduceSumSquare"] = _reduction(lambda x, axes: _sum(x * x, axes))
table["ReduceLogSum"] = _reduction(lambda x, axes: pw.log(_sum(_real(x), axes)))
table["ReduceLogSumExp"] = _reduction(_log_sum_exp)


def _position(name: str) -> Operator:
    def find(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        rows = pw.flip(x, axis=axis) if select_last_index else x
        found = getattr(rows, name)(axis, keepdims=bool(keepdims))
        return (x.shape[axis] - 1 - found if select_last_index else found).astype(pw.int64)

    return Operator(find)


def _running(name: str) -> Operator:
    def scan(x: Tensor, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Any:
        axis = number(axis)
        rows = widened(pw.flip(x, axis=axis) if reverse else x)
        found = getattr(pw, name)(rows, axis=axis, include_initial=bool(exclusive))
        found = converted(part(found, axis, slice(x.shape[axis])), x.dtype)
        return pw.flip(found, axis=axis) if reverse else found

    return Operator(scan, static="axis")


table["ArgMax"], table["ArgMin"] = _position("argmax"), _position("argmin")
table["CumSum"], table["CumProd"] = _running("cumulative_sum"), _running("cumulative_prod")


@table.add("NegativeLogLikelihoodLoss", reduction=LOSS_REDUCTIONS)
def likelihood_loss(
    x: Tensor,
    target: Tensor,
    weight: Any = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Any:
    counts = pw.ones(target.shape, pw.bool) if ignore_index is None else target != ignore_index
    target = pw.where(counts, target, 0)
    picked = widened(pw.take_along_axis(x, target[:, None], axis=1)[:, 0])
    shares = converted(pw.where(counts, 1 if weight is None else weight[target], 0), picked.dtype)
    loss = pw.where(counts, -picked * shares, 0)
    if reduction != "none":
        loss = loss.sum() / shares.sum() if reduction == "mean" else loss.sum()
    return converted(loss, x.dtype)


@table.add("SoftmaxCrossEntropyLoss", results=2, reduction=LOSS_REDUCTIONS)
def cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Any = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Any:
    logs = log_softmax(widened(x), axis=1, opset=13)
    loss = likelihood_loss(logs, target, weight, ignore_index=ignore_index, reduction=reduction)
    return converted(loss, x.dtype), converted(logs, x.dtype)
