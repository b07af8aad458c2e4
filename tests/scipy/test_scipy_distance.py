"""`spatial.distance` gives what SciPy gives."""

import numpy as np
import pytest
import scipy.spatial.distance as scipys
from hypothesis import given, strategies as st
from scipy_checks import SEEDS, agree, check_transforms, sample

import pyweb_tensor as pw
from pyweb_tensor.scipy.spatial import distance

WEIGHTED = [
    "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine", "correlation",
    "canberra", "braycurtis", "hamming", "jaccard",
]  # fmt: skip


@pytest.mark.slow
@given(
    SEEDS,
    st.sampled_from([*WEIGHTED, "seuclidean", "mahalanobis"]),
    st.sampled_from(["float32", "float64", "int32"]),
)
def test_metrics(rng, metric, dtype):
    width = rng.integers(3, 6) if metric == "mahalanobis" else rng.integers(5, 40)
    a, b = (sample(rng, (n, width), dtype) for n in rng.integers(10, 20, 2))
    options = {"tolerance": 1e-4 if dtype == "float32" else None}
    if metric == "minkowski":
        options["p"] = rng.choice([0.5, 1, 2, 3, np.inf])
    if metric in WEIGHTED and rng.random() < 0.4:
        options["w"] = rng.random(width)
    agree(distance.cdist, scipys.cdist, a, b, metric, **options)
    agree(distance.pdist, scipys.pdist, a, metric, **options)


@pytest.mark.slow
def test_awkward_and_bad_arguments():
    x = sample(np.random.default_rng(0), (4, 3))
    for a, b in [(x[:0], x), (x[:, :0], x[:, :0]), (x, x.T), (x[0], x[0])]:
        agree(distance.cdist, scipys.cdist, a, b, tolerance=1e-6)
    for a in (x[:1], x[:0], x[:2], x[0]):
        agree(distance.pdist, scipys.pdist, a, tolerance=1e-6)
    agree(distance.pdist, scipys.pdist, x > 0, "jaccard")
    agree(distance.pdist, scipys.pdist, x, w=[1, -1, 1])
    agree(distance.pdist, scipys.pdist, x, p=3)
    agree(distance.pdist, scipys.pdist, x, "no such metric")


def test_near_points_far_from_the_origin_keep_their_distance():
    x = 1000 + sample(np.random.default_rng(0), (300, 3)) / 100
    agree(distance.pdist, scipys.pdist, x, tolerance=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_differences_are_never_stored(metric):
    x = pw.tensor(sample(np.random.default_rng(0), (128, 256)))
    for function in (distance.cdist, pw.grad(lambda a, *rest: distance.cdist(a, *rest).sum())):
        plan = pw.explain(function(x, x + 1, metric))
        sizes = [int(line.split()[1]) for line in plan.splitlines() if " bytes, " in line]
        assert 0 < max(sizes) <= 4 * x.nbytes


@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_jit_vmap_and_gradients(metric):
    batch = sample(np.random.default_rng(0), (3, 5, 4))
    check_transforms(lambda d, x: d.pdist(x, metric), distance, scipys, batch)


@pytest.mark.parametrize(
    ("scale", "options"),
    [(1e3, {"metric": "minkowski", "p": 20}), (1e-25, {"metric": "cosine"})],
)
def test_powers_do_not_leave_the_range_of_float32(scale, options):
    x = sample(np.random.default_rng(0), (4, 3)) * np.float32(scale)
    agree(distance.pdist, scipys.pdist, x, tolerance=1e-5, **options)
