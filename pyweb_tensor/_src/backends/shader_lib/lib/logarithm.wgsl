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
