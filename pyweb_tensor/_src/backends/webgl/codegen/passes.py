"""Taking kernels apart into draws. A draw has one store, and no fragment can wait for another."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.text import LANES, fill
from pyweb_tensor._src.backends.webgl.codegen.fragments import (
    OWN_TEXEL,
    TEXEL_WORK,
    Draw,
    Inputs,
    Region,
    describe,
    moves_by_vectors,
    run_length,
    sides,
    stored_dims,
)
from pyweb_tensor._src.compiler.ir import (
    BATCH,
    COLUMN,
    LOAD,
    NO_SHIFT,
    PART,
    REDUCED,
    ROW,
    Access,
    Builder,
    Call,
    Kernel,
    Plan,
    copy_code,
    needed,
    reductions,
)
from pyweb_tensor._src.compiler.layout import are_nested, split, tidy
from pyweb_tensor._src.compiler.memory import Buffers
from pyweb_tensor._src.compiler.work import Work
from pyweb_tensor._src.graph.dtypes import DType, float32, to_bits
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.reductions import DOT
from pyweb_tensor._src.graph.sizes import ceil_div, round_up, size_class
from pyweb_tensor._src.graph.view import dense

FULL_GPU = 2**16  # Results that give every core of a large GPU something to do.
SHORT_RUN = 64  # A reduction is cut into runs of between these two lengths.
LONG_RUN = 4096

# Matrix products and convolutions in blocks of 4 x 4, with eight multiplications to a fetch.
# The operands are row-major matrices whose rows start at a texel; others are copied so first. A
# target takes only four results, so each row of a block goes to its own, and a last draw joins
# them.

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


# The draws of a plan.


class Adapter(NamedTuple):
    max_buffer_bytes: int
    has_four_targets: bool
    is_software: bool
    narrows_structs: bool  # Their members get 16 bits, whatever precision a shader asks for.


class _Slots(Buffers):
    """The slots of a plan, and then the temporaries of its draws, which kernels use in turn."""

    def __init__(self, capacities: Sequence[int], max_bytes: int) -> None:
        super().__init__([], max_bytes)
        self.capacities = list(capacities)
        self.planned = len(capacities)
        self.free: list[int] = []

    def temporary(self, dtype: DType, size: int) -> int:
        capacity = size_class(size * dtype.itemsize, self._max_bytes)
        for slot in self.free:
            if self.capacities[slot] == capacity:
                self.free.remove(slot)
                return slot
        self.capacities.append(capacity)
        return len(self.capacities) - 1


def _can_draw(kernel: Kernel) -> bool:
    """Whether coordinates follow from a stored position by division, as they do for any slice."""
    return all(are_nested(kernel.shape, access.strides) for access in kernel.written)


def plan_draws(
    plan: Plan, adapter: Adapter, values: Mapping[int, int]
) -> tuple[list[list[Draw]], list[int]]:
    """The draws of each kernel, and the capacities of the slots that they add to the plan's.

    What fragments cannot do has no draws. The run-time `values` only affect each draw's `work`.
    """
    slots = _Slots(plan.capacities, adapter.max_buffer_bytes)
    filled = set(range(len(plan.inputs)))
    if plan.flow:  # An earlier turn may have written other rows.
        stores = [
            a for kernel in plan.kernels if isinstance(kernel, Kernel) for a in kernel.written
        ]
        filled.update(access.buffer for access in stores if access.shift != NO_SHIFT)
    groups = list(map(_Passes(slots, filled, adapter, values).draws, plan.kernels))
    return groups, slots.capacities[slots.planned :]


class _Passes:
    def __init__(
        self, slots: _Slots, filled: set[int], adapter: Adapter, values: Mapping[int, int]
    ) -> None:
        self._filled = filled  # The plan's slots that may hold something.
        self._slots = slots
        self._adapter = adapter
        self._values = values
        self._read: set[int] = set()

    def draws(self, kernel: Kernel | Call) -> list[Draw]:
        self._slots.free = list(range(self._slots.planned, len(self._slots.capacities)))
        self._read = {access.buffer for access in kernel.loads}
        draws = [*self._stores(kernel)] if isinstance(kernel, Kernel) and _can_draw(kernel) else []
        self._filled.update(access.buffer for access in kernel.written)
        if self._adapter.narrows_structs and any("\nstruct " in draw.source for draw in draws):
            return []
        return draws

    def _stores(self, kernel: Kernel) -> Iterator[Draw]:
        """Each store in turn, loading what an earlier one has left rather than computing it."""
        code, reduced = kernel.code, set(reductions(kernel.code))
        rank = len(kernel.roles.rstrip(REDUCED))
        stored: dict[int, Access] = {}
        stores = sorted(kernel.stores, key=lambda store: store.value)
        for at, (access, value) in enumerate(stores):
            target = kernel.accesses[access]
            is_visible = not self._holds_data(target.buffer)
            later = [store.value for store in stores[at + 1 :]]
            shared = reduced.intersection(needed(code, later, [*stored, *[value] * is_visible]))
            own = sorted(reduced.intersection(needed(code, [value], stored)))
            if len(own) > 1 or shared.intersection(own) or any(target.strides[rank:]):
                strides = dense(kernel.shape[:rank]).strides + (0,) * kernel.roles.count(REDUCED)
                for reduction in own:
                    slot = self._slots.temporary(code[reduction].dtype, kernel.size(RESULTS))
                    temporary = Access(slot, strides, 0)
                    yield from self._single(_extract(kernel, reduction, temporary, stored))
                    stored[reduction] = temporary
            yield from self._single(_extract(kernel, value, target, stored))
            if is_visible:
                stored[value] = target

    def _holds_data(self, slot: int) -> bool:
        return slot in self._filled or slot in self._read

    def _single(self, kernel: Kernel) -> Iterator[Draw]:
        """A kernel with one store and at most one reduction."""
        reduced = reductions(kernel.code)
        is_blocked = bool(reduced) and self._is_blocked(kernel, reduced[0])
        parts = _parts(kernel, is_blocked) if reduced and PART not in kernel.roles else 1
        if parts > 1:
            for piece in split(kernel, parts, self._slots):
                yield from self._stores(piece)
        elif is_blocked:
            yield from self._product(kernel, reduced[0])
        else:
            slot = kernel.written[0].buffer
            is_fresh, is_read = not self._holds_data(slot), slot in self._read
            yield describe(
                _forwards(kernel), self._slots.capacities, is_fresh, is_read, self._values
            )

    def _is_blocked(self, kernel: Kernel, reduction: int) -> bool:
        largest = max(layout(kernel, roles)[1] for roles in (*OPERANDS, RESULTS))
        fits = largest * float32.itemsize <= self._adapter.max_buffer_bytes // 4
        return fits and self._adapter.has_four_targets and suits_blocks(kernel, reduction)

    def _product(self, kernel: Kernel, reduction: int) -> Iterator[Draw]:
        slots, operands = self._slots, []
        for value, roles in zip(kernel.code[reduction].args, OPERANDS, strict=True):
            operand = as_operand(kernel, value, roles)
            if operand is None:
                strides, size = layout(kernel, roles)
                operand = Access(slots.temporary(float32, size), strides, 0)
                yield from self._single(_extract(kernel, value, operand, {}, widen=True))
            operands.append(operand)
        strides, size = layout(kernel, RESULTS)
        rows = [slots.temporary(float32, size // LANES) for _ in range(LANES)]
        yield multiply(kernel, operands, rows, slots.capacities, self._adapter.is_software)

        [target], [(_, value)] = kernel.written, kernel.stores
        is_laid_out = target[1:4] == (strides, 0, NO_SHIFT) and size == kernel.size(RESULTS)
        if value == reduction and is_laid_out and target.buffer not in self._read:
            yield join(kernel, rows, target.buffer, slots.capacities)
        else:
            product = Access(slots.temporary(float32, size), strides, 0)
            yield join(kernel, rows, product.buffer, slots.capacities)
            yield from self._single(_extract(kernel, value, target, {reduction: product}))


def _parts(kernel: Kernel, is_blocked: bool) -> int:
    length = kernel.size(REDUCED)
    shortest = SHORT_RUN * (LANES if is_blocked else 1)
    to_fill = min(FULL_GPU // kernel.size(RESULTS), length // shortest) if length > 256 else 1
    return max(ceil_div(length, LONG_RUN), to_fill)


def _extract(
    kernel: Kernel, value: int, target: Access, stored: dict[int, Access], widen: bool = False
) -> Kernel:
    """A kernel that stores just one value of another, and loads those already `stored`."""
    code = kernel.code
    computed = needed(code, [value], stored)
    reduces = any(at in computed for at in reductions(code))
    shape = tuple(
        size if stride or (reduces and role == REDUCED) else 1
        for size, stride, role in zip(kernel.shape, target.strides, kernel.roles, strict=True)
    )
    builder = Builder(shape, kernel.roles if reduces else BATCH * len(shape))
    used = {value, *(arg for at in computed for arg in code[at].args)}
    known = {at: builder.fetch(LOAD, code[at].dtype, stored[at]) for at in stored if at in used}
    result = copy_code(kernel, list(kernel.accesses), computed, builder, known)[value]
    if widen and code[value].dtype is not float32:
        result = builder.emit(CAST[float32], float32, (result,))
    builder.store(target, result)
    return tidy(builder.finish())


def _forwards(kernel: Kernel) -> Kernel:
    """The same kernel with those dimensions reversed along which its store runs backwards."""
    flipped = [dim for dim in stored_dims(kernel) if kernel.written[0].strides[dim] < 0]
    accesses = tuple(
        access._replace(
            strides=tuple(-s if dim in flipped else s for dim, s in enumerate(access.strides)),
            offset=access.offset + sum((kernel.shape[d] - 1) * access.strides[d] for d in flipped),
        )
        for access in kernel.accesses
    )
    return kernel._replace(accesses=accesses)
