"""The steps in their order, with the added tokens, which go around them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

from pyweb_tensor.pipelines._tokenizer import unsupported
from pyweb_tensor.pipelines._tokenizer.characters import WORD, is_space
from pyweb_tensor.pipelines._tokenizer.decoders import decoder
from pyweb_tensor.pipelines._tokenizer.normalizers import normalizer
from pyweb_tensor.pipelines._tokenizer.pre_tokenizers import Word, pre_tokenizer
from pyweb_tensor.pipelines._tokenizer.subwords import MODELS, model_kind

CACHED_WORDS = 20_000


class AddedTokens:
    """Finds them in a text: the leftmost first, and of those the longest."""

    def __init__(self, by_spelling: dict[str, Any], splits_special: bool) -> None:
        self.by_spelling, self._splits_special = by_spelling, splits_special
        longest_first = sorted(filter(None, by_spelling), key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def split(self, text: str, is_first: bool) -> Iterator[int | Word]:
        """Their ids, and the text between them."""
        done = 0
        for found in self._pattern.finditer(text):
            token, (start, end) = self.by_spelling[found[0]], found.span()
            if token["special"] and self._splits_special:
                continue
            if token["single_word"] and any(
                WORD.finditer(text[start - 1 : start] + text[end : end + 1])
            ):
                continue
            while token["lstrip"] and start > done and is_space(text[start - 1]):
                start -= 1
            while token["rstrip"] and is_space(text[end : end + 1]):
                end += 1
            if done < start:
                yield text[done:start], is_first and not done
            yield token["id"]
            done = end
        if done < len(text):
            yield text[done:], is_first and not done


class Pipeline:
    """Raises `NotImplementedError` with the name of a step that it does not have."""

    def __init__(self, definition: Any, splits_special: bool = False) -> None:
        self._normalize = normalizer(definition.get("normalizer"))
        self._steps = pre_tokenizer(definition.get("pre_tokenizer"))
        self._model = MODELS[model_kind(definition["model"])](definition["model"])
        self._encode_word = lru_cache(CACHED_WORDS)(self._model.encode)
        self._before, self._after = _frame(definition.get("post_processor"))
        self._decode = decoder(definition.get("decoder"))
        added = definition.get("added_tokens", [])
        raw = {x["content"]: x for x in added if not x["normalized"]}
        normal = {self._normalize(x["content"]): x for x in added if x["normalized"]}
        self._raw = AddedTokens(raw, splits_special)
        self._normal = AddedTokens(normal, splits_special)
        self._special = {x["content"] for x in added if x["special"]}

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        ids = []
        for part in self._parts(text):
            if isinstance(part, int):
                ids.append(part)
                continue
            words = [part]
            for step in self._steps:
                words = [smaller for word in words for smaller in step(*word)]
            for word, _ in words:
                ids += self._encode_word(word)
        return self._before + ids + self._after if add_special_tokens else ids

    def decode(self, ids: Sequence[int]) -> str:
        """Without the special tokens, and the ids that have no token."""
        tokens = [self._tokens[at] for at in ids if at in self._tokens]
        return "".join(self._decode([token for token in tokens if token not in self._special]))

    @cached_property
    def _tokens(self) -> dict[int, str]:
        added = [*self._raw.by_spelling.items(), *self._normal.by_spelling.items()]
        known = {at: token for token, at in self._model.ids.items()}
        return known | {token["id"]: spelling for spelling, token in added}

    def _parts(self, text: str) -> Iterator[int | Word]:
        for part in self._raw.split(text, True):
            if isinstance(part, int):
                yield part
            else:
                raw, is_first = part
                keeps_start = is_first and bool(self._normalize(raw[0]))
                yield from self._normal.split(self._normalize(raw), keeps_start)


def _frame(spec: Any) -> tuple[list[int], list[int]]:
    """The ids that a post-processor puts before and after a text."""
    before: list[int] = []
    after: list[int] = []
    match spec and spec["type"]:
        case None | "ByteLevel":
            pass
        case "BertProcessing" | "RobertaProcessing":
            before, after = [spec["cls"][1]], [spec["sep"][1]]
        case "Sequence":
            for start, end in map(_frame, spec["processors"]):
                before, after = start + before, after + end
        case "TemplateProcessing" if sum("Sequence" in piece for piece in spec["single"]) == 1:
            side = before
            for piece in spec["single"]:
                if "Sequence" in piece:
                    side = after
                else:
                    side += spec["special_tokens"][piece["SpecialToken"]["id"]]["ids"]
        case kind:
            raise unsupported(f"this post-processor of the type {kind}")
    return before, after
