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
