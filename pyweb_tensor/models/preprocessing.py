"""From a picture's bytes to a model's input, as its preprocessor_config.json says."""

import re

import numpy as np

from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.models.config import Config
from pyweb_tensor.models.resampling import FILTERS, resize

WARPED_FROM = 384  # At this size and above, ConvNeXt's processor squashes where it would crop.


class Preprocessor:
    def __init__(self, config: Config, model_type: str) -> None:
        usual = "ConvNext" if model_type == "resnet" else "ViT"
        name = config.get("image_processor_type", config.get("feature_extractor_type", usual))
        kind = re.sub("(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", name)
        if kind not in ("ConvNext", "ViT"):
            raise config.refusal(f"the processor {name}")
        config.require(do_pad=False, do_center_crop=False)
        is_vit = kind == "ViT"
        config.require(default_to_square=is_vit)
        self._filter = FILTERS[config.choice("resample", FILTERS, 2 if is_vit else 3)]
        self._resizes = config.is_on("do_resize")
        self._crop_share = config.get("crop_pct", 224 / 256)
        if not 0 < self._crop_share <= 1:
            raise config.refusal(f"crop_pct={self._crop_share}")
        self._crops = False
        match config.get("size", 224 if is_vit else WARPED_FROM):
            case int(side) | {"shortest_edge": int(side)} if not is_vit:
                self._size, self._crops = (side, side), side < WARPED_FROM
            case int(side):
                self._size = side, side
            case {"height": int(height), "width": int(width)} | [int(height), int(width)] if is_vit:
                self._size = height, width
            case size:
                raise config.refusal(f"size={size!r} for {name}")

        # What each of a byte's values becomes, in each channel.
        levels = np.arange(256.0)[:, None].repeat(3, 1)
        if config.is_on("do_rescale"):
            levels *= config.get("rescale_factor", 1 / 255)
        if config.is_on("do_normalize"):
            levels = (levels - config.get("image_mean", 0.5)) / config.get("image_std", 0.5)
        self._levels = levels.T.astype(np.float32)

    def __call__(self, pixels: Array) -> Array:
        """From `(height, width, 3)` bytes to `(3, height, width)` floats."""
        if self._resizes:
            size = self._size
            if self._crops:
                (height, width, _), side = pixels.shape, int(size[0] / self._crop_share)
                shortest = min(height, width)
                size = side * height // shortest, side * width // shortest
            pixels = resize(pixels, size, self._size, self._filter)
        return np.stack([levels[pixels[..., at]] for at, levels in enumerate(self._levels)])
