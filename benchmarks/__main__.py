"""Time pyweb_tensor beside jax-js, TF.js, ONNX Runtime Web, CUDA and Pyodide's NumPy.

Exits with 1 if a result was wrong or a task failed. A missed target is only reported.
"""

import argparse
import fnmatch
import importlib.util
import shutil
import sys
from pathlib import Path

from benchmarks import report, rows
from benchmarks.results import CUDA, NUMPY, OURS, PEERS
from benchmarks.runner import Settings, run_all

LIBRARIES = [OURS, *PEERS, NUMPY, CUDA]
GROUPS = {name: list(group(False)) for name, group in rows.GROUPS.items()}
TASKS = [*(task for tasks in GROUPS.values() for task in tasks), *rows.OTHER_TASKS]
HAS_TORCH = all(importlib.util.find_spec(name) for name in ("torch", "transformers", "onnxruntime"))
NEED_TORCH = {*GROUPS["training"], *GROUPS["models"]}


def existing(text: str) -> Path:
    path = Path(text).resolve()
    if not path.exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist; `make bench` builds it")
    return path


def matching_tasks(pattern: str) -> list[str]:
    tasks = GROUPS.get(pattern) or fnmatch.filter(TASKS, pattern)
    if not tasks:
        raise argparse.ArgumentTypeError(f"{pattern!r} matches none of: {', '.join(TASKS)}")
    return tasks


def default_libraries() -> list[str]:
    has_cuda = HAS_TORCH and shutil.which("nvidia-smi")
    return LIBRARIES if has_cuda else [OURS, *PEERS, NUMPY]


def parse_arguments() -> Settings:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--kit", type=existing, required=True, help="the folder that benchmarks.kit made")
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
        help="default: all, but cuda only with PyTorch and an NVIDIA driver",
    )
    add(
        "--rows",
        type=matching_tasks,
        nargs="+",
        default=[[task for task in TASKS if HAS_TORCH or task not in NEED_TORCH]],
        help=f"groups ({', '.join(GROUPS)}), patterns such as 'matmul-*', "
        f"or names ({', '.join(TASKS)})",
    )
    add("--portable", action="store_true", help="run pyweb_tensor at WebGPU's default limits")
    add("--small", action="store_true", help="shrink everything, for a software adapter")
    add("--batch", type=float, default=100, help="the least milliseconds that a batch lasts")
    add("--timeout", type=float, default=30, help="seconds before a silent worker is killed")
    add("--limit", type=float, default=10, help="seconds that a peer gets for a numeric row")
    add("--out", type=Path, default=Path("build/bench"), help="gets the tables and the chart")
    arguments = parser.parse_args()

    if not (arguments.kit / "versions.json").is_file():
        parser.error(f"{arguments.kit} is not a kit; make one with `python -m benchmarks.kit`")
    if OURS in arguments.libraries and not arguments.wheel:
        parser.error("timing pyweb_tensor needs --wheel; or leave 'ours' out of --libraries")
    tasks = [task for tasks in arguments.rows for task in tasks]
    if not HAS_TORCH and set(tasks) & NEED_TORCH:
        parser.error("the training and model rows need torch, transformers and onnxruntime")
    return Settings(
        kit=arguments.kit,
        wheels=arguments.wheel,
        libraries=arguments.libraries,
        tasks=tasks,
        small=arguments.small,
        portable=arguments.portable,
        batch_ms=arguments.batch,
        patience=arguments.timeout,
        limit=arguments.limit,
        out=arguments.out,
    )


def main() -> None:
    run = run_all(parse_arguments())
    print(report.as_markdown(run))
    sys.exit(1 if run.problems else 0)


if __name__ == "__main__":
    main()
