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
