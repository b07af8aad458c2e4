"""SciPy's two ways to choose the floating dtype of a computation."""

from functools import reduce

from pyweb_tensor._src.graph.dtypes import DType, float32, float64, numpy_promotion, working
from pyweb_tensor._src.graph.node import Node, cast


def inexact(x: Node) -> Node:
    """Integers become float64, and half types float32."""
    return cast(x, working(x.dtype) if x.dtype.kind in "fc" else float64)


def at_least_single(*operands: Node) -> DType:
    """The narrowest of LAPACK's four dtypes that holds them all."""
    return reduce(numpy_promotion, [working(x.dtype) for x in operands], float32)
