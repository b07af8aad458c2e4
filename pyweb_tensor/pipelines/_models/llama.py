"""Llama, and the models built like it: SmolLM, Mistral, Qwen2 and Qwen3."""

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._models.decoding import (
    Positions,
    attend_cached,
    project,
    through_layers,
)
from pyweb_tensor.pipelines._models.layers import (
    Dense,
    LanguageModel,
    Norm,
    Weights,
    activation,
    causal_mask,
    refuse_sliding_window,
    stored,
    words_and_head,
)


class Block(nn.Module):
    def __init__(self, config: Config, weights: Weights, at: int, row: tuple[int, int]) -> None:
        super().__init__()
        kind, here = config["model_type"], f"layers.{at}."
        width, inner = config["hidden_size"], config["intermediate_size"]
        self.heads, (self.key_heads, head_dim) = config["num_attention_heads"], row
        has_bias = kind in ("llama", "qwen3") and config.get("attention_bias", False)
        mlp_bias = kind == "llama" and config.get("mlp_bias", False)

        def norm(name: str, size: int) -> Norm:
            return Norm(weights, here + name, size, config.get("rms_norm_eps", 1e-6), centred=False)

        heads = {"q": self.heads, "k": self.key_heads, "v": self.key_heads}
        qkv = {f"{here}self_attn.{part}_proj": count * head_dim for part, count in heads.items()}
        self.act = activation(config, "hidden_act", "silu")
        self.attention_norm = norm("input_layernorm", width)
        self.qkv = Dense(weights, width, qkv, has_bias or kind == "qwen2")
        self.has_head_norms = kind == "qwen3"
        if self.has_head_norms:
            self.q_norm = norm("self_attn.q_norm", head_dim)
            self.k_norm = norm("self_attn.k_norm", head_dim)
        self.o_proj = Dense(
            weights, self.heads * head_dim, {f"{here}self_attn.o_proj": width}, has_bias
        )
        self.mlp_norm = norm("post_attention_layernorm", width)
        gate_up = {f"{here}mlp.{part}_proj": inner for part in ("gate", "up")}
        self.gate_up = Dense(weights, width, gate_up, mlp_bias)
        self.down = Dense(weights, inner, {f"{here}mlp.down_proj": width}, mlp_bias)

    def forward(self, x: Tensor, cache: Tensor, positions: Positions) -> Tensor:
        qkv = project(x, self.qkv, self.attention_norm)
        norms = (self.q_norm, self.k_norm) if self.has_head_norms else None
        x = project(attend_cached(qkv, cache, positions, norms=norms), self.o_proj, residual=x)
        hidden = project(x, self.gate_up, self.mlp_norm, gate=self.act)
        return project(hidden, self.down, residual=x)


class Llama(LanguageModel):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        config.require(rope_interleaved=False, partial_rotary_factor=1)
        kind, width, count = config["model_type"], config["hidden_size"], config["vocab_size"]
        heads = config["num_attention_heads"]
        head_dim = config.get("head_dim", 128 if kind == "qwen3" else width // heads)
        self.cache_row = config.get("num_key_value_heads", heads), head_dim
        self.max_length = config["max_position_embeddings"]
        self.sliding_windows = _sliding_windows(config)
        inv_freq = _inv_freq(config, head_dim)
        self.inv_freq = stored(pw.asarray(np.concatenate([-inv_freq, inv_freq])), pw.float32)
        is_tied = config.get("tie_word_embeddings", False)
        self.words, self.head = words_and_head(weights, "embed_tokens", is_tied, count, width)
        self.layers = nn.ModuleList(
            Block(config, weights, at, self.cache_row) for at in range(config["num_hidden_layers"])
        )
        self.norm = Norm(weights, "norm", width, config.get("rms_norm_eps", 1e-6), centred=False)
        rows = 2 * (heads + self.cache_row[0]) * head_dim + 3 * config["intermediate_size"]
        self.step_weights = (len(self.layers) * rows + count) * width

    def forward(self, ids: Tensor, start: int, cache: list[Tensor]) -> Tensor:
        x: Tensor = self.words(ids)
        angles = (pw.arange(len(ids)) + start).reshape(-1, 1, 1) * self.inv_freq
        angles = pw.broadcast_to(angles, (len(ids), 2, len(self.inv_freq)))
        rotation = pw.where(pw.arange(2)[:, None] == 0, pw.cos(angles), pw.sin(angles))
        positions = {
            size: Positions(
                start, causal_mask(start, len(ids), len(cache[0]), size), size, rotation
            )
            for size in dict.fromkeys(self.sliding_windows)
        }
        return through_layers(x, self.layers, cache, [positions[n] for n in self.sliding_windows])

    def logits(self, hidden: Tensor) -> Tensor:
        return project(hidden, self.head, self.norm)


def _sliding_windows(config: Config) -> list[int | None]:
    """How many positions each layer sees, or None for all."""
    kind, count = config["model_type"], config["num_hidden_layers"]
    if kind == "llama":
        refuse_sliding_window(config, config["max_position_embeddings"])
        return [None] * count
    is_on = kind == "mistral" or config.get("use_sliding_window", False)
    slides = is_on and "sliding_window" not in config.nulls
    sliding_window = config.get("sliding_window", 4096) if slides else None
    if "layer_types" not in config.values:
        first = 0 if kind == "mistral" else config.get("max_window_layers", 28)
        return [sliding_window if at >= first else None for at in range(count)]
    types = config["layer_types"]
    by_type = {"full_attention": None} | (
        {"sliding_attention": sliding_window} if sliding_window else {}
    )
    if len(types) != count:
        raise FormatError(f"{config.name} has {len(types)} layer_types for {count} layers")
    if unknown := set(types) - set(by_type):
        raise config.refusal(
            f"{min(unknown)!r} in layer_types, with sliding_window={sliding_window}"
        )
    return [by_type[each] for each in types]


def _inv_freq(config: Config, head_dim: int) -> Array:
    """RoPE's frequencies: the angle that each pair turns through from one position to the next."""
    rope = Config(config.get("rope_scaling") or config.get("rope_parameters", {}), config.name)
    rope.require(partial_rotary_factor=1)
    if any(isinstance(value, dict) for value in rope.values.values()):
        raise config.refusal("rope_parameters for each type of layer")
    kind = rope.choice("rope_type", ("default", "linear", "llama3"), rope.get("type", "default"))
    base = rope.get("rope_theta", config.get("rope_theta", 10000.0))
    inv_freq = 1 / float(base) ** (np.arange(0, head_dim, 2) / head_dim)
    if kind == "llama3":  # Slow pairs are slowed further, quick ones are not, and the rest blend.
        key = "original_max_position_embeddings"
        trained = config.get(key, rope.get(key, config["max_position_embeddings"]))
        cycles = inv_freq * trained / (2 * np.pi)
        kept = np.interp(cycles, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        inv_freq *= kept + (1 - kept) / rope["factor"]
    elif kind == "linear":
        inv_freq /= rope["factor"]
    inv_freq /= rope.get("frequency_factors", 1)  # How a GGUF file has any other scaling.
    result: Array = inv_freq.astype(np.float32)
    return result
