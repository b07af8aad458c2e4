"""Taking kernels apart into draws. A draw has one store, and no fragment can wait for another."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.text import LANES
from pyweb_tensor._src.backends.webgl.codegen import products
from pyweb_tensor._src.backends.webgl.codegen.fragments import Draw, describe, stored_dims
from pyweb_tensor._src.backends.webgl.codegen.products import OPERANDS, RESULTS
from pyweb_tensor._src.compiler.ir import (
    BATCH,
    LOAD,
    NO_SHIFT,
    PART,
    REDUCED,
    Access,
    Builder,
    Call,
    Kernel,
    Plan,
    copy_code,
    needed,
    reductions,
)
from pyweb_tensor._src.compiler.layout import split, tidy
from pyweb_tensor._src.compiler.memory import Buffers
from pyweb_tensor._src.graph.dtypes import DType, float32
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.sizes import ceil_div, size_class
from pyweb_tensor._src.graph.view import dense

FULL_GPU = 2**16  # Results that give every core of a large GPU something to do.
SHORT_RUN = 64  # A reduction is cut into runs of between these two lengths.
LONG_RUN = 4096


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
    for access in kernel.written:
        reach = 0
        for stride, size in sorted(zip(map(abs, access.strides), kernel.shape, strict=True)):
            if 0 < stride <= reach:
                return False
            reach += stride * (size - 1)
    return True


def plan_draws(
    plan: Plan, adapter: Adapter, values: Mapping[int, int]
) -> tuple[list[list[Draw]], list[int]]:
    """The draws of each kernel, and the capacities of the slots that they add to the plan's.

    What fragments cannot do has no draws. The run-time `values` only affect each draw's `work`.
    """
    slots = _Slots(plan.capacities, adapter.max_buffer_bytes)
    groups = list(map(_Passes(slots, len(plan.inputs), adapter, values).draws, plan.kernels))
    return groups, slots.capacities[slots.planned :]


class _Passes:
    def __init__(
        self, slots: _Slots, inputs: int, adapter: Adapter, values: Mapping[int, int]
    ) -> None:
        self._filled = set(range(inputs))  # The plan's slots that may hold something.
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
        largest = max(products.layout(kernel, roles)[1] for roles in (*OPERANDS, RESULTS))
        fits = largest * float32.itemsize <= self._adapter.max_buffer_bytes // 4
        return fits and self._adapter.has_four_targets and products.suits_blocks(kernel, reduction)

    def _product(self, kernel: Kernel, reduction: int) -> Iterator[Draw]:
        slots, operands = self._slots, []
        for value, roles in zip(kernel.code[reduction].args, OPERANDS, strict=True):
            operand = products.as_operand(kernel, value, roles)
            if operand is None:
                strides, size = products.layout(kernel, roles)
                operand = Access(slots.temporary(float32, size), strides, 0)
                yield from self._single(_extract(kernel, value, operand, {}, widen=True))
            operands.append(operand)
        strides, size = products.layout(kernel, RESULTS)
        rows = [slots.temporary(float32, size // LANES) for _ in range(LANES)]
        yield products.multiply(kernel, operands, rows, slots.capacities, self._adapter.is_software)

        [target], [(_, value)] = kernel.written, kernel.stores
        is_laid_out = target[1:4] == (strides, 0, NO_SHIFT) and size == kernel.size(RESULTS)
        if value == reduction and is_laid_out and target.buffer not in self._read:
            yield products.join(kernel, rows, target.buffer, slots.capacities)
        else:
            product = Access(slots.temporary(float32, size), strides, 0)
            yield products.join(kernel, rows, product.buffer, slots.capacities)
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
