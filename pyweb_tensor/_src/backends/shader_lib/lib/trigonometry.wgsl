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
