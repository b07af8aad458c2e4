"""The statement IR: what one thread of a Python kernel does.

It has only scalars, and no calls: the front end takes tuples and vectors apart, writes helper
functions out, and turns Python's rules and the bounds checks into ordinary statements.

A value is a number, and `Function.dtypes[value]` is its dtype. Those in `Function.variables` start
as zero and may be set any number of times. Any other is set by one statement, and is used only
after it, in the same block or in blocks inside that.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives.elementwise import EVERY, Elementwise
from pyweb_tensor._src.graph.primitives.routines import CustomCall

Statement: TypeAlias = (
    "Constant | Input | Compute | Load | Store | Atomic | If | Loop | For | Control"
)
Body: TypeAlias = tuple[Statement, ...]

# Inputs that are not parameters. Both are int32.
THREAD = -1  # The thread's number within its workgroup.
GROUP = -2  # The workgroup's number within the launch.

UNKNOWN_TURNS = 256


class Constant(NamedTuple):
    value: int
    bits: int  # As `graph.dtypes.to_bits` gives them.


class Input(NamedTuple):
    """Parameter `number`, or THREAD or GROUP."""

    value: int
    number: int


class Compute(NamedTuple):
    """As in a fused kernel, the last operand chooses the expression. COPY sets a variable."""

    value: int
    op: Elementwise
    args: tuple[int, ...]


class Load(NamedTuple):
    """An index is an int32 that counts elements, and is always inside its array."""

    value: int
    array: int
    position: int
    split: tuple[int, ...] = ()  # Values for `divmod(position, row)`, if those are at hand.


class Store(NamedTuple):
    array: int
    position: int
    source: int
    split: tuple[int, ...] = ()


class Atomic(NamedTuple):
    """`element = op(element, operand)` as one step; `value` is the element before it.

    `op` is ADD, MAXIMUM, MINIMUM or a bitwise op; or COPY, to exchange. With `expected`, the
    exchange happens only if the element has that value's bits. On 64 bits there is only the
    addition of integers. It may take a step for each word, so `value` only serves to tell whether
    the sum overflows.
    """

    value: int
    op: Elementwise
    array: int
    position: int
    operand: int
    expected: int | None = None
    is_read: bool = True  # Whether anything uses `value`.


class If(NamedTuple):
    condition: int
    body: Body
    otherwise: Body = ()


class Loop(NamedTuple):
    """Repeats until a BREAK or a RETURN."""

    body: Body


class For(NamedTuple):
    """Runs with `value` at each int32 in `range(start, stop)`. None of the three is a variable."""

    value: int
    start: int
    stop: int
    body: Body


class Control(NamedTuple):
    """One of the four below."""

    name: str


BREAK = Control("break")  # This and CONTINUE are for the innermost Loop or For.
CONTINUE = Control("continue")
RETURN = Control("return")  # Ends the thread. A `Vectorized` function has none.
# Waits for the workgroup, whose stores are then all visible within it. Every If, Loop and For
# around a barrier goes the same way in all threads of a workgroup.
BARRIER = Control("barrier")


class Memory(NamedTuple):
    """A buffer of the launch; or with a `size`, workgroup memory, which starts as zeros."""

    dtype: DType
    is_written: bool
    size: int = 0


@dataclass(frozen=True, eq=False)
class Function:
    """Compared by identity, so it can key a cache of compiled code."""

    name: str  # Only ASCII letters, digits and underscores.
    dtypes: tuple[DType, ...]
    variables: tuple[int, ...]
    parameters: tuple[DType, ...]
    body: Body
    arrays: tuple[Memory, ...] = ()  # The buffers come first.
    threads: int = 1  # In a workgroup.
    fastmath: bool = False  # The device's own float32 functions may stand for the accurate ones.
    rows: tuple[int, ...] = ()  # For each array, the length of its rows if that is known, or 0.
    presumed: frozenset[int] = frozenset()  # Bools that are true unless something has gone wrong.
    turns: int = UNKNOWN_TURNS  # Supposed of a loop whose end depends on the data.

    @property
    def has_loops(self) -> bool:
        return has_loops(self.body)


class Vectorized(Elementwise):
    """An op that runs a function without arrays on its operands, which may differ in dtype.

    It gives the value that the variable `result` has at the end. It has no `reference`, and its
    one scalar expression is a call of `symbol`, which the code generator has to define.
    """

    def __init__(self, function: Function, result: int, symbol: str, cost: int) -> None:
        arity = len(function.parameters)
        call = f"{symbol}({', '.join(f'{{{operand}}}' for operand in range(arity))})"
        dtype = function.dtypes[result]
        super().__init__(
            function.name, arity, NotImplemented, {EVERY: call}, returns=lambda _: dtype, cost=cost
        )
        self.function = function
        self.result = result
        self.symbol = symbol
        self.loops = function.has_loops


def walk(body: Body) -> Iterator[Statement]:
    """Every statement, each before those inside it."""
    for statement in body:
        yield statement
        if isinstance(statement, (If, Loop, For)):
            yield from walk(statement.body)
        if isinstance(statement, If):
            yield from walk(statement.otherwise)


def has_loops(body: Body) -> bool:
    return any(isinstance(each, (Loop, For)) for each in walk(body))


# The launch of a Python kernel, as a custom call.


class Threads(NamedTuple):
    """The function's parameters are the int32s in `fixed`, and then the custom call's scalars."""

    function: Function
    groups: int
    fixed: tuple[int, ...]


# It has no `reference`: the "cpu" device interprets the function.
THREADS = CustomCall("kernel", "custom_calls", NotImplemented)
