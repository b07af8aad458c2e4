"""The draw that shows a buffer of pixels on the canvas."""

from pyweb_tensor.codegen.glsl.draws import TEXEL_WORK, Draw, Inputs, Region
from pyweb_tensor.compiler.work import Work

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
