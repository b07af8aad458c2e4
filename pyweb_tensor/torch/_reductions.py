"""PyTorch's methods that work along dimensions."""

# mypy: disable-error-code="override, assignment"

from typing import Any, NamedTuple

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.torch._indexing import Indexing
from pyweb_tensor.torch._names import numpy_keywords


class Found(NamedTuple):
    """Elements, and where they are along a dimension."""

    values: Any
    indices: Any


def _dims(dim: Any) -> Any:
    """To PyTorch, no dimensions means all."""
    return (tuple(dim) or None) if isinstance(dim, (list, tuple)) else dim


class Reductions(Indexing):
    __slots__ = ()

    def _truth(self, found: Any) -> Any:
        """PyTorch still takes uint8 for a kind of bool."""
        return found.astype(pw.uint8) if self.dtype == pw.uint8 else found

    def _total_dtype(self, dtype: Any) -> Any:
        return pw.int64 if dtype is None and self.dtype.kind in "biu" else dtype

    @numpy_keywords
    def sum(self, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        """The sum. Of integers and bools it is int64."""
        return Tensor.sum(self, _dims(dim), self._total_dtype(dtype), keepdims=keepdim)

    @numpy_keywords
    def prod(self, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        """The product. Of integers and bools it is int64."""
        return Tensor.prod(self, dim, self._total_dtype(dtype), keepdims=keepdim)

    @numpy_keywords
    def mean(self, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        """The mean."""
        return Tensor.mean(self, _dims(dim), dtype, keepdims=keepdim)

    @numpy_keywords
    def var(
        self,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: Any = None,
    ) -> Any:
        """The variance, by default with the count less 1 as its divisor."""
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        lost = int(unbiased) if correction is None else correction
        return pw.var(self, _dims(dim), ddof=lost, keepdims=keepdim)

    def std(self, *args: Any, **options: Any) -> Any:
        """The square root of `var`, which has the same arguments."""
        variance = self.var(*args, **options)
        is_flat = variance == 0  # There the gradient is 0, and not NaN.
        return variance.masked_fill(is_flat, 1).sqrt().masked_fill(is_flat, 0)

    @numpy_keywords
    def all(self, dim: Any = None, keepdim: bool = False) -> Any:
        """Whether every value is nonzero."""
        return self._truth(Tensor.all(self, dim, keepdims=keepdim))

    @numpy_keywords
    def any(self, dim: Any = None, keepdim: bool = False) -> Any:
        """Whether some value is nonzero."""
        return self._truth(Tensor.any(self, dim, keepdims=keepdim))

    @numpy_keywords
    def amax(self, dim: Any = None, keepdim: bool = False) -> Any:
        """The largest values, without their positions."""
        return Tensor.max(self, _dims(dim), keepdims=keepdim)

    @numpy_keywords
    def amin(self, dim: Any = None, keepdim: bool = False) -> Any:
        """The smallest values, without their positions."""
        return Tensor.min(self, _dims(dim), keepdims=keepdim)

    @numpy_keywords
    def argmax(self, dim: int | None = None, keepdim: bool = False) -> Any:
        """The first position of the largest value."""
        return Tensor.argmax(self, dim, keepdims=keepdim).astype(pw.int64)

    @numpy_keywords
    def argmin(self, dim: int | None = None, keepdim: bool = False) -> Any:
        """The first position of the smallest value."""
        return Tensor.argmin(self, dim, keepdims=keepdim).astype(pw.int64)

    def _found(self, dim: int, indices: Any, keepdim: bool = True) -> Found:
        found = Found(pw.take_along_axis(self, indices, dim), indices.astype(pw.int64))
        return found if keepdim else Found(*(x.squeeze(dim).copy() for x in found))

    @numpy_keywords
    def max(self, dim: Any = None, keepdim: bool = False) -> Any:
        """The largest value; along a dimension, with its position; or `maximum` with a tensor."""
        if dim is None or isinstance(dim, Tensor):
            return self.amax(None, keepdim) if dim is None else self.maximum(dim)
        return self._found(dim, Tensor.argmax(self, dim, keepdims=True), keepdim)

    @numpy_keywords
    def min(self, dim: Any = None, keepdim: bool = False) -> Any:
        """As `max`, for the smallest value."""
        if dim is None or isinstance(dim, Tensor):
            return self.amin(None, keepdim) if dim is None else self.minimum(dim)
        return self._found(dim, Tensor.argmin(self, dim, keepdims=True), keepdim)

    @numpy_keywords
    def argsort(self, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Any:
        """The positions that sort the values. It is always stable, and NaN counts as largest."""
        if not descending:
            return pw.argsort(self.detach(), dim).astype(pw.int64)
        backwards = pw.argsort(pw.flip(self.detach(), dim), dim)
        return (self.size(dim) - 1 - pw.flip(backwards, dim)).astype(pw.int64)

    @numpy_keywords
    def sort(self, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Found:
        """The sorted values, and where each was."""
        return self._found(dim, self.argsort(dim, descending), self.ndim > 0)

    @numpy_keywords
    def topk(self, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Found:
        """The `k` largest or smallest values, always in order, and where each is."""
        if not 0 <= k <= self.size(dim):
            raise ShapeError(f"topk: k is {k}, but the dimension has size {self.size(dim)}")
        return self._found(dim, self.argsort(dim, largest).narrow(dim, 0, k))

    @numpy_keywords
    def median(self, dim: int | None = None, keepdim: bool = False) -> Any:
        """The lower middle value; along a dimension, with its position."""
        if dim is None:
            return self.flatten().median(0).values
        middle = self.argsort(dim).narrow(dim, (self.size(dim) - 1) // 2, 1)
        is_nan: Any = self != self
        chosen = pw.where(is_nan.any(dim, True), is_nan.argmax(dim, True), middle)
        return self._found(dim, chosen, keepdim)

    def _running(self, function: Any, dim: int, dtype: Any) -> Any:
        found = function(self, dim, self._total_dtype(dtype))
        return found if self.ndim else found[0].copy()

    @numpy_keywords
    def cumsum(self, dim: int, *, dtype: Any = None) -> Any:
        """The running sum."""
        return self._running(pw.cumsum, dim, dtype)

    @numpy_keywords
    def cumprod(self, dim: int, *, dtype: Any = None) -> Any:
        """The running product."""
        return self._running(pw.cumprod, dim, dtype)

    @numpy_keywords
    def softmax(self, dim: int, dtype: Any = None) -> Any:
        """Exponentials that sum to 1 along a dimension."""
        return Tensor.softmax(self.astype(dtype or self.dtype, copy=False), dim)

    @numpy_keywords
    def log_softmax(self, dim: int, dtype: Any = None) -> Any:
        """`log(softmax(x))`, without underflow."""
        return pw.nn.functional.log_softmax(self.astype(dtype or self.dtype, copy=False), dim)

    @numpy_keywords
    def logsumexp(self, dim: Any, keepdim: bool = False) -> Any:
        """`log(sum(exp(x)))`, without overflow."""
        top = self.detach().amax(dim, True)
        top = top.masked_fill(pw.isinf(top), 0)
        total = (self - top).exp().sum(dim, keepdim)
        return total.log() + top.reshape(total.shape)

    @numpy_keywords
    def norm(self, p: Any = "fro", dim: Any = None, keepdim: bool = False) -> Any:
        """The `p`-norm of the elements along some dimensions, or all."""
        if isinstance(p, str) and p != "fro":
            raise ValueError(f"norm: p is {p!r}; use torch.linalg.matrix_norm")
        order = 2 if p in ("fro", None) else p
        return pw.linalg.vector_norm(self, axis=_dims(dim), keepdims=keepdim, ord=order)

    def unique(
        self,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """The distinct values, always in order. It waits for the device."""
        found = pw.unique(self, False, return_inverse, return_counts, dim, equal_nan=False)
        if not isinstance(found, tuple):
            return found
        return found[0], *(x.astype(pw.int64) for x in found[1:])

    def bincount(self, weights: Any = None, minlength: int = 0) -> Any:
        """How often each integer occurs, or the sum of its weights."""
        counts = pw.bincount(self, weights, minlength)
        return counts.astype(pw.int64) if weights is None else counts
