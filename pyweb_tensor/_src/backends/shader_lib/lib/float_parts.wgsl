// Taking a float32 apart and putting it together again.
//
// WGSL lets a compiler assume that NaN and infinity never occur, so the math functions classify
// their arguments and choose special results as integers. A "magnitude" is a float's bits without
// the sign. Magnitudes order as the absolute values do, with NaN above infinity.

const F32_SIGN = 0x80000000u;
const F32_INF = 0x7f800000u;
const F32_NAN = 0x7fc00000u;
const F32_ONE = 0x3f800000u;
const F32_HALF = 0x3f000000u;
const F32_FRACTION = 0x007fffffu;
const F32_MIN_NORMAL = 0x00800000u;

fn f32_magnitude(x: f32) -> u32 {
  return bitcast<u32>(x) & ~F32_SIGN;
}

fn f32_sign_bit(x: f32) -> u32 {
  return bitcast<u32>(x) & F32_SIGN;
}

// The 24-bit integer m with |x| = m * 2^(exponent field - 150), for a normal x.
fn f32_significand(x: f32) -> u32 {
  return (bitcast<u32>(x) & F32_FRACTION) | F32_MIN_NORMAL;
}

// Whether these are the bits of a positive normal float.
fn f32_is_normal(bits: u32) -> bool {
  return bits - F32_MIN_NORMAL < F32_INF - F32_MIN_NORMAL;
}

// x cut to 12 significant bits. The product of two such values is exact without an fma.
fn f32_high_half(x: f32) -> f32 {
  return bitcast<f32>(bitcast<u32>(x) & 0xfffff000u);
}

// The bits of x * 2^n for x >= 0: infinity on overflow, zero on underflow.
fn f32_scaled_bits(x: f32, n: i32) -> u32 {
  let bits = f32_magnitude(x);
  let exponent = i32(bits >> 23u) + n;
  let scaled = select(bits + (u32(n) << 23u), F32_INF, exponent >= 255);
  return select(scaled, 0u, (exponent <= 0) | (bits == 0u));
}
