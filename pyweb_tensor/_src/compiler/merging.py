"""Merging neighbouring elementwise kernels of one size, which fusion leaves apart.

A turn of a loop costs no Python, so a small one takes as long as its number of dispatches.
"""

from math import prod

from pyweb_tensor._src.compiler.flow import steps_in, without
from pyweb_tensor._src.compiler.fusion import MAX_COST, MAX_LOADS, cost_of
from pyweb_tensor._src.compiler.ir import (
    LOAD,
    REDUCED,
    Access,
    Builder,
    Call,
    Kernel,
    Plan,
    Target,
    copy_code,
)
from pyweb_tensor._src.compiler.layout import are_nested, tidy
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import dense


def streamlined(plan: Plan, target: Target) -> Plan:
    """A body's plan with fewer kernels. A carry that is passed on as it is leaves an idle one."""
    starts = {step.start for step in steps_in(plan.flow) if isinstance(step, range)}
    merges = target.merges_kernels and max(plan.capacities, default=0) <= target.max_chunk_bytes
    kernels, dropped, last = [*plan.kernels], set(), None
    for at, kernel in enumerate(plan.kernels):
        last = None if at in starts else last
        if _is_idle(kernel):
            dropped.add(at)
        elif merges and last is not None and (both := _merged(kernels[last], kernel, target)):
            kernels[last] = both
            dropped.add(at)
        else:
            last = at
    return without(plan._replace(kernels=tuple(kernels)), dropped)


def _is_idle(kernel: Kernel | Call) -> bool:
    if isinstance(kernel, Call) or any(i.op not in (LOAD, COPY) for i in kernel.code):
        return False
    return len({*kernel.loads, *kernel.written}) == 1


def _merged(first: Kernel | Call, second: Kernel | Call, target: Target) -> Kernel | None:
    """One kernel whose every thread does its part of both, if no thread then needs another's."""
    if isinstance(first, Call) or isinstance(second, Call):
        return None
    if REDUCED in first.roles + second.roles or first.loops or second.loops:
        return None
    first, second = _in_shape(first, second.shape), _in_shape(second, first.shape)
    accesses = [*first.loads, *first.written, *second.loads, *second.written]
    if (
        first.shape != second.shape
        or sum(cost_of(instr) for instr in first.code + second.code) > MAX_COST
        or len(first.loads + second.loads) > MAX_LOADS
        or len({access.buffer for access in accesses}) > target.max_bindings
        or not _are_independent(first, second)
    ):
        return None
    builder, stored = Builder(first.shape, first.roles), dict[Access, int]()
    for kernel in first, second:
        known = {
            at: stored[kernel.accesses[instr.ref]]
            for at, instr in enumerate(kernel.code)
            if instr.op is LOAD and kernel.accesses[instr.ref] in stored
        }
        rest = [at for at in range(len(kernel.code)) if at not in known]
        values = copy_code(kernel, [*kernel.accesses], rest, builder, known)
        stored |= {kernel.accesses[access]: values[value] for access, value in kernel.stores}
    for access, value in stored.items():
        builder.store(access, value)
    return tidy(builder.finish())


def _in_shape(kernel: Kernel, shape: Shape) -> Kernel:
    """A flat kernel over this shape instead, if that has as many points."""
    if kernel.shape != (prod(shape),):
        return kernel
    accesses = tuple(
        access._replace(strides=tuple(access.strides[0] * n for n in dense(shape).strides))
        for access in kernel.accesses
    )
    return kernel._replace(shape=shape, roles=kernel.roles * len(shape), accesses=accesses)


def _uses(kernel: Kernel) -> list[tuple[Access, DType, bool]]:
    """Each access with its dtype, and whether it reaches exactly one element at each point."""
    loads = [i for i in kernel.code if i.op is LOAD or i.op is GATHER]
    return [(kernel.accesses[i.ref], i.dtype, not i.args) for i in loads] + [
        (kernel.accesses[access], kernel.code[value].dtype, True) for access, value in kernel.stores
    ]


def _are_independent(first: Kernel, second: Kernel) -> bool:
    for a, dtype, is_plain in _uses(first):
        for b, other, is_also_plain in _uses(second):
            if a.buffer != b.buffer:
                continue
            if dtype is not other:
                return False
            if a in first.written or b in second.written:
                is_own = a == b or (dtype.itemsize >= 4 and _are_apart(a, b, first.shape))
                if not (is_plain and is_also_plain and is_own):
                    return False
    return True


def _are_apart(a: Access, b: Access, shape: Shape) -> bool:
    """Whether they are like parts of one array, which share no element."""
    if (a.strides, a.shift) != (b.strides, b.shift) or a.offset == b.offset:
        return False
    return are_nested((2, *shape), (a.offset - b.offset, *a.strides))
