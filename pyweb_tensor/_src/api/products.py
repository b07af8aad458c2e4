"""Products of vectors, matrices and tensors, and the building blocks of neural networks."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from operator import index
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from pyweb_tensor._src.api.manipulation import diagonal, moveaxis
from pyweb_tensor._src.graph.dtypes import optional_dtype, working
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import einsum as contraction, products, reductions
from pyweb_tensor._src.graph.functions.convolution import convolve
from pyweb_tensor._src.graph.functions.einsum import Labels
from pyweb_tensor._src.graph.functions.elementwise import real_floating
from pyweb_tensor._src.graph.functions.views import flattened, reshape, stack, with_rank
from pyweb_tensor._src.graph.node import (
    Node,
    binary,
    cast,
    common_dtype,
    conjugate,
    constant,
    nominal_dtype,
)
from pyweb_tensor._src.graph.primitives.elementwise import MULTIPLY
from pyweb_tensor._src.graph.shapes import as_axes, as_axis
from pyweb_tensor._src.graph.view import View
from pyweb_tensor._src.tensor.handle import layout_of, node, node_of
from pyweb_tensor._src.tensor.pairing import taken_as, together
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor, deliver, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, Axes, DTypeLike

# Products of vectors, matrices and tensors.


def matmul(x1: ArrayLike, x2: ArrayLike, /, out: Tensor | None = None) -> Tensor:
    """`x1 @ x2`: matrices in the last two axes, broadcast over the others, or vectors."""
    return deliver("matmul", products.matmul(*together((x1, x2))), out)


def dot(a: ArrayLike, b: ArrayLike, out: Tensor | None = None) -> Tensor:
    """Sums of products over the last axis of `a` and the second to last, or only, axis of `b`."""
    x, y = together((a, b))
    if not x.shape or not y.shape:
        return deliver("dot", binary(MULTIPLY, x, y), out)
    return deliver("dot", _paired("dot", x, y, -1, max(len(y.shape) - 2, 0)), out)


def inner(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Sums of products over the last axes, for every pair of rows."""
    x, y = together((a, b))
    return wrap(_paired("inner", x, y, -1, -1) if x.shape and y.shape else binary(MULTIPLY, x, y))


def vdot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The dot product of the flattened tensors, with the first conjugated."""
    x, y = map(flattened, together((a, b)))
    return wrap(_paired("vdot", conjugate(x), y, 0, 0))


def outer(a: ArrayLike, b: ArrayLike, out: Tensor | None = None) -> Tensor:
    """The matrix of every product of an element of `a` and an element of `b`."""
    x, y = together((a, b))
    return deliver("outer", binary(MULTIPLY, reshape(x, (x.size, 1)), flattened(y)), out)


def tensordot(a: ArrayLike, b: ArrayLike, /, axes: Any = 2) -> Tensor:
    """Sums of products over pairs of axes.

    `axes` is two sequences of axes, or a count of the last axes of `a` and the first of `b`.
    """
    x, y = together((a, b))
    if isinstance(axes, Iterable) and getattr(axes, "shape", None) != ():
        first, second = axes
    elif index(axes) < 0:
        raise ShapeError(f"tensordot: axes={axes} is not a count of axes")
    else:
        first, second = range(-axes, 0), range(axes)
    return wrap(_paired("tensordot", x, y, first, second))


def _paired(name: str, x: Node, y: Node, x_axes: Any, y_axes: Any) -> Node:
    first, second = as_axes(name, x_axes, x.shape), as_axes(name, y_axes, y.shape)
    if [x.shape[axis] for axis in first] != [y.shape[axis] for axis in second]:
        raise ShapeError(
            f"{name}: shapes {x.shape} and {y.shape} do not match: "
            f"axes {first} of the first are paired with axes {second} of the second"
        )
    partners = dict(zip(second, first, strict=True))
    left = tuple(range(len(x.shape)))
    right = tuple(partners.get(axis, len(left) + axis) for axis in range(len(y.shape)))
    output = tuple(label for label in left + right if label not in first)
    return contraction.einsum(name, (x, y), (left, right), output)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, out: Tensor | None = None, *, axis: int = -1) -> Tensor:
    """Dot products along an axis, with the first conjugated, broadcast over the other axes."""
    x, y = together((x1, x2))
    if x.shape[as_axis("vecdot", axis, x.shape)] != y.shape[as_axis("vecdot", axis, y.shape)]:
        raise ShapeError(f"vecdot: shapes {x.shape} and {y.shape} differ along axis {axis}")

    def labels(rank: int) -> tuple[int, ...]:
        others = range(1 - rank, 0)
        return (*others[: axis % rank], 0, *others[axis % rank :])

    ranks = len(x.shape), len(y.shape)
    output = tuple(range(1 - max(ranks), 0))
    result = contraction.einsum("vecdot", (conjugate(x), y), tuple(map(labels, ranks)), output)
    return deliver("vecdot", result, out)


def matvec(x1: ArrayLike, x2: ArrayLike, /, out: Tensor | None = None) -> Tensor:
    """Matrices in the last two axes times vectors in the last one, broadcast over the others."""
    matrix, vector = together((x1, x2))
    return deliver("matvec", _apply_matrices("matvec", matrix, vector), out)


def vecmat(x1: ArrayLike, x2: ArrayLike, /, out: Tensor | None = None) -> Tensor:
    """Conjugated vectors times matrices, broadcast over the other axes."""
    vector, matrix = together((x1, x2))
    result = _apply_matrices("vecmat", node_of(wrap(matrix).mT), conjugate(vector))
    return deliver("vecmat", result, out)


def _apply_matrices(name: str, matrix: Node, vector: Node) -> Node:
    if len(matrix.shape) < 2 or matrix.shape[-1:] != vector.shape[-1:]:
        raise ShapeError(f"{name}: matrices {matrix.shape} do not fit vectors {vector.shape}")
    columns = products.matmul(matrix, reshape(vector, (*vector.shape, 1)))
    return reshape(columns, columns.shape[:-1])


def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The Kronecker product: a block `a[i, j] * b` for each element of `a`."""
    x, y = together((a, b))
    x, y = with_rank(x, len(y.shape)), with_rank(y, len(x.shape))
    blocks = reshape(x, tuple(n for size in x.shape for n in (size, 1)))
    within = reshape(y, tuple(n for size in y.shape for n in (1, size)))
    shape = tuple(m * n for m, n in zip(x.shape, y.shape, strict=True))
    return wrap(reshape(binary(MULTIPLY, blocks, within), shape))


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """Cross products of vectors of 3 elements. A vector of 2 lies in the plane of the first two.

    `axisa`, `axisb` and `axisc` say where the vectors are in `a`, `b` and the result, and `axis`
    sets all three.
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = together((a, b))
    dtype = common_dtype(x, y)
    u, v = _components(cast(x, working(dtype)), axisa), _components(cast(y, working(dtype)), axisb)
    if len(u) == len(v) == 2:
        return wrap(cast(node(u[0] * v[1] - u[1] * v[0]), dtype))
    zero = wrap(constant(0, working(dtype)))
    u, v = [*u, zero], [*v, zero]
    parts = [cast(node(u[i] * v[j] - u[j] * v[i]), dtype) for i, j in ((1, 2), (2, 0), (0, 1))]
    return wrap(stack(parts, axisc))


def _components(x: Node, axis: int) -> list[Tensor]:
    if x.shape[as_axis("cross", axis, x.shape)] not in (2, 3):
        raise ShapeError(f"cross: axis {axis} of shape {x.shape} has to have 2 or 3 elements")
    return list(moveaxis(wrap(x), axis, 0))


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sum along the diagonal `offset` places above the main one."""
    values = node_of(diagonal(wrap(taken_as(a, dtype)), offset, axis1, axis2))
    return deliver("trace", reductions.sum_(values, -1, False, optional_dtype(dtype)), out)


# Einstein's summation convention.

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_LETTERS = ascii_uppercase + ascii_lowercase


def einsum(
    *operands: Any, out: Tensor | None = None, dtype: DTypeLike | None = None, optimize: Any = False
) -> Tensor:
    """Sums of products over labelled axes, such as `einsum("bij,bjk->bik", a, b)`.

    Operands are multiplied in pairs, each time the pair with the smallest result, so every value of
    `optimize` gives the same. One operand with nothing to sum gives a view. Labels may also be
    lists of ints, each after its operand, with those of the output last.
    """
    if not operands:
        raise ValueError("einsum: needs subscripts and at least one operand")
    subscripts, *arrays = operands if isinstance(operands[0], str) else _from_lists(operands)
    target = optional_dtype(dtype)
    nodes = together(arrays, target)
    inputs, output = _parse(subscripts, tuple([len(x.shape) for x in nodes]))
    if len(nodes) == 1 and out is None and target is None and set(output) == set(inputs[0]):
        x = as_tensor(arrays[0])
        sizes = contraction.label_sizes("einsum", (x.shape,), inputs)
        strides = contraction.label_strides(layout_of(x), inputs[0])
        steps = tuple(strides.get(label, 0) for label in output)
        return x._viewed(View(tuple(sizes[label] for label in output), steps, layout_of(x).offset))
    if target:
        for value in nodes:
            if not np.can_cast(value.dtype.dtype, target.dtype, "same_kind"):
                raise DTypeError(f"einsum: cannot take {value.dtype} as {target}; use .astype()")
        nodes = [cast(value, target) for value in nodes]
    return deliver("einsum", contraction.einsum("einsum", nodes, inputs, output), out)


def _from_lists(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    def spell(label: Any) -> str:
        if label is not ... and not 0 <= index(label) < len(_LETTERS):
            raise ValueError(f"einsum: label {label} is not in range({len(_LETTERS)})")
        return "..." if label is ... else _LETTERS[label]

    subscripts = ",".join("".join(map(spell, labels)) for labels in arguments[1::2])
    if len(arguments) % 2:
        subscripts += "->" + "".join(map(spell, arguments[-1]))
    return subscripts, *arguments[:-1:2]


@lru_cache(maxsize=256)
def _parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of each operand and of the output. Those under `...` count back from -1."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"einsum: {subscripts!r} is for {len(terms)} operands, got {len(ranks)}")
    spare = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]

    def labels(term: str, unnamed: int) -> Labels:
        match = _TERM.fullmatch(term)
        if not match:
            raise ValueError(f"einsum: {term!r} in {subscripts!r} is not letters and one '...'")
        if unnamed < 0 or (unnamed and not match[2]):
            raise ShapeError(
                f"einsum: {term!r} in {subscripts!r} does not fit operands with {ranks} axes; "
                "give each axis a letter, or use '...'"
            )
        return (*match[1], *range(-unnamed, 0), *match[3])

    inputs = tuple(map(labels, terms, spare))
    counts = Counter(filter(str.isalpha, left))
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    output = labels(right, max(spare))
    if len(set(output)) < len(output) or not set(right) <= {*counts, "."}:
        raise ValueError(f"einsum: the output of {subscripts!r} has a repeated or unknown label")
    return inputs, output


# The building blocks of neural networks.


def softmax(x: ArrayLike, /, axis: Axes = -1) -> Tensor:
    """Exponentials that sum to 1 along an axis, computed without overflow."""
    return as_tensor(x).softmax(axis)


def log_softmax(x: ArrayLike, /, axis: Axes = -1) -> Tensor:
    """`log(softmax(x))`, computed without overflow or underflow."""
    values = node(x)
    axes = as_axes("log_softmax", axis, values.shape) if values.shape else ()
    floats = cast(values, real_floating("log_softmax", nominal_dtype(values)))
    return wrap(reductions.log_softmax(floats, axes))


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: int | tuple[int, int] = 1,
    padding: int | tuple[int, int] | str = 0,
    dilation: int | tuple[int, int] = 1,
    groups: int = 1,
) -> Tensor:
    """A 2-D convolution as PyTorch defines it, so the window is not flipped.

    Args:
        x: `(batch, channels, height, width)`, with or without the batch.
        weight: `(out_channels, channels / groups, window_height, window_width)`.
        bias: `(out_channels,)`, added to the result.
        stride: How far the window moves at each step.
        padding: Zeros added at each edge, or `"valid"` for none, or `"same"` to keep the size.
        dilation: The spacing of the window's elements.
        groups: How many independent sets the channels form.
    """
    offsets = None if bias is None else node(bias)
    return wrap(convolve(2, node(x), node(weight), offsets, stride, padding, dilation, groups))
