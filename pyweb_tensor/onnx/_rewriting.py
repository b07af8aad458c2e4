"""Replacing what exporters spell out with the ops that we have for it.

A rule replaces only the last operation of a pattern. The others go if nothing else uses them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from pyweb_tensor.onnx._model import Operation
from pyweb_tensor.onnx._operators.base import OWN, ints, one_a_block

# A pattern is a variable, a scalar constant, or an op with the patterns of its inputs.
_CENTRED = ("Sub", "x", ("ReduceMean", "x"))
_SQUARES = ("Pow", _CENTRED, 2.0), ("Mul", _CENTRED, _CENTRED)
LAYER_NORMS = [
    ("Div", _CENTRED, ("Sqrt", ("Add", ("ReduceMean", square), "epsilon"))) for square in _SQUARES
]
_GATES = [
    ("Add", ("Erf", scaled), 1.0)
    for scaled in (("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5)))
]
GELUS = [
    pattern
    for gate in _GATES
    for pattern in (
        ("Mul", ("Mul", "x", gate), 0.5),
        ("Mul", ("Mul", "x", 0.5), gate),
        ("Mul", "x", ("Mul", gate, 0.5)),
    )
]
_SHIFTED = ("Sub", "x", ("ReduceMax", "x"))
LOG_SOFTMAXES = [("Sub", _SHIFTED, ("Log", ("ReduceSum", ("Exp", _SHIFTED))))]
_SCORES = ("MatMul", "q", "k")
_SCALED = ("Div", _SCORES, "divisor"), ("Mul", _SCORES, "factor"), _SCORES
SOFTMAXES = [
    ("Softmax", scores) for scaled in _SCALED for scores in (("Add", scaled, "mask"), scaled)
]
DENSE_LAYERS = [("Add", ("MatMul", "x", "w"), "b")]

Found = dict[str, Any]  # The name for each variable, and the one "axis" of all the reductions.


def in_range(name: str) -> str:
    """The name of the flag which says that the host has checked these indices."""
    return f"{OWN}{name} in range"


class Rewriter:
    def __init__(
        self, operations: list[Operation], constants: dict[str, Any], outputs: list[str]
    ) -> None:
        self._operations, self._constants = operations, constants
        self._makers = {name: operation for operation in operations for name in operation.outputs}
        self._uses = Counter([*outputs, *(name for o in operations for name in o.uses())])

    def rewritten(self, checked: Collection[str]) -> list[Operation]:
        rules = {
            "Div": self._layer_norm,
            "Mul": self._gelu,
            "Sub": self._log_softmax,
            "MatMul": self._attention,
            "BatchNormalization": self._folded_batch_norm,
            "NonZero": self._counted,
            "com.microsoft.GroupQueryAttention": self._shared_rotation,
            "com.microsoft.MatMulNBits": self._packed_product,
            "com.microsoft.GatherBlockQuantized": self._packed_table,
        }
        merged = self._merged_projections()
        found: list[Operation] = []
        for operation in self._operations:
            if operation.op == "Gather" and operation.inputs[1] in checked:
                flag = in_range(operation.inputs[1])
                found.append(
                    operation._replace(op=f"{OWN}Gather", inputs=[*operation.inputs, flag])
                )
            elif operation.op == "Add" and operation.outputs[0] in merged:
                found += merged[operation.outputs[0]]
            elif operation.op in rules:
                found += rules[operation.op](operation) or [operation]
            else:
                found.append(operation)
        return found

    def _layer_norm(self, last: Operation) -> list[Operation] | None:
        for found in self._matches(LAYER_NORMS, last):
            if (epsilon := self._scalar(found["epsilon"])) is not None and found["axis"] == -1:
                return [_instead(last, f"{OWN}Standardize", [found["x"]], epsilon=epsilon)]
        return None

    def _gelu(self, last: Operation) -> list[Operation] | None:
        for found in self._matches(GELUS, last):
            return [_instead(last, "Gelu", [found["x"]])]
        return None

    def _log_softmax(self, last: Operation) -> list[Operation] | None:
        for found in self._matches(LOG_SOFTMAXES, last):
            return [_instead(last, "LogSoftmax", [found["x"]], axis=found["axis"], opset=13)]
        return None

    def _attention(self, last: Operation) -> list[Operation] | None:
        softmax = self._makers.get(last.inputs[0])
        if not softmax or softmax.op != "Softmax" or self._uses[last.inputs[0]] > 1:
            return None
        for found in self._matches(SOFTMAXES, softmax):
            inputs = [*self._factors(found["q"]), *self._factors(found["k"]), last.inputs[1]]
            inputs += [found.get(key, "") for key in ("factor", "divisor", "mask")]
            return [_instead(last, f"{OWN}Attention", inputs, **softmax.attributes)]
        return None

    def _factors(self, name: str) -> list[str]:
        maker = self._makers.get(name)
        return maker.inputs if maker and maker.op == "Mul" else [name, ""]

    def _folded_batch_norm(self, norm: Operation) -> list[Operation] | None:
        conv = self._makers.get(norm.inputs[0])
        if not conv or conv.op != "Conv" or norm.attributes.get("training_mode"):
            return None
        names = [*norm.inputs[1:], *filter(None, conv.inputs[1:])]
        arrays: list[Any] = [self._weight(name) for name in names]
        if self._uses[norm.inputs[0]] > 1 or any(x is None or x.dtype != "f4" for x in arrays):
            return None
        scale, shift, mean, variance, weight, *bias = arrays
        if any(x.shape != weight.shape[:1] for x in (scale, shift, mean, variance, *bias)):
            return None
        factor = scale / np.sqrt(variance + np.float32(norm.attributes.get("epsilon", 1e-5)))
        weight = weight * factor.reshape(-1, *[1] * (weight.ndim - 1))
        inputs = self._named(norm, weight, shift + (sum(bias) - mean) * factor)
        return [conv._replace(inputs=[conv.inputs[0], *inputs], outputs=norm.outputs[:1])]

    def _counted(self, nonzero: Operation) -> list[Operation]:
        """The count as an input, which can be awaited."""
        count = f"{OWN}{nonzero.outputs[0]} count"
        return [
            Operation(f"{OWN}Count", nonzero.name, nonzero.inputs, [count], {}),
            nonzero._replace(inputs=[*nonzero.inputs, count]),
        ]

    def _shared_rotation(self, layer: Operation) -> list[Operation] | None:
        """The layers of a decoder look up the same angles, so the first does that for all."""
        if not layer.attributes.get("do_rotary") or not all(layer.inputs[7:9]):
            return None
        inputs = [layer.inputs[5], *layer.inputs[7:10]]
        settings = {"interleaved": layer.attributes.get("rotary_interleaved", 0)}
        names = [f"{OWN}{part} of {inputs} {settings}" for part in ("cos", "sin")]
        shared = Operation(
            f"{OWN}Rotation", layer.name, [layer.inputs[0], *inputs], names, settings
        )
        layer = layer._replace(inputs=[*layer.inputs[:7], *names, *layer.inputs[9:]])
        return [shared, layer] if self._makers.setdefault(names[0], shared) is shared else [layer]

    def _packed_product(self, product: Operation) -> list[Operation] | None:
        x, *names = (*product.inputs, "")[:4]
        matrix = self._matrix(names, product.attributes["N"], product.attributes.get("bits", 4))
        return [product._replace(inputs=[x, *matrix, *product.inputs[4:]])] if matrix else None

    def _packed_table(self, gather: Operation) -> list[Operation] | None:
        """A matrix with blocks along its rows becomes one of bytes, which is read as it is."""
        data, indices, scales_name, zeros = (*gather.inputs, "")[:4]
        maker, scales, get = (
            self._makers.get(data),
            self._weight(scales_name),
            gather.attributes.get,
        )
        rows, blocks = scales.shape if scales is not None and scales.ndim == 2 else (0, 0)
        fits = rows and get("gather_axis", 0) in (0, -2) and get("quantize_axis", 1) in (1, -1)
        names, bits = [data, scales_name, zeros], get("bits", 4)
        if maker and maker.op == f"{OWN}Unpack":
            fits = fits and maker.attributes["shape"] == [rows, blocks * get("block_size", 128)]
            if not fits or (zeros and getattr(self._makers.get(zeros), "op", "") != maker.op):
                return [gather._replace(attributes=gather.attributes | {"is_unpacked": True})]
            codes, points = self._unsigned(maker, self._makers.get(zeros), scales.size)
            [names[0]], bits = self._named(maker, codes), 4
            [names[2]] = [""] if points is None else self._named(gather, points)
        elif maker and maker.op == "Reshape":
            names[0] = maker.inputs[0]
        if not (fits and (matrix := self._matrix(names, rows, bits))):
            return None
        inputs = [matrix[0], indices, *matrix[1:]]
        return [gather._replace(inputs=inputs, attributes=gather.attributes | {"bits": bits})]

    def _unsigned(self, codes: Operation, zeros: Operation | None, count: int) -> tuple[Any, Any]:
        """From int4 or uint4, pairs of unsigned codes, and zero points unless they are all 8."""
        offset = np.uint8(0x88 if codes.attributes["is_signed"] else 0)  # Adds 8 to each half.
        points = None if offset else np.zeros(count, np.int8)
        if zeros:
            points = one_a_block(self._constants[zeros.inputs[0]] ^ offset, (count,), 4)
        return self._constants[codes.inputs[0]] ^ offset, points

    def _matrix(self, names: list[str], rows: int, bits: int) -> list[str] | None:
        """Codes, scales and any zero points, stored once in the shapes of a `PackedMatrix`."""
        arrays: list[Any] = [self._constants.get(name) for name in names if name]
        if not all(isinstance(array, np.ndarray) for array in arrays):
            return None
        codes, scales, *zeros = (array.reshape(rows, -1) for array in arrays)
        arrays = [codes, scales, *(one_a_block(each, scales.shape, bits) for each in zeros)]
        laid = [name and f"{OWN}{name} for {scales.shape} at {bits} bits" for name in names]
        self._constants |= zip(laid, arrays, strict=False)
        return laid

    def _merged_projections(self) -> dict[str, list[Operation]]:
        """Dense layers of one input, as for queries, keys and values, become one product."""
        groups = defaultdict(list)
        for add in self._operations:
            for found in self._matches(DENSE_LAYERS, add) if add.op == "Add" else ():
                weight, bias = self._weight(found["w"]), self._weight(found["b"])
                is_dense = weight is not None and bias is not None and weight.ndim == 2
                if is_dense and bias.shape == weight.shape[1:] and self._uses[found["w"]] == 1:
                    groups[found["x"], len(weight), weight.dtype].append((add, weight, bias))
                    break
        merged: dict[str, list[Operation]] = {}
        for (x, *_), group in groups.items():
            if len(group) > 1:
                adds, weights, biases = zip(*group, strict=True)
                outputs = [add.outputs[0] for add in adds]
                inputs = self._named(adds[0], np.concatenate(weights, 1), np.concatenate(biases))
                sizes = {"sizes": [len(bias) for bias in biases]}
                merged |= {name: [] for name in outputs}
                merged[outputs[0]] = [
                    Operation(f"{OWN}Projections", adds[0].name, [x, *inputs], outputs, sizes)
                ]
        return merged

    def _named(self, owner: Operation, *arrays: Any) -> list[str]:
        added = {f"{OWN}{owner.outputs[0]} {at}": array for at, array in enumerate(arrays)}
        self._constants |= added
        return list(added)

    def _weight(self, name: str) -> Any:
        value = self._constants.get(name)
        return value if isinstance(value, np.ndarray) and value.dtype.kind == "f" else None

    def _scalar(self, name: str) -> float | None:
        value = self._weight(name)
        return None if value is None or value.ndim else float(value)

    def _matches(self, patterns: list[Any], last: Operation) -> Iterator[Found]:
        for pattern in patterns:
            yield from self._match(pattern, last.outputs[0], {})

    def _match(self, pattern: Any, name: str, found: Found) -> Iterator[Found]:
        """Each way to extend `found` so that the pattern describes this value."""
        if isinstance(pattern, str):
            if found.get(pattern, name) == name:
                yield found | {pattern: name}
        elif isinstance(pattern, float):
            value = self._weight(name)
            if value is not None and not value.ndim and value == value.dtype.type(pattern):
                yield found
        elif (maker := self._makers.get(name)) and maker.op == pattern[0]:
            if maker.op.startswith("Reduce"):
                axis = self._kept_axis(maker)
                if axis is None or found.get("axis", axis) != axis:
                    return
                found = found | {"axis": axis}
            orders = [maker.inputs, maker.inputs[::-1]][: 2 if maker.op in ("Add", "Mul") else 1]
            for inputs in orders:
                for first in self._match(pattern[1], inputs[0], found):
                    yield from self._match(pattern[2], inputs[1], first) if pattern[2:] else [first]

    def _kept_axis(self, reduction: Operation) -> int | None:
        """Its axis, if it has just one, and keeps it."""
        given = self._constants.get(reduction.inputs[1]) if reduction.inputs[1:] else None
        axes = reduction.attributes.get("axes", given)
        is_known = isinstance(axes, (list, np.ndarray)) and reduction.attributes.get("keepdims", 1)
        return ints(axes)[0] if is_known and len(ints(axes)) == 1 else None


def _instead(last: Operation, op: str, inputs: list[str], **attributes: Any) -> Operation:
    return Operation(op, last.name, inputs, last.outputs, attributes)
