"""Writing a fused kernel's scalar code, for the four elements of a point at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.backends.wasm.codegen import memory
from pyweb_tensor._src.backends.wasm.codegen.assembler import Function, Word
from pyweb_tensor._src.backends.wasm.codegen.expressions import EXPRESSIONS, narrowed
from pyweb_tensor._src.backends.wasm.codegen.lanes import Lanes, smaller, splat
from pyweb_tensor._src.backends.wasm.codegen.statements import run_vectorized
from pyweb_tensor._src.compiler.ir import INDEX, LOAD, PARAM, Instr, Store, needed
from pyweb_tensor._src.compiler.statements import Vectorized
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives.movement import GATHER

# All that a fused kernel's module depends on, and where it finds the rest among its arguments.

# The classes of a stride.
ZERO, UNIT, OTHER = "0", "1", "n"
SCALAR_WORDS = 4


class Signature(NamedTuple):
    """The arguments are each access's buffer; then each dimension's size and its part in a task;
    then each access's offset, extent and strides; and then the scalars."""

    roles: str
    vector: int  # The dimension that the lanes run along,
    panel_rows: int  # or for a blocked matrix product, the rows that it does at once.
    code: tuple[Instr, ...]
    stores: tuple[Store, ...]
    strides: tuple[str, ...]  # The classes of each access.

    def dims(self, roles: str) -> list[int]:
        return [dim for dim, role in enumerate(self.roles) if role in roles]

    def size_at(self, dim: int) -> int:
        return len(self.strides) + 2 * dim

    def offset_at(self, access: int) -> int:
        return self.size_at(len(self.roles)) + access * (2 + len(self.roles))

    def scalar_at(self, scalar: int) -> int:
        return self.offset_at(len(self.strides)) + scalar * SCALAR_WORDS


Values: TypeAlias = dict[int, Lanes]  # By instruction.


class Point(ABC):
    """Four places in the kernel's space. Lanes beyond its edge have the last place inside."""

    @abstractmethod
    def indices(self, access: int) -> Lanes: ...

    @abstractmethod
    def load(self, access: int, dtype: DType) -> Lanes: ...

    @abstractmethod
    def store(self, access: int, value: Lanes, dtype: DType) -> None: ...

    @abstractmethod
    def active(self) -> Lanes:
        """The lanes whose loads give real elements."""


class Emitter:
    def __init__(self, signature: Signature, features: frozenset[str]) -> None:
        self.signature = signature
        self.f = Function(features)
        self.accesses = range(len(signature.strides))

    def buffer(self, access: int) -> Word:
        return self.f.argument(access)

    def size(self, dim: int) -> Word:
        return self.f.argument(self.signature.size_at(dim))

    def tile(self, dim: int) -> Word:
        return self.f.argument(self.signature.size_at(dim) + 1)

    def offset(self, access: int) -> Word:
        return self.f.argument(self.signature.offset_at(access))

    def stride(self, access: int, dim: int) -> Word:
        return self.f.argument(self.signature.offset_at(access) + 2 + dim)

    def advanced(self, index: Word, access: int, dim: int, coordinate: Word) -> Word:
        kind = self.signature.strides[access][dim]
        if kind == ZERO:
            return index
        return index + (coordinate if kind == UNIT else coordinate * self.stride(access, dim))

    def evaluate(self, point: Point, targets: Iterable[int], known: Values) -> Values:
        """Compute `targets`, and return them along with everything else now at hand."""
        code, values = self.signature.code, dict(known)
        for at in needed(code, targets, known):
            values[at] = self._compute(point, code[at], [values[arg] for arg in code[at].args])
        return values

    def store(self, point: Point, stores: list[Store], known: Values) -> None:
        values = self.evaluate(point, [store.value for store in stores], known)
        for access, value in stores:
            point.store(access, values[value], self.signature.code[value].dtype)

    def _compute(self, point: Point, instr: Instr, args: list[Lanes]) -> Lanes:
        op, dtype, _, ref = instr
        if op is PARAM:
            return memory.load_argument(self.f, self.signature.scalar_at(ref), dtype)
        if op is INDEX:
            return point.indices(ref).to(dtype._compute_type)
        if op is GATHER:
            extent = self.f.argument(self.signature.offset_at(ref) + 1)
            indices = smaller(args[0].to("u"), splat(extent - 1)) + splat(self.offset(ref))
            return memory.load_each(memory.addresses_of(self.buffer(ref), indices, dtype), dtype)
        if op is LOAD and args:
            return memory.load_likely_run(self.buffer(ref), point.indices(ref), dtype, args[0])
        if op is LOAD:
            return point.load(ref, dtype)
        if isinstance(op, Vectorized):
            return run_vectorized(op, args, point.active())
        return narrowed(EXPRESSIONS[op](*args), dtype)
