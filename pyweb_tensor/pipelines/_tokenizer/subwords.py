"""The third step: from a word to its ids."""

import heapq
import math
from typing import Any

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
