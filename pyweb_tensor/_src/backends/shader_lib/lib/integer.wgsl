// Integer arithmetic with NumPy's rules: quotients round down, and a zero divisor gives zero.

fn floor_divide_u32(a: u32, b: u32) -> u32 {
  return select(a / b, 0u, b == 0u);
}

fn mod_u32(a: u32, b: u32) -> u32 {
  return a % b;
}

// On magnitudes, because drivers disagree about signed division and remainder.
fn floor_divide_i32(a: i32, b: i32) -> i32 {
  let top = u32(abs(a));
  let bottom = u32(abs(b));
  let is_negative = (a ^ b) < 0;
  let size = select(top, top + bottom - 1u, is_negative) / bottom;
  return select(i32(select(size, 0u - size, is_negative)), 0i, b == 0);
}

fn mod_i32(a: i32, b: i32) -> i32 {
  let rest = fmod_i32(a, b);
  return select(rest, rest + b, ((a ^ b) < 0) & (rest != 0));
}

fn fmod_i32(a: i32, b: i32) -> i32 {
  let rest = u32(abs(a)) % u32(abs(b));
  return i32(select(rest, 0u - rest, a < 0));
}

fn pow_u32(base: u32, exponent: u32) -> u32 {
  var result = 1u;
  var square = base;
  for (var rest = exponent; rest != 0u; rest >>= 1u) {
    result *= select(1u, square, (rest & 1u) != 0u);
    square *= square;
  }
  return result;
}

fn pow_i32(base: i32, exponent: i32) -> i32 {
  return i32(pow_u32(u32(base), u32(max(exponent, 0))));
}

// NVIDIA's compiler can merge a negation into a maximum of three, and lose its sign, so that
// max(a, abs(b)) gives max(a, b). It cannot see through `p.zero`. Two of these may follow one
// another, so `^` would not do: the pair would cancel.
fn opaque_i32(x: i32) -> i32 {
  return x | bitcast<i32>(p.zero);
}

fn abs_i32(x: i32) -> i32 {
  return opaque_i32(abs(x));
}

fn max_i32(a: i32, b: i32) -> i32 {
  return max(opaque_i32(a), opaque_i32(b));
}

fn min_i32(a: i32, b: i32) -> i32 {
  return min(opaque_i32(a), opaque_i32(b));
}

// Arithmetic on numbers of several words. A 64-bit value is a vec2u with its low word in x, and a
// 128-bit value is a vec4u.

fn u64_is_zero(a: vec2u) -> bool {
  return (a.x | a.y) == 0u;
}

fn u64_leading_zeros(a: vec2u) -> u32 {
  return countLeadingZeros(select(a.y, a.x, a.y == 0u)) + select(0u, 32u, a.y == 0u);
}

// For n < 64. WGSL takes a count modulo 32.
fn u64_left(a: vec2u, n: u32) -> vec2u {
  let low = a.x << n;
  return select(vec2u(low, (a.y << n) | ((a.x >> 1u) >> ~n)), vec2u(0u, low), n >= 32u);
}

// For n < 64.
fn u64_right(a: vec2u, n: u32) -> vec2u {
  let high = a.y >> n;
  return select(vec2u((a.x >> n) | ((a.y << 1u) << ~n), high), vec2u(high, 0u), n >= 32u);
}

// For any n. The lowest bit of the result is "sticky": it is set if any bit that fell off was.
fn u64_right_sticky(a: vec2u, n: u32) -> vec2u {
  let count = min(n, 63u);
  let below = ~(0xffffffffu << count);
  let lost = a & select(vec2u(below, 0u), vec2u(0xffffffffu, below), count >= 32u);
  return u64_right(a, count) | vec2u(u32(!u64_is_zero(lost)), 0u);
}

// The floor of a * 2^n, modulo 2^64, for any n.
fn u64_scaled(a: vec2u, n: i32) -> vec2u {
  let count = u32(abs(n));
  return select(select(u64_left(a, count), u64_right(a, count), n < 0), vec2u(), count > 63u);
}

fn u64_negated_if(a: vec2u, negate: bool) -> vec2u {
  return select(a, neg_u64(a), negate);
}

// Within two float32 roundings.
fn u64_estimate(a: vec2u) -> f32 {
  return f32(a.y) * 0x1p32 + f32(a.x);
}

// The upper 32 bits of the 64-bit product.
fn u32_product_high(a: u32, b: u32) -> u32 {
  let low = (a & 0xffffu) * (b & 0xffffu);
  let middle = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
  let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u);
}

fn u32_product(a: u32, b: u32) -> vec2u {
  return vec2u(a * b, u32_product_high(a, b));
}

// All 128 bits. None of the sums can overflow.
fn u64_product(a: vec2u, b: vec2u) -> vec4u {
  let low = u32_product(a.x, b.x);
  let middle = add_u64(u32_product(a.y, b.x), vec2u(low.y, 0u));
  let other = add_u64(u32_product(a.x, b.y), vec2u(middle.x, 0u));
  let high = add_u64(u32_product(a.y, b.y), vec2u(middle.y, 0u));
  return vec4u(low.x, other.x, add_u64(high, vec2u(other.y, 0u)));
}

struct WideDivision {
  quotient: vec2u,
  rest: vec2u,
}

// A little under 1 / b: a quotient estimated with it is never too large, whichever way the device
// rounds, and is short by less than 2^-18 of itself.
fn u64_reciprocal(b: vec2u) -> f32 {
  return (1.0 - 0x1p-19) / u64_estimate(b);
}

// a / b in at most five steps. Both parts are zero if b is.
fn u64_divide(a: vec2u, b: vec2u) -> WideDivision {
  let reciprocal = u64_reciprocal(b);
  var quotient = vec2u();
  var rest = select(a, vec2u(), u64_is_zero(b));
  while !less_u64(rest, b) & !u64_is_zero(b) {
    let estimate = opaque(max(u64_estimate(rest) * reciprocal, 1.0));
    let high = floor(estimate * 0x1p-32);
    let part = vec2u(u32(estimate - high * 0x1p32), u32(high));
    quotient = add_u64(quotient, part);
    rest = sub_u64(rest, mul_u64(part, b));
  }
  return WideDivision(quotient, rest);
}

// Appends up to 16 bits to a long division by b < 2^63. A rest under 2 b leaves one under 1.5 b, so
// wrapping arithmetic finds it exactly.
fn u64_division_step(state: WideDivision, b: vec2u, bits: u32) -> WideDivision {
  let digit = vec2u(u32(u64_estimate(state.rest) * u64_reciprocal(b) * f32(1u << bits)), 0u);
  return WideDivision(
    add_u64(u64_left(state.quotient, bits), digit),
    sub_u64(u64_left(state.rest, bits), mul_u64(digit, b)),
  );
}

fn u64_division_end(state: WideDivision, b: vec2u) -> WideDivision {
  let short = !less_u64(state.rest, b);
  return WideDivision(
    add_u64(state.quotient, vec2u(u32(short), 0u)),
    sub_u64(state.rest, select(vec2u(), b, short)),
  );
}

// uint64 and int64, with the rules of the 32-bit types.

fn add_u64(a: vec2u, b: vec2u) -> vec2u {
  let low = a.x + b.x;
  return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn sub_u64(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn mul_u64(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x * b.x, u32_product_high(a.x, b.x) + a.x * b.y + a.y * b.x);
}

fn neg_u64(a: vec2u) -> vec2u {
  return sub_u64(vec2u(), a);
}

fn less_u64(a: vec2u, b: vec2u) -> bool {
  return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn less_equal_u64(a: vec2u, b: vec2u) -> bool {
  return !less_u64(b, a);
}

fn max_u64(a: vec2u, b: vec2u) -> vec2u {
  return select(a, b, less_u64(a, b));
}

fn min_u64(a: vec2u, b: vec2u) -> vec2u {
  return select(b, a, less_u64(a, b));
}

fn floor_divide_u64(a: vec2u, b: vec2u) -> vec2u {
  return u64_divide(a, b).quotient;
}

fn mod_u64(a: vec2u, b: vec2u) -> vec2u {
  return u64_divide(a, b).rest;
}

fn pow_u64(base: vec2u, exponent: vec2u) -> vec2u {
  var result = vec2u(1u, 0u);
  var square = base;
  for (var rest = exponent; !u64_is_zero(rest); rest = u64_right(rest, 1u)) {
    result = select(result, mul_u64(result, square), (rest.x & 1u) != 0u);
    square = mul_u64(square, square);
  }
  return result;
}

fn shift_left_u64(a: vec2u, count: vec2u) -> vec2u {
  return select(vec2u(), u64_left(a, count.x), less_u64(count, vec2u(64u, 0u)));
}

fn shift_right_u64(a: vec2u, count: vec2u) -> vec2u {
  return select(vec2u(), u64_right(a, count.x), less_u64(count, vec2u(64u, 0u)));
}

fn i64_is_negative(a: vec2u) -> bool {
  return a.y >= 0x80000000u;
}

fn i64_from_i32(a: i32) -> vec2u {
  return vec2u(u32(a), u32(a >> 31u));
}

fn add_i64(a: vec2u, b: vec2u) -> vec2u {
  return add_u64(a, b);
}

fn sub_i64(a: vec2u, b: vec2u) -> vec2u {
  return sub_u64(a, b);
}

fn mul_i64(a: vec2u, b: vec2u) -> vec2u {
  return mul_u64(a, b);
}

fn neg_i64(a: vec2u) -> vec2u {
  return neg_u64(a);
}

fn abs_i64(a: vec2u) -> vec2u {
  return u64_negated_if(a, i64_is_negative(a));
}

fn less_i64(a: vec2u, b: vec2u) -> bool {
  return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
}

fn less_equal_i64(a: vec2u, b: vec2u) -> bool {
  return !less_i64(b, a);
}

fn max_i64(a: vec2u, b: vec2u) -> vec2u {
  return select(a, b, less_i64(a, b));
}

fn min_i64(a: vec2u, b: vec2u) -> vec2u {
  return select(b, a, less_i64(a, b));
}

fn floor_divide_i64(a: vec2u, b: vec2u) -> vec2u {
  let division = u64_divide(abs_i64(a), abs_i64(b));
  let downward = add_u64(~division.quotient, vec2u(u32(u64_is_zero(division.rest)), 0u));
  return select(division.quotient, downward, i64_is_negative(a ^ b));
}

fn fmod_i64(a: vec2u, b: vec2u) -> vec2u {
  return u64_negated_if(mod_u64(abs_i64(a), abs_i64(b)), i64_is_negative(a));
}

fn mod_i64(a: vec2u, b: vec2u) -> vec2u {
  let rest = fmod_i64(a, b);
  return select(rest, add_u64(rest, b), i64_is_negative(a ^ b) & !u64_is_zero(rest));
}

fn pow_i64(base: vec2u, exponent: vec2u) -> vec2u {
  return pow_u64(base, select(exponent, vec2u(), i64_is_negative(exponent)));
}

fn shift_left_i64(a: vec2u, count: vec2u) -> vec2u {
  return shift_left_u64(a, count);
}

fn shift_right_i64(a: vec2u, count: vec2u) -> vec2u {
  let fill = vec2u(u32(i32(a.y) >> 31u));
  return shift_right_u64(a ^ fill, count) ^ fill;
}

// Euclid's algorithm.

fn gcd_u32(a: u32, b: u32) -> u32 {
  var pair = vec2u(a, b);
  while (pair.y != 0u) {
    pair = vec2u(pair.y, pair.x % pair.y);
  }
  return pair.x;
}

fn gcd_u64(a: vec2u, b: vec2u) -> vec2u {
  var pair = vec4u(a, b);
  while (!u64_is_zero(pair.zw)) {
    pair = vec4u(pair.zw, mod_u64(pair.xy, pair.zw));
  }
  return pair.xy;
}
