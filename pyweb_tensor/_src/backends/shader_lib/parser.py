"""Reading the portable subset. A name that the text does not declare comes from the library."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pyweb_tensor._src.backends.shader_lib.text import declarations

# The typed tree of the portable subset: scalars, vectors, structs and constant arrays.
# Operators mean what they do in WGSL. A shift counts modulo 32, `x / 0` is `x` and `x % 0` is zero
# for integers, a float becomes an integer by clamping, and `&` and `|` also take bools.


class Type(NamedTuple):
    name: str  # "bool", "u32", "i32", "f32", or the name of a struct.
    lanes: int = 1
    length: int = 0  # Not zero for an array of such elements.


BOOL, U32, I32, F32 = map(Type, ("bool", "u32", "i32", "f32"))

# The kinds of expression, each with its `what`.
LITERAL = "literal"  # A Python number.
LOCAL = "local"  # The name of a variable or an argument. An inner block may reuse it.
CONSTANT = "constant"  # The name of a `Constant`. Those that are one number become literals.
PARAMETER = "parameter"  # The `name` in `p.name`, a `u32` of the launch. `p.zero` is zero.
CALL = "call"  # The name of a `Function`.
BUILTIN = "builtin"  # Its name in WGSL. The condition of `select` may have one lane or all.
CONVERT = "convert"  # Nothing. The one argument has the same lanes, of another scalar type.
BITCAST = "bitcast"  # Nothing.
CONSTRUCT = "construct"  # Nothing. A vector may be made of vectors, or of one scalar for all lanes.
UNARY = "unary"  # The operator.
BINARY = "binary"  # The operator. Both arguments have the same number of lanes.
FIELD = "field"  # The name of a struct's field.
SWIZZLE = "swizzle"  # Letters of "xyzw".
ELEMENT = "element"  # Nothing. The arguments are an array or a vector, and an index.


class Expr(NamedTuple):
    kind: str
    type: Type
    what: Any = None
    args: tuple["Expr", ...] = ()


Statement: TypeAlias = "Declare | Assign | If | Loop | Jump"
Body: TypeAlias = tuple[Statement, ...]


class Declare(NamedTuple):
    name: str
    value: Expr


class Assign(NamedTuple):
    target: Expr  # A local, or a field or a lane of one.
    value: Expr


class If(NamedTuple):
    condition: Expr
    body: Body
    otherwise: Body


class Loop(NamedTuple):
    """C's `for`."""

    start: Declare | None
    condition: Expr
    step: Assign | None
    body: Body


class Jump(NamedTuple):
    keyword: str  # "break", "continue" or "return".
    value: Expr | None = None


class Function(NamedTuple):
    name: str
    arguments: dict[str, Type]
    result: Type | None
    body: Body


class Constant(NamedTuple):
    name: str
    value: Expr


class Struct(NamedTuple):
    name: str
    fields: dict[str, Type]


Declaration: TypeAlias = Function | Constant | Struct


# WGSL's type rules, as functions that make typed expressions.
# A literal without a suffix has no type of its own until it meets one.

ANY_INTEGER, ANY_FLOAT = Type("integer"), Type("float")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

_DEFAULTS = {ANY_INTEGER: I32, ANY_FLOAT: F32}
_FOLDED = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def literal(text: str) -> Expr:
    if text[-1] in "ui":
        return Expr(LITERAL, U32 if text[-1] == "u" else I32, int(text[:-1], 0))
    if text.isdigit() or (text.startswith("0x") and "p" not in text):
        return Expr(LITERAL, ANY_INTEGER, int(text, 0))
    number = (float.fromhex if text.startswith("0x") else float)(text.removesuffix("f"))
    return Expr(LITERAL, F32 if text[-1] == "f" else ANY_FLOAT, number)


def settled(value: Expr, scalar: str | None = None) -> Expr:
    """The value with a type of its own: `scalar`, or else the default."""
    if value.type not in _DEFAULTS:
        return value
    kind = Type(scalar) if scalar else _DEFAULTS[value.type]
    return Expr(LITERAL, kind, float(value.what) if kind == F32 else value.what)


def fitted(values: Sequence[Expr], kinds: Iterable[Type]) -> tuple[Expr, ...]:
    return tuple(settled(value, kind.name) for value, kind in zip(values, kinds, strict=True))


def _alike(values: Sequence[Expr]) -> tuple[Expr, ...]:
    names = {value.type.name for value in values if value.type not in _DEFAULTS}
    if len(names) > 1:
        raise SyntaxError(f"operands mix {' and '.join(sorted(names))}")
    is_float = any(value.type == ANY_FLOAT for value in values)
    scalar = names.pop() if names else "f32" if is_float else "i32"
    return tuple(settled(value, scalar) for value in values)


def zero(kind: Type) -> Expr:
    scalar = Expr(LITERAL, Type(kind.name), {"bool": False, "f32": 0.0}.get(kind.name, 0))
    return _spread(scalar, kind.lanes)


def _spread(value: Expr, lanes: int) -> Expr:
    if value.type.lanes == lanes:
        return value
    return Expr(CONSTRUCT, Type(value.type.name, lanes), None, (value,))


def unary(symbol: str, value: Expr) -> Expr:
    if symbol == "-" and value.kind == LITERAL:
        return value._replace(what=-value.what)
    value = settled(value)
    return Expr(UNARY, value.type, symbol, (value,))


def binary(symbol: str, a: Expr, b: Expr) -> Expr:
    if a.type in _DEFAULTS and b.type in _DEFAULTS and symbol in _FOLDED:
        if ANY_FLOAT in (a.type, b.type):
            return Expr(LITERAL, ANY_FLOAT, _FOLDED[symbol](a.what, b.what))
        if symbol != "/":
            return Expr(LITERAL, ANY_INTEGER, _FOLDED[symbol](a.what, b.what))
    a, b = (settled(a), settled(b, "u32")) if symbol in ("<<", ">>") else _alike((a, b))
    lanes = max(a.type.lanes, b.type.lanes)
    kind = Type("bool" if symbol in COMPARISONS else a.type.name, lanes)
    return Expr(BINARY, kind, symbol, (_spread(a, lanes), _spread(b, lanes)))


def construct(kind: Type, args: Sequence[Expr]) -> Expr:
    """A scalar or a vector. If `kind` has no name, the arguments give it."""
    if not args:
        return zero(kind)
    if not kind.name:
        args = _alike(args)
        kind = Type(args[0].type.name, kind.lanes)
    parts = tuple(settled(arg, kind.name) for arg in args)
    if parts[0].type == kind:
        return parts[0]
    return Expr(CONVERT if parts[0].type.lanes == kind.lanes else CONSTRUCT, kind, None, parts)


def array(args: Sequence[Expr]) -> Expr:
    parts = _alike(args)
    return Expr(CONSTRUCT, parts[0].type._replace(length=len(parts)), None, parts)


def bitcast(kind: Type, value: Expr) -> Expr:
    value = settled(value)
    return value if value.type == kind else Expr(BITCAST, kind, None, (value,))


def builtin(name: str, args: Sequence[Expr]) -> Expr:
    parts = (*_alike(args[:2]), args[2]) if name == "select" else _alike(args)
    kind = {"all": BOOL, "any": BOOL, "dot": Type(parts[0].type.name)}.get(name, parts[0].type)
    return Expr(BUILTIN, kind, name, parts)


def element(whole: Expr, index: Expr) -> Expr:
    kind = whole.type._replace(length=0) if whole.type.length else Type(whole.type.name)
    return Expr(ELEMENT, kind, None, (whole, settled(index)))


T = TypeVar("T")

_TOKEN = re.compile(
    r"//.*|0x[\da-f.]+(?:p[+-]?\d+f?|[ui])?|\d[\d.]*(?:e[+-]?\d+)?[uif]?|\w+"
    r"|->|\+\+|--|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S"
)
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: at for at, level in enumerate(_LEVELS) for symbol in level.split()}
_TYPES = {name: Type(name) for name in ("bool", "u32", "i32", "f32")} | {
    f"vec{lanes}{name[:1]}": Type(name, lanes)
    for lanes in (2, 3, 4)
    for name in ("", "u32", "i32", "f32")
}
_TRUE = Expr(LITERAL, BOOL, True)


@cache
def declaration(name: str) -> Declaration | None:
    """What the library has under this name."""
    text = declarations().get(name)
    return _Parser(text).declaration() if text else None


def parse_module(text: str, given: Iterable[Declaration] = ()) -> list[Declaration]:
    """Declarations that use only the library, what is `given`, and those before them."""
    parser = _Parser(text)
    parser.declared = {known.name: known for known in given}
    found = []
    while parser.tokens[-1]:
        found.append(parser.declaration())
        parser.declared[found[-1].name] = found[-1]
    return found


class _Parser:
    def __init__(self, text: str) -> None:
        tokens = [token for token in _TOKEN.findall(text) if not token.startswith("//")]
        self.tokens: list[str] = ["", *reversed(tokens)]
        self.declared: dict[str, Declaration] = {}
        self._scope: dict[str, Type] = {}
        self._result: Type | None = None

    def declaration(self) -> Declaration:
        keyword, name = self.tokens.pop(), self.tokens.pop()
        if keyword == "struct":
            return Struct(name, dict(self._list("{", self._typed_name, "}")))
        if keyword == "const":
            self._expect("=")
            value = self.expression()
            self._expect(";")
            return Constant(name, value)
        arguments = dict(self._list("(", self._typed_name, ")"))
        self._result = self._type() if self._accept("->") else None
        self._scope = dict(arguments)
        return Function(name, arguments, self._result, self._block())

    def expression(self, level: int = 0) -> Expr:
        value = self._operand()
        while (found := _PRECEDENCE.get(self.tokens[-1], -1)) >= level:
            value = binary(self.tokens.pop(), value, self.expression(found + 1))
        return value

    def _accept(self, token: str) -> bool:
        return self.tokens[-1] == token and bool(self.tokens.pop())

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise SyntaxError(f"expected {token} before {' '.join(self.tokens[:-12:-1])}")

    def _list(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        self._expect(opening)
        items = []
        while not self._accept(closing):
            items.append(item())
            self._accept(",")
        return items

    def _find(self, name: str) -> Declaration | None:
        return self.declared.get(name) or declaration(name)

    def _typed_name(self) -> tuple[str, Type]:
        name = self.tokens.pop()
        self._expect(":")
        return name, self._type()

    def _type(self) -> Type:
        name = self.tokens.pop()
        kind = _TYPES.get(name) or Type(name)
        if not kind.name and self._accept("<"):
            kind = Type(self.tokens.pop(), kind.lanes)
            self._expect(">")
        return kind

    def _block(self) -> Body:
        outer, self._scope = self._scope, dict(self._scope)
        body = tuple(self._list("{", self._statement, "}"))
        self._scope = outer
        return body

    def _statement(self) -> Statement:
        statement: Statement
        keyword = self.tokens[-1]
        if self._accept("if"):
            condition, body, otherwise = self.expression(), self._block(), ()
            if self._accept("else"):
                rest = (self._statement(),) if self.tokens[-1] == "if" else self._block()
                return If(condition, body, rest)
            return If(condition, body, otherwise)
        if keyword == "{":
            return If(_TRUE, self._block(), ())
        if self._accept("while"):
            return Loop(None, self.expression(), None, self._block())
        if self._accept("loop"):
            return Loop(None, _TRUE, None, self._block())
        if self._accept("for"):
            return self._for()
        if keyword in ("break", "continue", "return"):
            self.tokens.pop()
            result = self._result if keyword == "return" else None
            statement = Jump(keyword, result and settled(self.expression(), result.name))
        else:
            statement = self._declare() if keyword in ("let", "var") else self._assign()
        self._expect(";")
        return statement

    def _for(self) -> Loop:
        outer, self._scope = self._scope, dict(self._scope)
        self._expect("(")
        start = self._declare()
        self._expect(";")
        condition = self.expression()
        self._expect(";")
        step = self._assign()
        self._expect(")")
        loop = Loop(start, condition, step, self._block())
        self._scope = outer
        return loop

    def _declare(self) -> Declare:
        _, name = self.tokens.pop(), self.tokens.pop()
        if self._accept(":"):
            kind = self._type()
            value = construct(kind, [self.expression()] if self._accept("=") else [])
        else:
            self._expect("=")
            value = settled(self.expression())
        self._scope[name] = value.type
        return Declare(name, value)

    def _assign(self) -> Assign:
        target, symbol = self._operand(), self.tokens.pop()
        if symbol in ("++", "--"):
            return Assign(target, binary(symbol[0], target, literal("1")))
        if symbol == "=":
            return Assign(target, settled(self.expression(), target.type.name))
        return Assign(target, binary(symbol[:-1], target, self.expression()))

    def _operand(self) -> Expr:
        if self.tokens[-1] in ("-", "!", "~"):
            return unary(self.tokens.pop(), self._operand())
        value = self._primary()
        while True:
            if self._accept("["):
                value = element(value, self.expression())
                self._expect("]")
            elif not self._accept("."):
                return value
            elif value.type.lanes > 1:
                lanes = self.tokens.pop()
                value = Expr(SWIZZLE, Type(value.type.name, len(lanes)), lanes, (value,))
            else:
                struct, field = self._find(value.type.name), self.tokens.pop()
                assert isinstance(struct, Struct)
                value = Expr(FIELD, struct.fields[field], field, (value,))

    def _primary(self) -> Expr:
        if self.tokens[-1] in _TYPES:
            return construct(self._type(), self._arguments())
        name = self.tokens.pop()
        if name == "(":
            value = self.expression()
            self._expect(")")
            return value
        if name[0].isdigit():
            return literal(name)
        if name in ("true", "false"):
            return Expr(LITERAL, BOOL, name == "true")
        if name == "bitcast":
            [kind] = self._list("<", self._type, ">")
            return bitcast(kind, *self._arguments())
        if self.tokens[-1] == "(":
            return self._call(name, self._arguments())
        if name in self._scope:
            return Expr(LOCAL, self._scope[name], name)
        if name == "p" and self._accept("."):
            return Expr(PARAMETER, U32, self.tokens.pop())
        found = self._find(name)
        if not isinstance(found, Constant):
            raise SyntaxError(f"{name} is not declared")
        value = found.value
        return value if value.kind == LITERAL else Expr(CONSTANT, value.type, name)

    def _arguments(self) -> list[Expr]:
        return self._list("(", self.expression, ")")

    def _call(self, name: str, args: list[Expr]) -> Expr:
        found = self._find(name)
        if isinstance(found, Struct):
            return Expr(CONSTRUCT, Type(name), None, fitted(args, found.fields.values()))
        if isinstance(found, Function) and found.result:
            return Expr(CALL, found.result, name, fitted(args, found.arguments.values()))
        return array(args) if name == "array" else builtin(name, args)
