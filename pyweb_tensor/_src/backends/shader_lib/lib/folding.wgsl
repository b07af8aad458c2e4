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
