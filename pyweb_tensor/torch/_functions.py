"""PyTorch's functions that are not also methods: making, joining, saving and loading tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import as_dtype, defaults, working
from pyweb_tensor._src.graph.functions.reductions import guard
from pyweb_tensor._src.graph.node import cast
from pyweb_tensor._src.io import safetensors
from pyweb_tensor._src.tensor.dialects import recast
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import as_tensor as plain
from pyweb_tensor.random import RandomState
from pyweb_tensor.torch._arithmetic import BORROWED
from pyweb_tensor.torch._base import created
from pyweb_tensor.torch._conversions import as_tensor
from pyweb_tensor.torch._devices import checked
from pyweb_tensor.torch._names import missing, numpy_keywords, unpacked
from pyweb_tensor.torch._tensors import Tensor

__all__ = [
    "Generator", "arange",  "bernoulli", "cat",  "concat", "concatenate",
    "default_generator", "empty", "empty_like", "eye",  "full", "full_like",
      "linspace", "load", "manual_seed", "meshgrid", "multinomial",
    "normal", "ones", "ones_like", "rand", "rand_like", "randint", "randn", "randn_like",
    "randperm", "save", "stack",  "where", "zeros", "zeros_like",
]  # fmt: skip

# Making tensors. Each function also takes `dtype`, `device` and `requires_grad`.


class Generator(RandomState):
    """A random stream. It does not give PyTorch's numbers."""

    def __init__(self, device: Any = None) -> None:
        checked(device)
        super().__init__(0)

    def manual_seed(self, seed: int) -> "Generator":
        """Start the stream of this seed."""
        self.seed(seed % 2**64)
        return self


default_generator = Generator()
default_generator.bit_generator = pw.random._shared.bit_generator  # Layers draw from it too.
manual_seed = default_generator.manual_seed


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


def rand(*sizes: Any, size: Any = None, generator: Any = None, **options: Any) -> Tensor:
    """Uniform in [0, 1)."""
    shape = unpacked(sizes) if size is None else size
    return _made((generator or default_generator).random(shape, _dtype(options)), **options)


def randn(*sizes: Any, size: Any = None, generator: Any = None, **options: Any) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    shape, source = unpacked(sizes) if size is None else size, generator or default_generator
    return _made(source.standard_normal(shape, working(_dtype(options))), **options)


def randint(
    low: Any = 0, high: Any = None, size: Any = None, *, generator: Any = None, **options: Any
) -> Tensor:
    """Uniform integers in [low, high). `low` may be left out."""
    if size is None and not isinstance(high, (tuple, list)):
        raise TypeError("randint: needs a size, as in randint(0, 10, (3,))")
    low, high, size = (low, None, high) if size is None else (low, high, size)
    wide = pw.int64 if max(abs(low), abs(high or 0)) >= 2**31 else pw.int32
    drawn = (generator or default_generator).integers(low, high, size, wide)
    return _made(drawn.astype(_dtype(options, 0)), **options)


def randperm(n: int, *, generator: Any = None, **options: Any) -> Tensor:
    """The integers below `n` in a random order."""
    drawn = (generator or default_generator).permutation(n)
    return _made(drawn.astype(_dtype(options, 0)), **options)


def normal(
    mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, generator: Any = None, **options: Any
) -> Tensor:
    """Normal, with the given means and standard deviations."""
    shape = pw.broadcast_shapes(np.shape(mean), np.shape(std)) if size is None else size
    dtype = options.get("dtype") or pw.result_type(mean, std, 1.0)
    return _made(randn(shape, generator=generator, dtype=dtype) * std + mean, **options)


def bernoulli(input: Tensor, *, generator: Any = None) -> Tensor:
    """1 with the given probabilities, or else 0."""
    faults = ~((input >= 0) & (input <= 1))
    drawn = (rand(input.shape, generator=generator) < input).astype(input.dtype)
    return _unless(faults, drawn, "bernoulli: a probability is not from 0 to 1")


def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Any = None
) -> Tensor:
    """Positions in each row, drawn with chances in proportion to its weights."""
    if input.ndim not in (1, 2) or num_samples < 1:
        raise pw.ShapeError(f"multinomial: cannot draw {num_samples} from {input.shape}")
    weights, source = as_tensor(input).detach().float(), generator or default_generator
    is_short = (weights > 0).sum(-1, True) < (1 if replacement else num_samples)
    faults = is_short | (weights < 0) | ~weights.isfinite()
    # Each position arrives after an exponential wait, at the rate of its weight.
    shape = (*weights.shape[:-1], num_samples if replacement else 1, weights.size(-1))
    speeds = weights.unsqueeze(-2) / source.standard_exponential(shape, pw.float32)
    if replacement or num_samples == 1:
        drawn = speeds.argmax(-1)
    else:
        drawn = speeds.squeeze(-2).topk(num_samples).indices
    return _unless(
        faults, drawn, "multinomial: a weight is negative or not finite, or too few are above 0"
    )


def _unless(faults: Tensor, x: Tensor, message: str) -> Tensor:
    return Tensor._wrap(guard(node_of(x), node_of(faults), lambda _: RuntimeError(message)))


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
ones_like, full_like, rand_like, randn_like = _like(ones), _like(full), _like(rand), _like(randn)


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
