// TF.js on its WebGPU or its Wasm backend, with images in its native channels-last layout.

import { MODELS } from "./models.mjs";
import { importFromKit, kitVersion, samplesOf } from "./protocol.mjs";
import { prepareTraining } from "./tfjs_training.mjs";

/**
 * @typedef {object} Formula
 * @property {(...tensors: any[]) => any} run The part that is timed.
 * @property {(...tensors: any[]) => any[]} [before] Turns the row's inputs into `run`'s.
 * @property {(tensor: any) => any} [after] Turns `run`'s output into the row's.
 */

/**
 * @param {any} tf
 * @param {import("./protocol.mjs").Row} row
 * @returns {Record<string, Record<string, Formula>>} The variants of each op.
 */
function formulas(tf, row) {
  const { axis, transposeA, transposeB } = row.options;
  /** @type {(y: any) => any} */
  const channelsFirst = (y) => tf.transpose(y, [0, 3, 1, 2]);
  /** @type {(x: any) => any} */
  const swapHeads = (x) => tf.transpose(x, [0, 2, 1, 3]);
  return {
    matmul: {
      "": {
        before: (a, b) => [
          a.rank > 1 ? a : tf.expandDims(a, 0),
          b.rank > 1 ? b : tf.expandDims(b, 1),
        ],
        run: (a, b) => tf.matMul(a, b, transposeA, transposeB),
      },
    },
    add: { "": { run: (a, b) => tf.add(a, b) } },
    negate: { "": { run: (a) => tf.neg(a) } },
    sum_axis: { "": { run: (a) => tf.sum(a, axis) } },
    transpose: { "": { run: (a) => tf.transpose(a) } },
    layer_norm: {
      "": {
        run(x, scale, shift) {
          const { mean, variance } = tf.moments(x, 1, true);
          const spread = tf.rsqrt(tf.add(variance, 1e-5));
          return tf.add(tf.mul(tf.mul(tf.sub(x, mean), spread), scale), shift);
        },
      },
    },
    attention: {
      "": {
        before: (query, ...rest) => [tf.mul(query, query.shape[3] ** -0.5), ...rest].map(swapHeads),
        run: (query, key, value) =>
          tf.matMul(tf.softmax(tf.matMul(query, key, false, true)), value),
        after: swapHeads,
      },
    },
    depthwise: {
      "": {
        before: (x, w) => [tf.transpose(x, [0, 2, 3, 1]), tf.transpose(w, [2, 3, 0, 1])],
        run: (x, w) => tf.depthwiseConv2d(x, w, 1, "same"),
        after: channelsFirst,
      },
    },
    chain: {
      "": {
        before: (a, b) => [a, b, tf.scalar(0.5)],
        run: (a, b, half) => tf.tanh(tf.mul(tf.relu(tf.add(tf.mul(a, b), a)), half)),
      },
    },
    softmax: { "": { run: (a) => tf.softmax(a) } },
    sum: {
      "": { run: (a) => tf.sum(a) },
      // TF.js gives one workgroup to each output, so a plain sum leaves the card idle.
      staged: { run: (a) => tf.sum(tf.sum(tf.reshape(a, [-1, 4096]), 1)) },
    },
    conv: {
      "": {
        before: (x, w) => [tf.transpose(x, [0, 2, 3, 1]), tf.transpose(w, [2, 3, 1, 0])],
        run: (x, w) => tf.conv2d(x, w, 1, "same"),
        after: channelsFirst,
      },
    },
    // It sorts only by `topk`, which puts the largest first.
    sort: { "": { run: (a) => tf.topk(a, a.size).values, after: (y) => tf.reverse(y) } },
    cumsum: { "": { run: (a) => tf.cumsum(a) } },
    // It transforms only the last axis. The result is left transposed.
    fft2: {
      "": {
        before: (a) => [tf.complex(...tf.unstack(a, 2))],
        run: (a) => tf.spectral.fft(tf.transpose(tf.spectral.fft(a))),
        after: (y) => tf.transpose(tf.stack([tf.real(y), tf.imag(y)], 2), [1, 0, 2]),
      },
    },
  };
}

/** @returns {Promise<import("./protocol.mjs").Library>} */
export async function openTfjs() {
  const tf = await importFromKit("tfjs.mjs");
  tf.enableProdMode();
  if (!(await tf.setBackend("webgpu"))) throw new Error("TF.js could not start its WebGPU backend");
  return libraryOf(tf);
}

/** @returns {Promise<import("./protocol.mjs").Library>} */
export async function openTfjsWasm() {
  const tf = await importFromKit("tfjs-wasm/tfjs.mjs");
  tf.enableProdMode();
  tf.env().set("WASM_HAS_MULTITHREAD_SUPPORT", false);
  tf.setWasmPaths("/kit/tfjs-wasm/");
  if (!(await tf.setBackend("wasm"))) throw new Error("TF.js could not start its Wasm backend");
  return { ...(await libraryOf(tf)), isOnCpu: true };
}

/**
 * @param {any} tf
 * @returns {Promise<import("./protocol.mjs").Library>}
 */
async function libraryOf(tf) {
  return {
    version: await kitVersion("@tensorflow/tfjs-core"),
    variants(row, inputs) {
      /** @param {boolean} isPacked */
      const train = (isPacked) => () =>
        prepareTraining(tf, row, inputs, isPacked, () => finish(tf));
      if (row.op in MODELS) return { "": train(false), packed: train(true) };
      return Object.fromEntries(
        Object.entries(formulas(tf, row)[row.op] ?? {}).map(([name, formula]) => [
          name,
          async () => prepare(tf, formula, row, inputs),
        ]),
      );
    },
  };
}

/**
 * @param {any} tf
 * @param {Formula} formula
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Input[]} inputs
 * @returns {import("./protocol.mjs").Prepared}
 */
function prepare(tf, { run, before = (...tensors) => tensors, after = (y) => y }, row, inputs) {
  const upload = () => before(...inputs.map(({ values, shape }) => tf.tensor(values, shape)));
  const tensors = tf.tidy(upload);
  /** @type {any} */
  let output;
  return {
    launch() {
      output?.dispose();
      output = tf.tidy(() => run(...(row.transfer === "upload" ? upload() : tensors)));
      if (row.transfer === "readback") return output.data();
    },
    wait: () => finish(tf),
    async sample() {
      const result = after(output);
      const samples = samplesOf(row, await result.data());
      if (result !== output) result.dispose();
      return samples;
    },
  };
}

/**
 * TF.js submits every 15 dispatches or at a read. This submits the rest without paying for a read.
 * @param {any} tf
 * @returns {Promise<unknown>}
 */
async function finish(tf) {
  if (tf.getBackend() === "wasm") return;
  const backend = tf.backend();
  backend.ensureCommandEncoderReady();
  backend.endComputePassEncoder();
  backend.submitQueue();
  return backend.queue.onSubmittedWorkDone();
}
