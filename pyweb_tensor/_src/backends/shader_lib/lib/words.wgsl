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
