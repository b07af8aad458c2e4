"""Matrix products and convolutions in blocks of 4 x 4, with eight multiplications to a fetch.

Each operand is laid out with four rows, or four columns, in a texel. A fragment has room for only
four results, so it writes each row of its block to another target, and a last draw joins them.
"""

from collections.abc import Sequence
from math import prod

from pyweb_tensor.codegen.glsl.draws import OWN_TEXEL, Draw, Inputs, Region
from pyweb_tensor.codegen.glsl.fragments import LANES, moves_by_vectors, run_length
from pyweb_tensor.codegen.wgsl.text import fill
from pyweb_tensor.compiler.ir import BATCH, COLUMN, LOAD, PART, REDUCED, ROW, Access, Kernel
from pyweb_tensor.core.dtypes import float32
from pyweb_tensor.core.sizes import round_up
from pyweb_tensor.ops.reductions import DOT

MIN_SIDE = 8
MIN_WORK = 2**18  # Multiplications, below which the further draws cost more than they save.

_MULTIPLY = """
layout(location = 0) out uvec4 rows[4];

void main() {
  uint own = $own;
  if (own >= p_blocks) discard;
  uint line = own / p_across;
  uint matrix = line / p_down;
  uint part = matrix / p_batches;
  uint batch = matrix - part * p_batches;
  uint first = part * p_run;
  uint a = (p_a + batch * p_a_batch + first * p_a_k) / 4u + line - matrix * p_down;
  uint b = (p_b + batch * p_b_batch + first * p_b_k) / 4u + own - line * p_across;
  mat4 sums = mat4(0.0);
  for (uint k = first, end = min(first + p_run, p_length); k < end; k++) {
    sums += outerProduct(uintBitsToFloat($fetch_b(b)), uintBitsToFloat($fetch_a(a)));
    a += p_a_step;
    b += p_b_step;
  }
  rows[0] = floatBitsToUint(sums[0]);
  rows[1] = floatBitsToUint(sums[1]);
  rows[2] = floatBitsToUint(sums[2]);
  rows[3] = floatBitsToUint(sums[3]);
}
"""

_JOIN = """
out uvec4 result;

void main() {
  uint own = $own;
  if (own >= p_texels) discard;
  uint row = own / p_across;
  uint at = own - (row - row / 4u) * p_across;
  switch (row % 4u) {
    case 0u: result = fetch0(at); break;
    case 1u: result = fetch1(at); break;
    case 2u: result = fetch2(at); break;
    default: result = fetch3(at);
  }
}
"""


def suits_blocks(kernel: Kernel, fold: int) -> bool:
    return (
        kernel.code[fold].op is DOT
        and kernel.code[fold].dtype is float32
        and min(map(kernel.size, (ROW, COLUMN, REDUCED))) >= MIN_SIDE
        and kernel.size(BATCH + ROW + COLUMN + REDUCED) >= MIN_WORK
    )


def layout(kernel: Kernel, roles: str) -> tuple[tuple[int, ...], int]:
    """The strides and size of an array with these axes, in which rows and columns come in fours."""
    strides, size = [0] * len(kernel.shape), 1
    for role in reversed(roles):
        dims = _dims(kernel, role)
        for at, dim in enumerate(dims):
            strides[dim] = size * prod(kernel.shape[later] for later in dims[at + 1 :])
        size *= round_up(kernel.size(role), LANES if role in (ROW, COLUMN) else 1)
    return tuple(strides), size


def as_operand(kernel: Kernel, value: int, side: str) -> Access | None:
    """The access of an operand that can be fetched as it lies in memory."""
    op, dtype, args, ref = kernel.code[value]
    if op is not LOAD or args or dtype is not float32:
        return None
    is_flat = all(len(_dims(kernel, role)) <= 1 for role in (BATCH, side, REDUCED))
    access = kernel.accesses[ref]
    return access if is_flat and moves_by_vectors(access, kernel.roles.index(side)) else None


def multiply(
    kernel: Kernel, operands: Sequence[Access], targets: list[int], capacities: Sequence[int]
) -> Draw:
    inputs = Inputs(capacities)
    blocks = layout(kernel, PART + BATCH + ROW + COLUMN)[1] // LANES**2
    inputs.param("blocks", blocks)
    inputs.param("across", layout(kernel, COLUMN)[1] // LANES)
    inputs.param("down", layout(kernel, ROW)[1] // LANES)
    inputs.param("batches", kernel.size(BATCH))
    inputs.param("run", run_length(kernel))
    inputs.param("length", kernel.size(REDUCED))
    for name, access in zip("ab", operands, strict=True):
        batch, k = (
            access.strides[kernel.roles.rindex(role)] if role in kernel.roles else 0
            for role in (BATCH, REDUCED)
        )
        inputs.param(name, access.offset, access.shift)
        inputs.param(f"{name}_batch", batch)
        inputs.param(f"{name}_k", k)
        inputs.param(f"{name}_step", k // LANES)
    a, b = (inputs.texture(access.buffer) for access in operands)
    main = fill(_MULTIPLY, own=OWN_TEXEL, fetch_a=a, fetch_b=b)
    return inputs.draw(main, targets, Region(0, blocks), 2 * blocks * run_length(kernel))


def join(kernel: Kernel, rows: list[int], target: int, capacities: Sequence[int]) -> Draw:
    inputs = Inputs(capacities)
    inputs.param("across", layout(kernel, COLUMN)[1] // LANES)
    for slot in rows:
        inputs.texture(slot)
    texels = layout(kernel, PART + BATCH + ROW + COLUMN)[1] // LANES
    inputs.param("texels", texels)
    return inputs.draw(fill(_JOIN, own=OWN_TEXEL), [target], Region(0, texels), texels)


def _dims(kernel: Kernel, role: str) -> list[int]:
    return [dim for dim, own in enumerate(kernel.roles) if own == role]
