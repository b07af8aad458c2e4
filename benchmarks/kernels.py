"""The same kernels in Python and in hand-written WGSL, and the cost of a launch."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.work import Floats, Shape, Work

KERNELS = ("mandelbrot", "nbody", "tiled-matmul", "collatz", "trial-division")
LAUNCH, LAUNCHES = "kernel-launch", 100  # The row makes so many.
STEPS, SOFTENING, TILE, THREADS = 256, 0.01, 16, 64
COLLATZ_STARTS = 100_000  # No path from below this leaves int32.

_WGSL = {
    "mandelbrot": """
override n: u32;
@group(0) @binding(0) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= n || id.y >= n) { return; }
  let c = vec2f(id.xy) * (3.0 / f32(n)) - vec2f(2.0, 1.5);
  var z = vec2f();
  var steps = 0;
  for (; steps < 256 && z.x * z.x + z.y * z.y < 4.0; steps++) {
    z = vec2f(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
  }
  out[id.y * n + id.x] = f32(steps);
}""",
    "nbody": """
override n: u32;
@group(0) @binding(0) var<storage, read_write> out: array<f32>;
@group(0) @binding(1) var<storage> bodies: array<vec4f>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= n) { return; }
  let here = bodies[id.x].xyz;
  var pull = vec3f();
  for (var j = 0u; j < n; j++) {
    let gap = bodies[j].xyz - here;
    let inverse = inverseSqrt(dot(gap, gap) + 0.01);
    pull += gap * (bodies[j].w * inverse * inverse * inverse);
  }
  for (var k = 0u; k < 3u; k++) { out[3u * id.x + k] = pull[k]; }
}""",
    "tiled-matmul": """
override n: u32;
@group(0) @binding(0) var<storage, read_write> c: array<f32>;
@group(0) @binding(1) var<storage> a: array<f32>;
@group(0) @binding(2) var<storage> b: array<f32>;
var<workgroup> left: array<array<f32, 16>, 16>;
var<workgroup> right: array<array<f32, 16>, 16>;
@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) at: vec3u) {
  var total = 0.0;
  for (var start = 0u; start < n; start += 16u) {
    left[at.y][at.x] = select(0.0, a[id.y * n + start + at.x], id.y < n && start + at.x < n);
    right[at.y][at.x] = select(0.0, b[(start + at.y) * n + id.x], start + at.y < n && id.x < n);
    workgroupBarrier();
    for (var k = 0u; k < 16u; k++) { total += left[at.y][k] * right[k][at.x]; }
    workgroupBarrier();
  }
  if (id.y < n && id.x < n) { c[id.y * n + id.x] = total; }
}""",
    "collatz": """
override n: u32;
@group(0) @binding(0) var<storage, read_write> out: array<i32>;
@group(0) @binding(1) var<storage> numbers: array<i32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= n) { return; }
  var x = numbers[id.x];
  var steps = 0;
  for (; x > 1; steps++) { x = select(x >> 1u, 3 * x + 1, (x & 1) == 1); }
  out[id.x] = steps;
}""",
    "trial-division": """
override n: u32;
@group(0) @binding(0) var<storage, read_write> out: array<i32>;
@group(0) @binding(1) var<storage> numbers: array<i32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= n) { return; }
  let x = u32(numbers[id.x]);
  var d = 2u;
  while (d * d <= x && x % d != 0u) { d++; }
  out[id.x] = i32(d);
}""",
}


def _collatz_steps(x: int) -> int:
    steps = 0
    while x > 1:
        x = 3 * x + 1 if x % 2 else x // 2
        steps += 1
    return steps


def _last_trial(x: int) -> int:
    d = 2
    while d * d <= x and x % d:
        d += 1
    return d


@cache
def python_kernels(pw: Any) -> dict[str, Any]:
    def mandelbrot(out: Any) -> None:
        row, column = pw.global_id()
        step = 3.0 / out.shape[0]
        cx, cy = column * step - 2.0, row * step - 1.5
        x, y, steps = 0.0, 0.0, 0
        while steps < STEPS and x * x + y * y < 4.0:
            x, y = x * x - y * y + cx, 2.0 * x * y + cy
            steps += 1
        out[row, column] = steps

    def nbody(out: Any, bodies: Any) -> None:
        i = pw.global_id(0)
        here, pull = pw.vec4(bodies[i]).xyz, pw.vec3(0.0)
        for j in range(bodies.shape[0]):
            other = pw.vec4(bodies[j])
            gap = other.xyz - here
            inverse = 1 / math.sqrt(gap.dot(gap) + SOFTENING)
            pull += gap * (other.w * inverse**3)
        out[i] = pull

    def tiled_matmul(c: Any, a: Any, b: Any) -> None:
        (row, column), (y, x) = pw.global_id(), pw.local_id()
        left, right = pw.shared_array((TILE, TILE)), pw.shared_array((TILE, TILE))
        total = 0.0
        for start in range(0, a.shape[1], TILE):
            left[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
            inside = start + y < b.shape[0] and column < b.shape[1]
            right[y, x] = b[start + y, column] if inside else 0
            pw.barrier()
            for k in range(TILE):
                total += left[y, k] * right[k, x]
            pw.barrier()
        if row < c.shape[0] and column < c.shape[1]:
            c[row, column] = total

    def collatz(out: Any, numbers: Any) -> None:
        i = pw.global_id(0)
        out[i] = _collatz_steps(numbers[i])

    def trial_division(out: Any, numbers: Any) -> None:
        i = pw.global_id(0)
        out[i] = _last_trial(numbers[i])

    def saxpy(out: Any, x: Any, y: Any, a: float) -> None:
        i = pw.global_id(0)
        if i < out.shape[0]:
            out[i] = a * x[i] + y[i]

    return {
        "mandelbrot": pw.kernel(mandelbrot),
        "nbody": pw.kernel(nbody),
        "tiled-matmul": pw.kernel(tiled_matmul, workgroup=(TILE, TILE)),
        "collatz": pw.kernel(collatz),
        "trial-division": pw.kernel(trial_division),
        LAUNCH: pw.kernel(saxpy),
    }


def _in_python(name: str, grid: Shape, pw: Any, out: Any, *inputs: Any) -> Any:
    python_kernels(pw)[name](out, *inputs, grid=grid)
    return out


def _in_wgsl(name: str, groups: Shape, pw: Any, out: Any, *inputs: Any) -> Any:
    pw.wgsl(_WGSL[name], constants={"n": len(out)})(out, *inputs, workgroups=groups)
    return out


def _launch(pw: Any, out: Any, x: Any, y: Any) -> Any:
    saxpy = python_kernels(pw)[LAUNCH]
    for _ in range(LAUNCHES):
        saxpy(out, x, y, 2.0, grid=THREADS)
    return out


def _escape(index: Shape, out: Floats) -> float:
    c = complex(index[1], index[0]) * 3 / len(out) - complex(2, 1.5)
    z, steps = 0j, 0
    while steps < STEPS and abs(z) < 2:
        z, steps = z * z + c, steps + 1
    return steps


def _pull(index: Shape, _: Floats, bodies: Floats) -> float:
    gaps = bodies[:, :3].astype(np.float64) - bodies[index[0], :3]
    weights = bodies[:, 3] * ((gaps**2).sum(1) + SOFTENING) ** -1.5
    return float(np.sum(gaps[:, index[1]] * weights))


def _product(index: Shape, _: Floats, a: Floats, b: Floats) -> float:
    return float(np.sum(a[index[0]].astype(np.float64) * b[:, index[1]]))


def _count_to(end: int, _: Floats, numbers: Floats) -> None:
    numbers[:] = np.arange(len(numbers)) % end


def _both(
    name: str, shapes: tuple[Shape, ...], grid: Shape, width: int, **rest: Any
) -> dict[str, Work]:
    runs = {
        "python": partial(_in_python, name, grid),
        "wgsl": partial(_in_wgsl, name, tuple(size // width for size in grid)),
    }
    return {
        f"{language}-{name}": Work(name, shapes, shapes[0], run, **rest)
        for language, run in runs.items()
    }


def _of_integers(
    name: str, function: Callable[[int], int], count: int, end: int
) -> dict[str, Work]:
    def expected(index: Shape, _: Floats, numbers: Floats) -> float:
        return function(int(numbers[index]))

    exact = {"dtype": "token", "adjust": partial(_count_to, end), "tolerance": 0}
    return _both(name, ((count,),) * 2, (count,), THREADS, expected=expected, **exact)


def kernel_rows(small: bool) -> dict[str, Work]:
    """The first input of each is its output, which it overwrites."""
    side, bodies, n, numbers = (64, 128, 32, 256) if small else (4096, 65536, 2048, 4_000_000)
    image = side, side
    # Next to the set's edge, rounding changes the number of steps.
    rows = _both("mandelbrot", (image,), image, 8, expected=_escape, tolerance=0.1)
    rows |= _both("nbody", ((bodies, 3), (bodies, 4)), (bodies,), THREADS, expected=_pull)
    rows |= _both("tiled-matmul", ((n, n),) * 3, (n, n), TILE, expected=_product)
    rows |= _of_integers("collatz", _collatz_steps, numbers, COLLATZ_STARTS)
    rows |= _of_integers("trial-division", _last_trial, numbers, numbers)
    shapes = ((THREADS,),) * 3
    rows[LAUNCH] = Work(LAUNCH, shapes, shapes[0], _launch, lambda at, _, x, y: 2 * x[at] + y[at])
    return rows
