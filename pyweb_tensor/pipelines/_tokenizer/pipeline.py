"""The steps in their order, with the added tokens, which go around them."""

import heapq
import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

from pyweb_tensor.pipelines._tokenizer.framing import framed, template, trimmers
from pyweb_tensor.pipelines._tokenizer.offsets import (
    Aligned,
    Token,
    aligned_normalizer,
    aligned_words,
    token_spans,
    trimmed,
)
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

    def spellings(self, word: str, tokens: list[str]) -> list[str | None]:
        """The characters of `word` that each of its tokens stands for, or None if unknown."""
        spec, unknown = self._spec, self._spec.get("unk_token")
        if spec.get("unk_id") is not None:
            unknown = spec["vocab"][spec["unk_id"]][0]
        prefix = spec.get("continuing_subword_prefix") or ""
        bare = [x.removeprefix(prefix) if at else x for at, x in enumerate(tokens)]
        bare[-1:] = [x.removesuffix(spec.get("end_of_word_suffix") or "") for x in bare[-1:]]
        return [None if x == unknown and x not in word else x for x in bare]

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

    def split(self, text: str) -> Iterator[tuple[int | None, int, int]]:
        """The id and the span of each, and with no id, the spans between them."""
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
                yield None, done, start
            yield token["id"], start, end
            done = end
        if done < len(text):
            yield None, done, len(text)


class Pipeline:
    """Raises `NotImplementedError` with the name of a step that it does not have."""

    def __init__(self, definition: Any, splits_special: bool = False) -> None:
        self._normalize = normalizer(definition.get("normalizer"))
        self._steps = pre_tokenizer(definition.get("pre_tokenizer"))
        self._model = MODELS[model_kind(definition["model"])](definition["model"])
        self._encode_word = lru_cache(CACHED_WORDS)(self._model.encode)
        self._encode_rest = lru_cache(CACHED_WORDS)(self._after_first_step)
        self._definition = definition
        self._template = template(definition.get("post_processor"))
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
            for word in self._steps[0](*part) if self._steps else [part]:
                ids += self._encode_rest(*word)
        return framed(self._template, [ids]).ids if add_special_tokens else ids

    def _after_first_step(self, text: str, is_first: bool) -> list[int]:
        """The first pre-tokenizer usually gives words, which recur, so this is what is cached."""
        words = [(text, is_first)]
        for step in self._steps[1:]:
            words = [smaller for word in words for smaller in step(*word)]
        return [at for word, _ in words for at in self._encode_word(word)]

    def locate(self, text: str) -> list[Token]:
        """What `encode` gives without special tokens, each with its place in the text."""
        tokens: list[Token] = []
        trims = trimmers(self._definition.get("post_processor"))
        for number, (added, word) in enumerate(self._aligned_words(text)):
            ids = self._encode_word(word.text) if added is None else [added]
            names = [self._tokens[at] for at in ids] if added is None else [word.text]
            spans = token_spans(word.text, self._model.spellings(word.text, names))
            for at, name, span in zip(ids, names, spans, strict=True):
                token = Token(at, *word.span(*span), number)
                for step in trims:
                    token = trimmed(token, name, not tokens, step["add_prefix_space"])
                tokens.append(token)
        return tokens

    def decode(self, ids: Sequence[int], keeps_special: bool = False) -> str:
        """Without the ids that have no token."""
        tokens = [self._tokens[at] for at in ids if at in self._tokens]
        return self.joined([x for x in tokens if keeps_special or x not in self._special])

    def joined(self, tokens: list[str]) -> str:
        return "".join(self._decode(tokens))

    def token(self, at: int) -> str | None:
        return self._tokens.get(at)

    def id_of(self, token: str) -> int | None:
        added = (x["id"] for x in self._definition.get("added_tokens", []) if x["content"] == token)
        return next(added, self._model.ids.get(token))

    @cached_property
    def _tokens(self) -> dict[int, str]:
        added = [*self._raw.by_spelling.items(), *self._normal.by_spelling.items()]
        known = {at: token for token, at in self._model.ids.items()}
        return known | {token["id"]: spelling for spelling, token in added}

    def _parts(self, text: str) -> Iterator[int | Word]:
        for added, start, end in self._raw.split(text):
            if added is not None:
                yield added
                continue
            is_first = not start and bool(self._normalize(text[0]))
            normal = self._normalize(text[start:end])
            for added, first, last in self._normal.split(normal):
                yield (normal[first:last], is_first and not first) if added is None else added

    @cached_property
    def _normalize_aligned(self) -> Callable[[Aligned], Aligned]:
        return aligned_normalizer(self._definition.get("normalizer"))

    def _aligned_words(self, text: str) -> Iterator[tuple[int | None, Aligned]]:
        """The words that the model encodes, and the added tokens with their ids."""
        for added, start, end in self._raw.split(text):
            part = Aligned(text[start:end], range(start, end))
            if added is not None:
                yield added, part
                continue
            normal = self._normalize_aligned(part)
            for added, first, last in self._normal.split(normal.text):
                words = [(normal.cut(first, last), not (first or normal.origins[0]))]
                for step in self._steps if added is None else ():
                    words = [smaller for word in words for smaller in aligned_words(step, *word)]
                yield from ((added, word) for word, _ in words)
