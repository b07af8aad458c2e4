"""The typed tree of the portable subset: scalars, vectors, structs and constant arrays.

Operators mean what they do in WGSL. A shift counts modulo 32, `x / 0` is `x` and `x % 0` is zero
for integers, a float becomes an integer by clamping, and `&` and `|` also take bools.
"""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias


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
