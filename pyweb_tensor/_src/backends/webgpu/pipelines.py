"""Turning plans into command lists, and compiling each distinct shader once."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.backends.versions import Versions
from pyweb_tensor._src.backends.webgpu.codegen.launch import Launch
from pyweb_tensor._src.backends.webgpu.codegen.pieces import Section, cut, sections
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Schedule
from pyweb_tensor._src.backends.webgpu.driver import COMPILE, DEFINE, DISPATCH, FORGET
from pyweb_tensor._src.compiler.ir import Kernel
from pyweb_tensor._src.graph.dtypes import Array

MAX_PIPELINES = 1024


class Commands:
    """A command list in the making."""

    def __init__(self) -> None:
        self.words = array("I")
        self.blobs: list[Array] = []
        self.shaders = 0  # How many it compiles.

    def add(self, *words: int, blob: Array | None = None) -> None:
        self.words.extend(words)
        if blob is not None:
            self.words.append(len(self.blobs))
            self.blobs.append(blob)


class Watch:
    """The products of a plan, which are tuned once it has run often enough."""

    def __init__(
        self, products: list[Kernel], schedules: list[Schedule | None], capacities: tuple[int, ...]
    ) -> None:
        self.products = products
        self.schedules = schedules  # What each was compiled with, unless that is the default.
        self.capacities = capacities
        self.runs = 0


class Executable(NamedTuple):
    """A plan's dispatches, complete but for the run-time values."""

    words: "array[int]"
    patches: list[tuple[int, int, int]]  # (word, the record whose value adds to it, its shift)
    starts: list[int]  # Where each dispatch begins.
    names: list[str]
    sources: list[str]
    sections: list[Section]
    watch: Watch | None = None
    versions: "Versions[Executable] | None" = None

    def span(self, dispatches: range) -> slice:
        """Where these dispatches are in `words`."""
        start, stop = (
            self.starts[at] if at < len(self.starts) else len(self.words)
            for at in (dispatches.start, dispatches.stop)
        )
        return slice(start, stop)


class Pipelines:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def forget(self, commands: Commands) -> None:
        self._numbers.clear()
        commands.add(FORGET)

    def number(
        self, source: str, writable: int, bindings: int, commands: Commands, interface: str = ""
    ) -> int:
        """The pipeline for a shader, which `commands` compile if it is new."""
        key = interface or source
        if key not in self._numbers:
            text = np.frombuffer(key.encode(), np.uint8)
            if interface:
                commands.add(DEFINE, len(self._numbers), blob=text)
            else:
                commands.add(COMPILE, len(self._numbers), writable, bindings, blob=text)
            commands.shaders += 1
            self._numbers[key] = len(self._numbers)
        return self._numbers[key]

    def link(self, launches: Sequence[Launch], commands: Commands) -> Executable:
        pieces = [piece for launch in launches for piece in cut(launch)]
        executable = Executable(array("I"), [], [], [], [], sections(pieces))
        words = executable.words
        known = len(self)
        for name, source, chunks, writable, grid, params, patches, _, interface, _ in pieces:
            pipeline = self.number(source, writable, len(chunks), commands, interface)
            executable.names.append(name)
            executable.starts.append(len(words))
            executable.sources.append(source)
            words.extend((DISPATCH, pipeline, *(*grid, 1)[:3], len(chunks)))
            for chunk in chunks:
                words.extend(chunk)
            words.append(len(params))
            executable.patches.extend(
                (len(words) + at, record, shift) for at, record, shift in patches
            )
            words.extend(params)
        counters.compiles += len(self) - known
        return executable
