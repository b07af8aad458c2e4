"""Transforms that take several images at once, in any structure, and treat them all alike."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.torch._conversions import tensor
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._sampling import multinomial
from pyweb_tensor.torchvision.transforms import _base, transforms as v1
from pyweb_tensor.torchvision.transforms._pixels import is_pil
from pyweb_tensor.torchvision.transforms.transforms import (
    Compose,
    InterpolationMode,
    RandomApply,
    Step,
)
from pyweb_tensor.torchvision.transforms.v2 import functional

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
    "Identity",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomOrder",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToDtype",
    "ToImage",
    "ToPILImage",
    "ToPureTensor",
    "ToTensor",
    "Transform",
    "functional",
]


class Transform(_base.Transform):
    """It changes PIL images and what `ToImage` gave, or else the first tensor. Labels pass."""

    def _takes(self, item: Any) -> bool:
        return isinstance(item, PlainTensor) or is_pil(item)

    def forward(self, *inputs: Any) -> Any:
        tree = inputs if len(inputs) > 1 else inputs[0]
        items = list(leaves(tree))
        others = [x for x in items if isinstance(x, PlainTensor) and not _is_image(x)]
        passed = others if any(is_pil(x) or _is_image(x) for x in items) else others[1:]
        images = [x for x in items if self._takes(x) and id(x) not in map(id, passed)]
        if not images:
            return tree
        params = self.make_params(images)

        def changed(item: Any) -> Any:
            if id(item) not in map(id, images):
                return item
            result = self.transform(item, params)
            is_marked = _is_image(item) and isinstance(result, PlainTensor)
            return functional.as_image(result) if is_marked else result

        return map_leaves(changed, tree)


def _is_image(item: Any) -> bool:
    return isinstance(item, PlainTensor) and hasattr(item, "_is_image")


class CenterCrop(Transform, v1.CenterCrop): ...


class ColorJitter(Transform, v1.ColorJitter): ...


class FiveCrop(Transform, v1.FiveCrop): ...


class GaussianBlur(Transform, v1.GaussianBlur): ...


class Grayscale(Transform, v1.Grayscale): ...


class Normalize(Transform, v1.Normalize): ...


class Pad(Transform, v1.Pad): ...


class RandomAffine(Transform, v1.RandomAffine): ...


class RandomErasing(Transform, v1.RandomErasing): ...


class RandomGrayscale(Transform, v1.RandomGrayscale): ...


class RandomHorizontalFlip(Transform, v1.RandomHorizontalFlip): ...


class RandomInvert(Transform, v1.RandomInvert): ...


class RandomRotation(Transform, v1.RandomRotation): ...


class RandomVerticalFlip(Transform, v1.RandomVerticalFlip): ...


class Resize(Transform, v1.Resize):
    _resize = staticmethod(functional.resize)


class RandomResizedCrop(Transform, v1.RandomResizedCrop):
    _resize = staticmethod(functional.resize)


class RandomCrop(Transform, v1.RandomCrop):
    @staticmethod
    def _corner(down: int, across: int) -> tuple[int, int]:
        return down and _base.below(down + 1), across and _base.below(across + 1)


class RandomChoice(v1.RandomChoice):
    """One of the transforms, which PyTorch's generator picks with the weights `p`."""

    def _chosen(self) -> Sequence[Step]:
        weights = tensor(self.p or [1] * len(self.transforms), device="cpu").float()
        return [self.transforms[int(multinomial(weights, 1))]]


class RandomOrder(Compose):
    """All of the transforms, in an order that PyTorch's generator picks."""

    def _chosen(self) -> Sequence[Step]:
        return [self.transforms[at] for at in _base.stream().permutation(len(self.transforms))]


class Lambda(Transform):
    """A function of each input that has one of the types, or by default any."""

    def __init__(self, lambd: Step, *types: type) -> None:
        super().__init__()
        self.lambd, self.types = lambd, types or (object,)

    def _takes(self, item: Any) -> bool:
        return isinstance(item, self.types)

    def transform(self, inpt: Any, params: Any) -> Any:
        return self.lambd(inpt)


class ToTensor(Transform, v1.ToTensor):
    def _takes(self, item: Any) -> bool:
        return isinstance(item, np.ndarray) or is_pil(item)


class PILToTensor(Transform, v1.PILToTensor):
    def _takes(self, item: Any) -> bool:
        return is_pil(item)


class ToPILImage(Transform, v1.ToPILImage):
    def _takes(self, item: Any) -> bool:
        return isinstance(item, (np.ndarray, PlainTensor))


class ToImage(Transform):
    """A PIL image, an array or a tensor as (channels, height, width), in its own dtype."""

    def _takes(self, item: Any) -> bool:
        return isinstance(item, np.ndarray) or super()._takes(item)

    def transform(self, inpt: Any, params: Any) -> Any:
        return functional.to_image(inpt)


class _OfTensors(Transform):
    def _takes(self, item: Any) -> bool:
        return isinstance(item, PlainTensor)


class ConvertImageDtype(_OfTensors, v1.ConvertImageDtype): ...


class ToDtype(_OfTensors):
    """Converts tensors, and with `scale` scales them to the range of the dtype."""

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        super().__init__()
        if isinstance(dtype, dict):
            raise NotImplementedError("ToDtype: a dict of dtypes needs tv_tensors; give one dtype")
        self.dtype, self.scale = dtype, scale

    def transform(self, inpt: Any, params: Any) -> Any:
        return functional.to_dtype(inpt, self.dtype, self.scale)


class Identity(Transform):
    """Changes nothing."""

    def transform(self, inpt: Any, params: Any) -> Any:
        return inpt


class ToPureTensor(Transform):
    """Undoes the mark of `ToImage`."""

    def forward(self, *inputs: Any) -> Any:
        tree = inputs if len(inputs) > 1 else inputs[0]
        return map_leaves(lambda x: x[...] if _is_image(x) else x, tree)


__getattr__ = partial(missing, "torchvision.transforms.v2")
