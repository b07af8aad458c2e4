"""Choosing among a product's schedules by timing them on this device.

Only the products of a plan that has run several times are timed, on zeros, in memory that no tensor
uses. In a browser that happens in the background. Products of about the same shape share a choice.
"""

import asyncio
import json
import logging
import zlib
from collections import deque
from contextlib import suppress
from math import inf, prod

from pyweb_tensor._src import __version__
from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch, work_of
from pyweb_tensor._src.backends.webgpu.codegen.schedule import (
    CORES,
    PACES,
    FlashAttention,
    Pace,
    Schedule,
    Sizes,
    Tiles,
    choose,
    estimate,
    flash_variants,
    tile_time,
)
from pyweb_tensor._src.backends.webgpu.drafts import Drafts
from pyweb_tensor._src.backends.webgpu.queue import Watch
from pyweb_tensor._src.backends.webgpu.revising import Reviser
from pyweb_tensor._src.compiler import work
from pyweb_tensor._src.compiler.ir import LOAD, REDUCED, Kernel, reductions
from pyweb_tensor._src.graph.sizes import MIB, round_up

MAX_TIMED = 64  # Kinds of product in one session.
MAX_KEPT = 1024
MAX_TERMS = 2**34  # A larger product would take a phone many seconds to time.
MAX_SCRATCH_BYTES = 128 * MIB
ENOUGH_MS = 2.0  # Browsers round timestamps to 0.1 ms.
MAX_REPEATS = 256
NEGLIGIBLE_MS = 0.015  # Launching such a kernel takes longer than running it.
CLEAR_WIN = 0.96
MAX_ROUNDS = 5
SETTLED = 0.9  # A round in which no time falls below this share of its best is the last.

logger = logging.getLogger("pyweb_tensor")

# The schedules that are worth timing for a product. Every one fits WebGPU's default limits.

FEW_CORES = 8  # A laptop's or a phone's.
# Never a default, as they need more registers than many GPUs have.
GREEDY = {
    Tiles(128, 128, 16, 8, 16): Pace(190, 92),
}
# For the GPUs that have the fewest.
FRUGAL = {
    Tiles(64, 64, 16, 8, 4): Pace(50, 32),
    Tiles(64, 64, 16, 4, 4): Pace(45, 40, 1),
}
ALL_TILES = PACES | GREEDY | FRUGAL


def variants(kernel: Kernel, subgroups: bool) -> list[Schedule]:
    """The default, and then the tiles that promise most on each of several kinds of GPU.

    A product with few rows or columns is bound by memory, and has no others.
    """
    default, sizes = choose(kernel, subgroups), Sizes.of(kernel)
    found = [default]
    if isinstance(default, FlashAttention) and default.unrolled:
        return [*flash_variants(default.columns)]
    if not isinstance(default, Tiles) or min(sizes.rows, sizes.columns) <= 16:
        return found
    modest = {tiles: pace for tiles, pace in ALL_TILES.items() if tiles.block_columns == 4}
    least = {tiles: pace for tiles, pace in modest.items() if tiles.block_rows == 4}
    for paces, cores in [
        (PACES | GREEDY, CORES),
        (PACES | GREEDY, CORES),
        (modest, FEW_CORES),
        (least, FEW_CORES),
    ]:
        others = [tiles for tiles in paces if tiles not in found]
        found.append(min((tile_time(t, paces[t], sizes, cores), t) for t in others)[1])
    return found


def kind_of(kernel: Kernel) -> str:
    """What products have in common if the same schedule suits them: layout, and rough sizes."""
    [dot] = reductions(kernel.code)
    words = [kernel.roles]
    for size in Sizes.of(kernel):
        unit = 1 << max((size - 1).bit_length() - 2, 0)  # Two classes to an octave.
        words.append(f"{round_up(size, unit)}{'+' * (size % 4 > 0)}")
    for operand in (kernel.code[at] for at in kernel.code[dot].args):
        is_along_k = operand.op is LOAD and kernel.accesses[operand.ref].strides[-1] == 1
        words.append(f"{operand.dtype}{'/k' * is_along_k}")
    return " ".join(words)


class Tuner:
    def __init__(self, reviser: Reviser, drafts: Drafts | None = None) -> None:
        self.choices: dict[str, str] = {}  # The `repr` of a schedule, by the kind of product.
        self.timed = 0
        self._task: asyncio.Future[None] | None = None
        self._reviser, self._drafts = reviser, drafts
        self._backend = backend = reviser.backend
        self._stopwatch = reviser.stopwatch
        self._queue: deque[Watch] = deque()
        self._is_working = False
        self._has_recalled = False
        self._tried: set[str] = set()
        device = backend.name, sorted(backend.features), __version__
        self._name = f"{zlib.crc32(repr(device).encode()):08x}.json"

    def choice(self, kernel: Kernel) -> Schedule | None:
        """The schedule that has beaten the default, if one has."""
        chosen = self.choices.get(kind_of(kernel))
        others = self._variants(kernel)[1:] if chosen else []
        return next((schedule for schedule in others if repr(schedule) == chosen), None)

    def take(self, watches: list[Watch]) -> None:
        """Tune these plans: soon in a browser, and now on the desktop."""
        with lock:
            self._queue += watches
            if self._is_working:
                return
            self._is_working = True
        if browser.IN_PYODIDE:
            self._task = asyncio.ensure_future(self._work())
        else:
            with suppress(StopIteration):
                self._work().send(None)

    async def finish(self) -> None:
        if self._task:
            await asyncio.shield(self._task)

    async def _work(self) -> None:
        try:
            if not self._has_recalled:
                self._has_recalled = True
                self.choices = _parse(await self._stopwatch.recall(self._name))
            while self._queue:
                watch, timed = self._queue.popleft(), self.timed
                if self._drafts:
                    await self._drafts.finish([watch])
                for kernel in watch.products.values():
                    await self._tune(kernel, watch.capacities)
                await self._adopt(watch)
                if self.timed > timed:
                    newest = dict(list(self.choices.items())[-MAX_KEPT:])
                    await self._stopwatch.keep(self._name, json.dumps(newest))
        finally:
            self._is_working = False

    async def _tune(self, kernel: Kernel, capacities: tuple[int, ...]) -> None:
        backend, kind = self._backend, kind_of(kernel)
        if kind in self._tried or kind in self.choices or backend.lost or not backend.tunes:
            return
        self._tried.add(kind)

        schedules, sample = self._variants(kernel), _shortened(kernel)
        if len(schedules) < 2 or self.timed >= MAX_TIMED or _terms(sample) > MAX_TERMS:
            return
        repeats, default = 1, await self._launch(sample, capacities, schedules[0])
        # A runner's repeats are one submit, which has to stay short even if timestamps are wrong.
        heaviest = max(estimate(sample, one, {}).amount for one in schedules)
        most = min(work.MAX_WORK / max(heaviest, work_of(default)), MAX_REPEATS)
        if most < 1:
            return
        while (times := await self._race(default, repeats)) and times[0] < ENOUGH_MS:
            if 4 * repeats > most:
                break
            repeats *= 4
        if times and times[0] / repeats >= NEGLIGIBLE_MS:
            launches = [await self._launch(sample, capacities, one) for one in schedules]
            times = await self._best_times(launches, repeats)
        if times and min(times) > 0:
            best = times.index(min(times)) if min(times) < CLEAR_WIN * times[0] else 0
            self.choices[kind] = repr(schedules[best]) if best else ""
            self.timed += 1
            each = [round(time / repeats, 4) for time in times]
            logger.debug("timed %s at %s ms, and chose %s", kind, each, schedules[best])

    async def _best_times(self, launches: list[Launch], repeats: int) -> list[float]:
        """The least of several rounds, or none unless a round has confirmed those before it.

        A clock that is still rising, or another program on the GPU, favours whichever runs last.
        """
        best = [inf] * len(launches)
        for _ in range(MAX_ROUNDS):
            times = [time for launch in launches for time in await self._race(launch, repeats)]
            if len(times) < len(launches):
                break
            is_settled = all(new > SETTLED * old for new, old in zip(times, best, strict=True))
            best = [*map(min, times, best)]
            if is_settled:
                return best
        return []

    async def _adopt(self, watch: Watch) -> None:
        """Give a plan the choices that it does not have yet."""
        launches = {}
        for at, kernel in watch.products.items():
            if (chosen := self.choice(kernel)) != watch.schedules[at] and self._backend.tunes:
                launches[at] = await self._launch(kernel, watch.capacities, chosen)
                watch.schedules[at] = chosen
        if launches and watch.launches and self._backend.tunes and not self._backend.lost:
            self._reviser.revise(watch, launches)

    async def _launch(
        self, kernel: Kernel, capacities: tuple[int, ...], schedule: Schedule | None
    ) -> Launch:
        """With its shader compiled."""
        async with self._reviser.piece():
            launch = self._reviser.describe(kernel, capacities, schedule)
        await self._reviser.compile(launch)
        return launch

    def _variants(self, kernel: Kernel) -> list[Schedule]:
        return variants(kernel, "subgroups" in self._backend.features)

    async def _race(self, launch: Launch, repeats: int) -> list[float]:
        """The milliseconds, unless they cannot be had."""
        sizes = [chunk.size for chunk in launch.chunks]
        written, read = sizes[: launch.writable], sizes[launch.writable :]
        if sum(written) + max(read, default=0) > MAX_SCRATCH_BYTES:
            return []
        runner = {"code": launch.source, "grid": launch.grid, "params": launch.params}
        race = {"runner": runner, "written": written, "read": read, "repeats": repeats}
        async with self._reviser.piece():
            return list(await self._stopwatch.race(json.dumps(race)))


def _terms(kernel: Kernel) -> int:
    """Attention is two products, each of which lacks one of its dimensions."""
    terms = prod(kernel.shape)
    return 2 * terms // kernel.shape[-1] if kernel.is_attention else terms


def _shortened(kernel: Kernel) -> Kernel:
    """A large product with less of k, and still the same shaders."""
    shape, dim = list(kernel.shape), kernel.roles.index(REDUCED)
    while _terms(kernel._replace(shape=tuple(shape))) > MAX_TERMS and shape[dim] >= 1024:
        shape[dim] = shape[dim] // 8 * 4 + shape[dim] % 4
    return kernel._replace(shape=tuple(shape))


def _parse(note: str) -> dict[str, str]:
    """A choice only ever names one of a product's variants, so a damaged note does no harm."""
    with suppress(ValueError):
        if isinstance(choices := json.loads(note), dict):
            return choices
    return {}
