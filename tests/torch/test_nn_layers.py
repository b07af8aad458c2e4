"""Every layer beside PyTorch's: signature, repr, state, seeded start, values and gradients."""

import copy
import inspect
import io
import pickle
import warnings
from operator import attrgetter

import numpy as np
import pytest
from support.pytorch import assert_alike, ours, real

LINE, IMAGE, VOLUME, ROWS = (2, 4, 6), (2, 4, 6, 5), (2, 4, 4, 5, 4), (3, 4)
BY_RANK = {1: LINE, 2: IMAGE, 3: VOLUME}
CLASSES, SIGNS = np.array([1, 3, 0]), np.array([1, -1, 1], np.float32)
SHARES = np.linspace(0.05, 0.95, 12, dtype=np.float32).reshape(ROWS)
WEIGHTS = np.array([1, 2, 0.5, 3], np.float32)
PADDING = np.arange(4) >= np.array([[4], [2]])
CAUSAL = np.triu(np.ones((4, 4), bool), 1)
SMALL = {"dim_feedforward": 8, "dropout": 0.0}


class Case:
    """A layer's name and settings. Of its inputs, a shape stands for normal values."""

    def __init__(self, name, *args, **settings):
        self.name, self.args, self.settings = name, args, settings

    def on(self, *inputs, **options):
        self.inputs, self.options = inputs, options
        return self

    def build(self, torch):
        torch.manual_seed(3)
        args = [made(torch, x) for x in self.args]
        settings = {key: made(torch, x) for key, x in self.settings.items()}
        with warnings.catch_warnings(action="ignore"):
            return getattr(torch.nn, self.name)(*args, **settings)

    def run(self, torch, layer):
        """Results in training and after it, the gradients, and the state that is left."""
        inputs = [made(torch, normal(x, at)) for at, x in enumerate(self.inputs)]
        leaves = [x for x, given in zip(inputs, self.inputs, strict=True) if type(given) is tuple]
        leaves = [x.requires_grad_() for x in leaves]
        options = {key: made(torch, x) for key, x in self.options.items()}
        with warnings.catch_warnings(action="ignore"):
            results = flat(layer(*inputs, **options))
            tracked = [y for y in results if y.requires_grad]
            for y in tracked:
                y.backward(made(torch, normal(tuple(y.shape))), retain_graph=True)
            with torch.no_grad():
                later = [y.clone() for y in flat(layer.eval()(*inputs, **options))]
        grads = [x.grad for x in (*leaves, *layer.parameters())]
        return results, later, grads, dict(layer.state_dict()), repr(layer)


def normal(shape, seed=9):
    if type(shape) is not tuple:
        return shape
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def made(torch, x):
    if isinstance(x, Case):
        return x.build(torch)
    return torch.tensor(x) if isinstance(x, np.ndarray) else x


def flat(results):
    if isinstance(results, tuple):
        return [leaf for result in results for leaf in flat(result)]
    return [] if results is None else [results]


def ranked(rank):
    x, d = BY_RANK[rank], f"{rank}d"
    yield Case(f"Conv{d}", 4, 6, 3, 2, 1, groups=2).on(x)
    yield Case(f"Conv{d}", 4, 2, 2, padding="same", padding_mode="reflect", bias=False).on(x[1:])
    yield Case(f"ConvTranspose{d}", 4, 2, 3, 2, 1, 1, dilation=2).on(x)
    yield Case(f"LazyConv{d}", 2, 3, groups=2).on(x)
    yield Case(f"LazyConvTranspose{d}", 2, 2, 2).on(x, output_size=[2 * n + 1 for n in x[2:]])
    yield Case(f"BatchNorm{d}", 4, momentum=None if rank == 1 else 0.3).on(x)
    yield Case(f"InstanceNorm{d}", 4).on(x[1:])
    yield Case(f"InstanceNorm{d}", 4, affine=True, track_running_stats=True).on(x)
    yield from (Case(f"Lazy{kind}Norm{d}").on(x) for kind in ("Batch", "Instance"))
    yield Case(f"MaxPool{d}", 3, 2, 1, return_indices=True, ceil_mode=True).on(x)
    yield Case(f"AvgPool{d}", 3, padding=1, count_include_pad=False).on(x)
    yield Case(f"AdaptiveAvgPool{d}", 3).on(x)
    yield Case(f"AdaptiveMaxPool{d}", 3, True).on(x)
    yield Case(f"LPPool{d}", 2, 2).on(x)
    pooled = (1, 1, *[1] * (rank - 1), 2)
    yield Case(f"MaxUnpool{d}", 2).on(pooled, np.array([0, 3]).reshape(pooled))
    yield Case(f"Dropout{d}", 0.0).on(x)
    yield Case(f"ConstantPad{d}", 1, 2.5).on(x)
    for kind in "Zero", "Circular", "Reflection", "Replication":
        yield Case(f"{kind}Pad{d}", (1, 2) * rank).on(x)
    if rank > 1:
        samples = np.linspace(0.1, 0.9, 8 * rank, dtype=np.float32).reshape(2, 4, rank)
        yield Case(f"FractionalMaxPool{d}", 2, 2, _random_samples=samples).on(x)


PLAIN = """CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid
Mish PReLU ReLU ReLU6 SELU SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink Flatten
Softmax2d""".split()  # noqa: SIM905
ENCODER = Case("TransformerEncoderLayer", 6, 2, batch_first=True, **SMALL)
DECODER = Case("TransformerDecoderLayer", 6, 2, activation="gelu", norm_first=True, **SMALL)
CASES = [
    *(case for rank in BY_RANK for case in ranked(rank)),
    *(Case(name).on(LINE) for name in PLAIN),
    *(Case(name, 1).on(LINE) for name in ("Softmax", "Softmin", "LogSoftmax")),
    *(Case(name, 0.0).on(LINE) for name in ("Dropout", "AlphaDropout", "FeatureAlphaDropout")),
    Case("RReLU", 0.2, 0.2).on(LINE),
    Case("Threshold", 0.1, 2).on(LINE),
    Case("Unflatten", 1, (2, -1)).on(LINE),
    Case("Linear", 6, 3).on(LINE),
    Case("LazyLinear", 3, bias=False).on(LINE),
    Case("Bilinear", 4, 2, 5).on(ROWS, (3, 2)),
    Case("Embedding", 5, 3, -2).on(CLASSES),
    Case("Embedding", 5, 3, max_norm=0.5, scale_grad_by_freq=True).on(np.array([1, 1, 2])),
    Case("EmbeddingBag", 5, 3, padding_idx=0).on(CLASSES, np.array([0, 1])),
    Case("LayerNorm", 6).on(LINE),
    Case("LayerNorm", (4, 6), bias=False).on(LINE),
    Case("RMSNorm", 6).on(LINE),
    Case("GroupNorm", 2, 4).on(IMAGE),
    Case("SyncBatchNorm", 4, affine=False, track_running_stats=False).on(IMAGE),
    Case("LocalResponseNorm", 2, 0.5).on(IMAGE),
    *(Case(name, 2).on((1, 4, 2, 4)) for name in ("PixelShuffle", "PixelUnshuffle")),
    Case("ChannelShuffle", 2).on(IMAGE),
    Case("Unfold", 2, padding=1).on(IMAGE),
    Case("Fold", (3, 4), 2).on(LINE),
    Case("Upsample", scale_factor=2, mode="bicubic").on(IMAGE),
    Case("UpsamplingNearest2d", (3, 7)).on(IMAGE),
    Case("UpsamplingBilinear2d", scale_factor=(2, 1.5)).on(IMAGE),
    *(Case(name).on(ROWS, ROWS) for name in ("CosineSimilarity", "PairwiseDistance", "L1Loss")),
    Case("MSELoss", size_average=False).on(ROWS, ROWS),
    Case("SmoothL1Loss", reduce=False, beta=0.5).on(ROWS, ROWS),
    Case("HuberLoss", "sum", 0.5).on(ROWS, ROWS),
    Case("KLDivLoss", reduction="batchmean").on(ROWS, SHARES),
    Case("CrossEntropyLoss", WEIGHTS, ignore_index=3, label_smoothing=0.1).on(ROWS, CLASSES),
    *(Case(name, WEIGHTS).on(ROWS, CLASSES) for name in ("NLLLoss", "NLLLoss2d")),
    Case("Sequential", Case("Linear", 4, 4), Case("ReLU", True), Case("SiLU")).on(ROWS),
    Case("Sequential", Case("Sigmoid"), Case("Flatten", 0)).on(ROWS),
    Case("BCELoss", WEIGHTS).on(SHARES, SHARES.round()),
    Case("BCEWithLogitsLoss", pos_weight=WEIGHTS).on(ROWS, SHARES),
    Case("CTCLoss").on((5, 1, 4), np.array([[1, 2]]), np.array([5]), np.array([2])),
    Case("CosineEmbeddingLoss", -0.5).on(ROWS, ROWS, SIGNS),
    Case("GaussianNLLLoss", full=True).on(ROWS, ROWS, SHARES),
    Case("HingeEmbeddingLoss", 2.0).on((3,), SIGNS),
    Case("LinearCrossEntropyLoss", 4, 4, bias=True, weight=WEIGHTS).on(ROWS, CLASSES),
    Case("MarginRankingLoss", 0.5).on((3,), (3,), SIGNS),
    Case("MultiLabelMarginLoss").on((1, 4), np.array([[3, 0, -1, 1]])),
    Case("MultiLabelSoftMarginLoss", WEIGHTS).on(ROWS, SHARES.round()),
    Case("MultiMarginLoss", 2, 0.5, WEIGHTS).on(ROWS, CLASSES),
    Case("PoissonNLLLoss", full=True).on(ROWS, 4 * SHARES),
    Case("SoftMarginLoss").on((3,), SIGNS),
    Case("TripletMarginLoss", 2.0, swap=True).on(ROWS, ROWS, ROWS),
    Case("TripletMarginWithDistanceLoss", margin=2.0).on(ROWS, ROWS, ROWS),
    Case("AdaptiveLogSoftmaxWithLoss", 4, 6, [2, 4], 2.0).on(ROWS, np.array([5, 0, 2])),
    Case("RNN", 6, 3, 2, "relu", False).on(LINE),
    Case("GRU", 6, 3, batch_first=True, bidirectional=True).on(LINE, (2, 2, 3)),
    Case("LSTM", 4, 3, 2, bidirectional=True, proj_size=2).on((6, 2, 4)),
    Case("RNNCell", 4, 2, nonlinearity="relu").on(ROWS),
    Case("GRUCell", 4, 2, False).on(ROWS, (3, 2)),
    Case("LSTMCell", 4, 2).on(ROWS),
    Case("MultiheadAttention", 6, 2, batch_first=True).on(LINE, LINE, LINE, PADDING),
    Case("MultiheadAttention", 4, 2, 0, True, True, True, 3, 2).on(ROWS, (5, 3), (5, 2)),
    ENCODER.on(LINE, CAUSAL, is_causal=True),
    DECODER.on(LINE, (3, 4, 6)),
    Case("TransformerEncoder", ENCODER, 2).on(LINE, src_key_padding_mask=PADDING),
    Case("TransformerDecoder", DECODER, 2, Case("LayerNorm", 6)).on(LINE, LINE),
    Case("Transformer", 6, 2, 1, 1, batch_first=True, **SMALL).on(
        LINE, LINE, tgt_mask=CAUSAL, src_key_padding_mask=PADDING, memory_key_padding_mask=PADDING
    ),
]
each_case = pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=[pytest.mark.slow] if at % 12 else [])
        for at, case in enumerate(CASES)
    ],
)


@each_case
def test_a_seeded_layer_does_what_pytorchs_does(case):
    def trial(torch):
        layer = case.build(torch)
        return repr(layer), case.run(torch, layer), type(layer).__name__

    assert_alike(trial(ours), trial(real), 1e-3, 1e-4)


@each_case
def test_a_layer_is_copied_and_pickled(case):
    layer = case.build(ours)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert isinstance(twin, ours.nn.Module)
        assert (type(twin), repr(twin)) == (type(layer), repr(layer))
        assert list(twin.state_dict()) == list(layer.state_dict())


def carried_over(module):
    """PyTorch's pickle of its module, opened with our classes."""

    class Writer(pickle.Pickler):
        def persistent_id(self, x):
            if isinstance(x, real.Tensor):
                values = ours.tensor(x.detach().numpy())
                is_parameter = isinstance(x, real.nn.Parameter)
                tensors.append(ours.nn.Parameter(values) if is_parameter else values)
                return len(tensors) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, at):
            return tensors[at]

        def find_class(self, path, name):
            path = "torch.nn.functional" if path == "torch._C._nn" else path
            return super().find_class(f"pyweb_tensor.{path}" if "torch" in path else path, name)

    tensors, file = [], io.BytesIO()
    Writer(file).dump(module)
    return Reader(io.BytesIO(file.getvalue())).load()


@each_case
def test_a_layer_that_pytorch_pickled_runs(case):
    theirs = case.build(real)
    case.run(real, theirs)  # A lazy layer gets its shapes.
    theirs.train().zero_grad()
    assert_alike(case.run(ours, carried_over(theirs)), case.run(real, theirs), 1e-3, 1e-4)


def test_parameter_containers_that_pytorch_pickled():
    nn, ones = real.nn, real.ones(1)
    theirs = nn.ModuleList([nn.ParameterList([ones, 3]), nn.ParameterDict({"a": ones})])
    assert repr(carried_over(theirs)) == repr(theirs)


def public_names(module):
    return {name for name in dir(module) if not name.startswith("_")}


def test_nine_tenths_of_the_names_are_here():
    for path in "nn", "nn.utils":
        mine, theirs = (attrgetter(path)(torch) for torch in (ours, real))
        present = [name for name in public_names(theirs) if hasattr(mine, name)]
        assert len(present) >= 0.9 * len(public_names(theirs))


def layer_names():
    kinds = {name: getattr(ours.nn, name) for name in public_names(ours.nn)}
    return sorted(
        k for k, x in kinds.items() if inspect.isclass(x) and issubclass(x, ours.nn.Module)
    )


def test_every_layer_that_computes_has_a_case():
    holders = {"Module", "Container", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList"}
    others = {"DataParallel", "RNNBase", "RNNCellBase"}
    assert set(layer_names()) - {case.name for case in CASES} == holders | others


@pytest.mark.parametrize("method", ["__init__", "forward"])
def test_signatures_and_bases(method):
    def listed(kind):
        found = inspect.signature(getattr(kind, method)).parameters.values()
        return [(x.name, x.kind, getattr(x.default, "__name__", x.default)) for x in found]

    def bases(kind):
        return {base.__name__ for base in kind.__mro__} & set(names)

    names = layer_names()
    for name in names:
        mine, theirs = getattr(ours.nn, name), getattr(real.nn, name)
        assert bases(theirs) <= bases(mine), name
        if name not in (("RNNBase",) if method == "forward" else ("RNN", "LSTM", "GRU")):
            assert listed(mine) == listed(theirs), name
