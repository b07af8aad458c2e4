"""From tokens back to the pieces of a text."""

import re
from collections.abc import Callable
from functools import partial, reduce
from itertools import groupby
from typing import Any

from pyweb_tensor.pipelines._tokenizer import unsupported
from pyweb_tensor.pipelines._tokenizer.characters import Pattern
from pyweb_tensor.pipelines._tokenizer.pre_tokenizers import BYTE_SPELLINGS, prepend_scheme

Decoder = Callable[[list[str]], list[str]]

BYTES = {chr(BYTE_SPELLINGS.get(byte, byte)): byte for byte in range(256)}
BYTE_TOKEN = re.compile("<0x[0-9A-Fa-f]{2}>")
JOINED = (".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re")  # To the word before them.


def decoder(spec: Any) -> Decoder:
    match spec and spec["type"]:
        case None:
            return lambda tokens: [" ".join(tokens)]
        case "Sequence":
            steps = [decoder(each) for each in spec["decoders"]]
            return lambda tokens: reduce(lambda x, step: step(x), steps, tokens)
        case "ByteLevel":
            return lambda tokens: [b"".join(map(_bytes, tokens)).decode(errors="replace")]
        case "ByteFallback":
            return _with_fallback_bytes
        case "Fuse":
            return lambda tokens: ["".join(tokens)]
        case "Replace":
            pattern = Pattern.of(spec["pattern"])
            return lambda tokens: [pattern.replace(token, spec["content"]) for token in tokens]
        case "Strip":
            content = re.escape(spec["content"])
            ends = re.compile(rf"\A{content}{{,{spec['start']}}}|{content}{{,{spec['stop']}}}\Z")
            return lambda tokens: [ends.sub("", token) for token in tokens]
        case "Metaspace":
            mark, first = spec["replacement"], " " if prepend_scheme(spec) == "never" else ""
            return lambda tokens: [
                x.replace(mark, " " if at else first) for at, x in enumerate(tokens)
            ]
        case "BPEDecoder":
            return lambda tokens: [
                token.replace(spec["suffix"], " " if at < len(tokens) else "")
                for at, token in enumerate(tokens, 1)
            ]
        case "WordPiece":
            return partial(_word_pieces, spec["prefix"], spec["cleanup"])
    raise unsupported(f"the decoder {spec['type']}")


def cleaned_up(text: str) -> str:
    """Without the spaces before English punctuation and contractions."""
    for ending in JOINED:
        text = text.replace(f" {ending}", ending.rstrip())
    return text


def _bytes(token: str) -> bytes:
    """An added token may be plain text."""
    return bytes(BYTES[x] for x in token) if BYTES.keys() >= set(token) else token.encode()


def _with_fallback_bytes(tokens: list[str]) -> list[str]:
    pieces: list[str] = []
    for are_bytes, run in groupby(tokens, lambda token: bool(BYTE_TOKEN.fullmatch(token))):
        if not are_bytes:
            pieces += run
            continue
        data = bytes(int(token[3:5], 16) for token in run)
        try:
            pieces.append(data.decode())
        except UnicodeDecodeError:
            pieces += "\N{REPLACEMENT CHARACTER}" * len(data)
    return pieces


def _word_pieces(prefix: str, cleans_up: bool, tokens: list[str]) -> list[str]:
    rest = [x.removeprefix(prefix) if x.startswith(prefix) else f" {x}" for x in tokens[1:]]
    pieces = tokens[:1] + rest
    return [cleaned_up(x).replace(" do not", " don't") for x in pieces] if cleans_up else pieces
