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
  let downward = 0u - (top + bottom - 1u) / bottom;
  return select(i32(select(top / bottom, downward, (a ^ b) < 0)), 0i, b == 0);
}

fn mod_i32(a: i32, b: i32) -> i32 {
  return select(a - floor_divide_i32(a, b) * b, 0i, b == 0);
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
