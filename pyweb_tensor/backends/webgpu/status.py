"""The stamp that each submit leaves, by which a read tells results from stale data.

Word 0 of the status buffer is the number of the last submit in an unbroken run: it stops at the
first one that fails. Word 1 says whether this device's arithmetic keeps NaN and infinity.
"""

from array import array

from pyweb_tensor.backends.webgpu.driver import DISPATCH, SLOTS

HANDLE = 0  # Of the status buffer.
STATUS_BYTES = 16
KEEPS_SPECIALS = 1

STAMP_SHADER = """
struct Params {
  zero: f32, one: f32, huge: f32, infinity: f32, also_infinity: f32, nan: f32,
  merged: u32, // Earlier submits that were sent along with this one.
  number: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read_write> status: array<u32>;

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
fn is_infinity(x: f32) -> bool { return bitcast<u32>(x) == 0x7f800000u; }

@compute @workgroup_size(1)
fn main() {
  if (status[0] + p.merged + 1u == p.number) { status[0] = p.number; }
  let nans = is_nan(p.nan + p.one) && is_nan(p.nan * p.zero) && is_nan(p.infinity * p.zero)
    && is_nan(p.infinity - p.also_infinity) && is_nan(fma(p.zero, p.infinity, p.one));
  let infinities = is_infinity(p.infinity + p.one) && is_infinity(p.huge * p.huge);
  status[1] = select(2u, 1u, nans && infinities);
}
"""

# As bits. `merged` and `number` are filled in, and are the last words of a command list.
STAMP_PARAMS = (0, 0x3F800000, 0x7F000000, 0x7F800000, 0x7F800000, 0x7FC00000, 0, 0)
MERGED_WORD, NUMBER_WORD = -2, -1


def stamp_commands(pipeline: int) -> "array[int]":
    dispatch = [DISPATCH, pipeline, 1, 1, 1, 1, 0, 0, STATUS_BYTES, len(STAMP_PARAMS)]
    return array("I", [SLOTS, 1, HANDLE, *dispatch, *STAMP_PARAMS])


def stamped(words: "array[int]", stamp: "array[int]", number: int, merged: int = 0) -> "array[int]":
    """End a command list with the stamp of this submit."""
    words += stamp
    words[MERGED_WORD], words[NUMBER_WORD] = merged, number
    return words
