// ONNX Runtime Web decoding: the keys and values stay on the GPU, and only the token is read.

import { files, readFile, samplesOf } from "./protocol.mjs";

/**
 * Graph capture needs fixed shapes, which a growing cache does not have. With an encoder beside
 * the graph, the input is that one's, and each step also takes its outputs.
 * @param {any} ort
 * @param {string} graph
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Input[]} inputs
 * @returns {Promise<import("./protocol.mjs").Prepared>}
 */
export async function prepareDecoding(ort, graph, row, [prompt]) {
  /** @param {string} file */
  const open = (file) =>
    ort.InferenceSession.create(readFile(file), {
      executionProviders: ["webgpu"],
      preferredOutputLocation: "gpu-buffer",
    });
  const session = await open(graph);
  const encoderFile = graph.replace(/\w+\.onnx$/, "encoder.onnx");
  const encoder = files.has(encoderFile) && (await open(encoderFile));
  const sound = encoder && new ort.Tensor("float32", prompt?.values, prompt?.shape);
  /** @type {string[]} */
  const names = session.inputNames.filter((/** @type {string} */ x) => x.startsWith("past"));
  const empty = new ort.Tensor("float32", [], [1, row.options.heads, 0, row.options.headWidth]);
  /** @param {number | undefined} value */
  const single = (value) => new ort.Tensor("int32", [value], [1, 1]);
  /** @type {number[]} */
  let tokens = [];
  return {
    async launch() {
      tokens = [];
      const heard = encoder ? await encoder.run({ x: sound }) : {};
      let past = Object.fromEntries(names.map((name) => [name, empty]));
      const release = () => {
        for (const tensor of Object.values(past)) if (tensor !== empty) tensor.dispose();
      };
      while (tokens.length < (row.output[0] ?? 0)) {
        const x = single(tokens.at(-1) ?? (encoder ? 0 : prompt?.values[0]));
        const outputs = await session.run({
          x,
          position: single(tokens.length),
          ...past,
          ...heard,
        });
        release();
        past = Object.fromEntries(names.map((name, i) => [name, outputs[`present_${i}`]]));
        tokens.push((await outputs.y.getData(true))[0]);
      }
      release();
      for (const tensor of Object.values(heard)) tensor.dispose();
    },
    wait: async () => {},
    sample: async () => samplesOf(row, tokens),
  };
}
