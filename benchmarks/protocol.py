"""What passes between the runner and a worker. workers/protocol.mjs is the JavaScript side.

The runner writes a Job as a JSON file. The worker answers on stdout, one event a line:

- `{"about": text}` names the library and its GPU;
- `{"start": task}` comes before each task, so that a crash or a hang has a culprit;
- `{"result": Result}` gives the figures, or the problem, for one way of doing a task.
"""

import json
from typing import Any, NotRequired, TypedDict

EVENT_PREFIX = "@bench "


class RowSpec(TypedDict):
    """A row as the JavaScript workers see it."""

    op: str
    file: str
    inputs: list[list[int]]
    output: list[int]
    positions: list[int]
    dtype: str
    options: dict[str, int]
    transfer: str | None
    graph: str | None


class Job(TypedDict):
    library: str
    tasks: list[str]
    rows: dict[str, RowSpec]
    kit: str
    inputs: str
    wheel: str | None
    small: bool
    portable: bool
    batches: int
    batch_ms: float
    slow_ms: float | None


class Result(TypedDict):
    task: str
    variant: str
    library: NotRequired[str]
    problem: NotRequired[str]
    samples: NotRequired[list[float | None]]
    batches_ms: NotRequired[list[float]]
    figures: NotRequired[dict[str, float]]
    kernels_ms: NotRequired[dict[str, float]]


def emit(**event: Any) -> None:
    print(EVENT_PREFIX + json.dumps(event), flush=True)
