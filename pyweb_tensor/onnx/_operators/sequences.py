"""Operators over time: recurrent layers, and the transforms of signals."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.node import Node, where
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.nn._cells import MODES, Mode, Parts, gru_cell, lstm_cell
from pyweb_tensor.nn._sequences import Weights, over_sequence, over_time
from pyweb_tensor.onnx._model import DTYPES
from pyweb_tensor.onnx._operators.base import Table, converted, number, widened
from pyweb_tensor.onnx._operators.shapes import part

# Recurrent layers.

table = Table()
ACTIVATIONS: dict[str, Any] = {"Relu": pw.relu, "Sigmoid": pw.sigmoid, "Tanh": pw.tanh}
TRAITS: dict[str, Any] = {
    "since": 7,
    "also": "activations clip direction hidden_size layout",
    "activations": ACTIVATIONS,
    "direction": ("forward", "reverse", "bidirectional"),
}
# From the direction, the projected input, the state's weight and bias, the activations
# and the state, to the next state.
Cell = Callable[..., list[Tensor]]


def _activated(name: str, x: Tensor, clip: float | None) -> Any:
    return ACTIVATIONS[name](x if clip is None else pw.clip(x, -clip, clip))


def _is_within(lengths: Tensor, steps: int) -> Any:
    return lengths[:, None] > pw.arange(steps)[:, None, None]


def _step(
    cell: Cell, settings: tuple[Any, ...], state: list[Node], rows: list[Node]
) -> tuple[list[Node], list[Node]]:
    """A second row says which sequences have not ended yet."""
    new = [*map(node, cell(wrap(rows[0]), *settings, *map(wrap, state)))]
    if len(rows) > 1:
        new = [where(rows[1], a, b) for a, b in zip(new, state, strict=True)]
    return new, new[:1]


def _reordered(mode: Mode, order: Sequence[int]) -> Mode:
    """The same layer, for weights that have each of its gates at another place."""

    def usual(gates: Parts) -> Parts:
        return [gates[at] for at in order]

    def advance(x: Parts, h: Parts, state: Parts) -> Parts:
        return mode.advance(usual(x), usual(h), state)

    def gradient(grads: Parts, x: Parts, h: Parts, state: Parts) -> Parts:
        found, places = mode.gradient(grads, usual(x), usual(h), state), np.argsort(order).tolist()
        starts = range(0, len(found) - len(state), mode.gates)
        return [found[start + at] for start in starts for at in places] + found[-len(state) :]

    return mode._replace(advance=advance, gradient=gradient)


LSTM, GRU = _reordered(MODES["LSTM"], (0, 2, 3, 1)), _reordered(MODES["GRU"], (1, 0, 2))


def _recurrent(
    cell: Cell,
    usual: list[str],
    modes: dict[tuple[str, ...], Mode],
    inputs: tuple[Any, ...],
    initials: list[Any],
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,  # The weights' shapes say the same.
    layout: int = 0,
) -> tuple[Tensor, ...]:
    """`modes` has, by their activations, the layers of `pw.nn` that do what the cell does."""
    x, w, r, bias, lengths = inputs
    if layout:
        x, *initials = (t if t is None else t.swapaxes(0, 1) for t in (x, *initials))
    bias = pw.zeros((len(w), 2 * w.shape[1]), x.dtype) if bias is None else bias
    zeros = pw.zeros((x.shape[1], r.shape[-1]), x.dtype)
    masks = [] if lengths is None else [_is_within(lengths, len(x))]
    outputs, finals = [], []
    for way in range(len(w)):
        names = (activations or usual * len(w))[way * len(usual) :][: len(usual)]
        mode = modes.get(tuple(names)) if clip is None else None
        input_bias, state_bias = pw.split(bias[way], 2)
        is_back = bool(way) or direction == "reverse"
        rows = [*map(node, (x @ w[way].T + input_bias, *masks))]
        start = [node(zeros if given is None else given[way]) for given in initials]
        if mode:
            weights = Weights(node(r[way]), node(state_bias))
            last, output = over_sequence(mode, weights, start, rows, is_back)
        else:
            functions = [partial(_activated, name, clip=clip) for name in names]
            step = partial(_step, partial(cell, way), (r[way].T, state_bias, functions))
            last, output = over_time(step, start, rows, is_back, [node(r)])
        state = [*map(wrap, last)]
        outputs.append(pw.where(masks[0], wrap(output), 0) if masks else wrap(output))
        if lengths is not None:  # As in onnxruntime, an empty sequence ends in zeros.
            state = [pw.where((lengths > 0)[:, None], each, 0) for each in state]
        finals.append(state)
    y = pw.stack(outputs, axis=1)
    states = [pw.stack(each, axis=layout) for each in zip(*finals, strict=True)]
    return y.transpose(2, 0, 1, 3) if layout else y, *states


@table.add("RNN", results=2, **TRAITS)
def rnn(
    x: Any, w: Any, r: Any, b: Any = None, lengths: Any = None, h: Any = None, **how: Any
) -> Any:
    def cell(way: int, x_t: Any, weight: Any, bias: Any, functions: Any, h: Any) -> list[Tensor]:
        return [functions[0](x_t + h @ weight + bias)]

    modes: Any = {("Tanh",): MODES["RNN_TANH"], ("Relu",): MODES["RNN_RELU"]}
    return _recurrent(cell, ["Tanh"], modes, (x, w, r, b, lengths), [h], **how)


@table.add("GRU", results=2, **TRAITS)
def gru(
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
    def cell(way: int, x_t: Any, weight: Any, bias: Any, functions: Any, h: Any) -> list[Tensor]:
        cut = 2 * h.shape[-1]
        update, reset = pw.split(x_t[:, :cut] + h @ weight[:, :cut] + bias[:cut], 2, -1)

        def candidate(r: Tensor) -> Any:
            if linear_before_reset:
                return x_t[:, cut:] + r * (h @ weight[:, cut:] + bias[cut:])
            return x_t[:, cut:] + ((r * h) @ weight[:, cut:] + bias[cut:])

        return gru_cell(reset, update, candidate, h, functions)

    usual = ["Sigmoid", "Tanh"]
    modes = {tuple(usual): GRU} if linear_before_reset else {}
    return _recurrent(cell, usual, modes, (x, w, r, b, lengths), [h], **how)


@table.add("LSTM", results=3, input_forget=(0,), **TRAITS)
def lstm(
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
        way: int, x_t: Any, weight: Any, bias: Any, functions: Any, h: Any, c: Any
    ) -> list[Tensor]:
        i, o, f, g = pw.split(x_t + h @ weight + bias, 4, -1)
        unclipped = [*functions[:2], partial(functions[2], clip=None)]
        if peepholes is None:
            return lstm_cell((i, f, g, o), c, unclipped)
        to_i, to_o, to_f = pw.split(peepholes[way], 3)
        return lstm_cell((i, f, g, o), c, unclipped, (to_i, to_f, to_o))

    usual = ["Sigmoid", "Tanh", "Tanh"]
    modes = {tuple(usual): LSTM} if peepholes is None else {}
    return _recurrent(cell, usual, modes, (x, w, r, b, lengths), [h, c], **how)


@table.add("com.microsoft.DynamicQuantizeLSTM", results=3, input_forget=(0,), **TRAITS)
def quantized_lstm(
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Any = None,
    w_scale: Any = None,
    w_zero: Any = None,
    r_scale: Any = None,
    r_zero: Any = None,
    *,
    input_forget: int = 0,
    **how: Any,
) -> Any:
    """Only the weights are quantized: the inputs and the states keep all their bits."""

    def weights(codes: Tensor, scale: Tensor, zero: Tensor) -> Any:
        scale, zero = (each.reshape(len(codes), -1, 1) for each in (scale, zero))
        return (codes.mT.astype(x.dtype) - zero.astype(x.dtype)) * scale

    w, r = weights(w, w_scale, w_zero), weights(r, r_scale, r_zero)
    return lstm(x, w, r, b, lengths, h, c, peepholes, **how)


# Fourier transforms, their windows, and noise.

# `pw.random` makes these on the device. A seed would promise one library's very numbers.
NOISE: dict[str, Any] = {"dtype": (1, 10, 16)}


def _window(size: Any, periodic: int, element: int, terms: list[float]) -> Any:
    angles = np.arange(number(size)) * 2 * math.pi / max(number(size) - (not periodic), 1)
    total = sum(term * np.cos(k * angles) for k, term in enumerate(terms))
    return converted(total, DTYPES[element])


@table.add("HannWindow", static="size")
def hann(size: Any, *, periodic: int = 1, output_datatype: int = 1) -> Any:
    return _window(size, periodic, output_datatype, [0.5, -0.5])


@table.add("BlackmanWindow", static="size")
def blackman(size: Any, *, periodic: int = 1, output_datatype: int = 1) -> Any:
    return _window(size, periodic, output_datatype, [0.42, -0.5, 0.08])


@table.add("HammingWindow", static="size")
def hamming(
    size: Any,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    periodic: int = 1,
    output_datatype: int = 1,
    opset: int,
) -> Any:
    terms = [alpha, -beta] if opset >= 29 else [25 / 46, -21 / 46]
    return _window(size, periodic, output_datatype, terms)


@table.add("DFT", static="length axis")
def dft(
    x: Tensor,
    length: Any = None,
    axis: Any = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Any:
    """The last axis has the real part, and may have the imaginary one."""
    axis = number(axis) if axis is not None else 1 if opset < 20 else -2
    wide = widened(x)
    signal = wide[..., 0] if x.shape[-1] == 1 else wide[..., 0] + wide[..., 1] * 1j
    name = ("irfft" if onesided else "ifft") if inverse else "fft"
    found = getattr(pw.fft, name)(signal, n=number(length), axis=axis % x.ndim)
    if onesided and inverse:
        return converted(found[..., None], x.dtype)
    found = converted(pw.stack([found.real, found.imag], axis=-1), x.dtype)
    return part(found, axis, slice(found.shape[axis] // 2 + 1)) if onesided else found


@table.add("STFT", static="step length")
def stft(
    signal: Tensor, step: Any, window: Any = None, length: Any = None, *, onesided: int = 1
) -> Any:
    size = number(length) if length is not None else len(window)
    starts = np.arange(0, signal.shape[1] - size + 1, number(step))
    frames = signal.reshape(*signal.shape[:2], -1)[:, starts[:, None] + np.arange(size)]
    frames = frames if window is None else frames * window[:, None]
    return dft(frames, onesided=onesided, opset=20)


@table.add("RandomNormal", **NOISE)
def normal(*, shape: Any, dtype: int = 1, mean: float = 0.0, scale: float = 1.0) -> Any:
    return converted(pw.random.normal(mean, scale, tuple(shape)), DTYPES[dtype])


@table.add("RandomNormalLike", **NOISE)
def normal_like(x: Tensor, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0) -> Any:
    return converted(pw.random.normal(mean, scale, x.shape), DTYPES.get(dtype, x.dtype))


@table.add("RandomUniform", **NOISE)
def uniform(*, shape: Any, dtype: int = 1, low: float = 0.0, high: float = 1.0) -> Any:
    return converted(pw.random.uniform(low, high, tuple(shape)), DTYPES[dtype])


@table.add("RandomUniformLike", **NOISE)
def uniform_like(x: Tensor, *, dtype: int = 0, low: float = 0.0, high: float = 1.0) -> Any:
    return converted(pw.random.uniform(low, high, x.shape), DTYPES.get(dtype, x.dtype))
