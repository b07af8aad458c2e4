"""Texts to vectors."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.models.buckets import batches, length_bucket, power_of_two
from pyweb_tensor.models.sentences import Recipe
from pyweb_tensor.models.tokenizer import Tokenizer, check_ids

__all__ = ["FeatureExtraction"]


class FeatureExtraction:
    """The `"feature-extraction"` pipeline. Texts are cut to `max_length` tokens."""

    def __init__(
        self, model: Any, encode: Callable[[Any], Tensor], tokenizer: Tokenizer, recipe: Recipe
    ) -> None:
        self._model = model
        self._tokenizer = tokenizer
        limit = recipe.max_length or tokenizer.config.get("model_max_length", model.max_length)
        self.max_length: int = int(min(limit, model.max_length))
        self._encode, self._recipe = encode, recipe

    def __call__(
        self, texts: str | Iterable[str], *, prompt_name: str | None = None, batch_size: int = 32
    ) -> Tensor:
        """A float32 row for each text, or one vector for a string. It does not wait for the GPU.

        Args:
            texts: A string, or several.
            prompt_name: Which of the model's own prompts goes before each text, such as `"query"`.
            batch_size: How many texts go through the model at once.
        """
        if isinstance(texts, str):
            return self([texts], prompt_name=prompt_name, batch_size=batch_size)[0]
        if isinstance(texts, (bytes, Mapping)) or not isinstance(texts, Iterable):
            raise TypeError(f"embed: expected a string or several, got a {type(texts).__name__}")
        prompt = self._prompt(prompt_name)
        rows = [self._ids(prompt, text) for text in texts]
        order = sorted(range(len(rows)), key=lambda at: -len(rows[at]))  # For the least padding.
        if len(rows) <= batch_size:
            order.sort()
        parts = [
            self._run([rows[at] for at in part]) for part in batches("embed", order, batch_size)
        ]
        if len(parts) > 1:
            return pw.concatenate(parts)[np.argsort(order).astype(np.int32)]
        return parts[0] if parts else pw.zeros((0, self._model.width), pw.float32)

    def _prompt(self, name: str | None) -> str:
        prompts, name = self._recipe.prompts, name or self._recipe.default_prompt
        if name is not None and name not in prompts:
            raise ValueError(f"embed: no prompt is named {name!r}; the model has {list(prompts)}")
        return "" if name is None else prompts[name]

    def _ids(self, prompt: str, text: str) -> list[int]:
        if not isinstance(text, str):
            raise TypeError(f"embed: expected strings, got a {type(text).__name__}")
        ids = self._tokenizer.truncated(prompt + text, self.max_length)
        check_ids(ids, self._model.vocab_size)
        return ids

    def _run(self, rows: list[list[int]]) -> Tensor:
        length = min(length_bucket(max(1, *map(len, rows))), self.max_length)
        ids = np.full((power_of_two(len(rows)), length), -1, np.int32)
        ids[len(rows) :, 0] = 0  # So that the rows of padding have something to attend to.
        for at, row in enumerate(rows):
            ids[at, : len(row)] = row
        return self._encode(ids)[: len(rows)]
