"""From collected statements to a function: without dead code, and with its barriers checked."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pyweb_tensor.compiler import statements as ir
from pyweb_tensor.kernels.code import Block, Code, Place


def flatten(block: Sequence[Any], barriers: list[Place]) -> ir.Body:
    """The statements themselves. The barriers' places are added to `barriers`, in order."""
    flat: Block = []
    for item in block:
        if isinstance(item, list):
            flat += flatten(item, barriers)
        elif isinstance(item, Place):
            barriers.append(item)
            flat.append(ir.BARRIER)
        elif isinstance(item, ir.If):
            flat.append(ir.If(item.condition, *(flatten(arm, barriers) for arm in item[1:])))
        elif isinstance(item, (ir.Loop, ir.For)):
            flat.append(item._replace(body=flatten(item.body, barriers)))
        else:
            flat.append(item)
    return tuple(flat)


def operands(statement: ir.Statement) -> tuple[int, ...]:
    match statement:
        case ir.Compute(args=args):
            return args
        case ir.If(condition=first):
            return (first,)
        case ir.Load(position=first, split=split):
            return first, *split
        case ir.Store(position=first, source=second, split=split):
            return first, second, *split
        case ir.For(start=first, stop=second):
            return first, second
        case ir.Atomic(position=first, operand=second, expected=third):
            return (first, second) if third is None else (first, second, third)
    return ()


def _is_pure(statement: Any) -> bool:
    return isinstance(statement, (ir.Constant, ir.Input, ir.Compute, ir.Load))


def finish(
    code: Code,
    name: str,
    body: ir.Body,
    kept: list[int],
    arrays: Sequence[int] = (),
    threads: int = 1,
) -> ir.Function:
    """`kept` are the values that are read afterwards, and `arrays` the memories in use."""
    sources: dict[int, list[int]] = {}
    needed = list(kept)
    statement: Any
    for statement in ir.walk(body):
        users = sources.setdefault(statement.value, []) if _is_pure(statement) else needed
        users += operands(statement)
    live: set[int] = set()
    while needed:
        if (value := needed.pop()) not in live:
            live.add(value)
            needed += sources.get(value, ())

    def pruned(block: Any) -> Iterator[ir.Statement]:
        for item in block:
            if isinstance(item, ir.If):
                arms = tuple(pruned(item.body)), tuple(pruned(item.otherwise))
                yield from [ir.If(item.condition, *arms)] * any(arms)
            elif isinstance(item, (ir.Loop, ir.For)):
                yield item._replace(body=tuple(pruned(item.body)))
            elif not _is_pure(item) or item.value in live:
                if isinstance(item, ir.Atomic):
                    item = item._replace(is_read=item.value in live)
                is_access = isinstance(item, (ir.Load, ir.Store, ir.Atomic))
                yield item._replace(array=arrays.index(item.array)) if is_access else item

    return ir.Function(
        re.sub(r"\W", "", name, flags=re.ASCII) or "function",
        tuple(code.dtypes),
        tuple(sorted(code.variables & live)),
        tuple(code.parameters),
        tuple(pruned(body)),
        tuple(code.memories[array] for array in arrays),
        threads,
        code.fastmath,
        tuple(code.rows.get(array, 0) for array in arrays),
    )


def check_barriers(body: ir.Body, memories: Sequence[ir.Memory], places: list[Place]) -> None:
    """Every thread of a workgroup has to reach a barrier, and WGSL has to be able to tell."""
    varying: set[int] = set()  # The values that may differ within a workgroup.
    split_loops: set[int] = set()  # The loops that threads may leave at different times.
    verdicts: list[bool] = []

    def follow(block: ir.Body, is_split: bool) -> set[ir.Control]:
        """The jumps that only some threads may take."""
        jumps: set[ir.Control] = set()
        statement: Any
        for statement in block:
            differs = is_split or bool(jumps) or not varying.isdisjoint(operands(statement))
            if statement is ir.BARRIER:
                verdicts.append(differs)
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

    def is_own(statement: ir.Statement) -> bool:
        if isinstance(statement, ir.Input):
            return statement.number == ir.THREAD
        return isinstance(statement, (ir.Load, ir.Atomic)) and memories[statement.array].is_written

    known = -1
    while known < len(varying) + len(split_loops):
        known = len(varying) + len(split_loops)
        verdicts.clear()
        follow(body, False)
    for (definition, node), differs in zip(places, verdicts, strict=True):
        if differs:
            raise definition.error(
                node,
                "only some threads of a workgroup may reach this barrier, because of an early "
                "return, a break, an if or a loop that depends on the thread or on written memory; "
                "let every thread reach it, and put the if around the loads and stores",
            )
