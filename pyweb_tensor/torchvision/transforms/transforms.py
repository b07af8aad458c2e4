"""Transforms with fixed settings, and ways to combine transforms."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pyweb_tensor.torch._names import missing
from pyweb_tensor.torchvision.transforms import functional as F
from pyweb_tensor.torchvision.transforms._base import Transform, chance
from pyweb_tensor.torchvision.transforms._geometry import (
    BILINEAR,
    Fill,
    InterpolationMode,
    Mode,
    Size,
    as_mode,
    pair,
)
from pyweb_tensor.torchvision.transforms._random import (
    ColorJitter,
    GaussianBlur,
    RandomAffine,
    RandomCrop,
    RandomErasing,
    RandomGrayscale,
    RandomHorizontalFlip,
    RandomInvert,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
)

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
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
    "ToPILImage",
    "ToTensor",
]

Step = Callable[..., Any]


class Compose:
    """One transform after another."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        self.transforms = transforms

    def __call__(self, *inputs: Any) -> Any:
        result = inputs if len(inputs) > 1 else inputs[0]
        for step in self._chosen():
            result = step(*result) if len(inputs) > 1 else step(result)
        return result

    def _chosen(self) -> Sequence[Step]:
        return self.transforms

    def __repr__(self) -> str:
        return "\n    ".join([f"{type(self).__name__}(", *map(repr, self.transforms)]) + "\n)"


class RandomApply(Compose):
    """All of the transforms with probability `p`, or else none."""

    def __init__(self, transforms: Sequence[Step], p: float = 0.5) -> None:
        self.transforms, self.p = transforms, p

    def _chosen(self) -> Sequence[Step]:
        return self.transforms if chance() < self.p else ()


class RandomChoice(Compose):
    """One of the transforms, which Python's `random` picks with the weights `p`."""

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        self.transforms, self.p = transforms, p

    def _chosen(self) -> Sequence[Step]:
        return random.choices(self.transforms, self.p)


class RandomOrder(Compose):
    """All of the transforms, in an order that Python's `random` picks."""

    def _chosen(self) -> Sequence[Step]:
        steps = list(self.transforms)
        random.shuffle(steps)
        return steps


class Lambda(Transform):
    """A function, as a transform."""

    def __init__(self, lambd: Step) -> None:
        super().__init__()
        self.lambd = lambd

    def transform(self, inpt: Any, params: Any) -> Any:
        return self.lambd(inpt)


class ToTensor(Transform):
    """A PIL image or an array as (channels, height, width). Bytes become floats from 0 to 1."""

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.to_tensor(inpt)


class PILToTensor(Transform):
    """A PIL image as (channels, height, width), in its own dtype."""

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.pil_to_tensor(inpt)


class ToPILImage(Transform):
    """A PIL image of a tensor or an array."""

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        self.mode = mode

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.to_pil_image(inpt, self.mode)


class ConvertImageDtype(Transform):
    """The same picture in another dtype, whose range it is scaled to."""

    def __init__(self, dtype: Any) -> None:
        super().__init__()
        self.dtype = dtype

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.convert_image_dtype(inpt, self.dtype)


class Normalize(Transform):
    """`(tensor - mean) / std`, with one of each for every channel."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.normalize(inpt, self.mean, self.std, self.inplace)


class Resize(Transform):
    """To (height, width), or with the shorter side to one number and the longer in proportion."""

    _resize: Any = staticmethod(F.resize)

    def __init__(
        self,
        size: Size | None,
        interpolation: Mode = BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self._keep(locals(), interpolation=as_mode(interpolation))

    def transform(self, inpt: Any, params: Any) -> Any:
        return self._resize(inpt, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(Transform):
    """The middle of the image."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = pair(size)

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.center_crop(inpt, self.size)


class FiveCrop(CenterCrop):
    """The four corners and the middle."""

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.five_crop(inpt, self.size)


class Pad(Transform):
    """Adds margins, given as one for all, as (x, y), or as (left, top, right, bottom)."""

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.pad(inpt, self.padding, self.fill, self.padding_mode)


class Grayscale(Transform):
    """In shades of grey, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.rgb_to_grayscale(inpt, self.num_output_channels)


__getattr__ = partial(missing, "torchvision.transforms.transforms")
