"""Which processes a run starts, and what each of them does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import data, rows
from benchmarks.inference import Inference
from benchmarks.protocol import Job, RowSpec
from benchmarks.results import (
    COPY,
    CUDA,
    ONE_CORE,
    OURS,
    STARTUP,
    TITLES,
    family,
)
from benchmarks.work import FLOAT_BYTES

# These get ready sooner than pyweb_tensor, which tunes, so a worker of theirs takes twice the rows.
QUICK = ("jax", "tfjs", "ort", CUDA)


@dataclass(frozen=True)
class Settings:
    chromium: Path
    software: bool
    kit: Path
    wheels: list[Path]
    libraries: list[str]
    tasks: list[str]
    small: bool
    portable: bool
    jobs: int
    batch_ms: float
    patience: float
    out: Path


def rounds(settings: Settings, inputs: Path) -> list[list[Job]]:
    """The jobs that run side by side. Those of models come last, as their files take a while."""
    jobs = [
        _job(settings, inputs, library, tasks, wheel)
        for library in TITLES
        if family(library) in (*settings.libraries, COPY)
        for tasks in _shares(settings, library)
        for wheel in _wheels(settings, library)
    ]
    jobs.sort(
        key=lambda job: (
            job["cold"],
            any(row["graph"] for row in job["rows"].values()),
            job["library"] not in ONE_CORE,
            family(job["library"]) == OURS,
        )
    )
    count = math.ceil(len(jobs) / settings.jobs)
    return [jobs[len(jobs) * at // count : len(jobs) * (at + 1) // count] for at in range(count)]


def _shares(settings: Settings, library: str) -> Iterator[list[str]]:
    """The library's tasks, cut into shares that each take about as long to prepare."""
    share: list[str] = []
    load = 0.0
    for task in settings.tasks:
        group = rows.group_of(task)
        if library not in rows.libraries_of(task):
            continue
        if group.is_cold:
            yield [task]
            continue
        share.append(task)
        load += 1 / group.per_worker / (2 if library in QUICK else 1)
        if round(load, 6) >= 1:
            yield share
            share, load = [], 0
    if share:
        yield share


def _wheels(settings: Settings, library: str) -> list[Path | None]:
    if family(library) != OURS:
        return [None]
    return [*settings.wheels] if library == STARTUP else [settings.wheels[0]]


def _job(
    settings: Settings, inputs: Path, library: str, tasks: list[str], wheel: Path | None
) -> Job:
    specs: dict[str, RowSpec] = {}
    files: dict[str, int | None] = {}
    for task in tasks:
        work = rows.all_rows(settings.small)[task]
        file = data.input_file(inputs, work).name
        if size := FLOAT_BYTES * sum(map(math.prod, work.inputs)):
            files[file] = max(size, files.get(file) or 0)
        graph = None
        if isinstance(work, Inference):
            folder = work.folder(inputs).name
            graph = f"{folder}/model.onnx"
            files |= dict.fromkeys(f"{folder}/{name}" for name in work.files(family(library)))
        specs[task] = RowSpec(
            op=work.op,
            file=file,
            inputs=[list(shape) for shape in work.inputs],
            output=list(work.output),
            positions=data.sample_positions(work),
            dtype=work.dtype,
            options=work.options,
            transfer=work.transfer,
            graph=graph,
            batch_ms=settings.batch_ms * rows.group_of(task).batch_scale,
        )
    return Job(
        library=library,
        rows=specs,
        inputs=str(inputs) if library == CUDA else f"/inputs/{inputs.name}",
        files=files,
        wheel=str(wheel) if wheel else None,
        small=settings.small,
        portable=settings.portable,
        cold=rows.group_of(tasks[0]).is_cold,
    )
