"""Recurrent layers, unrolled over time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.onnx._graph.operator import Table
from pyweb_tensor.onnx._operators.indexing import reverse_each

table = Table()
ACTIVATIONS: dict[str, Any] = {"Relu": pw.relu, "Sigmoid": pw.sigmoid, "Tanh": pw.tanh}
TRAITS: dict[str, Any] = {
    "since": 7,
    "also": "activations clip direction hidden_size layout",
    "activations": ACTIVATIONS,
    "direction": ("forward", "reverse", "bidirectional"),
}
# From the direction, the input's share of the gates, the state's weight and bias, the activations
# and the state, to the next state.
Cell = Callable[..., list[Tensor]]


def _activated(name: str, x: Tensor, clip: float | None) -> Any:
    return ACTIVATIONS[name](x if clip is None else pw.clip(x, -clip, clip))


def _unrolled(
    cell: Cell,
    usual: list[str],
    inputs: tuple[Any, ...],
    initials: list[Any],
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,  # The weights' shapes say the same.
    layout: int = 0,
) -> tuple[Tensor, ...]:
    x, w, r, bias, lengths = inputs
    if layout:
        x, *initials = (t if t is None else t.swapaxes(0, 1) for t in (x, *initials))
    bias = pw.zeros((len(w), 2 * w.shape[1]), x.dtype) if bias is None else bias
    zeros = pw.zeros((x.shape[1], r.shape[-1]), x.dtype)
    flipped: Any = (
        partial(pw.flip, axis=0) if lengths is None else partial(reverse_each, lengths=lengths)
    )
    outputs, finals = [], []
    for way in range(len(w)):
        names = (activations or usual * len(w))[way * len(usual) :][: len(usual)]
        functions = [partial(_activated, name, clip=clip) for name in names]
        is_back, (input_bias, state_bias) = way or direction == "reverse", pw.split(bias[way], 2)
        shares = (flipped(x) if is_back else x) @ w[way].T + input_bias
        state, rows = [zeros if given is None else given[way] for given in initials], []
        for time in range(len(x)):
            new = cell(way, shares[time], r[way].T, state_bias, functions, *state)
            if lengths is None:
                state = new
                rows.append(new[0])
            else:
                is_live = (lengths > time)[:, None]
                state = [pw.where(is_live, a, b) for a, b in zip(new, state, strict=True)]
                rows.append(pw.where(is_live, new[0], 0))
        outputs.append(flipped(pw.stack(rows)) if is_back else pw.stack(rows))
        if lengths is not None:  # As in onnxruntime, an empty sequence ends in zeros.
            state = [pw.where((lengths > 0)[:, None], each, 0) for each in state]
        finals.append(state)
    y = pw.stack(outputs, axis=1)
    states = [pw.stack(each, axis=layout) for each in zip(*finals, strict=True)]
    return y.transpose(2, 0, 1, 3) if layout else y, *states


@table.add("RNN", results=2, **TRAITS)
def simple(
    x: Any, w: Any, r: Any, b: Any = None, lengths: Any = None, h: Any = None, **how: Any
) -> Any:
    def cell(way: int, share: Any, weight: Any, bias: Any, functions: Any, h: Any) -> list[Tensor]:
        return [functions[0](share + h @ weight + bias)]

    return _unrolled(cell, ["Tanh"], (x, w, r, b, lengths), [h], **how)


@table.add("GRU", results=2, **TRAITS)
def gated(
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    linear_before_reset: int = 0,
    **how: Any,
) -> Any:
    def cell(way: int, share: Any, weight: Any, bias: Any, functions: Any, h: Any) -> list[Tensor]:
        gate, squash = functions
        cut = 2 * h.shape[-1]
        keep, reset = pw.split(gate(share[:, :cut] + h @ weight[:, :cut] + bias[:cut]), 2, -1)
        if linear_before_reset:
            past = reset * (h @ weight[:, cut:] + bias[cut:])
        else:
            past = (reset * h) @ weight[:, cut:] + bias[cut:]
        return [(1 - keep) * squash(share[:, cut:] + past) + keep * h]

    return _unrolled(cell, ["Sigmoid", "Tanh"], (x, w, r, b, lengths), [h], **how)


@table.add("LSTM", results=3, input_forget=(0,), **TRAITS)
def long_short(
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Any = None,
    *,
    input_forget: int = 0,
    **how: Any,
) -> Any:
    def cell(
        way: int, share: Any, weight: Any, bias: Any, functions: Any, h: Any, c: Any
    ) -> list[Tensor]:
        gate, squash, squash_cell = functions
        enter, leave, keep, new = pw.split(share + h @ weight + bias, 4, -1)
        if peepholes is not None:
            to_enter, to_leave, to_keep = pw.split(peepholes[way], 3)
            enter, keep = enter + to_enter * c, keep + to_keep * c
        c = gate(keep) * c + gate(enter) * squash(new)
        leave = leave if peepholes is None else leave + to_leave * c
        return [gate(leave) * squash_cell(c, clip=None), c]

    return _unrolled(cell, ["Sigmoid", "Tanh", "Tanh"], (x, w, r, b, lengths), [h, c], **how)
