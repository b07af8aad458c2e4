"""Splitting a reduction into partial results and a second pass that combines them."""

from pyweb_tensor.compiler.buffers import Buffers
from pyweb_tensor.compiler.ir import (
    ACCESSING,
    BATCH,
    LOAD,
    PARAM,
    PART,
    REDUCED,
    Access,
    Builder,
    Kernel,
    needed,
    reductions,
)
from pyweb_tensor.core.dtypes import uint32
from pyweb_tensor.core.view import dense
from pyweb_tensor.ops.reductions import ARGMAX, DOT, MAX, SUM


def can_split(kernel: Kernel) -> bool:
    """Whether it folds once and stores only what follows from that, unlike a fused row."""
    if kernel.is_attention:
        return False
    reduced = [dim for dim, role in enumerate(kernel.roles) if role == REDUCED]
    return len(reductions(kernel.code)) == 1 and not any(
        access.strides[dim] for access in kernel.written for dim in reduced
    )


def split(kernel: Kernel, parts: int, buffers: Buffers) -> tuple[Kernel, Kernel]:
    """A kernel with a leading PART dimension that stores partial results, and one to finish."""
    [folded] = reductions(kernel.code)
    reduction = kernel.code[folded]
    rank = len(kernel.roles.rstrip(REDUCED))
    outer = kernel.shape[:rank]
    partials = dense((parts, *outer))

    first = Builder((parts, *kernel.shape), PART + kernel.roles)
    leading = [access._replace(strides=(0, *access.strides)) for access in kernel.accesses]
    copied = copy_code(kernel, leading, needed(kernel.code, [folded]), first, {})
    results = [(reduction.dtype, copied[folded])]
    if reduction.op is ARGMAX:
        results.insert(0, (uint32, first.emit(MAX, uint32, (copied[reduction.args[0]],))))

    second = Builder((*outer, parts), BATCH * rank + REDUCED)
    operands = []
    for dtype, value in results:
        buffer = buffers.temporary(dtype, parts * partials.strides[0])
        first.store(Access(buffer, partials.strides, 0), value)
        by_part = Access(buffer, (*partials.strides[1:], partials.strides[0]), 0)
        operands.append(second.fetch(LOAD, dtype, by_part))
    op = SUM if reduction.op is DOT else reduction.op
    known = {folded: second.emit(op, reduction.dtype, tuple(operands))}
    trimmed = [access._replace(strides=access.strides[:rank]) for access in kernel.accesses]
    epilogue = needed(kernel.code, [store.value for store in kernel.stores], known)
    copied = copy_code(kernel, trimmed, epilogue, second, known)
    for store in kernel.stores:
        second.store(trimmed[store.access], copied[store.value])
    return first.finish(), second.finish()


def copy_code(
    kernel: Kernel, accesses: list[Access], values: list[int], into: Builder, known: dict[int, int]
) -> dict[int, int]:
    """Emit `values` of `kernel` into another, and return where each went."""
    copied = dict(known)
    for at in values:
        op, dtype, args, ref = kernel.code[at]
        args = tuple(copied[arg] for arg in args)
        if op in ACCESSING:
            copied[at] = into.fetch(op, dtype, accesses[ref], args)
        elif op is PARAM:
            copied[at] = into.param(dtype, kernel.scalars[ref])
        else:
            copied[at] = into.emit(op, dtype, args)
    return copied
