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

// The Taylor series behind the float64 functions, summed in fixed point. The variable is a fraction
// of 2^64 with its sign apart, and coefficients and sums are multiples of 2^-63.

// 1 / n!
const SERIES_FACTORIALS = array(
  vec2u(0x00000000u, 0x80000000u), vec2u(0x00000000u, 0x80000000u),
  vec2u(0x00000000u, 0x40000000u), vec2u(0x55555555u, 0x15555555u),
  vec2u(0x55555555u, 0x05555555u), vec2u(0x11111111u, 0x01111111u),
  vec2u(0x2d82d82eu, 0x002d82d8u), vec2u(0x06806807u, 0x00068068u),
  vec2u(0x00d00d01u, 0x0000d00du), vec2u(0xe3a556c7u, 0x0000171du),
  vec2u(0xc9f6ef14u, 0x0000024fu), vec2u(0xcc8acfebu, 0x00000035u),
  vec2u(0x7bb63bfeu, 0x00000004u), vec2u(0x5849184fu, 0x00000000u),
  vec2u(0x064e5d2au, 0x00000000u), vec2u(0x006b9fd0u, 0x00000000u),
  vec2u(0x0006b9fdu, 0x00000000u), vec2u(0x0000654bu, 0x00000000u),
  vec2u(0x000005a1u, 0x00000000u), vec2u(0x0000004cu, 0x00000000u),
);

// 1 / (2 n + 1)
const SERIES_ODD = array(
  vec2u(0x00000000u, 0x80000000u), vec2u(0xaaaaaaabu, 0x2aaaaaaau),
  vec2u(0x9999999au, 0x19999999u), vec2u(0x49249249u, 0x12492492u),
  vec2u(0x38e38e39u, 0x0e38e38eu), vec2u(0x2e8ba2e9u, 0x0ba2e8bau),
  vec2u(0xd89d89d9u, 0x09d89d89u), vec2u(0x88888889u, 0x08888888u),
  vec2u(0x87878788u, 0x07878787u), vec2u(0x286bca1bu, 0x06bca1afu),
  vec2u(0x18618618u, 0x06186186u), vec2u(0x42c8590bu, 0x0590b216u),
  vec2u(0xeb851eb8u, 0x051eb851u), vec2u(0x684bda13u, 0x04bda12fu),
  vec2u(0x469ee584u, 0x0469ee58u), vec2u(0x10842108u, 0x04210842u),
  vec2u(0x0f83e0f8u, 0x03e0f83eu), vec2u(0xa83a83a8u, 0x03a83a83u),
  vec2u(0x983759f2u, 0x03759f22u), vec2u(0x48348348u, 0x03483483u),
  vec2u(0xf3831f38u, 0x031f3831u), vec2u(0x2fa0be83u, 0x02fa0be8u),
);

fn fraction_mul(a: vec2u, b: vec2u) -> vec2u {
  return u64_product(a, b).zw;
}

fn fraction_square(x: Extended) -> vec2u {
  let size = extended_fraction(x);
  return fraction_mul(size, size);
}

fn series_step(sum: vec2u, z: vec2u, negative: bool, coefficient: vec2u) -> vec2u {
  return add_u64(coefficient, u64_negated_if(fraction_mul(sum, z), negative));
}

// For a sum in [1/2, 2).
fn series_value(sum: vec2u) -> Extended {
  let whole = sum.y >= 0x80000000u;
  return Extended(select(add_u64(sum, sum), sum, whole), i32(whole) - 1, false);
}

// The sum of z^n / (first + stride n)! for n < terms.
fn series_factorial(z: vec2u, negative: bool, first: i32, stride: i32, terms: i32) -> Extended {
  var sum = vec2u();
  for (var n = terms - 1; n >= 0; n--) {
    sum = series_step(sum, z, negative, SERIES_FACTORIALS[first + stride * n]);
  }
  return series_value(sum);
}

// atan(x) if `circular`, and else atanh(x).
fn series_inverse_tangent(x: Extended, circular: bool, terms: i32) -> Extended {
  let z = fraction_square(x);
  var sum = vec2u();
  for (var n = terms - 1; n >= 0; n--) {
    sum = series_step(sum, z, circular, SERIES_ODD[n]);
  }
  return extended_mul(x, series_value(sum));
}

// Exponentials, logarithms and powers of float64, worked in the extended format and rounded once.

// ln 2 as a fraction of 2^64, and what that lacks in units of its last bit.
const LN2_FRACTION = vec2u(0xd1cf79acu, 0xb17217f7u);
const LN2_REST = -0.21136930;

// e^x / 2^k is e^r, for r = x - k ln 2 in [-0.35, 0.35].
struct ExpParts {
  r: vec2u,
  k: i32,
}

// As r is small, x modulo 1 gives all of it, and an estimate of x gives k.
fn exp64_split(fraction: vec2u, estimate: f32) -> ExpParts {
  let k = round(clamp(estimate * EXP_LOG2_E, -4096.0, 4096.0));
  let multiple = mul_u64(i64_from_i32(i32(k)), LN2_FRACTION);
  let r = sub_u64(sub_u64(fraction, multiple), i64_from_i32(i32(k * LN2_REST)));
  return ExpParts(r, i32(k));
}

fn exp64_parts(x: Extended) -> ExpParts {
  return exp64_split(u64_negated_if(extended_fraction(x), x.negative), extended_estimate(x));
}

// 2^k e^r if `first` is 0, and 2^k (e^r - 1) / r if it is 1.
fn exp64_series(parts: ExpParts, first: i32) -> Extended {
  let sum = series_factorial(abs_i64(parts.r), i64_is_negative(parts.r), first, 1, 15);
  return extended_scaled(sum, parts.k);
}

fn exp64_less_one(x: Extended) -> Extended {
  let parts = exp64_parts(x);
  let sum = exp64_series(parts, i32(parts.k == 0));
  if parts.k == 0 {
    return extended_mul(x, sum);
  }
  return extended_add(sum, extended_negated_if(EXTENDED_ONE, true));
}

// `result` rounded, unless the argument was NaN.
fn f64_result(result: Extended, argument: vec2u) -> vec2u {
  return select(f64_from_extended(result), F64_NAN, is_nan_f64(argument));
}

fn exp_f64(x: vec2u) -> vec2u {
  return f64_result(exp64_series(exp64_parts(extended_from_f64(x)), 0), x);
}

fn expm1_f64(x: vec2u) -> vec2u {
  return f64_result(exp64_less_one(extended_from_f64(x)), x);
}

fn tanh_f64(x: vec2u) -> vec2u {
  let e = exp64_less_one(extended_scaled(extended_from_f64(x), 1));
  return f64_result(extended_div(e, extended_add(e, extended_scaled(EXTENDED_ONE, 1))), x);
}

fn sigmoid_f64(x: vec2u) -> vec2u {
  let e = exp64_series(exp64_parts(extended_from_f64(neg_f64(x))), 0);
  return f64_result(extended_div(EXTENDED_ONE, extended_add(e, EXTENDED_ONE)), x);
}

// |x| = (1 + f) 2^k, with 1 + f in [sqrt(1/2), sqrt(2)].
struct LogParts {
  f: Extended,
  k: i32,
}

fn log64_split(x: Extended) -> LogParts {
  let above = i32(x.significand.y > 0xb504f333u);
  let m = Extended(x.significand, -above, false);
  return LogParts(extended_add(m, extended_negated_if(EXTENDED_ONE, true)), x.exponent + above);
}

// log(1 + f) = 2 atanh(f / (2 + f)).
fn log64_reduced(f: Extended) -> Extended {
  let s = extended_div(f, extended_add(f, extended_scaled(EXTENDED_ONE, 1)));
  return extended_scaled(series_inverse_tangent(s, false, 12), 1);
}

// The logarithm of the number with these parts, which is `x` or near it. Its sign and whether it is
// zero are those of `whole`.
fn log64_result(parts: LogParts, whole: Extended, x: vec2u) -> vec2u {
  let scale = extended_mul(extended_from_i32(parts.k), Extended(LN2_FRACTION, -1, false));
  let finite = f64_from_extended(extended_add(scale, log64_reduced(parts.f)));
  let real = select(select(x, finite, f64_is_finite(x)), F64_NAN, whole.negative);
  return select(real, F64_INF | F64_SIGN, u64_is_zero(whole.significand));
}

fn log_f64(x: vec2u) -> vec2u {
  let whole = extended_from_f64(x);
  return log64_result(log64_split(whole), whole, x);
}

fn log1p_f64(x: vec2u) -> vec2u {
  let f = extended_from_f64(x);
  let whole = extended_add(f, EXTENDED_ONE);
  var parts = log64_split(whole);
  if parts.k == 0 {
    parts.f = f;
  }
  return select(log64_result(parts, whole, x), x, f64_is_zero(x));
}

// The exact product modulo 1, as a fraction of 2^64.
fn pow64_fraction(a: Extended, b: Extended) -> vec2u {
  let product = u64_product(a.significand, b.significand);
  let shift = a.exponent + b.exponent - 62;
  let size = u64_scaled(product.xy, shift) | u64_scaled(product.zw, shift + 64);
  return u64_negated_if(size, a.negative != b.negative);
}

// |a|^b = 2^(b k) e^(b log(1 + f)). The whole part of b k goes straight to the exponent.
fn pow64_size(a: Extended, b: Extended) -> vec2u {
  let parts = log64_split(a);
  let logarithm = log64_reduced(parts.f);
  let binary = extended_estimate(b) * f32(parts.k);
  let natural = extended_estimate(b) * extended_estimate(logarithm);

  let spare = pow64_fraction(b, extended_from_i32(parts.k));
  let spare_estimate = f32(spare.y) * 0x1p-32;
  let fraction = add_u64(pow64_fraction(b, logarithm), fraction_mul(spare, LN2_FRACTION));
  var power = exp64_split(fraction, natural + spare_estimate * LOG_LN2);
  power.k += i32(round(clamp(binary - spare_estimate, -4096.0, 4096.0)));

  let exponent = binary + natural * EXP_LOG2_E;
  let beyond = select(vec2u(), F64_INF, exponent > 0.0);
  return select(f64_from_extended(exp64_series(power, 0)), beyond, abs(exponent) > 1100.0);
}

// With the special cases of C99's pow.
fn pow_f64(a: vec2u, b: vec2u) -> vec2u {
  let extreme = f64_is_zero(a) | is_inf_f64(a);
  let limit = select(vec2u(), F64_INF, f64_is_zero(a) == signbit_f64(b));
  let size = select(pow64_size(extended_from_f64(a), extended_from_f64(b)), limit, extreme);

  let whole = all(trunc_f64(b) == b);
  let value = size | select(vec2u(), a & F64_SIGN, whole & f64_is_odd(b));
  let invalid = f64_unordered(a, b) | (signbit_f64(a) & !extreme & !whole);
  return select(select(value, F64_NAN, invalid), F64_ONE, all(a == F64_ONE) | f64_is_zero(b));
}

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
