"""PyTorch's spelling on this library's engine: `import pyweb_tensor.torch as torch`.

It has the common part of PyTorch, and a name that it lacks raises `AttributeError`. Most methods
of `Tensor` are functions here too.
"""

import typing as _typing
from functools import partial as _partial
from types import ModuleType as _ModuleType

import numpy as _np

import pyweb_tensor as _pw
from pyweb_tensor._src.graph.dtypes import DType as _DType
from pyweb_tensor.torch import cuda as cuda
from pyweb_tensor.torch._functions import *
from pyweb_tensor.torch._methods import Size as Size
from pyweb_tensor.torch._names import missing as _missing
from pyweb_tensor.torch._tensors import BORROWED as _BORROWED, Tensor as Tensor
from pyweb_tensor.torch.autograd import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from pyweb_tensor.torch.cuda import device as device

__version__ = _pw.__version__

dtype = _DType
long, int, short = _pw.int64, _pw.int32, _pw.int16
double, float, half = _pw.float64, _pw.float32, _pw.float16
cdouble, cfloat = _pw.complex128, _pw.complex64
BoolTensor = _partial(Tensor, dtype=_pw.bool)
DoubleTensor = _partial(Tensor, dtype=double)
FloatTensor = _partial(Tensor, dtype=float)
IntTensor = _partial(Tensor, dtype=int)
LongTensor = _partial(Tensor, dtype=long)

_PACKAGES = ("accelerator", "backends", "linalg", "nn", "optim", "utils")
# Names that mean the same in `pw`.
_SHARED = """
    bfloat16 bool column_stack complex64 complex128 e einsum finfo float16 float32 float64 hstack
    iinfo inf int8 int16 int32 int64 is_grad_enabled nan pi set_default_dtype uint8
    vstack
"""
# Functions that are a method of their first argument, besides those in `_BORROWED`.
_METHODS = """
    abs add addcdiv addcmul all amax amin any argmax argmin argsort bincount bmm ceil chunk clamp
    clip clone conj cos cumprod cumsum diag diagonal div dot equal exp flatten flip floor gather
    index_select is_floating_point lerp log log_softmax logsumexp masked_fill matmul max maximum
    mean median min minimum mm mul mv nan_to_num narrow neg nonzero norm numel permute pow prod
    ravel reciprocal relu repeat_interleave reshape roll round rsqrt scatter scatter_add sigmoid
    sign sin softmax sort split sqrt squeeze std sub sum swapaxes t take tanh tile topk trace
    transpose tril triu unbind unflatten unique unsqueeze var
"""


def _as_function(name: str) -> _typing.Any:
    def function(input: _typing.Any, *args: _typing.Any, **options: _typing.Any) -> _typing.Any:
        if not isinstance(input, Tensor):
            is_weak = _np.isscalar(input) and args and isinstance(args[0], Tensor)
            input = as_tensor(input, _pw.result_type(input, args[0]) if is_weak else None)
        return getattr(input, name)(*args, **options)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`Tensor.{name}` of the first argument."
    return function


def __getattr__(name: str) -> _typing.Any:
    if name in _PACKAGES:
        import pyweb_tensor.torch.accelerator
        import pyweb_tensor.torch.backends
        import pyweb_tensor.torch.linalg
        import pyweb_tensor.torch.nn
        import pyweb_tensor.torch.optim
        import pyweb_tensor.torch.utils

        return vars(pyweb_tensor.torch)[name]
    if name in _SHARED.split():
        found = getattr(_pw, name)
    elif name in _BORROWED or name in _METHODS.split():
        found = _as_function(name)
    else:
        _missing("torch", name)
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    own = (name for name, found in globals().items() if not isinstance(found, _ModuleType))
    names = {*own, "autograd", "cuda", *_PACKAGES, *_SHARED.split(), *_METHODS.split(), *_BORROWED}
    return sorted(name for name in names if not name.startswith("_"))


if not _typing.TYPE_CHECKING:  # Type checkers cannot follow it.
    __all__ = __dir__()
