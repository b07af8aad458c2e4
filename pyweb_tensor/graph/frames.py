"""Taking a video's frame without its leaving the GPU."""

from typing import Any

from pyweb_tensor.backends.interrupts import lock
from pyweb_tensor.backends.webgpu.backend import WebGpuBackend
from pyweb_tensor.core.dtypes import uint8
from pyweb_tensor.core.node import Node
from pyweb_tensor.core.sizes import round_up, size_class
from pyweb_tensor.core.view import View
from pyweb_tensor.engine.flush import reserve
from pyweb_tensor.engine.storage import Storage
from pyweb_tensor.graph.views import copy, view_of
from pyweb_tensor.ops.movement import BUFFER

ROW_ALIGNMENT = 256  # Of a copy from a texture.


def captured(backend: WebGpuBackend, source: Any) -> Node | None:
    """The RGBA bytes, or None if WebGPU does not take this source."""
    texture = backend.driver.capture(source)
    if texture is None:
        return None
    height, width = texture.height, texture.width
    pitch = round_up(4 * width, ROW_ALIGNMENT)
    buffer = reserve(backend, size_class(height * pitch, backend.target.max_buffer_bytes))
    with lock:
        nothing = backend.submits.link([])
        backend.driver.copy_texture(texture, buffer.handle, pitch)
        buffer.written = backend.run(nothing, [], {}, [])
    rows = Node(BUFFER, (), (height, pitch), uint8, backend, 0, None, Storage(None, buffer))
    return copy(view_of(rows, View((height, width, 4), (pitch, 4, 1))))
