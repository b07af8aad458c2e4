"""The steps in their order, with the added tokens, which go around them."""

import heapq
import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

from pyweb_tensor.pipelines._tokenizer import unsupported
from pyweb_tensor.pipelines._tokenizer.text import (
    WORD,
    Word,
    decoder,
    is_space,
    normalizer,
    pre_tokenizer,
)

# The third step: from a word to its ids.

UNKNOWN_PENALTY = 10  # How much less likely than any token Unigram takes an unknown character for.


def vocabulary(spec: Any) -> dict[str, int]:
    entries = spec["vocab"]
    return entries if isinstance(entries, dict) else {x: at for at, (x, _) in enumerate(entries)}


def model_kind(spec: Any) -> str:
    """Older files leave it to be told from the other keys."""
    signs = {"merges": "BPE", "unk_id": "Unigram", "max_input_chars_per_word": "WordPiece"}
    return str(spec.get("type") or next((signs[key] for key in signs if key in spec), "WordLevel"))


class WordLevel:
    def __init__(self, spec: Any) -> None:
        self.ids = vocabulary(spec)
        self._spec = spec

    def encode(self, word: str) -> list[int]:
        return [self.ids[word] if word in self.ids else self._unknown()]

    def _unknown(self) -> int:
        token = self._spec.get("unk_token")
        if token not in self.ids:
            raise ValueError(f"the tokenizer's vocabulary lacks its unknown token {token!r}")
        return self.ids[token]

    def _bytes(self, text: str) -> list[int]:
        """The tokens of the text's bytes, or none if there is no such fallback."""
        if not self._spec.get("byte_fallback"):
            return []
        tokens = [f"<0x{byte:02X}>" for byte in text.encode()]
        return [self.ids[x] for x in tokens] if all(x in self.ids for x in tokens) else []


class WordPiece(WordLevel):
    def encode(self, word: str) -> list[int]:
        """The longest token that fits, again and again."""
        if len(word) > self._spec["max_input_chars_per_word"]:
            return [self._unknown()]
        found, start = [], 0
        while start < len(word):
            prefix = self._spec["continuing_subword_prefix"] if start else ""
            for end in range(len(word), start, -1):
                if (token := prefix + word[start:end]) in self.ids:
                    break
            else:
                return [self._unknown()]
            found.append(self.ids[token])
            start = end
        return found


class BPE(WordLevel):
    def __init__(self, spec: Any) -> None:
        super().__init__(spec)
        self._prefix = spec.get("continuing_subword_prefix") or ""
        self._suffix = spec.get("end_of_word_suffix") or ""
        ids, skipped = self.ids, len(self._prefix)
        pairs = (x.split(" ") if isinstance(x, str) else x for x in spec["merges"])
        self._merges = {
            (ids[left], ids[right]): (rank, ids[left + right[skipped:]])
            for rank, (left, right) in enumerate(pairs)
        }

    def encode(self, word: str) -> list[int]:
        if self._spec.get("ignore_merges") and word in self.ids:
            return [self.ids[word]]
        return self._merged(self._letters(word))

    def _letters(self, word: str) -> list[int]:
        found: list[int] = []
        unknown: list[int] = []  # It waits for the next known letter, even past fallback bytes.
        for at, letter in enumerate(word):
            token = self._prefix * (at > 0) + letter + self._suffix * (at == len(word) - 1)
            if token in self.ids:
                found += [*unknown, self.ids[token]]
                unknown = []
            elif fallback := self._bytes(token):
                found += fallback
            elif self._spec.get("unk_token") is not None:
                found += [] if self._spec.get("fuse_unk") else unknown
                unknown = [self._unknown()]
        return found + unknown

    def _merged(self, letters: list[int]) -> list[int]:
        """The best-ranked pair first, in a linked list, since a word may be a whole text."""
        ids = [*letters, -1]  # -1 is past both ends, and what a merge leaves of its right half.
        before, after = list(range(-1, len(ids))), list(range(1, len(ids) + 1))
        queue: list[tuple[tuple[int, int], int]] = []

        def merge_at(at: int) -> tuple[int, int] | None:
            return self._merges.get((ids[at], ids[after[at]])) if ids[at] >= 0 else None

        def offer(at: int) -> None:
            if merge := merge_at(at):
                heapq.heappush(queue, (merge, at))

        for at in range(len(letters)):
            offer(at)
        while queue:
            merge, at = heapq.heappop(queue)
            if merge_at(at) == merge:
                ids[at], ids[after[at]] = merge[1], -1
                after[at] = after[after[at]]
                before[after[at]] = at
                offer(before[at])
                offer(at)
        return [x for x in ids if x >= 0]


class Unigram(WordLevel):
    def __init__(self, spec: Any) -> None:
        super().__init__(spec)
        self._scores: list[float] = [score for _, score in spec["vocab"]]
        self._unknown_score = min(self._scores) - UNKNOWN_PENALTY
        self._longest = max(map(len, self.ids))

    def encode(self, word: str) -> list[int]:
        """The likeliest path, with each run of unknown characters as one token."""
        best, found, end = self._paths(word), [], len(word)
        unknown = self._spec.get("unk_id")
        while end:
            _, start, token = best[end]
            while token == unknown and start and best[start][2] == unknown:
                start = best[start][1]
            text = word[start:end]
            found += [self.ids[text]] if text in self.ids else self._bytes(text)[::-1] or [token]
            end = start
        return found[::-1]

    def _unknown(self) -> int:
        if self._spec.get("unk_id") is None:
            raise ValueError("the text has an unknown character, and the tokenizer no unk_id")
        return int(self._spec["unk_id"])

    def _paths(self, word: str) -> list[tuple[float, int, int]]:
        """For each position, the best score of a path to it, and its last token's start and id."""
        best = [(0.0, 0, 0)] + [(-math.inf, 0, 0)] * len(word)
        for start, letter in enumerate(word):
            so_far = best[start][0]
            for end in range(start + 1, min(start + self._longest, len(word)) + 1):
                token = self.ids.get(word[start:end])
                if token is not None and (score := so_far + self._scores[token]) > best[end][0]:
                    best[end] = score, start, token
            if letter not in self.ids and so_far + self._unknown_score > best[start + 1][0]:
                best[start + 1] = so_far + self._unknown_score, start, self._unknown()
        return best


MODELS = {kind.__name__: kind for kind in (WordLevel, WordPiece, BPE, Unigram)}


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
