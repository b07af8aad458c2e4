"""Features of a fixed size for regions of any size, as in Fast R-CNN (Girshick, 2015)."""

import math
from typing import Any

import pyweb_tensor.torch as torch


def _pooled(x: Any, dim: int, first: int, last: int, bins: int) -> Any:
    """The greatest in each bin along one dimension, or zero for a bin outside the map."""
    length, size = max(last - first + 1, 1), x.shape[dim]
    parts = []
    for at in range(bins):
        start = max(first + at * length // bins, 0)
        end = min(first - (-(at + 1) * length // bins), size)
        if start < end:
            parts.append(x.narrow(dim, start, end - start).max(dim).values)
        else:
            parts.append(torch.zeros_like(x.select(dim, 0)))
    return torch.stack(parts, dim)


def roi_pool(input: Any, boxes: Any, output_size: Any, spatial_scale: float = 1.0) -> Any:
    """Max pooling of each box: a row of `(image, x1, y1, x2, y2)`, or in a list for each image."""
    if isinstance(boxes, (list, tuple)):
        rows = [[at, *box] for at, each in enumerate(boxes) for box in each.tolist()]
    else:
        rows = boxes.tolist()
    if input.ndim != 4 or any(len(row) != 5 or not 0 <= row[0] < len(input) for row in rows):
        raise ValueError(
            "roi_pool: expected (images, channels, height, width), and for each box its image and "
            f"four coordinates; got shape {tuple(input.shape)} and {rows[:3]}"
        )
    height, width = (output_size,) * 2 if isinstance(output_size, int) else output_size
    regions = [input.new_zeros(0, input.shape[1], height, width)]
    for image, *corners in rows:
        scaled = (x * spatial_scale for x in corners)
        left, top, right, bottom = (int(x + math.copysign(0.5, x)) for x in scaled)
        columns = _pooled(input[int(image)], 2, left, right, width)
        regions.append(_pooled(columns, 1, top, bottom, height)[None])
    return torch.cat(regions)
