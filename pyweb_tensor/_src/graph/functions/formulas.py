"""Writing an elementwise function as arithmetic, which costs a call just one node."""

from collections.abc import Callable
from typing import TypeAlias

from pyweb_tensor._src.graph.dtypes import complex_dtype, floating, real_dtype, working
from pyweb_tensor._src.graph.errors import DTypeError
from pyweb_tensor._src.graph.functions import elementwise
from pyweb_tensor._src.graph.functions.creation import constant
from pyweb_tensor._src.graph.functions.elementwise import Operand, binary, broadcasting, cast, unary
from pyweb_tensor._src.graph.node import Composite, Node
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise

Value: TypeAlias = "Term | float"


class Term:
    """A node with Python's operators. Its `==` is `equals`."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def apply(self, op: Elementwise, other: "Value | None" = None) -> "Term":
        return Term(unary(op, self.node) if other is None else binary(op, self.node, _plain(other)))

    def like(self, number: float) -> "Term":
        """A number in the same dtype."""
        return Term(constant(number, self.node.dtype))

    def equals(self, other: Value) -> "Term":
        return self.apply(ops.EQUAL, other)

    def with_sign_of(self, other: Value) -> "Term":
        return self.apply(ops.COPYSIGN, other)

    def __add__(self, other: Value) -> "Term":
        return self.apply(ops.ADD, other)

    def __sub__(self, other: Value) -> "Term":
        return self.apply(ops.SUBTRACT, other)

    def __rsub__(self, other: float) -> "Term":
        return self.like(other) - self

    def __mul__(self, other: Value) -> "Term":
        return self.apply(ops.MULTIPLY, other)

    def __truediv__(self, other: Value) -> "Term":
        return self.apply(ops.DIVIDE, other)

    def __rtruediv__(self, other: float) -> "Term":
        return self.like(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Term":
        return self.apply(ops.NEGATIVE)

    def __abs__(self) -> "Term":
        return self.apply(ops.ABSOLUTE)

    def __lt__(self, other: Value) -> "Term":
        return self.apply(ops.LESS, other)

    def __gt__(self, other: Value) -> "Term":
        return Term(binary(ops.LESS, _plain(other), self.node))

    def __and__(self, other: "Term") -> "Term":
        return self.apply(ops.BITWISE_AND, other)

    def __or__(self, other: "Term") -> "Term":
        return self.apply(ops.BITWISE_OR, other)

    def __invert__(self) -> "Term":
        return self.apply(ops.INVERT)


Pair: TypeAlias = tuple[Term, Term]


def _plain(value: Value) -> Operand:
    return value.node if isinstance(value, Term) else value


def where(condition: Term, a: Value, b: Value) -> Term:
    """One of `a` and `b` has to be a term, to give the dtype."""
    return Term(elementwise.where(condition.node, _plain(a), _plain(b)))


def parts(z: Term) -> Pair:
    return z.apply(ops.REAL), z.apply(ops.IMAG)


def joined(pair: Pair) -> Term:
    return pair[0].apply(ops.COMPLEX, pair[1])


class Formula(Composite):
    """A floating function. Integers become the default float, and half types work in float32.

    `on_complex` takes the real and the imaginary part of each operand, and gives those of the
    result, or one term if `is_real`.
    """

    def __init__(
        self,
        name: str,
        on_reals: Callable[..., Term] | None,
        on_complex: Callable[..., Pair | Term] | None = None,
        *,
        is_real: bool = False,
    ) -> None:
        super().__init__(name, self._define)
        self._on_reals = on_reals
        self._on_complex = on_complex
        self._is_real = is_real

    def __call__(self, *operands: Operand) -> Node:
        first, last = operands[0], operands[-1]
        dtype = floating(elementwise.common_dtype(first, last))
        if self._on_reals is None:
            dtype = complex_dtype(dtype)
        elif dtype.kind == "c" and self._on_complex is None:
            raise DTypeError(f"{self.name} is not defined for {dtype}; use abs() or .real first")
        srcs = [cast(x, dtype) for x in operands]
        return broadcasting(self, srcs, real_dtype(dtype) if self._is_real else dtype)

    def _define(self, *srcs: Node) -> Node:
        dtype = srcs[0].dtype
        terms = [Term(cast(src, working(dtype))) for src in srcs[:-1]]  # The last is `arg`.
        if dtype.kind != "c":
            assert self._on_reals
            return cast(self._on_reals(*terms).node, dtype)
        assert self._on_complex
        result = self._on_complex(*(part for z in terms for part in parts(z)))
        return (result if isinstance(result, Term) else joined(result)).node
