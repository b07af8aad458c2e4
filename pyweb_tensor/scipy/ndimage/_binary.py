"""Binary morphology: the least and the greatest of windows of bools."""

from operator import index
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.node import cast
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.scipy.ndimage._arguments import (
    Output,
    PerAxis,
    checked_axes,
    delivered,
    output_dtype,
    real_input,
)
from pyweb_tensor.scipy.ndimage._regions import generate_binary_structure, is_connectivity, touching
from pyweb_tensor.scipy.ndimage._windows import extreme, heights_of, placed


def _bools(input: Any) -> pw.Tensor:
    return wrap(cast(real_input(input), pw.bool))


def _repeated(
    grows: bool,
    x: pw.Tensor,
    structure: Any,
    iterations: int,
    mask: Any,
    border_value: Any,
    origin: PerAxis,
    axes: PerAxis,
) -> pw.Tensor:
    """Dilations or erosions where `mask` is set: so many, or with 0 until nothing changes."""
    iterations, axes = index(iterations), checked_axes(axes, x.ndim)
    structure = (
        np.asarray(generate_binary_structure(len(axes), 1) if structure is None else structure) != 0
    )
    window = placed(structure.shape, origin, axes, x.ndim, "constant", bool(border_value), grows)
    footprint = heights_of(np.flip(structure) if grows else structure)
    if mask is not None and (mask := _bools(mask)).shape != x.shape:
        raise RuntimeError(f"mask has shape {mask.shape}, and the input has {x.shape}")

    def step(y: pw.Tensor) -> pw.Tensor:
        if structure.any():
            stepped = wrap(extreme(node(y), window, footprint, grows, pw.bool))
        else:
            stepped = pw.full_like(y, not grows)
        return stepped if mask is None else pw.where(mask, stepped, y)

    if iterations > 0 or not x.size:
        for _ in range(iterations):
            x = step(x)
        return x
    links = np.pad(structure.reshape(window.shape), [(int(n == 1),) * 2 for n in window.shape] or 0)
    is_centred = all(before == after for before, after in window.widths)
    if x.ndim and is_centred and is_connectivity(links) and links.flat[links.size // 2]:
        # Whole regions of the mask change, which takes no loop.
        spreading = step(x) if grows else ~step(x)
        room = pw.ones_like(x) if mask is None else mask
        reached = spreading | touching(room, links, spreading)
        return reached if grows else ~reached
    last: pw.Tensor = pw.while_loop(
        lambda pair: (pair[0] != pair[1]).any(), lambda pair: (pair[1], step(pair[1])), (x, step(x))
    )[1]
    return last


def _result(x: pw.Tensor, output: Output) -> Any:
    """As in SciPy, a dtype as `output` has no effect."""
    is_array = isinstance(output, (pw.Tensor, np.ndarray))
    return delivered(x.astype(output_dtype(output if is_array else None, x.shape, pw.bool)), output)


def binary_erosion(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: ArrayLike | None = None,
    output: Output = None,
    border_value: int = 0,
    origin: PerAxis = 0,
    brute_force: bool = False,
    *,
    axes: PerAxis = None,
) -> Any:
    """The elements around which the whole structure lies on non-zero ones."""
    settings = structure, iterations, mask, border_value, origin, axes
    return _result(_repeated(False, _bools(input), *settings), output)


def binary_dilation(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: ArrayLike | None = None,
    output: Output = None,
    border_value: int = 0,
    origin: PerAxis = 0,
    brute_force: bool = False,
    *,
    axes: PerAxis = None,
) -> Any:
    """The elements that the structure covers when it is put on each non-zero one."""
    settings = structure, iterations, mask, border_value, origin, axes
    return _result(_repeated(True, _bools(input), *settings), output)


def binary_opening(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: Output = None,
    origin: PerAxis = 0,
    mask: ArrayLike | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: PerAxis = None,
) -> Any:
    """An erosion, and then a dilation."""
    settings = structure, iterations, mask, border_value, origin, axes
    return _result(_repeated(True, _repeated(False, _bools(input), *settings), *settings), output)


def binary_closing(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: Output = None,
    origin: PerAxis = 0,
    mask: ArrayLike | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: PerAxis = None,
) -> Any:
    """A dilation, and then an erosion."""
    settings = structure, iterations, mask, border_value, origin, axes
    return _result(_repeated(False, _repeated(True, _bools(input), *settings), *settings), output)


def binary_propagation(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    output: Output = None,
    border_value: int = 0,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """Dilations inside `mask`, until nothing changes."""
    settings = structure, 0, mask, border_value, origin, axes
    return _result(_repeated(True, _bools(input), *settings), output)


def binary_fill_holes(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    output: Output = None,
    origin: PerAxis = 0,
    *,
    axes: PerAxis = None,
) -> Any:
    """The input, and the zeros that cannot be reached from its border."""
    x = _bools(input)
    outside = _repeated(True, pw.zeros_like(x), structure, 0, ~x, True, origin, axes)
    result = _result(~outside, output)
    return None if result is output else result
