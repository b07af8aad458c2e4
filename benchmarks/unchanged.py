"""The rows of code as users write it: the whole programs of programs/, and the calls of calls/.

Each makes its own inputs. Its reference is the same code on the runner's NumPy or PyTorch.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.calls import timing
from benchmarks.calls.inputs import SIZES
from benchmarks.calls.table import CALLS, Call
from benchmarks.programs import reads, simulations, training
from benchmarks.work import Work, transferred

FIRST_STEPS = 5
# The steps and the tolerance of a simulation's check, where the usual would not show a mistake.
USUAL_CHECK = (FIRST_STEPS, 1e-3)
CHECKS = {"conjugate_gradients": (30, 1e-3), "nbody": (10, 1e-5)}
SAMPLES = 64


def training_rows(small: bool) -> dict[str, Work]:
    """`run(torch, compile=...)` gives the step. The samples are the first losses."""
    return {
        f"torch-{name.replace('_', '-')}": Work(
            "training_loop",
            inputs=(),
            output=(),
            run=partial(program, small=small),
            reference=partial(_reference_losses, program, small),
            tolerance=2e-3,
        )
        for name, program in training.PROGRAMS.items()
    }


def first_losses(step: Callable[[], float]) -> list[float]:
    return [step() for _ in range(FIRST_STEPS)]


def _reference_losses(program: Callable[..., Any], small: bool) -> list[float]:
    import torch

    torch.backends.cudnn.allow_tf32 = False
    return first_losses(program(torch, small))


def simulation_rows(small: bool) -> dict[str, Work]:
    return _array_programs("sim", simulations.PROGRAMS, small)


def read_rows(small: bool) -> dict[str, Work]:
    short_kernel = transferred(256, "readback")
    return {"read-short-kernel": short_kernel, **_array_programs("read", reads.PROGRAMS, small)}


def _array_programs(
    prefix: str, programs: Mapping[str, Callable[[Any, bool], Any]], small: bool
) -> dict[str, Work]:
    """`run(np)` gives the step."""

    def row(name: str) -> Work:
        steps, tolerance = CHECKS.get(name, USUAL_CHECK)
        work = Work(
            "simulation",
            inputs=(),
            output=(),
            run=lambda library: programs[name](library, small),
            options={"steps": steps},
            tolerance=tolerance,
        )
        return replace(work, reference=lambda: first_state(work, work.run(np)))

    return {f"{prefix}-{name.replace('_', '-')}": row(name) for name in programs}


def first_state(
    work: Work, step: Callable[[], Any], download: Callable[[Any], Any] = np.asarray
) -> list[float]:
    """After the first steps: some elements, and means of stretches that cover all the rest."""
    for _ in range(work.options["steps"]):
        state = step()
    flat = download(state).reshape(-1).astype(np.float64)
    chosen = flat[np.random.default_rng(0).integers(flat.size, size=SAMPLES)]
    means = [float(part.mean()) for part in np.array_split(flat, min(SAMPLES, flat.size))]
    return [*chosen.tolist(), *means]


def call_rows(small: bool) -> dict[str, Work]:
    """`run(side)`, with `timing.ours` or `timing.cuda`, gives the call and its samples."""
    return {
        f"call-{size} {code}": _call_row(call, "small" if small else size)
        for code, call in CALLS.items()
        for size in SIZES
    }


def _call_row(call: Call, size: str) -> Work:
    def run(side: Callable[[str], timing.Library], call: Call = call) -> tuple[Any, list[Any]]:
        library = side(call.library)
        launch = timing.prepare(call, size, library)
        return launch, timing.sample_of(call, [library.download(x) for x in launch()])

    on_host = replace(call, code=call.code.replace("'cuda'", "'cpu'"))
    return Work(
        "call",
        inputs=(),
        output=(),
        run=run,
        reference=lambda: run(_host, on_host)[1],
        agree=partial(timing.agree, call),
    )


def _host(name: str) -> timing.Library:
    if name != "torch":
        module = import_module("scipy") if name == "scipy" else np
        return timing.Library(module, np.array, np.asarray, lambda: None)
    import torch

    return timing.Library(torch, torch.tensor, np.asarray, lambda: None)
