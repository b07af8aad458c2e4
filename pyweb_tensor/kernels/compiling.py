"""Compiling a kernel for one kind of arguments."""

from math import prod
from types import FunctionType
from typing import Any, NamedTuple

from pyweb_tensor.compiler import statements as ir
from pyweb_tensor.core.dtypes import DType, bool_, int32
from pyweb_tensor.core.shapes import Shape
from pyweb_tensor.kernels.arguments import declare, dtypes_in
from pyweb_tensor.kernels.arrays import Array, Layout
from pyweb_tensor.kernels.captures import Captures
from pyweb_tensor.kernels.code import Check, Code, Place, building
from pyweb_tensor.kernels.control import Translator, bind, blaming
from pyweb_tensor.kernels.finishing import check_barriers, finish, flatten
from pyweb_tensor.kernels.grid import MAX_GRID, Grid
from pyweb_tensor.kernels.numbers import Number
from pyweb_tensor.kernels.source import definition_of
from pyweb_tensor.ops import elementwise as ops

SHORT_ROW = 4  # A last axis of up to this length is compiled in, so that a row can be a vector.


class Strided(NamedTuple):
    """The kind of a tensor. A size or a stride is None if it is a parameter."""

    owner: int  # Tensors that share one are the same array.
    dtype: DType
    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...]
    is_view: bool  # Then its offset is one of the scalars.
    longest: int  # No axis is longer, so the sum of two indices can be known to fit int32.

    @classmethod
    def of(cls, owner: int, dtype: DType, shape: Shape, strides: Shape, is_view: bool) -> "Strided":
        row = shape[-1] if len(shape) > 1 and 0 < shape[-1] <= SHORT_ROW else None
        known = {len(shape) - 1: 1, len(shape) - 2: row}
        return cls(
            owner,
            dtype,
            (*[None] * (len(shape) - 1), row) if shape else (),
            tuple(n if n == known.get(axis) else None for axis, n in enumerate(strides)),
            is_view,
            MAX_GRID if max(shape, default=0) > MAX_GRID // 2 else MAX_GRID // 2,
        )


class Compiled(NamedTuple):
    """If there are `checks`, the last written array is a flag, and the last scalar its stamp."""

    function: ir.Function
    written: list[int]  # Owners, in the order that they are bound.
    read: list[int]
    checks: list[Check]
    captures: Captures


def compile_kernel(
    function: FunctionType, kinds: tuple[Any, ...], workgroup: Shape, fastmath: bool
) -> Compiled:
    code, captures = Code(dtypes_in(kinds), fastmath), Captures()
    definition = definition_of(function)
    code.place = Place(definition, definition.body[0])
    tensors = [kind for kind in kinds if isinstance(kind, Strided)]
    code.memories = [ir.Memory(d, False) for d in {t.owner: t.dtype for t in tensors}.values()]
    owners = len(code.memories)
    with building(code), blaming(code.place):
        code.grid = grid = Grid(code, workgroup)
        layouts = iter([_layout(code, kind) for kind in tensors])
        given = []
        for kind in kinds:
            if isinstance(kind, Strided):
                offset = Number(code.parameter(int32)) if kind.is_view else 0
                given.append(Array("a tensor", kind.owner, next(layouts)._replace(offset=offset)))
            else:
                given.append(declare(kind))
        names = bind(function, given, {}, captures)
        for name, value in names.items():
            if isinstance(value, Array):
                value.name = name
        Translator(function, captures).run_kernel(names)
        body = flatten(code.block, [])
        can_fail = any(getattr(s, "value", None) == code.fault for s in ir.walk(body))
        is_whole = bool(code.barriers) or len(code.memories) > owners
        if can_fail:
            _report_faults(code)
        main, code.block, code.computed = code.block, [], {}
        grid.start(body, is_whole)
    places: list[Place] = []
    body = flatten([code.prologue, code.block, main], places)
    if places:
        check_barriers(body, code.memories, places)
    used = {s.array for s in ir.walk(body) if isinstance(s, (ir.Load, ir.Store, ir.Atomic))}
    order = sorted(used, key=lambda n: (code.memories[n].size, not code.memories[n].is_written, n))
    finished = finish(code, definition.name, body, [], order, prod(workgroup))
    written = [n for n in order if n < owners and code.memories[n].is_written]
    read = [n for n in order if n < owners and n not in written]
    return Compiled(finished, written, read, code.checks if can_fail else [], captures)


def _layout(code: Code, kind: Strided) -> Layout:
    def number(known: int | None, span: Any) -> Any:
        return Number(code.parameter(int32), True, span) if known is None else known

    shape = tuple(number(size, (0, kind.longest)) for size in kind.shape)
    layout = Layout(shape, tuple(number(stride, None) for stride in kind.strides))
    if kind.is_view or not (kind.shape and kind.shape[-1]):
        return layout
    code.rows[kind.owner] = kind.shape[-1]
    return layout._replace(split=(0,))


def _report_faults(code: Code) -> None:
    """A thread that has failed a check ends by raising the flag to the stamp plus its number."""
    code.memories.append(ir.Memory(int32, True))
    stamp, zero = code.parameter(int32), code.constant(0, int32)
    for block in code.exits:
        failed, word, old = map(code.value, (bool_, int32, int32))
        report = ir.Atomic(old, ops.MAXIMUM, len(code.memories) - 1, zero, word)
        block.append(ir.Compute(failed, ops.NOT_EQUAL, (code.fault, zero)))
        block.append(ir.If(failed, (ir.Compute(word, ops.ADD, (stamp, code.fault)), report)))
