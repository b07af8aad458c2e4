"""Reading image files, through Pillow."""

import sys
from enum import Enum
from functools import partial
from io import BytesIO
from typing import Any

from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.torch._names import alias, missing
from pyweb_tensor.torchvision.transforms._pixels import MODES, pil_to_tensor

__all__ = ["ImageReadMode", "decode_image", "read_image"]


class ImageReadMode(Enum):
    """The channels to give. Its value is their number."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = RGB_ALPHA


def decode_image(
    input: Any,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Any:
    """The image at a path, or in a tensor of a file's bytes, as (channels, height, width)."""
    from PIL import Image, ImageOps

    channels = (ImageReadMode[mode.upper()] if isinstance(mode, str) else mode).value
    source = BytesIO(input.numpy().tobytes()) if isinstance(input, PlainTensor) else input
    with Image.open(source) as opened:
        image = ImageOps.exif_transpose(opened) if apply_exif_orientation else opened
        return pil_to_tensor(image.convert(MODES[channels]) if channels else image)


def read_image(
    path: Any,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Any:
    """`decode_image` of a path."""
    return decode_image(path, mode, apply_exif_orientation)


image = alias(sys.modules[__name__], "image")

__getattr__ = partial(missing, "torchvision.io")
