// Complex arithmetic. Other complex functions are compositions of real ones.

fn add_c64(a: vec2f, b: vec2f) -> vec2f {
  return vec2f(add_f32(a.x, b.x), add_f32(a.y, b.y));
}

fn sub_c64(a: vec2f, b: vec2f) -> vec2f {
  return vec2f(sub_f32(a.x, b.x), sub_f32(a.y, b.y));
}

fn neg_c64(a: vec2f) -> vec2f {
  return vec2f(neg_f32(a.x), neg_f32(a.y));
}

fn mul_c64(a: vec2f, b: vec2f) -> vec2f {
  return vec2f(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

fn opaque_c64(a: vec2f) -> vec2f {
  return vec2f(opaque(a.x), opaque(a.y));
}

// Smith's method, as in NumPy: scaling by the larger part of b keeps its square from overflowing.
fn div_c64(a: vec2f, b: vec2f) -> vec2f {
  let turn = f32_magnitude(b.x) < f32_magnitude(b.y);
  // From 2^127 on, the sum of b's parts could overflow.
  let shrink = select(1.0, 0.5, max(f32_magnitude(b.x), f32_magnitude(b.y)) >= 0x7f000000u);
  let top = opaque_c64(select(a, vec2f(a.y, neg_f32(a.x)), turn) * shrink);
  let bottom = opaque_c64(select(b, vec2f(b.y, neg_f32(b.x)), turn) * shrink);
  let by_zero = f32_magnitude(bottom.x) == 0u;
  let ratio = div_f32(bottom.y, bottom.x);
  let scale = select(bottom.x + bottom.y * ratio, from_bits(0u), by_zero);
  let sums = select(vec2f(top.x + top.y * ratio, top.y - top.x * ratio), top, by_zero);
  return vec2f(div_f32(sums.x, scale), div_f32(sums.y, scale));
}

fn equal_c64(a: vec2f, b: vec2f) -> bool {
  return equal_f32(a.x, b.x) & equal_f32(a.y, b.y);
}

fn is_nan_c64(a: vec2f) -> bool {
  return unordered(a.x, a.y);
}

fn is_inf_c64(a: vec2f) -> bool {
  return is_inf(a.x) | is_inf(a.y);
}

fn add_c128(a: vec4u, b: vec4u) -> vec4u {
  return vec4u(add_f64(a.xy, b.xy), add_f64(a.zw, b.zw));
}

fn sub_c128(a: vec4u, b: vec4u) -> vec4u {
  return add_c128(a, neg_c128(b));
}

fn neg_c128(a: vec4u) -> vec4u {
  return vec4u(neg_f64(a.xy), neg_f64(a.zw));
}

fn mul_c128(a: vec4u, b: vec4u) -> vec4u {
  let real = sub_f64(mul_f64(a.xy, b.xy), mul_f64(a.zw, b.zw));
  return vec4u(real, add_f64(mul_f64(a.xy, b.zw), mul_f64(a.zw, b.xy)));
}

fn div_c128(a: vec4u, b: vec4u) -> vec4u {
  let turn = less_u64(abs_f64(b.xy), abs_f64(b.zw));
  let top = select(a, vec4u(a.zw, neg_f64(a.xy)), turn);
  let bottom = select(b, vec4u(b.zw, neg_f64(b.xy)), turn);
  let by_zero = f64_is_zero(bottom.xy);
  let ratio = div_f64(bottom.zw, bottom.xy);
  let scale = select(add_f64(bottom.xy, mul_f64(bottom.zw, ratio)), vec2u(), by_zero);
  let crossed = vec4u(mul_f64(top.zw, ratio), neg_f64(mul_f64(top.xy, ratio)));
  let sums = select(add_c128(top, crossed), top, by_zero);
  return vec4u(div_f64(sums.xy, scale), div_f64(sums.zw, scale));
}

fn equal_c128(a: vec4u, b: vec4u) -> bool {
  return equal_f64(a.xy, b.xy) & equal_f64(a.zw, b.zw);
}

fn is_nan_c128(a: vec4u) -> bool {
  return f64_unordered(a.xy, a.zw);
}

fn is_inf_c128(a: vec4u) -> bool {
  return is_inf_f64(a.xy) | is_inf_f64(a.zw);
}

// Roots of unity. The angle is reduced in integers, so they are as accurate for any order.

// (q, r) with 4 k = q n + r and |r| about n / 2 at most.
fn root_quarters(k: u32, n: u32) -> vec2i {
  let q = u32(f32(k) * (4.0 / f32(n)) + 0.5);
  return bitcast<vec2i>(vec2u(q, 4u * k - q * n));
}

// exp(-2 pi i k / n), for k < n.
fn root_c64(k: u32, n: u32) -> vec2f {
  let parts = root_quarters(k, n);
  let r = f32(parts.y) * div_f32(1.570796327, f32(n));
  let s = r * r;
  let sine = r + r * s * (-0.16666667 + s * (8.333333e-3 + s * (-1.984127e-4 + s * 2.73e-6)));
  let cosine = 1.0 + s * (-0.5 + s * (0.04166666 + s * (-1.388773e-3 + s * 2.4466e-5)));
  let turned = select(vec2f(cosine, -sine), vec2f(-sine, -cosine), (parts.x & 1) != 0);
  return select(turned, -turned, (parts.x & 2) != 0);
}

fn root_c128(k: u32, n: u32) -> vec4u {
  let parts = root_quarters(k, n);
  let fraction = div_f64(f64_from_i32(parts.y), f64_from_u32(n));
  let r = mul_f64(fraction, vec2u(0x54442d18u, 0x3ff921fbu));
  let root = vec4u(cos_f64(r), neg_f64(sin_f64(r)));
  let turned = select(root, vec4u(root.zw, neg_f64(root.xy)), (parts.x & 1) != 0);
  return select(turned, neg_c128(turned), (parts.x & 2) != 0);
}
