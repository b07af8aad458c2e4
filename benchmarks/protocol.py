"""What passes between the runner and a worker. workers/protocol.mjs is the JavaScript side.

A worker gets its Job from `/job.json` on the runner's server. It then posts to `/next` again and
again. Each request holds its answer to the last command, and each response the next command:

| Command             | Answer                                                           |
| ------------------- | ---------------------------------------------------------------- |
| None yet            | `{"about": text}`, which names the library and its GPU           |
| `{"prepare": task}` | `{}`, once the task is loaded, compiled and warm                 |
| `{"measure": task}` | `{"results": [Result]}`, with one for each way of doing the task |

A worker that cannot go on posts `{"died": why}`.
"""

from typing import Any, NotRequired, TypedDict


class RowSpec(TypedDict):
    """A row as the JavaScript workers see it. `file` and `graph` are among the job's files."""

    op: str
    file: str
    inputs: list[list[int]]
    output: list[int]
    positions: list[int]
    dtype: str
    options: dict[str, int]
    transfer: str | None
    graph: str | None
    batch_ms: float
    wake_ms: float


class Job(TypedDict):
    """The work of one process.

    Attributes:
        files: What a browser has to download of the inputs: so many bytes of each, or all.
        cold: Its one row is timed from a cold start, so preparing must not run it.
    """

    library: str
    rows: dict[str, RowSpec]
    inputs: str
    files: dict[str, int | None]
    wheel: str | None
    small: bool
    portable: bool
    cold: bool


class Measurement(TypedDict):
    figures: NotRequired[dict[str, float]]
    samples: NotRequired[list[Any]]
    batches_ms: NotRequired[list[float]]
    kernels_ms: NotRequired[dict[str, float]]
    problem: NotRequired[str]


class Result(Measurement):
    task: str
    variant: str
    library: NotRequired[str]
