// sin, cos and atan2 of float64, worked in the extended format and rounded once.

const EXTENDED_HALF_PI = Extended(vec2u(0x2168c235u, 0xc90fdaa2u), 0, false);

// The bits of 2/pi, after 64 leading zeros.
const TRIG64_TWO_OVER_PI = array(
  0x00000000u, 0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u,
  0x3c439041u, 0xfe5163abu, 0xdebbc561u, 0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu,
  0xfe1deb1cu, 0xb129a73eu, 0xe88235f5u, 0x2ebb4484u, 0xe99c7026u, 0xb45f7e41u, 0x3991d639u,
  0x835339f4u, 0x9c845f8bu, 0xbdf9283bu, 0x1ff897ffu, 0xde05980fu, 0xef2f118bu, 0x5a0a6d1fu,
  0x6d367ecfu, 0x27cb09b7u, 0x4f463f66u, 0x9e5fea2du, 0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u,
  0x8a5292eau, 0x6bfb5fb1u, 0x1f8d5d08u, 0x56033046u,
);

// |x| = quadrant * pi/2 + r, modulo 2 pi, with |r| <= pi/4.
struct Angle {
  r: Extended,
  quadrant: u32,
}

// Payne-Hanek reduction, for |x| >= 1/2: x * 2/pi modulo 4, with 126 fraction bits. No float64 is
// within 2^-62 quarter turns of a multiple of pi/2, so 64 of them are significant.
fn trig64_reduce(x: vec2u) -> Angle {
  let m = f64_significand(x);
  let start = u32(f64_field(x) - 1013);
  var turns = vec4u();
  var carry = vec2u();
  for (var word = 5; word >= 0; word--) {
    let at = i32(start >> 5u) + word;
    let pair = vec2u(TRIG64_TWO_OVER_PI[at + 1], TRIG64_TWO_OVER_PI[at]);
    let digits = u64_left(pair, start & 31u).y;
    let low = add_u64(u32_product(m.x, digits), vec2u(carry.x, 0u));
    carry = add_u64(add_u64(u32_product(m.y, digits), vec2u(low.y, 0u)), vec2u(carry.y, 0u));
    turns = vec4u(turns.yzw, low.x);
  }

  let negative = (turns.w & 0x20000000u) != 0u;
  let size = select(turns, ~turns, negative);
  let high = vec2u(size.z, size.w & 0x1fffffffu);
  let shift = i32(u64_leading_zeros(high));
  let significand = u64_left(high, u32(shift)) | u64_scaled(size.xy, shift - 64);
  let r = extended_mul(Extended(significand, 1 - shift, negative), EXTENDED_HALF_PI);
  return Angle(r, (turns.w >> 30u) + u32(negative));
}

// sin(|x| + quarter_turns * pi/2).
fn trig64_sine(x: vec2u, quarter_turns: u32) -> vec2u {
  var angle = Angle(extended_from_f64(abs_f64(x)), 0u);
  if angle.r.exponent >= -1 {
    angle = trig64_reduce(x);
  }
  let quadrant = angle.quadrant + quarter_turns;
  let is_sine = (quadrant & 1u) == 0u;
  var value = series_factorial(fraction_square(angle.r), true, i32(is_sine), 2, 10);
  if is_sine {
    value = extended_mul(value, angle.r);
  }
  let finite = f64_from_extended(extended_negated_if(value, (quadrant & 2u) != 0u));
  return select(F64_NAN, finite, f64_is_finite(x));
}

fn sin_f64(x: vec2u) -> vec2u {
  return trig64_sine(x, 0u) ^ (x & F64_SIGN);
}

fn cos_f64(x: vec2u) -> vec2u {
  return trig64_sine(x, 1u);
}

// |x|, with infinity far above every finite value.
fn atan64_side(x: vec2u) -> Extended {
  return extended_scaled(extended_from_f64(abs_f64(x)), select(0, 4096, is_inf_f64(x)));
}

// A multiple of pi/4, plus or minus the arctangent of a ratio of at most tan(pi/8).
fn atan2_f64(y: vec2u, x: vec2u) -> vec2u {
  let steep = less_u64(abs_f64(x), abs_f64(y));
  var top = atan64_side(select(y, x, steep));
  var bottom = atan64_side(select(select(x, y, steep), F64_ONE, f64_is_zero(x | y)));
  let rise = extended_estimate(extended_scaled(top, -bottom.exponent));
  let diagonal = rise > f32(bottom.significand.y) * (0.41421356 * 0x1p-31);
  if diagonal {
    let difference = extended_add(top, extended_negated_if(bottom, true));
    bottom = extended_add(top, bottom);
    top = difference;
  }
  let rest = series_inverse_tangent(extended_div(top, bottom), true, 22);

  let right = select(i32(diagonal), 2 - i32(diagonal), steep);
  let eighths = extended_from_i32(select(right, 4 - right, signbit_f64(x)));
  let base = extended_mul(eighths, extended_scaled(EXTENDED_HALF_PI, -1));
  let angle = extended_add(base, extended_negated_if(rest, steep != signbit_f64(x)));
  return select(copysign_f64(f64_from_extended(angle), y), F64_NAN, f64_unordered(x, y));
}
