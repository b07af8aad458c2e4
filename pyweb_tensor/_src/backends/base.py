"""What the engine asks of a device."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

from pyweb_tensor._src.backends.pool import Buffer, Pool
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.compiler.ir import Plan, Target
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import warn

if TYPE_CHECKING:
    from pyweb_tensor._src.backends.program import Program


class Range(NamedTuple):
    """Bytes of a buffer. Both numbers are multiples of 4."""

    buffer: Buffer
    start: int
    size: int


class KernelTime(NamedTuple):
    """One dispatch in a profile."""

    name: str
    """The ops that the kernel performs."""
    milliseconds: float
    """Its time on the device; NaN where the device has no timestamps."""
    source: str
    """Its shader; empty on `"cpu"`."""


class Backend(ABC):
    kind: str
    name: str
    features: frozenset[str]
    limits: Mapping[str, int]
    is_gpu = True  # So it emulates 64 bits, and each read is a round trip.
    is_software: bool
    reads_ahead = False  # Whether `read_ahead` does anything.
    target: Target
    pool: Pool
    gpu_device: Any = None

    def __init__(self) -> None:
        self.lost = False
        self.is_inherited = False  # By a forked child, which cannot use its parent's GPU.
        self.confirmed = 0  # Every submit up to this number is known to have run or failed.
        self.failures: list[tuple[range, Exception]] = []  # Submits whose results are wrong.
        self.unreported: list[Exception] = []  # The failures' errors that nobody has been given.
        self.tunes = True  # Whether it may time kernels so as to choose among their variants.
        self.plans: dict[Any, Any] = {}  # The engine's cache of what `compile` returned.
        self.generation = 0  # Rises when it forgets its shaders, which ends every executable.
        self.timings: list[Any] | None = None  # While profiling, what `run` has recorded.

    @property
    def blocking_reads(self) -> str:
        """How a blocking read would wait if it were made now."""
        return "native"

    @property
    def is_unused(self) -> bool:
        """Whether it is known to have been given no work, so that there is nothing to wait for."""
        return False

    @abstractmethod
    def sources(self, plan: Plan) -> list[list[str]]:
        """The source code of each kernel: one shader, or a routine's several."""

    @abstractmethod
    def compile(self, plan: Plan) -> Any:
        """The plan in the form that `run` takes."""

    @abstractmethod
    def compile_flow(self, plan: Plan, values: Mapping[int, int]) -> "Program":
        """A plan with loops or branches. The known run-time `values` only affect its estimates."""

    def temporaries(self, executable: Any) -> tuple[int, ...]:
        """The capacities of the buffers that `run` needs after the plan's own."""
        return ()

    def bake(self, executable: Any, values: Mapping[int, int]) -> Any:
        """An executable that is quicker to run, as long as these values stay as they are."""
        return executable

    @abstractmethod
    def is_ready(self, capacities: tuple[int, ...]) -> bool:
        """Whether to run a plan that needs these buffers without calling `prepare` first."""

    @abstractmethod
    def prepare(self, capacities: tuple[int, ...]) -> Steps[list[Buffer]]:
        """Let the device catch up, and get buffers that surely exist, or `OutOfMemoryError`."""

    @abstractmethod
    def run(
        self,
        executable: Any,
        buffers: Sequence[Buffer],
        values: Mapping[int, int],
        uploads: Sequence[tuple[Buffer, Array]],
    ) -> int:
        """Upload, start the kernels on `buffers` by slot, and return the submit's number."""

    def can_undo(self, executable: Any) -> bool:
        """Whether a `run` that raises leaves the buffers of its inputs as they were."""
        return False

    def confirm(self) -> Steps[None]:
        """Wait for all work so far, and add what failed of it to `failures`."""
        yield from self.read([])

    @abstractmethod
    def read(self, ranges: Sequence[Range]) -> Steps[Array]:
        """The ranges' bytes, joined, once all work is done. Never stale: it raises instead."""

    def read_ahead(self, ranges: Sequence[Range]) -> None:  # noqa: B027
        """A hint that these will be read. That read then need not wait for any later work."""

    def expect_more(self) -> None:  # noqa: B027
        """A hint that several plans will run before the next read."""

    def read_timings(self, timings: list[Any]) -> Steps[list[KernelTime]]:
        """The kernel times behind a list that was `self.timings`."""
        yield from ()
        return timings

    @abstractmethod
    def draw(self, pixels: Buffer, width: int, height: int, pitch: int, canvas: Any) -> None:
        """Show premultiplied RGBA bytes, in rows of `pitch` pixels, on a canvas."""

    def empty_cache(self) -> None:
        self.pool.trim()

    async def finish_tuning(self) -> None:  # noqa: B027
        """Wait for any timing of kernels that is going on in the background."""

    def warn_of_lost_specials(self) -> None:
        """For a GPU that fails its self-test. Neither WGSL nor GLSL promises NaN."""
        warn(
            f"arithmetic on {self.name} does not keep NaN and infinity, so results that "
            "involve them may differ from NumPy's; use pw.init('cpu') where they matter"
        )

    def failure_of(self, buffer: Buffer) -> Exception | None:
        """The error that the buffer's contents are lost to, if there is one."""
        for submits, error in self.failures:
            if buffer.written in submits:
                return error
        return None

    def report(self, error: Exception) -> Exception:
        """A failure's error, to raise. It is a copy, since a traceback keeps tensors alive."""
        self.unreported = [other for other in self.unreported if other is not error]
        return copy(error)
