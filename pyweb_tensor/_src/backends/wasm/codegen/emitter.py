"""Writing the scalar code of Python functions and fused kernels, four elements at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.backends.wasm.codegen import memory
from pyweb_tensor._src.backends.wasm.codegen.assembler import Function, Word
from pyweb_tensor._src.backends.wasm.codegen.expressions import EXPRESSIONS, narrowed
from pyweb_tensor._src.backends.wasm.codegen.lanes import (
    Lanes,
    constant,
    from_bits,
    smaller,
    splat,
    where,
)
from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.compiler.ir import INDEX, LOAD, PARAM, Instr, Store, needed
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.movement import GATHER

# Python functions as vector code: four threads run together, and a mask says which are active.


def has_expression(op: Op) -> bool:
    return op in EXPRESSIONS or (isinstance(op, ir.Vectorized) and has_expressions(op.function))


def has_expressions(function: ir.Function) -> bool:
    return all(has_expression(s.op) for s in ir.walk(function.body) if isinstance(s, ir.Compute))


def run_vectorized(op: ir.Vectorized, args: Sequence[Lanes], active: Lanes) -> Lanes:
    writer = Statements(active.f, op.function, dict(enumerate(args)), active)
    writer.block(op.function.body)
    return writer.values[op.result]


class Statements:
    def __init__(
        self, f: Function, function: ir.Function, inputs: dict[int, Lanes], active: Lanes
    ) -> None:
        self.f = f
        self.function = function
        self.inputs = inputs
        self.active = active.variable()
        self.values = {
            value: constant(f, function.dtypes[value]._compute_type, 0).variable()
            for value in function.variables
        }
        self.loops: list[tuple[Lanes, Lanes]] = []  # For each, who goes on and who has broken out.
        self.masks: list[Lanes] = []  # Those of the branches and loops around the statement.

    def block(self, body: ir.Body) -> None:
        for statement in body:
            self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        dtypes = self.function.dtypes
        match statement:
            case ir.Constant(value, bits):
                self.define(value, from_bits(self.f, dtypes[value]._compute_type, bits))
            case ir.Input(value, number):
                self.define(value, self.inputs[number])
            case ir.Compute(value, op, args):
                operands = [self.values[arg] for arg in args]
                if isinstance(op, ir.Vectorized):
                    self.define(value, run_vectorized(op, operands, self.active))
                else:
                    self.define(value, narrowed(EXPRESSIONS[op](*operands), dtypes[value]))
            case ir.If():
                self.branch(statement)
            case ir.Loop() | ir.For():
                self.loop(statement)
            case _:
                if statement != ir.RETURN:
                    leavers = self.loops[-1][statement == ir.BREAK]
                    leavers.set(leavers | self.active)
                self.active.set(self.active.like(0))

    def define(self, value: int, result: Lanes) -> None:
        if value in self.function.variables:
            self.values[value].set(where(self.active, result, self.values[value]))
        else:
            self.values[value] = result.variable()  # It may be the locals of a variable.

    def enters(self, body: ir.Body) -> Word:
        return self.active.any()

    def if_entered(self, body: ir.Body) -> None:
        with self.f.when(self.enters(body)):
            self.block(body)

    @contextmanager
    def scope(self, *masks: Lanes) -> Iterator[None]:
        outside = self.values, self.masks
        self.values, self.masks = dict(self.values), [*self.masks, *masks]
        yield
        self.values, self.masks = outside

    def branch(self, statement: ir.If) -> None:
        condition = self.values[statement.condition]
        waiting = (self.active & ~condition).variable()
        self.active.set(self.active & condition)
        with self.scope(waiting):
            self.if_entered(statement.body)
        if statement.otherwise:
            done = self.active.variable()
            self.active.set(waiting)
            waiting.set(done)
            with self.scope(waiting):
                self.if_entered(statement.otherwise)
        self.active.set(self.active | waiting)

    def loop(self, statement: ir.Loop | ir.For) -> None:
        f, nobody = self.f, self.active.like(0)
        going_on, finished = nobody.variable(), nobody.variable()
        self.loops.append((going_on, finished))
        with self.scope(going_on, finished):
            if isinstance(statement, ir.For):
                counter = self.values[statement.value] = self.values[statement.start].variable()
            with f.nested("block") as end, f.nested("loop") as again:
                if isinstance(statement, ir.For):
                    is_inside = counter < self.values[statement.stop]
                    finished.set(finished | (self.active & ~is_inside))
                    self.active.set(self.active & is_inside)
                f.jump(end, self.enters(statement.body) < 1)
                self.block(statement.body)
                self.active.set(self.active | going_on)
                going_on.set(nobody)
                if isinstance(statement, ir.For):
                    counter.set(counter + 1)
                f.jump(again)
        self.active.set(finished)
        self.loops.pop()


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
        if isinstance(op, ir.Vectorized):
            return run_vectorized(op, args, point.active())
        return narrowed(EXPRESSIONS[op](*args), dtype)
