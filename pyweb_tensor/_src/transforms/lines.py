"""What each line of a function names, from its bytecode."""

import re
from collections.abc import Iterator
from dis import Instruction, get_instructions
from functools import lru_cache
from types import CodeType
from typing import Any, Literal, NamedTuple

_GLOBALS = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR")
_OTHER_ATTRIBUTES = ("LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_FIELD_WITH_ATTRIBUTE = re.compile(r"\{\w*\.")  # For `str.format`.


class Link(NamedTuple):
    """`.key`, or `[key]` with a constant."""

    is_attribute: bool
    key: Any


class Chain(NamedTuple):
    """A name from outside the function, and the look-ups that follow it: `config.rates["a"]`."""

    scope: Literal["global", "cell", "import"]
    name: str
    links: tuple[Link, ...]


class Line:
    def __init__(self) -> None:
        self.chains: list[Chain] = []
        self.attributes: set[str] = set()  # Of local variables and of computed values.
        self.strings: set[str] = set()
        self.names: set[str] = set()  # Of variables, local or not, and in chains.


def lines_of(code: CodeType) -> dict[int | None, Line]:
    return _lines_of(code, code.co_linetable)


@lru_cache(maxsize=512)
def _lines_of(code: CodeType, _: bytes) -> dict[int | None, Line]:
    """Code objects may be equal though their lines are numbered differently."""
    steps = [*_instructions(code)]
    lines: dict[int | None, Line] = {}
    at = 0
    while at < len(steps):
        step, at = steps[at][0], at + 1
        line = lines.setdefault(step.positions and step.positions.lineno, Line())
        roots: list[tuple[Any, str]] = []
        if step.opname in _GLOBALS and (name := _attribute_asked_for(steps, at - 1)):
            line.attributes.add(name)
        elif step.opname in _GLOBALS:
            roots.append(("global", step.argval))
            line.names.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            line.chains.append(Chain("import", step.argval, ()))
        elif any(word in step.opname for word in ("FAST", "DEREF", "CLOSURE")):
            names = step.argval if type(step.argval) is tuple else (step.argval,)
            line.names.update(names)
            roots += [("cell", name) for name in names if name in code.co_freevars]
        elif step.opname in _ATTRIBUTES or step.opname in _OTHER_ATTRIBUTES:
            line.attributes.add(step.argval)
        elif step.opname == "MATCH_CLASS":
            line.attributes.add("__dict__")
        elif step.opname == "LOAD_CONST" and type(step.argval) is str:
            line.strings.add(step.argval)
            if _FIELD_WITH_ATTRIBUTE.search(step.argval):
                line.attributes.add("__dict__")
        for scope, name in roots:
            links: list[Link] = []
            while (
                "LOAD" in step.opname and "FAST" not in step.opname and (link := _link(steps, at))
            ):
                links.append(link)
                line.names.add(link.key)
                at += 1 if link.is_attribute else 2
                if steps[at - 1][0].opname.startswith(("STORE", "DELETE")):
                    break
            line.chains.append(Chain(scope, name, tuple(links)))
    return lines


def _instructions(code: CodeType) -> Iterator[tuple[Instruction, bool]]:
    """Each, and whether a jump leads to it."""
    is_target = False
    for step in get_instructions(code):
        is_target |= step.is_jump_target
        if step.opname != "EXTENDED_ARG":
            yield step, is_target
            is_target = False


def _attribute_asked_for(steps: list[tuple[Instruction, bool]], at: int) -> str | None:
    """The "b" of a call that starts here and is as simple as `getattr(x.a, "b", None)`."""
    if steps[at][0].argval not in ("getattr", "hasattr"):
        return None
    given: list[Instruction] = []
    for step, is_target in steps[at + 1 :]:
        if step.opname in ("PRECALL", "CALL") and step.arg == len(given) > 1:
            is_named = given[1].opname == "LOAD_CONST" and type(given[1].argval) is str
            return given[1].argval if is_named else None
        if is_target or not step.opname.startswith("LOAD") or type(step.argval) is tuple:
            break
        if step.opname != "LOAD_ATTR":
            given.append(step)
        elif len(given) == 2:
            break
    return None


def _link(steps: list[tuple[Instruction, bool]], at: int) -> Link | None:
    """The look-up that is made, at this point, on the value that has just been loaded."""
    if at + 1 >= len(steps):
        return None
    (step, is_target), (following, is_joined) = steps[at : at + 2]
    if is_target:
        return None
    if step.opname in _ATTRIBUTES:
        return Link(True, step.argval)
    is_subscript = following.opname in ("BINARY_SUBSCR", "STORE_SUBSCR") or (
        following.opname == "BINARY_OP" and following.argrepr == "[]"
    )
    if is_subscript and not is_joined and step.opname in _CONSTANTS:
        return Link(False, step.argval) if type(step.argval) in (int, str) else None
    return None
