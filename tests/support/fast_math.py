"""WGSL as a compiler with full fast math may treat it.

`with_fast_math` rewrites a shader so that each float operation takes the liberties that such a
compiler has. An infinity or a NaN that goes into it or comes out of it becomes some finite number,
and a zero loses its sign. Sums and products are regrouped, through `let` as well, and a quotient is
a product with a reciprocal. Moving a value, choosing it and reading its bits leave it as it is.
"""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"0x[\da-fA-F.]+(?:p[-+]?\d+)?[fhui]?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?[fhui]?|\w+"
    r"|<<=|>>=|<<|>>|->|&&|\|\||\+\+|--|[-+*/%&|^<>=!]=|\S"
)
_LEVELS = ["||", "&&", "|", "^", "&", "== != < <= > >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {symbol: level for level, line in enumerate(_LEVELS) for symbol in line.split()}
_COMPARISONS = _LEVELS[5].split()
_GENERIC = re.compile(r"array|atomic|bitcast|ptr|vec\d|mat\dx\d")
_ARITHMETIC = re.compile(
    "abs|ceil|clamp|cos|dot|exp2?|floor|fma|fract|inverseSqrt|log2?|max|min|pow|round|sin|sqrt"
    "|trunc|subgroup(Add|Mul|Max|Min)"
)
_MOVES = ("select", "transpose", "workgroupUniformLoad")
_NOT_FLOAT = re.compile(
    r"all|any|count\w+|first\w+Bit|reverseBits|atomic\w+|\w+Barrier|subgroupA.."
)

_LOOSE = """
fn loose{n}(x: {f}) -> {f} {{
  let bits = bitcast<{u}>(x);
  let size = bits & {u}(0x7fffffffu);
  let finite = select(bits, {u}(0x3fc00000u), size >= {u}(0x7f800000u));
  return bitcast<{f}>(select(finite, {u}(0u), size == {u}(0u)));
}}
"""
_FUNCTIONS = _LOOSE.format(n=1, f="f32", u="u32") + "".join(
    _LOOSE.format(n=n, f=f"vec{n}f", u=f"vec{n}u") for n in (2, 3, 4)
)


class Kind(NamedTuple):
    """As much of a type as tells floats from the rest."""

    scalar: str  # "f32", "literal", "other", a struct's name, or "array".
    lanes: int = 1
    element: "Kind | None" = None  # Of an array, or the column of a matrix.


OTHER, LITERAL = Kind("other"), Kind("literal")


class Value(NamedTuple):
    text: str
    kind: Kind
    is_constant: bool = False
    is_fixed: bool = False  # Its text means the same later on.
    parts: tuple = ()  # Of a float sum or product: the symbol and the operands.


def with_fast_math(source):
    tokens = _TOKEN.findall(re.sub(r"//.*", "", source))
    types, names = {}, {}
    # Declarations come in any order, so the first passes only learn their types.
    for is_final in (False, False, True):
        text = _Rewriter(tokens, types, names, is_final).module()
    return text + _FUNCTIONS


def _loose(value):
    if value.kind.scalar != "f32" or value.is_constant:
        return value
    return value._replace(text=f"loose{value.kind.lanes}({value.text})")


def _common(values):
    known = [value.kind for value in values if value.kind.scalar != "literal"]
    lanes = max(value.kind.lanes for value in values)
    vectors = [kind for kind in known if not kind.element] or known or [LITERAL]
    return vectors[0]._replace(lanes=lanes)


def _operation(symbol, a, b):
    kind, is_constant = _common([a, b]), a.is_constant and b.is_constant
    text = f"({_loose(a).text} {symbol} {_loose(b).text})"
    result = OTHER._replace(lanes=kind.lanes) if symbol in _COMPARISONS else kind
    is_fixed = a.is_fixed and b.is_fixed
    has_parts = kind.scalar == "f32" and is_fixed and not (a.kind.element or b.kind.element)
    return _loose(Value(text, result, is_constant, is_fixed, (symbol, a, b) * has_parts))


def _binary(symbol, a, b):
    def named(value):
        return value._replace(parts=())

    if symbol == "/" and _common([a, b]).scalar == "f32" and not b.is_constant:
        return _operation("*", a, _operation("/", Value("1.0", LITERAL, True, True), b))
    group = ("+", "-") if symbol in ("+", "-") else ("*",) if symbol == "*" else ()
    if a.parts and a.parts[0] in group and not b.kind.element:
        first, x, y = a.parts
        inner = symbol if first != "-" else "+" if symbol == "-" else "-"
        return named(_operation(first, x, _operation(inner, y, b)))
    if b.parts and b.parts[0] in group and not a.kind.element:
        second, y, z = b.parts
        outer = second if symbol != "-" else "+" if second == "-" else "-"
        return named(_operation(outer, _operation(symbol, a, y), z))
    return _operation(symbol, a, b)


class _Rewriter:
    def __init__(self, tokens, types, names, is_final):
        self.tokens, self.at = [*tokens, ""], 0
        self.types = types  # Aliases and structs; a struct's fields are under "Struct.field".
        self.scopes = [names]
        self.is_final = is_final

    def peek(self):
        return self.tokens[self.at]

    def take(self):
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, token):
        return self.take() if self.peek() == token else ""

    def since(self, start):
        return " ".join(self.tokens[start : self.at])

    def attributes(self):
        start = self.at
        while self.accept("@"):
            self.take()
            if self.accept("("):
                self.at = self.tokens.index(")", self.at) + 1
        return self.since(start)

    def module(self):
        parts = []
        while self.peek():
            parts.append(self.attributes())
            start = self.at
            if self.accept("enable"):
                self.at += 2
            elif self.accept("alias"):
                name, _ = self.take(), self.take()
                self.types[name] = self.type()
                self.take()
            elif self.accept("struct"):
                name, _ = self.take(), self.take()
                self.types[name] = Kind(name)
                self.types |= {f"{name}.{field}": kind for field, kind in self.fields("}")}
            elif self.accept("fn"):
                name, _ = self.take(), self.take()
                given = {n: Value(n, kind, is_fixed=True) for n, kind in self.fields(")")}
                self.scopes[0][name] = Value(name, self.type() if self.accept("->") else OTHER)
                parts.append(self.since(start) + self.block(given))
                continue
            else:
                parts.append(self.statement())
                continue
            parts.append(self.since(start))
        return "\n".join(parts)

    def fields(self, end):
        while not self.accept(end):
            self.attributes()
            name, _ = self.take(), self.take()
            yield name, self.type()
            self.accept(",")

    def type(self):
        name, parameters = self.take(), []
        if _GENERIC.fullmatch(name) and self.accept("<"):
            while not self.close_angle():
                is_size = name == "array" and parameters
                parameters.append(self.expression(_PRECEDENCE["+"]) if is_size else self.type())
                self.accept(",")
        inner = parameters[name == "ptr"] if parameters else LITERAL
        if name in ("bitcast", "ptr"):
            return inner
        if name == "array":
            return Kind("array", element=inner)
        if found := re.fullmatch(r"mat\dx(\d)f?", name):
            return Kind("array", int(found[1]), Kind("f32", int(found[1])))
        if found := re.fullmatch(r"vec(\d)(\w?)", name):
            return Kind({"f": "f32", "": inner.scalar}.get(found[2], "other"), int(found[1]))
        return Kind("f32") if name == "f32" else self.types.get(name, OTHER)

    def close_angle(self):
        if self.peek() == ">>":
            self.tokens[self.at : self.at + 1] = ">", ">"
        return self.accept(">")

    def block(self, names=()):
        self.take()
        self.scopes.append(dict(names))
        lines = []
        while not self.accept("}"):
            lines.append(self.statement())
        self.scopes.pop()
        return "{\n" + "\n".join(lines) + "\n}"

    def statement(self):
        word = self.peek()
        if word == "{":
            return self.block()
        if word in ("else", "loop", "continuing"):
            return f"{self.take()} {self.statement()}"
        if word in ("if", "while", "switch"):
            return f"{self.take()} {self.expression().text} {self.block()}"
        if word in ("case", "default"):
            start = self.at
            self.at = self.tokens.index("{", start)
            return self.since(start) + self.block()
        if self.accept("for"):
            self.take()
            self.scopes.append({})
            head = self.statement() + self.statement() + self.simple_statement() + self.take()
            body = self.block()
            self.scopes.pop()
            return f"for ({head} {body}"
        return self.simple_statement() + self.take()

    def simple_statement(self):
        word = self.peek()
        if word in (";", ")"):
            return ""
        if word in ("return", "break", "continue", "if"):
            return f"{self.take()} {self.simple_statement()}"
        if word in ("let", "var", "const", "override"):
            return self.declaration()
        target = Value(self.take(), OTHER) if word == "_" else self.expression()
        if self.peek() in ("++", "--"):
            return target.text + self.take()
        if not self.peek().endswith("="):
            return target.text
        symbol, value = self.take(), self.expression()
        if symbol != "=" and target.kind.scalar == "f32":
            symbol, value = "=", _binary(symbol[:-1], target, value)
        return f"{target.text} {symbol} {value.text}"

    def declaration(self):
        start, word = self.at, self.take()
        if self.peek() == "<":
            self.at = self.tokens.index(">", self.at) + 1
        name = self.take()
        kind = self.type() if self.accept(":") else None
        text, parts = self.since(start), ()
        if self.accept("="):
            value = self.expression()
            text, kind = f"{text} = {value.text}", kind or value.kind
            parts = value.parts if word == "let" else ()
            if kind.scalar == "literal" and word != "const":
                kind = kind._replace(scalar="f32" if re.search(r"[.ep]", value.text) else "other")
        self.scopes[-1][name] = Value(name, kind, word == "const", word != "var", parts)
        return text

    def expression(self, level=0):
        value = self.unary()
        while _PRECEDENCE.get(self.peek(), -1) >= level:
            symbol = self.take()
            value = _binary(symbol, value, self.expression(_PRECEDENCE[symbol] + 1))
        return value

    def unary(self):
        if self.peek() in ("-", "!", "~", "&", "*"):
            symbol, value = self.take(), self.unary()
            value = _loose(value) if symbol == "-" else value
            return value._replace(text=f"({symbol}{value.text})", parts=())
        value = self.primary()
        while self.peek() in (".", "["):
            if self.take() == "[":
                index, _ = self.expression(), self.take()
                kind = value.kind.element or Kind(value.kind.scalar)
                value = Value(f"{value.text}[{index.text}]", kind)
            else:
                field, scalar = self.take(), value.kind.scalar
                kind = self.types.get(f"{scalar}.{field}", Kind(scalar, len(field)))
                value = value._replace(text=f"{value.text}.{field}", kind=kind, parts=())
        return value

    def primary(self):
        start, word = self.at, self.peek()
        if self.accept("("):
            value, _ = self.expression(), self.take()
            return value
        if word in ("true", "false") or re.match(r"\.?\d", word):
            is_f32 = word.endswith("f") and ("p" in word or not word.startswith("0x"))
            is_other = word[-1] in "uih" or word.isalpha()
            kind = Kind("f32") if is_f32 else OTHER if is_other else LITERAL
            return Value(self.take(), kind, True, True)
        declared = next((scope[word] for scope in self.scopes[::-1] if word in scope), None)
        kind, callee = self.type(), self.since(start)
        if not self.accept("("):
            assert declared or not self.is_final, f"{word} is not declared"
            return declared or Value(word, OTHER)
        args = self.arguments()
        if word in self.scopes[0]:
            return Value(_call(callee, args), self.scopes[0][word].kind)
        return self.builtin(word, callee, kind, args)

    def builtin(self, name, callee, kind, args):
        is_constant = all(arg.is_constant for arg in args)
        if _ARITHMETIC.fullmatch(name):
            kind = _common(args)._replace(**{"lanes": 1} if name == "dot" else {})
            return _loose(Value(_call(callee, map(_loose, args)), kind, is_constant))
        if name in _MOVES:
            kind = _common(args[:2])
        elif name == "unpack2x16float":
            kind = Kind("f32", 2)
        elif name in ("i32", "u32"):
            args = map(_loose, args)
        elif callee == "array":
            kind = Kind("array", element=_common(args))
        elif kind.scalar == "literal" and args:
            kind = _common(args)._replace(lanes=kind.lanes)
        elif kind is OTHER and name not in ("bool", "f16", "bitcast", *self.types):
            assert _NOT_FLOAT.fullmatch(name) or not self.is_final, f"{name} is not known"
        if kind.scalar == "literal" and not is_constant:
            is_float = any("." in arg.text for arg in args[:2])
            kind = kind._replace(scalar="f32" if is_float else "other")
        return Value(_call(callee, args), kind, is_constant)

    def arguments(self):
        args = []
        while not self.accept(")"):
            args.append(self.expression())
            self.accept(",")
        return args


def _call(callee, args):
    return f"{callee}({', '.join(arg.text for arg in args)})"
