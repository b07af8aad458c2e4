"""The vision transformer, and DINOv2, which scales what each layer adds."""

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

NAMES = {
    "vit": ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"),
    "dinov2": ("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
}


class Layer(nn.Module):
    def __init__(self, config: Config, weights: Weights, at: int) -> None:
        super().__init__()
        here, width = f"encoder.layer.{at}.", config["hidden_size"]
        is_dino, eps = config["model_type"] == "dinov2", _eps(config)
        inner = int(width * config.get("mlp_ratio", 4)) if is_dino else config["intermediate_size"]
        first_norm, second_norm, up, down = (here + name for name in NAMES[config["model_type"]])
        qkv = {f"{here}attention.attention.{part}": width for part in ("query", "key", "value")}
        self.heads = config.divisor("num_attention_heads", width)
        self.act = activation(config, "hidden_act", "gelu")
        self.attention_norm = Norm(weights, first_norm, width, eps)
        self.qkv = Dense(weights, width, qkv, config.get("qkv_bias", True))
        self.o_proj = Dense(weights, width, {f"{here}attention.output.dense": width})
        self.mlp_norm = Norm(weights, second_norm, width, eps)
        self.up = Dense(weights, width, {up: inner})
        self.down = Dense(weights, inner, {down: width})
        self.gains = None
        if is_dino:
            gains = [weights.take(f"{here}layer_scale{n}.lambda1", width) for n in (1, 2)]
            self.gains = stored(pw.stack(gains), pw.float32)

    def forward(self, x: Tensor) -> Tensor:
        change = self.o_proj(self_attention(self.qkv(self.attention_norm(x)), self.heads))
        x = x + (change if self.gains is None else change * self.gains[0])
        change = self.down(self.act(self.up(self.mlp_norm(x))))
        result: Tensor = x + (change if self.gains is None else change * self.gains[1])
        return result


class Encoder(nn.Module):
    """From pixels `(batch, channels, height, width)` to hidden states, before their last norm."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        config.require(use_swiglu_ffn=False)
        self.is_dino = config["model_type"] == "dinov2"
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
        self.norm = Norm(weights, "layernorm", width, _eps(config))

    def hidden(self, pixels: Tensor) -> Tensor:
        if pixels.shape[2:] != self.size and not self.is_dino:
            raise ShapeError(f"this ViT takes pictures of size {self.size}, got {pixels.shape[2:]}")
        batch, width = len(pixels), len(self.patch_bias)
        pixels = pixels.astype(self.patch_weight.dtype, copy=False)
        patches = F.conv2d(pixels, self.patch_weight, self.patch_bias, self.patch)
        positions = self._positions(patches.shape[2:])
        patches = patches.reshape(batch, width, -1)
        x = pw.concatenate([pw.broadcast_to(self.cls_token, (batch, 1, width)), patches.mT], axis=1)
        result: Tensor = self.layers(x.astype(pw.float32, copy=False) + positions)
        return result

    def _positions(self, grid: tuple[int, ...]) -> Tensor:
        """DINOv2 stretches them over the patches of a picture of any size."""
        trained = self.size[0] // self.patch[0], self.size[1] // self.patch[1]
        if grid == trained:
            return self.positions
        first, rest = pw.split(self.positions.astype(pw.float32, copy=False), [1], axis=1)
        rest = F.interpolate(rest.mT.reshape(1, -1, *trained), grid, mode="bicubic")
        return pw.concatenate([first, rest.reshape(1, first.shape[2], -1).mT], axis=1)


class ViT(Encoder):
    """From pixels to a logit for each label."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__(config, weights)
        self.classifier = Dense(weights, config["hidden_size"], {"classifier": len(config.labels)})

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.norm(self.hidden(pixels)[:, 0]))
        return logits.astype(pw.float32, copy=False)


class PatchFeatures(Encoder):
    """From pixels to a vector for the class token and each patch, or with `pool`, for the whole."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__(config, weights)
        self.pooler = None
        if "pooler.dense.weight" in weights:
            config.require(pooler_act="tanh")
            width = config["hidden_size"]
            outputs = {"pooler.dense": config.get("pooler_output_size", width)}
            self.pooler = Dense(weights, width, outputs)

    def forward(self, pixels: Tensor, pool: bool = False) -> Tensor:
        hidden = self.hidden(pixels)
        x: Tensor = self.norm(hidden[:, 0] if pool else hidden)
        if not pool or self.is_dino:
            return x
        if self.pooler is None:
            raise ValueError("this ViT has no pooler; leave out pool, and take the first token")
        return pw.tanh(self.pooler(x).astype(pw.float32, copy=False))


def _eps(config: Config) -> float:
    return float(config.get("layer_norm_eps", 1e-6 if config["model_type"] == "dinov2" else 1e-12))


def _pair(size: int | list[int]) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else tuple(size)
