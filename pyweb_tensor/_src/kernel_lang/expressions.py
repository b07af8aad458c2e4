"""Translating Python's expressions, and giving a name a variable where paths meet."""

import ast
import builtins
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from inspect import signature
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor._src.graph.dtypes import DType, bool_
from pyweb_tensor._src.graph.errors import KernelError
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.kernel_lang import library, numbers
from pyweb_tensor._src.kernel_lang.arrays import Array, Captures, Small, array_of, constant, scalar
from pyweb_tensor._src.kernel_lang.code import (
    MAX_NESTING,
    Block,
    Facts,
    Place,
    RefusalError,
    current,
    definition_of,
)
from pyweb_tensor._src.kernel_lang.library import Range, elementwise, item_of, items_of, numeric
from pyweb_tensor._src.kernel_lang.numbers import (
    Number,
    adapt,
    compare,
    describe,
    holding_dtype,
    is_number,
    like,
    negation,
    span_of,
    stays_weak,
    truth,
)

Names: TypeAlias = dict[str, Any]
MAX_FOLDED_BITS = 4096
RESULT = ""  # The name that holds a value where paths meet. No variable can have it.

# Where paths meet: a name that differs between them gets a variable, wide enough for each.


class Unset:
    """What a name holds before it is assigned."""


class Conflict:
    """What a name holds after paths that left different kinds of things in it."""

    def __init__(self, kinds: str) -> None:
        self.kinds = kinds


class Perhaps:
    """A value that only some paths have assigned."""

    def __init__(self, value: Any, is_set: Any) -> None:
        self.value = value
        self.is_set = is_set


UNSET = Unset()


class Edge(NamedTuple):
    """A path's end: a place for the assignments that it will need, and what was known there."""

    block: Block
    names: Names
    facts: Facts


def edge(names: Names) -> Edge:
    code = current()
    code.block.append(block := [])  # type: ignore[var-annotated]
    return Edge(block, dict(names), code.facts)


class Slot:
    def __init__(self, dtype: DType, weak: bool, span: Any) -> None:
        self.variable = current().variable(dtype)
        self.dtype = dtype
        self.is_weak = weak
        self.span = span


def slots_for(values: Sequence[Any], visible: int, in_loop: bool = False) -> Any:
    """A structure that can hold any of the values, with a `Slot` for each number that varies.

    Values of the IR below `visible` are still in scope. In a loop every number gets a slot, and
    nothing is assumed of its range.
    """
    first = values[0]
    is_shared = all(x is first for x in values) and _is_visible(first, visible)
    if is_shared and not in_loop:
        return first
    present = [x.value if isinstance(x, Perhaps) else x for x in values if x is not UNSET]
    if not present:
        return UNSET
    if any(x is UNSET or isinstance(x, Perhaps) for x in values):
        return Perhaps(
            slots_for(present, 0 if in_loop else visible, in_loop), Slot(bool_, True, None)
        )
    if all(map(is_number, values)):
        dtype, span = holding_dtype(*values), None
        # In another dtype, a doubtful number is computed again, and has a wider range.
        may_grow = any(isinstance(x, Number) and x.doubts and x.dtype is not dtype for x in values)
        if not (in_loop or may_grow) and dtype.kind in "iu":
            ends = [0, *(end for x in values for end in span_of(x))]  # A variable starts as zero.
            span = min(ends), max(ends)
        return Slot(dtype, stays_weak(dtype, *values), span)
    if isinstance(first, tuple) and all(type(x) is type(first) for x in values):
        if all(len(x) == len(first) for x in values):
            columns = zip(*values, strict=True)
            return like(first, (slots_for(items, visible, in_loop) for items in columns))
    elif is_shared:
        return first
    kinds = dict.fromkeys(x.kinds if isinstance(x, Conflict) else describe(x) for x in values)
    return Conflict(" or ".join(kinds))


def _is_visible(x: Any, visible: int) -> bool:
    if isinstance(x, Perhaps):
        return _is_visible((x.value, x.is_set), visible)
    if isinstance(x, tuple):
        return all(_is_visible(item, visible) for item in x)
    if isinstance(x, Number):
        return x.wrapped < visible
    return not isinstance(x, Array) or _is_visible(x.layout, visible)


def structure(slots: Any) -> Any:
    """What has to stay the same from one pass over a loop to the next."""
    if isinstance(slots, Perhaps):
        return Perhaps, structure(slots.value)
    if isinstance(slots, tuple):
        return tuple(map(structure, slots))
    return (slots.dtype.name, slots.is_weak) if isinstance(slots, Slot) else type(slots)


def _put(slots: Any, value: Any) -> None:
    if slots is value:
        return
    if isinstance(slots, Perhaps):
        is_partly = isinstance(value, Perhaps)
        _put(slots.is_set, value.is_set if is_partly else value is not UNSET)
        if value is not UNSET:
            _put(slots.value, value.value if is_partly else value)
    elif isinstance(slots, Slot):
        number = adapt(value, slots.dtype)
        if slots.span and slots.span[0] == 0 > number.span[0]:  # It is junk if a check has failed.
            number = numbers.extreme(max, number, 0)
        current().assign(slots.variable, adapt(number, slots.dtype).value)
    elif isinstance(slots, tuple):
        for slot, item in zip(slots, value, strict=True):
            _put(slot, item)


def fill(slots: Names, edges: Sequence[Edge]) -> None:
    """Assign the slots at the end of each path."""
    code = current()
    for block, names, _ in edges:
        with code.inside(block):
            code.computed = {}  # What is in scope here need not be there.
            for name, slot in slots.items():
                _put(slot, names.get(name, UNSET))


def contents(slots: Any) -> Any:
    """What the slots hold now."""
    if isinstance(slots, Slot):
        return Number(current().read(slots.variable), slots.is_weak, slots.span)
    if isinstance(slots, Perhaps):
        return Perhaps(contents(slots.value), contents(slots.is_set))
    return like(slots, map(contents, slots)) if isinstance(slots, tuple) else slots


def merge(edges: Sequence[Edge], visible: int) -> Names | None:
    """The names after the paths have met. None if no path gets here."""
    if not edges:
        return None
    code = current()
    code.facts = frozenset.intersection(*(path.facts for path in edges))
    every = dict.fromkeys(name for path in edges for name in path.names)
    slots = {
        name: slots_for([path.names.get(name, UNSET) for path in edges], visible) for name in every
    }
    fill(slots, edges)
    return {name: contents(slot) for name, slot in slots.items()}


# Translating Python's expressions.

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: negation,
}


class UnboundError(Exception):
    """A name is read before any assignment. In a loop, a later pass may find one."""


def _equal(a: Any, b: Any) -> Any:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return reduce(operator.and_, map(_equal, a, b), len(a) == len(b))
    is_numeric = any(is_number(x) or isinstance(x, Small) for x in (a, b))
    return compare(ops.EQUAL, a, b) if is_numeric and a is not None is not b else a == b


def _identical(a: Any, b: Any) -> bool:
    if a is not None and b is not None and (is_number(a) or is_number(b)):
        raise RefusalError("numbers have no identity in a kernel; use ==")
    return a is b


def _contains(x: Any, items: Any) -> Any:
    return reduce(operator.or_, (_equal(x, item) for item in items_of(items)), False)


_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: _equal,
    ast.NotEq: lambda a, b: negation(_equal(a, b)),
    ast.Lt: partial(compare, ops.LESS),
    ast.LtE: partial(compare, ops.LESS_EQUAL),
    ast.Gt: lambda a, b: compare(ops.LESS, b, a),
    ast.GtE: lambda a, b: compare(ops.LESS_EQUAL, b, a),
    ast.Is: _identical,
    ast.IsNot: lambda a, b: not _identical(a, b),
    ast.In: _contains,
    ast.NotIn: lambda a, b: negation(_contains(a, b)),
}


def operate(op: ast.operator, a: Any, b: Any) -> Any:
    a, b, function = numeric(a), numeric(b), OPERATORS[type(op)]
    if not any(isinstance(x, Small) for x in (a, b)):
        is_joining = isinstance(op, ast.Add) and isinstance(a, tuple) and isinstance(b, tuple)
        if not (is_joining or (is_number(a) and is_number(b))):
            raise RefusalError(f"this cannot take {describe(a)} and {describe(b)}; use pw.vec3")
    grows = isinstance(a, int) and isinstance(b, int) and isinstance(op, (ast.Pow, ast.LShift))
    if grows and b * max(a.bit_length(), 1) > MAX_FOLDED_BITS:
        raise OverflowError("this integer is far beyond 64 bits; use a float")
    try:
        return function(a, b)
    except ZeroDivisionError:  # Among constants. It may be on a path that is never taken.
        return function(numbers.cast(a, numbers.dtype_of(a), weak=True), b)


def _are_siblings(function: Any, caller: FunctionType) -> bool:
    """Whether one package has both. The library's own kernels have helpers as a user's do."""
    package = getattr(function, "__globals__", {}).get("__package__")
    return bool(package) and package == caller.__globals__.get("__package__")


class Expressions:
    """One call of a function, whose `names` are those of the path being compiled."""

    def __init__(self, function: FunctionType, captures: Captures, depth: int) -> None:
        self.function = function
        self.captures = captures
        self.definition = definition_of(function)
        self.names: Names = {}
        self.depth = depth

    def branch(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> None:
        raise NotImplementedError

    def inline(self, function: FunctionType, args: list[Any], options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _assign_to(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def visit(self, node: Any, **options: Any) -> Any:
        """Translate any node, and blame it for what goes wrong there."""
        code = current()
        outer, code.place = code.place, Place(self.definition, node)
        self.depth += 1
        try:
            code.step()
            if self.depth > MAX_NESTING:
                raise RefusalError(f"calls nest past the limit of {MAX_NESTING} levels; use fewer")
            return getattr(self, f"_{type(node).__name__.lower()}")(node, **options)
        except KernelError:
            raise
        except (RefusalError, TypeError, ValueError, ArithmeticError, LookupError) as error:
            raise self.definition.error(node, error) from None
        except AttributeError as error:
            raise self.definition.error(node, f"{error}; check the spelling") from None
        finally:
            self.depth -= 1
            code.place = outer

    def condition(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BoolOp):
            return self.visit(node, as_condition=True)
        return truth(scalar(self.visit(node)))

    def choose(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        def arm(make: Callable[[], Any]) -> None:
            result = scalar(make())
            self.names[RESULT] = result

        self.branch(condition, partial(arm, then), partial(arm, otherwise))
        return self.usable(self.names.pop(RESULT), "this")

    def usable(self, value: Any, name: str) -> Any:
        if isinstance(value, Perhaps):
            message = f"{name} is read before it is set; give it a value before the branch or loop"
            current().require(value.is_set.value, UnboundLocalError, message)
            value = value.value
        if isinstance(value, Conflict):
            raise RefusalError(
                f"{name} is {value.kinds}, depending on the path; only numbers can differ, so "
                "make it the same kind of thing on every path"
            )
        for item in value if isinstance(value, tuple) else ():
            self.usable(item, f"an item of {name}")
        return value

    def _constant(self, node: ast.Constant) -> Any:
        return node.value

    def _name(self, node: ast.Name) -> Any:
        function, name = self.function, node.id
        code = function.__code__
        if name in self.names or name in code.co_varnames or name in code.co_cellvars:
            if self.names.get(name, UNSET) is UNSET:
                message = f"{name} is read before it is set; give it a value first"
                raise UnboundError(self.definition.error(node, message))
            self.names[name] = self.usable(self.names[name], name)
            return self.names[name]
        watch = self.captures.watch
        if name in code.co_freevars and function.__closure__:
            cell = function.__closure__[code.co_freevars.index(name)]
            return constant(watch(getattr, cell, "cell_contents"))
        if watch(dict.get, function.__globals__, name) is not None or name in function.__globals__:
            return constant(function.__globals__[name])
        if name not in vars(builtins):
            raise RefusalError(f"the name {name} is not defined; define it before the first call")
        return vars(builtins)[name]

    def _namedexpr(self, node: ast.NamedExpr) -> Any:
        value = self.visit(node.value)
        self.names[node.target.id] = value
        return value

    def _tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return tuple(self._spread(node.elts))

    _list = _tuple

    def _listcomp(self, node: ast.ListComp) -> tuple[Any, ...]:
        """It is written out, so each item is compiled by itself, and constants stay constants."""
        targets = [name for clause in node.generators for name in ast.walk(clause.target)]
        own = {name.id for name in targets if isinstance(name, ast.Name)}
        hidden = {name: self.names[name] for name in own & self.names.keys()}
        items = tuple(self._unrolled(node.elt, node.generators))
        self.names = {name: x for name, x in self.names.items() if name not in own} | hidden
        return items

    def _unrolled(self, item: ast.expr, clauses: list[ast.comprehension]) -> Iterator[Any]:
        if not clauses:
            yield self.visit(item)
            return
        clause, *inner = clauses
        sequence = library.sequence_of(self.visit(clause.iter))
        if isinstance(sequence.count, Number):
            raise RefusalError("a comprehension needs a constant length; write a for loop")
        for at in range(sequence.count):
            self._assign_to(clause.target, sequence.item(at))
            for test in map(self.condition, clause.ifs):
                if isinstance(test, Number):
                    raise RefusalError("a comprehension can only test constants; write a for loop")
                if not test:
                    break
            else:
                yield from self._unrolled(item, inner)

    def _spread(self, nodes: list[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            found += self.visit(node) if is_starred else [self.visit(node)]
        return found

    def _starred(self, node: ast.Starred) -> tuple[Any, ...]:
        return items_of(self.visit(node.value))

    def _slice(self, node: ast.Slice) -> slice:
        return slice(*(end and self.visit(end) for end in (node.lower, node.upper, node.step)))

    def _binop(self, node: ast.BinOp) -> Any:
        return operate(node.op, self.visit(node.left), self.visit(node.right))

    def _unaryop(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return negation(self.condition(node.operand))
        return OPERATORS[type(node.op)](numeric(self.visit(node.operand)))

    def _ifexp(self, node: ast.IfExp) -> Any:
        then, otherwise = partial(self.visit, node.body), partial(self.visit, node.orelse)
        return self.choose(self.condition(node.test), then, otherwise)

    def _boolop(self, node: ast.BoolOp, as_condition: bool = False) -> Any:
        evaluate = self.condition if as_condition else lambda part: scalar(self.visit(part))
        result = evaluate(node.values[0])
        for part in node.values[1:]:
            result = self._short_circuit(result, partial(evaluate, part), type(node.op) is ast.And)
        return result

    def _short_circuit(self, left: Any, make_right: Callable[[], Any], is_and: bool) -> Any:
        seen = [left]

        def right() -> Any:
            seen.append(make_right())
            return seen[-1]

        result = self.choose(left if is_and else negation(left), right, lambda: left)
        if isinstance(result, Number) and all(result is not x for x in seen):
            known = [x.implies[is_and] for x in seen if isinstance(x, Number)]
            facts, nothing = frozenset().union(*known), result.implies[0]
            result.implies = (nothing, facts) if is_and else (facts, nothing)
        return result

    def _compare(self, node: ast.Compare) -> Any:
        def rest(left: Any, at: int) -> Any:
            right = scalar(self.visit(node.comparators[at]))
            result = _COMPARISONS[type(node.ops[at])](left, right)
            if at + 1 == len(node.ops):
                return result
            return self._short_circuit(result, partial(rest, right, at + 1), is_and=True)

        return rest(scalar(self.visit(node.left)), 0)

    def _subscript(self, node: ast.Subscript) -> Any:
        return self.index(self.visit(node.value), self.key_of(node))

    def key_of(self, node: ast.Subscript) -> Any:
        if isinstance(node.slice, ast.List):
            raise RefusalError("a list of indices cannot be used in a kernel; loop over them")
        return self.visit(node.slice)

    def index(self, x: Any, key: Any) -> Any:
        if isinstance(x, Array):
            return x.get(key)
        if isinstance(x, dict) and isinstance(key, (str, int)):
            return constant(self.captures.watch(operator.getitem, x, key))
        if not isinstance(x, tuple) or isinstance(x, Range) or not x:
            raise RefusalError(f"{describe(x)} cannot be indexed here; use a tensor or a tuple")
        first, *rest = key if isinstance(key, tuple) else (key,)
        if not isinstance(first, slice):
            item = item_of(x, scalar(first))
            return self.index(item, tuple(rest)) if rest else item
        items = [self.index(row, tuple(rest)) for row in x[first]] if rest else x[first]
        return array_of(items) if isinstance(x, Small) else tuple(items)

    def _attribute(self, node: ast.Attribute) -> Any:
        x, name = self.visit(node.value), node.attr
        if isinstance(x, Array) and name in ("shape", "ndim", "size", "dtype", "T"):
            return getattr(x, name)
        x = numeric(x) if isinstance(x, Array) and set(name) <= set("xyzw") else scalar(x)
        if isinstance(x, Number) and name in ("real", "imag"):
            return elementwise(name, x)
        if isinstance(x, Number) and name == "conjugate":
            return MethodType(library.conjugate, x)
        if isinstance(x, (Array, Number)) and name != "dtype":
            raise RefusalError(f"{describe(x)} has no .{name} in a kernel; work on its elements")
        if isinstance(x, (tuple, Number)):
            return getattr(x, name)
        return constant(self.captures.watch(getattr, x, name))

    def _call(self, node: ast.Call) -> Any:
        function = self.visit(node.func)
        args = self._spread(node.args)
        options = {str(option.arg): self.visit(option.value) for option in node.keywords}
        if isinstance(function, MethodType):
            if function.__func__.__module__.startswith(f"{__package__}."):
                return function(*args, **options)
            args, function = [function.__self__, *args], function.__func__
        if isinstance(function := library.undecorated(function), library.Compilable):
            return library.converted(
                self.inline(function._function, args, options), function._otypes
            )
        if callable(function) and function in library.HELPERS:
            return self.inline(library.HELPERS[function], args, options)
        if getattr(function, "_runs_in_kernels", False):
            return function(*args, **options)
        given = [*args, *options.values()]
        if library.is_pure(function) and all(isinstance(x, (int, float, str)) for x in given):
            with suppress(ValueError, OverflowError):  # Then it gives what NumPy does.
                return function(*args, **options)
        if not _are_siblings(function, self.function) and (lowering := library.find(function)):
            try:
                signature(lowering).bind(*args, **options)
            except TypeError as error:
                raise RefusalError(f"{error}; give it only its usual arguments") from None
            return lowering(*map(scalar, args), **options)
        if not isinstance(function, FunctionType):
            if function is print:
                raise RefusalError(
                    "print cannot run in a kernel; write to a tensor, and print that"
                )
            raise library.unavailable(getattr(function, "__name__", describe(function)))
        try:
            return self.inline(function, args, options)
        except KernelError:
            if (function.__module__ or "").split(".")[0] not in sys.stdlib_module_names:
                raise
            raise library.unavailable(function.__name__) from None  # Blame the user's own line.
