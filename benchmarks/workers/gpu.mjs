// WebGPU for Node, from the kit's Dawn, and the buffer chores that workers share.

import { createRequire } from "node:module";
import { kitPath } from "./protocol.mjs";

/** Gives this process `navigator.gpu` and the GPU* globals, as a page has them. */
export function installWebGpu() {
  const dawn = createRequire(import.meta.url)(kitPath("dawn.node"));
  Object.assign(globalThis, dawn.globals);
  // Dawn would round timestamps to 65 µs, which is longer than some of the kernels.
  // It withholds float16 on NVIDIA's Vulkan driver alone, and the peers have no row without it.
  const gpu = dawn.create([
    "disable-dawn-features=timestamp_quantization",
    "enable-dawn-features=vulkan_enable_f16_on_nvidia",
  ]);
  Object.defineProperty(navigator, "gpu", { value: gpu });
}

export async function requestAdapter() {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throw new Error("Dawn finds no adapter; install a Vulkan driver or set VK_DRIVER_FILES");
  }
  return adapter;
}

/**
 * Counts the process's dispatches from now on, whichever library makes them.
 * @returns {() => number}
 */
export function countDispatches() {
  let count = 0;
  const dispatch = GPUComputePassEncoder.prototype.dispatchWorkgroups;
  GPUComputePassEncoder.prototype.dispatchWorkgroups = function (...grid) {
    count += 1;
    return dispatch.apply(this, grid);
  };
  return () => count;
}

/**
 * @param {GPUDevice} device
 * @param {number} floats
 */
export function createStorage(device, floats) {
  return device.createBuffer({
    size: Math.ceil(floats / 4) * 16,
    usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST,
  });
}

/**
 * @param {GPUDevice} device
 * @param {GPUBuffer} buffer
 * @param {number[]} positions
 * @param {Float32ArrayConstructor | Float16ArrayConstructor} Floats
 */
export async function readFloats(device, buffer, positions, Floats = Float32Array) {
  const staging = device.createBuffer({
    size: 4 * positions.length,
    usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
  });
  const perWord = 4 / Floats.BYTES_PER_ELEMENT;
  const encoder = device.createCommandEncoder();
  for (const [slot, position] of positions.entries()) {
    encoder.copyBufferToBuffer(buffer, 4 * Math.floor(position / perWord), staging, 4 * slot, 4);
  }
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  const words = new Floats(staging.getMappedRange());
  const values = positions.map((at, slot) => Number(words[slot * perWord + (at % perWord)]));
  staging.destroy();
  return values;
}
