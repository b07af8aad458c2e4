// The card's copy bandwidth: a plain vec4 kernel from one large buffer to another.

import { createStorage, readFloats, requestAdapter } from "./gpu.mjs";
import { sizeOf } from "./protocol.mjs";

const WORKGROUP = 256;
const GRID_WIDTH = 128;

const SHADER = /* wgsl */ `
@group(0) @binding(0) var<storage, read> source: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> destination: array<vec4f>;

@compute @workgroup_size(${WORKGROUP})
fn main(@builtin(global_invocation_id) id: vec3u) {
  let i = id.y * ${GRID_WIDTH * WORKGROUP} + id.x;
  if (i < arrayLength(&source)) {
    destination[i] = source[i];
  }
}`;

/** @returns {Promise<import("./protocol.mjs").Library>} */
export async function openCopy() {
  const adapter = await requestAdapter();
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const device = await adapter.requestDevice({
    requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
  });
  return {
    version: "A plain kernel",
    variants: (row, inputs) => ({ "": async () => prepare(device, row, inputs) }),
  };
}

/**
 * @param {GPUDevice} device
 * @param {import("./protocol.mjs").Row} row
 * @param {import("./protocol.mjs").Input[]} inputs
 * @returns {import("./protocol.mjs").Prepared}
 */
function prepare(device, row, inputs) {
  const { values } = /** @type {import("./protocol.mjs").Input} */ (inputs[0]);
  const floats = sizeOf(row.output);
  const source = createStorage(device, floats);
  const destination = createStorage(device, floats);
  for (let offset = 0; offset < source.size; offset += values.byteLength) {
    device.queue.writeBuffer(source, offset, values);
  }
  const pipeline = device.createComputePipeline({
    layout: "auto",
    compute: { module: device.createShaderModule({ code: SHADER }) },
  });
  const bindGroup = device.createBindGroup({
    layout: pipeline.getBindGroupLayout(0),
    entries: [source, destination].map((buffer, binding) => ({ binding, resource: { buffer } })),
  });
  return {
    launch() {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, bindGroup);
      pass.dispatchWorkgroups(GRID_WIDTH, Math.ceil(floats / 4 / WORKGROUP / GRID_WIDTH));
      pass.end();
      device.queue.submit([encoder.finish()]);
    },
    wait: () => device.queue.onSubmittedWorkDone(),
    sample: () => readFloats(device, destination, row.positions),
  };
}
