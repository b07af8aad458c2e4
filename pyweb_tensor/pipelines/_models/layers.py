"""The layers that the architectures share, each made straight from its weights.

Matrices and the inputs of products are in the model's dtype. Norms and the residual stream stay
in float32, which costs no memory to speak of and keeps half precision from overflowing.
"""

import math
import re
from collections.abc import Callable, MutableMapping
from functools import partial
from itertools import groupby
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
from pyweb_tensor.pipelines._quantizing import kind_for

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

    A name may start with `prefix`, as those of a model with a head do. Matrices get `dtype`,
    unless they come packed, or `quantization` names a way to pack them.
    """

    def __init__(
        self,
        tensors: MutableMapping[str, Any],
        prefix: str,
        dtype: DType,
        quantization: str | None = None,
    ) -> None:
        self.dtype = dtype
        self.quantization = quantization
        self._tensors = tensors
        self._names = {key: _modern(key.removeprefix(f"{prefix}.")) for key in tensors}
        self._keys = {name: key for key, name in self._names.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def take(self, name: str, *shape: int) -> Tensor:
        if name not in self:
            raise FormatError(f"the weights have no {name!r}, which config.json calls for")
        found = self._tensors.pop(self._keys.pop(name))
        found = found.dequantize() if isinstance(found, nn.PackedMatrix) else pw.asarray(found)
        if found.shape != shape or found.dtype.kind != "f":
            raise FormatError(
                f"the weight {name!r} is {found.dtype} of shape {found.shape}, but config.json "
                f"calls for floats of shape {shape}"
            )
        return found

    def matrix(
        self, name: str, rows: int, columns: int, transposed: bool = False
    ) -> "Tensor | nn.PackedMatrix":
        """One that may be packed. Only floats are ever stored `transposed`."""
        found = self._tensors[self._keys[name]] if name in self._keys else None
        if isinstance(found, nn.PackedMatrix) and found.shape == (rows, columns):
            del self._tensors[self._keys.pop(name)]
            return found
        floats = self.take(name, columns, rows).T if transposed else self.take(name, rows, columns)
        kind = self.quantization and kind_for(name, (rows, columns), self.quantization)
        return nn.PackedMatrix.from_float(floats, kind) if kind else floats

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
                "that is the head of another task, such as text-classification; to embed with the "
                'encoder alone, pass pooling="mean" or "cls"'
            )
        raise NotImplementedError(f"the weights have {listed}: {advice}")


class RandomWeights(Weights):
    """Values that keep activations of about unit size, for timing a model with no download."""

    def __init__(self, seed: int, dtype: DType, quantization: str | None = None) -> None:
        super().__init__({}, "", dtype, quantization)
        self._rng = pw.random.default_rng(seed)

    def take(self, name: str, *shape: int) -> Tensor:
        noise: Tensor = self._rng.random(shape, dtype=pw.float32) - 0.5
        if len(shape) > 1:
            return noise * math.sqrt(12 / math.prod(shape[1:]))
        return noise * 0.1 + name.endswith(("weight", "running_var"))


def drop_repeated_head(tensors: MutableMapping[str, Any]) -> Steps[None]:
    """Some files hold a tied embedding twice, and the device needs it once."""
    head = tensors.get("lm_head.weight")
    words = next((x for name, x in tensors.items() if name.endswith(EMBEDDINGS)), None)
    if head is None or words is None or head.shape != words.shape:
        return
    arrays = [[*x.buffers()] if isinstance(x, nn.PackedMatrix) else [x] for x in (head, words)]
    if [x.shape for x in arrays[0]] != [x.shape for x in arrays[1]]:
        return
    for a, b in zip(*arrays, strict=True):
        if not (yield from read(node_of((a == b).all()))):
            return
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
        parts = [
            weights.matrix(f"{name}.weight", n, width, transposed) for name, n in outputs.items()
        ]
        self.weight: Any = _joined(parts, weights.dtype)
        self.dtype = self.weight.dtype if isinstance(self.weight, Tensor) else pw.float32
        self.bias = None
        if bias:
            biases = [weights.take(f"{name}.bias", n) for name, n in outputs.items()]
            self.bias = _joined(biases, self.dtype)

    def forward(self, x: Tensor) -> Tensor:
        """The result is in `self.dtype`."""
        if isinstance(self.weight, Tensor):
            return F.linear(x.astype(self.dtype, copy=False), self.weight, self.bias)
        result: Tensor = self.weight.linear(x, self.dtype)
        return result if self.bias is None else result + self.bias


def _joined(parts: list[Any], dtype: DType) -> Any:
    """Their rows as one tensor or packed matrix, or else as a `Stack`."""
    if all(isinstance(part, Tensor) for part in parts):
        return stored(pw.concatenate(parts) if parts[1:] else parts[0], dtype)
    runs = [
        nn.PackedMatrix.concatenate([*run]) if layout else _joined([*run], dtype)
        for layout, run in groupby(parts, lambda part: getattr(part, "layout", None))
    ]
    return Stack(runs) if runs[1:] else runs[0]


class Stack(nn.Module):
    """Matrices that are not packed alike, as the rows of one."""

    def __init__(self, matrices: list[Any]) -> None:
        super().__init__()
        self.count = len(matrices)
        for at, matrix in enumerate(matrices):
            setattr(self, f"part{at}", matrix)

    def linear(self, x: Tensor, dtype: DType) -> Tensor:
        parts = [_product(x, getattr(self, f"part{at}")) for at in range(self.count)]
        return pw.concatenate(parts, axis=-1).astype(dtype, copy=False)


def _product(x: Tensor, matrix: "Tensor | nn.PackedMatrix") -> Tensor:
    """`x @ matrix.T`, as float32."""
    if isinstance(matrix, nn.PackedMatrix):
        return matrix.linear(x, pw.float32)
    return F.linear(x.astype(matrix.dtype, copy=False), matrix).astype(pw.float32, copy=False)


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
        self.weight = _joined([weights.matrix(f"{name}.weight", count, width)], weights.dtype)
        self.dtype = weights.dtype

    def forward(self, indices: Tensor) -> Tensor:
        if isinstance(self.weight, nn.PackedMatrix):
            return self.weight.take(indices, mode="clip")
        return pw.take(self.weight, indices, axis=0, mode="clip").astype(pw.float32, copy=False)

    def project(self, x: Tensor) -> Tensor:
        """The dot product with each row, as float32."""
        return _product(x, self.weight)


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
    step_weights = 0  # About how many a token is multiplied by, if `decoding.py` takes it through.

    @property
    def vocab_size(self) -> int:
        return int(self.head.weight.shape[0])

    @property
    def cache_dtype(self) -> DType:
        return self.head.dtype

    def new_cache(self, capacity: int) -> list[Tensor]:
        """For each layer, a key and a value at each position."""
        return [pw.zeros((capacity, 2, *self.cache_row), self.cache_dtype) for _ in self.layers]

    def resize(self, cache: list[Tensor], capacity: int) -> None:
        """Cut each layer's part of a cache to so many positions, or add empty ones."""
        for at in range(len(self.layers)):
            if (missing := capacity - len(cache[at])) != 0:
                widths = [(0, max(missing, 0)), (0, 0), (0, 0), (0, 0)]
                cache[at] = stored(pw.pad(cache[at][:capacity], widths), self.cache_dtype)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head.project(self.norm(hidden))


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


def attend(
    queries: Tensor, cache: Tensor, mask: Tensor | None, scale: float | None = None
) -> Tensor:
    """From `(length, heads, width)` to `(length, heads * width)`. Heads may share their keys."""
    length, _, width = queries.shape
    keys, values = cache.transpose(1, 2, 0, 3)[:, :, None]
    grouped = queries.reshape(length, cache.shape[2], -1, width).transpose(1, 2, 0, 3)
    grouped = grouped.astype(cache.dtype, copy=False)
    attended = F.scaled_dot_product_attention(grouped, keys, values, mask, scale=scale)
    return attended.transpose(2, 0, 1, 3).reshape(length, -1)
