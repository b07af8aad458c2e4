"""The rows and targets of the "wasm" device. benchmarks/wasm.mjs runs this in Pyodide."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from pyodide.ffi import to_js

import pyweb_tensor as pw
from benchmarks.protocol import Job
from benchmarks.workers.timing import measure

FORMULAS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "matmul": lambda xp, a, b: a @ b,
    "chain": lambda xp, a, b: xp.tanh(xp.maximum(a * b + a, 0) * 0.5),
}
SAMPLED_ROWS = 4


class Row:
    def __init__(self, name: str, side: int) -> None:
        self.name, self.side, self.formula = name, side, FORMULAS[name]
        rng = np.random.default_rng(0)
        self.a, self.b = (rng.standard_normal((side, side), np.float32) for _ in range(2))
        right = self.b if name == "matmul" else self.b[-SAMPLED_ROWS:]
        self.expected = self.formula(np, self.a[-SAMPLED_ROWS:].astype(np.float64), right)

    async def ours(self, threads: int) -> float:
        await pw.init("wasm", threads=threads)
        a, b = pw.tensor(self.a), pw.tensor(self.b)
        self._check(self.formula(pw, a, b).numpy())
        return await self._time(f"ours on {threads}", lambda: pw.eval(self.formula(pw, a, b)), 3)

    async def numpy(self) -> float:
        return await self._time("NumPy", lambda: self.formula(np, self.a, self.b), 1)

    async def tfjs(self, prepare: Any) -> float:
        peer = prepare(self.name, self.side, to_js(self.a.ravel()), to_js(self.b.ravel()))
        self._check(np.asarray(peer.result().to_py()).reshape(self.side, self.side))
        return await self._time("TF.js", peer.launch, 3)

    def _check(self, result: Any) -> None:
        np.testing.assert_allclose(result[-SAMPLED_ROWS:], self.expected, rtol=1e-4, atol=1e-3)

    async def _time(self, library: str, launch: Callable[[], object], batches: int) -> float:
        job = cast(Job, {"batches": batches, "batch_ms": 80})
        timing = await measure(job, launch, pw.synchronize_async)
        print(f"{self.name} {self.side} x {self.side}, {library}: {timing.ms:.2f} ms", flush=True)
        return timing.ms


async def main(prepare_peer: Any, small: bool) -> bool:
    """Whether every target is met. Small sizes only try the command, and meet them all."""
    sides = (64, 64, 128) if small else (512, 2048, 1536)
    product, chain, large = map(Row, ("matmul", "chain", "matmul"), sides)
    our_product, our_chain = await product.ours(1), await chain.ours(1)
    ratios = {
        "matmul over NumPy": (await product.numpy() / our_product, 20),
        "matmul over TF.js": (await product.tfjs(prepare_peer) / our_product, 1),
        "chain over NumPy": (await chain.numpy() / our_chain, 5),
        "chain over TF.js": (await chain.tfjs(prepare_peer) / our_chain, 0),
        "two threads over one": (await large.ours(1) / await large.ours(2), 1.6),
    }
    await large.ours(8)
    for name, (ratio, target) in ratios.items():
        verdict = f", target {target}: {'met' if ratio >= target else 'MISSED'}" if target else ""
        print(f"{name}: {ratio:.2f} times{verdict}")
    return small or all(ratio >= target for ratio, target in ratios.values())
