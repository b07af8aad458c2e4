"""Writing a fused kernel's scalar code, for the four elements of a point at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TypeAlias

from pyweb_tensor.codegen.wasm import memory
from pyweb_tensor.codegen.wasm.assembler import Function, Word
from pyweb_tensor.codegen.wasm.forms import FORMS, narrowed
from pyweb_tensor.codegen.wasm.lanes import Lanes, smaller, splat
from pyweb_tensor.codegen.wasm.signature import UNIT, ZERO, Signature
from pyweb_tensor.codegen.wasm.statements import run_vectorized
from pyweb_tensor.compiler.ir import INDEX, LOAD, PARAM, Instr, Store, needed
from pyweb_tensor.compiler.statements import Vectorized
from pyweb_tensor.core.dtypes import DType
from pyweb_tensor.ops.movement import GATHER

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
    def live(self) -> Lanes:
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
            return point.indices(ref).to(dtype._register)
        if op is GATHER:
            extent = self.f.argument(self.signature.offset_at(ref) + 1)
            indices = smaller(args[0].to("u"), splat(extent - 1)) + splat(self.offset(ref))
            return memory.load_each(memory.addresses_of(self.buffer(ref), indices, dtype), dtype)
        if op is LOAD and args:
            return memory.load_likely_run(self.buffer(ref), point.indices(ref), dtype, args[0])
        if op is LOAD:
            return point.load(ref, dtype)
        if isinstance(op, Vectorized):
            return run_vectorized(op, args, point.live())
        return narrowed(FORMS[op](*args), dtype)
