"""Writing the statement IR as WGSL."""

from collections import Counter
from textwrap import indent

from pyweb_tensor.codegen.portable.storage import Storage, from_words, narrowed, register_type
from pyweb_tensor.codegen.portable.text import fill
from pyweb_tensor.compiler import statements as ir
from pyweb_tensor.core.dtypes import DType, float32
from pyweb_tensor.core.encoding import from_bits, to_bits, words
from pyweb_tensor.ops import elementwise as ops
from pyweb_tensor.ops.elementwise import Elementwise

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
_WIDE_ADD = """let low$n = atomicAdd(&$array[2 * $at], $operand.x);
atomicAdd(&$array[2 * $at + 1], $operand.y + u32(low$n + $operand.x < low$n));"""


def define(op: ir.Vectorized) -> str:
    """The function that a vectorized op calls."""
    function = op.function
    names = [f"x{number}" for number in range(op.arity)]
    declared = (f"{x}: {register_type(d)}" for x, d in zip(names, function.parameters, strict=True))
    returned = register_type(function.dtypes[op.result])
    body = f"{Writer(function, dict(enumerate(names))).body()}\nreturn v{op.result};"
    return f"\nfn {op.symbol}({', '.join(declared)}) -> {returned} {_braced(body)}\n"


def _braced(text: str) -> str:
    return f"{{\n{indent(text, '  ')}\n}}"


def _literal(bits: int, dtype: DType) -> str:
    if dtype.register == "i":
        return f"i32({from_bits(bits, dtype)})"
    if dtype.register == "f" and 0 < bits >> 23 & 0xFF < 0xFF:
        return f"{float(from_bits(bits, dtype)).hex()}f"
    parts = [f"{bits >> 32 * word & 0xFFFFFFFF}u" for word in range(words(dtype))]
    # A compiler would fold a zero that it can see, and refuse a NaN.
    return from_words([f"{x} ^ p.zero" if dtype.register in "fc" else x for x in parts], dtype)


class Writer:
    """Value `n` is `vn`, and array `n` is `datan`."""

    def __init__(self, function: ir.Function, inputs: dict[int, str]) -> None:
        self._function = function
        self._inputs = inputs
        self._made: dict[int, ir.Statement] = {}
        uses = [s for s in ir.walk(function.body) if isinstance(s, (ir.Load, ir.Store, ir.Atomic))]
        atomic = {s.array for s in uses if isinstance(s, ir.Atomic)}
        # That is slow, so a barrier does it only where one access could depend on another.
        counts = Counter(s.array for s in uses)
        self._orders_buffers = any(
            counts[s.array] > 1 and function.arrays[s.array][1:] == (True, 0)
            for s in uses
            if not isinstance(s, ir.Atomic) or s.is_read
        )
        self._storages = [
            Storage(dtype, dtype.itemsize < 4 and (not size or at in atomic))
            for at, (dtype, _, size) in enumerate(function.arrays)
        ]
        # Threads that write single elements of a packed array share its words.
        self._atomic = atomic | {
            at
            for at, memory in enumerate(function.arrays)
            if memory.is_written and self._storages[at].is_packed
        }

    def element(self, array: int) -> str:
        """The type that an array is declared to hold."""
        storage = self._storages[array]
        if array not in self._atomic:
            return "u32" if storage.is_packed else register_type(storage.dtype)
        return "atomic<i32>" if storage.scalar_type == "i32" else "atomic<u32>"

    def body(self) -> str:
        function = self._function
        lines = [f"var v{n} = {register_type(function.dtypes[n])}();" for n in function.variables]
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
                return f"loop {_braced(self._block(body))}"
            case ir.For(n, start, stop, body):
                header = f"var v{n} = v{start}; v{n} < v{stop}; v{n}++"
                return f"for ({header}) {_braced(self._block(body))}"
            case ir.Store(array, position, source):
                return self._store(array, position, source)
            case ir.Atomic():
                return self._update(statement)
            case ir.Constant(value, bits):
                expression = _literal(bits, function.dtypes[value])
            case ir.Input(value, number):
                expression = self._inputs[number]
            case ir.Load(value, array, position):
                expression = self._load(array, f"v{position}")
            case ir.Compute(value, op, args):
                expression = self._compute(op, args, function.dtypes[value])
        if value in function.variables:
            return f"v{value} = {expression};"
        self._made[value] = statement
        return f"let v{value} = {expression};"

    def _compute(self, op: Elementwise, args: tuple[int, ...], dtype: DType) -> str:
        names, given = [f"v{arg}" for arg in args], self._function.dtypes[args[-1]]
        form = op.forms[given.register]
        if given is float32:
            is_fast = self._function.fastmath
            first, last = (self._made.get(arg) for arg in (args[0], args[-1]))
            ops_used = [made.op for made in (first, last) if isinstance(made, ir.Compute)]
            if op is ops.DIVIDE and isinstance(last, ir.Compute) and last.op is ops.SQRT:
                if isinstance(first, ir.Constant) and first.bits == to_bits(1, float32):
                    return f"inverseSqrt(v{last.args[0]})"
                if is_fast:
                    return f"{names[0]} * inverseSqrt(v{last.args[0]})"
            # A product and a sum may contract, as in any fused chain.
            if is_fast or (op in (ops.ADD, ops.SUBTRACT) and ops.MULTIPLY in ops_used):
                form = _FAST.get(op, form)
        return names[0] if op is ops.COPY else narrowed(form.format(*names), dtype)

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
            form = op.forms[storage.dtype.register]
            after = narrowed(form.format("before", after), storage.dtype)
        if storage.is_packed:
            merged = f"(seen{n} & ~({storage.mask} << {shift})) | ({merged} << {shift})"
        if expected is not None:
            found, wanted = (self._to_word(array, x) for x in ("before", f"v{expected}"))
            unless = f"if ({found} != {wanted}) {{ break; }}"
        before = self._from_word(array, f"seen{n}", shift)
        return fill(
            _RETRY, n=n, word=word, before=before, unless=unless, after=after, merged=merged
        )
