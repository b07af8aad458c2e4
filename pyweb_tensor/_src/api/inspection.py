"""Looking inside: counters, plans and kernel times."""

from typing import Any, NamedTuple, Self

from pyweb_tensor._src.api.devices import roots_of
from pyweb_tensor._src.backends.base import Backend, KernelTime
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import counters, reclaim
from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor._src.compiler.plan import format_plan
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import backend_of
from pyweb_tensor._src.runtime.plans import TracedGraph
from pyweb_tensor._src.runtime.trace import trace


class Stats(NamedTuple):
    """Totals over all devices since import. Fields can also be looked up by name, as in a dict."""

    dispatches: int
    """Kernels run."""
    submits: int
    """Flushes. Each takes at most one submit."""
    readbacks: int
    """Reads that had to go to a device."""
    compiles: int
    """Shaders compiled."""
    host_fallbacks: int
    """NumPy functions that ran on a host copy of a tensor."""
    live_bytes: int
    """Device memory in use."""
    pooled_bytes: int
    """Device memory kept for reuse."""
    peak_bytes: int
    """The highest that `live_bytes` has been since `reset_peak_bytes`."""
    host_evaluations: int
    """Tiny computations that ran on the host, since that was quicker than the device."""

    def __getitem__(self, key: Any) -> Any:
        return self._asdict()[key] if isinstance(key, str) else tuple(self)[key]


def stats() -> Stats:
    """The counters as they are now."""
    with lock:
        reclaim()
        return Stats(**vars(counters))


def reset_peak_bytes() -> None:
    """Start measuring `peak_bytes` afresh."""
    counters.peak_bytes = stats().live_bytes


def explain(*tensors: Any) -> str:
    """The fused plan and the shaders that evaluating these tensors would run. Runs nothing."""
    found = dict.fromkeys(roots_of("explain", tensors))
    roots = [root for root in found if root.op is not BUFFER and root.size]
    if not roots:
        return "nothing to run: already computed"
    nodes, key = trace(roots)
    backend = backend_of(nodes) or run_blocking(devices.open_default())
    plan = TracedGraph(nodes, key, backend.target).plan()
    shaders = [
        f"// kernel {at}\n{source}"
        for at, sources in enumerate(backend.sources(plan))
        for source in sources
    ]
    return "\n\n".join([format_plan(plan), *shaders])


class Profile:
    """The kernels that ran inside a `with pw.profile()` block, known once the block has ended."""

    def __init__(self) -> None:
        self.kernels: list[KernelTime] = []
        """Each dispatch in order, with its `name`, `milliseconds` and `source`."""
        self._backend: Backend | None = None
        self._outer: list[Any] | None = None

    @property
    def milliseconds(self) -> float:
        """The time of all the kernels together."""
        return sum(kernel.milliseconds for kernel in self.kernels)

    def __enter__(self) -> Self:
        run_blocking(self._start())
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        run_blocking(self._stop(failed=kind is not None))

    async def __aenter__(self) -> Self:
        await run_async(self._start())
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await run_async(self._stop(failed=kind is not None))

    def __repr__(self) -> str:
        times: dict[str, list[float]] = {}
        for kernel in self.kernels:
            times.setdefault(kernel.name, []).append(kernel.milliseconds)
        rows = [(sum(found), len(found), name) for name, found in times.items()]
        rows = [*sorted(rows, reverse=True), (self.milliseconds, len(self.kernels), "total")]
        lines = [f"{total:10.3f} {calls:6}  {name}" for total, calls, name in rows]
        return "\n".join([f"{'ms':>10} {'calls':>6}  kernel", *lines])

    def _start(self) -> Steps[None]:
        self._backend = backend = yield from devices.open_default()
        self._outer, backend.timings = backend.timings, []

    def _stop(self, failed: bool) -> Steps[None]:
        backend = self._backend
        assert backend
        timings, backend.timings = backend.timings or [], self._outer
        if self._outer is not None:
            self._outer += timings
        if not failed:
            self.kernels = yield from backend.read_timings(timings)


def profile() -> Profile:
    """Time each kernel on the default device with GPU timestamps, in a `with` or `async with`.

    Only work that is flushed inside the block counts, so read or `pw.eval` the results there.
    """
    return Profile()
