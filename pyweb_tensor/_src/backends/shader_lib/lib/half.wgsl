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
