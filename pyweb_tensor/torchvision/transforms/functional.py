"""The transforms as functions, with no randomness."""

from functools import partial

from pyweb_tensor.torch._names import missing
from pyweb_tensor.torchvision.transforms._colours import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    erase,
    gaussian_blur,
    invert,
    normalize,
    rgb_to_grayscale,
)
from pyweb_tensor.torchvision.transforms._geometry import (
    InterpolationMode,
    affine,
    center_crop,
    crop,
    five_crop,
    hflip,
    pad,
    resize,
    resized_crop,
    rotate,
    vflip,
)
from pyweb_tensor.torchvision.transforms._pixels import (
    convert_image_dtype,
    get_dimensions,
    get_image_num_channels,
    get_image_size,
    pil_to_tensor,
    to_pil_image,
    to_tensor,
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
    "hflip",
    "invert",
    "normalize",
    "pad",
    "pil_to_tensor",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "to_grayscale",
    "to_pil_image",
    "to_tensor",
    "vflip",
]

to_grayscale = rgb_to_grayscale

__getattr__ = partial(missing, "torchvision.transforms.functional")
