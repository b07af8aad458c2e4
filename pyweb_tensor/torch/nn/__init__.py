"""The layers of `pw.nn`, with parameters and buffers that have PyTorch's meanings."""

import typing as _typing

from pyweb_tensor import nn as _nn
from pyweb_tensor.torch._functions import full as _full
from pyweb_tensor.torch._names import missing as _missing
from pyweb_tensor.torch.nn import functional as functional, init as init, utils as utils
from pyweb_tensor.torch.nn._module import (
    Module as Module,
    Parameter as Parameter,
    counterpart as _counterpart,
)

if not _typing.TYPE_CHECKING:  # Type checkers cannot follow it.
    __all__ = _nn.__all__


class Transformer(_nn.Transformer):
    """Only its mask is here: there is no decoder."""

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: _typing.Any = None, dtype: _typing.Any = None
    ) -> _typing.Any:
        """A causal mask: minus infinity above the diagonal, and zero elsewhere."""
        return _full((sz, sz), float("-inf"), device=device, dtype=dtype).triu(1)


def __getattr__(name: str) -> _typing.Any:
    layer = getattr(_nn, name, None)
    return _counterpart(layer) if isinstance(layer, type) else _missing("torch.nn", name)
