"""The graph node."""

from collections.abc import Callable
from itertools import count
from math import prod
from typing import Any, TypeAlias

from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import GradientError
from pyweb_tensor._src.graph.modes import modes
from pyweb_tensor._src.graph.shapes import Shape

next_serial = count().__next__

# See `autograd/rules`.
VJP: TypeAlias = tuple[Any, ...]
Rule: TypeAlias = Callable[["Node", int], VJP]


class Op:
    """A primitive. Instances are compared by identity; `pyweb_tensor._src.graph.primitives` holds them all."""

    def __init__(self, name: str, rule: Rule | None = None) -> None:
        self.name = name
        self.rule = rule  # Its gradient, unless that is in `autograd/rules`.

    def __repr__(self) -> str:
        return self.name


class Composite(Op):
    """An op that stands for the graph `define(*srcs, arg)`, which is only built to make a plan.

    One node costs Python far less than the several that it stands for. The graph may hold other
    composites, but no stored data and no guard, and has to depend on nothing but its arguments.
    Without a rule, its gradient is that of its definition.

    A back end that lists its name in `Target.fused_lowerings` tries `fused_lowering(*srcs, arg)` first. That
    gives the same value through a primitive that only such back ends have, or None.
    """

    def __init__(
        self,
        name: str,
        define: Callable[..., "Node"],
        rule: Rule | None = None,
        fused_lowering: Callable[..., "Node | None"] | None = None,
    ) -> None:
        super().__init__(name, rule)
        self.define = define
        self.fused_lowering = fused_lowering


class Node:
    """An array value, either stored or described by an op on other nodes.

    The value never changes. Its form changes once: a flush turns a node that is still held into
    a stored one and drops its sources.

    `arg` is the part of the op's setting that shapes a plan. `value` is the part that does not:
    a scalar's bits, a view's offset, or the stored data.
    """

    __slots__ = (
        "__weakref__",
        "arg",
        "depth",
        "device",
        "dtype",
        "op",
        "readers",
        "serial",
        "shape",
        "srcs",
        "tape",
        "value",
    )

    readers: set[Any]  # Unset until it has one: see `runtime/readers.py`.

    def __init__(
        self,
        op: Op,
        srcs: tuple["Node", ...],
        shape: Shape,
        dtype: DType,
        device: Any,
        depth: int,
        arg: Any = None,
        value: Any = None,
    ) -> None:
        self.op = op
        self.srcs = srcs
        self.shape = shape
        self.dtype = dtype
        self.device = device  # A back end, or None for the default one at the first flush.
        self.depth = depth  # The longest chain of pending ops that ends here.
        self.arg = arg
        self.value = value
        self.serial = next_serial()  # Order of creation, which is a topological order.
        self.tape: Any = None  # Its `autograd.tape.TapeNode`, if gradients flow through it.
        for src in srcs:
            if src.tape is not None:
                self.tape = src.tape.follow(self)
                break

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


def refuse_tracked(what: str, x: Node) -> None:
    """For a use of `x` that the tape cannot follow."""
    if x.tape is not None and modes.tracks_gradients:
        raise GradientError(f"{what} would lose this tensor's gradient; use .detach() on it first")
