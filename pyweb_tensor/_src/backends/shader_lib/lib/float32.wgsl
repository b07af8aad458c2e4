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
