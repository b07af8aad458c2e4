"""One call's arguments: checking them, seeing memory as vectors and matrices, and storing results.

BLAS is column-major, so a matrix is handled as the row-major tensor of its transpose.
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from inspect import signature
from math import prod
from operator import index
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.symbolic import is_symbolic
from pyweb_tensor._src.graph.view import View, compose
from pyweb_tensor._src.tensor.handle import layout_of, node_of, write
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor.linalg._operands import hermitian_from

P = ParamSpec("P")
R = TypeVar("R")


class Call:
    """Nothing is written before `store` or `launch`, so every check comes first."""

    def __init__(self, name: str, dtype: DType) -> None:
        self.name, self.dtype = name, dtype
        self._on_host: bool | None = None
        self._arrays: dict[int, Any] = {}  # The NumPy view behind each uploaded tensor.

    def option(self, label: str, value: Any, letters: str) -> str:
        if not isinstance(value, str) or not value or value[0].upper() not in letters:
            raise ValueError(f"{self.name}: {label} is {value!r}; use one of {', '.join(letters)}")
        return value[0].upper()

    def is_transposed(self, label: str, value: Any) -> bool:
        return self.option(label, value, "NTC") != "N"

    def check_sizes(self, **sizes: int) -> None:
        for label, size in sizes.items():
            if index(size) < 0:
                raise ValueError(f"{self.name}: {label} is {size}; it cannot be negative")

    def scalar(self, label: str, value: Any) -> Any:
        """A float, or a 0-d tensor, which stays on its device."""
        if not isinstance(value, Tensor):
            return value if is_symbolic(value) else float(value)
        value = as_tensor(value)
        if value.size != 1:
            raise ShapeError(f"{self.name}: {label} has shape {value.shape}; pass one number")
        return value.reshape(()).astype(self.dtype)

    def vector(
        self, label: str, data: Any, n: int, inc: int, *, may_repeat: bool = False
    ) -> Tensor:
        """With a negative increment, it runs backwards from the far end."""
        n, inc = max(index(n), 0), index(inc)
        if inc == 0 and not may_repeat:
            raise ValueError(f"{self.name}: inc{label} is 0; use a positive or negative increment")
        view = View((n,), (inc,), (1 - n) * inc if inc < 0 and n else 0)
        return self._seen(label, data, view, (self.dtype,))

    def matrix(
        self,
        label: str,
        data: Any,
        rows: int,
        columns: int,
        ld: int,
        batch: tuple[int, int] | None = None,
        also: tuple[DType, ...] = (),
    ) -> Tensor:
        """Its transpose. `batch` is a count and a stride, and `also` has more dtypes to accept."""
        rows, columns, ld = index(rows), index(columns), index(ld)
        if ld < max(rows, 1):
            raise ValueError(
                f"{self.name}: ld{label} is {ld}, and a column of {label} has {rows} elements; "
                f"use {max(rows, 1)} or more"
            )
        view = View((columns, rows), (ld, 1))
        if batch:
            view = View((batch[0], columns, rows), (batch[1], ld, 1))
        return self._seen(label, data, view, (self.dtype, *also))

    def store(self, target: Tensor, value: Tensor) -> None:
        if self._on_host:
            self._copy_back([target], value[None])
        else:
            write(target, layout_of(target), node_of(value))

    def launch(self, kernel: Callable[..., None], x: Tensor, y: Tensor, *scalars: Any) -> None:
        """Run a kernel that changes both vectors."""
        kernel(x, y, *scalars, grid=x.size)
        if self._on_host:
            self._copy_back([x, y], pw.stack([x, y]))

    def result(self, value: Tensor) -> Any:
        return value.numpy()[()] if self._on_host else value

    def _copy_back(self, targets: list[Tensor], values: Tensor) -> None:
        arrays = [self._arrays[id(target)] for target in targets]
        if not all(array.flags.writeable for array in arrays):
            raise ValueError(f"{self.name}: an array to be written is read-only; pass a .copy()")
        for array, value in zip(arrays, values.numpy(), strict=True):
            array[...] = value

    def _seen(self, label: str, data: Any, view: View, dtypes: tuple[DType, ...]) -> Tensor:
        self._check_kind(label, data, dtypes)
        data = data if self._on_host else as_tensor(data)
        view, needed = _reach(view)
        if needed > data.size:
            raise ShapeError(
                f"{self.name}: {label} has {data.size} elements, and takes {needed} as "
                f"{_described(label, view)}"
            )
        if isinstance(data, Tensor):
            return data._viewed(_within(self.name, label, layout_of(data), view))
        step = _step(self.name, label, View(data.shape, data.strides), data.itemsize)
        start = data.ravel("K")[view.offset :] if data.ndim != 1 else data[view.offset :]
        array = as_strided(start, view.shape, [step * stride for stride in view.strides])
        tensor = pw.tensor(array)
        self._arrays[id(tensor)] = array
        return tensor

    def _check_kind(self, label: str, data: Any, dtypes: tuple[DType, ...]) -> None:
        on_host = type(data) in (np.ndarray, np.memmap)
        if not on_host and not isinstance(data, Tensor):
            raise TypeError(
                f"{self.name}: {label} is a {type(data).__name__}; pass a tensor or a NumPy array"
            )
        if self._on_host is (not on_host):
            kinds = ("a NumPy array", "tensors") if on_host else ("a tensor", "NumPy arrays")
            raise TypeError(
                f"{self.name}: {label} is {kinds[0]}, and the arguments before it are {kinds[1]}; "
                "pass all of one kind"
            )
        self._on_host = on_host
        if data.dtype not in dtypes:
            wanted = " or ".join(dtype.name for dtype in dtypes)
            raise DTypeError(f"{self.name}: {label} is {data.dtype}; it has to be {wanted}")


@lru_cache(maxsize=256)
def _reach(view: View) -> tuple[View, int]:
    """The view, made harmless if it is empty, and how many elements its memory needs."""
    if 0 in view.shape:
        return View(view.shape, (0,) * len(view.shape)), 0
    return view, view.span()[1] + 1


def _described(label: str, view: View) -> str:
    if len(view.shape) == 1:
        return f"n={view.shape[0]} with inc{label}={view.strides[0]}"
    *count, columns, rows = view.shape
    matrix = f"{rows} x {columns} with ld{label}={view.strides[-2]}"
    return f"{count[0]} of {matrix} and stride{label}={view.strides[0]}" if count else matrix


@lru_cache(maxsize=256)
def _within(name: str, label: str, layout: View, view: View) -> View:
    """A view of a tensor's memory, as one of its owner."""
    memory = View((prod(layout.shape),), (_step(name, label, layout, 1),), layout.offset)
    composed = compose(view, memory)
    assert composed  # Any view of a single run has strides.
    return composed


def _step(name: str, label: str, layout: View, unit: int) -> int:
    """From one element of the memory to the next. More axes count in the order of storage."""
    if len(layout.shape) == 1:
        return layout.strides[0]
    turned = View(layout.shape[::-1], layout.strides[::-1])
    if 0 in layout.shape or any(
        [stride for _, stride in order.merged()] in ([], [unit]) for order in (layout, turned)
    ):
        return unit
    raise ShapeError(
        f"{name}: {label} of shape {layout.shape} is not contiguous; pass the whole array from "
        "its first element on, with its leading dimension, or a .copy()"
    )


def in_precision(prefix: str, routine: Callable[Concatenate[Call, P], R]) -> Callable[P, R]:
    """The routine in single precision for the prefix "s", or in double for "d"."""
    base = routine.__name__
    name = f"i{prefix}amax" if base == "iamax" else prefix + base
    dtype = pw.float32 if prefix == "s" else pw.float64

    @wraps(routine)
    def typed(*args: P.args, **kwargs: P.kwargs) -> R:
        return routine(Call(name, dtype), *args, **kwargs)

    whole = signature(routine)
    public = whole.replace(parameters=[*whole.parameters.values()][1:])
    vars(typed)["__signature__"] = public
    typed.__name__ = typed.__qualname__ = name
    return typed


# Scaled sums. As in the reference, a term whose factor is zero is not read.


def is_zero(scalar: Any) -> bool:
    """Whether it is known here to be zero."""
    return not isinstance(scalar, Tensor) and scalar == 0


def scaled(factor: Any, x: Tensor) -> Tensor:
    """A factor of zero gives zero, whatever is in `x`."""
    if isinstance(factor, Tensor):
        return pw.where(factor == 0, 0, factor * x)
    return pw.zeros_like(x) if factor == 0 else x if factor == 1 else x * factor


def combined(alpha: Any, x: Tensor, beta: Any, y: Tensor) -> Tensor:
    """`alpha * x + beta * y`, which does not read a term whose factor is zero."""
    if is_zero(alpha) or is_zero(beta):
        return scaled(beta, y) if is_zero(alpha) else scaled(alpha, x)
    return scaled(alpha, x) + scaled(beta, y)


# Symmetric and triangular matrices, of which only one triangle is stored.

# Larger systems are halved, so that products do most of the work.
BLOCK = 256


def stored_part(call: Call, uplo: str, n: int) -> Tensor:
    """Which elements of an n x n matrix's transpose `uplo` names."""
    steps = pw.arange(n)
    is_upper = call.option("uplo", uplo, "UL") == "U"
    return steps[:, None] >= steps if is_upper else steps[:, None] <= steps


def symmetric(call: Call, uplo: str, a: Any, n: int, lda: int) -> Tensor:
    stored = call.matrix("a", a, n, n, lda).T
    return hermitian_from(call.name, stored, call.option("uplo", uplo, "UL"))


def triangular(
    call: Call, uplo: str, trans: str, diag: str, a: Any, n: int, lda: int
) -> tuple[Tensor, bool]:
    """`op(A)` itself, and whether it is upper triangular."""
    a = pw.where(stored_part(call, uplo, n), call.matrix("a", a, n, n, lda), 0)
    if call.option("diag", diag, "UN") == "U":
        a = pw.where(pw.eye(n, dtype=pw.bool), 1, a)
    is_transposed = call.is_transposed("trans", trans)
    return a if is_transposed else a.T, (call.option("uplo", uplo, "UL") == "U") != is_transposed


def solved(a: Tensor, is_upper: bool, b: Tensor) -> Tensor:
    """The `x` of `a @ x = b`. Elimination finds nothing to do in an upper triangle."""
    if not is_upper:
        return solved(a[::-1, ::-1], True, b[::-1])[::-1]
    if len(a) <= BLOCK:
        return pw.linalg.solve(a, b)
    half = len(a) // 2
    last = solved(a[half:, half:], True, b[half:])
    return pw.concat([solved(a[:half, :half], True, b[:half] - a[:half, half:] @ last), last])
