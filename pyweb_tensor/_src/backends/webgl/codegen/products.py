"""Matrix products and convolutions in blocks of 4 x 4, with eight multiplications to a fetch.

The operands are row-major matrices whose rows start at a texel; others are copied so first. A
target takes only four results, so each row of a block goes to its own, and a last draw joins them.
"""

from collections.abc import Sequence
from math import prod

from pyweb_tensor._src.backends.shader_lib.text import LANES, fill
from pyweb_tensor._src.backends.webgl.codegen.fragments import (
    OWN_TEXEL,
    TEXEL_WORK,
    Draw,
    Inputs,
    Region,
    moves_by_vectors,
    run_length,
    sides,
)
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, LOAD, PART, REDUCED, ROW, Access, Kernel
from pyweb_tensor._src.compiler.work import Work
from pyweb_tensor._src.graph.dtypes import float32, to_bits
from pyweb_tensor._src.graph.primitives.reductions import DOT
from pyweb_tensor._src.graph.sizes import round_up

OPERANDS = (BATCH + ROW + REDUCED, BATCH + REDUCED + COLUMN)  # The axes of each.
RESULTS = PART + BATCH + ROW + COLUMN
MIN_SIDE = 8
STEP_WORK = 32  # A block's, for each element along k.
MIN_WORK = 2**18  # Multiplications, below which the further draws cost more than they save.

_MULTIPLY = """
$samplers
#define A(row, k) uintBitsToFloat($fetch_a(a + row * p_a_line + (k) / 4u))
#define B(row) uintBitsToFloat($fetch_b(b + row * p_b_line))

layout(location = 0) out uvec4 rows[4];

void main() {
  uint own = $own;
  if (own >= p_blocks) discard;
  uint line = own / p_across;
  uint matrix = line / p_down;
  uint part = matrix / p_batches;
  uint batch = matrix - part * p_batches;
  uint k = part * p_run;
  uint end = min(k + p_run, p_length);
  uint a = (p_a + batch * p_a_batch) / 4u + (line - matrix * p_down) * 4u * p_a_line;
  uint b = (p_b + batch * p_b_batch) / 4u + k * p_b_line + own - line * p_across;
  vec4 sum0 = vec4(0.0), sum1 = sum0, sum2 = sum0, sum3 = sum0;
  for (; k + 8u <= end; k += 8u, b += 8u * p_b_line) {
    mat4 low = mat4(B(0u), B(1u), B(2u), B(3u)), high = mat4(B(4u), B(5u), B(6u), B(7u));
    sum0 += low * A(0u, k) + high * A(0u, k + 4u);
    sum1 += low * A(1u, k) + high * A(1u, k + 4u);
    sum2 += low * A(2u, k) + high * A(2u, k + 4u);
    sum3 += low * A(3u, k) + high * A(3u, k + 4u);
  }
  for (; k < end; k++, b += p_b_line) {
    vec4 columns = B(0u);
    sum0 += columns * A(0u, k)[k % 4u];
    sum1 += columns * A(1u, k)[k % 4u];
    sum2 += columns * A(2u, k)[k % 4u];
    sum3 += columns * A(3u, k)[k % 4u];
  }
  rows[0] = floatBitsToUint(sum0);
  rows[1] = floatBitsToUint(sum1);
  rows[2] = floatBitsToUint(sum2);
  rows[3] = floatBitsToUint(sum3);
}
"""

# SwiftShader runs `texelFetch` for one fragment at a time, and `texture` for four at once, which
# makes a product 1.5 times as quick. Direct3D, on the other hand, has to emulate this.
_SAMPLER = """uvec4 sample$n(uint at) {
  vec2 centre = vec2(ivec2(at & p_mask$n, at >> p_bits$n)) + 0.5;
  return texture(texture$n, centre * uintBitsToFloat(uvec2(p_texel_x$n, p_texel_y$n)));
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


def suits_blocks(kernel: Kernel, reduction: int) -> bool:
    return (
        kernel.code[reduction].op is DOT
        and kernel.code[reduction].dtype is float32
        and min(map(kernel.size, (ROW, COLUMN, REDUCED))) >= MIN_SIDE
        and kernel.size(BATCH + ROW + COLUMN + REDUCED) >= MIN_WORK
    )


def layout(kernel: Kernel, roles: str) -> tuple[tuple[int, ...], int]:
    """The strides and size of an array with these axes, with ROW and the last in fours."""
    strides, size = [0] * len(kernel.shape), 1
    for role in reversed(roles):
        dims = _dims(kernel, role)
        for at, dim in enumerate(dims):
            strides[dim] = size * prod(kernel.shape[later] for later in dims[at + 1 :])
        size *= round_up(kernel.size(role), LANES if role in (ROW, roles[-1]) else 1)
    return tuple(strides), size


def as_operand(kernel: Kernel, value: int, roles: str) -> Access | None:
    """The access of an operand that can be fetched as it lies in memory."""
    op, dtype, args, ref = kernel.code[value]
    if op is not LOAD or args or dtype is not float32:
        return None
    is_flat = all(len(_dims(kernel, role)) <= 1 for role in roles)
    access = kernel.accesses[ref]
    return access if is_flat and moves_by_vectors(access, kernel.roles.index(roles[-1])) else None


def multiply(
    kernel: Kernel,
    operands: Sequence[Access],
    targets: list[int],
    capacities: Sequence[int],
    is_software: bool,
) -> Draw:
    inputs = Inputs(capacities)
    blocks = layout(kernel, RESULTS)[1] // LANES**2
    inputs.param("blocks", blocks)
    inputs.param("across", layout(kernel, COLUMN)[1] // LANES)
    inputs.param("down", layout(kernel, ROW)[1] // LANES)
    inputs.param("batches", kernel.size(BATCH))
    inputs.param("run", run_length(kernel))
    inputs.param("length", kernel.size(REDUCED))
    for name, access, roles in zip("ab", operands, OPERANDS, strict=True):
        batch, line = (
            access.strides[kernel.roles.rindex(role)] if role in kernel.roles else 0
            for role in roles[:2]
        )
        inputs.param(name, access.offset, access.shift)
        inputs.param(f"{name}_batch", batch)
        inputs.param(f"{name}_line", line // LANES)
    a, b = (inputs.texture(access.buffer) for access in operands)
    samplers = ""
    if is_software:
        a, b = a.replace("fetch", "sample"), b.replace("fetch", "sample")
        for n, slot in enumerate(inputs.slots):
            samplers += fill(_SAMPLER, n=n)
            for axis, side in zip("xy", sides(capacities[slot]), strict=True):
                inputs.param(f"texel_{axis}{n}", to_bits(1 / side, float32))
    main = fill(_MULTIPLY, samplers=samplers, own=OWN_TEXEL, fetch_a=a, fetch_b=b)
    work = Work(blocks * run_length(kernel) * STEP_WORK)
    return inputs.draw(main, targets, Region(0, blocks), work)


def join(kernel: Kernel, rows: list[int], target: int, capacities: Sequence[int]) -> Draw:
    inputs = Inputs(capacities)
    inputs.param("across", layout(kernel, COLUMN)[1] // LANES)
    for slot in rows:
        inputs.texture(slot)
    texels = layout(kernel, RESULTS)[1] // LANES
    inputs.param("texels", texels)
    return inputs.draw(
        fill(_JOIN, own=OWN_TEXEL), [target], Region(0, texels), Work(texels * TEXEL_WORK)
    )


def _dims(kernel: Kernel, role: str) -> list[int]:
    return [dim for dim, own in enumerate(kernel.roles) if own == role]
