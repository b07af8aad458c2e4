// uint64 and int64, with the rules of integer.wgsl.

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
