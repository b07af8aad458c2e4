"""Trained weights, and the functions that build a network with or without them."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.torch._conversions import as_tensor


class WeightsEnum(Enum):
    """Weights trained on ImageNet, by the name of their copy on the Hugging Face Hub."""

    def get_state_dict(self, progress: bool = True, check_hash: bool = False) -> Any:
        """Download them, or take them from the cache."""
        return {name: as_tensor(x) for name, x in pw.load(self.value).items()}

    def transforms(self, antialias: bool | None = True) -> Callable[[Any], Any]:
        """What prepares a PIL image or a tensor for them."""
        return partial(_prepared, 232 if self.name == "IMAGENET1K_V2" else 256, antialias)


def _prepared(size: int, antialias: bool | None, img: Any) -> Any:
    from pyweb_tensor.torchvision.transforms import functional as F

    img = F.center_crop(F.resize(img, size, antialias=antialias), 224)
    img = F.convert_image_dtype(img if isinstance(img, pw.Tensor) else F.pil_to_tensor(img))
    return F.normalize(img, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def builder(known: type[WeightsEnum], network: Any, *layout: Any, **shape: Any) -> Any:
    """The function that makes one size of a network."""

    def build(
        pretrained: bool = False, *, weights: Any = None, progress: bool = True, **kwargs: Any
    ) -> Any:
        """The network, with random weights or those that `weights` names, such as "DEFAULT"."""
        if weights is True or (weights is None and pretrained):
            weights = pretrained if isinstance(pretrained, (str, known)) else "IMAGENET1K_V1"
        if isinstance(weights, str):
            weights = known.__members__.get(weights.removeprefix(f"{known.__name__}."), weights)
        if weights and not isinstance(weights, known):
            raise ValueError(f"{known.__name__} has {list(known.__members__)}, not {weights!r}")
        if weights and kwargs.get("num_classes", 1000) != 1000:
            raise ValueError(
                "these weights are for 1000 classes; replace the last layer afterwards"
            )
        state = weights and weights.get_state_dict()
        model = network(*layout, **shape, **kwargs)
        if state:
            model.load_state_dict(state)
        return model

    return build
