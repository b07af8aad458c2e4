"""VGG (Simonyan and Zisserman, 2014), whose features style transfer uses."""

from functools import partial
from typing import Any

from pyweb_tensor.torch import nn
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torchvision.models._api import WeightsEnum, builder

__all__ = [
    "VGG",
    "VGG11_BN_Weights",
    "VGG11_Weights",
    "VGG13_BN_Weights",
    "VGG13_Weights",
    "VGG16_BN_Weights",
    "VGG16_Weights",
    "VGG19_BN_Weights",
    "VGG19_Weights",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
]


class VGG(nn.Module):
    """Convolutional `features` with 512 channels, and a classifier of three layers."""

    def __init__(
        self,
        features: Any,
        num_classes: int = 1000,
        init_weights: bool = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.features, self.avgpool = features, nn.AdaptiveAvgPool2d((7, 7))
        hidden: list[Any] = []
        for inputs in (512 * 7 * 7, 4096):
            hidden += nn.Linear(inputs, 4096), nn.ReLU(inplace=True), nn.Dropout(dropout)
        self.classifier = nn.Sequential(*hidden, nn.Linear(4096, num_classes))
        for layer in self.modules() if init_weights else ():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.01)
            if isinstance(layer, (nn.Conv2d, nn.Linear)) and layer.bias is not None:
                nn.init.zeros_(layer.bias)

    def forward(self, x: Any) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


def _staged(*depths: int, normalizes: bool = False, **options: Any) -> VGG:
    """Five stages of so many convolutions, each of which ends by halving the picture."""
    layers: list[Any] = []
    inputs = 3
    for depth, width in zip(depths, (64, 128, 256, 512, 512), strict=True):
        for _ in range(depth):
            layers.append(nn.Conv2d(inputs, width, 3, padding=1))
            if normalizes:
                layers.append(nn.BatchNorm2d(width))
            layers.append(nn.ReLU(inplace=True))
            inputs = width
        layers.append(nn.MaxPool2d(2, 2))
    return VGG(nn.Sequential(*layers), **options)


_CLASSIFIER = {"pre_logits.fc1": 0, "pre_logits.fc2": 3, "head.fc": 6}


class _Weights(WeightsEnum):
    def get_state_dict(self, progress: bool = True, check_hash: bool = False) -> Any:
        """The Hub's copies name the classifier's layers otherwise, and two are convolutions."""
        state = super().get_state_dict()
        for name, at in _CLASSIFIER.items():
            state[f"classifier.{at}.weight"] = state.pop(f"{name}.weight").flatten(1)
            state[f"classifier.{at}.bias"] = state.pop(f"{name}.bias")
        return state


class VGG11_Weights(_Weights):
    IMAGENET1K_V1 = DEFAULT = "timm/vgg11.tv_in1k"


class VGG11_BN_Weights(_Weights):
    IMAGENET1K_V1 = DEFAULT = "timm/vgg11_bn.tv_in1k"


class VGG13_Weights(_Weights):
    IMAGENET1K_V1 = DEFAULT = "timm/vgg13.tv_in1k"


class VGG13_BN_Weights(_Weights):
    IMAGENET1K_V1 = DEFAULT = "timm/vgg13_bn.tv_in1k"


class VGG16_Weights(_Weights):
    IMAGENET1K_V1 = DEFAULT = "timm/vgg16.tv_in1k"


class VGG16_BN_Weights(_Weights):
    IMAGENET1K_V1 = DEFAULT = "timm/vgg16_bn.tv_in1k"


class VGG19_Weights(_Weights):
    IMAGENET1K_V1 = DEFAULT = "timm/vgg19.tv_in1k"


class VGG19_BN_Weights(_Weights):
    IMAGENET1K_V1 = DEFAULT = "timm/vgg19_bn.tv_in1k"


vgg11 = builder(VGG11_Weights, _staged, 1, 1, 2, 2, 2)
vgg11_bn = builder(VGG11_BN_Weights, _staged, 1, 1, 2, 2, 2, normalizes=True)
vgg13 = builder(VGG13_Weights, _staged, 2, 2, 2, 2, 2)
vgg13_bn = builder(VGG13_BN_Weights, _staged, 2, 2, 2, 2, 2, normalizes=True)
vgg16 = builder(VGG16_Weights, _staged, 2, 2, 3, 3, 3)
vgg16_bn = builder(VGG16_BN_Weights, _staged, 2, 2, 3, 3, 3, normalizes=True)
vgg19 = builder(VGG19_Weights, _staged, 2, 2, 4, 4, 4)
vgg19_bn = builder(VGG19_BN_Weights, _staged, 2, 2, 4, 4, 4, normalizes=True)

__getattr__ = partial(missing, "torchvision.models.vgg")
