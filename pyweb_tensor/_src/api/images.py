"""Pictures in and out."""

import struct
import zlib
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.locking import lock
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import Array, float32, uint8
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.functions.elementwise import clip
from pyweb_tensor._src.graph.functions.views import copy, reshape, update, view_of
from pyweb_tensor._src.graph.node import Node, binary, cast, constant
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.sizes import round_up, size_class
from pyweb_tensor._src.graph.storage import Storage
from pyweb_tensor._src.graph.view import View, dense
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import flush, reserve
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike

if TYPE_CHECKING:  # Other devices need not load it.
    from pyweb_tensor._src.backends.webgpu.backend import WebGpuBackend

ROW_ALIGNMENT = 256  # The bytes in a row of a copy to or from a texture are a multiple of this.
_PNG_COLOUR_TYPE = {1: 0, 3: 2, 4: 6}


def _pixels(name: str, given: Any) -> Node:
    """(height, width, channels) of uint8. Floats and bools span 0 to 1, and integers 0 to 255."""
    is_float_array = isinstance(given, np.ndarray) and given.dtype.kind == "f"
    x = to_node(given, float32) if is_float_array else node(given)
    if len(x.shape) not in (2, 3) or x.shape[2:] not in ((), (1,), (3,), (4,)) or 0 in x.shape:
        raise ShapeError(
            f"{name}: got shape {x.shape}; a picture is (height, width), or (height, width, "
            "channels) with 1, 3 or 4 channels; move channels last with .transpose(1, 2, 0)"
        )
    x = reshape(x, (*x.shape, 1)[:3])
    if x.dtype.kind in "fb":
        x = binary(ops.ADD, binary(ops.MULTIPLY, cast(x, float32), 255.0), 0.5)
    return x if x.dtype is uint8 else cast(clip(x, 0, 255), uint8)


def _to_surface(pixels: Node) -> Node:
    """Premultiplied RGBA bytes of `_pixels`, in rows padded to the alignment."""
    height, width, channels = pixels.shape
    source = dense(pixels.shape)
    shape = (height, round_up(width, ROW_ALIGNMENT // 4), 4)
    target = dense(shape)
    surface = constant(255, uint8, shape, pixels.device)
    colours = pixels
    if channels == 4:
        alpha = view_of(pixels, View((height, width, 1), source.strides, 3))
        surface = update(surface, View((height, width, 1), target.strides, 3), alpha)
        colours = view_of(pixels, View((height, width, 3), source.strides))
        scaled = binary(ops.MULTIPLY, cast(colours, float32), binary(ops.DIVIDE, alpha, 255))
        colours = binary(ops.ADD, scaled, 0.5)
    return update(surface, View((height, width, 3), target.strides), colours)


class Picture:
    """An image that a notebook shows when it is a cell's last value."""

    def __init__(self, pixels: Array) -> None:
        self._size = f"{pixels.shape[1]} x {pixels.shape[0]}"
        self.png: bytes = encode_png(pixels)
        """The image as a PNG file."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the PNG file."""
        Path(path).write_bytes(self.png)

    def _repr_png_(self) -> bytes:
        return self.png

    def __repr__(self) -> str:
        return f"<Picture {self._size}>"


def from_image(source: Any) -> Tensor:
    """The pixels of an image, as a uint8 tensor of shape `(height, width, 4)`.

    Args:
        source: In a browser, an `ImageBitmap`, `ImageData`, `<img>`, `<video>`, `VideoFrame` or
            canvas. Anywhere, a Pillow image.
    """
    if browser.is_js(source):
        backend: Any = devices.default
        if backend and backend.kind == "webgpu" and (frame := _captured(backend, source)):
            return wrap(frame)
        return wrap(stored(browser.image_pixels(source), devices.default))
    if not hasattr(source, "convert"):
        raise TypeError(
            f"from_image: expected a JS image or canvas, or a Pillow image, got a "
            f"{type(source).__name__}; for an array, use pw.tensor"
        )
    return wrap(stored(np.array(source.convert("RGBA")), devices.default))


def draw(x: ArrayLike, canvas: Any) -> None:
    """Show a tensor on a canvas, resized to fit. On a GPU the pixels never leave it.

    Args:
        x: `(height, width)`, or `(height, width, channels)` with 1, 3 or 4 channels. Floats and
            bools span 0 to 1 and integers 0 to 255; values outside are clamped.
        canvas: A `<canvas>` or an `OffscreenCanvas`, with a 2-D context or none yet.
    """
    pixels = _pixels("draw", x)
    height, width, _ = pixels.shape
    if not browser.is_js(canvas):
        raise TypeError(
            f"draw: expected a JS canvas, got a {type(canvas).__name__}; "
            "in a notebook or on the desktop, use pw.imshow"
        )
    surface = _to_surface(pixels)
    del pixels  # It would count as held, and be stored.
    run_blocking(flush([surface]))
    surface.device.draw(surface.value.buffer, width, height, surface.shape[1], canvas)


def imshow(x: ArrayLike) -> Picture:
    """A picture of a tensor, for a notebook or a file. Shapes and ranges are as for `pw.draw`."""
    return Picture(run_blocking(read(_pixels("imshow", x))))


def encode_png(pixels: Array) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, _PNG_COLOUR_TYPE[channels], 0, 0, 0)
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # Each starts with "no filter".
    body = zlib.compress(rows.tobytes(), 3)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")
    )


def _captured(backend: "WebGpuBackend", source: Any) -> Node | None:
    """The RGBA bytes, which never leave the GPU, or None if WebGPU does not take this source."""
    texture = backend.driver.capture(source)
    if texture is None:
        return None
    height, width = texture.height, texture.width
    pitch = round_up(4 * width, ROW_ALIGNMENT)
    buffer = reserve(backend, size_class(height * pitch, backend.target.max_buffer_bytes))
    with lock:
        nothing = backend.queue.link([])
        backend.driver.copy_texture(texture, buffer.handle, pitch)
        buffer.written = backend.run(nothing, [], {}, [])
    rows = Node(BUFFER, (), (height, pitch), uint8, backend, 0, None, Storage(None, buffer))
    return copy(view_of(rows, View((height, width, 4), (pitch, 4, 1))))
