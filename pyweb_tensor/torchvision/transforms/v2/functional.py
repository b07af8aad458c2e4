"""The transforms as functions, with the names that the second version adds."""

from functools import partial
from typing import Any

from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.torch._dtypes import float32, uint8
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torchvision.transforms._geometry import (
    BILINEAR,
    Mode,
    Size,
    resampled,
    resized_size,
)
from pyweb_tensor.torchvision.transforms._pixels import channels_first, is_pil, pixels_of, tensor_of
from pyweb_tensor.torchvision.transforms.functional import (
    InterpolationMode,
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    affine,
    center_crop,
    convert_image_dtype,
    crop,
    erase,
    five_crop,
    gaussian_blur,
    get_dimensions,
    get_image_num_channels,
    get_image_size,
    hflip,
    invert,
    normalize,
    pad,
    pil_to_tensor,
    rgb_to_grayscale,
    rotate,
    to_pil_image,
    to_tensor,
    vflip,
)

__all__ = [
    "InterpolationMode",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "affine",
    "center_crop",
    "convert_image_dtype",
    "crop",
    "erase",
    "five_crop",
    "gaussian_blur",
    "get_dimensions",
    "get_image_num_channels",
    "get_image_size",
    "get_size",
    "grayscale_to_rgb",
    "hflip",
    "horizontal_flip",
    "invert",
    "normalize",
    "pad",
    "pil_to_tensor",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "to_dtype",
    "to_dtype_image",
    "to_image",
    "to_pil_image",
    "to_tensor",
    "vertical_flip",
    "vflip",
]

horizontal_flip, vertical_flip = hflip, vflip


def get_size(inpt: Any) -> list[int]:
    """Height and width."""
    return get_dimensions(inpt)[1:]


def as_image(tensor: Any) -> Any:
    """Mark a tensor as one that a transform changes even when it is not the first."""
    tensor._is_image = True
    return tensor


def to_image(inpt: Any) -> Any:
    """A PIL image, an array or a tensor as (channels, height, width), in its own dtype."""
    if isinstance(inpt, PlainTensor):
        return as_image(inpt[None] if inpt.ndim == 2 else inpt[...])
    return as_image(tensor_of(channels_first(inpt)))


def to_dtype(inpt: Any, dtype: Any = float32, scale: bool = False) -> Any:
    """In another dtype, and with `scale` in that dtype's range."""
    return convert_image_dtype(inpt, dtype) if scale else tensor_of(pixels_of(inpt), inpt, dtype)


to_dtype_image = to_dtype


def grayscale_to_rgb(inpt: Any) -> Any:
    """With three channels, if it has one."""
    if is_pil(inpt):
        return inpt.convert("RGB")
    return rgb_to_grayscale(inpt, 3) if get_image_num_channels(inpt) == 1 else inpt


def resize(
    inpt: Any,
    size: Size | None,
    interpolation: Mode = BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """As the first version's, but bytes are rounded after each side, as in Pillow."""
    in_floats = getattr(inpt, "dtype", None) != uint8
    return resampled(inpt, resized_size(inpt, size, max_size), interpolation, antialias, in_floats)


def resized_crop(
    inpt: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Mode = BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, and then `resize`."""
    return resize(crop(inpt, top, left, height, width), size, interpolation, None, antialias)


__getattr__ = partial(missing, "torchvision.transforms.v2.functional")
