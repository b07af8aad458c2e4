"""Primitives that reduce many elements to one. Their expressions read as elementwise ones do."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.elementwise import (
    ADD,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    by_compute_type,
)
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View


class ReductionSpace(NamedTuple):
    """The `arg` of a reduction: each source is seen through a view of shape `outer + inner`.

    The result has one element for each index of `outer`, reduced over `inner`.
    """

    outer: Shape
    inner: Shape
    views: tuple[View, ...]


class Reduction(Op):
    """`finish(combine(identity, lift(element), lift(element), ...))`, in any order."""

    def __init__(
        self,
        name: str,
        reference: Callable[..., Any],
        *,
        identity: dict[str, str],
        combine: dict[str, str],
        subgroup: dict[str, str],
        lift: dict[str, str] | None = None,
        state: str | None = None,
        finish: str = "{0}",
    ) -> None:
        super().__init__(name)
        self.reference = reference  # Takes the operands and the axes, and keeps the dimensions.
        self.identity = by_compute_type(identity)
        self.combine = by_compute_type(combine)
        self.subgroup = by_compute_type(subgroup)  # `combine` across a subgroup's invocations.
        self.lift = by_compute_type(lift or dict.fromkeys(self.identity, "{0}"))
        self.state = state  # Its type, unless that is the result's.
        self.finish = finish


def _sum(x: Array, axes: Shape) -> Any:
    wide = np.result_type(x, np.float64) if x.dtype.kind in "fc" else x.dtype
    return x.sum(axes, wide, keepdims=True)


def _argmax(key: Array, position: Array, axes: Shape) -> Any:
    best = key == key.max(axes, keepdims=True)
    return position.min(axes, keepdims=True, where=best, initial=2**31 - 1)


SUM = Reduction(
    "sum",
    _sum,
    identity={"uif": "{t}(0)", "UId": "vec2u()", "c": "vec2f()", "z": "vec4u()"},
    combine=ADD.expressions | {"f": "{0} + {1}", "c": "{0} + {1}"},
    subgroup={"uif": "subgroupAdd({0})"},
)
PROD = Reduction(
    "prod",
    lambda x, axes: x.prod(axes, x.dtype, keepdims=True),
    identity={
        "uif": "{t}(1)",
        "UI": "vec2u(1u, 0u)",
        "d": "vec2u(0u, 0x3ff00000u)",
        "c": "vec2f(1.0, 0.0)",
        "z": "vec4u(0u, 0x3ff00000u, 0u, 0u)",
    },
    combine=MULTIPLY.expressions,
    subgroup={"uif": "subgroupMul({0})"},
)
MAX = Reduction(
    "max",
    lambda x, axes: x.max(axes, keepdims=True),
    identity={
        "b": "false",
        "u": "0u",
        "i": "i32(-0x80000000)",
        "f": "from_bits(0xff800000u)",
        "U": "vec2u()",
        "I": "vec2u(0u, 0x80000000u)",
        "d": "vec2u(0u, 0xfff00000u)",
    },
    combine=MAXIMUM.expressions,
    subgroup={"b": "subgroupAny({0})", "ui": "subgroupMax({0})", "f": "subgroup_max_f32({0})"},
)
MIN = Reduction(
    "min",
    lambda x, axes: x.min(axes, keepdims=True),
    identity={
        "b": "true",
        "u": "0xffffffffu",
        "i": "0x7fffffffi",
        "f": "from_bits(0x7f800000u)",
        "U": "vec2u(0xffffffffu)",
        "I": "vec2u(0xffffffffu, 0x7fffffffu)",
        "d": "vec2u(0u, 0x7ff00000u)",
    },
    combine=MINIMUM.expressions,
    subgroup={"b": "subgroupAll({0})", "ui": "subgroupMin({0})", "f": "subgroup_min_f32({0})"},
)
# Of (order key, position) pairs, the lowest position that has the highest key.
ARGMAX = Reduction(
    "argmax",
    _argmax,
    identity={"i": "vec2u(0u, 0xffffffffu)"},
    combine={"i": "best_pair({0}, {1})"},
    subgroup={"i": "subgroup_best_pair({0})"},
    lift={"i": "vec2u({0}, u32({1}))"},
    state="vec2u",
    finish="i32({0}.y)",
)
# The sum of products, behind matmul and convolution. Half-precision operands give float32.
DOT = Reduction(
    "dot",
    lambda a, b, axes: _sum(a * b, axes),
    identity=SUM.identity,
    combine=SUM.combine,
    subgroup=SUM.subgroup,
    lift={key: f"({expression})" for key, expression in MULTIPLY.expressions.items()},
)
# Attention in one pass, on a back end whose `Target.fused_lowerings` has it. The inner dimensions
# are the key and the place in a key. The sources are queries, keys, values, the scale, any masks
# and, if it is causal, each query's position. Only its shader computes it.
ATTEND = Reduction("attention", NotImplemented, identity={}, combine={}, subgroup={})
