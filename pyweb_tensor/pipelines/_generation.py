"""Continuing a text, or answering in a conversation."""

import math
from collections import deque
from collections.abc import Collection, Coroutine, Sequence
from numbers import Integral, Real
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.pipelines._chat import Chat, Messages
from pyweb_tensor.pipelines._config import SHORTEST, Config, power_of_two
from pyweb_tensor.pipelines._models.layers import LanguageModel
from pyweb_tensor.pipelines._prompt_cache import Entry, PromptCache
from pyweb_tensor.pipelines._tokenizer.tokenizer import Detokenizer, Tokenizer, check_ids

MAX_NEW_TOKENS = 256
OVERFLOWED = -1  # In place of a token, when the logits are not finite.
# The settings of generation_config.json that are not implemented, each with the value that is off.
UNSUPPORTED_SETTINGS = {
    **dict.fromkeys(["num_beams", "num_beam_groups", "num_return_sequences", "typical_p"], 1),
    **dict.fromkeys(["guidance_scale", "encoder_repetition_penalty"], 1),
    **dict.fromkeys(["min_length", "min_new_tokens", "no_repeat_ngram_size", "penalty_alpha"], 0),
    **dict.fromkeys(["epsilon_cutoff", "eta_cutoff", "token_healing", "top_h"], 0),
    **dict.fromkeys(["encoder_no_repeat_ngram_size"], 0),
    **dict.fromkeys(["bad_words_ids", "force_words_ids", "sequence_bias", "stop_strings"]),
    **dict.fromkeys(["suppress_tokens", "begin_suppress_tokens", "dola_layers"]),
    **dict.fromkeys(["forced_bos_token_id", "forced_eos_token_id", "watermarking_config"]),
    **dict.fromkeys(["exponential_decay_length_penalty", "max_time", "constraints"]),
}


class Sampling(NamedTuple):
    """As `transformers` has them. Under `jit` the numbers are symbolic scalars."""

    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0

    def checked(self, vocab_size: int) -> "Sampling":
        """With each setting in one type, and a `top_k` from 1 to the size of the vocabulary."""
        _, temperature, top_k, top_p, min_p, penalty = self
        for name, kind, lowest, highest in (
            ("temperature", Real, 0, math.inf),
            ("top_k", Integral, 0, math.inf),
            ("top_p", Real, 0, 1),
            ("min_p", Real, 0, 1),
            ("repetition_penalty", Real, 1e-9, math.inf),
        ):
            value: Any = getattr(self, name)
            if not (isinstance(value, kind) and lowest <= getattr(self, name) <= highest):
                raise ValueError(
                    f"generate: {name} has to be {'an int' if kind is Integral else 'a number'} "
                    f"from {lowest} to {highest}, got {value!r}"
                )
        return Sampling(
            bool(self.do_sample and temperature),
            float(temperature),
            min(int(top_k) or vocab_size, vocab_size),
            float(top_p),
            float(min_p),
            float(penalty),
        )


def sampling_for(
    config: Config, do_sample: bool | None, penalty: float | None, filters: dict[str, Any]
) -> Sampling:
    """The settings that a call gives, and for those that are None, the model's own."""
    given = {name: value for name, value in filters.items() if value is not None}
    if given and do_sample is not None and not do_sample:
        raise ValueError(f"generate: {', '.join(given)} would do nothing with do_sample=False")
    others = {"do_sample": True if given else do_sample, "repetition_penalty": penalty}
    given |= {name: value for name, value in others.items() if value is not None}
    own = {name: config[name] for name in Sampling._fields if name in config.values}
    return Sampling(**own | given)


def choose(logits: Tensor, settings: Sampling, chance: float, seen: Tensor | None) -> Tensor:
    """The next token. `chance` is uniform in [0, 1); `seen` marks the tokens to be penalised."""
    if seen is not None:
        penalty = settings.repetition_penalty
        logits = pw.where(seen, pw.where(logits < 0, logits * penalty, logits / penalty), logits)
    if settings.do_sample:
        order = pw.argsort(-logits)
        ranked = pw.take(logits, order, mode="clip")
        token = pw.take(order, _drawn(ranked, settings, chance), mode="clip")
        is_sound = pw.isfinite(ranked[0]) & ~pw.isnan(ranked[-1])  # NaN sorts last.
    else:
        token = pw.argmax(logits)  # A NaN wins.
        is_sound = pw.isfinite(pw.take(logits, token, mode="clip"))
    return pw.asarray(pw.where(is_sound, token, OVERFLOWED), pw.int32)


def _drawn(ranked: Tensor, settings: Sampling, chance: float) -> Tensor:
    """A position in logits that are in falling order. Every filter keeps a leading run of them."""
    odds = pw.exp((ranked - ranked[0]) / settings.temperature)
    odds = pw.where(ranked >= ranked[settings.top_k - 1], odds, 0)
    sums = odds.cumsum()
    is_kept = (sums - odds < sums[-1] * settings.top_p) & (odds >= settings.min_p) & (odds > 0)
    total = pw.where(is_kept, sums, 0).max()
    return pw.sum(is_kept & (sums < total * chance))


# Generating tokens: one replay for each, with the cache and the last token on the device.

PROMPT_PIECE = 256  # A longer prompt goes in pieces, which bounds the activations.
# A short prompt goes through steps, which need no other shaders and little of Python's time. Each
# reads all the weights, though, so a larger model takes fewer tokens that way.
MAX_STEPPED = 48
MAX_STEPPED_WEIGHTS = 2**33
MIN_CAPACITY = 64
RESERVED = 256  # A new cache has room for so many new tokens. It doubles when it is full.
# A read leaves the GPU idle, so a quick model chooses several tokens for each: as many as fit in
# a time that nobody notices. Those after the end of the text are thrown away.
MAX_AHEAD = 32
ROUND_SECONDS = 0.04
RING_STEP = 4  # `jit` records again for an offset that is aligned in another way.


class State(NamedTuple):
    cache: list[Tensor]
    chosen: Tensor  # The last few tokens, in a ring. Nothing else is ever read back.
    seen: Tensor | None  # Which tokens have occurred, if they are penalised.


class Decoder:
    """A model with its recordings, which all its generations share."""

    def __init__(self, model: LanguageModel) -> None:
        # At each replay, `jit` would check every attribute of a model that it found here, which
        # takes longer than the token. It leaves our objects' lists alone, and this model is fixed.
        self._models = [model]
        self.step = pw.jit(self._step)

    @property
    def model(self) -> LanguageModel:
        return self._models[0]

    @property
    def max_stepped(self) -> int:
        """The most tokens of a prompt that are taken one at a time."""
        device, weights = devices.default, self.model.step_weights
        if not weights or device is None or device.kind != "webgpu" or device.is_software:
            return 1
        return max(min(MAX_STEPPED, MAX_STEPPED_WEIGHTS // weights), 1)

    def begin(self, ids: Array, start: int, last: int, state: State, *rule: Any) -> None:
        """Prompts have too many shapes to repay recording. Their layers share one plan instead."""
        hidden = self.model(pw.asarray(ids), start, state.cache)
        self._emit(hidden[last : last + 1], 0, state, *rule)

    def _step(self, position: int, slot: int, state: State, *rule: Any) -> None:
        hidden = self.model(state.chosen[slot, :1], position, state.cache)
        self._emit(hidden, (slot + 1) % MAX_AHEAD, state, *rule)

    def _emit(
        self, hidden: Tensor, slot: int, state: State, settings: Sampling, chance: float
    ) -> None:
        token = choose(self.model.logits(hidden)[0], settings, chance, state.seen)
        state.chosen[slot, 0] = token
        if state.seen is not None:
            state.seen[...] = state.seen | (pw.arange(self.model.vocab_size) == token)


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
        chats: PromptCache | None = None,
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
        self._capacity = self._capacity_for(len(prompt) + min(self._limit, RESERVED))
        self._settings = settings.checked(model.vocab_size)
        self._rng = np.random.default_rng(seed)
        self._state: State | None = None
        self._chats, self._entry = chats, Entry([], [])
        self._ahead, self._is_busy = 1, False

    @property
    def is_done(self) -> bool:
        return len(self.tokens) == self._limit

    def advance(self) -> Steps[None]:
        """Add a token or more to `tokens`. The one that ends the text is left out."""
        if self._is_busy:
            raise RuntimeError("generate: the stream was interrupted, or is in use; start another")
        try:
            yield from self._advance()
        except Exception:
            if self._chats:  # A cache may hold what failed.
                self._chats.clear()
            raise

    def _advance(self) -> Steps[None]:
        done, started = len(self.tokens), perf_counter()
        count = min(self._ahead, self._limit - done)
        state, self._state, self._is_busy = self._state, None, True
        if state is None:
            state = self._begin()
        else:
            first = len(self._prompt) - 1
            if first + done + count > self._capacity:
                self._capacity = self._capacity_for(first + done + count)
                self._decoder.model.resize(state.cache, self._capacity)
            for at in range(done, done + count):
                self._decoder.step(first + at, (at - 1) % MAX_AHEAD, state, *self._rule())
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
        self._entry.tokens = [*self._prompt, *self.tokens[:-1]]
        if self.is_done:
            self._entry = Entry([], [])
        else:
            self._state = state
            fitting = int(count * ROUND_SECONDS / max(perf_counter() - started, 1e-6))
            self._ahead = max(min(fitting, 4 * count, MAX_AHEAD), 1)

    def _rule(self) -> tuple[Sampling, float]:
        return self._settings, self._rng.random() if self._settings.do_sample else 0.0

    def _capacity_for(self, positions: int) -> int:
        """A cache has few sizes, since each takes a recording."""
        return min(max(power_of_two(positions), MIN_CAPACITY), self._decoder.model.max_length)

    def _new_cache(self, capacity: int) -> list[Tensor]:
        return self._decoder.model.new_cache(capacity)

    def _begin(self) -> State:
        """Run the part of the prompt that is in no cache yet, and choose the first token."""
        decoder, model, prompt = self._decoder, self._decoder.model, self._prompt
        capacity = self._capacity
        if devices.default:
            devices.default.expect_more()  # The shaders of all its plans compile side by side.
        if self._chats and (found := self._chats.find(prompt)):
            self._entry = found
            model.resize(found.cache, capacity)
        else:
            self._entry = Entry([], self._new_cache(capacity))
        if self._chats:
            self._chats.add(self._entry)
        seen = None
        if self._settings.repetition_penalty != 1:
            seen = pw.asarray(np.isin(np.arange(model.vocab_size), prompt))
        state = State(self._entry.cache, pw.zeros((MAX_AHEAD, RING_STEP), pw.int32), seen)
        *pieces, start = range(len(self._entry.tokens), len(prompt), PROMPT_PIECE)
        for at in pieces:
            model(pw.asarray(prompt[at : at + PROMPT_PIECE], pw.int32), at, state.cache)
        rest = prompt[start:]
        if len(rest) <= decoder.max_stepped:
            return self._step_through(rest, start, state)
        # Later tokens overwrite what the padding leaves in the cache, before they can see it.
        ids = np.zeros(min(max(power_of_two(len(rest)), SHORTEST), capacity - start), np.int32)
        ids[: len(rest)] = rest
        decoder.begin(ids, start, len(rest) - 1, state, *self._rule())
        return state

    def _step_through(self, tokens: Sequence[int], start: int, state: State) -> State:
        """Give each token to a step, and keep only what the last one chooses."""
        for position, token in enumerate(tokens, start):
            is_last = position == len(self._prompt) - 1
            chosen = pw.asarray(np.full(state.chosen.shape, token, np.int32))
            seen = state.seen if is_last or state.seen is None else state.seen.copy()
            own = State(state.cache, chosen, seen)
            rule = self._rule() if is_last else (self._settings, 0.0)
            self._decoder.step(position, MAX_AHEAD - 1, own, *rule)
        return own


class TextStream:
    """The pieces of a text as they are generated, for `for` or `async for`."""

    def __init__(self, generation: Generation, detokenizer: Detokenizer) -> None:
        self._generation, self._detokenizer = generation, detokenizer
        self._pieces: deque[str] = deque()

    @property
    def tokens(self) -> list[int]:
        """The ids that have been generated so far."""
        return list(self._generation.tokens)

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if piece := run_blocking(self._next()):
            return piece
        raise StopIteration

    async def __anext__(self) -> str:
        if piece := await run_async(self._next()):
            return piece
        raise StopAsyncIteration

    def _next(self) -> Steps[str]:
        generation = self._generation
        while not (self._pieces or generation.is_done):
            known = len(generation.tokens)
            yield from generation.advance()
            pieces = [*map(self._detokenizer.add, generation.tokens[known:])]
            if generation.is_done:
                pieces.append(self._detokenizer.rest())
            self._pieces += filter(None, pieces)
        return self._pieces.popleft() if self._pieces else ""

    def _all(self) -> Steps[str]:
        pieces = []
        while piece := (yield from self._next()):
            pieces.append(piece)
        return "".join(pieces)


class TextGeneration:
    """The `"text-generation"` pipeline."""

    def __init__(self, model: Any, tokenizer: Tokenizer, chat: Chat | None, config: Config) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self._chat, self._config, self._decoder = chat, config, Decoder(model)
        self._chats = PromptCache()

    @property
    def has_chat_template(self) -> bool:
        """Whether a prompt may be a list of messages."""
        return self._chat is not None

    def __call__(self, prompt: str | Messages, **options: Any) -> str:
        """The new text, without the prompt. Blocks for it. The options are those of `stream`."""
        return run_blocking(self.stream(prompt, **options)._all())

    def run_async(self, prompt: str | Messages, **options: Any) -> Coroutine[Any, Any, str]:
        """Await what a call gives. This works on every host."""
        return run_async(self.stream(prompt, **options)._all())

    def stream(
        self,
        prompt: str | Messages,
        *,
        max_new_tokens: int | None = None,
        do_sample: bool | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
    ) -> TextStream:
        """The new text, piece by piece. What is not given comes from generation_config.json.

        Args:
            prompt: A text to continue, or messages such as `{"role": "user", "content": "Hi"}`.
            max_new_tokens: By default 256. The model's last position ends the text too.
            do_sample: Draw each token, or else take the likeliest. The next four turn it on.
            temperature: Divides the logits. 0 takes the likeliest token.
            top_k: Draw from this many of the likeliest: by default 50, and all for 0.
            top_p: Draw from the fewest tokens that have this much of the probability.
            min_p: Leave out the tokens that have less than this share of the best one's.
            repetition_penalty: Above 1, makes the tokens that have occurred less likely.
            seed: The same one draws the same text.
        """
        config = self._config
        if max_new_tokens is None:
            max_new_tokens = config.get("max_new_tokens", MAX_NEW_TOKENS)
        if not isinstance(max_new_tokens, Integral) or max_new_tokens < 0:
            raise ValueError(
                f"generate: max_new_tokens has to be an int of at least 0, got {max_new_tokens!r}"
            )
        filters = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
        settings = sampling_for(config, do_sample, repetition_penalty, filters)
        ids, ends = self._ids(prompt), config.get("eos_token_id", [])
        check_ids(ids, self._model.vocab_size)
        ends = ends if isinstance(ends, list) else [ends]
        limit, chats = int(max_new_tokens), None if isinstance(prompt, str) else self._chats
        generation = Generation(self._decoder, ids, limit, settings, ends, seed, chats)
        return TextStream(generation, Detokenizer(self._tokenizer, ids))

    def _ids(self, prompt: str | Messages) -> list[int]:
        if isinstance(prompt, str):
            start = self._config.get("bos_token_id")
            return self._tokenizer.encode(prompt) or ([] if start is None else [start])
        if not isinstance(prompt, (list, tuple)) or not prompt or isinstance(prompt[0], str):
            raise TypeError(
                f"generate: expected one string, or a list of messages, got {repr(prompt)[:60]}"
            )
        if self._chat is None:
            raise ValueError("generate: this model has no chat template; pass a string")
        return self._tokenizer.encode(self._chat(prompt), add_special_tokens=False)
