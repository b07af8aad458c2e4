"""The vision transformer."""

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn import functional as F
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._models.layers import (
    Dense,
    Norm,
    Weights,
    activation,
    self_attention,
    stored,
)


class Layer(nn.Module):
    def __init__(self, config: Config, weights: Weights, at: int) -> None:
        super().__init__()
        here, width = f"encoder.layer.{at}.", config["hidden_size"]
        inner, eps = config["intermediate_size"], config.get("layer_norm_eps", 1e-12)
        qkv = {f"{here}attention.attention.{part}": width for part in ("query", "key", "value")}
        self.heads = config.divisor("num_attention_heads", width)
        self.act = activation(config, "hidden_act", "gelu")
        self.attention_norm = Norm(weights, f"{here}layernorm_before", width, eps)
        self.qkv = Dense(weights, width, qkv, config.get("qkv_bias", True))
        self.o_proj = Dense(weights, width, {f"{here}attention.output.dense": width})
        self.mlp_norm = Norm(weights, f"{here}layernorm_after", width, eps)
        self.up = Dense(weights, width, {f"{here}intermediate.dense": inner})
        self.down = Dense(weights, inner, {f"{here}output.dense": width})

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.o_proj(self_attention(self.qkv(self.attention_norm(x)), self.heads))
        result: Tensor = x + self.down(self.act(self.up(self.mlp_norm(x))))
        return result


class ViT(nn.Module):
    """From pixels `(batch, channels, height, width)` to a logit for each label."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        width, channels = config["hidden_size"], config.get("num_channels", 3)
        self.size, self.patch = _pair(config["image_size"]), _pair(config["patch_size"])
        count = (self.size[0] // self.patch[0]) * (self.size[1] // self.patch[1])

        def take(name: str, *shape: int) -> Tensor:
            return stored(weights.take(f"embeddings.{name}", *shape), weights.dtype)

        self.patch_weight = take("patch_embeddings.projection.weight", width, channels, *self.patch)
        self.patch_bias = take("patch_embeddings.projection.bias", width)
        self.cls_token = take("cls_token", 1, 1, width)
        self.positions = take("position_embeddings", 1, count + 1, width)
        self.layers = nn.Sequential(
            *(Layer(config, weights, at) for at in range(config["num_hidden_layers"]))
        )
        self.norm = Norm(weights, "layernorm", width, config.get("layer_norm_eps", 1e-12))
        self.classifier = Dense(weights, width, {"classifier": len(config.labels)})

    def forward(self, pixels: Tensor) -> Tensor:
        if pixels.shape[2:] != self.size:
            raise ShapeError(f"this ViT takes pictures of size {self.size}, got {pixels.shape[2:]}")
        batch, width = len(pixels), len(self.patch_bias)
        pixels = pixels.astype(self.patch_weight.dtype, copy=False)
        patches = F.conv2d(pixels, self.patch_weight, self.patch_bias, self.patch)
        patches = patches.reshape(batch, width, -1)
        x = pw.concatenate([pw.broadcast_to(self.cls_token, (batch, 1, width)), patches.mT], axis=1)
        x = self.layers(x.astype(pw.float32, copy=False) + self.positions)
        logits: Tensor = self.classifier(self.norm(x[:, 0]))
        return logits.astype(pw.float32, copy=False)


def _pair(size: int | list[int]) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else tuple(size)
