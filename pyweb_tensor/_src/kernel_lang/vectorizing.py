"""`pw.vectorize`: a scalar function as an elementwise op."""

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from hashlib import sha1
from inspect import signature
from types import FunctionType, MethodType
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar, overload

import numpy as np

from pyweb_tensor._src.compiler import statements as ir
from pyweb_tensor._src.compiler.fusion import EMULATION_COST, MAX_COST
from pyweb_tensor._src.graph.dtypes import (
    DType,
    as_dtype,
    defaults,
    float32,
    float64,
    int32,
    int64,
    uint32,
    uint64,
)
from pyweb_tensor._src.graph.errors import GradientError, KernelError
from pyweb_tensor._src.graph.functions.elementwise import bitcast
from pyweb_tensor._src.graph.functions.reductions import guard
from pyweb_tensor._src.graph.functions.views import untracked
from pyweb_tensor._src.graph.modes import modes, open_recordings
from pyweb_tensor._src.graph.node import Node, binary, broadcasting, cast, constant, imag, real
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.kernel_lang.arrays import (
    MAX_TENSORS,
    Captures,
    Scalar,
    Small,
    bound,
    declare,
    dtypes_in,
    kind_of,
    remember,
)
from pyweb_tensor._src.kernel_lang.code import (
    Check,
    Code,
    Place,
    building,
    current,
    definition_of,
    failure,
    finish,
    flatten,
    rename,
)
from pyweb_tensor._src.kernel_lang.control import Translator, bind, blaming
from pyweb_tensor._src.kernel_lang.faults import can_fail, end_loops
from pyweb_tensor._src.kernel_lang.library import Compilable, converted, is_builtin, python_function
from pyweb_tensor._src.kernel_lang.numbers import (
    Number,
    adapt,
    describe,
    dtype_of,
    is_number,
    is_weak,
    transcribe,
)
from pyweb_tensor._src.tensor.dialects import call_in, dialects, in_dialect_of, to_enter
from pyweb_tensor._src.tensor.handle import node
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor._src.tensor.typing import DTypeLike

OutputTypes: TypeAlias = str | Sequence[DTypeLike] | None
ScalarFunction: TypeAlias = Callable[..., complex | np.generic | Tensor]
TupleFunction: TypeAlias = Callable[..., tuple[Any, ...]]
Result = TypeVar("Result", Tensor, tuple[Tensor, ...])


class Ops(NamedTuple):
    results: list[ir.Vectorized]
    is_tuple: bool
    fault: ir.Vectorized | None
    paired: DType | None  # That of the first result, if its op gives the fault along with it.
    checks: list[Check]
    captures: Captures


class VectorizedFunction(Compilable, Generic[Result]):
    """What `pw.vectorize` returns."""

    def __init__(self, function: FunctionType, otypes: list[DType] | None, fastmath: bool) -> None:
        update_wrapper(self, function)
        super().__init__(function, otypes)
        self._definition = definition_of(function)
        self._signature = signature(function, follow_wrapped=False)
        self._fastmath = fastmath
        self._known: dict[Any, Ops] = {}

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **options: Any) -> Result:
        if dialects and (kind := to_enter(*args, *options.values())):
            spelled: Result = call_in(kind, self, *args, **options)
            return spelled
        values: list[Any] = []
        kinds = tuple([_kind(x, values) for x in (*args, *options.values())])
        key = kinds, tuple(options), defaults.spelling
        found = self._known.get(key)
        if found is None or not found.captures.are_current():
            bound(self._definition.name, self._signature, args, options)
            found = remember(self._known, key, self._compile(kinds, list(options)))
        if open_recordings:
            found.captures.hold_in_recording()
        sources = self._sources(found, values or [0])
        results = [broadcasting(op, sources, op.results[int32]) for op in found.results]
        if found.checks:
            if found.paired:
                results[0], faults = _unpaired(results[0], found.paired)
            elif found.fault:
                faults = broadcasting(found.fault, sources, uint32)
            results = [guard(x, faults, partial(failure, found.checks)) for x in results]
        tensors: Any = in_dialect_of(tuple(map(Tensor._wrap, results)), *args, *options.values())
        result: Result = tensors if found.is_tuple else tensors[0]
        return result

    def _sources(self, found: Ops, values: list[Any]) -> list[Node]:
        name, tensors = self._definition.name, [x for x in values if isinstance(x, Node)]
        if len(tensors) > MAX_TENSORS:
            raise KernelError(f"{name}: got {len(tensors)} tensors; pass at most {MAX_TENSORS}")
        dtypes: list[DType] = [op.results[int32] for op in found.results]
        is_float = any(dtype.kind in "fc" for dtype in (found.paired or dtypes[0], *dtypes[1:]))
        if is_float and modes.tracks_gradients and any(x.tape is not None for x in tensors):
            raise GradientError(
                f"{name}: a vectorized function has no gradient; give it one with "
                "pw.custom_gradient, or .detach() its arguments"
            )
        return [
            untracked(x) if isinstance(x, Node) else constant(x, dtype)
            for x, dtype in zip(values, found.results[0].function.parameters, strict=True)
        ]

    def _compile(self, kinds: tuple[Any, ...], names: list[str]) -> Ops:
        code, captures = Code(dtypes_in(kinds), self._fastmath), Captures()
        definition = definition_of(self._function)
        code.place = Place(definition, definition.body[-1])
        with building(code), blaming(code.place):
            given = [declare(kind) for kind in kinds]
            if not code.parameters:
                code.parameter(int32)
            count = len(given) - len(names)
            options = dict(zip(names, given[count:], strict=True))

            def run() -> Any:
                arguments = bind(self._function, given[:count], options, captures)
                returned = Translator(self._function, captures).run_function(arguments)
                if not (items := _items(returned)) or not all(map(is_number, items)):
                    raise TypeError(f"it returns {describe(returned)}; return a number, or several")
                return converted(returned, self._otypes)

            returned = run()
            variables: list[int] = [code.variable(_dtype(item)) for item in _items(returned)]
            _assign(variables, returned)
            if code.integer is int32 and any(c.error is OverflowError for c in code.checks):
                _repeat_in_64_bits(variables, run)
            whole = flatten(code.block, [])
            checks = code.checks if can_fail(code, whole) else []
            # A loop is too costly to run once more for the fault alone.
            first = code.dtypes[variables[0]]
            paired = first if checks and ir.has_loops(whole) and first.kind != "c" else None
            if paired:
                variables[0] = _pair_with_fault(variables[0])
        body = end_loops(code, flatten([code.prologue, code.block], []))
        made = [_op(finish(code, definition.name, body, [n]), n) for n in (*variables, code.fault)]
        fault = made[-1] if checks and not paired else None
        return Ops(made[:-1], isinstance(returned, tuple), fault, paired, checks, captures)


class _Builtin(VectorizedFunction[Tensor]):
    """A function with no Python source that kernels know, such as `math.erf`."""

    def __init__(self, builtin: Any, otypes: list[DType] | None, fastmath: bool) -> None:
        def call(*args: Any) -> Any:
            return builtin(*args)

        function = python_function("vectorize", call)
        rename(function, getattr(builtin, "__name__", str(builtin)))
        super().__init__(function, otypes, fastmath)
        update_wrapper(self, builtin, updated=())


def _items(returned: Any) -> tuple[Any, ...]:
    return returned if isinstance(returned, tuple) else (returned,)


def _assign(variables: list[int], returned: Any) -> None:
    code = current()
    for variable, item in zip(variables, _items(returned), strict=True):
        code.assign(variable, adapt(item, code.dtypes[variable]).value)


def _repeat_in_64_bits(variables: list[int], run: Callable[[], Any]) -> None:
    """The function has no effects, so an element that overflows 32 bits can start again."""
    code = current()
    zero = code.constant(0, uint32)
    code.presumed.add(is_sound := code.compute(ops.EQUAL, code.read(code.fault), zero))
    first = code.block
    code.start_over(int64)
    code.assign(code.fault, zero)
    _assign(variables, run())
    code.block = [first, ir.If(is_sound, (), tuple(code.block))]


def _pair_with_fault(variable: int) -> int:
    """A variable with the bits of a real result in its first half, and the fault in its second."""
    code = current()

    def pair(result: Node, fault: Node) -> Node:
        if result.dtype.itemsize == 8:
            return binary(ops.COMPLEX, bitcast(result, float64), cast(fault, float64))
        if result.dtype.kind == "f":
            result = bitcast(cast(result, float32), uint32)
        high = binary(ops.LEFT_SHIFT, cast(fault, uint64), 32)
        return binary(ops.BITWISE_OR, cast(cast(result, uint32), uint64), high)

    both = transcribe(pair, Number(code.read(variable)), Number(code.read(code.fault)))
    code.assign(paired := code.variable(code.dtypes[both]), both)
    return paired


def _unpaired(both: Node, dtype: DType) -> tuple[Node, Node]:
    """The result and the fault."""
    if dtype.itemsize == 8:
        return bitcast(real(both), dtype), cast(imag(both), uint32)
    bits, fault = cast(both, uint32), cast(binary(ops.RIGHT_SHIFT, both, 32), uint32)
    return cast(bitcast(bits, float32) if dtype.kind == "f" else bits, dtype), fault


class _Decorator(Protocol):
    @overload
    def __call__(self, pyfunc: ScalarFunction, /) -> VectorizedFunction[Tensor]: ...
    @overload
    def __call__(self, pyfunc: TupleFunction, /) -> VectorizedFunction[tuple[Tensor, ...]]: ...


@overload
def vectorize(
    pyfunc: ScalarFunction, otypes: OutputTypes = None, *, fastmath: bool = False
) -> VectorizedFunction[Tensor]: ...
@overload
def vectorize(
    pyfunc: TupleFunction, otypes: OutputTypes = None, *, fastmath: bool = False
) -> VectorizedFunction[tuple[Tensor, ...]]: ...
@overload
def vectorize(
    pyfunc: None = None, otypes: OutputTypes = None, *, fastmath: bool = False
) -> _Decorator: ...
def vectorize(
    pyfunc: Callable[..., Any] | None = None,
    otypes: OutputTypes = None,
    *,
    fastmath: bool = False,
) -> VectorizedFunction[Any] | Callable[..., VectorizedFunction[Any]]:
    """Compile a function of numbers into an op that broadcasts and fuses like a built-in.

    It returns a number or a tuple of them, converted to `otypes` if those are given. Its signed
    integers are Python's: one that does not fit raises `OverflowError` at the read.
    `fastmath` trades the accuracy of float32 functions, and care for NaN, for speed.
    """
    if pyfunc is None:
        return lambda pyfunc: vectorize(pyfunc, otypes, fastmath=fastmath)
    dtypes = None if otypes is None else [as_dtype(otype) for otype in otypes]
    if is_builtin(pyfunc):
        return _Builtin(pyfunc, dtypes, fastmath)
    return VectorizedFunction(python_function("vectorize", pyfunc), dtypes, fastmath)


def _kind(x: Any, values: list[Any]) -> Any:
    is_data = hasattr(type(x), "__array__") and not isinstance(x, (int, float, np.generic))
    if is_data or (isinstance(x, (list, tuple, range)) and not isinstance(x, Small)):
        values.append(node(x))
        return Scalar(values[-1].dtype, False)
    return kind_of(x, values)


def _dtype(result: Any) -> DType:
    dtype = dtype_of(result)
    return current().integer if dtype is int32 and is_weak(result) else dtype


def _op(function: ir.Function, result: int) -> ir.Vectorized:
    """A loop counts as half of what a kernel may hold, so fusion never repeats it."""
    cost = sum(
        s.op.cost if isinstance(s, ir.Compute) else MAX_COST * isinstance(s, (ir.Loop, ir.For))
        for s in ir.walk(function.body)
    )
    most = MAX_COST // 2 // EMULATION_COST.get(function.dtypes[result]._compute_type, 1)
    symbol = f"vectorized_{sha1(repr((function, result)).encode()).hexdigest()[:16]}"
    return ir.Vectorized(function, result, symbol, min(cost, most))
