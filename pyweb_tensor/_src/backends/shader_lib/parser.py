"""Reading the portable subset. A name that the text does not declare comes from the library."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

from pyweb_tensor._src.backends.shader_lib import tree
from pyweb_tensor._src.backends.shader_lib.text import declarations
from pyweb_tensor._src.backends.shader_lib.tree import (
    BOOL,
    LITERAL,
    U32,
    Assign,
    Body,
    Constant,
    Declaration,
    Declare,
    Expr,
    Function,
    Statement,
    Struct,
    Type,
)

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
            value = tree.binary(self.tokens.pop(), value, self.expression(found + 1))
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
                return tree.If(condition, body, rest)
            return tree.If(condition, body, otherwise)
        if self._accept("while"):
            return tree.Loop(None, self.expression(), None, self._block())
        if self._accept("loop"):
            return tree.Loop(None, _TRUE, None, self._block())
        if self._accept("for"):
            return self._for()
        if keyword in ("break", "continue", "return"):
            self.tokens.pop()
            result = self._result if keyword == "return" else None
            statement = tree.Jump(keyword, result and tree.settled(self.expression(), result.name))
        else:
            statement = self._declare() if keyword in ("let", "var") else self._assign()
        self._expect(";")
        return statement

    def _for(self) -> tree.Loop:
        outer, self._scope = self._scope, dict(self._scope)
        self._expect("(")
        start = self._declare()
        self._expect(";")
        condition = self.expression()
        self._expect(";")
        step = self._assign()
        self._expect(")")
        loop = tree.Loop(start, condition, step, self._block())
        self._scope = outer
        return loop

    def _declare(self) -> Declare:
        _, name = self.tokens.pop(), self.tokens.pop()
        if self._accept(":"):
            kind = self._type()
            value = tree.construct(kind, [self.expression()] if self._accept("=") else [])
        else:
            self._expect("=")
            value = tree.settled(self.expression())
        self._scope[name] = value.type
        return Declare(name, value)

    def _assign(self) -> Assign:
        target, symbol = self._operand(), self.tokens.pop()
        if symbol in ("++", "--"):
            return Assign(target, tree.binary(symbol[0], target, tree.literal("1")))
        if symbol == "=":
            return Assign(target, tree.settled(self.expression(), target.type.name))
        return Assign(target, tree.binary(symbol[:-1], target, self.expression()))

    def _operand(self) -> Expr:
        if self.tokens[-1] in ("-", "!", "~"):
            return tree.unary(self.tokens.pop(), self._operand())
        value = self._primary()
        while True:
            if self._accept("["):
                value = tree.element(value, self.expression())
                self._expect("]")
            elif not self._accept("."):
                return value
            elif value.type.lanes > 1:
                lanes = self.tokens.pop()
                value = Expr(tree.SWIZZLE, Type(value.type.name, len(lanes)), lanes, (value,))
            else:
                struct, field = self._find(value.type.name), self.tokens.pop()
                assert isinstance(struct, Struct)
                value = Expr(tree.FIELD, struct.fields[field], field, (value,))

    def _primary(self) -> Expr:
        if self.tokens[-1] in _TYPES:
            return tree.construct(self._type(), self._arguments())
        name = self.tokens.pop()
        if name == "(":
            value = self.expression()
            self._expect(")")
            return value
        if name[0].isdigit():
            return tree.literal(name)
        if name in ("true", "false"):
            return Expr(LITERAL, BOOL, name == "true")
        if name == "bitcast":
            [kind] = self._list("<", self._type, ">")
            return tree.bitcast(kind, *self._arguments())
        if self.tokens[-1] == "(":
            return self._call(name, self._arguments())
        if name in self._scope:
            return Expr(tree.LOCAL, self._scope[name], name)
        if name == "p" and self._accept("."):
            return Expr(tree.PARAMETER, U32, self.tokens.pop())
        found = self._find(name)
        if not isinstance(found, Constant):
            raise SyntaxError(f"{name} is not declared")
        value = found.value
        return value if value.kind == LITERAL else Expr(tree.CONSTANT, value.type, name)

    def _arguments(self) -> list[Expr]:
        return self._list("(", self.expression, ")")

    def _call(self, name: str, args: list[Expr]) -> Expr:
        found = self._find(name)
        if isinstance(found, Struct):
            return Expr(tree.CONSTRUCT, Type(name), None, tree.fitted(args, found.fields.values()))
        if isinstance(found, Function) and found.result:
            return Expr(tree.CALL, found.result, name, tree.fitted(args, found.arguments.values()))
        return tree.array(args) if name == "array" else tree.builtin(name, args)
