"""Loop versioning: a counted loop gets a copy without the checks that can be made before it.

A linear function of the counter that is in range on the first turn and the last is so on all. A
thread that finds otherwise runs the loop as it was, and fails on the right turn, if at all.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.dtypes import INT_RANGE, bool_, int32
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.kernel_lang.code import Code, building
from pyweb_tensor._src.kernel_lang.integers import Operand, every, is_exact

MAX_COPIED = 200  # Statements.
_DEGREE: dict[Any, Any] = {ops.ADD: max, ops.SUBTRACT: max, ops.MULTIPLY: sum}


def version_loops(code: Code, body: ir.Body) -> ir.Body:
    """Not with barriers: WGSL would take all that such a loop sets to differ between threads."""

    def versioned(block: ir.Body) -> Iterator[ir.Statement]:
        for each in block:
            if isinstance(each, ir.If):
                yield ir.If(each.condition, *(tuple(versioned(arm)) for arm in each[1:]))
            elif isinstance(each, (ir.Loop, ir.For)) and ir.has_loops(each.body):
                yield each._replace(body=tuple(versioned(each.body)))
            elif isinstance(each, ir.For) and each.value in code.long_loops:
                yield from _Versions(code, each).statements()
            else:
                yield each

    if code.barriers:
        return body
    code.prologue = []  # For the constants that `body` lacks.
    with building(code):
        body = tuple(versioned(body))
    return (*code.prologue, *body)


class _Versions:
    def __init__(self, code: Code, loop: ir.For) -> None:
        self._code, self._loop = code, loop
        self._made: dict[int, ir.Compute] = {}
        self._assumed: dict[int, bool] = {}  # The conditions that the copy takes for granted.
        # As polynomials in the counter: 0, 1, or 2 for anything else. Values from outside have 0.
        inside: list[Any] = [each for each in ir.walk(loop.body) if hasattr(each, "value")]
        self._degrees = dict.fromkeys([*code.variables, *(each.value for each in inside)], 2)
        self._degrees[loop.value] = 1
        for each in loop.body if len(inside) <= MAX_COPIED else ():
            if isinstance(each, ir.Compute) and each.value not in code.variables:
                self._classify(each)

    def _degree(self, value: int) -> int:
        return self._degrees.get(value, 0)

    def _chosen(self, statement: ir.Compute) -> int | None:
        """The operand that a selection by an assumed condition gives."""
        _, op, args = statement
        if op is ops.WHERE and args[0] in self._assumed:
            return args[1 if self._assumed[args[0]] else 2]
        return None

    def _classify(self, statement: ir.Compute) -> None:
        value, op, args = self._made[statement.value] = statement
        degrees = [*map(self._degree, args)]
        if (chosen := self._chosen(statement)) is not None:
            self._degrees[value] = self._degree(chosen)
        elif not any(degrees):
            self._degrees[value] = 0
        elif op in _DEGREE and self._code.dtypes[value] is int32:
            self._degrees[value] = min(_DEGREE[op](degrees), 2)
        if test := self._code.range_tests.get(value):
            if self._degree(test.subject) < 2 and not any(map(self._degree, test.limits)):
                self._assumed[value] = test.usually
        elif op is ops.BITWISE_AND and all(map(self._assumed.get, args)):
            self._assumed[value] = True

    def statements(self) -> Iterator[ir.Statement]:
        code, loop = self._code, self._loop
        if not any(map(self._degree, self._assumed)):  # Compilers move the others out themselves.
            yield loop
            return
        code.start_over(code.integer)
        last = code.compute(ops.SUBTRACT, loop.stop, code.constant(1, int32))
        code.presumed.add(holds := every([*self._tests(loop.start), *self._tests(last)]))
        names = {value: code.constant(truth, bool_) for value, truth in self._assumed.items()}
        names[loop.value] = code.value(int32)
        copy = loop._replace(value=names[loop.value], body=tuple(self._copied(loop.body, names)))
        yield from code.block
        yield ir.If(holds, (copy,), (loop,))

    def _tests(self, turn: int) -> list[int]:
        """Whether the assumptions hold on one turn, with no linear value wrapping around."""
        code, tests = self._code, []

        @cache
        def on_turn(value: int) -> int:
            if not (statement := self._made.get(value)):
                return turn if value == self._loop.value else value
            if (chosen := self._chosen(statement)) is not None:
                return on_turn(chosen)
            args = [*map(on_turn, statement.args)]
            result = code.compute(statement.op, *args)
            if self._degree(value) == 1:
                a, b = (Operand(arg, INT_RANGE[int32]) for arg in args)
                tests.append(is_exact(statement.op, a, b, result))
            return result

        for value, truth in self._assumed.items():
            if test := code.range_tests.get(value):
                on_turn(test.subject)
                found = on_turn(value)
                tests.append(found if truth else code.compute(ops.INVERT, found))
        return tests

    def _copied(self, block: ir.Body, names: dict[int, int]) -> Iterator[ir.Statement]:
        """With values of its own. `names` has what stands for each value of the original."""
        code = self._code

        def renamed(x: Any) -> Any:
            return tuple(map(renamed, x)) if isinstance(x, tuple) else names.get(x, x)

        each: Any
        for each in block:
            if isinstance(each, ir.If):
                arms = (tuple(self._copied(arm, names)) for arm in each[1:])
                yield ir.If(renamed(each.condition), *arms)
                continue
            if isinstance(each, ir.Compute):
                chosen = self._chosen(each)
                if each.value in self._assumed or chosen == each.value:
                    continue
                if chosen is not None:
                    each = ir.Compute(each.value, ops.COPY, (chosen,))
            if hasattr(each, "value") and each.value not in code.variables:
                names[each.value] = code.value(code.dtypes[each.value])
                if each.value in code.presumed:
                    code.presumed.add(names[each.value])
            fields = {"value", "args", "position", "split", "source", "operand", "expected"}
            changed = {name: renamed(getattr(each, name)) for name in fields & {*each._fields}}
            yield each._replace(**changed) if changed else each
