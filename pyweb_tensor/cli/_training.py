"""`pyweb-tensor train`: starts or resumes a run, drives it, and keeps its checkpoint."""

import contextlib
import math
import os
import signal
import sys
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

import pyweb_tensor as pw
from pyweb_tensor.cli._errors import ToolError, one_line
from pyweb_tensor.cli._guest.lenet import Progress, Run, Settings, lenet
from pyweb_tensor.cli._runtime import digits_file

BRAILLE_DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
AXIS_WIDTH = 7
TICK_SECONDS = 0.1
CHANGEABLE = ("data", "label", "epochs", "patience")


class Dashboard:
    def __init__(self, run: Run, live: Live, poll: Callable[[], None]) -> None:
        self._run, self._live, self._poll = run, live, poll
        # For epochs before a resume, only their mean is known.
        earlier = np.repeat(run.progress.losses, run.epoch_steps).tolist()
        self._losses: list[float] = earlier + run.progress.step_losses
        self._ticks: deque[tuple[int, float]] = deque(maxlen=30)

    def update(self, losses: list[float], seconds: float) -> None:
        self._losses += losses
        self._ticks.append((len(losses), seconds))
        self._poll()
        self.draw()

    def draw(self) -> None:
        run, progress = self._run, self._run.progress
        epochs = run.settings.epochs
        facts = [f"Epoch {min(run.epoch + 1, epochs)}/{epochs}", f"step {run.steps}"]
        if len(self._ticks) > 1:  # The first one waits for shaders.
            steps, seconds = np.sum(list(self._ticks)[1:], axis=0)
            left = timedelta(seconds=round((run.total_steps - run.steps) * seconds / steps))
            facts += [f"{left} left", f"{steps * run.settings.batch_size / seconds:,.0f} samples/s"]
        facts.append(f"lr {run.scheduler.get_last_lr()[0]:.2g}")
        loss = f"Loss {np.mean(self._losses[-20:]):.3f}" if self._losses else "Loss"
        accuracy = "Held-out accuracy" + "".join(f" {a:.1%}" for a in progress.accuracies[-1:])
        charts = Table.grid()
        charts.add_row(
            self._chart(loss, self._losses, run.total_steps, "6.2f", "cyan"),
            self._chart(accuracy, progress.accuracies, epochs, "6.1%", "green"),
        )
        bar = Table.grid(expand=True, padding=(0, 1))
        bar.add_column(ratio=1)
        bar.add_row(ProgressBar(run.total_steps, run.steps), f"{run.steps / run.total_steps:4.0%}")
        hint = Text("q or Ctrl+C saves and quits", "dim")
        self._live.update(Group(Text("   ".join(facts), "bold"), bar, charts, hint), refresh=True)

    def _chart(self, title: str, values: list[float], total: int, spec: str, style: str) -> Panel:
        size = self._live.console.size
        width, height = max(size.width // 2 - 4 - AXIS_WIDTH, 4), min(max(size.height - 9, 2), 12)
        rows, low, high = curve(values, total, width, height)
        axis = {0: format(high, spec), height - 1: format(low, spec)} if values else {}
        lines = (
            Text.assemble((axis.get(number, "").ljust(AXIS_WIDTH), "dim"), (row, style))
            for number, row in enumerate(rows)
        )
        return Panel(Group(*lines), title=title, title_align="left", width=size.width // 2)


def curve(
    values: Sequence[float], total: int, width: int, height: int
) -> tuple[list[str], float, float]:
    """Lines of Braille that plot the first of `total` values, and the range that they span."""
    dots = np.zeros((4 * height, 2 * width), int)
    low = high = 0.0
    if values:
        columns = max(2 * width * len(values) // total, 1)
        means = [part.mean() for part in np.array_split(values, min(columns, len(values)))]
        low, high = min(means), max(means)
        line = np.interp(np.linspace(0, len(means) - 1, columns), range(len(means)), means)
        rows = np.rint((high - line) / (high - low or 1) * (len(dots) - 1)).astype(int)
        for column in range(columns):
            joined = rows[max(column - 1, 0) : column + 1]
            dots[joined.min() : joined.max() + 1, column] = 1
    cells = np.einsum("aibj,ij->ab", dots.reshape(height, 4, width, 2), BRAILLE_DOTS)
    return ["".join(chr(0x2800 + c) if c else " " for c in row) for row in cells], low, high


@contextlib.contextmanager
def show(run: Run, stop: threading.Event) -> Iterator[Dashboard]:
    """Sets `stop` when q is pressed."""
    with _keyboard() as typed, Live(auto_refresh=False) as live:
        board = Dashboard(run, live, lambda: stop.set() if b"q" in typed().lower() else None)
        board.draw()
        yield board


@contextlib.contextmanager
def _keyboard() -> Iterator[Callable[[], bytes]]:
    """A function that gives the keys pressed since its last call, without waiting."""
    if not sys.stdin.isatty():
        yield bytes
    elif sys.platform == "win32":
        import msvcrt

        yield lambda: msvcrt.getch() if msvcrt.kbhit() else b""
    else:
        import select
        import termios
        import tty

        before = termios.tcgetattr(0)
        try:
            tty.setcbreak(0, termios.TCSANOW)
            yield lambda: os.read(0, 1024) if select.select([0], [], [], 0)[0] else b""
        finally:
            termios.tcsetattr(0, termios.TCSAFLUSH, before)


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
        board = None if plain else stack.enter_context(show(run, stop))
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
