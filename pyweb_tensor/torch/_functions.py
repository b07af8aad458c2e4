"""PyTorch's functions that are not also methods: making, joining, saving and loading tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import as_dtype, defaults
from pyweb_tensor._src.graph.node import cast
from pyweb_tensor._src.io import safetensors
from pyweb_tensor._src.tensor.dialects import recast
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import as_tensor as plain
from pyweb_tensor.torch._arithmetic import BORROWED
from pyweb_tensor.torch._base import created
from pyweb_tensor.torch._conversions import as_tensor
from pyweb_tensor.torch._names import missing, numpy_keywords, unpacked
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.random import default_generator as default_generator

__all__ = [
    "arange",  "cat",  "concat", "concatenate",
    "empty", "empty_like", "eye",  "full", "full_like",
      "linspace", "load", "meshgrid",
    "ones", "ones_like",
    "save", "stack",  "where", "zeros", "zeros_like",
]  # fmt: skip

# Making tensors. Each function also takes `dtype`, `device` and `requires_grad`.


def _made(
    x: pw.Tensor, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    value = node_of(x)
    return created(value if dtype is None else cast(value, as_dtype(dtype)), device, requires_grad)


def _result_type(values: Sequence[Any]) -> pw.DType:
    return pw.result_type(*map(plain, values))


def _dtype(options: dict[str, Any], *values: Any) -> pw.DType:
    """The dtype that is asked for, or else PyTorch's for these Python numbers."""
    if options.get("dtype") is not None:
        return as_dtype(options["dtype"])
    found = defaults.of_torch.call(_result_type, values) if values else defaults.of_torch.real
    return pw.int64 if found.kind in "iu" else found


def full(size: Any, fill_value: Any, **options: Any) -> Tensor:
    """One value throughout."""
    return _made(pw.full(size, fill_value, _dtype(options, fill_value)), **options)


def zeros(*sizes: Any, size: Any = None, **options: Any) -> Tensor:
    """Zeros."""
    return full(unpacked(sizes) if size is None else size, 0.0, **options)


def ones(*sizes: Any, size: Any = None, **options: Any) -> Tensor:
    """Ones."""
    return full(unpacked(sizes) if size is None else size, 1.0, **options)


def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    """The identity matrix."""
    return _made(pw.eye(n, m), **options)


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    """Numbers `step` apart, from `start` up to but not including `end`."""
    bounds: tuple[Any, Any, Any] = (0, start, step) if end is None else (start, end, step)
    return _made(pw.arange(*bounds, dtype=_dtype(options, *bounds)), **options)


def linspace(start: Any, end: Any, steps: int, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers, both ends included."""
    dtype = _dtype(options)
    if dtype.kind in "iu":  # They are rounded towards zero, where NumPy rounds down.
        start, end, dtype = int(start), int(end), pw.float64
    return _made(pw.linspace(start, end, steps, dtype=dtype), **options)


def _like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def like(
        input: pw.Tensor, *args: Any, dtype: Any = None, device: Any = None, **options: Any
    ) -> Tensor:
        """With the shape of `input`, and by default its dtype."""
        place = input.device if device is None else device
        return make(input.shape, *args, dtype=dtype or input.dtype, device=place, **options)

    return like


empty = zeros
empty_like = zeros_like = _like(zeros)
ones_like, full_like = _like(ones), _like(full)


@numpy_keywords
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Any:
    """The tensors joined along a dimension. Any of shape `(0,)` only count towards the dtype."""
    kept = [x for x in tensors if x.shape != (0,)] or tensors
    return recast(pw.concatenate(kept, dim, dtype=pw.result_type(*tensors)), Tensor)


concat = concatenate = cat


@numpy_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Any:
    """The tensors joined along a new dimension."""
    return recast(pw.stack(tensors, dim), Tensor)


def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where `condition` holds and `other` elsewhere; or without them, where it holds."""
    if input is None and other is None:
        return as_tensor(condition).nonzero(as_tuple=True)
    if type(input) is int and type(other) is int:
        input = as_tensor(input)
    return pw.where(as_tensor(condition), input, other)


def meshgrid(*tensors: Any, indexing: str = "ij") -> Any:
    """A grid of coordinates for each vector."""
    return pw.meshgrid(*unpacked(tensors), indexing=indexing)


# Saving and loading, as safetensors. Nothing is ever pickled or unpickled.


def save(obj: Any, f: Any) -> None:
    """Write tensors, numbers and strings, in any nest of dicts, lists and tuples."""
    run_blocking(safetensors.write_nested(obj, f))


def load(f: Any, map_location: Any = None, *, weights_only: bool = True) -> Any:
    """What `save` wrote, or any safetensors file. `weights_only` always holds."""
    tensors, metadata = safetensors.read(f)
    return safetensors.rebuilt(tensors, metadata, lambda x: as_tensor(x, device=map_location))


# Functions that are a method of their first argument, besides those in `BORROWED`.
_METHODS = """
    abs add addcdiv addcmul all amax amin any argmax argmin argsort bincount bmm ceil chunk clamp
    clip clone conj cos cumprod cumsum diag diagonal div dot equal exp flatten flip floor gather
    index_select is_floating_point lerp log log_softmax logsumexp masked_fill matmul max maximum
    mean median min minimum mm mul mv nan_to_num narrow neg nonzero norm numel permute pow prod
    ravel reciprocal relu repeat_interleave reshape roll round rsqrt scatter scatter_add sigmoid
    sign sin softmax sort split sqrt squeeze std sub sum swapaxes t take tanh tile topk trace
    transpose tril triu unbind unflatten unique unsqueeze var
"""


def _as_function(name: str) -> Any:
    def function(input: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(input, Tensor):
            is_weak = np.isscalar(input) and args and isinstance(args[0], Tensor)
            input = as_tensor(input, pw.result_type(input, args[0]) if is_weak else None)
        return getattr(input, name)(*args, **options)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`Tensor.{name}` of the first argument."
    return function


for _name in (*BORROWED, *_METHODS.split()):
    __all__.append(_name)
_FROM_METHODS = {*BORROWED, *_METHODS.split()}


def __getattr__(name: str) -> Any:
    if name in ("column_stack", "einsum", "hstack", "vstack"):
        return getattr(pw, name)
    return _as_function(name) if name in _FROM_METHODS else missing("torch", name)


__all__ += ["column_stack", "einsum", "hstack", "vstack"]  # noqa: F822
