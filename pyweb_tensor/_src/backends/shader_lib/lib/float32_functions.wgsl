// exp, and the activations built on it.

const EXP_LOG2_E = 1.442695041;

// ln 2 in two parts. The first has 16 bits, so its product with any exponent is exact.
const EXP_LN2_HIGH = 0x1.62e4p-1;
const EXP_LN2_LOW = 0x1.7f7d1cp-20;

// 88.72283 and -87.33654: the last arguments whose exponential is a normal float.
const EXP_HIGHEST_BITS = 0x42b17217;
const EXP_LOWEST_BITS = 0xc2aeac4fu;

// e^r on [-0.347, 0.347]: minimax, relative error 1.1e-7, and exactly 1 at 0.
fn exp_reduced(r: f32) -> f32 {
  let tail = 0.49999228 + r * (0.16667117 + r * (0.041890655 + r * 0.008312419));
  return 1.0 + r * (1.0 + r * tail);
}

// e^x = 2^k * e^r with r = x - k ln 2. The built-in may be 180 ULP off at the ends of the range.
fn exp_normal_bits(x: f32) -> u32 {
  // The barrier keeps the exact subtraction apart from the low part.
  let k = round(x * EXP_LOG2_E);
  let r = opaque(x - k * EXP_LN2_HIGH) - k * EXP_LN2_LOW;

  // Adding 1.5 * 2^23 leaves k in the low bits, and is quicker than a conversion.
  return bitcast<u32>(exp_reduced(r)) + (bitcast<u32>(k + 0x1.8p23) << 23u);
}

// The bits of e^x, whether or not it is normal. `scaled` is x with `shift` taken from its bits.
fn exp_bits(x: f32, scaled: f32, shift: u32) -> u32 {
  let is_high = bitcast<i32>(scaled) > EXP_HIGHEST_BITS - i32(shift);
  let is_low = bitcast<u32>(scaled) > EXP_LOWEST_BITS - shift;
  let bits = select(select(exp_normal_bits(x), F32_INF, is_high), 0u, is_low);
  return select(bits, F32_NAN, is_nan(scaled));
}

fn exp_f32(x: f32) -> f32 {
  let argument = opaque(x); // Apart from the caller's terms.
  return from_bits(exp_bits(argument, argument, 0u));
}

// e^(a - b), as in a softmax. The result depends on no arithmetic with an infinity, although the
// difference may overflow, and `a` may be the -inf of a mask.
fn exp_difference_f32(a: f32, b: f32) -> f32 {
  let half = opaque(0.5 * a - opaque(0.5 * b));
  let is_masked = (bitcast<u32>(a) == (F32_SIGN | F32_INF)) & (f32_magnitude(b) < F32_INF);
  return from_bits(select(exp_bits(half + half, half, F32_MIN_NORMAL), 0u, is_masked));
}

// 2^-25. Below it, expm1(x) and log1p(x) round to x.
const EXP_LINEAR_BITS = 0x33000000u;

fn expm1_f32(x: f32) -> f32 {
  // On [-0.5, 0.5]: Taylor's series, relative error 1.4e-8.
  let high = 1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x * (1.0 / 40320.0)));
  let near_zero = x + x * x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * high)));

  let e = exp_f32(x);
  var bits = select(bitcast<u32>(e), bitcast<u32>(e - 1.0), f32_magnitude(e) < F32_INF);
  bits = select(bits, bitcast<u32>(near_zero), f32_magnitude(x) < F32_HALF);
  return from_bits(select(bits, bitcast<u32>(x), f32_magnitude(x) < EXP_LINEAR_BITS));
}

// 10.0, past which tanh rounds to 1.
const TANH_SATURATION_BITS = 0x41200000u;

fn tanh_f32(x: f32) -> f32 {
  let t = bitcast<f32>(min(f32_magnitude(x), TANH_SATURATION_BITS));

  // On [0, 0.625]: minimax, relative error 1.2e-7.
  let s = t * t;
  let tail = -0.33332342 + s * (0.13308184 + s * (-0.051948253 + s * 0.015195804));
  let near_zero = t + t * s * tail;

  // The quotient shrinks faster than the error of exp2 grows, so the built-ins are enough:
  // at WGSL's bounds for them the relative error is about 1e-6.
  let near_one = 1.0 - 2.0 / (exp2(t * (2.0 * EXP_LOG2_E)) + 1.0);

  let bits = bitcast<u32>(select(near_one, near_zero, t < 0.625)) | f32_sign_bit(x);
  return from_bits(select(bits, F32_NAN, is_nan(x)));
}

// Evaluates sigmoid(-|x|), which neither overflows nor cancels, and reflects it for x > 0.
fn sigmoid_f32(x: f32) -> f32 {
  let e = exp_f32(bitcast<f32>(bitcast<u32>(x) | F32_SIGN));
  let lower = e / (1.0 + e);
  let bits = bitcast<u32>(select(1.0 - lower, lower, f32_sign_bit(x) != 0u));
  return from_bits(select(bits, F32_NAN, is_nan(x)));
}

// The natural logarithm. The built-in has only an absolute error bound near 1.

const LOG_LN2 = 0.6931471806;
const LOG_SQRT_HALF_BITS = 0x3f3504f3u;

// (m, k) with |x| = m * 2^k and m in [sqrt(1/2), sqrt(2)), for a finite x other than zero.
fn log_split(x: f32) -> vec2f {
  // A subnormal is its bits, read as an integer, times 2^-149.
  let magnitude = f32_magnitude(x);
  let subnormal = magnitude < F32_MIN_NORMAL;
  let offset = select(magnitude, bitcast<u32>(f32(magnitude)), subnormal) - LOG_SQRT_HALF_BITS;
  let k = (i32(offset) >> 23u) - select(0, 149, subnormal);
  return vec2(bitcast<f32>((offset & F32_FRACTION) + LOG_SQRT_HALF_BITS), f32(k));
}

// log(1 + f) on [-0.293, 0.4143]: minimax, relative error 3e-8.
fn log_reduced(f: f32) -> f32 {
  let high = -0.16570064 + f * (0.14917174 + f * (-0.14310066 + f * 0.08739612));
  let tail = -0.4999999 + f * (0.33333948 + f * (-0.25001782 + f * (0.19962133 + f * high)));
  return f + f * f * tail;
}

fn log_f32(x: f32) -> f32 {
  let parts = log_split(x);
  var bits = bitcast<u32>(parts.y * LOG_LN2 + log_reduced(opaque(parts.x - 1.0)));
  bits = select(bits, F32_INF, bitcast<u32>(x) == F32_INF);
  // As unsigned integers, NaN and the negative numbers all lie above infinity.
  bits = select(bits, F32_NAN, bitcast<u32>(x) > F32_INF);
  return from_bits(select(bits, F32_SIGN | F32_INF, f32_magnitude(x) == 0u));
}

fn log1p_f32(x: f32) -> f32 {
  // Where 1 + x needs no scaling, x itself is the reduced argument, with all its bits.
  let parts = log_split(opaque(1.0 + x));
  let f = select(opaque(parts.x - 1.0), x, parts.y == 0.0);
  var bits = bitcast<u32>(parts.y * LOG_LN2 + log_reduced(f));

  let own = bitcast<u32>(x);
  bits = select(bits, own, (f32_magnitude(x) < EXP_LINEAR_BITS) | (f32_magnitude(x) >= F32_INF));
  bits = select(bits, F32_NAN, own > (F32_SIGN | F32_ONE));
  return from_bits(select(bits, F32_SIGN | F32_INF, own == (F32_SIGN | F32_ONE)));
}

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

// sin and cos. The built-ins promise only 2^-11 absolute, and only on [-pi, pi].
//
// A reduction writes x >= 0 as q * pi/2 + r with |r| <= pi/4, and returns (r, q). It keeps r to
// full relative precision however close x is to a multiple of pi/2. Only q modulo 4 matters.

// 6400.0, below which q has at most 12 bits.
const TRIG_SMALL_LIMIT_BITS = 0x45c80000u;

// Cody-Waite reduction. pi/2 is split into three parts of 12 bits, whose products with q are
// exact, and one of 24.
fn trig_reduce_small(x: f32) -> vec2f {
  let q = round(x * 0.6366197724);
  var r = opaque(x - q * 0x1.922p+0);
  r = opaque(r + q * 0x1.2aep-18);
  r = opaque(r + q * 0x1.deap-31);
  return vec2(r - q * 0x1.184698p-44, q);
}

// 96 bits of 2/pi, after 16 leading zeros, from bit `start` < 128 on. It selects between vectors
// because an array with a run-time index can cost every thread a copy in slow memory.
fn trig_two_over_pi(start: u32) -> vec3u {
  let first = vec4(0x0000a2f9u, 0x836e4e44u, 0x1529fc27u, 0x57d1f534u);
  let last = vec3(0xddc0db62u, 0x95993c43u, 0x9041fe51u);
  let far = (start & 64u) != 0u;
  let even = select(first, vec4(first.zw, last.xy), far);
  let words = select(even, vec4(even.yzw, select(last.x, last.z, far)), (start & 32u) != 0u);
  let shift = vec3(start & 31u);
  return (words.xyz << shift) | ((words.yzw >> vec3(1u)) >> (31u - shift));
}

// Payne-Hanek reduction, for x >= 512: x * 2/pi modulo 4, in fixed point with 62 fraction bits.
// The bits of 2/pi before these digits would add only multiples of 4.
fn trig_reduce_large(x: f32) -> vec2f {
  let m = f32_significand(x);
  let digits = trig_two_over_pi((bitcast<u32>(x) >> 23u) - 136u);
  let addend = u32_product_high(m, digits.z);
  let low = m * digits.y + addend;
  let carry = u32(low < addend);

  // The fraction's two words are read as signed, so that a small negative one does not cancel.
  let high = m * digits.x + u32_product_high(m, digits.y) + carry + (low >> 31u);
  let q = (high + 0x20000000u) >> 30u;
  let fraction = f32(i32(high - (q << 30u))) + f32(i32(low)) * 0x1p-32;
  return vec2(fraction * (1.570796327 * 0x1p-30), f32(q));
}

// sin(|x| + quarter_turns * pi/2), with `sign_bit` applied to the result.
fn trig_sine(x: f32, quarter_turns: u32, sign_bit: u32) -> f32 {
  let magnitude = f32_magnitude(x);
  var reduced = trig_reduce_small(bitcast<f32>(magnitude));
  if magnitude >= TRIG_SMALL_LIMIT_BITS {
    reduced = trig_reduce_large(bitcast<f32>(magnitude));
  }

  // On [-0.787, 0.787]: minimax, relative errors 4.2e-9 and 3.9e-8.
  let r = reduced.x;
  let s = r * r;
  let sine = r + r * s * (-0.16666654 + s * (0.008332106 + s * -0.00019507883));
  let cosine = 1.0 + s * (-0.49999884 + s * (0.041655708 + s * -0.0013590859));

  let quadrant = u32(reduced.y) + quarter_turns;
  let value = select(sine, cosine, (quadrant & 1u) != 0u);
  let bits = bitcast<u32>(value) ^ ((quadrant & 2u) << 30u) ^ sign_bit;
  return from_bits(select(bits, F32_NAN, magnitude >= F32_INF));
}

fn sin_f32(x: f32) -> f32 {
  return trig_sine(x, 0u, f32_sign_bit(x));
}

fn cos_f32(x: f32) -> f32 {
  return trig_sine(x, 1u, 0u);
}

// The built-in may be 4096 ULP off, and leaves zeros and infinities open.
fn atan2_f32(y: f32, x: f32) -> f32 {
  // The ratio of the smaller side to the larger, with the exponents kept out of the division.
  let small = min(f32_magnitude(x), f32_magnitude(y));
  let large = max(f32_magnitude(x), f32_magnitude(y));
  let top = log_split(bitcast<f32>(small));
  let bottom = log_split(bitcast<f32>(large));
  let vanishes = (small == 0u) | ((large == F32_INF) & (small != F32_INF));
  let ratio = f32_scaled_bits(top.x / bottom.x, i32(top.y - bottom.y));
  let t = from_bits(select(ratio, 0u, vanishes));

  // On [0, 1]: minimax, relative error 1.7e-8.
  let s = t * t;
  let high = -0.07552212 + s * (0.043211825 + s * (-0.016367905 + s * 0.002920686));
  let tail = -0.33333153 + s * (0.19993773 + s * (-0.14211056 + s * (0.10666004 + s * high)));
  let shallow = opaque(t + t * s * tail);

  let right = opaque(select(shallow, 1.570796327 - shallow, f32_magnitude(y) > f32_magnitude(x)));
  let angle = select(right, 3.141592654 - right, signbit_f32(x));
  return from_bits(select(f32_magnitude(angle) | f32_sign_bit(y), F32_NAN, large > F32_INF));
}
