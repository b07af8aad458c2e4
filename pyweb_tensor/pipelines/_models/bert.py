"""The BERT family: BERT, DistilBERT, RoBERTa, XLM-RoBERTa, CamemBERT and MPNet."""

from typing import NamedTuple

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._models.layers import (
    Dense,
    Norm,
    Table,
    Weights,
    activation,
    self_attention,
)


class Names(NamedTuple):
    """What a member of the family calls the parts of a layer."""

    layers: str = "encoder.layer"
    qkv: tuple[str, ...] = ("attention.self.query", "attention.self.key", "attention.self.value")
    o_proj: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    up: str = "intermediate.dense"
    down: str = "output.dense"
    mlp_norm: str = "output.LayerNorm"


NAMES = {
    "distilbert": Names(
        "transformer.layer",
        ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        "attention.out_lin",
        "sa_layer_norm",
        "ffn.lin1",
        "ffn.lin2",
        "output_layer_norm",
    ),
    "mpnet": Names(
        qkv=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
        o_proj="attention.attn.o",
        attention_norm="attention.LayerNorm",
    ),
}
DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_heads": "num_attention_heads",
    "n_layers": "num_hidden_layers",
}
DISTANCE_BUCKETS, MAX_DISTANCE = 32, 128  # MPNet's, whatever its config says.


class Layer(nn.Module):
    def __init__(self, config: Config, weights: Weights, at: int) -> None:
        super().__init__()
        kind = config["model_type"]
        names = NAMES.get(kind, Names())
        here = f"{names.layers}.{at}."
        width, inner = config["hidden_size"], config["intermediate_size"]
        eps = config.get("layer_norm_eps", 1e-12)
        self.heads = config.divisor("num_attention_heads", width)
        self.act = activation(
            config, "activation" if kind == "distilbert" else "hidden_act", "gelu"
        )
        self.qkv = Dense(weights, width, {here + name: width for name in names.qkv})
        self.o_proj = Dense(weights, width, {here + names.o_proj: width})
        self.attention_norm = Norm(weights, here + names.attention_norm, width, eps)
        self.up = Dense(weights, width, {here + names.up: inner})
        self.down = Dense(weights, inner, {here + names.down: width})
        self.mlp_norm = Norm(weights, here + names.mlp_norm, width, eps)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.attention_norm(x + self.o_proj(self_attention(self.qkv(x), self.heads, mask)))
        result: Tensor = self.mlp_norm(x + self.down(self.act(self.up(x))))
        return result


class Bert(nn.Module):
    """From token ids `(batch, length)`, padded at the end with -1, to the last hidden states."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        config.require(position_embedding_type="absolute", is_decoder=False)
        kind = config["model_type"]
        if kind == "distilbert":
            # Where a file has both names, BERT's counts, but for the inner width.
            own = {new: config[old] for old, new in DISTILBERT_KEYS.items() if old in config.values}
            fixed = {"intermediate_size": config["hidden_dim"], "layer_norm_eps": 1e-12}
            config = Config(own | config.values | fixed)
        width, positions = config["hidden_size"], config["max_position_embeddings"]
        self.width, self.vocab_size = width, config["vocab_size"]
        # RoBERTa and its heirs count positions from just after the padding token's id.
        self.pad_id = None
        if kind not in ("bert", "distilbert"):
            self.pad_id = 1 if kind == "mpnet" else config.get("pad_token_id", 1)
        self.max_length = positions if self.pad_id is None else positions - self.pad_id - 1

        self.words = Table(weights, "embeddings.word_embeddings", self.vocab_size, width)
        self.positions = Table(weights, "embeddings.position_embeddings", positions, width)
        self.types = self.distances = None
        if kind == "mpnet":
            config.require(relative_attention_num_buckets=DISTANCE_BUCKETS)
            shape = DISTANCE_BUCKETS, config["num_attention_heads"]
            self.distances = Table(weights, "encoder.relative_attention_bias", *shape)
        elif kind != "distilbert":
            self.type_count = count = config.get("type_vocab_size", 2)
            self.types = Table(weights, "embeddings.token_type_embeddings", count, width)
        self.eps = config.get("layer_norm_eps", 1e-12)
        self.norm = Norm(weights, "embeddings.LayerNorm", width, self.eps)
        self.layers = nn.ModuleList(
            Layer(config, weights, at) for at in range(config["num_hidden_layers"])
        )

    def forward(self, ids: Tensor, types: Tensor | None = None) -> Tensor:
        length = ids.shape[1]
        mask = (ids >= 0)[:, None, None]
        if self.pad_id is None:
            x = self.words(ids) + self.positions.weight[:length]
        else:
            counts = (ids != self.pad_id).astype(pw.int32)
            x = self.words(ids) + self.positions(counts.cumsum(1) * counts + self.pad_id)
        if self.types is not None:
            x = x + self.types(pw.zeros((), pw.int32) if types is None else types)
        x = self.norm(x)
        if self.distances is not None:
            bias = self.distances(pw.asarray(_distance_buckets(length))).transpose(2, 0, 1)
            mask = pw.where(mask, bias, -pw.inf)
        for layer in self.layers:
            x = layer(x, mask)
        result: Tensor = x
        return result


def _distance_buckets(length: int) -> Array:
    """For each query and key. Near distances have a bucket each; far ones go by their log."""
    ahead = np.arange(length) - np.arange(length)[:, None]
    side, exact = DISTANCE_BUCKETS // 2, DISTANCE_BUCKETS // 4
    steps = np.log2(np.maximum(abs(ahead), exact) / exact) / np.log2(MAX_DISTANCE / exact)
    far = np.minimum(exact + (steps * (side - exact)).astype(int), side - 1)
    return np.asarray(np.where(abs(ahead) < exact, abs(ahead), far) + side * (ahead > 0), np.int32)
