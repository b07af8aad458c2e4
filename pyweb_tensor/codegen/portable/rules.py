"""WGSL's type rules, as functions that make typed expressions.

A literal without a suffix has no type of its own until it meets one.
"""

import operator
from collections.abc import Iterable, Sequence

from pyweb_tensor.codegen.portable import tree
from pyweb_tensor.codegen.portable.tree import BOOL, F32, I32, LITERAL, U32, Expr, Type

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
    return Expr(tree.CONSTRUCT, Type(value.type.name, lanes), None, (value,))


def unary(symbol: str, value: Expr) -> Expr:
    if symbol == "-" and value.kind == LITERAL:
        return value._replace(what=-value.what)
    value = settled(value)
    return Expr(tree.UNARY, value.type, symbol, (value,))


def binary(symbol: str, a: Expr, b: Expr) -> Expr:
    if a.type in _DEFAULTS and b.type in _DEFAULTS and symbol in _FOLDED:
        if ANY_FLOAT in (a.type, b.type):
            return Expr(LITERAL, ANY_FLOAT, _FOLDED[symbol](a.what, b.what))
        if symbol != "/":
            return Expr(LITERAL, ANY_INTEGER, _FOLDED[symbol](a.what, b.what))
    a, b = (settled(a), settled(b, "u32")) if symbol in ("<<", ">>") else _alike((a, b))
    lanes = max(a.type.lanes, b.type.lanes)
    kind = Type("bool" if symbol in COMPARISONS else a.type.name, lanes)
    return Expr(tree.BINARY, kind, symbol, (_spread(a, lanes), _spread(b, lanes)))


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
    return Expr(
        tree.CONVERT if parts[0].type.lanes == kind.lanes else tree.CONSTRUCT, kind, None, parts
    )


def array(args: Sequence[Expr]) -> Expr:
    parts = _alike(args)
    return Expr(tree.CONSTRUCT, parts[0].type._replace(length=len(parts)), None, parts)


def bitcast(kind: Type, value: Expr) -> Expr:
    value = settled(value)
    return value if value.type == kind else Expr(tree.BITCAST, kind, None, (value,))


def builtin(name: str, args: Sequence[Expr]) -> Expr:
    parts = (*_alike(args[:2]), args[2]) if name == "select" else _alike(args)
    kind = {"all": BOOL, "any": BOOL, "dot": Type(parts[0].type.name)}.get(name, parts[0].type)
    return Expr(tree.BUILTIN, kind, name, parts)


def element(whole: Expr, index: Expr) -> Expr:
    kind = whole.type._replace(length=0) if whole.type.length else Type(whole.type.name)
    return Expr(tree.ELEMENT, kind, None, (whole, settled(index)))
