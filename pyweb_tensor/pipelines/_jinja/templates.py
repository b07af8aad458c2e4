"""Compiling a template's expressions and statements to closures."""

import operator
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from pyweb_tensor.pipelines._jinja.filters import (
    COMPARISONS,
    FILTERS,
    GLOBALS,
    TESTS,
    Functions,
    Namespace,
    Undefined,
    apply_to_each,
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


# Tags, each as a function that gives its pieces of text.

Statement = Callable[[Scope], Iterable[str]]
Target = Callable[[Scope, Any], None]

CAPTURED = "<body>"  # No template can spell this variable.


class Jump(Exception):
    """With "break" or "continue"."""


def compile_template(source: str, more_filters: Functions) -> Callable[[Mapping[str, Any]], str]:
    """A function from variables to the text. What is not here raises `NotImplementedError`."""
    filters = {**FILTERS, **more_filters}
    filters["map"] = partial(apply_to_each, filters)
    body = Parser(Tokens(source), filters).body()
    return lambda variables: "".join(body(ChainMap({**GLOBALS, **variables})))


class Parser(ExpressionParser):
    def body(self, *ends: str) -> Statement:
        """Up to the name of one of the tags `ends`, or with none, to the end."""
        tokens, statements = self.tokens, []
        while ends or tokens.peek().kind != "end":
            kind = tokens.peek().kind
            if kind == "text":
                statements.append(_output(constant(tokens.take(kind))))
                continue
            tokens.take("{" if kind == "{" else "%")
            if kind == "%" and tokens.sees(*ends):
                break
            statements.append(_output(self.expressions()) if kind == "{" else self._tag())
            tokens.take("close")
        return lambda scope: (piece for statement in statements for piece in statement(scope))

    def _block(self, *ends: str) -> tuple[Statement, str]:
        """The end of a tag, then its body and the name of the tag that ends that."""
        self.tokens.accept(":")
        self.tokens.take("close")
        return self.body(*ends), self.tokens.accept(*ends)

    def _tag(self) -> Statement:
        match name := self.tokens.take("name"):
            case "if":
                return self._if()
            case "for":
                return self._for()
            case "set":
                return self._set()
            case "macro":
                return self._macro()
            case "filter":
                return _output(self._captured("endfilter", self.filter(_captured_text)))
            case "generation":
                return _output(self._captured("endgeneration", _captured_text))
            case "break" | "continue":
                return partial(_jump, name)
        raise NotImplementedError(f"the tag {name!r}")

    def _if(self) -> Statement:
        branches, end = [], "elif"
        while end != "endif":
            test = self.expressions(self.disjunction) if end == "elif" else constant(True)
            body, end = self._block("elif", "else", "endif")
            branches.append((test, body))
        return lambda scope: next((body(scope) for test, body in branches if test(scope)), ())

    def _for(self) -> Statement:
        assign = self._target()
        self.tokens.expect("in")
        source = self.expressions(self.disjunction)
        test = self.expression() if self.tokens.accept("if") else constant(True)
        body, end = self._block("else", "endfor")
        otherwise = self._block("endfor")[0] if end == "else" else constant(())

        def run(scope: Scope) -> Iterator[str]:
            def inner(value: Any) -> Scope:
                assign(child := scope.new_child(), value)
                return child

            values, has_finished_one = [x for x in source(scope) if test(inner(x))], False
            for at, value in enumerate(values):
                try:
                    yield from body(inner(value).new_child({"loop": _loop(values, at)}))
                    has_finished_one = True
                except Jump as jump:
                    if jump.args == ("break",):
                        break
            if not has_finished_one:
                yield from otherwise(scope.new_child())

        return run

    def _set(self) -> Statement:
        assign = self._target()
        if self.tokens.accept("="):
            value = self.expressions()
        else:
            value = self._captured("endset", _captured_text)
        return lambda scope: assign(scope, value(scope)) or ()

    def _captured(self, end: str, text: Expression) -> Expression:
        """A body's text, through the filters of its tag."""
        result = self.filtered(text)
        body, _ = self._block(end)
        return lambda scope: result(scope.new_child({CAPTURED: "".join(body(scope.new_child()))}))

    def _macro(self) -> Statement:
        tokens, name = self.tokens, self.tokens.take("name")

        def parameter() -> tuple[str, Expression]:
            key = tokens.take("name")
            return key, self.expression() if tokens.accept("=") else constant(Undefined(key))

        tokens.expect("(")
        defaults = dict(self.listed(parameter, ")"))
        body, _ = self._block("endmacro")

        def call(scope: Scope, /, *args: Any, **kwargs: Any) -> str:
            keys = list(defaults)
            if len(args) > len(keys) or kwargs.keys() - keys[len(args) :]:
                raise TypeError(f"the macro {name!r} takes only {', '.join(keys)}")
            inner = scope.new_child(dict(zip(keys, args, strict=False)) | kwargs)
            for key in keys[len(args) :]:
                inner[key] = kwargs[key] if key in kwargs else defaults[key](inner)
            return "".join(body(inner))

        def define(scope: Scope) -> Iterable[str]:
            scope[name] = partial(call, scope)
            return ()

        return define

    def _target(self) -> Target:
        """A name, a namespace's attribute, or several to unpack into."""
        targets = [self._single_target()]
        while self.tokens.accept(","):
            targets.append(self._single_target())

        def unpack(scope: Scope, values: Any) -> None:
            for target, value in zip(targets, values, strict=True):
                target(scope, value)

        return unpack if targets[1:] else targets[0]

    def _single_target(self) -> Target:
        if self.tokens.accept("("):
            target = self._target()
            self.tokens.expect(")")
            return target
        name = self.tokens.take("name")
        field = self.tokens.accept(".") and self.tokens.take("name")

        def assign(scope: Scope, value: Any) -> None:
            if not field:
                scope[name] = value
            elif isinstance(owner := scope.get(name), Namespace):
                owner.values[field] = value
            else:
                raise TypeError(f"cannot set {name}.{field}, since {name} is no namespace")

        return assign


def _output(value: Expression) -> Statement:
    return lambda scope: [str(value(scope))]


def _captured_text(scope: Scope) -> Any:
    return scope[CAPTURED]


def _jump(kind: str, _: Scope) -> Iterable[str]:
    raise Jump(kind)


def _loop(values: list[Any], at: int) -> Namespace:
    left = len(values) - at
    loop = Namespace(index=at + 1, index0=at, revindex=left, revindex0=left - 1, depth=1, depth0=0)
    loop.values.update(first=at == 0, last=left == 1, length=len(values))
    loop.values["cycle"] = lambda *choices: choices[at % len(choices)]
    if at:
        loop.values["previtem"] = values[at - 1]
    if left > 1:
        loop.values["nextitem"] = values[at + 1]
    return loop
