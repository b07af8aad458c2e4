"""Progress bars for files, on the standard error stream."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath

from rich import progress
from rich.console import Console

SMALL_BYTES = 1_000_000  # A file below this size is done before a bar could be seen.


@contextmanager
def byte_bars() -> Iterator[Callable[[str, int, int], None]]:
    """A `progress(file, done, total)` callback. It draws only on a terminal."""
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    tasks: dict[str, progress.TaskID] = {}

    def report(name: str, done: int, total: int) -> None:
        if max(done, total) >= SMALL_BYTES:
            if name not in tasks:
                tasks[name] = bars.add_task(PurePath(name).name, total=None)
            bars.update(tasks[name], completed=done, total=total or None)

    with bars:
        yield report
