"""What the functions of `linalg` share: checks, scaling and the conjugate transpose."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError as LinAlgError

from pyweb_tensor._src.backends.pool import counters
from pyweb_tensor._src.backends.steps import Steps, run_blocking
from pyweb_tensor._src.graph.dtypes import DType, bool_, floating, promote_all, real_dtype, working
from pyweb_tensor._src.graph.errors import CannotBlockError
from pyweb_tensor._src.graph.functions import ranges
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import guard, max_, sum_
from pyweb_tensor._src.graph.functions.sorting import swap_last
from pyweb_tensor._src.graph.functions.views import reshape
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import (
    Node,
    binary,
    cast,
    conjugate,
    imag,
    nominal_dtype,
    real,
    unary,
    where,
)
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.runtime.backlog import backlog
from pyweb_tensor._src.runtime.flush import flush, read_guards
from pyweb_tensor._src.tensor.handle import node, node_of
from pyweb_tensor._src.tensor.tensor import Tensor, wrap

_is_deferred = ContextVar("is_deferred", default=False)


def solver_dtype(*dtypes: DType) -> DType:
    """float32, float64, complex64 or complex128: the one that such operands are factored in."""
    return working(floating(promote_all(*dtypes)))


def matrices(name: str, x: Any) -> Node:
    """A stack of matrices, in its `solver_dtype`."""
    found = node(x)
    if len(found.shape) < 2:
        raise LinAlgError(f"{name}: needs at least two axes, but the shape is {found.shape}")
    return cast(found, solver_dtype(nominal_dtype(found)))


def square_matrices(name: str, x: Any) -> Node:
    """A stack of square matrices, in its `solver_dtype`."""
    found = matrices(name, x)
    if found.shape[-1] != found.shape[-2]:
        raise LinAlgError(f"{name}: the last two axes must be square, got shape {found.shape}")
    return found


@contextmanager
def deferred_errors() -> Iterator[None]:
    """In this `with` block, a bad matrix raises `LinAlgError` when the result is read.

    Otherwise `solve`, `inv`, `cholesky`, `eigh` and `svd` wait for the GPU, so as to raise at the
    call. Inside `pw.jit` errors are always deferred.
    """
    token = _is_deferred.set(True)
    try:
        yield
    finally:
        _is_deferred.reset(token)


def may_wait() -> bool:
    return not _is_deferred.get() and not is_recording()


def checked(x: Node, faults: Node, message: str) -> Node:
    """`x`, unless any of `faults` is nonzero.

    `LinAlgError` is then raised here if Python can wait, or else by a read that depends on `x`.
    """
    result = guard(x, faults, lambda _: LinAlgError(message))
    if result is not x and may_wait():
        del x, faults  # They would count as held, and be stored.
        with suppress(CannotBlockError):
            run_blocking(_raise_faults(result))
    return result


def _raise_faults(x: Node) -> Steps[None]:
    yield from flush([x])
    backlog.note_flush()
    guards = x.value.guards
    yield from read_guards(x.device, guards)
    counters.readbacks += 1
    for check in guards:
        if check.error:
            raise copy(check.error)


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose."""
    return wrap(conjugate(node_of(x.mT)))


def transposed(x: Node) -> Node:
    return swap_last(x, len(x.shape) - 2)


def hermitian_from(name: str, a: Any, triangle: str) -> Tensor:
    """The Hermitian matrices that one triangle stands for."""
    x = square_matrices(name, a)
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f"{name}: got UPLO={triangle!r}; use 'L' or 'U'")
    return wrap(_hermitian(x, triangle in "Uu"))


@composite(1)
def _hermitian(x: Node, is_upper: bool) -> Node:
    mirrored, size = conjugate(transposed(x)), x.shape[-1]
    lower, upper = (mirrored, x) if is_upper else (x, mirrored)
    whole = where(ranges.lower_triangle(size, size, 0, None), lower, upper)
    if x.dtype.kind == "c":
        whole = where(ranges.eye(size, size, 0, bool_, None), real(whole), whole)
    return whole


# Exact scaling by powers of two, which keeps the squares of huge and tiny entries in range.


class Normalized(NamedTuple):
    """A stack of matrices, each divided by `2**exponent` to bring its largest entry near 1."""

    matrix: Tensor
    largest: Node  # Of the original's entries, with two axes of size 1.

    @property
    def exponent(self) -> Tensor:
        """With one axis of size 1."""
        return exponent_of(wrap(self.largest))[..., 0]

    def restore(self, values: Tensor) -> Tensor:
        """Eigenvalues or singular values, at the scale of the original."""
        return wrap(_restored(node_of(values), self.largest))


def normalized(x: Tensor) -> Normalized:
    largest = largest_part(node_of(x), (-2, -1))
    return Normalized(wrap(_shrunk(node_of(x), largest)), largest)


@composite(2)
def _shrunk(x: Node, largest: Node) -> Node:
    return times_power_of_two(x, -largest.apply(ops.EXPONENT))


@composite(2)
def _restored(values: Node, largest: Node) -> Node:
    return times_power_of_two(values, reshape(largest, largest.shape[:-1]).apply(ops.EXPONENT))


def larger_part(x: Node) -> Node:
    """The real or the imaginary magnitude of each element, whichever is larger."""
    size = unary(ops.ABSOLUTE, real(x))
    return binary(ops.MAXIMUM, size, unary(ops.ABSOLUTE, imag(x))) if x.dtype.kind == "c" else size


@composite(1)
def largest_part(x: Node, axes: tuple[int, ...]) -> Node:
    """The largest real or imaginary magnitude over `axes`, which are kept."""
    return (max_ if x.size else sum_)(larger_part(x), axes, True)


def exponent_of(x: Tensor) -> Tensor:
    return wrap(unary(ops.EXPONENT, node_of(x)))


def scaled(x: Tensor, exponent: Tensor) -> Tensor:
    """`x * 2**exponent`."""
    return wrap(times_power_of_two(node_of(x), node_of(exponent)))


@composite(2)
def times_power_of_two(x: Node, exponent: Node) -> Node:
    power = cast(exponent, real_dtype(x.dtype))
    result = binary(ops.LDEXP, real(x), power)
    if x.dtype.kind == "c":
        result = binary(ops.COMPLEX, result, binary(ops.LDEXP, imag(x), power))
    return result
