"""One whole run, in rounds: workers get ready side by side, and then take turns to be timed."""

import multiprocessing
import os
import platform
import sys
import tempfile
import time
import zipfile
from collections.abc import Mapping
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import chart, chromium, data, plan, report, rows
from benchmarks.plan import Settings
from benchmarks.protocol import Job, Result
from benchmarks.results import CUDA, ONE_CORE, Run, family
from benchmarks.supervisor import Worker
from benchmarks.work import Work

HERE = Path(__file__).parent

References = Mapping[str, Future[list[Any]]]


def run_all(settings: Settings) -> Run:
    """Measure, saving the report after each round, and also if the run is interrupted."""
    start = time.perf_counter()
    host = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    run = Run(settings.small, settings.portable, host)
    (settings.out / "logs").mkdir(parents=True, exist_ok=True)
    cores = min(settings.jobs, os.cpu_count() or 1)

    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool,
    ):
        inputs = Path(scratch, "inputs.f32")
        data.write_inputs(inputs, (rows.all_rows(settings.small)[task] for task in settings.tasks))
        _pack_source(inputs.with_name("source.zip"))
        references = {
            name: pool.submit(_reference, inputs, name, settings.small)
            for name in sorted({*map(rows.warm_name, settings.tasks)}, key=_slowest_first)
        }
        pool.shutdown(wait=False)
        for jobs in plan.rounds(settings, inputs):
            try:
                _run_round([_worker(job, settings, inputs) for job in jobs], references, run)
            finally:
                run.seconds["all"] = time.perf_counter() - start
                _save(run, settings.out)
    return run


def _run_round(workers: list[Worker], references: References, run: Run) -> None:
    start = time.perf_counter()

    def prepare(worker: Worker) -> None:
        specs = worker.job["rows"]
        wait(references[rows.warm_name(task)] for task in specs if specs[task]["graph"])
        worker.prepare()
        slowest = sorted(worker.seconds.items(), key=lambda item: -item[1])[:3]
        parts = "; ".join(f"{name} {seconds:.1f}" for name, seconds in slowest)
        _say(f"{worker.job['library']} is ready after {time.perf_counter() - start:.1f} s: {parts}")

    def measure(worker: Worker) -> None:
        library, turn = worker.job["library"], time.perf_counter()
        for result in worker.measure():
            task = result["task"]
            reference = references[rows.warm_name(task)]
            result = checked(result, rows.all_rows(run.small)[task], reference)
            run.results.append({**result, "library": library})
            _say(report.describe(run.results[-1]))
        run.seconds[library] = run.seconds.get(library, 0) + time.perf_counter() - turn
        if worker.about and library == family(library):
            run.about[library] = worker.about

    with ThreadPoolExecutor(2 * len(workers)) as threads:
        try:
            list(threads.map(prepare, workers))
            wait(references.values())
            ready = time.perf_counter() - start
            _say(f"All {len(workers)} workers and the references are ready after {ready:.1f} s")
            one_core = [worker for worker in workers if worker.job["library"] in ONE_CORE]
            list(threads.map(measure, one_core))
            for worker in workers:
                if worker not in one_core:
                    measure(worker)
        finally:
            list(threads.map(Worker.close, workers))
    _say(f"The round took {time.perf_counter() - start:.1f} s")


def checked(result: Result, work: Work, reference: Future[list[Any]]) -> Result:
    """Compare a row's samples with the reference. A wrong result loses its figures."""
    if "problem" in result:
        return result
    if error := reference.exception():
        problem = f"unchecked: the reference failed with {error!r}"
    elif difference := data.mismatch(result.pop("samples"), reference.result(), work):
        problem = f"wrong: {difference}"
    else:
        return result
    return Result(task=result["task"], variant=result["variant"], problem=problem)


def _slowest_first(task: str) -> tuple[bool, int, str]:
    """References that need many packages take long to start, and those of calls are quick."""
    group = rows.group_of(task)
    return group is rows.GROUPS["calls"], -len(group.needs), task


def _reference(inputs: Path, task: str, small: bool) -> list[Any]:
    return data.reference_samples(inputs, rows.all_rows(small)[task])


def _worker(job: Job, settings: Settings, inputs: Path) -> Worker:
    mounts = {"workers": HERE / "workers", "kit": settings.kit, "inputs": inputs.parent}
    if job["wheel"]:
        mounts["wheel"] = Path(job["wheel"])
    gpu = chromium.SOFTWARE if settings.software else chromium.HARDWARE
    adapter = chromium.NO_GPU if job["library"] in ONE_CORE else gpu
    in_browser = partial(chromium.command, settings.chromium, adapter)
    command = _cuda_command if job["library"] == CUDA else in_browser
    log = settings.out / "logs" / f"{job['library']}.log"
    return Worker(job, command, mounts, settings.patience, log)


def _cuda_command(url: str, _folder: Path) -> list[str]:
    return [sys.executable, "-m", "benchmarks.workers.cuda", url]


def _pack_source(path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for file in HERE.rglob("*.py"):
            archive.write(file, file.relative_to(HERE.parent))


def _save(run: Run, folder: Path) -> None:
    (folder / "results.json").write_text(report.as_json(run), encoding="utf-8")
    (folder / "results.md").write_text(report.as_markdown(run), encoding="utf-8")
    (folder / "results.svg").write_text(chart.as_svg(run), encoding="utf-8")


def _say(line: str) -> None:
    sys.stderr.write(line + "\n")
