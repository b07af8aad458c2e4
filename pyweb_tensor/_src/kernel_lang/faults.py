"""Where threads can go different ways, and how they get out of loops after a failed check."""

from collections.abc import Iterator, Sequence
from typing import Any

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.dtypes import bool_, int32, uint32
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.kernel_lang.code import Code, Place, operands


def is_check(code: Code, statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Compute) and statement[:2] == (code.fault, ops.WHERE)


def can_fail(code: Code, body: ir.Body) -> bool:
    return any(is_check(code, statement) for statement in ir.walk(body))


def end_loops(code: Code, body: ir.Body, places: Sequence[Place] = ()) -> ir.Body:
    """The body, in which a failed check ends every loop: values are junk then, and might not.

    A loop with a barrier has to end for the whole workgroup. It only heeds the checks that all of
    its threads fail together, as no others bear on how often it turns. `places` are the barriers'.
    """
    unanimous = _check_barriers(code, body, places) if places else set()
    if not can_fail(code, body):
        return body
    zero, group_fault = code.value(uint32), code.variable(uint32)
    raised: set[int] = set()  # The flags that a check may have set by now.

    def guarded(block: ir.Body) -> Iterator[ir.Statement]:
        statement: Any
        for statement in block:
            if isinstance(statement, ir.If):
                yield ir.If(statement.condition, *(tuple(guarded(arm)) for arm in statement[1:]))
            elif isinstance(statement, (ir.Loop, ir.For)):
                yield from guarded_loop(statement)
            else:
                if id(statement) in unanimous:
                    holds = statement.args[0]
                    yield ir.Compute(group_fault, ops.WHERE, (holds, group_fault, one))
                yield statement
                note(statement)

    def note(statement: ir.Statement) -> None:
        if is_check(code, statement):
            raised.update((code.fault, group_fault) if id(statement) in unanimous else [code.fault])

    def guarded_loop(loop: ir.Loop | ir.For) -> Iterator[ir.Statement]:
        inside = list(ir.walk(loop.body))
        flag = group_fault if any(each is ir.BARRIER for each in inside) else code.fault
        may_start_failed = flag in raised
        for statement in inside:
            note(statement)
        loop = loop._replace(body=tuple(guarded(loop.body)))
        code.presumed.add(is_sound := code.value(bool_))
        test = ir.Compute(is_sound, ops.EQUAL, (flag, zero))
        if isinstance(loop, ir.Loop) and flag == code.fault and not ir.has_loops(loop.body):
            loop = ir.Loop(tuple(_leaving_at_once(code, loop.body, set())))
            if may_start_failed:
                yield from (test, ir.If(is_sound, (loop,)))
                return
        elif isinstance(loop, ir.Loop) and flag in raised:
            loop = ir.Loop((test, ir.If(is_sound, (), (ir.BREAK,)), *loop.body))
        elif isinstance(loop, ir.For) and may_start_failed and not given >= {loop.start, loop.stop}:
            stop = code.value(int32)
            yield test
            yield ir.Compute(stop, ops.WHERE, (is_sound, loop.stop, loop.start))
            loop = loop._replace(stop=stop)
        yield loop

    one = code.value(uint32)
    given = {each.value for each in body if isinstance(each, (ir.Constant, ir.Input))}
    return (ir.Constant(zero, 0), ir.Constant(one, 1), *guarded(body))


def _leaving_at_once(code: Code, block: ir.Body, passed: set[int]) -> Iterator[ir.Statement]:
    """A loop's body, in which a failed check breaks. What follows one then needs no stand-ins."""
    each: Any
    for each in block:
        if isinstance(each, ir.If):
            arms = (tuple(_leaving_at_once(code, arm, set(passed))) for arm in each[1:])
            yield ir.If(each.condition, *arms)
        elif is_check(code, each):
            holds, _, number = each.args
            passed.add(holds)
            yield ir.If(holds, (), (ir.Compute(code.fault, ops.COPY, (number,)), ir.BREAK))
        elif isinstance(each, ir.Compute) and each.op is ops.WHERE and each.args[0] in passed:
            yield ir.Compute(each.value, ops.COPY, (each.args[1],))
        else:
            yield each


def _check_barriers(code: Code, body: ir.Body, places: Sequence[Place]) -> set[int]:
    """Every thread of a workgroup has to reach a barrier, and WGSL has to be able to tell.

    Gives the `id` of each check that all threads of a workgroup pass or fail together.
    """
    varying: set[int] = set()  # The values that may differ within a workgroup.
    split_loops: set[int] = set()  # The loops that threads may leave at different times.
    verdicts: list[bool] = []
    unanimous: set[int] = set()

    def follow(block: ir.Body, is_split: bool) -> set[ir.Control]:
        """The jumps that only some threads may take."""
        jumps: set[ir.Control] = set()
        statement: Any
        for statement in block:
            differs = is_split or bool(jumps) or not varying.isdisjoint(operands(statement))
            if statement is ir.BARRIER:
                verdicts.append(differs)
            elif is_check(code, statement):
                if not (is_split or jumps or statement.args[0] in varying):
                    unanimous.add(id(statement))
                varying.add(code.fault)
            elif isinstance(statement, ir.Control):
                jumps |= {statement} if differs else set()
            elif isinstance(statement, ir.If):
                jumps |= follow(statement.body, differs) | follow(statement.otherwise, differs)
            elif isinstance(statement, (ir.Loop, ir.For)):
                differs |= id(statement) in split_loops
                if differs and isinstance(statement, ir.For):
                    varying.add(statement.value)
                if inner := follow(statement.body, differs):
                    split_loops.add(id(statement))
                    jumps |= inner & {ir.RETURN}
            elif not isinstance(statement, ir.Store) and (differs or is_own(statement)):
                varying.add(statement.value)
        return jumps

    def is_own(statement: Any) -> bool:
        if isinstance(statement, ir.Input):
            return statement.number == ir.THREAD
        is_read = isinstance(statement, (ir.Load, ir.Atomic))
        return is_read and code.memories[statement.array].is_written

    known = -1
    while known < len(varying) + len(split_loops):
        known = len(varying) + len(split_loops)
        verdicts.clear()
        unanimous.clear()
        follow(body, False)
    for (definition, node), differs in zip(places, verdicts, strict=True):
        if differs:
            raise definition.error(
                node,
                "only some threads of a workgroup may reach this barrier, because of an early "
                "return, a break, an if or a loop that depends on the thread or on written memory; "
                "let every thread reach it, and put the if around the loads and stores",
            )
    return unanimous
