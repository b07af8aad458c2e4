"""The driver for the desktop: it plays command lists on wgpu-py."""

import json
import os
import re
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.locking import waiting
from pyweb_tensor._src.backends.steps import Blocking
from pyweb_tensor._src.backends.webgpu import driver
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import DeviceError, OutOfMemoryError

try:
    import wgpu
    from wgpu.backends import wgpu_native

    from pyweb_tensor._src.backends.webgpu import native
except ImportError:
    raise DeviceError(
        "WebGPU on the desktop needs wgpu; install this package with its `desktop` extra"
    ) from None

Usage = wgpu.BufferUsage
_STORAGE = Usage.STORAGE | Usage.UNIFORM | Usage.INDIRECT | Usage.QUERY_RESOLVE
_STORAGE |= Usage.COPY_SRC | Usage.COPY_DST
_INITIAL_PARAMS_BYTES = 1024 * driver.PARAMS_ALIGNMENT
_ALIGNMENT_WORDS = driver.PARAMS_ALIGNMENT // 4
_PADDING = [array("I", [0] * (-length % _ALIGNMENT_WORDS)) for length in range(_ALIGNMENT_WORDS)]
_MAX_BIND_GROUPS = 8192
_SET_UP_FIELDS = {
    driver.CREATE: 2,
    driver.UPLOAD: 2,
    driver.COMPILE: 4,
    driver.DEFINE: 2,
    driver.FORGET: 0,
}
_FEATURES = {
    "timestamp-query": "timestamp-query",
    "subgroup": "subgroups",
    "shader-f16": "shader-f16",
}

_Bindings: TypeAlias = tuple[int, bytes]  # A pipeline, and the (handle, start, size) of each chunk.


def _hyphenated(name: str) -> str:
    return "".join(f"-{letter.lower()}" if letter.isupper() else letter for letter in name)


class Opening:
    """A request for a device."""

    def __init__(self, portable: bool) -> None:
        self._portable = portable

    def block(self) -> "DesktopDriver":
        try:
            with waiting:
                adapter: Any = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
                return DesktopDriver(_request_device(adapter, self._portable))
        except (RuntimeError, wgpu.GPUError) as error:
            raise DeviceError(f"wgpu found no usable GPU adapter ({error})") from None

    async def wait(self) -> "DesktopDriver":
        return self.block()


def _request_device(adapter: Any, portable: bool) -> Any:
    limits = {
        _hyphenated(name): default if portable else adapter.limits[_hyphenated(name)]
        for name, default in driver.DEFAULT_LIMITS.items()
    }
    wanted = {"timestamp-query"} if portable else set(_FEATURES)
    return adapter.request_device_sync(
        required_features=sorted(wanted & adapter.features), required_limits=limits
    )


def share(gpu_device: Any) -> "DesktopDriver":
    """A driver on a device that the program has opened."""
    if not isinstance(gpu_device, wgpu.GPUDevice):
        raise TypeError(f"init: gpu_device has to be a wgpu GPUDevice, got {gpu_device!r:.80}")
    return DesktopDriver(gpu_device)


class DesktopDriver:
    blocking_reads = "native"

    def __init__(self, device: Any) -> None:
        self.device = device
        self.adapter = driver.Adapter(
            device.adapter.info["device"],
            device.adapter.info["adapter_type"] == "CPU",
            frozenset(ours for name, ours in _FEATURES.items() if name in device.features),
            {name: device.limits[_hyphenated(name)] for name in driver.DEFAULT_LIMITS},
        )
        # Unlike a browser, wgpu gives the GPU's own ticks. Only its C interface has their length.
        queue = device.queue._internal
        self.tick_nanoseconds: float = wgpu_native.lib.wgpuQueueGetTimestampPeriod(queue)
        self._buffers: dict[int, Any] = {}
        self._adopted: set[int] = set()
        self._pipelines: dict[int, tuple[Any, Any, list[int]]] = {}
        self._params = self._uniform_buffer(_INITIAL_PARAMS_BYTES)
        self._groups: dict[_Bindings, Any] = {}  # Making one costs ten dispatches.
        self._reserved = self._staging(driver.RESERVED_READ_BYTES + driver.STATUS_BYTES)
        self._spare: list[Any] = []  # Staging buffers for reading ahead.
        self._error = ""
        self._lost = False
        self._reading = threading.Lock()

    def play(self, words: "array[int]", blobs: Sequence[Array]) -> bool:
        batch = _Batch()
        self._follow(words, blobs, batch)
        if batch.dispatches and batch.is_sound:
            self._attempt(self._submit, batch)
        return not self._lost

    def dispatch(
        self, slots: list[int], words: "array[int]", stamp: "array[int]", number: int, amount: float
    ) -> bool:
        return self.play(driver.stamped(array("I", slots) + words, stamp, number), ())

    def read(self, ranges: "array[int]", out: Array) -> Blocking:
        return Blocking(partial(self._read, ranges, out))

    def read_ahead(self, ranges: "array[int]", out: Array) -> "_ReadAhead":
        return _ReadAhead(self, ranges, out)

    def check(self, definition: str) -> Blocking:
        return Blocking(partial(self._check, definition))

    def stopwatch(self) -> Any:
        return DesktopStopwatch(self)

    def destroy(self, handle: int) -> None:
        self._groups.clear()  # They would keep the buffer alive.
        self._buffers.pop(handle, None)  # wgpu frees it once no submit in flight needs it.

    def empty_cache(self) -> None:
        """Nothing is kept."""

    def hurry(self) -> None:
        """Nothing is ever held back."""

    def create_shared(self, size: int) -> Any:
        usage = _STORAGE | Usage.VERTEX | Usage.INDEX
        try:
            return self.device.create_buffer(size=size, usage=usage)
        except wgpu.GPUError as error:
            raise OutOfMemoryError(
                f"gpu_buffer: the GPU could not allocate {size} bytes"
            ) from error

    def describe(self, gpu_buffer: Any) -> tuple[int, int, bool]:
        if not isinstance(gpu_buffer, wgpu.GPUBuffer):
            raise TypeError(f"from_gpu_buffer: expected a wgpu GPUBuffer, got {gpu_buffer!r:.80}")
        return gpu_buffer.size, gpu_buffer.usage, gpu_buffer.map_state != "unmapped"

    def adopt(self, handle: int, gpu_buffer: Any) -> None:
        self._buffers[handle] = gpu_buffer
        self._adopted.add(handle)

    def disown(self, handle: int) -> None:
        self._adopted.discard(handle)
        self.destroy(handle)

    def capture(self, source: Any) -> None:
        """There are no JS images here."""

    def copy_texture(self, texture: Any, handle: int, pitch: int) -> None:
        browser.bridge()  # Raises, as for `draw`.

    def take_error(self) -> tuple[bool, str]:
        message, self._error = self._error, ""
        return "memory" in message.lower(), message

    def draw(self, handle: int, width: int, height: int, pitch: int, canvas: Any) -> None:
        browser.bridge()  # Raises, saying that there is no canvas here.

    def _read(self, ranges: "array[int]", out: Array) -> str:
        with waiting, self._reading:
            return self._outcome(self._attempt(self._copy_out, ranges, out))

    def _outcome(self, is_done: bool) -> str:
        return driver.DONE if is_done else driver.LOST if self._lost else driver.FAILED

    def _check(self, definition: str) -> tuple[str, int, int]:
        try:
            self._define(json.loads(definition))
        except wgpu.GPUError as error:
            return _diagnosis(str(error))
        return "", 0, 0

    def _attempt(self, action: Any, *args: Any) -> bool:
        """Defer an error as WebGPU does. What it left unmade then fails whatever uses it."""
        try:
            action(*args)
        except (wgpu.GPUError, KeyError) as error:
            message = f"{type(error).__name__}: {' '.join(str(error).split())}"
            if "device is lost" in message:  # wgpu-py has no other way to tell.
                self._lost, self._error = True, message
            self._error = self._error or message
            return False
        return True

    def _follow(self, words: "array[int]", blobs: Sequence[Array], batch: "_Batch") -> None:
        """Carry out the commands that set things up, and collect the dispatches."""
        at, length = 0, len(words)
        while at < length:
            command = words[at]
            if command in (driver.DISPATCH, driver.INDIRECT):
                end = at + 6 + 3 * words[at + 5]
                count = words[end]
                batch.add(words[at:end])
                batch.params += words[end + 1 : (at := end + 1 + count)]
                batch.params += _PADDING[count % _ALIGNMENT_WORDS]
            elif command == driver.SLOTS:
                batch.slots = words[at + 2 : (at := at + 2 + words[at + 1])]
            elif command == driver.REPEAT:
                at = self._repeat(words, at + 1, batch)
            elif command == driver.TIME:
                batch.timers[len(batch.dispatches)] = words[at + 1], words[at + 2]
                at += 3
            else:
                fields = words[at + 1 : (at := at + 1 + _SET_UP_FIELDS[command])]
                batch.is_sound &= self._attempt(self._set_up, command, fields, blobs)

    def _repeat(self, words: "array[int]", at: int, batch: "_Batch") -> int:
        turns, length, count = words[at : at + 3]
        start = at + 3 + 2 * count
        steps = list(zip(words[at + 3 : start : 2], words[at + 4 : start : 2], strict=True))
        body, first = words[start : start + length], len(batch.dispatches)
        for _ in range(turns if steps else 1):
            self._follow(body, (), batch)
            for word, step in steps:
                body[word] = (body[word] + step) & 0xFFFFFFFF
        if not steps:
            batch.dispatches[first:] *= turns
        return start + length

    def _set_up(self, command: int, fields: Sequence[int], blobs: Sequence[Array]) -> None:
        if command == driver.CREATE:
            handle, size = fields
            self._buffers[handle] = self.device.create_buffer(size=size, usage=_STORAGE)
        elif command == driver.UPLOAD:
            handle, blob = fields
            data = blobs[blob].reshape(-1).view(np.uint8)
            if data.size % 4:
                data = np.pad(data, (0, -data.size % 4))
            self.device.queue.write_buffer(self._buffers[handle], 0, data)
        elif command == driver.COMPILE:
            number, writable, bindings, blob = fields
            self._pipelines[number] = self.compile(bytes(blobs[blob]).decode(), writable, bindings)
        elif command == driver.DEFINE:
            number, blob = fields
            self._pipelines[number] = self._define(json.loads(bytes(blobs[blob])))
        else:
            self._pipelines.clear()
            self._groups.clear()

    def compile(self, source: str, writable: int, bindings: int) -> tuple[Any, Any, list[int]]:
        kinds = ["uniform"] + ["storage"] * writable + ["read-only-storage"] * (bindings - writable)
        return self._define(
            {"code": source, "entryPoint": "main", "constants": {}, "bindings": [*enumerate(kinds)]}
        )

    def _define(self, definition: dict[str, Any]) -> tuple[Any, Any, list[int]]:
        source, bindings = definition["code"], definition["bindings"]
        layout = self.device.create_bind_group_layout(
            entries=[
                {
                    "binding": binding,
                    "visibility": wgpu.ShaderStage.COMPUTE,
                    "buffer": {"type": kind, "has_dynamic_offset": at == 0},
                }
                for at, (binding, kind) in enumerate(bindings)
            ]
        )
        # naga has subgroups, but not yet the directive that enables them.
        module = self.device.create_shader_module(code=source.replace("enable subgroups;", ""))
        pipeline = self.device.create_compute_pipeline(
            layout=self.device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={
                "module": module,
                "entry_point": definition["entryPoint"],
                "constants": definition["constants"],
            },
        )
        return pipeline, layout, [binding for binding, _ in bindings]

    def _uniform_buffer(self, size: int) -> Any:
        usage = Usage.UNIFORM | Usage.COPY_DST
        return self.device.create_buffer(size=size + driver.PARAMS_BYTES, usage=usage)

    def _staging(self, size: int) -> Any:
        return self.device.create_buffer(size=size, usage=Usage.MAP_READ | Usage.COPY_DST)

    def _submit(self, batch: "_Batch") -> None:
        if 4 * len(batch.params) + driver.PARAMS_BYTES > self._params.size:
            self._params = self._uniform_buffer(8 * len(batch.params))
            self._groups.clear()
        native.write(self.device, self._params, batch.params)
        pipelines, groups = self._pipelines, self._groups
        dispatches = [
            (
                pipelines[key[0]][0],
                groups.get(key) or self._bind_group(key),
                offset,
                self._buffers[x] if z is None else x,
                y,
                z,
            )
            for key, offset, x, y, z in batch.dispatches
        ]
        encoder, done = native.Encoder(self.device), 0
        query_sets = []
        for first, (handle, count) in batch.timers.items():
            query_sets.append(self.device.create_query_set(type="timestamp", count=2 * count))
            done = first + count
            encoder.compute_timed(dispatches[first:done], query_sets[-1], self._buffers[handle])
        encoder.compute(dispatches[done:])
        encoder.submit()

    def _bind_group(self, key: "_Bindings") -> Any:
        (_, layout, numbers), chunks = self._pipelines[key[0]], array("I", key[1])
        resources = [{"buffer": self._params, "offset": 0, "size": driver.PARAMS_BYTES}]
        for handle, start, size in _triples(chunks):
            buffer = self._buffers[handle]
            size = min(size, buffer.size // 4 * 4 - start)
            resources.append({"buffer": buffer, "offset": start, "size": size})
        entries = [{"binding": n, "resource": r} for n, r in zip(numbers, resources, strict=True)]
        group = self.device.create_bind_group(layout=layout, entries=entries)
        if len(self._groups) >= _MAX_BIND_GROUPS:
            self._groups.clear()
        if self._adopted.isdisjoint(chunks[::3]):  # Those have to be checked: see `_bind`.
            self._groups[key] = group
        return group

    def _bind(self, gpu_buffer: Any) -> None:
        """Raises for a destroyed or a stranger's buffer, where a submit would end the process."""
        kind = {"binding": 0, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": "storage"}}
        entry = {"binding": 0, "resource": {"buffer": gpu_buffer, "offset": 0, "size": 4}}
        layout = self.device.create_bind_group_layout(entries=[kind])
        self.device.create_bind_group(layout=layout, entries=[entry])

    def _copy_out(self, ranges: "array[int]", out: Array) -> None:
        reserved = self._reserved
        staging = reserved if out.size <= reserved.size else self._staging(out.size)
        self._gather(ranges, staging)
        try:
            native.read(self.device, staging, out, not self.adapter.is_software)
        except BaseException:
            if staging is reserved:
                self._reserved = self._staging(reserved.size)
            raise

    def _gather(self, ranges: "array[int]", staging: Any) -> None:
        for handle in self._adopted.intersection(ranges[::3]):
            self._bind(self._buffers[handle])
        encoder, done = native.Encoder(self.device), 0
        for handle, start, size in _triples(ranges):
            encoder.copy(self._buffers[handle], start, staging, done, size)
            done += size
        encoder.submit()


class _Batch:
    """What one submit is made of."""

    def __init__(self) -> None:
        self.slots = array("I")
        self.params = array("I")
        self.dispatches: list[tuple[_Bindings, int, int, int, int | None]] = []
        self.timers: dict[int, tuple[int, int]] = {}  # Handle and count, by their first dispatch.
        self.is_sound = True  # After a failed upload, its dispatches would compute on stale data.

    def add(self, fields: "array[int]") -> None:
        """A dispatch, from its words up to the parameters, which are to come next in `params`."""
        slots, chunks = self.slots, fields[6:]
        for at in range(0, len(chunks), 3):
            chunks[at] = slots[chunks[at]]
        command, pipeline, x, y, z = fields[:5]
        bindings, offset = (pipeline, chunks.tobytes()), 4 * len(self.params)
        if command == driver.DISPATCH:
            self.dispatches.append((bindings, offset, x, y, z))
        else:
            self.dispatches.append((bindings, offset, slots[x], y, None))


class _ReadAhead:
    """A read of up to `RESERVED_READ_BYTES`, whose copy has been submitted."""

    def __init__(self, owner: DesktopDriver, ranges: "array[int]", out: Array) -> None:
        self._driver, self._out = owner, out
        self._is_copied = owner._attempt(self._copy, ranges)

    def _copy(self, ranges: "array[int]") -> None:
        owner = self._driver
        self._staging = owner._spare.pop() if owner._spare else owner._staging(owner._reserved.size)
        owner._gather(ranges, self._staging)

    def block(self) -> str:
        owner = self._driver
        with waiting:
            is_done = self._is_copied and owner._attempt(
                native.read, owner.device, self._staging, self._out, not owner.adapter.is_software
            )
        if is_done:
            self.close()
        return owner._outcome(is_done)

    async def wait(self) -> str:
        return self.block()

    def close(self) -> None:
        if self._is_copied:
            self._driver._spare.append(self._staging)


def _triples(words: "array[int]") -> Iterator[tuple[int, int, int]]:
    return zip(words[::3], words[1::3], words[2::3], strict=True)


def _diagnosis(report: str) -> tuple[str, int, int]:
    """What naga says, without its drawing of the source, and the place that it points at."""
    text = re.sub(r"(?s)^.*?In wgpu\w+|Shader '' parsing error:", "", report)
    said = re.sub(r"(?m)^\s*(┌─.*|\d+ │.*|[│·][\s│^╭╰─'-]*|=)", "", text)
    message = "; ".join(dict.fromkeys(filter(None, map(str.strip, said.splitlines()))))
    place = re.search(r"┌─ \w*:(\d+):(\d+)", text)
    return (message, int(place[1]), int(place[2])) if place else (message, 0, 0)


class DesktopStopwatch:
    """Times shaders, and keeps its notes in the user's cache folder.

    It never waits for an event loop: each of its coroutines runs to the end at once.
    """

    def __init__(self, owner: DesktopDriver) -> None:
        import platformdirs  # Only tuning needs it.

        self._driver = owner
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

    async def compile(self, shader: str) -> None:
        """Nothing is gained by compiling ahead on this thread."""

    async def race(self, race: str) -> list[float]:
        with suppress(wgpu.GPUError):
            return [self._race(**json.loads(race))]
        return []

    def _race(
        self, runner: dict[str, Any], written: list[int], read: list[int], repeats: int
    ) -> float:
        device = self._driver.device
        params = device.create_buffer(
            size=driver.PARAMS_BYTES, usage=Usage.UNIFORM | Usage.COPY_DST
        )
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
        return float((end - start) * self._driver.tick_nanoseconds / 1e6)
