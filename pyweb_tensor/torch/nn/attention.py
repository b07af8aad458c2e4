"""The choice of an attention kernel, which is accepted and changes nothing: there is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from typing import Any

from pyweb_tensor.torch._names import missing, refused, submodule


class SDPBackend(Enum):
    """PyTorch's attention kernels."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextmanager
def sdpa_kernel(backends: Any, set_priority: bool = False) -> Iterator[None]:
    """A `with` block or a decorator in which attention runs as it does anywhere."""
    yield


flex_attention = submodule(
    __name__,
    "flex_attention",
    _DEFAULT_SPARSE_BLOCK_SIZE=128,
    **{
        name: refused(name, "use scaled_dot_product_attention with a mask")
        for name in ("AuxRequest", "BlockMask", "create_block_mask", "flex_attention")
    },
)

__getattr__ = partial(missing, "torch.nn.attention")
