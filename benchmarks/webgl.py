"""Time the WebGL2 back end beside TF.js's, in one browser.

Run it with `make bench-webgl`. The two take turns, batch by batch, so that other work on the
machine slows both alike. It fails if a result is wrong, or if TF.js is quicker.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyodide.code import run_js
from pyodide.ffi import run_sync, to_js

import pyweb_tensor as pw

SCRIPTS = (
    "@tensorflow/tfjs-core/dist/tf-core.es2017.min.js",
    "@tensorflow/tfjs-backend-webgl/dist/tf-backend-webgl.es2017.min.js",
)
BATCH_SECONDS = 0.3
SAMPLES = 64
TOLERANCE = 1e-4  # Of the largest sampled value.
LEVEL = 0.95  # A ratio of speeds that is within the noise of one.

# Launches `count` times, and reads one element of the last result, as `_ours` does.
THEIR_BATCH = """(work, a, b, count) => tf.tidy(() => {
    for (let launch = 1; launch < count; launch++) tf.tidy(() => void work(a, b));
    const result = work(a, b);
    tf.slice(result, result.shape.map(() => 0), result.shape.map(() => 1)).dataSync();
})"""


class Work(NamedTuple):
    ours: Callable[[Any, Any], Any]
    theirs: str
    expected: Callable[[Any, Any, Any], Any]  # From the inputs in float64, at some indices.


MATMUL = Work(
    lambda a, b: a @ b,
    "(a, b) => tf.matMul(a, b)",
    lambda a, b, at: (a[at[0]] * b.T[at[1]]).sum(1),
)
CHAIN = Work(
    lambda a, b: ((a * b + a).relu() * 0.5).tanh(),
    "(a, b) => tf.tanh(tf.mul(tf.relu(tf.add(tf.mul(a, b), a)), 0.5))",
    lambda a, b, at: np.tanh(np.maximum(a[at] * b[at] + a[at], 0) * 0.5),
)
ROWS = {
    "matmul 256": (MATMUL, (256, 256)),
    "matmul 512": (MATMUL, (512, 512)),
    "matmul 1024": (MATMUL, (1024, 1024)),
    "chain 1M": (CHAIN, (2**20,)),
    "chain 4M": (CHAIN, (2**22,)),
}


def _ours(work: Work, a: pw.Tensor, b: pw.Tensor, count: int) -> None:
    for _ in range(count):
        result = work.ours(a, b)
        pw.eval(result)
    result[(0,) * result.ndim].item()


def _seconds(batch: Callable[[int], None], count: int) -> float:
    start = time.perf_counter()
    batch(count)
    return (time.perf_counter() - start) / count


def compare(tf: Any, work: Work, shape: tuple[int, ...], batches: int) -> list[float]:
    """The median milliseconds of ours and of theirs, once both results are checked."""
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, np.float32) for _ in range(2)]
    a, b = map(pw.tensor, arrays)
    theirs = [tf.tensor(to_js(array.reshape(-1)), to_js(shape)) for array in arrays]
    function = run_js(work.theirs)

    at = tuple(random.integers(0, size, SAMPLES) for size in shape)
    expected = work.expected(arrays[0].astype(np.float64), arrays[1].astype(np.float64), at)
    result = function(*theirs)
    for found in (work.ours(a, b).numpy(), np.asarray(result.dataSync().to_py()).reshape(shape)):
        np.testing.assert_allclose(found[at], expected, atol=TOLERANCE * abs(expected).max())

    runs = [partial(_ours, work, a, b), partial(run_js(THEIR_BATCH), function, *theirs)]
    counts = [math.ceil(BATCH_SECONDS / min(_seconds(run, 1), _seconds(run, 1))) for run in runs]
    times = [list(map(_seconds, runs, counts)) for _ in range(batches)]
    tf.dispose(to_js([*theirs, result]))
    return [1e3 * statistics.median(column) for column in zip(*times, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", type=Path, help="a node_modules folder that has TF.js")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--batches", type=int, default=5)
    options = parser.parse_args()

    for script in SCRIPTS:
        run_js((options.modules / script).read_text("utf-8"))
    tf = run_js("tf")
    tf.env().set("SOFTWARE_WEBGL_ENABLED", True)
    run_sync(tf.setBackend("webgl"))
    if tf.getBackend() != "webgl" or tf.env().getNumber("WEBGL_VERSION") != 2:
        sys.exit("TF.js did not get a WebGL2 context")
    pw.set_default_device("webgl")
    print(f"Adapter: {pw.default_device().name}\nTF.js {tf.version_core}\n")
    print("| Row | pyweb_tensor, ms | TF.js, ms | Speed against TF.js |\n| --- | --- | --- | --- |")
    ratios = []
    for name in options.rows:
        ours, theirs = compare(tf, *ROWS[name], options.batches)
        ratios.append(theirs / ours)
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ratios[-1]:.2f} |", flush=True)
    return int(min(ratios) < LEVEL)


if __name__ == "__main__":
    sys.exit(main())
