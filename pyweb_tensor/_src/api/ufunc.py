"""What the elementwise functions share: `out`, `where`, `dtype`, and the methods of a ufunc."""

from collections.abc import Callable, Iterator
from functools import partial, wraps
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor._src.graph.functions import reductions, scans, views
from pyweb_tensor._src.graph.functions.elementwise import as_node
from pyweb_tensor._src.graph.node import (
    Node,
    Operand,
    cast,
    constant,
    promoted,
    strong,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.shapes import Shape, as_axes, as_axis, broadcast_shapes
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.tensor import advanced_indexing, masked
from pyweb_tensor._src.tensor.deferring import answer, answer_instead
from pyweb_tensor._src.tensor.dialects import call_in, dialects, in_dialect_of, to_enter
from pyweb_tensor._src.tensor.handle import Handle, layout_of, node, operand, write
from pyweb_tensor._src.tensor.interop import on_host
from pyweb_tensor._src.tensor.pairing import taken_as
from pyweb_tensor._src.tensor.tensor import Tensor, new_array, wrap
from pyweb_tensor._src.tensor.typing import NUMBERS, ArrayLike, Axes, DTypeLike

Build: TypeAlias = Callable[..., Any]  # From operands to a node, or to a pair of them.
Out: TypeAlias = Tensor | dtypes.Array | tuple[Tensor | dtypes.Array | None, ...]
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


F = TypeVar("F", bound=Callable[..., Any])


def _deferring(method: F) -> F:
    """A method of a ufunc that leaves to NumPy's what is not for a device."""
    suffix = "" if method.__name__[0] == "_" else f".{method.__name__}"

    @wraps(method)
    def call(self: "ufunc", /, *args: Any, **options: Any) -> Any:
        path = self.__name__ + suffix
        gives_number = suffix in ("", ".reduce")
        if (result := answer(path, args, options, gives_number)) is not NotImplemented:
            return result
        if dialects and (kind := to_enter(*args, *options.values())):
            return call_in(kind, call.__get__(self), *args, **options)
        try:
            return method(self, *args, **options)
        except TypeError as error:
            return answer_instead(error, path, call.__get__(self), args, options)

    return call  # type: ignore[return-value]


class Reducer(NamedTuple):
    """Reduces by `combine`: in one kernel if `op` has one, else by halves, else one at a time."""

    name: str
    combine: Callable[[Node, Node], Node]
    op: ops.Elementwise | None
    is_associative: bool
    identity: dtypes.Scalar | None

    def reduce(
        self, x: Node, axes: Shape, keepdims: bool, start: Node | None, mask: Node | None
    ) -> Node:
        if len(axes) > 1 and not self.is_associative:
            raise ShapeError(f"{self.name}: the order matters, so it takes one axis, not {axes}")
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        shape = tuple(x.shape[axis] for axis in kept)
        length = prod(x.shape[axis] for axis in axes)
        is_alone = length == 1 and self.identity is not None  # gcd(0, x) is not always x.
        if start is None and (mask or not length or is_alone):
            start = self._identity(x.dtype)
        if not length:
            assert start
            result = views.broadcast_to(start, shape)
        elif self.is_associative:
            if mask:  # Those without an identity are extremes, which a repeat does not change.
                assert start
                x = where(mask, x, start if self.identity is None else self._identity(x.dtype))
            result = self._in_one_kernel(x, axes) or self._by_halves(_rows(x, axes, kept))
            result = views.reshape(result, shape)
            result = self.combine(start, result) if start else result
        else:
            *_, result = self._in_turn(
                _rows(x, axes, kept), start, mask and _rows(mask, axes, kept)
            )
        full = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        return views.reshape(result, full if keepdims else shape)

    def accumulate(self, x: Node, axis: int) -> Node:
        if 0 in x.shape:
            return x
        if self.op and x.dtype in self.op.results:
            return scans.scan(self.op, x, axis)
        kept = [other for other in range(len(x.shape)) if other != axis]
        rows, length = _rows(x, (axis,), kept), x.shape[axis]
        if self.is_associative:
            for level in range((length - 1).bit_length()):
                reach = 1 << level
                tail = self.combine(
                    scans.span(rows, 0, 0, length - reach), scans.span(rows, 0, reach, length)
                )
                rows = views.concatenate(self.name, [scans.span(rows, 0, 0, reach), tail], 0)
        else:
            rows = views.concatenate(self.name, list(self._in_turn(rows, None, None)), 0)
        order = [*range(1, axis + 1), 0, *range(axis + 1, len(x.shape))]
        return views.permuted(rows, order)

    def stretches(self, x: Node, axis: int, starts: dtypes.Array) -> Node:
        """Each stretch is its first element and a few runs, one for each bit of its length."""
        runs = _rows(x, (axis,), [other for other in range(len(x.shape)) if other != axis])
        left = np.maximum(np.diff(starts, append=np.int32(runs.shape[0])) - 1, 0)
        totals, at, reach = node(wrap(runs)[starts]), starts + 1, 1
        while left.any():
            takes = (left & reach).astype(bool)
            if takes.any():
                longer = self.combine(totals, node(wrap(runs)[at * takes]))
                totals = where(node(takes.reshape(-1, *[1] * len(x.shape[1:]))), longer, totals)
                at, left = at + reach * takes.astype(np.int32), left & ~reach
            if left.any():
                count = runs.shape[0]
                runs = self.combine(
                    scans.span(runs, 0, 0, count - reach), scans.span(runs, 0, reach, count)
                )
            reach *= 2
        return views.permuted(totals, [*range(1, axis + 1), 0, *range(axis + 1, len(x.shape))])

    def _identity(self, dtype: dtypes.DType) -> Node:
        if self.identity is None:
            raise ValueError(f"{self.name}: with where= or no elements, it needs initial=")
        all_ones = self.identity == -1 and dtype.kind == "u"
        return constant(dtypes.INT_RANGE[dtype][1] if all_ones else self.identity, dtype)

    def _in_one_kernel(self, x: Node, axes: Shape) -> Node | None:
        op, kind = self.op, x.dtype.kind
        if op is ops.ADD:
            return reductions.sum_(x, axes, False, None if x.is_weak else x.dtype)
        if op is ops.MULTIPLY:
            return reductions.prod_(x, axes, False, None if x.is_weak else x.dtype)
        if (op is ops.MAXIMUM and kind != "c") or (op is ops.BITWISE_OR and kind == "b"):
            return reductions.max_(x, axes, False)
        if (op is ops.MINIMUM and kind != "c") or (op is ops.BITWISE_AND and kind == "b"):
            return reductions.min_(x, axes, False)
        return None

    def _by_halves(self, rows: Node) -> Node:
        while (length := rows.shape[0]) > 1:
            half = length // 2
            merged = self.combine(scans.span(rows, 0, 0, half), scans.span(rows, 0, half, 2 * half))
            odd = [scans.span(rows, 0, 2 * half, length)] if length % 2 else []
            rows = views.concatenate(self.name, [merged, *odd], 0)
        return rows

    def _in_turn(self, rows: Node, total: Node | None, mask: Node | None) -> Iterator[Node]:
        """The total after each row."""
        for at in range(rows.shape[0]):
            row = scans.span(rows, 0, at, at + 1)
            step = self.combine(total, row) if total else row
            total = where(scans.span(mask, 0, at, at + 1), step, total) if mask and total else step
            if total.depth > backlog.max_depth:
                backlog.settle(total)
            yield total


def _rows(x: Node, axes: Shape, kept: list[int]) -> Node:
    """With `axes` merged into one, which comes first."""
    moved = views.permuted(x, [*axes, *kept])
    return views.reshape(moved, (prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :]))


class ufunc:
    """An elementwise function, with NumPy's keywords and methods.

    - `out`: A tensor or an array that takes the result, and is returned.
    - `where`: Which elements of `out` to set. Without `out`, the others are zero.
    - `dtype`: The dtype to compute in.
    - `casting`: NumPy's rule for converting to `dtype` and to `out`.
    """

    nin: int
    nout = 1
    identity: dtypes.Scalar | None = None
    _converted = slice(None)  # The operands that `dtype` applies to.

    def __init__(self, build: Build) -> None:
        self._build = build
        self.__name__ = build.__name__
        self.__doc__ = build.__doc__
        self.__module__ = "pyweb_tensor"  # Where pickle finds it.

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def at(self, a: Any, indices: Any, /, *b: ArrayLike) -> None:
        """Apply the function in place at `indices`, once for each time that one occurs."""
        self._on_host("at", a, indices, *b)

    def _on_host(self, method: str, *args: Any, **options: Any) -> Any:
        if not hasattr(np, self.__name__):
            raise TypeError(f"{self.__name__} has no method {method}")
        function = getattr(getattr(np, self.__name__), method)
        return on_host(f"numpy.{self.__name__}.{method}", function, *args, **options)

    @_deferring
    def _in_general(
        self,
        *args: Any,
        out: Any = None,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: Casting = "same_kind",
    ) -> Any:
        """Any call but the usual one, which has tensors and no options."""
        inputs, out = args[: self.nin], args[self.nin :] or out
        options: dict[str, Any] = {"where": where, "dtype": dtype, "casting": casting}
        if dtypes.defaults.spelling.weak_nodes and _holds_doubles(out):
            precise = dtypes.pw_spelling(dtypes.defaults.integer, dtypes.float64)
            return precise.call(self._in_general, *inputs, out=out, **options)
        result = self._call(_operands(options, *inputs), out, **options)
        return in_dialect_of(result, *inputs) if dialects and out is None else result

    def _call(
        self,
        operands: list[Operand],
        out: Any,
        *,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: Casting = "same_kind",
    ) -> Any:
        name = self.__name__
        results = self._compute(operands, dtypes.optional_dtype(dtype), casting)
        mask = None if where is True else as_mask(name, where)
        targets = (None,) * self.nout if out is None else out if type(out) is tuple else (out,)
        if len(targets) != self.nout:
            raise ValueError(f"{name}: out has {len(targets)} items for {self.nout} results")
        pairs = zip(results, targets, strict=True)
        stored = tuple(store(name, result, target, mask, casting) for result, target in pairs)
        return stored if self.nout > 1 else stored[0]

    def _compute(
        self, operands: list[Operand], dtype: dtypes.DType | None, casting: Casting
    ) -> list[Node]:
        # For a comparison, or the size of a complex number, `dtype` describes only the result.
        if dtype and dtype is not dtypes.bool_:
            given = as_node(operands[0]).dtype
            if not (given.kind == "c" and dtype is dtypes.real_dtype(given)):
                convert = partial(_converted, self.__name__, dtype, casting)
                operands[self._converted] = map(convert, operands[self._converted])
        built = self._build(*operands)
        results = list(built) if self.nout > 1 else [built]
        if dtype and results[0].dtype is not dtype:
            raise DTypeError(
                f"{self.__name__}: gives {results[0].dtype} here, and cannot give {dtype}; "
                "convert the result with .astype()"
            )
        return results


class Unary(ufunc):
    nin = 1

    def __call__(self, x: ArrayLike, /, out: Out | None = None, **options: Any) -> Tensor:
        if out is not None or options or not isinstance(x, Handle):
            result: Tensor = self._in_general(x, **_with_out(out, options))
            return result
        if masked.live and masked.is_masked(x):
            return masked.elementwise(self, x)  # type: ignore[no-any-return]
        if dialects and (kind := to_enter(x)):
            return call_in(kind, self.__call__, x)  # type: ignore[no-any-return]
        result = wrap(self._build(node(x)))
        return in_dialect_of(result, x) if dialects else result

    def _compute(
        self, operands: list[Operand], dtype: dtypes.DType | None, casting: Casting
    ) -> list[Node]:
        [x] = operands
        if dtype and dtype is not dtypes.bool_ and not isinstance(x, (Node, complex)):
            x = _converted(self.__name__, dtype, casting, x)
        return super()._compute([as_node(x)], dtype, casting)


class Binary(ufunc):
    nin = 2
    _is_associative = False
    _op: ops.Elementwise | None = None  # The primitive that reduces as this function does.

    def __call__(
        self, x1: ArrayLike, x2: ArrayLike, /, out: Out | None = None, **options: Any
    ) -> Tensor:
        is_usual = (
            isinstance(x2, Handle) or type(x2) in NUMBERS
            if isinstance(x1, Handle)
            else isinstance(x2, Handle) and type(x1) in NUMBERS
        )
        if out is not None or options or not is_usual:
            result: Tensor = self._in_general(x1, x2, **_with_out(out, options))
            return result
        if masked.live and (masked.is_masked(x1) or masked.is_masked(x2)):
            return masked.elementwise(self, x1, x2)  # type: ignore[no-any-return]
        if dialects and (kind := to_enter(x1, x2)):
            return call_in(kind, self.__call__, x1, x2)  # type: ignore[no-any-return]
        result = wrap(self._build(operand(x1, x2), operand(x2, x1)))
        return in_dialect_of(result, x1, x2) if dialects else result

    @_deferring
    def outer(
        self, a: ArrayLike, b: ArrayLike, /, out: Out | None = None, **options: Any
    ) -> Tensor:
        """The function of every pair, with the shape `a.shape + b.shape`."""
        first, second = _operands(options, a, b)
        if isinstance(first, Node) and isinstance(second, Node):
            first = views.reshape(first, first.shape + (1,) * len(second.shape))
        result: Tensor = self._call([first, second], out, **options)
        return result

    @_deferring
    def reduce(
        self,
        array: ArrayLike,
        /,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Out | None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """Reduce the given axes, or all for `None`, with the function."""
        name = f"{self.__name__}.reduce"
        x, out = self._to_reduce(name, array, dtype, out)
        axes = () if not x.shape and axis in (0, -1) else as_axes(name, axis, x.shape)
        start = None if initial is None else promoted(operand(initial), x.dtype)
        mask = None if where is True else _fitted(name, as_mask(name, where), x.shape)
        return _exactly(name, self._reducer(name).reduce(x, axes, keepdims, start, mask), out)

    @_deferring
    def accumulate(
        self,
        array: ArrayLike,
        /,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Out | None = None,
    ) -> Tensor:
        """Each element combined with all those before it along an axis."""
        name = f"{self.__name__}.accumulate"
        x, out = self._to_reduce(name, array, dtype, out)
        return _exactly(name, self._reducer(name).accumulate(x, as_axis(name, axis, x.shape)), out)

    @_deferring
    def reduceat(
        self,
        array: ArrayLike,
        /,
        indices: Any,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Out | None = None,
    ) -> Tensor:
        """Reduce each stretch from one of `indices` to the next. Indices on a device are read."""
        name = f"{self.__name__}.reduceat"
        if not self._is_associative:
            result: Tensor = self._on_host("reduceat", array, indices, axis, dtype, out=out)
            return result
        x, out = self._to_reduce(name, array, dtype, out)
        axis, starts = as_axis(name, axis, x.shape), np.array(indices)
        if starts.ndim != 1 or (starts.size and starts.dtype.kind not in "iu"):
            raise DTypeError(f"{name}: indices has to be a vector of integers, got {indices!r:.80}")
        if starts.size and not 0 <= starts.min() <= starts.max() < x.shape[axis]:
            raise IndexError(
                f"{name}: the indices, from {starts.min()} to {starts.max()}, are out of bounds "
                f"for an axis of size {x.shape[axis]}"
            )
        return _exactly(name, self._reducer(name).stretches(x, axis, starts.astype(np.int32)), out)

    @_deferring
    def at(self, a: Any, indices: Any, /, *b: ArrayLike) -> None:
        """Apply the function in place at `indices`, once for each time that one occurs."""
        subtracts = self.__name__ == "subtract"
        op = ops.ADD if subtracts else self._op
        if not (op and isinstance(a, Tensor) and len(b) == 1 and a.dtype in op.results):
            return super().at(a, indices, *b)
        values = operand(b[0], a)
        wider = self._build(constant(0, a.dtype), values).dtype
        wraps = op in (ops.ADD, ops.MULTIPLY) and {wider.kind, a.dtype.kind} <= {"i", "u"}
        # Otherwise converting the values first would not give what converting each result does.
        if not (wider is a.dtype or wraps or wider.kind == a.dtype.kind in "fc"):
            return super().at(a, indices, *b)
        values = cast(values, a.dtype)
        signed = unary(ops.NEGATIVE, values) if subtracts else values
        return advanced_indexing.accumulate(op, a, indices, signed)

    def _reducer(self, name: str) -> Reducer:
        return Reducer(name, self._build, self._op, self._is_associative, self.identity)

    def _to_reduce(self, name: str, array: ArrayLike, dtype: Any, out: Any) -> tuple[Node, Any]:
        """The operand in a dtype that the function keeps, and `out` without NumPy's tuple."""
        x, [out] = taken_as(array, dtype), out if type(out) is tuple else (out,)
        widens = self._op in (ops.ADD, ops.MULTIPLY)  # As in NumPy, only sums and products do.
        if dtype is not None or out is not None:
            x = strong(cast(x, dtypes.as_dtype(out.dtype if dtype is None else dtype)))
        elif widens:
            x = promoted(x, reductions.accumulator(x.dtype))
        kept = self._build(x, x).dtype
        if kept is dtypes.bool_ and x.dtype is not dtypes.bool_ and not self._is_associative:
            raise DTypeError(f"{name} is not defined for {x.dtype}, only for bool")
        return cast(x, kept), out


class Scaling(Binary):
    """Its second operand is an exponent, which stays an integer."""

    _converted = slice(1)


class UnaryPair(Unary):
    nout = 2

    def __call__(  # type: ignore[override]
        self, x: ArrayLike, /, *targets: Any, out: Out | None = None, **options: Any
    ) -> tuple[Tensor, Tensor]:
        pair: tuple[Tensor, Tensor] = self._in_general(x, *targets, **_with_out(out, options))
        return pair


class BinaryPair(ufunc):
    nin = nout = 2

    def __call__(
        self, x1: ArrayLike, x2: ArrayLike, /, *targets: Any, out: Out | None = None, **options: Any
    ) -> tuple[Tensor, Tensor]:
        pair: tuple[Tensor, Tensor] = self._in_general(x1, x2, *targets, **_with_out(out, options))
        return pair


def associative(
    identity: dtypes.Scalar | None = None, op: ops.Elementwise | None = None
) -> Callable[[Build], Binary]:
    """A binary function whose operands can be combined in any order."""

    def make(build: Build) -> Binary:
        made = Binary(build)
        made.identity, made._op, made._is_associative = identity, op, True
        return made

    return make


def _with_out(out: Any, options: dict[str, Any]) -> dict[str, Any]:
    return options if out is None else {**options, "out": out}


def _operands(options: dict[str, Any], *given: Any) -> list[Operand]:
    """Lists of floats keep their digits beside a 64-bit operand, or for such a `dtype`."""
    asked = dtypes.optional_dtype(options.get("dtype"))
    partners = [asked] * len(given) if asked and asked.kind in "fc" else given[::-1]
    return list(map(operand, given, partners))


def _holds_doubles(out: Any) -> bool:
    """Whether a target is float64. Integers and Python's floats then never pass through float32."""
    targets = out if type(out) is tuple else (out,)
    return any(getattr(x, "dtype", None) in (dtypes.float64, dtypes.complex128) for x in targets)


def _check_cast(name: str, source: dtypes.DType, target: dtypes.DType, casting: Casting) -> None:
    if source is not target and not np.can_cast(source.dtype, target.dtype, casting):
        raise DTypeError(
            f"{name}: cannot convert {source} to {target} under the rule {casting!r}; "
            "pass casting='unsafe', or convert with .astype()"
        )


def _converted(name: str, dtype: dtypes.DType, casting: Casting, x: Operand) -> Node:
    _check_cast(
        name, x.dtype if isinstance(x, Node) else dtypes.promote_weak(dtype, x), dtype, casting
    )
    return strong(cast(x, dtype))


def as_mask(name: str, where: Any) -> Node:
    mask = node(where)
    if mask.dtype is not dtypes.bool_ and hasattr(where, "dtype"):
        raise DTypeError(f"{name}: where has to be bool, got {mask.dtype}")
    return cast(mask, dtypes.bool_)


def _fitted(name: str, x: Node, shape: tuple[int, ...]) -> Node:
    if x.shape != shape and broadcast_shapes(name, x.shape, shape) != shape:
        raise ShapeError(f"{name}: shape {x.shape} does not broadcast to the target's {shape}")
    return views.broadcast_to(x, shape)


def store(
    name: str, result: Node, out: Any, mask: Node | None = None, casting: Casting = "same_kind"
) -> Any:
    """The result in `out`, a tensor or an array, wherever `mask` holds; or in a new tensor."""
    if out is None:
        return wrap(where(mask, result, False) if mask else views.copy(result))
    if out is ...:  # NumPy's way to ask for an array, even one with no axes.
        return new_array(node(store(name, result, None, mask)))
    if not isinstance(out, (Tensor, np.ndarray)):
        raise TypeError(f"{name}: out has to be a Tensor or an array, got a {type(out).__name__}")
    dtype = dtypes.as_dtype(out.dtype)
    _check_cast(name, result.dtype, dtype, casting)
    result = cast(result, dtype)
    if mask:
        result = where(mask, result, node(out))
    result = _fitted(name, result, out.shape)
    if isinstance(out, Tensor):
        write(out, layout_of(out), result)
    else:
        out[...] = wrap(result).numpy()
    return out


def _exactly(name: str, result: Node, out: Any) -> Tensor:
    """A reduction's result, which unlike others does not broadcast to `out`."""
    if out is not None and out.shape != result.shape:
        raise ShapeError(f"{name}: the result has shape {result.shape}, but out has {out.shape}")
    stored: Tensor = store(name, result, out, None, "unsafe")
    return stored
