"""Opening devices, and choosing the default one.

A back end is imported only when it is opened, which keeps `import pyweb_tensor` quick.
"""

import logging
import os
from functools import cache

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.base import Backend
from pyweb_tensor.backends.steps import Request, Steps
from pyweb_tensor.core.errors import CannotBlockError, DeviceError, DeviceLostError, warn

KINDS = ("webgpu", "webgl", "cpu")  # In order of choice.
VARIABLE = "PYWEB_TENSOR_DEVICE"

logger = logging.getLogger("pyweb_tensor")


def check_kind(kind: object, origin: str = "") -> str:
    if kind not in KINDS:
        choices = ", ".join(map(repr, KINDS))
        raise DeviceError(f"there is no device {kind!r}{origin}; use one of {choices}")
    return str(kind)


@cache
def _cpu() -> Backend:
    from pyweb_tensor.backends.cpu import CpuBackend

    return CpuBackend()


class Devices:
    def __init__(self) -> None:
        self.default: Backend | None = None  # None until a device is open.
        self.wanted = os.environ.get(VARIABLE) or None
        self.portable = False
        self.opened: list[Backend] = []
        self._gpus: dict[bool, Backend] = {}  # By `portable`, as are the requests under way.
        self._requests: dict[bool, Request] = {}

    def request_early(self) -> None:
        """Start asking the browser for its GPU, so that it may be there by the first read."""
        if browser.IN_PYODIDE and self.wanted != "cpu":
            try:
                self._request(portable=False)
            except DeviceError as error:  # It is raised again when the device is needed.
                logger.debug("no early device request: %s", error)

    def open(self, kind: str, portable: bool | None = None) -> Steps[Backend]:
        """The device of this kind, or `DeviceError`."""
        portable = self.portable if portable is None else portable
        if check_kind(kind) == "cpu":
            return self._remember(_cpu())
        if kind == "webgl":
            from pyweb_tensor.backends.webgl.backend import WebGlBackend

            return self._remember(self._working(kind) or WebGlBackend())
        if portable not in self._gpus or self._gpus[portable].lost:
            request = self._request(portable)
            from pyweb_tensor.backends.webgpu.backend import WebGpuBackend

            try:
                driver = yield request
            except CannotBlockError:
                raise
            except DeviceError:
                if self._requests.get(portable) is request:
                    del self._requests[portable]
                raise
            if self._requests.get(portable) is not request:  # Another task got here first.
                return (yield from self.open(kind, portable))
            del self._requests[portable]
            self._gpus[portable] = self._remember(WebGpuBackend(driver))
        return self._gpus[portable]

    def open_default(self) -> Steps[Backend]:
        while self.default is None:
            wanted = self.wanted
            if wanted:
                check_kind(wanted, f" (from {VARIABLE})")  # Nothing else sets an unchecked one.
            try:
                backend = yield from self.open(wanted or KINDS[0])
            except CannotBlockError:
                raise
            except DeviceError as error:
                if wanted:
                    raise
                backend = yield from self.open("cpu")
                if self.default is None:
                    warn(f"{error}; computing with NumPy on the CPU instead")
            if self.default is None and self.wanted == wanted:
                self.default = backend
        return self.default

    def init(self, kind: str | None, portable: bool | None) -> Steps[Backend]:
        """Make a working device the default, replacing one that is lost."""
        for backend in [gpu for gpu in self._gpus.values() if not gpu.lost]:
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

    def select(self, kind: str) -> None:
        """Name the default device. It is opened when it is first needed."""
        self.wanted = check_kind(kind)
        known = self._remember(_cpu()) if kind == "cpu" else self._gpus.get(self.portable)
        self.default = self._working(kind) if kind == "webgl" else known

    def _working(self, kind: str) -> Backend | None:
        return next((b for b in self.opened if b.kind == kind and not b.lost), None)

    def _request(self, portable: bool) -> Request:
        if portable not in self._requests:
            if browser.IN_PYODIDE:
                from pyweb_tensor.backends.webgpu import bridge

                self._requests[portable] = bridge.Opening(portable)
            else:
                from pyweb_tensor.backends.webgpu import desktop

                self._requests[portable] = desktop.Opening(portable)
        return self._requests[portable]

    def _remember(self, backend: Backend) -> Backend:
        if backend not in self.opened:
            self.opened = [*(other for other in self.opened if not other.lost), backend]
            logger.info("opened %s: %s", backend.kind, backend.name)
        return backend


devices = Devices()


def common_device(name: str, a: Backend | None, b: Backend | None) -> Backend | None:
    """The device of an op's result. A lost one yields, since host copies can outlive it."""
    if a is None or a is b or (a.lost and b is not None):
        return b
    if b is None or b.lost:
        return a
    raise DeviceError(
        f"{name}: the tensors are on different devices, {a.kind} ({a.name}) and "
        f"{b.kind} ({b.name}); move one with .to_device()"
    )
