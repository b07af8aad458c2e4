// np.remainder and np.floor_divide. The built-in % is a - b * trunc(a / b) in floats, which loses
// the remainder as the quotient grows. Subnormal arguments and results count as zero.

// (m_a * 2^shift) modulo m_b for the significands of a and b, by long division, 8 bits a step.
fn mod_significands(a: f32, b: f32, shift: i32) -> u32 {
  let divisor = f32_significand(b);
  var rest = f32_significand(a);
  for (var remaining = shift; remaining >= 0; remaining -= 8) {
    rest = (rest << u32(min(remaining, 8))) % divisor;
  }
  return rest;
}

// The result has the sign of b.
fn mod_f32(a: f32, b: f32) -> f32 {
  let magnitude_a = f32_magnitude(a);
  let magnitude_b = f32_magnitude(b);
  let opposite = f32_sign_bit(a) != f32_sign_bit(b);
  var bits = magnitude_a;
  if (magnitude_a >= F32_INF) | (magnitude_b > F32_INF) | (magnitude_b < F32_MIN_NORMAL) {
    bits = F32_NAN;
  } else if magnitude_a >= magnitude_b {
    let exponent_b = i32(magnitude_b >> 23u);
    let rest = mod_significands(a, b, i32(magnitude_a >> 23u) - exponent_b);
    let floored = select(rest, f32_significand(b) - rest, opposite & (rest != 0u));
    bits = f32_scaled_bits(f32(floored), exponent_b - 150);
  } else if magnitude_a < F32_MIN_NORMAL {
    bits = 0u;
  } else if opposite {
    let difference = bitcast<f32>(magnitude_b) - bitcast<f32>(magnitude_a);
    bits = select(f32_magnitude(difference), F32_INF, magnitude_b == F32_INF);
  }
  return from_bits(bits | f32_sign_bit(b));
}

// Rounds as NumPy does: (a - fmod(a, b)) / b, less one if a remainder is left and the signs
// differ, then to the nearest integer with halves going down.
fn floor_divide_f32(a: f32, b: f32) -> f32 {
  let magnitude_a = f32_magnitude(a);
  let magnitude_b = f32_magnitude(b);
  let sign_bit = f32_sign_bit(a) ^ f32_sign_bit(b);
  let opposite = sign_bit != 0u;
  var bits: u32;
  if (magnitude_b > F32_INF) | (magnitude_b < F32_MIN_NORMAL) {
    bits = div_special_bits(magnitude_a, magnitude_b);
  } else if magnitude_a >= F32_INF {
    bits = F32_NAN;
  } else if magnitude_a < magnitude_b {
    bits = select(0u, F32_ONE, opposite & (magnitude_a >= F32_MIN_NORMAL));
  } else {
    // Working on the significands keeps a small remainder from being flushed to zero.
    let shift = i32(magnitude_a >> 23u) - i32(magnitude_b >> 23u);
    let rest = mod_significands(a, b, shift);
    let multiple = f32(f32_significand(a)) - bitcast<f32>(f32_scaled_bits(f32(rest), -shift));
    bits = f32_scaled_bits(div_f32(multiple, f32(f32_significand(b))), shift);
    if bits != F32_INF {
      let size = opaque(bitcast<f32>(bits) + f32(opposite & (rest != 0u)));
      let quotient = select(size, -size, opposite);
      let below = floor(quotient);
      bits = f32_magnitude(below + f32(quotient - below > 0.5));
    }
  }
  return from_bits(bits | sign_bit);
}

// The result has the sign of a.
fn fmod_f32(a: f32, b: f32) -> f32 {
  return copysign_f32(mod_f32(abs_f32(a), abs_f32(b)), a);
}
