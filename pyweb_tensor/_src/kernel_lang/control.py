"""Translating Python's statements, with each helper function written out where it is called."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import Parameter, signature
from types import FunctionType
from typing import Any, NamedTuple

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.dtypes import INT_RANGE, bool_, int32
from pyweb_tensor._src.graph.errors import KernelError
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.kernel_lang.arrays import Array, Captures, constant, scalar
from pyweb_tensor._src.kernel_lang.code import Block, Facts, Place, RefusalError, current
from pyweb_tensor._src.kernel_lang.counters import UNBOUNDED, Drift, counters_of
from pyweb_tensor._src.kernel_lang.expressions import (
    RESULT,
    UNSET,
    Edge,
    Expressions,
    Names,
    Perhaps,
    UnboundError,
    contents,
    edge,
    fill,
    merge,
    operate,
    slots_for,
    structure,
)
from pyweb_tensor._src.kernel_lang.integers import fits
from pyweb_tensor._src.kernel_lang.library import Range, items_of, sequence_of
from pyweb_tensor._src.kernel_lang.numbers import (
    Number,
    as_index,
    cast,
    compare,
    negation,
    span_of,
    truth,
)

MAX_HOISTED = 8
MAX_SHORT_LOOP = 16  # Turns.


class Pass(NamedTuple):
    """One pass over a loop's body."""

    broke: str  # The name that says whether a break ended it.
    breaks: list[Edge]
    repeats: list[Edge]
    drift: Drift


class Arm(NamedTuple):
    """One side of a branch."""

    block: Block
    end: Edge | None  # None if every path through it jumps away.
    computed: dict[Any, Any]


class Translator(Expressions):
    def __init__(
        self, function: FunctionType, captures: Captures, caller: "Translator | None" = None
    ) -> None:
        super().__init__(function, captures, caller.depth if caller else 0)
        self._calls: tuple[FunctionType, ...] = (*(caller._calls if caller else ()), function)
        self._is_live = True  # Whether any path gets here.
        self._passes: list[Pass] = []
        self._samples: dict[ast.stmt, list[Names]] = {}  # By loop, what its passes have left.
        self._drifts: dict[ast.stmt, Drift] = {}  # And how its last pass has moved its counters.
        self._unbound: UnboundError | None = None
        self._returns: list[Edge] = []
        self._has_returned: int | None = None  # A variable, except in a kernel's own function.

    def run_kernel(self, names: Names) -> None:
        self.names = names
        self._run(self.definition.body)
        if self._is_live:
            current().exits.append(edge({}).block)

    def run_function(self, names: Names) -> Any:
        """A function that returns early runs in a loop, so that a return can be a break."""
        code, body = current(), self.definition.body
        self.names = names
        last = body[-1] if isinstance(body[-1], ast.Return) else None
        if all(node is last for top in body for node in ast.walk(top) if type(node) is ast.Return):
            self._run(body[:-1] if last else body)
            if not self._is_live:
                raise RefusalError(f"{self.definition.name} never returns; end its loop")
            return self.visit(last.value) if last and last.value else None
        self._has_returned = code.variable(bool_)
        code.assign(self._has_returned, code.constant(False, bool_))
        visible, block = len(code.dtypes), list[Any]()
        with code.inside(block):
            self._run(body)
            if self._is_live:
                self._leave(None)
        code.block.append(ir.Loop(tuple(block)))
        facts = code.facts  # After a failed check, a thread may get here by no return at all.
        merged = merge(self._returns, visible) or {RESULT: None}
        code.facts = facts
        return self.usable(merged[RESULT], f"what {self.definition.name} returns")

    def inline(self, function: FunctionType, args: list[Any], options: dict[str, Any]) -> Any:
        if function in self._calls:
            raise RefusalError(f"{function.__name__} calls itself, which GPUs cannot; use a loop")
        names = bind(function, args, options, self.captures)
        return Translator(function, self.captures, self).run_function(names)

    def _run(self, body: list[ast.stmt]) -> None:
        for statement in body:
            if not self._is_live:
                return
            try:
                self.visit(statement)
            except UnboundError as error:
                if not self._passes:
                    raise
                self._unbound, self._is_live = self._unbound or error, False

    def branch(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> None:
        code, known = current(), truth(condition)
        if isinstance(known, bool):
            (then if known else otherwise)()
            return
        before, visible = self.names, len(code.dtypes)
        first = self._arm(then, before, known.implies[True])
        if first.end is None:  # It has jumped away, so what follows needs no else.
            code.block.append(ir.If(known.value, tuple(first.block)))
            code.facts |= known.implies[False]
            self.names, self._is_live = before, True
            otherwise()
            return
        second = self._arm(otherwise, before, known.implies[False])
        self._is_live = True
        if second.end is None:
            code.block += [ir.If(known.value, (), tuple(second.block)), first.block]
            self.names, code.facts, code.computed = first.end.names, first.end.facts, first.computed
            return
        for arm in (first, second):
            if len(arm.block) <= MAX_HOISTED and all(map(_is_cheap, arm.block[:-1])):
                code.block += arm.block[:-1]  # Out here its values can serve again later.
                code.computed |= arm.computed
                del arm.block[:-1]
        code.block.append(ir.If(known.value, tuple(first.block), tuple(second.block)))
        self.names = merge([first.end, second.end], visible) or {}

    def _arm(self, run: Callable[[], Any], names: Names, facts: Facts) -> Arm:
        code, block = current(), list[Any]()
        self.names, self._is_live = dict(names), True
        with code.inside(block, facts):
            run()
            return Arm(block, edge(self.names) if self._is_live else None, code.computed)

    def _if(self, node: ast.If) -> None:
        then, otherwise = partial(self._run, node.body), partial(self._run, node.orelse)
        self.branch(self.condition(node.test), then, otherwise)

    def _while(self, node: ast.While) -> None:
        def iteration() -> None:
            self.branch(negation(self.condition(node.test)), self._stop, lambda: None)
            self._run(node.body)

        self._loop(node, iteration, ir.Loop, None, UNBOUNDED)

    def _for(self, node: ast.For) -> None:
        code, source = current(), self.visit(node.iter)
        sequence = sequence_of(source)
        start, stop, item = 0, sequence.count, sequence.item
        if isinstance(source, Range) and isinstance(source.step, int) and source.step == 1:
            ends = scalar(source.start), scalar(source.stop)
            if all(fits(span_of(end), int32) for end in ends):
                (start, stop), item = ends, lambda at: at
        first, end = cast(as_index(start), int32), cast(as_index(stop), int32)
        if first.span[0] >= end.span[1]:
            self._run(node.orelse)
            return
        counter, turns = code.value(int32), end.span[1] - first.span[0]
        if turns > MAX_SHORT_LOOP:
            code.long_loops.add(counter)

        def iteration() -> None:
            code.facts |= {(counter, end.value)}
            turn = Number(counter, True, (first.span[0], end.span[1] - 1))
            if not fits((0, max(span_of(stop)[1], 0)), int32):  # Then `end` may be too early.
                goes_on = compare(ops.LESS, turn, INT_RANGE[int32][1] - 1).value
                code.require(goes_on, OverflowError, "a for loop turns 2**31 times; use while")
            self._assign_to(node.target, item(turn))
            self._run(node.body)

        make = partial(ir.For, counter, first.value, end.value)
        self._loop(node, iteration, make, first.span[1] < end.span[0], turns)

    def _loop(
        self,
        node: ast.For | ast.While,
        iteration: Callable[[], None],
        make: Callable[[ir.Body], ir.Statement],
        surely_runs: bool | None,
        turns: int,
    ) -> None:
        """Compile the body until the types and ranges that it leaves are those it started with.

        `surely_runs` is None for a loop that only a break can end. `turns` is the most it makes.
        """
        code, broke = current(), f"{node.lineno} broke"
        changed = [n.id for n in ast.walk(node) if type(n) is ast.Name and type(n.ctx) is ast.Store]
        entry, visible = edge(self.names | {broke: False}), len(code.dtypes)
        samples, outer_unbound = self._samples.setdefault(node, []), self._unbound
        returns, checks, counters = len(self._returns), len(code.checks), counters_of(node)

        def make_slots() -> Names:
            seen = (entry.names, *samples)
            return {
                name: slots_for([names.get(name, UNSET) for names in seen], visible, True)
                for name in dict.fromkeys([broke, *changed])
            }

        slots, may_narrow = make_slots(), True
        spans = self._drifts.get(node, Drift()).spans(counters, entry.names, slots, turns)
        while True:
            for name, span in spans.items():
                slots[name].span = span
            block: Block = []
            self._passes.append(this := Pass(broke, [], [], Drift()))
            self._unbound, self._is_live = None, True
            del self._returns[returns:], code.checks[checks:]
            code.loops += 1
            try:
                with code.inside(block):
                    self.names = entry.names | {n: contents(s) for n, s in slots.items()}
                    iteration()
                    if self._is_live:
                        this.repeats.append(edge(self.names))
            finally:
                code.loops -= 1
                self._passes.pop()
            samples += [path.names for path in (*this.breaks, *this.repeats)]
            wider = make_slots()
            found = this.drift.spans(counters, entry.names, wider, turns)
            if structure(tuple(wider.values())) == structure(tuple(slots.values())):
                if found == spans or (not may_narrow and spans.items() <= found.items()):
                    break
                # One counter's range can depend on another's. If they do not settle, none is used.
                found, may_narrow = found if may_narrow else {}, False
            slots, spans = wider, found
        self._drifts[node] = this.drift
        if self._passes:
            self._passes[-1].drift.add_loop(this.drift, turns)
        if self._unbound and not self._passes:
            raise self._unbound
        self._unbound = outer_unbound or self._unbound
        fill(slots, [entry, *this.breaks, *this.repeats])
        code.block.append(make(tuple(block)))
        if len(self._returns) > returns and self._has_returned is not None:
            code.block.append(ir.If(code.read(self._has_returned), (ir.BREAK,)))
        exits = list(this.breaks)
        if surely_runs is not None:
            exits += this.repeats + [entry] * (not surely_runs)
        self._is_live = bool(exits)
        self.names = dict(entry.names)
        for name, slot in slots.items():
            left = [path.names.get(name, UNSET) for path in exits]
            is_set = not any(x is UNSET or isinstance(x, Perhaps) for x in left)
            self.names[name] = contents(slot.value if is_set and type(slot) is Perhaps else slot)
        if not exits and self._has_returned is not None:  # Only a failed check gets here.
            code.assign(self._has_returned, code.constant(True, bool_))
            self._jump(ir.BREAK)
        elif not exits and code.grid:
            self._leave(None)
        elif exits and node.orelse:
            self.branch(negation(self.names[broke]), partial(self._run, node.orelse), lambda: None)

    def _stop(self) -> None:
        self._passes[-1].breaks.append(edge(self.names))
        self._jump(ir.BREAK)

    def _jump(self, where: ir.Control) -> None:
        current().block.append(where)
        self._is_live = False

    def _break(self, _: ast.Break) -> None:
        self.names[self._passes[-1].broke] = True
        self._stop()

    def _continue(self, _: ast.Continue) -> None:
        self._passes[-1].repeats.append(edge(self.names))
        self._jump(ir.CONTINUE)

    def _return(self, node: ast.Return) -> None:
        self._leave(node.value and self.visit(node.value))

    def _leave(self, value: Any) -> None:
        code = current()
        if self._has_returned is not None:
            self._returns.append(edge({RESULT: value}))
            code.assign(self._has_returned, code.constant(True, bool_))
            self._jump(ir.BREAK)
        elif value is None:
            code.exits.append(edge({}).block)
            self._jump(ir.RETURN)
        else:
            raise RefusalError("a kernel returns nothing; write to a tensor, or use @pw.vectorize")

    def _pass(self, _: ast.Pass) -> None:
        pass

    def _expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def _assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self._assign_to(target, value)

    def _annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._assign_to(node.target, self.visit(node.value))

    def _augassign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):
            array, key = self._element(node.target)
            array.set(key, operate(node.op, array.get(key), self.visit(node.value)))
        elif isinstance(old := self.visit(node.target), Array):  # A view changes in place.
            if not old.ndim:  # It may stand for a number, which each thread would change for all.
                raise RefusalError(
                    f"{old.name} is a 0-d tensor; write x = x + y for a new number, "
                    "or x[()] += y to change the tensor"
                )
            old.set((), operate(node.op, old, self.visit(node.value)))
        else:
            term = self.visit(node.value)
            if self._passes and isinstance(node.target, ast.Name):
                self._passes[-1].drift.add(
                    node.target.id, term, -1 if type(node.op) is ast.Sub else 1
                )
            self._assign_to(node.target, operate(node.op, old, term))

    def _element(self, target: ast.Subscript) -> tuple[Array, Any]:
        array = self.visit(target.value)
        if not isinstance(array, Array):
            raise RefusalError("only a tensor's items can be assigned; build a new tuple or vector")
        return array, self.key_of(target)

    def _assign_to(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        elif isinstance(target, ast.Subscript):
            array, key = self._element(target)
            array.set(key, value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            count = len(target.elts)
            items = value.items(count) if isinstance(value, Array) else items_of(value)
            for at, part in enumerate(target.elts):
                if isinstance(part, ast.Starred) and len(items) >= count - 1:
                    end = at + len(items) - count + 1
                    items = (*items[:at], tuple(items[at:end]), *items[end:])
            if len(items) != count:
                raise RefusalError(f"{len(items)} values go to {count} names; give one for each")
            for part, item in zip(target.elts, items, strict=True):
                self._assign_to(part.value if isinstance(part, ast.Starred) else part, item)
        else:
            raise RefusalError("only names and tensor elements can be assigned; build a new value")


@contextmanager
def blaming(place: Place) -> Iterator[None]:
    """For what goes wrong outside of any one statement."""
    try:
        yield
    except KernelError:
        raise
    except (RefusalError, TypeError, OverflowError) as error:
        raise place.definition.error(place.node, error) from None
    except UnboundError as error:
        raise error.args[0] from None


def _is_cheap(statement: Any) -> bool:
    if not isinstance(statement, ir.Compute):
        return False
    return statement.op.cost == 1 and statement.value not in current().variables


def bind(function: FunctionType, args: Any, options: dict[str, Any], captures: Captures) -> Names:
    """A helper's arguments by name."""
    for part in ("__code__", "__defaults__", "__kwdefaults__"):
        captures.watch(getattr, function, part)
    declared = signature(function, follow_wrapped=False)
    names = dict(declared.bind(*args, **options).arguments)
    for name, parameter in declared.parameters.items():
        if parameter.kind is Parameter.VAR_KEYWORD:
            raise RefusalError(f"**{name} cannot be used in a kernel; name each argument")
        if name not in names:
            is_rest = parameter.kind is Parameter.VAR_POSITIONAL
            names[name] = () if is_rest else constant(parameter.default)
    return names
