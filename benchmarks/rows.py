"""The rows of the tables. A new row is one line here; README.md has the details."""

from collections.abc import Callable, Mapping
from functools import cache

from benchmarks import blas, inference, kernels, numeric, training, transforms, work
from benchmarks.results import PEERS
from benchmarks.training import Training
from benchmarks.work import Work

# Measurements that are not rows of a table, but are chosen by name as rows are.
COPY = "copy"
STARTUP = "startup"
TINY_OP = "tiny-op"
CHAIN_MEMORY = "chain-memory"
SCALING = "scaling"
SCALING_FACTOR = 10
OTHER_TASKS = (COPY, STARTUP, TINY_OP, CHAIN_MEMORY, SCALING)

TRAINING_STEPS = ("train-mlp", "train-lenet", "train-gpt")
LONG_TRAINING = "train-mlp-long"
LONG_STEPS = 10_000

# Each emulated dtype, with the native one that its cost is measured against.
NATIVE = {"float64": "float32", "int64": "int32"}
DEPTH = 128  # onnx/depthwise.txt has it too.
# The peers that do a row on the GPU, if not all. The others lack it, or take quadratic time.
ONLY_PEERS = {
    **dict.fromkeys(TRAINING_STEPS, ("jax", "tfjs")),
    **dict.fromkeys(("matmul-float16", "model-minilm-1", "model-minilm-32"), ("jax", "ort")),
    **dict.fromkeys(("model-resnet-18", "model-gpt2"), ("ort",)),
    **dict.fromkeys(transforms.GRADIENTS, ("jax",)),
    "sort": ("jax", "tfjs", "ort"),
    "cumsum": ("jax", "tfjs", "ort"),
    "fft": ("jax",),
    "fft-2d": ("jax", "tfjs", "ort"),
    "solve": ("jax",),
    "cholesky": ("jax",),
    "normal": ("jax",),
}


def peers_of(task: str) -> tuple[str, ...]:
    return ONLY_PEERS.get(task, PEERS)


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


def memory_rows(small: bool) -> dict[str, Work]:
    """The numeric rows, run once for their working memory."""
    return {
        f"memory-{name}-{times}x": row
        for times in (1, 10)
        for name, row in numeric_rows(small, times).items()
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
        "model-resnet-18": inference.resnet(1, small),
        "model-gpt2": inference.gpt2(small),
    }


def blas_rows(small: bool) -> dict[str, Work]:
    n2048, n8192 = _size(2048, small), _size(8192, small)
    return {
        "saxpy": blas.saxpy(n8192**2),
        "sdot": blas.sdot(n8192**2),
        "sgemv-N": blas.sgemv(n8192, "N"),
        "sgemv-T": blas.sgemv(n8192, "T"),
        "sgemm-2048": blas.sgemm(n2048),
    }


GROUPS: dict[str, Callable[[bool], Mapping[str, Work]]] = {
    "peer": peer_rows,
    "shapes": shape_rows,
    "numeric": numeric_rows,
    "memory": memory_rows,
    "dtypes": dtype_rows,
    "training": training_rows,
    "models": model_rows,
    "blas": blas_rows,
    "kernels": kernels.kernel_rows,
    "loops": transforms.loop_rows,
    "vmap": transforms.gradient_rows,
}


@cache
def all_rows(small: bool) -> dict[str, Work]:
    # The copy's buffers are 512 MiB each: about ten times the largest GPU caches.
    copy = work.repeat(_size(4096, small) ** 2, times=8)
    grouped = {name: row for group in GROUPS.values() for name, row in group(small).items()}
    return {**grouped, COPY: copy}
