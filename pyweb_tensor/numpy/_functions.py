"""The few top-level functions for which the spelling alone does not give NumPy's answer."""

from typing import Any

import numpy as np

from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.numpy._arrays import OVERRIDES
from pyweb_tensor.numpy._names import call_numpy

__all__ = ["frombuffer", "result_type", "vectorize"]


def frombuffer(buffer: Any, *args: Any, **options: Any) -> Any:
    """`numpy.frombuffer`. An array that can write to the buffer stays on the host."""
    found = np.frombuffer(buffer, *args, **options)
    return found if found.flags.writeable else call_numpy(lambda: found)


def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """`numpy.result_type`, which reads no array."""
    return np.result_type(*(x.dtype if isinstance(x, Tensor) else x for x in arrays_and_dtypes))


class vectorize(np.vectorize):
    """`numpy.vectorize`, for any Python function."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return call_numpy(super().__call__, *args, **options)


OVERRIDES[np.result_type] = result_type
