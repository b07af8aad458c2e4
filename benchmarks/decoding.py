"""The decoding rows: models of Llama's shapes, with weights that cost nothing to make or check.

Each matrix repeats a seeded tile of 64 rows, which takes a GPU as long to read as any other. So all
the heads are alike, and the text is that of a model 64 wide, which NumPy follows in a moment.
"""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.work import Work

TILE = 64  # Also the width of a head, and the number of tokens that ever occur.
BLOCK = 32  # The weights that share a scale.
EPS, ROPE_BASE = 1e-5, 10000.0
CONTEXT = 2048
TOLERANCE = 0.1  # How far a chosen token's logit may be from the best. Their deviation is about 1.
FIRST_LETTER = ord("0")  # The text of token 0.
SPLIT_BYTES = 500_000_000  # wllama's docs advise files of at most 512 MB.
ALIGNMENT = 32
WORDS = "token_embd"


class Sizes(NamedTuple):
    width: int
    inner: int
    layers: int
    key_heads: int
    vocabulary: int

    def matrices(self) -> dict[str, tuple[int, int]]:
        """Their shapes, by GGUF's names. All the layers have the same tiles."""
        width, inner, keys = self.width, self.inner, self.key_heads * TILE
        return {
            WORDS: (self.vocabulary, width),
            **dict.fromkeys(("attn_q", "attn_output"), (width, width)),
            **dict.fromkeys(("attn_k", "attn_v"), (keys, width)),
            **dict.fromkeys(("ffn_gate", "ffn_up"), (inner, width)),
            "ffn_down": (width, inner),
        }


SIZES = {"135M": Sizes(576, 1536, 30, 3, 49152), "1.2B": Sizes(2048, 8192, 16, 8, 128256)}
SMALL = Sizes(128, 256, 2, 1, 384)


class Tile(NamedTuple):
    """Weights that both 4 bits and float16 hold exactly: `(codes - 8) * scale`."""

    codes: NDArray[np.uint8]
    scale: float

    @property
    def values(self) -> NDArray[np.float32]:
        return ((self.codes - 8.0) * self.scale).astype(np.float32)


def tiles(sizes: Sizes) -> dict[str, Tile]:
    """In the table of words, the rows after the first tile are zeros, and so are never chosen."""
    rng, found = np.random.default_rng(0), {}
    for name, (_, columns) in sizes.matrices().items():
        codes = rng.integers(1, 16, (TILE, TILE if name == WORDS else columns), np.uint8)
        codes = np.tile(codes, (1, columns // codes.shape[1]))
        spread = np.linalg.norm(_folded(codes - 8.0), axis=1).mean()
        found[name] = Tile(codes, 2.0 ** round(-np.log2(spread)))
    return found


def _folded(tile: NDArray[Any]) -> NDArray[Any]:
    """What a tile does to a vector that repeats too."""
    folded: NDArray[Any] = tile.reshape(TILE, -1, TILE).sum(axis=1)
    return folded


def prompt(length: int) -> list[int]:
    return [*map(int, np.random.default_rng(length).integers(TILE, size=length))]


@dataclass(frozen=True)
class Decoding(Work):
    """Greedy text after each of some prompts. The samples are the tokens of each text."""

    sizes: Sizes = SMALL
    prompt_lengths: tuple[int, ...] = ()

    def files(self) -> tuple[str, str]:
        """What `write_gguf` makes."""
        stem = f"llama-{self.sizes.width}-{self.dtype}"
        return f"{stem}.json", f"{stem}.bin"


def decoding(name: str, dtype: str, small: bool) -> Decoding:
    sizes, lengths = (SMALL, (16, 24)) if small else (SIZES[name], (16, 1500))
    return Decoding(
        "generate",
        inputs=(),
        output=(4 if small else 128,),
        run=float,
        dtype=dtype,
        agree=partial(_are_greedy, sizes, lengths),
        sizes=sizes,
        prompt_lengths=lengths,
    )


def _are_greedy(sizes: Sizes, lengths: tuple[int, ...], texts: list[list[int]], _: Any) -> bool:
    """Whether each token is as good as the likeliest, given those before it."""
    for length, tokens in zip(lengths, texts, strict=False):
        if not tokens or not all(0 <= token < TILE for token in tokens):
            return False
        found = logits(sizes, prompt(length) + tokens[:-1])[length - 1 :]
        if (found.max(axis=1) - found[range(len(tokens)), tokens]).max() > TOLERANCE:
            return False
    return bool(texts)


def logits(sizes: Sizes, ids: list[int]) -> NDArray[np.float32]:
    """Those of the first tile of words, after each token."""
    made = tiles(sizes)
    matrices = {name: _folded(tile.values).T for name, tile in made.items()}
    angles = np.outer(range(len(ids)), ROPE_BASE ** -np.linspace(0, 1, TILE // 2, endpoint=False))
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    is_seen = np.tri(len(ids), dtype=bool)

    def normed(x: Any) -> Any:
        return x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + EPS)

    def rotated(x: Any) -> Any:
        a, b = np.split(x, 2, axis=1)
        return np.hstack([a * cos - b * sin, b * cos + a * sin])

    x = made[WORDS].values[ids, :TILE]
    for _ in range(sizes.layers):
        q, k, v = (normed(x) @ matrices[f"attn_{part}"] for part in "qkv")
        weights = np.exp(rotated(q) @ rotated(k).T * TILE**-0.5) * is_seen
        x = x + weights @ v / weights.sum(axis=1, keepdims=True) @ matrices["attn_output"]
        gate, up = (normed(x) @ matrices[f"ffn_{part}"] for part in ("gate", "up"))
        x = x + gate / (1 + np.exp(-gate)) * up @ matrices["ffn_down"]
    found: NDArray[np.float32] = normed(x) @ matrices[WORDS]
    return found


# The same model for llama.cpp.

UINT16, UINT32, INT32, FLOAT32, BOOL, STRING, ARRAY = 2, 4, 5, 6, 7, 8, 9  # GGUF's types of values.
FORMATS = {UINT16: "H", UINT32: "I", INT32: "i", FLOAT32: "f", BOOL: "?"}
TENSOR_TYPES = {"float32": 0, "float16": 1, "q4": 2}
NORMAL, UNKNOWN, CONTROL, BYTE = 1, 2, 3, 6  # The types of tokens.

Run = tuple[bytes, int]  # Some bytes, and how many times they come in a row.


class Stored(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    runs: list[Run]

    @property
    def size(self) -> int:
        return sum(len(data) * count for data, count in self.runs)


def write_gguf(work: Decoding, folder: Path) -> None:
    """The split GGUF files, as a small file of pieces and a list of each file's runs of those."""
    splits: list[list[Stored]] = [[]]
    for tensor in _tensors(work):
        if splits[-1] and sum(each.size for each in splits[-1]) + tensor.size > SPLIT_BYTES:
            splits.append([])
        splits[-1].append(tensor)
    files = []
    for number, tensors in enumerate(splits):
        settings = {} if number else _settings(work.sizes)
        settings["split.no"], settings["split.count"] = (UINT16, number), (UINT16, len(splits))
        settings["split.tensors.count"] = INT32, sum(map(len, splits))
        files.append([(_header(settings, tensors), 1), *(r for x in tensors for r in x.runs)])
    pieces = {data: 0 for runs in files for data, _ in runs}
    starts = dict(zip(pieces, np.cumsum([0, *map(len, pieces)]).tolist(), strict=False))
    listing = [[(starts[data], len(data), count) for data, count in runs] for runs in files]
    prompts = ["".join(chr(FIRST_LETTER + n) for n in prompt(n)) for n in work.prompt_lengths]
    description = {"files": listing, "prompts": prompts, "context": CONTEXT}
    names = work.files()
    (folder / names[0]).write_text(json.dumps(description | {"firstLetter": FIRST_LETTER}))
    (folder / names[1]).write_bytes(b"".join(pieces))


def _tensors(work: Decoding) -> Iterator[Stored]:
    """Each takes a multiple of `ALIGNMENT` bytes."""
    sizes, shapes = work.sizes, work.sizes.matrices()
    encoded = {name: _encoded(name, tile, work.dtype) for name, tile in tiles(sizes).items()}
    ones, words = [(np.ones(sizes.width, "<f4").tobytes(), 1)], encoded.pop(WORDS)
    runs = [(words, 1), (bytes(len(words)), sizes.vocabulary // TILE - 1)]
    yield Stored(f"{WORDS}.weight", shapes[WORDS], work.dtype, runs)
    yield Stored("output_norm.weight", (sizes.width,), "float32", ones)
    for layer in range(sizes.layers):
        for name in ("attn_norm", "ffn_norm"):
            yield Stored(f"blk.{layer}.{name}.weight", (sizes.width,), "float32", ones)
        for name, data in encoded.items():
            runs = [(data, shapes[name][0] // TILE)]
            yield Stored(f"blk.{layer}.{name}.weight", shapes[name], work.dtype, runs)


def _encoded(name: str, tile: Tile, dtype: str) -> bytes:
    if name in ("attn_q", "attn_k"):  # llama.cpp rotates neighbours, not the halves of a head.
        tile = tile._replace(codes=tile.codes[np.arange(TILE).reshape(2, -1).T.ravel()])
    if dtype == "float16":
        return tile.values.astype("<f2").tobytes()
    low, high = np.split(tile.codes.reshape(-1, BLOCK), 2, axis=1)
    scales = np.full((len(low), 1), tile.scale, "<f2").view(np.uint8)
    return np.hstack([scales, low | high << 4]).tobytes()


def _settings(sizes: Sizes) -> dict[str, tuple[int, Any]]:
    tokens = {chr(FIRST_LETTER + n): NORMAL for n in range(TILE)}
    tokens |= {"<unk>": UNKNOWN, "<s>": CONTROL, "</s>": CONTROL}
    tokens |= {f"<0x{byte:02X}>": BYTE for byte in range(256)}
    tokens |= {f"word{n}": NORMAL for n in range(sizes.vocabulary - len(tokens))}
    counts = {
        "llama.context_length": CONTEXT,
        "llama.embedding_length": sizes.width,
        "llama.feed_forward_length": sizes.inner,
        "llama.block_count": sizes.layers,
        "llama.attention.head_count": sizes.width // TILE,
        "llama.attention.head_count_kv": sizes.key_heads,
        "llama.rope.dimension_count": TILE,
        "tokenizer.ggml.unknown_token_id": TILE,
        "tokenizer.ggml.bos_token_id": TILE + 1,
        "tokenizer.ggml.eos_token_id": TILE + 2,
    }
    return {
        "general.architecture": (STRING, "llama"),
        **{key: (UINT32, count) for key, count in counts.items()},
        "llama.attention.layer_norm_rms_epsilon": (FLOAT32, EPS),
        "tokenizer.ggml.model": (STRING, "llama"),
        "tokenizer.ggml.tokens": (ARRAY, (STRING, [*tokens])),
        "tokenizer.ggml.token_type": (ARRAY, (INT32, [*tokens.values()])),
        "tokenizer.ggml.add_bos_token": (BOOL, False),
        "tokenizer.ggml.add_space_prefix": (BOOL, False),
    }


def _header(settings: dict[str, tuple[int, Any]], tensors: list[Stored]) -> bytes:
    header, offset = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings)), 0
    for key, (kind, value) in settings.items():
        header += _packed(STRING, key) + _packed(UINT32, kind) + _packed(kind, value)
    for tensor in tensors:
        rank, kind = len(tensor.shape), TENSOR_TYPES[tensor.dtype]
        header += _packed(STRING, tensor.name)
        header += struct.pack(f"<I{rank}QIQ", rank, *tensor.shape[::-1], kind, offset)
        offset += tensor.size
    return header + bytes(-len(header) % ALIGNMENT)


def _packed(kind: int, value: Any) -> bytes:
    if kind == STRING:
        return struct.pack("<Q", len(value)) + str(value).encode("ascii")
    if kind == ARRAY:
        inner, items = value
        return struct.pack("<IQ", inner, len(items)) + b"".join(_packed(inner, x) for x in items)
    return struct.pack("<" + FORMATS[kind], value)
