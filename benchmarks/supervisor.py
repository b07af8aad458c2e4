"""Drive one worker process, so that a crash or a hang costs only the task that caused it."""

import contextlib
import os
import queue
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks.protocol import Job, Result
from benchmarks.server import Server

Command = Callable[[str, Path], list[str]]
"""Gives a worker's command line, from its server's address and a new folder of its own."""

MAX_RESTARTS = 2
POLL_SECONDS = 0.2


class WorkerDiedError(Exception):
    """The worker ended early, or fell silent."""


class Worker:
    """Prepares all the tasks of a job, and later measures them. Its output goes to `log`."""

    def __init__(
        self, job: Job, command: Command, mounts: Mapping[str, Path], patience: float, log: Path
    ) -> None:
        self.job, self.about = job, ""
        self.seconds: dict[str, float] = {}  # For starting, and for preparing each task.
        self._command, self._mounts, self._patience, self._log = command, mounts, patience, log
        self._tasks = list(job["rows"])
        self._prepared: set[str] = set()
        self._results: list[Result] = []
        self._deaths = 0
        self._resources = contextlib.ExitStack()
        self._running: tuple[subprocess.Popen[bytes], Server] | None = None

    def prepare(self) -> None:
        """Start the process if need be. One that replaces another prepares everything again."""
        while pending := [task for task in self._tasks if task not in self._prepared]:
            step, start = pending[0], time.monotonic()
            if self._running is None:
                step = "starting"
                self._start()
            elif self._attempt("prepare", step) is not None:
                self._prepared.add(step)
            self.seconds[step] = time.monotonic() - start

    def measure(self) -> Iterator[Result]:
        while self._tasks or self._results:
            self.prepare()
            if self._tasks and (answer := self._attempt("measure", self._tasks[0])):
                del self._tasks[0]
                self._results += answer["results"]
            while self._results:
                yield self._results.pop(0)

    def close(self) -> None:
        self._tasks = []
        self._stop()

    def _start(self) -> None:
        keep = self._resources.enter_context
        folder = keep(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        server = keep(contextlib.closing(Server(self.job, self._mounts)))
        # The driver keeps compiled shaders on disk, and no worker may find those of another.
        caches = dict.fromkeys(("__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR"), folder)
        process = subprocess.Popen(
            self._command(server.url, Path(folder)),
            cwd=Path(__file__).parents[1],
            env=os.environ | caches,
            stdin=subprocess.DEVNULL,
            stdout=keep(self._log.open("ab")),
            stderr=subprocess.STDOUT,
        )
        keep(process)
        self._resources.callback(process.kill)
        self._running = process, server
        try:
            self.about = self._answer(process, server)["about"]
        except WorkerDiedError as death:
            self._give_up(self._tasks, f"failed: {death}")

    def _stop(self) -> None:
        self._running = None
        self._prepared.clear()
        self._resources.close()

    def _attempt(self, action: str, task: str) -> dict[str, Any] | None:
        assert self._running is not None
        process, server = self._running
        server.commands.put({action: task})
        try:
            return self._answer(process, server)
        except WorkerDiedError as death:
            self._give_up([task], f"failed: {death}")
            self._deaths += 1
            if self._deaths > MAX_RESTARTS:
                self._give_up(self._tasks, "skipped: too many crashes")
            return None

    def _answer(self, process: subprocess.Popen[bytes], server: Server) -> dict[str, Any]:
        deadline = time.monotonic() + self._patience
        while time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                answer = server.answers.get(timeout=POLL_SECONDS)
                if "died" in answer:
                    raise WorkerDiedError(answer["died"])
                return answer
            if process.poll() is not None:
                last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise WorkerDiedError(f"exit code {process.returncode}. {last_words}".strip())
        raise WorkerDiedError(f"no answer in {self._patience:g} s")

    def _give_up(self, tasks: list[str], problem: str) -> None:
        self._results += [Result(task=task, variant="", problem=problem) for task in tasks]
        self._tasks = [task for task in self._tasks if task not in tasks]
        self._stop()
