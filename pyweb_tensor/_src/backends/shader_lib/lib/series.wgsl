// The Taylor series behind the float64 functions, summed in fixed point. The variable is a fraction
// of 2^64 with its sign apart, and coefficients and sums are multiples of 2^-63.

// 1 / n!
const SERIES_FACTORIALS = array(
  vec2u(0x00000000u, 0x80000000u), vec2u(0x00000000u, 0x80000000u),
  vec2u(0x00000000u, 0x40000000u), vec2u(0x55555555u, 0x15555555u),
  vec2u(0x55555555u, 0x05555555u), vec2u(0x11111111u, 0x01111111u),
  vec2u(0x2d82d82eu, 0x002d82d8u), vec2u(0x06806807u, 0x00068068u),
  vec2u(0x00d00d01u, 0x0000d00du), vec2u(0xe3a556c7u, 0x0000171du),
  vec2u(0xc9f6ef14u, 0x0000024fu), vec2u(0xcc8acfebu, 0x00000035u),
  vec2u(0x7bb63bfeu, 0x00000004u), vec2u(0x5849184fu, 0x00000000u),
  vec2u(0x064e5d2au, 0x00000000u), vec2u(0x006b9fd0u, 0x00000000u),
  vec2u(0x0006b9fdu, 0x00000000u), vec2u(0x0000654bu, 0x00000000u),
  vec2u(0x000005a1u, 0x00000000u), vec2u(0x0000004cu, 0x00000000u),
);

// 1 / (2 n + 1)
const SERIES_ODD = array(
  vec2u(0x00000000u, 0x80000000u), vec2u(0xaaaaaaabu, 0x2aaaaaaau),
  vec2u(0x9999999au, 0x19999999u), vec2u(0x49249249u, 0x12492492u),
  vec2u(0x38e38e39u, 0x0e38e38eu), vec2u(0x2e8ba2e9u, 0x0ba2e8bau),
  vec2u(0xd89d89d9u, 0x09d89d89u), vec2u(0x88888889u, 0x08888888u),
  vec2u(0x87878788u, 0x07878787u), vec2u(0x286bca1bu, 0x06bca1afu),
  vec2u(0x18618618u, 0x06186186u), vec2u(0x42c8590bu, 0x0590b216u),
  vec2u(0xeb851eb8u, 0x051eb851u), vec2u(0x684bda13u, 0x04bda12fu),
  vec2u(0x469ee584u, 0x0469ee58u), vec2u(0x10842108u, 0x04210842u),
  vec2u(0x0f83e0f8u, 0x03e0f83eu), vec2u(0xa83a83a8u, 0x03a83a83u),
  vec2u(0x983759f2u, 0x03759f22u), vec2u(0x48348348u, 0x03483483u),
  vec2u(0xf3831f38u, 0x031f3831u), vec2u(0x2fa0be83u, 0x02fa0be8u),
);

fn fraction_mul(a: vec2u, b: vec2u) -> vec2u {
  return u64_product(a, b).zw;
}

fn fraction_square(x: Extended) -> vec2u {
  let size = extended_fraction(x);
  return fraction_mul(size, size);
}

fn series_step(sum: vec2u, z: vec2u, negative: bool, coefficient: vec2u) -> vec2u {
  return add_u64(coefficient, u64_negated_if(fraction_mul(sum, z), negative));
}

// For a sum in [1/2, 2).
fn series_value(sum: vec2u) -> Extended {
  let whole = sum.y >= 0x80000000u;
  return Extended(select(add_u64(sum, sum), sum, whole), i32(whole) - 1, false);
}

// The sum of z^n / (first + stride n)! for n < terms.
fn series_factorial(z: vec2u, negative: bool, first: i32, stride: i32, terms: i32) -> Extended {
  var sum = vec2u();
  for (var n = terms - 1; n >= 0; n--) {
    sum = series_step(sum, z, negative, SERIES_FACTORIALS[first + stride * n]);
  }
  return series_value(sum);
}

// atan(x) if `circular`, and else atanh(x).
fn series_inverse_tangent(x: Extended, circular: bool, terms: i32) -> Extended {
  let z = fraction_square(x);
  var sum = vec2u();
  for (var n = terms - 1; n >= 0; n--) {
    sum = series_step(sum, z, circular, SERIES_ODD[n]);
  }
  return extended_mul(x, series_value(sum));
}
