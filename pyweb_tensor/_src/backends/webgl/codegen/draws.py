"""What a back end needs for one draw: a fragment shader, its textures and its parameters.

A buffer is a texture of four `u32` a texel, filled row by row, so its bits are always exact.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.text import fill
from pyweb_tensor._src.compiler.ir import NO_SHIFT
from pyweb_tensor._src.compiler.work import BYTE, Work
from pyweb_tensor._src.graph.sizes import ceil_div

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

_MAIN = """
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
    return inputs.draw(_MAIN, [], Region(0, height * pitch), Work(height * pitch * TEXEL_WORK))
