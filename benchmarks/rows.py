"""The rows of the tables. A new row is one line here; README.md has the details."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from benchmarks import (
    blas,
    decoding,
    inference,
    kernels,
    numeric,
    training,
    transforms,
    unchanged,
    work,
)
from benchmarks.results import (
    AUTO,
    CANVAS,
    COMPILED,
    COPY,
    CUDA,
    NUMPY,
    ORT,
    OUR_CPU,
    OURS,
    PEERS,
    STARTUP,
    TFJS_WASM,
    THREADS,
    WASM,
    WLLAMA,
)
from benchmarks.training import Training
from benchmarks.work import Work

FIRST = "first-"  # Begins the name of a row that is another one, from a cold start.
FIRST_TOKEN = f"{FIRST}decode-135M-float16"
TINY_OP = "tiny-op"
CHAIN_MEMORY = "memory-chain"
SCALING = "scaling"
SCALING_FACTOR = 10

TRAINING_STEPS = ("train-mlp", "train-lenet", "train-gpt")
LONG_TRAINING = "train-mlp-long"
LONG_STEPS = 10_000

# Each emulated dtype, with the native one that its cost is measured against.
NATIVE = {"float64": "float32", "int64": "int32"}
DEPTH = 128  # onnx/depthwise.txt has it too.
# The libraries of a group that do not run one of its rows: they lack it, or take seconds a launch.
LEFT_OUT = {
    "matmul-float16": ("tfjs",),
    **dict.fromkeys(
        ("model-resnet-18", "model-gpt2", "model-distilbert", "model-whisper"), ("jax",)
    ),
    **dict.fromkeys(("fft", "cholesky", "normal"), ("tfjs", ORT)),
    **dict.fromkeys(("torch-resnet", "torch-gpt"), (WASM, OUR_CPU)),
    "solve": PEERS,
    LONG_TRAINING: (*PEERS, CUDA),
    "read-short-kernel": (AUTO, NUMPY),
}


def _size(full: int, small: bool) -> int:
    """Shrink a dimension for a software adapter, keeping odd sizes odd."""
    return max(full // 32, 4) | (full & 1) if small else full


def peer_rows(small: bool) -> dict[str, Work]:
    """The rows that every library runs."""
    n1024, n2048, n4096, channels, side = (_size(n, small) for n in (1024, 2048, 4096, 128, 56))
    return {
        "matmul-1024": work.matmul(n1024, n1024, n1024),
        "matmul-2048": work.matmul(n2048, n2048, n2048),
        "matmul-4096": work.matmul(n4096, n4096, n4096),
        "chain": work.chain(n4096**2),
        "softmax": work.softmax(n4096),
        "sum": work.sum_all(n4096**2),
        "conv-3x3": work.conv(16, channels, side, window=3),
    }


def shape_rows(small: bool) -> dict[str, Work]:
    """The shapes that real work has."""
    n1000, n2048, n4096, n4097 = (_size(n, small) for n in (1000, 2048, 4096, 4097))
    long, batch, channels, side = (_size(n, small) for n in (65536, 1024, 128, 56))
    return {
        "matmul-1000": work.matmul(n1000, n1000, n1000),
        "matmul-4097": work.matmul(n4097, n4097, n4097),
        "matmul-aT-b": work.matmul(n2048, n2048, n2048, transpose_a=True),
        "matmul-a-bT": work.matmul(n2048, n2048, n2048, transpose_b=True),
        "matmul-tall": work.matmul(long, 32, 32),
        "matmul-thin": work.matmul(32, long, 32),
        "matmul-batched": work.matmul(32, 32, 32, batch=(batch,)),
        "matmul-float16": work.in_half(work.matmul(n2048, n2048, n2048)),
        "matrix-vector": work.matrix_vector(n4096),
        "vector-matrix": work.vector_matrix(n4096),
        "sum-axis-0": work.sum_axis(n4096, 0),
        "sum-axis-1": work.sum_axis(n4096, 1),
        "transpose": work.transpose(n4096),
        "add": numeric.add(n4096**2),
        "layer-norm": work.layer_norm(4 * n4096, batch),
        "attention-512": work.attention(1 if small else 8, _size(512, small)),
        "attention-4096": work.attention(1, n4096),
        "conv-1x1": work.conv(16, channels, side, window=1),
        "conv-depthwise": work.conv(16, DEPTH, side, window=3, groups=DEPTH),
        "upload": work.transferred(n2048**2, "upload"),
        "readback": work.transferred(n2048**2, "readback"),
    }


def numeric_rows(small: bool, times: int = 1) -> dict[str, Work]:
    """The rows that NumPy runs too, with about `times` the usual number of elements."""
    n1024, n2048, n4096 = (_size(n, small) for n in (1024, 2048, 4096))
    side = round(n2048 * times**0.5 / 8) * 8
    return {
        "sort": numeric.sort(times * n2048**2),
        "cumsum": numeric.cumsum(times * n2048**2),
        "fft": numeric.fft(times * n1024**2),
        "fft-2d": numeric.fft2(side),
        "solve": numeric.solve(side),
        "cholesky": numeric.cholesky(side),
        "normal": numeric.normal(times * n4096**2),
    }


def image_rows(small: bool, times: int) -> dict[str, Work]:
    """Calls of `ndimage` on a picture with about `times` the pixels of a 4K one."""
    side = round(_size(2880, small) * times**0.5 / 8) * 8
    return {
        "gaussian": numeric.image("gaussian_filter(a, 2)", side, "uint8"),
        "median": numeric.image("median_filter(a, 5)", side, "float32"),
        "rotate": numeric.image("rotate(a, 20, reshape=False)", side, "uint8"),
        "label": numeric.image("label(a > 0)[0]", side, "int32"),
        "distances": numeric.image("distance_transform_edt(a > -0.16)", side, "float64"),
    }


def memory_rows(small: bool) -> dict[str, Work]:
    """The chain, the numeric rows and the pictures, run once for their working memory."""
    return {CHAIN_MEMORY: peer_rows(small)["chain"]} | {
        f"memory-{name}-{times}x": row
        for times in (1, 10)
        for name, row in (numeric_rows(small, times) | image_rows(small, times)).items()
    }


def dtype_rows(small: bool) -> dict[str, Work]:
    """The same work in an emulated dtype and in a native one."""
    n1024, n2048, n4096 = (_size(n, small) for n in (1024, 2048, 4096))
    kinds = {
        "add": numeric.add(n4096**2),
        "exp": numeric.exp_chain(n4096**2),
        "sum": numeric.total(n4096**2),
        "matmul": numeric.square_product(n1024),
        "stencil": numeric.stencil(n4096),
        "sort": numeric.sort(n2048**2),
    }
    return {
        f"{dtype}-{name}": numeric.in_dtype(row, dtype)
        for emulated, native in NATIVE.items()
        for name, row in kinds.items()
        for dtype in (native, emulated)
        if name not in ("exp", "stencil") or dtype.startswith("float")
    }


def training_rows(small: bool) -> dict[str, Training]:
    """A step of Adam: forward, backward and update. The last row repeats the first for memory."""
    mlp = training.mlp(8, 16) if small else training.mlp(256, 512)
    return {
        "train-mlp": mlp,
        "train-lenet": training.lenet(2 if small else 128),
        "train-gpt": training.gpt(2, 8, 16, 1) if small else training.gpt(16, 128, 128, 4),
        LONG_TRAINING: mlp,
    }


def model_rows(small: bool) -> dict[str, Work]:
    """Inference. Every library gets the same ONNX graph."""
    return {
        "model-minilm-1": inference.minilm(1, small),
        "model-minilm-32": inference.minilm(2 if small else 32, small),
        "model-distilbert": inference.distilbert(small),
        "model-resnet-18": inference.resnet(1, small),
        "model-gpt2": inference.gpt2(small),
        "model-whisper": inference.whisper(small),
    }


def decoding_rows(small: bool) -> dict[str, Work]:
    models = ("135M", "float16"), ("1.2B", "float16"), ("1.2B", "q4")
    return {
        f"decode-{name}-{dtype}": decoding.decoding(name, dtype, small) for name, dtype in models
    }


def first_token_rows(small: bool) -> dict[str, Work]:
    return {FIRST_TOKEN: decoding_rows(small)[warm_name(FIRST_TOKEN)]}


def blas_rows(small: bool) -> dict[str, Work]:
    n2048, n8192 = _size(2048, small), _size(8192, small)
    return {
        "saxpy": blas.saxpy(n8192**2),
        "sdot": blas.sdot(n8192**2),
        "sgemv-N": blas.sgemv(n8192, "N"),
        "sgemv-T": blas.sgemv(n8192, "T"),
        "sgemm-2048": blas.sgemm(n2048),
    }


def wasm_rows(small: bool) -> dict[str, Work]:
    n512, n2048 = _size(512, small), _size(2048, small)
    return {"wasm-matmul": work.matmul(n512, n512, n512), "wasm-chain": work.plain_chain(n2048**2)}


def thread_rows(small: bool) -> dict[str, Work]:
    product = work.matmul(*[_size(1536, small)] * 3)
    return {f"wasm-threads-{n}": replace(product, options={"threads": n}) for n in (1, 2, 8)}


def copy_rows(small: bool) -> dict[str, Work]:
    """Its buffers are 512 MiB each: about ten times the largest GPU caches."""
    return {COPY: work.repeat(_size(4096, small) ** 2, times=8)}


def scaling_rows(small: bool) -> dict[str, Work]:
    """The samples are the least and the most of each case's answer over its size."""
    return {SCALING: Work(SCALING, (), (), run=float, reference=lambda: [1, 1])}


def startup_rows(small: bool) -> dict[str, Work]:
    return {"startup": work.matmul(*[64 if small else 256] * 3)}


def _first(rows: Callable[[bool], Mapping[str, Work]]) -> Callable[[bool], dict[str, Work]]:
    return lambda small: {FIRST + name: row for name, row in rows(small).items()}


@dataclass(frozen=True)
class Group:
    """Rows that make one table.

    Attributes:
        per_worker: How many of its rows pyweb_tensor prepares in about ten seconds.
        batch_scale: The length of its batches, over the usual.
        is_tuned: Its time is mostly in products, whose tiles pyweb_tensor tunes.
        is_cold: Each row is run once, in a browser that has compiled nothing.
        needs: The Python packages that its references need.
    """

    title: str
    rows: Callable[[bool], Mapping[str, Work]]
    libraries: tuple[str, ...] = (OURS,)
    per_worker: int = 10
    batch_scale: float = 1
    is_tuned: bool = False
    is_cold: bool = False
    needs: tuple[str, ...] = ()


EVERY_GPU = (OURS, *PEERS, CUDA)
TORCH, EXPORTERS = ("torch",), ("torch", "transformers", "onnx", "onnxruntime")
GROUPS = {
    "peer": Group("Against the peers", peer_rows, EVERY_GPU, is_tuned=True),
    "shapes": Group("More shapes", shape_rows, EVERY_GPU, is_tuned=True),
    "numeric": Group(
        "Sorts, scans, transforms, solvers and random numbers",
        numeric_rows,
        (*EVERY_GPU, NUMPY),
        per_worker=7,
    ),
    "memory": Group("Working memory", memory_rows, per_worker=8),
    "dtypes": Group(
        "The cost of 64 bits", dtype_rows, per_worker=15, is_tuned=True, batch_scale=0.5
    ),
    "blas": Group("BLAS", blas_rows, is_tuned=True),
    "kernels": Group("Python kernels, and the same in WGSL", kernels.kernel_rows, per_worker=20),
    "loops": Group("Loops", transforms.loop_rows),
    "vmap": Group("Per-sample gradients", transforms.gradient_rows, (OURS, "jax")),
    "tiny-op": Group(
        f"{work.TINY_OPS:,} eager ops on 8 elements",
        lambda small: {TINY_OP: work.tiny_ops()},
        (OURS, NUMPY),
    ),
    "scaling": Group("Scaling", scaling_rows, per_worker=1),
    "training": Group(
        "A training step",
        training_rows,
        (OURS, "jax", "tfjs", CUDA),
        per_worker=2,
        is_tuned=True,
        needs=TORCH,
    ),
    "programs": Group(
        "A step of a PyTorch program",
        unchanged.training_rows,
        (OURS, COMPILED, CUDA, WASM, OUR_CPU),
        per_worker=2,
        is_tuned=True,
        batch_scale=2,
        needs=TORCH,
    ),
    "simulations": Group(
        "A step of a NumPy program",
        unchanged.simulation_rows,
        (OURS, CUDA, WASM, NUMPY),
        per_worker=4,
        batch_scale=2,
    ),
    "reads": Group(
        "A step that ends in a blocking read",
        unchanged.read_rows,
        (OURS, CANVAS, AUTO, NUMPY),
        batch_scale=2,
    ),
    "calls": Group(
        "Single calls",
        unchanged.call_rows,
        (OURS, CUDA),
        per_worker=44,
        batch_scale=0.25,
        needs=(*TORCH, "scipy"),
    ),
    "wasm": Group("WebAssembly, on one thread", wasm_rows, (WASM, TFJS_WASM, NUMPY)),
    "threads": Group("WebAssembly, on threads", thread_rows, (THREADS,)),
    "copy": Group("Copy bandwidth", copy_rows, (COPY,)),
    "models": Group(
        "Models", model_rows, (OURS, "jax", ORT, CUDA), per_worker=2, is_tuned=True, needs=EXPORTERS
    ),
    "decoding": Group("Decoding", decoding_rows, (OURS, WLLAMA), per_worker=1),
    "first-token": Group("The very first token", first_token_rows, (OURS, WLLAMA), is_cold=True),
    "first-results": Group(
        "A model's first result", _first(model_rows), (OURS, ORT), is_cold=True, needs=EXPORTERS
    ),
    "first-steps": Group(
        "The first five steps of a PyTorch program",
        _first(unchanged.training_rows),
        is_cold=True,
        needs=TORCH,
    ),
    "startup": Group("From the import to a first product", startup_rows, (STARTUP,), is_cold=True),
}


@cache
def all_rows(small: bool) -> dict[str, Work]:
    return {name: row for group in GROUPS.values() for name, row in group.rows(small).items()}


@cache
def _groups_by_row() -> dict[str, Group]:
    return {name: group for group in GROUPS.values() for name in group.rows(False)}


def group_of(task: str) -> Group:
    return _groups_by_row()[task]


def libraries_of(task: str) -> list[str]:
    return [name for name in group_of(task).libraries if name not in LEFT_OUT.get(task, ())]


def warm_name(task: str) -> str:
    """The row whose reference and files a task uses."""
    return task.removeprefix(FIRST)
