// The timing loop. timing.py is the same loop for the Python workers.

import { job } from "./protocol.mjs";

// Aim a little over the minimum, so that jitter does not spoil batches.
const HEADROOM = 1.1;
const WARM_UP_BATCHES = 3;
// A launch with nothing to compile counts as slow at this share of `job.slow_ms`.
const SLOW_WARM_SHARE = 0.1;

/**
 * Times batches of launches, each ended by one wait. Batches that are too short only warm up, and
 * so do the first few of the others. Under `job.slow_ms`, a slow library gets one timed launch.
 * @param {import("./protocol.mjs").Prepared} prepared
 */
export async function measure({ launch, wait }) {
  let launches = 0;

  /** @param {number} count */
  async function runBatch(count) {
    launches += count;
    const start = performance.now();
    for (let i = 0; i < count; i++) await launch();
    await wait();
    return performance.now() - start;
  }

  const firstMs = await runBatch(1);
  if (job.slow_ms && firstMs > job.slow_ms) {
    return { ms: firstMs, firstMs, batchesMs: [firstMs], launches };
  }
  const batchesMs = [];
  let count = 1;
  while (batchesMs.length < WARM_UP_BATCHES + job.batches) {
    const elapsed = await runBatch(count);
    if (job.slow_ms && elapsed / count > job.slow_ms * SLOW_WARM_SHARE) {
      return { ms: elapsed / count, firstMs, batchesMs: [elapsed / count], launches };
    }
    if (elapsed >= job.batch_ms) batchesMs.push(elapsed / count);
    else count = Math.ceil((count * HEADROOM * job.batch_ms) / elapsed);
  }
  batchesMs.splice(0, WARM_UP_BATCHES);
  const ms = [...batchesMs].sort((a, b) => a - b)[batchesMs.length >> 1];
  return { ms, firstMs, batchesMs, launches };
}
