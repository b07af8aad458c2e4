"""Which processes a run starts, and what each of them does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from benchmarks import data, rows
from benchmarks.decoding import Decoding
from benchmarks.inference import Inference
from benchmarks.protocol import Job, RowSpec
from benchmarks.results import (
    COMPILED,
    COPY,
    CUDA,
    ONE_CORE,
    OURS,
    STARTUP,
    TITLES,
    WLLAMA,
    family,
)
from benchmarks.work import FLOAT_BYTES

# These get ready sooner than pyweb_tensor, which tunes, so a worker of theirs takes twice the rows.
QUICK = ("jax", "tfjs", "ort", CUDA)
# An idle GPU lowers its clock to as little as a sixth, and needs this long a load to raise it.
WAKE_MS = 400


class Stage(Enum):
    """Tuning times kernels, so workers that tune get ready beside those that leave the GPU idle."""

    KERNELS = auto()  # Beside the workers that use no GPU, and the references.
    REST = auto()
    NETWORKS = auto()  # Beside those that wait for a cold start.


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
    """The jobs that run side by side."""
    found = []
    for stage in Stage:
        jobs = [
            _job(settings, inputs, library, tasks, wheel)
            for library in TITLES
            if family(library) in (*settings.libraries, COPY)
            for tasks in _shares(settings, library, stage)
            for wheel in _wheels(settings, library)
        ]
        count = math.ceil(len(jobs) / settings.jobs)
        found += [jobs[start::count] for start in range(count)]
    return found


def _stage(library: str, task: str) -> Stage:
    group = rows.group_of(task)
    tunes = group.is_tuned and library in (OURS, COMPILED)
    if group.is_cold or (tunes and group.needs):
        return Stage.NETWORKS
    return Stage.KERNELS if tunes or library in ONE_CORE else Stage.REST


def _shares(settings: Settings, library: str, stage: Stage) -> Iterator[list[str]]:
    """The library's tasks, cut into shares that each take about as long to prepare."""
    share: list[str] = []
    load = 0.0
    for task in settings.tasks:
        group = rows.group_of(task)
        if library not in rows.libraries_of(task) or _stage(library, task) != stage:
            continue
        if group.is_cold:
            yield [task]
            continue
        weight = 1 / group.per_worker / (2 if library in QUICK else 1)
        if round(load + weight, 6) > 1:
            yield share
            share, load = [], 0
        share.append(task)
        load += weight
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
    needs_waking = library not in ONE_CORE and not settings.small
    first_heavy = next((task for task in tasks if rows.group_of(task).is_tuned), tasks[0])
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
        elif isinstance(work, Decoding) and library == WLLAMA:
            graph = work.files()[0]
            files |= dict.fromkeys(work.files())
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
            wake_ms=WAKE_MS if needs_waking and task == first_heavy else 0,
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
