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
