"""One draw of random values, from the host's stream or the device's."""

import math
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.graph.dtypes import (
    INT_RANGE,
    DType,
    bfloat16,
    bool_,
    float16,
    float32,
    float64,
    int64,
    real_dtype,
    working,
)
from pyweb_tensor._src.graph.functions.creation import check_size
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node, cast, constant
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.handle import layout_of, node_of, to_node
from pyweb_tensor._src.tensor.interop import note_fallback
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.torch._counts import SAMPLERS
from pyweb_tensor.torch._devices import device
from pyweb_tensor.torch._twister import Twister
from pyweb_tensor.torch.random import Generator, cuda_generator, default_generator

if TYPE_CHECKING:
    from pyweb_tensor.torch._base import TensorBase

_DIGITS = {bfloat16: 8, float16: 11, float32: 24, float64: 53}
_MOST_COUNTS = 1 << 14  # The host draws counts in a Python loop, which is too slow for more.
_LARGEST_MEAN = 1e9  # Beyond it, rejection loses too many digits in its logarithms.


def _number(x: Any) -> Any:
    """A parameter as a Python number. One that `compile` follows from call to call stays so."""
    return x.item() if isinstance(x, (Tensor, np.generic)) else x


class Draw:
    """The values for one tensor. Each method checks its parameters and gives a node.

    `order` lists the dimensions as they lie in memory, which is the order that PyTorch fills in.
    """

    def __init__(
        self,
        name: str,
        shape: Shape,
        dtype: DType,
        place: device,
        generator: Any,
        order: list[int] | None = None,
        is_dense: bool = True,
    ) -> None:
        self.name, self.shape, self.dtype, self.place = name, shape, dtype, place
        self.order, self.is_dense = order, is_dense
        self.count = math.prod(shape)
        if generator is None:
            generator = default_generator if place.type == "cpu" else cuda_generator
        elif not isinstance(generator, Generator) and not hasattr(generator, "bit_generator"):
            raise TypeError(f"{name}: generator has to be a torch.Generator, got {generator!r}")
        self.generator = generator
        self.host: Twister | None = None
        # A recording would keep a host's values as constants, and give them at every replay.
        is_on_host = isinstance(generator, Generator) and generator.device.type == "cpu"
        if is_on_host and place.type != "meta" and not is_recording():
            check_size(shape, dtype.itemsize, place._backend)
            self.host = generator._twister

    @classmethod
    def like(
        cls,
        name: str,
        x: "TensorBase",
        generator: Any,
        dtype: DType | None = None,
        place: device | None = None,
        in_place: bool = False,
    ) -> "Draw":
        """For `x` itself, or for a new tensor whose dimensions lie in the same order."""
        view, order = layout_of(x), None
        strides = [stride for size, stride in zip(*view[:2], strict=True) if size > 1]
        if 0 not in strides and strides != sorted(strides, reverse=True):
            order = sorted(range(x.ndim), key=lambda axis: -view.strides[axis])
        is_dense = x.is_contiguous() if in_place else order is None
        dtype, place = dtype or x.dtype._plain, place or x.device
        return cls(name, view.shape, dtype, place, generator, order, is_dense)

    @property
    def on_device(self) -> "pw.random.Generator":
        """The device's stream."""
        return pw.random.Generator(self.generator.bit_generator)

    def _require(self, holds: Any, wanted: str, *got: Any) -> None:
        if not holds:
            raise RuntimeError(f"{self.name}: needs {wanted}, got {' and '.join(map(str, got))}")

    def _require_floats(self, kinds: str = "f") -> None:
        self._require(self.dtype.kind in kinds, "a floating point dtype", self.dtype)

    def _node(self, values: Any) -> Node:
        """The result, from a tensor or from the host's flat array."""
        if isinstance(values, Tensor):
            return cast(node_of(values), self.dtype)
        if self.order is None:
            return to_node(values.reshape(self.shape), self.dtype)
        values = values.reshape([self.shape[axis] for axis in self.order])
        return to_node(values.transpose(np.argsort(self.order)), self.dtype)

    def _unit(self) -> Any:
        """Uniform between 0 and 1, for a formula that takes arrays and tensors alike."""
        if self.host:
            return self.host.unit(self.count)
        return self.on_device.random(self.shape, self._precision).clip(2.0**-54)

    @property
    def _precision(self) -> DType:
        return float64 if self.dtype is float64 else float32

    def _complex(self, method: Any, *params: Any) -> Node:
        """A real and an imaginary part for each element."""
        order = self.order and [*self.order, len(self.shape)]
        shape, dtype = (*self.shape, 2), real_dtype(self.dtype)
        parts = Draw(self.name, shape, dtype, self.place, self.generator, order, self.is_dense)
        pairs = wrap(method(parts, *params))
        return self._node(pairs[..., 0] + pairs[..., 1] * 1j)

    def uniform(self, low: Any = 0, high: Any = 1) -> Node:
        low, high = _number(low), _number(high)
        self._require_floats("fc")
        self._require(0 <= high - low < math.inf, "finite bounds with from <= to", low, high)
        if self.dtype.kind == "c":
            return self._complex(Draw.uniform, low, high)
        if self.host:
            return self._node(self.host.uniform(self.count, self.dtype, low, high))
        unit = self.on_device.random(self.shape, self._precision)
        values = (unit * (high - low) + low).astype(self.dtype)
        return self._node(pw.where(values == wrap(constant(high, self.dtype)), low, values))

    def normal(self, mean: Any = 0, std: Any = 1) -> Node:
        mean, std = _number(mean), _number(std)
        self._require_floats("fc")
        self._require(std >= 0, "std >= 0", std)
        if self.dtype.kind == "c":
            return self._complex(Draw.normal, mean, std / math.sqrt(2))
        if self.host:
            return self._node(self.host.normal(self.count, self.dtype, mean, std, self.is_dense))
        return self._node(self.on_device.standard_normal(self.shape, self._precision) * std + mean)

    def truncated_normal(self, mean: float, std: float, low: float, high: float) -> Node | None:
        """None where the device has to draw it."""
        self._require_floats()
        params = map(_number, (mean, std, low, high))
        values = self.host and self.host.truncated_normal(self.count, self.dtype, *params)
        return None if values is None else self._node(values)

    def log_normal(self, mean: Any, std: Any) -> Node:
        mean, std = _number(mean), _number(std)
        self._require_floats()
        self._require(std > 0, "std > 0", std)
        if self.host:
            return self._node(np.exp(self.host.paired_normal(self.count) * std + mean))
        normal = self.on_device.standard_normal(self.shape, self._precision)
        return self._node((normal * std + mean).exp())

    def exponential(self, rate: Any = 1) -> Node:
        rate = _number(rate)
        self._require_floats()
        self._require(rate > 0, "lambd > 0", rate)
        if self.host:
            return self._node(np.log1p(-self._unit()) / -rate)
        return self._node(self.on_device.standard_exponential(self.shape, self._precision) / rate)

    def cauchy(self, median: Any, sigma: Any) -> Node:
        median, sigma = _number(median), _number(sigma)
        self._require_floats()
        self._require(sigma > 0, "sigma > 0", sigma)
        tan: Any = np.tan if self.host else pw.tan
        return self._node(median + sigma * tan(math.pi * (self._unit() - 0.5)))

    def geometric(self, p: Any) -> Node:
        p = _number(p)
        self._require(0 < p < 1, "0 < p < 1", p)
        library: Any = np if self.host else pw
        return self._node(library.ceil(library.log(self._unit()) / math.log1p(-p)))

    def bernoulli(self, p: Any) -> Node:
        """`p` is a number, or a tensor that broadcasts."""
        if not isinstance(p, Tensor):
            self._require(0 <= p <= 1, "0 <= p <= 1", p)
            return self._node(self._unit() < p)
        chances = wrap(to_node(p.detach()))
        self._require(chances.dtype.kind == "f", "floating point probabilities", chances.dtype)
        dtype = working(chances.dtype)
        unit = Draw(self.name, self.shape, dtype, self.place, self.generator, self.order).uniform()
        hits = wrap(unit) < pw.broadcast_to(chances, self.shape)
        faults = ~((chances >= 0) & (chances <= 1))
        return unless(faults, self._node(hits), f"{self.name}: a probability is not from 0 to 1")

    def _counts(self, name: str, limits: tuple[float, ...], *params: Tensor) -> Node:
        """`name` is a method of the device's stream, which also reports bad parameters."""
        if self.host and self.count <= _MOST_COUNTS and self.place.blocking_reads != "none":
            before = counters.readbacks
            flat = [np.broadcast_to(x.numpy(), self.shape).ravel() for x in params]
            if counters.readbacks > before:
                note_fallback(f"torch.{name}")
            if all(((x >= 0) & (x <= most)).all() for x, most in zip(flat, limits, strict=True)):
                return self._node(self.host.one_by_one(SAMPLERS[name], *flat))
        return self._node(getattr(self.on_device, name)(*params))

    def poisson(self, mean: Tensor) -> Node:
        return self._counts("poisson", (_LARGEST_MEAN,), mean)

    def binomial(self, trials: Tensor, p: Tensor) -> Node:
        return self._counts("binomial", (_LARGEST_MEAN, 1), trials, p)

    def integers(self, low: Any, high: Any) -> Node:
        """Without `high`, up to the last integer that the dtype holds exactly."""
        self._require(self.dtype.kind != "c", "a real dtype", self.dtype)
        is_wide = self.dtype.itemsize == 8 if low is None and high is None else None
        if self.dtype.kind == "f":
            least, most = INT_RANGE[int64]
            high = 2 ** _DIGITS[self.dtype] + 1 if high is None else high
        else:
            least, most = (0, 1) if self.dtype is bool_ else INT_RANGE[self.dtype]
        low, high = 0 if low is None else index(low), most + 1 if high is None else index(high)
        self._require(low < high, "from < to", low, high)
        self._require(least <= low and high - 1 <= most, f"bounds that fit {self.dtype}", low, high)
        if self.host:
            return self._node(self.host.integers(self.count, low, high, is_wide))
        wide = pw.uint64 if high > 2**63 else int64 if max(-low, high) > 2**31 else pw.int32
        return self._node(self.on_device.integers(low, high, self.shape, wide))

    def permutation(self) -> Node:
        most = 2 ** _DIGITS[self.dtype] if self.dtype in _DIGITS else INT_RANGE[self.dtype][1]
        self._require(self.count - 1 <= most, f"an n that fits {self.dtype}", self.count)
        return self._node((self.host or self.on_device).permutation(self.count))


def unless(faults: Tensor, value: Node, message: str) -> Node:
    """`value`, which raises when it is read if there are faults."""
    from pyweb_tensor._src.graph.functions.reductions import guard

    return guard(value, node_of(faults), lambda _: RuntimeError(message))
