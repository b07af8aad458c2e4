"""Every op's gradient against finite differences, in float64 on "cpu", to the second order.

Each is also taken in forward mode and under `vmap`.
The ops are found by walking the package, so a new one fails here until it is checked or excused.
"""

import pkgutil
from contextlib import suppress
from functools import partial
from importlib import import_module
from inspect import signature
from itertools import product

import numpy as np
import pytest

import pyweb_tensor as pw
from pyweb_tensor import linalg
from pyweb_tensor._src.autograd.tape import TapeNode
from pyweb_tensor._src.graph.functions.composites import Formula
from pyweb_tensor._src.graph.functions.distances import power_sums
from pyweb_tensor._src.graph.node import binary, unary
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.complex_functions import DEFINITIONS
from pyweb_tensor._src.graph.primitives.elementwise import GUARD, WHERE, Elementwise
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import wrap
from pyweb_tensor.linalg import _triangular
from pyweb_tensor.nn import functional as F

STEP = 1e-6

EXCUSED = {
    "vmap takes its gradients from one sample's tape": "batched",
    "has no source": "buffer empty const iota load index param",
    "gives integers or bools": (
        "argmax argsort searchsorted compact accumulate_atomic isclose positions index_faults "
        "winners smallest"
    ),
    "draws by rejection, and raises GradientError": "random_gamma",
    "is only in definitions that have a rule": "real_fft accumulate_sorted accumulate_unsorted",
    "is a user's kernel, and raises GradientError": "result wgsl",
    "is tested against PyTorch with the layers": "attention masked_softmax dropped_weights",
    "is tested in test_packed_weights.py": "packed_product packed_product_back packed_rows",
    "is only for a language model's inference": "project attend_cached",
    "has the gradient of its body; see test_loop_gradients.py": "cond while_loop subplan",
    "is under a custom gradient": (
        "eliminate cholesky householder diagonalize recurrence attention_gradient lu substitute"
    ),
    "has no float64 result; see the test against PyTorch": "to_float16 to_bfloat16 to_float32",
}


@pytest.fixture(scope="module", autouse=True)
def on_cpu(device):
    pw.set_default_device("cpu")
    yield
    pw.set_default_device(device)


def all_ops():
    """Those of the array library. The layers' own are tested against PyTorch with the layers."""
    for package in ("_src.graph", "_src.tensor", "_src.api", "linalg", "fft", "random"):
        path = import_module(f"pyweb_tensor.{package}").__path__
        for module in pkgutil.walk_packages(path, f"pyweb_tensor.{package}."):
            for value in vars(import_module(module.name)).values():
                items = value.values() if isinstance(value, dict) else [value]
                yield from (item for item in items if isinstance(item, Op))


OPS = list(dict.fromkeys(all_ops()))
NUMBERS = (pw.float64, pw.complex128)


def is_differentiable(op):
    return any(d.kind in "fc" and result.kind in "fc" for d, result in op.results.items())


def result_of(op, dtype):
    """An op for float32 alone is checked in float64 too, which its reference takes."""
    if dtype.kind == "c" and op in DEFINITIONS:
        return op.returns(dtype)
    is_widened = dtype is pw.float64 and op.results.get(pw.float32) is pw.float32
    is_widened &= not op.name.startswith("random")
    return op.results.get(dtype, dtype if is_widened else None)


NO_GRADIENT_BY_FIRST = ("zeta", "gammainc", "gammaincc")
DOMAINS = {
    **dict.fromkeys(("acosh", "log", "log2", "log10", "sqrt", "power", "xlogy", "entr"), (1.1, 3)),
    **dict.fromkeys(("k0", "k1", "k0e", "k1e", "y0", "y1", *NO_GRADIENT_BY_FIRST), (1.1, 3)),
    **dict.fromkeys(("ndtri", "logit"), (0.1, 0.9)),
}


def pointwise_cases():
    for op, dtype in product(OPS, NUMBERS):
        is_plain = isinstance(op, Elementwise) and op not in (WHERE, GUARD)  # These mix dtypes.
        if isinstance(op, Formula) and (op.on_complex if dtype.kind == "c" else op.on_reals):
            function = op.on_complex if dtype.kind == "c" else op.on_reals
            arity = len(signature(function).parameters) // (2 if dtype.kind == "c" else 1)
            yield pytest.param(op, arity, dtype, id=f"{op.name}-{dtype}")
        elif is_plain and result_of(op, dtype) in NUMBERS:
            yield pytest.param(op, op.arity, dtype, id=f"{op.name}-{dtype}")


def pointwise(op):
    def call(*tensors):
        nodes = list(map(node_of, tensors))
        if op.name == "ldexp":
            nodes[1] = node_of(pw.floor(tensors[1] * 4))
        if isinstance(op, Formula):
            return wrap(op(*nodes))
        return wrap((unary if len(nodes) == 1 else binary)(op, *nodes))

    return call


def assigned(x, key, values):
    x = x.copy()
    x[key] = values
    return x


def at(ufunc):
    def call(x, values):
        x = x.copy()
        ufunc.at(x, [2, 0, 2, 2], values)
        return x

    return call


def hermitian(a):
    return a @ a.mT.conj() + pw.eye(a.shape[-1], dtype=a.dtype)


def sizes(results):
    """What does not depend on the sign or the phase of a vector."""
    return [abs(x) ** 2 for x in results]


def factors(a):
    u, s, vh = linalg.svd(a, False)
    return *sizes([u, s, vh]), u @ vh


M, SQUARE, TALL, WIDE = (3, 4), (2, 3, 3), (2, 4, 3), (2, 3, 5)
# A function and its arguments' shapes. These take complex values too.
ANY = {
    "where": (lambda x, y: pw.where(x.real > 0, x, y), M, (4,)),
    "views": (lambda x: (x[::-1, 1::2].T, x[1], pw.broadcast_to(x[:, :1], (2, 3, 5))), M),
    "windows": (lambda x: pw.lib.stride_tricks.sliding_window_view(x, (2, 3)), M),
    "long windows": (lambda x: pw.lib.stride_tricks.sliding_window_view(x, 34), (70,)),
    "unfold": (lambda x: F.unfold(x, 2, padding=1), (1, 2, 3, 3)),
    "fold": (lambda x: F.fold(x, (3, 3), 2), (1, 8, 4)),
    "update": (lambda x, y: assigned(x, np.s_[1:, ::-2], y), M, (2,)),
    "concatenate": (lambda x, y: pw.concatenate([x, y, x], 1), M, (3, 1)),
    "pad": (lambda x: [pw.pad(x.T, (1, 2), mode) for mode in ("constant", "reflect")], M),
    "roll": (lambda x: pw.roll(x[1:], (1, 3), (0, 1)), M),
    "gather": (lambda x: x[1:][[0, 1, 0], [3, -1, 3]], M),
    "scatter": (lambda x, y: assigned(x, ([0, 2, 0], [1, 1, 1]), y), M, (3,)),
    "scatter rows": (lambda x, y: assigned(x, [2, 0, 2], y), M, M),
    "scatter one": (lambda x, y: assigned(x, [2, 0, 2], y), M, ()),
    "mask": (lambda x, y: assigned(x, np.eye(3, 4, dtype=bool), y), M, (3,)),
    "add.at": (at(pw.add), M, (4, 4)),
    "multiply.at": (at(pw.multiply), M, (4, 4)),
    "multiply.at one": (at(pw.multiply), M, ()),
    "sum": (lambda x: (x.sum(0), x.mean(), x[:, ::2].sum(1, keepdims=True)), M),
    "prod": (lambda x: (x.prod(0), x.prod(), x.T.prod(1)), M),
    "cumsum": (lambda x: (x.cumsum(0), x.cumsum()), M),
    "cumprod": (lambda x: (x.cumprod(0), x.cumprod()), M),
    "sort": (lambda x: (pw.sort(x, 0), pw.sort(x, descending=True)), M),
    "spread": (lambda x: (x.var(0), x.std(1, ddof=1)), M),
    "matmul": (lambda x, y: (x @ y, y[0].T @ x[0]), M, TALL),
    "einsum": (lambda x, y: pw.einsum("ij,bkk,bki->bj", x, y, y), M, SQUARE),
    "convolve": (lambda x, y: [pw.convolve(x, y, m) for m in ("full", "same", "valid")], 7, 4),
    "fft": (lambda x: (pw.fft.fft(x, 6), pw.fft.ifft(x, 2, 0), pw.fft.fft2(x, norm="ortho")), M),
    "irfft": (lambda x: [pw.fft.irfft(x, n) for n in (1, 2, 5, 6, 9)] + [pw.fft.hfft(x)], M),
    "norm": (lambda x: [linalg.norm(x, p, 1) for p in (2, 1, 3, -1.5, np.inf)], M),
    "matrix norm": (lambda x: [linalg.norm(x, p) for p in ("fro", "nuc", 2, -1)], M),
    "solve": (lambda a, b: (linalg.solve(a, b), linalg.solve(a, b[:, 0])), SQUARE, M),
    "inv": (lambda a: (linalg.inv(a), linalg.cond(a, 1), linalg.matrix_power(a, -2)), SQUARE),
    "solve_triangular": (lambda a, b: _triangular.solve_triangular(a, b, True, False), SQUARE, M),
    "lu_factor": (lambda a: _triangular.lu_factor(a, True)[0], SQUARE),
    "power sums": (
        lambda a, b: [wrap(power_sums(node_of(a.real), node_of(b.real), p)) for p in (2, 3)],
        M,
        M,
    ),
    "det": (lambda a: (linalg.det(a), *linalg.slogdet(a)), SQUARE),
    "cholesky": (lambda a: [linalg.cholesky(hermitian(a), upper=u) for u in (0, 1)], SQUARE),
    "eigh": (lambda a: sizes([*linalg.eigh(hermitian(a)), linalg.eigvalsh(hermitian(a))]), SQUARE),
    **{
        f"{name} {shape}": (function, shape)
        for name, function in {"qr": linalg.qr, "svd": factors, "pinv": linalg.pinv}.items()
        for shape in (SQUARE, TALL, WIDE)
    },
    "r and s": (lambda a: (linalg.qr(a, "r"), linalg.svd(a)[1], linalg.svdvals(a)), TALL),
    "lstsq": (lambda a, b: [linalg.lstsq(a, b)[i] for i in (0, 1, 3)], (4, 3), (4, 2)),
    "wide lstsq": (lambda a, b: linalg.lstsq(a, b)[0], M, (3,)),
}
REAL = {
    "relu": (pw.relu, M),
    "clip": (lambda x, a, b: (pw.clip(x, a, b), x.clip(max=a), x.clip(b)), M, (4,), (3, 1)),
    "nextafter": (pw.nextafter, M, M),
    "softmax": (lambda x: (x.softmax(0), x.softmax()), M),
    "log_softmax": (lambda x: (pw.log_softmax(x, 0), pw.log_softmax(x)), M),
    "extremes": (lambda x: (x.max(0), x.min()), M),
    "running extremes": (lambda x: (pw.maximum.accumulate(x, 1), pw.minimum.accumulate(x)), M),
    "maximum.at": (at(pw.maximum), M, (4, 4)),
    "quantile": (lambda x: (pw.median(x, 1), pw.quantile(x, [0.3, 0.9]), pw.partition(x, 1)), M),
    "rfft": (lambda x: [pw.fft.rfft(x, n) for n in (1, 3, 4, 6)] + [pw.fft.ihfft(x, axis=0)], M),
    "layer pool": (lambda x: F.max_pool2d(x, 3, 2, 1), (1, 2, 5, 4)),
    "layer resize": (lambda x: F.interpolate(x, (4, 6), mode="bilinear"), (1, 2, 5, 4)),
    "layer norm": (lambda x, w: (F.layer_norm(x, (4,), w), F.rms_norm(x, (4,), w)), M, 4),
    "conv2d": (lambda x, w: pw.conv2d(x, w, stride=2, padding=1), (2, 2, 5, 4), (3, 2, 3, 2)),
}
CASES = [
    pytest.param(case[0], case[1:], dtype, id=f"{name}-{dtype}")
    for name, case in (ANY | REAL).items()
    for dtype in NUMBERS[: 1 + (name in ANY)]
]


def draw(rng, shape, dtype, low=-1.0, high=1.0):
    values = rng.uniform(low, high, shape)
    values = values + 1j * rng.uniform(-1, 1, shape) if dtype.kind == "c" else values
    return pw.tensor(values, dtype)


def projected(results, seed):
    """One real number that depends on every element, and not linearly."""
    rng = np.random.default_rng(seed)
    results = results if isinstance(results, (list, tuple)) else [results]
    return sum(
        (y * draw(rng, y.shape, y.dtype) * (1 + 0.1 * y)).real.sum() for y in results if y.size
    )


def check(function, inputs):
    rng, every = np.random.default_rng(1), range(len(inputs))

    def first(*xs):
        return projected(function(*xs), 2)

    def second(*xs):
        return projected(pw.grad(first, every)(*xs), 3)

    for scalar in (first, second):
        for at, (x, g) in enumerate(zip(inputs, pw.grad(scalar, every)(*inputs), strict=True)):
            step = draw(rng, x.shape, x.dtype) * STEP
            ends = [float(scalar(*inputs[:at], x + d, *inputs[at + 1 :])) for d in (step, -step)]
            found = np.vdot(g.numpy(), step.numpy()).real / STEP
            expected = (ends[0] - ends[1]) / (2 * STEP)
            assert found == pytest.approx(expected, rel=2e-5, abs=1e-6), (scalar.__name__, at)
    check_transforms(first, inputs, rng)


def check_transforms(scalar, inputs, rng):
    """Forward mode and `vmap` against the gradient, which has been checked."""
    every = range(len(inputs))
    gradient, steps = pw.grad(scalar, every), [draw(rng, x.shape, x.dtype) for x in inputs]
    slopes = [
        np.vdot(g.numpy(), t.numpy()).real for g, t in zip(gradient(*inputs), steps, strict=True)
    ]
    assert float(pw.jvp(scalar, inputs, steps)[1]) == pytest.approx(sum(slopes), 1e-7, 1e-9)
    for in_axes in dict.fromkeys([(0,) * len(inputs), (0, *[None] * (len(inputs) - 1))]):
        other = [x if axis is None else x * 0.99 for x, axis in zip(inputs, in_axes, strict=True)]
        pairs = zip(inputs, other, in_axes, strict=True)
        batch = [x if axis is None else pw.stack([x, y]) for x, y, axis in pairs]
        mapped = pw.vmap(scalar, in_axes)
        found = pw.grad(lambda *xs, mapped=mapped: mapped(*xs).sum(), every)(*batch)
        for g, a, b, axis in zip(found, gradient(*inputs), gradient(*other), in_axes, strict=True):
            expected = a + b if axis is None else pw.stack([a, b])
            np.testing.assert_allclose(g.numpy(), expected.numpy(), 1e-7, 1e-9)


@pytest.mark.parametrize(("op", "arity", "dtype"), list(pointwise_cases()))
def test_pointwise(op, arity, dtype, monkeypatch):
    if isinstance(op, Elementwise) and dtype.kind == "f":
        monkeypatch.setitem(op.results, dtype, result_of(op, dtype))
    low, high = DOMAINS[op.name] if dtype.kind == "f" and op.name in DOMAINS else (-0.9, 0.9)
    rng = np.random.default_rng(0)
    operands = [draw(rng, shape, dtype, low, high) for shape in [(2, 5), 5][:arity]]
    fixed = 1 if op.name in NO_GRADIENT_BY_FIRST else 0
    check(partial(pointwise(op), *operands[:fixed]), operands[fixed:])


@pytest.mark.parametrize(("function", "shapes", "dtype"), CASES)
def test_structured(function, shapes, dtype):
    rng = np.random.default_rng(0)
    check(function, [draw(rng, shape, dtype) for shape in shapes])


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda x: (x.prod(1), x.cumprod(1)), [[2, 0, 3, 4], [0, 5, 0, 2], [0, 0, 0, 1]]),
        (lambda x: at(pw.multiply)(x[:3] + 1, x), [[0, 0, 1], [2, 0, 1], [0, 3, 2], [4, 5, 0]]),
        (lambda x: [f(x) for f in (pw.sinc, pw.sinh, pw.cosh, pw.asinh, pw.atanh)], [0, 0.02]),
        (
            lambda y: pw.interp(pw.tensor([-1, 0, 0.25, 3]), pw.arange(2), y),
            [0, 0],
        ),
        (lambda x: (x**3, x**1, x**0, pw.exp2(x), pw.logaddexp(x, x[::-1])), [0, 0]),
    ],
)
def test_smooth_points_that_a_formula_treats_specially(function, values):
    check(function, [pw.tensor(values, pw.float64)])


def test_every_op_is_checked_or_excused(monkeypatch):
    seen, follow = {case.values[0].name for case in pointwise_cases()}, TapeNode.follow

    def noting(entry, node):
        found = follow(entry, node)
        seen.update([node.op.name] if found else [])
        return found

    monkeypatch.setattr(TapeNode, "follow", noting)
    for function, shapes, dtype in (case.values for case in CASES):
        if dtype is pw.float64:
            rng = np.random.default_rng(0)
            results = function(*(draw(rng, shape, dtype).requires_grad_() for shape in shapes))
            projected(results, 2).backward(create_graph=True)
    excused = set(" ".join(EXCUSED.values()).split())
    wanted = {op.name for op in OPS if not isinstance(op, Elementwise) or is_differentiable(op)}
    assert {name.replace(" ", "_") for name in wanted - seen} - excused == set()
    assert not excused & seen


NOT_ARRAY_FUNCTIONS = (
    ".io.",
    ".kernel_lang.",
    ".transforms.",
    "checkpoint",
    ".devices",
    ".gradients",
    ".images",
    ".inspection",
    ".graph.",
    ".pipelines.",
)
# Their edges and counts follow the data, but are constants for autograd, as in PyTorch.
HISTOGRAMS = {"histogram", "histogram2d", "histogramdd", "histogram_bin_edges"}
# Checked above, on what their gradients assume: a Hermitian matrix, and a cutoff at noise.
CONDITIONAL = {"cholesky", "eigh", "eigvalsh", "pinv"}


def public_functions():
    left_out = {
        name
        for name, module in pw._MODULES.items()
        if any(part in module for part in NOT_ARRAY_FUNCTIONS)
    }
    for module in (pw, linalg, pw.fft):
        for name in sorted(set(module.__all__) - HISTOGRAMS - CONDITIONAL):
            function = getattr(module, name)
            is_function = callable(function) and not isinstance(function, type)
            if is_function and name not in left_out:
                yield pytest.param(function, id=f"{module.__name__}.{name}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", list(public_functions()))
def test_a_public_function_of_floats_has_the_right_gradient_or_raises(function):
    def scalar(*inputs):
        inputs = [x.copy() for x in inputs]
        results = [y for y in leaves([function(*inputs), inputs]) if isinstance(y, pw.Tensor)]
        return projected([y for y in results if y.dtype.kind in "fc"], 2)

    for shape, count in product([(3,), (3, 3), ()], [1, 2, 3]):
        rng = np.random.default_rng(count)
        inputs = [draw(rng, shape, pw.float64, 0.1, 0.9) for _ in range(count)]
        steps = [draw(rng, shape, pw.float64) * STEP for _ in inputs]
        try:
            ends = [float(scalar(*map(move, inputs, steps))) for move in (pw.add, pw.subtract)]
        except (TypeError, ValueError, IndexError, AttributeError):
            continue  # It takes other arguments.
        with suppress(pw.GradientError):
            grads = pw.grad(scalar, range(count))(*inputs)
            found = sum(float((g * step).sum()) for g, step in zip(grads, steps, strict=True))
            expected = pytest.approx((ends[0] - ends[1]) / 2, rel=1e-4, abs=1e-11, nan_ok=True)
            assert found == expected, (shape, count)
