"""Pictures in and out."""

import struct
import zlib
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.steps import run_blocking
from pyweb_tensor.core.dtypes import Array, float32
from pyweb_tensor.core.node import Node
from pyweb_tensor.engine.devices import devices
from pyweb_tensor.engine.flush import flush
from pyweb_tensor.engine.reading import read
from pyweb_tensor.graph.creation import stored
from pyweb_tensor.graph.images import to_bytes, to_surface
from pyweb_tensor.handle.base import node, to_node
from pyweb_tensor.handle.tensor import Tensor, wrap

__all__ = ["Picture", "draw", "from_image", "imshow"]

_PNG_COLOUR_TYPE = {1: 0, 3: 2, 4: 6}


class Picture:
    """An image that a notebook shows when it is a cell's last value."""

    def __init__(self, pixels: Array) -> None:
        self._size = f"{pixels.shape[1]} x {pixels.shape[0]}"
        self.png: bytes = _encode_png(pixels)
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
        if devices.default and devices.default.kind == "webgpu":
            from pyweb_tensor.graph.frames import captured

            if frame := captured(cast("Any", devices.default), source):
                return wrap(frame)
        return wrap(stored(browser.image_pixels(source), devices.default))
    if not hasattr(source, "convert"):
        raise TypeError(
            f"from_image: expected a JS image or canvas, or a Pillow image, got a "
            f"{type(source).__name__}; for an array, use pw.tensor"
        )
    return wrap(stored(np.array(source.convert("RGBA")), devices.default))


def draw(x: Any, canvas: Any) -> None:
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
    surface = to_surface(pixels)
    del pixels  # It would count as held, and be stored.
    run_blocking(flush([surface]))
    surface.device.draw(surface.value.buffer, width, height, surface.shape[1], canvas)


def imshow(x: Any) -> Picture:
    """A picture of a tensor, for a notebook or a file. Shapes and ranges are as for `pw.draw`."""
    return Picture(run_blocking(read(_pixels("imshow", x))))


def _pixels(name: str, x: Any) -> Node:
    is_float_array = isinstance(x, np.ndarray) and x.dtype.kind == "f"
    return to_bytes(name, to_node(x, float32) if is_float_array else node(x))


def _encode_png(pixels: Array) -> bytes:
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
