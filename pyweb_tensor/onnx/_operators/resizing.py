"""Resizing, one axis at a time. The host works out the taps, since they depend only on shapes."""

from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.pooling import resample
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._graph.operator import Table, along, converted, ints, widened

table = Table()
TIE = 1e-6  # To onnxruntime, a position this near to half way is half way.
ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5 - TIE),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5 + TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}
ALIGNMENTS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


def _sources(alignment: str, size: int, count: int, scale: float, crop: Any) -> Array:
    """Where in the input each result is.

    It is rounded as in onnxruntime, step by step in float32, since that decides between two pixels.
    """
    at = np.arange(count, dtype=np.float32)
    if alignment == "asymmetric":
        return at / scale
    if alignment == "align_corners":
        return at * (size - 1) / (count - 1) if count > 1 else at
    if alignment == "tf_crop_and_resize":
        start, end = crop
        found: Array = (
            start * (size - 1) + at * (end - start) * (size - 1) / (count - 1)
            if count > 1
            else at + (start + end) / 2 * (size - 1)
        )
        return found
    if alignment == "pytorch_half_pixel" and count == 1:
        return at
    if alignment == "half_pixel_symmetric":  # This one ends in float64.
        ratio = np.float32(scale)
        shift = size / 2 * (1 - count / (size * ratio))
        found = shift + (at.astype(np.float64) + 0.5) / ratio - 0.5
        return found.astype(np.float32)
    return (at + 0.5) / scale - (0 if alignment == "tf_half_pixel_for_nn" else 0.5)


def _taps(sources: Array, cubic: float | None, squeeze: float) -> tuple[Array, Array]:
    """The positions around each source and their weights, with the filter widened by squeezing."""
    reach = int(np.ceil((1 if cubic is None else 2) / squeeze))
    places = np.floor(sources)[:, None] + np.arange(1 - reach, reach + 1)
    d = abs(places - sources[:, None]) * squeeze
    if cubic is None:
        return places, np.maximum(1 - d, 0)
    near, far = ((cubic + 2) * d - cubic - 3) * d * d + 1, cubic * (((d - 5) * d + 8) * d - 4)
    return places, np.where(d <= 1, near, np.where(d < 2, far, 0))


@table.add(
    "Resize",
    static="roi scales sizes",
    mode=("nearest", "linear", "cubic"),
    nearest_mode=ROUNDINGS,
    coordinate_transformation_mode=ALIGNMENTS,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def resize(
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int,
) -> Any:
    alignment = coordinate_transformation_mode
    if opset < 11:
        scales, alignment = roi, "asymmetric"
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    old = np.array([x.shape[axis] for axis in axes])
    scales, counts = _scales_and_sizes(old, scales, ints(sizes), keep_aspect_ratio_policy)
    if counts == old.tolist() and alignment != "tf_crop_and_resize":
        return x  # As in onnxruntime and PyTorch, even if the scales are not quite 1.
    result = x if mode == "nearest" else widened(x) if x.dtype.kind == "f" else x.astype(pw.float32)
    outside = []
    for at, (axis, size, scale, count) in enumerate(
        zip(axes, old.tolist(), scales, counts, strict=True)
    ):
        crop = (
            roi[at :: len(axes)].astype(np.float32) if alignment == "tf_crop_and_resize" else None
        )
        sources = _sources(alignment, size, count, scale, crop)
        if crop is not None:
            outside.append(along((sources < 0) | (sources > size - 1), axis, x.ndim))
        if np.array_equal(sources, np.arange(size)):
            continue
        if mode == "nearest":
            rounding = nearest_mode if opset >= 11 else "ceil" if scale < 1 else "floor"
            places = ROUNDINGS[rounding](sources.astype(np.float64)).clip(0, size - 1)
            result = pw.take(result, places.astype(np.int32), axis=axis)
            continue
        cubic = cubic_coeff_a if mode == "cubic" else None
        places, weights = _taps(sources, cubic, min(scale, 1) if antialias else 1)
        if exclude_outside:
            weights *= (places >= 0) & (places < size)
        weights /= np.maximum(weights.sum(1, keepdims=True), 1e-30)
        taps = node(places.clip(0, size - 1).astype(np.int32)), node(Tensor(weights, result.dtype))
        result = wrap(resample(node(result), *taps, axis))
    for is_outside in outside:
        result = pw.where(is_outside, extrapolation_value, result)
    if x.dtype.kind in "iu" and result.dtype.kind == "f":
        result = pw.clip(pw.round(result), pw.iinfo(x.dtype).min, pw.iinfo(x.dtype).max)
    return converted(result, x.dtype)


def _scales_and_sizes(
    old: Array, scales: Any, sizes: list[int], policy: str
) -> tuple[list[float], list[int]]:
    given: list[Any] = sizes or ([] if scales is None else np.ravel(scales).tolist())
    if len(given) != len(old) or min(given) <= 0:
        raise ShapeError(
            f"cannot resize sides {old.tolist()} by the scales or to the sizes {given}"
        )
    if not sizes:  # In float32, 0.7 times 10 is 7.
        return given, ints(np.array(given, np.float32) * old.astype(np.float32))
    ratios = np.array(sizes) / old
    if policy == "stretch":
        return ratios.tolist(), sizes
    ratio = float(ratios.min() if policy == "not_larger" else ratios.max())
    return [ratio] * len(old), ints(np.floor(old * ratio + 0.5))


@table.add("Upsample", static="scales", since=7, mode=("nearest", "linear"))
def upsample(x: Tensor, scales: Any, *, mode: str = "nearest") -> Any:
    return resize(x, scales, mode=mode, opset=10)
