"""Where in the text each token came from, followed through the steps that rewrite the text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pyweb_tensor.pipelines._tokenizer.text import (
    BYTE_TOKEN,
    Normalizer,
    Pattern,
    Step,
    as_bytes,
    clusters,
    is_space,
    normalizer,
    stripped,
)

Span = tuple[int, int]
SPACE_BYTE = "\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}"  # As a byte-level vocabulary spells it.


class Token(NamedTuple):
    id: int
    start: int = 0
    end: int = 0
    word: int | None = None  # Which of the pre-tokenizer's words it is a part of.


class Aligned(NamedTuple):
    """A text, and for each of its characters the place in the original that it stands for."""

    text: str
    origins: Sequence[int]

    def cut(self, start: int, end: int) -> "Aligned":
        return Aligned(self.text[start:end], self.origins[start:end])

    def span(self, start: int, end: int) -> Span:
        origins = self.origins[start:end] or self.origins[-1:]
        return min(origins), max(origins) + 1

    def with_prefix(self, text: str) -> "Aligned":
        """`text` is this one with more before it, which stands for the first character."""
        added = len(text) - len(self.text)
        return Aligned(text, [*self.origins[:1]] * added + [*self.origins])


def aligned_normalizer(spec: Any) -> Callable[[Aligned], Aligned]:
    if spec and spec["type"] == "Sequence":
        steps = [aligned_normalizer(each) for each in spec["normalizers"]]

        def in_turn(source: Aligned) -> Aligned:
            for step in steps:
                source = step(source)
            return source

        return in_turn
    normalize = normalizer(spec)

    def strip(source: Aligned) -> Aligned:
        start = len(source.text) - len(stripped(source.text, spec["strip_left"], False))
        return source.cut(start, start + len(normalize(source.text)))

    match spec and spec["type"]:
        case "Strip":
            return strip
        case "Prepend":
            return lambda source: source.with_prefix(normalize(source.text))
        case "Replace":
            pattern = Pattern.of(spec["pattern"])
            return lambda source: _replaced(source, pattern, spec["content"])
    return lambda source: _piecewise(source, normalize)


def _replaced(source: Aligned, pattern: Pattern, content: str) -> Aligned:
    origins: list[int] = []
    done = 0
    for found in pattern.finditer(source.text) if source.text else ():
        origins += source.origins[done : found.start()]
        done = found.end()
        origins += [source.origins[max(done - 1, 0)]] * len(content)
    return Aligned(pattern.replace(source.text, content), [*origins, *source.origins[done:]])


def _piecewise(source: Aligned, normalize: Normalizer) -> Aligned:
    """By the smallest pieces that come out alone as they do in the whole text."""
    text, whole = source.text, normalize(source.text)
    if len(whole) == len(text) and text.isascii():
        return Aligned(whole, source.origins)
    for split in (list, lambda text: _interacting(text, normalize), lambda text: [text]):
        pieces = list(split(text))
        results = {piece: normalize(piece) for piece in set(pieces)}
        if "".join(map(results.__getitem__, pieces)) == whole:
            break
    origins, done = [], 0
    for piece in pieces:
        result = results[piece]
        for at in range(len(result)):
            # The marks that are left over after composing keep their places.
            place = len(piece) - len(result) + at
            is_kept = 0 < at < place and piece.endswith(result[at:])
            origins.append(source.origins[done + (place if is_kept else min(at, len(piece) - 1))])
        done += len(piece)
    return Aligned(whole, origins)


def _interacting(text: str, normalize: Normalizer) -> list[str]:
    """Clusters, joined where one changes the next, as the letters of a Hangul syllable do."""
    pieces: list[str] = []
    for cluster in clusters(text):
        if pieces and normalize(pieces[-1] + cluster) != normalize(pieces[-1]) + normalize(cluster):
            pieces[-1] += cluster
        else:
            pieces.append(cluster)
    return pieces


def aligned_words(step: Step, source: Aligned, is_first: bool) -> Iterator[tuple[Aligned, bool]]:
    """A pre-tokenizer's step spells the bytes, or splits, or marks the spaces and the start."""
    done = 0
    for word, is_still_first in step(source.text, is_first):
        if step is as_bytes:
            pairs = zip(source.text, source.origins, strict=True)
            yield Aligned(word, [at for x, at in pairs for _ in x.encode()]), is_still_first
        elif len(word) >= len(source.text):
            yield source.with_prefix(word), is_still_first
        else:
            start = source.text.index(word, done)
            done = start + len(word)
            yield source.cut(start, done), is_still_first


def token_spans(word: str, spellings: list[str | None]) -> Iterator[Span]:
    """The part of a word that each of its tokens covers. An unknown token has no spelling."""
    done = bytes_done = 0
    for at, spelling in enumerate(spellings):
        start = done
        if spelling is None:
            following = spellings[at + 1] if spellings[at + 1 :] else ""
            found = word.find(following, start + 1) if following else -1
            done = len(word) if following == "" else max(found, start + 1)
        elif BYTE_TOKEN.fullmatch(spelling) and not word.startswith(spelling, start):
            bytes_done += 1
            if bytes_done >= len(word[start : start + 1].encode()):
                done, bytes_done = start + 1, 0
        else:  # A vocabulary with no unknown token leaves out the characters that it lacks.
            start = max(word.find(spelling, start), start)
            done = start + len(spelling)
        yield start, max(done, start + 1)


def trimmed(token: Token, spelling: str, is_first: bool, has_prefix_space: bool) -> Token:
    """Without the spaces that a byte-level token has at its ends."""
    is_blank = [x == SPACE_BYTE or is_space(x) for x in spelling]
    leading, trailing = [*is_blank, False].index(False), [*is_blank[::-1], False].index(False)
    if has_prefix_space and leading == 1 and (is_first or not token.start):
        leading = 0
    start = min(token.start + leading, token.end)
    end = max(token.end - trailing, start) if token.end >= trailing else token.end
    return token._replace(start=start, end=end)
