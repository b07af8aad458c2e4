"""The compiler's passes in order, the lowering of fused nodes to kernel IR, and a plan as text."""

from pyweb_tensor._src.compiler.fusion import Fusion, Group, Ref
from pyweb_tensor._src.compiler.ir import (
    ACCESSING,
    INDEX,
    LOAD,
    NO_BUFFER,
    NO_SHIFT,
    PARAM,
    Access,
    Builder,
    Call,
    Kernel,
    Plan,
    Record,
    Target,
    Whole,
)
from pyweb_tensor._src.compiler.layout import can_split, cut, split, tidy
from pyweb_tensor._src.compiler.memory import Buffers, assign_slots, read_early, write_in_place
from pyweb_tensor._src.compiler.rewriting import without_repeats
from pyweb_tensor._src.graph.dtypes import bool_, uint32
from pyweb_tensor._src.graph.errors import OutOfMemoryError
from pyweb_tensor._src.graph.primitives.elementwise import BITWISE_AND, LESS
from pyweb_tensor._src.graph.primitives.movement import BUFFER, CONST, GATHER, IOTA
from pyweb_tensor._src.graph.primitives.routines import SUBPLAN, CustomCall, Routine


def lower(records: list[Record], group: Group) -> Kernel | Call:
    """The group's kernel. Its buffers are numbered as the records whose values they hold."""
    root = records[group.root]
    if isinstance(root.op, CustomCall):
        return _lower_custom_call(records, group.root, root.op)
    if isinstance(root.op, Routine):
        nodes = (group.root, *(ref.node for ref in group.members[group.root]))
        result, *sources = (Whole(node, records[node].shape, records[node].dtype) for node in nodes)
        return Call(root.op, root.arg, result, tuple(sources))
    builder = Builder(group.shape, group.roles)
    computed: dict[int, int] = {}

    def value(ref: Ref) -> int:
        record = records[ref.node]
        if ref.node in computed:
            return computed[ref.node]
        if record.op is CONST and not ref.stored:
            return builder.param(record.dtype, ref.node)
        if record.op is IOTA and not ref.stored:
            return builder.fetch(INDEX, record.dtype, Access(NO_BUFFER, ref.strides, ref.offset))
        return builder.fetch(LOAD, record.dtype, _access(ref), _mask(builder, ref))

    for node, operands in reversed(group.members.items()):
        record = records[node]
        if record.op is GATHER:
            table, position = operands
            computed[node] = builder.fetch(GATHER, record.dtype, _access(table), (value(position),))
        else:
            computed[node] = builder.emit(record.op, record.dtype, tuple(map(value, operands)))
    for destination, source in group.stores:
        builder.store(_access(destination), value(source))
    return builder.finish()


def _lower_custom_call(records: list[Record], root: int, op: CustomCall) -> Call:
    """The records of its results follow its own, and replace the arrays that it writes."""
    writes, count, setting = records[root].arg
    srcs = records[root].srcs
    nodes = (*range(root + 1, root + 1 + writes), *srcs[writes:count])
    arrays = tuple(Whole(node, records[node].shape, records[node].dtype) for node in nodes)
    return Call(op, setting, arrays[0], arrays, writes=writes, scalars=srcs[count:])


def _access(ref: Ref) -> Access:
    return Access(ref.node, ref.strides, ref.offset, ref.shift, ref.extent)


def _mask(builder: Builder, ref: Ref) -> tuple[int, ...]:
    """The condition of a padded load, if it has one. Negative coordinates wrap to large ones."""
    mask: tuple[int, ...] = ()
    for coordinate, limit in ref.bounds:
        at = builder.fetch(INDEX, uint32, Access(NO_BUFFER, coordinate.strides, coordinate.offset))
        end = builder.fetch(INDEX, uint32, Access(NO_BUFFER, (), limit))
        inside = builder.emit(LESS, bool_, (at, end))
        mask = (builder.emit(BITWISE_AND, bool_, (*mask, inside)) if mask else inside,)
    return mask


def make_plan(records: list[Record], target: Target) -> Plan:
    records = without_repeats(records)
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
        for piece in cut(whole.rebound(buffers.home), target.max_chunk_bytes, buffers):
            kernel = tidy(piece)
            parts = target.parts(kernel) if can_split(kernel) else 1
            kernels += map(tidy, split(kernel, parts, buffers)) if parts > 1 else [kernel]

    if len(kernels) > 1 and target.merges_kernels and fusion.binds_whole:
        from pyweb_tensor._src.compiler.merging import merge_siblings  # Late, for a first result.

        kernels = merge_siblings(kernels, target)

    inputs = [at for at, record in enumerate(records) if record.op is BUFFER]
    kept = {buffers.home[result] for result in results}
    slots, capacities = assign_slots(kernels, inputs, kept, buffers)
    written = {access.buffer for kernel in kernels for access in kernel.written}
    plan = Plan(
        tuple(kernel.rebound(slots) for kernel in kernels),
        tuple(capacities),
        tuple(inputs),
        tuple((result, slots[buffers.home[result]]) for result in results),
        tuple(record for record in inputs if record in written),
    )
    if any(isinstance(kernel, Call) and kernel.op is SUBPLAN for kernel in kernels):
        from pyweb_tensor._src.compiler.flow import inline  # Late: most programs have no loops.

        return inline(plan)
    return plan


def _with_scratch(call: Call, target: Target, buffers: Buffers) -> Call:
    if call.op is SUBPLAN:
        return call
    scratch = tuple(
        Whole(buffers.temporary(dtype, size), (size,), dtype)
        for dtype, size in target.scratch(call)
    )
    largest = max(a.size * a.dtype.itemsize for a in (call.result, *call.sources, *scratch))
    if largest > target.max_chunk_bytes:
        raise OutOfMemoryError(
            f"{call.name}: needs {largest} bytes at once, and the device's "
            f"maxStorageBufferBindingSize is {target.max_chunk_bytes}; work in smaller pieces"
        )
    return call._replace(scratch=scratch)


def format_plan(plan: Plan) -> str:
    outputs = {slot for _, slot in plan.outputs}
    lines = [f"plan of {len(plan.kernels)} kernel{'s' * (len(plan.kernels) != 1)}"]
    for slot, capacity in enumerate(plan.capacities):
        uses = ["input"] * (slot < len(plan.inputs)) + ["output"] * (slot in outputs)
        lines.append(f"  buffer{slot}: {capacity} bytes, {' and '.join(uses) or 'temporary'}")
    if plan.flow:
        from pyweb_tensor._src.compiler.flow import format_block

        lines += ["", *format_block(plan.flow)]
    for number, kernel in enumerate(plan.kernels):
        text = _format_call(kernel) if isinstance(kernel, Call) else _format_kernel(kernel)
        lines += ["", f"kernel {number}: {text}"]
    return "\n".join(lines)


def _format_call(call: Call) -> str:
    result, *sources = (
        f"buffer{buffer}: {dtype}{list(shape)}"
        for buffer, shape, dtype in (call.result, *call.sources)
    )
    return f"{result} = {call.name}({', '.join(sources)})"


def _format_kernel(kernel: Kernel) -> str:
    names = [f"{role}{dim}" for dim, role in enumerate(kernel.roles)]
    space = ", ".join(f"{name} < {size}" for name, size in zip(names, kernel.shape, strict=True))
    lines = [f"{kernel.name} for {space}"]
    for at, (op, dtype, args, ref) in enumerate(kernel.code):
        operands = [f"v{arg}" for arg in args]
        if op in ACCESSING:
            operands.insert(0, _format_access(kernel.accesses[ref], names))
        elif op is PARAM:
            operands.append(str(ref))
        lines.append(f"  v{at}: {dtype} = {op.name}({', '.join(operands)})")
    for store in kernel.stores:
        lines.append(f"  {_format_access(kernel.accesses[store.access], names)} = v{store.value}")
    return "\n".join(lines)


def _format_access(access: Access, names: list[str]) -> str:
    terms = [
        name if stride == 1 else f"{stride}*{name}"
        for name, stride in zip(names, access.strides, strict=True)
        if stride
    ]
    terms += [str(access.offset)] * bool(access.offset) + ["offset"] * (access.shift != NO_SHIFT)
    index = " + ".join(terms) or "0"
    return index if access.buffer == NO_BUFFER else f"buffer{access.buffer}[{index}]"
