// ONNX Runtime Web's WebGPU provider, with inputs and output kept in GPU buffers.

import { createStorage, readFloats } from "./gpu.mjs";
import { prepareDecoding } from "./ort_decoding.mjs";
import { download, files, importFromKit, inDtype, kitVersion, samplesOf } from "./protocol.mjs";

/**
 * @typedef {object} Setup
 * @property {string} model A file of ../onnx, without its ending; or one of the job's files.
 * @property {boolean} [capture] Record the dispatches once, then replay them.
 * @property {"NCHW" | "NHWC"} [layout]
 */

/** @type {Record<string, Record<string, Setup>>} Beyond, or instead of, the usual two. */
const MORE_SETUPS = {
  sum: {
    // A reduction gets one workgroup for each output, so a plain sum leaves the card idle.
    staged: { model: "sum_staged" },
    "staged, graph capture": { model: "sum_staged", capture: true },
  },
  // By default it transposes to NHWC and back.
  conv: { "NCHW, graph capture": { model: "conv", capture: true, layout: "NCHW" } },
  depthwise: { "NCHW, graph capture": { model: "depthwise", capture: true, layout: "NCHW" } },
  attention: { "fused, graph capture": { model: "attention_fused", capture: true } },
  // Each output of a scan adds up all the elements before it, so only short ones are feasible.
  cumsum: {
    "": { model: "cumsum_staged" },
    "graph capture": { model: "cumsum_staged", capture: true },
  },
};

/** @returns {Promise<import("./protocol.mjs").Library>} */
export async function openOrt() {
  const ort = await importFromKit("ort/ort.jspi.bundle.min.mjs");
  ort.env.webgpu.powerPreference = "high-performance";
  ort.env.wasm.numThreads = 1;
  ort.env.wasm.wasmPaths = "/kit/ort/";
  // A session starts the runtime and opens the device, which no first result includes.
  await ort.InferenceSession.create("/kit/ort/negate.onnx", { executionProviders: ["webgpu"] });
  return {
    version: await kitVersion("onnxruntime-web"),
    variants(row, inputs) {
      const model = modelOf(row);
      const optimized = row.graph?.replace(/model\.onnx$/, "optimized.onnx") ?? "";
      if (row.op === "decode") {
        return {
          "": () => prepareDecoding(ort, model, row, inputs),
          ...(files.has(optimized) && {
            optimized: () => prepareDecoding(ort, optimized, row, inputs),
          }),
        };
      }
      const setups = {
        "": { model },
        // A captured graph is tied to its buffers, so it cannot take or give an array.
        ...(row.transfer ? {} : { "graph capture": { model, capture: true } }),
        ...MORE_SETUPS[row.op],
        ...(files.has(optimized) && {
          "optimized, graph capture": { model: optimized, capture: true },
        }),
      };
      return Object.fromEntries(
        Object.entries(setups).map(([name, setup]) => [
          name,
          () => prepare(ort, setup, row, inputs),
        ]),
      );
    },
  };
}

/** @param {import("./protocol.mjs").Row} row */
function modelOf({ op, graph, dtype, inputs, options: { axis, transposeA, transposeB } }) {
  if (graph) return graph;
  if (op === "sum_axis") return `sum_axis_${axis}`;
  if (op !== "matmul") return op;
  if (transposeA || transposeB) return transposeA ? "matmul_aT_b" : "matmul_a_bT";
  if (dtype === "float16") return "matmul_half";
  const ranks = inputs.map((shape) => shape.length).join("_");
  return ranks === "2_2" ? op : `matmul_${ranks}`;
}

/**
 * @param {any} ort
 * @param {Setup} setup
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Input[]} inputs
 * @returns {Promise<import("./protocol.mjs").Prepared>}
 */
async function prepare(ort, { model, capture = false, layout }, row, inputs) {
  const graph = files.get(model) ?? (await download(`/kit/ort/${model}.onnx`));
  const session = await ort.InferenceSession.create(graph, {
    executionProviders: [{ name: "webgpu", preferredLayout: layout }],
    preferredOutputLocation: row.transfer === "readback" ? "cpu" : "gpu-buffer",
    enableGraphCapture: capture,
    freeDimensionOverrides: dimensionsOf(inputs),
  });
  /** @type {GPUDevice} */
  const device = await ort.env.webgpu.device;

  const feeds = Object.fromEntries(
    inputs.map(({ values, shape }, index) => {
      const name = session.inputNames[index];
      if (row.transfer === "upload") return [name, new ort.Tensor(values, shape)];
      const buffer = createStorage(device, values.length);
      device.queue.writeBuffer(buffer, 0, inDtype(row, values).buffer);
      const dataType = { token: "int32", complex64: "float32" }[row.dtype] ?? row.dtype;
      return [name, ort.Tensor.fromGpuBuffer(buffer, { dataType, dims: shape })];
    }),
  );
  /** @type {any} */
  let output;
  return {
    async launch() {
      output?.dispose();
      output = (await session.run(feeds)).y;
    },
    wait: () => device.queue.onSubmittedWorkDone(),
    async sample() {
      if (row.transfer === "readback") return samplesOf(row, output.data);
      const Floats = row.dtype === "float16" ? Float16Array : Float32Array;
      return readFloats(device, output.gpuBuffer, row.positions, Floats);
    },
  };
}

/**
 * Fixed shapes let the optimiser do more. The models name axis 1 of input 0 `d0_1`, and so on.
 * @param {import("./protocol.mjs").Input[]} inputs
 */
function dimensionsOf(inputs) {
  return Object.fromEntries(
    inputs.flatMap(({ shape }, input) => shape.map((size, axis) => [`d${input}_${axis}`, size])),
  );
}
