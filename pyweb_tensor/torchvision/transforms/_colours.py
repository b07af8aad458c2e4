"""Functions that change the values of pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torchvision.transforms._geometry import (
    Size,
    as_batch,
    like_image,
    pair,
    per_channel,
)
from pyweb_tensor.torchvision.transforms._pixels import (
    convert_image_dtype,
    get_dimensions,
    is_pil,
    largest_value,
    pil_to_tensor,
    pixels_of,
    tensor_of,
    to_pil_image,
)


def normalize(tensor: Any, mean: Any, std: Any, inplace: bool = False) -> Any:
    """`(tensor - mean) / std`, with one of each for every channel."""
    pixels = pixels_of(tensor)
    if pixels.dtype.kind != "f":
        raise TypeError(f"normalize: expected a tensor of floats, got {tensor.dtype}")
    if pixels.ndim < 3:
        raise ValueError(f"normalize: expected (..., channels, height, width), got {pixels.shape}")
    mean, std = (
        per_channel(x.tolist() if isinstance(x, PlainTensor) else x, pixels) for x in (mean, std)
    )
    if not std.all():
        raise ValueError(f"normalize: std has a zero: {std.ravel().tolist()}")
    if {len(x) for x in (mean, std) if x.ndim == 3} - {1, pixels.shape[-3]}:
        raise RuntimeError(
            f"normalize: {mean.size} means and {std.size} stds do not fit the shape {pixels.shape}"
        )
    result = tensor_of((pixels - mean) / std, tensor, tensor.dtype)
    return tensor.copy_(result) if inplace else result


def _floats(img: Any) -> Any:
    pixels = pixels_of(img)
    return pixels if pixels.dtype.kind == "f" else pixels.astype(np.float32)


def _channels(pixels: Any) -> list[Any]:
    if pixels.ndim < 3 or pixels.shape[-3] != 3:
        raise TypeError(f"expected an image of 1 or 3 channels, got the shape {pixels.shape}")
    return [pixels[..., at : at + 1, :, :] for at in range(3)]


def _grey(img: Any) -> Any:
    pixels = _floats(img)
    if get_dimensions(img)[0] == 1:
        return pixels
    red, green, blue = _channels(pixels)
    grey = 0.2989 * red + 0.587 * green + 0.114 * blue
    return grey if img.is_floating_point() else np.floor(grey)


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """In shades of grey, in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels has to be 1 or 3, got {num_output_channels}")
    if is_pil(img):
        return img.convert("L") if num_output_channels == 1 else img.convert("L").convert("RGB")
    return tensor_of(np.repeat(_grey(img), num_output_channels, -3), img, img.dtype)


def _blend(img: Any, enhancer: str, factor: float, other: Any) -> Any:
    """At 0 it gives `other(img)`, and at 1 the image."""
    if factor < 0:
        raise ValueError(f"a factor of {enhancer.lower()} has to be at least 0, got {factor}")
    if is_pil(img):
        from PIL import ImageEnhance

        return getattr(ImageEnhance, enhancer)(img).enhance(factor)
    mixed = float(factor) * _floats(img) + (1 - float(factor)) * other(img)
    return tensor_of(np.clip(mixed, 0, largest_value(img.dtype)), img, img.dtype)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """0 gives black, 1 the image, and more a brighter one."""
    return _blend(img, "Brightness", brightness_factor, lambda _: 0)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """0 gives its mean grey, 1 the image, and more a starker one."""
    return _blend(
        img, "Contrast", contrast_factor, lambda x: _grey(x).mean((-2, -1), keepdims=True)
    )


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """0 gives shades of grey, 1 the image, and more a richer one."""
    return _blend(img, "Color", saturation_factor, _grey)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """With its colours turned by this share of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor has to be from -0.5 to 0.5, got {hue_factor}")
    if get_dimensions(img)[0] == 1:
        return img
    if is_pil(img):
        turned = [(level + int(hue_factor * 255)) % 256 for level in range(256)]
        return img.convert("HSV").point([*turned, *range(256), *range(256)]).convert(img.mode)
    floats = img if img.is_floating_point() else convert_image_dtype(img)
    red, green, blue = _channels(pixels_of(floats))
    high = np.maximum(np.maximum(red, green), blue)
    chroma = high - np.minimum(np.minimum(red, green), blue)
    span = np.where(chroma == 0, 1, chroma)
    others = np.where(high == green, 2 + (blue - red) / span, 4 + (red - green) / span)
    sixths = np.where(high == red, (green - blue) / span, others) + 6 * float(hue_factor)
    places = (sixths + per_channel([5, 3, 1], high)) % 6
    result = high - chroma * np.clip(np.minimum(places, 4 - places), 0, 1)
    return convert_image_dtype(tensor_of(result, img), img.dtype)


def invert(img: Any) -> Any:
    """The negative."""
    if is_pil(img):
        from PIL import ImageOps

        return ImageOps.invert(img)
    return tensor_of(largest_value(img.dtype) - pixels_of(img), img, img.dtype)


def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """With `v` in the rectangle whose top left corner is at row `i` and column `j`."""
    pixels = pixels_of(img).copy()
    values = pixels_of(v) if isinstance(v, PlainTensor) else v
    pixels[..., i : i + h, j : j + w] = values
    return img.copy_(tensor_of(pixels, img)) if inplace else tensor_of(pixels, img)


def gaussian_blur(img: Any, kernel_size: Size, sigma: float | Sequence[float] | None = None) -> Any:
    """Blurred, with mirrored edges. Pairs are for (x, y)."""
    if is_pil(img):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    sizes = pair(kernel_size)
    sigmas = [0.15 * size + 0.35 for size in sizes] if sigma is None else pair(sigma)
    if min(sigmas) <= 0 or any(size < 1 or size % 2 == 0 for size in sizes):
        raise ValueError(
            f"gaussian_blur: needs odd sizes and sigmas above 0, got {sizes}, {sigmas}"
        )
    across, down = (
        np.exp(-0.5 * ((np.arange(size) - size // 2) / spread) ** 2)
        for size, spread in zip(sizes, sigmas, strict=True)
    )
    batch, (x, y) = as_batch(img), (size // 2 for size in sizes)
    kernel = tensor_of(np.outer(down / down.sum(), across / across.sum()), img, batch.dtype)
    planes = F.pad(batch.reshape(-1, 1, *batch.shape[-2:]), (x, x, y, y), "reflect")
    return like_image(F.conv2d(planes, kernel[None, None]), img)
