// The WebGPU chores that workers share.

/** @type {GPUDevice | undefined} */
let latestDevice;

export async function requestAdapter() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throw new Error(
      "Chromium finds no WebGPU adapter; install a Vulkan driver, or give --software",
    );
  }
  return adapter;
}

/** Notes the device that the worker's library opens, for `promptChromium`. */
export function watchDevices() {
  const request = GPUAdapter.prototype.requestDevice;
  GPUAdapter.prototype.requestDevice = async function (descriptor) {
    latestDevice = await request.call(this, descriptor);
    return latestDevice;
  };
}

/**
 * Chromium looks for finished work only about every 2 ms, a tenth of a batch, unless it is sent
 * more. So this sends it empty work while the harness waits for the end of a batch.
 * @returns {() => void} Stops that.
 */
export function promptChromium() {
  let device = latestDevice;
  const prompt = () => {
    device?.queue.submit([]);
    device?.pushErrorScope("validation");
    device?.popErrorScope().then(prompt, () => {});
  };
  prompt();
  return () => {
    device = undefined;
  };
}

/**
 * Counts the worker's dispatches from now on, whichever library makes them.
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
