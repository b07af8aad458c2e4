"""The models of the decoding rows as GGUF files, for wllama."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.decoding import (
    BLOCK,
    CONTEXT,
    EPS,
    TILE,
    WORDS,
    Decoding,
    Sizes,
    Tile,
    prompt,
    tiles,
)

FIRST_LETTER = ord("0")  # The text of token 0.
SPLIT_BYTES = 500_000_000  # wllama's docs advise files of at most 512 MB.
ALIGNMENT = 32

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
