"""Boxes, as rows of (x1, y1, x2, y2)."""

from functools import partial
from typing import Any

import numpy as np

from pyweb_tensor import torch
from pyweb_tensor.torch._names import missing


def box_area(boxes: Any) -> Any:
    """The area of each."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def box_iou(boxes1: Any, boxes2: Any) -> Any:
    """The intersection over the union, for each pair."""
    a, b = boxes1[..., :, None, :], boxes2[..., None, :, :]
    sides = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0)
    shared = sides[..., 0] * sides[..., 1]
    return shared / (box_area(a) + box_area(b) - shared)


def batched_nms(boxes: Any, scores: Any, idxs: Any, iou_threshold: float) -> Any:
    """`nms` within each category. How many remain depends on the values, so it reads them."""
    order = scores.argsort(descending=True, stable=True)
    boxes, kinds = boxes[order], idxs[order]
    overlaps = ((box_iou(boxes, boxes) > iou_threshold) & (kinds[:, None] == kinds)).cpu().numpy()
    is_kept = np.ones(len(order), bool)
    for at, row in enumerate(overlaps):
        if is_kept[at]:
            is_kept[at + 1 :] &= ~row[at + 1 :]
    return order[np.flatnonzero(is_kept)]


def nms(boxes: Any, scores: Any, iou_threshold: float) -> Any:
    """The indices, by falling score, of the boxes that overlap no better one that is kept."""
    return batched_nms(boxes, scores, torch.zeros_like(scores), iou_threshold)


def masks_to_boxes(masks: Any) -> Any:
    """The box around each mask of (count, height, width). That of an empty one is zeros."""
    lows, highs = [], []
    for dim in (1, 2):
        is_set = (masks != 0).any(dim)
        places = torch.arange(is_set.shape[1], device=masks.device)
        highs.append((places * is_set).amax(1))
        lows.append(places.where(is_set, highs[-1][:, None]).amin(1))
    return torch.stack([*lows, *highs], 1).float()


__getattr__ = partial(missing, "torchvision.ops.boxes")
