// jax-js: every row is one `jit` function, which is how its README says to fuse.

import { prepareTraining } from "./jax_training.mjs";
import { MODELS } from "./models.mjs";
import {
  importFromKit,
  inDtype,
  isComplex,
  kitVersion,
  readFile,
  samplesOf,
  splitParts,
} from "./protocol.mjs";

/** @typedef {(...arrays: any[]) => any} Formula */

/**
 * @param {any} jax
 * @param {import("./protocol.mjs").Row} row
 * @returns {Record<string, Record<string, Formula>>} The variants of each op.
 */
function formulas({ numpy: np, nn, lax, random, grad, vmap }, row) {
  const { axis, transposeA, transposeB } = row.options;
  return {
    matmul: {
      "": (a, b) => np.matmul(transposeA ? a.transpose() : a, transposeB ? b.transpose() : b),
    },
    add: { "": (a, b) => a.add(b) },
    negate: { "": (a) => a.neg() },
    sum_axis: { "": (a) => a.sum(axis) },
    transpose: { "": (a) => a.transpose().reshape([-1]) },
    layer_norm: { "": (x, scale, shift) => nn.standardize(x).mul(scale).add(shift) },
    attention: { "": (query, key, value) => nn.dotProductAttention(query, key, value) },
    depthwise: {
      "": (x, w) => lax.convGeneralDilated(x, w, [1, 1], "SAME", { featureGroupCount: w.shape[0] }),
    },
    chain: { "": (a, b) => np.tanh(nn.relu(a.ref.mul(b).add(a)).mul(0.5)) },
    softmax: { "": (a) => nn.softmax(a) },
    sum: {
      "": (a) => a.sum(),
      // jax-js gives a few threads to each output, so many short stages suit it best.
      staged(a) {
        let partial = a;
        while (partial.size % 64 === 0) partial = partial.reshape([64, -1]).sum(0);
        return partial.sum();
      },
    },
    conv: { "": (x, w) => lax.conv(x, w, [1, 1], "SAME") },
    sort: { "": (a) => np.sort(a) },
    cumsum: {
      "": (a) => np.cumsum(a),
      // Its scan is quadratic within each of two levels, so three short levels do less work.
      staged(a) {
        /** @type {Formula} */
        const before = (totals, axis) => np.cumsum(totals.ref, axis).sub(totals);
        const rows = np.cumsum(a.reshape([-1, 64, 64]), 2);
        const rowTotals = rows.ref.slice([], [], [63, 64]);
        const blockTotals = rowTotals.ref.sum(1, { keepdims: true });
        return rows.add(before(rowTotals, 1).add(before(blockTotals, 0))).reshape([-1]);
      },
    },
    fft: { "": (real, imag) => np.fft.fft({ real, imag }) },
    fft2: { "": (real, imag) => np.fft.fft2({ real, imag }) },
    cholesky: { "": (a) => np.linalg.cholesky(a, { symmetrizeInput: false }) },
    normal: { "": (key) => random.normal(key, row.output) },
    per_sample_gradients: {
      ""(...arrays) {
        /** @type {Formula} */
        const loss = (first, second, x, y) =>
          np.square(np.dot(np.tanh(np.dot(x, first)), second).sub(y)).sum();
        return vmap(grad(loss), [null, null, 0, 0])(...arrays);
      },
    },
  };
}

/** @returns {Promise<import("./protocol.mjs").Library>} */
export async function openJax() {
  const jax = await importFromKit("jax.mjs");
  await jax.init("webgpu");
  jax.defaultDevice("webgpu");
  return {
    version: await kitVersion("@jax-js/jax"),
    variants(row, inputs) {
      if (row.op in MODELS) return { "": () => prepareTraining(jax, row, inputs) };
      if (row.graph) return { "": async () => prepareGraph(jax, row, inputs) };
      return Object.fromEntries(
        Object.entries(formulas(jax, row)[row.op] ?? {}).map(([name, formula]) => [
          name,
          async () => prepare(jax, formula, row, inputs),
        ]),
      );
    },
  };
}

/**
 * @param {any} jax
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Input[]} inputs
 * @returns {import("./protocol.mjs").Prepared}
 */
function prepareGraph(jax, row, inputs) {
  const model = new jax.ONNXModel(readFile(row.graph ?? ""));
  return prepare(jax, (x) => model.run({ x }).y, row, inputs);
}

/**
 * @param {any} jax
 * @param {Formula} formula
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Input[]} inputs
 * @returns {import("./protocol.mjs").Prepared}
 */
function prepare(jax, formula, row, inputs) {
  const upload = () =>
    (isComplex(row) ? inputs.flatMap(splitParts) : inputs).map(({ values, shape }) =>
      jax.numpy.array(inDtype(row, values), { shape }),
    );
  const arrays = upload();
  if (row.op === "normal") arrays.push(jax.random.key(0));
  const compiled = jax.jit(formula);
  /** @type {any[]} */
  let outputs = [];
  return {
    launch() {
      for (const output of outputs) output.dispose();
      const result = compiled(...(row.transfer === "upload" ? upload() : jax.tree.ref(arrays)));
      outputs = isComplex(row) ? [result.real, result.imag] : [result];
      if (row.transfer === "readback") return result.ref.data();
      // Arrays are lazy. Asking for the buffer submits the work and, unlike a read, does not wait.
      for (const output of outputs) output.ref.gpuBufferSync();
    },
    wait: () => jax.getWebGPUDevice().queue.onSubmittedWorkDone(),
    async sample() {
      const parts = outputs.map((output) => output.ref);
      return samplesOf(row, await jax.numpy.stack(parts, -1).data());
    },
  };
}
