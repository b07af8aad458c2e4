"""Finding a function's source, wherever it was written, and checking its syntax."""

import ast
import linecache
import sys
import warnings
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from textwrap import dedent
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pyweb_tensor._src.graph.errors import KernelError

MAX_LINES = 1000
MAX_NESTING = 100

_LOOP = "write a for loop"
_REMEDIES = {
    "ListComp SetComp DictComp GeneratorExp": ("a comprehension", _LOOP),
    "Dict Set": ("a dict or a set", "use a tuple, or separate variables"),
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

    def error(self, node: Any, message: str) -> KernelError:
        error = KernelError(f"{self.name}: {message}\n{self.quote(node)}")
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
