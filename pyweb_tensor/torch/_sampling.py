"""PyTorch's functions that make random tensors."""

from collections.abc import Callable
from operator import index
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import DType, as_dtype, defaults, float64, int64, working
from pyweb_tensor._src.graph.functions.sorting import argsort
from pyweb_tensor._src.graph.node import Node, cast, regardless_of
from pyweb_tensor._src.graph.shapes import as_shape, broadcast_shapes
from pyweb_tensor._src.tensor.handle import node_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor, wrap
from pyweb_tensor.torch import _dtypes
from pyweb_tensor.torch._base import TensorBase, created
from pyweb_tensor.torch._devices import checked, resolved
from pyweb_tensor.torch._draws import Draw, unless
from pyweb_tensor.torch._names import unpacked


def _delivered(result: Any, out: Any) -> Any:
    if out is None:
        return result
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def _new(
    name: str,
    size: Any,
    default: DType,
    sample: Callable[[Draw], Node],
    *,
    generator: Any = None,
    out: Any = None,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Any:
    """A new tensor of one draw. Its keywords are those that every creation function takes."""
    if layout not in (None, _dtypes.strided):
        raise NotImplementedError(f"{name}: only the strided layout exists, got {layout}")
    if out is not None:
        dtype, device = dtype or out.dtype, device or out.device
    place, plain = resolved(device), default if dtype is None else _plain_dtype(dtype)
    values = sample(Draw(name, as_shape(name, size), plain, place, generator))
    return _delivered(created(values, place, requires_grad), out)


def _new_like(
    name: str,
    input: TensorBase,
    sample: Callable[[Draw], Node],
    *,
    dtype: Any = None,
    device: Any = None,
    memory_format: Any = None,
    **options: Any,
) -> Any:
    plain, place = input.dtype._plain if dtype is None else _plain_dtype(dtype), checked(device)

    def in_its_order(draw: Draw) -> Node:
        if memory_format is not _dtypes.contiguous_format:
            draw = Draw.like(name, input, draw.generator, plain, place)
        return sample(draw)

    return _new(name, input.shape, plain, in_its_order, device=place or input.device, **options)


def _plain_dtype(dtype: Any) -> DType:
    return {float: float64, int: int64}.get(dtype) or as_dtype(dtype)


def _size(name: str, sizes: tuple[Any, ...], size: Any) -> Any:
    if (size is None) == (not sizes):
        raise TypeError(f"{name}: needs one size, as in {name}(2, 3) or {name}(())")
    return unpacked(sizes) if size is None else size


def rand(*sizes: Any, size: Any = None, **options: Any) -> Any:
    """Uniform in [0, 1)."""
    return _new("rand", _size("rand", sizes, size), defaults.of_torch.real, Draw.uniform, **options)


def randn(*sizes: Any, size: Any = None, **options: Any) -> Any:
    """Normal, with mean 0 and variance 1."""
    size = _size("randn", sizes, size)
    return _new("randn", size, defaults.of_torch.real, Draw.normal, **options)


def randint(low: Any = 0, high: Any = None, size: Any = None, **options: Any) -> Any:
    """Uniform integers in [low, high). `low` may be left out."""
    if size is None:
        high, size = None, high
    if not isinstance(size, (tuple, list)):
        raise TypeError("randint: needs a size, as in randint(0, 10, (3,))")
    bounds = (0, low) if high is None else (low, high)
    return _new("randint", size, int64, lambda draw: draw.integers(*bounds), **options)


def randperm(n: int, **options: Any) -> Any:
    """The integers below `n` in a random order."""
    return _new("randperm", (index(n),), int64, Draw.permutation, **options)


def rand_like(input: TensorBase, **options: Any) -> Any:
    """`rand`, with the shape of `input` and by default its dtype and device."""
    return _new_like("rand_like", input, Draw.uniform, **options)


def randn_like(input: TensorBase, **options: Any) -> Any:
    """`randn`, with the shape of `input` and by default its dtype and device."""
    return _new_like("randn_like", input, Draw.normal, **options)


def randint_like(input: TensorBase, low: Any = 0, high: Any = None, **options: Any) -> Any:
    """`randint`, with the shape of `input` and by default its dtype and device."""
    bounds = (0, low) if high is None else (low, high)
    return _new_like("randint_like", input, lambda draw: draw.integers(*bounds), **options)


# Draws whose parameters are tensors. Their gradients are zero.


def _values(x: Any) -> Any:
    """A parameter as a number, or as a plain tensor through which no gradient flows."""
    return wrap(to_node(x.detach())) if isinstance(x, PlainTensor) else x


def _result(value: Node, like: TensorBase, *params: Any, out: Any = None) -> Any:
    tracked = [node_of(x) for x in params if isinstance(x, PlainTensor) and x.requires_grad]
    result = created(value, like.device)
    if tracked:
        result = result._wrap(regardless_of(node_of(result), *tracked))
    return _delivered(result, out)


def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, **options: Any) -> Any:
    """Normal. Either `size` is given, or one of `mean` and `std` is a tensor."""
    tensors = [x for x in (mean, std) if isinstance(x, TensorBase)]
    if size is not None:
        real = defaults.of_torch.real
        return _new("normal", size, real, lambda draw: draw.normal(mean, std), **options)
    if not tensors:
        raise TypeError("normal: with two numbers it needs a size, as in normal(0, 1, (3,))")
    return _normal_of(_values(mean), _values(std), tensors, **options)


def _normal_of(
    mean: Any, std: Any, tensors: list[TensorBase], *, generator: Any = None, out: Any = None
) -> Any:
    like, shape = tensors[0], broadcast_shapes("normal", *(tuple(x.shape) for x in tensors))
    draw = Draw("normal", shape, like.dtype._plain, like.device, generator)
    if isinstance(std, PlainTensor):
        scaled = node_of(wrap(draw.normal()) * std)
        noise = unless(~(std >= 0), scaled, "normal: a std is negative or NaN")
    else:
        noise = draw.normal(0, std)
    return _result(cast(node_of(wrap(noise) + mean), draw.dtype), like, *tensors, out=out)


def bernoulli(
    input: TensorBase, p: float | None = None, *, generator: Any = None, out: Any = None
) -> Any:
    """1 with the probabilities in `input`, or with `p` throughout, and else 0."""
    dtype = (input if out is None else out).dtype._plain
    draw = Draw("bernoulli", tuple(input.shape), dtype, input.device, generator)
    return _result(draw.bernoulli(input if p is None else p), input, input, out=out)


def poisson(input: TensorBase, generator: Any = None) -> Any:
    """Poisson counts with the given means."""
    draw = Draw("poisson", tuple(input.shape), input.dtype._plain, input.device, generator)
    return _result(draw.poisson(_values(input)), input, input)


def binomial(count: TensorBase, prob: TensorBase, generator: Any = None) -> Any:
    """The successes in `count` trials."""
    trials, chance = pw.broadcast_arrays(_values(count), _values(prob))
    draw = Draw("binomial", trials.shape, count.dtype._plain, count.device, generator)
    return _result(draw.binomial(trials, chance), count)


def multinomial(
    input: TensorBase,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Any = None,
    out: Any = None,
) -> Any:
    """Positions in each row, drawn with chances in proportion to its weights."""
    count, shape = index(num_samples), tuple(input.shape)
    if input.ndim not in (1, 2) or count < 1 or shape[-1] < (1 if replacement else count):
        way = "with" if replacement else "without"
        raise RuntimeError(f"multinomial: cannot draw {count} {way} replacement from {shape}")
    if not input.is_floating_point():
        raise RuntimeError(f"multinomial: the weights have to be floats, got {input.dtype}")
    weights = _values(input).astype(working(input.dtype._plain))
    if replacement and count > 1:
        draw = Draw("multinomial", (*shape[:-1], count), float64, input.device, generator)
        drawn = _by_share(weights, wrap(draw.uniform()))
    else:  # Each position arrives after an exponential wait, at the rate of its weight.
        waits = Draw.like("multinomial", input, generator, weights.dtype).exponential()
        speeds = weights / wrap(waits)
        if count == 1:
            drawn = speeds.argmax(-1, keepdims=True)
        else:
            drawn = wrap(argsort(node_of(speeds), True, count))
    faults = ~((weights >= 0) & (weights < pw.inf) & (weights.max(-1, keepdims=True) > 0))
    message = "multinomial: a weight is negative or not finite, or none in a row is above 0"
    return _result(unless(faults, cast(node_of(drawn), int64), message), input, out=out)


def _by_share(weights: PlainTensor, points: PlainTensor) -> PlainTensor:
    """Where points in [0, 1) fall, when each row's weights divide that interval.

    The shares are integers, whose sums are exact in any order, so a weight of zero is never drawn.
    All rows lie end to end, for one search.
    """
    width = weights.shape[-1]
    rows = weights.reshape(-1, width)
    scale = 2.0 ** (62 - rows.size.bit_length())
    shares = (rows / rows.max(-1, keepdims=True) * scale).astype(int64)
    ends, totals = pw.cumsum(shares.reshape(-1)), shares.sum(-1, keepdims=True)
    starts = ends.reshape(rows.shape)[:, -1:] - totals
    offsets = (points.reshape(len(rows), points.shape[-1]) * totals.astype(float64)).astype(int64)
    found = pw.searchsorted(ends, starts + pw.minimum(offsets, totals - 1), side="right")
    return (found % width).reshape(points.shape)


def standard_gamma(shape: TensorBase, generator: Any = None) -> Any:
    """Gamma values of these shapes, from the device's stream. They have no gradients."""
    draw = Draw.like("standard_gamma", shape, generator)
    values = draw.on_device.standard_gamma(_values(shape), dtype=working(draw.dtype))
    return _result(cast(node_of(values), draw.dtype), shape)
