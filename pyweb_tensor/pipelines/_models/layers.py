"""The layers that the architectures share, each made straight from its weights.

Matrices and the inputs of products are in the model's dtype. Norms and the residual stream stay
in float32, which costs no memory to speak of and keeps half precision from overflowing.
"""

import math
import re
from collections.abc import Callable, MutableMapping
from functools import partial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn import functional as F
from pyweb_tensor.pipelines._config import Config

# Where a layer gets its tensors: a checkpoint with `transformers`' names, or seeded noise.

OLD_NAMES = {".gamma": ".weight", ".beta": ".bias"}
EMBEDDINGS = ("wte.weight", "embed_tokens.weight")

# What `transformers` computes for itself or only trains with, so that no answer depends on it.
UNUSED = re.compile(
    r"(.*\.)?(position_ids|token_type_ids|inv_freq|num_batches_tracked|mask_token)"
    r"|h\.\d+\.attn\.(masked_)?bias|(pooler|multiple_choice_head|v_head)\..*"
)
PRETRAINING_HEAD = re.compile(r"(cls|lm_head|vocab_(transform|layer_norm|projector))\..*")
TASK_HEAD = re.compile(r"(classifier|pre_classifier|qa_outputs)\..*")


class Weights:
    """Takes each tensor out of `tensors`, so that its memory goes once a layer has converted it.

    A name may start with `prefix`, as those of a model with a head do. Matrices get `dtype`.
    """

    def __init__(self, tensors: MutableMapping[str, Any], prefix: str, dtype: DType) -> None:
        self.dtype = dtype
        self._tensors = tensors
        self._names = {key: _modern(key.removeprefix(f"{prefix}.")) for key in tensors}
        self._keys = {name: key for key, name in self._names.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def take(self, name: str, *shape: int) -> Tensor:
        if name not in self:
            raise FormatError(f"the weights have no {name!r}, which config.json calls for")
        found = pw.asarray(self._tensors.pop(self._keys.pop(name)))
        if found.shape != shape or found.dtype.kind != "f":
            raise FormatError(
                f"the weight {name!r} is {found.dtype} of shape {found.shape}, but config.json "
                f"calls for floats of shape {shape}"
            )
        return found

    def refuse_rest(self, is_encoder: bool, drops_head: bool) -> None:
        """A weight that no layer took is a part of the model that would be missing."""
        spare = [UNUSED, *[PRETRAINING_HEAD] * is_encoder, *[TASK_HEAD] * drops_head]
        rest = [
            key for key in self._tensors if not any(x.fullmatch(self._names[key]) for x in spare)
        ]
        if not rest:
            return
        listed = ", ".join(map(repr, rest[:3])) + f" and {len(rest) - 3} more" * (len(rest) > 3)
        advice = "the architecture in config.json has no place for that, so answers would be wrong"
        if is_encoder and all(TASK_HEAD.fullmatch(self._names[key]) for key in rest):
            advice = (
                "a head that scores or labels texts is not supported; to embed with the encoder "
                'alone, pass pooling="mean" or "cls"'
            )
        raise NotImplementedError(f"the weights have {listed}: {advice}")


class RandomWeights(Weights):
    """Values that keep activations of about unit size, for timing a model with no download."""

    def __init__(self, seed: int, dtype: DType) -> None:
        super().__init__({}, "", dtype)
        self._rng = pw.random.default_rng(seed)

    def take(self, name: str, *shape: int) -> Tensor:
        noise: Tensor = self._rng.random(shape, dtype=pw.float32) - 0.5
        if len(shape) > 1:
            return noise * math.sqrt(12 / math.prod(shape[1:]))
        return noise * 0.1 + name.endswith(("weight", "running_var"))


def drop_repeated_head(tensors: MutableMapping[str, Tensor]) -> Steps[None]:
    """Some files hold a tied embedding twice, and the device needs it once."""
    head = tensors.get("lm_head.weight")
    words = next((x for name, x in tensors.items() if name.endswith(EMBEDDINGS)), None)
    if head is None or words is None or head.shape != words.shape:
        return
    if (yield from read(node_of((head == words).all()))):
        del tensors["lm_head.weight"]


def stored(x: Tensor, dtype: DType) -> Tensor:
    """`x` in a dense buffer on the device, and holding on to nothing that it was made from."""
    x = x.astype(dtype)
    pw.eval(x)
    return x


def _modern(name: str) -> str:
    stem, dot, last = name.rpartition(".")
    return stem + OLD_NAMES.get(dot + last, dot + last)


Activation = Callable[[Tensor], Tensor]

ACTIVATIONS: dict[str, Activation] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
    "swish": F.silu,
}


def activation(config: Config, key: str, default: str) -> Activation:
    return ACTIVATIONS[config.choice(key, ACTIVATIONS, default)]


class Dense(nn.Module):
    """Linear layers of one input as a single product. `outputs` has each one's name and width."""

    def __init__(
        self,
        weights: Weights,
        width: int,
        outputs: dict[str, int],
        bias: bool = True,
        transposed: bool = False,
    ) -> None:
        super().__init__()

        def matrix(name: str, size: int) -> Tensor:
            if transposed:
                return weights.take(f"{name}.weight", width, size).T
            return weights.take(f"{name}.weight", size, width)

        def joined(parts: list[Tensor]) -> Tensor:
            return stored(pw.concatenate(parts) if parts[1:] else parts[0], weights.dtype)

        self.weight = joined([matrix(name, size) for name, size in outputs.items()])
        self.bias = None
        if bias:
            self.bias = joined([weights.take(f"{name}.bias", n) for name, n in outputs.items()])

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.astype(self.weight.dtype, copy=False), self.weight, self.bias)


class Norm(nn.Module):
    """Layer normalization, or without `centred`, RMS normalization."""

    def __init__(
        self, weights: Weights, name: str, width: int, eps: float, centred: bool = True
    ) -> None:
        super().__init__()
        self.eps = eps
        self.weight = stored(weights.take(f"{name}.weight", width), pw.float32)
        self.bias = stored(weights.take(f"{name}.bias", width), pw.float32) if centred else None

    def forward(self, x: Tensor) -> Tensor:
        x = x.astype(pw.float32, copy=False)
        if self.bias is None:
            return F.rms_norm(x, self.weight.shape, self.weight, self.eps)
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


class Table(nn.Module):
    """An embedding. Indices are clipped, not checked: the caller has done that on the host."""

    def __init__(self, weights: Weights, name: str, count: int, width: int) -> None:
        super().__init__()
        self.weight = stored(weights.take(f"{name}.weight", count, width), weights.dtype)

    def forward(self, indices: Tensor) -> Tensor:
        return pw.take(self.weight, indices, axis=0, mode="clip").astype(pw.float32, copy=False)


def words_and_head(weights: Weights, name: str, is_tied: bool, *shape: int) -> tuple[Table, Table]:
    """A tied table may be stored under either name. If both are there, both are used."""
    present = [each for each in (name, "lm_head") if f"{each}.weight" in weights]
    if is_tied and len(present) < 2:
        table = Table(weights, present[0] if present else name, *shape)
        return table, table
    return Table(weights, name, *shape), Table(weights, "lm_head", *shape)


def self_attention(qkv: Tensor, heads: int, mask: Any = None) -> Tensor:
    """From queries, keys and values side by side, `(batch, length, 3 * width)`."""
    batch, length, _ = qkv.shape
    q, k, v = qkv.reshape(batch, length, 3, heads, -1).transpose(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(q, k, v, mask)
    return attended.transpose(0, 2, 1, 3).reshape(batch, length, -1)


# What the language models share: attention over a key-value cache, and the output head.


class LanguageModel(nn.Module):
    """`model(ids, start, cache)` gives the hidden states of the tokens from position `start` on.

    It writes their keys and values into `cache`. Under `jit`, `start` is a symbolic scalar.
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


def refuse_sliding_window(config: Config, max_length: int) -> None:
    """For an architecture that has none, of which `transformers` would still cut the cache."""
    if 0 < config.get("sliding_window", 0) < max_length:
        raise config.refusal(f"sliding_window={config['sliding_window']}")
    if set(config.get("layer_types", [])) - {"full_attention"}:
        raise config.refusal(f"layer_types={config['layer_types']}")


def causal_mask(
    start: int, length: int, capacity: int, sliding_window: int | None = None
) -> Tensor:
    """Which positions of the cache each of `length` queries may attend to."""
    behind = (pw.arange(length) + start)[:, None] - pw.arange(capacity)
    return behind >= 0 if sliding_window is None else (behind >= 0) & (behind < sliding_window)


def attend(queries: Tensor, cache: Tensor, mask: Tensor, scale: float | None = None) -> Tensor:
    """From `(length, heads, width)` to `(length, heads * width)`. Heads may share their keys."""
    length, _, width = queries.shape
    keys, values = cache.transpose(1, 2, 0, 3)[:, :, None]
    grouped = queries.reshape(length, cache.shape[2], -1, width).transpose(1, 2, 0, 3)
    attended = F.scaled_dot_product_attention(grouped, keys, values, mask, scale=scale)
    return attended.transpose(2, 0, 1, 3).reshape(length, -1)
