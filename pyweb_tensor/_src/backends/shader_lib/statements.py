"""Writing the statement IR as WGSL."""

from collections import Counter
from collections.abc import Sequence
from textwrap import indent

from pyweb_tensor._src.backends.shader_lib.text import (
    Storage,
    fill,
    from_words,
    narrowed,
    wgsl_type,
)
from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.compiler.ir import Instr
from pyweb_tensor._src.graph.dtypes import DType, bool_, float32, from_bits, int32, words
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise

_CONTROL = {
    ir.BREAK: "break;",
    ir.CONTINUE: "continue;",
    ir.RETURN: "return;",
    ir.BARRIER: "workgroupBarrier();",
}
_ATOMICS = {
    ops.ADD: "Add",
    ops.MAXIMUM: "Max",
    ops.MINIMUM: "Min",
    ops.BITWISE_AND: "And",
    ops.BITWISE_OR: "Or",
    ops.BITWISE_XOR: "Xor",
    ops.COPY: "Exchange",
}
_RETRY = """var seen$n = atomicLoad(&$word);
loop {
  let before = $before;
  $unless
  let after = $after;
  let attempt = atomicCompareExchangeWeak(&$word, seen$n, $merged);
  if (attempt.exchanged) { break; }
  seen$n = attempt.old_value;
}
let v$n = $before;"""
# On an H100, an n-body loop takes twice as long if the compiler cannot unroll it.
_IN_RUNS = """let runs$n = u32(max(v$start, v$stop) - v$start) / 8u;
for (var run = 0u; run < runs$n; run++) {
  for (var at = 0; at < 8; at++) {
    let v$n = v$start + i32(8u * run) + at;
    $body
  }
}
for (var v$n = v$start + i32(8u * runs$n); v$n < v$stop; v$n++) {
  $body
}"""
MAX_UNROLLED = 100  # Statements.
WHILE_COPIES, MAX_TIGHT_COST = 4, 64
_WIDE_ADD = """let low$n = atomicAdd(&$array[2 * $at], $operand.x);
let high$n = atomicAdd(&$array[2 * $at + 1], $operand.y + u32(low$n + $operand.x < low$n));
let v$n = vec2u(low$n, high$n);"""

# Choosing the cheapest scalar expression for a float32 op that still gives the right result.
# The usual ones defend against compilers that reorder sums and assume that there is no NaN. In a
# tight loop that costs more than the arithmetic, so it is left out where it can be.

ONE, SMALLEST, INFINITY = 0x3F800000, 0x00800000, 0x7F800000  # As bits.
CONSTANT = -1  # As a term of a sum, any constant.
# The device's own float32 operations.
_FAST = {
    ops.ADD: "{0} + {1}",
    ops.SUBTRACT: "{0} - {1}",
    ops.DIVIDE: "{0} / {1}",
    ops.NEGATIVE: "-{0}",
    ops.EQUAL: "{0} == {1}",
    ops.NOT_EQUAL: "{0} != {1}",
    ops.LESS: "{0} < {1}",
    ops.LESS_EQUAL: "{0} <= {1}",
    ops.MAXIMUM: "max({0}, {1})",
    ops.MINIMUM: "min({0}, {1})",
    ops.ABSOLUTE: "abs({0})",
    ops.FLOOR: "floor({0})",
    ops.SQRT: "sqrt({0})",
    ops.EXP: "exp({0})",
    ops.LOG: "log({0})",
    ops.SIN: "sin({0})",
    ops.COS: "cos({0})",
}


class Floats:
    def __init__(self, fastmath: bool) -> None:
        self.made: dict[int, ir.Statement] = {}  # What set each value so far, but no variable.
        self._fastmath = fastmath
        self._terms: dict[tuple[int, ...], frozenset[int]] = {}  # Of each sum, by its operands.

    def expression(self, op: Elementwise, args: tuple[int, ...]) -> str:
        if op is ops.DIVIDE and (root := self._operands(args[1], ops.SQRT)):
            if self._bits(args[0]) == ONE:
                is_safe = self._fastmath or self._is_sum_of_squares(root[0], 5)
                return f"{'inverseSqrt' if is_safe else 'inverse_sqrt_f32'}(v{root[0]})"
            if self._fastmath:
                return f"{{0}} * inverseSqrt(v{root[0]})"
        if self._fastmath and op in _FAST:
            return _FAST[op]
        if op in (ops.ADD, ops.SUBTRACT):
            return self._sum(op, args)
        if op in (ops.LESS, ops.LESS_EQUAL):
            return self._order(op, *args)
        return op.expressions["f"]

    def _sum(self, op: Elementwise, args: tuple[int, ...]) -> str:
        """A compiler can only cancel a term that occurs twice, as in `(x + big) - big`."""
        first, second = map(self._terms_of, args)
        self._terms[args] = first | second
        if first.isdisjoint(second):
            return _FAST[op]
        # Hiding one side is enough: the sum, if the first is one.
        if self._operands(args[0], ops.ADD, ops.SUBTRACT):
            return _FAST[op].format("opaque({0})", "{1}")
        return _FAST[op].format("{0}", "opaque({1})")

    def _terms_of(self, value: int) -> frozenset[int]:
        if negated := self._operands(value, ops.NEGATIVE):
            return self._terms_of(negated[0])
        if args := self._operands(value, ops.ADD, ops.SUBTRACT):
            return self._terms[args]
        return frozenset({value if self._bits(value) is None else CONSTANT})

    def _order(self, op: Elementwise, a: int, b: int) -> str:
        """Beside a positive constant, a range of bits tells the order, and leaves out NaN."""
        low, high = (self._bits(value) or 0 for value in (a, b))
        if SMALLEST <= low < INFINITY:
            low += op is ops.LESS
            return f"bitcast<u32>({{1}}) - {low}u <= {INFINITY - low}u"
        if SMALLEST <= high < INFINITY and self._is_sum_of_squares(a, 4):
            return f"bitcast<u32>({{0}}) <= {high - (op is ops.LESS)}u"
        return op.expressions["f"]

    def _is_sum_of_squares(self, value: int, depth: int) -> bool:
        if (bits := self._bits(value)) is not None:
            return bits < INFINITY
        if terms := self._operands(value, ops.ADD):
            return depth > 0 and all(self._is_sum_of_squares(term, depth - 1) for term in terms)
        return len(set(self._operands(value, ops.MULTIPLY))) == 1

    def _operands(self, value: int, *wanted: Elementwise) -> tuple[int, ...]:
        made = self.made.get(value)
        return made.args if isinstance(made, ir.Compute) and made.op in wanted else ()

    def _bits(self, value: int) -> int | None:
        made = self.made.get(value)
        return made.bits if isinstance(made, ir.Constant) else None


def define_functions(code: Sequence[Instr]) -> str:
    """The functions that a kernel's vectorized ops call."""
    called = (instr.op for instr in code if isinstance(instr.op, ir.Vectorized))
    return "".join(dict.fromkeys(map(_define, called)))


def _define(op: ir.Vectorized) -> str:
    function = op.function
    names = [f"x{number}" for number in range(op.arity)]
    declared = (f"{x}: {wgsl_type(d)}" for x, d in zip(names, function.parameters, strict=True))
    returned = wgsl_type(function.dtypes[op.result])
    body = f"{Writer(function, dict(enumerate(names))).body()}\nreturn v{op.result};"
    return f"\nfn {op.symbol}({', '.join(declared)}) -> {returned} {_braced(body)}\n"


def _braced(text: str) -> str:
    return f"{{\n{indent(text, '  ')}\n}}"


def _literal(bits: int, dtype: DType) -> str:
    if dtype._compute_type == "i":
        return f"i32({from_bits(bits, dtype)})"
    if dtype._compute_type == "f" and 0 < bits >> 23 & 0xFF < 0xFF:
        return f"{float(from_bits(bits, dtype)).hex()}f"
    parts = [f"{bits >> 32 * word & 0xFFFFFFFF}u" for word in range(words(dtype))]
    # A compiler would fold a zero that it can see, and refuse a NaN.
    return from_words([f"{x} ^ p.zero" if dtype._compute_type in "fc" else x for x in parts], dtype)


class Writer:
    """Value `n` is `vn`, and array `n` is `datan`."""

    def __init__(self, function: ir.Function, inputs: dict[int, str]) -> None:
        self._function = function
        self._inputs = inputs
        self._floats = Floats(function.fastmath)
        uses = [s for s in ir.walk(function.body) if isinstance(s, (ir.Load, ir.Store, ir.Atomic))]
        atomic = {s.array for s in uses if isinstance(s, ir.Atomic)}
        # That is slow, so a barrier does it only where one access could depend on another.
        counts = Counter(s.array for s in uses)
        self._orders_buffers = any(
            counts[s.array] > 1 and function.arrays[s.array][1:] == (True, 0)
            for s in uses
            if not isinstance(s, ir.Atomic) or s.is_read
        )
        # With wgpu on NVIDIA, an array of bool in workgroup memory reads back wrong.
        self._storages = [
            Storage(dtype, dtype.itemsize < 4 and (not size or at in atomic or dtype is bool_))
            for at, (dtype, _, size) in enumerate(function.arrays)
        ]
        # Threads that write single elements of a packed array share its words.
        self._atomic = atomic | {
            at
            for at, memory in enumerate(function.arrays)
            if memory.is_written and self._storages[at].is_packed
        }
        self.rows = {
            at: row
            for at, (row, memory) in enumerate(zip(function.rows, function.arrays, strict=True))
            if row and at not in self._atomic
            if memory.size
            or (row in (2, 4) and memory.dtype.itemsize == 4 and not memory.is_written)
        }

    def element(self, array: int) -> str:
        """The type that an array is declared to hold."""
        storage = self._storages[array]
        if array not in self._atomic:
            scalar = "u32" if storage.is_packed else wgsl_type(storage.dtype)
            if row := self.rows.get(array):
                is_shared = self._function.arrays[array].size
                return f"array<{scalar}, {row}>" if is_shared else f"vec{row}<{scalar}>"
            return scalar
        return "atomic<i32>" if storage.scalar_type == "i32" else "atomic<u32>"

    def body(self) -> str:
        function = self._function
        lines = [f"var v{n} = {wgsl_type(function.dtypes[n])}();" for n in function.variables]
        return "\n".join([*lines, self._block(function.body)])

    def _block(self, body: ir.Body) -> str:
        return "\n".join(map(self._statement, body))

    def _statement(self, statement: ir.Statement) -> str:
        function = self._function
        match statement:
            case ir.Control():
                both = statement == ir.BARRIER and self._orders_buffers
                return "storageBarrier(); " * both + _CONTROL[statement]
            case ir.If(condition, then, otherwise):
                text = f"if (v{condition}) {_braced(self._block(then))}"
                return f"{text} else {_braced(self._block(otherwise))}" if otherwise else text
            case ir.Loop(body):
                text = self._block(body)
                if self._is_tight(body):
                    text = "\n".join([_braced(text)] * WHILE_COPIES)
                return f"loop {_braced(text)}"
            case ir.For(n, start, stop, body) if self._gains_by_unrolling(statement):
                return fill(_IN_RUNS, n=n, start=start, stop=stop, body=self._block(body))
            case ir.For(n, start, stop, body):
                header = f"var v{n} = {self._bound(start)}; v{n} < {self._bound(stop)}; v{n}++"
                return f"for ({header}) {_braced(self._block(body))}"
            case ir.Store(array, _, source) if array in self.rows:
                return f"{self._in_rows(statement)} = v{source};"
            case ir.Store(array, position, source):
                return self._store(array, position, source)
            case ir.Atomic():
                return self._update(statement)
            case ir.Constant(value, bits):
                expression = _literal(bits, function.dtypes[value])
            case ir.Input(value, number):
                expression = self._inputs[number]
            case ir.Load(value, array) if array in self.rows:
                expression = self._in_rows(statement)
            case ir.Load(value, array, position):
                expression = self._load(array, f"v{position}")
            case ir.Compute(value, op, args):
                expression = self._compute(op, args, function.dtypes[value])
        if value in function.variables:
            return f"v{value} = {expression};"
        self._floats.made[value] = statement
        return f"let v{value} = {expression};"

    def _compute(self, op: Elementwise, args: tuple[int, ...], dtype: DType) -> str:
        names, given = [f"v{arg}" for arg in args], self._function.dtypes[args[-1]]
        if op is ops.COPY:
            return names[0]
        expression = (
            self._floats.expression(op, args)
            if given is float32
            else op.expressions[given._compute_type]
        )
        return narrowed(expression.format(*names), dtype)

    def _bound(self, value: int) -> str:
        """Compilers unroll a loop, and trust it to end, only if they can see its bounds."""
        made = self._floats.made.get(value)
        return _literal(made.bits, int32) if isinstance(made, ir.Constant) else f"v{value}"

    def _gains_by_unrolling(self, loop: ir.For) -> bool:
        """A short loop of unknown length that only loads and computes: its loads can overlap."""
        kinds = [type(statement) for statement in ir.walk(loop.body)]
        ends = (self._floats.made.get(end) for end in (loop.start, loop.stop))
        return (
            not all(isinstance(end, ir.Constant) for end in ends)
            and len(kinds) <= MAX_UNROLLED
            and ir.Load in kinds
            and set(kinds) <= {ir.Load, ir.Compute, ir.If}
        )

    def _is_tight(self, body: ir.Body) -> bool:
        """A `while` loop so short that the counter which WebGPU adds to it, to end it, shows."""
        inside, dtypes = list(ir.walk(body)), self._function.dtypes
        computed = [each for each in inside if isinstance(each, ir.Compute)]
        return (
            not ir.has_loops(body)
            and ir.BARRIER not in inside
            and ir.BREAK not in body  # Then it turns only once.
            and len(inside) <= MAX_UNROLLED
            and all(words(dtypes[each.args[-1]]) == 1 for each in computed)
            and sum(each.op.cost for each in computed if each.op is not ops.COPY) <= MAX_TIGHT_COST
        )

    def _in_rows(self, access: ir.Load | ir.Store) -> str:
        """An element of an array that is declared as rows, which compilers can move whole."""
        length, position = self.rows[access.array], f"v{access.position}"
        parts = [f"v{part}" for part in access.split]
        row, column = parts or (f"{position} / {length}", f"{position} % {length}")
        if self._function.arrays[access.array].size:
            return f"data{access.array}[{row}][{column}]"
        return f"vec{length}(data{access.array}[{row}])[{column}]"

    def _word(self, array: int, at: str) -> tuple[str, str]:
        """The word that holds an element, and the element's first bit in it."""
        storage = self._storages[array]
        if not storage.is_packed:
            return f"data{array}[{at}]", "0u"
        count = storage.per_word
        return f"data{array}[u32({at}) / {count}u]", f"(u32({at}) % {count}u * {storage.bits}u)"

    def _from_word(self, array: int, word: str, shift: str) -> str:
        storage = self._storages[array]
        if storage.is_packed:
            return storage.unpack(word, shift)
        return f"bitcast<f32>({word})" if storage.dtype is float32 else word

    def _to_word(self, array: int, value: str) -> str:
        storage = self._storages[array]
        if storage.is_packed:
            return storage.field(value)
        return f"bitcast<u32>({value})" if storage.dtype is float32 else value

    def _load(self, array: int, at: str) -> str:
        word, shift = self._word(array, at)
        if array not in self._atomic:
            return self._from_word(array, word, shift) if shift != "0u" else word
        if self._storages[array].bits == 64:
            low, high = (f"atomicLoad(&data{array}[2 * {at} + {half}])" for half in (0, 1))
            return f"vec2u({low}, {high})"
        return self._from_word(array, f"atomicLoad(&{word})", shift)

    def _store(self, array: int, position: int, source: int) -> str:
        at, value = f"v{position}", f"v{source}"
        storage, (word, _) = self._storages[array], self._word(array, at)
        if array not in self._atomic:
            return f"{word} = {value};"
        if storage.bits == 64:
            halves = (f"atomicStore(&data{array}[2 * {at} + {n}], {value}[{n}]);" for n in (0, 1))
            return " ".join(halves)
        bits = self._to_word(array, value)
        if not storage.is_packed:
            return f"atomicStore(&{word}, {bits});"
        # One step, so that threads which store to the same element leave one of their values.
        unused = len(self._function.dtypes)
        return _braced(self._update(ir.Atomic(unused, ops.COPY, array, position, source)))

    def _update(self, atomic: ir.Atomic) -> str:
        n, op, array, position, operand, expected, _ = atomic
        storage, (word, shift) = self._storages[array], self._word(array, f"v{position}")
        if storage.bits == 64:
            names = {"array": f"data{array}", "at": f"v{position}", "operand": f"v{operand}"}
            return fill(_WIDE_ADD, n=n, **names)
        if storage.dtype.kind in "iu" and not storage.is_packed and expected is None:
            return f"let v{n} = atomic{_ATOMICS[op]}(&{word}, v{operand});"
        after, merged, unless = f"v{operand}", self._to_word(array, "after"), ""
        if op is not ops.COPY:
            expression = op.expressions[storage.dtype._compute_type]
            after = narrowed(expression.format("before", after), storage.dtype)
        if storage.is_packed:
            merged = f"(seen{n} & ~({storage.mask} << {shift})) | ({merged} << {shift})"
        if expected is not None:
            found, wanted = (self._to_word(array, x) for x in ("before", f"v{expected}"))
            unless = f"if ({found} != {wanted}) {{ break; }}"
        before = self._from_word(array, f"seen{n}", shift)
        return fill(
            _RETRY, n=n, word=word, before=before, unless=unless, after=after, merged=merged
        )
