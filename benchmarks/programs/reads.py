"""Loops whose time is all in waiting for a read. They are written as the simulations are."""

from collections.abc import Callable
from typing import Any

import numpy

from benchmarks.programs.simulations import Step


def tiny_loop(np: Any, small: bool) -> Step:
    """Gradient descent on 8 numbers, which tests its loss at each step, and in the end restarts."""
    target = np.asarray(numpy.linspace(1, 2, 8, dtype=numpy.float32))
    x = np.zeros_like(target)

    def step() -> Any:
        nonlocal x
        error = x - target
        x = x - 0.1 * error if float((error * error).sum()) > 1e-6 else np.zeros_like(target)
        return x

    return step


PROGRAMS: dict[str, Callable[[Any, bool], Step]] = {"tiny_loop": tiny_loop}
