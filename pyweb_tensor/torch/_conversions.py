"""Making tensors from Python's and NumPy's data."""

from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import defaults, optional_dtype
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.tensor.handle import to_node
from pyweb_tensor.torch._base import created
from pyweb_tensor.torch._tensors import Tensor


def tensor(
    data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A snapshot of `data`. Arrays keep their dtype, Python's ints are int64 and floats float32."""
    has_doubles = any(isinstance(x, (np.float64, np.complex128)) for x in leaves(data))
    data = np.asarray(data) if has_doubles or isinstance(data, np.generic) else data
    made: Tensor = created(
        defaults.of_torch.call(to_node, data, optional_dtype(dtype)), device, requires_grad
    )
    return made


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """`data` itself if it is such a tensor, or else a new one through which gradients flow."""
    if not isinstance(data, pw.Tensor):
        return tensor(data, dtype=dtype, device=device)
    found: Tensor = (data if isinstance(data, Tensor) else Tensor(data)).to(device, dtype)
    return found


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor of an array's elements."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected an array, got a {type(ndarray).__name__}")
    return tensor(ndarray)


def is_tensor(obj: Any) -> bool:
    """Whether it is a `Tensor`."""
    return isinstance(obj, Tensor)
