"""The operators, one module a topic."""

from functools import cache
from importlib import import_module

from pyweb_tensor.onnx._graph.operator import Operator

# The commonest come first, and a model loads only as many as it needs.
TOPICS = (
    "shapes",
    "arithmetic",
    "activations",
    "layers",
    "indexing",
    "reductions",
    "attention",
    "convolution",
    "quantization",
    "control",
    "resizing",
    "recurrent",
    "signals",
)


@cache
def find(op: str) -> Operator | None:
    for topic in TOPICS:
        operator: Operator | None = import_module(f"{__name__}.{topic}").table.get(op)
        if operator:
            return operator
    return None
