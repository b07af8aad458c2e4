"""Pictures to labels."""

from collections.abc import Coroutine
from numbers import Integral
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps, run_async, run_blocking
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor.pipelines._models.buckets import batches
from pyweb_tensor.pipelines._models.config import Config
from pyweb_tensor.pipelines._pictures import Preprocessor, rgb

__all__ = ["ImageClassification"]


class ImageClassification:
    """The `"image-classification"` pipeline. `labels` has the name of each class."""

    def __init__(self, model: Any, config: Config, preprocess: Preprocessor) -> None:
        self.labels: list[str] = config.labels
        problem = config.get("problem_type")
        is_multiple = problem == "multi_label_classification"
        score = pw.sigmoid if is_multiple or len(self.labels) == 1 else pw.softmax
        is_raw = problem == "regression"
        self._scores = pw.jit(lambda pixels: model(pixels) if is_raw else score(model(pixels)))
        self._preprocess = preprocess

    def __call__(self, images: Any, *, top_k: int = 5, batch_size: int = 8) -> list[Any]:
        """The likeliest classes, each as `{"label": ..., "score": ...}`. Blocks for them.

        Args:
            images: A path, a URL, a file's bytes, a uint8 array `(height, width, channels)`, a
                Pillow image, or a browser's `Blob` or image source. A list gives a list of results.
            top_k: How many classes to give.
            batch_size: How many pictures go through the model at once.
        """
        return run_blocking(self._classify(images, top_k, batch_size))

    def run_async(
        self, images: Any, *, top_k: int = 5, batch_size: int = 8
    ) -> Coroutine[Any, Any, list[Any]]:
        """Await what a call gives. This works on every host."""
        return run_async(self._classify(images, top_k, batch_size))

    def _classify(self, images: Any, top_k: int, batch_size: int) -> Steps[list[Any]]:
        if not isinstance(top_k, Integral) or top_k < 1:
            raise ValueError(f"classify: top_k has to be an int of at least 1, got {top_k!r}")
        is_single = not isinstance(images, (list, tuple))
        results: list[Any] = []
        for batch in batches("classify", [images] if is_single else list(images), batch_size):
            inputs = []
            for image in batch:
                inputs.append(self._preprocess((yield from rgb(image))))
            for row in (yield from read(node_of(self._scores(np.stack(inputs))))):
                if np.isnan(row).any():
                    raise FloatingPointError("classify: the scores are NaN; try dtype='float32'")
                best = np.argsort(-row, kind="stable")[:top_k]
                results.append([{"label": self.labels[at], "score": float(row[at])} for at in best])
        return list(results[0]) if is_single else results
