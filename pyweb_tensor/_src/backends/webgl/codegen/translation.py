"""The portable subset as GLSL ES 3.0, which leaves open much that WGSL defines."""

import re
import struct
from collections.abc import Iterable
from functools import cache

from pyweb_tensor._src.backends.shader_lib import parser
from pyweb_tensor._src.backends.shader_lib.parser import (
    Body,
    Declaration,
    Expr,
    Statement,
    Type,
    declaration,
    settled,
)

_SCALARS = {"bool": "bool", "u32": "uint", "i32": "int", "f32": "float"}
_VECTORS = {"bool": "bvec", "u32": "uvec", "i32": "ivec", "f32": "vec"}
_RENAMED = {"round": "roundEven", "inverseSqrt": "inversesqrt"}
_COMPARISONS = {"==": "equal", "!=": "notEqual", "<": "lessThan", "<=": "lessThanEqual"}
_COMPARISONS |= {">": "greaterThan", ">=": "greaterThanEqual"}
_BITCASTS = {("u32", "f32"): "uintBitsToFloat", ("i32", "f32"): "intBitsToFloat"}
_BITCASTS |= {("f32", "u32"): "floatBitsToUint", ("f32", "i32"): "floatBitsToInt"}
_CLAMPS = {"i32": "-2147483648.0, 2147483520.0", "u32": "0.0, 4294967040.0"}

# What GLSL lacks, as the body of a function of `a`, `b` and `c`. The first three are functions
# because `?:`, `&&` and `||` around a call would become branches.
_HELPERS = {
    "select": "return c ? b : a;",
    "both": "return a && b;",
    "either": "return a || b;",
    "quotient": "return a / max(b, 1u);",
    "rest": "return a % max(b, 1u);",
    "fma": "return a * b + c;",
    "countOneBits": """a -= (a >> 1) & 0x55555555u;
  a = (a & 0x33333333u) + ((a >> 2) & 0x33333333u);
  return (((a + (a >> 4)) & 0x0f0f0f0fu) * 0x01010101u) >> 24;""",
    # With no two ones in a row, rounding to a float cannot carry into the exponent.
    "countLeadingZeros": "return min(158u - (floatBitsToUint(float(a & ~(a >> 1))) >> 23), 32u);",
}


def translate(declarations: Iterable[Declaration]) -> str:
    """The declarations, after all that they need. `p.name` becomes the macro `p_name`."""
    writer = _Writer()
    for found in declarations:
        writer.declare(found)
    return "\n\n".join(writer.parts)


@cache
def _from_library(name: str) -> dict[str, None]:
    writer = _Writer()
    if found := declaration(name):
        writer.declare(found)
    return writer.parts


def _local(name: str) -> str:
    """Clear of GLSL's many reserved words, and of the names of functions."""
    return name if re.fullmatch(r"v\d+", name) else f"{name}_"


def _literal(value: Expr) -> str:
    number = value.what
    if value.type == parser.BOOL:
        return str(number).lower()
    if value.type == parser.U32:
        return f"{number}u" if number < 1000 else f"{number:#x}u"
    if value.type == parser.F32:
        [number] = struct.unpack("f", struct.pack("f", number))
    elif number == -(2**31):
        return "int(0x80000000u)"
    return f"({number!r})" if repr(number).startswith("-") else repr(number)


class _Writer:
    def __init__(self) -> None:
        self.parts: dict[str, None] = {}  # In order, each once.

    def declare(self, found: Declaration) -> None:
        if isinstance(found, parser.Struct):
            fields = "".join(f"  {field};\n" for field in self._typed(found.fields))
            text = f"struct {found.name} {{\n{fields}}};"
        elif isinstance(found, parser.Constant):
            value = settled(found.value)
            text = f"const {self._type(value.type)} {found.name} = {self._value(value)};"
        else:
            result = self._type(found.result) if found.result else "void"
            arguments = ", ".join(self._typed(found.arguments))
            text = f"{result} {found.name}({arguments}) {self._block(found.body)}"
        self.parts[text] = None

    def _use(self, name: str) -> str:
        self.parts.update(_from_library(name))
        return name

    def _type(self, kind: Type) -> str:
        if kind.lanes > 1:
            name = f"{_VECTORS[kind.name]}{kind.lanes}"
        else:
            name = _SCALARS.get(kind.name) or self._use(kind.name)
        return f"{name}[{kind.length}]" if kind.length else name

    def _typed(self, names: dict[str, Type]) -> list[str]:
        return [f"{self._type(kind)} {_local(name)}" for name, kind in names.items()]

    def _block(self, body: Body) -> str:
        lines = "".join(f"\n{self._statement(statement)}" for statement in body)
        return "{" + lines.replace("\n", "\n  ") + "\n}"

    def _statement(self, statement: Statement) -> str:
        match statement:
            case parser.Declare(name, value):
                return f"{self._type(value.type)} {_local(name)} = {self._value(value)};"
            case parser.Assign(target, value):
                return f"{self._value(target)} = {self._value(value)};"
            case parser.If(condition, body, otherwise):
                text = f"if ({self._value(condition)}) {self._block(body)}"
                return f"{text} else {self._block(otherwise)}" if otherwise else text
            case parser.Loop(start, condition, step, body):
                first = self._statement(start) if start else ";"
                last = self._statement(step).removesuffix(";") if step else ""
                return f"for ({first} {self._value(condition)}; {last}) {self._block(body)}"
            case parser.Jump(keyword, result):
                return f"{keyword} {self._value(result)};" if result else f"{keyword};"

    def _value(self, value: Expr) -> str:
        """An expression that needs no parentheses of its own."""
        text = self._operand(value)
        return (
            text[1:-1] if value.kind in (parser.BINARY, parser.UNARY) and text[0] == "(" else text
        )

    def _operand(self, value: Expr) -> str:
        kind, result, what, args = value
        match kind:
            case parser.LOCAL:
                return _local(what)
            case parser.LITERAL:
                return _literal(value)
            case parser.PARAMETER:
                return f"p_{what}"
            case parser.CONSTANT:
                return self._use(what)
            case parser.BINARY:
                return self._binary(value)
            case parser.UNARY if what == "!" and result.lanes > 1:
                return self._call("not", args)
            case parser.UNARY:
                return f"({what}{self._operand(args[0])})"
            case parser.SWIZZLE | parser.FIELD:
                return f"{self._operand(args[0])}.{_local(what) if kind == parser.FIELD else what}"
            case parser.ELEMENT:
                return f"{self._operand(args[0])}[{self._value(args[1])}]"
            case parser.CALL:
                return self._call(self._use(what), args)
            case parser.BUILTIN if what in _HELPERS:
                return self._helper(what, value)
            case parser.BUILTIN:
                return self._call(_RENAMED.get(what, what), args)
            case parser.BITCAST if name := _BITCASTS.get((args[0].type.name, result.name)):
                return self._call(name, args)
            case parser.CONVERT if args[0].type.name == "f32" and result.name in _CLAMPS:
                clamped = f"clamp({self._value(args[0])}, {_CLAMPS[result.name]})"
                return f"{self._type(result)}({clamped})"
        return self._call(self._type(result), args)

    def _call(self, name: str, args: Iterable[Expr]) -> str:
        return f"{name}({', '.join(map(self._value, args))})"

    def _binary(self, value: Expr) -> str:
        symbol, (a, b) = value.what, value.args
        if symbol in _COMPARISONS and a.type.lanes > 1:
            return self._call(_COMPARISONS[symbol], value.args)
        if symbol in ("&", "|") and a.type.name == "bool":
            return self._helper("both" if symbol == "&" else "either", value)
        if symbol in ("/", "%") and a.type.name == "u32" and b.kind != parser.LITERAL:
            return self._helper("quotient" if symbol == "/" else "rest", value)
        if (symbol, a.type.name) in (("/", "i32"), ("%", "i32"), ("%", "f32")):
            raise SyntaxError(f"GLSL does not define {symbol} for {a.type.name}")
        right = self._operand(b)
        if symbol in ("<<", ">>") and b.kind != parser.LITERAL:
            right = f"({right} & 31u)"
        return f"({self._operand(a)} {symbol} {right})"

    def _helper(self, name: str, value: Expr) -> str:
        self._overload(name, value.type, [arg.type for arg in value.args])
        return self._call(f"wgsl_{name}", value.args)

    def _overload(self, name: str, result: Type, kinds: list[Type]) -> None:
        """Define a helper for these types. For vectors it goes lane by lane."""
        names, body = "abc"[: len(kinds)], _HELPERS[name]
        if kinds[-1].lanes > 1:
            self._overload(name, Type(result.name), [Type(kind.name) for kind in kinds])
            call = f"wgsl_{name}({', '.join(f'{argument}.{{0}}' for argument in names)})"
            lanes = ", ".join(map(call.format, "xyzw"[: result.lanes]))
            body = f"return {self._type(result)}({lanes});"
        arguments = ", ".join(f"{self._type(kind)} {names[at]}" for at, kind in enumerate(kinds))
        self.parts[f"{self._type(result)} wgsl_{name}({arguments}) {{\n  {body}\n}}"] = None
