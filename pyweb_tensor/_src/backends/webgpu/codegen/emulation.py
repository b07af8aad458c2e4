"""Long float64 formulas, as a loop over a table of steps.

A driver inlines every call of an emulated function, and takes seconds over a few dozen of them.
In the loop each kind of op appears once, so a series of any length compiles as quickly as one term.
It runs up to half as long again, so it is for small arrays.
"""

from pyweb_tensor._src.backends.shader_lib.text import Block, Values, fill, from_words, narrowed
from pyweb_tensor._src.backends.webgpu.codegen.emitter import Emitter, Point
from pyweb_tensor._src.compiler.fusion import cost_of
from pyweb_tensor._src.compiler.ir import needed
from pyweb_tensor._src.graph.dtypes import DType, bool_, float64
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise

MIN_COST = 64  # That of sixteen sums, or of two logarithms.

_LOOP = """\
const steps = array(
  $steps
);
for (var turn = 0u; turn < ${count}u + p.zero; turn++) {
  let entry = steps[turn];
  let a = registers[entry.y & 1023u];
  let b = registers[(entry.y >> 10u) & 1023u];
  let c = registers[entry.y >> 20u];
  var found = vec2u();
  switch entry.x >> 10u {
    $cases
    default: {}
  }
  registers[entry.x & 1023u] = found;
}
"""


def _to_register(value: str, dtype: DType) -> str:
    if dtype.itemsize == 8:
        return value
    return f"vec2u({'u32' if dtype is bool_ else 'bitcast<u32>'}({value}), 0u)"


def _from_register(register: str, dtype: DType) -> str:
    return register if dtype.itemsize == 8 else f"({from_words([f'{register}.x'], dtype)})"


def evaluate_in_loop(emitter: Emitter, body: Block, point: Point) -> Values:
    """The values that a one-lane kernel stores, or none if it is better written out."""
    code = emitter.signature.code
    stored = [store.value for store in emitter.signature.stores]
    used = needed(code, stored)
    steps = [at for at in used if isinstance(code[at].op, Elementwise)]
    leaves = [at for at in used if at not in steps]
    if any(code[at].args for at in leaves) or any(code[at].dtype.kind == "c" for at in used):
        return {}
    if sum(cost_of(code[at]) for at in steps if code[at].dtype is float64) < MIN_COST:
        return {}

    registers = {at: number for number, at in enumerate(leaves)}
    last_use = {arg: at for at in steps for arg in code[at].args}
    free: list[int] = []
    count = len(leaves)
    cases: dict[str, int] = {}
    entries = []
    for at in steps:
        op, dtype, args, _ = code[at]
        assert isinstance(op, Elementwise)
        operands = [_from_register(x, code[arg].dtype) for x, arg in zip("abc", args, strict=False)]
        expression = op.expressions[code[args[-1]].dtype._compute_type].format(*operands)
        case = cases.setdefault(_to_register(narrowed(expression, dtype), dtype), len(cases))
        sources = sum(registers[arg] << 10 * place for place, arg in enumerate(args))
        free += {registers[arg] for arg in args if last_use[arg] == at and arg not in stored}
        if not free:
            free, count = [count], count + 1
        registers[at] = free.pop()
        entries.append(f"vec2u({case << 10 | registers[at]}u, {sources}u),")

    values = emitter.evaluate(body, point, leaves, {})
    body.lines.append(f"var registers: array<vec2u, {count}>;")
    for at in leaves:
        body.lines.append(
            f"registers[{registers[at]}] = {_to_register(values[at][0], code[at].dtype)};"
        )
    branches = [f"case {number}u: {{ found = {text}; }}" for text, number in cases.items()]
    loop = fill(_LOOP, steps="\n".join(entries), count=len(entries), cases="\n".join(branches))
    body.lines += loop.splitlines()
    return {
        at: [body.let(_from_register(f"registers[{registers[at]}]", code[at].dtype))]
        for at in stored
    }
