// IEEE float64 in integer arithmetic: parts, comparisons and the five correctly rounded operations.
//
// A value is its bits in a vec2u. Its "size" is those bits without the sign, which order as the
// absolute values do, and its "field" is the biased exponent.

const F64_SIGN = vec2u(0u, 0x80000000u);
const F64_INF = vec2u(0u, 0x7ff00000u);
const F64_NAN = vec2u(0u, 0x7ff80000u);
const F64_ONE = vec2u(0u, 0x3ff00000u);
const F64_HALF = vec2u(0u, 0x3fe00000u);
const F64_FRACTION = vec2u(0xffffffffu, 0x000fffffu);

fn abs_f64(x: vec2u) -> vec2u {
  return x & ~F64_SIGN;
}

fn neg_f64(x: vec2u) -> vec2u {
  return x ^ F64_SIGN;
}

fn signbit_f64(x: vec2u) -> bool {
  return x.y >= F64_SIGN.y;
}

fn copysign_f64(a: vec2u, b: vec2u) -> vec2u {
  return abs_f64(a) | (b & F64_SIGN);
}

fn is_nan_f64(x: vec2u) -> bool {
  return (abs_f64(x).y | u32(x.x != 0u)) > F64_INF.y;
}

fn is_inf_f64(x: vec2u) -> bool {
  return all(abs_f64(x) == F64_INF);
}

fn f64_is_finite(x: vec2u) -> bool {
  return abs_f64(x).y < F64_INF.y;
}

fn f64_is_zero(x: vec2u) -> bool {
  return u64_is_zero(abs_f64(x));
}

fn f64_unordered(a: vec2u, b: vec2u) -> bool {
  return is_nan_f64(a) | is_nan_f64(b);
}

// An int64 that orders as the values other than NaN do.
fn f64_rank(x: vec2u) -> vec2u {
  return u64_negated_if(abs_f64(x), signbit_f64(x));
}

fn equal_f64(a: vec2u, b: vec2u) -> bool {
  return (all(a == b) & !is_nan_f64(a)) | f64_is_zero(a | b);
}

fn less_f64(a: vec2u, b: vec2u) -> bool {
  return less_i64(f64_rank(a), f64_rank(b)) & !f64_unordered(a, b);
}

fn less_equal_f64(a: vec2u, b: vec2u) -> bool {
  return less_equal_i64(f64_rank(a), f64_rank(b)) & !f64_unordered(a, b);
}

fn max_f64(a: vec2u, b: vec2u) -> vec2u {
  return select(select(a, b, less_f64(a, b)), F64_NAN, f64_unordered(a, b));
}

fn min_f64(a: vec2u, b: vec2u) -> vec2u {
  return select(select(a, b, less_f64(b, a)), F64_NAN, f64_unordered(a, b));
}

fn order_key_f64(x: vec2u) -> vec2u {
  let key = select(x | F64_SIGN, ~x, less_u64(F64_SIGN, x));
  return select(key, vec2u(0xffffffffu), is_nan_f64(x));
}

// Subnormals have the scale of field 1.
fn f64_field(x: vec2u) -> i32 {
  return max(i32(abs_f64(x).y >> 20u), 1);
}

// The integer m with |x| = m * 2^(field - 1075).
fn f64_significand(x: vec2u) -> vec2u {
  return vec2u(x.x, abs_f64(x).y - (u32(f64_field(x) - 1) << 20u));
}

// The size nearest to m * 2^(field - 1086), ties to even. Either m's top bit is set and field >= 1,
// or field is 1. That bit, and any carry out of the rounding, add themselves to the exponent.
fn f64_round(field: i32, m: vec2u) -> vec2u {
  let kept = u64_right(m, 11u);
  let up = u32((m.x & 0x7ffu) + (kept.x & 1u) > 0x400u);
  return select(add_u64(kept, vec2u(up, u32(field - 1) << 20u)), F64_INF, field > 2046);
}

// Each of add, multiply and divide has a short path for normal numbers and a normal result, which
// is the common case, and falls back on a function that takes any operands.

// The nearest value, ties to even, where `rest` is the fraction of a unit that follows the bits.
// Its lowest bit may be sticky.
fn f64_nearest(bits: vec2u, rest: u32) -> vec2u {
  let low = bits.x + u32((rest | (bits.x & 1u)) > 0x80000000u);
  return vec2u(low, bits.y + ((bits.x & ~low) >> 31u));
}

// The bits and the rest of a value whose significand may have grown to 54 bits, and so have run
// into the field. `head` is the sign and the field as they were.
fn f64_carried(head: u32, bits: vec2u, rest: u32) -> vec3u {
  let high = (bits.y >> 1u) + (head >> 1u) + 0x80000u;
  let halved = vec3u((bits.x >> 1u) | (bits.y << 31u), high, (bits.x << 31u) | min(rest, 1u));
  return select(vec3u(bits, rest), halved, bits.y > (head | F64_FRACTION.y));
}

fn f64_is_normal(x: vec2u) -> bool {
  return (x.y << 1u) - 0x200000u < 0xffc00000u;
}

fn f64_normal_significand(x: vec2u) -> vec2u {
  return vec2u(x.x, (x.y & F64_FRACTION.y) | 0x100000u);
}

fn add_f64(a: vec2u, b: vec2u) -> vec2u {
  // By the high words alone. If those are equal, either order does for a sum.
  let swap = (a.y << 1u) < (b.y << 1u);
  let large = select(a, b, swap);
  let small = select(b, a, swap);
  let head = large.y & ~F64_FRACTION.y;
  let small_head = small.y & ~F64_FRACTION.y;
  let distance = head - small_head;  // Between the fields. Its top bit is set if the signs differ.

  let gap = (distance >> 20u) & 31u;
  let upper = small.y - small_head + 0x100000u;
  let spill = 2u << (gap ^ 31u);
  let aligned = vec2u((small.x >> gap) + upper * spill, upper >> gap);
  let rest = small.x * spill;
  // The fields are less than 32 apart, and the larger is from 32 to 2045.
  var is_done = ((distance & 0x7e000000u) == 0u) & ((head << 1u) - 0x4000000u < 0xfbc00000u);
  var sum = vec3u();
  if distance < F64_SIGN.y {
    sum = f64_carried(head, add_u64(large, aligned), rest);
  } else {
    let low = large.x - aligned.x - min(rest, 1u);
    let borrow = ((~large.x & aligned.x) | ((~large.x | aligned.x) & low)) >> 31u;
    let high = large.y - head + 0x100000u - aligned.y - borrow;
    let shift = (countLeadingZeros(high) - 11u) & 31u;
    let raised = vec3u(low, high, 0u - rest) * (1u << shift);
    let risen = (vec2u(0u - rest, low) >> vec2u(1u)) >> vec2u(shift ^ 31u);
    sum = raised + vec3u(risen.x, risen.y + head - ((shift + 1u) << 20u), 0u);
    is_done &= i32(high) > 0;
  }
  if is_done {
    return f64_nearest(sum.xy, sum.z);
  }
  if f64_is_zero(small) {
    return select(large, a & b, f64_is_zero(large));
  }
  return f64_add_any(a, b);
}

fn f64_add_any(a: vec2u, b: vec2u) -> vec2u {
  let swap = less_u64(abs_f64(a), abs_f64(b));
  let large = select(a, b, swap);
  let small = select(b, a, swap);
  let opposite = signbit_f64(a ^ b);

  // One spare bit above for a carry, and ten below for the rounding.
  let field = f64_field(large);
  let gap = u32(field - f64_field(small));
  let aligned = u64_right_sticky(u64_left(f64_significand(small), 10u), gap);
  let sum = add_u64(u64_left(f64_significand(large), 10u), u64_negated_if(aligned, opposite));
  let shift = min(u64_leading_zeros(sum), u32(field));
  let rounded = f64_round(field + 1 - i32(shift), u64_left(sum, shift)) | (large & F64_SIGN);

  let finite = select(rounded, a & b & F64_SIGN, u64_is_zero(sum));
  let special = select(large, F64_NAN, opposite & !f64_is_finite(small));
  return select(special, finite, f64_is_finite(large));
}

fn sub_f64(a: vec2u, b: vec2u) -> vec2u {
  return add_f64(a, neg_f64(b));
}

// A normal number's significand in digits of 15 bits, whose products add up with no carries.
fn f64_digits(x: vec2u) -> vec4u {
  let low = vec3u(x.x, x.x >> 15u, (x.x >> 30u) | (x.y << 2u)) & vec3u(0x7fffu);
  return vec4u(low, ((x.y >> 13u) & 0x7fu) + 0x80u);
}

// Whether both are normal, and `field` leaves room for one more.
fn f64_are_ordinary(a: vec2u, b: vec2u, field: u32) -> bool {
  return f64_is_normal(a) & f64_is_normal(b) & (field - 1u < 2045u);
}

fn mul_f64(a: vec2u, b: vec2u) -> vec2u {
  let sign = (a ^ b) & F64_SIGN;
  let field = ((a.y << 1u) >> 21u) + ((b.y << 1u) >> 21u) - 1023u;
  if f64_are_ordinary(a, b, field) {
    let head = sign.y + (field << 20u);
    if u64_is_zero(b & F64_FRACTION) | u64_is_zero(a & F64_FRACTION) {
      return ((a | b) & F64_FRACTION) | vec2u(0u, head);
    }
    let x = f64_digits(a);
    let y = f64_digits(b);
    let c0 = x.x * y.x;
    let c1 = x.x * y.y + x.y * y.x + (c0 >> 15u);
    let c2 = x.x * y.z + x.y * y.y + x.z * y.x + (c1 >> 15u);
    let c3 = x.x * y.w + x.y * y.z + x.z * y.y + x.w * y.x + (c2 >> 15u);
    let c4 = x.y * y.w + x.z * y.z + x.w * y.y + (c3 >> 15u);
    let c5 = x.z * y.w + x.w * y.z;
    let low = ((c3 >> 7u) & 0xffu) + (c4 << 8u) + (c5 << 23u);
    let high = ((c5 + (c4 >> 15u)) >> 9u) + ((x.w * y.w) << 6u);
    let rest = (c3 << 25u) | ((c0 | c1 | c2) & 0x7fffu);
    let product = f64_carried(head, vec2u(low, head - 0x100000u + high), rest);
    return f64_nearest(product.xy, product.z);
  }
  if (f64_is_zero(a) | f64_is_zero(b)) & f64_is_finite(a | b) {
    return sign;
  }
  return f64_mul_any(a, b);
}

fn f64_mul_any(a: vec2u, b: vec2u) -> vec2u {
  // Only the smaller factor is normalized: if both are subnormal, the product is zero anyway.
  let swap = abs_f64(a).y < abs_f64(b).y;
  let large = abs_f64(select(a, b, swap));
  let small = abs_f64(select(b, a, swap));
  let factor = Extended(u64_left(f64_significand(large), 11u), f64_field(large) - 1023, false);
  let finite = f64_from_extended(extended_mul(factor, extended_from_f64(small)));

  let invalid = f64_unordered(a, b) | u64_is_zero(small);
  let size = select(select(F64_INF, F64_NAN, invalid), finite, f64_is_finite(large));
  return size | ((a ^ b) & F64_SIGN);
}

// Appends up to 18 bits to a long division by a significand. `reciprocal` is a little under 1 / b,
// times 2^bits. A rest under 2 b leaves another, so wrapping arithmetic finds it exactly.
fn f64_division_step(rest: vec2u, b: vec2u, reciprocal: f32, bits: u32) -> vec3u {
  let digit = u32(u64_estimate(rest) * reciprocal);
  return vec3u(sub_u64(u64_left(rest, bits), mul_u64(vec2u(digit, 0u), b)), digit);
}

fn div_f64(a: vec2u, b: vec2u) -> vec2u {
  let top = f64_normal_significand(a);
  let bottom = f64_normal_significand(b);
  let is_less = less_u64(top, bottom);
  let field = ((a.y << 1u) >> 21u) - ((b.y << 1u) >> 21u) + 1023u - u32(is_less);
  if f64_are_ordinary(a, b, field) {
    let head = ((a.y ^ b.y) & F64_SIGN.y) + ((field - 1u) << 20u);
    if u64_is_zero(b & F64_FRACTION) {
      return vec2u(top.x, top.y + head);
    }
    let reciprocal = opaque((0x1p18 - 0.25) / u64_estimate(bottom));
    let dividend = select(top, add_u64(top, top), is_less);
    let first = f64_division_step(dividend, bottom, reciprocal * 0.5, 17u);
    let second = f64_division_step(first.xy, bottom, reciprocal, 18u);
    let third = f64_division_step(second.xy, bottom, reciprocal, 18u);
    let last = third.z + u32(!less_u64(third.xy, bottom));
    let upper = add_u64(u64_left(vec2u(second.z, 0u), 17u), vec2u(0u, first.z << 3u));
    // A quotient is never a tie, so the bit after its 53 settles the rounding.
    return add_u64(upper, vec2u((last + 1u) >> 1u, head));
  }
  return f64_div_any(a, b);
}

fn f64_div_any(a: vec2u, b: vec2u) -> vec2u {
  // A zero's exponent is so low that the quotient overflows or underflows as it should.
  var size = abs_f64(f64_from_extended(extended_div(extended_from_f64(a), extended_from_f64(b))));
  size = select(select(size, F64_INF, is_inf_f64(a)), vec2u(), is_inf_f64(b));
  let invalid = f64_unordered(a, b) | f64_is_zero(a | b) | (is_inf_f64(a) & is_inf_f64(b));
  return select(size | ((a ^ b) & F64_SIGN), F64_NAN, invalid);
}

// One Newton step, which also appends `bits` bits. `square` is the radicand at the scale of `root`,
// modulo 2^64, and `slope` is 1 / (2 root).
fn f64_sqrt_step(root: vec2u, square: vec2u, slope: f32, bits: u32) -> vec2u {
  let residual = sub_u64(square, mul_u64(root, root));
  let size = u32(u64_estimate(abs_i64(residual)) * slope * f32(1u << bits) + 0.5);
  let correction = u64_negated_if(vec2u(size, 0u), i64_is_negative(residual));
  return add_u64(u64_left(root, bits), correction);
}

fn sqrt_f64(x: vec2u) -> vec2u {
  // The root of a radicand in [2^52, 2^54) grows from 27 bits to 41, and then to 54.
  let parts = extended_from_f64(x);
  let radicand = u64_right(parts.significand, 11u - u32(parts.exponent & 1));
  let estimate = u64_estimate(radicand);
  let inverse = inverseSqrt(estimate);
  var root = f64_sqrt_step(vec2u(u32(estimate * inverse), 0u), radicand, inverse * 0.5, 14u);
  root = f64_sqrt_step(root, u64_left(radicand, 28u), inverse * 0x1p-15, 13u);

  // The true root is less than one away, and never a tie, so its side settles the rounding.
  let above = i64_is_negative(sub_u64(u64_left(radicand, 54u), mul_u64(root, root)));
  let lower = sub_u64(root, vec2u(u32(above), 0u));
  let size = f64_round((parts.exponent >> 1u) + 1023, u64_left(lower, 10u) | vec2u(1u, 0u));

  let itself = f64_is_zero(x) | all(x == F64_INF);
  return select(select(F64_NAN, size, x.y < F64_INF.y), x, itself);
}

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

// Casts to and from the 64-bit types. Floats are correctly rounded, subnormals included. Integers
// are truncated and clamped, and NaN gives zero.

fn f64_from_f32(x: f32) -> vec2u {
  let finite = f64_from_extended(extended_from_f32(x));
  let special = select(F64_INF, F64_NAN, is_nan(x)) | vec2u(0u, f32_sign_bit(x));
  return select(special, finite, f32_magnitude(x) < F32_INF);
}

fn f64_from_i32(a: i32) -> vec2u {
  return f64_from_extended(extended_from_i32(a));
}

fn f64_from_u32(a: u32) -> vec2u {
  return f64_from_u64(vec2u(a, 0u));
}

fn f64_from_i64(a: vec2u) -> vec2u {
  return f64_from_extended(extended_from_i64(a));
}

fn f64_from_u64(a: vec2u) -> vec2u {
  return f64_from_extended(extended_new(a, 0, false));
}

fn f64_narrowed(x: vec2u, to_odd: bool) -> f32 {
  // A subnormal needs no normalizing, as it is far below every float32.
  let parts = Extended(u64_left(f64_significand(x), 11u), f64_field(x) - 1023, signbit_f64(x));
  return from_bits(extended_f32_bits(parts, to_odd) | select(0u, F32_NAN, is_nan_f64(x)));
}

fn f32_from_f64(x: vec2u) -> f32 {
  return f64_narrowed(x, false);
}

// Rounding this to a half type gives what rounding x itself would.
fn f32_odd_from_f64(x: vec2u) -> f32 {
  return f64_narrowed(x, true);
}

fn f32_from_i64(a: vec2u) -> f32 {
  return from_bits(extended_f32_bits(extended_from_i64(a), false));
}

// Some drivers round twice from 2^31 up. Here both halves are exact, so only the sum rounds.
fn f32_from_u32(a: u32) -> f32 {
  return f32(a >> 16u) * 65536.0 + f32(a & 0xffffu);
}

fn f32_from_u64(a: vec2u) -> f32 {
  return from_bits(extended_f32_bits(extended_new(a, 0, false), false));
}

// x as an integer between -lowest and highest.
fn extended_clamped(x: Extended, nan: bool, lowest: vec2u, highest: vec2u) -> vec2u {
  let limit = select(highest, lowest, x.negative);
  let whole = select(u64_right(x.significand, u32(63 - x.exponent)), limit, x.exponent > 63);
  let size = select(min_u64(whole, limit), vec2u(), nan | (x.exponent < 0));
  return u64_negated_if(size, x.negative);
}

const I64_LOWEST = vec2u(0u, 0x80000000u);
const U64_HIGHEST = vec2u(0xffffffffu);

fn i32_from_f64(x: vec2u) -> i32 {
  let lowest = vec2u(0x80000000u, 0u);
  let highest = vec2u(0x7fffffffu, 0u);
  return i32(extended_clamped(extended_from_f64(x), is_nan_f64(x), lowest, highest).x);
}

fn u32_from_f64(x: vec2u) -> u32 {
  return extended_clamped(extended_from_f64(x), is_nan_f64(x), vec2u(), vec2u(0xffffffffu, 0u)).x;
}

fn i64_from_f64(x: vec2u) -> vec2u {
  return extended_clamped(extended_from_f64(x), is_nan_f64(x), I64_LOWEST, ~I64_LOWEST);
}

fn u64_from_f64(x: vec2u) -> vec2u {
  return extended_clamped(extended_from_f64(x), is_nan_f64(x), vec2u(), U64_HIGHEST);
}

fn i64_from_f32(x: f32) -> vec2u {
  return extended_clamped(extended_from_f32(x), is_nan(x), I64_LOWEST, ~I64_LOWEST);
}

fn u64_from_f32(x: f32) -> vec2u {
  return extended_clamped(extended_from_f32(x), is_nan(x), vec2u(), U64_HIGHEST);
}
