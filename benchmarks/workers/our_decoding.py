"""pyweb_tensor on the decoding rows: a pipeline's model and its loop, without the tokenizer."""

import statistics
import time
from typing import Any

import numpy as np

import pyweb_tensor as pw
from benchmarks import decoding
from benchmarks.decoding import BLOCK, TILE, WORDS, Decoding
from benchmarks.protocol import Job, Measurement
from benchmarks.work import Work
from benchmarks.workers.launches import wait, watch_memory
from benchmarks.workers.tasks import Timer

LARGE_LIMIT = 8192  # As `max_new_tokens`, which must not matter.
REPEATS = 3
NAMES = {
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    "attn_output": "self_attn.o_proj",
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
}


async def prepare_decoding(job: Job, _task: str, work: Work) -> Timer:
    from pyweb_tensor._src.backends.steps import run_async
    from pyweb_tensor.pipelines._generation import Decoder, Generation

    assert isinstance(work, Decoding)
    peak = watch_memory()
    model, file_bytes = build_model(work)
    await wait()
    pw.reset_peak_bytes()
    decoder = Decoder(model)

    async def generate(length: int, count: int) -> tuple[list[int], float, float]:
        """The tokens, the milliseconds until the first, and those of each later one."""
        start = time.perf_counter()
        generation = Generation(decoder, decoding.prompt(length), LARGE_LIMIT)
        await run_async(generation.advance())
        first = time.perf_counter()
        while len(generation.tokens) < count:
            await run_async(generation.advance())
        each = (time.perf_counter() - first) / max(len(generation.tokens) - 1, 1)
        return generation.tokens[:count], 1000 * (first - start), 1000 * each

    async def first_token() -> Measurement:
        tokens, ms, _ = await generate(work.prompt_lengths[0], 1)
        return Measurement(figures={"ms": ms}, samples=[tokens])

    if job["cold"]:
        return first_token
    for length in work.prompt_lengths:
        await generate(length, work.output[0])
    sizes = work.sizes
    cache_bytes = sizes.layers * decoding.CONTEXT * 2 * sizes.key_heads * TILE * 2
    memory = {"peak_bytes": peak(), "file_bytes": file_bytes, "cache_bytes": cache_bytes}

    async def timer() -> Measurement:
        figures, texts = {}, []
        for prefix, length in zip(("", "long_"), work.prompt_lengths, strict=True):
            tokens, firsts, others = zip(
                *[await generate(length, work.output[0]) for _ in range(REPEATS)], strict=True
            )
            figures[f"{prefix}ms"] = statistics.median(others)
            figures[f"{prefix}prompt_ms"] = statistics.median(firsts)
            texts.append(tokens[-1])
        return Measurement(figures=figures | memory, samples=texts)

    return timer


def build_model(work: Decoding) -> tuple[Any, int]:
    """The model, and the bytes of its weights."""
    from pyweb_tensor.pipelines._loading import build

    sizes, tiles, shapes = work.sizes, decoding.tiles(work.sizes), work.sizes.matrices()

    def repeated(tile: Any, name: str) -> pw.Tensor:
        rows = shapes[name][0]
        if name == WORDS:
            return pw.pad(pw.tensor(tile), [(0, rows - TILE), (0, 0)])
        return pw.tile(pw.tensor(tile), (rows // TILE, 1))

    def matrix(name: str) -> Any:
        codes, scale = tiles[name]
        if work.dtype == "float16":
            return repeated(tiles[name].values.astype(np.float16), name)
        words = np.ascontiguousarray(codes[:, ::2] | codes[:, 1::2] << 4).view(np.uint32)
        scales = np.full((TILE, codes.shape[1] // BLOCK), scale, np.float16)
        arrays = repeated(words, name), repeated(scales, name)
        pw.eval(*arrays)
        return pw.nn.PackedMatrix(*arrays, bits=4)

    weights = {"embed_tokens.weight": matrix(WORDS), "norm.weight": pw.ones(sizes.width)}
    for layer in range(sizes.layers):
        weights |= {f"layers.{layer}.{ours}.weight": matrix(name) for name, ours in NAMES.items()}
        for norm in ("input", "post_attention"):
            weights[f"layers.{layer}.{norm}_layernorm.weight"] = pw.ones(sizes.width)
    size = sum(
        x.nbytes
        for weight in weights.values()
        for x in ([weight] if isinstance(weight, pw.Tensor) else weight.buffers())
    )
    config = {
        "model_type": "llama",
        "hidden_size": sizes.width,
        "intermediate_size": sizes.inner,
        "num_hidden_layers": sizes.layers,
        "num_attention_heads": sizes.width // TILE,
        "num_key_value_heads": sizes.key_heads,
        "vocab_size": sizes.vocabulary,
        "max_position_embeddings": LARGE_LIMIT,
        "rms_norm_eps": decoding.EPS,
        "tie_word_embeddings": True,
    }
    return build(config, weights, "float16"), size
