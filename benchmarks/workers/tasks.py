"""The command loop of the Python workers. tasks.mjs is the same for the JavaScript libraries."""

import json
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.protocol import Job, Measurement

Timer = Callable[[], Awaitable[Measurement]]
"""Times work that is ready. Nothing else has the GPU meanwhile."""
Prepare = Callable[[Job, str], Awaitable[dict[str, Timer]]]
"""Gets a task ready, while other workers do the same, and gives a timer for each variant."""
Exchange = Callable[[str], Awaitable[str]]
"""Posts an answer, and gives the next command."""


async def serve(
    job: Job,
    exchange: Exchange,
    about: str,
    prepare: Prepare,
    fatal: tuple[type[Exception], ...] = (),
) -> None:
    """Obey the runner, going on after a failure unless it is `fatal` to the process."""
    timers: dict[str, dict[str, Timer]] = {}

    def failure(error: Exception) -> Measurement:
        if isinstance(error, fatal):
            raise error
        traceback.print_exception(error)
        return Measurement(problem=f"failed: {type(error).__name__}: {error}")

    async def obey(action: str, task: str) -> dict[str, Any]:
        if action == "prepare":
            try:
                timers[task] = await prepare(job, task)
            except Exception as error:
                timers[task] = {"": known(failure(error))}
            return {}
        results = []
        for variant, timer in timers.pop(task).items():
            try:
                measurement = await timer()
            except Exception as error:
                measurement = failure(error)
            results.append({"task": task, "variant": variant, **measurement})
        return {"results": results}

    answer: dict[str, Any] = {"about": about}
    while True:
        (command,) = json.loads(await exchange(json.dumps(answer))).items()
        answer = await obey(*command)


def known(measurement: Measurement) -> Timer:
    """A timer for figures that needed no turn on the GPU."""

    async def timer() -> Measurement:
        return measurement

    return timer
