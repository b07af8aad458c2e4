"""Layers whose weights take 4 to 8 bits each, in memory and through the product."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from operator import index
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import HALVES, as_dtype, float32, int8, uint8, uint32
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.gather import checked, within
from pyweb_tensor._src.graph.functions.packed import PARTS, Packing, packed_product, packed_rows
from pyweb_tensor._src.graph.functions.quantizing import BITS, quantized
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.node import Node, cast
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike, DTypeLike
from pyweb_tensor.nn._linear import Embedding, Linear
from pyweb_tensor.nn._module import Module
from pyweb_tensor.nn.functional._operands import like

FLOATS = (float32, *HALVES)


def _bits_of(dtype: str) -> int:
    if not isinstance(dtype, str) or dtype not in BITS:
        raise DTypeError(f"quantize: dtype has to be one of {', '.join(BITS)}, got {dtype!r}")
    return BITS[dtype]


class PackedMatrix(Module):
    """Weights that are `(code - zero) * scale * subscale - minimum * subminimum`.

    Each array has a row for each row of the matrix. Those of numbers have one for each block of
    columns, and may be float32, a half type, int8 or uint8.

    Args:
        codes: uint8 or uint32, filled from the lowest bit up with codes of 8 bits, or else with the
            low 4 bits of each.
        scales: The only numbers that are needed.
        bits: Of a code: 4, 5, 6 or 8.
        columns: Of the matrix, if the arrays are padded.
        others: `high` has the rest of each code of 5 or 6 bits. `subscales`, `zeros`, `minima` and
            `subminima` are numbers. Without `zeros`, the zero is `2 ** (bits - 1)`, or 0
            if there are `minima`.
    """

    def __init__(
        self,
        codes: ArrayLike,
        scales: ArrayLike,
        bits: int,
        columns: int | None = None,
        **others: ArrayLike | None,
    ) -> None:
        super().__init__()
        if unknown := set(others) - set(PARTS):
            raise TypeError(f"PackedMatrix: no array is named {min(unknown)!r}")
        given = {"codes": codes, "scales": scales, **others}
        arrays = {part: pw.asarray(x) for part in PARTS if (x := given.get(part)) is not None}
        self.packing = _packing({part: node(x) for part, x in arrays.items()}, bits, columns)
        self.shape = len(arrays["codes"]), self.packing.columns
        for part, array in arrays.items():
            self.register_buffer(part, array)

    @classmethod
    def from_float(cls, weight: ArrayLike, dtype: str = "q4") -> "PackedMatrix":
        """Round a matrix to `"q4"`, `"q5"`, `"q6"` or `"q8"`, with a scale for each 32 columns."""
        matrix, bits = untracked(node(weight)), _bits_of(dtype)
        if len(matrix.shape) != 2 or matrix.dtype.kind != "f" or not matrix.size:
            raise ShapeError(
                f"quantize: needs a matrix of floats that is not empty, got {matrix.dtype} of "
                f"shape {matrix.shape}"
            )
        parts = {part: wrap(array) for part, array in quantized(matrix, bits).items()}
        pw.eval(*parts.values())
        return cls(bits=bits, columns=matrix.shape[1], **parts)

    @classmethod
    def concatenate(cls, matrices: Sequence["PackedMatrix"]) -> "PackedMatrix":
        """The rows of matrices that have one `layout`."""
        first = matrices[0]
        if any(other.layout != first.layout for other in matrices):
            raise ValueError("PackedMatrix.concatenate: the matrices are not packed alike")
        if len(matrices) == 1:
            return first
        parts = {
            part: pw.concatenate([getattr(matrix, part) for matrix in matrices])
            for part in first.packing.parts
        }
        pw.eval(*parts.values())
        return cls(bits=first.packing.bits, columns=first.shape[1], **parts)

    @property
    def layout(self) -> tuple[Any, ...]:
        """It is equal for matrices that differ only in their rows."""
        return self.packing, *((array.dtype, array.shape[1:]) for array in self._arrays())

    def _arrays(self) -> list[Node]:
        arrays = [untracked(node(self._buffers[part])) for part in self.packing.parts]
        return [cast(x, float32) if x.dtype.itemsize > 4 else x for x in arrays]

    def linear(self, input: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """`input @ weights.T`, summed in float32, as `dtype` or else as the input's."""
        x = node(input)
        result = x.dtype if dtype is None else as_dtype(dtype)
        if x.dtype not in FLOATS or result not in FLOATS:
            raise DTypeError(
                f"linear: packed weights take and give float32, float16 or bfloat16, not "
                f"{result if x.dtype in FLOATS else x.dtype}; convert with .astype(pw.float32)"
            )
        if x.shape[-1:] != self.shape[1:]:
            raise ShapeError(
                f"linear: input {x.shape} and weight {self.shape} do not match; expected "
                "(..., in_features) and (out_features, in_features)"
            )
        return like(input, packed_product(x, self._arrays(), self.packing, result))

    def take(self, indices: ArrayLike, mode: str = "raise") -> Tensor:
        """The rows at the indices, in float32. `mode` is that of `pw.take`."""
        place = f"axis 0 of shape {self.shape}"
        found = checked("take", node(indices), self.shape[0], place, mode)
        return like(indices, packed_rows(found, self._arrays(), self.packing))

    def dequantize(self) -> Tensor:
        """The whole matrix, in float32."""
        return self.take(pw.arange(self.shape[0], device=self.codes.device))

    def extra_repr(self) -> str:
        return f"shape={self.shape}, bits={self.packing.bits}"


def _packing(arrays: dict[str, Node], bits: int, columns: int | None) -> Packing:
    """The layout, once it is known that no kernel would read outside an array."""
    bits, columns = index(bits), None if columns is None else index(columns)
    if bits not in (4, 5, 6, 8) or ("high" in arrays) != (bits in (5, 6)):
        raise ValueError(
            f"PackedMatrix: bits has to be 4 or 8, or with `high` 5 or 6; got {bits} and "
            f"{', '.join(arrays)}"
        )
    if "subminima" in arrays and "minima" not in arrays:
        raise ValueError("PackedMatrix: subminima are factors of minima, which are missing")
    shapes = ", ".join(f"{part} {x.shape}" for part, x in arrays.items())
    for part, x in arrays.items():
        allowed = (uint8, uint32) if part in ("codes", "high") else (*FLOATS, int8, uint8)
        if x.dtype not in allowed:
            names = ", ".join(map(str, allowed))
            raise DTypeError(f"PackedMatrix: {part} has to be one of {names}, got {x.dtype}")
        if len(x.shape) < 2 or not x.size or x.shape[0] != arrays["codes"].shape[0]:
            raise ShapeError(f"PackedMatrix: each array needs the same rows, got {shapes}")
    row_bits = {part: 8 * x.nbytes // x.shape[0] for part, x in arrays.items()}
    padded = row_bits["codes"] // (8 if bits == 8 else 4)
    packing = Packing(bits, padded if columns is None else columns, padded, tuple(arrays))
    counts = sorted({padded, *(prod(x.shape[1:]) for x in arrays.values())})
    if (
        any(more % fewer for fewer, more in pairwise(counts))
        or counts[-1] != padded
        or not 0 < packing.columns <= padded
        or row_bits.get("high", 0) != padded * packing.field_bits("high")
    ):
        raise ShapeError(
            f"PackedMatrix: {shapes} do not make {packing.columns} columns of {bits} bits, in "
            "blocks whose sizes divide each other"
        )
    return packing


class QuantizedLinear(Module):
    """`Linear` with a `PackedMatrix`. Gradients reach the input and the bias."""

    def __init__(self, weight: PackedMatrix, bias: Tensor | None = None) -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        self.weight, self.bias = weight, bias

    def forward(self, input: ArrayLike) -> Any:
        result = self.weight.linear(input)
        return result if self.bias is None else result + self.bias


class QuantizedEmbedding(Module):
    """`Embedding` with a `PackedMatrix`, whose rows it gives as `dtype`."""

    def __init__(self, weight: PackedMatrix, dtype: DTypeLike = float32) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = weight.shape
        self.weight, self.dtype = weight, as_dtype(dtype)

    def forward(self, input: ArrayLike) -> Any:
        indices = within("embedding", node(input), self.num_embeddings, IndexError)
        return like(input, cast(node(self.weight.take(wrap(indices), "clip")), self.dtype))


def quantize(
    model: Module, dtype: str = "q4", where: Callable[[str, Module], bool] | None = None
) -> Any:
    """Replace each `Linear` and `Embedding` of a model with a quantized one, and return the model.

    Layers that share a weight go on sharing it. A layer with hooks or a `forward` of its own is
    left as it is, and so are those of attention and transformer layers that read their weights.

    Args:
        model: It is changed in place. If it is such a layer itself, the new one is returned.
        dtype: `"q4"`, `"q5"`, `"q6"` or `"q8"`.
        where: Given a layer's path and the layer, says whether to replace it.
    """
    _bits_of(dtype)
    packed: dict[int, tuple[Tensor, PackedMatrix]] = {}

    def replaced(path: str, layer: Any) -> Any:
        if not _is_plain(layer) or (where and not where(path, layer)):
            for name, child in list(layer._modules.items()):
                if child is not None and not (
                    name == "out_proj" and "in_proj_bias" in layer._parameters
                ):
                    setattr(layer, name, replaced(f"{path}.{name}".lstrip("."), child))
            return layer
        if id(weight := layer.weight) not in packed:
            packed[id(weight)] = weight, PackedMatrix.from_float(weight, dtype)
        matrix = packed[id(weight)][1]
        if isinstance(layer, Linear):
            return QuantizedLinear(matrix, layer.bias).train(layer.training)
        return QuantizedEmbedding(matrix, node(weight).dtype).train(layer.training)

    return replaced("", model)


def _is_plain(layer: Module) -> bool:
    return (
        type(layer).forward in (Linear.forward, Embedding.forward)
        and not (layer._forward_hooks or layer._forward_pre_hooks)
        and getattr(layer, "max_norm", None) is None
        and layer.weight.shape[0] * layer.weight.shape[1] > 0
    )
