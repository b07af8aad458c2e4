"""NumPy in Pyodide: what a page has without a GPU."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data, rows, unchanged
from benchmarks.protocol import Job
from benchmarks.workers.tasks import Exchange, Timer, serve
from benchmarks.workers.timing import Batches


async def prepare(job: Job, task: str) -> dict[str, Timer]:
    work = rows.all_rows(job["small"])[task]
    if work.op == "simulation":
        step = work.run(np)
        return {"": await Batches(job, task, step).timer(unchanged.first_state(work, step))}
    inputs = data.read_inputs(Path(job["inputs"]), work)
    output: Any = None

    def launch() -> None:
        nonlocal output
        output = None
        output = work.run(np, *inputs)

    batches = Batches(job, task, launch)
    await batches.warm_up()
    samples = data.samples_of(output, work)
    return {"": lambda: batches.measure(samples)}


async def main(job: Job, exchange: Exchange, _browser: str) -> None:
    await serve(job, exchange, f"{np.__version__} (Python {sys.version.split()[0]})", prepare)
