"""Pretrained models."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from pyweb_tensor.backends.steps import run_async

__all__ = ["pipeline"]


async def pipeline(
    task: str,
    model: str | PathLike[str],
    *,
    dtype: Any = "float32",
    revision: str | None = None,
    progress: Callable[[str, int, int], object] | None = None,
) -> Any:
    """Load a pretrained model with its tokenizer or preprocessing, as a function to call.

    Args:
        task: `"feature-extraction"`, `"text-generation"` or `"image-classification"`. The result
            is the class of that name in `pw.pipelines`.
        model: A name on the Hugging Face Hub, or the URL or path of a folder with the same files.
            For feature extraction, also an `.onnx` file in such a folder.
        dtype: Of the weights: float32, float16 or bfloat16.
        revision: A branch, tag or commit on the Hub.
        progress: Called as `progress(file, done, total)` with the bytes of each download.
    """
    from pyweb_tensor.pipelines.loading import load

    return await run_async(load(task, model, dtype, revision, progress))
