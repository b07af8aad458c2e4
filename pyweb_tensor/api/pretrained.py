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
    dtype: Any = None,
    revision: str | None = None,
    progress: Callable[[str, int, int], object] | None = None,
    tokenizer: str | PathLike[str] | None = None,
    pooling: str | None = None,
    normalize: bool | None = None,
) -> Any:
    """Load a pretrained model with its tokenizer or preprocessing, as a function to call.

    Args:
        task: `"feature-extraction"`, `"text-generation"` or `"image-classification"`. The result
            is the class of that name in `pw.pipelines`.
        model: A name on the Hugging Face Hub, or the URL or path of a folder with the same files.
            For feature extraction, also an `.onnx` file in such a folder.
        dtype: Of the weights: float32 by default, or float16 or bfloat16.
        revision: A branch, tag or commit on the Hub.
        progress: Called as `progress(file, done, total)` with the bytes of each download.
        tokenizer: Another model to take the tokenizer from. An ONNX file gets its pooling and
            truncation from there too.
        pooling: `"mean"`, `"cls"` or `"max"`, in place of what the model's files say.
        normalize: Whether to give vectors of unit length, in place of what the files say.
    """
    from pyweb_tensor.pipelines.loading import Options, load

    options = Options(dtype, revision, progress, tokenizer, pooling, normalize)
    return await run_async(load(task, model, options))
