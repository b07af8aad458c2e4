"""What the language models share: attention over a key-value cache, and the output head."""

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.models.config import Config
from pyweb_tensor.models.layers import Norm, Table
from pyweb_tensor.nn import functional as F


class LanguageModel(nn.Module):
    """`model(ids, start, cache)` gives the hidden states of the tokens from position `start` on.

    It writes their keys and values into `cache`. Under `jit`, `start` is a run-time value.
    """

    max_length: int
    cache_row: tuple[int, int]  # The heads of keys, and the width of each.
    layers: nn.ModuleList
    norm: Norm
    head: Table

    @property
    def vocab_size(self) -> int:
        return self.head.weight.shape[0]

    def new_cache(self, capacity: int) -> list[Tensor]:
        """For each layer, a key and a value at each position."""
        return [
            pw.zeros((capacity, 2, *self.cache_row), self.head.weight.dtype) for _ in self.layers
        ]

    def logits(self, hidden: Tensor) -> Tensor:
        matrix = self.head.weight
        found = F.linear(self.norm(hidden).astype(matrix.dtype, copy=False), matrix)
        return found.astype(pw.float32, copy=False)


def refuse_windows(config: Config, max_length: int) -> None:
    """For an architecture with no window, of which `transformers` would still cut the cache."""
    if 0 < config.get("sliding_window", 0) < max_length:
        raise config.refusal(f"sliding_window={config['sliding_window']}")
    if set(config.get("layer_types", [])) - {"full_attention"}:
        raise config.refusal(f"layer_types={config['layer_types']}")


def visible(start: int, length: int, capacity: int, window: int | None = None) -> Tensor:
    """Which positions of the cache each of `length` queries may attend to."""
    behind = (pw.arange(length) + start)[:, None] - pw.arange(capacity)
    return behind >= 0 if window is None else (behind >= 0) & (behind < window)


def attend(queries: Tensor, cache: Tensor, mask: Tensor, scale: float | None = None) -> Tensor:
    """From `(length, heads, width)` to `(length, heads * width)`. Heads may share their keys."""
    length, _, width = queries.shape
    keys, values = cache.transpose(1, 2, 0, 3)[:, :, None]
    grouped = queries.reshape(length, cache.shape[2], -1, width).transpose(1, 2, 0, 3)
    mixed = F.scaled_dot_product_attention(grouped, keys, values, mask, scale=scale)
    return mixed.transpose(2, 0, 1, 3).reshape(length, -1)
