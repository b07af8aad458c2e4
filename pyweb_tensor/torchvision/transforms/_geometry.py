"""Functions that move pixels: crops, flips, padding, resizing and affine maps."""

import math
from collections.abc import Sequence
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from pyweb_tensor.torch._dtypes import float32
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torchvision.transforms._pixels import (
    get_dimensions,
    is_pil,
    pixels_of,
    tensor_of,
)

Size = int | Sequence[int]
Fill = float | Sequence[float] | None


class InterpolationMode(Enum):
    """How to find a value between pixels."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


NEAREST, BILINEAR = InterpolationMode.NEAREST, InterpolationMode.BILINEAR
Mode = InterpolationMode | int
PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # By number.


def as_mode(mode: Mode) -> InterpolationMode:
    return InterpolationMode(PILLOW_FILTERS[mode] if isinstance(mode, int) else mode)


def _filter(mode: Mode) -> int:
    return PILLOW_FILTERS.index(as_mode(mode).value.removesuffix("-exact"))


def pair(size: Any) -> tuple[Any, Any]:
    sizes = [size] if isinstance(size, Real) else list(size)
    if len(sizes) not in (1, 2):
        raise ValueError(f"expected one number or two, got {size!r}")
    return sizes[0], sizes[-1]


def _colour(img: Any, fill: Fill) -> Any:
    """A fill as Pillow takes it."""
    bands = len(img.getbands())
    values = [*map(float if img.mode == "F" else int, np.broadcast_to(fill or 0, bands))]
    return tuple(values) if bands > 1 else values[0]


def hflip(img: Any) -> Any:
    """Mirrored left to right."""
    return img.transpose(0) if is_pil(img) else tensor_of(pixels_of(img)[..., ::-1], img)


def vflip(img: Any) -> Any:
    """Upside down."""
    return img.transpose(1) if is_pil(img) else tensor_of(pixels_of(img)[..., ::-1, :], img)


def margins(padding: Size) -> list[int]:
    """Left, top, right and bottom."""
    sides = [int(side) for side in np.ravel(padding)]
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"pad: padding has to be 1, 2 or 4 integers, got {padding!r}")
    return sides * (4 // len(sides))


def pad(img: Any, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> Any:
    """With margins, given as one for all, as (x, y), or as (left, top, right, bottom)."""
    if padding_mode not in (modes := ("constant", "edge", "reflect", "symmetric")):
        raise ValueError(f"pad: padding_mode has to be one of {modes}, got {padding_mode!r}")
    (_, height, width), sides = get_dimensions(img), margins(padding)
    if min(sides) < 0:
        left, top, right, bottom = (max(-side, 0) for side in sides)
        img = crop(img, top, left, height - top - bottom, width - left - right)
    left, top, right, bottom = (max(side, 0) for side in sides)
    widths: Any = [(top, bottom), (left, right)]
    mode: Any = padding_mode
    if is_pil(img):
        from PIL import ImageOps

        expanded = ImageOps.expand(img, (left, top, right, bottom), _colour(img, fill))
        if mode != "constant":
            array = np.asarray(img)
            array = np.pad(array, widths + [(0, 0)] * (array.ndim - 2), mode)
            expanded.frombytes((np.packbits(array, 1) if img.mode == "1" else array).tobytes())
        return expanded
    pixels = pixels_of(img)
    padded = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + widths, mode)
    if mode == "constant" and np.any(fill):
        is_inside = np.pad(np.ones(pixels.shape[-2:], bool), widths)
        padded = np.where(is_inside, padded, per_channel(fill, pixels))
    return tensor_of(padded, img, img.dtype)


def per_channel(values: Any, pixels: Any) -> Any:
    """One number, or one for each channel, to broadcast over an image."""
    array = np.asarray(
        values, pixels.dtype if isinstance(pixels, np.ndarray) else pixels.dtype.dtype
    )
    return array.reshape(-1, 1, 1) if array.ndim == 1 else array


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle of it, with zeros where that reaches outside."""
    if is_pil(img):
        return img.crop((left, top, left + width, top + height))
    _, rows, columns = get_dimensions(img)
    outside = [max(x, 0) for x in (-left, -top, left + width - columns, top + height - rows)]
    if any(outside):
        img, top, left = pad(img, outside), top + outside[1], left + outside[0]
    return img[..., top : top + height, left : left + width]


def center_crop(img: Any, output_size: Size) -> Any:
    """The middle of it, with zeros around it if it is smaller."""
    size = [*map(int, pair(output_size))]
    spare = (have - want for have, want in zip(get_dimensions(img)[1:], size, strict=True))
    top, left = (round(x / 2) if x >= 0 else -(-x // 2) for x in spare)
    return crop(img, top, left, *size)


def five_crop(img: Any, size: Size) -> tuple[Any, ...]:
    """The four corners and the middle."""
    (height, width), (_, rows, columns) = pair(size), get_dimensions(img)
    if height > rows or width > columns:
        raise ValueError(
            f"five_crop: {(height, width)} is larger than the image, {(rows, columns)}"
        )
    corners = [(top, left) for top in (0, rows - height) for left in (0, columns - width)]
    return *(crop(img, *corner, height, width) for corner in corners), center_crop(img, size)


def resized_size(img: Any, size: Size | None, max_size: int | None) -> tuple[int, int]:
    _, height, width = get_dimensions(img)
    if size is not None and np.size(size) != 1:
        if max_size is not None:
            raise ValueError(f"resize: max_size goes with the size of one side, got {size}")
        return pair(size)
    short, long = sorted((height, width))
    if size is not None:
        short, long = int(pair(size)[0]), int(pair(size)[0] * long / short)
        if max_size is not None and max_size <= short:
            raise ValueError(f"resize: max_size {max_size} has to be above the size, {size}")
    elif max_size is None:
        raise ValueError("resize: needs a size or a max_size")
    if max_size is not None and (size is None or long > max_size):
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def as_batch(img: Any, in_floats: bool = True) -> Any:
    batch = img.reshape(-1, *get_dimensions(img))
    return batch.to(float32) if in_floats and not img.is_floating_point() else batch


def like_image(batch: Any, img: Any) -> Any:
    """The inverse of `as_batch`, for a result of any height and width."""
    if batch.is_floating_point() and not img.is_floating_point():
        batch = (batch.clamp(0, 255) if img.element_size() == 1 else batch).round()
    return batch.to(img.dtype).reshape(*img.shape[:-2], *batch.shape[-2:])


def resampled(
    img: Any, size: tuple[int, int], interpolation: Mode, antialias: bool | None, in_floats: bool
) -> Any:
    if list(size) == get_dimensions(img)[1:]:
        return img
    if is_pil(img):
        return img.resize(size[::-1], _filter(interpolation))
    mode = as_mode(interpolation).value
    is_smooth = bool(antialias) and not mode.startswith("nearest")
    return like_image(
        F.interpolate(as_batch(img, in_floats), size, mode=mode, antialias=is_smooth), img
    )


def resize(
    img: Any,
    size: Size | None,
    interpolation: Mode = BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """To (height, width), or with the shorter side to one number and the longer in proportion."""
    return resampled(img, resized_size(img, size, max_size), interpolation, antialias, True)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Mode = BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, and then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, None, antialias)


def _sources(angle: float, shift: Any, scale: float, shear: Any, center: Any) -> Any:
    """The 2 by 3 matrix that gives, for a place in the result, its place in the image."""
    turn, (along_x, along_y) = math.radians(angle), np.tan(np.radians(shear))
    cos, sin = math.cos(turn), math.sin(turn)
    undone = np.array([[1, along_x], [0, 1]]) @ [[1, 0], [along_y, 1]] @ [[cos, sin], [-sin, cos]]
    return np.column_stack([undone / scale, center - undone / scale @ np.add(center, shift)])


def _warped(img: Any, matrix: Any, size: Any, interpolation: Mode, fill: Fill) -> Any:
    """A tensor, sampled through a matrix of places that count from the middle."""
    channels, height, width = get_dimensions(img)
    x, y = np.meshgrid(*(np.arange(count) - (count - 1) / 2 for count in size))
    places = np.stack([x, y, np.ones_like(x)], -1) @ matrix.T / (width / 2, height / 2)
    batch = as_batch(img)
    grid = tensor_of(places, img, batch.dtype).expand(len(batch), -1, -1, -1)
    mode = as_mode(interpolation).value
    result = F.grid_sample(batch, grid, mode, align_corners=False)
    if fill is not None:
        cover = F.grid_sample(batch.new_ones(batch[:, :1].shape), grid, mode, align_corners=False)
        colour = tensor_of(np.broadcast_to(fill, channels).reshape(-1, 1, 1), img, batch.dtype)
        result = result * cover + (1 - cover) * colour
    return like_image(result, img)


def _from_middle(img: Any, center: Any) -> Any:
    _, height, width = get_dimensions(img)
    return np.zeros(2) if center is None else np.subtract(center, (width / 2, height / 2))


def rotate(
    img: Any,
    angle: float,
    interpolation: Mode = NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Any:
    """Turned anticlockwise by degrees. With `expand`, the result is large enough for all of it."""
    if is_pil(img):
        colour = _colour(img, fill)
        return img.rotate(angle, _filter(interpolation), expand, center, fillcolor=colour)
    matrix = _sources(-angle, (0, 0), 1, (0, 0), _from_middle(img, center))
    size = np.array(get_dimensions(img)[:0:-1])
    if expand:
        reach, middle = abs(matrix[:, :2]) @ size / 2, matrix[:, 2] + size / 2
        size = np.ceil((middle + reach).round(4)) - np.floor((middle - reach).round(4))
    return _warped(img, matrix, size, interpolation, fill)


def affine(
    img: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Mode = NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Any:
    """Sheared, turned clockwise and scaled about the center, and then moved."""
    if scale <= 0:
        raise ValueError(f"affine: scale has to be above 0, got {scale}")
    shears = pair([shear, 0] if isinstance(shear, Real) else shear)
    size, middle = get_dimensions(img)[:0:-1], _from_middle(img, center)
    if not is_pil(img):
        matrix = _sources(angle, translate, scale, shears, middle)
        return _warped(img, matrix, size, interpolation, fill)
    matrix = _sources(angle, translate, scale, shears, middle + np.divide(size, 2))
    numbers = matrix.ravel().tolist()
    return img.transform(img.size, 0, numbers, _filter(interpolation), fillcolor=_colour(img, fill))
