"""Packing a checkpoint's matrices as they are read, and the file that holds them packed."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pyweb_tensor import nn
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.errors import DTypeError, FormatError, ShapeError
from pyweb_tensor._src.graph.functions.packed import PARTS
from pyweb_tensor._src.graph.functions.quantizing import BITS, BLOCK
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.io.contents import CHUNK_BYTES, Contents
from pyweb_tensor._src.io.entries import Entry, Loader
from pyweb_tensor._src.io.safetensors import STRUCTURE
from pyweb_tensor._src.io.sources import ModelSource
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of

# These lose the most from rounding: the tables of words, which give the logits, and attention's
# values. Queries and keys go with the values, since the three are one product.
WORDS = re.compile(r"(.*\.)?(embed_tokens|wte|word_embeddings|lm_head|proj_out)\.weight")
ATTENTION = re.compile(r".*\.([qkv](_proj|_lin)?|query|key|value|c_attn)\.weight")
# These are small, and no product has them.
POSITIONS = re.compile(r".*(wpe|position|token_type|relative_attention_bias).*")
TRANSPOSED = re.compile(r".*\.(c_attn|c_proj|c_fc)\.weight")  # In GPT-2.

PACKED, VERSION = "pyweb_tensor.packed", 1  # The file's key in the metadata.


def quantization_of(dtype: Any) -> str | None:
    return dtype if isinstance(dtype, str) and dtype in BITS else None


def kind_for(name: str, shape: Shape, quantization: str) -> str | None:
    """How to pack this weight of a model, if at all."""
    is_matrix = len(shape) == 2 and name.endswith(".weight") and min(shape) >= BLOCK
    if not is_matrix or POSITIONS.fullmatch(name):
        return None
    least = 6 if WORDS.fullmatch(name) else 5 if ATTENTION.fullmatch(name) else 4
    return f"q{max(BITS[quantization], least)}"


class Quantizer:
    """A `Take` that packs matrices a band of rows at a time, so that no floats pile up."""

    def __init__(self, quantization: str) -> None:
        self._quantization = quantization
        self._load = Loader()

    def __call__(self, contents: Contents, entry: Entry) -> Steps[Any]:
        kind = kind_for(entry.name, entry.shape, self._quantization)
        is_float = isinstance(entry.dtype, DType) and entry.dtype.kind == "f"
        if not (kind and is_float):
            return (yield from self._load(contents, entry))
        is_transposed = TRANSPOSED.fullmatch(entry.name)
        bands = []
        for band in [entry] if is_transposed or entry.is_column_major else _bands(entry):
            floats = yield from Loader()(contents, band)
            bands.append(nn.PackedMatrix.from_float(floats.T if is_transposed else floats, kind))
            # The read also keeps the uploads from running ahead of the device.
            if not (yield from read(node_of((abs(bands[-1].scales) < float("inf")).all()))):
                raise ValueError(
                    f"cannot quantize {entry.name!r} of {contents.name}: it has values that are "
                    "NaN, infinite or too large for a float16 scale"
                )
        return nn.PackedMatrix.concatenate(bands)


def _bands(entry: Entry) -> list[Entry]:
    rows, columns = entry.shape
    size = (entry.end - entry.start) // rows
    step = max(2 * CHUNK_BYTES // size, 1)
    spans = [(first, min(first + step, rows)) for first in range(0, rows, step)]
    return [
        entry._replace(
            start=entry.start + a * size, end=entry.start + b * size, shape=(b - a, columns)
        )
        for a, b in spans
    ]


def load_packed(source: ModelSource, quantization: str | None) -> Steps[Any]:
    """A model's tensors. Matrices are packed if the file has them so, or else by `quantization`."""
    take = Quantizer(quantization) if quantization else Loader()
    tensors, metadata = yield from source.parse_weights(take)
    return from_stored(tensors, metadata, source.name)


def to_stored(
    weights: Mapping[str, Any], metadata: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The tensors and the metadata of a safetensors file."""
    tensors: dict[str, Any] = {}
    matrices = {}
    for name, weight in weights.items():
        if isinstance(weight, nn.PackedMatrix):
            tensors |= {f"{name}.{part}": array for part, array in weight.named_buffers()}
            matrices[name] = {"bits": weight.packing.bits, "columns": weight.shape[1]}
        else:
            tensors[name] = weight
    description = {"version": VERSION, "matrices": matrices}
    kept = {key: text for key, text in metadata.items() if key != STRUCTURE}  # Its names are gone.
    return tensors, kept | {PACKED: json.dumps(description, separators=(",", ":"))}


def from_stored(tensors: dict[str, Any], metadata: Mapping[str, str], name: str) -> dict[str, Any]:
    """The tensors, with the arrays of each packed matrix replaced by it."""
    if PACKED not in metadata:
        return tensors
    try:
        description = json.loads(metadata[PACKED])
        version = description["version"]
        for key, matrix in description["matrices"].items() if version == VERSION else ():
            arrays = {part: tensors.pop(f"{key}.{part}", None) for part in PARTS}
            if arrays["codes"] is None or arrays["scales"] is None:
                raise ValueError(f"{key!r} lacks its codes or its scales")
            tensors[key] = nn.PackedMatrix(bits=matrix["bits"], columns=matrix["columns"], **arrays)
    except (ValueError, LookupError, TypeError, AttributeError, DTypeError, ShapeError) as error:
        raise FormatError(f"cannot load {name}: its {PACKED} is damaged ({error})") from None
    if version != VERSION:
        raise FormatError(
            f"cannot load {name}: its packed weights have version {version!r:.20}, and this "
            f"release reads version {VERSION}; upgrade pyweb-tensor"
        )
    return tensors
