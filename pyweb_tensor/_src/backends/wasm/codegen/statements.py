"""Python functions as vector code: four threads run together, and a mask says which are active."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyweb_tensor._src.backends.wasm.codegen.assembler import Function, Word
from pyweb_tensor._src.backends.wasm.codegen.expressions import EXPRESSIONS, narrowed
from pyweb_tensor._src.backends.wasm.codegen.lanes import Lanes, constant, from_bits, where
from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.primitives import Op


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
        match statement:
            case ir.Constant(value, bits):
                self.define(
                    value, from_bits(self.f, self.function.dtypes[value]._compute_type, bits)
                )
            case ir.Input(value, number):
                self.define(value, self.inputs[number])
            case ir.Compute(value, op, args):
                operands = [self.values[arg] for arg in args]
                if isinstance(op, ir.Vectorized):
                    self.define(value, run_vectorized(op, operands, self.active))
                else:
                    self.define(
                        value, narrowed(EXPRESSIONS[op](*operands), self.function.dtypes[value])
                    )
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
