"""The shaders for attention's gradient, which compute the weights again and never store one.

In the first, a workgroup owns a tile of queries and takes it past the keys, with a running softmax.
That gives the queries' gradient, and what normalizes each one's weights. In the second it owns a
tile of keys, and takes it past the queries. So no two workgroups add to one result.

A quad of scores is four of the workgroup's own against one of the others, and a quad of sums four
columns of one of its own.
"""

from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.text import LANES, Block, fill
from pyweb_tensor._src.backends.webgpu.codegen.attention import SOFTMAX, highest_of
from pyweb_tensor._src.backends.webgpu.codegen.routines.recipe import Recipe, Recipes, Typed
from pyweb_tensor._src.graph.dtypes import float32
from pyweb_tensor._src.graph.functions.attention_gradient import DIFFERENTIATE
from pyweb_tensor._src.graph.sizes import ceil_div

TILE, DEPTH, GROUP_SIZE = 64, 16, 8
OTHERS = range(TILE // GROUP_SIZE)  # Of a thread. Its `j`th is `x + j * GROUP_SIZE` in the tile.

_MAIN = """
$softmax
const TILE = 64u;
const COLUMN_QUADS = ${columns}u / 4u;
// A line has 16 quads of one factor, then the other's. Two more spread the lines over the banks.
const LINE = 16u + max(COLUMN_QUADS, 16u) + 2u;

var<workgroup> tile: array<Quad, 16u * LINE>;
var<workgroup> told: array<array<Quad, 17>, 8>;
var<private> batch: u32;
var<private> thread: u32;

$fetches

// A thread fetches four quads along the depth, and puts them in four lines.
fn put_factors(block: mat4x4f) {
  let lines = transpose(block);
  let at = thread % 4u * LINE + thread / 4u;
  tile[at] = lines[0];
  tile[at + 4u * LINE] = lines[1];
  tile[at + 8u * LINE] = lines[2];
  tile[at + 12u * LINE] = lines[3];
}

fn put_columns(quad: u32, columns: Quad) {
  tile[quad / COLUMN_QUADS * LINE + 16u + quad % COLUMN_QUADS] = columns;
}

fn row_of(m: u32) -> u32 {
  return batch * p.queries + min(m, p.queries - 1u);
}

fn scores_of(products: Quad, scale: f32, m: vec4u, key: vec4u) -> Quad {
  var scores = products * (scale * SHRINK);
  $mask
  let is_seen = (m < vec4(p.queries)) & (key < min(m + p.reach, vec4(p.keys)));
  return select(Quad(HIDDEN), scores, is_seen);
}

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
  let group = group_number(id);
  if (group >= p.groups) { return; }
  thread = index % 128u;
  let n0 = group % p.column_tiles * COLUMN_QUADS;
  batch = group / p.column_tiles % p.batches;
  let number = group / p.column_tiles / p.batches;

  // Member `x` of thread group `y`.
  let x = (thread & 1u) | ((thread >> 1u) & 6u);
  let y = ((thread >> 1u) & 1u) | (thread / 16u * 2u);
  $start
  let own = own0 + y * 4u + vec4(0u, 1u, 2u, 3u);
  $declare

  var next = fetch_scores(own0, first, 0u);
  for (var other0 = first; other0 < end; other0 += TILE) {
    $clear
    $multiply
    $weigh
    $mix
  }
  $finish
}
"""

_FETCH_FACTORS = """
fn fetch_$name(own0: u32, other0: u32, d0: u32) -> mat4x4f {
  let d = d0 + thread % 4u;
  let quad = thread / 4u % 16u;
  if (d >= $quads) { return mat4x4f(); }
  if (thread < 64u) {
    let places = own0 + quad * 4u + vec4(0u, 1u, 2u, 3u);
    let at = (batch * $own_length + min(places, vec4($own_length - 1u))) * $quads + d;
    return mat4x4f($own[at.x], $own[at.y], $own[at.z], $own[at.w]);
  }
  let places = other0 + quad % 8u + quad / 8u * 32u + vec4(0u, 8u, 16u, 24u);
  let at = (batch * $length + min(places, vec4($length - 1u))) * $quads + d;
  return mat4x4f($other[at.x], $other[at.y], $other[at.z], $other[at.w]);
}
"""

_FETCH_COLUMNS = """
fn columns_of_$name(other0: u32, n0: u32, quad: u32) -> Quad {
  let place = other0 + quad / COLUMN_QUADS;
  let n = n0 + quad % COLUMN_QUADS;
  if (place >= $length || n >= $quads) { return Quad(); }
  return $name[(batch * $length + place) * $quads + n];
}
"""

# Each piece is fetched while the one before it is multiplied.
_MULTIPLY = """\
for (var d0 = 0u; d0 < $quads; d0 += 4u) {
  put_factors(next);
  workgroupBarrier();
  if (d0 + 4u < $quads) {
    next = fetch_$name(own0, other0, d0 + 4u);
  } else {
    $fetch_next
  }
  $terms
  workgroupBarrier();
}"""

_MIX = """\
for (var piece = 0u; piece < TILE; piece += 16u) {
  $put
  workgroupBarrier();
  if (piece + 16u < TILE) {
    $fetch_more
  } else {
    $fetch_next
  }
  $terms
  workgroupBarrier();
}"""

_MASK = """\
var start = 0u;
var rest = batch;
$locate
let at = start + min(m, vec4(p.queries - 1u)) * p.mask_down
  + min(key, vec4(p.keys - 1u)) * p.mask_across;
scores = Quad(opaque(scores.x + bias_of(mask[at.x])), opaque(scores.y + bias_of(mask[at.y])),
              opaque(scores.z + bias_of(mask[at.z])), opaque(scores.w + bias_of(mask[at.w])));"""

# Of the workgroups that own queries. Causal work is longest at the end, so that comes first.

_QUERIES_START = """\
let own0 = ((p.queries - 1u) / TILE - number) * TILE;
let first = 0u;
let end = min(own0 + TILE - 1u + p.reach, p.keys);
let words = array(rows[row_of(own0 + y * 4u)], rows[row_of(own0 + y * 4u + 1u)],
                  rows[row_of(own0 + y * 4u + 2u)], rows[row_of(own0 + y * 4u + 3u)]);
let mean = bitcast<Quad>(vec4(words[0].x, words[1].x, words[2].x, words[3].x));
let scale = bitcast<f32>(words[0].y);
let seeds = vec4(words[0].z, words[1].z, words[2].z, words[3].z);
let threshold = words[0].w;
var top = Quad(LOWEST);
var total = Quad();"""

_QUERIES_WEIGH = """\
$score
told[x][y] = $highest;
workgroupBarrier();
let before = top;
for (var member = 0u; member < 8u; member++) { top = max(top, told[member][y]); }
let fade = weights_of(before - top);
total *= fade;
$fade
$weigh"""

_QUERIES_FINISH = """\
told[x][y] = total;
workgroupBarrier();
total = Quad();
for (var member = 0u; member < 8u; member++) { total += told[member][y]; }
let share = 1.0 / select(total, Quad(1.0), total == Quad());
if (n0 == 0u && x < 4u && own[x % 4u] < p.queries) {
  norms[row_of(own[x % 4u])] = vec2(top[x % 4u], share[x % 4u]);
}"""

# Of those that own keys.

_KEYS_START = """\
let own0 = number * TILE;
let first = select(0u, own0, p.reach == 1u);
let end = p.queries;
let scale = bitcast<f32>(rows[row_of(0u)].y);"""

_KEYS_WEIGH = """\
{
  let m = other0 + x + ${offset}u;
  let words = rows[row_of(m)];
  let norm = norms[row_of(m)];
  let weights = weights_of(scores_of(s$j, scale, vec4(m), own) - norm.x) * norm.y;
  let is_kept = $is_kept;
  s$j = select(Quad(), weights, is_kept);
  t$j = weights * (select(Quad(), t$j, is_kept) - bitcast<f32>(words.x));
}"""


class _Array(NamedTuple):
    """An operand: how many rows it has in a batch, and how many quads in a row."""

    name: str
    length: str
    quads: str


Q, K = _Array("q", "p.queries", "p.key_quads"), _Array("k", "p.keys", "p.key_quads")
G, V = _Array("g", "p.queries", "p.value_quads"), _Array("v", "p.keys", "p.value_quads")


class _Sum(NamedTuple):
    """The gradient of `of`: the others' rows of `mixed`, weighed by the registers `weights`."""

    of: _Array
    weights: str
    mixed: _Array
    factor: str


class _Writer:
    """The registers `s` have the scores, and `t` the gradient of the weights and then of those."""

    def __init__(
        self, owns_queries: bool, columns: int, mask_rank: int | None, drops: bool
    ) -> None:
        self.owns_queries, self.columns = owns_queries, columns
        self.mask_rank, self.drops = mask_rank, drops
        self.quads = range(columns // GROUP_SIZE // LANES)
        self.cells = [*product(range(LANES), self.quads)]
        self.sums = [_Sum(V, "s", G, "1.0"), _Sum(K, "t", Q, "scale")]
        if owns_queries:
            self.sums = [_Sum(Q, "t", K, "scale * share[{row}]")]

    def write(self) -> str:
        pairs = {"scores": (Q, K), "weights": (G, V)}
        fetches = [fill(_FETCH_COLUMNS, **own.mixed._asdict()) for own in self.sums]
        for name, pair in pairs.items():
            own, other = pair if self.owns_queries else pair[::-1]
            names = {"own": own.name, "own_length": own.length, "other": other.name}
            fetches.append(fill(_FETCH_FACTORS, **other._asdict() | names | {"name": name}))
        following = [self._fetch_columns(own, "other0") for own in self.sums]
        following.append("next = fetch_scores(own0, other0 + TILE, 0u);")
        multiply = [
            _multiply("scores", "s", K.quads, "next = fetch_weights(own0, other0, 0u);"),
            _multiply("weights", "t", V.quads, following[0]),
        ]
        sums = [_sum(own, *cell) for own, cell in product(self.sums, self.cells)]
        return fill(
            _MAIN,
            softmax=SOFTMAX,
            columns=self.columns,
            fetches="".join(fetches),
            mask=self._mask(),
            start=_QUERIES_START if self.owns_queries else _KEYS_START,
            declare="\n".join(f"var {name} = Quad();" for name in sums),
            clear="\n".join(f"var {name}{j} = Quad();" for name, j in product("st", OTHERS)),
            multiply="\n".join(multiply),
            weigh=self._weigh_keys() if self.owns_queries else self._weigh_queries(),
            mix="\n".join(map(self._mix, self.sums, following[1:])),
            finish="\n".join([_QUERIES_FINISH * self.owns_queries, *map(self._store, self.sums)]),
        )

    def _mask(self) -> str:
        if self.mask_rank is None:
            return ""
        steps = [
            f"start += rest % p.size{axis} * p.mask{axis}; rest /= p.size{axis};"
            for axis in reversed(range(self.mask_rank))
        ]
        return fill(_MASK, locate="\n".join(steps))

    def _is_kept(self, seeds: str, keys: str, threshold: str) -> str:
        return f"survives({seeds}, {keys}, {threshold})" if self.drops else "vec4(true)"

    def _weigh_keys(self) -> str:
        keys = [f"vec4(other0 + x + {j * GROUP_SIZE}u)" for j in OTHERS]
        weigh = []
        for j, key in enumerate(keys):
            kept = f"select(Quad(), t{j}, {self._is_kept('seeds', key, 'threshold')})"
            weigh.append(f"s{j} = weights_of(s{j} - top); total += s{j};")
            weigh.append(f"t{j} = s{j} * ({kept} - mean);")
        return fill(
            _QUERIES_WEIGH,
            score="\n".join(f"s{j} = scores_of(s{j}, scale, own, {keys[j]});" for j in OTHERS),
            highest=highest_of([f"s{j}" for j in OTHERS]),
            fade="\n".join(f"{_sum(self.sums[0], r, c)} *= fade[{r}];" for r, c in self.cells),
            weigh="\n".join(weigh),
        )

    def _weigh_queries(self) -> str:
        is_kept = self._is_kept("vec4(words.z)", "own", "words.w")
        return "\n".join(
            fill(_KEYS_WEIGH, j=j, offset=j * GROUP_SIZE, is_kept=is_kept) for j in OTHERS
        )

    def _fetch_columns(self, own: _Sum, first: str) -> str:
        return "\n".join(
            f"next[{at}] = columns_of_{own.mixed.name}({first}, n0, thread + {at * 128}u);"
            for at in self.quads
        )

    def _mix(self, own: _Sum, fetch_next: str) -> str:
        put = [f"put_columns(thread + {at * 128}u, next[{at}]);" for at in self.quads]
        for j in OTHERS:
            piece, line = divmod(j * GROUP_SIZE, DEPTH)
            store = f"tile[(x + {line}u) * LINE + y] = {own.weights}{j};"
            put.append(f"if (piece == {piece * DEPTH}u) {{ {store} }}")
        terms = [(_sum(own, row, quad), f"Quad(a[{row}])", f"b{quad}") for row, quad in self.cells]
        return fill(
            _MIX,
            put="\n".join(put),
            fetch_more=self._fetch_columns(own, "other0 + piece + 16u"),
            fetch_next=fetch_next,
            terms=_outer_products(terms, len(self.quads)),
        )

    def _store(self, own: _Sum) -> str:
        name, length, quads = own.of
        lines = []
        for row, quad in self.cells:
            n = f"n0 + x + {quad * GROUP_SIZE}u"
            place = f"p.by_{name} + (batch * {length} + own[{row}]) * {quads} + {n}"
            value = f"{_sum(own, row, quad)} * ({own.factor.format(row=row)})"
            lines.append(
                f"if (own[{row}] < {length} && {n} < {quads}) {{ found[{place}] = {value}; }}"
            )
        return "\n".join(lines)


def _sum(own: _Sum, row: int, quad: int) -> str:
    return f"by_{own.of.name}{row}_{quad}"


def _multiply(name: str, registers: str, quads: str, fetch_next: str) -> str:
    terms = [(f"{registers}{j}", "a", f"Quad(b{j // LANES}[{j % LANES}])") for j in OTHERS]
    products = _outer_products(terms, len(OTHERS) // LANES)
    return fill(_MULTIPLY, name=name, quads=quads, fetch_next=fetch_next, terms=products)


def _outer_products(terms: list[tuple[str, str, str]], quads: int) -> Block:
    """For each line of the tile, add products of its quads `a`, `b0` and so on to their sums."""
    body, loop = Block(), Block()
    body.lines.append("let a = tile[line * LINE + y];")
    body.lines += [
        f"let b{at} = tile[line * LINE + {16 + at * GROUP_SIZE}u + x];" for at in range(quads)
    ]
    body.lines += [f"{total} = fma({a}, {b}, {total});" for total, a, b in terms]
    loop.nest(f"for (var line = 0u; line < {DEPTH}u; line++)", body)
    return loop


@lru_cache(maxsize=64)
def _write(owns_queries: bool, columns: int, mask_rank: int | None, drops: bool) -> str:
    return _Writer(owns_queries, columns, mask_rank, drops).write()


def _differentiate(recipe: Recipe) -> None:
    (*batch, queries, value_width), (*_, keys, width), strides, is_causal, drops = recipe.arg
    *operands, rows = recipe.sources[:5]
    q, k, _, _ = operands
    reads = {name: Typed(x, "vec4f") for name, x in zip("qkvg", operands, strict=True)}
    reads["rows"] = Typed(rows, "vec4u")
    found = {"found": Typed(recipe.result, "vec4f")}
    norms = {"norms": Typed(recipe.scratch(float32, 2 * prod(batch) * queries), "vec2f")}
    params = {
        "batches": prod(batch),
        "queries": queries,
        "keys": keys,
        "key_quads": width // LANES,
        "value_quads": value_width // LANES,
        "reach": 1
        if is_causal
        else keys + 1,  # A query sees the keys before its own place plus this.
        "by_q": 0,
        "by_k": q.size // LANES,
        "by_v": (q.size + k.size) // LANES,
    }
    if strides:
        reads["mask"] = Typed(recipe.sources[5], "f32")
        params |= {"mask_down": strides[-2], "mask_across": strides[-1]}
        for axis, size in enumerate(batch):
            params |= {f"size{axis}": size, f"mask{axis}": strides[axis]}
    for owns_queries, own, others in (True, queries, keys), (False, keys, queries):
        widest = width if owns_queries else max(width, value_width)
        most = 128 if owns_queries else 64  # The keys' workgroups have two sums in registers.
        columns = min(max(1 << (widest - 1).bit_length(), 32), most)
        tiles = ceil_div(widest, columns)
        recipe.dispatch(
            "attention gradient",
            _write(owns_queries, columns, len(batch) if strides else None, drops),
            prod(batch) * ceil_div(own, TILE) * tiles,
            work=1.5 * TILE * (others + TILE) * (width + value_width + 2 * columns + 32),
            writes=found | norms if owns_queries else found,
            reads=reads if owns_queries else reads | norms,
            column_tiles=tiles,
            **params,
        )


RECIPES: Recipes = {DIFFERENTIATE: _differentiate}
