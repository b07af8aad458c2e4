"""Continuing a text, or answering in a conversation."""

from collections import deque
from collections.abc import Coroutine
from numbers import Integral
from typing import Any, Self

from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor.pipelines._chat import Chat, Messages
from pyweb_tensor.pipelines._decoding import Decoder, Generation, sampling_for
from pyweb_tensor.pipelines._models.config import Config
from pyweb_tensor.pipelines._tokenizer.tokenizer import Detokenizer, Tokenizer, check_ids

__all__ = ["TextGeneration", "TextStream"]

MAX_NEW_TOKENS = 256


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
        generation = Generation(self._decoder, ids, int(max_new_tokens), settings, ends, seed)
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
