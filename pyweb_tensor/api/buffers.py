"""Tensors in GPU buffers that other code has made."""

from collections.abc import Sequence
from typing import Any

from pyweb_tensor.backends import browser
from pyweb_tensor.core.dtypes import as_dtype
from pyweb_tensor.core.shapes import as_shape
from pyweb_tensor.handle.pinning import wrap_foreign
from pyweb_tensor.handle.tensor import Tensor

__all__ = ["from_gpu_buffer"]


def from_gpu_buffer(buffer: Any, shape: int | Sequence[int], dtype: Any = "float32") -> Tensor:
    """A tensor whose elements are the first bytes of a `GPUBuffer`, in row-major order.

    Nothing is copied, and the buffer is never destroyed. An op on the tensor is submitted at the
    call, so it sees all that was submitted before; an in-place write lands in the buffer.

    Args:
        buffer: A buffer of the default device, with the usages `STORAGE` and `COPY_SRC`.
    """
    sizes = browser.from_js(shape) if browser.is_js(shape) else shape
    return wrap_foreign(buffer, as_shape("from_gpu_buffer", sizes), as_dtype(dtype))
