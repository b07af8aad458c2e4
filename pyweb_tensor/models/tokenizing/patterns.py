"""Oniguruma's regular expressions on Python's `re`, which has no Unicode categories."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby

from pyweb_tensor.models.tokenizing import unsupported
from pyweb_tensor.models.tokenizing.characters import SPACE, ranges

PAGE = 1024  # Listing a category takes long, so it is done only for the pages that texts have used.
NOTHING = r"\ud800"  # Keeps a class from being empty. No text has a lone surrogate.
CIRCLED_LETTERS = ranges("24B6-24E9 1F130-1F149 1F150-1F169 1F170-1F189")
# Categories, and other characters.
CLASSES = {
    "d": (("Nd",), ""),
    "s": ((), SPACE),
    "w": (("L", "M", "Nd", "Nl", "Pc"), CIRCLED_LETTERS),
}
LATIN_1_NUMBERS = ranges("B2-B3 B9 BC-BE")  # A `\w` has these too, unless it is in brackets.
CATEGORY = re.compile("[CLMNPSZ][a-z]?")
PIECE = re.compile(r"\\[pPx]\{\w+\}|\\.|\[:|\[\^?|&&|\{[\d,]+\}\+|\(\?[a-z]*m|.", re.DOTALL)
UNSUPPORTED = re.compile(r"\\[bBGhHKRXZ]|\[:|&&|\{.+\}\+|\(\?.+")
ANCHORS = {"^": r"(?:\A|(?<=\n)(?!\Z))", "$": "(?m:$)", r"\z": r"\Z"}


class Pattern:
    def __init__(self, source: str) -> None:
        self._source = source
        self._pages = {0}
        self._compiled = self._compile()

    @classmethod
    def of(cls, pattern: Mapping[str, str]) -> "Pattern":
        """From tokenizer.json's `{"Regex": ...}` or `{"String": ...}`."""
        return cls(pattern["Regex"] if "Regex" in pattern else re.escape(pattern["String"]))

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        return self._covering(text).finditer(text)

    def replace(self, text: str, content: str) -> str:
        return self._covering(text).sub(lambda _: content, text) if text else ""

    def _covering(self, text: str) -> re.Pattern[str]:
        if not text.isascii() and (new := {ord(x) // PAGE for x in set(text)} - self._pages):
            self._compiled = self._compile(*new)
            self._pages |= new
        return self._compiled

    def _compile(self, *more: int) -> re.Pattern[str]:
        pages = sorted(self._pages.union(more))
        parts, depth = [], 0
        for piece in PIECE.findall(self._source):
            if UNSUPPORTED.fullmatch(piece) or (depth and piece == "[^"):
                raise self._refusal(piece)
            if piece in ("[", "[^") or (depth and piece == "]"):
                # A class inside another adds to it, so only the outer brackets stay.
                depth += -1 if piece == "]" else 1
                parts.append(piece if depth == (0 if piece == "]" else 1) else "")
            elif piece.startswith(r"\x{"):
                parts.append(ranges(piece[3:-1].upper()))
            elif piece[0] == "\\" and piece[1:2].lower() in ("p", *CLASSES):
                parts.append(self._class(piece, pages, depth > 0))
            else:
                parts.append(piece if depth else ANCHORS.get(piece, piece))
        try:
            return re.compile("".join(parts))
        except re.error as error:
            raise self._refusal(error.msg) from None

    def _class(self, escape: str, pages: list[int], is_in_brackets: bool) -> str:
        letter, name = escape[1], escape[3:-1]
        if letter in "pP" and not CATEGORY.fullmatch(name):
            raise self._refusal(escape)
        categories, members = CLASSES.get(letter.lower(), ((name,), ""))
        members += NOTHING + "".join(_members(categories, page) for page in pages)
        if not is_in_brackets:
            return f"[{'^' * letter.isupper()}{members}{LATIN_1_NUMBERS * (letter in 'wW')}]"
        if letter.isupper():
            raise self._refusal(f"{escape} in brackets")
        return members

    def _refusal(self, part: str) -> NotImplementedError:
        return unsupported(f"{part} in the pattern {self._source!r}")


@cache
def _members(categories: tuple[str, ...], page: int) -> str:
    def belongs(code: int) -> bool:
        return unicodedata.category(chr(code)).startswith(categories)

    codes = range(page * PAGE, (page + 1) * PAGE) if categories else ()
    runs = [list(run) for is_member, run in groupby(codes, belongs) if is_member]
    return "".join(ranges(f"{run[0]:X}-{run[-1]:X}") for run in runs)


WORD = Pattern(r"[\w\u200c\u200d]")  # Rust's own `\w`.
