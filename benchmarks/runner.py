"""One whole run: each library in turn, with every result checked."""

import os
import platform
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks import chart, data, report, rows
from benchmarks.inference import Inference
from benchmarks.protocol import Job, Result, RowSpec
from benchmarks.results import CUDA, NUMPY, OURS, PEERS, Run
from benchmarks.supervisor import supervise, worker_command
from benchmarks.work import Work

BATCHES = 5
SMALL_BATCH_MS = 5
# The numeric and dtype rows are many, and a launch of theirs is long, so their batches are short.
SHORT_BATCH_MS = 25
SLOW_MS = 2000
# Importing PyTorch from a cold disk can take this many seconds.
CUDA_PATIENCE = 90


@dataclass(frozen=True)
class Settings:
    kit: Path
    wheels: list[Path]
    libraries: list[str]
    tasks: list[str]
    small: bool
    portable: bool
    batch_ms: float
    patience: float
    limit: float
    out: Path


def run_all(settings: Settings) -> Run:
    """Measure, saving the report after each result so that an interrupted run keeps its figures."""
    host = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    run = Run(settings.small, settings.portable, host, settings.libraries)
    needed = {*settings.tasks, "chain"} if rows.CHAIN_MEMORY in settings.tasks else settings.tasks
    works = {task: work for task, work in rows.all_rows(settings.small).items() if task in needed}
    settings.out.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch, "inputs.f32")
        data.write_inputs(inputs, works.values())
        # Made now, so that the runner is idle while a worker is being timed.
        with ThreadPoolExecutor() as pool:
            samples = pool.map(lambda work: data.reference_samples(inputs, work), works.values())
            references = dict(zip(works, samples, strict=True))
        for job in _jobs(settings, inputs):
            library, start = job["library"], time.perf_counter()
            patience = max(settings.patience, CUDA_PATIENCE if library == CUDA else 0)
            limit = settings.limit if job["slow_ms"] else None
            for event in supervise(worker_command(job), job, patience, limit):
                if "about" in event:
                    run.about[library] = event["about"]
                elif "result" in event:
                    run.results.append(checked(event["result"], library, works, references))
                    print(report.describe(run.results[-1]), file=sys.stderr)
                    _save(run, settings.out)
            run.seconds[library] = run.seconds.get(library, 0) + time.perf_counter() - start
    _save(run, settings.out)
    return run


def checked(
    result: Result, library: str, works: dict[str, Work], references: dict[str, list[float]]
) -> Result:
    """Compare a row's samples with the reference. A wrong result loses its figures."""
    task, variant = result["task"], result["variant"]
    row = "chain" if task == rows.CHAIN_MEMORY else task
    if row in references and "problem" not in result:
        difference = data.mismatch(result.pop("samples"), references[row], works[row])
        if difference:
            result = Result(task=task, variant=variant, problem=f"wrong: {difference}")
    return {**result, "library": library}


def _save(run: Run, folder: Path) -> None:
    (folder / "results.json").write_text(report.as_json(run), encoding="utf-8")
    (folder / "results.md").write_text(report.as_markdown(run), encoding="utf-8")
    (folder / "results.svg").write_text(chart.as_svg(run), encoding="utf-8")


def _plan(settings: Settings) -> Iterator[tuple[str, list[str], Path | None]]:
    """Each process to start: its library, the tasks that it can do, and its wheel."""
    groups = {name: list(group(False)) for name, group in rows.GROUPS.items()}
    dense, numeric = [*groups["peer"], *groups["shapes"]], groups["numeric"]
    yield rows.COPY, [rows.COPY], None
    if OURS in settings.libraries:
        for wheel in settings.wheels:
            yield rows.STARTUP, [rows.STARTUP], wheel
        yield OURS, [*dense, *groups["blas"], rows.TINY_OP, rows.CHAIN_MEMORY], settings.wheels[0]
        yield OURS, [*numeric, *groups["dtypes"], *groups["memory"]], settings.wheels[0]
        yield OURS, [rows.SCALING], settings.wheels[0]
        yield OURS, groups["training"], settings.wheels[0]
        yield OURS, groups["models"], settings.wheels[0]
        yield OURS, groups["kernels"], settings.wheels[0]
        yield OURS, [*groups["loops"], *groups["vmap"]], settings.wheels[0]
    for library in PEERS:
        if library in settings.libraries:
            for tasks in (dense, numeric, rows.TRAINING_STEPS, groups["models"], groups["vmap"]):
                yield library, [task for task in tasks if library in rows.peers_of(task)], None
    if NUMPY in settings.libraries:
        yield NUMPY, numeric, None
    if CUDA in settings.libraries:
        yield CUDA, [*dense, *numeric, *rows.TRAINING_STEPS, *groups["models"]], None


def _jobs(settings: Settings, inputs: Path) -> Iterator[Job]:
    works = rows.all_rows(settings.small)
    short = {*rows.numeric_rows(False), *rows.dtype_rows(False)}
    for library, possible, wheel in _plan(settings):
        if tasks := [task for task in possible if task in settings.tasks]:
            is_short = tasks[0] in short
            batch_ms = SHORT_BATCH_MS if is_short else settings.batch_ms
            yield Job(
                library=library,
                tasks=tasks,
                rows={task: _spec(works[task], inputs) for task in tasks if task in works},
                kit=str(settings.kit),
                inputs=str(inputs),
                wheel=str(wheel) if wheel else None,
                small=settings.small,
                portable=settings.portable,
                batches=BATCHES,
                batch_ms=SMALL_BATCH_MS if settings.small else batch_ms,
                slow_ms=SLOW_MS if is_short and library in PEERS else None,
            )


def _spec(work: Work, inputs: Path) -> RowSpec:
    return RowSpec(
        op=work.op,
        file=str(data.input_file(inputs, work)),
        inputs=[list(shape) for shape in work.inputs],
        output=list(work.output),
        positions=data.sample_positions(work),
        dtype=work.dtype,
        options=work.options,
        transfer=work.transfer,
        graph=str(work.folder(inputs) / "model.onnx") if isinstance(work, Inference) else None,
    )
