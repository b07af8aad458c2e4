"""The graph node, and elementwise arithmetic on nodes: promotion, broadcasting and operators."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import count
from math import prod
from operator import attrgetter
from typing import Any, NoReturn, Protocol, TypeAlias, TypeVar

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import (
    WIDE,
    DType,
    Scalar,
    bool_,
    default_dtype,
    defaults,
    float32,
    float64,
    int8,
    int32,
    promote,
    promote_all,
    promote_weak,
    to_bits,
)
from pyweb_tensor._src.graph.errors import DeviceError, DTypeError, GradientError, warn
from pyweb_tensor._src.graph.modes import autocast_dtypes, modes
from pyweb_tensor._src.graph.primitives import Op, Rule, elementwise as ops
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import CONST
from pyweb_tensor._src.graph.shapes import Shape, broadcast_shapes
from pyweb_tensor._src.graph.symbolic import plain

next_serial = count().__next__
_shape_of = attrgetter("shape")

_PLAIN = dtypes.pw_spelling(int32, float32)

_BOOL_AS_INT8 = (
    ops.FLOOR_DIVIDE,
    ops.REMAINDER,
    ops.FMOD,
    ops.POWER,
    ops.LEFT_SHIFT,
    ops.RIGHT_SHIFT,
)
# Their result can be far smaller than an operand, and so lose all its digits to its rounding.
_CANCELLING = frozenset((ops.ADD, ops.SUBTRACT, ops.REMAINDER, ops.FMOD))
_KEEP_FLOAT32 = frozenset((float32, float, int, bool))
_SCALING = frozenset((ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.DIVIDE))


class NodeDevice(Protocol):
    """What the graph needs to know of the back end that a node is on."""

    kind: str
    name: str
    lost: bool

    @property
    def target(self) -> Any:
        """Its limits, as the compiler takes them."""


D = TypeVar("D", bound=NodeDevice)


class Composite(Op):
    """An op that stands for the graph `define(*srcs, arg)`, which is only built to make a plan.

    One node costs Python far less than the several that it stands for. The graph may hold other
    composites, but no stored data and no guard, and has to depend on nothing but its arguments.
    Without a rule, its gradient is that of its definition.

    A back end that lists its name in `Target.fused_lowerings` first tries
    `fused_lowering(*srcs, arg)`. That gives the same value through a primitive that only such back
    ends have, or None.
    """

    def __init__(
        self,
        name: str,
        define: Callable[..., "Node"],
        rule: Rule | None = None,
        fused_lowering: Callable[..., "Node | None"] | None = None,
    ) -> None:
        super().__init__(name, rule)
        # A plan is made during any call, and is then cached for all.
        self.define: Callable[..., Node] = partial(_PLAIN.call, define)
        self.fused_lowering = fused_lowering and partial(_PLAIN.call, fused_lowering)


class Node:
    """An array value, either stored or described by an op on other nodes.

    The value never changes, but a flush turns a node that is still held into a stored one and
    drops its sources.

    `arg` is the part of the op's setting that shapes a plan. `value` is the part that does not:
    a scalar's bits, a view's offset, or the stored data.

    A weak node has 64 bits only so that it cannot overflow, such as a sum of bools: nothing that
    it was computed from had as many. Beside floats it counts as 32 bits wide.

    Its operators build nodes. But it is hashed and compared by identity, and is always true, so
    the elementwise `==` is `equals`.
    """

    __slots__ = (
        "__weakref__",
        "arg",
        "depth",
        "device",
        "dtype",
        "is_weak",
        "op",
        "readers",
        "serial",
        "shape",
        "srcs",
        "tape",
        "unlinker",
        "value",
    )

    readers: set[Any]  # Unset until it has one: see `notes.py`.
    unlinker: Any  # Likewise: see `freeing.py`.

    def __init__(
        self,
        op: Op,
        srcs: tuple["Node", ...],
        shape: Shape,
        dtype: DType,
        device: Any,
        depth: int,
        arg: Any = None,
        value: Any = None,
    ) -> None:
        self.op = op
        self.srcs = srcs
        self.shape = shape
        self.dtype = dtype
        self.device = device  # A back end, or None for the default one at the first flush.
        self.depth = depth  # The longest chain of pending ops that ends here.
        self.arg = arg
        self.value = value
        self.serial = next_serial()  # Order of creation, which is a topological order.
        self.tape: Any = None  # Its `autograd.tape.TapeNode`, if gradients flow through it.
        for src in srcs:
            if src.tape is not None:
                self.tape = src.tape.follow(self)
                break
        self.is_weak = False
        if dtype.itemsize == 8:
            for src in srcs:
                if src.dtype is dtype:
                    self.is_weak = src.is_weak
                    if not src.is_weak:
                        break

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def apply(self, op: Elementwise, other: "Operand | None" = None) -> "Node":
        return unary(op, self) if other is None else binary(op, self, other)

    def astype(self, dtype: DType) -> "Node":
        return cast(self, dtype)

    def like(self, number: Scalar) -> "Node":
        """A number in the same dtype."""
        return constant(number, self.dtype)

    def zeros(self) -> "Node":
        """Zeros of the same shape and dtype."""
        return constant(0, self.dtype, self.shape, self.device)

    def where(self, a: "Operand", b: "Operand") -> "Node":
        return where(self, a, b)

    def conjugate(self) -> "Node":
        return conjugate(self)

    def equals(self, other: "Operand") -> "Node":
        return binary(ops.EQUAL, self, other)

    def with_sign_of(self, other: "Operand") -> "Node":
        return binary(ops.COPYSIGN, self, other)

    def __add__(self, other: "Operand") -> "Node":
        return binary(ops.ADD, self, other)

    def __sub__(self, other: "Operand") -> "Node":
        return binary(ops.SUBTRACT, self, other)

    def __rsub__(self, other: "Operand") -> "Node":
        return binary(ops.SUBTRACT, other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return binary(ops.MULTIPLY, self, other)

    def __truediv__(self, other: "Operand") -> "Node":
        return binary(ops.DIVIDE, self, other)

    def __rtruediv__(self, other: "Operand") -> "Node":
        return binary(ops.DIVIDE, other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __lt__(self, other: "Operand") -> "Node":
        return binary(ops.LESS, self, other)

    def __le__(self, other: "Operand") -> "Node":
        return binary(ops.LESS_EQUAL, self, other)

    def __gt__(self, other: "Operand") -> "Node":
        return binary(ops.LESS, other, self)

    def __and__(self, other: "Operand") -> "Node":
        return binary(ops.BITWISE_AND, self, other)

    def __or__(self, other: "Operand") -> "Node":
        return binary(ops.BITWISE_OR, self, other)

    def __neg__(self) -> "Node":
        return unary(ops.NEGATIVE, self)

    def __abs__(self) -> "Node":
        return unary(ops.ABSOLUTE, self)

    def __invert__(self) -> "Node":
        return unary(ops.INVERT, self)


# Python scalars are weak: they take the dtype of the tensor that they meet.
Operand: TypeAlias = Node | Scalar


def constant(
    value: Scalar, dtype: DType, shape: Shape = (), device: NodeDevice | None = None
) -> Node:
    return Node(CONST, (), shape, dtype, device, 0, None, to_bits(value, dtype))


def refuse_tracked(what: str, x: Node) -> None:
    """For a use of `x` that the tape cannot follow."""
    if x.tape is not None and modes.tracks_gradients:
        raise GradientError(f"{what} would lose this tensor's gradient; use .detach() on it first")


def autocast(nodes: Sequence[Any], is_product: bool) -> list[Any]:
    """In an `autocast` block, a product's operands in the half type, or another op's in float32.

    Only floats of up to 32 bits change, and None stays None.
    """
    if (half := autocast_dtypes.get()[-1]) is None:
        return [*nodes]
    dtype = half if is_product else float32
    return [cast(x, dtype) if x and dtypes.working(x.dtype) is float32 else x for x in nodes]


def named(result: Node, name: str) -> Node:
    """A function's new result, with the name of its `grad_fn` where its ops would not tell that."""
    if result.tape is not None:
        result.tape.op = name
    return result


def regardless_of(result: Node, *sources: Node) -> Node:
    """The result of an op that did not need these sources. Their gradient is zero, not missing."""
    for src in sources:
        if src.tape is not None:
            followed: Node = src.tape.follow_unused(result, sources)
            return followed
    return result


def common_device(name: str, a: D | None, b: D | None) -> D | None:
    """The device of an op's result. A lost one yields, since host copies can outlive it."""
    if a is None or a is b or (a.lost and b is not None):
        return b
    if b is None or b.lost:
        return a
    raise DeviceError(
        f"{name}: the tensors are on different devices, {a.kind} ({a.name}) and "
        f"{b.kind} ({b.name}); move one with .to_device()"
    )


def apply(op: Op, srcs: Sequence[Node], shape: Shape, dtype: DType, arg: Any = None) -> Node:
    """A node of any op, on the device of its sources. Nothing else about them is checked."""
    device, depth = None, 0
    for src in srcs:
        if src.device is not device and src.device is not None:
            device = common_device(op.name, device, src.device)
        if src.depth > depth:
            depth = src.depth
    if 0 in shape:
        return regardless_of(constant(0, dtype, shape, device), *srcs)
    # A tuple of its own, since references are counted to tell which nodes are still held.
    return Node(op, (*srcs,), shape, dtype, device, depth + 1, arg)


def broadcasting(op: Op, srcs: Sequence[Node], dtype: DType, arg: Any = None) -> Node:
    """A node of an elementwise op or composite, whose sources already have their dtypes."""
    return apply(op, srcs, broadcast_shapes(op.name, *map(_shape_of, srcs)), dtype, arg)


def cast(x: Operand, dtype: DType) -> Node:
    if not isinstance(x, Node):
        return constant(x, dtype)
    if x.dtype is dtype:
        return x
    if x.dtype.kind == "c" or dtype.kind == "c":
        return _cast_complex(x, dtype)
    srcs = x.srcs  # First, since another thread's flush may empty them.
    is_count = x.is_weak or x.dtype is dtypes.int64
    if is_count and x.op is CAST[x.dtype] and srcs and _only_widens(srcs[0].dtype, x.dtype):
        return cast(srcs[0], dtype)  # No kernel has to widen a count only to narrow it again.
    return Node(CAST[dtype], (x,), x.shape, dtype, x.device, x.depth + 1)


def _only_widens(source: DType, target: DType) -> bool:
    return source not in WIDE and dtypes.numpy_promotion(source, target) is target


def promoted(x: Operand, dtype: DType) -> Node:
    """`cast`, to a dtype that nobody asked for. The result is weak unless `x` had 64 bits."""
    if type(x) is Node and x.dtype is dtype:
        return x
    result = cast(x, dtype)
    if dtype.itemsize == 8 and dtype in WIDE and defaults.spelling.weak_nodes:
        if isinstance(x, Node):
            result.is_weak = x.is_weak or x.dtype not in WIDE
        else:
            result.is_weak = dtype is float64 or -(2**31) <= plain(x) < 2**32
    return result


def strong(x: Node) -> Node:
    """The same value, with a dtype that counts as asked for."""
    if x.is_weak:
        x = unary(ops.COPY, x)
        x.is_weak = False
    return x


def _cast_complex(x: Node, dtype: DType) -> Node:
    if dtype is bool_:
        return binary(ops.NOT_EQUAL, x, 0)
    if dtype.kind != "c":
        warn(f"converting {x.dtype} to {dtype} discards the imaginary part; take .real first")
        return cast(real(x), dtype)
    part = dtypes.real_dtype(dtype)
    return binary(ops.COMPLEX, cast(real(x), part), cast(imag(x), part))


def real(x: Node) -> Node:
    return unary(ops.REAL, x) if x.dtype.kind == "c" else x


def imag(x: Node) -> Node:
    return unary(ops.IMAG, x) if x.dtype.kind == "c" else constant(0, x.dtype, x.shape, x.device)


def conjugate(x: Node) -> Node:
    if x.dtype.kind != "c":
        return x
    return binary(ops.COMPLEX, real(x), unary(ops.NEGATIVE, imag(x)))


def nominal_dtype(x: Node) -> DType:
    """The dtype that a node counts as, beside floats or where it has to become one."""
    if x.is_weak and defaults.spelling.weak_nodes:
        return float32 if x.dtype is float64 else int32
    return x.dtype


def result_dtype(*operands: Operand) -> DType:
    """The common dtype of any number of operands. Python's numbers yield to all the nodes."""
    kinds = {x.dtype if type(x) is Node else type(x) for x in operands}
    if float32 in kinds and kinds <= _KEEP_FLOAT32:
        return float32
    nodes = [x for x in operands if isinstance(x, Node)]
    numbers = [x for x in operands if not isinstance(x, Node)]
    if not nodes:
        return promote_all(*map(default_dtype, numbers))
    dtype = promote_all(*[x.dtype for x in nodes])
    if defaults.spelling.is_torch:
        if major := [x.dtype for x in nodes if x.shape]:
            minor = [x.dtype for x in nodes if not x.shape] or major
            dtype = dtypes.promote_kind(promote_all(*major), promote_all(*minor))
        return reduce(promote_weak, numbers, dtype)
    if dtype in WIDE and (
        any(x.dtype.kind in "fc" and not x.is_weak for x in nodes)
        or (dtype.kind in "iu" and not all(isinstance(number, int) for number in numbers))
    ):
        dtype = promote_all(*map(nominal_dtype, nodes))
    return reduce(promote_weak, numbers, dtype)


def common_dtype(a: Operand, b: Operand) -> DType:
    """`result_dtype` of two, which is quicker."""
    x, other = (a, b) if isinstance(a, Node) else (b, a)
    if not isinstance(x, Node) or x.is_weak:
        return result_dtype(a, b)
    if isinstance(other, Node):
        if other.is_weak or (x.dtype is not other.dtype and not (x.shape and other.shape)):
            return result_dtype(a, b)
        return x.dtype if x.dtype is other.dtype else promote(x.dtype, other.dtype)
    return x.dtype if x.dtype.kind == "f" and type(other) is float else promote_weak(x.dtype, other)


def floating_dtype(a: Operand, b: Operand, is_quotient: bool = False) -> DType:
    """The dtype of a function that only floats have, or else of `a / b`."""
    common = common_dtype(a, b)
    own = [nominal_dtype(x) for x in (a, b) if isinstance(x, Node)]
    if len(own) < 2 and not any(dtype is not bool_ for dtype in own):
        own = [common]  # A Python number yields to any dtype but bool.
    if common.kind in "fc" and (len(own) == 1 or any(dtype.kind in "fc" for dtype in own)):
        return common
    return promote_all(*map(dtypes.floating if is_quotient else dtypes.function_dtype, own))


def _rounds(op: Elementwise, x: Operand, other: Operand) -> bool:
    """Whether `x` has integers that float32 must not round before they meet a Python float."""
    if not isinstance(x, Node) or isinstance(other, Node) or x.dtype.kind not in "iu":
        return False
    if x.dtype.itemsize < 4 or not defaults.spelling.weak_nodes:
        return False
    if op is ops.ADD or op is ops.SUBTRACT:  # A small number cancels only exact integers.
        size = abs(other if getattr(other, "is_pure", True) else plain(other))
        return bool(size >= dtypes.MAX_EXACT_INTEGER // 2)
    return x.is_weak


def _has_wide_scalar(common: DType, a: Operand, b: Operand) -> bool:
    """Whether PyTorch would take an operand in float32, though the result has a half type."""
    if common.kind != "f" or not defaults.spelling.is_torch:
        return False
    return any(not isinstance(x, Node) or not (x.shape or x.dtype is common) for x in (a, b))


def unary(op: Elementwise, x: Node) -> Node:
    if op.floating and x.dtype.kind in "biu":
        x = cast(x, dtypes.function_dtype(nominal_dtype(x)))
    result = op.results.get(x.dtype)
    if result is None:
        return _beyond_primitive(op, x.dtype, x)
    return Node(op, (x,), x.shape, result, x.device, x.depth + 1)


def binary(op: Elementwise, a: Any, b: Any) -> Node:
    """Each of `a` and `b` is an `Operand`."""
    # Nearly every call has two tensors of one float dtype, or one and a real Python number.
    x, other = (a, b) if type(a) is Node else (b, a)
    if (
        type(x) is Node
        and ((dtype := x.dtype) is float32 or (dtype is float64 and not x.is_weak))
        and (other.dtype is dtype if type(other) is Node else not isinstance(other, complex))
    ):
        result = op.results.get(dtype) or refuse_dtype(op, dtype)
        if type(other) is not Node:
            number = Node(CONST, (), (), dtype, None, 0, None, to_bits(other, dtype))
            srcs = (x, number) if x is a else (number, x)
            return Node(op, srcs, x.shape, result, x.device, x.depth + 1)
    else:
        common = floating_dtype(a, b, op is ops.DIVIDE) if op.floating else common_dtype(a, b)
        if common not in op.results:
            return _beyond_primitive(op, common, a, b)
        result = op.results[common]
        if common is float32 and op in _CANCELLING and (_rounds(op, a, b) or _rounds(op, b, a)):
            return cast(binary(op, cast(a, float64), cast(b, float64)), float32)
        if common.itemsize == 2 and op in _SCALING and _has_wide_scalar(common, a, b):
            return cast(binary(op, cast(a, float32), cast(b, float32)), common)
        a, b = promoted(a, common), promoted(b, common)
    shape, device = a.shape, a.device
    if b.shape and b.shape != shape:
        shape = broadcast_shapes(op.name, shape, b.shape) if shape else b.shape
    if b.device is not device and b.device is not None:
        device = common_device(op.name, device, b.device)
    return Node(op, (a, b), shape, result, device, (a.depth if a.depth > b.depth else b.depth) + 1)


def where(condition: Operand, a: Operand, b: Operand) -> Node:
    x, other = (a, b) if type(a) is Node else (b, a)
    is_plain = type(other) in (float, int) or (type(other) is Node and other.dtype is float32)
    if is_plain and type(x) is Node and x.dtype is float32:  # There is no promotion to look at.
        y = other if isinstance(other, Node) else constant(other, float32)
        srcs = cast(condition, bool_), *((x, y) if x is a else (y, x))
        return broadcasting(ops.WHERE, srcs, float32)
    dtype = common_dtype(a, b)
    srcs = cast(condition, bool_), promoted(a, dtype), promoted(b, dtype)
    return broadcasting(ops.WHERE, srcs, dtype)


def _beyond_primitive(op: Elementwise, dtype: DType, *operands: Operand) -> Node:
    """An op on a dtype that it has no scalar expression for."""
    if dtype is bool_ and op in _BOOL_AS_INT8:
        return binary(op, *(cast(x, int8) for x in operands))
    composite = _on_complex(op) if dtype.kind == "c" else None
    if composite is None:
        refuse_dtype(op, dtype)
    return broadcasting(composite, [cast(x, dtype) for x in operands], op.returns(dtype))


@cache
def _on_complex(op: Elementwise) -> Composite | None:
    # Imported late: most programs never need it.
    from pyweb_tensor._src.graph.primitives.complex_functions import DEFINITIONS, RULES

    if op not in DEFINITIONS:
        return None
    return Composite(op.name, lambda *srcs: DEFINITIONS[op](*srcs[:-1]), RULES.get(op, op.rule))


def refuse_dtype(op: Elementwise, dtype: DType) -> NoReturn:
    accepted = ", ".join(map(str, op.results))
    raise DTypeError(
        f"{op.name} is not defined for {dtype}, only for {accepted}; convert with .astype()"
    )
