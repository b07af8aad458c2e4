// The command loop of the JavaScript libraries. tasks.py is the same for the Python workers.

import { countDispatches, requestAdapter } from "./gpu.mjs";
import { browser, exchange, job, readFile, sizeOf } from "./protocol.mjs";
import { Batches } from "./timing.mjs";

/** @typedef {() => Promise<object>} Timer Times work that is ready, and gives the measurement. */

const dispatches = countDispatches();

/**
 * Obeys the runner, going on after a failure.
 * @param {import("./protocol.mjs").Library | import("./protocol.mjs").SelfTimed} library
 */
export async function serve(library) {
  const card = library.isOnCpu ? "the CPU" : (await requestAdapter()).info.description;
  /** @type {Map<string, [string, Timer][]>} */
  const timers = new Map();
  /** @type {object} */
  let answer = { about: `${library.version} (${browser}) on ${card}` };
  for (;;) {
    const { prepare, measure: task } = JSON.parse(await exchange(JSON.stringify(answer)));
    if (prepare) {
      timers.set(prepare, await prepareVariants(library, prepare));
      answer = {};
    } else {
      const results = [];
      for (const [variant, timer] of timers.get(task) ?? []) {
        results.push({ task, variant, ...(await timer().catch(failure)) });
      }
      timers.delete(task);
      answer = { results };
    }
  }
}

/** @param {unknown} error */
function failure(error) {
  console.error(error);
  return { problem: `failed: ${error}` };
}

/**
 * A cold start has only the first variant, as the others would find their shaders compiled.
 * @param {import("./protocol.mjs").Library | import("./protocol.mjs").SelfTimed} library
 * @param {string} task
 * @returns {Promise<[string, Timer][]>}
 */
async function prepareVariants(library, task) {
  const row = /** @type {import("./protocol.mjs").Row} */ (job.rows[task]);
  if ("timer" in library) {
    return [["", await library.timer(row).catch((error) => () => Promise.reject(error))]];
  }
  /** @type {[string, Timer][]} */
  const timers = [];
  for (const [variant, prepare] of Object.entries(library.variants(row, readInputs(row)))) {
    if (job.cold) return [[variant, () => timeFirstResult(prepare)]];
    const timer = await warmUp(prepare, row, library).catch((error) => () => Promise.reject(error));
    timers.push([variant, timer]);
  }
  return timers;
}

/** @param {import("./protocol.mjs").Row} row */
function readInputs(row) {
  let end = 0;
  return row.inputs.map((shape) => {
    const start = end;
    end += 4 * sizeOf(shape);
    return { shape, values: new Float32Array(readFile(row.file).buffer.slice(start, end)) };
  });
}

/** @param {() => Promise<import("./protocol.mjs").Prepared>} prepare */
async function timeFirstResult(prepare) {
  const start = performance.now();
  const prepared = await prepare();
  await prepared.launch();
  const samples = await prepared.sample();
  return { samples, figures: { ms: performance.now() - start } };
}

/**
 * @param {() => Promise<import("./protocol.mjs").Prepared>} prepare
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Library} library
 * @returns {Promise<Timer>}
 */
async function warmUp(prepare, row, { isOnCpu }) {
  const prepared = await prepare();
  const batches = new Batches(prepared, row.batch_ms);
  await batches.run(1);
  await batches.warmUp();
  const samples = await prepared.sample();
  return async () => {
    const before = dispatches();
    batches.launches = 0;
    const { ms, batchesMs } = await batches.measure(row.wake_ms);
    const each = (dispatches() - before) / batches.launches;
    if (each < 1 && !isOnCpu) {
      throw new Error(`work was cached or ran on the CPU: ${each} dispatches a launch`);
    }
    return { samples, batches_ms: batchesMs, figures: { ms, dispatches: each } };
  };
}
