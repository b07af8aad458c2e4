"""Generating tokens: one replay for each, with the cache and the last token on the device."""

from collections.abc import Collection, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.engine.reading import read
from pyweb_tensor.handle.base import node_of
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.models.buckets import SHORTEST, power_of_two
from pyweb_tensor.models.causal import LanguageModel
from pyweb_tensor.models.sampling import OVERFLOWED, Sampling, choose

PROMPT_PIECE = 256  # A longer prompt goes in pieces, which bounds the activations.
MIN_CAPACITY = 64
# A read leaves the GPU idle, so a quick model chooses several tokens for each: as many as fit in
# a time that nobody notices. Those after the end of the text are thrown away.
MAX_AHEAD = 16
ROUND_SECONDS = 0.04
RING_STEP = 4  # `jit` records again for an offset that is aligned in another way.


class State(NamedTuple):
    cache: list[Tensor]
    chosen: Tensor  # The last few tokens, in a ring. Nothing else is ever read back.
    seen: Tensor | None  # Which tokens have occurred, if they are penalised.


class Decoder:
    """A model with its recordings, which all its generations share."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model

        def emit(hidden: Tensor, slot: int, state: State, *rule: Any) -> None:
            settings, chance = rule
            token = choose(model.logits(hidden)[0], settings, chance, state.seen)
            state.chosen[slot, 0] = token
            if state.seen is not None:
                state.seen[...] = state.seen | (pw.arange(model.vocab_size) == token)

        def absorb(ids: Array, start: int, cache: list[Tensor]) -> None:
            model(ids, start, cache)

        def begin(ids: Array, start: int, last: int, state: State, *rule: Any) -> None:
            emit(model(ids, start, state.cache)[last : last + 1], 0, state, *rule)

        def step(position: int, slot: int, state: State, *rule: Any) -> None:
            hidden = model(state.chosen[slot, :1], position, state.cache)
            emit(hidden, (slot + 1) % MAX_AHEAD, state, *rule)

        self.absorb, self.begin, self.step = pw.jit(absorb), pw.jit(begin), pw.jit(step)


class Generation:
    """Up to `limit` tokens after a prompt, or as many as the model has positions for."""

    def __init__(
        self,
        decoder: Decoder,
        prompt: Sequence[int],
        limit: int,
        settings: Sampling = Sampling(),  # noqa: B008 (immutable)
        ends: Collection[int] = (),
        seed: int | None = None,
    ) -> None:
        model = decoder.model
        if not 0 < len(prompt) < model.max_length:
            raise ValueError(
                f"generate: the prompt has {len(prompt)} tokens, and this model takes from 1 to "
                f"{model.max_length - 1}"
            )
        self.tokens: list[int] = []
        self._decoder, self._prompt, self._ends = decoder, prompt, ends
        self._limit = min(limit, model.max_length - len(prompt))
        self._settings = settings.checked(model.vocab_size)
        self._rng = np.random.default_rng(seed)
        self._state: State | None = None
        self._ahead, self._is_busy = 1, False

    @property
    def is_done(self) -> bool:
        return len(self.tokens) == self._limit

    def advance(self) -> Steps[None]:
        """Add a token or more to `tokens`. The one that ends the text is left out."""
        if self._is_busy:
            raise RuntimeError("generate: the stream was interrupted, or is in use; start another")
        done, started = len(self.tokens), perf_counter()
        count = min(self._ahead, self._limit - done)
        state, self._state, self._is_busy = self._state, None, True
        if state is None:
            state = self._begin()
        else:
            for at in range(done - 1, done - 1 + count):
                position = len(self._prompt) + at
                self._decoder.step(position, at % MAX_AHEAD, state, *self._rule())
        ring = (yield from read(node_of(state.chosen)))[:, 0].tolist()
        for at in range(done, done + count):
            token = ring[at % MAX_AHEAD]
            if token == OVERFLOWED:
                raise FloatingPointError(
                    "generate: the model's logits are not finite; if it is in float16, load it "
                    'with dtype="bfloat16" or "float32"'
                )
            if token in self._ends:
                self._limit = at
                break
            self.tokens.append(token)
        self._is_busy = False
        if not self.is_done:
            self._state = state
            fitting = int(count * ROUND_SECONDS / max(perf_counter() - started, 1e-6))
            self._ahead = max(min(fitting, 4 * count, MAX_AHEAD), 1)

    def _rule(self) -> tuple[Sampling, float]:
        return self._settings, self._rng.random() if self._settings.do_sample else 0.0

    def _begin(self) -> State:
        """Run the prompt, and choose the first token."""
        decoder, model, prompt = self._decoder, self._decoder.model, self._prompt
        # The cache has one size from first to last, so no later token needs a new plan.
        capacity = min(max(power_of_two(len(prompt) + self._limit), MIN_CAPACITY), model.max_length)
        seen = None
        if self._settings.repetition_penalty != 1:
            seen = pw.asarray(np.isin(np.arange(model.vocab_size), prompt))
        state = State(model.new_cache(capacity), pw.zeros((MAX_AHEAD, RING_STEP), pw.int32), seen)
        *pieces, start = range(0, len(prompt), PROMPT_PIECE)
        for at in pieces:
            decoder.absorb(np.array(prompt[at : at + PROMPT_PIECE], np.int32), at, state.cache)
        rest = prompt[start:]
        # Later tokens overwrite what the padding leaves in the cache, before they can see it.
        ids = np.zeros(min(max(power_of_two(len(rest)), SHORTEST), capacity - start), np.int32)
        ids[: len(rest)] = rest
        decoder.begin(ids, start, len(rest) - 1, state, *self._rule())
        return state
