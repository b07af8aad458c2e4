"""`torch.distributions`, against PyTorch's and SciPy's."""

import copy
import importlib
from itertools import product

import numpy as np
import pytest
from scipy import special, stats
from support.pytorch import agree, assert_alike, ours, real

from pyweb_tensor.torch.distributions._gamma import quantile_slope

# `a` and `b` are positive, `p` is from 0 to 1, and `x` is real. `m` is a covariance matrix.
SEEDED = """
Binomial(9, p); Binomial(4, logits=x); Poisson(a)
Bernoulli(p); Bernoulli(logits=x); Categorical(a); Categorical(logits=x); Cauchy(x, b)
ContinuousBernoulli(p); ContinuousBernoulli(logits=x); Exponential(a); Geometric(p)
GeneralizedPareto(x.float(), b.float(), p.float() - 0.45)
Gumbel(x, b); HalfCauchy(a); HalfNormal(a); Kumaraswamy(a, b)
Laplace(x, b); LogNormal(x, p); LogisticNormal(x, p); Multinomial(7, a); Multinomial(3, logits=x)
Normal(x, b); Normal(0, 1); OneHotCategorical(a); OneHotCategoricalStraightThrough(logits=x)
Pareto(a, b + 2); RelaxedBernoulli(b[0], p); RelaxedOneHotCategorical(b[0], logits=x)
Uniform(-a, b); Weibull(a, b + 1); Independent(Normal(x, b), 1); Independent(Bernoulli(p), 2)
MultivariateNormal(x, m); MultivariateNormal(x, precision_matrix=m)
MultivariateNormal(b, scale_tril=a.diag_embed() + m.tril()); LowRankMultivariateNormal(x, a.T, b)
MixtureSameFamily(Categorical(a), Normal(x, b))
MixtureSameFamily(Categorical(b[:2]), Independent(Normal(x, b), 1))
TransformedDistribution(Normal(0, 1), [AffineTransform(x, -p), TanhTransform()])
TransformedDistribution(Normal(x, p), AffineTransform(b, a, event_dim=1))
"""
FROM_THE_DEVICE = """
Beta(a, b); Chi2(a); Dirichlet(a)
FisherSnedecor(a + 2, b + 9)
Gamma(a, b); InverseGamma(a + 5, b); LKJCholesky(3, b); NegativeBinomial(a, p)
StudentT(a + 5, x, b); VonMises(x, b); Wishart(b + 4, m)
"""


def split(text):
    return text.strip().replace("\n", "; ").split("; ")


def build(torch, text, dtype="float64"):
    values = {
        "a": [[0.7, 1.5, 3.0], [2.2, 0.9, 4.0]],
        "b": [1.3, 0.6, 2.5],
        "p": [[0.2, 0.55, 0.8], [0.4, 0.1, 0.7]],
        "x": [[-1.0, 0.3, 2.0], [0.5, -0.2, 1.2]],
        "m": [[2.0, 0.3, -0.4], [0.3, 1.0, 0.2], [-0.4, 0.2, 1.5]],
    }
    leaves = {
        name: torch.tensor(value, dtype=getattr(torch, dtype), requires_grad=True)
        for name, value in values.items()
    }
    names = leaves | {"m": (leaves["m"] + leaves["m"].T) / 2, "torch": torch}
    return eval(text, vars(torch.distributions) | names), list(leaves.values())


def with_gradients(torch, result, leaves):
    """A gradient of zero and none at all are alike."""
    found = [None] * len(leaves)
    if result.requires_grad and result.isfinite().all():
        found = torch.autograd.grad(
            result.sin().sum(), leaves, retain_graph=True, allow_unused=True
        )
    gradients = [x.detach() * 0 if g is None else g for g, x in zip(found, leaves, strict=True)]
    return result.detach(), gradients


def answers(torch, text, value):
    d, leaves = build(torch, text)
    value = torch.tensor(value.tolist(), dtype=getattr(torch, str(value.dtype)[6:]))
    chance = torch.full(value.shape, 0.3, dtype=value.dtype if value.is_floating_point() else None)
    questions = {
        "mean": lambda: d.mean,
        "mode": lambda: d.mode.detach(),
        "variance": lambda: d.variance,
        "stddev": lambda: d.stddev,
        "entropy": d.entropy,
        "log_prob": lambda: d.log_prob(value),
        "cdf": lambda: d.cdf(value).detach() if "Gamma" in text or "Chi2" in text else d.cdf(value),
        "icdf": lambda: d.icdf(chance),
        "values": d.enumerate_support,
        "expanded": lambda: d.expand((4, *d.batch_shape)).log_prob(value[0]),
    }
    if "Poisson" in text:  # PyTorch raises another error than it means to.
        del questions["entropy"]
    if "Kumaraswamy" in text:  # PyTorch's is not the peak of the density.
        del questions["mode"]
    found = {"shapes": (d.batch_shape, d.event_shape, d.has_rsample, d.has_enumerate_support)}
    for name, ask in questions.items():
        try:
            found[name] = with_gradients(torch, ask(), leaves)
        except NotImplementedError:
            found[name] = None
    return found


@pytest.mark.parametrize("text", split(SEEDED) + split(FROM_THE_DEVICE))
@pytest.mark.cpu_only
def test_values_and_gradients(text):
    real.manual_seed(0)
    value = build(real, text)[0].sample((2,))
    found, expected = answers(ours, text, value), answers(real, text, value)
    for name in expected:
        assert_alike(found[name], expected[name], 1e-4, 1e-5)


@pytest.mark.parametrize("text", ["Normal(x, b)", "Gamma(a, b)", "Beta(a, b)", "StudentT(a, x, b)"])
def test_float32_on_any_device(text):
    def answer(torch):
        d, leaves = build(torch, text, "float32")
        return with_gradients(torch, d.log_prob(torch.tensor(0.3)) + d.entropy(), leaves)

    assert_alike(answer(ours), answer(real), 1e-3, 1e-4)


@pytest.mark.filterwarnings("ignore:torch.(poisson|binomial)")
@pytest.mark.parametrize("text", split(SEEDED))
@pytest.mark.cpu_only
def test_seeded_samples(text):
    def program(torch):
        torch.manual_seed(0)
        d, leaves = build(torch, text, "float32")
        found = [d.sample(), d.sample((4, 2)), d.expand((2, *d.batch_shape)).sample()]
        return found, d.has_rsample and with_gradients(torch, d.rsample((3,)), leaves)

    agree(program, 1e-3, 1e-4)


@pytest.mark.parametrize("text", split(FROM_THE_DEVICE))
@pytest.mark.cpu_only
def test_other_samples_have_the_same_law_and_mean_gradients(text):
    options = {"max_try_correction": 0} if "Wishart" in text else {}

    def program(torch):
        torch.manual_seed(0)
        d, leaves = build(torch, text, "float32")
        x = d.rsample((3000,), **options) if d.has_rsample else d.sample((3000,))
        assert d.support.check(x).all()
        return x.detach().numpy(), with_gradients(torch, x.tanh().mean(0), leaves)[1]

    (found, gradients), (expected, expected_gradients) = program(ours), program(real)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if "LKJ" in text:  # Each correlation is a stretched beta value.
        shape = np.array([1.3, 0.6, 2.5]) + 0.5
        correlations = (found @ found.swapaxes(-1, -2))[..., [1, 2, 2], [0, 0, 1]]
        found = stats.beta.cdf((correlations + 1) / 2, shape[:, None], shape[:, None])
        expected = np.random.default_rng(0).random(found.shape)
    assert stats.ks_2samp(found, expected, method="asymp").pvalue.min() > 1e-5
    assert_alike(gradients, expected_gradients, 0.15, 0.05)


@pytest.mark.parametrize("shape", [0.05, 0.5, 1, 7, 300, 1e5])
@pytest.mark.cpu_only
def test_the_gradient_of_a_gamma_sample(shape):
    chances, step = np.array([0.05, 0.3, 0.5, 0.9, 0.99999]), shape * 1e-6
    x, below, above = (special.gammaincinv(shape + h, chances) for h in (0, -step, step))
    found = quantile_slope(ours.full((5,), float(shape)), ours.tensor(x).float())
    np.testing.assert_allclose(found.numpy(), (above - below) / (2 * step), 2e-3)


@pytest.mark.cpu_only
def test_extreme_concentrations():
    ours.manual_seed(0)
    shares = ours.distributions.Beta(1e-3, 1e-3).sample((1000,))
    assert ((shares - 0.5).abs() > 0.49).float().mean() > 0.97
    angles = ours.distributions.VonMises(0, ours.tensor([1e-7, 1e7])).sample((2000,))
    np.testing.assert_allclose(angles.std(0).numpy(), [np.pi / 3**0.5, 1e-7**0.5], 0.06)
    d = ours.distributions.Kumaraswamy(2.0, 3.0)
    assert (d.log_prob(d.mode + ours.tensor([-0.01, 0.01])) < d.log_prob(d.mode)).all()


SCALARS = split("""
Normal(x, b); Laplace(x, a); Gumbel(p, b); Exponential(a); Gamma(a, b); Pareto(p / 9, a + 2)
Beta(b, a)
ContinuousBernoulli(p); Uniform(p / 3, p); Cauchy(x, b); HalfNormal(b); LogNormal(x, b); Poisson(a)
Bernoulli(p); Binomial(5, p); Geometric(p); Categorical(a); OneHotCategorical(a); Dirichlet(a)
MultivariateNormal(x, m * b[0]); LowRankMultivariateNormal(x, a.T, b); Independent(Normal(x, a), 1)
""")


@pytest.mark.filterwarnings("ignore")  # PyTorch's, on rules that are equally specific.
@pytest.mark.parametrize("first", SCALARS)
@pytest.mark.cpu_only
def test_divergences(first):
    def program(torch, second):
        other = f"(lambda a, b, p, x: {second})(a.flip(0), b * 2, p / 2 + 0.3, -x)"
        (p, q), leaves = build(torch, f"{first}, {other}")
        return with_gradients(torch, torch.distributions.kl_divergence(p, q), leaves)

    compared = 0
    for second in SCALARS:
        try:
            expected = program(real, second)
        except NotImplementedError:
            continue
        assert_alike(program(ours, second), expected, 1e-5, 1e-6)
        compared += 1
    assert compared


TRANSFORMS = split("""
ExpTransform(); SigmoidTransform(); SoftplusTransform(); TanhTransform(1); AffineTransform(b, -2.0)
ComposeTransform([ExpTransform(), PowerTransform(b), IndependentTransform(ExpTransform().inv, 1)])
StickBreakingTransform(); CorrCholeskyTransform(); ReshapeTransform((2, 3), (6,))
CatTransform([ExpTransform(), TanhTransform()], -1, [1, 2])
StackTransform([ExpTransform(), TanhTransform()]); CumulativeDistributionTransform(Normal(p, b))
biject_to(constraints.interval(-a, b)); biject_to(constraints.less_than(b))
biject_to(constraints.independent(constraints.positive, 1)); transform_to(constraints.simplex)
transform_to(constraints.lower_cholesky); transform_to(constraints.positive_definite)
""")


@pytest.mark.parametrize("text", TRANSFORMS)
@pytest.mark.cpu_only
def test_transforms(text):
    def program(torch):
        (t, x), leaves = build(
            torch, f"{text}, {'m' if 'lower' in text or 'definite' in text else 'x'}"
        )
        y = t(x)
        found = [y, t.inv(y + 0), t.codomain.check(y)]
        if t.bijective:
            found += [t.log_abs_det_jacobian(x, y), t.inv.log_abs_det_jacobian(y, x)]
        shapes = t.forward_shape(x.shape), t.inverse_shape(y.shape)
        dims = t.domain.event_dim, t.codomain.event_dim
        return [with_gradients(torch, each, leaves) for each in found], shapes, dims

    agree(program, 1e-5, 1e-6)


def test_constraints():
    def program(torch):
        kinds = [getattr(torch.distributions.constraints, name) for name in names]
        matrices = [[[1, 0], [0.6, 0.8]], [[1, 0], [0, 1]], [[2, -3], [-3, 0.5]]]
        values = [torch.tensor(matrix, dtype=torch.float32) for matrix in matrices]
        return [
            (c.check(x), c.is_discrete, c.event_dim, repr(c)) for c, x in product(kinds, values)
        ]

    module = real.distributions.constraints
    names = [n for n in module.__all__ if isinstance(getattr(module, n), module.Constraint)]
    names.remove("dependent")
    agree(program)


@pytest.mark.parametrize(
    "text",
    split("""
Normal(x, -b); Normal(x * torch.nan, b); Bernoulli(a); Bernoulli(p, x); Categorical(x)
Uniform(a, b)
Geometric(p * 0); MultivariateNormal(x, -m); LogNormal(0, -1); Beta(a, b).log_prob(x)
Normal([0], 1)
Categorical(a).log_prob(torch.tensor(3)); Normal(x, b).log_prob(a.T); Normal(x, b).log_prob(1.0)
Dirichlet(a).log_prob(p); Independent(Normal(x, b), 3)
MixtureSameFamily(Categorical(a.T), Normal(x, b))
"""),
)
def test_validation(text):
    for torch in (ours, real):
        with pytest.raises(ValueError):
            build(torch, text)


def test_printing_copying_and_module_paths():
    texts = ["Normal(0, 1)", "Categorical(a)", "Independent(Normal(x, b), 1)", "Uniform(-a, b)"]
    agree(lambda torch: [repr(build(torch, text)[0]) for text in texts])
    assert copy.deepcopy(ours.distributions.Gumbel(1, 2)).mode == 1
    assert ours.distributions.Normal(0, -1, validate_args=False).scale == -1
    for name in real.distributions.__all__:
        found, expected = getattr(ours.distributions, name), getattr(real.distributions, name)
        if isinstance(expected, type):
            home = importlib.import_module(f"pyweb_tensor.{expected.__module__}")
            assert getattr(home, name) is found


def test_subclasses_of_a_program_s_own():
    def program(torch):
        d = torch.distributions

        class Waiting(d.ExponentialFamily):
            arg_constraints, _mean_carrier_measure = {"rate": d.constraints.positive}, 0

            _natural_params = property(lambda self: (-self.rate,))

            def __init__(self, rate):
                self.rate = rate
                super().__init__(rate.shape)

            def _log_normalizer(self, x):
                return -(-x).log()

        class Squashed(d.TransformedDistribution):
            def __init__(self, loc):
                super().__init__(d.Normal(loc, 9), [d.TanhTransform(cache_size=1)])

        torch.manual_seed(0)
        p, q, squashed = Waiting(torch.ones(2)), Waiting(torch.rand(2)), Squashed(torch.ones(9))
        d.register_kl(Squashed, Waiting)(lambda p, q: 5)
        divergences = d.kl_divergence(p, q).detach(), d.kl_divergence(squashed, q)
        return q.entropy().detach(), divergences, squashed.log_prob(squashed.rsample())

    agree(program)


@pytest.mark.filterwarnings("error")
def test_a_compiled_step_draws_anew():
    @ours.compile
    def step(logits):
        policy = ours.distributions.Categorical(logits=logits)
        noise = ours.distributions.Gamma(logits.exp(), 1.0).rsample()
        return policy.log_prob(policy.sample((20,))), noise

    results = [step(ours.arange(4.0, requires_grad=True) / 4) for _ in range(4)]
    assert all(len({str(pair[at].tolist()) for pair in results}) == 4 for at in range(2))
