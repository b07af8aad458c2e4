"""Labelling the tokens of a text, and joining them into words and entities."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor.pipelines._task import awaitable, blocking, check_counts
from pyweb_tensor.pipelines._text_tasks import TextTask, softmax
from pyweb_tensor.pipelines._tokenizer.framing import windows
from pyweb_tensor.pipelines._tokenizer.offsets import Token

T = TypeVar("T")
Entity = dict[str, Any]

# A word's scores, from those of its tokens `(tokens, labels)`.
WORD_SCORES: dict[str, Callable[[Array], Array]] = {
    "first": lambda scores: scores[0],
    "max": lambda scores: scores[scores.max(1).argmax()],
    "average": lambda scores: scores.mean(0),
}
STRATEGIES = ("none", "simple", *WORD_SCORES)


class Piece(NamedTuple):
    """A token or a word, with its score for each label."""

    word: str
    scores: Array
    start: int
    end: int
    place: int  # Among the model's input ids.
    is_subword: bool


class TokenClassification(TextTask):
    """The `"token-classification"` pipeline."""

    _name = "tag"

    def _run(
        self,
        inputs: str | Iterable[str],
        *,
        aggregation_strategy: str = "none",
        ignore_labels: Collection[str] = ("O",),
        stride: int | None = None,
        batch_size: int = 32,
    ) -> Steps[list[Any]]:
        """The labelled tokens of a text: `entity`, `score`, `index`, `word`, `start` and `end`.

        Args:
            inputs: A string. Several give a list for each.
            aggregation_strategy: `"simple"` joins the tokens of an entity, whose label is then its
                `entity_group`. `"first"`, `"max"` and `"average"` give each word one label first.
            ignore_labels: The labels to leave out.
            stride: Read a long text in windows that share this many tokens, instead of cutting it.
            batch_size: How many texts or windows go through the model at once.
        """
        strategy, tokenizer = str(aggregation_strategy).lower(), self._tokenizer
        if strategy not in STRATEGIES:
            raise ValueError(
                f"tag: aggregation_strategy has to be in {STRATEGIES}, got {aggregation_strategy!r}"
            )
        check_counts(self._name, 0, stride=stride)
        texts, parts = [*map(self._string, self._listed(inputs))], []
        room = self.max_length - len(tokenizer.frame([]).ids)
        for number, tokens in enumerate(map(tokenizer.locate, texts)):
            if stride is None:
                runs = tokenizer.fit([tokens], self.max_length)
            else:
                runs = [tokens[window] for window in windows(len(tokens), room, stride)]
            parts += [(number, run) for run in runs if run]
        rows = [tokenizer.frame([token.id for token in run]) for _, run in parts]
        logits = yield from self._logits(rows, batch_size)

        ignored, key = (
            self._listed(ignore_labels),
            "entity" if strategy == "none" else "entity_group",
        )
        found: list[list[list[Entity]]] = [[] for _ in texts]
        for (number, run), row, scores in zip(parts, rows, map(softmax, logits), strict=True):
            pieces = self._pieces(texts[number], run, scores, row.starts[0])
            found[number].append(
                [x for x in self._entities(pieces, strategy) if x[key] not in ignored]
            )
        results = [each[0] if len(each) == 1 else _without_overlaps(each) for each in found]
        return results[0] if isinstance(inputs, str) else results

    __call__ = blocking(_run)
    run_async = awaitable(_run)

    def _pieces(self, text: str, tokens: list[Token], scores: Array, first: int) -> list[Piece]:
        pieces, unknown = [], self._tokenizer.special_id("unk_token")
        for place, (at, start, end, _) in enumerate(tokens, first):
            word = str(self._tokenizer.token(at))
            if at == unknown:
                word, is_subword = text[start:end], False
            elif self._tokenizer.marks_subwords:
                is_subword = len(word) != end - start
            else:
                is_subword = start > 0 and " " not in text[start - 1 : start + 1]
            pieces.append(Piece(word, scores[place], start, end, place, is_subword))
        return pieces

    def _entities(self, pieces: list[Piece], strategy: str) -> list[Entity]:
        labels, joined = self._config.labels, self._tokenizer.joined
        if strategy in WORD_SCORES:
            pieces = [
                run[0]._replace(
                    word=joined([piece.word for piece in run]),
                    scores=WORD_SCORES[strategy](np.stack([piece.scores for piece in run])),
                    end=run[-1].end,
                )
                for run in _runs(pieces, lambda _, piece: piece.is_subword)
            ]
        entities: list[Entity] = [
            {"entity": labels[x.scores.argmax()], "score": float(x.scores.max()), "index": x.place}
            | {"word": x.word, "start": x.start, "end": x.end}
            for x in pieces
        ]
        if strategy == "none":
            return entities
        return [
            {
                "entity_group": run[0]["entity"].split("-", 1)[-1],
                "score": sum(x["score"] for x in run) / len(run),
                "word": joined([x["word"] for x in run]),
                "start": run[0]["start"],
                "end": run[-1]["end"],
            }
            for run in _runs(entities, _continues)
        ]


def _runs(items: list[T], continues: Callable[[T, T], bool]) -> list[list[T]]:
    runs: list[list[T]] = []
    for item in items:
        if runs and continues(runs[-1][-1], item):
            runs[-1].append(item)
        else:
            runs.append([item])
    return runs


def _continues(before: Entity, this: Entity) -> bool:
    """By IOB tags: `B-` begins an entity, and `I-` or no prefix is inside one."""
    first, second = (
        x[2:] if x[:2] in ("B-", "I-") else x for x in (before["entity"], this["entity"])
    )
    return bool(first == second and not this["entity"].startswith("B-"))


def _without_overlaps(by_window: list[list[Entity]]) -> list[Entity]:
    """Of the entities that two windows found in one place, the longer stays, or the likelier."""
    kept: list[Entity] = []
    for entity in sorted((x for each in by_window for x in each), key=lambda x: x["start"]):
        if kept and entity["start"] < kept[-1]["end"]:
            kept[-1] = max(kept[-1], entity, key=lambda x: (x["end"] - x["start"], x["score"]))
        else:
            kept.append(entity)
    return kept
