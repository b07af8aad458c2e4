// float64 functions that work on the representation: whole numbers, remainders and scaling.

// The bits of x that lie below the binary point, for |x| >= 1.
fn f64_fraction_mask(x: vec2u) -> vec2u {
  return u64_right(F64_FRACTION, u32(clamp(f64_field(x) - 1023, 0, 52)));
}

// Adds `bias` to the fraction and drops it. Below 1, sizes over `threshold` go to 1.
fn f64_whole(x: vec2u, bias: vec2u, threshold: vec2u) -> vec2u {
  let mask = f64_fraction_mask(x);
  let small = select(vec2u(), F64_ONE, less_u64(threshold, abs_f64(x))) | (x & F64_SIGN);
  return select(add_u64(x, bias & mask) & ~mask, small, f64_field(x) < 1023);
}

fn f64_whole_directed(x: vec2u, away: bool) -> vec2u {
  return f64_whole(x, select(vec2u(), F64_FRACTION, away), select(F64_ONE, vec2u(), away));
}

// The nearest whole number. A tie above 1 goes away from zero if `away`, and any other towards it.
fn f64_whole_nearest(x: vec2u, away: bool) -> vec2u {
  let bias = add_u64(u64_right(f64_fraction_mask(x), 1u), vec2u(u32(away), 0u));
  return f64_whole(x, bias, F64_HALF);
}

// Whether the whole part of x is odd.
fn f64_is_odd(x: vec2u) -> bool {
  let unit = add_u64(f64_fraction_mask(x), vec2u(1u, 0u));
  return !u64_is_zero(x & unit) & (u32(f64_field(x) - 1023) <= 52u);
}

fn trunc_f64(x: vec2u) -> vec2u {
  return f64_whole_directed(x, false);
}

fn floor_f64(x: vec2u) -> vec2u {
  return f64_whole_directed(x, signbit_f64(x));
}

fn ceil_f64(x: vec2u) -> vec2u {
  return f64_whole_directed(x, !signbit_f64(x));
}

fn rint_f64(x: vec2u) -> vec2u {
  return f64_whole_nearest(x, f64_is_odd(x));
}

fn fmod_f64(a: vec2u, b: vec2u) -> vec2u {
  if !f64_is_finite(a) | is_nan_f64(b) | f64_is_zero(b) {
    return F64_NAN;
  }
  if less_u64(abs_f64(a), abs_f64(b)) {
    return a;
  }
  let top = extended_from_f64(a);
  let bottom = extended_from_f64(b);
  let divisor = u64_right(bottom.significand, 1u);
  var division = WideDivision(vec2u(), u64_right(top.significand, 1u));
  for (var remaining = top.exponent - bottom.exponent; remaining > 0; remaining -= 16) {
    division = u64_division_step(division, divisor, u32(min(remaining, 16)));
  }
  let rest = u64_division_end(division, divisor).rest;
  return f64_from_extended(extended_new(rest, bottom.exponent - 62, top.negative));
}

fn mod_f64(a: vec2u, b: vec2u) -> vec2u {
  let rest = fmod_f64(a, b);
  return copysign_f64(select(rest, add_f64(rest, b), signbit_f64(a ^ b) & !f64_is_zero(rest)), b);
}

// Rounds as NumPy does, by the steps that floor_divide_f32 lists.
fn floor_divide_f64(a: vec2u, b: vec2u) -> vec2u {
  let rest = select(fmod_f64(a, b), vec2u(), f64_is_zero(b));
  let opposite = signbit_f64(a ^ b);
  let size = abs_f64(div_f64(sub_f64(a, rest), b));
  let floored = add_f64(size, select(vec2u(), F64_ONE, opposite & !f64_is_zero(rest)));
  return copysign_f64(f64_whole_nearest(floored, opposite), a ^ b);
}

fn ldexp_f64(x: vec2u, n: vec2u) -> vec2u {
  var parts = extended_from_f64(x);
  parts.exponent += clamp(i32_from_f64(n), -4096, 4096);
  return select(x, f64_from_extended(parts), f64_is_finite(x));
}

fn exponent_f64(x: vec2u) -> i32 {
  return select(0, extended_from_f64(x).exponent + 1, f64_is_finite(x) & !f64_is_zero(x));
}
