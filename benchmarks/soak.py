"""Look for leaks over many blocking reads and many shapes.

Run it with `pyweb-tensor run benchmarks/soak.py`. It fails if any gauge is higher in the second
half of a phase than in the first, beyond its allowance.
"""

import argparse
import asyncio
import functools
import gc
import math
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyodide_js
from pyodide.code import run_js
from pyodide.ffi import run_sync

import pyweb_tensor as pw

SAMPLES = 10
KIB = 1024
CONTAINERS = (dict, list, set, deque)


@dataclass(frozen=True)
class Gauge:
    """`allowance` covers jitter. It is far below what one leak a step adds in a full run."""

    name: str
    read: Callable[[], int]
    allowance: int


def engine_entries() -> int:
    """The entries of every container that the package's modules can reach: all its caches."""
    modules = [module for name, module in sys.modules.items() if name.startswith("pyweb_tensor")]
    pending: list[Any] = [
        value
        for module in modules
        for name, value in vars(module).items()
        if not name.startswith("__")
    ]
    seen, entries = set(), 0
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, functools._lru_cache_wrapper):
            entries += item.cache_info().currsize
        elif isinstance(item, CONTAINERS):
            entries += len(item)
            pending += gc.get_referents(item)
        elif type(item).__module__.startswith("pyweb_tensor") and not isinstance(item, tuple):
            pending += gc.get_referents(item)
    return entries


def open_gauges() -> list[Gauge]:
    """Start the device with the probes in place."""
    runtime = pyodide_js._module
    runtime.enable_pyproxy_allocation_tracing()
    probe = run_js(Path(__file__).with_name("soak_probe.js").read_text())
    device = run_sync(pw.init("webgpu"))
    print(f"{device.name}, blocking reads by {device.blocking_reads}")
    return [
        Gauge("live GPU bytes", lambda: pw.stats().live_bytes, 0),
        Gauge("pooled GPU bytes", lambda: pw.stats().pooled_bytes, 256 * KIB),
        Gauge("GPUBuffer bytes", lambda: probe.bufferBytes, 256 * KIB),
        Gauge("GPUBuffers", lambda: probe.buffers, 32),
        Gauge("bridge handles", probe.handles, 64),
        # The bridge halves this cache when it is full, so a sample may lie anywhere below the cap.
        Gauge("bind groups", probe.bindGroups, 8192),
        Gauge("wasm heap bytes", lambda: runtime.HEAPU8.length, 0),
        Gauge("proxies of JS objects", runtime._hiwire_num_refs, 32),
        Gauge("proxies of Python objects", lambda: runtime.pyproxy_alloc_map.size, 32),
        Gauge("Python objects", lambda: len(gc.get_objects()), 1000),
        Gauge("cache entries", engine_entries, 256),
        Gauge("shaders compiled", lambda: pw.stats().compiles, 32),
    ]


def read_phase() -> Callable[[int], None]:
    host = np.arange(256, dtype=np.int32)
    x = pw.tensor(host)

    def step(index: int) -> None:
        before = pw.stats().readbacks
        if not np.array_equal((x * 3 + index).numpy(), host * 3 + index):
            sys.exit(f"read {index} gave a wrong result")
        if pw.stats().readbacks == before:
            sys.exit(f"read {index} did not come from the GPU")

    return step


def shape_phase(count: int) -> Callable[[int], None]:
    side = math.isqrt(count) + 1
    # Shuffled, so that both halves see small and large shapes alike.
    order = np.random.default_rng(0).permutation(side * side)

    def step(index: int) -> None:
        rows, columns = (size + 1 for size in divmod(int(order[index]), side))
        host = (np.arange(rows * columns, dtype=np.float32) % 7).reshape(rows, columns)
        x = pw.tensor(host)
        # Small whole numbers, so float32 is exact in any order of summation.
        got = ((x + 1) @ x[0] + (x * x).sum(1)).numpy()
        if not np.array_equal(got, (host + 1) @ host[0] + (host * host).sum(1)):
            sys.exit(f"shape {host.shape} gave a wrong result")

    return step


def soak(title: str, step: Callable[[int], None], count: int, gauges: list[Gauge]) -> list[str]:
    """Run a phase and print its gauges. Returns those that grew."""
    history = np.zeros((len(gauges), SAMPLES), dtype=np.int64)
    start = time.perf_counter()
    for sample in range(SAMPLES):
        done = count * (sample + 1) // SAMPLES
        for index in range(count * sample // SAMPLES, done):
            step(index)
        run_sync(asyncio.sleep(0.05))  # Lets pending promises settle and release their proxies.
        gc.collect()
        history[:, sample] = [gauge.read() for gauge in gauges]
        print(f"{title}: {done:,} of {count:,} in {time.perf_counter() - start:.0f} s", flush=True)

    grown = []
    print(f"\n{'highest in the':26}{'first half':>14}{'second half':>14}{'allowance':>12}")
    for gauge, values in zip(gauges, history, strict=True):
        first, second = (int(half.max()) for half in np.split(values, 2))
        flat = second <= first + gauge.allowance
        verdict = "flat" if flat else f"GROWS: {' '.join(map(str, values))}"
        print(f"{gauge.name:26}{first:14,}{second:14,}{gauge.allowance:12,}  {verdict}")
        if not flat:
            grown.append(f"{gauge.name} ({title})")
    print()
    return grown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reads", type=int, default=100_000, help="0 leaves the phase out")
    parser.add_argument("--shapes", type=int, default=10_000, help="0 leaves the phase out")
    arguments = parser.parse_args()
    counts = (arguments.reads, arguments.shapes)
    if not any(counts) or any(count != 0 and count < SAMPLES for count in counts):
        parser.error(f"each count must be 0 or at least {SAMPLES}, and not both 0; got {counts}")

    gauges, grown = open_gauges(), []
    if arguments.reads:
        grown += soak("reads", read_phase(), arguments.reads, gauges)
    if arguments.shapes:
        grown += soak("shapes", shape_phase(arguments.shapes), arguments.shapes, gauges)
    if grown:
        sys.exit(f"Not flat: {', '.join(grown)}")
    print("Everything is flat.")


if __name__ == "__main__":
    main()
