"""Collecting the statements of one function."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor.compiler import statements as ir
from pyweb_tensor.core.dtypes import DType, Scalar, defaults, float64, int32, int64
from pyweb_tensor.core.encoding import to_bits
from pyweb_tensor.core.errors import KernelError
from pyweb_tensor.kernels.source import Definition
from pyweb_tensor.ops.elementwise import COPY, WHERE, Elementwise

MAX_STEPS = 50_000
MAX_BLOCKS = 40  # WGSL compilers refuse much deeper braces.

# Statements, and lists of them that are filled in later. So are the bodies inside them.
Block: TypeAlias = list[Any]
Facts: TypeAlias = frozenset[tuple[int, int]]  # Pairs of integers, the first known to be less.


class RefusalError(Exception):
    """Why some Python cannot be compiled. It becomes a `KernelError` that shows the place."""


class Place(NamedTuple):
    definition: Definition
    node: Any


class Check(NamedTuple):
    """Something that can go wrong at run time."""

    error: type[Exception]
    message: str
    place: Place

    def failure(self) -> Exception:
        definition, node = self.place
        return self.error(f"{definition.name}: {self.message}\n{definition.quote(node)}")


class Code:
    """Python's own floats and ints have the dtypes `real` and `integer`, as wide as any input."""

    place: Place  # What is being compiled.

    def __init__(self, inputs: list[DType], fastmath: bool) -> None:
        self.real = float64 if any(d._register in "dz" for d in inputs) else defaults.real
        self.integer = int64 if any(d._register in "dzIU" for d in inputs) else int32
        self.fastmath = fastmath
        self._steps = 0
        self.dtypes: list[DType] = []
        self.variables: set[int] = set()
        self.parameters: list[DType] = []
        self.memories: list[ir.Memory] = []
        self.rows: dict[int, int] = {}  # By memory: see `ir.Function.rows`.
        self.prologue: Block = []
        self.block: Block = []
        self.computed: dict[Any, int] = {}  # The values in scope, by how they were made.
        self.facts: Facts = frozenset()
        self.checks: list[Check] = []
        self.fault = self.variable(int32)  # The number of a check that failed, counting from 1.
        self.barriers = 0  # In a block, a barrier is its `Place`.
        self.exits: list[Block] = []  # Where a thread ends, and reports its fault.
        self.loops = 0
        self.grid: Any = None  # The `grid.Grid` of a kernel.
        self._constants: dict[tuple[DType, int], int] = {}
        self._depth = 0

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise RefusalError(
                f"with its helpers written out, this is over the limit of {MAX_STEPS} operations; "
                "use a loop for what repeats, or split the kernel"
            )

    def value(self, dtype: DType) -> int:
        self.step()
        self.dtypes.append(dtype)
        return len(self.dtypes) - 1

    def variable(self, dtype: DType) -> int:
        self.variables.add(variable := self.value(dtype))
        return variable

    def constant(self, number: Scalar, dtype: DType) -> int:
        return self.with_bits(to_bits(number, dtype), dtype)

    def with_bits(self, bits: int, dtype: DType) -> int:
        if (dtype, bits) not in self._constants:
            self._constants[dtype, bits] = self.value(dtype)
            self.prologue.append(ir.Constant(self._constants[dtype, bits], bits))
        return self._constants[dtype, bits]

    def parameter(self, dtype: DType) -> int:
        self.prologue.append(ir.Input(value := self.value(dtype), len(self.parameters)))
        self.parameters.append(dtype)
        return value

    def compute(self, op: Elementwise, *args: int) -> int:
        """None of the arguments may be a variable."""
        if (op, args) not in self.computed:
            self.computed[op, args] = value = self.value(op.results[self.dtypes[args[-1]]])
            self.block.append(ir.Compute(value, op, args))
        return self.computed[op, args]

    def read(self, variable: int) -> int:
        self.assign(value := self.value(self.dtypes[variable]), variable)
        return value

    def assign(self, variable: int, value: int) -> None:
        self.block.append(ir.Compute(variable, COPY, (value,)))

    def require(self, condition: int, error: type[Exception], message: str) -> None:
        """Have the next read of a result raise, unless the condition holds."""
        if ("required", condition) not in self.computed:
            self.computed["required", condition] = condition
            self.checks.append(Check(error, message, self.place))
            number = self.constant(len(self.checks), int32)
            self.block.append(ir.Compute(self.fault, WHERE, (condition, self.fault, number)))

    @contextmanager
    def inside(self, block: Block, facts: Facts = frozenset()) -> Iterator[None]:
        """Emit into a nested block."""
        if self._depth == MAX_BLOCKS:
            raise RefusalError(
                f"branches and loops nest past the limit of {MAX_BLOCKS} here, counting each elif; "
                "flatten them, or look the value up in a tensor"
            )
        outer = self.block, self.computed, self.facts
        self.block, self.computed, self.facts = block, dict(self.computed), self.facts | facts
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            self.block, self.computed, self.facts = outer


class _Building(threading.local):
    code: Code | None = None


_building = _Building()


@contextmanager
def building(code: Code) -> Iterator[None]:
    outer, _building.code = _building.code, code
    try:
        yield
    finally:
        _building.code = outer


def current() -> Code:
    if _building.code is None:
        raise KernelError("this only works in a kernel; decorate its caller with @pw.kernel")
    return _building.code
