"""Elementwise kernels and reductions, as a nest of loops over one tile of the results."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from pyweb_tensor._src.backends.wasm.codegen import memory
from pyweb_tensor._src.backends.wasm.codegen.assembler import Word
from pyweb_tensor._src.backends.wasm.codegen.emitter import UNIT, ZERO, Emitter, Point, Values
from pyweb_tensor._src.backends.wasm.codegen.expressions import REDUCTIONS, narrowed
from pyweb_tensor._src.backends.wasm.codegen.lanes import (
    LANES,
    Lanes,
    lane_numbers,
    smaller,
    splat,
    where,
)
from pyweb_tensor._src.compiler.ir import ACCESSING, PART, REDUCED, needed, reduction_rounds
from pyweb_tensor._src.graph.dtypes import DType


class Run(Point):
    """Consecutive places along the vector dimension, of which `left` are inside the space.

    Outside that dimension's loop, `left` is None and all lanes have the same place.
    """

    def __init__(self, emitter: Emitter, firsts: list[Word], left: Word | None = None) -> None:
        self.emitter = emitter
        self.firsts = firsts  # By access, the index in the first lane.
        self.left = left

    def indices(self, access: int) -> Lanes:
        first, kind = splat(self.firsts[access]), self._kind(access)
        if self.left is None or kind == ZERO:
            return first
        steps = smaller(lane_numbers(first.f), splat(self.left - 1))
        stride = self.emitter.stride(access, self.emitter.signature.vector)
        return first + (steps if kind == UNIT else steps * splat(stride))

    def load(self, access: int, dtype: DType) -> Lanes:
        if self._kind(access) == ZERO:
            return memory.load_one(self._address(access, dtype), dtype)
        if self._kind(access) == UNIT:
            return memory.load_run(self._address(access, dtype), dtype)
        return memory.load_each(self._addresses(access, dtype), dtype)

    def store(self, access: int, value: Lanes, dtype: DType) -> None:
        if self.left is None:
            memory.store_each([self._address(access, dtype)], value, dtype)
        elif self._kind(access) == UNIT:
            with value.f.when(self.left >= LANES):
                memory.store_run(self._address(access, dtype), value, dtype)
                value.f.otherwise()
                memory.store_each(self._addresses(access, dtype), value, dtype)
        else:
            memory.store_each(self._addresses(access, dtype), value, dtype)

    def active(self) -> Lanes:
        numbers = lane_numbers(self.emitter.f)
        return numbers < (LANES if self.left is None else splat(self.left))

    def _kind(self, access: int) -> str:
        signature = self.emitter.signature
        return ZERO if self.left is None else signature.strides[access][signature.vector]

    def _address(self, access: int, dtype: DType) -> Word:
        return self.emitter.buffer(access) + self.firsts[access] * dtype.itemsize

    def _addresses(self, access: int, dtype: DType) -> list[Word]:
        return memory.addresses_of(self.emitter.buffer(access), self.indices(access), dtype)


class Loops(Emitter):
    def write(self) -> None:
        signature = self.signature
        reduced = signature.dims(REDUCED)
        results = [dim for dim in range(len(signature.roles)) if dim not in reduced]
        self._ranges = {dim: (self.f.word(0), self.size(dim)) for dim in reduced}
        task = self.f.task
        for dim in reversed(results):
            task, number = divmod(task, (self.size(dim) + self.tile(dim) - 1) // self.tile(dim))
            self._confine(dim, number)
            if signature.roles[dim] == PART:
                self._confine(reduced[0], number)

        stored = [store.value for store in signature.stores]
        origin = Run(self, [self.offset(access) for access in self.accesses])
        with self._nest(origin, results, stored, {}) as (point, known):
            for ready in reduction_rounds(signature.code):
                known |= self._reduce(point, ready, known)
            along = [s for s in signature.stores if self._moves(s.access, reduced)]
            if along:
                with self._nest(point, reduced, [s.value for s in along], known) as (inner, values):
                    self.store(inner, along, values)
            self.store(point, [s for s in signature.stores if s not in along], known)

    def _confine(self, dim: int, number: Word) -> None:
        start = number * self.tile(dim)
        self._ranges[dim] = start, start + (self.size(dim) - start).at_most(self.tile(dim))

    def _moves(self, access: int, dims: list[int]) -> bool:
        return any(self.signature.strides[access][dim] != ZERO for dim in dims)

    @contextmanager
    def _nest(
        self, point: Run, dims: list[int], targets: list[int], known: Values
    ) -> Iterator[tuple[Run, Values]]:
        """Loops over `dims`. What `targets` need is computed before them where it can be."""
        vector = self.signature.vector
        dims = sorted(dims, key=lambda dim: dim == vector)
        with ExitStack() as loops:
            for depth, dim in enumerate(dims):
                if depth in (0, len(dims) - 1):
                    known = self.evaluate(point, self._steady(targets, dims[depth:], known), known)
                start, stop = self._ranges[dim]
                at = loops.enter_context(
                    self.f.counting(start, stop, LANES if dim == vector else 1)
                )
                firsts = [self.advanced(x, a, dim, at) for a, x in enumerate(point.firsts)]
                point = Run(self, firsts, stop - at if dim == vector else point.left)
            yield point, dict(known)

    def _steady(self, targets: Iterable[int], dims: list[int], known: Values) -> list[int]:
        """The values behind `targets` that change neither along `dims` nor in a reduction."""
        code, steady = self.signature.code, set(known)
        if self.signature.roles[dims[0]] != REDUCED:
            dims = dims + self.signature.dims(REDUCED)
        for at in needed(code, targets, known):
            op, _, args, ref = code[at]
            varies = op in REDUCTIONS or (op in ACCESSING and self._moves(ref, dims))
            if not varies and steady.issuperset(args):
                steady.add(at)
        return list(steady)

    def _reduce(self, point: Run, ready: list[int], known: Values) -> Values:
        """Some reductions, in one pass."""
        code, reduced = self.signature.code, self.signature.dims(REDUCED)
        is_across_lanes = self.signature.vector in reduced
        identities, states = {}, {}
        for at in ready:
            reducer, zero = REDUCTIONS[code[at].op], lane_numbers(self.f)
            sample = reducer.lift(
                *(zero.view(code[a].dtype._compute_type).like(0) for a in code[at].args)
            )
            identities[at] = sample.like(reducer.identity(code[at].dtype))
            states[at] = identities[at].variable()

        operands = [arg for at in ready for arg in code[at].args]
        with self._nest(point, reduced, operands, known) as (inner, values):
            values = self.evaluate(inner, operands, values)
            for at, state in states.items():
                reducer = REDUCTIONS[code[at].op]
                term = reducer.lift(*(values[arg] for arg in code[at].args)).variable()
                if is_across_lanes and inner.left:
                    with self.f.when(inner.left < LANES):
                        term.set(where(inner.active(), term, identities[at]))
                state.set(reducer.combine(state, term))

        results = {}
        for at, state in states.items():
            reducer, dtype = REDUCTIONS[code[at].op], code[at].dtype
            if is_across_lanes:
                for order in ((2, 3, 0, 1), (1, 0, 3, 2)):
                    state = reducer.combine(state, state.reordered(order))
            results[at] = narrowed(reducer.finish(state, dtype._compute_type), dtype)
        return results
