"""ResNets (He et al., 2015), with torchvision's layers, first values and trained weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pyweb_tensor.torch import nn
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torchvision.models._api import WeightsEnum, builder

__all__ = [
    "ResNeXt50_32X4D_Weights",
    "ResNeXt101_32X8D_Weights",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "Wide_ResNet50_2_Weights",
    "Wide_ResNet101_2_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]

Layer = Callable[..., Any] | None


def conv3x3(
    in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> Any:
    """A convolution without a bias, padded to keep the size."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> Any:
    """A mix of channels without a bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class _Block(nn.Module):
    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: Any = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Layer = None,
    ) -> None:
        super().__init__()
        width, norm = planes * base_width // 64 * groups, norm_layer or nn.BatchNorm2d
        self._build(inplanes, planes, width, (stride, groups, dilation), norm)
        self.downsample, self.stride = downsample, stride

    def _build(self, inputs: int, planes: int, width: int, spacing: Any, norm: Any) -> None:
        raise NotImplementedError

    def _joined(self, x: Any, change: Any) -> Any:
        return self.relu(change + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """Two 3 by 3 convolutions, and a shortcut."""

    def _build(self, inputs: int, planes: int, width: int, spacing: Any, norm: Any) -> None:
        if width != planes or spacing[1:] != (1, 1):
            raise ValueError("BasicBlock: takes no groups, base_width or dilation")
        self.conv1, self.bn1 = conv3x3(inputs, planes, *spacing), norm(planes)
        self.relu = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)

    def forward(self, x: Any) -> Any:
        return self._joined(x, self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))


class Bottleneck(_Block):
    """A 3 by 3 convolution between two that narrow and widen, and a shortcut."""

    expansion = 4

    def _build(self, inputs: int, planes: int, width: int, spacing: Any, norm: Any) -> None:
        outputs = planes * self.expansion
        self.conv1, self.bn1 = conv1x1(inputs, width), norm(width)
        self.conv2, self.bn2 = conv3x3(width, width, *spacing), norm(width)
        self.conv3, self.bn3 = conv1x1(width, outputs), norm(outputs)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x: Any) -> Any:
        narrow = self.relu(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))
        return self._joined(x, self.bn3(self.conv3(narrow)))


class ResNet(nn.Module):
    """A stem, four stages with `layers` blocks in each, and a classifier."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Layer = None,
    ) -> None:
        super().__init__()
        dilates = replace_stride_with_dilation or [False] * 3
        if len(dilates) != 3:
            raise ValueError(f"ResNet: replace_stride_with_dilation takes 3 flags, got {dilates}")
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = 64, 1, groups, width_per_group
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        self.layer1 = self._make_layer(block, 64, layers[0])
        self.layer2 = self._make_layer(block, 128, layers[1], 2, dilates[0])
        self.layer3 = self._make_layer(block, 256, layers[2], 2, dilates[1])
        self.layer4 = self._make_layer(block, 512, layers[3], 2, dilates[2])
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(512 * block.expansion, num_classes)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(layer, _Block):
                nn.init.zeros_((layer.bn3 if isinstance(layer, Bottleneck) else layer.bn2).weight)

    def _make_layer(
        self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> Any:
        inputs, norm, before = self.inplanes, self._norm_layer, self.dilation
        if dilate:
            self.dilation, stride = before * stride, 1
        self.inplanes = outputs = planes * block.expansion
        shortcut = None
        if stride != 1 or inputs != outputs:
            shortcut = nn.Sequential(conv1x1(inputs, outputs, stride), norm(outputs))
        make = partial(block, groups=self.groups, base_width=self.base_width, norm_layer=norm)
        first = make(inputs, planes, stride, shortcut, dilation=before)
        rest = [make(outputs, planes, dilation=self.dilation) for _ in range(blocks - 1)]
        return nn.Sequential(first, *rest)

    def forward(self, x: Any) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


class ResNet18_Weights(WeightsEnum):
    IMAGENET1K_V1 = DEFAULT = "timm/resnet18.tv_in1k"


class ResNet34_Weights(WeightsEnum):
    IMAGENET1K_V1 = DEFAULT = "timm/resnet34.tv_in1k"


class ResNet50_Weights(WeightsEnum):
    IMAGENET1K_V1 = "timm/resnet50.tv_in1k"
    IMAGENET1K_V2 = DEFAULT = "timm/resnet50.tv2_in1k"


class ResNet101_Weights(WeightsEnum):
    IMAGENET1K_V1 = "timm/resnet101.tv_in1k"
    IMAGENET1K_V2 = DEFAULT = "timm/resnet101.tv2_in1k"


class ResNet152_Weights(WeightsEnum):
    IMAGENET1K_V1 = "timm/resnet152.tv_in1k"
    IMAGENET1K_V2 = DEFAULT = "timm/resnet152.tv2_in1k"


class ResNeXt50_32X4D_Weights(WeightsEnum):
    IMAGENET1K_V1 = "timm/resnext50_32x4d.tv_in1k"
    IMAGENET1K_V2 = DEFAULT = "timm/resnext50_32x4d.tv2_in1k"


class ResNeXt101_32X8D_Weights(WeightsEnum):
    IMAGENET1K_V1 = "timm/resnext101_32x8d.tv_in1k"
    IMAGENET1K_V2 = DEFAULT = "timm/resnext101_32x8d.tv2_in1k"


class Wide_ResNet50_2_Weights(WeightsEnum):
    IMAGENET1K_V1 = "timm/wide_resnet50_2.tv_in1k"
    IMAGENET1K_V2 = DEFAULT = "timm/wide_resnet50_2.tv2_in1k"


class Wide_ResNet101_2_Weights(WeightsEnum):
    IMAGENET1K_V1 = "timm/wide_resnet101_2.tv_in1k"
    IMAGENET1K_V2 = DEFAULT = "timm/wide_resnet101_2.tv2_in1k"


resnet18 = builder(ResNet18_Weights, ResNet, BasicBlock, [2, 2, 2, 2])
resnet34 = builder(ResNet34_Weights, ResNet, BasicBlock, [3, 4, 6, 3])
resnet50 = builder(ResNet50_Weights, ResNet, Bottleneck, [3, 4, 6, 3])
resnet101 = builder(ResNet101_Weights, ResNet, Bottleneck, [3, 4, 23, 3])
resnet152 = builder(ResNet152_Weights, ResNet, Bottleneck, [3, 8, 36, 3])
resnext50_32x4d = builder(
    ResNeXt50_32X4D_Weights, ResNet, Bottleneck, [3, 4, 6, 3], groups=32, width_per_group=4
)
resnext101_32x8d = builder(
    ResNeXt101_32X8D_Weights, ResNet, Bottleneck, [3, 4, 23, 3], groups=32, width_per_group=8
)
wide_resnet50_2 = builder(
    Wide_ResNet50_2_Weights, ResNet, Bottleneck, [3, 4, 6, 3], width_per_group=128
)
wide_resnet101_2 = builder(
    Wide_ResNet101_2_Weights, ResNet, Bottleneck, [3, 4, 23, 3], width_per_group=128
)

__getattr__ = partial(missing, "torchvision.models.resnet")
