// ONNX Runtime Web decoding: the keys and values stay on the GPU, and only the token is read.

import { readFile, samplesOf } from "./protocol.mjs";

/**
 * Graph capture needs fixed shapes, which a growing cache does not have.
 * @param {any} ort
 * @param {string} graph
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Input[]} inputs
 * @returns {Promise<import("./protocol.mjs").Prepared>}
 */
export async function prepareDecoding(ort, graph, row, [prompt]) {
  const session = await ort.InferenceSession.create(readFile(graph), {
    executionProviders: ["webgpu"],
    preferredOutputLocation: "gpu-buffer",
  });
  /** @type {string[]} */
  const names = session.inputNames.slice(2);
  const empty = new ort.Tensor("float32", [], [1, row.options.heads, 0, row.options.headWidth]);
  /** @param {number | undefined} value */
  const single = (value) => new ort.Tensor("int32", [value], [1, 1]);
  /** @type {number[]} */
  let tokens = [];
  return {
    async launch() {
      tokens = [];
      let past = Object.fromEntries(names.map((name) => [name, empty]));
      const release = () => {
        for (const tensor of Object.values(past)) if (tensor !== empty) tensor.dispose();
      };
      while (tokens.length < (row.output[0] ?? 0)) {
        const x = single(tokens.at(-1) ?? prompt?.values[0]);
        const outputs = await session.run({ x, position: single(tokens.length), ...past });
        release();
        past = Object.fromEntries(names.map((name, i) => [name, outputs[`present_${i}`]]));
        tokens.push((await outputs.y.getData(true))[0]);
      }
      release();
    },
    wait: async () => {},
    sample: async () => samplesOf(row, tokens),
  };
}
