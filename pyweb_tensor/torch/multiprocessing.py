"""Python's `multiprocessing`. A tensor reaches another process as a copy, and is never shared."""

import multiprocessing
from collections.abc import Callable
from typing import Any

from pyweb_tensor.torch._names import answering, ignored, missing

get_sharing_strategy, set_sharing_strategy = answering("file_descriptor"), ignored


def spawn(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Call `fn(rank, *args)` in so many new processes, and wait for them."""
    if not join:
        raise NotImplementedError("spawn: join=False; start a multiprocessing.Process instead")
    context: Any = multiprocessing.get_context(start_method)
    workers = [context.Process(target=fn, args=(at, *args), daemon=daemon) for at in range(nprocs)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if failed := {at: worker.exitcode for at, worker in enumerate(workers) if worker.exitcode}:
        raise multiprocessing.ProcessError(f"spawn: these ranks ended with these codes: {failed}")


def __getattr__(name: str) -> Any:
    if name not in multiprocessing.__all__:
        missing("torch.multiprocessing", name)
    return getattr(multiprocessing, name)
