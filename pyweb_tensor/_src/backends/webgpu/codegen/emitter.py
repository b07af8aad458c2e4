"""Writing a kernel's loads, scalar code and stores, for up to four elements at a time."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.backends.shader_lib.text import (
    LANES,
    Block,
    Storage,
    Values,
    from_words,
    join_exponentials,
    lane_of,
    narrowed,
    wgsl_type,
)
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Schedule
from pyweb_tensor._src.compiler.ir import INDEX, LOAD, PARAM, Instr, Store, needed
from pyweb_tensor._src.graph.dtypes import DType, words
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import GATHER

# The first parameters of every generated shader.
GRID_PARAMS = ("zero", "grid_x", "first_group", "groups")
# The parameters that every kernel has. The others follow in the order that `param_names` gives.
COMMON_PARAMS = (
    *GRID_PARAMS,
    "parts",
    "run",
    "results",
    "size_m",
    "size_n",
    "size_k",
)


# The classes of a stride.
ZERO, UNIT, QUAD, OTHER = "0", "1", "4", "n"


class Pattern(NamedTuple):
    """The class of an access."""

    binding: int  # Negative for an index that touches no buffer.
    strides: str
    aligned: bool  # The offset is a multiple of 4.
    dense: bool  # It runs through the kernel's whole space in order.


class Signature(NamedTuple):
    """All that a shader's text depends on, which leaves out sizes, strides, offsets and scalars."""

    schedule: Schedule
    roles: str
    quads: tuple[bool, ...]  # Whether each dimension is a multiple of 4.
    exact: tuple[int, ...]  # The size of each dimension that is compiled in, otherwise 0.
    code: tuple[Instr, ...]
    stores: tuple[Store, ...]
    patterns: tuple[Pattern, ...]
    bindings: tuple[Storage, ...]
    writable: int  # The first so many bindings are written.
    scalars: tuple[DType, ...]

    def dims(self, roles: str) -> list[int]:
        return [dim for dim, role in enumerate(self.roles) if role in roles]


def param_names(signature: Signature) -> list[str]:
    names = [*COMMON_PARAMS, *(f"n{dim}" for dim in range(len(signature.roles)))]
    for access, pattern in enumerate(signature.patterns):
        names.append(f"a{access}")
        names += [f"a{access}_{dim}" for dim, kind in enumerate(pattern.strides) if kind != ZERO]
    for scalar, dtype in enumerate(signature.scalars):
        names += scalar_names(scalar, dtype)
    return names


def scalar_names(scalar: int, dtype: DType) -> list[str]:
    """The parameters that hold a run-time scalar, low word first."""
    return [f"c{scalar}", *(f"c{scalar}_{word}" for word in range(1, words(dtype)))]


def declare(binding: int, name: str, element: str, writable: bool) -> str:
    """A storage array. They come after the parameters, which are binding 0."""
    access = "read_write" if writable else "read"
    return f"@group(0) @binding({binding + 1}) var<storage, {access}> {name}: array<{element}>;"


Coordinates: TypeAlias = dict[int, str]  # By dimension.


class Point(NamedTuple):
    """The elements that a thread handles together, one in each lane."""

    lanes: list[Coordinates]
    run: int | None = None  # The lanes are consecutive on this dimension, from a multiple of 4.
    quad: str | None = None  # The lanes are this vector of the whole space, taken flat.
    active: list[str] | None = None  # For each lane, whether it is inside the space.

    def at(self, shared: Coordinates) -> "Point":
        """The same lanes with further coordinates."""
        return self._replace(lanes=[lane | shared for lane in self.lanes])


class Emitter:
    """Writes the scalar code of one signature, and notes how it reached each binding.

    A binding is declared as an array of vectors only if every access to it takes whole vectors.
    That is known only afterwards, so a shader that mixes both is written again with `scalar` set.
    """

    def __init__(self, signature: Signature, scalar: Iterable[int] = ()) -> None:
        self.signature = signature._replace(code=join_exponentials(signature.code))
        self.scalar = set(scalar)
        self.vector: set[int] = set()

    def locate(self, block: Block, dims: list[int], position: str) -> Coordinates:
        """The coordinates of a flat position within `dims`."""
        exact = self.signature.exact
        return block.unravel(position, dims, lambda d: f"{exact[d]}u" if exact[d] else f"p.n{d}")

    def has_runs(self, dims: list[int]) -> bool:
        return bool(dims) and self.signature.quads[dims[-1]]

    def run(self, block: Block, dims: list[int], position: str) -> Point:
        """Four lanes from `position`, which like the last of `dims` is a multiple of 4."""
        first = self.locate(block, dims, position)
        last = dims[-1]
        others = [first | {last: f"({first[last]} + {lane}u)"} for lane in range(1, LANES)]
        return Point([first, *others], run=last)

    def ragged(self, block: Block, dims: list[int], position: str, end: str) -> Point:
        """Four lanes from `position`. Those at or past `end` repeat the element before it."""
        lanes = [f"{position} + {lane}u" for lane in range(LANES)]
        return Point(
            [self.locate(block, dims, f"min({lane}, {end} - 1u)") for lane in lanes],
            active=[f"{lane} < {end}" for lane in lanes],
        )

    def four(self, block: Block, dims: list[int], position: str, end: str) -> Point:
        """Four lanes from `position`: a run if the sizes allow one, or else ragged."""
        if self.has_runs(dims):
            return self.run(block, dims, position)
        return self.ragged(block, dims, position, end)

    def evaluate(self, block: Block, point: Point, targets: list[int], known: Values) -> Values:
        """Compute `targets`, and return them along with everything else now at hand."""
        code = self.signature.code
        values = dict(known)
        for at in needed(code, targets, known):
            instr = code[at]
            if instr.op is LOAD and not instr.args and self.is_vector(point, instr.ref):
                values[at] = self._load_vector(block, point, instr)
                continue
            values[at] = [
                block.let(self._expression(block, instr, coordinates, args))
                for lane, coordinates in enumerate(point.lanes)
                for args in [[lane_of(values[arg], lane) for arg in instr.args]]
            ]
        return values

    def store(self, block: Block, point: Point, stores: list[Store], known: Values) -> None:
        values = self.evaluate(block, point, [store.value for store in stores], known)
        for access, value in stores:
            lanes = [lane_of(values[value], lane) for lane in range(len(point.lanes))]
            if self.is_vector(point, access):
                self._store_vector(block, point, access, lanes)
            else:
                self._store_scalars(block, point, access, lanes)

    def declarations(self) -> str:
        lines = []
        for binding, storage in enumerate(self.signature.bindings):
            element = storage.vector_type if binding in self.vector else storage.scalar_type
            if self._is_atomic(binding):
                element = "atomic<u32>"
            writable = binding < self.signature.writable
            lines.append(declare(binding, f"data{binding}", element, writable))
        return "\n".join(lines)

    def _expression(self, block: Block, instr: Instr, where: Coordinates, args: list[str]) -> str:
        op, dtype, operands, ref = instr
        if op is PARAM:
            return from_words([f"p.{name}" for name in scalar_names(ref, dtype)], dtype)
        if op is INDEX:
            index = self._index(block, ref, where)
            if where and all(kind == ZERO for kind in self.signature.patterns[ref].strides):
                # Mesa can take minutes to compile a random draw whose inputs are all uniform.
                index += f" + ({next(iter(where.values()))}) * p.zero"
            return from_words([index], dtype)
        if op is GATHER:
            return self._load(block, ref, block.let(f"p.a{ref} + u32({args[0]})"))
        if op is LOAD:
            index = self._index(block, ref, where)
            if not args:
                return self._load(block, ref, index)
            element = self._load(block, ref, block.let(f"select(0u, {index}, {args[0]})"))
            return f"select({wgsl_type(dtype)}(), {element}, {args[0]})"
        assert isinstance(op, Elementwise)
        compute_type = self.signature.code[operands[-1]].dtype._compute_type
        return narrowed(op.expressions[compute_type].format(*args), dtype)

    def _index(self, block: Block, access: int, where: Coordinates) -> str:
        """Summed role by role, so that the parts which a loop leaves alone can move out of it."""
        signature = self.signature
        strides = signature.patterns[access].strides
        index = f"p.a{access}"
        moving = [dim for dim, kind in enumerate(strides) if kind != ZERO]
        for _, dims in groupby(moving, signature.roles.__getitem__):
            terms = [
                where[dim] if strides[dim] == UNIT else f"{where[dim]} * p.a{access}_{dim}"
                for dim in dims
            ]
            index = block.let(f"{index} + {block.let(' + '.join(terms))}")
        return index

    def is_vector(self, point: Point, access: int) -> bool:
        binding, strides, aligned, dense = self.signature.patterns[access]
        if not aligned or binding in self.scalar:
            return False
        if dense and point.quad:
            return True
        return point.run is not None and all(
            kind == UNIT if dim == point.run else kind in (ZERO, QUAD)
            for dim, kind in enumerate(strides)
        )

    def _is_atomic(self, binding: int) -> bool:
        """Threads that write single elements of a packed buffer share its words."""
        is_packed = self.signature.bindings[binding].is_packed
        return is_packed and binding < self.signature.writable and binding in self.scalar

    def vector_at(self, block: Block, point: Point, access: int) -> str:
        pattern = self.signature.patterns[access]
        self.vector.add(pattern.binding)
        if pattern.dense and point.quad:
            return f"data{pattern.binding}[p.a{access} / 4u + {point.quad}]"
        return f"data{pattern.binding}[{self._index(block, access, point.lanes[0])} / 4u]"

    def element_at(self, block: Block, access: int, where: Coordinates) -> str:
        return self._load(block, access, self._index(block, access, where))

    def _load_vector(self, block: Block, point: Point, instr: Instr) -> list[str]:
        vector = block.let(self.vector_at(block, point, instr.ref))
        storage = self.signature.bindings[self.signature.patterns[instr.ref].binding]
        return list(map(block.let, storage.unpack_vector(vector)))

    def _load(self, block: Block, access: int, index: str) -> str:
        binding = self.signature.patterns[access].binding
        storage = self.signature.bindings[binding]
        self.scalar.add(binding)
        if not storage.is_packed:
            return storage.loaded(f"data{binding}[{index}]")
        word = f"data{binding}[{index} / {storage.per_word}u]"
        word = block.let(f"atomicLoad(&{word})" if self._is_atomic(binding) else word)
        return storage.unpack(word, f"({index} % {storage.per_word}u * {storage.bits}u)")

    def _store_vector(self, block: Block, point: Point, access: int, lanes: list[str]) -> None:
        storage = self.signature.bindings[self.signature.patterns[access].binding]
        target = self.vector_at(block, point, access)
        if storage.is_packed:
            value = block.let(storage.pack_vector(list(map(storage.field, lanes))))
            kept = [f"select(0u, {storage.mask}, {active})" for active in point.active or ()]
            merged = f"{target} ^ (({target} ^ {value}) & ({storage.pack_vector(kept)}))"
        else:
            value = block.let(f"vec4({', '.join(map(storage.stored, lanes))})")
            merged = f"select({target}, {value}, vec4({', '.join(point.active or ())}))"
        if point.active:
            block.lines.append(f"if ({point.active[-1]}) {{ {target} = {value}; }}")
            block.lines.append(f"else {{ {target} = {merged}; }}")
        else:
            block.lines.append(f"{target} = {value};")

    def _store_scalars(self, block: Block, point: Point, access: int, lanes: list[str]) -> None:
        binding = self.signature.patterns[access].binding
        storage = self.signature.bindings[binding]
        self.scalar.add(binding)
        for lane, value in enumerate(lanes):
            index = self._index(block, access, point.lanes[lane])
            if storage.is_packed:
                word = f"&data{binding}[{index} / {storage.per_word}u]"
                shift = block.let(f"{index} % {storage.per_word}u * {storage.bits}u")
                statement = (
                    f"atomicAnd({word}, ~({storage.mask} << {shift})); "
                    f"atomicOr({word}, {storage.field(value)} << {shift});"
                )
            else:
                statement = f"data{binding}[{index}] = {storage.stored(value)};"
            block.lines.append(
                f"if ({point.active[lane]}) {{ {statement} }}" if point.active else statement
            )
