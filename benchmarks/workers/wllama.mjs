// wllama, which is llama.cpp on WebGPU, on the decoding rows. The times are llama.cpp's own.

import { importFromKit, job, kitVersion, readFile } from "./protocol.mjs";

const TOKENS = 32; // At its pace, fewer than ours give as steady a time.

/** @returns {Promise<import("./protocol.mjs").SelfTimed>} */
export async function openWllama() {
  const { Wllama } = await importFromKit("wllama/index.min.js");
  return { version: await kitVersion("@wllama/wllama"), timer: (row) => prepare(Wllama, row) };
}

/**
 * @param {any} Wllama
 * @param {import("./protocol.mjs").Row} row
 */
async function prepare(Wllama, row) {
  const listing = /** @type {string} */ (row.graph);
  const { files, prompts, context, firstLetter } = JSON.parse(
    new TextDecoder().decode(readFile(listing)),
  );
  const pieces = new Blob([readFile(listing.replace(/json$/, "bin"))]);
  const model = new Wllama({ default: "/kit/wllama/wllama.wasm" }, { skipVersionCheck: true });
  model.setCompat(null);
  await model.loadModel(
    files.map((/** @type {[number, number, number][]} */ runs) => joined(pieces, runs)),
    { n_ctx: context, n_gpu_layers: 99, n_parallel: 1 },
  );

  /** @param {string} prompt @param {number} count */
  async function generate(prompt, count) {
    const start = performance.now();
    const options = { prompt, max_tokens: count, temperature: 0, cache_prompt: false };
    const { choices, timings } = await model.createCompletion(options);
    return {
      tokens: Array.from(choices[0].text, (letter) => String(letter).charCodeAt(0) - firstLetter),
      wholeMs: performance.now() - start,
      promptMs: timings.prompt_ms,
      ms: timings.predicted_per_token_ms,
    };
  }

  if (job.cold) {
    return async () => {
      const { tokens, wholeMs } = await generate(prompts[0], 1);
      return { samples: [tokens], figures: { ms: wholeMs } };
    };
  }
  for (const prompt of prompts) await generate(prompt, 4);
  return async () => {
    const count = Math.min(TOKENS, row.output[0] ?? 0);
    const [short, long] = [await generate(prompts[0], count), await generate(prompts[1], count)];
    await model.exit();
    return {
      samples: [short.tokens, long.tokens],
      figures: {
        ms: short.ms,
        prompt_ms: short.promptMs,
        long_ms: long.ms,
        long_prompt_ms: long.promptMs,
      },
    };
  };
}

/**
 * A file of runs of pieces. They share their memory, so gigabytes cost nothing.
 * @param {Blob} pieces
 * @param {[number, number, number][]} runs Each has a start, a size and a count.
 */
function joined(pieces, runs) {
  return new Blob(
    runs.flatMap(([start, size, count]) => Array(count).fill(pieces.slice(start, start + size))),
  );
}
