"""Expressions, each as a function of the variables in scope."""

import operator
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from pyweb_tensor.pipelines._jinja.filters import (
    COMPARISONS,
    TESTS,
    Functions,
    Undefined,
    attribute,
    item,
    named,
)

# A template's tokens, with Jinja's `trim_blocks` and `lstrip_blocks` on.

OPENING = re.compile(r"\{([{%#])([-+]?)")
BLOCK_END = r"(?:\+%\}|-%\}\s*|%\}\n?)"
CLOSING = {"{": re.compile(r"-\}\}\s*|\}\}"), "%": re.compile(BLOCK_END)}
COMMENT = re.compile(".*?" + BLOCK_END.replace("%", "#"), re.DOTALL)
RAW = re.compile(r"\s*raw\s*(?:-%\}\s*|%\})(.*?)\{%([-+]?)\s*endraw\s*" + BLOCK_END, re.DOTALL)
WORD = re.compile(
    r"""(?P<space>\s+)
    |(?P<float>(?<!\.)\d[\d_]*(?:(?:\.\d[\d_]*)?[eE][-+]?\d+|\.\d[\d_]*))
    |(?P<integer>\d[\d_]*)
    |(?P<name>\w+)
    |(?P<string>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
    |(?P<sign>//|\*\*|[=!<>]=|[-+*/%~<>=.:|,()\[\]{}])""",
    re.DOTALL | re.VERBOSE,
)
NESTING = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


class Token(NamedTuple):
    kind: str  # A group of `WORD`, or "text", "{" or "%" that opens a tag, "close" or "end".
    text: str = ""


class Tokens:
    """A cursor."""

    def __init__(self, source: str) -> None:
        self._tokens, self._at = [*_scan(source), Token("end"), Token("end")], 0

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[self._at + ahead]

    def sees(self, *words: str, ahead: int = 0) -> bool:
        kind, text = self.peek(ahead)
        return kind in ("name", "sign") and text in words

    def accept(self, *words: str) -> str:
        """Pass the next token and give its text, if it is one of these."""
        return self.take(self.peek().kind) if self.sees(*words) else ""

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.surprise()

    def take(self, kind: str) -> str:
        if self.peek().kind != kind:
            raise self.surprise()
        self._at += 1
        return self.peek(-1).text

    def surprise(self) -> SyntaxError:
        before = " ".join(token.text for token in self._tokens[max(self._at - 6, 0) : self._at])
        return SyntaxError(f"unexpected {self.peek().text or 'end'!r} after {before[-60:]!r}")


def _scan(source: str) -> Iterator[Token]:
    source, at = re.sub(r"\r\n?", "\n", source).removesuffix("\n"), 0
    while opening := OPENING.search(source, at):
        kind, sign = opening.groups()
        yield _text(source, at, opening.start(), sign or "+" * (kind == "{"))
        at = opening.end()
        if kind == "#":
            at = _matched(COMMENT, source, at).end()
        elif kind == "%" and (raw := RAW.match(source, at)):
            yield _text(source, *raw.span(1), raw[2])
            at = raw.end()
        else:
            yield Token(kind)
            depth = 0
            while depth or not (closing := CLOSING[kind].match(source, at)):
                word = _matched(WORD, source, at)
                at, depth = word.end(), depth + NESTING.get(word[0], 0)
                if word.lastgroup != "space":
                    yield Token(str(word.lastgroup), word[0])
            yield Token("close", closing[0].strip())
            at = closing.end()
    yield Token("text", source[at:])


def _text(source: str, start: int, end: int, sign: str) -> Token:
    """What is before a tag: with "-" no space at its end, and with no sign no indentation."""
    text = source[start:end]
    line = source.rfind("\n", 0, end) + 1
    if not sign and line >= start and source[line:end].isspace():
        text = source[start:line]
    return Token("text", text.rstrip() if sign == "-" else text)


def _matched(pattern: re.Pattern[str], source: str, at: int) -> re.Match[str]:
    if found := pattern.match(source, at):
        return found
    raise SyntaxError(f"a tag is not closed, or cannot be read, at {source[at : at + 30]!r}")


Scope = ChainMap[str, Any]
Expression = Callable[[Scope], Any]

CONSTANTS = {"true": True, "false": False, "none": None, "True": True, "False": False, "None": None}
# From the loosest to the tightest. All of them group to the left.
ARITHMETIC: list[Functions] = [
    {"+": operator.add, "-": operator.sub},
    {"~": lambda left, right: f"{left}{right}"},
    {"*": operator.mul, "/": operator.truediv, "//": operator.floordiv, "%": operator.mod},
    {"**": operator.pow},
]


def constant(value: Any) -> Expression:
    return lambda _: value


def _applied(function: Callable[..., Any], *operands: Expression) -> Expression:
    return lambda scope: function(*[operand(scope) for operand in operands])


def _choice(test: Expression, yes: Expression, no: Expression) -> Expression:
    return lambda scope: yes(scope) if test(scope) else no(scope)


class ExpressionParser:
    def __init__(self, tokens: Tokens, filters: Functions) -> None:
        self.tokens, self._filters = tokens, filters

    def expressions(self, one: Callable[[], Expression] | None = None) -> Expression:
        """One, or with commas a tuple."""
        one = one or self.expression
        parts, is_tuple = [one()], False
        while self.tokens.accept(","):
            is_tuple = True
            if self.tokens.peek().kind != "close" and not self.tokens.sees(")"):
                parts.append(one())
        return _applied(lambda *values: values, *parts) if is_tuple else parts[0]

    def expression(self) -> Expression:
        value = self.disjunction()
        while self.tokens.accept("if"):
            test, other = self.disjunction(), constant(Undefined("else"))
            value = _choice(test, value, self.expression() if self.tokens.accept("else") else other)
        return value

    def disjunction(self) -> Expression:
        left = self._conjunction()
        if not self.tokens.accept("or"):
            return left
        right = self.disjunction()
        return lambda scope: left(scope) or right(scope)

    def _conjunction(self) -> Expression:
        left = self._negation()
        if not self.tokens.accept("and"):
            return left
        right = self._conjunction()
        return lambda scope: left(scope) and right(scope)

    def _negation(self) -> Expression:
        if self.tokens.accept("not"):
            return _applied(operator.not_, self._negation())
        return self._comparison()

    def _comparison(self) -> Expression:
        tokens, first, links = self.tokens, self._arithmetic(), []
        while tokens.sees(*COMPARISONS) or (tokens.sees("not") and tokens.sees("in", ahead=1)):
            expected = not tokens.accept("not")
            links.append((expected, COMPARISONS[tokens.accept(*COMPARISONS)], self._arithmetic()))

        def holds(scope: Scope) -> bool:
            left = first(scope)
            for expected, compare, operand in links:
                if compare(left, left := operand(scope)) != expected:
                    return False
            return True

        return holds if links else first

    def _arithmetic(self, level: int = 0) -> Expression:
        if level == len(ARITHMETIC):
            return self.filtered(self._signed())
        value = self._arithmetic(level + 1)
        while sign := self.tokens.accept(*ARITHMETIC[level]):
            value = _applied(ARITHMETIC[level][sign], value, self._arithmetic(level + 1))
        return value

    def _signed(self) -> Expression:
        if sign := self.tokens.accept("-", "+"):
            return _applied(operator.neg if sign == "-" else operator.pos, self._signed())
        return self._postfixed()

    def filtered(self, value: Expression) -> Expression:
        """`value`, through the filters and tests that follow."""
        while sign := self.tokens.accept("|", "is"):
            value = self.filter(value) if sign == "|" else self._test(value)
        return value

    def filter(self, value: Expression) -> Expression:
        function = _applied(partial(named, self._filters, self.tokens.take("name")))
        return (
            self._call(function, value)
            if self.tokens.accept("(")
            else _called(function, [value], {})
        )

    def _test(self, value: Expression) -> Expression:
        tokens = self.tokens
        is_negated = tokens.accept("not")
        function = _applied(partial(named, TESTS, tokens.take("name")))
        if tokens.accept("("):
            result = self._call(function, value)
        else:
            follows = tokens.peek().kind in ("name", "string", "integer", "float")
            has_argument = (follows or tokens.sees("[", "{")) and not tokens.sees(
                "else", "or", "and"
            )
            result = _called(function, [value, self._postfixed()] if has_argument else [value], {})
        return _applied(operator.not_, result) if is_negated else result

    def _postfixed(self) -> Expression:
        tokens, value = self.tokens, self._primary()
        while sign := tokens.accept(".", "[", "("):
            if sign == "(":
                value = self._call(value)
            elif sign == "[":
                value = self._subscript(value)
            elif tokens.peek().kind == "integer":
                value = _applied(item, value, constant(int(tokens.take("integer"))))
            else:
                value = _applied(attribute, value, constant(tokens.take("name")))
        return value

    def _subscript(self, value: Expression) -> Expression:
        bounds: list[Expression] = []
        while not bounds or self.tokens.accept(":"):
            bounds.append(constant(None) if self.tokens.sees(":", "]") else self.expression())
        self.tokens.expect("]")
        if bounds[1:]:
            return _applied(operator.getitem, value, _applied(slice, *bounds))
        return _applied(item, value, bounds[0])

    def _call(self, function: Expression, *first: Expression) -> Expression:
        tokens, args, kwargs = self.tokens, list(first), {}

        def argument() -> None:
            if tokens.sees("=", ahead=1):
                name = tokens.take("name")
                tokens.expect("=")
                kwargs[name] = self.expression()
            else:
                args.append(self.expression())

        self.listed(argument, ")")
        return _called(function, args, kwargs)

    def listed(self, one: Callable[[], Any], closing: str) -> list[Any]:
        found: list[Any] = []
        while not self.tokens.accept(closing):
            found.append(one())
            if not self.tokens.sees(closing):
                self.tokens.expect(",")
        return found

    def _primary(self) -> Expression:
        tokens = self.tokens
        match tokens.peek().kind:
            case "name":
                name = tokens.take("name")
                if name in CONSTANTS:
                    return constant(CONSTANTS[name])
                return lambda scope: scope.get(name, Undefined(name))
            case "integer":
                return constant(int(tokens.take("integer")))
            case "float":
                return constant(float(tokens.take("float")))
            case "string":
                text = b""
                while tokens.peek().kind == "string":
                    text += tokens.take("string")[1:-1].encode("ascii", "backslashreplace")
                return constant(text.decode("unicode-escape"))
        if tokens.accept("["):
            return _applied(lambda *values: list(values), *self.listed(self.expression, "]"))
        if tokens.accept("{"):
            return _applied(lambda *pairs: dict(pairs), *self.listed(self._pair, "}"))
        tokens.expect("(")
        value = constant(()) if tokens.sees(")") else self.expressions()
        tokens.expect(")")
        return value

    def _pair(self) -> Expression:
        key = self.expression()
        self.tokens.expect(":")
        return _applied(lambda *pair: pair, key, self.expression())


def _called(
    function: Expression, args: list[Expression], kwargs: dict[str, Expression]
) -> Expression:
    return lambda scope: function(scope)(
        *[arg(scope) for arg in args], **{name: arg(scope) for name, arg in kwargs.items()}
    )
