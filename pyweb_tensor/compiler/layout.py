"""Putting a kernel's dimensions in their canonical order, as few of them as possible."""

from pyweb_tensor.compiler.ir import BATCH, COLUMN, PART, REDUCED, ROLES, ROW, Access, Kernel
from pyweb_tensor.ops.reductions import DOT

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
