"""The schedules that are worth timing for a product. Every one fits WebGPU's default limits."""

from pyweb_tensor._src.backends.webgpu.codegen.attention_schedule import (
    FlashAttention,
    flash_variants,
)
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Schedule, choose
from pyweb_tensor._src.backends.webgpu.codegen.tiling import (
    CORES,
    PACES,
    Pace,
    Sizes,
    Tiles,
    estimate,
)
from pyweb_tensor._src.compiler.ir import LOAD, Kernel, reductions
from pyweb_tensor._src.graph.sizes import round_up

FEW_CORES = 8  # A laptop's or a phone's.
# Never a default, as they need more registers than many GPUs have.
GREEDY = {
    Tiles(128, 128, 16, 8, 16): Pace(190, 92),
}
# For the GPUs that have the fewest.
FRUGAL = {
    Tiles(64, 64, 16, 8, 4): Pace(50, 32),
    Tiles(64, 64, 16, 4, 4): Pace(45, 40, 1),
}
ALL_TILES = PACES | GREEDY | FRUGAL


def variants(kernel: Kernel, subgroups: bool) -> list[Schedule]:
    """The default, and then the tiles that promise most on each of several kinds of GPU.

    A product with few rows or columns is bound by memory, and has no others.
    """
    default, sizes = choose(kernel, subgroups), Sizes.of(kernel)
    found = [default]
    if isinstance(default, FlashAttention) and default.unrolled:
        return [*flash_variants(default.columns)]
    if not isinstance(default, Tiles) or min(sizes.rows, sizes.columns) <= 16:
        return found
    modest = {tiles: pace for tiles, pace in ALL_TILES.items() if tiles.block_columns == 4}
    least = {tiles: pace for tiles, pace in modest.items() if tiles.block_rows == 4}
    for paces, cores in [
        (PACES | GREEDY, CORES),
        (PACES | GREEDY, CORES),
        (modest, FEW_CORES),
        (least, FEW_CORES),
    ]:
        others = [tiles for tiles in paces if tiles not in found]
        found.append(min((estimate(t, paces[t], sizes, cores), t) for t in others)[1])
    return found


def kind_of(kernel: Kernel) -> str:
    """What products have in common if the same schedule suits them: layout, and rough sizes."""
    [dot] = reductions(kernel.code)
    words = [kernel.roles]
    for size in Sizes.of(kernel):
        unit = 1 << max((size - 1).bit_length() - 2, 0)  # Two classes to an octave.
        words.append(f"{round_up(size, unit)}{'+' * (size % 4 > 0)}")
    for operand in (kernel.code[at] for at in kernel.code[dot].args):
        is_along_k = operand.op is LOAD and kernel.accesses[operand.ref].strides[-1] == 1
        words.append(f"{operand.dtype}{'/k' * is_along_k}")
    return " ".join(words)
