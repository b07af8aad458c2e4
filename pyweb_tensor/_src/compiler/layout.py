"""Putting a kernel's dimensions in their canonical order, as few of them as possible."""

from pyweb_tensor._src.compiler.ir import (
    ACCESSING,
    BATCH,
    COLUMN,
    LOAD,
    PARAM,
    PART,
    REDUCED,
    ROLES,
    ROW,
    Access,
    Builder,
    Kernel,
    needed,
    reductions,
)
from pyweb_tensor._src.compiler.memory import Buffers
from pyweb_tensor._src.graph.dtypes import uint32
from pyweb_tensor._src.graph.primitives.reductions import ARGMAX, DOT, MAX, SUM
from pyweb_tensor._src.graph.view import dense

_SWAP_ROWS_AND_COLUMNS = str.maketrans(ROW + COLUMN, COLUMN + ROW)


def main_load(kernel: Kernel) -> Access:
    """The access that moves the most data in."""
    return max(kernel.loads or kernel.written, key=lambda access: access.footprint(kernel.shape))


def tidy(kernel: Kernel) -> Kernel:
    """Sort dimensions by role and then by stride, drop those of size 1, and merge neighbours."""
    dims = [dim for dim, size in enumerate(kernel.shape) if size > 1]
    stored = kernel.written[0].strides
    results = [dim for dim in dims if kernel.roles[dim] not in (PART, REDUCED)]
    is_attention = kernel.is_attention  # Its two reduced dimensions are not alike.
    fastest = min(results, key=lambda dim: abs(stored[dim]), default=None)
    if fastest is not None and kernel.roles[fastest] == ROW and not is_attention:
        kernel = _transposed(kernel)
    loaded = stored if is_attention else main_load(kernel).strides
    roles = kernel.roles

    def order(dim: int) -> tuple[int, int]:
        return ROLES.index(roles[dim]), -abs((loaded if roles[dim] == REDUCED else stored)[dim])

    kept: list[int] = []
    shape: list[int] = []
    for dim in sorted(dims, key=order):
        size = kernel.shape[dim]
        if (
            kept
            and roles[kept[-1]] == roles[dim]
            and not (is_attention and roles[dim] == REDUCED)
            and all(a.strides[kept[-1]] == a.strides[dim] * size for a in kernel.accesses)
        ):
            kept[-1] = dim
            shape[-1] *= size
        else:
            kept.append(dim)
            shape.append(size)
    if not kept:
        point = tuple(access._replace(strides=(0,)) for access in kernel.accesses)
        return kernel._replace(shape=(1,), roles=BATCH, accesses=point)
    return kernel._replace(
        shape=tuple(shape),
        roles="".join(roles[dim] for dim in kept),
        accesses=tuple(
            Access(access.buffer, tuple([access.strides[dim] for dim in kept]), *access[2:])
            for access in kernel.accesses
        ),
    )


def _transposed(kernel: Kernel) -> Kernel:
    """The same dot product with its operands swapped, so that results run along columns."""
    return kernel._replace(
        roles=kernel.roles.translate(_SWAP_ROWS_AND_COLUMNS),
        code=tuple(i._replace(args=i.args[::-1]) if i.op is DOT else i for i in kernel.code),
    )


# Splitting a reduction into partial results and a second pass that combines them.


def can_split(kernel: Kernel) -> bool:
    """Whether it reduces once and stores only what follows from that, unlike a fused row."""
    if kernel.is_attention:
        return False
    reduced = [dim for dim, role in enumerate(kernel.roles) if role == REDUCED]
    return len(reductions(kernel.code)) == 1 and not any(
        access.strides[dim] for access in kernel.written for dim in reduced
    )


def split(kernel: Kernel, parts: int, buffers: Buffers) -> tuple[Kernel, Kernel]:
    """A kernel with a leading PART dimension that stores partial results, and one to finish."""
    [reduced] = reductions(kernel.code)
    reduction = kernel.code[reduced]
    rank = len(kernel.roles.rstrip(REDUCED))
    outer = kernel.shape[:rank]
    partials = dense((parts, *outer))

    first = Builder((parts, *kernel.shape), PART + kernel.roles)
    leading = [access._replace(strides=(0, *access.strides)) for access in kernel.accesses]
    copied = copy_code(kernel, leading, needed(kernel.code, [reduced]), first, {})
    results = [(reduction.dtype, copied[reduced])]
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
    known = {reduced: second.emit(op, reduction.dtype, tuple(operands))}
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
