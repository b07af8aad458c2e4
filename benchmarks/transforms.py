"""Transforms: many turns of a small stencil, on the device and in Python; per-sample gradients."""

from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.work import Floats, Shape, Work

FORI, PLAIN = "stencil-fori-loop", "stencil-python-loop"
SIDE, RATE = 64, 0.01
# The batch, and the widths of the input, the hidden layer and the output.
GRADIENTS = {
    "per-sample-gradients-small": (32, 64, 32, 10),
    "per-sample-gradients": (256, 784, 128, 10),
}


def diffused(library: Any, u: Any) -> Any:
    edged = library.pad(u, 1)
    around = edged[2:, 1:-1] + edged[:-2, 1:-1] + edged[1:-1, 2:] + edged[1:-1, :-2]
    return u + RATE * (around - 4 * u)


def in_python(turns: int, library: Any, u: Any) -> Any:
    for _ in range(turns):
        u = diffused(library, u)
    return u


def on_device(turns: int, library: Any, u: Any) -> Any:
    if library is np:
        return in_python(turns, np, u)
    return library.fori_loop(0, turns, lambda _, u: diffused(library, u), u)


def loop_rows(small: bool) -> dict[str, Work]:
    shape = (SIDE, SIDE)
    rows = (FORI, on_device, 100 if small else 10_000), (PLAIN, in_python, 10 if small else 1000)
    return {
        name: Work("stencil", (shape,), shape, partial(run, turns), options={"turns": turns})
        for name, run, turns in rows
    }


@cache
def _mapped_gradient(library: Any) -> Any:
    def loss(first: Any, second: Any, x: Any, y: Any) -> Any:
        error = library.tanh(x @ first) @ second - y
        return (error * error).sum()

    return library.jit(library.vmap(library.grad(loss), in_axes=(None, None, 0, 0)))


def per_sample_gradients(batch: int, inputs: int, hidden: int, outputs: int) -> Work:
    """Each sample's gradient of a two-layer network's squared error, by the first weights."""

    def expected(index: Shape, first: Floats, second: Floats, x: Floats, y: Floats) -> float:
        sample, row, column = index
        activations = np.tanh(x[sample].astype(np.float64) @ first)
        error = activations @ second - y[sample]
        return float(x[sample, row] * (1 - activations[column] ** 2) * 2 * (second[column] @ error))

    return Work(
        "per_sample_gradients",
        inputs=((inputs, hidden), (hidden, outputs), (batch, inputs), (batch, outputs)),
        output=(batch, inputs, hidden),
        run=lambda library, *tensors: _mapped_gradient(library)(*tensors),
        expected=expected,
    )


def gradient_rows(small: bool) -> dict[str, Work]:
    return {
        name: per_sample_gradients(*((4, 8, 4, 2) if small else sizes))
        for name, sizes in GRADIENTS.items()
    }
