"""Transforms that draw their settings anew at each call."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from pyweb_tensor._src.graph.dtypes import float32
from pyweb_tensor.torchvision.transforms import functional as F
from pyweb_tensor.torchvision.transforms._base import Transform, below, chance, stream, uniform
from pyweb_tensor.torchvision.transforms._geometry import (
    BILINEAR,
    NEAREST,
    Fill,
    Mode,
    Size,
    as_mode,
    margins,
    pair,
    per_channel,
)
from pyweb_tensor.torchvision.transforms._pixels import pixels_of

Range = float | Sequence[float]
ATTEMPTS = 10  # To find a random rectangle that fits.


def _range(name: str, value: Any, middle: float = 0, least: float = -math.inf) -> list[float]:
    """Pairs of bounds, which one number gives as its distance from the middle."""
    if isinstance(value, Real):
        value = max(middle - float(value), least), middle + float(value)
    bounds = [*map(float, value)]
    if (
        len(bounds) not in ((2, 4) if name == "shear" else (2,))
        or not least <= bounds[0] <= bounds[1]
    ):
        raise ValueError(f"{name} has to be a number from 0, or a rising range; got {bounds}")
    return bounds


class _Sometimes(Transform):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def make_params(self, flat_inputs: list[Any]) -> Any:
        return chance() < self.p


class RandomHorizontalFlip(_Sometimes):
    """Mirrors left to right, with probability `p`."""

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.hflip(inpt) if params else inpt


class RandomVerticalFlip(_Sometimes):
    """Turns upside down, with probability `p`."""

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.vflip(inpt) if params else inpt


class RandomInvert(_Sometimes):
    """Gives the negative, with probability `p`."""

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.invert(inpt) if params else inpt


class RandomGrayscale(_Sometimes):
    """Takes the colour out, with probability `p`."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.rgb_to_grayscale(inpt, F.get_image_num_channels(inpt)) if params else inpt


class RandomCrop(Transform):
    """Pads, and then crops at a random place."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        self._keep(locals(), size=tuple(map(int, pair(size))))

    @staticmethod
    def _corner(down: int, across: int) -> tuple[int, int]:
        return (below(down + 1), below(across + 1)) if down or across else (0, 0)

    @classmethod
    def _box(cls, height: int, width: int, size: Any) -> tuple[int, ...]:
        if height < size[0] or width < size[1]:
            raise ValueError(f"RandomCrop: {size} is larger than the image, {(height, width)}")
        return *cls._corner(height - size[0], width - size[1]), *size

    @classmethod
    def get_params(cls, img: Any, output_size: tuple[int, int]) -> tuple[int, ...]:
        """Top, left, height and width."""
        _, height, width = F.get_dimensions(img)
        return cls._box(height, width, output_size)

    def make_params(self, flat_inputs: list[Any]) -> Any:
        _, height, width = F.get_dimensions(flat_inputs[0])
        left, top, right, bottom = margins(0 if self.padding is None else self.padding)
        height, width = height + top + bottom, width + left + right
        y, x = max(self.size[0] - height, 0), max(self.size[1] - width, 0)
        y, x = (y, x) if self.pad_if_needed else (0, 0)
        return (x, y), self._box(height + 2 * y, width + 2 * x, self.size)

    def transform(self, inpt: Any, params: Any) -> Any:
        (x, y), box = params
        if self.padding is not None:
            inpt = F.pad(inpt, self.padding, self.fill, self.padding_mode)
        return F.crop(F.pad(inpt, (x, y), self.fill, self.padding_mode) if x or y else inpt, *box)


def _rectangle(area: int, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, int]:
    """Two sides. The first is `ratio` times the second."""
    area_drawn = area * uniform(*scale)
    aspect = math.exp(uniform(math.log(ratio[0]), math.log(ratio[1])))
    return round(math.sqrt(area_drawn * aspect)), round(math.sqrt(area_drawn / aspect))


class RandomResizedCrop(Transform):
    """Crops a random share of the area, with a random aspect ratio, and resizes that."""

    _resize: Any = staticmethod(F.resize)

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Mode = BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self._keep(locals(), size=pair(size), interpolation=as_mode(interpolation))

    @staticmethod
    def get_params(img: Any, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, ...]:
        """Top, left, height and width. If no draw fits, the largest middle part that does."""
        _, rows, columns = F.get_dimensions(img)
        for _ in range(ATTEMPTS):
            width, height = _rectangle(rows * columns, scale, ratio)
            if 0 < width <= columns and 0 < height <= rows:
                return below(rows - height + 1), below(columns - width + 1), height, width
        height, width = (
            min(rows, round(columns / min(ratio))),
            min(columns, round(rows * max(ratio))),
        )
        return (rows - height) // 2, (columns - width) // 2, height, width

    def make_params(self, flat_inputs: list[Any]) -> Any:
        return self.get_params(flat_inputs[0], self.scale, self.ratio)

    def transform(self, inpt: Any, params: Any) -> Any:
        part = F.crop(inpt, *params)
        return self._resize(part, self.size, self.interpolation, antialias=self.antialias)


class RandomRotation(Transform):
    """Turns by a random angle."""

    def __init__(
        self,
        degrees: Range,
        interpolation: Mode = NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self._keep(locals(), degrees=_range("degrees", degrees))

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """The angle."""
        return uniform(*degrees)

    def make_params(self, flat_inputs: list[Any]) -> Any:
        return self.get_params(self.degrees)

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.rotate(inpt, params, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(Transform):
    """Turns, moves, scales and shears at random. `translate` is in shares of width and height."""

    def __init__(
        self,
        degrees: Range,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Range | None = None,
        interpolation: Mode = NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        shear = None if shear is None else _range("shear", shear)
        self._keep(locals(), degrees=_range("degrees", degrees))

    @staticmethod
    def get_params(
        degrees: Any, translate: Any, scale_ranges: Any, shears: Any, img_size: Any
    ) -> Any:
        """The angle, the translation, the scale and the shear."""
        angle, shift, shear = uniform(*degrees), [0, 0], [0.0, 0.0]
        for at, share in enumerate(translate or ()):
            shift[at] = round(uniform(-share * img_size[at], share * img_size[at]))
        scale = uniform(*scale_ranges) if scale_ranges else 1.0
        for at in range(len(shears or ()) // 2):
            shear[at] = uniform(*shears[2 * at : 2 * at + 2])
        return angle, tuple(shift), scale, tuple(shear)

    def make_params(self, flat_inputs: list[Any]) -> Any:
        size = F.get_image_size(flat_inputs[0])
        return self.get_params(self.degrees, self.translate, self.scale, self.shear, size)

    def transform(self, inpt: Any, params: Any) -> Any:
        angle, shift, scale, shear = params
        return F.affine(
            inpt, angle, shift, scale, shear, self.interpolation, self.fill, self.center
        )


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random factors, in a random order."""

    def __init__(
        self,
        brightness: Range | None = 0,
        contrast: Range | None = 0,
        saturation: Range | None = 0,
        hue: Range | None = 0,
    ) -> None:
        super().__init__()
        self.brightness = self._factors("brightness", brightness, 1, 0)
        self.contrast = self._factors("contrast", contrast, 1, 0)
        self.saturation = self._factors("saturation", saturation, 1, 0)
        self.hue = self._factors("hue", hue, 0, -0.5)

    @staticmethod
    def _factors(name: str, value: Range | None, middle: float, least: float) -> Any:
        bounds = tuple(_range(name, value or 0, middle, least))
        return None if bounds == (middle, middle) else bounds

    @staticmethod
    def get_params(brightness: Any, contrast: Any, saturation: Any, hue: Any) -> tuple[Any, ...]:
        """The order, and the four factors."""
        order = stream().permutation(4).tolist()
        return order, *(x and uniform(*x) for x in (brightness, contrast, saturation, hue))

    def make_params(self, flat_inputs: list[Any]) -> Any:
        return self.get_params(self.brightness, self.contrast, self.saturation, self.hue)

    def transform(self, inpt: Any, params: Any) -> Any:
        order, *factors = params
        changes = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue
        for at in order:
            inpt = inpt if factors[at] is None else changes[at](inpt, factors[at])
        return inpt


class RandomErasing(Transform):
    """With probability `p`, fills a random rectangle of a tensor. `value` may be "random"."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Fill | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__()
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: value has to be numbers or 'random', got {value!r}")
        self._keep(locals())

    def make_params(self, flat_inputs: list[Any]) -> Any:
        channels, rows, columns = F.get_dimensions(flat_inputs[0])
        for _ in range(ATTEMPTS if chance() < self.p else 0):
            height, width = _rectangle(rows * columns, self.scale, self.ratio)
            if height < rows and width < columns:
                if isinstance(self.value, str):
                    noise = stream().normal(channels * height * width, float32, 0, 1, True)
                    values = noise.reshape(channels, height, width)
                else:
                    values = per_channel(self.value, pixels_of(flat_inputs[0]))
                return below(rows - height + 1), below(columns - width + 1), height, width, values
        return None

    def transform(self, inpt: Any, params: Any) -> Any:
        if params is None:
            return inpt
        top, left, height, width, values = params
        return F.erase(inpt, top, left, height, width, values, self.inplace)


class GaussianBlur(Transform):
    """Blurs, with a random sigma."""

    def __init__(self, kernel_size: Size, sigma: Range = (0.1, 2.0)) -> None:
        super().__init__()
        self._keep(locals(), kernel_size=pair(kernel_size), sigma=pair(sigma))

    def make_params(self, flat_inputs: list[Any]) -> Any:
        return uniform(*self.sigma)

    def transform(self, inpt: Any, params: Any) -> Any:
        return F.gaussian_blur(inpt, self.kernel_size, params)
