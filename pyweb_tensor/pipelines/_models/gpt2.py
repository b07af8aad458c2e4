"""GPT-2."""

from pyweb_tensor import nn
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
    Table,
    Weights,
    activation,
    causal_mask,
    refuse_sliding_window,
    words_and_head,
)

ALIASES = {
    "hidden_size": "n_embd",
    "max_position_embeddings": "n_positions",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}


class Block(nn.Module):
    def __init__(self, config: Config, weights: Weights, at: int) -> None:
        super().__init__()
        width, eps = config["n_embd"], config.get("layer_norm_epsilon", 1e-5)
        inner = config.get("n_inner", 4 * width)

        def dense(name: str, inputs: int, outputs: int) -> Dense:
            return Dense(weights, inputs, {f"h.{at}.{name}": outputs}, transposed=True)

        self.heads = config.divisor("n_head", width)
        self.scale = (width / self.heads) ** -0.5 if config.get("scale_attn_weights", True) else 1.0
        if config.get("scale_attn_by_inverse_layer_idx"):
            self.scale /= at + 1
        self.act = activation(config, "activation_function", "gelu_new")
        self.attention_norm = Norm(weights, f"h.{at}.ln_1", width, eps)
        self.qkv = dense("attn.c_attn", width, 3 * width)
        self.o_proj = dense("attn.c_proj", width, width)
        self.mlp_norm = Norm(weights, f"h.{at}.ln_2", width, eps)
        self.up = dense("mlp.c_fc", width, inner)
        self.down = dense("mlp.c_proj", inner, width)

    def forward(self, x: Tensor, cache: Tensor, positions: Positions) -> Tensor:
        qkv = project(x, self.qkv, self.attention_norm)
        x = project(attend_cached(qkv, cache, positions, self.scale), self.o_proj, residual=x)
        return project(self.act(project(x, self.up, self.mlp_norm)), self.down, residual=x)


class GPT2(LanguageModel):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        config = config.renamed(ALIASES)
        width, heads, count = config["n_embd"], config["n_head"], config["vocab_size"]
        self.max_length, self.cache_row = config["n_positions"], (heads, width // heads)
        refuse_sliding_window(config, self.max_length)
        is_tied = config.get("tie_word_embeddings", True)
        self.words, self.head = words_and_head(weights, "wte", is_tied, count, width)
        self.positions = Table(weights, "wpe", self.max_length, width)
        self.layers = nn.ModuleList(Block(config, weights, at) for at in range(config["n_layer"]))
        self.norm = Norm(weights, "ln_f", width, config.get("layer_norm_epsilon", 1e-5))

    def forward(self, ids: Tensor, start: int, cache: list[Tensor]) -> Tensor:
        x: Tensor = self.words(ids) + self.positions.weight[start : start + len(ids)]
        positions = Positions(start, causal_mask(start, len(ids), len(cache[0])))
        return through_layers(x, self.layers, cache, [positions] * len(self.layers))
