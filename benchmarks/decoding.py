"""The decoding rows: models of Llama's shapes, with weights that cost nothing to make or check.

Each matrix repeats a seeded tile of 64 rows, which takes a GPU as long to read as any other. So all
the heads are alike, and the text is that of a model 64 wide, which NumPy follows in a moment.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.work import Work

TILE = 64  # Also the width of a head, and the number of tokens that ever occur.
BLOCK = 32  # The weights that share a scale.
EPS, ROPE_BASE = 1e-5, 10000.0
CONTEXT = 2048
TOLERANCE = 0.1  # How far a chosen token's logit may be from the best. Their deviation is about 1.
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
