"""What the compiler takes, a graph's structure and a device's limits, and the plan it gives."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

from pyweb_tensor._src.compiler.ir import NO_SHIFT, Call, Kernel
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.node import Op
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import size_class


class Record(NamedTuple):
    """A node without its value. A program is a list of these, each after its sources."""

    op: Op
    shape: Shape
    dtype: DType
    arg: Any
    srcs: tuple[int, ...]
    held: bool  # Something outside this graph refers to it.
    wanted: bool  # It has to be stored.
    shift: int = NO_SHIFT  # For a view or an update: the record whose value adds to its offset.

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


class Target(NamedTuple):
    """A back end's limits and preferences."""

    max_buffer_bytes: int
    max_chunk_bytes: int  # How much of a buffer one binding can reach.
    max_bindings: int
    parts: Callable[[Kernel], int]  # How many partial results to split a reduction into.
    scratch: Callable[[Call], list[tuple[DType, int]]]  # The working arrays of a routine.
    fused_lowerings: tuple[str, ...] = ()  # The composites that it has a kernel of its own for.

    def needs_chunks(self, nbytes: int) -> bool:
        """Whether a tensor of this size can be stored, but not bound whole."""
        limit, window = self.max_buffer_bytes, self.max_chunk_bytes
        return window // 2 < nbytes <= limit and size_class(nbytes, limit) > window


class Plan(NamedTuple):
    """Kernels whose buffers are slots. The first slots are the inputs; the rest are allocated."""

    kernels: tuple[Kernel | Call, ...]
    capacities: tuple[int, ...]  # Bytes in each slot.
    inputs: tuple[int, ...]  # The record in each input slot.
    outputs: tuple[tuple[int, int], ...]  # (record, slot)
    overwritten: tuple[int, ...]  # Input records whose buffers the plan takes over.
