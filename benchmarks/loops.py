"""Many turns of a small stencil: as a loop on the device, and as a loop in Python."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.work import Work

FORI, PLAIN = "stencil-fori-loop", "stencil-python-loop"
SIDE, RATE = 64, 0.01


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
