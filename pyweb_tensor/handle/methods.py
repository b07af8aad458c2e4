"""The methods of `ndarray` that stand for the public function of the same name."""

from operator import index
from typing import Any, Self

from pyweb_tensor.core.encoding import encode
from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.core.namespace import namespace
from pyweb_tensor.graph import elementwise
from pyweb_tensor.handle.base import base_of, layout_of, node_of
from pyweb_tensor.handle.flat import Flat
from pyweb_tensor.handle.parts import Part
from pyweb_tensor.handle.reshaping import Reshaping


class Methods(Reshaping):
    __slots__ = ()

    def _part(self, is_real: bool) -> Self:
        if self.dtype.kind != "c" and is_real:
            return self
        if self.dtype.kind != "c" or self._is_scalar:
            return self._wrap((elementwise.real if is_real else elementwise.imag)(node_of(self)))
        part = self._viewed(layout_of(self))
        part._base = Part(base_of(self), is_real)
        return part

    @property
    def real(self) -> Self:
        """A view of the real parts."""
        return self._part(is_real=True)

    @real.setter
    def real(self, values: Any) -> None:
        self.real[...] = values

    @property
    def imag(self) -> Self:
        """A view of the imaginary parts, or zeros if the dtype is not complex."""
        return self._part(is_real=False)

    @imag.setter
    def imag(self, values: Any) -> None:
        if self.dtype.kind != "c":
            raise DTypeError(f"imag: {self.dtype} has no imaginary part; convert it to complex")
        self.imag[...] = values

    @property
    def flat(self) -> Flat:
        """The elements in row-major order, to iterate over, index or assign to."""
        return Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = values

    def tobytes(self, order: str = "C") -> bytes:
        """The bytes of the elements. Blocks until they are ready."""
        return encode(self.ravel(order).numpy(), self.dtype).tobytes()

    def argpartition(self, *args: Any, **options: Any) -> Self:
        """`pw.argpartition` of this tensor."""
        return self._call("argpartition", *args, **options)

    def argsort(self, *args: Any, **options: Any) -> Self:
        """`pw.argsort` of this tensor."""
        return self._call("argsort", *args, **options)

    def choose(self, *args: Any, **options: Any) -> Self:
        """`pw.choose` of this tensor."""
        return self._call("choose", *args, **options)

    def clip(self, *args: Any, **options: Any) -> Self:
        """`pw.clip` of this tensor."""
        return self._call("clip", *args, **options)

    def conj(self, *args: Any, **options: Any) -> Self:
        """`pw.conj` of this tensor."""
        return self._call("conj", *args, **options)

    def conjugate(self, *args: Any, **options: Any) -> Self:
        """`pw.conjugate` of this tensor."""
        return self._call("conjugate", *args, **options)

    def cumprod(self, *args: Any, **options: Any) -> Self:
        """`pw.cumprod` of this tensor."""
        return self._call("cumprod", *args, **options)

    def cumsum(self, *args: Any, **options: Any) -> Self:
        """`pw.cumsum` of this tensor."""
        return self._call("cumsum", *args, **options)

    def diagonal(self, *args: Any, **options: Any) -> Self:
        """`pw.diagonal` of this tensor."""
        return self._call("diagonal", *args, **options)

    def dot(self, *args: Any, **options: Any) -> Self:
        """`pw.dot` of this tensor."""
        return self._call("dot", *args, **options)

    def repeat(self, *args: Any, **options: Any) -> Self:
        """`pw.repeat` of this tensor."""
        return self._call("repeat", *args, **options)

    def round(self, *args: Any, **options: Any) -> Self:
        """`pw.round` of this tensor."""
        return self._call("round", *args, **options)

    def searchsorted(self, *args: Any, **options: Any) -> Self:
        """`pw.searchsorted` of this tensor."""
        return self._call("searchsorted", *args, **options)

    def squeeze(self, *args: Any, **options: Any) -> Self:
        """`pw.squeeze` of this tensor."""
        return self._call("squeeze", *args, **options)

    def std(self, *args: Any, **options: Any) -> Self:
        """`pw.std` of this tensor."""
        return self._call("std", *args, **options)

    def swapaxes(self, *args: Any, **options: Any) -> Self:
        """`pw.swapaxes` of this tensor."""
        return self._call("swapaxes", *args, **options)

    def take(self, *args: Any, **options: Any) -> Self:
        """`pw.take` of this tensor."""
        return self._call("take", *args, **options)

    def trace(self, *args: Any, **options: Any) -> Self:
        """`pw.trace` of this tensor."""
        return self._call("trace", *args, **options)

    def var(self, *args: Any, **options: Any) -> Self:
        """`pw.var` of this tensor."""
        return self._call("var", *args, **options)

    def nonzero(self) -> tuple[Self, ...]:
        """The coordinates of the nonzero elements, a tensor for each axis."""
        return tuple(namespace().nonzero(self))

    def compress(self, condition: Any, *args: Any, **options: Any) -> Self:
        """The slices along an axis for which `condition` holds."""
        result: Self = namespace().compress(condition, self, *args, **options)
        return result

    def fill(self, value: Any) -> None:
        """Set every element to a scalar."""
        self[...] = value

    def put(self, *args: Any, **options: Any) -> None:
        """`pw.put` into this tensor."""
        self._call("put", *args, **options)

    def sort(self, axis: int = -1, *args: Any, **options: Any) -> None:
        """Sort in place along an axis."""
        self[...] = self._call("sort", index(axis), *args, **options)

    def partition(self, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        """`pw.partition`, in place."""
        self[...] = self._call("partition", kth, index(axis), *args, **options)
