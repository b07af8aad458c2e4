"""A GGUF file as the folder of files that `transformers` would have for the same model."""

import json
import re
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.io import gguf
from pyweb_tensor._src.io.contents import CHUNK_BYTES, Contents, Progress
from pyweb_tensor._src.io.entries import Entry, Take
from pyweb_tensor._src.io.files import is_url, with_contents
from pyweb_tensor._src.io.sources import ModelSource, hub_file
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.reading import synchronize
from pyweb_tensor._src.tensor.tensor import Tensor, new_array
from pyweb_tensor.pipelines._gguf_settings import FILES, Json, Metadata, model_config
from pyweb_tensor.pipelines._quantizing import POSITIONS

T = TypeVar("T")

LLAMA_NAMES = {
    "token_embd": "embed_tokens",
    "output_norm": "norm",
    "output": "lm_head",
    "attn_norm": "layers.{}.input_layernorm",
    "attn_output": "layers.{}.self_attn.o_proj",
    "ffn_norm": "layers.{}.post_attention_layernorm",
    **{f"attn_{x}": f"layers.{{}}.self_attn.{x}_proj" for x in "qkv"},
    **{f"attn_{x}_norm": f"layers.{{}}.self_attn.{x}_norm" for x in "qk"},
    **{f"ffn_{x}": f"layers.{{}}.mlp.{x}_proj" for x in ("gate", "up", "down")},
}
GPT2_NAMES = {
    "token_embd": "wte",
    "position_embd": "wpe",
    "output_norm": "ln_f",
    "output": "lm_head",
    "attn_norm": "h.{}.ln_1",
    "attn_qkv": "h.{}.attn.c_attn",
    "attn_output": "h.{}.attn.c_proj",
    "ffn_norm": "h.{}.ln_2",
    "ffn_up": "h.{}.mlp.c_fc",
    "ffn_down": "h.{}.mlp.c_proj",
}
BERT_NAMES = {
    "token_embd": "embeddings.word_embeddings",
    "token_types": "embeddings.token_type_embeddings",
    "position_embd": "embeddings.position_embeddings",
    "token_embd_norm": "embeddings.LayerNorm",
    "attn_q": "encoder.layer.{}.attention.self.query",
    "attn_k": "encoder.layer.{}.attention.self.key",
    "attn_v": "encoder.layer.{}.attention.self.value",
    "attn_output": "encoder.layer.{}.attention.output.dense",
    "attn_output_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "ffn_up": "encoder.layer.{}.intermediate.dense",
    "ffn_down": "encoder.layer.{}.output.dense",
    "layer_output_norm": "encoder.layer.{}.output.LayerNorm",
}
NAMES = {"gpt2": GPT2_NAMES, "bert": BERT_NAMES}
NAME = re.compile(r"(?:blk\.(\d+)\.)?(\w+)\.(weight|bias)")
ROPE_FACTORS = "rope_freqs.weight"


def with_gguf_contents(
    location: str,
    revision: str | None,
    progress: Progress | None,
    use: Callable[[Contents], Steps[T]],
) -> Steps[T]:
    """What `use` makes of a path, a URL, or `owner/model/file.gguf` on the Hub."""
    if found := hub_file(location):
        source = ModelSource(found[0], revision=revision, progress=progress)
        return (yield from source.with_file(found[1], use))
    if revision:
        raise ValueError(f"only a model on the Hub has revisions, and {location} is not one")
    if not is_url(location) and not Path(location).expanduser().is_file():
        raise FileNotFoundError(
            f"there is no file {location}; name one on the Hub as owner/model/file.gguf"
        )
    return (yield from with_contents(location, use, progress, mapped=False))


class GGUFModel(ModelSource):
    """It makes up the JSON files from the metadata, and gives the tensors their usual names."""

    def __init__(self, contents: Contents, header: gguf.Header) -> None:
        super().__init__(".")
        self.name, self._contents = contents.name, contents
        self._tensors = {tensor.name: tensor for tensor in header.tensors}
        self._metadata = Metadata(header.metadata, contents.name)
        self._rope_factors = self._tensors.pop(ROPE_FACTORS, None)
        shapes = {name: tensor.shape for name, tensor in self._tensors.items()}
        self._config = model_config(self._metadata, shapes)

    @property
    def dtype(self) -> Any:
        """That of its matrices, or float16 if any is quantized."""
        kinds = [tensor.dtype for tensor in self._tensors.values() if len(tensor.shape) > 1]
        if any(isinstance(kind, gguf.Blocks) for kind in kinds):
            return pw.float16
        return max(kinds, key=kinds.count)

    def read(self, name: str) -> Steps[bytes | None]:
        found: Json | None = self._config
        if name != "config.json":
            make = FILES.get(name)
            found = make(self._metadata) if make else None
        elif factors := self._rope_factors:
            values = yield from self._contents.read(factors.start, factors.end - factors.start)
            pairs = self._config.get("head_dim", 0) // 2
            if (factors.dtype, factors.shape) != (pw.float32, (pairs,)) or not all(
                values.view("f4") > 0
            ):
                raise self._contents.damaged(f"{ROPE_FACTORS} is not {pairs} positive float32")
            self._config["rope_scaling"]["frequency_factors"] = values.view("f4").tolist()
        return None if found is None else json.dumps(found).encode()

    def parse_weights(self, take: Take) -> Steps[tuple[dict[str, Any], dict[str, str]]]:
        kind, found = self._config["model_type"], {}
        for tensor in self._tensors.values():
            name, (start, end, _, dtype, shape) = self._usual_name(tensor.name), tensor
            if isinstance(dtype, gguf.Blocks):
                weight = yield from self._packed(tensor, dtype)
                if len(shape) != 2 or POSITIONS.fullmatch(name):
                    weight = weight.dequantize().reshape(shape)
            else:
                is_turned = kind == "gpt2" and name.startswith("h.") and len(shape) == 2
                entry = Entry(start, end, name, dtype, shape[:: -1 if is_turned else 1])
                weight = yield from take(self._contents, entry._replace(is_column_major=is_turned))
            head_dim = self._config.get("head_dim", 1)
            is_rotated = kind == "llama" and re.search(r"\.[qk]_proj\.", name)
            if is_rotated and not shape[0] % head_dim:
                weight = _with_halves_apart(weight, head_dim)
            found[name] = weight
        return found, {}

    def _usual_name(self, name: str) -> str:
        """One that no layer has stays as it is, and the model then refuses it."""
        names = NAMES.get(self._config["model_type"], LLAMA_NAMES)
        match = NAME.fullmatch(name)
        if not match or match[2] not in names or bool(match[1]) != ("{}" in names[match[2]]):
            return name
        return f"{names[match[2]].format(match[1])}.{match[3]}"

    def _packed(self, tensor: gguf.Stored, blocks: gguf.Blocks) -> Steps[Any]:
        """A band of rows at a time, each of which reaches the device before the next is read."""
        rows = prod(tensor.shape[:-1])
        size, bands = (tensor.end - tensor.start) // rows, []
        step = max(CHUNK_BYTES // size, 1)
        for first in range(0, rows, step):
            count = min(step, rows - first)
            data = yield from self._contents.read(tensor.start + first * size, count * size)
            arrays = blocks.arrays(data, count)
            parts = {part: new_array(stored(x, devices.default)) for part, x in arrays.items()}
            pw.eval(*parts.values())
            yield from synchronize()
            bands.append(nn.PackedMatrix(bits=blocks.bits, columns=None, **parts))
        return nn.PackedMatrix.concatenate(bands)


def _with_halves_apart(weight: Any, head_dim: int) -> Any:
    """llama.cpp rotates neighbouring rows of a head, where `transformers` pairs its two halves."""

    def reordered(x: Tensor) -> Tensor:
        result = x.reshape(len(x) // head_dim, -1, 2, *x.shape[1:]).swapaxes(1, 2).reshape(x.shape)
        pw.eval(result := result.copy())
        return result

    if not isinstance(weight, nn.PackedMatrix):
        return reordered(weight)
    parts = {part: reordered(array) for part, array in weight.named_buffers()}
    return nn.PackedMatrix(bits=weight.packing.bits, columns=weight.shape[1], **parts)
