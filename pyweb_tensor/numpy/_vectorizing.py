"""`vectorize` for any Python function: compiled where that gives NumPy's answer, else NumPy's."""

from contextlib import suppress
from functools import cached_property
from inspect import isfunction
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import KernelError
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.tensor.dialects import call_in
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.numpy._arrays import ndarray
from pyweb_tensor.numpy._names import call_numpy, with_wide_integers

MIN_COMPILED_SIZE = 10_000  # NumPy's loop over fewer elements is over before a shader compiles.
# The function gets Python's numbers, whatever the array's own dtype.
_PYTHONS = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}


class vectorize(np.vectorize):
    """`numpy.vectorize`. Over a large array, a function that `pw.vectorize` takes is compiled."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not options and self._may_compile(args):
            # A kernel refuses what it cannot do as Python does, such as an int of over 64 bits.
            with suppress(KernelError, ArithmeticError, ValueError, TypeError, IndexError):
                if (result := self._on_device(args)) is not None:
                    return result
        result = call_numpy(super().__call__, *args, **options)
        return map_leaves(with_wide_integers, result) if self.otypes is None else result

    def _may_compile(self, args: tuple[Any, ...]) -> bool:
        arrays = [x for x in args if type(x) not in (bool, int, float)]
        return (
            isfunction(self.pyfunc)
            and not (self.signature or self.excluded)
            and all(isinstance(x, Tensor) and x.dtype.kind in _PYTHONS for x in arrays)
            and not any(x.dtype == np.uint64 for x in arrays)
            and any(is_recording() or x.size >= MIN_COMPILED_SIZE for x in arrays)
        )

    @cached_property
    def _compiled(self) -> Any:
        return pw.vectorize(self.pyfunc)

    def _on_device(self, args: tuple[Any, ...]) -> Any:
        """The result, or None if it may not be NumPy's."""
        widened = [x.astype(_PYTHONS[x.dtype.kind]) if isinstance(x, Tensor) else x for x in args]
        found = call_in(ndarray, self._compiled, *widened)
        results = leaves(found)
        dtypes = [x.dtype for x in results] if self.otypes is None else self.otypes
        if not is_recording():
            # Where a kernel gives NaN or infinity, Python may have raised.
            if not all(pw.isfinite(x).all() for x in results):
                return None
            if self.otypes is None:  # NumPy takes them from a call on the first elements.
                first = [np.asarray(pw.ravel(x)[0] if np.ndim(x) else x)[()] for x in args]
                outputs = leaves(self.pyfunc(*first))
                dtypes = [np.int64 if type(x) is int else np.asarray(x).dtype for x in outputs]
        converted = [x.astype(dtype) for x, dtype in zip(results, dtypes, strict=True)]
        # NumPy raises for a number that a small integer cannot hold.
        if any(x.dtype.kind in "iu" and x.dtype != np.int64 for x in converted):
            return None
        return tuple(converted) if isinstance(found, tuple) else converted[0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_compiled"}
