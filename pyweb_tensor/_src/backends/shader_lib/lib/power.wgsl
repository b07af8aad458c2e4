// a^b, with the special cases of C99's pow.

// 2 / ln 2 in two parts, the first of 12 bits.
const POW_SCALE_HIGH = 0x1.716p+1;
const POW_SCALE_LOW = -0x1.7135a8p-12;

// 2^40. Larger exponents, infinity included, give the same results as this one: they are even
// integers that take every base but 1 and -1 out of range.
const POW_EXPONENT_LIMIT_BITS = 0x53800000u;

// log2(m * 2^k) as (a head of 12 bits, a tail), together good to 3e-8 relative.
fn pow_log2(m: f32, k: f32) -> vec2f {
  // log(m) = 2 atanh(s), with s = f / (2 + f) carried in two parts.
  let f = opaque(m - 1.0);
  let reciprocal = 1.0 / (m + 1.0);
  let s_high = f32_high_half(f * reciprocal);
  let s_low = opaque(opaque(f - 2.0 * s_high) - s_high * f) * reciprocal;

  // atanh(s) - s on [-0.1716, 0.1716]: minimax, error 8.1e-10 relative to atanh(s).
  let s = s_high + s_low;
  let z = s * s;
  let rest = opaque(s_low + s * z * (0.33333388 + z * (0.19988792 + z * 0.14935414)));

  let exact = opaque(POW_SCALE_HIGH * s_high);
  let small = opaque(POW_SCALE_LOW * s_high + (POW_SCALE_HIGH + POW_SCALE_LOW) * rest);
  let head = f32_high_half(k + exact + small);
  return vec2(head, opaque(opaque(opaque(k - head) + exact) + small));
}

// The bits of (m * 2^k)^b, as 2^(b log2(a)). That product reaches 128, where one float32 rounding
// would already cost half of the error allowed, so it is kept in two parts.
fn pow_general_bits(m: f32, k: f32, b: f32) -> u32 {
  let logarithm = pow_log2(m, k);
  let b_high = f32_high_half(b);
  let exact = opaque(b_high * logarithm.x);
  let small = opaque(opaque(b - b_high) * logarithm.x + b * logarithm.y);

  // The clamps act only on results that are far out of range.
  let n = round(clamp(exact + small, -200.0, 200.0));
  let r = clamp(opaque(exact - n) + small, -1.0, 1.0);
  return f32_scaled_bits(exp_reduced(r * LOG_LN2), i32(n));
}

// The bits of (m * 2^k)^n for n < 16, by squaring, so exact whenever the result is representable.
// From 3^16 on, only powers of two are, and the general method gets those exactly.
fn pow_integer_bits(m: f32, k: f32, n: u32) -> u32 {
  let m2 = m * m;
  let m4 = m2 * m2;
  let used = (vec4(n) & vec4(1u, 2u, 4u, 8u)) != vec4(0u);
  let factors = select(vec4(1.0), vec4(m, m2, m4, m4 * m4), used);
  return f32_scaled_bits(factors.x * factors.y * factors.z * factors.w, i32(k) * i32(n));
}

fn pow_f32(a: f32, b: f32) -> f32 {
  let magnitude_a = f32_magnitude(a);
  let magnitude_b = min(f32_magnitude(b), POW_EXPONENT_LIMIT_BITS);
  let size = bitcast<f32>(magnitude_b);
  let negative_b = f32_sign_bit(b) != 0u;
  let whole = bitcast<u32>(floor(size)) == magnitude_b;
  let odd = whole & (floor(size * 0.5) != size * 0.5);

  let parts = log_split(a);
  var bits: u32;
  if (magnitude_a == 0u) | (magnitude_a == F32_INF) {
    bits = select(0u, F32_INF, (magnitude_a == 0u) == negative_b);
  } else if whole & !negative_b & (size < 16.0) {
    bits = pow_integer_bits(parts.x, parts.y, u32(size));
  } else if (bitcast<u32>(b) == F32_HALF) & (magnitude_a >= F32_MIN_NORMAL) {
    bits = bitcast<u32>(sqrt_f32(a));
  } else {
    bits = pow_general_bits(parts.x, parts.y, select(size, -size, negative_b));
  }
  bits |= select(0u, f32_sign_bit(a), odd);

  let finite_negative_a = (bitcast<u32>(a) > F32_SIGN) & (magnitude_a < F32_INF);
  bits = select(bits, F32_NAN, is_nan(a) | is_nan(b) | (finite_negative_a & !whole));
  return from_bits(select(bits, F32_ONE, (bitcast<u32>(a) == F32_ONE) | (magnitude_b == 0u)));
}
