"""The schedules that are worth timing for a product. Every one fits WebGPU's default limits."""

from pyweb_tensor.codegen.wgsl import tiling
from pyweb_tensor.codegen.wgsl.schedule import Schedule, choose
from pyweb_tensor.codegen.wgsl.tiling import Tiles
from pyweb_tensor.compiler.ir import BATCH, COLUMN, LOAD, PART, REDUCED, ROW, Kernel, reductions

MAX_VARIANTS = 4


def variants(kernel: Kernel, subgroups: bool) -> list[Schedule]:
    """The default, and then a few others."""
    default = choose(kernel, subgroups)
    others: list[Schedule] = []
    if isinstance(default, Tiles):
        others += [tiling.LARGE_TILES, tiling.MEDIUM_TILES, tiling.SMALL_TILES]
    return list(dict.fromkeys([default, *others]))[:MAX_VARIANTS]


def kind_of(kernel: Kernel) -> str:
    """What products have in common if the same schedule suits them: layout, and sizes to 2x."""
    [dot] = reductions(kernel.code)
    sizes = [kernel.size(roles) for roles in (PART + BATCH, ROW, COLUMN, REDUCED)]
    words = [
        kernel.roles,
        *(f"{1 << (size - 1).bit_length()}{'+' * (size % 4 > 0)}" for size in sizes),
    ]
    for operand in (kernel.code[at] for at in kernel.code[dot].args):
        is_along_k = operand.op is LOAD and kernel.accesses[operand.ref].strides[-1] == 1
        words.append(f"{operand.dtype}{'/k' * is_along_k}")
    return " ".join(words)
