"""A plan as text."""

from pyweb_tensor._src.compiler.ir import (
    ACCESSING,
    NO_BUFFER,
    NO_SHIFT,
    PARAM,
    Access,
    Call,
    Kernel,
)
from pyweb_tensor._src.compiler.program import Plan


def format_plan(plan: Plan) -> str:
    outputs = {slot for _, slot in plan.outputs}
    lines = [f"plan of {len(plan.kernels)} kernel{'s' * (len(plan.kernels) != 1)}"]
    for slot, capacity in enumerate(plan.capacities):
        uses = ["input"] * (slot < len(plan.inputs)) + ["output"] * (slot in outputs)
        lines.append(f"  buffer{slot}: {capacity} bytes, {' and '.join(uses) or 'temporary'}")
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
