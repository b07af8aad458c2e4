// Random numbers. Each sampler takes 64 bits, and one that needs more uses them as a key.

fn threefry_round(x: vec2u, count: u32) -> vec2u {
  let sum = x.x + x.y;
  return vec2u(sum, ((x.y << count) | (x.y >> (32u - count))) ^ sum);
}

fn threefry_rounds(x: vec2u, counts: vec4u) -> vec2u {
  let half = threefry_round(threefry_round(x, counts.x), counts.y);
  return threefry_round(threefry_round(half, counts.z), counts.w);
}

fn threefry(key: vec2u, counter: vec2u) -> vec2u {
  let parity = key.x ^ key.y ^ 0x1bd11bdau;
  let first = vec4u(13u, 15u, 26u, 6u);
  let second = vec4u(17u, 29u, 16u, 24u);
  var x = threefry_rounds(counter + key, first) + vec2u(key.y, parity + 1u);
  x = threefry_rounds(x, second) + vec2u(parity, key.x + 2u);
  x = threefry_rounds(x, first) + vec2u(key.x, key.y + 3u);
  x = threefry_rounds(x, second) + vec2u(key.y, parity + 4u);
  return threefry_rounds(x, first) + vec2u(parity, key.x + 5u);
}

fn random_bits(bits: vec2u) -> vec2u {
  return bits;
}

fn random_uniform(bits: vec2u) -> f32 {
  return f32(bits.y >> 8u) * 0x1p-24;
}

// Uniform between -1/2 and 1/2, and never zero.
fn random_centered(word: u32) -> f32 {
  return f32(bitcast<i32>(word)) * 0x1p-32 + 0x1p-33;
}

// -log(u). Near 1, u - 1 is the word read as signed, which keeps the bits that u would lose.
fn random_exponential(bits: vec2u) -> f32 {
  let offset = bitcast<u32>(f32(bits.y) * 0x1p-32 + 0x1p-33) - LOG_SQRT_HALF_BITS;
  let k = bitcast<i32>(offset) >> 23u;
  let scaled = bitcast<f32>((offset & F32_FRACTION) + LOG_SQRT_HALF_BITS);
  let f = select(scaled - 1.0, random_centered(bits.y), k == 0);
  return f32(k) * -LOG_LN2 - log_reduced(f);
}

// Box and Muller's method. The polynomial is sqrt(2) sin(pi t), to a relative 6e-9.
fn random_normal(bits: vec2u) -> f32 {
  let t = random_centered(bits.x);
  let s = t * t;
  let tail = 3.60634271 + s * (-0.846039257 + s * 0.109681371);
  let sine = t * (4.44288291 + s * (-7.30824509 + s * tail));
  return sqrt(random_exponential(bits)) * sine;
}

fn random_up_to(bits: vec2u, most: u32) -> u32 {
  let low = add_u64(u32_product(bits.x, most), vec2u(bits.x, 0u));
  let high = add_u64(u32_product(bits.y, most), vec2u(bits.y, 0u));
  return add_u64(high, vec2u(low.y, 0u)).y;
}

fn random_up_to_wide(key: vec2u, most: vec2u) -> vec2u {
  let bits = threefry(key, vec2u());
  let count = add_u64(most, vec2u(1u, 0u));
  let high = u64_product(bits, count);
  let middle = add_u64(high.xy, u64_product(threefry(key, vec2u(1u, 0u)), count).zw);
  let scaled = add_u64(high.zw, vec2u(u32(less_u64(middle, high.xy)), 0u));
  return select(scaled, bits, u64_is_zero(count));
}

// log(1 + t) less its terms up to the cube, which would cancel in the tests for acceptance.
fn random_log_tail(t: f32) -> f32 {
  if abs(t) > 0.4 {
    return log1p_f32(t) - t * (1.0 - t * (0.5 - t / 3.0));
  }
  var sum = 0.0;
  for (var power = 19; power >= 4; power--) {
    sum = -t * sum - 1.0 / f32(power);
  }
  return sum * (t * t) * (t * t);
}

fn random_gamma(key: vec2u, d: f32) -> f32 {
  for (var trial = 0u; trial < 64u; trial++) {
    let x = random_normal(threefry(key, vec2u(trial, 0u)));
    let t = x * inverseSqrt(9.0 * d);
    let height = -random_exponential(threefry(key, vec2u(trial, 1u)));
    if (t > -1.0) & (height < 3.0 * d * random_log_tail(t)) {
      return x;
    }
  }
  return 0.0;
}

// The logarithm of the Poisson probability of mean + excess, from Stirling's series if it is large.
fn random_log_poisson(mean: f32, excess: f32) -> f32 {
  let k = round(mean + excess);
  if k < 16.0 {
    var factorial = 1.0;
    for (var factor = 2; factor <= i32(k); factor++) {
      factorial *= f32(factor);
    }
    return k * log_f32(mean) - mean - log_f32(factorial);
  }
  let t = excess / mean;
  let deviance = excess * t * (0.5 - t / 6.0 + t * t / 3.0) + k * random_log_tail(t);
  return -deviance - 0.5 * log_f32(6.283185307 * k) - 1.0 / (12.0 * k);
}

// Up to a constant.
fn random_log_binomial(n: f32, mean: f32, excess: f32) -> f32 {
  var sum = 0.0;
  for (var side = 0; side < 2; side++) {
    let terms = select(vec2f(mean, excess), vec2f(n - mean, -excess), side == 1);
    sum += random_log_poisson(terms.x, terms.y);
  }
  return sum;
}

fn random_binomial_search(key: vec2u, n: f32, chance: f32) -> i32 {
  let first = exp_f32(n * log1p_f32(-chance));
  let odds = chance / (1.0 - chance);
  for (var trial = 0u; trial < 64u; trial++) {
    var rest = random_uniform(threefry(key, vec2u(trial, 0u)));
    var mass = first;
    for (var k = 0.0; k <= min(n, 63.0); k += 1.0) {
      rest -= mass;
      if rest < 0.0 {
        return i32(k);
      }
      mass *= (n - k) * odds / (k + 1.0);
    }
  }
  return 0;
}

// Candidates are offsets from the mean's whole part, so that they are exact however large that is.
fn random_binomial(key: vec2u, n: f32, chance: f32) -> i32 {
  let mean = opaque(n * chance);
  if mean < 10.0 {
    return random_binomial_search(key, n, chance);
  }
  let base = floor(mean);
  let fraction = opaque(mean - base);
  let spread = sqrt(mean * (1.0 - chance));
  let b = 1.15 + 2.53 * spread;
  let a = -0.0873 + 0.0248 * b + 0.01 * chance;
  let peak = random_log_binomial(n, mean, floor(fraction + chance) - fraction);
  for (var trial = 0u; trial < 64u; trial++) {
    let bits = threefry(key, vec2u(trial, 0u));
    let u = random_centered(bits.x);
    let edge = max(0.5 - abs(u), 0x1p-26);
    let offset = floor((2.0 * a / edge + b) * u + fraction + 0.5);
    if (offset >= -base) & (offset <= n - base) & (abs(offset) < 64.0 * spread) {
      let hat = (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b);
      let height = log_f32(hat) - random_exponential(bits);
      if height <= random_log_binomial(n, mean, offset - fraction) - peak {
        return i32(base) + i32(offset);
      }
    }
  }
  return 0;
}
