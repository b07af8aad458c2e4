// The task loop of the JavaScript libraries.

import { closeSync, openSync, readSync } from "node:fs";
import { countDispatches, requestAdapter } from "./gpu.mjs";
import { emit, job, sizeOf } from "./protocol.mjs";
import { measure } from "./timing.mjs";

/**
 * Reports every variant of every task, going on after a failure.
 * @param {import("./protocol.mjs").Library} library
 */
export async function runTasks(library) {
  const { info } = await requestAdapter();
  emit({ about: `${library.version} on ${info.device} (${info.description})` });
  const dispatches = countDispatches();

  for (const task of job.tasks) {
    emit({ start: task });
    const row = /** @type {import("./protocol.mjs").Row} */ (job.rows[task]);
    const variants = library.variants(row, readInputs(row));
    for (const [variant, prepare] of Object.entries(variants)) {
      try {
        emit({ result: { task, variant, ...(await timeVariant(prepare, dispatches)) } });
      } catch (error) {
        console.error(error);
        emit({ result: { task, variant, problem: `failed: ${error}` } });
      }
    }
  }
}

/** @param {import("./protocol.mjs").Row} row */
function readInputs(row) {
  const file = openSync(row.file, "r");
  const inputs = row.inputs.map((shape) => {
    const values = new Float32Array(sizeOf(shape));
    readSync(file, values);
    return { shape, values };
  });
  closeSync(file);
  return inputs;
}

/**
 * @param {() => Promise<import("./protocol.mjs").Prepared>} prepare
 * @param {() => number} dispatches
 */
async function timeVariant(prepare, dispatches) {
  const start = performance.now();
  const prepared = await prepare();
  const loadMs = performance.now() - start;
  try {
    const before = dispatches();
    const { ms, firstMs, batchesMs, launches } = await measure(prepared);
    const each = (dispatches() - before) / launches;
    if (each < 1) throw new Error(`work was cached or ran on the CPU: ${each} dispatches a launch`);
    return {
      samples: await prepared.sample(),
      batches_ms: batchesMs,
      figures: { ms, load_ms: loadMs, first_ms: firstMs, dispatches: each },
    };
  } finally {
    await prepared.dispose();
  }
}
