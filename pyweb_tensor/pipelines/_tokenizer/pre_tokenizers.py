"""The second step: from a text to the words that are tokenized one by one."""

import string
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from pyweb_tensor.pipelines._tokenizer import unsupported
from pyweb_tensor.pipelines._tokenizer.characters import Pattern, old_category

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
            return [*steps, _as_bytes]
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


def _as_bytes(text: str, is_first: bool) -> list[Word]:
    return [(text.encode().decode("latin-1").translate(BYTE_SPELLINGS), is_first)]


def _with_marks(mark: str, scheme: str, text: str, is_first: bool) -> list[Word]:
    text = text.replace(" ", mark)
    if scheme == "always" or (scheme == "first" and is_first):
        text = mark + text.removeprefix(mark)
    return [(text, is_first)]
