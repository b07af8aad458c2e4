"""The state of a generator, and the draws that every distribution is made from."""

import math
import os
from collections.abc import Callable
from operator import index
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import DType, defaults, float64, uint32, working
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.creation import check_size, iota
from pyweb_tensor._src.graph.functions.reductions import guard
from pyweb_tensor._src.graph.modes import is_tracing, modes
from pyweb_tensor._src.graph.node import Node, apply, cast, where
from pyweb_tensor._src.graph.primitives import random as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import CONST
from pyweb_tensor._src.graph.primitives.random import WORD, Words, threefry
from pyweb_tensor._src.graph.shapes import Shape, as_shape, broadcast_shapes
from pyweb_tensor._src.tensor.device import backend_for
from pyweb_tensor._src.tensor.handle import node, operand, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.transforms.effects import each_time

# Counters that no element has as its index, from which new keys are made.
_CHILD, _SUCCESSOR = WORD, WORD - 1
# Each sample of `vmap` and each turn of a loop has a key of its own. This factor, 2^32 over the
# golden ratio, keeps the keys of nested ones apart.
_SPREAD = 0x9E3779B9


class Threefry:
    """A source of random bits: a 64-bit `key`, and a `counter` of the draws made with it.

    Both reach a kernel as run-time values, so no seed or draw needs a plan of its own.
    """

    def __init__(self, seed: Any = None) -> None:
        self.key: Words = (0, 0)
        self.counter = self._children = 0
        self.seed(seed)

    def seed(self, seed: Any = None) -> None:
        """Start the stream of this seed."""
        each_time(lambda seed: self._move_to(_key_for(seed), 0, 0), seed)

    def _move_to(self, key: Words, counter: int, children: int) -> None:
        self.key, self.counter, self._children = key, counter, children

    @property
    def state(self) -> dict[str, Any]:
        """All that the stream depends on. Assign it to return to that point."""
        position = {"key": list(self.key), "counter": self.counter}
        return {"bit_generator": "Threefry", "state": position, "spawned": self._children}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        if not isinstance(state, dict) or state.get("bit_generator") != "Threefry":
            raise ValueError("state: has to be one that came from this library's generators")
        low, high = state["state"]["key"]
        words = index(low), index(high), index(state["state"]["counter"])
        if not all(0 <= word <= WORD for word in words):
            raise ValueError(f"state: the key and the counter have to fit uint32, got {words}")
        each_time(self._move_to, words[:2], words[2], index(state.get("spawned", 0)))

    def spawn(self, n_children: int) -> list["Threefry"]:
        """New sources, independent of this one and of all that it has spawned."""
        children = [Threefry(0) for _ in range(n_children)]
        for child in children:
            each_time(self._give_key, child)
        return children

    def _give_key(self, child: "Threefry") -> None:
        child.key = threefry(self.key, (_CHILD, self._children))
        self._children += 1

    def _advance(self) -> tuple[int, int, int]:
        """The counter and the key for one draw, which no other draw gets."""
        words = (self.counter, *self.key)
        self.counter += 1
        if self.counter > WORD:
            self.key, self.counter = threefry(self.key, (_SUCCESSOR, 0)), 0
        return words


def _key_for(seed: Any) -> Words:
    """A hash of the seed, so that similar seeds give unrelated streams."""
    if seed is None:
        seed = int.from_bytes(os.urandom(8), "little")
    elif hasattr(seed, "generate_state"):  # NumPy's SeedSequence.
        seed = seed.generate_state(2)
    key = (0, 0)
    for item in np.asarray(seed, dtype=object).flat:
        if not hasattr(item, "__index__"):
            raise TypeError(f"seed: has to be None, an int or a sequence of ints, got {seed!r}")
        if (whole := index(item)) < 0:
            raise ValueError(f"seed: cannot be negative, got {whole}")
        for shift in range(0, whole.bit_length() or 1, 32):
            key = threefry(key, (whole >> shift & WORD, shift))
    return key


def word_nodes(source: Threefry) -> list[Node]:
    """The next draw's words as run-time scalars. Every draw takes its state through here."""
    words = each_time(source._advance)
    counter, low, high = [Node(CONST, (), (), uint32, None, 0, None, word) for word in words]
    for stream in modes.recording.streams if is_tracing() else ():
        high = high * _SPREAD + cast(stream, uint32)
    return [counter, low, high]


def draw(source: Threefry, op: Elementwise, shape: Shape, *params: Tensor) -> Tensor:
    """The next array from a sampler, whose parameters broadcast to `shape`."""
    nodes: list[Node] = [node(param) for param in params]
    device = next((param.device for param in nodes if param.device), None) or backend_for(None)
    dtype = op.results[nodes[-1].dtype if nodes else uint32]
    check_size(shape, dtype.itemsize, device)
    return wrap(apply(op, (iota(shape, device), *word_nodes(source), *nodes), shape, dtype))


def uniform(source: Threefry, shape: Shape, dtype: DType) -> Tensor:
    """In [0, 1). Here and below, the result is float32 unless `dtype` is float64."""
    if dtype is float64:
        return (draw(source, ops.BITS, shape) >> 11).astype(float64) * 2.0**-53
    return draw(source, ops.UNIFORM, shape)


def _inside(source: Threefry, shape: Shape) -> Tensor:
    """Uniform float64 values that are never 0, 1/2 or 1."""
    return ((draw(source, ops.BITS, shape) >> 11) | 1).astype(float64) * 2.0**-53


def exponential(source: Threefry, shape: Shape, dtype: DType) -> Tensor:
    """Never zero."""
    if dtype is float64:
        return -_inside(source, shape).log()
    return draw(source, ops.EXPONENTIAL, shape)


def normal(source: Threefry, shape: Shape, dtype: DType) -> Tensor:
    """Never zero."""
    if dtype is float64:
        radius = (2 * exponential(source, shape, dtype)).sqrt()
        return radius * (math.pi * _inside(source, shape)).cos()
    return draw(source, ops.NORMAL, shape)


# Checking the parameters and the size of a draw.

MAX_COUNT = 2_000_000_000  # Leaves room in int32 for any draw around such a mean.


class Rule(NamedTuple):
    """`is_broken` takes a number, an array or a tensor."""

    wanted: str
    is_broken: Callable[[Any], Any]


NON_NEGATIVE = Rule("at least 0", lambda x: x < 0)
POSITIVE = Rule("above 0", lambda x: x <= 0)
COUNT = Rule(f"from 0 to {MAX_COUNT}", lambda x: (x < 0) | (x > MAX_COUNT) | (x != x))
CHANCE = Rule("from 0 to 1", lambda x: (x < 0) | (x > 1) | (x != x))
SOME_CHANCE = Rule("above 0 and at most 1", lambda x: (x <= 0) | (x > 1) | (x != x))


def host_or_tensor(value: Any) -> Any:
    """A tensor, a Python number or a NumPy array."""
    if isinstance(value, (Tensor, int, float)):
        return value
    if isinstance(value, (list, tuple)) and any(isinstance(item, Tensor) for item in value):
        return wrap(node(value))
    return np.asarray(value)


def required(x: Tensor, faults: Any, message: str) -> Tensor:
    """`x`, unless there are faults: those raise now, or at a read if they are on a device."""
    if isinstance(faults, Tensor):
        return wrap(guard(node(x), node(faults), lambda _: ValueError(message)))
    if faults is not False and np.any(faults):
        raise ValueError(message)
    return x


def shape_of(name: str, size: Any, *shapes: Shape) -> Shape:
    """The shape of a draw with parameters of these shapes."""
    if size is None:
        return broadcast_shapes(name, (), *shapes)
    shape = as_shape(name, size)
    if broadcast_shapes(name, shape, *shapes) != shape:
        listed = " and ".join(map(str, shapes))
        raise ShapeError(f"{name}: parameters of shapes {listed} do not broadcast to size {shape}")
    return shape


def reals(
    name: str, size: Any, **params: tuple[Any, Rule | None]
) -> tuple[Shape, DType, list[Tensor]]:
    """The shape and float dtype of a draw, and its parameters in that dtype."""
    dtype = working(defaults.real)
    operands = [operand(value) for value, _ in params.values()]
    for x in operands:
        if isinstance(x, complex) or (isinstance(x, Node) and x.dtype.kind == "c"):
            raise DTypeError(f"{name}: parameters have to be real; take their .real")
        if isinstance(x, Node) and x.dtype is float64:
            dtype = float64
    tensors = []
    for x, (label, (value, rule)) in zip(operands, params.items(), strict=True):
        tensor = wrap(to_node(value, dtype) if isinstance(value, (list, tuple)) else cast(x, dtype))
        if rule:
            got = "" if isinstance(x, Node) else f", got {x}"
            faults = rule.is_broken(host_or_tensor(value))
            tensor = required(tensor, faults, f"{name}: {label} has to be {rule.wanted}{got}")
        tensors.append(tensor)
    return shape_of(name, size, *(tensor.shape for tensor in tensors)), dtype, tensors


def select(condition: Any, a: Any, b: Any) -> Tensor:
    return wrap(where(operand(condition), operand(a), operand(b)))
