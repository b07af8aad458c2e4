"""Draws, and the one for a kernel with one store and at most one reduction.

A fragment cannot choose where it writes, so it works back from its texel to the points of the
kernel that store there. The scalar code is written in the portable subset, and then translated.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.parser import U32, Function, Type, parse_module
from pyweb_tensor._src.backends.shader_lib.text import (
    LANES,
    Block,
    Storage,
    Values,
    fill,
    from_words,
    join_exponentials,
    lane_of,
    narrowed,
    wgsl_type,
)
from pyweb_tensor._src.backends.webgl.codegen.translation import translate
from pyweb_tensor._src.compiler.ir import (
    INDEX,
    LOAD,
    NO_SHIFT,
    PARAM,
    PART,
    REDUCED,
    Access,
    Instr,
    Kernel,
    calls_functions,
    needed,
    reductions,
    varying,
)
from pyweb_tensor._src.compiler.layout import kernel_work, main_load
from pyweb_tensor._src.compiler.work import BYTE, Work
from pyweb_tensor._src.graph.dtypes import DType, words
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.primitives.reductions import Reduction
from pyweb_tensor._src.graph.sizes import ceil_div, round_up

# What a back end needs for one draw: a fragment shader, its textures and its parameters.
# A buffer is a texture of four `u32` a texel, filled row by row, so its bits are always exact.

MAX_TEXTURES = 16
TEXEL_BYTES = 16
TEXEL_WORK = 2 * BYTE * TEXEL_BYTES  # To copy one.

_SHADER = """#version 300 es
precision highp float;
precision highp int;
precision highp usampler2D;

uniform uvec4 params[$vectors];
$params

$textures
$main
"""

_TEXTURE = """uniform usampler2D texture$n;
uvec4 fetch$n(uint at) {
  return texelFetch(texture$n, ivec2(at & p_mask$n, at >> p_bits$n), 0);
}
"""

# The number of the fragment's own texel.
OWN_TEXEL = "uint(gl_FragCoord.y) * p_width + uint(gl_FragCoord.x)"


def sides(capacity: int) -> tuple[int, int]:
    """The width and height of a buffer's texture: nearly square, and a power of two wide."""
    texels = capacity // TEXEL_BYTES
    width = 1 << ceil_div((texels - 1).bit_length(), 2)
    return width, ceil_div(texels, width)


class Region(NamedTuple):
    """The elements of its targets that a draw has to reach."""

    first: int
    size: int
    per_texel: int = 1
    shift: int = NO_SHIFT  # The record whose run-time value adds to `first`.


class Draw(NamedTuple):
    source: str
    inputs: list[int]  # The slot of each texture.
    targets: list[int]  # Slots of one capacity; none for the canvas.
    region: Region
    # It draws whole rows aside, which replace the target's once the kernel's draws are all done.
    is_staged: bool
    work: Work
    params: list[int]
    # (parameter, the record whose run-time value adds to it, the bits to shift that down by)
    patches: list[tuple[int, int, int]]


class Inputs:
    """The parameters and textures that a shader has asked for."""

    def __init__(self, capacities: Sequence[int]) -> None:
        self.slots: list[int] = []
        self._capacities = capacities
        self._params = {"zero": 0}
        self._patches: list[tuple[int, int, int]] = []

    def param(self, name: str, value: int, record: int = NO_SHIFT, down: int = 0) -> str:
        if name not in self._params:
            if record != NO_SHIFT:
                self._patches.append((len(self._params), record, down))
            self._params[name] = value & 0xFFFFFFFF
        return f"p.{name}"

    def texture(self, slot: int) -> str:
        """The function that fetches a texel of this slot by its number."""
        if slot not in self.slots:
            width, _ = sides(self._capacities[slot])
            self.param(f"mask{len(self.slots)}", width - 1)
            self.param(f"bits{len(self.slots)}", width.bit_length() - 1)
            self.slots.append(slot)
        return f"fetch{self.slots.index(slot)}"

    def draw(
        self, main: str, targets: list[int], region: Region, work: Work, is_staged: bool = False
    ) -> Draw:
        if targets:
            self.param("width", sides(self._capacities[targets[0]])[0])
        params = [*self._params.values(), *[0] * (-len(self._params) % 4)]
        source = _assemble(tuple(self._params), len(self.slots), main)
        return Draw(source, self.slots, targets, region, is_staged, work, params, self._patches)


@lru_cache(maxsize=1024)
def _assemble(names: tuple[str, ...], textures: int, main: str) -> str:
    macros = (f"#define p_{n} params[{at // 4}].{'xyzw'[at % 4]}" for at, n in enumerate(names))
    return fill(
        _SHADER,
        vectors=ceil_div(len(names), 4),
        params="\n".join(macros),
        textures="\n".join(fill(_TEXTURE, n=n) for n in range(textures)),
        main=main,
    )


# The draw that shows a buffer of pixels on the canvas.

_SHOW = """
out vec4 colour;

void main() {
  uint at = (p_height - 1u - uint(gl_FragCoord.y)) * p_pitch + uint(gl_FragCoord.x);
  uint pixel = fetch0(at / 4u)[at % 4u];
  colour = vec4((uvec4(pixel) >> uvec4(0u, 8u, 16u, 24u)) & 255u) / 255.0;
}
"""


def show(capacity: int, height: int, pitch: int) -> Draw:
    """The pixels are in slot 0, in rows of `pitch`."""
    inputs = Inputs([capacity])
    inputs.texture(0)
    inputs.param("height", height)
    inputs.param("pitch", pitch)
    return inputs.draw(_SHOW, [], Region(0, height * pitch), Work(height * pitch * TEXEL_WORK))


# Where elements lie in a texel: expressions that take them out, and put them in.

ALL_BITS = "0xffffffffu"


def elements_per_texel(dtype: DType) -> int:
    return TEXEL_BYTES // dtype.itemsize


def load_element(block: Block, fetch: str, index: str, dtype: DType, lanes: int) -> list[str]:
    """One element, or the four from an index that is a multiple of 4."""
    size = lanes * dtype.itemsize
    part = block.let(f"{fetch}({index} / {elements_per_texel(dtype)}u)")
    if size <= 8:
        upper = f"({index} & {elements_per_texel(dtype) // 2}u) != 0u"
        part = block.let(f"select({part}.xy, {part}.zw, {upper})")
    if size <= 4:
        upper = f"({index} & {elements_per_texel(dtype) // 4}u) != 0u"
        part = block.let(f"select({part}.x, {part}.y, {upper})")
    storage = Storage.of(dtype, has_f16=False)
    if storage.is_packed and lanes > 1:
        return storage.unpack_vector(part)
    if storage.is_packed:
        return [storage.unpack(part, f"({index} % {storage.per_word}u * {storage.bits}u)")]
    words = [f"{part}.{word}" for word in "xyzw"[: size // 4]] if size > 4 else [part]
    return (
        [from_words([word], dtype) for word in words] if lanes > 1 else [from_words(words, dtype)]
    )


def store(block: Block, values: list[str], active: list[str], dtype: DType) -> str:
    """`texel` with the values in place number `step`, but for those that are not `active`."""
    storage = Storage.of(dtype, has_f16=False)
    size = len(values) * dtype.itemsize
    if storage.is_packed:
        masks = [f"select(0u, {storage.mask}, {condition})" for condition in active]
        bits, mask = (_packed(storage, lanes) for lanes in ([*map(storage.field, values)], masks))
    else:
        words = f"vec{dtype.itemsize // 4}u" if dtype.itemsize > 4 else "u32"
        bits = ", ".join(f"bitcast<{words}>({value})" for value in values)
        mask = ", ".join(f"{words}(select(0u, {ALL_BITS}, {condition}))" for condition in active)
    if size == 8:
        bits, mask = f"{bits}, {bits}", f"{mask}, {mask}"
    mask = f"vec4u({mask})"
    if size < TEXEL_BYTES:
        places = ", ".join(f"{4 * word // max(size, 4)}u" for word in range(4))
        mask = f"select(vec4u(), {mask}, vec4u({places}) == vec4u(step / {max(4 // size, 1)}u))"
    return f"texel ^ ((texel ^ {block.let(f'vec4u({bits})')}) & {block.let(mask)})"


def _packed(storage: Storage, fields: list[str]) -> str:
    if len(fields) > 1:
        return storage.pack_vector(fields)
    return f"{fields[0]} << (step % {storage.per_word}u * {storage.bits}u)"


# The draw for a kernel.


_COMPUTE = """
$functions
fn compute(own: u32) -> vec4u {
  var texel = $old;
  $body
  return texel;
}
"""

_MAIN = """
$compute

out uvec4 result;

void main() {
  uint own = $own;
  if (own - p_first / ${per_texel}u > p_last) discard;
  result = compute(own);
}
"""

_FETCHES = [Function(f"fetch{n}", {"at": U32}, Type("u32", 4), ()) for n in range(MAX_TEXTURES)]


class Point(NamedTuple):
    where: dict[int, str]  # Coordinates, by dimension.
    run: int | None = None  # There are four lanes along this dimension, from a multiple of 4.


def stored_dims(kernel: Kernel) -> list[int]:
    """The dimensions that its store moves along, from the longest stride to the shortest."""
    strides = kernel.written[0].strides
    dims = [dim for dim, role in enumerate(kernel.roles) if role != REDUCED]
    return sorted(dims, key=lambda dim: -abs(strides[dim]))


def run_length(kernel: Kernel) -> int:
    """How much of the reduced range each part takes."""
    return round_up(ceil_div(kernel.size(REDUCED), kernel.size(PART)), LANES)


def describe(
    kernel: Kernel,
    capacities: Sequence[int],
    is_fresh: bool,
    is_read: bool,
    values: Mapping[int, int],
) -> Draw:
    """The kernel's store must run forwards.

    Its buffer `is_fresh` if it holds nothing yet, and `is_read` if a draw still needs it as it is.
    """
    [(_, value)], [target] = kernel.stores, kernel.written
    per_texel = elements_per_texel(kernel.code[value].dtype)
    count = target.span(kernel.shape)[1] - target.offset + 1
    fills_texels = (
        count == target.footprint(kernel.shape)
        and not (target.offset % per_texel or count % per_texel)
        and (target.shift == NO_SHIFT or per_texel <= LANES)
    )
    keeps = is_read or not (is_fresh or fills_texels)

    inputs = Inputs(capacities)
    inputs.param("first", target.offset, target.shift)
    # A draw that keeps nothing must leave alone the rest of the rows that it reaches.
    inputs.param("last", count // per_texel - 1 if fills_texels and not keeps else 0xFFFFFFFF)
    old = f"{inputs.texture(target.buffer)}(own)" if keeps else "vec4u()"
    writer = _Writer(kernel, inputs)
    functions = ""
    if calls_functions(kernel.code):
        from pyweb_tensor._src.backends.shader_lib.statements import define_functions

        functions = define_functions(kernel.code)
    compute = fill(_COMPUTE, body=writer.write(), old=old, functions=functions)
    main = _main(compute, per_texel)
    region = Region(target.offset, count, per_texel, target.shift)
    return inputs.draw(main, [target.buffer], region, kernel_work(kernel, values), keeps)


@lru_cache(maxsize=1024)
def _main(compute: str, per_texel: int) -> str:
    glsl = translate(parse_module(compute, _FETCHES))
    return fill(_MAIN, compute=glsl, own=OWN_TEXEL, per_texel=per_texel)


def moves_by_vectors(access: Access, run: int) -> bool:
    others = (access.offset, *access.strides[:run], *access.strides[run + 1 :])
    return access.strides[run] == 1 and not any(number % LANES for number in others)


class _Writer:
    def __init__(self, kernel: Kernel, inputs: Inputs) -> None:
        self._kernel = kernel._replace(code=join_exponentials(kernel.code))
        self._inputs = inputs
        self._dims = stored_dims(kernel)
        self._reduced = [dim for dim, role in enumerate(kernel.roles) if role == REDUCED]
        # Emulation is long, and a user's function may not end on what lies past the last element.
        self._has_lanes = not (kernel.is_wide or kernel.loops)

    def write(self) -> Block:
        kernel = self._kernel
        [(_, value)], dtype = kernel.stores, kernel.code[kernel.stores[0].value].dtype
        run = self._stored_run()
        lanes = 1 if run is None else LANES
        steps = elements_per_texel(dtype) // lanes

        step = Block()
        position = step.let(f"own * {steps * lanes}u + step * {lanes}u - p.first")
        where, inside = self._invert(step, position)
        point, block = Point(where, run), Block(step)
        known = {at: self._reduce(block, point, at) for at in reductions(kernel.code)}
        values = self._evaluate(block, point, [value], known)[value]
        active = self._active(point, self._size(run)) if run is not None else ["true"]
        merged = store(block, values * (lanes // len(values)), active, dtype)
        block.lines.append(f"texel = {merged};")
        step.nest(f"if {inside}", block)

        body = Block()
        if steps == 1:
            body.lines = ["let step = 0u;", *step.lines]
        else:  # A bound that is not constant keeps a driver from unrolling long code.
            body.nest(f"for (var step = 0u; step < {steps}u + p.zero; step++)", step)
        return body

    def _size(self, dim: int) -> str:
        return self._inputs.param(f"n{dim}", self._kernel.shape[dim])

    def _active(self, point: Point, end: str) -> list[str]:
        assert point.run is not None
        return [f"{point.where[point.run]} + {lane}u < {end}" for lane in range(LANES)]

    def _stored_run(self) -> int | None:
        """The dimension along which to compute four results at once."""
        kernel = self._kernel
        if not (self._dims and self._has_lanes):
            return None
        last = self._dims[-1]
        if kernel.roles[last] == PART or not moves_by_vectors(kernel.written[0], last):
            return None
        reduces_vectors = self._reduced and moves_by_vectors(main_load(kernel), self._reduced[-1])
        return None if reduces_vectors else last

    def _invert(self, block: Block, position: str) -> tuple[dict[int, str], str]:
        """The coordinates that store to a position, and whether there are any."""
        where, conditions = {}, []
        for dim in self._dims:
            stride = self._kernel.written[0].strides[dim]
            if stride <= 1:
                where[dim], position = position, "0u"
            else:
                step = self._inputs.param(f"s{dim}", stride)
                where[dim] = block.let(f"{position} / {step}")
                position = block.let(f"{position} - {where[dim]} * {step}")
            conditions.append(f"({where[dim]} < {self._size(dim)})")
        return where, " & ".join([*conditions, f"({position} == 0u)"])

    def _reduce(self, outer: Block, result: Point, at: int) -> list[str]:
        kernel, param = self._kernel, self._inputs.param
        op, dtype, args, _ = kernel.code[at]
        assert isinstance(op, Reduction)
        identity, combine = op.identity[dtype._compute_type], op.combine[dtype._compute_type].format
        fixed = set(needed(kernel.code, args)) - varying(kernel.code, self._moves_in_loop)
        known = self._evaluate(outer, result, list(fixed), {})
        for ref in range(len(kernel.accesses)):
            self._index(outer, ref, result.where)
        first, end = "0u", param("length", kernel.size(REDUCED))
        if PART in kernel.roles:
            first = outer.let(f"{result.where[0]} * {param('run', run_length(kernel))}")
            end = outer.let(f"min({first} + p.run, {end})")

        block = Block(outer)
        where = result.where | block.unravel("k", self._reduced, self._size)
        is_along = result.run is None and self._reduces_in_lanes()
        point = Point(where, self._reduced[-1] if is_along else result.run)
        values = self._evaluate(block, point, args, known)

        states = [f"state{lane}" for lane in range(1 if point.run is None else LANES)]
        for lane, state in enumerate(states):
            outer.lines.append(f"var {state} = {identity};")
            term = op.lift[dtype._compute_type].format(
                *(lane_of(values[arg], lane) for arg in args)
            )
            update = combine(state, block.let(term))
            if is_along and lane:
                update = f"select({state}, {update}, k + {lane}u < {end})"
            block.lines.append(f"{state} = {update};")
        outer.nest(f"for (var k = {first}; k < {end}; k += {LANES if is_along else 1}u)", block)
        while is_along and len(states) > 1:
            states = [*states[2:], outer.let(combine(*states[:2]))]
        return [outer.let(narrowed(op.finish.format(state), dtype)) for state in states]

    def _reduces_in_lanes(self) -> bool:
        dims = self._reduced
        is_whole = len(dims) == 1 or (bool(dims) and self._kernel.shape[dims[-1]] % LANES == 0)
        return self._has_lanes and is_whole

    def _moves_in_loop(self, access: int) -> bool:
        return any(self._kernel.accesses[access].strides[dim] for dim in self._reduced)

    def _evaluate(
        self, block: Block, point: Point, targets: Sequence[int], known: Values
    ) -> Values:
        values = dict(known)
        for at in needed(self._kernel.code, targets, known):
            instr = self._kernel.code[at]
            operands = [values[arg] for arg in instr.args]
            values[at] = list(map(block.let, self._compute(block, point, instr, operands)))
        return values

    def _compute(
        self, block: Block, point: Point, instr: Instr, operands: list[list[str]]
    ) -> list[str]:
        kernel, param = self._kernel, self._inputs.param
        op, dtype, args, ref = instr
        if op is PARAM:
            record = kernel.scalars[ref]
            parts = [param(f"c{ref}_{word}", 0, record, 32 * word) for word in range(words(dtype))]
            return [from_words(parts, dtype)]
        if isinstance(op, Elementwise):
            expression = op.expressions[kernel.code[args[-1]].dtype._compute_type]
            return [narrowed(expression.format(*lane), dtype) for lane in _by_lane(operands)]

        access, indices = kernel.accesses[ref], [self._index(block, ref, point.where)]
        if point.run is not None and access.strides[point.run]:
            if op is LOAD and not args and moves_by_vectors(access, point.run):
                return load_element(block, self._texture(access), indices[0], dtype, LANES)
            stride = self._stride(ref, point.run)
            indices += [block.let(f"{indices[0]} + {lane}u * {stride}") for lane in range(1, LANES)]
        if op is INDEX:
            return [from_words([index], dtype) for index in indices]

        def load(index: str) -> str:
            return load_element(block, self._texture(access), block.let(index), dtype, 1)[0]

        if op is GATHER:
            return [load(f"{indices[0]} + u32({position})") for position in operands[0]]
        if not args:
            return list(map(load, indices))
        return [
            f"select({wgsl_type(dtype)}(), {load(f'select(0u, {index}, {mask})')}, {mask})"
            for index, mask in _by_lane([indices, *operands])
        ]

    def _texture(self, access: Access) -> str:
        return self._inputs.texture(access.buffer)

    def _stride(self, ref: int, dim: int) -> str:
        stride = self._kernel.accesses[ref].strides[dim]
        return "1u" if stride == 1 else self._inputs.param(f"a{ref}_{dim}", stride)

    def _index(self, block: Block, ref: int, where: dict[int, str]) -> str:
        """Summed in the order of `where`, so that a loop reuses the part from outside it."""
        access = self._kernel.accesses[ref]
        index = self._inputs.param(f"a{ref}", access.offset, access.shift)
        for dim, coordinate in where.items():
            if access.strides[dim]:
                index = block.let(f"{index} + {coordinate} * {self._stride(ref, dim)}")
        return index


def _by_lane(operands: list[list[str]]) -> list[list[str]]:
    return [[lane_of(value, lane) for value in operands] for lane in range(max(map(len, operands)))]
