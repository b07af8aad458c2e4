"""What the devices that compute on the CPU share: their work is done when `run` returns."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.base import Backend, Range
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.pool import Buffer
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.compiler.ir import Plan
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.sizes import MIB

POOL_BYTES = 64 * MIB  # An allocator is behind these pools, and is quick enough for more.


class HostBackend(Backend):
    is_gpu = False
    is_software = True

    @abstractmethod
    def copy_out(self, ranges: Sequence[Range]) -> Array:
        """The ranges' bytes, joined."""

    def sources(self, plan: Plan) -> list[list[str]]:
        return []

    def is_ready(self, capacities: tuple[int, ...]) -> bool:
        return True

    def prepare(self, capacities: tuple[int, ...]) -> Steps[list[Buffer]]:
        yield from ()
        with lock:
            return list(map(self.pool.acquire, capacities))

    def confirm(self) -> Steps[None]:
        yield from ()

    def read(self, ranges: Sequence[Range]) -> Steps[Array]:
        yield from ()
        return self.copy_out(ranges)

    def draw(self, pixels: Buffer, width: int, height: int, pitch: int, canvas: Any) -> None:
        data = self.copy_out([Range(pixels, 0, min(4 * height * pitch, pixels.capacity))])
        browser.put_pixels(data, width, height, pitch, canvas)
