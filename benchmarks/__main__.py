"""Time pyweb_tensor in Chromium beside jax-js, TF.js, ONNX Runtime Web, Pyodide's NumPy and CUDA.

Exits with 1 if a result was wrong or a task failed. A missed target is only reported.
"""

import argparse
import fnmatch
import importlib.util
import shutil
import sys
from pathlib import Path

from benchmarks import report, rows
from benchmarks.plan import Settings
from benchmarks.results import CUDA, NUMPY, OURS, PEERS, WLLAMA
from benchmarks.runner import run_all

LIBRARIES = [OURS, *PEERS, WLLAMA, NUMPY, CUDA]
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
TASKS = list(rows.all_rows(False))


def existing(text: str) -> Path:
    path = Path(text).resolve()
    if not path.exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist; `make bench` builds it")
    return path


def program(text: str) -> Path:
    if not (path := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program; give the path of Chromium")
    return Path(path).absolute()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def matching_tasks(pattern: str) -> list[str]:
    if pattern in rows.GROUPS:
        return list(rows.GROUPS[pattern].rows(False))
    if tasks := [task for task in TASKS if task == pattern or fnmatch.fnmatch(task, pattern)]:
        return tasks
    raise argparse.ArgumentTypeError(
        f"{pattern!r} matches no row, and is none of the groups: {', '.join(rows.GROUPS)}"
    )


def missing_packages(task: str) -> list[str]:
    return [name for name in rows.group_of(task).needs if not importlib.util.find_spec(name)]


def default_libraries() -> list[str]:
    has_cuda = shutil.which("nvidia-smi") and all(map(importlib.util.find_spec, ("torch", "cupy")))
    return LIBRARIES if has_cuda else [OURS, *PEERS, WLLAMA, NUMPY]


def parse_arguments() -> Settings:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--kit", type=existing, required=True, help="the folder that benchmarks.kit made")
    add(
        "--chromium",
        type=program,
        default=next(filter(shutil.which, BROWSERS), BROWSERS[0]),
        help="Chromium, its headless shell or Chrome; by default, one on PATH",
    )
    add(
        "--wheel",
        type=existing,
        nargs="+",
        default=[],
        help="wheels of pyweb_tensor: the first runs the rows, and each has its start-up timed",
    )
    add(
        "--libraries",
        nargs="+",
        choices=LIBRARIES,
        default=default_libraries(),
        help="default: all, but cuda only with PyTorch, CuPy and an NVIDIA driver",
    )
    add(
        "--rows",
        type=matching_tasks,
        nargs="+",
        default=[[task for task in TASKS if not missing_packages(task)]],
        help=f"groups ({', '.join(rows.GROUPS)}), names, or patterns such as 'matmul-*'",
    )
    add("--portable", action="store_true", help="run pyweb_tensor at WebGPU's default limits")
    add("--small", action="store_true", help="shrink everything, for a software adapter")
    add("--software", action="store_true", help="use Chromium's software adapter")
    add("--jobs", type=positive, default=2, help="how many workers get ready side by side")
    add("--batch", type=positive, default=20, help="the least milliseconds that a batch lasts")
    add("--timeout", type=positive, default=90, help="seconds before a silent worker is killed")
    add("--out", type=Path, default=Path("build/bench"), help="gets the tables and the chart")
    arguments = parser.parse_args()

    if not (arguments.kit / "pyodide").is_dir():
        parser.error(f"{arguments.kit} is not a kit; make one with `python -m benchmarks.kit`")
    if OURS in arguments.libraries and not arguments.wheel:
        parser.error("timing pyweb_tensor needs --wheel; or leave 'ours' out of --libraries")
    chosen = {task for tasks in arguments.rows for task in tasks}
    for task in chosen:
        if missing := missing_packages(task):
            parser.error(f"{task} needs the Python packages {', '.join(missing)}")
    return Settings(
        chromium=arguments.chromium,
        software=arguments.software,
        kit=arguments.kit,
        wheels=arguments.wheel,
        libraries=arguments.libraries,
        tasks=[task for task in TASKS if task in chosen],
        small=arguments.small,
        portable=arguments.portable,
        jobs=arguments.jobs,
        batch_ms=arguments.batch,
        patience=arguments.timeout,
        out=arguments.out,
    )


def main() -> None:
    run = run_all(parse_arguments())
    print(report.as_markdown(run))
    sys.exit(1 if run.problems else 0)


if __name__ == "__main__":
    main()
