"""Grids of images."""

from functools import partial
from typing import Any

import numpy as np

from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch.utils.data._utils.collate import collate_tensor_fn
from pyweb_tensor.torchvision.transforms._pixels import pixels_of, tensor_of, to_pil_image

__all__ = ["make_grid", "save_image"]


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Any:
    """A batch or a list of images as one, with `nrow` in each row. `normalize` maps to [0, 1]."""
    if isinstance(tensor, list):
        tensor = collate_tensor_fn(tensor)
    if not 2 <= pixels_of(tensor).ndim <= 4:
        raise ValueError(f"make_grid: expected an image or a batch, got the shape {tensor.shape}")
    images = pixels_of(tensor.detach()).reshape((1, 1, *tensor.shape)[-4:])
    images = np.repeat(images, 3, 1) if images.shape[1] == 1 else images
    if normalize:
        axes = (1, 2, 3) if scale_each else None
        low, high = value_range or (
            images.min(axes, keepdims=True),
            images.max(axes, keepdims=True),
        )
        images = (np.clip(images, low, high) - low) / np.maximum(high - low, 1e-5)
    count, channels, height, width = images.shape
    if count == 1:
        return tensor_of(images[0], tensor, tensor.dtype)
    columns = min(nrow, count)
    rows, filled = -(-count // columns), partial(np.pad, constant_values=pad_value)
    cells = filled(images, [(0, rows * columns - count), (0, 0), (padding, 0), (padding, 0)])
    cells = cells.reshape(rows, columns, channels, height + padding, width + padding)
    grid = cells.transpose(2, 0, 3, 1, 4).reshape(channels, rows * (height + padding), -1)
    return tensor_of(filled(grid, [(0, 0), (0, padding), (0, padding)]), tensor, tensor.dtype)


def save_image(tensor: Any, fp: Any, format: str | None = None, **kwargs: Any) -> None:
    """Write `make_grid` of images with values from 0 to 1, through Pillow."""
    grid = make_grid(tensor, **kwargs)
    to_pil_image((grid * 255 + 0.5).clamp(0, 255).byte()).save(fp, format)


__getattr__ = partial(missing, "torchvision.utils")
