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
