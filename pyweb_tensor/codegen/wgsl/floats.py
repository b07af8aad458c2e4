"""Choosing the cheapest form of a float32 op in a Python kernel that still gives the right result.

The usual forms guard against compilers that reorder sums and assume that there is no NaN. In a
tight loop those guards cost more than the arithmetic, so they are left out where they can be.
"""

from pyweb_tensor.compiler import statements as ir
from pyweb_tensor.ops import elementwise as ops
from pyweb_tensor.ops.elementwise import Elementwise

ONE, SMALLEST, INFINITY = 0x3F800000, 0x00800000, 0x7F800000  # As bits.
CONSTANT = -1  # As a term of a sum, any constant.
# The device's own float32 operations.
_FAST = {
    ops.ADD: "{0} + {1}",
    ops.SUBTRACT: "{0} - {1}",
    ops.DIVIDE: "{0} / {1}",
    ops.NEGATIVE: "-{0}",
    ops.EQUAL: "{0} == {1}",
    ops.NOT_EQUAL: "{0} != {1}",
    ops.LESS: "{0} < {1}",
    ops.LESS_EQUAL: "{0} <= {1}",
    ops.MAXIMUM: "max({0}, {1})",
    ops.MINIMUM: "min({0}, {1})",
    ops.ABSOLUTE: "abs({0})",
    ops.FLOOR: "floor({0})",
    ops.SQRT: "sqrt({0})",
    ops.EXP: "exp({0})",
    ops.LOG: "log({0})",
    ops.SIN: "sin({0})",
    ops.COS: "cos({0})",
}


class Floats:
    def __init__(self, fastmath: bool) -> None:
        self.made: dict[int, ir.Statement] = {}  # What set each value so far, but no variable.
        self._fastmath = fastmath
        self._terms: dict[tuple[int, ...], frozenset[int]] = {}  # Of each sum, by its operands.

    def form(self, op: Elementwise, args: tuple[int, ...]) -> str:
        if op is ops.DIVIDE and (root := self._operands(args[1], ops.SQRT)):
            if self._bits(args[0]) == ONE:
                is_safe = self._fastmath or self._is_sum_of_squares(root[0], 5)
                return f"{'inverseSqrt' if is_safe else 'inverse_sqrt_f32'}(v{root[0]})"
            if self._fastmath:
                return f"{{0}} * inverseSqrt(v{root[0]})"
        if self._fastmath and op in _FAST:
            return _FAST[op]
        if op in (ops.ADD, ops.SUBTRACT):
            return self._sum(op, args)
        if op in (ops.LESS, ops.LESS_EQUAL):
            return self._order(op, *args)
        return op.forms["f"]

    def _sum(self, op: Elementwise, args: tuple[int, ...]) -> str:
        """A compiler can only cancel a term that occurs twice, as in `(x + big) - big`."""
        first, second = map(self._terms_of, args)
        self._terms[args] = first | second
        if first.isdisjoint(second):
            return _FAST[op]
        # Hiding one side is enough: the sum, if the first is one.
        if self._operands(args[0], ops.ADD, ops.SUBTRACT):
            return _FAST[op].format("opaque({0})", "{1}")
        return _FAST[op].format("{0}", "opaque({1})")

    def _terms_of(self, value: int) -> frozenset[int]:
        if negated := self._operands(value, ops.NEGATIVE):
            return self._terms_of(negated[0])
        if args := self._operands(value, ops.ADD, ops.SUBTRACT):
            return self._terms[args]
        return frozenset({value if self._bits(value) is None else CONSTANT})

    def _order(self, op: Elementwise, a: int, b: int) -> str:
        """Beside a positive constant, a range of bits tells the order, and leaves out NaN."""
        low, high = (self._bits(value) or 0 for value in (a, b))
        if SMALLEST <= low < INFINITY:
            low += op is ops.LESS
            return f"bitcast<u32>({{1}}) - {low}u <= {INFINITY - low}u"
        if SMALLEST <= high < INFINITY and self._is_sum_of_squares(a, 4):
            return f"bitcast<u32>({{0}}) <= {high - (op is ops.LESS)}u"
        return op.forms["f"]

    def _is_sum_of_squares(self, value: int, depth: int) -> bool:
        if (bits := self._bits(value)) is not None:
            return bits < INFINITY
        if terms := self._operands(value, ops.ADD):
            return depth > 0 and all(self._is_sum_of_squares(term, depth - 1) for term in terms)
        return len(set(self._operands(value, ops.MULTIPLY))) == 1

    def _operands(self, value: int, *wanted: Elementwise) -> tuple[int, ...]:
        made = self.made.get(value)
        return made.args if isinstance(made, ir.Compute) and made.op in wanted else ()

    def _bits(self, value: int) -> int | None:
        made = self.made.get(value)
        return made.bits if isinstance(made, ir.Constant) else None
