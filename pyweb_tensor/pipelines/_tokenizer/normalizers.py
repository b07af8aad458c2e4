"""The first step: from a text to a text."""

import base64
import re
import struct
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import Any

from pyweb_tensor.pipelines._tokenizer import unsupported
from pyweb_tensor.pipelines._tokenizer.characters import (
    Pattern,
    is_space,
    normal_form,
    old_category,
    ranges,
    stripped,
)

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
        return "".join(map(self._mapped, _clusters(text)))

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


def _clusters(text: str) -> Iterator[str]:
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
