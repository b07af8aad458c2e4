"""Starting values for parameters. After `manual_seed`, those on `"cpu"` are PyTorch's."""

import math
from functools import partial
from typing import Any

from pyweb_tensor._src.graph.modes import tracking
from pyweb_tensor.nn import init as _shared
from pyweb_tensor.nn.init import *  # noqa: F403
from pyweb_tensor.nn.init import constant_, normal_, trunc_normal_, uniform_
from pyweb_tensor.torch._names import missing


def sparse_(tensor: Any, sparsity: float, std: float = 0.01, generator: Any = None) -> Any:
    """Normal, but for a share `sparsity` of each column of a matrix, which is zero."""
    from pyweb_tensor.torch._sampling import randperm

    if tensor.ndim != 2:
        raise ValueError(f"sparse_: needs a matrix, got shape {tuple(tensor.shape)}")
    rows, columns = tensor.shape
    normal_(tensor, 0, std, generator)
    with tracking(False):
        for column in range(0 if tensor.is_meta else columns):
            tensor[randperm(rows)[: math.ceil(sparsity * rows)], column] = 0
    return tensor


# Libraries call these, though PyTorch does not document them.


def _calculate_fan_in_and_fan_out(tensor: Any) -> tuple[int, int]:
    fans = _shared._fans(tensor)
    return fans["fan_in"], fans["fan_out"]


def _calculate_correct_fan(tensor: Any, mode: str) -> int:
    return _shared._fan(tensor, mode)


_no_grad_fill_, _no_grad_normal_, _no_grad_uniform_ = constant_, normal_, uniform_
_no_grad_trunc_normal_ = trunc_normal_

# Older names, which PyTorch still has.
constant, normal, uniform, sparse = constant_, normal_, uniform_, sparse_
dirac, eye, orthogonal = _shared.dirac_, _shared.eye_, _shared.orthogonal_
kaiming_normal, kaiming_uniform = _shared.kaiming_normal_, _shared.kaiming_uniform_
xavier_normal, xavier_uniform = _shared.xavier_normal_, _shared.xavier_uniform_

__all__ = [*_shared.__all__, "sparse_"]
__getattr__ = partial(missing, "torch.nn.init")
