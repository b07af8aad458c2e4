"""Matrix products. Each is one dot product over suitable views."""

from functools import lru_cache

from pyweb_tensor._src.graph.dtypes import (
    DType,
    bool_,
    float32,
    int32,
    real_dtype,
    working,
)
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import reduce_views, reduction_space
from pyweb_tensor._src.graph.modes import autocast_dtypes
from pyweb_tensor._src.graph.node import (
    Node,
    autocast,
    binary,
    cast,
    common_dtype,
    imag,
    promoted,
    real,
)
from pyweb_tensor._src.graph.notes import note_summary
from pyweb_tensor._src.graph.primitives.elementwise import ADD, COMPLEX, SUBTRACT
from pyweb_tensor._src.graph.primitives.reductions import DOT, ReductionSpace
from pyweb_tensor._src.graph.shapes import Shape, broadcast_shapes
from pyweb_tensor._src.graph.view import dense


def contract(a: Node, b: Node, arg: ReductionSpace, shape: Shape) -> Node:
    """The sums of products that `arg` describes."""
    dtype = a.dtype if a.dtype is b.dtype else common_dtype(a, b)
    if dtype.kind == "c":
        return _contract_complex(a, b, dtype, arg, shape)
    if dtype is a.dtype is b.dtype is float32:
        return reduce_views(DOT, (a, b), arg, shape, dtype)
    inside = int32 if dtype is bool_ else dtype
    return cast(
        reduce_views(DOT, (promoted(a, inside), promoted(b, inside)), arg, shape, working(inside)),
        dtype,
    )


@composite(2)
def _contract_complex(a: Node, b: Node, dtype: DType, arg: ReductionSpace, shape: Shape) -> Node:
    """As real products, which have the fast kernels."""

    def product(x: Node, y: Node) -> Node:
        return contract(cast(x, real_dtype(dtype)), cast(y, real_dtype(dtype)), arg, shape)

    a_real, a_imag, b_real, b_imag = real(a), imag(a), real(b), imag(b)
    if a.dtype.kind != "c":
        return binary(COMPLEX, product(a, b_real), product(a, b_imag))
    if b.dtype.kind != "c":
        return binary(COMPLEX, product(a_real, b), product(a_imag, b))
    return binary(
        COMPLEX,
        binary(SUBTRACT, product(a_real, b_real), product(a_imag, b_imag)),
        binary(ADD, product(a_real, b_imag), product(a_imag, b_real)),
    )


def matmul(a: Node, b: Node) -> Node:
    return note_summary(contract(a, b, *_matmul_space(a.shape, b.shape)), a)


def autocast_matmul(a: Node, b: Node) -> Node:
    """`matmul`, in the half type of any `autocast` block."""
    if autocast_dtypes.get():
        a, b = autocast((a, b), is_product=True)
    return note_summary(contract(a, b, *_matmul_space(a.shape, b.shape)), a)


def plain_matmul(a: Node, b: Node) -> Node:
    """One that is not noted as a summary, for the inside of a composite or a block."""
    return contract(a, b, *_matmul_space(a.shape, b.shape))


@lru_cache(maxsize=256)
def _matmul_space(left: Shape, right: Shape) -> tuple[ReductionSpace, Shape]:
    if not left or not right:
        raise ShapeError(f"matmul: got shapes {left} and {right}; multiply by a scalar with *")
    a = left if len(left) > 1 else (1, *left)
    b = right if len(right) > 1 else (*right, 1)
    if a[-1] != b[-2]:
        raise ShapeError(
            f"matmul: shapes {left} and {right} do not match: the first has {a[-1]} columns "
            f"and the second has {b[-2]} rows; transpose one of them with .T or .mT"
        )
    batch = broadcast_shapes(f"matmul of {left} and {right}, batch axes", a[:-2], b[:-2])
    *a_batch, a_row, a_k = dense(a).broadcast(batch + a[-2:]).strides
    *b_batch, b_k, b_column = dense(b).broadcast(batch + b[-2:]).strides
    arg = reduction_space(
        (*batch, a[-2], b[-1]),
        (a[-1],),
        ((*a_batch, a_row, 0, a_k), 0),
        ((*b_batch, 0, b_column, b_k), 0),
    )
    return arg, batch + left[-2:-1] + (right[-1:] if len(right) > 1 else ())
