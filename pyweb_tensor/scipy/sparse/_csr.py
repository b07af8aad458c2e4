"""`csr_array`. Its values are a tensor; where they stand is fixed, and known on the host."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property, partial, partialmethod
from operator import add, imul, index, itruediv, mul, sub, truediv
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.reductions import accumulator
from pyweb_tensor._src.graph.functions.views import copy as copy_of
from pyweb_tensor._src.graph.node import Node, cast, constant
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.tensor.handle import node, node_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.scipy._names import in_scipy, run_in_scipy, with_scipys_dtypes
from pyweb_tensor.scipy.sparse._runs import Runs

_IN_PLACE = {
    "__setitem__",
    "eliminate_zeros",
    "prune",
    "resize",
    "setdiag",
    "sort_indices",
    "sum_duplicates",
}


def issparse(x: Any) -> bool:
    """Whether it is a sparse array, of ours or of SciPy's."""
    scipys = sys.modules.get("scipy.sparse")
    return isinstance(x, csr_array) or (scipys is not None and scipys.issparse(x))


class _Pattern:
    """Where a matrix's values stand. Matrices with other values share it."""

    def __init__(self, indices: Array, indptr: Array, shape: tuple[int, int], device: Any) -> None:
        self.indices, self.indptr = indices.astype(np.int32), indptr.astype(np.int32)
        self.indices.flags.writeable = self.indptr.flags.writeable = False
        self.shape, self.device = shape, device
        self.columns = to_node(self.indices, dtypes.int32, device)
        self.runs = Runs(self.indptr, device) if len(indices) else None

    @property
    def rows(self) -> Array:
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.indptr))

    @cached_property
    def transposed(self) -> tuple[_Pattern, Node]:
        """The transpose's pattern, and where each of its values stands in this one."""
        order, (height, width) = np.argsort(self.indices, kind="stable"), self.shape
        pattern = _Pattern(
            self.rows[order], _bounds(self.indices, width), (width, height), self.device
        )
        return pattern, to_node(order, dtypes.int32, self.device)


def _bounds(rows: Array, count: int) -> Array:
    return np.append(0, np.cumsum(np.bincount(rows.astype(np.intp), minlength=count)))


def _integers(what: str, given: Any) -> Array:
    found = given.numpy() if isinstance(given, Tensor) else np.asarray(given)
    if found.ndim != 1 or (found != (whole := found.astype(np.int64))).any():
        raise ValueError(f"csr_array: {what} should be 1-D and whole, got shape {found.shape}")
    return whole


def _shape(shape: Any, *least: tuple[str, Array]) -> tuple[int, int]:
    """As given, or else just large enough for these indices."""
    if shape is None:
        if not all(len(at) for _, at in least):
            raise ValueError("cannot infer the dimensions of a csr_array of nothing; pass shape")
        shape = [at.max() + 1 for _, at in least]
    if len(shape) != 2 or not 0 <= min(shape) <= max(shape) < 2**31:
        raise ValueError(f"csr_array: shape {shape} has to be two sizes from 0 up to 2**31")
    for (what, at), size in zip(least[::-1], shape[::-1], strict=False):
        if len(at) and not 0 <= at.min() <= at.max() < size:
            raise ValueError(f"csr_array: {what} from {at.min()} to {at.max()} exceed {shape}")
    return index(shape[0]), index(shape[1])


def _from_rows(data: Tensor, indices: Any, indptr: Any, shape: Any) -> tuple[_Pattern, Tensor]:
    columns, bounds = _integers("indices", indices), _integers("indptr", indptr)
    if shape is None:
        shape = len(bounds) - 1, _shape(None, ("columns", columns), ("columns", columns))[1]
    is_rising = len(bounds) and bounds[0] == 0 and (np.diff(bounds) >= 0).all()
    if not is_rising or len(bounds) != shape[0] + 1 or bounds[-1] > len(columns):
        raise ValueError(
            f"csr_array: indptr has to rise from 0 to at most {len(columns)}, in {shape[0]} steps"
        )
    if data.shape != columns.shape:
        raise ValueError(f"csr_array: data of {data.shape} and indices of {columns.shape} differ")
    columns = columns[: bounds[-1]]
    shape = _shape(shape, ("columns", columns))
    return _Pattern(columns, bounds, shape, node_of(data).device), data[: len(columns)].copy()


def _from_coordinates(data: Tensor, coordinates: Any, shape: Any) -> tuple[_Pattern, Tensor]:
    """Values at one place are added up."""
    rows, columns = (_integers("coordinates", at) for at in coordinates)
    if not data.shape == rows.shape == columns.shape:
        raise ValueError(
            f"csr_array: data, rows and columns of {data.shape}, {rows.shape} and {columns.shape} "
            "must be 1-D and of the same length"
        )
    shape, device = _shape(shape, ("rows", rows), ("columns", columns)), node_of(data).device
    places = rows * shape[1] + columns
    order = np.argsort(places, kind="stable")
    firsts = np.flatnonzero(np.diff(places[order], prepend=-1))
    data, kept = data[order], order[firsts]
    if len(firsts) < len(order):
        terms = node_of(data)
        data = wrap(cast(Runs(np.append(firsts, len(order)), device).sums(terms), terms.dtype))
    return _Pattern(columns[kept], _bounds(rows[kept], shape[0]), shape, device), data


def _parts(given: Any, shape: Any, dtype: Any) -> tuple[_Pattern, Tensor]:
    if isinstance(given, csr_array):
        return given._pattern, pw.array(given.data, dtype)
    if issparse(given):
        rows = given.tocsr()
        return _from_rows(pw.asarray(rows.data, dtype), rows.indices, rows.indptr, rows.shape)
    if not isinstance(given, tuple):
        matrix = pw.asarray(given, dtype)
        if matrix.ndim != 2:
            raise ShapeError(f"csr_array: needs a matrix, got shape {matrix.shape}")
        at = pw.nonzero(matrix)
        return _from_coordinates(matrix[at], at, matrix.shape)
    if len(given) == 3:
        return _from_rows(pw.asarray(given[0], dtype), given[1], given[2], shape)
    if len(given) != 2:
        raise ValueError(f"csr_array: a tuple of {len(given)} items describes no matrix")
    if np.isscalar(given[1]):
        return _from_coordinates(pw.zeros(0, dtype or dtypes.float64), ([], []), given)
    return _from_coordinates(pw.asarray(given[0], dtype), given[1], shape)


class csr_array:
    """A sparse matrix, stored by rows.

    Args:
        arg1: A sparse array of SciPy's or ours, a dense matrix, a shape,
            `(data, (rows, columns))` or `(data, indices, indptr)`.
        shape: Its shape, if the indices do not show it.
        dtype: That of its values.
        copy: It changes nothing: a write to the arguments never reaches the matrix.
    """

    format, ndim = "csr", 2
    __array_ufunc__ = None  # So that an array on the left leaves a product to this class.

    def __init__(self, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> None:
        self._pattern, data = dtypes.NUMPY.call(_parts, arg1, shape, dtype)
        given = arg1[0] if isinstance(arg1, tuple) else arg1
        self.data: Tensor = _like(
            given.data if isinstance(given, csr_array) else given, node_of(data)
        )
        if shape is not None and tuple(shape) != self.shape:
            raise ShapeError(f"csr_array: shape is {shape}, but the matrix has {self.shape}")

    def _with(self, data: Tensor, pattern: _Pattern | None = None) -> csr_array:
        found = object.__new__(csr_array)
        found._pattern, found.data = pattern or self._pattern, data
        return found

    shape = property(lambda self: self._pattern.shape)
    dtype = property(lambda self: self.data.dtype)
    nnz = size = property(lambda self: len(self._pattern.indices), doc="How many values it has.")
    indices = property(lambda self: self._pattern.indices, doc="The column of each value.")
    indptr = property(lambda self: self._pattern.indptr, doc="Where each row's values start.")

    def __repr__(self) -> str:
        return f"<csr_array of dtype {self.dtype} with {self.nnz} values and shape {self.shape}>"

    def transpose(self) -> csr_array:
        """The transpose, which is stored by rows too."""
        pattern, order = self._pattern.transposed
        return self._with(self.data[wrap(order)], pattern)

    T = property(transpose)

    def __matmul__(self, other: Any) -> Any:
        if issparse(other):
            return self._in_scipy("__matmul__", other)
        return _product(other if isinstance(other, Tensor) else self.data, self, other)

    def __rmatmul__(self, other: Any) -> Any:
        if issparse(other):
            return self._in_scipy("__rmatmul__", other)
        return (self.T @ (other if isinstance(other, Tensor) else np.asarray(other)).T).T

    dot = __matmul__

    def _scaled(self, op: Callable[[Any, Any], Any], other: Any) -> Any:
        if issparse(other) or np.ndim(other):
            return self._in_scipy(f"__{op.__name__}__", other)
        return self._with(op(self.data, other))

    def _joined(self, op: Callable[[Any, Any], Any], other: Any) -> Any:
        if not issparse(other):
            return self._in_scipy(f"__{op.__name__}__", other)
        other = other if isinstance(other, csr_array) else csr_array(other)
        if other.shape != self.shape:
            raise ShapeError(f"csr_array: inconsistent shapes {self.shape} and {other.shape}")
        if other._pattern is self._pattern:
            return self._with(op(self.data, other.data))
        data = pw.concatenate([self.data, other.data if op is add else -other.data])
        at = np.hstack([(x._pattern.rows, x.indices) for x in (self, other)])
        return csr_array((_like(self.data, node_of(data)), at), self.shape)

    def __mul__(self, other: Any) -> Any:
        return self._scaled(mul, other)

    def __truediv__(self, other: Any) -> Any:
        return self._scaled(truediv, other)

    def __imul__(self, other: Any) -> Any:
        return self._scaled_in_place(imul, other)

    def __itruediv__(self, other: Any) -> Any:
        return self._scaled_in_place(itruediv, other)

    def _scaled_in_place(self, op: Callable[[Any, Any], Any], other: Any) -> Any:
        if issparse(other) or np.ndim(other):
            return NotImplemented
        op(self.data, other)
        return self

    def __add__(self, other: Any) -> Any:
        return self._joined(add, other)

    def __sub__(self, other: Any) -> Any:
        return self._joined(sub, other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> csr_array:
        return self._with(-self.data)

    __rmul__, __radd__ = __mul__, __add__

    def astype(self, dtype: Any) -> csr_array:
        """With its values converted."""
        return self._with(_like(self.data, cast(node_of(self.data), dtypes.as_dtype(dtype))))

    def conj(self) -> csr_array:
        """With its values conjugated."""
        return self._with(self.data.conj())

    def copy(self) -> csr_array:
        """With values of its own."""
        return self._with(_like(self.data, node_of(self.data)))

    def tocsr(self, copy: bool = False) -> csr_array:
        """Itself, or a copy."""
        return self.copy() if copy else self

    def _spread(self, kept: Any, places: Array, size: int) -> Any:
        """A vector of zeros, to which the kept values are added at these places."""
        values = pw.asarray(self.data)[kept]
        found = pw.zeros(size, values.dtype, device=values.device)
        pw.add.at(found, places, values)
        return _like(self.data, node_of(found))

    def toarray(self) -> Any:
        """The dense matrix."""
        (height, width), rows = self.shape, self._pattern.rows.astype(np.int64)
        return self._spread(..., rows * width + self.indices, height * width).reshape(self.shape)

    todense = toarray

    def diagonal(self, k: int = 0) -> Any:
        """The elements `[i, i + k]`."""
        (height, width), rows = self.shape, self._pattern.rows
        kept = np.flatnonzero(self.indices - rows == k)
        size = max(min(height + min(k, 0), width - max(k, 0)), 0)
        return self._spread(kept, rows[kept] + min(k, 0), size)

    def sum(self, axis: int | None = None) -> Any:
        """Of all elements, or along an axis."""
        if axis is None:
            return self.data.sum()
        matrix = self if as_axis("sum", axis, self.shape) else self.T
        dtype = dtypes.NUMPY.call(accumulator, node_of(self.data).dtype)
        return matrix @ _like(self.data, constant(1, dtype, matrix.shape[1:]))

    def get(self) -> Any:
        """SciPy's `csr_array` of the same values, on the host."""
        if (scipys := in_scipy("scipy.sparse")) is None:
            raise ModuleNotFoundError("csr_array: this needs SciPy; install it, or use .toarray()")
        parts = Tensor.numpy(self.data), self.indices, self.indptr
        return scipys.csr_array(parts, self.shape, copy=True)

    _as_scipys = get  # By this, a function that runs in SciPy is given SciPy's array.

    def _in_scipy(self, name: str, /, *args: Any, **options: Any) -> Any:
        def call(_: Any, matrix: Any, *args: Any, **options: Any) -> Any:
            found = getattr(matrix, name)(*args, **options)
            if name in _IN_PLACE:
                changed.append(matrix)
            is_rows = issparse(found) and found.format == "csr" and found.ndim == 2
            return csr_array(found) if is_rows else found

        changed: list[Any] = []
        hosted = partial(run_in_scipy, f"scipy.sparse.csr_array.{name}", call)
        result = with_scipys_dtypes(hosted)(self.data, self, *args, **options)
        for matrix in changed:
            self._become(matrix)
        return result

    def _become(self, matrix: Any) -> None:
        """Take the contents of SciPy's array. If the places are the same, `data` is written to."""
        values = to_node(matrix.data, node_of(self.data).dtype, node_of(self.data).device)
        pairs = (self.indptr, matrix.indptr), (self.indices, matrix.indices)
        if matrix.shape == self.shape and all(np.array_equal(*pair) for pair in pairs):
            self.data[...] = wrap(values)
        else:
            self._pattern = _Pattern(matrix.indices, matrix.indptr, matrix.shape, values.device)
            self.data = _like(self.data, values)

    __setitem__ = partialmethod(_in_scipy, "__setitem__")
    __getitem__ = partialmethod(_in_scipy, "__getitem__")
    __abs__, __pow__ = partialmethod(_in_scipy, "__abs__"), partialmethod(_in_scipy, "__pow__")
    __lt__, __le__ = partialmethod(_in_scipy, "__lt__"), partialmethod(_in_scipy, "__le__")
    __gt__, __ge__ = partialmethod(_in_scipy, "__gt__"), partialmethod(_in_scipy, "__ge__")
    __bool__ = partialmethod(_in_scipy, "__bool__")

    def __eq__(self, other: object) -> Any:
        return self._in_scipy("__eq__", other)

    def __ne__(self, other: object) -> Any:
        return self._in_scipy("__ne__", other)

    def __reduce__(self) -> Any:
        return csr_array, ((self.data, self.indices, self.indptr), self.shape)

    def __getattr__(self, name: str) -> Any:
        """SciPy's other methods run on a copy on the host, from which any change comes back."""
        scipys = None if name.startswith("_") else in_scipy("scipy.sparse")
        if scipys is None or not callable(getattr(scipys.csr_array, name, None)):
            raise AttributeError(f"csr_array has no {name!r} here; .get() gives SciPy's array")
        return partial(self._in_scipy, name)


@with_scipys_dtypes
def _like(_: Any, values: Node) -> Tensor:
    """A tensor of the first argument's class, or else an array of `pyweb_tensor.numpy`."""
    return wrap(copy_of(values))


def multiplied(matrix: csr_array, x: Node) -> Node:
    """`matrix @ x`, for a vector or a matrix."""
    pattern, values = matrix._pattern, node_of(matrix.data)
    if len(x.shape) not in (1, 2) or x.shape[0] != pattern.shape[1]:
        raise ShapeError(f"matmul: dimension mismatch between {pattern.shape} and {x.shape}")
    if values.shape != pattern.columns.shape:
        raise ShapeError(f"csr_array: data has shape {values.shape}, for {matrix.nnz} places")
    dtype, shape = dtypes.numpy_promotion(values.dtype, x.dtype), (pattern.shape[0], *x.shape[1:])
    if pattern.runs is None or not x.size:
        return constant(0, dtype, shape, x.device)
    wide = dtypes.working(dtype)
    return cast(pattern.runs.product(cast(values, wide), pattern.columns, cast(x, wide)), dtype)


@with_scipys_dtypes
def _product(_: Any, matrix: csr_array, x: Any) -> Tensor:
    """In the class of the first argument."""
    return wrap(copy_of(multiplied(matrix, node(x))))
