"""Timing shaders on wgpu-py, and keeping a note in the user's cache folder."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import wgpu

from pyweb_tensor.backends.webgpu.desktop import DesktopDriver, Usage
from pyweb_tensor.backends.webgpu.driver import PARAMS_BYTES


class DesktopStopwatch:
    """It never waits for an event loop: each of its coroutines runs to the end at once."""

    def __init__(self, driver: DesktopDriver) -> None:
        self._driver = driver
        self._pipelines: dict[str, Any] = {}
        cache = os.environ.get("PYWEB_TENSOR_CACHE") or platformdirs.user_cache_dir("pyweb-tensor")
        self._folder = Path(cache, "tuning")

    async def recall(self, name: str) -> str:
        with suppress(OSError):
            return (self._folder / name).read_text("utf-8", "replace")
        return ""

    async def keep(self, name: str, note: str) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_text(note, "utf-8")

    async def race(self, race: str) -> list[float]:
        with suppress(wgpu.GPUError):
            return self._race(**json.loads(race))
        return []

    def _race(
        self, runners: list[dict[str, Any]], written: list[int], read: list[int], repeats: int
    ) -> list[float]:
        device = self._driver.device
        params = device.create_buffer(size=PARAMS_BYTES, usage=Usage.UNIFORM | Usage.COPY_DST)
        zeros, *results = (
            device.create_buffer(size=size, usage=Usage.STORAGE)
            for size in (max([16, *read]), *written)
        )
        resources = [{"buffer": buffer, "size": buffer.size} for buffer in (params, *results)]
        resources += [{"buffer": zeros, "size": size} for size in read]
        entries = [{"binding": at, "resource": {"offset": 0} | r} for at, r in enumerate(resources)]
        queries = device.create_query_set(type="timestamp", count=2)
        stamps = device.create_buffer(size=16, usage=Usage.QUERY_RESOLVE | Usage.COPY_SRC)
        ends = {"beginning_of_pass_write_index": 0, "end_of_pass_write_index": 1}
        times = []
        for runner in runners:
            code = runner["code"]
            if code not in self._pipelines:
                self._pipelines[code] = self._driver.compile(code, len(written), len(entries) - 1)
            pipeline, layout, _ = self._pipelines[code]
            device.queue.write_buffer(params, 0, np.array(runner["params"], np.uint32))
            encoder = device.create_command_encoder()
            compute = encoder.begin_compute_pass(timestamp_writes={"query_set": queries, **ends})
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries), [0])
            for _ in range(repeats):
                compute.dispatch_workgroups(*runner["grid"], 1)
            compute.end()
            encoder.resolve_query_set(queries, 0, 2, stamps, 0)
            device.queue.submit([encoder.finish()])
            start, end = np.frombuffer(device.queue.read_buffer(stamps), np.int64).tolist()
            times.append((end - start) * self._driver.tick_nanoseconds / 1e6)
        return times
