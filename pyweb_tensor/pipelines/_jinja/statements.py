"""Tags, each as a function that gives its pieces of text."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from pyweb_tensor.pipelines._jinja.expressions import (
    Expression,
    ExpressionParser,
    Scope,
    Tokens,
    constant,
)
from pyweb_tensor.pipelines._jinja.filters import (
    FILTERS,
    GLOBALS,
    Functions,
    Namespace,
    Undefined,
    apply_to_each,
)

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
