"""A decoder's key-value cache, which grows by a token at each run and yet has few shapes.

`GroupQueryAttention` takes a cache with room to spare, and learns from the attention mask how much
of it is in use. So a session pads both, and its caller gets views of the part that is in use.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.functions.gather import known
from pyweb_tensor._src.graph.storage import split_view
from pyweb_tensor._src.graph.view import dense
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor.onnx._model import Data, Graph, Operation
from pyweb_tensor.onnx._operators.base import ints

ATTENTION = "com.microsoft.GroupQueryAttention"
PAST_KEY, PAST_VALUE, TOTAL, BIAS = 3, 4, 6, 10  # Among its inputs.
MIN_CAPACITY = 64


class Cache(NamedTuple):
    tokens: str  # The input with the new ones.
    mask: str
    presents: dict[str, str]  # For each input with past keys or values, the output with all.

    def pad(self, feed: dict[str, Any]) -> int | None:
        """Pad the inputs if the cache has to grow, and then give the length that it will have."""
        mask, pasts = feed[self.mask], [feed[name] for name in self.presents]
        tokens = feed[self.tokens]
        if mask.ndim != 2 or tokens.ndim < 2 or any(past.ndim != 4 for past in pasts):
            return None
        length: int = mask.shape[1]
        if any(past.shape[2] + tokens.shape[1] != length for past in pasts):
            return None
        capacity = max(1 << (length - 1).bit_length(), MIN_CAPACITY)
        feed[self.mask] = _with_zeros(mask, 1, capacity)
        for name, past in zip(self.presents, pasts, strict=True):
            whole = _whole(past, capacity)
            feed[name] = pw.asarray(_with_zeros(past, 2, capacity)) if whole is None else whole
        return length

    def trim(self, results: dict[str, Any], length: int) -> None:
        for name in self.presents.values():
            results[name] = results[name][:, :, :length]


def _with_zeros(x: Any, axis: int, size: int) -> Any:
    """On the host if that has the values, where a new shape costs nothing."""
    if isinstance(x, Tensor) and x.dtype is not pw.bfloat16:
        x = x if (values := known(node_of(x))) is None else values
    widths = [(0, size - n if at == axis else 0) for at, n in enumerate(x.shape)]
    return pw.pad(x, widths) if isinstance(x, Tensor) else np.pad(x, widths)


def _whole(past: Any, capacity: int) -> Tensor | None:
    """The padded cache that this is the start of, as it is when an earlier run gave it."""
    if not isinstance(past, Tensor) or past.requires_grad:
        return None
    base, view = split_view(node_of(past))
    shape = (*past.shape[:2], capacity, past.shape[3])
    if base.shape != shape or view.offset:
        return None
    steps = zip(past.shape, view.strides, dense(shape).strides, strict=True)
    return wrap(base) if all(a == b for size, a, b in steps if size > 1) else None


def find_cache(graph: Graph) -> Cache | None:
    """The graph's cache, if padding it and the mask changes no other result."""
    layers = [operation for operation in graph.operations if operation.op == ATTENTION]
    if not layers or any(len(o.outputs) < 3 or any(o.inputs[BIAS : BIAS + 1]) for o in layers):
        return None
    uses = _Uses(graph)
    inputs = {port.name for port in graph.inputs} - graph.initializers.keys()
    pairs = [(o.inputs[at], o.outputs[at - 2]) for o in layers for at in (PAST_KEY, PAST_VALUE)]
    for past, present in pairs:
        is_private = len(uses.users[past]) == 1 and past not in uses.outputs
        if not (past in inputs and is_private and present in uses.outputs) or uses.users[present]:
            return None
    totals = {layer.inputs[TOTAL] for layer in layers}
    masks = [name for name in inputs if totals <= uses.widths(name) and uses.ignores_zeros(name)]
    tokens = inputs & {"input_ids", "inputs_embeds"}
    return Cache(min(tokens), masks[0], dict(pairs)) if masks and tokens else None


class _Uses:
    """What a graph does with a matrix that may be its attention mask."""

    def __init__(self, graph: Graph) -> None:
        self.outputs = {port.name for port in graph.outputs}
        self.users: dict[str, list[Operation]] = defaultdict(list)
        self._constants: dict[str, Any] = dict(graph.initializers)
        for operation in graph.operations:
            for name in operation.uses():
                self.users[name].append(operation)
            if operation.op == "Constant":
                self._constants[operation.outputs[0]] = next(iter(operation.attributes.values()))

    def widths(self, mask: str) -> set[str]:
        """The values that are the number of its columns."""
        return {
            name
            for copy in self._casts(mask)
            for shape in self.users[copy]
            if shape.op == "Shape" and not shape.attributes
            for gather in self.users[shape.outputs[0]]
            if gather.op == "Gather" and self._is_last_axis(gather)
            for name in self._casts(gather.outputs[0])
        }

    def ignores_zeros(self, mask: str) -> bool:
        """Whether it only sums the rows, and tells attention their length."""
        copies, widths = self._casts(mask), self.widths(mask)
        shapes = {o.outputs[0] for name in copies for o in self.users[name] if o.op == "Shape"}

        def is_harmless(name: str, user: Operation) -> bool:
            if name in shapes:
                return user.outputs[0] in widths
            if name in widths and user.op == ATTENTION:
                return user.inputs[TOTAL] == name and user.inputs.count(name) == 1
            if name in copies and user.op == "ReduceSum":
                return self._is_last_axis(user)
            return user.op == "Cast" or user.outputs[0] in shapes

        names = {*copies, *shapes, *widths}
        return names.isdisjoint(self.outputs) and all(
            is_harmless(name, user) for name in names for user in self.users[name]
        )

    def _casts(self, name: str) -> list[str]:
        """The value itself, in each of its types."""
        casts = [user.outputs[0] for user in self.users[name] if user.op == "Cast"]
        return [name, *(found for cast in casts for found in self._casts(cast))]

    def _is_last_axis(self, operation: Operation) -> bool:
        given = self._constants.get(operation.inputs[-1], operation.attributes.get("axes"))
        return ints(given.flat if isinstance(given, Data) else given) in ([1], [-1])
