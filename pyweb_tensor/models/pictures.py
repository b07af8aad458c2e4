"""The RGB bytes of a picture, in whichever form it comes."""

import io
import os
from typing import Any

import numpy as np

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.core.errors import DTypeError, FormatError, ShapeError
from pyweb_tensor.engine.reading import read
from pyweb_tensor.handle.base import node_of
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.io.contents import Promised
from pyweb_tensor.io.files import with_contents


def rgb(picture: Any) -> Steps[Array]:
    """`(height, width, 3)`. Alpha is dropped, as `transformers` does."""
    name = "the data"
    if isinstance(picture, (str, os.PathLike)):
        name = os.fspath(picture)
        picture = yield from with_contents(name, lambda file: file.head(file.size), None)
    if browser.is_js(picture):
        is_file = hasattr(picture, "arrayBuffer") or hasattr(picture, "byteLength")
        pixels = (
            (yield from _in_browser(picture, name)) if is_file else browser.image_pixels(picture)
        )
    elif isinstance(picture, (bytes, bytearray, memoryview)):
        pixels = (
            (yield from _in_browser(picture, name)) if browser.IN_PYODIDE else _open(picture, name)
        )
    elif isinstance(picture, Tensor):
        pixels = yield from read(node_of(picture))
    elif isinstance(picture, np.ndarray):
        pixels = picture
    elif hasattr(picture, "convert"):
        pixels = _upright(picture)
    else:
        raise TypeError(
            "classify: expected a path, a URL, a file's bytes, an array, a Pillow image or a "
            f"browser's image source, got a {type(picture).__name__}"
        )
    return _three_channels(pixels)


def _three_channels(pixels: Array) -> Array:
    if pixels.dtype != np.uint8:
        raise DTypeError(
            f"classify: pixels have to be uint8, from 0 to 255, got {pixels.dtype}; for floats "
            "from 0 to 1, pass (x * 255).round().astype('uint8')"
        )
    shaped = pixels[..., None] if pixels.ndim == 2 else pixels
    if shaped.ndim != 3 or shaped.shape[2] not in (1, 3, 4) or not shaped.size:
        raise ShapeError(
            "classify: a picture has to be (height, width) or (height, width, channels) with 1, 3 "
            f"or 4 channels, got {pixels.shape}; pass several as a list"
        )
    return np.broadcast_to(shaped[..., :3], (*shaped.shape[:2], 3))


def _open(data: Any, name: str) -> Array:
    try:
        from PIL import Image, UnidentifiedImageError
    except ImportError:
        raise ImportError("reading pictures needs the `hub` extra: pyweb-tensor[hub]") from None
    try:
        return _upright(Image.open(io.BytesIO(data)))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "it is of no known format" if type(error) is UnidentifiedImageError else error
        raise FormatError(f"classify: cannot read {name} as a picture: {reason}") from None


def _upright(image: Any) -> Array:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Converting these clips them, which leaves only white.
        return np.asarray(np.asarray(image) >> 8, np.uint8)
    return np.asarray(image.convert("RGB"))


def _in_browser(file: Any, name: str) -> Steps[Array]:
    import js
    from pyodide.ffi import JsException

    blob = js.Blob.new(js.Array.of(file if browser.is_js(file) else browser.js_bytes(bytes(file))))
    try:
        bitmap = yield Promised(lambda: js.createImageBitmap(blob, colorSpaceConversion="none"))
    except JsException as error:
        raise FormatError(f"classify: cannot read {name} as a picture: {error.message}") from None
    try:
        return browser.image_pixels(bitmap)
    finally:
        bitmap.close()
