"""A function's source, and the statements that are collected from it."""

import ast
import linecache
import re
import sys
import threading
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from textwrap import dedent
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.dtypes import (
    DType,
    Scalar,
    defaults,
    float64,
    int64,
    to_bits,
    uint32,
)
from pyweb_tensor._src.graph.errors import KernelError
from pyweb_tensor._src.graph.primitives.elementwise import COPY, MAXIMUM, WHERE, Elementwise

MAX_LINES = 1000
MAX_NESTING = 100
MAX_STEPS = 50_000
MAX_BLOCKS = 40  # WGSL compilers refuse much deeper braces.
# Statements, and lists of them that are filled in later. So are the bodies inside them.
Block: TypeAlias = list[Any]
# Added to the number of a check for overflow, so that it outranks the failures that it leads to.
OVERFLOWED = 0x8000


class Bound(NamedTuple):
    """The range of an integer on some path."""

    value: int
    low: int
    high: int


# What is known on a path: bounds, and pairs of integers of which the first is less.
Facts: TypeAlias = frozenset[Bound | tuple[int, int]]


class RangeTest(NamedTuple):
    """What is known of a bool: it is as `usually` for one interval of an integer, and no more."""

    subject: int
    limits: tuple[int, ...] = ()  # The values that the interval depends on.
    usually: bool = True


class KernelOverflowError(KernelError, OverflowError):
    """An integer that is known not to fit, even before the kernel runs."""


# Finding a function's source, wherever it was written, and checking its syntax.


_REMEDIES = {
    "GeneratorExp": ("a generator", "put it in square brackets, or write a for loop"),
    "Dict Set DictComp SetComp": ("a dict or a set", "use a tuple, or separate variables"),
    "JoinedStr": ("a string", "write numbers to a tensor, and format them outside"),
    "Try TryStar": ("try", "test with if first"),
    "Raise Assert": ("raising an exception", "write a flag to a tensor, and check it outside"),
    "With AsyncWith": ("with", "move it around the call"),
    "Import ImportFrom": ("import", "import outside the function"),
    "Global Nonlocal": ("changing an outer variable", "write to a tensor, or return the value"),
    "Lambda FunctionDef AsyncFunctionDef ClassDef": ("a nested definition", "define it outside"),
    "Yield YieldFrom Await AsyncFor": ("yield or await", "return the value"),
    "Delete": ("del", "leave it out"),
    "Match": ("match", "write if and elif"),
}
_UNSUPPORTED = {kind: remedy for kinds, remedy in _REMEDIES.items() for kind in kinds.split()}


class Definition(NamedTuple):
    name: str
    filename: str
    lines: list[str]
    body: list[ast.stmt]

    def quote(self, node: Any) -> str:
        """Where a node is, as a traceback shows it."""
        line = self.lines[node.lineno - 1].encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
        before, marked = line[: node.col_offset].decode(), line[node.col_offset : end].decode()
        return (
            f'  File "{self.filename}", line {node.lineno}, in {self.name}\n'
            f"    {line.decode().strip()}\n"
            f"    {' ' * len(before.lstrip())}{'^' * max(len(marked.rstrip()), 1)}"
        )

    def error(self, node: Any, reason: str | Exception) -> KernelError:
        kind = KernelOverflowError if isinstance(reason, OverflowError) else KernelError
        error = kind(f"{self.name}: {reason}\n{self.quote(node)}")
        error.line, error.source_line = node.lineno, self.lines[node.lineno - 1]
        error.column = len(error.source_line.encode()[: node.col_offset].decode()) + 1
        return error


_found: WeakKeyDictionary[FunctionType, tuple[CodeType, Definition]] = WeakKeyDictionary()
_texts: deque[str] = deque(maxlen=64)  # Those that had a kernel may have its helpers too.


def definition_of(function: FunctionType) -> Definition:
    """A text counts as the source only if it compiles to what the function really runs."""
    code = function.__code__
    if function in _found and _found[function][0] is code:
        return _found[function][1]
    suspects = []
    for text in _candidates(function):
        node = _node_in(text, code)
        if node and _compiles_to(text, code):
            _found[function] = code, _checked(text, node, code)
            if text not in _texts:
                _texts.append(text)
            return _found[function][1]
        suspects += [(text, node)] if node else []
    if suspects:  # It may only have been rewritten, as pytest does with assert.
        _checked(*suspects[0], code)
    raise KernelError(
        f"{code.co_name}: its source is gone, or {code.co_filename} has changed since it ran. "
        "Run its definition again from a file or a cell, from a string that a variable holds, "
        'or as runPython(code, {filename: "a_name_of_its_own.py"})'
    )


def rename(function: FunctionType, name: str) -> None:
    """Have errors call a function by another name."""
    _found[function] = function.__code__, definition_of(function)._replace(name=name)


def _candidates(function: FunctionType) -> Iterator[str]:
    """The file or cell; or else any string that a caller holds, as `exec` and Pyodide's do."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    yield "".join(linecache.getlines(code.co_filename, function.__globals__))
    yield from reversed(list(_texts))
    yield from sys.orig_argv  # For `python -c`.
    mark = "lambda" if code.co_name == "<lambda>" else "def"
    frame: FrameType | None = sys._getframe(2)
    while frame:
        held = [*frame.f_locals.values(), *frame.f_code.co_consts]
        held += [frame.f_globals.get(name) for name in frame.f_code.co_names]
        if frame.f_globals.get("__name__") == "_pyodide._base":
            held.append(getattr(frame.f_locals.get("self"), "_source", None))
        for text in held:
            if type(text) is str and mark in text:
                yield from (text, dedent(text))
        frame = frame.f_back


def _node_in(text: str, code: CodeType) -> Any:
    """The text's function that has the code's name and place, or None."""
    nodes = _parsed(text).functions.get((code.co_name, code.co_firstlineno), ())
    return next((node for node in nodes if _spans(node, code)), None)


def _spans(node: Any, code: CodeType) -> bool:
    """Which of the lambdas on a line it is."""
    if not isinstance(node, ast.Lambda):
        return True
    places = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
    if not places:  # Early releases of Python 3.12 give none to a lambda that returns a constant.
        own = _compiled([ast.copy_location(ast.Expr(node), node)])[1]
        return (own.co_code, repr(own.co_consts)) == (code.co_code, repr(code.co_consts))
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return all(start <= place <= end for place in places)


def _compiles_to(text: str, code: CodeType) -> bool:
    """As a whole, or a statement at a time as in a notebook: imports nearby change the bytecode."""
    _, statements, whole = _parsed(text)
    alone = (inner for statement in statements for inner in _compiled([statement]))
    return any(
        other.co_name == code.co_name and other.replace(co_flags=code.co_flags) == code
        for other in chain(whole, alone)
    )


class Parsed(NamedTuple):
    functions: dict[tuple[str, int], list[Any]]  # By name and first line, innermost first.
    statements: list[ast.stmt]
    codes: list[CodeType]


@lru_cache(maxsize=8)
def _parsed(text: str) -> Parsed:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        parsed = Parsed({}, tree.body, _compiled(tree.body))
    except (SyntaxError, ValueError, RecursionError):
        return Parsed({}, [], [])
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            parsed.functions.setdefault(("<lambda>", node.lineno), []).insert(0, node)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            first = node.decorator_list[0] if node.decorator_list else node
            parsed.functions[node.name, first.lineno] = [node]
    return parsed


def _compiled(statements: list[ast.stmt]) -> list[CodeType]:
    """Their code, and all the code inside that."""
    module = ast.Module(statements, [])
    with warnings.catch_warnings(action="ignore"):
        codes = [compile(module, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return codes


def _checked(text: str, node: Any, code: CodeType) -> Definition:
    body = node.body
    if isinstance(node, ast.Lambda):
        body = [ast.copy_location(ast.Return(body), body)]
    lines = text.replace("\r\n", "\n").split("\n")
    definition = Definition(code.co_name, code.co_filename, lines, body)
    _check_syntax(definition, node)
    return definition


def _check_syntax(definition: Definition, function: Any) -> None:
    if isinstance(function, ast.AsyncFunctionDef):
        raise definition.error(function, "a kernel cannot be async; write a plain def")
    if function.end_lineno - function.lineno >= MAX_LINES:
        raise definition.error(function, f"it is over the limit of {MAX_LINES} lines; split it")
    pending: list[tuple[ast.AST, int]] = [(node, 1) for node in reversed(definition.body)]
    while pending:
        node, depth = pending.pop()
        if type(node).__name__ in _UNSUPPORTED:
            what, remedy = _UNSUPPORTED[type(node).__name__]
            raise definition.error(node, f"{what} cannot run in a kernel; {remedy}")
        if depth > MAX_NESTING and hasattr(node, "lineno"):
            raise definition.error(
                node, f"this nests past the limit of {MAX_NESTING} levels; use more variables"
            )
        pending += [(child, depth + 1) for child in reversed(list(ast.iter_child_nodes(node)))]


# Collecting the statements of one function.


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


def failure(checks: list[Check], word: int) -> Exception:
    """The error of the check whose number, counting from 1, is in the low half of `word`."""
    error, message, (definition, node) = checks[word % OVERFLOWED - 1]
    return error(f"{definition.name}: {message}\n{definition.quote(node)}")


class Code:
    """Python's own floats and ints have the dtypes `real` and `integer`, as wide as any input."""

    place: Place  # What is being compiled.

    def __init__(self, inputs: list[DType], fastmath: bool) -> None:
        self.real = float64 if any(d._compute_type in "dz" for d in inputs) else defaults.real
        self.integer = int64 if any(d._compute_type in "dzIU" for d in inputs) else defaults.integer
        self.fastmath = fastmath
        self._steps = 0
        self.dtypes: list[DType] = []
        self.variables: set[int] = set()
        self.parameters: list[DType] = []
        self.memories: list[ir.Memory] = []
        self.rows: dict[int, int] = {}  # By memory: see `ir.Function.rows`.
        self.prologue: Block = []
        self.block: Block = []
        self.computed: dict[Any, Any] = {}  # The values in scope, by how they were made.
        self.facts: Facts = frozenset()
        self.checks: list[Check] = []
        self.fault = self.variable(uint32)  # The number of a check that failed, counting from 1.
        self.presumed: set[int] = set()  # See `ir.Function.presumed`.
        self.range_tests: dict[int, RangeTest] = {}  # By bool.
        self.long_loops: set[int] = set()  # The counters of loops that may turn many times.
        self.barriers = 0  # In a block, a barrier is its `Place`.
        self.exits: list[Block] = []  # Where a thread ends, and reports its fault.
        self.loops = 0
        self.grid: Any = None  # The `builtins.Grid` of a kernel.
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
        found: int = self.computed[op, args]
        return found

    def read(self, variable: int) -> int:
        self.assign(value := self.value(self.dtypes[variable]), variable)
        return value

    def assign(self, variable: int, value: int) -> None:
        self.block.append(ir.Compute(variable, COPY, (value,)))

    def require(
        self, condition: int, error: type[Exception], message: str, place: Place | None = None
    ) -> None:
        """Have the next read of a result raise, unless the condition holds."""
        if self.has_required(condition):
            return
        self.computed["required", condition] = condition
        self.presumed.add(condition)
        self.checks.append(Check(error, message, place or self.place))
        if error is OverflowError:
            number = self.constant(OVERFLOWED + len(self.checks), uint32)
        else:
            own, number = self.constant(len(self.checks), uint32), self.value(uint32)
            self.block.append(ir.Compute(number, MAXIMUM, (self.fault, own)))
        self.block.append(ir.Compute(self.fault, WHERE, (condition, self.fault, number)))

    def has_required(self, condition: int) -> bool:
        return ("required", condition) in self.computed

    def start_over(self, integer: DType) -> None:
        """Go on in a new block, with none of the values in scope, and perhaps other integers."""
        self.block, self.computed, self.facts = [], {}, frozenset()
        self.integer, self._steps = integer, 0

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


# From collected statements to a function: without dead code.


def flatten(block: Sequence[Any], barriers: list[Place]) -> ir.Body:
    """The statements themselves. The barriers' places are added to `barriers`, in order."""
    flat: Block = []
    for item in block:
        if isinstance(item, list):
            flat += flatten(item, barriers)
        elif isinstance(item, Place):
            barriers.append(item)
            flat.append(ir.BARRIER)
        elif isinstance(item, ir.If):
            flat.append(ir.If(item.condition, *(flatten(arm, barriers) for arm in item[1:])))
        elif isinstance(item, (ir.Loop, ir.For)):
            flat.append(item._replace(body=flatten(item.body, barriers)))
        else:
            flat.append(item)
    return tuple(flat)


def operands(statement: ir.Statement) -> tuple[int, ...]:
    match statement:
        case ir.Compute(args=args):
            return args
        case ir.If(condition=first):
            return (first,)
        case ir.Load(position=first, split=split):
            return first, *split
        case ir.Store(position=first, source=second, split=split):
            return first, second, *split
        case ir.For(start=first, stop=second):
            return first, second
        case ir.Atomic(position=first, operand=second, expected=third):
            return (first, second) if third is None else (first, second, third)
    return ()


def _is_pure(statement: Any) -> bool:
    return isinstance(statement, (ir.Constant, ir.Input, ir.Compute, ir.Load))


def finish(
    code: Code,
    name: str,
    body: ir.Body,
    kept: list[int],
    arrays: Sequence[int] = (),
    threads: int = 1,
) -> ir.Function:
    """`kept` are the values that are read afterwards, and `arrays` the memories in use."""
    sources: dict[int, list[int]] = {}
    needed = list(kept)
    statement: Any
    for statement in ir.walk(body):
        users = sources.setdefault(statement.value, []) if _is_pure(statement) else needed
        users += operands(statement)
    live: set[int] = set()
    while needed:
        if (value := needed.pop()) not in live:
            live.add(value)
            needed += sources.get(value, ())

    def pruned(block: Any) -> Iterator[ir.Statement]:
        for item in block:
            if isinstance(item, ir.If):
                arms = tuple(pruned(item.body)), tuple(pruned(item.otherwise))
                yield from [ir.If(item.condition, *arms)] * any(arms)
            elif isinstance(item, (ir.Loop, ir.For)):
                yield item._replace(body=tuple(pruned(item.body)))
            elif not _is_pure(item) or item.value in live:
                if isinstance(item, ir.Atomic):
                    item = item._replace(is_read=item.value in live)
                is_access = isinstance(item, (ir.Load, ir.Store, ir.Atomic))
                yield item._replace(array=arrays.index(item.array)) if is_access else item

    return ir.Function(
        re.sub(r"\W", "", name, flags=re.ASCII) or "function",
        tuple(code.dtypes),
        tuple(sorted(code.variables & live)),
        tuple(code.parameters),
        tuple(pruned(body)),
        tuple(code.memories[array] for array in arrays),
        threads,
        code.fastmath,
        tuple(code.rows.get(array, 0) for array in arrays),
        frozenset(code.presumed & live),
    )
