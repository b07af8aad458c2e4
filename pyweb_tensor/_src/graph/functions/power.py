"""Powers."""

from pyweb_tensor._src.graph.functions.reductions import guard
from pyweb_tensor._src.graph.node import Node, Operand, binary, cast, common_dtype, named, unary
from pyweb_tensor._src.graph.primitives import elementwise as ops


def _by_squaring(base: Node, exponent: int) -> Node:
    if exponent == 1:
        return unary(ops.COPY, base)
    even = _by_squaring(binary(ops.MULTIPLY, base, base), exponent // 2)
    return binary(ops.MULTIPLY, even, base) if exponent % 2 else even


def power(base: Operand, exponent: Operand) -> Node:
    if isinstance(base, Node) and isinstance(exponent, (int, float)):
        if exponent == 2 and base.dtype.kind in "fc":
            return named(binary(ops.MULTIPLY, base, base), "PowBackward0")
        if exponent == 0.5:
            return unary(ops.SQRT, cast(base, common_dtype(base, 0.5)))
        if base.dtype.kind == "c" and 0 < exponent < ops.MAX_WHOLE_POWER and exponent % 1 == 0:
            return _by_squaring(base, int(exponent))
    result = binary(ops.POWER, base, exponent)
    if result.dtype.kind != "i" or 0 in result.shape:
        return result

    def negative(value: int) -> Exception:
        return ValueError(
            f"power: integers cannot be raised to the negative power {value}; "
            "convert the base with .astype(pw.float32)"
        )

    if not isinstance(exponent, Node):
        if exponent.real < 0:
            raise negative(int(exponent.real))
        return result
    if exponent.dtype.kind != "i":
        return result
    return binary(ops.POWER, base, guard(exponent, binary(ops.MINIMUM, exponent, 0), negative))
