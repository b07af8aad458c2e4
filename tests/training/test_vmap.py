"""`vmap` against a Python loop, for values and for gradients."""

import pkgutil
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import assert_equal, counting, resident, sample, small_ints
from support.programs import Program

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src import graph
from pyweb_tensor._src.compiler.statements import THREADS
from pyweb_tensor._src.graph import batching, decoding, recurrence
from pyweb_tensor._src.graph.functions import attention_gradient, packed
from pyweb_tensor._src.graph.functions.views import CONCATENATE
from pyweb_tensor._src.graph.primitives import Op, movement, routines
from pyweb_tensor._src.runtime.eager import flatnonzero
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor.nn import functional as F

SIZE = 3


def looped(function, in_axes):
    def loop(*args):
        pairs = list(zip(args, in_axes, strict=True))
        samples = [[x if axis is None else x[at] for x, axis in pairs] for at in range(SIZE)]
        return pw.stack([function(*each) for each in samples])

    return loop


def close(found, expected):
    assert_equal(found, expected.numpy(), 2e-3, 2e-4)


def written(x, at, values):
    x = x.copy()
    x[at] = values
    return x


def combined(ufunc):
    def function(x, at, values):
        x = x.copy()
        ufunc.at(x, at, values)
        return x

    return function


def definite(a):
    return a @ a.mT + pw.eye(a.shape[-1])


@pw.vectorize
def stepped(x, y):
    return x * 2 if x > y else y


@pw.kernel
def accumulate(x, out):
    i = pw.global_id(0)
    if i < x.shape[0]:
        out[i] += x[i] * i


def launched(x, out):
    out = out.copy()
    accumulate(x.detach(), out.detach(), grid=4)
    return out


# A function, and each argument's shape. One with an int first is of indices below that int.
CASES = {
    "broadcast": (lambda a, b: pw.where(a > b, a * b, pw.tan(b)), (2, 4), (4,)),
    "views": (lambda a: a.T[::-1, 1:].reshape(-1)[::2], (4, 3)),
    "assignment": (lambda a, b: written(a, np.s_[1:, ::2], b), (3, 4), (2,)),
    "joining": (lambda a, b: pw.pad(pw.concatenate([a, b]), 1), (2, 3), (1, 3)),
    "roll": (lambda a: pw.roll(a, 2, 1), (2, 5)),
    "reductions": (lambda a: a.sum(0) * a.max() + a.prod(0) + a.argmin(0) + a.std(0), (3, 4)),
    "matmul": (lambda a, b: a @ b, (2, 3, 4), (4, 2)),
    "einsum": (lambda a, b: pw.einsum("ij,jk,k->i", a, b, b[0]), (2, 3), (3, 4)),
    "gather": (lambda a, at: a[:, at], (2, 5), [5, 3]),
    "row": (lambda a, at: a[at + 0] * a[at - 1, 1], (4, 2), [4]),
    "scatter": (written, (5, 2), [5, 4], (4, 2)),
    "scatter one value": (written, (5,), [5, 2], ()),
    "add at": (combined(pw.add), (5, 2), [5, 6], (6, 2)),
    "maximum at": (combined(pw.maximum), (4,), [4, 6], (6,)),
    "counts": (lambda a, at: combined(pw.add)(a, at, 1), [9, 4], [4, 6]),
    "scans": (lambda a: a.cumsum(0) + a.cumprod(1), (3, 4)),
    "sort": (lambda a: pw.sort(a, 0) + pw.argsort(a), (4, 3)),
    "search": (lambda a, b: pw.searchsorted(pw.sort(a), b, "right"), [4, 7], [5, 2, 3]),
    "search floats": (lambda a, b: pw.searchsorted(pw.sort(a), b), (8,), (5,)),
    "search complex": (lambda a, b: pw.searchsorted(pw.sort(a * 1j), b * 1j), (4,), (2,)),
    "fft": (lambda a: abs(pw.fft.fft(a, axis=0)) + pw.fft.irfft(pw.fft.rfft(a) ** 2), (3, 8)),
    "solve": (lambda a, b: pw.linalg.solve(definite(a), b), (3, 3), (3,)),
    "det": (pw.linalg.det, (3, 3)),
    "cholesky": (lambda a: pw.linalg.cholesky(definite(a)), (3, 3)),
    "qr": (lambda a: abs(pw.linalg.qr(a).Q), (4, 3)),
    "eigh": (lambda a: pw.linalg.eigh(definite(a))[1] ** 2, (3, 3)),
    "svd": (lambda a: pw.linalg.svd(a)[0][:, :2] ** 2, (3, 2)),
    "convolution": (lambda x, w: F.conv2d(x, w, None, 2, 1), (2, 5, 5), (3, 2, 3, 3)),
    "pooling": (lambda x: F.max_pool2d(x, 2), (1, 2, 4, 4)),
    "layer norm": (lambda x, w: F.layer_norm(x, (4,), w), (2, 4), (4,)),
    "embedding": (lambda w, at: F.embedding(at, w, padding_idx=1), (4, 3), [4, 5]),
    "cross entropy": (F.cross_entropy, (4, 3), [3, 4]),
    "attention": (
        lambda q, k, mask: F.scaled_dot_product_attention(q, k, k, mask),
        *((2, 3, 4), (2, 5, 4), (3, 5)),
    ),
    "detach": (lambda a, b: a * (a * b).detach() + pw.no_grad()(pw.sin)(b), (3,), (3,)),
    "vectorize": (lambda a, b: stepped(a.detach(), b.detach()), (2, 3), (3,)),
    "kernel": (launched, (4,), (4,)),
    "empty": (lambda a, b: a.sum(0) + b, (0, 2), (2,)),
}


def argument(spec, axis, seed):
    lead = () if axis is None else (SIZE,)
    if isinstance(spec, list):
        indices = np.random.default_rng(seed).integers(0, spec[0], (*lead, *spec[1:]), np.int32)
        return resident(indices)
    return pw.tensor(sample((*lead, *spec), seed=seed))


def every_case():
    for name, (function, *specs) in CASES.items():
        count = len(specs)
        single = [tuple(0 if at == one else None for at in range(count)) for one in range(count)]
        for in_axes in dict.fromkeys([(0,) * count, *single]):
            marks = [pytest.mark.slow] if None in in_axes else []
            yield pytest.param(function, specs, in_axes, id=f"{name}-{in_axes}", marks=marks)


@pytest.mark.parametrize(("function", "specs", "in_axes"), list(every_case()))
def test_values_and_gradients_are_those_of_a_loop(function, specs, in_axes):
    args = [argument(*each, seed) for seed, each in enumerate(zip(specs, in_axes, strict=True))]
    mapped, loop = pw.vmap(function, in_axes), looped(function, in_axes)
    close(mapped(*args), expected := loop(*args))
    floats = tuple(at for at, x in enumerate(args) if x.dtype.kind == "f")
    if expected.dtype.kind != "f":
        return
    weights = sample(expected.shape, seed=9)
    found, wanted = (
        pw.grad(lambda *xs, f=f: (f(*xs) * weights).sum(), floats)(*args) for f in (mapped, loop)
    )
    for pair in zip(found, wanted, strict=True):
        close(*pair)


def test_every_primitive_has_a_rule():
    modules = pkgutil.walk_packages(graph.__path__, f"{graph.__name__}.")
    values = [x for module in modules for x in vars(import_module(module.name)).values()]
    values += [x for table in values if type(table) is dict for x in table.values()]
    ops = {x for x in values if isinstance(x, Op)} | {THREADS}
    without_sources = {movement.BUFFER, movement.CONST, movement.IOTA, movement.EMPTY}
    assert {movement.GATHER, routines.SORT} <= ops
    only_in_plans = {recurrence.RECUR, attention_gradient.DIFFERENTIATE, packed.MULTIPLY_PACKED}
    one_token = {decoding.PROJECT, decoding.ATTEND_CACHED}
    for op in ops - without_sources - only_in_plans - one_token - {routines.RESULT, CONCATENATE}:
        assert callable(batching.rule_for(op))
    with pytest.raises(NotImplementedError, match="new has no batching rule"):
        batching.rule_for(routines.Routine("new", "scan", np.copy))


def test_a_known_count_of_nonzero_elements():
    masks = np.array([[1, 0, 1, 0], [0, 0, 1, 1], [1, 1, 0, 0]], bool)
    found = pw.vmap(lambda mask: pw.Tensor._wrap(flatnonzero(node_of(mask), 2)))(masks)
    assert found.tolist() == [[0, 2], [2, 3], [0, 1]]


@settings(max_examples=min(settings().max_examples, 200))
@given(st.integers(0, 2**32))
def test_random_programs(seed):
    def function(x):
        program = Program(pw, seed)
        program.values.append(x.copy())
        for _ in range(10):
            program.step()
        return pw.concatenate([y.astype(pw.float32).ravel() for y in program.values])

    x = pw.tensor(small_ints((SIZE, *Program(np, seed).shape()), seed))
    assert_equal(pw.vmap(function)(x), looped(function, (0,))(x).numpy())


def test_axes_and_trees():
    a, b = sample((2, 3, 4)), sample((4,), seed=1)

    def function(tree, label, scale):
        assert label == "text" and tree["none"] is None
        return {"product": tree["a"] * tree["b"] * scale, "shared": [tree["b"] + 1, 2.0]}

    in_axes = [{"b": None, "none": 0, "a": -2}, None]
    found = pw.vmap(function, in_axes, {"shared": [None, 0], "product": -1})(
        {"a": a, "b": pw.tensor(b), "none": None}, "text", scale=np.float32([1, 2, 3])
    )
    assert_equal(found["product"], (a * b).transpose(0, 2, 1) * np.float32([1, 2, 3]), 1e-6)
    assert_equal(found["shared"][0], b + 1)
    assert found["shared"][1].tolist() == [2, 2, 2]


def test_nested():
    a, b = small_ints((3, 4)), small_ints((5, 4), 1)
    table = pw.vmap(pw.vmap(lambda x, y: pw.sort(x) @ y.relu(), (None, 0)), (0, None))
    assert_equal(table(a, pw.tensor(b)), np.sort(a) @ np.maximum(b, 0).T)


def test_an_empty_batch():
    w = pw.tensor(sample((3, 2)))
    mapped = pw.vmap(lambda x, w: (pw.linalg.inv(w.T @ w) @ (x @ w), w.sum()), (0, None), (1, None))
    found, total = mapped(pw.zeros((0, 3)), w)
    assert found.shape == (2, 0)
    close(total, w.sum())
    assert not pw.grad(lambda w: mapped(pw.zeros((0, 3)), w)[0].sum())(w).any()


@pytest.mark.parametrize(
    ("options", "args", "error", "message"),
    [
        ({}, [(2, 3), (4, 3)], pw.ShapeError, r"2 for args\[0\], 4 for args\[1\]"),
        ({"axis_size": 3}, [(2,)], pw.ShapeError, "3 for axis_size"),
        ({}, [(2,), ()], pw.ShapeError, r"args\[1\] has shape \(\), and so no axis 0"),
        ({"in_axes": (0,)}, [(2,), (2,)], TypeError, "in_axes is a tuple of 1, but .* tuple of 2"),
        ({"in_axes": None}, [(2,)], ValueError, "no argument is mapped"),
        ({"in_axes": 0.5}, [(2,)], TypeError, "only ints and None"),
        ({"out_axes": None}, [(2,)], ValueError, r"result\[0\] differs between samples"),
        ({"out_axes": 2}, [(2,)], pw.ShapeError, "no axis 2"),
        ({"out_axes": {"a": 0}}, [(2,)], TypeError, "out_axes is a dict"),
    ],
)
def test_a_mismatch_is_named(options, args, error, message):
    with pytest.raises(error, match=message):
        pw.vmap(lambda *xs: xs, **options)(*map(pw.ones, args))


def test_a_bad_index_in_one_sample_raises():
    found = pw.vmap(lambda x, at: x[at])(pw.ones((2, 3)), resident(np.int32([[0], [3]])))
    with pytest.raises(IndexError, match="index 3"):
        found.numpy()
    with pytest.raises(np.linalg.LinAlgError):
        pw.vmap(pw.linalg.inv)(pw.stack([pw.eye(2), pw.zeros((2, 2))])).numpy()


def test_each_sample_draws_its_own_numbers():
    def draws():
        pw.random.seed(1)
        return pw.vmap(pw.vmap(lambda: pw.random.rand(4), axis_size=8), axis_size=8)().numpy()

    assert len(np.unique(draws())) == 256
    np.testing.assert_array_equal(draws(), draws())
    x = pw.ones((4, 64)).requires_grad_()
    y = pw.vmap(lambda x: F.dropout(x, 0.5))(x)
    y.sum().backward()
    assert_equal(x.grad, y.numpy())
    assert len(np.unique(y.numpy(), axis=0)) == 4


@pytest.mark.parametrize("outer", [lambda f: f, pw.jit])
def test_a_write_to_an_argument_is_that_of_a_loop(outer):
    def function(x, scale):
        x[1:] += x[0]
        scale += 1  # A scalar, so this is no write.
        return x.sum() * scale

    x, scales, expected = pw.arange(6.0).reshape(2, 3), pw.ones(3), np.arange(6.0).reshape(2, 3)
    mapped = outer(pw.vmap(function, (1, 0)))
    for _ in range(4):
        assert mapped(x, scales).tolist() == [function(column, 1) for column in expected.T]
        assert (x.tolist(), scales.tolist()) == (expected.tolist(), [1] * 3)


def test_a_write_that_cannot_reach_its_argument_raises():
    x = pw.zeros((2, 3))
    with pytest.raises(pw.JitError, match="no tensor"):
        pw.vmap(lambda a: a.__iadd__(1))(np.zeros((2, 3)))
    with pytest.raises(pw.JitError, match="another way"):
        pw.vmap(lambda a, b: a.__iadd__(1) + b)(x, x)
    with pytest.raises(pw.JitError, match="another way"):
        pw.vmap(lambda a: a.__iadd__(1) + x[0])(x)
    with pytest.raises(pw.JitError, match="from outside"):
        pw.vmap(lambda i: x[i].__iadd__(1))(pw.arange(2))
    assert not x.any()


def test_a_row_at_a_mapped_index_is_a_view():
    def function(x, i):
        x = x.copy()
        row = x[i]
        row *= 2
        x[i][0] = -1
        x[:, 1] += 10
        return x + row

    x, indices = np.arange(6.0, dtype="f").reshape(3, 2), [2, 0, -2]
    found = pw.vmap(function, (None, 0))(pw.tensor(x), pw.tensor(indices))
    assert found.tolist() == [function(x, i).tolist() for i in indices]


def test_a_module_inside_gets_its_gradients():
    model = nn.Sequential(nn.Linear(4, 5), nn.GELU(), nn.LayerNorm(5), nn.Linear(5, 2))
    x, found = pw.tensor(sample((6, 4))), []
    for function in (pw.vmap(model), model):
        model.zero_grad()
        function(x).sin().sum().backward()
        found.append([p.grad for p in model.parameters()])
    for pair in zip(*found, strict=True):
        close(*pair)


def test_a_count_stays_as_weak_as_it_was():
    x = pw.ones((2, 3))
    counts = pw.vmap(lambda x: (x > 0).sum())(x)
    assert (x[:, 0] / counts).dtype == pw.vmap(pw.divide)(x, counts).dtype == pw.float32


@pytest.mark.slow
def test_long_attention_is_computed_again_for_each_samples_gradient():
    q = pw.tensor(sample((2, 1, 520, 4)))
    gradient = pw.grad(lambda q: F.scaled_dot_product_attention(q, q, q, is_causal=True).sum())
    close(pw.vmap(gradient)(q), gradient(q))


def test_an_unused_result_does_not_spoil_a_gradient():
    mapped = pw.vmap(lambda x: (x * 2, x.sqrt()))
    assert pw.grad(lambda x: mapped(x)[0].sum())(pw.zeros(2)).tolist() == [2, 2]


def loss(weights, x, label):
    return F.cross_entropy((x @ weights[0]).tanh() @ weights[1], label)


def dispatches(function, *args):
    with counting() as change:
        pw.eval(function(*args))
    return change.dispatches


def test_per_sample_gradients_take_few_kernels_and_one_call():
    weights, calls = [resident(sample((8, 16))), resident(sample((16, 4)))], []
    per_sample = pw.vmap(pw.grad(lambda *args: calls.append(1) or loss(*args)), (None, 0, 0))
    x, labels = resident(sample((64, 8))), resident(np.arange(64, dtype=np.int32) % 4)
    whole = dispatches(pw.grad(loss), weights, x, labels)
    assert dispatches(per_sample, weights, x, labels) <= whole + 1
    assert len(calls) == 1
    replayed = pw.jit(pw.vmap(pw.grad(loss), (None, 0, 0)))
    for at in (0, 5, 63):
        found = replayed(weights, x * (at + 1), labels)
        for g, expected in zip(
            found, pw.grad(loss)(weights, x[at] * (at + 1), labels[at]), strict=True
        ):
            close(g[at], expected)


@pytest.mark.parametrize(
    ("function", "shape", "x"),
    [
        (lambda w, x: x @ (w * 2), (128, 128), sample((256, 128))),
        (lambda w, x: x @ w.T, (128, 128), sample((256, 2, 128))),
        (lambda w, x: F.conv2d(x, w), (32, 32, 4, 4), sample((256, 32, 4, 4))),
        (lambda w, x: w[x], (2048, 8), np.arange(512, dtype=np.int32).reshape(256, 2)),
        (lambda w, x: F.embedding(x, w), (2048, 8), np.arange(512, dtype=np.int32).reshape(256, 2)),
    ],
)
def test_a_shared_weights_gradient_is_never_held_for_each_sample(function, shape, x):
    w, x = resident(sample(shape) / 16), resident(x)
    found = pw.grad(lambda w: pw.vmap(function, (None, 0))(w, x).sin().sum())(w)
    sizes = [int(line.split()[1]) for line in pw.explain(found).splitlines() if "bytes" in line]
    assert max(sizes) < 16 * w.nbytes
    close(found, pw.grad(lambda w: function(w, x).sin().sum())(w))


def test_a_summed_gradient_may_have_more_terms_than_a_tensor_can_hold():
    x = pw.ones((2**13, 2**10))
    found = pw.grad(lambda w: pw.vmap(lambda x: (x @ w).sin())(x).sum())(pw.ones((2**10, 2**10)))
    assert found.shape == (2**10, 2**10)


def test_a_shared_weight_that_is_also_indexed_alike_in_every_sample():
    def function(w, x):
        return w[pw.tensor([0, 0, 2])].sum() + (w * x).sum() + w[1]

    x, w = pw.tensor(sample((SIZE, 4))), pw.tensor(sample((4,)))
    for outer in (lambda y: y.sum(), lambda y: y.sin().sum()):
        found, expected = (
            pw.grad(lambda w, f=f, outer=outer: outer(f(w, x)))(w)
            for f in (pw.vmap(function, (None, 0)), looped(function, (None, 0)))
        )
        close(found, expected)


@pytest.mark.not_on_cpu
def test_attention_stays_one_kernel():
    q = resident(sample((3, 2, 64, 16)))
    assert dispatches(pw.vmap(lambda q: F.scaled_dot_product_attention(q, q, q)), q) == 1
