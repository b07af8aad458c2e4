// Casts to and from the 64-bit types. Floats are correctly rounded, subnormals included. Integers
// are truncated and clamped, and NaN gives zero.

fn f64_from_f32(x: f32) -> vec2u {
  let finite = f64_from_extended(extended_from_f32(x));
  let special = select(F64_INF, F64_NAN, is_nan(x)) | vec2u(0u, f32_sign_bit(x));
  return select(special, finite, f32_magnitude(x) < F32_INF);
}

fn f64_from_i32(a: i32) -> vec2u {
  return f64_from_extended(extended_from_i32(a));
}

fn f64_from_u32(a: u32) -> vec2u {
  return f64_from_u64(vec2u(a, 0u));
}

fn f64_from_i64(a: vec2u) -> vec2u {
  return f64_from_extended(extended_from_i64(a));
}

fn f64_from_u64(a: vec2u) -> vec2u {
  return f64_from_extended(extended_new(a, 0, false));
}

fn f64_narrowed(x: vec2u, to_odd: bool) -> f32 {
  // A subnormal needs no normalizing, as it is far below every float32.
  let parts = Extended(u64_left(f64_significand(x), 11u), f64_field(x) - 1023, signbit_f64(x));
  return from_bits(extended_f32_bits(parts, to_odd) | select(0u, F32_NAN, is_nan_f64(x)));
}

fn f32_from_f64(x: vec2u) -> f32 {
  return f64_narrowed(x, false);
}

// Rounding this to a half type gives what rounding x itself would.
fn f32_odd_from_f64(x: vec2u) -> f32 {
  return f64_narrowed(x, true);
}

fn f32_from_i64(a: vec2u) -> f32 {
  return from_bits(extended_f32_bits(extended_from_i64(a), false));
}

// Some drivers round twice from 2^31 up. Here both halves are exact, so only the sum rounds.
fn f32_from_u32(a: u32) -> f32 {
  return f32(a >> 16u) * 65536.0 + f32(a & 0xffffu);
}

fn f32_from_u64(a: vec2u) -> f32 {
  return from_bits(extended_f32_bits(extended_new(a, 0, false), false));
}

// x as an integer between -lowest and highest.
fn extended_clamped(x: Extended, nan: bool, lowest: vec2u, highest: vec2u) -> vec2u {
  let limit = select(highest, lowest, x.negative);
  let whole = select(u64_right(x.significand, u32(63 - x.exponent)), limit, x.exponent > 63);
  let size = select(min_u64(whole, limit), vec2u(), nan | (x.exponent < 0));
  return u64_negated_if(size, x.negative);
}

const I64_LOWEST = vec2u(0u, 0x80000000u);
const U64_HIGHEST = vec2u(0xffffffffu);

fn i32_from_f64(x: vec2u) -> i32 {
  let lowest = vec2u(0x80000000u, 0u);
  let highest = vec2u(0x7fffffffu, 0u);
  return i32(extended_clamped(extended_from_f64(x), is_nan_f64(x), lowest, highest).x);
}

fn u32_from_f64(x: vec2u) -> u32 {
  return extended_clamped(extended_from_f64(x), is_nan_f64(x), vec2u(), vec2u(0xffffffffu, 0u)).x;
}

fn i64_from_f64(x: vec2u) -> vec2u {
  return extended_clamped(extended_from_f64(x), is_nan_f64(x), I64_LOWEST, ~I64_LOWEST);
}

fn u64_from_f64(x: vec2u) -> vec2u {
  return extended_clamped(extended_from_f64(x), is_nan_f64(x), vec2u(), U64_HIGHEST);
}

fn i64_from_f32(x: f32) -> vec2u {
  return extended_clamped(extended_from_f32(x), is_nan(x), I64_LOWEST, ~I64_LOWEST);
}

fn u64_from_f32(x: f32) -> vec2u {
  return extended_clamped(extended_from_f32(x), is_nan(x), vec2u(), U64_HIGHEST);
}
