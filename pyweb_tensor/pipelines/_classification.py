"""Pictures to labels, or to vectors."""

import io
import os
import re
from collections.abc import Callable, Coroutine
from numbers import Integral
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.browser import Promised
from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import DTypeError, FormatError, ShapeError
from pyweb_tensor._src.io.files import with_contents
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn.functional._resizing import LANCZOS, LINEAR, Filter, cubic, filter_taps
from pyweb_tensor.pipelines._config import Config, batches
from pyweb_tensor.pipelines._task import Task, awaitable, blocking


def rgb(picture: Any) -> Steps[Array]:
    """The bytes `(height, width, 3)` of a picture. Alpha is dropped, as `transformers` does."""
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


# Resizing 8-bit pictures to the very bytes that Pillow gives, since browsers have no Pillow.

FRACTION_BITS = 22  # Of the weights, which are in fixed point.
FILTERS = {1: LANCZOS, 2: LINEAR, 3: cubic(-0.5)}  # By Pillow's numbers for them.


def resize(pixels: Array, size: tuple[int, int], crop: tuple[int, int], kernel: Filter) -> Array:
    """The middle `crop` of `(height, width, channels)` at another `size`. The rest is not made."""
    # Each pass rounds, so their order shows. This is the one that Pillow 13 takes.
    fewer_rows, fewer_columns = pixels.shape[0] - size[0], pixels.shape[1] - size[1]
    for axis in (0, 1) if fewer_rows > max(2 * fewer_columns, 0) else (1, 0):
        first = (size[axis] - crop[axis]) // 2
        wanted = np.arange(first, first + crop[axis])
        pixels = _resampled(pixels.swapaxes(0, axis), size[axis], wanted, kernel).swapaxes(0, axis)
    return pixels


def _resampled(lines: Array, size: int, wanted: Array, kernel: Filter) -> Array:
    """Along the first axis. When shrinking, the filter widens so that no line is left out."""
    step = len(lines) / size
    centres = (wanted + 0.5) * step - 0.5
    taps, weights = filter_taps(centres, len(lines), kernel, 1 / step, exclude_outside=True)
    weights *= 2**FRACTION_BITS
    fixed = (weights + np.copysign(0.5, weights)).astype(np.int32)

    lines = np.ascontiguousarray(lines)
    total = np.full((len(wanted), *lines.shape[1:]), 1 << FRACTION_BITS - 1, np.int32)
    for tap, weight in zip(taps.T, fixed.T, strict=True):
        total += lines.take(tap, axis=0) * weight[:, None, None]
    return (total >> FRACTION_BITS).clip(0, 255).astype(np.uint8)


# From a picture's bytes to a model's input, as its preprocessor_config.json says.

WARPED_FROM = 384  # At this size and above, ConvNeXt's processor squashes where it would crop.
MOMENTS = "image_mean", "image_std"


def _crop_size(config: Config, shortest: int) -> tuple[int, int]:
    size = config.get("crop_size", 224)
    match [size, size] if isinstance(size, int) else size:
        case {"height": int(height), "width": int(width)} | [int(height), int(width)]:
            if max(height, width) <= shortest:
                return height, width
    raise config.refusal(f"crop_size={size!r} for a shortest edge of {shortest}")


class Preprocessor:
    def __init__(self, config: Config, model_type: str) -> None:
        usual = {"resnet": "ConvNext", "dinov2": "Bit"}.get(model_type, "ViT")
        name = config.get("image_processor_type", config.get("feature_extractor_type", usual))
        kind = re.sub("(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", name)
        if kind not in ("Bit", "ConvNext", "ViT"):
            raise config.refusal(f"the processor {name}")
        config.require(do_pad=False, do_center_crop=kind == "Bit")
        is_vit = kind == "ViT"
        config.require(default_to_square=is_vit)
        self._filter = FILTERS[config.choice("resample", FILTERS, 2 if is_vit else 3)]
        self._resizes = config.is_on("do_resize")
        self._crop_share = config.get("crop_pct", 224 / 256)
        if not 0 < self._crop_share <= 1:
            raise config.refusal(f"crop_pct={self._crop_share}")
        self._shortest = None  # What the shorter side is resized to, if the middle is then cut out.
        match config.get("size", WARPED_FROM if kind == "ConvNext" else 224):
            case int(side) | {"shortest_edge": int(side)} if kind == "Bit":
                config.require(do_resize=True)
                self._size, self._shortest = _crop_size(config, side), side
            case int(side) | {"shortest_edge": int(side)} if not is_vit:
                self._size = side, side
                self._shortest = int(side / self._crop_share) if side < WARPED_FROM else None
            case int(side):
                self._size = side, side
            case {"height": int(height), "width": int(width)} | [int(height), int(width)] if is_vit:
                self._size = height, width
            case size:
                raise config.refusal(f"size={size!r} for {name}")

        # What each of a byte's values becomes, in each channel.
        levels = np.arange(256.0)[:, None].repeat(3, 1)
        if config.is_on("do_rescale"):
            levels *= config.get("rescale_factor", 1 / 255)
        if config.is_on("do_normalize"):
            mean, std = (config[x] if kind == "Bit" else config.get(x, 0.5) for x in MOMENTS)
            levels = (levels - mean) / std
        self._levels = levels.T.astype(np.float32)

    def __call__(self, pixels: Array) -> Array:
        """From `(height, width, 3)` bytes to `(3, height, width)` floats."""
        if self._resizes:
            size = self._size
            if side := self._shortest:
                height, width, _ = pixels.shape
                shortest = min(height, width)
                size = side * height // shortest, side * width // shortest
            pixels = resize(pixels, size, self._size, self._filter)
        return np.stack([levels[pixels[..., at]] for at, levels in enumerate(self._levels)])

    def batch(self, images: list[Any]) -> Steps[Array]:
        inputs = []
        for image in images:
            inputs.append(self((yield from rgb(image))))
        return np.stack(inputs)


class ImageClassification:
    """The `"image-classification"` pipeline. `labels` has the name of each class."""

    def __init__(self, model: Any, config: Config, preprocess: Preprocessor) -> None:
        self.labels: list[str] = config.labels
        problem = config.get("problem_type")
        is_multiple = problem == "multi_label_classification"
        score = pw.sigmoid if is_multiple or len(self.labels) == 1 else pw.softmax
        is_raw = problem == "regression"
        self._scores = pw.jit(lambda pixels: model(pixels) if is_raw else score(model(pixels)))
        self._preprocess = preprocess

    def __call__(self, images: Any, *, top_k: int = 5, batch_size: int = 8) -> list[Any]:
        """The likeliest classes, each as `{"label": ..., "score": ...}`. Blocks for them.

        Args:
            images: A path, a URL, a file's bytes, a uint8 array `(height, width, channels)`, a
                Pillow image, or a browser's `Blob` or image source. A list gives a list of results.
            top_k: How many classes to give.
            batch_size: How many pictures go through the model at once.
        """
        return run_blocking(self._classify(images, top_k, batch_size))

    def run_async(
        self, images: Any, *, top_k: int = 5, batch_size: int = 8
    ) -> Coroutine[Any, Any, list[Any]]:
        """Await what a call gives. This works on every host."""
        return run_async(self._classify(images, top_k, batch_size))

    def _classify(self, images: Any, top_k: int, batch_size: int) -> Steps[list[Any]]:
        if not isinstance(top_k, Integral) or top_k < 1:
            raise ValueError(f"classify: top_k has to be an int of at least 1, got {top_k!r}")
        is_single = not isinstance(images, (list, tuple))
        results: list[Any] = []
        for batch in batches("classify", [images] if is_single else list(images), batch_size):
            pixels = yield from self._preprocess.batch(batch)
            for row in (yield from read(node_of(self._scores(pixels)))):
                if np.isnan(row).any():
                    raise FloatingPointError("classify: the scores are NaN; try dtype='float32'")
                best = np.argsort(-row, kind="stable")[:top_k]
                results.append([{"label": self.labels[at], "score": float(row[at])} for at in best])
        return list(results[0]) if is_single else results


class ImageFeatureExtraction(Task):
    """The `"image-feature-extraction"` pipeline."""

    def __init__(self, model: Any, preprocess: Preprocessor) -> None:
        self._features: Callable[..., Tensor] = pw.jit(lambda pixels, pool: model(pixels, pool))
        self._preprocess = preprocess

    def _run(
        self, images: Any, *, pool: bool = False, return_tensors: bool = False, batch_size: int = 8
    ) -> Steps[Any]:
        """A picture's hidden states, as nested lists of shape `(1, tokens, width)`.

        Args:
            images: A picture, as for image classification. A list gives a list of results.
            pool: Give one vector for the whole picture, in the shape `(1, width)`.
            return_tensors: Give a tensor, which stays on the device, in place of lists.
            batch_size: How many pictures go through the model at once.
        """
        is_single = not isinstance(images, (list, tuple))
        results: list[Any] = []
        for batch in batches("features", [images] if is_single else list(images), batch_size):
            found = self._features((yield from self._preprocess.batch(batch)), bool(pool))[:, None]
            results += list(found) if return_tensors else (yield from read(node_of(found))).tolist()
        return results[0] if is_single else results

    __call__ = blocking(_run)
    run_async = awaitable(_run)
