"""Opening devices, and choosing the default one.

A back end is imported only when it is opened, which keeps `import pyweb_tensor` quick.
"""

import logging
import os
from functools import cache
from typing import Any

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.steps import Request, Steps
from pyweb_tensor._src.graph.errors import CannotBlockError, DeviceError, DeviceLostError, warn

# In order of choice, except that a software adapter comes after "wasm".
KINDS = {"webgpu": "WebGPU", "webgl": "WebGL2", "wasm": "WebAssembly", "cpu": "NumPy"}
GPU_KINDS = ("webgpu", "webgl")
VARIABLE = "PYWEB_TENSOR_DEVICE"
THREADS_VARIABLE = "PYWEB_TENSOR_THREADS"
MAX_THREADS = 64
NO_GPU_AFTER_FORK = (
    "a forked process cannot use the GPU once its parent has; start it with multiprocessing's "
    '"spawn" method, or hand it NumPy arrays'
)

logger = logging.getLogger("pyweb_tensor")


def check_kind(kind: object, origin: str = "") -> str:
    if not isinstance(kind, str) or kind not in KINDS:
        choices = ", ".join(map(repr, KINDS))
        raise DeviceError(f"there is no device {kind!r}{origin}; use one of {choices}")
    return kind


def check_threads(count: object, name: str) -> int:
    if type(count) is not int or not 1 <= count <= MAX_THREADS:
        raise ValueError(f"{name} has to be an int from 1 to {MAX_THREADS}, got {count!r}")
    return count


def rank(backend: Backend) -> tuple[int, int]:
    """Lower for a better device."""
    tier = 2 if backend.kind == "cpu" else int(backend.is_gpu and backend.is_software)
    return tier, list(KINDS).index(backend.kind)


def _slow_adapter(kind: str, name: str) -> str:
    return f"{KINDS[kind]} has only a software adapter ({name})"


@cache
def _cpu() -> Backend:
    from pyweb_tensor._src.backends.cpu.backend import CpuBackend

    return CpuBackend()


class Devices:
    def __init__(self) -> None:
        self.default: Backend | None = None  # None until a device is open.
        self.wanted = os.environ.get(VARIABLE) or None
        self.named: set[str] = set()  # The kinds that `device=` has asked for.
        self.portable = False
        self.tunes = True
        self.threads: int | None = None  # For "wasm".
        self.opened: list[Backend] = []
        self._gpus: dict[bool, Backend] = {}  # By `portable`, as are the requests under way.
        self._requests: dict[bool, Request] = {}
        self._inherited: list[Any] = []  # What the parent of a forked process had open.

    @property
    def is_free_choice(self) -> bool:
        """Whether the default device is the library's choice, and so need not get tiny work."""
        is_named = self.default.kind in self.named if self.default else bool(self.named)
        return not (self.wanted or is_named)

    def request_early(self) -> None:
        """Start asking the browser for its GPU, so that it may be there by the first read."""
        if browser.IN_PYODIDE and self.wanted in (None, "webgpu"):
            try:
                self._request(portable=False)
            except DeviceError as error:  # It is raised again when the device is needed.
                logger.debug("no early device request: %s", error)

    def open(self, kind: str, portable: bool | None = None) -> Steps[Backend]:
        """The device of this kind, or `DeviceError`."""
        portable = self.portable if portable is None else portable
        if check_kind(kind) == "cpu":
            with lock:
                return self._remember(_cpu())
        if kind != "webgpu" and not browser.IN_PYODIDE:
            raise DeviceError(f"{KINDS[kind]} exists only in a browser")
        if kind == "webgl":
            return self._open_webgl(allow_software=True)
        if kind == "wasm":
            return (yield from self._open_wasm())
        if self._inherited:
            raise DeviceError(NO_GPU_AFTER_FORK)
        if portable not in self._gpus or self._gpus[portable].lost:
            request = self._request(portable)
            from pyweb_tensor._src.backends.webgpu.backend import WebGpuBackend

            try:
                driver = yield request
            except CannotBlockError:
                raise
            except DeviceError:
                if self._requests.get(portable) is request:
                    del self._requests[portable]
                raise
            with lock:
                if self._requests.get(portable) is request:  # Or else another task got here first.
                    del self._requests[portable]
                    self._gpus[portable] = self._remember(WebGpuBackend(driver))
            return (yield from self.open(kind, portable))
        return self._gpus[portable]

    def open_default(self) -> Steps[Backend]:
        while self.default is None:
            wanted = self.wanted
            if wanted:
                check_kind(wanted, f" (from {VARIABLE})")  # Nothing else sets an unchecked one.
            backend, warning = (
                ((yield from self.open(wanted)), "") if wanted else (yield from self._choose())
            )
            if self.default is None and self.wanted == wanted:
                self.default = backend
                if warning:
                    warn(warning)
        return self.default

    def init(self, kind: str | None, portable: bool | None) -> Steps[Backend]:
        """Make a working device the default, replacing one that is lost."""
        for backend in [gpu for gpu in self.opened if gpu.is_gpu and not gpu.lost]:
            try:
                yield from backend.confirm()
            except DeviceLostError as error:
                logger.info("%s", error)
        changed = portable is not None and portable != self.portable
        if kind is not None:
            self.default = yield from self.open(kind, portable)
            self.wanted = kind
        elif self.default and (self.default.lost or changed):
            self.default = None
        self.portable ^= changed
        return (yield from self.open_default())

    def share(self, gpu_device: Any) -> Steps[Backend]:
        """Make a device that other code has opened the default, and the meaning of "webgpu"."""
        from pyweb_tensor._src.backends.webgpu.backend import backend_on

        backend = yield from backend_on(gpu_device, self.opened)
        self.default = self._gpus[False] = self._remember(backend)
        self.wanted, self.portable = "webgpu", False
        return backend

    def switch_tuning(self, tunes: bool) -> None:
        self.tunes = tunes
        for backend in self.opened:
            if backend.tunes != tunes:
                backend.tunes = tunes
                backend.plans.clear()

    async def set_tuning(self, tunes: bool) -> None:
        self.switch_tuning(tunes)
        for backend in self.opened:
            await backend.finish_tuning()

    def select(self, kind: str) -> None:
        """Name the default device. It is opened when it is first needed."""
        self.wanted = check_kind(kind)
        if kind == "cpu":
            self._remember(_cpu())
        self.default = self._gpus.get(self.portable) if kind == "webgpu" else self._working(kind)

    def set_threads(self, count: int) -> Steps[None]:
        self.threads = check_threads(count, "init: threads")
        if self._working("wasm"):
            yield from self._open_wasm()

    def after_fork(self) -> None:
        """Give up the parent's GPUs. The driver's threads are gone, so any call to it may hang."""
        gpus = [backend for backend in self.opened if backend.is_gpu]
        self._inherited += [*gpus, *self._requests.values()]  # Freeing them would be such a call.
        for backend in gpus:
            backend.lost = backend.is_inherited = True
            backend.pool.abandon()
        self._gpus.clear()
        if self.default in gpus:
            self.default = None

    def _choose(self) -> Steps[tuple[Backend, str]]:
        """The best device, and unless that is WebGPU, a warning that says why."""
        reasons, software = [], None
        for kind in KINDS if browser.IN_PYODIDE else ("webgpu", "cpu"):
            try:
                if kind == "webgl":
                    backend = self._open_webgl(allow_software=False)
                elif kind == "cpu" and software:
                    return software, ""
                else:
                    backend = yield from self.open(kind)
            except CannotBlockError:
                raise
            except DeviceError as error:
                reasons.append(str(error))
                continue
            if not (backend.is_gpu and backend.is_software):
                break
            software = backend
            reasons.append(_slow_adapter(kind, backend.name))
        place = "" if backend.is_gpu else " on the CPU"
        reasons.append(f"computing with {KINDS[backend.kind]}{place} instead")
        return backend, "; ".join(dict.fromkeys(reasons)) if backend.kind != "webgpu" else ""

    def _open_webgl(self, allow_software: bool) -> Backend:
        from pyweb_tensor._src.backends.webgl.opening import open_context

        if known := self._working("webgl"):
            return known
        context = open_context()
        if context.is_software and not allow_software:
            raise DeviceError(_slow_adapter("webgl", context.description["name"]))
        from pyweb_tensor._src.backends.webgl.backend import WebGlBackend

        return self._remember(WebGlBackend(context))

    def _open_wasm(self) -> Steps[Backend]:
        from pyweb_tensor._src.backends.wasm.backend import shared

        if self.threads is None and (text := os.environ.get(THREADS_VARIABLE)):
            self.threads = check_threads(int(text) if text.isdecimal() else text, THREADS_VARIABLE)
        backend = shared()
        backend.use_threads(self.threads)
        yield from backend.start()
        return self._remember(backend)

    def _working(self, kind: str) -> Backend | None:
        return next((b for b in self.opened if b.kind == kind and not b.lost), None)

    def _request(self, portable: bool) -> Request:
        if portable not in self._requests:
            if browser.IN_PYODIDE:
                from pyweb_tensor._src.backends.webgpu import bridge

                self._requests[portable] = bridge.Opening(portable)
            else:
                from pyweb_tensor._src.backends.webgpu import desktop

                self._requests[portable] = desktop.Opening(portable)
        return self._requests[portable]

    def _remember(self, backend: Backend) -> Backend:
        if backend not in self.opened:
            backend.tunes = self.tunes
            self.opened = [*(other for other in self.opened if not other.lost), backend]
            logger.info("opened %s: %s", backend.kind, backend.name)
        return backend


devices = Devices()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=devices.after_fork)
