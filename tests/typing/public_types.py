"""What a type checker makes of the public names. mypy reads this file, and nothing runs it.

A line with `type: ignore` has to fail, since mypy reports an ignore that is not needed.
"""

from typing import Any, assert_type

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor import Tensor


def mistakes(x: Tensor) -> None:
    pw.matmull(x, x)  # type: ignore[attr-defined]
    x.summ()  # type: ignore[attr-defined]
    _ = x + "s"  # type: ignore[arg-type]
    _ = x @ None  # type: ignore[arg-type]
    pw.sum("s")  # type: ignore[arg-type]
    pw.zeros(2.5)  # type: ignore[arg-type]
    pw.zeros(2, 3)  # type: ignore[arg-type]
    x.cumsum(dim=0)  # type: ignore[call-arg]
    x.sum(keepdim=True)  # type: ignore[call-arg]
    _ = pw.linalg.svd(x).V  # type: ignore[attr-defined]


def arguments(x: Tensor, data: pw.ArrayLike, dtype: pw.DTypeLike, shape: pw.ShapeLike) -> None:
    assert_type(pw.tensor(data, dtype, shape=shape), Tensor)
    assert_type(pw.tensor([[1, 2.0], [x, 4]], "float32"), Tensor)
    assert_type(pw.asarray(np.ones(3), np.float32), Tensor)
    assert_type(pw.zeros((2, np.int64(3)), float), Tensor)
    assert_type(pw.concatenate([x, np.ones(3), (1, 2), range(3)], dtype=pw.int32), Tensor)
    assert_type(1 - x * np.float32(2) + [1, 2] > 0, Tensor)
    assert_type(x.reshape(2, -1).transpose((1, 0)).cumsum(axis=0).std(ddof=1), Tensor)


def results_that_depend_on_flags(x: Tensor) -> None:
    assert_type(pw.linalg.svd(x, full_matrices=False).Vh, Tensor)
    assert_type(pw.linalg.svd(x, compute_uv=False), Tensor)
    assert_type(pw.linalg.qr(x).Q, Tensor)
    assert_type(pw.linalg.qr(x, "r"), Tensor)
    assert_type(pw.unique(x), Tensor)
    assert_type(pw.unique(x, return_counts=True), tuple[Tensor, ...])
    assert_type(pw.intersect1d(x, x, return_indices=True), tuple[Tensor, Tensor, Tensor])
    assert_type(pw.average(x, returned=True), tuple[Tensor, Tensor])
    assert_type(pw.where(x), tuple[Tensor, ...])
    assert_type(pw.atleast_2d(x), Tensor)
    assert_type(pw.linspace(0, 1), Tensor)
    assert_type(pw.indices((2, 3), sparse=True), tuple[Tensor, ...])
    assert_type(pw.polyfit(x, x, 2), Tensor)
    assert_type(pw.random.default_rng(0).choice(5, size=2), Tensor)


async def files_and_models() -> None:
    assert_type(pw.load("x.npy").sum(), Tensor)
    assert_type(dict(pw.load("model.safetensors").items()), dict[str, Tensor])
    weights, metadata = await pw.load_async("model.safetensors", return_metadata=True)
    assert_type(weights["bias"], Tensor)
    assert_type(metadata, dict[str, str])
    assert_type(await pw.pipeline("text-generation", "m"), pw.pipelines.TextGeneration)
    assert_type(await pw.pipeline("feature-extraction", "m"), pw.pipelines.FeatureExtraction)
    assert_type(await pw.pipeline("image-classification", "m"), pw.pipelines.ImageClassification)


def transforms(x: Tensor, weights: dict[str, Tensor]) -> None:
    def cube(x: Tensor) -> Tensor:
        return x**3

    def loss(weights: dict[str, Tensor], scale: float) -> Tensor:
        return weights["w"].sum() * scale

    def labelled(x: Tensor) -> tuple[Tensor, str]:
        return x.sum(), "label"

    assert_type(x - 0.1 * x.grad, Tensor)
    assert_type(pw.grad(pw.grad(cube))(3.0), Tensor)
    assert_type(pw.grad(loss)(weights, 2.0), dict[str, Tensor])
    assert_type(pw.grad(labelled, has_aux=True)(x), tuple[Any, str])
    assert_type(pw.value_and_grad(loss)(weights, 2.0), tuple[Tensor, dict[str, Tensor]])
    assert_type(pw.value_and_grad(labelled, has_aux=True)(x), tuple[tuple[Tensor, str], Tensor])
    assert_type(pw.jit(loss)(weights, scale=2.0), Tensor)
    assert_type(pw.custom_gradient(lambda g, result, x: g)(cube)(x), Tensor)
    pw.jit(loss)(weights)  # type: ignore[call-arg]
    pw.grad(loss)(weights, "s")  # type: ignore[call-overload]


def kernels(x: Tensor) -> None:
    @pw.vectorize
    def halved(v: float) -> float:
        return v / 2

    @pw.vectorize(fastmath=True)
    def ends(v: float) -> tuple[float, float]:
        return v - 1, v + 1

    @pw.kernel(workgroup=64)
    def clear(y: Tensor) -> None:
        y[pw.global_id(0)] = 0

    assert_type(halved(x), Tensor)
    assert_type(ends(x), tuple[Tensor, ...])
    assert_type(pw.modf(x), tuple[Tensor, Tensor])
    assert_type(pw.add.reduce(x), Tensor)
    clear(x, grid=x.shape)
    clear(x)  # type: ignore[call-arg]
    pw.erf("s")  # type: ignore[arg-type]
