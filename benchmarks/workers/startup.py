"""The first moments of a session. Runs in a Pyodide that has done nothing else.

Little but NumPy is imported before the clock starts: a module that this harness had loaded
would be free for pyweb_tensor.
"""

import time

import numpy as np

from benchmarks.protocol import Job, Measurement
from benchmarks.workers.tasks import Exchange, Timer, serve


async def prepare(job: Job, task: str) -> dict[str, Timer]:
    row = job["rows"][task]
    a, b = np.fromfile(job["inputs"], np.float32).reshape(2, *row["output"])

    async def timer() -> Measurement:
        start = time.perf_counter()
        import pyweb_tensor as pw

        imported = time.perf_counter()
        await pw.init("webgpu", portable=job["portable"])
        ready = time.perf_counter()
        product = await (pw.tensor(a) @ pw.tensor(b)).data()
        figures = {
            "ms": (time.perf_counter() - start) * 1000,
            "import_ms": (imported - start) * 1000,
            "init_ms": (ready - imported) * 1000,
        }
        return Measurement(figures=figures, samples=product.ravel()[row["positions"]].tolist())

    return {str(job["wheel"]).split("/")[-1]: timer}


async def main(job: Job, exchange: Exchange, _browser: str) -> None:
    await serve(job, exchange, "", prepare)
