"""Images as PIL's objects, arrays and tensors, and the conversions between them.

A sample that has not been on the device yet is transformed on the host, so that its batch is one
upload. So arithmetic is written with NumPy's functions, on whichever `pixels_of` gives.
"""

import sys
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, as_dtype, bfloat16, defaults
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.storage import host_view, split_view
from pyweb_tensor._src.tensor.handle import node_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor, as_tensor
from pyweb_tensor.torch._base import created, wrap
from pyweb_tensor.torch._devices import CPU

# Pillow's modes, by the number of channels and then by dtype.
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
WIDE_MODES = {"int16": "I;16", "uint16": "I;16", "int32": "I", "float32": "F"}


def is_pil(image: Any) -> bool:
    """There can be none before Pillow has been imported."""
    return "PIL.Image" in sys.modules and isinstance(image, sys.modules["PIL.Image"].Image)


def pixels_of(image: Any) -> Any:
    """A tensor's values: an array, not to be changed, if only the host has them."""
    if not isinstance(image, PlainTensor):
        raise TypeError(
            f"expected a tensor, got a {type(image).__name__}; put ToTensor before this transform"
        )
    node = node_of(image)
    base, view = split_view(node)
    is_on_host = base.op is BUFFER and base.value.host is not None and base.value.buffer is None
    if is_on_host and node.tape is None and node.dtype is not bfloat16 and not is_recording():
        return host_view(base, view)
    return as_tensor(image)


def tensor_of(pixels: Any, like: Any = None, dtype: Any = None) -> Any:
    """A new tensor, on the device of `like` or else on "cpu"."""
    node = to_node(pixels, dtype and as_dtype(dtype))
    return wrap(node) if node.tape else created(node, CPU if like is None else like.device)


def get_dimensions(img: Any) -> list[int]:
    """Channels, height and width."""
    if is_pil(img):
        return [len(img.getbands()), img.height, img.width]
    if not isinstance(img, PlainTensor) or img.ndim < 2:
        found = getattr(img, "shape", "")
        raise TypeError(
            f"expected a PIL image or a tensor of (..., height, width), got {type(img).__name__}"
            f"{found}; ToPILImage or ToTensor converts an array"
        )
    return list((1, *img.shape)[-3:])


def get_image_size(img: Any) -> list[int]:
    """Width and height."""
    return get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Any) -> int:
    """The number of channels."""
    return get_dimensions(img)[0]


def channels_first(pic: Any) -> Array:
    """The pixels of a PIL image, or of an array of (height, width) or (height, width, channels)."""
    if not (isinstance(pic, np.ndarray) or is_pil(pic)):
        raise TypeError(f"expected a PIL image or an array, got a {type(pic).__name__}")
    array = np.asarray(pic)
    if array.ndim not in (2, 3):
        raise ValueError(f"an image has 2 or 3 dimensions, got the shape {array.shape}")
    return array[None] if array.ndim == 2 else array.transpose(2, 0, 1)


def scaled_tensor(pixels: Array) -> Any:
    if pixels.dtype != np.uint8:
        return tensor_of(pixels)
    real = defaults.of_torch.real
    return tensor_of(np.divide(pixels, 255, dtype=real.dtype), dtype=real)


def to_tensor(pic: Any) -> Any:
    """A PIL image or an array as (channels, height, width). Bytes become floats from 0 to 1."""
    is_bilevel = getattr(pic, "mode", None) == "1"
    return scaled_tensor(channels_first(pic.convert("L") if is_bilevel else pic))


def pil_to_tensor(pic: Any) -> Any:
    """A PIL image as (channels, height, width), in its own dtype."""
    if not is_pil(pic):
        raise TypeError(f"pil_to_tensor: expected a PIL image, got a {type(pic).__name__}")
    return tensor_of(channels_first(pic))


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """A PIL image of a tensor with channels first, or of an array with channels last."""
    from PIL import Image

    if isinstance(pic, PlainTensor):
        array = as_tensor(pic.detach()).numpy()
        array = array if array.ndim != 3 else array.transpose(1, 2, 0)
    elif isinstance(pic, np.ndarray):
        array = pic
    else:
        raise TypeError(f"to_pil_image: expected a tensor or an array, got a {type(pic).__name__}")
    channels, height, width = channels_first(array).shape
    if array.dtype.kind == "f":
        array = array.astype(np.float32) if mode == "F" else (array * 255).astype(np.uint8)
    fits = MODES.get(channels) if array.dtype == np.uint8 else WIDE_MODES.get(array.dtype.name)
    if fits is None or Image.getmodebands(mode or fits) != channels:
        raise ValueError(
            f"to_pil_image: no mode {mode or ''} has {channels} channels of {array.dtype}"
        )
    return Image.frombytes(mode or fits, (width, height), array.tobytes())


def largest_value(dtype: Any) -> int:
    """That of a white pixel."""
    return int(np.iinfo(as_dtype(dtype).dtype).max) if dtype.kind in "iu" else 1


def convert_image_dtype(image: Any, dtype: Any = np.float32) -> Any:
    """The same picture in another dtype, whose range it is scaled to."""
    pixels, target = pixels_of(image), as_dtype(dtype)
    if image.dtype == target:
        return image
    old, new = largest_value(image.dtype), largest_value(target)
    if target.kind == "f":
        pixels = pixels if old == 1 else pixels.astype(np.promote_types(target.dtype, "f4")) / old
    elif pixels.dtype.kind == "f":
        if target.itemsize >= pixels.dtype.itemsize:
            raise RuntimeError(f"convert_image_dtype: cannot scale {image.dtype} to {dtype} safely")
        pixels = pixels * (new + 1 - 1e-3)
    elif old > new:
        pixels = pixels // ((old + 1) // (new + 1))
    else:
        pixels = pixels.astype(target.dtype) * ((new + 1) // (old + 1))
    return tensor_of(pixels, image, target)
