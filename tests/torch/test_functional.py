"""`nn.functional` against PyTorch: names, signatures, values, gradients, dtypes and errors."""

import inspect
import math

import numpy as np
import pytest
from support.pytorch import agree, assert_alike, ours, real

import pyweb_tensor as pw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

F = ours.nn.functional
INF = math.inf


class R:
    """Stands for random floats of a shape, which are the same in both libraries."""

    def __init__(self, *shape, low=-2.0, high=2.0, tracked=True):
        self.shape, self.low, self.high, self.tracked = shape, low, high, tracked


class T:
    """Stands for a tensor of these values."""

    def __init__(self, values):
        self.values = values


def P(*shape, tracked=True):
    return R(*shape, low=0.1, high=0.9, tracked=tracked)


def case(name, *args, **options):
    return name, args, options


LINE, IMAGE, VOLUME = R(2, 4, 9), R(2, 4, 7, 6), R(2, 2, 5, 4, 6)
BY_RANK = {1: LINE, 2: IMAGE, 3: VOLUME}
ROWS, CLASSES, SIGNS = R(4, 5), T([1, 0, 4, 1]), T([1, -1, -1, 1])
TABLE, WORDS, BAGS = R(6, 3), T([1, 5, 1, 0, 2, 2, 4]), T([[1, 5, 1], [2, 2, 2]])
HIDDEN = T((np.arange(15).reshape(3, 5) % 4 == 1).tolist())
PADDED = T([[False] * 5, [False] * 3 + [True] * 2])
FRAMES, LABELS = R(8, 3, 5, high=0), T([[1, 1, 2], [3, 4, 0], [2, 0, 0]])
HEADS = R(2, 4, 3, 8), R(2, 2, 5, 8), R(2, 2, 5, 4)


def attention(*inputs, biased=False, zero=False, **options):
    inputs = inputs or (R(3, 2, 8), R(5, 2, 8), R(5, 2, 8))
    learned = [R(1, 1, 8) if biased else None] * 2
    weights = P(24, 8), R(24), *learned, zero, 0.0, P(8, 8), R(8)
    return case("multi_head_attention_forward", *inputs, 8, 2, *weights, **options)


def pools(rank):
    x, unbatched = BY_RANK[rank], R(*BY_RANK[rank].shape[1:])
    places = T(np.arange(2 * 2**rank).reshape(2, *[2] * rank) % 3)
    return [
        case(f"max_pool{rank}d", x, 3, 2, 1, 1, True, True),
        case(f"max_pool{rank}d_with_indices", unbatched, 2, 1, dilation=2),
        case(f"avg_pool{rank}d", x, 3, 2, 1, True, False),
        case(f"avg_pool{rank}d", unbatched, 2),
        case(f"lp_pool{rank}d", x, 2, 3, 2, True),
        case(f"lp_pool{rank}d", unbatched, INF, 2),
        case(f"adaptive_avg_pool{rank}d", unbatched, 3),
        case(f"adaptive_max_pool{rank}d", x, 3),
        case(f"adaptive_max_pool{rank}d_with_indices", unbatched, 4),
        case(f"max_unpool{rank}d", R(2, *[2] * rank), places, 2, output_size=[5] * rank),
        case(f"conv{rank}d", x, R(4, x.shape[1] // 2, *[2] * rank), R(4), 2, 1, 2, 2),
        case(f"conv{rank}d", unbatched, R(3, x.shape[1], *[2] * rank), padding="same"),
        case(f"conv_transpose{rank}d", x, R(x.shape[1], 2, *[3] * rank), R(4), 2, 1, 1, 2),
        case(f"conv_transpose{rank}d", unbatched, R(x.shape[1], 1, *[2] * rank), dilation=2),
        case(f"dropout{rank}d", x, 0.5, False),
        case("instance_norm", x, None, None, R(x.shape[1]), R(x.shape[1])),
        case("local_response_norm", x, rank + 1, 0.5),
        case("interpolate", x, 3, mode="area"),
        case("interpolate", x, scale_factor=1.7, mode="nearest-exact"),
        *(case("pad", x, (2, 1) * rank, mode) for mode in ("reflect", "replicate", "circular")),
    ]


PLAIN = "relu relu6 elu selu celu gelu silu mish sigmoid logsigmoid tanh softplus softsign"
PLAIN += " hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink leaky_relu rrelu"
IN_PLACE = "relu_ elu_ selu_ celu_ hardtanh_ leaky_relu_ rrelu_"
CASES = [
    *(case(name, R(4, 5, low=-7, high=7)) for name in f"{PLAIN} {IN_PLACE}".split()),
    *(case(name, ROWS, 0.3, 5.0) for name in ("threshold", "threshold_")),
    *(case(name, IMAGE, -2) for name in ("softmax", "softmin", "log_softmax")),
    case("glu", IMAGE, 1),
    case("celu", ROWS, 0.7, True),
    case("prelu", IMAGE, R(4)),
    case("softshrink", ROWS, 0.0),
    *(each for rank in BY_RANK for each in pools(rank)),
    case("lp_pool1d", LINE, -INF, 2),
    case("lp_pool1d", P(2, 3, 8), 1.5, 3),
    case("avg_pool3d", VOLUME, 2, divisor_override=3),
    case("adaptive_avg_pool3d", VOLUME, (None, 1, 4)),
    *(
        case(f"fractional_max_pool{rank}d{end}", x, 2, None, [0.6] * rank, _random_samples=phases)
        for rank, x in ((2, IMAGE), (3, VOLUME))
        for end, phases in (
            (end, P(*x.shape[:2], rank, tracked=False)) for end in ("", "_with_indices")
        )
    ),
    case("linear", R(2, 3, 4), R(5, 4), R(5)),
    case("linear", R(3, 4), R(5, 4), R(3, 1)),
    case("bilinear", R(2, 3, 4), R(2, 3, 2), R(5, 4, 2), R(5)),
    case("bilinear", R(4), R(2), R(5, 4, 2)),
    case("conv_tbc", R(6, 2, 3), R(2, 3, 4), R(4), 1),
    *(case(name, IMAGE, 0.0, True) for name in ("dropout", "alpha_dropout")),
    case("feature_alpha_dropout", IMAGE),
    case("batch_norm", LINE, R(4, tracked=False), P(4, tracked=False), R(4), R(4), True, 0.3),
    case("instance_norm", LINE, R(4, tracked=False), P(4, tracked=False), R(4), momentum=0.3),
    case("instance_norm", LINE, R(4, tracked=False), P(4, tracked=False), use_input_stats=False),
    case("group_norm", IMAGE, 2, R(4), R(4)),
    case("layer_norm", IMAGE, (7, 6), R(7, 6), R(7, 6)),
    case("rms_norm", LINE, (9,), R(9)),
    case("normalize", LINE, 3, [0, 2]),
    case("embedding", WORDS, TABLE, -1, None, 2.0, True),
    case("embedding", BAGS, TABLE, max_norm=1.5, norm_type=1.0),
    case("one_hot", BAGS),
    *(
        each
        for mode in ("sum", "mean", "max")
        for each in (
            case("embedding_bag", BAGS, TABLE, mode=mode, padding_idx=2),
            case("embedding_bag", WORDS, TABLE, T([0, 3, 3, 6]), mode=mode, padding_idx=5),
            case("embedding_bag", WORDS, TABLE, T([0, 2, 7]), mode=mode, include_last_offset=True),
        )
    ),
    case("embedding_bag", WORDS, TABLE, T([0, 4]), 1.0, mode="sum", per_sample_weights=R(7)),
    case("pad", IMAGE, (1, -2, 0, 3), value=1.5),
    case("unfold", IMAGE, (3, 2), (1, 2), (1, 0), (2, 1)),
    case("unfold", R(2, 9, 9), 3, 2, 0, 3),
    case("fold", R(2, 12, 16), (7, 6), (3, 2), (1, 2), (1, 0), (2, 1)),
    case("fold", R(8, 4), 4, 2, stride=2),
    case("pixel_shuffle", IMAGE, 2),
    case("pixel_unshuffle", R(2, 6, 9), 3),
    case("channel_shuffle", IMAGE, 2),
    case("native_channel_shuffle", R(2, 6, 2, 3, tracked=False), 2),
    *(
        case("interpolate", IMAGE, mode=mode, align_corners=corners, antialias=smooth, **size)
        for mode in ("bilinear", "bicubic")
        for corners in (False, True)
        for smooth in (False, True)
        for size in ({"size": (3, 11)}, {"scale_factor": (0.6, 1.3)})
    ),
    case("interpolate", IMAGE, (3, 11), mode="lanczos", antialias=True),
    case("interpolate", R(1, 2, 7, 6, tracked=False), scale_factor=(1.1, 2.1)),
    case("interpolate", LINE, None, 0.7, "linear", None, True),
    case("interpolate", VOLUME, (3, 7, 1), mode="trilinear", align_corners=True),
    *(case(name, IMAGE, (9, 4)) for name in ("upsample", "upsample_nearest", "upsample_bilinear")),
    *(
        case("grid_sample", x, R(2, *new, low=-3, high=3), mode, padding, corners)
        for padding, corners in (("zeros", False), ("border", True), ("reflection", False))
        for x, new, mode in (
            (IMAGE, (3, 5, 2), "bilinear"),
            (IMAGE, (3, 5, 2), "bicubic"),
            (VOLUME, (2, 3, 4, 3), "nearest"),
        )
    ),
    case("grid_sample", VOLUME, R(2, 2, 3, 4, 3), "bilinear", "reflection", True),
    case("affine_grid", R(2, 2, 3), [2, 1, 4, 5], False),
    case("affine_grid", R(2, 3, 4), [2, 1, 3, 1, 5], True),
    case("scaled_dot_product_attention", *HEADS, HIDDEN, enable_gqa=True),
    case("scaled_dot_product_attention", *HEADS, R(4, 1, 5), scale=0.3, enable_gqa=True),
    case("scaled_dot_product_attention", R(3, 8), R(5, 8), R(5, 2), is_causal=True),
    attention(attn_mask=HIDDEN, key_padding_mask=PADDED, biased=True, zero=True),
    attention(attn_mask=R(4, 3, 5), average_attn_weights=False, zero=True),
    attention(R(3, 8), R(5, 8), R(5, 8), biased=True, need_weights=False),
    attention(static_k=R(4, 6, 4), static_v=R(4, 6, 4)),
    attention(attn_mask=T(np.triu(np.ones((3, 5), bool), 3)), is_causal=True),
    attention(
        *(R(3, 2, 8), R(5, 2, 3), R(5, 2, 4)),
        use_separate_proj_weight=True,
        q_proj_weight=P(8, 8),
        k_proj_weight=P(8, 3),
        v_proj_weight=P(8, 4),
    ),
    case("cosine_similarity", ROWS, R(5), -1),
    case("pairwise_distance", ROWS, R(5), 3, keepdim=True),
    *(case("pdist", ROWS, p) for p in (0, 1, 2, INF)),
    *(
        case(name, *inputs, **(options | how))
        for how in ({}, {"reduction": "none"})
        for name, inputs, options in (
            *(case(name, ROWS, ROWS, weight=P(4, 5)) for name in ("mse_loss", "l1_loss")),
            case("huber_loss", ROWS, ROWS, delta=0.7, weight=P(4, 5)),
            case("smooth_l1_loss", ROWS, ROWS, beta=0.7),
            case("binary_cross_entropy", P(4, 5), P(4, 5), P(5, tracked=False)),
            case("binary_cross_entropy_with_logits", ROWS, P(4, 5), pos_weight=P(5, tracked=False)),
            case("kl_div", ROWS, P(4, 5)),
            case("nll_loss", ROWS, CLASSES, P(5, tracked=False), None, 4),
            case("cross_entropy", ROWS, CLASSES, label_smoothing=0.1),
            case("linear_cross_entropy", R(4, 3), R(5, 3), CLASSES, linear_bias=R(5)),
            case("poisson_nll_loss", P(4, 5), R(4, 5, low=0.2, high=4), False, True),
            case("gaussian_nll_loss", ROWS, ROWS, P(4), True, 0.4),
            case("gaussian_nll_loss", ROWS, ROWS, 0.5),
            case("soft_margin_loss", R(4), SIGNS),
            case("hinge_embedding_loss", R(4), SIGNS, 0.5),
            case("margin_ranking_loss", R(4), R(4), SIGNS, 0.5),
            case("cosine_embedding_loss", ROWS, ROWS, SIGNS, -0.5),
            case("multilabel_soft_margin_loss", ROWS, P(4, 5), P(5)),
            case("multi_margin_loss", ROWS, CLASSES, 2, 0.7, P(5, tracked=False)),
            case("multi_margin_loss", R(5), T(2)),
            case("multilabel_margin_loss", R(2, 4), T([[3, 0, -1, 1], [1, 1, 2, -1]])),
            case("triplet_margin_loss", ROWS, ROWS, ROWS, 0.7, 1, swap=True),
            case("triplet_margin_with_distance_loss", R(5), R(5), R(5), margin=3.0),
            case("ctc_loss", FRAMES, LABELS, T([8, 5, 7]), T([3, 2, 0])),
            case(
                "ctc_loss", FRAMES, T([1, 1, 2, 3, 0]), (3, 8, 6), (3, 1, 1), 4, zero_infinity=True
            ),
            case("ctc_loss", R(6, 4), T([2, 2]), T(6), T(2)),
        )
    ),
    case("mse_loss", ROWS, ROWS, False),
    case("l1_loss", ROWS, ROWS, None, False),
    case("cross_entropy", ROWS, CLASSES, size_average=False),
    case("kl_div", ROWS, ROWS, reduction="batchmean", log_target=True),
]


def made(torch, given, dtype):
    """The arguments in one library, and the leaves among them."""
    rng, leaves = np.random.default_rng(0), []

    def make(x):
        if isinstance(x, T):
            return torch.tensor(x.values)
        if not isinstance(x, R):
            return x
        # Distinct even as half types, since PyTorch's kernels break ties in several ways.
        spread = (rng.permutation(math.prod(x.shape)) + rng.random()) / math.prod(x.shape)
        values = torch.tensor((x.low + spread * (x.high - x.low)).reshape(x.shape))
        values = values.to(getattr(torch, dtype[0])).to(getattr(torch, dtype[-1]))
        if not x.tracked:
            return values
        leaves.append(values.requires_grad_())
        return values * 1

    return [*map(make, given[1])], {key: make(x) for key, x in given[2].items()}, leaves


def outcome(torch, given, *dtype):
    """The results, the arguments afterwards, and the gradients. Inputs pass through each dtype."""
    args, options, leaves = made(torch, given, dtype)
    results = getattr(torch.nn.functional, given[0])(*args, **options)
    results = [x for x in (results if isinstance(results, tuple) else [results]) if x is not None]
    if tracked := [x for x in results if x.requires_grad]:
        seeds = [torch.tensor(np.cos(np.arange(x.numel())).reshape(x.shape)) for x in tracked]
        sum((x * seed.to(x.dtype)).sum() for x, seed in zip(tracked, seeds, strict=True)).backward()
    gradients = [x.detach() * 0 if x.grad is None else x.grad for x in leaves]
    return results, [x for x in args if isinstance(x, torch.Tensor)], gradients


def each_case(cases):
    """Shaders take a while to compile, so only a few cases are quick."""
    marked = [
        pytest.param(given, id=f"{given[0]}-{at}", marks=[pytest.mark.slow] if at % 16 else [])
        for at, given in enumerate(cases)
    ]
    return pytest.mark.parametrize("given", marked)


@each_case(CASES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-7)])
def test_values_and_gradients(given, dtype, tolerance):
    agree(lambda torch: outcome(torch, given, dtype), tolerance, tolerance)


@each_case(CASES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 4e-3), ("bfloat16", 3e-2)])
def test_half_types_are_as_near_as_their_digits_allow(given, dtype, tolerance):
    """PyTorch's own half kernels round at each step or are missing, so its float32 ones judge."""
    results, _, gradients = outcome(ours, given, dtype)
    wanted, _, wanted_gradients = outcome(real, given, dtype, "float32")
    for found, expected in zip(results + gradients, wanted + wanted_gradients, strict=True):
        if expected.is_floating_point():
            assert found.dtype == getattr(ours, dtype)
            scale = max(expected.abs().max().item(), 1)
            assert_alike(found.float(), expected, tolerance, tolerance * scale)


def their_functions():
    plumbing = ("torch_function", "boolean_dispatch", "assert_int_or_pair")
    return {
        name: found
        for name, found in vars(real.nn.functional).items()
        if inspect.isroutine(found) and name[0].islower() and not any(x in name for x in plumbing)
    }


def test_nearly_every_name_is_there_and_has_a_case():
    missing = their_functions().keys() - set(F.__all__)
    assert missing == {"scaled_grouped_mm", "scaled_mm"}
    assert len(missing) < 0.1 * len(their_functions())
    assert set(F.__all__) - {name for name, _, _ in CASES} == {"grouped_mm", "gumbel_softmax"}
    with pytest.raises(AttributeError, match=r"torch\.nn\.functional\.scaled_mm is not in"):
        F.scaled_mm()


def test_every_parameter_is_there_in_its_place():
    checked = 0
    for name in F.__all__:
        theirs = their_functions()[name]
        if inspect.isfunction(theirs) and "args" not in inspect.signature(theirs).parameters:
            expected = list(inspect.signature(theirs).parameters)
            assert list(inspect.signature(getattr(F, name)).parameters)[: len(expected)] == expected
            checked += 1
    assert checked > 80


@pytest.mark.parametrize(
    "call",
    [
        lambda F, x: F.max_pool2d(x - 50, 3, 2, 1, return_indices=True),
        lambda F, x: (F.one_hot(x, np.int64(12)), F.one_hot(x, x.max() + 2)),
        lambda F, x: F.linear(x, x[0, 0]),
        lambda F, x: F.conv2d(x, x[:, :, :2, :2]),
        lambda F, x: (F.relu6(x), F.threshold(x, 3, -1), F.softsign(x), F.sigmoid(x)),
        lambda F, x: F.pairwise_distance(x, x * 2),
        lambda F, x: (F.mse_loss(x.float(), x.double() / 3), F.l1_loss(x / 7, x)),
        lambda F, x: F.layer_norm(x.half(), (5,), x[0, 0, 0].float(), x[0, 0, 1].float()),
        lambda F, x: F.batch_norm(x.bfloat16(), x[0, :, 0, 0].float(), x[0, :, 1, 1].float()),
        lambda F, x: F.interpolate((x * 23).byte(), (3, 8), mode="bicubic", antialias=True),
        lambda F, x: F.interpolate((x * 23).byte(), (7, 3), mode="bilinear"),
        lambda F, x: F.interpolate(x.byte(), (7, 3)),
        lambda F, x: F.softmax(x, 1, 3, x.double().dtype),
    ],
)
def test_integers_and_mixed_dtypes(call):
    values = np.arange(80).reshape(2, 2, 4, 5) * 7 % 11
    agree(lambda torch: call(torch.nn.functional, torch.tensor(values)), 1e-3, 1e-3)


@pytest.mark.parametrize(
    ("given", "error"),
    [
        (case("embedding", T([-1]), TABLE), IndexError),
        (case("embedding_bag", T([[0, -1]]), TABLE), IndexError),
        (case("embedding_bag", WORDS, TABLE, T([1, 3])), ValueError),
        (case("embedding_bag", WORDS, TABLE, T([0, 9])), ValueError),
        (case("embedding_bag", BAGS, TABLE, per_sample_weights=R(2, 3)), ValueError),
        (case("cross_entropy", ROWS, T([0, 1, 5, 2])), IndexError),
        (case("nll_loss", ROWS, T([0, 1, -1, 2])), IndexError),
        (case("multi_margin_loss", ROWS, T([0, 1, 5, 2])), IndexError),
        (case("multilabel_margin_loss", R(3), T([0, -2, 1])), IndexError),
        (case("ctc_loss", FRAMES, LABELS, (9, 8, 8), (1, 1, 1)), ValueError),
        (case("ctc_loss", FRAMES, LABELS, (8, 8, 8), (4, 1, 1)), ValueError),
        (case("ctc_loss", FRAMES, T([1, 2]), (8, 8, 8), (1, 1, 1)), ValueError),
        (case("gaussian_nll_loss", ROWS, ROWS, ROWS), ValueError),
        (case("max_unpool1d", R(1, 2), T([[0, 4]]), 2), IndexError),
        (case("max_unpool1d", R(1, 2), T([[0, 3]]), 2, output_size=[9]), ValueError),
        (case("fractional_max_pool2d", IMAGE, 3, 6), ValueError),
        (case("fold", R(2, 12, 15), (7, 6), (3, 2)), ValueError),
        (case("pixel_shuffle", IMAGE, 3), ValueError),
        (case("grid_sample", VOLUME, R(2, 1, 1, 1, 3), "bicubic"), ValueError),
        (case("affine_grid", R(2, 2, 2), [2, 1, 4, 5]), ValueError),
        (case("interpolate", IMAGE, 3, antialias=True), ValueError),
        (case("instance_norm", R(2, 3, 1)), ValueError),
        (case("bilinear", R(3), R(2), R(5, 4, 2)), ValueError),
        (attention(attn_mask=R(5, 3)), ValueError),
    ],
    ids=lambda x: x[0] if isinstance(x, tuple) else "",
)
def test_what_pytorch_refuses_raises(given, error):
    with pytest.raises((RuntimeError, ValueError, IndexError, NotImplementedError)):
        outcome(real, given, "float32")
    with pytest.raises(error, match=given[0].removesuffix("_bag")):
        outcome(ours, given, "float32")[0][0].tolist()


@pytest.mark.parametrize(
    ("first", "second", "ends"),
    [
        (R(12, 4), R(3, 4, 8), [4, 4, 12]),
        (R(3, 4, 8), R(8, 12), [4, 8, 12]),
        (R(4, 12), R(12, 8), [4, 12]),
        (R(2, 4, 8), R(2, 8, 4), None),
    ],
)
def test_grouped_products(first, second, ends):
    def program(torch):
        offs = ends and torch.tensor(ends, dtype=torch.int32)
        return outcome(torch, case("grouped_mm", first, second, offs=offs), "float32")

    agree(program)


def test_relu_passes_the_gradient_at_nan():
    def program(torch):
        x = torch.tensor([math.nan, -1.0, 0.0, 2.0], requires_grad=True)
        torch.nn.functional.relu(x).sum().backward()
        return x.grad

    agree(program)


def test_a_target_that_cannot_be_aligned_has_an_infinite_loss():
    def program(torch):
        args, _, _ = made(torch, case("", FRAMES, LABELS), ["float32"])
        return torch.nn.functional.ctc_loss(*args, (3, 1, 0), (3, 2, 0), reduction="none")

    agree(program)
    assert program(ours).tolist() == [INF, INF, 0]


@pytest.mark.parametrize(
    ("name", "shape", "shared"),
    [
        ("dropout3d", (40, 50, 2, 1, 2), 3),
        ("dropout3d", (2000, 2, 1, 2), 3),
        ("alpha_dropout", (2000,), 0),
        ("feature_alpha_dropout", (40, 50, 3), 1),
    ],
)
def test_dropouts_give_pytorchs_two_values_to_whole_channels(name, shape, shared):
    ours.manual_seed(0)
    found, expected = (
        np.array(getattr(torch.nn.functional, name)(torch.ones(shape), 0.3, True).tolist())
        for torch in (ours, real)
    )
    np.testing.assert_allclose(np.unique(found), np.unique(expected), 1e-5)
    assert not np.ptp(found, tuple(range(-shared, 0))).any()
    assert abs((found == found.min()).mean() - 0.3) < 0.04


def test_rrelu_draws_a_slope_for_each_negative_element():
    ours.manual_seed(0)
    x = ours.full((2000,), -2.0, requires_grad=True)
    y = F.rrelu(x, 0.1, 0.5, True)
    y.sum().backward()
    slopes = np.array(x.grad.tolist())
    np.testing.assert_allclose(y.tolist(), -2 * slopes, 1e-6)
    np.testing.assert_allclose(np.quantile(slopes, [0, 0.5, 1]), [0.1, 0.3, 0.5], atol=0.02)


def test_gumbel_softmax_draws_each_class_with_its_probability():
    chances, gradients = [0.1, 0.3, 0.6], []
    for hard in (False, True):
        ours.manual_seed(0)
        logits = ours.tensor(np.log([chances] * 4000).T.tolist(), requires_grad=True)
        drawn = F.gumbel_softmax(logits, 0.5, hard, dim=0)
        drawn[0].sum().backward()
        gradients.append(logits.grad.tolist())
    values = np.array(drawn.tolist())
    assert set(values.flat) == {0, 1}
    np.testing.assert_allclose(values.mean(1), chances, atol=0.03)
    np.testing.assert_allclose(*gradients, atol=1e-6)
    assert np.abs(gradients).max() > 0.4


GRID = np.linspace(-1.2, 1.3, 24, dtype="float32").reshape(1, 3, 4, 2)
TRANSFORMED = {
    "fold": lambda F, x, T: F.fold(F.unfold(x, 2) ** 2, (4, 4), 2),
    "grid_sample": lambda F, x, T: F.grid_sample(x, T(GRID) * x.mean(), align_corners=False),
    "unpool": lambda F, x, T: F.max_unpool2d(*F.max_pool2d(x * x, 2, return_indices=True), 2),
    "instance_norm": lambda F, x, T: F.instance_norm(x) * x,
    "bags": lambda F, x, T: F.embedding_bag(T([1, 5, 1, 0]), x.reshape(8, 4), T([0, 3])),
    "ctc_loss": lambda F, x, T: F.ctc_loss(
        F.log_softmax(x.reshape(8, 1, 4), 2), T([[1, 2]]), (7,), (2,)
    ),
}


@pytest.mark.parametrize("name", TRANSFORMED)
def test_under_jit_vmap_and_forward_mode(name):
    def loss(x):
        return (TRANSFORMED[name](pw.nn.functional, x, pw.tensor) ** 2).sum()

    values = np.random.default_rng(0).random((3, 1, 2, 4, 4), "float32")
    x = real.tensor(values, requires_grad=True)
    losses = [(TRANSFORMED[name](real.nn.functional, row, real.tensor) ** 2).sum() for row in x]
    sum(losses).backward()
    step, rows = pw.jit(pw.grad(loss)), pw.tensor(values)
    for found in (pw.vmap(pw.grad(loss))(rows), pw.stack([step(row.copy()) for row in rows])):
        np.testing.assert_allclose(found.numpy(), x.grad, 1e-3, 1e-4)
    slope = pw.jvp(loss, (rows[0],), (rows[1],))[1]
    np.testing.assert_allclose(float(slope), (x.grad[0].numpy() * values[1]).sum(), 1e-3, 1e-3)


@pytest.mark.parametrize(
    ("given", "most"),
    [
        (case("grid_sample", IMAGE, R(2, 3, 5, 2), "bicubic", "reflection"), 3),
        (case("affine_grid", R(2, 2, 3), [2, 1, 4, 5]), 1),
        (case("fold", R(2, 12, 25), (7, 6), (3, 2)), 1),
        (case("unfold", IMAGE, 3, padding=1), 2),
        (case("local_response_norm", IMAGE, 3), 1),
        (case("conv3d", VOLUME, R(3, 2, 2, 2, 2), padding=1), 1),
        (case("conv_transpose3d", VOLUME, R(2, 3, 2, 2, 2), stride=2), 1),
    ],
    ids=lambda x: x[0] if isinstance(x, tuple) else "",
)
def test_few_kernels(given, most):
    args, options, _ = made(ours, given, ["float32"])
    pw.eval([x for x in args if isinstance(x, ours.Tensor)])
    before = pw.stats().dispatches
    with ours.no_grad():
        pw.eval(getattr(F, given[0])(*args, **options))
    assert pw.stats().dispatches - before <= most


def test_the_gradient_of_resizing_a_long_signal_needs_no_matrix():
    """As a matrix, these weights would take 80 GB."""
    given = case("interpolate", R(1, 1, 100_000), scale_factor=2, mode="linear")
    agree(lambda torch: outcome(torch, given, "float32"), 1e-3, 1e-3)
