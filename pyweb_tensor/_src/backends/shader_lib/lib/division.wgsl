// Correctly rounded division and square root.
//
// The built-in gives a 24-bit significand that is a few units off. Its residual is then small
// enough for wrapping u32 arithmetic to find exactly, whatever the device does with fma.
// Subnormal arguments and results count as zero.

// The magnitude of a / b when an operand or the quotient is not a normal number.
fn div_special_bits(a: u32, b: u32) -> u32 {
  let larger = max(a, b);
  let invalid = (larger > F32_INF) | (larger < F32_MIN_NORMAL) | (min(a, b) == F32_INF);
  return select(select(0u, F32_INF, a > b), F32_NAN, invalid);
}

fn div_f32(a: f32, b: f32) -> f32 {
  // Bring numerator / divisor into [1, 2). Its bits, less those of 0.5, are its significand.
  let divisor = f32_significand(b);
  let unscaled = f32_significand(a);
  let numerator = select(unscaled, unscaled << 1u, unscaled < divisor);
  let reciprocal = 1.0 / f32(divisor);
  let estimate = bitcast<u32>(f32(numerator) * reciprocal) - F32_HALF;

  // The floor can be off by one only next to an integer, where the last step makes up for it.
  let residual = i32((numerator << 23u) - estimate * divisor);
  let correction = i32(floor(f32(residual) * reciprocal));
  let rest = residual - correction * i32(divisor);
  let significand = estimate + u32(correction) + u32(rest > i32(divisor >> 1u));

  // The subtraction borrows from the exponent exactly when the numerator was doubled.
  let magnitude_a = f32_magnitude(a);
  let magnitude_b = f32_magnitude(b);
  var bits = ((magnitude_a - magnitude_b) & ~F32_FRACTION) + F32_HALF + significand;
  if !(f32_is_normal(magnitude_a) & f32_is_normal(magnitude_b) & f32_is_normal(bits)) {
    bits = div_special_bits(magnitude_a, magnitude_b);
  }
  return from_bits(bits | (f32_sign_bit(a) ^ f32_sign_bit(b)));
}

fn sqrt_f32(x: f32) -> f32 {
  // An even exponent field is an odd power of two: move one factor into the radicand.
  let bits = bitcast<u32>(x);
  let radicand = f32_significand(x) << u32((bits & F32_MIN_NORMAL) == 0u);
  let reduced = f32(radicand) * 0x1p-23;
  let inverse_root = inverseSqrt(reduced);
  let estimate = bitcast<u32>(reduced * inverse_root) - F32_HALF;

  // One Newton step on the exact residual, then round: (n + 1/2)^2 is n^2 + n + 1/4.
  let residual = i32((radicand << 23u) - estimate * estimate);
  let lower = estimate + u32(i32(floor(f32(residual) * inverse_root * 0x1p-24)));
  let significand = lower + u32(i32((radicand << 23u) - lower * lower) > i32(lower));
  let exponent = ((bits + F32_ONE) >> 24u) - 1u;

  let nan_or_inf = select(F32_NAN, F32_INF, bits == F32_INF);
  let special = select(nan_or_inf, f32_sign_bit(x), f32_magnitude(x) < F32_MIN_NORMAL);
  return from_bits(select(special, (exponent << 23u) + significand, f32_is_normal(bits)));
}
