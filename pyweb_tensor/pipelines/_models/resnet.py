"""ResNet, with basic or bottleneck blocks."""

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn import functional as F
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._models.layers import Dense, Weights, stored

BATCH_NORM_EPS = 1e-5
BOTTLENECK = 4


class Conv(nn.Module):
    """A convolution, with the batch normalization that follows it folded into its weights."""

    def __init__(
        self, weights: Weights, name: str, inputs: int, outputs: int, side: int, stride: int = 1
    ) -> None:
        super().__init__()
        gain, shift, mean, variance = (
            weights.take(f"{name}.normalization.{part}", outputs).astype(pw.float32)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / pw.sqrt(variance + BATCH_NORM_EPS)
        kernel = weights.take(f"{name}.convolution.weight", outputs, inputs, side, side)
        self.weight = stored(kernel * gain[:, None, None, None], weights.dtype)
        self.bias = stored(shift - mean * gain, weights.dtype)
        self.stride, self.padding = stride, side // 2

    def forward(self, x: Tensor) -> Tensor:
        x = x.astype(self.weight.dtype, copy=False)
        return F.conv2d(x, self.weight, self.bias, self.stride, self.padding)


class Block(nn.Module):
    def __init__(
        self, config: Config, weights: Weights, name: str, inputs: int, outputs: int, stride: int
    ) -> None:
        super().__init__()
        if config.choice("layer_type", ("basic", "bottleneck"), "bottleneck") == "basic":
            sizes = [(inputs, outputs, 3, stride), (outputs, outputs, 3, 1)]
        else:
            inner = outputs // BOTTLENECK
            first, second = (stride, 1) if config.get("downsample_in_bottleneck") else (1, stride)
            sizes = [(inputs, inner, 1, first), (inner, inner, 3, second), (inner, outputs, 1, 1)]
        self.convs = nn.ModuleList(
            Conv(weights, f"{name}.layer.{at}", *size) for at, size in enumerate(sizes)
        )
        self.shortcut: nn.Module = nn.Identity()
        if inputs != outputs or stride != 1:
            self.shortcut = Conv(weights, f"{name}.shortcut", inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        *inner, last = self.convs
        y = x
        for conv in inner:
            y = F.relu(conv(y))
        return F.relu(last(y) + self.shortcut(x))


class ResNet(nn.Module):
    """From pixels `(batch, channels, height, width)` to a logit for each label."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        config.require(hidden_act="relu")
        channels, width = config.get("num_channels", 3), config["embedding_size"]
        self.stem = Conv(weights, "embedder.embedder", channels, width, 7, 2)
        self.blocks = nn.Sequential()
        for stage, outputs in enumerate(config["hidden_sizes"]):
            for at in range(config["depths"][stage]):
                halves = at == 0 and (stage > 0 or config.get("downsample_in_first_stage"))
                name = f"encoder.stages.{stage}.layers.{at}"
                self.blocks.append(Block(config, weights, name, width, outputs, 2 if halves else 1))
                width = outputs
        self.classifier = Dense(weights, width, {"classifier.1": len(config.labels)})

    def forward(self, pixels: Tensor) -> Tensor:
        x = self.blocks(F.max_pool2d(F.relu(self.stem(pixels)), 3, 2, 1))
        logits: Tensor = self.classifier(x.mean((2, 3)))
        return logits.astype(pw.float32, copy=False)
