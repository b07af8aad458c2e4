"""Unicode's properties, as `tokenizers` has them.

Its regular expressions know today's Unicode, but its normal forms and accents are those of version
9, and BERT's categories those of version 8. A later character has no properties there.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby

from pyweb_tensor.pipelines._tokenizer import unsupported


def ranges(listed: str) -> str:
    """From code points such as `"9-D 20"` to the inside of a character class."""
    return re.sub("([0-9A-F]+) ?", lambda found: f"\\U{found[1]:0>8}", listed)


SPACE = ranges("9-D 20 85 A0 1680 2000-200A 2028-2029 202F 205F 3000")
# Marks, punctuation, format characters and those that decompose, by when Unicode added them.
AFTER_9 = ranges(
    "61D 7FD 890-8D3 9FD-9FE A76 AFA-AFF B55 C04-C3C C77 C84 CF3-D00 D3B-D3C D81 EBA ECE 1715 "
    "180F 1ABF-1ACE 1B4E-1B4F 1B7D-1B7F 1CF7 1DF6-1DFA 2E45-2E5D 32FF A7F2-A7F4 A82C A8FF AB69 "
    "105C9-107BA 10D24-10F89 11070-11074 110C2-110CD 11145-11146 111CE-111CF 11241 1133B "
    "11383-113E2 1145A 1145E 116B9 1182C-11BE1 11D31-11FFF 12FF1-1612F 16D68-16F4F 16F7F-16F87 "
    "16FE2-16FF1 1CCD6-1CF46 1E030-1E5FF 1F16C 1FBF0-1FBF9"
)
IN_9 = ranges(
    "8D4-8E2 1DFB 2E43-2E44 A8C5 1123E 11435-1144F 1145B-1145D 11660-1166C 11C2F-11CB6 "
    "1E000-1E02A 1E944-1E95F 1F23B"
)
UNKNOWN = {8: re.compile(f"[{AFTER_9}{IN_9}]"), 9: re.compile(f"[{AFTER_9}]")}
KNOWN_TO_9 = re.compile(f"[^{AFTER_9}]+")
# The categories that have changed since, as they were.
IN_VERSION_9 = {0x166D: "Po", 0x1734: "Mn", 0x1CF2: "Mc", 0x1CF3: "Mc", 0xA9BD: "Mc"}
IN_VERSION_9 |= {0x111C9: "Po", 0x1171E: "Mn"}
FORMERLY = {8: IN_VERSION_9 | {0x1885: "Lo", 0x1886: "Lo"}, 9: IN_VERSION_9}


@cache
def old_category(character: str, version: int) -> str:
    if UNKNOWN[version].match(character):
        return "Cn"
    return FORMERLY[version].get(ord(character)) or unicodedata.category(character)


def normal_form(form: str, text: str) -> str:
    return KNOWN_TO_9.sub(lambda run: unicodedata.normalize(form, run[0]), text)  # type: ignore[arg-type]


def is_space(character: str) -> bool:
    return character.isspace() and character not in "\x1c\x1d\x1e\x1f"


def stripped(text: str, left: bool, right: bool) -> str:
    start, end = 0, len(text)
    while left and start < end and is_space(text[start]):
        start += 1
    while right and start < end and is_space(text[end - 1]):
        end -= 1
    return text[start:end]


# Oniguruma's regular expressions on Python's `re`, which has no Unicode categories.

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
