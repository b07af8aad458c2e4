"""Whisper: an encoder of spectrograms, and a language model that attends to what it heard."""

from typing import Any, NamedTuple

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn import functional as F
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._models.decoding import Positions, attend_cached, project
from pyweb_tensor.pipelines._models.layers import (
    Dense,
    LanguageModel,
    Norm,
    Table,
    Weights,
    activation,
    attend,
    causal_mask,
    self_attention,
    stored,
)

EPS = 1e-5
STRIDE = 2  # Frames of the spectrogram to a position of the encoder, and to a timestamp.


def _projections(weights: Weights, name: str, width: int, parts: str) -> Dense:
    """Some of the queries, keys and values as one product. Keys have no bias."""
    dense = Dense(weights, width, {f"{name}.{part}_proj": width for part in parts}, bias=False)
    biases = [
        pw.zeros(width) if part == "k" else weights.take(f"{name}.{part}_proj.bias", width)
        for part in parts
    ]
    dense.bias = stored(pw.concatenate(biases), dense.dtype)
    return dense


class Layer(nn.Module):
    """What the layers of the encoder and of the decoder both have."""

    def __init__(self, config: Config, weights: Weights, side: str, at: int) -> None:
        super().__init__()
        here, width, inner = f"{side}.layers.{at}.", config["d_model"], config[f"{side}_ffn_dim"]
        self.heads = config.divisor(f"{side}_attention_heads", width)
        self.act = activation(config, "activation_function", "gelu")
        self.attention_norm = Norm(weights, f"{here}self_attn_layer_norm", width, EPS)
        self.qkv = _projections(weights, f"{here}self_attn", width, "qkv")
        self.o_proj = Dense(weights, width, {f"{here}self_attn.out_proj": width})
        self.mlp_norm = Norm(weights, f"{here}final_layer_norm", width, EPS)
        self.up = Dense(weights, width, {f"{here}fc1": inner})
        self.down = Dense(weights, inner, {f"{here}fc2": width})

    def mlp(self, x: Tensor) -> Tensor:
        return project(self.act(project(x, self.up, self.mlp_norm)), self.down, residual=x)


class EncoderLayer(Layer):
    def forward(self, x: Tensor) -> Tensor:
        attended = self_attention(self.qkv(self.attention_norm(x))[None], self.heads)[0]
        return self.mlp(x + self.o_proj(attended))


class DecoderLayer(Layer):
    def __init__(self, config: Config, weights: Weights, at: int) -> None:
        super().__init__(config, weights, "decoder", at)
        name, width = f"decoder.layers.{at}.encoder_attn", config["d_model"]
        self.cross_norm = Norm(weights, f"{name}_layer_norm", width, EPS)
        self.cross_q = _projections(weights, name, width, "q")
        self.cross_kv = _projections(weights, name, width, "kv")
        self.cross_out = Dense(weights, width, {f"{name}.out_proj": width})

    def forward(self, x: Tensor, cache: Tensor, positions: Positions, heard: Tensor) -> Tensor:
        qkv = project(x, self.qkv, self.attention_norm)
        x = project(attend_cached(qkv, cache, positions), self.o_proj, residual=x)
        queries = project(x, self.cross_q, self.cross_norm).reshape(len(x), self.heads, -1)
        return self.mlp(project(attend(queries, heard, None), self.cross_out, residual=x))


class Encoder(nn.Module):
    """From a spectrogram `(bands, frames)` to hidden states `(positions, width)`."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        width, positions = config["d_model"], config["max_source_positions"]
        self.bands, self.frames = config["num_mel_bins"], STRIDE * positions

        def take(name: str, *shape: int) -> Tensor:
            return stored(weights.take(f"encoder.{name}", *shape), weights.dtype)

        self.first = take("conv1.weight", width, self.bands, 3), take("conv1.bias", width)
        self.second = take("conv2.weight", width, width, 3), take("conv2.bias", width)
        self.positions = take("embed_positions.weight", positions, width)
        self.layers = nn.Sequential(
            *(
                EncoderLayer(config, weights, "encoder", at)
                for at in range(config["encoder_layers"])
            )
        )
        self.norm = Norm(weights, "encoder.layer_norm", width, EPS)

    def forward(self, spectrogram: Tensor) -> Tensor:
        x = spectrogram[None].astype(self.positions.dtype, copy=False)
        x = F.gelu(F.conv1d(x, *self.first, padding=1))
        x = F.gelu(F.conv1d(x, *self.second, stride=STRIDE, padding=1))
        hidden: Tensor = self.norm(self.layers(x[0].T.astype(pw.float32) + self.positions))
        return hidden


class Rules(NamedTuple):
    """Which tokens may come next. The model applies them, so that none has to be read back."""

    banned: Tensor  # `(2, vocabulary)`: as the first token, and later.
    prompt_length: Tensor
    # With timestamps: the ids of the first one and of the end of the text. Then whether the token
    # before the last was a timestamp, and the latest timestamp, which each step updates.
    timestamps: Tensor | None = None

    def applied(self, logits: Tensor, token: Tensor, start: int) -> Tensor:
        is_first = self.prompt_length > start
        logits = pw.where(pw.where(is_first, self.banned[0], self.banned[1]), -pw.inf, logits)
        if self.timestamps is None:
            return logits
        # A segment is text between two timestamps, and time never runs back.
        zero, end, was_time, latest = self.timestamps
        ids, is_time = pw.arange(logits.shape[1]), (token >= zero) & ~is_first
        latest = pw.where(is_time, token, latest)
        has_opened, has_closed = is_time & (was_time > 0), is_time & (was_time == 0)
        is_early = has_opened | (ids < pw.where(has_closed, latest, latest + 1))
        logits = pw.where(
            pw.where(ids >= zero, is_early, has_closed & (ids < end)), -pw.inf, logits
        )
        self.timestamps[...] = pw.stack([zero, end, (is_time | is_first).astype(pw.int32), latest])
        # One has to come if all of them together are likelier than any other token.
        likeliest = pw.where(ids < zero, logits, -pw.inf).max(1, keepdims=True)
        together = pw.where(ids < zero, 0, pw.exp(logits - likeliest)).sum(1, keepdims=True)
        return pw.where((ids < zero) & (together > 1), -pw.inf, logits)


class Cache(NamedTuple):
    own: list[Tensor]
    heard: list[Tensor]  # Each layer's keys and values for the audio.
    rules: Rules


class Whisper(LanguageModel):
    """Its hidden states are already logits, since the rules for them are in the cache."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        config.require(scale_embedding=False)
        width, count = config["d_model"], config["vocab_size"]
        heads = config.divisor("decoder_attention_heads", width)
        self.max_length, self.cache_row = config["max_target_positions"], (heads, width // heads)
        self.encoder = Encoder(config, weights)
        self.words = self.head = Table(weights, "decoder.embed_tokens", count, width)
        if "proj_out.weight" in weights or not config.get("tie_word_embeddings", True):
            self.head = Table(weights, "proj_out", count, width)
        self.positions = Table(weights, "decoder.embed_positions", self.max_length, width)
        self.layers = nn.ModuleList(
            DecoderLayer(config, weights, at) for at in range(config["decoder_layers"])
        )
        self.norm = Norm(weights, "decoder.layer_norm", width, EPS)

    def listen(self, spectrogram: Tensor) -> list[Tensor]:
        hidden = self.encoder(spectrogram)
        layers: Any = self.layers
        pairs = [layer.cross_kv(hidden).astype(self.cache_dtype, copy=False) for layer in layers]
        return [x.reshape(-1, 2, *self.cache_row) for x in pairs]

    def forward(self, ids: Tensor, start: int, cache: Cache) -> Tensor:
        x: Tensor = self.words(ids) + self.positions(pw.arange(len(ids)) + start)
        positions = Positions(start, causal_mask(start, len(ids), len(cache.own[0])))
        for layer, own, heard in zip(self.layers, cache.own, cache.heard, strict=True):
            x = layer(x, own, positions, heard)
        return cache.rules.applied(project(x, self.head, self.norm), ids[-1], start)

    def logits(self, hidden: Tensor) -> Tensor:
        return hidden
