"""Each layer beside PyTorch's: its state, its values and its gradients."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor.nn.functional import _layers as layers

F, TF = nn.functional, torch.nn.functional
IMAGE, LINE = (2, 4, 7, 6), (3, 4, 9)


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def assert_close(ours, theirs, tolerance=2e-5):
    expected = theirs.detach().numpy()
    assert ours.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(ours.numpy(), expected, rtol=0, atol=tolerance * scale)


def twins(make):
    """The same module in both libraries, with the same state, none of it 0 or 1."""
    ours, theirs = make(nn), make(torch.nn)
    with torch.no_grad():
        for seed, tensor in enumerate(theirs.state_dict().values()):
            if tensor.is_floating_point():
                tensor += torch.tensor(noise(tensor.shape, seed)) / 5
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    return ours, theirs


def check_call(ours, theirs, *arrays):
    """Compare two functions, and their gradients by each array."""
    inputs = [pw.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    twin_inputs = [torch.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    result, expected = ours(*inputs), theirs(*twin_inputs)
    seed = noise(expected.shape, 9).astype(result.dtype.dtype)
    result.backward(seed)
    expected.backward(torch.tensor(seed))
    assert_close(result, expected)
    for x, twin in zip(inputs, twin_inputs, strict=True):
        if twin.requires_grad:
            assert_close(x.grad, twin.grad)


def check_module(make, x, training=True):
    ours, theirs = twins(make)
    check_call(ours.train(training), theirs.train(training), x)
    for param, twin in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(param.grad, twin.grad)
    for buffer, twin in zip(ours.buffers(), theirs.buffers(), strict=True):
        assert_close(buffer, twin)


def layer(name, *args, **options):
    return lambda nn: getattr(nn, name)(*args, **options)


# Each is a few shaders, so a GPU gets these, and NumPy gets the random settings further down too.
LAYERS = [
    ("Linear", (9, 5), {}, LINE),
    ("Conv1d", (4, 6, 3), {"stride": 2, "padding": 2, "groups": 2}, LINE),
    ("Conv2d", (4, 8, 3), {"padding": 1}, IMAGE),
    ("ConvTranspose2d", (4, 3, 3, 2, 1, 1), {}, IMAGE),
    ("MaxPool2d", (2,), {}, IMAGE),
    ("MaxPool2d", (3, 2, 1), {"ceil_mode": True}, IMAGE),
    ("AvgPool2d", (3, 2, 1), {"count_include_pad": False}, IMAGE),
    ("Upsample", (), {"scale_factor": 1.5, "mode": "bilinear"}, IMAGE),
    ("BatchNorm2d", (4,), {}, IMAGE),
    ("LayerNorm", (9,), {}, LINE),
    ("GroupNorm", (2, 4), {}, IMAGE),
]
MORE_LAYERS = [
    ("Linear", (9, 1), {"bias": False}, (9,)),
    ("Conv1d", (4, 2, 4), {"padding": "same", "padding_mode": "circular"}, LINE[1:]),
    ("Conv2d", (4, 2, (2, 3)), {"padding": "same", "dilation": (1, 2)}, IMAGE),
    ("Conv2d", (4, 4, 3), {"padding": (2, 1), "padding_mode": "reflect", "groups": 4}, IMAGE),
    ("Conv2d", (4, 2, 1), {"stride": 2, "padding": 1, "padding_mode": "replicate"}, IMAGE[1:]),
    ("MaxPool1d", (3, 2), {"dilation": 2}, LINE),
    ("AvgPool1d", (4, 3, 2, True), {}, LINE[1:]),
    ("AvgPool2d", (2,), {"divisor_override": 3}, IMAGE),
    ("AdaptiveAvgPool1d", (4,), {}, LINE),
    ("AdaptiveAvgPool2d", (1,), {}, IMAGE),
    ("AdaptiveAvgPool2d", ((9, None),), {}, IMAGE),
    ("AdaptiveMaxPool1d", (1,), {}, LINE),
    ("AdaptiveMaxPool2d", ((3, 4),), {}, IMAGE),
    ("Upsample", (), {"scale_factor": 2}, IMAGE),
    ("Upsample", (), {"scale_factor": (0.6, 1.7)}, IMAGE),
    ("Upsample", (13,), {"mode": "nearest-exact"}, LINE),
    ("Upsample", (4,), {"mode": "linear"}, LINE),
    ("Upsample", ((3, 4),), {"mode": "area"}, IMAGE),
    ("Upsample", ((1, 11),), {"mode": "bilinear", "align_corners": True}, IMAGE),
    ("Upsample", (None, 1.3, "bilinear"), {"recompute_scale_factor": True}, IMAGE),
    ("Flatten", (1, 2), {}, IMAGE),
    ("Unflatten", (-1, (3, -1)), {}, LINE),
    ("BatchNorm1d", (4,), {"momentum": None}, LINE),
    ("BatchNorm1d", (4,), {"affine": False}, (5, 4)),
    ("BatchNorm2d", (4,), {"track_running_stats": False}, IMAGE),
    ("LayerNorm", ((7, 6),), {"bias": False}, IMAGE),
    ("LayerNorm", (9,), {"elementwise_affine": False, "eps": 0.1}, (9,)),
    ("RMSNorm", (9,), {}, LINE),
    ("GroupNorm", (1, 4), {"affine": False}, (3, 4)),
]


@pytest.fixture
def on_numpy(device):
    pw.set_default_device("cpu")
    yield
    pw.set_default_device(device)


@pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS)
def test_layer(name, args, options, shape):
    check_module(layer(name, *args, **options), noise(shape))


@pytest.mark.usefixtures("on_numpy")
class TestSettings:
    @pytest.mark.parametrize("training", [True, False])
    @pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS + MORE_LAYERS)
    def test_layer(self, name, args, options, shape, training):
        check_module(layer(name, *args, **options), noise(shape), training)

    @pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS + MORE_LAYERS)
    def test_second_order(self, name, args, options, shape):
        ours, theirs = twins(layer(name, *args, **options))
        x, twin = pw.tensor(noise(shape), requires_grad=True), torch.tensor(noise(shape))
        pairs = [(x, twin.requires_grad_())]
        pairs += zip(ours.parameters(), theirs.parameters(), strict=True)
        for side, module in enumerate([ours, theirs]):
            leaves = [pair[side] for pair in pairs]
            module(leaves[0]).sin().sum().backward(create_graph=True)
            penalty = sum((leaf.grad * leaf.grad).sum() for leaf in leaves)
            for leaf in leaves:
                leaf.grad = None
            penalty.backward()
        for leaf, twin_leaf in pairs:
            assert_close(leaf.grad, twin_leaf.grad, 2e-4)

    @pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS)
    @pytest.mark.parametrize(("method", "tolerance"), [("half", 1e-2), ("double", 1e-12)])
    def test_other_dtypes(self, name, args, options, shape, method, tolerance):
        ours, theirs = twins(layer(name, *args, **options))
        dtype = pw.float16 if method == "half" else pw.float64
        x = pw.tensor(noise(shape), dtype, requires_grad=True)
        twin = torch.tensor(x.numpy().astype(np.float64), requires_grad=True)
        result, expected = getattr(ours, method)()(x), theirs.double()(twin)
        for side in (result, expected):
            side.sin().sum().backward()
        assert result.dtype == x.grad.dtype == dtype
        assert_close(result, expected, tolerance)
        assert_close(x.grad, twin.grad, 3 * tolerance)

    @settings(max_examples=60)
    @given(pairs(1, 4), pairs(1, 3), pairs(0, 4), pairs(1, 3), pairs(1, 2), pairs(0, 3))
    def test_convolution(self, window, stride, padding, dilation, counts, spare):
        groups, depth = counts
        geometry = zip(window, dilation, padding, spare, strict=True)
        sides = [max((k - 1) * d + 1 - 2 * p, 1) + extra for k, d, p, extra in geometry]
        args = (depth * groups, 3 * groups, window, stride, padding, dilation, groups)
        check_module(layer("Conv2d", *args), noise((2, depth * groups, *sides)))

    @settings(max_examples=60)
    @given(pairs(1, 4), pairs(1, 3), pairs(0, 1), pairs(1, 3), pairs(1, 2), pairs(0, 2))
    def test_transposed_convolution(self, window, stride, padding, dilation, counts, extra):
        groups, depth = counts
        extra = [n % max(s, d) for n, s, d in zip(extra, stride, dilation, strict=True)]
        args = (depth * groups, 3 * groups, window, stride, padding, extra, groups, True, dilation)
        check_module(layer("ConvTranspose2d", *args), noise((2, depth * groups, 3, 4)))

    @settings(max_examples=40)
    @given(pairs(1, 4), pairs(1, 4), pairs(0, 2), pairs(1, 2), st.booleans(), st.booleans())
    def test_pooling(self, window, stride, padding, dilation, ceil_mode, with_padding):
        padding = tuple(min(p, k // 2) for p, k in zip(padding, window, strict=True))
        ties = noise((2, 2, 8, 7)).round()
        check_module(layer("AvgPool2d", window, stride, padding, ceil_mode, with_padding), ties)
        args = (window, stride, padding, dilation)
        check_module(layer("MaxPool2d", *args, ceil_mode=ceil_mode), ties)
        places = F.max_pool2d(ties, *args, ceil_mode, True)[1]
        assert_close(places, TF.max_pool2d(torch.tensor(ties), *args, ceil_mode, True)[1])

    def test_places_of_adaptive_maxima(self):
        x = noise(IMAGE).round()
        expected = TF.adaptive_max_pool2d(torch.tensor(x), (3, 4), True)[1]
        assert_close(F.adaptive_max_pool2d(x, (3, 4), True)[1], expected)

    @pytest.mark.parametrize(
        "call",
        [
            lambda F, x: F.pad(x, (1, 2)),
            lambda F, x: F.pad(x, (-1, 2, 3, -2, 0, 1), value=2.5),
            lambda F, x: F.pad(x, (-1, 2, 3, 0), "reflect"),
            lambda F, x: F.pad(x, (8, 2, 0, -1), "replicate"),
            lambda F, x: F.pad(x, (6, 2, 1, 3), "circular"),
            lambda F, x: F.pad(x, (-1, 2, 1, -3), "circular"),
            lambda F, x: F.normalize(x),
            lambda F, x: F.normalize(x * (x > 1), 1, -1),
            lambda F, x: F.normalize(x * (x > 0), dim=0, eps=0.1),
            lambda F, x: F.conv2d(x[:, :, 1:, 1:], x[:, :, :3, 2:4], padding=1),
            lambda F, x: F.linear(x.swapaxes(1, 3), x[0, :, 0, 0]),
        ],
    )
    def test_function(self, call):
        check_call(lambda x: call(F, x), lambda x: call(TF, x), noise(IMAGE))

    @pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS)
    def test_an_empty_batch(self, name, args, options, shape):
        ours, theirs = twins(layer(name, *args, **options))
        x = noise((0, *shape[1:]))
        assert_close(ours.eval()(pw.tensor(x)), theirs.eval()(torch.tensor(x)))

    @pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS + MORE_LAYERS)
    def test_the_subclass_is_kept(self, name, args, options, shape):
        class Mine(pw.Tensor):
            pass

        assert type(layer(name, *args, **options)(nn)(Mine(noise(shape)))) is Mine


def test_max_pooling_of_values_that_are_not_finite():
    x = np.array([[[-np.inf, -np.inf, 1, np.nan, 2, np.inf, np.inf]]], np.float32)
    check_call(nn.MaxPool1d(2, padding=1), torch.nn.MaxPool1d(2, padding=1), x)


@pytest.mark.parametrize("limit", [0, layers.MAX_COMPARISONS])
def test_embedding(limit, monkeypatch):
    monkeypatch.setattr(layers, "MAX_COMPARISONS", limit)
    check_module(layer("Embedding", 5, 3, padding_idx=-2), np.array([[0, 3, 1], [1, 1, 4]]))
    assert not nn.Embedding(5, 3, padding_idx=2).weight[2].any()
    table = nn.Embedding.from_pretrained(noise((5, 3)))
    assert not table.weight.requires_grad
    with pytest.raises(IndexError, match="-1 is not in range"):
        table(pw.tensor([0, 1]) - 1).numpy()


@pytest.mark.parametrize(
    ("make", "shape", "kernels"),
    [
        (layer("Linear", 16, 8), (2, 5, 16), 4),
        (layer("Conv2d", 4, 8, 3, padding=1), IMAGE, 4),
        (layer("MaxPool2d", 2), IMAGE, 3),
        (layer("LayerNorm", 128), (16, 64, 128), 4),
    ],
)
def test_a_layer_and_its_gradients_take_few_kernels(make, shape, kernels):
    module, x = make(nn), pw.tensor(noise(shape), requires_grad=True)
    seed = pw.tensor(noise(module(x).shape))
    pw.eval(*module.parameters(), x)
    before = pw.stats().dispatches
    module(x).backward(seed)
    assert pw.stats().dispatches - before <= kernels


def test_one_hot():
    labels = np.array([[2, 0], [1, 3]])
    assert_close(F.one_hot(labels), TF.one_hot(torch.tensor(labels)))
    with pytest.raises(ValueError, match="3 is not in range"):
        F.one_hot(labels, 3)


def test_dropout():
    x = pw.ones((50, 40, 2, 2)).requires_grad_()
    result = nn.Dropout(0.2)(x)
    result.sum().backward()
    assert set(result.numpy().flat) == {0, 1.25}
    assert abs(result.numpy().mean() - 1) < 0.03
    np.testing.assert_array_equal(x.grad.numpy(), result.numpy())
    assert set(nn.Dropout2d()(x).numpy().sum((2, 3)).flat) == {0, 8}
    assert not F.dropout(x, 1.0).any()
    assert nn.Dropout().eval()(x) is x


def test_a_jitted_network_trains_as_pytorch_does():
    def make(nn):
        features = nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.BatchNorm2d(6)
        return nn.Sequential(*features, nn.Flatten(), nn.Linear(96, 3))

    def stepper(model, no_grad):
        def step(x):
            model.zero_grad()
            loss = (model(x) ** 2).mean()
            loss.backward()
            with no_grad():
                for param in model.parameters():
                    param -= 0.05 * param.grad
            return loss.detach()

        return step

    ours, theirs = twins(make)
    step, twin_step = pw.jit(stepper(ours, pw.no_grad)), stepper(theirs, torch.no_grad)
    for seed, training in enumerate([True, True, False, True, False]):
        ours.train(training)
        theirs.train(training)
        x = noise((4, 1, 8, 8), seed)
        assert_close(step(pw.tensor(x)), twin_step(torch.tensor(x)))
    for key, value in theirs.state_dict().items():
        assert_close(ours.state_dict()[key], value)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nn.Linear(6, 2)(x.astype(pw.float64)), pw.DTypeError, "input is float64"),
        (lambda x: nn.Conv2d(4, 2, 1)(x.astype(int)), pw.DTypeError, "needs floats"),
        (lambda x: nn.LayerNorm(6).half()(x), pw.DTypeError, "float16"),
        (lambda x: nn.Linear(5, 2)(x), pw.ShapeError, r"\(2, 4, 7, 6\) and weight \(2, 5\)"),
        (lambda x: nn.Conv2d(3, 2, 1)(x), pw.ShapeError, "channels"),
        (lambda x: nn.Conv2d(4, 3, 1, groups=2), ValueError, "groups=2"),
        (lambda x: nn.Conv2d(4, 3, 1, 2, "same"), ValueError, r"stride=\(2, 2\)"),
        (lambda x: nn.ConvTranspose2d(4, 3, 2, 2, 0, 2)(x), pw.ShapeError, "output_padding"),
        (lambda x: nn.ConvTranspose2d(4, 3, 2, 2)(x, (16, 12)), pw.ShapeError, "cannot give"),
        (lambda x: nn.MaxPool2d(8)(x), pw.ShapeError, "kernel_size=8"),
        (lambda x: nn.BatchNorm1d(4)(x), pw.ShapeError, "2 or 3 axes"),
        (lambda x: nn.BatchNorm2d(3)(x), pw.ShapeError, r"shape \(4,\)"),
        (lambda x: nn.BatchNorm1d(4)(x[:1, :, 0, 0]), pw.ShapeError, "1 value per channel"),
        (lambda x: nn.LayerNorm(7)(x), pw.ShapeError, "normalized_shape"),
        (lambda x: nn.Embedding(4, 2)(x), pw.DTypeError, "integers"),
        (lambda x: F.interpolate(x, 3, mode="cubic"), ValueError, "bicubic"),
        (lambda x: F.pad(x, (6, 0), "reflect"), pw.ShapeError, "too wide"),
        (lambda x: nn.Dropout(1.5), ValueError, "1.5"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(pw.ones(IMAGE))
