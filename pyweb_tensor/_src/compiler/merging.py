"""Merging neighbouring kernels of one size, which fusion leaves apart.

A small kernel takes as long as its dispatch, and large ones can share the loads of an array.
"""

from math import prod

from pyweb_tensor._src.compiler.fusion import LARGE_SPACE, MAX_COST, MAX_LOADS, cost_of
from pyweb_tensor._src.compiler.ir import (
    LOAD,
    PART,
    REDUCED,
    Access,
    Builder,
    Call,
    Kernel,
    Plan,
    Target,
    copy_code,
)
from pyweb_tensor._src.compiler.layout import can_split, tidy
from pyweb_tensor._src.compiler.memory import are_apart
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives.elementwise import COPY
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import dense

# Outside a loop's body, each merged kernel is one more shader to compile, so it has to stay short.
MAX_SIBLING_COST = 64
MAX_SIBLING_STORES = 4


def merge_siblings(kernels: list[Kernel | Call], target: Target) -> list[Kernel | Call]:
    """Such as `a + b` and `a - b`, two sums of one array, or writes to its opposite edges."""
    merged = kernels[:1]
    for kernel in kernels[1:]:
        if _are_siblings(merged[-1], kernel) and (both := _merged(merged[-1], kernel, target)):
            merged[-1] = both
        else:
            merged.append(kernel)
    return merged


def _are_siblings(first: Kernel | Call, second: Kernel | Call) -> bool:
    if isinstance(first, Call) or isinstance(second, Call):
        return False
    size = prod(first.shape)
    if size != prod(second.shape) or len(first.stores + second.stores) > MAX_SIBLING_STORES:
        return False
    if first.written[0].buffer != second.written[0].buffer:
        whole = {a.buffer for a in first.loads if 2 * a.footprint(first.shape) >= size}
        if whole.isdisjoint(access.buffer for access in second.loads):
            return False
    if size > LARGE_SPACE:  # Neither may lose its way through memory, or its vectors.
        steps = {access.strides[-1] for access in first.accesses + second.accesses}
        if not (steps <= {0, 1} and (first.shape, first.is_wide) == (second.shape, second.is_wide)):
            return False
    return sum(map(cost_of, first.code + second.code)) <= MAX_SIBLING_COST


def streamlined(plan: Plan, target: Target) -> Plan:
    """A body's plan with fewer kernels. A carry that is passed on as it is leaves an idle one."""
    from pyweb_tensor._src.compiler.flow import steps_in, without  # Late: most have no loops.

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
    if first.loops or second.loops:
        return None
    is_reduced = REDUCED in first.roles + second.roles
    if not is_reduced:
        first, second = _in_shape(first, second.shape), _in_shape(second, first.shape)
    elif not _can_reduce_together(first, second):
        return None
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


def _can_reduce_together(first: Kernel, second: Kernel) -> bool:
    """Whether both reduce the same rows whole, and neither writes to what the other uses."""
    if first.roles != second.roles or PART in first.roles or first.multiplies or second.multiplies:
        return False
    if not (can_split(first) and can_split(second)):
        return False
    return not any(
        written.buffer == access.buffer
        for a, b in ((first, second), (second, first))
        for written in a.written
        for access in b.accesses
    )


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
                is_own = a == b or (dtype.itemsize >= 4 and are_apart(a, b, first.shape))
                if not (is_plain and is_also_plain and is_own):
                    return False
    return True
