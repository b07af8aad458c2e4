"""Seeded draws are PyTorch's, and those from the device's stream have the right distributions."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats
from support.pytorch import agree, assert_alike, ours, real

import pyweb_tensor as pw


def seeded(program, **tolerances):
    """The draw after it agrees too, so both have used up as much of the stream."""

    def run(torch):
        torch.manual_seed(7)
        return program(torch), torch.randn(3)

    agree(run, **tolerances)


FILLS = {
    "uniform_": (-0.3, 0.9),
    "normal_": (0.3, 1.7),
    "log_normal_": (0.1, 0.5),
    "exponential_": (2,),
    "cauchy_": (1, 2),
    "geometric_": (0.2,),
    "bernoulli_": (0.3,),
    "random_": (-3, 90),
}


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("name", FILLS)
def test_fills(name, dtype):
    def program(torch):
        blanks = [torch.empty(n, dtype=getattr(torch, dtype)) for n in (0, 1, 5, 15, 16, 40, 64)]
        return [getattr(x, name)(*FILLS[name]) for x in blanks]

    seeded(program, rtol={"float64": 1e-12, "float32": 1e-5}.get(dtype, 1e-2))


@pytest.mark.parametrize("name", FILLS)
def test_views_are_filled_in_the_order_of_memory(name):
    def program(torch):
        x = torch.zeros(3, 4, 6)
        for view in (x.permute(2, 0, 1), x[:, :, ::2], x[1]):
            getattr(view, name)(*FILLS[name])
        return x

    seeded(program)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int16", "int32", "int64", "float32", "float64"]
)
def test_random_spans_the_dtype(dtype):
    seeded(lambda torch: torch.empty(9, dtype=getattr(torch, dtype)).random_(), rtol=0)


@pytest.mark.parametrize(
    "program",
    [
        lambda t: (t.rand(2, 3), t.rand(()), t.rand(size=[4], requires_grad=True)),
        lambda t: (t.randn(70_001), t.rand(70_001)),
        lambda t: (t.rand(3, dtype=t.cfloat), t.randn(9, dtype=t.cdouble), t.rand(2, dtype=float)),
        lambda t: (t.randint(9, (4,)), t.randint(-3, 9, (4,)), t.randint(high=5, size=(2,))),
        lambda t: [t.randint(2**bits, (5,)) for bits in (27, 28, 32, 62)],
        lambda t: t.empty(4, dtype=t.long).random_(-(2**63), None),
        lambda t: [t.empty(3).random_(5), t.empty(3).random_(2, to=5), t.empty(3).uniform_(to=5)],
        lambda t: [t.randperm(n) for n in (0, 1, 2, 1000)],
        lambda t: (t.randn_like(t.ones(5, 4).T), t.rand_like(t.ones(5, 4).T, dtype=t.double)),
        lambda t: (t.randn_like(t.ones(5, 8)[:, ::2]), t.randn_like(t.ones(4).expand(5, 4))),
        lambda t: (t.randint_like(t.ones(4), 9), t.randint_like(t.ones(4), 2, 9)),
        lambda t: (t.normal(2, 3, (20,)), t.normal(t.ones(20), 2), t.normal(1.0, t.ones(3))),
        lambda t: t.normal(t.ones(3, 1, requires_grad=True), t.arange(1.0, 9)),
        lambda t: (t.rand(30).bernoulli(), t.bernoulli(t.rand(30).double())),
        lambda t: (t.bernoulli(t.ones(30), 0.3), t.zeros(9, 4).long().bernoulli_(t.rand(4))),
        lambda t: (t.rand(4, 9).multinomial(1), t.rand(9).multinomial(1, True)),
        lambda t: (t.rand(4, 9).multinomial(5), t.multinomial(t.rand(4, 9), 30, True)),
        lambda t: t.multinomial(t.tensor([0, 1e-30, 0, 2e-30, 0]), 40, True),
        lambda t: t.randn(4, out=t.empty(4, dtype=t.double)),
        lambda t: t.rand(3, generator=t.Generator()),
        lambda t: t.randn(3, generator=t.Generator().manual_seed(2**40 + 5)),
        lambda t: (t.manual_seed(-1).initial_seed(), t.initial_seed()),
        lambda t: t.randn(50, device="meta").shape,
    ],
)
def test_functions(program):
    seeded(program)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**64 - 1),
    st.lists(st.tuples(st.sampled_from(["rand", "randn", "randperm"]), st.integers(0, 700))),
)
def test_any_sequence_of_draws(seed, calls):
    def program(torch):
        torch.manual_seed(seed)
        return [getattr(torch, name)(n) for name, n in calls]

    agree(program)


def test_uniform_is_exact():
    agree(lambda t: t.rand(999, generator=t.Generator()), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "shape", "args"),
    [
        ("uniform_", (5, 6), (-1, 2)),
        ("normal_", (5, 6), (1, 2)),
        ("trunc_normal_", (5, 6), (0, 0.02)),
        ("trunc_normal_", (5, 6), (0.1, 0.5, -0.3, 0.5)),
        ("trunc_normal_", (5, 6), (0, 1, 1, 3)),
        ("xavier_uniform_", (5, 6, 2), (2,)),
        ("xavier_normal_", (5, 6), ()),
        ("kaiming_uniform_", (5, 6, 3), (5**0.5,)),
        ("kaiming_normal_", (5, 6, 3), (0, "fan_out", "relu")),
        ("orthogonal_", (3, 4, 2), (2,)),
        ("orthogonal_", (7, 3), ()),
        ("sparse_", (6, 3), (0.4,)),
        ("dirac_", (6, 2, 3, 4), (2,)),
        ("eye_", (3, 4), ()),
    ],
)
def test_init(name, shape, args):
    seeded(lambda t: getattr(t.nn.init, name)(t.empty(shape, requires_grad=True), *args))
    assert getattr(ours.nn.init, name)(ours.empty(shape, device="meta"), *args).is_meta


def test_a_far_tail_does_not_hang():
    values = ours.nn.init.trunc_normal_(ours.empty(2000), 0, 1, 3, 1e6).numpy()
    assert stats.kstest(values, stats.truncnorm(3, 1e6).cdf).pvalue > 1e-6


def test_states_pass_between_the_libraries():
    for giver, taker in ((ours, real), (real, ours)):
        for count in (0, 3, 624):
            giver.manual_seed(3)
            giver.randn(count)
            taker.set_rng_state(taker.tensor(giver.get_rng_state().tolist(), dtype=taker.uint8))
            assert taker.initial_seed() == 3
            assert_alike(ours.randn(5), real.randn(5))


def test_a_state_holds_the_stream_of_dropout_too():
    def draws():
        return ours.randn(3).tolist(), ours.nn.functional.dropout(ours.ones(64)).tolist()

    state = ours.get_rng_state()
    with ours.random.fork_rng():
        first = draws()
    assert draws() == first != draws()
    ours.set_rng_state(state)
    assert draws() == first


def test_generators_are_copied_with_their_position():
    generator = ours.Generator().manual_seed(1)
    ours.randn(3, generator=generator)
    copies = [copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
    expected = ours.randn(4, generator=generator.clone_state()).tolist()
    assert [ours.randn(4, generator=g).tolist() for g in (generator, *copies)] == [expected] * 3


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("uniform_", stats.uniform(-0.3, 1.2)),
        ("normal_", stats.norm(0.3, 1.7)),
        ("log_normal_", stats.lognorm(0.5, scale=np.exp(0.1))),
        ("exponential_", stats.expon(scale=0.5)),
        ("cauchy_", stats.cauchy(1, 2)),
        ("geometric_", stats.geom(0.2)),
        ("bernoulli_", stats.bernoulli(0.3)),
        ("random_", stats.randint(-3, 90)),
    ],
)
def test_compiled_fills_are_fresh_and_follow_their_law(name, law):
    fill = ours.compile(lambda x: getattr(x.clone(), name)(*FILLS[name]))
    ours.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        draws = [fill(ours.zeros(2000)).numpy() for _ in range(4)]
    assert len({x.tobytes() for x in draws}) == 4
    points = law.ppf([0.1, 0.3, 0.5, 0.8])
    found = (np.concatenate(draws)[:, None] <= points).mean(0)
    np.testing.assert_allclose(found, law.cdf(points), atol=0.025)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, g: ours.randperm(40, generator=g),
        lambda x, g: ours.multinomial(x, 40, True, generator=g),
        lambda x, g: ours.multinomial(x, 20, generator=g),
        lambda x, g: ours.poisson(x, g),
        lambda x, g: ours.nn.init.trunc_normal_(x.clone(), generator=g),
    ],
)
@pytest.mark.parametrize("has_generator", [False, True])
def test_compiled_draws_are_fresh_and_seeded(draw, has_generator):
    generator = ours.Generator() if has_generator else None
    compiled = ours.compile(lambda x: draw(x, generator))

    def run():
        (generator or ours).manual_seed(1)
        return [tuple(compiled(ours.ones(40)).tolist()) for _ in range(4)]

    first = run()
    assert len(set(first)) == 4
    assert run() == first


@pytest.mark.parametrize("dtype", [ours.float16, ours.bfloat16])
def test_half_uniform_stays_below_its_end(dtype):
    def draw():
        return ours.rand(50_000, dtype=dtype)

    assert 0.99 < draw().max().item() < 1
    assert 0.99 < ours.compile(draw)().max().item() < 1


def test_multinomial_with_many_categories_and_draws():
    found, expected = (
        t.multinomial(t.ones(50_000), 50_000, True, generator=t.Generator()).numpy()
        for t in (ours, real)
    )
    assert abs(found - expected).max() <= 1  # PyTorch rounds the borders to float32.
    assert (found == expected).mean() > 0.99


def test_the_numbers_of_pw_nn_do_not_change():
    pw.random.seed(0)
    weight = pw.nn.init.uniform_(pw.zeros(5))
    pw.random.seed(0)
    assert weight.tolist() == pw.random.random(5).tolist()


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda t: t.rand(2, dtype=t.long), "floating point"),
        (lambda t: t.empty(2).uniform_(2, 1), "from <= to"),
        (lambda t: t.empty(2).normal_(0, -1), "std >= 0"),
        (lambda t: t.normal(t.ones(2), -t.ones(2)), "std"),
        (lambda t: t.empty(2).exponential_(0), "lambd"),
        (lambda t: t.randint(3, 3, (2,)), "from < to"),
        (lambda t: t.randint(300, (2,), dtype=t.uint8), "fit uint8"),
        (lambda t: t.bernoulli(t.tensor([1.5])), "probability"),
        (lambda t: t.multinomial(t.ones(3), 4), "cannot draw 4"),
        (lambda t: t.multinomial(t.zeros(3), 1), "above 0"),
        (lambda t: t.multinomial(t.tensor([1, -1.0]), 3, True), "negative"),
        (lambda t: t.empty(2, requires_grad=True).normal_(), "leaf"),
        (lambda t: t.set_rng_state(t.zeros(9, dtype=t.uint8)), "5056 bytes"),
    ],
)
def test_bad_arguments(program, message):
    with pytest.raises(RuntimeError):
        program(real)
    with pytest.raises(RuntimeError, match=message):
        program(ours).tolist()


@pytest.mark.filterwarnings("ignore:torch.poisson")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_poisson_and_binomial(dtype):
    def program(torch):
        def rows(*values):
            return torch.tensor([values] * 150, dtype=getattr(torch, dtype))

        means = rows(0, 0.01, 5, 9.9, 10, 37.5, 4000)
        trials, p = rows(0, 7, 7, 10, 10, 40, 200, 900), rows(0.5, 0, 1, 0.2, 0.9, 0.25, 0.7, 0.4)
        return torch.poisson(means), torch.poisson(means.T), torch.binomial(trials, p)

    seeded(program, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:torch.poisson")
def test_counts_read_the_device_only_when_they_are_few():
    before = pw.stats().host_fallbacks
    seeded(lambda torch: torch.poisson(torch.tensor([1.0, 20.0])))
    assert pw.stats().host_fallbacks == before
    seeded(lambda torch: torch.poisson(torch.arange(30.0) / 2))
    assert pw.stats().host_fallbacks == before + 1
    assert abs(ours.poisson(ours.linspace(0, 8, 40_000)).mean().item() - 4) < 0.05
    assert pw.stats().host_fallbacks == before + 1


@pytest.mark.parametrize("mean", [-1.0, float("nan")])
def test_a_bad_poisson_mean_raises(mean):
    with pytest.raises(ValueError, match="poisson"):
        ours.poisson(ours.tensor([1.0, mean])).tolist()
