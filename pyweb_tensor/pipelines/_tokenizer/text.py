"""The stages that work on text: normalizers, pre-tokenizers and decoders."""

import base64
import re
import string
import struct
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial, reduce
from itertools import groupby
from typing import Any

from pyweb_tensor.pipelines._tokenizer import unsupported

# Unicode's properties, as `tokenizers` has them.
# Its regular expressions know today's Unicode, but its normal forms and accents are those of
# version 9, and BERT's categories those of version 8. A later character has no properties there.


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


# The first step: from a text to a text.

Normalizer = Callable[[str], str]

CHINESE = re.compile(
    f"[{ranges('3400-4DBF 4E00-9FFF F900-FAFF 20000-2A6DF 2A700-2B81F 2B920-2CEAF 2F800-2FA1F')}]"
)
NMT_DROPPED = re.compile(f"[{ranges('1-8 B E-1F 7F 8F 9F')}]")
NMT_SPACES = re.compile(f"[{ranges('9-A C-D 1680 200B-200F 2028-2029 2581 FEFF FFFD')}]")
# What a character's category does not tell of its place in a grapheme cluster (UAX #29).
EXTENDING = re.compile(f"[{ranges('E33 EB3 200C-200D FF9E-FF9F 1F3FB-1F3FF E0020-E007F')}]")
PREPENDED = re.compile(f"[{ranges('600-605 6DD 70F 890-891 8E2 D4E 110BD 110CD 111C2-111C3')}]")
LONE_MARKS = ranges(
    "102B-102C 1038 1062-1064 1067-106D 1083 1087-108C 108F 109A-109C 1A61 1A63-1A64 AA7B AA7D"
)
CLUSTER = re.compile("rn|[crn]|p*[^crn]e*")  # Of the letters that `_role` gives.
LONGEST_CLUSTER = 5  # In bytes. `tokenizers` maps a longer one character by character.


def normalizer(spec: Any) -> Normalizer:
    match spec and spec["type"]:
        case None:
            return str
        case "Sequence":
            steps = [normalizer(each) for each in spec["normalizers"]]
            return lambda text: reduce(lambda x, step: step(x), steps, text)
        case "NFC" | "NFD" | "NFKC" | "NFKD" as form:
            return partial(normal_form, form)
        case "BertNormalizer":
            return partial(_bert, spec)
        case "Lowercase":
            return _lowered
        case "StripAccents":
            return lambda text: "".join(x for x in text if old_category(x, 9)[0] != "M")
        case "Strip":
            return lambda text: stripped(text, spec["strip_left"], spec["strip_right"])
        case "Prepend":
            return lambda text: text and spec["prepend"] + text
        case "Replace":
            return partial(Pattern.of(spec["pattern"]).replace, content=spec["content"])
        case "Nmt":
            return lambda text: NMT_SPACES.sub(" ", NMT_DROPPED.sub("", text))
        case "Precompiled":
            return CharsMap(base64.b64decode(spec["precompiled_charsmap"]))
    raise unsupported(f"the normalizer {spec['type']}")


def _lowered(text: str) -> str:
    """Character by character, so the last sigma of a word is like any other."""
    return text.replace("\N{GREEK CAPITAL LETTER SIGMA}", "\N{GREEK SMALL LETTER SIGMA}").lower()


def _bert(spec: Any, text: str) -> str:
    if spec["clean_text"]:
        text = "".join(map(_cleaned, text))
    if spec["handle_chinese_chars"]:
        text = CHINESE.sub(r" \g<0> ", text)
    strips = spec.get("strip_accents")
    if (spec["lowercase"] if strips is None else strips) and not text.isascii():
        text = "".join(x for x in normal_form("NFD", text) if old_category(x, 8) != "Mn")
    return _lowered(text) if spec["lowercase"] else text


@cache
def _cleaned(character: str) -> str:
    is_control = old_category(character, 8) in ("Cc", "Cf", "Co") and character not in "\t\n\r"
    if is_control or character == "\N{REPLACEMENT CHARACTER}":
        return ""
    return " " if is_space(character) else character


class CharsMap:
    """SentencePiece's rules: a double-array trie of UTF-8, then the replacements it points to."""

    def __init__(self, data: bytes) -> None:
        [size] = struct.unpack_from("<I", data)
        self._units = struct.unpack_from(f"<{size // 4}I", data, 4)
        self._replacements = data[4 + size :]
        self._mapped = cache(self._map)

    def __call__(self, text: str) -> str:
        return "".join(map(self._mapped, clusters(text)))

    def _map(self, cluster: str) -> str:
        data = cluster.encode()
        if len(data) <= LONGEST_CLUSTER and (found := self._lookup(data)) is not None:
            return found
        return "".join(map(self._mapped, cluster)) if cluster[1:] else cluster

    def _lookup(self, key: bytes) -> str | None:
        """The replacement of the shortest rule that `key` starts with."""
        at = _offset(self._units[0])
        for byte in key.partition(b"\0")[0]:
            at ^= byte
            unit = self._units[at]
            if unit & 0x800000FF != byte:
                break
            at ^= _offset(unit)
            if unit & 0x100:  # A rule ends here.
                start = self._units[at] & 0x7FFFFFFF
                return self._replacements[start : self._replacements.index(0, start)].decode()
        return None


def _offset(unit: int) -> int:
    return unit >> 10 << (8 if unit & 0x200 else 0)


def clusters(text: str) -> Iterator[str]:
    """Hangul, flags and joined emoji come apart, since they are too long to be mapped whole."""
    return (text[slice(*found.span())] for found in CLUSTER.finditer("".join(map(_role, text))))


@cache
def _role(character: str) -> str:
    """Extending, prepended, return, newline, control or other."""
    category = unicodedata.category(character)
    if EXTENDING.match(character) or category[0] == "M":
        return "o" if re.match(f"[{LONE_MARKS}]", character) else "e"
    if PREPENDED.match(character):
        return "p"
    return {"\r": "r", "\n": "n"}.get(
        character, "c" if category in ("Cc", "Cf", "Zl", "Zp") else "o"
    )


# The second step: from a text to the words that are tokenized one by one.

Word = tuple[str, bool]  # With whether it is at the very start of the whole text.
Step = Callable[[str, bool], list[Word]]
Finder = Callable[[str], Iterable[tuple[int, int]]]

GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# A byte that is no printable Latin-1 character is spelled with one of those that follow Latin-1.
UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
BYTE_SPELLINGS = {byte: 256 + at for at, byte in enumerate(UNPRINTABLE)}
# Whether a part joins the one before, by whether that one and this one are delimiters.
JOINS: dict[str, Callable[[bool, bool], bool]] = {
    "Removed": lambda *_: False,
    "Isolated": lambda *_: False,
    "Contiguous": lambda before, this: before == this,
    "MergedWithPrevious": lambda before, this: this and not before,
    "MergedWithNext": lambda before, this: before and not this,
}


def pre_tokenizer(spec: Any) -> list[Step]:
    match spec and spec["type"]:
        case None:
            return []
        case "Sequence":
            return [step for each in spec["pretokenizers"] for step in pre_tokenizer(each)]
        case "Split":
            return [_splitter(Pattern.of(spec["pattern"]), spec["behavior"], spec["invert"])]
        case "Whitespace":
            return [_splitter(Pattern(r"[\w\u200c\u200d]+|[^\w\u200c\u200d\s]+"), "Removed", True)]
        case "WhitespaceSplit":
            return [_splitter(Pattern(r"\s+"), "Removed")]
        case "CharDelimiterSplit":
            return [_splitter(Pattern.of({"String": spec["delimiter"]}), "Removed")]
        case "Digits":
            behavior = "Isolated" if spec["individual_digits"] else "Contiguous"
            return [_splitter(Pattern(r"\p{N}"), behavior)]
        case "Punctuation":
            return [partial(_split, _punctuation, spec.get("behavior", "Isolated"), False)]
        case "BertPreTokenizer":
            return pre_tokenizer({"type": "WhitespaceSplit"}) + pre_tokenizer(
                {"type": "Punctuation"}
            )
        case "ByteLevel":
            steps: list[Step] = [_with_space] if spec["add_prefix_space"] else []
            if spec.get("use_regex", True):
                steps.append(_splitter(Pattern(GPT2_WORDS), "Isolated"))
            return [*steps, as_bytes]
        case "Metaspace":
            mark = spec["replacement"]
            steps = [partial(_with_marks, mark, prepend_scheme(spec))]
            if spec.get("split", True):
                steps.append(_splitter(Pattern.of({"String": mark}), "MergedWithNext"))
            return steps
    raise unsupported(f"the pre-tokenizer {spec['type']}")


def prepend_scheme(spec: Any) -> str:
    """Older files have a flag instead."""
    return str(spec.get("prepend_scheme", "always" if spec.get("add_prefix_space", 1) else "never"))


def _splitter(pattern: Pattern, behavior: str, invert: bool = False) -> Step:
    return partial(
        _split, lambda text: (x.span() for x in pattern.finditer(text)), behavior, invert
    )


def _split(find: Finder, behavior: str, invert: bool, text: str, is_first: bool) -> list[Word]:
    parts, done = [], 0
    for start, end in find(text):
        if done < start:
            parts.append((done, start, invert))
        parts.append((start, end, not invert))
        done = end
    if done < len(text):
        parts.append((done, len(text), invert))
    spans: list[tuple[int, int]] = []
    joins, before = JOINS[behavior], False
    for start, end, is_delimiter in parts:
        if spans and joins(before, is_delimiter):
            spans[-1] = spans[-1][0], end
        elif not (is_delimiter and behavior == "Removed"):
            spans.append((start, end))
        before = is_delimiter
    return [(text[start:end], is_first and not start) for start, end in spans if start < end]


def _punctuation(text: str) -> list[tuple[int, int]]:
    return [(at, at + 1) for at, character in enumerate(text) if _is_punctuation(character)]


@cache
def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or old_category(character, 8)[0] == "P"


def _with_space(text: str, is_first: bool) -> list[Word]:
    return [(" " + text.removeprefix(" "), is_first)]


def as_bytes(text: str, is_first: bool) -> list[Word]:
    return [(text.encode().decode("latin-1").translate(BYTE_SPELLINGS), is_first)]


def _with_marks(mark: str, scheme: str, text: str, is_first: bool) -> list[Word]:
    text = text.replace(" ", mark)
    if scheme == "always" or (scheme == "first" and is_first):
        text = mark + text.removeprefix(mark)
    return [(text, is_first)]


# From tokens back to the pieces of a text.

Decoder = Callable[[list[str]], list[str]]

BYTES = {chr(BYTE_SPELLINGS.get(byte, byte)): byte for byte in range(256)}
BYTE_TOKEN = re.compile("<0x[0-9A-Fa-f]{2}>")
JOINED = (".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re")  # To the word before them.


def decoder(spec: Any) -> Decoder:
    match spec and spec["type"]:
        case None:
            return lambda tokens: [" ".join(tokens)]
        case "Sequence":
            steps = [decoder(each) for each in spec["decoders"]]
            return lambda tokens: reduce(lambda x, step: step(x), steps, tokens)
        case "ByteLevel":
            return lambda tokens: [b"".join(map(_bytes, tokens)).decode(errors="replace")]
        case "ByteFallback":
            return _with_fallback_bytes
        case "Fuse":
            return lambda tokens: ["".join(tokens)]
        case "Replace":
            pattern = Pattern.of(spec["pattern"])
            return lambda tokens: [pattern.replace(token, spec["content"]) for token in tokens]
        case "Strip":
            content = re.escape(spec["content"])
            ends = re.compile(rf"\A{content}{{,{spec['start']}}}|{content}{{,{spec['stop']}}}\Z")
            return lambda tokens: [ends.sub("", token) for token in tokens]
        case "Metaspace":
            mark, first = spec["replacement"], " " if prepend_scheme(spec) == "never" else ""
            return lambda tokens: [
                x.replace(mark, " " if at else first) for at, x in enumerate(tokens)
            ]
        case "BPEDecoder":
            return lambda tokens: [
                token.replace(spec["suffix"], " " if at < len(tokens) else "")
                for at, token in enumerate(tokens, 1)
            ]
        case "WordPiece":
            return partial(_word_pieces, spec["prefix"], spec["cleanup"])
    raise unsupported(f"the decoder {spec['type']}")


def cleaned_up(text: str) -> str:
    """Without the spaces before English punctuation and contractions."""
    for ending in JOINED:
        text = text.replace(f" {ending}", ending.rstrip())
    return text


def _bytes(token: str) -> bytes:
    """An added token may be plain text."""
    return bytes(BYTES[x] for x in token) if BYTES.keys() >= set(token) else token.encode()


def _with_fallback_bytes(tokens: list[str]) -> list[str]:
    pieces: list[str] = []
    for are_bytes, run in groupby(tokens, lambda token: bool(BYTE_TOKEN.fullmatch(token))):
        if not are_bytes:
            pieces += run
            continue
        data = bytes(int(token[3:5], 16) for token in run)
        try:
            pieces.append(data.decode())
        except UnicodeDecodeError:
            pieces += "\N{REPLACEMENT CHARACTER}" * len(data)
    return pieces


def _word_pieces(prefix: str, cleans_up: bool, tokens: list[str]) -> list[str]:
    rest = [x.removeprefix(prefix) if x.startswith(prefix) else f" {x}" for x in tokens[1:]]
    pieces = tokens[:1] + rest
    return [cleaned_up(x).replace(" do not", " don't") for x in pieces] if cleans_up else pieces
