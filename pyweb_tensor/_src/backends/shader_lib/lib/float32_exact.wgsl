// float32 functions that work on the representation: signs, whole numbers and scaling.

fn signbit_f32(x: f32) -> bool {
  return f32_sign_bit(x) != 0u;
}

fn copysign_f32(a: f32, b: f32) -> f32 {
  return from_bits(f32_magnitude(a) | f32_sign_bit(b));
}

// `whole` is what a built-in made of x. It may have lost the sign of a zero, or a NaN.
fn f32_whole(x: f32, whole: f32) -> f32 {
  let bits = bitcast<u32>(whole) | f32_sign_bit(x);
  return from_bits(select(bitcast<u32>(x), bits, f32_magnitude(x) < F32_INF));
}

fn trunc_f32(x: f32) -> f32 {
  return f32_whole(x, trunc(x));
}

// A built-in may take a subnormal for zero, so floor and ceil tell those by their bits.
fn floor_f32(x: f32) -> f32 {
  return f32_whole(x, select(floor(x), -1.0, bitcast<u32>(x) - (F32_SIGN + 1u) < F32_ONE));
}

fn ceil_f32(x: f32) -> f32 {
  return f32_whole(x, select(ceil(x), 1.0, bitcast<u32>(x) - 1u < F32_ONE));
}

fn rint_f32(x: f32) -> f32 {
  return f32_whole(x, round(x));
}

fn ldexp_f32(x: f32, n: f32) -> f32 {
  var parts = extended_from_f32(x);
  parts.exponent += clamp(to_i32(n), -512, 512);
  let finite = f32_magnitude(x) < F32_INF;
  return from_bits(select(bitcast<u32>(x), extended_f32_bits(parts, false), finite));
}

fn exponent_f32(x: f32) -> i32 {
  return select(0, extended_from_f32(x).exponent + 1, f32_magnitude(x) - 1u < F32_INF - 1u);
}
