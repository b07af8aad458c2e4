"""Turning draws into command lists, and compiling each distinct shader once."""

from array import array
from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any, NamedTuple

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.counters import counters
from pyweb_tensor.codegen.glsl.draws import Draw
from pyweb_tensor.compiler.ir import NO_SHIFT
from pyweb_tensor.compiler.work import MAX_WORK

# The commands of js_bridge/webgl.js. Each list in one is its length, and then its items.
DRAW = 0  # Four lists: the settings, the targets' slots, the inputs' slots and the parameters.
COMMIT = 1  # Put the staged draws in place.

# Of a band of one draw, and of the kernels between two flushes. Fragment shaders can be far slower
# than the compute shaders that work is measured by, so it is a small share of `MAX_WORK`.
BAND_WORK = MAX_WORK // 20
DRAW_WORK = BAND_WORK // 200  # Of one that does nothing.


class Drawing(NamedTuple):
    """The commands of a kernel, complete but for the run-time values."""

    name: str
    source: str
    words: "array[int]"
    patches: list[tuple[int, int, int]]  # (word, the record whose value adds to it, its shift)
    work: float


def distinct_sources(draws: Iterable[Draw]) -> list[str]:
    return list(dict.fromkeys(draw.source for draw in draws))


class Programs:
    def __init__(self, player: Any) -> None:
        self.numbers: dict[str, int] = {}
        self._player = player

    def forget(self) -> None:
        self.numbers.clear()
        self._player.forget()

    def compile(self, draws: Iterable[Draw]) -> str:
        """Compile what is new, side by side. Gives the problem, if there is one."""
        new = [source for source in distinct_sources(draws) if source not in self.numbers]
        problem: str = browser.call(self._player, "compile", len(self.numbers), new) if new else ""
        if not problem:
            self.numbers |= {source: len(self.numbers) + at for at, source in enumerate(new)}
            counters.compiles += len(new)
        return problem

    def link(self, name: str, draws: Sequence[Draw]) -> Drawing:
        words, patches = array("I"), []
        for draw in draws:
            first, count, per_texel, shift = draw.region
            bands = min(ceil(draw.work.amount / BAND_WORK), count) or 1
            settings = [self.numbers[draw.source], draw.is_staged, bands]
            words.extend((DRAW, len(settings) + 3, *settings))
            if shift != NO_SHIFT:
                patches.append((len(words), shift, 0))
            words.extend((first & 0xFFFFFFFF, count, per_texel))
            for items in (draw.targets, draw.inputs, draw.params):
                words.extend((len(items), *items))
            start = len(words) - len(draw.params)
            patches += [(start + at, record, down) for at, record, down in draw.patches]
        if any(draw.is_staged for draw in draws):
            words.append(COMMIT)
        work = sum(DRAW_WORK + draw.work.amount for draw in draws)
        return Drawing(name, "\n".join(distinct_sources(draws)), words, patches, work)
