"""The inputs that every library reads, and the check of what each one computes."""

import math
from collections.abc import Iterable
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.decoding import Decoding
from benchmarks.decoding_files import write_gguf
from benchmarks.inference import Inference
from benchmarks.training import Training, reference_losses
from benchmarks.work import FLOAT_BYTES, Floats, Work

SEED = 0
SAMPLES = 128
RANDOM_SAMPLES = 2048
# Over the root of the sample count, the gap between distributions that chance gives once in 10^5.
KOLMOGOROV_LIMIT = 2.5
ODD_MULTIPLIER = 0x5851F42D4C957F2D


def input_file(path: Path, work: Work) -> Path:
    """The shared stream at `path`, or the file beside it of a row that adjusts its inputs."""
    return path.with_name(f"{work.op}-{math.prod(work.output)}.f32") if work.adjust else path


def write_inputs(path: Path, works: Iterable[Work]) -> None:
    """Write one stream of floats in [-0.5, 0.5). Each row cuts its inputs from the start of it."""
    works = list(works)
    count = max((sum(map(math.prod, work.inputs)) for work in works), default=0)
    values = np.random.default_rng(SEED).random(count, dtype=np.float32)
    values -= 0.5
    values.tofile(path)
    for work in works:
        if work.adjust:
            arrays = _cut(path, work)
            work.adjust(*arrays)
            np.concatenate([array.ravel() for array in arrays]).tofile(input_file(path, work))


def _cut(path: Path, work: Work) -> list[Floats]:
    arrays, offset = [], 0
    for shape in work.inputs:
        count = math.prod(shape)
        arrays.append(np.fromfile(path, np.float32, count, offset=offset).reshape(shape))
        offset += FLOAT_BYTES * count
    return arrays


def read_inputs(path: Path, work: Work) -> list[NDArray[Any]]:
    return [_converted(array, work.dtype) for array in _cut(input_file(path, work), work)]


def _converted(array: Floats, dtype: str) -> NDArray[Any]:
    """Values that use all the bits of `dtype`."""
    if dtype in ("float32", "float16"):
        return array.astype(dtype, copy=False)
    if dtype == "token":
        return array.astype(np.int32)
    if dtype == "complex64":
        return array.view(np.complex64)[..., 0]
    if dtype == "float64":
        return array.astype(np.float64) / 3
    return ((array * 2**24).astype(np.int64) * ODD_MULTIPLIER).astype(dtype)


def sample_positions(work: Work) -> list[int]:
    """Flat positions to check: random ones, and both ends, where tiled kernels go wrong."""
    size = math.prod(work.output)
    if size <= SAMPLES:
        return list(range(size))
    count = RANDOM_SAMPLES if work.is_random else SAMPLES
    chosen = np.random.default_rng(SEED).integers(size, size=count)
    return sorted({0, size - 1, *map(int, chosen)})


def samples_of(output: Any, work: Work) -> list[Any]:
    """The checked elements of an array or a tensor. Only they are read from its device."""
    shape = (*output.shape, 2) if work.is_complex else tuple(output.shape)
    if shape != work.output:
        raise RuntimeError(f"the result has shape {shape}, expected {work.output}")
    positions = sample_positions(work)
    if not work.is_complex:
        return list(output.reshape(-1)[positions].tolist())
    values = output.reshape(-1)[[position // 2 for position in positions]].tolist()
    return [z.imag if at % 2 else z.real for z, at in zip(values, positions, strict=True)]


def reference_samples(path: Path, work: Work) -> list[Any]:
    if work.reference:
        return work.reference()
    if isinstance(work, Decoding):  # Its check needs the tokens first.
        write_gguf(work, path.parent)
        return []
    if work.is_random:
        return []
    inputs = read_inputs(path, work)
    if isinstance(work, Training):
        return reference_losses(work, inputs)
    if isinstance(work, Inference):
        from benchmarks.exports import write_model

        return samples_of(write_model(work, work.folder(path), *inputs), work)
    if work.expected is None:
        wide = (x if x.dtype.kind in "iu" else x.astype(np.result_type(x, float)) for x in inputs)
        return samples_of(work.run(np, *wide), work)
    return [
        work.expected(np.unravel_index(position, work.output), *inputs)
        for position in sample_positions(work)
    ]


def mismatch(samples: list[Any], reference: list[Any], work: Work) -> str | None:
    """Say how `samples` differ from the reference, or return None if they are close enough.

    Errors are relative to the reference's root mean square, as single outputs may cancel to
    nothing. JSON carries a NaN or an infinity from JavaScript as None.
    """
    if work.agree:
        return None if work.agree(samples, reference) else "the samples differ from the reference"
    got, wanted = np.array(samples, dtype=np.float64), np.array(reference, dtype=np.float64)
    if work.is_random:
        return _not_normal(got)
    if len(samples) != len(reference):
        return f"{len(samples)} samples, expected {len(reference)}"
    close = np.abs(got - wanted) <= work.tolerance * np.sqrt(np.mean(wanted**2))
    if not work.tolerance:  # As Python numbers, which keep every bit of an int64.
        close = np.array([a == b for a, b in zip(samples, reference, strict=True)])
    if close.all():
        return None
    first = int(np.argmin(close))
    return (
        f"{np.count_nonzero(~close)} of {close.size} samples are off, "
        f"such as {got[first]:.6g} for {wanted[first]:.6g}"
    )


def _not_normal(samples: NDArray[np.float64]) -> str | None:
    """The Kolmogorov-Smirnov test."""
    shares = np.sort([NormalDist().cdf(sample) for sample in samples])
    gap = np.abs(shares - (np.arange(shares.size) + 0.5) / shares.size).max()
    if np.isfinite(samples).all() and gap <= KOLMOGOROV_LIMIT / math.sqrt(shares.size):
        return None
    return f"not standard normal: mean {samples.mean():.3g}, deviation {samples.std():.3g}"
