// Scalar functions that WGSL lacks, or defines differently from NumPy.
// A compiler may assume that NaN and infinity never occur, so they are told apart by their bits.

// `p.zero` is zero, but no compiler knows that, so it cannot fold the result or reject a NaN.
fn from_bits(bits: u32) -> f32 {
  return bitcast<f32>(bits ^ p.zero);
}

// A barrier against reassociation. With `^`, it would cancel a barrier just before it.
fn opaque(x: f32) -> f32 {
  return bitcast<f32>(bitcast<u32>(x) | p.zero);
}

fn is_nan(x: f32) -> bool {
  return f32_magnitude(x) > F32_INF;
}

fn is_inf(x: f32) -> bool {
  return f32_magnitude(x) == F32_INF;
}

fn unordered(a: f32, b: f32) -> bool {
  return max(f32_magnitude(a), f32_magnitude(b)) > F32_INF;
}

fn abs_f32(x: f32) -> f32 {
  return bitcast<f32>(f32_magnitude(x));
}

fn neg_f32(x: f32) -> f32 {
  return from_bits(bitcast<u32>(x) ^ F32_SIGN);
}

// The barriers keep `(x + big) - big` and `inf - inf` from being simplified.
fn add_f32(a: f32, b: f32) -> f32 {
  return opaque(a + b);
}

fn sub_f32(a: f32, b: f32) -> f32 {
  return opaque(opaque(a) + neg_f32(b));
}

// Comparisons and extremes use no float operation, so that infinity is safe as a bound or a filler.
fn equal_f32(a: f32, b: f32) -> bool {
  let larger = max(f32_magnitude(a), f32_magnitude(b));
  return ((bitcast<u32>(a) == bitcast<u32>(b)) & (larger <= F32_INF)) | (larger == 0u);
}

// Bits order as positive numbers do, and in reverse if either number is negative. -0 is below 0.
fn f32_precedes(a: f32, b: f32) -> bool {
  let reverse = bitcast<u32>((bitcast<i32>(a) | bitcast<i32>(b)) >> 31u);
  return (bitcast<u32>(a) ^ reverse) < (bitcast<u32>(b) ^ reverse);
}

fn less_f32(a: f32, b: f32) -> bool {
  let larger = max(f32_magnitude(a), f32_magnitude(b));
  return f32_precedes(a, b) & (larger - 1u < F32_INF);
}

fn less_equal_f32(a: f32, b: f32) -> bool {
  let larger = max(f32_magnitude(a), f32_magnitude(b));
  return (!f32_precedes(b, a) & (larger <= F32_INF)) | (larger == 0u);
}

// Of several floats, from their highest and lowest bits. The highest win unless they are a
// negative number's, and either way a NaN wins.
fn f32_highest(high: u32, low: u32) -> f32 {
  return bitcast<f32>(select(high, low, bitcast<i32>(high) <= -0x800000));
}

// As signed integers, the highest bits win unless they are a positive number's.
fn f32_lowest(high: i32, low: i32) -> f32 {
  return bitcast<f32>(select(high, low, bitcast<u32>(high) <= F32_INF));
}

fn max_f32(a: f32, b: f32) -> f32 {
  return f32_highest(max(bitcast<u32>(a), bitcast<u32>(b)), min(bitcast<u32>(a), bitcast<u32>(b)));
}

fn min_f32(a: f32, b: f32) -> f32 {
  return f32_lowest(max(bitcast<i32>(a), bitcast<i32>(b)), min(bitcast<i32>(a), bitcast<i32>(b)));
}

// WebKit's built-in takes a negative argument for zero.
fn inverse_sqrt_f32(x: f32) -> f32 {
  return from_bits(select(bitcast<u32>(inverseSqrt(x)), F32_NAN, bitcast<u32>(x) > F32_SIGN));
}

fn order_key_f32(x: f32) -> u32 {
  let size = f32_magnitude(x);
  let negative = bitcast<u32>(x) > F32_SIGN;
  return select(select(size | F32_SIGN, 0x7fffffffu - size, negative), 0xffffffffu, is_nan(x));
}

// WGSL clamps to the largest float below the integer limit, and leaves NaN open.
fn to_i32(x: f32) -> i32 {
  return select(select(i32(x), 0x7fffffffi, x >= 2147483648.0), 0i, is_nan(x));
}

fn to_u32(x: f32) -> u32 {
  return select(select(u32(x), 0xffffffffu, x >= 4294967296.0), 0u, is_nan(x) | (x <= 0.0));
}

// The half types, which are held as f32. WGSL's own conversions may round either way, may flush
// subnormals and leave overflow open, so these work on the bits.

fn float16_bits(x: f32) -> u32 {
  let size = f32_magnitude(x);
  let normal = (size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u;
  let shift = min(126u - min(size >> 23u, 112u), 31u);
  let significand = (size & 0x7fffffu) | 0x800000u;
  let tiny = (significand + (1u << (shift - 1u)) - 1u + ((significand >> shift) & 1u)) >> shift;
  let finite = select(min(normal, 0x7c00u), tiny, size < 0x38800000u);
  return select(finite, 0x7e00u, is_nan(x)) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

fn float16_from_bits(bits: u32) -> f32 {
  let size = bits & 0x7fffu;
  let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
  let tiny = bitcast<u32>(f32(size) * 0x1p-24);
  return from_bits(select(normal, tiny, size < 0x400u) | ((bits & 0x8000u) << 16u));
}

fn float16_round(x: f32) -> f32 {
  return float16_from_bits(float16_bits(x));
}

fn bfloat16_bits(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, 0x7fc0u, is_nan(x));
}

fn bfloat16_from_bits(bits: u32) -> f32 {
  return from_bits(bits << 16u);
}

fn bfloat16_round(x: f32) -> f32 {
  return bfloat16_from_bits(bfloat16_bits(x));
}

// Ways to combine the states of reductions.

// Of two (key, position) pairs, the one with the higher key, and then the lower position.
fn best_pair(a: vec2u, b: vec2u) -> vec2u {
  return select(a, b, (b.x > a.x) | ((b.x == a.x) & (b.y < a.y)));
}

fn subgroup_best_pair(pair: vec2u) -> vec2u {
  let key = subgroupMax(pair.x);
  return vec2u(key, subgroupMin(select(0xffffffffu, pair.y, pair.x == key)));
}

fn subgroup_max_f32(x: f32) -> f32 {
  return f32_highest(subgroupMax(bitcast<u32>(x)), subgroupMin(bitcast<u32>(x)));
}

fn subgroup_min_f32(x: f32) -> f32 {
  return f32_lowest(subgroupMax(bitcast<i32>(x)), subgroupMin(bitcast<i32>(x)));
}
