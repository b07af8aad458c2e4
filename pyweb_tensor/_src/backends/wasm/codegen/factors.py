"""Gaussian elimination and Cholesky's factorization of real matrices, in place and by rows."""

from collections.abc import Callable

from pyweb_tensor._src.backends.wasm.codegen import memory
from pyweb_tensor._src.backends.wasm.codegen.assembler import Function, Word
from pyweb_tensor._src.backends.wasm.codegen.floats import is_nan
from pyweb_tensor._src.backends.wasm.codegen.lanes import LANES, Lanes
from pyweb_tensor._src.backends.wasm.codegen.launch import TASK_ELEMENTS, Launch
from pyweb_tensor._src.compiler.ir import Call
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.linalg import CHOLESKY, ELIMINATE, SOLVE
from pyweb_tensor._src.graph.sizes import ceil_div

# A matrix is one call, and an engine optimises a function only for the next. So the first of a
# larger size would take longer than in NumPy.
MAX_TERMS = 2**25


def describe(call: Call) -> Launch | None:
    """None for what is left to NumPy."""
    result = call.result
    size, width = result.shape[-2:]
    terms = size * size * width
    if call.op not in _METHODS or result.dtype.kind != "f" or terms > MAX_TERMS:
        return None
    count, batch = result.size // (size * width), ceil_div(TASK_ELEMENTS, terms)
    key, arguments = (call.op, result.dtype), [size, width, count, batch]
    return Launch(_write, key, ceil_div(count, batch), [result.buffer], arguments, [])


def _write(key: tuple[Op, DType], features: frozenset[str]) -> bytes:
    f, (op, dtype) = Function(features), key
    stack, size, width, count, batch = map(f.argument, range(5))
    with f.counting(f.task * batch, (f.task * batch + batch).at_most(count)) as at:
        _METHODS[op](Matrix(stack + at * size * width * dtype.itemsize, size, width, dtype))
    return f.module()


class Matrix:
    def __init__(self, start: Word, size: Word, width: Word, dtype: DType) -> None:
        self.f, self.start, self.size, self.width, self.dtype = start.f, start, size, width, dtype

    def __getitem__(self, place: tuple[Word, Word]) -> Lanes:
        return memory.load_one(self._address(*place), self.dtype)

    def __setitem__(self, place: tuple[Word, Word], value: Lanes) -> None:
        memory.store_each([self._address(*place)], value, self.dtype)

    def update(self, rows: list[Word], first: Word, change: Callable[..., list[Lanes]]) -> None:
        """From a column on, give `change` these rows, and store its results in the first ones."""
        f, dtype, itemsize = self.f, self.dtype, self.dtype.itemsize
        starts, left = [self._address(row, first) for row in rows], self.width - first
        whole = left.apply("and", -LANES) * itemsize
        with f.counting(0, whole, LANES * itemsize) as at:
            values = change(*(memory.load_run(start + at, dtype) for start in starts))
            for start, value in zip(starts, values, strict=False):
                memory.store_run(start + at, value, dtype)
        with f.counting(whole, left * itemsize, itemsize) as at:
            values = change(*(memory.load_one(start + at, dtype) for start in starts))
            for start, value in zip(starts, values, strict=False):
                memory.store_each([start + at], value, dtype)

    def subtract(self, row: Word, factor: Lanes, other: Word, first: Word) -> None:
        """Rounding each product lets a row that is a multiple of another cancel exactly."""
        self.update([row, other], first, lambda a, b: [a - factor * b])

    def divide(self, row: Word, divisor: Lanes, first: Word) -> None:
        self.update([row], first, lambda a: [a / divisor])

    def _address(self, row: Word, column: Word) -> Word:
        return self.start + (row * self.width + column) * self.dtype.itemsize


def _eliminate(m: Matrix, keeps_sign: bool = True) -> None:
    """With the largest pivot of each column. Negating a row makes up for an exchange."""
    f = m.f
    with f.counting(0, m.size) as k:
        best, largest = k.variable(), abs(m[k, k]).variable()
        with f.counting(k + 1, m.size) as row:
            size = abs(m[row, k])
            with f.when(((size > largest) | is_nan(size)).any()):
                best.set(row)
                largest.set(size)
        with f.when(best.apply("ne", k)):
            m.update([k, best], k, lambda a, b: [b, -a if keeps_sign else a])
        pivot = m[k, k]
        with f.when(pivot.differs(0).any()), f.counting(k + 1, m.size) as row:
            m.subtract(row, m[row, k] / pivot, k, k + 1)


def _solve(m: Matrix) -> None:
    _eliminate(m, keeps_sign=False)
    with m.f.counting(0, m.size) as done:
        row = m.size - done - 1
        with m.f.counting(row + 1, m.size) as k:
            m.subtract(row, m[row, k], k, m.size)
        m.divide(row, m[row, row], m.size)


def _cholesky(m: Matrix) -> None:
    with m.f.counting(0, m.size) as row:
        with m.f.counting(0, row) as k:
            m.subtract(row, m[k, row], k, row)
        m[row, row] = root = m[row, row].apply("sqrt")
        m.divide(row, root, row + 1)


_METHODS: dict[Op, Callable[[Matrix], None]] = {
    SOLVE: _solve,
    ELIMINATE: _eliminate,
    CHOLESKY: _cholesky,
}
