"""`pw.kernel`: compiling a kernel for one kind of arguments, and launching it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, update_wrapper
from inspect import signature
from math import prod
from operator import index
from types import FunctionType, MethodType
from typing import Any, NamedTuple, overload

import numpy as np

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.graph.dtypes import DType, bool_, defaults, int32, to_bits
from pyweb_tensor._src.graph.errors import GradientError, KernelError, ShapeError
from pyweb_tensor._src.graph.modes import modes, open_recordings
from pyweb_tensor._src.graph.node import constant
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.view import Detached, View, dense
from pyweb_tensor._src.kernel_lang.arrays import (
    FLOAT,
    MAX_TENSORS,
    Array,
    Captures,
    Layout,
    bound,
    declare,
    dtypes_in,
    kind_of,
    remember,
)
from pyweb_tensor._src.kernel_lang.builtins import MAX_GRID, MAX_THREADS, Grid, length_limit
from pyweb_tensor._src.kernel_lang.code import (
    Check,
    Code,
    Place,
    building,
    definition_of,
    failure,
    finish,
    flatten,
)
from pyweb_tensor._src.kernel_lang.control import Translator, bind, blaming
from pyweb_tensor._src.kernel_lang.faults import can_fail, end_loops
from pyweb_tensor._src.kernel_lang.library import python_function
from pyweb_tensor._src.kernel_lang.numbers import Number
from pyweb_tensor._src.kernel_lang.versioning import version_loops
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.tensor.custom_calls import FIRST_STAMP, Direct, run_custom_call
from pyweb_tensor._src.tensor.dialects import dialects, to_enter
from pyweb_tensor._src.tensor.handle import (
    Handle,
    base_of,
    is_detached,
    is_writable,
    layout_of,
    node_of,
    owner_of,
    root_of,
    tape_of,
)
from pyweb_tensor._src.tensor.tensor import as_tensor
from pyweb_tensor._src.tensor.typing import ShapeLike

SHORT_ROW = 4  # A last axis of up to this length is compiled in, so that a row can be a vector.
WORKGROUPS = {1: (64,), 2: (8, 8), 3: (4, 4, 4)}


class Strided(NamedTuple):
    """The kind of a tensor. A size or a stride is None if it is a parameter."""

    owner: int  # Tensors that share one are the same array.
    dtype: DType
    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...]
    is_view: bool  # Then its offset is one of the scalars.
    longest: int  # No axis is longer.

    @classmethod
    def of(cls, owner: int, dtype: DType, shape: Shape, strides: Shape, is_view: bool) -> "Strided":
        row = shape[-1] if len(shape) > 1 and 0 < shape[-1] <= SHORT_ROW else None
        known = {len(shape) - 1: 1, len(shape) - 2: row}
        return cls(
            owner,
            dtype,
            (*[None] * (len(shape) - 1), row) if shape else (),
            tuple(n if n == known.get(axis) else None for axis, n in enumerate(strides)),
            is_view,
            length_limit(shape),
        )


class Compiled(NamedTuple):
    """If there are `checks`, the last written array is a flag, and the last scalar its stamp."""

    function: ir.Function
    written: list[int]  # Owners, in the order that they are bound.
    read: list[int]
    checks: list[Check]
    captures: Captures


def compile_kernel(
    function: FunctionType, kinds: tuple[Any, ...], workgroup: Shape, longest: int, fastmath: bool
) -> Compiled:
    code, captures = Code(dtypes_in(kinds), fastmath), Captures()
    definition = definition_of(function)
    code.place = Place(definition, definition.body[0])
    tensors = [kind for kind in kinds if isinstance(kind, Strided)]
    code.memories = [ir.Memory(d, False) for d in {t.owner: t.dtype for t in tensors}.values()]
    owners = len(code.memories)
    with building(code), blaming(code.place):
        code.grid = grid = Grid(code, workgroup, longest)
        layouts = iter([_layout(code, kind) for kind in tensors])
        given = []
        for kind in kinds:
            if isinstance(kind, Strided):
                offset = Number(code.parameter(int32)) if kind.is_view else 0
                given.append(Array("a tensor", kind.owner, next(layouts)._replace(offset=offset)))
            else:
                given.append(declare(kind))
        names = bind(function, given, {}, captures)
        for name, value in names.items():
            if isinstance(value, Array):
                value.name = name
        Translator(function, captures).run_kernel(names)
        body = flatten(code.block, [])
        checks = code.checks if can_fail(code, body) else []
        is_whole = bool(code.barriers) or len(code.memories) > owners
        if checks:
            _report_faults(code)
        main, code.block, code.computed = code.block, [], {}
        grid.start(body, is_whole)
    places: list[Place] = []
    body = flatten([code.prologue, code.block, main], places)
    body = version_loops(code, end_loops(code, body, places))
    used = {s.array for s in ir.walk(body) if isinstance(s, (ir.Load, ir.Store, ir.Atomic))}
    order = sorted(used, key=lambda n: (code.memories[n].size, not code.memories[n].is_written, n))
    finished = finish(code, definition.name, body, [], order, prod(workgroup))
    written = [n for n in order if n < owners and code.memories[n].is_written]
    read = [n for n in order if n < owners and n not in written]
    return Compiled(finished, written, read, checks, captures)


def _layout(code: Code, kind: Strided) -> Layout:
    def number(known: int | None, span: Any) -> Any:
        return Number(code.parameter(int32), True, span) if known is None else known

    shape = tuple(number(size, (0, kind.longest)) for size in kind.shape)
    layout = Layout(shape, tuple(number(stride, None) for stride in kind.strides))
    if kind.is_view or not (kind.shape and kind.shape[-1]):
        return layout
    code.rows[kind.owner] = kind.shape[-1]
    return layout._replace(split=(0,))


def _report_faults(code: Code) -> None:
    """A thread that has failed a check ends by raising the flag to the stamp plus its number."""
    code.memories.append(ir.Memory(int32, True))
    stamp, zero = code.parameter(int32), code.constant(0, int32)
    for block in code.exits:
        number, failed, word, old = map(code.value, (int32, bool_, int32, int32))
        report = ir.Atomic(old, ops.MAXIMUM, len(code.memories) - 1, zero, word)
        block.append(ir.Compute(number, CAST[int32], (code.fault,)))
        block.append(ir.Compute(failed, ops.NOT_EQUAL, (number, zero)))
        block.append(ir.If(failed, (ir.Compute(word, ops.ADD, (stamp, number)), report)))


class Prepared(NamedTuple):
    """A launch, but for its tensors and scalars."""

    compiled: Compiled
    scalars: tuple[DType, ...]
    direct: Direct


class Kernel:
    """What `pw.kernel` returns."""

    def __init__(self, function: FunctionType, workgroup: Any, fastmath: bool, turns: int) -> None:
        update_wrapper(self, function)
        self._function = function
        self._name = definition_of(function).name
        self._signature = signature(function, follow_wrapped=False)
        if any(p.kind is p.KEYWORD_ONLY for p in self._signature.parameters.values()):
            raise KernelError(f"{self._name}: a kernel has no keyword-only arguments; drop the *")
        self._workgroup = workgroup
        self._fastmath = fastmath
        self._turns = turns
        self._compiled: dict[Any, Compiled] = {}
        self._prepared: dict[Any, Prepared] = {}

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(
        self, *args: Any, grid: ShapeLike, workgroup: ShapeLike | None = None, **named: Any
    ) -> None:
        if dialects and (dialect := to_enter(*args, *named.values())):
            dialect._spelling.call(self, *args, grid=grid, workgroup=workgroup, **named)
            return
        if named:
            given = bound(self._name, self._signature, args, named)
            given.apply_defaults()
            args = given.args
        owners: list[Handle] = []
        seen: dict[int, int] = {}
        numbers: list[Any] = []
        kinds: list[Any] = []
        for x in args:
            if type(x) is float:
                numbers.append(x)
                kinds.append(FLOAT)
            elif isinstance(x, (Handle, np.ndarray)):
                handle = x if isinstance(x, Handle) else as_tensor(x)
                owner = handle if handle._base is None else handle._base
                at = seen.setdefault(id(owner), len(owners))
                if at == len(owners):
                    owners.append(owner)
                if owner is handle:
                    kinds.append((at, owner._node.dtype, owner._node.shape))
                else:
                    kinds.append((at, owner._node.dtype, owner._node.shape, *handle._view[:2]))
                    numbers.append(handle._view.offset)
            else:
                kinds.append(kind_of(x, numbers))
        if grid.__hash__ is None or workgroup.__hash__ is None:
            grid, workgroup = map(_hashable, (grid, workgroup))
        key = (grid, workgroup, defaults.spelling, *kinds)
        found = self._prepared.get(key)
        if found is None or not found.compiled.captures.are_current():
            bound(self._name, self._signature, args, {})
            found = remember(self._prepared, key, self._prepare(kinds, grid, workgroup))
        compiled, dtypes, direct = found
        if open_recordings:
            compiled.captures.hold_in_recording()
        bits = [*map(to_bits, numbers, dtypes)]
        if not (
            direct.setting.groups and direct.run(owners, compiled.written, compiled.read, bits)
        ):
            self._run_lazily(found, args, owners, numbers)

    def _prepare(self, given: list[Any], grid: Any, workgroup: Any) -> Prepared:
        sizes, group = self._geometry(grid, self._workgroup if workgroup is None else workgroup)
        counts = tuple(map(ceil_div, sizes, group))
        kinds, fixed = [], [*sizes, *counts]
        for kind in given:
            if type(kind) is tuple:
                at, dtype, whole, *view = kind
                shape, strides = view or dense(whole)[:2]
                if prod(shape) > MAX_GRID:
                    raise ShapeError(f"{self._name}: shape {shape} is too large to index; slice it")
                kind = Strided.of(at, dtype, shape, strides, bool(view))
                pairs = zip((*shape, *strides), (*kind.shape, *kind.strides), strict=True)
                fixed += [number for number, known in pairs if known is None]
            kinds.append(kind)
        longest = length_limit(sizes)
        key = (group, longest, defaults.spelling, *kinds)
        compiled = self._compiled.get(key)
        if compiled is None or not compiled.captures.are_current():
            compiled = compile_kernel(self._function, tuple(kinds), group, longest, self._fastmath)
            compiled = compiled._replace(function=replace(compiled.function, turns=self._turns))
            remember(self._compiled, key, compiled)
        if (count := len(compiled.written) + len(compiled.read)) > MAX_TENSORS:
            raise KernelError(
                f"{self._name}: it uses {count} tensors, over the limit of {MAX_TENSORS}; "
                "pass views of one larger tensor, which count as one"
            )
        setting = ir.Threads(compiled.function, prod(counts), tuple(fixed))
        on_failure = partial(failure, compiled.checks) if compiled.checks else None
        scalars = compiled.function.parameters[len(fixed) :]
        direct = Direct(ir.THREADS, setting, on_failure, compiled.function)
        return Prepared(compiled, scalars, direct)

    def _geometry(self, grid: Any, workgroup: Any) -> tuple[Shape, Shape]:
        """The grid and the workgroup, with as many axes each."""
        sizes = self._sizes("grid", grid, 0)
        group = self._sizes(
            "workgroup", WORKGROUPS[len(sizes)] if workgroup is None else workgroup, 1
        )
        rank = max(len(sizes), len(group))
        sizes, group = ((*x, 1, 1)[:rank] for x in (sizes, group))
        if prod(group) > MAX_THREADS:
            raise ShapeError(
                f"{self._name}: workgroup {group} has {prod(group)} threads, over the limit of "
                f"{MAX_THREADS}; use a smaller one"
            )
        if prod(map(ceil_div, sizes, group)) * prod(group) > MAX_GRID:
            raise ShapeError(
                f"{self._name}: grid {sizes} is over the limit of {MAX_GRID} threads; "
                "give each thread a loop"
            )
        return sizes, group

    def _sizes(self, what: str, given: Any, least: int) -> Shape:
        items = given if isinstance(given, tuple) else (given,)
        if 0 < len(items) <= 3 and all(hasattr(n, "__index__") and n >= least for n in items):
            return tuple(map(index, items))
        raise ShapeError(
            f"{self._name}: got {what}={given!r}; give 1 to 3 integers of at least {least}"
        )

    def _run_lazily(
        self, found: Prepared, args: tuple[Any, ...], owners: list[Handle], numbers: list[Any]
    ) -> None:
        """As nodes of the graph, which can wait for inputs, copy them, and be recorded."""
        compiled, dtypes, direct = found
        wholes = self._wholes(compiled, args, owners)
        if not (direct.setting.groups and compiled.written):
            return
        scalars = list(map(constant, [*numbers, FIRST_STAMP], dtypes))
        written = [wholes[at] for at in compiled.written]
        read = [node_of(wholes[at]) for at in compiled.read]
        run_custom_call(ir.THREADS, direct.setting, written, read, scalars, direct.failure)
        del read  # It would count as held.
        backlog.start([owner_of(root_of(whole))._node for whole in written])

    def _wholes(self, compiled: Compiled, args: tuple[Any, ...], owners: list[Handle]) -> Any:
        """For each owner, a handle on all of it. One element stands in for an empty one."""
        handles = [x for x in args if isinstance(x, Handle)]
        wholes = []
        for at, owner in enumerate(owners):
            views = [x for x in handles if base_of(x) is owner]
            if at in compiled.written and (not views or not is_writable(owner)):
                raise TypeError(
                    f"{self._name}: it writes to a NumPy array or a read-only view, where the "
                    "result would be lost; pass pw.tensor(x), and read that afterwards"
                )
            whole = Handle()
            is_untracked = bool(views) and all(map(is_detached, views))
            if tape_of(owner) is not None and modes.tracks_gradients and not is_untracked:
                raise GradientError(
                    f"{self._name}: a kernel has no gradient; give the function that launches it "
                    "one with pw.custom_gradient, or .detach() its arguments"
                )
            if owner._node.size:
                whole._base = owner
                whole._view = (Detached if is_untracked else View)(*layout_of(owner))
            else:
                whole._base, whole._node = None, constant(0, owner._node.dtype, (1,))
            wholes.append(whole)
        return wholes


@overload
def kernel(
    function: Callable[..., None],
    /,
    *,
    workgroup: ShapeLike | None = None,
    fastmath: bool = False,
    turns: int = ...,
) -> Kernel: ...
@overload
def kernel(
    *, workgroup: ShapeLike | None = None, fastmath: bool = False, turns: int = ...
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    workgroup: ShapeLike | None = None,
    fastmath: bool = False,
    turns: int = ir.UNKNOWN_TURNS,
) -> Kernel | Callable[[Callable[..., None]], Kernel]:
    """Compile a function that every thread of a grid runs, and that writes to its tensors.

    Launch it as `function(*args, grid=threads, workgroup=None)`, each an int or up to 3 of them.
    `turns` is how often a loop runs on average if the data ends it, by which long work is cut up.
    """
    if index(turns) < 1:
        raise ValueError(f"kernel: got turns={turns}; give at least 1")
    if function is None:
        return lambda function: kernel(
            function, workgroup=workgroup, fastmath=fastmath, turns=turns
        )
    group = tuple(workgroup) if isinstance(workgroup, Sequence) else workgroup
    return Kernel(python_function("kernel", function), group, fastmath, turns)


def _hashable(sizes: Any) -> Any:
    sizes = sizes.tolist() if isinstance(sizes, np.ndarray) else sizes
    return tuple(sizes) if isinstance(sizes, list) else sizes
