// The timing loop. timing.py is the same loop for the Python workers, and explains it.

import { promptChromium } from "./gpu.mjs";

const HEADROOM = 1.15;
const WARM_UP_BATCHES = 3;
const TIMED_BATCHES = 3;
const PATIENCE_BATCHES = 10;
const SLOW_MS = 500;

/** Runs batches of launches, each ended by one wait. */
export class Batches {
  launches = 0;
  #count = 1;
  #prepared;
  #leastMs;

  /**
   * @param {import("./protocol.mjs").Prepared} prepared
   * @param {number} leastMs
   */
  constructor(prepared, leastMs) {
    this.#prepared = prepared;
    this.#leastMs = leastMs;
  }

  /** @param {number} count */
  async run(count) {
    this.launches += count;
    const start = performance.now();
    for (let i = 0; i < count; i++) await this.#prepared.launch();
    await this.#prepared.wait().finally(promptChromium());
    return performance.now() - start;
  }

  warmUp() {
    return this.#take(WARM_UP_BATCHES);
  }

  /** @param {number} wakeMs */
  async measure(wakeMs) {
    for (let leftMs = wakeMs; leftMs > 0; ) leftMs -= await this.run(this.#count);
    const batchesMs = await this.#take(1 + TIMED_BATCHES);
    if (batchesMs.length > 1) batchesMs.shift();
    const sorted = batchesMs.toSorted((a, b) => a - b);
    const middle = sorted.slice((sorted.length - 1) >> 1, (sorted.length >> 1) + 1);
    return { ms: middle.reduce((a, b) => a + b) / middle.length, batchesMs };
  }

  /** @param {number} batches */
  async #take(batches) {
    const found = [];
    let spent = 0;
    while (found.length < batches) {
      const elapsed = await this.run(this.#count);
      if (elapsed < this.#leastMs) {
        this.#count = Math.ceil((this.#count * HEADROOM * this.#leastMs) / Math.max(elapsed, 0.01));
        continue;
      }
      found.push(elapsed / this.#count);
      spent += elapsed;
      const isLong = spent > PATIENCE_BATCHES * this.#leastMs;
      if (elapsed / this.#count > SLOW_MS || (isLong && found.length > 1)) break;
    }
    return found;
  }
}
