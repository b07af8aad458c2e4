"""Sparse tensors as lists of coordinates, with the products that graph networks use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from typing import Any, NoReturn

import pyweb_tensor.torch as torch
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.torch._base import Size, TensorBase
from pyweb_tensor.torch._dtypes import sparse_coo
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._ops.table import Tensor, ranked, same_dtype

__all__ = ["mm"]


class Sparse(ABC):
    """What all sparse layouts have. It is no `torch.Tensor`, so an op that it lacks raises."""

    _data: Tensor
    shape: Size
    layout: Any
    __array_ufunc__ = None

    dtype = property(lambda self: self._data.dtype)
    device = property(lambda self: self._data.device)
    is_cuda = property(lambda self: self._data.is_cuda)
    requires_grad = property(lambda self: self._data.requires_grad)
    ndim = property(lambda self: len(self.shape))

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    def _nnz(self) -> int:
        return len(self._data)

    @abstractmethod
    def to_sparse(self) -> "SparseTensor":
        """The tensor as a list of coordinates."""

    @abstractmethod
    def t(self) -> "Sparse":
        """The transpose of a matrix."""

    @abstractmethod
    def _with(self, values: Tensor) -> Any:
        """Other values at the same places."""

    @abstractmethod
    def _like(self, other: "SparseTensor") -> Any:
        """Another tensor in this one's layout."""

    @abstractmethod
    def _parts(self) -> dict[str, Tensor]:
        """Its indices, by name."""

    def to_dense(self) -> Tensor:
        """An ordinary tensor."""
        listed = self.to_sparse()
        return self._data.new_zeros(self.shape).index_put(tuple(listed._at), listed._data, True)

    # A dense tensor's conversions go through `to_sparse`, so they serve every layout.
    _compressed = torch.Tensor._compressed
    to_sparse_csr, to_sparse_csc = torch.Tensor.to_sparse_csr, torch.Tensor.to_sparse_csc
    to_sparse_bsr, to_sparse_bsc = torch.Tensor.to_sparse_bsr, torch.Tensor.to_sparse_bsc

    def _mapped(self, method: str, *args: Any, **options: Any) -> Any:
        return self._with(getattr(self._data, method)(*args, **options))

    to, cpu = partialmethod(_mapped, "to"), partialmethod(_mapped, "cpu")
    cuda, detach = partialmethod(_mapped, "cuda"), partialmethod(_mapped, "detach")
    float, double = partialmethod(_mapped, "float"), partialmethod(_mapped, "double")
    clone, __neg__ = partialmethod(_mapped, "clone"), partialmethod(_mapped, "neg")

    def __mul__(self, other: Any) -> Any:
        is_number = isinstance(other, (int, float))
        return self._mapped("mul", other) if is_number else NotImplemented

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, (Sparse, TensorBase)):
            return NotImplemented
        if other.shape != self.shape:
            raise ShapeError(f"add: sparse {self.shape} does not broadcast with {other.shape}")
        if isinstance(other, TensorBase):
            return other + self.to_dense()
        a, b = self.to_sparse(), other.to_sparse()
        places, values = torch.cat([a._at, b._at], 1), torch.cat([a._data, b._data])
        return self._like(SparseTensor(places, values, self.shape))

    def __matmul__(self, other: Any) -> Any:
        return mm(self, other[:, None])[:, 0] if other.ndim == 1 else mm(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return mm(other, self)

    def mm(self, mat2: Any) -> Any:
        """`torch.sparse.mm`."""
        return mm(self, mat2)

    __rmul__, __radd__, matmul = __mul__, __add__, __matmul__

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise NotImplementedError("a sparse tensor cannot do this here; call .to_dense() first")

    __eq__ = __ne__ = __bool__ = __array__ = _refuse
    __hash__ = object.__hash__

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.mm:
            return mm(*args, **kwargs or {})
        if func is torch.matmul and not kwargs:
            return args[0] @ args[1]
        raise NotImplementedError(f"{func.__name__}: no sparse tensors; call .to_dense() first")

    def __repr__(self) -> str:
        parts = self._parts() | {"values": self._data.detach()}
        lines = (
            f"{name}={x!r}".replace("\n", "\n" + " " * (8 + len(name))) for name, x in parts.items()
        )
        rest = f"size={tuple(self.shape)}, nnz={self._nnz()}, layout={self.layout}"
        return "tensor(" + ",\n       ".join([*lines, rest]) + ")"


class SparseTensor(Sparse):
    """`values[k]` stands at `indices[:, k]`, and values at one place add up."""

    layout, is_sparse, is_sparse_csr = sparse_coo, True, False

    def __init__(
        self, indices: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool = False
    ) -> None:
        self._at, self._data, self.shape = indices, values, Size(shape)
        self._is_coalesced = is_coalesced

    def is_coalesced(self) -> bool:
        """Whether the places are known to be in order, and to differ."""
        return self._is_coalesced

    def _indices(self) -> Tensor:
        return self._at

    def _values(self) -> Tensor:
        return self._data

    def _settled(self, name: str) -> "SparseTensor":
        if not self._is_coalesced:
            raise RuntimeError(f"{name}: places may repeat in this tensor; call .coalesce() first")
        return self

    def indices(self) -> Tensor:
        """The places, one in each column."""
        return self._settled("indices")._at

    def values(self) -> Tensor:
        """The value at each place."""
        return self._settled("values")._data

    def coalesce(self) -> "SparseTensor":
        """The tensor with its places in order, and each of them once."""
        if self._is_coalesced:
            return self
        places, groups = self._at.t().unique(dim=0, return_inverse=True)
        sums = self._data.new_zeros(len(places)).index_add(0, groups, self._data)
        return SparseTensor(places.t(), sums, self.shape, True)

    def to_sparse(self) -> "SparseTensor":
        """The tensor itself."""
        return self

    def t(self) -> "SparseTensor":
        """The transpose of a matrix."""
        ranked("t", self, 1, 2)
        return SparseTensor(self._at.flip(0), self._data, self.shape[::-1])

    def _with(self, values: Tensor) -> "SparseTensor":
        return SparseTensor(self._at.to(values.device), values, self.shape, self._is_coalesced)

    def _like(self, other: "SparseTensor") -> "SparseTensor":
        return other

    def _parts(self) -> dict[str, Tensor]:
        return {"indices": self._at}


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: Any = None,
    device: Any = None,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> SparseTensor:
    """A sparse tensor with `values[k]` at `indices[:, k]`. The indices are always checked."""
    values = torch.as_tensor(values, dtype=dtype, device=device)
    indices = torch.as_tensor(indices, dtype=torch.int64, device=values.device)
    if indices.ndim != 2 or values.shape != indices.shape[1:]:
        raise ShapeError(
            "sparse_coo_tensor: expected indices of (dimensions, n) and n single values, got "
            f"{tuple(indices.shape)} and {tuple(values.shape)}"
        )
    ends = (indices.amax(1) + 1).tolist() if len(values) else [0] * len(indices)
    size = ends if size is None else size
    is_inside = len(size) == len(ends) and all(a <= b for a, b in zip(ends, size, strict=True))
    if not is_inside or (indices < 0).any():
        raise ShapeError(f"sparse_coo_tensor: the indices do not all lie in size {tuple(size)}")
    return SparseTensor(indices, values, size, bool(is_coalesced) or len(values) < 2)


def to_sparse(input: Tensor) -> SparseTensor:
    """The elements that are not zero. Finding how many there are takes a read."""
    if not input.ndim:
        raise ShapeError("to_sparse: needs at least one dimension; use .view(1)")
    places = input.nonzero().t()
    return SparseTensor(places, input[tuple(places)], input.shape, True)


def mm(input: Any, mat2: Any) -> Any:
    """The product of two matrices, which is sparse if both are. Then the second is made dense."""
    if input.ndim != 2 or mat2.ndim != 2 or input.shape[1] != mat2.shape[0]:
        raise ShapeError(f"mm: cannot multiply shapes {tuple(input.shape)} and {tuple(mat2.shape)}")
    same_dtype("mm", input, mat2)
    if isinstance(input, Sparse) and isinstance(mat2, Sparse):
        return input._like(to_sparse(mm(input, mat2.to_dense())))
    if isinstance(mat2, Sparse):
        return mm(mat2.t(), input.t()).t().contiguous()
    if not isinstance(input, Sparse):
        return input @ mat2
    input = input.to_sparse()
    rows, columns = input._at
    terms = input._data[:, None] * mat2.index_select(0, columns)
    return terms.new_zeros(input.shape[0], mat2.shape[1]).index_add(0, rows, terms)


def smm(input: SparseTensor, mat2: Tensor) -> SparseTensor:
    """A sparse matrix times a dense one. It holds the rows in which `input` has an entry."""
    product = mm(input, mat2)
    rows = input._at[0].unique()
    places = torch.cartesian_prod(rows, torch.arange(product.shape[1], device=rows.device))
    return SparseTensor(places.t(), product[rows].flatten(), product.shape)


def sspaddmm(
    input: SparseTensor, mat1: SparseTensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Any:
    """`beta * input + alpha * smm(mat1, mat2)`."""
    return input * beta + smm(mat1, mat2) * alpha


def native_norm(input: SparseTensor, p: float = 2) -> Tensor:
    """The norm of the values that a sparse tensor holds."""
    return input.coalesce().values().norm(p)


spmm = dsmm = mm
saddmm = sspaddmm

__getattr__ = partial(missing, "torch.sparse")
