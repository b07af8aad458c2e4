"""The kinds of work that are timed, each with its float64 reference."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
Floats = NDArray[np.float32]

FLOAT_BYTES = 4
HEADS, HEAD_WIDTH = 8, 64
TINY_OPS = 2000


@dataclass(frozen=True)
class Work:
    """One computation on inputs of fixed shapes.

    Attributes:
        op: The name under which the workers know it.
        run: `run(library, *tensors)` does it with pyweb_tensor, torch or NumPy.
        expected: `expected(index, *inputs)` is one output element, computed in float64. Without
            it, the reference is `run` on NumPy, in float64 if the inputs are floats.
        flops: Set where arithmetic is the limit, so that the rate is given in TFLOP/s.
        dtype: That of the inputs and the output. Complex shapes end with an axis for the two parts.
            "token" is for int32 inputs that `adjust` has made whole numbers.
        adjust: Changes the random inputs in place, where not just any will do.
        tolerance: The largest error, over the reference's root mean square.
        is_random: The output is checked against the standard normal distribution.
        options: What the JavaScript workers have to know besides the shapes.
        transfer: "upload" or "readback", if a launch includes that copy.
        accumulates: A launch changes its inputs, so the check is of one on fresh inputs.
        reference: Gives the right samples, for work that makes its own inputs.
        agree: Compares samples with the reference, where they are not a list of numbers.
    """

    op: str
    inputs: tuple[Shape, ...]
    output: Shape
    run: Callable[..., Any]
    expected: Callable[..., float] | None = None
    flops: int | None = None
    dtype: str = "float32"
    adjust: Callable[..., None] | None = None
    tolerance: float = 1e-3
    is_random: bool = False
    options: dict[str, int] = field(default_factory=dict)
    transfer: str | None = None
    accumulates: bool = False
    reference: Callable[[], list[Any]] | None = None
    agree: Callable[[Any, Any], bool] | None = None

    @property
    def is_complex(self) -> bool:
        return self.dtype == "complex64"

    @property
    def traffic(self) -> int:
        """The fewest bytes that must move: each input read once, the output written once."""
        size = (
            FLOAT_BYTES if self.dtype in ("complex64", "token") else np.dtype(self.dtype).itemsize
        )
        return size * sum(math.prod(shape) for shape in (*self.inputs, self.output))


def _dot(a: Floats, b: Floats) -> float:
    return float(np.sum(a.astype(np.float64) * b))


def matmul(
    m: int,
    k: int,
    n: int,
    *,
    batch: Shape = (),
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Work:
    """(m, k) by (k, n). A transposed operand is stored the other way round and viewed."""

    def views(a: Any, b: Any) -> tuple[Any, Any]:
        return a.mT if transpose_a else a, b.mT if transpose_b else b

    def expected(index: Shape, a: Floats, b: Floats) -> float:
        a, b = views(a, b)
        matrix, (row, column) = index[:-2], index[-2:]
        return _dot(a[matrix][row], b[matrix][:, column])

    def run(_library: Any, a: Any, b: Any) -> Any:
        a, b = views(a, b)
        return a @ b

    shape_a = (k, m) if transpose_a else (m, k)
    shape_b = (n, k) if transpose_b else (k, n)
    return Work(
        "matmul",
        inputs=(batch + shape_a, batch + shape_b),
        output=(*batch, m, n),
        expected=expected,
        run=run,
        flops=2 * math.prod(batch) * m * k * n,
        options={"transposeA": transpose_a, "transposeB": transpose_b},
    )


def in_half(work: Work) -> Work:
    """The tolerance lets a peer add up in float16."""
    return replace(work, dtype="float16", tolerance=0.1)


def matrix_vector(n: int) -> Work:
    return Work(
        "matmul",
        inputs=((n, n), (n,)),
        output=(n,),
        expected=lambda index, a, v: _dot(a[index[0]], v),
        run=lambda _library, a, v: a @ v,
    )


def vector_matrix(n: int) -> Work:
    return Work(
        "matmul",
        inputs=((n,), (n, n)),
        output=(n,),
        expected=lambda index, v, a: _dot(v, a[:, index[0]]),
        run=lambda _library, v, a: v @ a,
    )


def chain(n: int) -> Work:
    """Five elementwise ops: tanh(relu(a * b + a) * 0.5)."""

    def expected(index: Shape, a: Floats, b: Floats) -> float:
        x, y = float(a[index]), float(b[index])
        return math.tanh(max(x * y + x, 0.0) * 0.5)

    return Work(
        "chain",
        inputs=((n,), (n,)),
        output=(n,),
        expected=expected,
        run=lambda _library, a, b: ((a * b + a).relu() * 0.5).tanh(),
    )


def plain_chain(n: int) -> Work:
    """The chain in NumPy's functions."""
    return replace(chain(n), run=lambda xp, a, b: xp.tanh(xp.maximum(a * b + a, 0) * 0.5))


def tiny_ops() -> Work:
    """`TINY_OPS` eager ops on 8 elements, and one read."""

    def run(_library: Any, x: Any) -> Any:
        y = x
        for _ in range(TINY_OPS // 2):
            y = y * 0.5 + x
        return y

    return Work("tiny_ops", inputs=((8,),), output=(8,), run=run, transfer="readback")


def transferred(n: int, transfer: str) -> Work:
    """An array from or to the host, with one op, since libraries put off and cache bare copies."""
    return Work(
        "negate",
        inputs=((n,),),
        output=(n,),
        expected=lambda index, a: -float(a[index]),
        run=lambda _library, a: -a,
        transfer=transfer,
    )


def layer_norm(rows: int, width: int) -> Work:
    def expected(index: Shape, x: Floats, scale: Floats, shift: Floats) -> float:
        row, column = x[index[0]].astype(np.float64), index[1]
        standard = (row[column] - row.mean()) / math.sqrt(row.var() + 1e-5)
        return float(standard * scale[column] + shift[column])

    return Work(
        "layer_norm",
        inputs=((rows, width), (width,), (width,)),
        output=(rows, width),
        expected=expected,
        run=lambda library, x, *affine: library.nn.functional.layer_norm(x, (width,), *affine),
    )


def attention(batch: int, tokens: int) -> Work:
    """The heads lie side by side in each token's row, as a model's projections leave them."""
    shape = (batch, tokens, HEADS, HEAD_WIDTH)

    def expected(index: Shape, query: Floats, key: Floats, value: Floats) -> float:
        item, token, head, column = index
        scores = key[item, :, head].astype(np.float64) @ query[item, token, head]
        weights = np.exp(scores / math.sqrt(HEAD_WIDTH))
        return float(weights @ value[item, :, head, column] / weights.sum())

    def run(library: Any, *operands: Any) -> Any:
        heads = (operand.swapaxes(1, 2) for operand in operands)
        return library.nn.functional.scaled_dot_product_attention(*heads).swapaxes(1, 2)

    return Work(
        "attention",
        inputs=(shape,) * 3,
        output=shape,
        expected=expected,
        run=run,
        flops=4 * math.prod(shape) * tokens,
    )


def softmax(n: int) -> Work:
    def expected(index: Shape, a: Floats) -> float:
        weights = np.exp(a[index[0]].astype(np.float64))
        return float(weights[index[1]] / weights.sum())

    return Work(
        "softmax",
        inputs=((n, n),),
        output=(n, n),
        expected=expected,
        run=lambda _library, a: a.softmax(-1),
    )


def sum_all(n: int) -> Work:
    return Work(
        "sum",
        inputs=((n,),),
        output=(),
        expected=lambda _index, a: float(a.sum(dtype=np.float64)),
        run=lambda _library, a: a.sum(),
    )


def sum_axis(n: int, axis: int) -> Work:
    def expected(index: Shape, a: Floats) -> float:
        return float(np.moveaxis(a, axis, -1)[index].sum(dtype=np.float64))

    return Work(
        "sum_axis",
        inputs=((n, n),),
        output=(n,),
        expected=expected,
        run=lambda _library, a: a.sum(axis),
        options={"axis": axis},
    )


def transpose(n: int) -> Work:
    """A transpose that has to be copied, since no strides describe it once it is flattened."""
    return Work(
        "transpose",
        inputs=((n, n),),
        output=(n * n,),
        expected=lambda index, a: float(a.T.flat[index[0]]),
        run=lambda _library, a: a.T.reshape(-1),
    )


def conv(batch: int, channels: int, side: int, *, window: int, groups: int = 1) -> Work:
    """An NCHW convolution, padded so that the output has the input's shape."""
    image = (batch, channels, side, side)
    per_group, padding = channels // groups, window // 2

    def expected(index: Shape, x: Floats, w: Floats) -> float:
        item, channel, row, column = index
        first = channel // per_group * per_group
        border = (padding, padding)
        planes = np.pad(x[item, first : first + per_group], ((0, 0), border, border))
        return _dot(planes[:, row : row + window, column : column + window], w[channel])

    return Work(
        "conv" if groups == 1 else "depthwise",
        inputs=(image, (channels, per_group, window, window)),
        output=image,
        expected=expected,
        run=lambda library, x, w: library.conv2d(x, w, padding=padding, groups=groups),
        flops=2 * math.prod(image) * per_group * window**2 if groups == 1 else None,
    )


def repeat(n: int, times: int) -> Work:
    """The input, `times` over: what the copy-bandwidth kernel moves between two buffers."""
    return Work(
        "repeat",
        inputs=((n,),),
        output=(times, n),
        expected=lambda index, a: float(a[index[1]]),
        run=lambda library, a: library.stack([a] * times),
    )
