"""Random tensors: the bits, the distributions, and that every device gives the same."""

import copy
import math
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import INTEGERS, assert_equal, counting, resident
from support.host import using_cpu

import pyweb_tensor as pw
from pyweb_tensor._src.graph.primitives.random import threefry
from pyweb_tensor.random import default_rng

N = 20_000

# (key, counter, result), from the known-answer tests of the Random123 library.
VECTORS = [
    ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
    ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
    ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
]

CONTINUOUS = [
    ("random", ()),
    ("standard_normal", ()),
    ("standard_exponential", ()),
    ("standard_cauchy", ()),
    ("uniform", (-2, 5)),
    ("normal", (3, 0.5)),
    ("lognormal", (1, 0.5)),
    ("exponential", (4,)),
    ("laplace", (1, 2)),
    ("logistic", (1, 2)),
    ("gumbel", (1, 2)),
    ("rayleigh", (2,)),
    ("weibull", (1.5,)),
    ("pareto", (3,)),
    ("power", (2.5,)),
    ("triangular", (-1, 0, 3)),
    *[("gamma", (shape, 2)) for shape in (0.2, 1, 7.5, 1e7)],
    ("standard_gamma", (3,)),
    ("chisquare", (3,)),
    ("standard_t", (4,)),
    ("f", (5, 9)),
    *[("beta", pair) for pair in ((2, 5), (0.5, 0.5), (3000, 1000))],
]
DISCRETE = [
    *[("poisson", (mean,)) for mean in (0.1, 9.9, 10, 47.3, 1e5, 1.5e9)],
    *[("binomial", pair) for pair in ((1, 0.3), (19, 0.5), (20, 0.5), (100, 0.93), (10**9, 0.25))],
    ("binomial", (10**9, 1 - 3e-9)),
    ("geometric", (0.2,)),
    ("negative_binomial", (3, 0.4)),
]
# These reach every sampler's shader. The other distributions are arithmetic on them.
PRIMITIVE = ["random", "standard_normal", "standard_exponential", "gamma", "poisson", "binomial"]


def assert_alike(a, b):
    """Kolmogorov and Smirnov's test of two samples, at a level of about 1e-4."""
    a, b = np.sort(a), np.sort(b)
    both = np.concatenate([a, b])
    gaps = np.searchsorted(a, both, "right") / len(a) - np.searchsorted(b, both, "right") / len(b)
    assert np.abs(gaps).max() < 2.2 * math.sqrt(1 / len(a) + 1 / len(b))


def assert_frequencies(counts, chances):
    """Pearson's test, at a level below 1e-4."""
    expected = np.sum(counts) * np.asarray(chances)
    freedom = len(expected) - 1
    assert np.sum((counts - expected) ** 2 / expected) < freedom + 5 * math.sqrt(2 * freedom) + 8


def on_cpu(function):
    with using_cpu():
        return function().numpy()


@pytest.mark.parametrize(("key", "counter", "result"), VECTORS)
def test_threefry_gives_the_published_vectors(key, counter, result):
    assert threefry(key, counter) == result


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2**32 - 1), min_size=3, max_size=3))
def test_a_draw_is_threefry_of_its_index_and_counter(words):
    *key, counter = words
    rng = default_rng()
    rng.bit_generator.state = {
        "bit_generator": "Threefry",
        "state": {"key": key, "counter": counter},
    }
    expected = [threefry(key, (at, counter))[1] for at in range(7)]
    assert rng.integers(2**32, size=7, dtype="uint32").tolist() == expected


@pytest.mark.cpu_only
@pytest.mark.parametrize(("name", "params"), CONTINUOUS + DISCRETE)
def test_distributions_match_numpy(name, params):
    actual = getattr(default_rng(1), name)(*params, size=N).numpy()
    assert actual.dtype == ("int32" if (name, params) in DISCRETE else "float32")
    assert_alike(actual, getattr(np.random.default_rng(2), name)(*params, size=4 * N))


@pytest.mark.parametrize(
    ("name", "params"), [case for case in CONTINUOUS + DISCRETE if case[0] in PRIMITIVE]
)
@pytest.mark.not_on_cpu
def test_every_device_gives_the_same_stream(name, params):
    def sample():
        return getattr(default_rng(1), name)(*params, size=N)

    actual = sample().numpy()
    # Rounding may turn the verdict on a candidate, now and then.
    differ = ~np.isclose(actual, on_cpu(sample), rtol=2e-5 * (actual.dtype.kind == "f"), atol=3e-6)
    assert differ.sum() <= (N // 50 if params and params[0] >= 1e9 else 2)


def test_a_single_draw_is_the_first_of_many():
    assert default_rng(1).geometric(0.01).item() == default_rng(1).geometric(0.01, 3)[0].item()


@pytest.mark.not_on_cpu
def test_float64_draws_are_the_same_on_every_device():
    assert_equal(default_rng(1).random(99, float), on_cpu(lambda: default_rng(1).random(99, float)))


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["random", "standard_normal", "standard_exponential"])
def test_float64_draws_use_all_their_bits(name):
    actual = getattr(default_rng(1), name)(4000, dtype=float).numpy()
    assert actual.dtype == "float64" and (actual != actual.astype("float32")).all()
    assert_alike(actual, getattr(np.random.default_rng(2), name)(N))


def test_normals_are_uncorrelated_and_have_their_tails():
    rng = default_rng(3)
    draws = [rng.standard_normal(2**17), rng.standard_normal(2**17)]
    draws += [other.standard_normal(2**17) for other in (default_rng(4), *rng.spawn(2))]
    rows = np.array([x.numpy() for x in draws])
    assert np.abs(np.corrcoef([*rows, np.roll(rows[0], 1)]) - np.eye(6)).max() < 0.012
    edges = np.array([-np.inf, -3.7, -3, -2, -1, 0, 1, 2, 3, 3.7, np.inf])
    chances = np.diff([math.erf(edge / math.sqrt(2)) / 2 for edge in edges])
    assert_frequencies(np.histogram(rows, edges)[0], chances)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_integers_span_every_dtype(dtype):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def sample():
        return default_rng(5).integers(low, high, 2000, dtype, endpoint=True)

    assert_equal(sample(), on_cpu(sample))
    expected = np.random.default_rng(0).integers(low, high, N, dtype, endpoint=True)
    assert_alike(sample().numpy(), expected)
    top = default_rng(5).integers(high - 1, high + 1, 2000, dtype)
    assert set(top.tolist()) == {high - 1, high}


@pytest.mark.parametrize("bits", [30, 62])
def test_integers_have_no_bias_in_a_large_range(bits):
    def sample():
        return default_rng(6).integers(3 << bits, size=6000, dtype=f"uint{bits + 2}")

    values = sample().numpy()
    assert_equal(sample(), on_cpu(sample))
    for parts in (values % 3, values >> bits):
        assert_frequencies(np.bincount(parts.astype("int32")), [1 / 3] * 3)


@pytest.mark.cpu_only
def test_integer_bounds():
    rng = default_rng(7)
    assert (rng.integers(2**31).dtype, rng.integers(2**32).dtype) == (pw.int32, pw.int64)
    for kind in (list, np.array, pw.tensor):
        values = rng.integers(kind([-3, 10]), kind([0, 12]), (200, 2)).numpy()
        assert [set(column) for column in values.T] == [{-3, -2, -1}, {10, 11}]


@pytest.mark.cpu_only
def test_parameters_broadcast_and_may_be_tensors():
    rng = default_rng(8)
    x = rng.normal(resident(np.float32([[0], [100]])), [1, 0, 2], (500, 2, 3)).numpy()
    np.testing.assert_allclose(x.mean(0), [[0] * 3, [100] * 3], atol=0.4)
    np.testing.assert_allclose(x.std(0), [[1, 0, 2]] * 2, rtol=0.15)
    counts = rng.poisson(resident(np.float32([0, 3, 300])), (500, 3)).numpy()
    np.testing.assert_allclose(counts.mean(0), [0, 3, 300], rtol=0.1)
    assert rng.binomial([0, 7, 7], [0.5, 0, 1]).tolist() == [0, 0, 7]
    assert rng.uniform(np.zeros(3), 1).dtype == pw.float64
    assert (rng.random().shape, rng.normal(size=(0, 3)).numpy().shape) == ((), (0, 3))


@pytest.mark.cpu_only
def test_extreme_parameters_stay_in_range():
    rng = default_rng(9)
    assert rng.uniform(2**24 - 2, 2**24, N).numpy().max() < 2**24
    assert not rng.gamma(0, 2, N).numpy().any()
    shares = rng.beta(0.001, 0.003, N).numpy()
    assert shares.min() >= 0 and shares.max() <= 1 and abs(shares.mean() - 0.25) < 0.015
    assert rng.geometric(1.0, N).tolist() == [1] * N


def test_out():
    out = pw.zeros((2, 3))
    default_rng(1).random(out=out[1])
    assert out.tolist() == [[0, 0, 0], default_rng(1).random(3).tolist()]


@pytest.mark.cpu_only
def test_vector_distributions():
    rng, reference = default_rng(10), np.random.default_rng(0)
    for name, params in [("dirichlet", ([0.3, 2, 5],)), ("multinomial", (50, [0.2, 0.5, 0.3]))]:
        actual = getattr(rng, name)(*params, 4000).numpy()
        expected = getattr(reference, name)(*params, N)
        np.testing.assert_allclose(actual.sum(1), expected[0].sum(), rtol=1e-6)
        for ours, theirs in zip(actual.T, expected.T, strict=True):
            assert_alike(ours, theirs)


@pytest.mark.parametrize("kind", [list, pw.tensor])
@pytest.mark.cpu_only
def test_multivariate_normal(kind):
    rng, cov = default_rng(11), [[2.0, -1.0, 0.0], [-1.0, 1.0, 0.0], [0.0, 0.0, 0.0]]
    x = rng.multivariate_normal([1, 2, 3], kind(cov), N).numpy()
    np.testing.assert_allclose(x.mean(0), [1, 2, 3], atol=0.04)
    np.testing.assert_allclose(np.cov(x.T), cov, atol=0.08)
    with pytest.raises(ValueError, match="semidefinite"):
        rng.multivariate_normal([0, 0, 0], kind(np.diag([1, 1, -1]).tolist()), N, "raise").numpy()


@pytest.mark.cpu_only
def test_every_order_is_as_likely():
    rows = default_rng(12).permuted(pw.arange(4) + pw.zeros((6000, 4), int), axis=1)
    counts = Counter(map(tuple, rows.tolist()))
    assert len(counts) == 24
    assert_frequencies(np.array(list(counts.values())), [1 / 24] * 24)


def test_permutation_and_shuffle_agree():
    order = default_rng(13).permutation(50).numpy()
    assert sorted(order) == list(range(50)) != list(order)
    assert_equal(default_rng(13).permutation(50), on_cpu(lambda: default_rng(13).permutation(50)))
    table = np.arange(100, dtype="float32").reshape(2, 50)
    assert_equal(default_rng(13).permutation(table, axis=1), table[:, order])
    tensor, array, words = pw.tensor(table), table[0].copy(), list(map(str, range(50)))
    for x in (tensor[1], array, words):
        default_rng(13).shuffle(x)
    assert tensor.tolist() == [list(range(50)), list(order + 50)]
    assert (list(array), words) == (list(order), list(map(str, order)))
    assert default_rng(13).permuted(table[0].reshape(5, 10)).numpy().ravel().tolist() == list(order)


@pytest.mark.parametrize("kind", [list, pw.tensor])
def test_choice_follows_its_chances(kind):
    def sample():
        return default_rng(14).choice(5, N, p=kind([0.0, 0.7, 0.0, 0.01, 0.29]))

    counts = np.bincount(sample().numpy())
    assert counts[0] == counts[2] == 0
    assert_frequencies(counts[[1, 3, 4]], [0.7, 0.01, 0.29])
    assert_equal(sample(), on_cpu(sample))


@pytest.mark.cpu_only
def test_choice_without_replacement():
    rng = default_rng(15)
    for n, count in [(50, 50), (300_000, 2000), (2**40, 50)]:
        picks = rng.choice(n, count, replace=False).numpy()
        assert len(set(picks)) == count
        assert_alike(picks / n, np.linspace(0, 1, N))
    pairs = [tuple(rng.choice(3, 2, False, [0.75, 0, 0.25]).tolist()) for _ in range(100)]
    assert set(pairs) == {(0, 2), (2, 0)}
    assert_frequencies(np.array([pairs.count((0, 2)), pairs.count((2, 0))]), [0.75, 0.25])


@pytest.mark.cpu_only
def test_choice_of_items():
    picks = default_rng(16).choice(3, (2, 2)).numpy()
    table = np.arange(6, dtype="float32").reshape(2, 3)
    assert_equal(default_rng(16).choice(table, (2, 2), axis=1), table[:, picks])
    assert default_rng(16).choice(["a", "b", "c"]) == "abc"[picks[0, 0]]
    assert default_rng(16).choice([], 0).shape == (0,)


def test_state_can_be_saved_and_copied():
    rng = default_rng([1, 2**70])
    rng.random(3)
    twins = [copy.deepcopy(rng), pickle.loads(pickle.dumps(rng)), default_rng()]
    twins[2].bit_generator.state = rng.bit_generator.state
    assert [twin.bytes(9) for twin in twins] == [rng.bytes(9)] * 3
    seeds = [None, None, 0, 1, 2**32, [0, 1], [1, 0], [0, 0], np.random.SeedSequence(1)]
    assert len({default_rng(seed).bytes(9) for seed in seeds}) == len(seeds)


def test_the_legacy_functions_share_a_stream():
    rng = default_rng(17)
    pw.random.seed(17)
    state = pw.random.get_state()
    first = rng.random((2, 3)).numpy()
    assert_equal(pw.random.rand(2, 3), first)
    assert_equal(pw.random.randn(4), rng.standard_normal(4).numpy())
    assert_equal(pw.random.randint(2, 9, 4), rng.integers(2, 9, 4).numpy())
    pw.random.set_state(state)
    assert_equal(pw.random.random_sample((2, 3)), first)
    assert_equal(pw.random.RandomState(17).rand(2, 3), first)


def test_draws_fuse_and_a_new_seed_compiles_nothing():
    def run(seed):
        return (default_rng(seed).normal(seed, 2, 1000) * 3).numpy()

    run(0)
    with counting() as change:
        run(2**40)
    assert (change.compiles, change.dispatches, change.host_fallbacks) == (0, 1, 0)


def test_dropout_is_one_kernel():
    x = resident(np.ones((100, 200), "float32"))
    with counting() as change:
        kept = pw.where(pw.random.RandomState(0).rand(100, 200) >= 0.25, x, 0).numpy()
    assert change.dispatches <= 1
    assert_frequencies(np.bincount(kept.astype("int32").ravel()), [0.25, 0.75])


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda rng: default_rng(-1)),
        (TypeError, lambda rng: default_rng(1.5)),
        (TypeError, lambda rng: rng.random(3, "int32")),
        (ValueError, lambda rng: rng.random(-1)),
        (ValueError, lambda rng: rng.normal(0, -1)),
        (ValueError, lambda rng: rng.normal([0, 0], 1, 1)),
        (ValueError, lambda rng: rng.normal(0, pw.tensor([1.0, -1.0])).numpy()),
        (ValueError, lambda rng: rng.uniform(0, np.inf)),
        (ValueError, lambda rng: rng.integers(0)),
        (ValueError, lambda rng: rng.integers([1, 0])),
        (ValueError, lambda rng: rng.integers(pw.tensor([1, 0])).numpy()),
        (ValueError, lambda rng: rng.integers(257, dtype="uint8")),
        (ValueError, lambda rng: rng.poisson(3e9)),
        (ValueError, lambda rng: rng.binomial(3, np.nan)),
        (ValueError, lambda rng: on_cpu(lambda: rng.binomial(pw.tensor([-1]), 0.5))),
        (ValueError, lambda rng: rng.geometric(1e-30).numpy()),
        (ValueError, lambda rng: rng.multinomial(3, [0.7, 0.7, 0])),
        (ValueError, lambda rng: rng.choice(3, 4, replace=False)),
        (ValueError, lambda rng: rng.choice(2, p=[0.5, 0.6])),
        (ValueError, lambda rng: rng.choice(2, 2, False, [1, 0])),
        (TypeError, lambda rng: rng.shuffle((1, 2))),
    ],
)
def test_errors(error, call):
    with pytest.raises(error):
        call(default_rng(0))
