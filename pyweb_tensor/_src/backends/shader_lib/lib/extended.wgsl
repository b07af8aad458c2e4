// The working format of float64 functions and of conversions: 64 significant bits, an exponent that
// cannot overflow, and no special values. Infinity arrives as 2^1024, and callers deal with NaN.

// significand * 2^(exponent - 63). The top bit is set, except in a zero.
struct Extended {
  significand: vec2u,
  exponent: i32,
  negative: bool,
}

const EXTENDED_ZERO_EXPONENT = -100000i;
const EXTENDED_ONE = Extended(vec2u(0u, 0x80000000u), 0, false);

// m * 2^scale.
fn extended_new(m: vec2u, scale: i32, negative: bool) -> Extended {
  let shift = u64_leading_zeros(m);
  let exponent = select(scale + 63 - i32(shift), EXTENDED_ZERO_EXPONENT, u64_is_zero(m));
  return Extended(u64_left(m, shift), exponent, negative);
}

fn extended_from_f64(x: vec2u) -> Extended {
  return extended_new(f64_significand(x), f64_field(x) - 1075, signbit_f64(x));
}

fn extended_from_f32(x: f32) -> Extended {
  let field = max(f32_magnitude(x) >> 23u, 1u);
  let m = f32_magnitude(x) - ((field - 1u) << 23u);
  return extended_new(vec2u(m, 0u), i32(field) - 150, signbit_f32(x));
}

fn extended_from_i64(a: vec2u) -> Extended {
  return extended_new(abs_i64(a), 0, i64_is_negative(a));
}

fn extended_from_i32(a: i32) -> Extended {
  return extended_new(vec2u(u32(abs(a)), 0u), 0, a < 0);
}

fn f64_from_extended(x: Extended) -> vec2u {
  let field = x.exponent + 1023;
  let m = u64_right_sticky(x.significand, u32(max(1 - field, 0)));
  return f64_round(max(field, 1), m) | select(vec2u(), F64_SIGN, x.negative);
}

// The bits of the nearest float32, ties to even; or, with `to_odd`, of the neighbor that is odd.
fn extended_f32_bits(x: Extended, to_odd: bool) -> u32 {
  let field = x.exponent + 127;
  let high = x.significand.y | u32(x.significand.x != 0u);
  let shift = u32(clamp(1 - field, 0, 31));
  let m = (high >> shift) | u32(((high >> shift) << shift) != high);
  let kept = (m >> 8u) + (u32(max(field, 1) - 1) << 23u);
  let nearest = kept + u32((m & 0xffu) + (kept & 1u) > 0x80u);
  let finite = select(nearest, kept | u32((m & 0xffu) != 0u), to_odd);
  return select(finite, F32_INF, field > 254) | select(0u, F32_SIGN, x.negative);
}

// x * 2^n.
fn extended_scaled(x: Extended, n: i32) -> Extended {
  return Extended(x.significand, x.exponent + n, x.negative);
}

fn extended_negated_if(x: Extended, negate: bool) -> Extended {
  return Extended(x.significand, x.exponent, x.negative != negate);
}

// Within a float32 rounding, with the exponent held to [-90, 90].
fn extended_estimate(x: Extended) -> f32 {
  let size = f32(x.significand.y) * bitcast<f32>(u32(clamp(x.exponent, -90, 90) + 96) << 23u);
  return select(size, -size, x.negative);
}

// The first 64 bits of |x| after the binary point.
fn extended_fraction(x: Extended) -> vec2u {
  return u64_scaled(x.significand, x.exponent + 1);
}

// The sum of the top 63 bits of each. An exact zero is positive.
fn extended_add(a: Extended, b: Extended) -> Extended {
  let exponent = max(a.exponent, b.exponent);
  let first = u64_right(a.significand, u32(min(exponent - a.exponent, 62) + 1));
  let second = u64_right(b.significand, u32(min(exponent - b.exponent, 62) + 1));
  let opposite = a.negative != b.negative;
  let flipped = opposite & less_u64(first, second);
  let sum = u64_negated_if(add_u64(first, u64_negated_if(second, opposite)), flipped);
  return extended_new(sum, exponent - 62, (a.negative != flipped) & !u64_is_zero(sum));
}

// The product rounded to odd, so that a later rounding to fewer bits is correct.
fn extended_mul(a: Extended, b: Extended) -> Extended {
  let product = u64_product(a.significand, b.significand);
  let full = product.w >> 31u;
  let m = u64_left(product.zw, 1u - full) | vec2u(u32(!u64_is_zero(product.xy)), 0u);
  return Extended(m, a.exponent + b.exponent + i32(full), a.negative != b.negative);
}

// The quotient of the top 63 bits of each, rounded to odd.
fn extended_div(a: Extended, b: Extended) -> Extended {
  let top = u64_right(a.significand, 1u);
  let bottom = u64_right(b.significand, 1u) | vec2u(0u, 0x40000000u);
  let extra = i32(less_u64(top, bottom));
  var division = WideDivision(vec2u(), select(top, add_u64(top, top), extra != 0));
  division = u64_division_step(u64_division_step(division, bottom, 15u), bottom, 16u);
  division = u64_division_step(u64_division_step(division, bottom, 16u), bottom, 16u);
  division = u64_division_end(division, bottom);
  let m = division.quotient | vec2u(u32(!u64_is_zero(division.rest)), 0u);
  return Extended(m, a.exponent - b.exponent - extra, a.negative != b.negative);
}
