"""The key-value caches of recent chats, so that a turn computes only what is new in its prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyweb_tensor._src.tensor.tensor import Tensor

MAX_CHATS = 3


@dataclass(eq=False)
class Entry:
    """A cache whose first positions are those of `tokens`. Its generation may still add to both."""

    tokens: list[int]
    cache: list[Tensor]


class PromptCache:
    def __init__(self) -> None:
        self._entries: list[Entry] = []  # The newest last.

    def find(self, prompt: Sequence[int]) -> Entry | None:
        """A copy of the cache that has the most of the prompt, short of its last token.

        A chat that the prompt continues is dropped, so that its copy can take over its memory.
        """
        counts = {entry: _shared(entry.tokens, prompt) for entry in reversed(self._entries)}
        best = max(counts, key=counts.__getitem__, default=None)
        if best is None or not counts[best]:
            return None
        if counts[best] in (len(best.tokens), len(prompt)):
            self._entries.remove(best)
        return Entry(
            best.tokens[: min(counts[best], len(prompt) - 1)], [x.copy() for x in best.cache]
        )

    def add(self, entry: Entry) -> None:
        self._entries = [*self._entries[1 - MAX_CHATS :], entry]

    def clear(self) -> None:
        self._entries = []


def _shared(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens the two begin with alike."""
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
