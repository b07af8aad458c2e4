"""The compiler's passes in order."""

from pyweb_tensor.compiler.buffers import Buffers, assign_slots, write_in_place
from pyweb_tensor.compiler.early_reads import read_early
from pyweb_tensor.compiler.fusion import Fusion
from pyweb_tensor.compiler.ir import Call, Kernel, Whole
from pyweb_tensor.compiler.layout import tidy
from pyweb_tensor.compiler.lowering import lower
from pyweb_tensor.compiler.program import Plan, Record, Target
from pyweb_tensor.compiler.splitting import can_split, split
from pyweb_tensor.compiler.windows import cut
from pyweb_tensor.core.errors import OutOfMemoryError
from pyweb_tensor.ops.movement import BUFFER


def make_plan(records: list[Record], target: Target) -> Plan:
    fusion = Fusion(records, target)
    buffers = Buffers(records, target.max_buffer_bytes)
    fused = {group.root: lower(records, group) for group in fusion.groups}
    results = [a.buffer for k in fused.values() for a in k.written if fusion.held[a.buffer]]

    early = read_early(fused, fusion, buffers)
    kernels: list[Kernel | Call] = []
    for whole in write_in_place(fused, early, records, fusion.held, buffers):
        if isinstance(whole, Call):
            kernels.append(_with_scratch(whole.rebound(buffers.home), target, buffers))
            continue
        for piece in cut(whole.rebound(buffers.home), target.max_window_bytes, buffers):
            kernel = tidy(piece)
            parts = target.parts(kernel) if can_split(kernel) else 1
            kernels += map(tidy, split(kernel, parts, buffers)) if parts > 1 else [kernel]

    inputs = [at for at, record in enumerate(records) if record.op is BUFFER]
    kept = {buffers.home[result] for result in results}
    slots, capacities = assign_slots(kernels, inputs, kept, buffers)
    written = {access.buffer for kernel in kernels for access in kernel.written}
    return Plan(
        tuple(kernel.rebound(slots) for kernel in kernels),
        tuple(capacities),
        tuple(inputs),
        tuple((result, slots[buffers.home[result]]) for result in results),
        tuple(record for record in inputs if record in written),
    )


def _with_scratch(call: Call, target: Target, buffers: Buffers) -> Call:
    scratch = tuple(
        Whole(buffers.temporary(dtype, size), (size,), dtype)
        for dtype, size in target.scratch(call)
    )
    largest = max(a.size * a.dtype.itemsize for a in (call.result, *call.sources, *scratch))
    if largest > target.max_window_bytes:
        raise OutOfMemoryError(
            f"{call.name}: needs {largest} bytes at once, and the device's "
            f"maxStorageBufferBindingSize is {target.max_window_bytes}; work in smaller pieces"
        )
    return call._replace(scratch=scratch)
