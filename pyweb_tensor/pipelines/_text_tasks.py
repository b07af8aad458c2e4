"""What an encoder with a head does: labelling texts, filling masks and answering questions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import FormatError, warn
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor.pipelines._config import Config, batches, length_bucket, power_of_two
from pyweb_tensor.pipelines._task import Task, awaitable, blocking, check_counts
from pyweb_tensor.pipelines._tokenizer.framing import Framed, windows
from pyweb_tensor.pipelines._tokenizer.offsets import Token
from pyweb_tensor.pipelines._tokenizer.tokenizer import Tokenizer, check_ids

TRUNCATIONS = ("longest_first", "only_first", "only_second")


def softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(odds / odds.sum(-1, keepdims=True))


def best(scores: Array, count: int | None) -> list[int]:
    """Where the highest scores are, in falling order."""
    places = np.arange(len(scores))
    if count is not None and count < len(scores):
        places = np.sort(np.argpartition(-scores, count)[:count])
    return [int(at) for at in places[np.argsort(-scores[places], kind="stable")]]


class TextTask(Task):
    """Runs texts through the model in batches of a few shapes, each of which is recorded once."""

    _name: str

    def __init__(self, model: Any, tokenizer: Tokenizer, config: Config) -> None:
        self._encoder, self._tokenizer, self._config = model.encoder, tokenizer, config
        longest = self._encoder.max_length
        self.max_length: int = int(min(tokenizer.config.get("model_max_length", longest), longest))
        self._forward: Callable[..., Any] = pw.jit(
            lambda inputs, *rest: model(inputs[0], inputs[1], *rest)
        )

    def _listed(self, inputs: Any) -> list[Any]:
        if isinstance(inputs, (str, bytes, Mapping)) or not isinstance(inputs, Iterable):
            return [inputs]
        return list(inputs)

    def _string(self, text: Any) -> str:
        if not isinstance(text, str):
            raise TypeError(f"{self._name}: expected a string, got {repr(text)[:60]}")
        return text

    def _framed(self, texts: list[Any], truncation: Any, max_length: int | None) -> Framed:
        check_counts(self._name, max_length=max_length)
        if truncation not in (None, True, False, "do_not_truncate", *TRUNCATIONS):
            raise ValueError(
                f"{self._name}: truncation has to be a bool or in {TRUNCATIONS}, got {truncation!r}"
            )
        ids = [self._tokenizer.encode(self._string(text), False) for text in texts]
        if truncation in (True, *TRUNCATIONS) or (truncation is None and max_length):
            strategy = truncation if truncation in TRUNCATIONS else TRUNCATIONS[0]
            ids = self._tokenizer.fit(ids, max_length or self.max_length, strategy)
        return self._tokenizer.frame(*ids)

    def _logits(
        self, rows: list[Framed], batch_size: int, places: Sequence[Sequence[int]] = ()
    ) -> Steps[list[Array]]:
        """For each row, with its padding. A model that fills masks also takes their `places`."""
        for row in rows:
            self._check(row)
        found: dict[int, Array] = {}
        order = sorted(range(len(rows)), key=lambda at: -len(rows[at].ids))  # The least padding.
        for part in batches(self._name, order, batch_size):
            length = min(length_bucket(len(rows[part[0]].ids)), self._encoder.max_length)
            inputs = np.zeros((2, power_of_two(len(part)), length), np.int32)
            inputs[0, :, 1:] = -1  # A row of padding keeps one token to attend to.
            for line, at in enumerate(part):
                inputs[:, line, : len(rows[at].ids)] = rows[at].ids, rows[at].types
            rest = []
            if places:
                most = power_of_two(max(len(places[at]) for at in part))
                rest.append(np.zeros((inputs.shape[1], most), np.int32))
                for line, at in enumerate(part):
                    rest[0][line, : len(places[at])] = places[at]
            logits = (yield from read(node_of(self._forward(inputs, *rest))))[: len(part)]
            if not np.isfinite(logits).all():
                raise FloatingPointError(
                    f"{self._name}: the logits are not finite; try dtype='float32'"
                )
            found.update(zip(part, logits, strict=True))
        return [found[at] for at in range(len(rows))]

    def _check(self, row: Framed) -> None:
        if not 0 < len(row.ids) <= self._encoder.max_length:
            raise ValueError(
                f"{self._name}: a text has {len(row.ids)} tokens, and this model takes from 1 to "
                f"{self._encoder.max_length}; shorten it, or pass truncation=True"
            )
        check_ids(row.ids, self._encoder.vocab_size)
        if self._encoder.types is not None and max(row.types) >= self._encoder.type_count:
            raise FormatError(f"{self._name}: this model has no token type for a second text")


SCORINGS: dict[str, Callable[[Array], Array]] = {
    "softmax": softmax,
    "sigmoid": lambda logits: np.exp(-np.logaddexp(0, -logits)),
    "none": lambda logits: logits,
}


class TextClassification(TextTask):
    """The `"text-classification"` pipeline."""

    _name = "classify"

    def _run(
        self,
        inputs: Any,
        *,
        top_k: Any = ...,
        function_to_apply: str | None = None,
        truncation: bool | str | None = None,
        max_length: int | None = None,
        padding: bool | str = False,
        batch_size: int = 32,
    ) -> Steps[list[Any]]:
        """A list with the likeliest class of each text, as `{"label": ..., "score": ...}`.

        Args:
            inputs: A string, a pair as `{"text": ..., "text_pair": ...}`, or a list of these. One
                pair by itself gives its class with no list around it.
            top_k: Give each text a list of this many classes, or of all for None.
            function_to_apply: `"softmax"`, `"sigmoid"` or `"none"`, in place of the model's own.
            truncation: True, `"only_first"` or `"only_second"` cuts a text that is too long.
            max_length: How many tokens to cut to. By default, as many as the model takes.
            padding: Has no effect, since a batch is always padded and no score depends on that.
            batch_size: How many texts go through the model at once.
        """
        check_counts(self._name, top_k=None if top_k is ... else top_k)
        labels, score = self._config.labels, self._scoring(function_to_apply)
        rows = [self._framed(self._texts(x), truncation, max_length) for x in self._listed(inputs)]
        results: list[Any] = []
        for scores in map(score, (yield from self._logits(rows, batch_size))):
            order = best(scores, 1 if top_k is ... else top_k)
            ranked = [{"label": labels[at], "score": float(scores[at])} for at in order]
            results.append(ranked[0] if top_k is ... else ranked)
        # As in `transformers`, a string's result keeps its list unless the call itself has top_k.
        is_kept = top_k is ... or top_k is self._defaults.get("top_k", ...)
        is_bare = isinstance(inputs, Mapping) or (isinstance(inputs, str) and not is_kept)
        return results[0] if is_bare else results

    __call__ = blocking(_run)
    run_async = awaitable(_run)

    def _texts(self, item: Any) -> list[Any]:
        match item:
            case {"text": first, "text_pair": second, **rest} if not rest:
                return [first] if second in (None, "") else [first, second]
            case {"text": first, **rest} if not rest:
                return [first]
            case [[first, second]]:
                return [first, second]
            case str():
                return [item]
        raise TypeError(
            'classify: expected a string, or a pair as {"text": ..., "text_pair": ...}, got '
            + repr(item)[:60]
        )

    def _scoring(self, name: str | None) -> Callable[[Array], Array]:
        if name is None:
            problem = self._config.get("problem_type")
            is_each = problem == "multi_label_classification" or len(self._config.labels) == 1
            name = "none" if problem == "regression" else "sigmoid" if is_each else "softmax"
        if str(name).lower() not in SCORINGS:
            raise ValueError(
                f"classify: function_to_apply has to be in {list(SCORINGS)}, got {name!r}"
            )
        return SCORINGS[name.lower()]


class FillMask(TextTask):
    """The `"fill-mask"` pipeline. `mask_token` is what stands for a mask in a text."""

    _name = "fill"

    def __init__(self, model: Any, tokenizer: Tokenizer, config: Config) -> None:
        super().__init__(model, tokenizer, config)
        self._mask = tokenizer.special_id("mask_token")
        if self._mask is None:
            raise FormatError("fill-mask needs a tokenizer that has a mask_token")
        self.mask_token: str = str(tokenizer.token(self._mask))

    def _run(
        self,
        inputs: str | Iterable[str],
        *,
        top_k: int = 5,
        targets: str | Iterable[str] | None = None,
        truncation: bool | None = None,
        batch_size: int = 32,
    ) -> Steps[list[Any]]:
        """The likeliest tokens for a mask, each with `score`, `token`, `token_str` and `sequence`.

        Args:
            inputs: A string or several. Several texts, or several masks, give a list for each.
            top_k: How many tokens to give.
            targets: The only tokens to consider.
            truncation: Cut a text that is too long.
            batch_size: How many texts go through the model at once.
        """
        check_counts(self._name, top_k=top_k)
        choices = np.arange(self._encoder.vocab_size) if targets is None else self._ids(targets)
        rows = [self._framed([text], truncation, None) for text in self._listed(inputs)]
        places = [[at for at, x in enumerate(row.ids) if x == self._mask] for row in rows]
        if not all(places):
            raise ValueError(f"fill: text {places.index([])} has no {self.mask_token} to fill")
        results: list[Any] = []
        logits = yield from self._logits(rows, batch_size, places)
        for row, masks, scores in zip(rows, places, map(softmax, logits), strict=True):
            lists = [
                [
                    self._filled(row, masks, n, int(choices[at]), odds[at])
                    for at in best(odds, top_k)
                ]
                for n, odds in enumerate(scores[: len(masks), choices])
            ]
            results.append(lists if lists[1:] else lists[0])
        return results[0] if len(results) == 1 else results

    __call__ = blocking(_run)
    run_async = awaitable(_run)

    def _filled(self, row: Framed, masks: list[int], n: int, token: int, score: Any) -> Any:
        tokenizer, ids = self._tokenizer, list(row.ids)
        ids[masks[n]] = token
        padding = tokenizer.special_id("pad_token")
        return {
            "score": float(score),
            "token": token,
            "token_str": tokenizer.text([token], keeps_special=True),
            "sequence": tokenizer.text([x for x in ids if x != padding], len(masks) > 1),
        }

    def _ids(self, targets: Any) -> Array:
        ids = set()
        for target in map(self._string, self._listed(targets)):
            if (found := self._tokenizer.id_of(target)) is not None:
                ids.add(found)
            elif pieces := self._tokenizer.encode(target, False):
                ids.add(pieces[0])
                if pieces[1:]:
                    first = self._tokenizer.token(pieces[0])
                    warn(f"fill: the target {target!r} is no single token, so {first!r} is scored")
        if not ids:
            raise ValueError(f"fill: targets has to have a token, got {targets!r}")
        check_ids(list(ids), self._encoder.vocab_size)
        return np.array(sorted(ids))


class QuestionAnswering(TextTask):
    """The `"question-answering"` pipeline."""

    _name = "answer"

    def _run(
        self,
        question: Any,
        context: str | Sequence[str] | None = None,
        *,
        top_k: int = 1,
        doc_stride: int | None = None,
        max_answer_len: int = 15,
        max_seq_len: int | None = None,
        handle_impossible_answer: bool = False,
        align_to_words: bool = True,
        batch_size: int = 32,
    ) -> Steps[Any]:
        """The part of a context that answers a question: `score`, `start`, `end` and `answer`.

        Args:
            question: A string or several, or with no `context`, dicts that have both.
            context: A text of any length, or one for each question.
            top_k: Above 1, gives a list of this many answers.
            doc_stride: How many tokens the windows over a long context share: by default 128.
            max_answer_len: In tokens.
            max_seq_len: The tokens in a window, with the question's: by default 384.
            handle_impossible_answer: Let the empty answer compete.
            align_to_words: Widen an answer to whole words.
            batch_size: How many windows go through the model at once.
        """
        check_counts(
            self._name, top_k=top_k, max_answer_len=max_answer_len, max_seq_len=max_seq_len
        )
        check_counts(self._name, 0, doc_stride=doc_stride)
        size = min(max_seq_len or min(self.max_length, 384), self._encoder.max_length)
        overlap = min(size // 2, 128) if doc_stride is None else doc_stride
        pairs, rows, parts = self._pairs(question, context), [], []
        for number, (asked, text) in enumerate(pairs):
            ids, tokens = self._tokenizer.encode(asked, False), self._tokenizer.locate(text)
            room = size - len(self._tokenizer.frame(ids, []).ids)
            if room < 1:
                raise ValueError(f"answer: a question of {len(ids)} tokens fills all {size}")
            for window in windows(len(tokens), room, overlap):
                rows.append(self._tokenizer.frame(ids, [x.id for x in tokens[window]]))
                parts.append((number, tokens[window]))

        answers: list[dict[str, dict[str, Any]]] = [{} for _ in pairs]
        empty = [1.0] * len(pairs)
        # Widened to words, several spans give one answer, which gets the sum of their scores.
        count = 2 * top_k + 10 if align_to_words else top_k
        logits = yield from self._logits(rows, batch_size)
        for row, (number, tokens), found in zip(rows, parts, logits, strict=True):
            starts, ends, none = self._odds(row, len(tokens), found)
            empty[number] = min(empty[number], none)
            for score, first, last in _spans(starts, ends, max_answer_len, count):
                start, end = _extent(tokens, first, last, align_to_words)
                text = pairs[number][1][start:end]
                new = {"score": 0.0, "start": start, "end": end, "answer": text}
                answers[number].setdefault(text.lower(), new)["score"] += score
        results = []
        for known, none in zip(answers, empty, strict=True):
            listed = list(known.values())
            if handle_impossible_answer:
                listed.append({"score": none, "start": 0, "end": 0, "answer": ""})
            listed = sorted(listed, key=lambda answer: -answer["score"])[:top_k]
            results.append(listed[0] if len(listed) == 1 else listed)
        return results[0] if len(results) == 1 else results

    __call__ = blocking(_run)
    run_async = awaitable(_run)

    def _pairs(self, question: Any, context: Any) -> list[tuple[str, str]]:
        questions = self._listed(question)
        if context is None:
            if not all(
                isinstance(x, Mapping) and {"question", "context"} <= {*x} for x in questions
            ):
                raise TypeError("answer: pass a question and a context, or dicts that have both")
            questions, context = ([x[key] for x in questions] for key in ("question", "context"))
        contexts = [context] * len(questions) if isinstance(context, str) else self._listed(context)
        if len(contexts) != len(questions):
            raise ValueError(f"answer: got {len(questions)} questions and {len(contexts)} contexts")
        if not all(map(self._string, questions + contexts)):
            raise ValueError("answer: neither a question nor a context can be empty")
        return list(zip(questions, contexts, strict=True))

    def _odds(self, row: Framed, count: int, logits: Array) -> tuple[Array, Array, float]:
        """Of a start and of an end at each token of the context, and of there being no answer."""
        has_class = row.ids[0] == self._tokenizer.special_id("cls_token")
        places = [0] * has_class + [*range(row.starts[1], row.starts[1] + count)]
        starts, ends = softmax(logits[places].T) if places else np.zeros((2, 0))
        return starts[has_class:], ends[has_class:], float(has_class and starts[0] * ends[0])


def _spans(starts: Array, ends: Array, longest: int, count: int) -> list[tuple[float, int, int]]:
    """The likeliest, each as its score and its first and last token."""
    longest = min(longest, len(starts))
    lasts = np.arange(len(starts))[:, None] + np.arange(longest)
    scores = np.where(
        lasts < len(ends), starts[:, None] * ends.take(lasts, mode="clip"), -1
    ).ravel()
    places = [at for at in best(scores, count) if scores[at] >= 0]
    return [(float(scores[at]), at // longest, int(lasts.flat[at])) for at in places]


def _extent(tokens: list[Token], first: int, last: int, is_widened: bool) -> tuple[int, int]:
    while is_widened and first and tokens[first - 1].word == tokens[first].word:
        first -= 1
    while is_widened and last + 1 < len(tokens) and tokens[last + 1].word == tokens[last].word:
        last += 1
    return tokens[first].start, tokens[last].end
