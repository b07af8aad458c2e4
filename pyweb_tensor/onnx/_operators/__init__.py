"""The operators, one module a topic."""

from collections.abc import Iterator
from functools import cache

from pyweb_tensor.onnx._operators.base import Operator, Table


@cache
def find(op: str) -> Operator | None:
    return next((table[op] for table in _tables() if op in table), None)


def _tables() -> Iterator[Table]:
    """The commonest come first, so that a model loads only as many modules as it needs."""
    from pyweb_tensor.onnx._operators import shapes

    yield shapes.table
    from pyweb_tensor.onnx._operators import arithmetic

    yield arithmetic.table
    from pyweb_tensor.onnx._operators import layers

    yield layers.table
    from pyweb_tensor.onnx._operators import images

    yield images.table
    from pyweb_tensor.onnx._operators import attention

    yield attention.table
    from pyweb_tensor.onnx._operators import quantization

    yield quantization.table
    from pyweb_tensor.onnx._operators import control

    yield control.table
    from pyweb_tensor.onnx._operators import sequences

    yield sequences.table
