"""Fourier transforms, as passes of Stockham's algorithm between two arrays.

After transforms of length `p.done`, a pass of radix R leaves ones R times as long. It treats the
array as columns of R elements, which are `p.stride` apart in its source and `p.span` apart in its
result. A large radix is taken in stages of the same form, through workgroup memory.
"""

from functools import lru_cache
from math import cos, prod, sin, tau

from pyweb_tensor._src.backends.shader_lib.text import Block, fill, wgsl_type
from pyweb_tensor._src.backends.webgpu.codegen.routines.numbers import entry_work, term_work
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Typed
from pyweb_tensor._src.compiler.ir import Whole
from pyweb_tensor._src.graph.dtypes import complex64, complex128, complex_dtype, float32, to_bits
from pyweb_tensor._src.graph.primitives.fourier import FFT, REAL_FFT, small_factors
from pyweb_tensor._src.graph.sizes import ceil_div, round_up

# Small Fourier transforms as straight-line code, and the arithmetic that they are written in.

# An inverse transform is a forward one between two conjugations, which `fetch` and `put` make.
# `twiddle(k, n)` is exp(-2 pi i k / n), and `turned` multiplies by -i.
ARITHMETIC = {
    complex64: """
alias Value = vec2f;
fn plus(a: Value, b: Value) -> Value { return a + b; }
fn minus(a: Value, b: Value) -> Value { return a - b; }
fn times(a: Value, b: Value) -> Value { return mul_c64(a, b); }
fn halved(a: Value) -> Value { return 0.5 * a; }
fn turned(a: Value) -> Value { return Value(a.y, -a.x); }
fn mirrored(a: Value) -> Value { return Value(a.x, -a.y); }
fn real_only(a: Value) -> Value { return Value(a.x, 0.0); }
fn twiddle(k: u32, n: u32) -> Value { return root_c64(k, n); }
fn directed(a: Value) -> Value { return select(a, mirrored(a), p.inverse != 0u); }
fn fetch(at: u32) -> Value { return directed(source[at]); }
fn put(at: u32, a: Value) { result[at] = directed(a * bitcast<f32>(p.scale)); }
""",
    complex128: """
alias Value = vec4u;
fn plus(a: Value, b: Value) -> Value { return add_c128(a, b); }
fn minus(a: Value, b: Value) -> Value { return sub_c128(a, b); }
fn times(a: Value, b: Value) -> Value { return mul_c128(a, b); }
fn halved(a: Value) -> Value { return Value(mul_f64(a.xy, F64_HALF), mul_f64(a.zw, F64_HALF)); }
fn turned(a: Value) -> Value { return Value(a.zw, neg_f64(a.xy)); }
fn mirrored(a: Value) -> Value { return Value(a.xy, neg_f64(a.zw)); }
fn real_only(a: Value) -> Value { return Value(a.xy, 0u, 0u); }
fn twiddle(k: u32, n: u32) -> Value { return roots[k * (p.order / n)]; }
fn directed(a: Value) -> Value { return select(a, mirrored(a), p.inverse != 0u); }
fn fetch(at: u32) -> Value { return directed(source[at]); }
fn put(at: u32, a: Value) { result[at] = directed(a); }
""",
}


def twiddles(block: Block, radix: int, k: str, n: str) -> list[str]:
    """The powers of `twiddle(k, n)` from 1 up to `radix`. None is more than one product deep."""
    powers = [""]
    for power in range(1, radix):
        low = power % 4
        if low in (0, power):
            powers.append(block.let(f"twiddle({power}u * {k}, {n})"))
        else:
            powers.append(block.let(f"times({powers[power - low]}, {powers[low]})"))
    return powers[1:]


def butterfly(block: Block, x: list[str]) -> list[str]:
    """The forward transform of a few values. Only sizes 2 and 4 suit double precision."""
    n = len(x)
    if n == 2:
        return [block.let(f"{op}({x[0]}, {x[1]})") for op in ("plus", "minus")]
    ways = next((factor for factor in (4, 2, 3) if factor < n and n % factor == 0), None)
    if ways is None:
        return _odd_butterfly(block, x)
    parts = [butterfly(block, x[way::ways]) for way in range(ways)]
    columns = [
        butterfly(block, [_rotated(block, part[k], way * k, n) for way, part in enumerate(parts)])
        for k in range(n // ways)
    ]
    return [column[way] for way in range(ways) for column in columns]


def _odd_butterfly(block: Block, x: list[str]) -> list[str]:
    """Terms k and n - k share their cosines, and have opposite sines."""
    n = len(x)
    half = range(1, n // 2 + 1)
    sums = {j: block.let(f"{x[j]} + {x[-j]}") for j in half}
    differences = {j: block.let(f"turned({x[j]} - {x[-j]})") for j in half}
    result = [block.let(" + ".join([x[0], *sums.values()]))] * n
    for k in half:
        cosines = (f"{cos(tau * j * k / n)} * {sums[j]}" for j in half)
        even = block.let(" + ".join([x[0], *cosines]))
        odd = block.let(" + ".join(f"{sin(tau * j * k / n)} * {differences[j]}" for j in half))
        result[k], result[-k] = block.let(f"{even} + {odd}"), block.let(f"{even} - {odd}")
    return result


def _rotated(block: Block, value: str, k: int, n: int) -> str:
    quarters, rest = divmod(4 * k, n)
    if rest:
        return block.let(f"times({value}, Value({cos(tau * k / n)}, {-sin(tau * k / n)}))")
    return block.let("turned(" * quarters + value + ")" * quarters)


THREADS = 64
MAX_THREADS = 256
TILE = 2048  # The elements that fit in workgroup memory.
MAX_STAGE = 16  # The elements that a thread holds.
MAX_STRIDED = 256  # A tile of this radix still reads 64 consecutive bytes.
MAX_UNROLLED_PRIME = 7
# Below this size, passes have one stage, so that a few shaders serve all lengths.
MIN_TILED_SIZE = 2**14

_PASS = """
var<workgroup> tile: array<Value, $size>;

// Spreads every power-of-two stride over the memory banks.
fn slot(at: u32) -> u32 { return at ^ (((at >> 4u) ^ (at >> 8u)) & 15u); }

fn start(column: u32, step: u32) -> u32 {
  return column / step * step * ${radix}u + column % step;
}

@compute @workgroup_size($threads)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  var x: array<Value, $held>;
  $stages
}
"""

_STAGE = """
{
  // Neighboring threads go the way that memory does: along a column, or across the columns.
  let along = $along;
  let lane = select(thread % ${columns}u, thread / ${group_size}u, along);
  let member = select(thread / ${columns}u, thread % ${group_size}u, along);
  let column = group * ${columns}u + lane;
  let is_active = thread < ${columns}u * ${group_size}u && column < p.columns;
  if (is_active) {
    let first = $source;
    $loads
  }
  $barrier
  if (is_active) {
    let n = p.done * ${before}u * ${radix}u;
    if (n > ${radix}u) {
      let k = column % p.span / p.inner + member % ${before}u * p.done;
      $twiddles
    }
    let place = member / ${before}u * ${before}u * ${radix}u + member % ${before}u;
    let first = $target;
    $stores
  }
}
"""

_ONE_EACH = f"""
@compute @workgroup_size({THREADS})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {{
  let at = group_number(id) * {THREADS}u + thread;
  if (at < p.size) {{ put(at, element(at)); }}
}}
"""

# A pass of any radix, straight from the definition.
_SUMS = """
fn element(at: u32) -> Value {
  let n = p.done * p.radix;
  let column = at / (p.span * p.radix) * p.span + at % p.span;
  let first = column / p.stride * p.stride * p.radix + column % p.stride;
  let k = at / p.inner % n;
  var sum = fetch(first);
  var power = 0u;
  for (var term = 1u; term < p.radix; term++) {
    power += k;
    power -= select(0u, n, power >= n);
    sum = plus(sum, times(fetch(first + term * p.stride), twiddle(power, n)));
  }
  return sum;
}
"""

# Between the spectrum of a real row, and that of its pairs taken as `p.half` complex numbers.
_UNTANGLE = """
fn element(at: u32) -> Value {
  let inverse = p.inverse != 0u;
  let width = p.half + u32(!inverse);
  let source_width = p.half + u32(inverse);
  let first = at / width * source_width;
  let k = at % width;
  var a = fetch(first + select(k, 0u, k == source_width));
  var b = mirrored(fetch(first + select(p.half - k, 0u, p.half - k == source_width)));
  if (inverse && k == 0u) {
    a = real_only(a);
    b = real_only(b);
  }
  let sum = plus(plus(a, b), times(turned(minus(a, b)), twiddle(k, 2u * p.half)));
  return select(halved(sum), sum, inverse);
}
"""


def _split(n: int, limit: int) -> tuple[int, ...]:
    """Few factors of about the same size, up to `limit`, largest first."""
    primes = small_factors(n)[0][::-1]
    for count in range(1, len(primes) + 1):
        factors = [1] * count
        for prime in primes:
            factors[factors.index(min(factors))] *= prime
        if max(factors) <= limit:
            return tuple(sorted(factors, reverse=True))
    return ()


def _columns(stages: tuple[int, ...]) -> int:
    """How many columns a workgroup takes, or 0 if it cannot take one."""
    radix = prod(stages)
    if len(stages) == 1:
        return THREADS
    return min(TILE // radix, MAX_THREADS * min(stages) // radix)


@lru_cache(maxsize=64)
def _write_pass(stages: tuple[int, ...]) -> str:
    radix, columns = prod(stages), _columns(stages)
    text = "workgroupBarrier();".join(_write_stage(stages, at) for at in range(len(stages)))
    return fill(
        _PASS,
        size=round_up(columns * radix, 16),
        radix=radix,
        threads=columns * radix // min(stages),
        held=max(stages),
        stages=text,
    )


def _write_stage(stages: tuple[int, ...], at: int) -> str:
    whole, radix, before = prod(stages), stages[at], prod(stages[:at])
    group_size = whole // radix
    is_first, is_last = at == 0, at == len(stages) - 1
    held = [f"x[{term}]" for term in range(radix)]
    load = "fetch(first + {}u * p.stride)" if is_first else "tile[slot(first + {}u)]"
    store = "put(first + {}u * p.span, {});" if is_last else "tile[slot(first + {}u)] = {};"
    twiddled, stores = Block(), Block()
    for x, factor in zip(held[1:], twiddles(twiddled, radix, "k", "n"), strict=True):
        twiddled.lines.append(f"{x} = times({x}, {factor});")
    for term, value in enumerate(butterfly(stores, held)):
        stores.lines.append(store.format(term * before, value))
    in_tile = f"lane * {whole}u"
    return fill(
        _STAGE,
        along="p.stride < 4u" if is_first else "p.span < 4u" if is_last else "true",
        columns=_columns(stages),
        group_size=group_size,
        before=before,
        radix=radix,
        source="start(column, p.stride) + member * p.stride" if is_first else f"{in_tile} + member",
        loads="\n".join(f"{x} = {load.format(term * group_size)};" for term, x in enumerate(held)),
        barrier="" if is_first or is_last else "workgroupBarrier();",
        twiddles=twiddled,
        target="start(column, p.span) + place * p.span" if is_last else f"{in_tile} + place",
        stores=stores,
    )


class _Chain:
    """The dispatches of one transform, each of which reads what the one before it wrote."""

    def __init__(self, recipe: Recipe, size: int) -> None:
        self._recipe = recipe
        self._size = size
        self._dtype = complex_dtype(recipe.result.dtype)
        self._steps: list[tuple[str, str, int, dict[str, int]]] = []

    def add_each(self, name: str, element: str, size: int, **params: int) -> None:
        groups = ceil_div(size, THREADS)
        self._steps.append((name, element + _ONE_EACH, groups, {"size": size, **params}))

    def add_passes(self, n: int, inner: int) -> None:
        unrolled = MAX_UNROLLED_PRIME if self._dtype is complex64 else 2
        summed = [prime for prime in small_factors(n)[0] if prime > unrolled]
        done = 1
        for stages in [*self._passes(n // prod(summed), inner), *((prime,) for prime in summed)]:
            radix = prod(stages)
            name, columns = f"fft_{radix}", self._size // radix
            layout = {"done": done, "inner": inner, "span": done * inner}
            layout["stride"] = n // radix * inner
            if radix in summed:
                self.add_each(name, _SUMS, self._size, radix=radix, **layout)
            else:
                groups = ceil_div(columns, _columns(stages))
                self._steps.append(
                    (name, _write_pass(stages), groups, layout | {"columns": columns})
                )
            done *= radix

    def _passes(self, n: int, inner: int) -> list[tuple[int, ...]]:
        """The radices of each pass's stages."""
        if self._dtype is not complex64:
            return [(radix,) for radix in _split(n, 4)]
        if self._size < MIN_TILED_SIZE:
            return [(radix,) for radix in _split(n, MAX_STAGE)]
        if inner == 1 and n > 1 and _columns(_split(n, MAX_STAGE)):
            return [_split(n, MAX_STAGE)]
        return [_split(radix, MAX_STAGE) for radix in _split(n, MAX_STRIDED)]

    def dispatch(self) -> None:
        recipe = self._recipe
        source, *roots = recipe.sources
        tables = {"roots": roots[0]} if roots else {}
        element = wgsl_type(self._dtype)
        arrays: list[Whole] = [recipe.result]
        if len(self._steps) > 1:
            arrays.append(recipe.scratch(self._dtype, self._size))
        for left, (name, main, groups, params) in reversed(list(enumerate(self._steps[::-1]))):
            result = arrays[left % 2]
            terms = 4 * params.get("radix", 2)  # Only a pass of sums is given its radix.
            each = 2 * entry_work(self._dtype) + terms * term_work(self._dtype)
            recipe.dispatch(
                name,
                ARITHMETIC[self._dtype] + main,
                groups,
                work=each * self._size / groups,
                writes={"result": Typed(result, element)},
                reads={"source": Typed(source, element)} | tables,
                inverse=int(recipe.arg.direction.inverse),
                scale=to_bits(1.0 if left else recipe.arg.direction.scale, float32),
                order=roots[0].size if roots else 0,
                **params,
            )
            source = result


def _fft(recipe: Recipe) -> None:
    n, *later = recipe.result.shape[recipe.arg.axis :]
    chain = _Chain(recipe, recipe.result.size)
    chain.add_passes(n, prod(later))
    chain.dispatch()


def _real_fft(recipe: Recipe) -> None:
    inverse = recipe.arg.direction.inverse
    signal = recipe.result if inverse else recipe.sources[0]
    half = signal.shape[recipe.arg.axis] // 2
    chain = _Chain(recipe, signal.size // 2)
    if inverse:
        chain.add_each("fft_tangle", _UNTANGLE, signal.size // 2, half=half)
    chain.add_passes(half, 1)
    if not inverse:
        chain.add_each("fft_untangle", _UNTANGLE, recipe.result.size, half=half)
    chain.dispatch()


RECIPES = {FFT: _fft, REAL_FFT: _real_fft}
