"""A template's tokens, with Jinja's `trim_blocks` and `lstrip_blocks` on."""

import re
from collections.abc import Iterator
from typing import NamedTuple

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
