"""`pyweb-tensor train`: starts or resumes a run, drives it, and keeps its checkpoint."""

import contextlib
import math
import os
import signal
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.cli import dashboard
from pyweb_tensor.cli.errors import ToolError, one_line
from pyweb_tensor.cli.guest.lenet import Progress, Run, Settings, lenet
from pyweb_tensor.cli.runtime import digits_file

TICK_SECONDS = 0.1
CHANGEABLE = ("data", "label", "epochs", "patience")


def run_training(given: dict[str, Any], checkpoint: Path, resume: Path | None, plain: bool) -> None:
    """`given` has the settings that were typed."""
    if not os.access(checkpoint.parent, os.W_OK) or not checkpoint.parent.is_dir():
        raise ToolError(f"cannot write {checkpoint}: its folder is missing or read-only")
    run = _open(given, resume)
    if not resume and checkpoint.exists():
        print(f"Starting afresh: {checkpoint} will be replaced. --resume goes on from it.")
    _drive(run, checkpoint, plain or not sys.stdout.isatty())


def _open(given: dict[str, Any], resume: Path | None) -> Run:
    for name in ("lr", "warmup"):
        if not math.isfinite(given.get(name, 0)):
            raise ToolError(f"--{name} has to be a finite number, not {given[name]}")
    saved = _position(resume) if resume else {"settings": {}, "progress": {}}
    for name, value in saved["settings"].items():
        if name not in CHANGEABLE and given.get(name, value) != value:
            option = "--" + name.replace("_", "-")
            raise ToolError(f"{resume} was trained with {option} {value}; leave {option} out")
    chosen = saved["settings"] | given
    data = chosen.get("data") or os.environ.get("PYWEB_TENSOR_MNIST")
    chosen["data"] = str(Path(data).resolve()) if data and Path(data).exists() else data
    settings = Settings(**chosen)
    digits = pw.datasets.mnist(data or digits_file(), label=chosen.get("label"), seed=settings.seed)
    if settings.batch_size > (count := len(digits.train_labels)):
        raise ToolError(f"a batch of {settings.batch_size} is more than the {count} digits")
    run = Run(settings, digits, Progress(**saved["progress"]))
    if resume:
        if saved["digits"] != _fingerprint(run):
            raise ToolError(f"{resume} was trained on other digits; name those with --data")
        pw.load_checkpoint(resume, run.model, run.optimizer, run.scheduler)
    return run


def _position(path: Path) -> dict[str, Any]:
    try:
        position = pw.load_checkpoint(path, lenet())
    except (OSError, RuntimeError, ValueError) as error:
        raise ToolError(f"cannot resume: {one_line(error)}") from error
    if set(position) != {"settings", "progress", "digits"}:
        raise ToolError(f"cannot resume: {path} was not written by pyweb-tensor train")
    return position


def _fingerprint(run: Run) -> int:
    return zlib.crc32(run.digits.train_labels.numpy().tobytes())


def _save(run: Run, path: Path) -> None:
    position = {
        "settings": asdict(run.settings),
        "progress": asdict(run.progress),
        "digits": _fingerprint(run),
    }
    pw.save_checkpoint(path, run.model, run.optimizer, run.scheduler, position)


def _drive(run: Run, checkpoint: Path, plain: bool) -> None:
    if run.is_over:
        raise ToolError(f"this run ended after epoch {run.epoch}; raise --epochs or --patience")
    device, digits = pw.default_device(), run.digits
    sizes = f"{len(digits.train_labels):,} digits, {len(digits.test_labels):,} held out"
    with _stop_signals() as stop, contextlib.ExitStack() as stack:
        print(f"LeNet-5 on {device.name} ({device.kind}): {sizes}", flush=True)
        board = None if plain else stack.enter_context(dashboard.show(run, stop))
        count = 1
        while not (run.is_over or stop.is_set()):
            start = time.perf_counter()
            losses = run.advance(count)
            seconds = time.perf_counter() - start
            if not all(map(math.isfinite, losses + run.progress.test_losses)):
                raise ToolError(f"the loss is not finite at step {run.steps}; lower --lr")
            count = min(2 * count, math.ceil(TICK_SECONDS * len(losses) / seconds))
            if not run.progress.step_losses:
                _save(run, checkpoint)
                if plain:
                    print(f"Epoch {run.epoch}/{run.settings.epochs}: {_scores(run)}", flush=True)
            if board:
                board.update(losses, seconds)
        _save(run, checkpoint)
    if not run.is_over:
        print(f"Stopped at step {run.steps} of {run.total_steps}. --resume goes on from here.")
    else:
        ending = "Out of patience" if run.steps < run.total_steps else "Finished"
        print(f"{ending} after epoch {run.epoch}: {_scores(run)}")
    print(f"Saved {checkpoint}")


def _scores(run: Run) -> str:
    progress = run.progress
    return (
        f"loss {progress.losses[-1]:.4f}, held-out loss {progress.test_losses[-1]:.4f}, "
        f"accuracy {progress.accuracies[-1]:.1%}"
    )


@contextlib.contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """Ctrl+C and `kill` only ask to stop, so that no step is left half done."""
    stop = threading.Event()
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop
