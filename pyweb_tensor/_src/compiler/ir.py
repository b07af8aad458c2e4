"""The compiler's data: a graph's records, the kernel IR, and the plan that holds the kernels.

A kernel is scalar code that is run at every point of an index space.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from math import prod
from typing import Any, NamedTuple

from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives import Op
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.primitives.reductions import ATTEND, DOT, Reduction
from pyweb_tensor._src.graph.primitives.routines import Routine
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.sizes import size_class
from pyweb_tensor._src.graph.view import View

NO_BUFFER = -1
NO_SHIFT = -1

# The element at access `ref`. With an argument, zero wherever that argument is false.
LOAD = Op("load")
# The index that access `ref` works out, itself.
INDEX = Op("index")
# The run-time scalar `kernel.scalars[ref]`.
PARAM = Op("param")
ACCESSING = (LOAD, INDEX, GATHER)

# The role of each dimension of a kernel's space, in the order that dimensions are kept in.
PART = "p"  # Cuts the reduced range into runs, each with its own partial result.
BATCH = "b"  # Independent results.
ROW = "m"  # Independent results that share the second operand of a dot product.
COLUMN = "n"  # Independent results that share the first.
REDUCED = "k"
ROLES = PART + BATCH + ROW + COLUMN + REDUCED


class Access(NamedTuple):
    """An index that is affine in the kernel's coordinates."""

    buffer: int
    strides: tuple[int, ...]
    offset: int
    shift: int = NO_SHIFT  # A run-time value that adds to the offset.
    extent: int = 1  # For a gather, how many elements from the offset on it may reach.

    def span(self, shape: Shape) -> tuple[int, int]:
        low, high = View(shape, self.strides, self.offset).span()
        return low, high + self.extent - 1

    def footprint(self, shape: Shape) -> int:
        """How many points of the space have an index of their own."""
        return prod(compress(shape, self.strides))


class Instr(NamedTuple):
    """One value: an elementwise op or a reduction of earlier values, or one of the ops above."""

    op: Op
    dtype: DType
    args: tuple[int, ...] = ()
    ref: int = -1


class Store(NamedTuple):
    access: int
    value: int


class Kernel(NamedTuple):
    """A reduction combines its arguments over the REDUCED dimensions and is constant along them."""

    shape: Shape
    roles: str
    code: tuple[Instr, ...]
    stores: tuple[Store, ...]
    accesses: tuple[Access, ...]
    scalars: tuple[int, ...]

    def size(self, roles: str) -> int:
        return _size(self.shape, self.roles, roles)

    @property
    def name(self) -> str:
        """The ops it performs, for people to read."""
        plumbing = (LOAD, INDEX, PARAM)
        names = list(dict.fromkeys(i.op.name for i in self.code if i.op not in plumbing))
        return "_".join(names[:6]) or "copy"

    @property
    def is_wide(self) -> bool:
        """Whether some value takes more than 32 bits."""
        return any(instr.dtype.itemsize > 4 for instr in self.code)

    @property
    def is_product(self) -> bool:
        return any(instr.op is DOT for instr in self.code)

    @property
    def is_attention(self) -> bool:
        return any(instr.op is ATTEND for instr in self.code)

    @property
    def multiplies(self) -> bool:
        """Whether it is built on matrix products, and so bound by arithmetic more than memory."""
        return any(instr.op is DOT or instr.op is ATTEND for instr in self.code)

    @property
    def loops(self) -> bool:
        return any(isinstance(instr.op, Elementwise) and instr.op.loops for instr in self.code)

    @property
    def loads(self) -> list[Access]:
        return [self.accesses[i.ref] for i in self.code if i.op is LOAD or i.op is GATHER]

    @property
    def written(self) -> list[Access]:
        return [self.accesses[store.access] for store in self.stores]

    def rebound(self, buffers: Sequence[int]) -> "Kernel":
        """The same kernel on `buffers[b]` wherever it used buffer `b`."""
        accesses = [
            access if access.buffer == NO_BUFFER else Access(buffers[access.buffer], *access[1:])
            for access in self.accesses
        ]
        return self._replace(accesses=tuple(accesses))


@lru_cache(maxsize=1024)
def _size(shape: Shape, roles: str, wanted: str) -> int:
    return prod(n for n, role in zip(shape, roles, strict=True) if role in wanted)


class Whole(NamedTuple):
    """A row-major array that fills a buffer."""

    buffer: int
    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return prod(self.shape)


class Call(NamedTuple):
    """One use of a routine. In a plan it stands where a kernel would."""

    op: Routine
    arg: Any
    result: Whole
    sources: tuple[Whole, ...]
    scratch: tuple[Whole, ...] = ()
    writes: int = 1  # A custom call writes this many of its sources, starting with `result`.
    scalars: tuple[int, ...] = ()  # The records of a custom call's run-time values.

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def loads(self) -> list[Whole]:
        return list(self.sources)

    @property
    def written(self) -> list[Whole]:
        return [self.result, *self.sources[1 : self.writes], *self.scratch]

    def rebound(self, buffers: Sequence[int]) -> "Call":
        """The same call on `buffers[b]` wherever it used buffer `b`."""
        result, *others = (
            array._replace(buffer=buffers[array.buffer])
            for array in (self.result, *self.sources, *self.scratch)
        )
        count = len(self.sources)
        sources, scratch = tuple(others[:count]), tuple(others[count:])
        return self._replace(result=result, sources=sources, scratch=scratch)


def reductions(code: Sequence[Instr]) -> list[int]:
    return [at for at, instr in enumerate(code) if isinstance(instr.op, Reduction)]


def calls_functions(code: Sequence[Instr]) -> bool:
    """Whether some op is a user's vectorized function."""
    return any(isinstance(instr.op, Elementwise) and instr.op.function for instr in code)


def needed(code: Sequence[Instr], targets: Iterable[int], known: Iterable[int] = ()) -> list[int]:
    """The values, in order, that `targets` take computing when `known` ones are at hand."""
    found, stop = set(targets), set(known)
    for at in range(len(code) - 1, -1, -1):
        if at in found and at not in stop:
            found.update(code[at].args)
    return sorted(found - stop)


def reduction_rounds(code: Sequence[Instr]) -> Iterator[list[int]]:
    """The reductions that can share a pass over the row, as each needs only earlier rounds."""
    left = reductions(code)
    while left:
        ready = [at for at in left if set(left).isdisjoint(needed(code, code[at].args))]
        yield ready
        left = [at for at in left if at not in ready]


def varying(code: Sequence[Instr], moves: Callable[[int], bool]) -> set[int]:
    """The values that change along the reduced dimensions, given which accesses move there."""
    found: set[int] = set()
    for at, (op, _, args, ref) in enumerate(code):
        changes = (op in ACCESSING and moves(ref)) or found.intersection(args)
        if changes and not isinstance(op, Reduction):
            found.add(at)
    return found


class Builder:
    """Collects a kernel's code, with each distinct value once."""

    def __init__(self, shape: Shape, roles: str) -> None:
        self.shape = shape
        self.roles = roles
        self._code: dict[Instr, int] = {}
        self._stores: list[Store] = []
        self._accesses: dict[tuple[Access, int], int] = {}
        self._scalars: dict[int, int] = {}

    def emit(self, op: Op, dtype: DType, args: tuple[int, ...] = (), ref: int = -1) -> int:
        return self._code.setdefault(Instr(op, dtype, args, ref), len(self._code))

    def fetch(self, op: Op, dtype: DType, access: Access, args: tuple[int, ...] = ()) -> int:
        # Indices are never shared: whether two are equal can depend on sizes, and shaders must not.
        unique = len(self._accesses) if op is INDEX else -1
        return self.emit(op, dtype, args, self._access(access, unique))

    def param(self, dtype: DType, source: int) -> int:
        return self.emit(PARAM, dtype, (), self._scalars.setdefault(source, len(self._scalars)))

    def store(self, access: Access, value: int) -> None:
        self._stores.append(Store(self._access(access, -1), value))

    def finish(self) -> Kernel:
        return Kernel(
            self.shape,
            self.roles,
            tuple(self._code),
            tuple(self._stores),
            tuple(access for access, _ in self._accesses),
            tuple(self._scalars),
        )

    def _access(self, access: Access, unique: int) -> int:
        if padding := (0,) * (len(self.shape) - len(access.strides)):
            access = Access(access.buffer, access.strides + padding, *access[2:])
        return self._accesses.setdefault((access, unique), len(self._accesses))


def copy_code(
    kernel: Kernel, accesses: list[Access], values: list[int], into: Builder, known: dict[int, int]
) -> dict[int, int]:
    """Emit `values` of `kernel` into another, and return where each went."""
    copied = dict(known)
    for at in values:
        op, dtype, args, ref = kernel.code[at]
        args = tuple(copied[arg] for arg in args)
        if op in ACCESSING:
            copied[at] = into.fetch(op, dtype, accesses[ref], args)
        elif op is PARAM:
            copied[at] = into.param(dtype, kernel.scalars[ref])
        else:
            copied[at] = into.emit(op, dtype, args)
    return copied


# What the compiler takes, a graph's structure and a device's limits, and the plan it gives.


class Record(NamedTuple):
    """A node without its value. A program is a list of these, each after its sources."""

    op: Op
    shape: Shape
    dtype: DType
    arg: Any
    srcs: tuple[int, ...]
    held: bool  # Something outside this graph refers to it.
    wanted: bool  # It has to be stored.
    shift: int = NO_SHIFT  # For a view or an update: the record whose value adds to its offset.

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize


class Target(NamedTuple):
    """A back end's limits and preferences."""

    max_buffer_bytes: int
    max_chunk_bytes: int  # How much of a buffer one binding can reach.
    max_bindings: int
    parts: Callable[[Kernel], int]  # How many partial results to split a reduction into.
    scratch: Callable[[Call], list[tuple[DType, int]]]  # The working arrays of a routine.
    fused_lowerings: tuple[str, ...] = ()  # The composites that it has a kernel of its own for.
    scan_widens: bool = False  # Its scans can read narrower integers than they give.
    merges_kernels: bool = False  # Whether one kernel can store to several parts of a buffer.

    def needs_chunks(self, nbytes: int) -> bool:
        """Whether a tensor of this size can be stored, but not bound whole."""
        limit, chunk = self.max_buffer_bytes, self.max_chunk_bytes
        return chunk // 2 < nbytes <= limit and size_class(nbytes, limit) > chunk


class Plan(NamedTuple):
    """Kernels whose buffers are slots. The first slots are the inputs; the rest are allocated."""

    kernels: tuple[Kernel | Call, ...]
    capacities: tuple[int, ...]  # Bytes in each slot.
    inputs: tuple[int, ...]  # The record in each input slot.
    outputs: tuple[tuple[int, int], ...]  # (record, slot)
    overwritten: tuple[int, ...]  # Input records whose buffers the plan takes over.
    # A `Block` of `compiler/flow.py`, unless the kernels just run once each, in order.
    flow: tuple[Any, ...] = ()
