// Watches the real WebGPU API, and makes it fail on request. desktop_probe.py is its twin.

/**
 * @param {any} owner @param {string} name
 * @param {(original: (...args: any[]) => any, ...args: any[]) => any} replacement
 */
function wrap(owner, name, replacement) {
  const original = owner[name];
  owner[name] = function (/** @type {any[]} */ ...args) {
    return replacement.call(this, original.bind(this), ...args);
  };
}

class Probe {
  /** @type {GPUDevice[]} */
  devices = [];
  /** @type {Map<GPUBuffer, number>} */
  buffers = new Map();
  /** Past this many bytes, new buffers are invalid, as they are when memory has run out. */
  budget = Infinity;
  refusals = 0;
  /** @type {WeakSet<GPUBuffer>} */
  refused = new WeakSet();
  /** A text to replace in every shader, and its replacement. */
  shaderEdit = ["", ""];
  failNextSubmit = false;
  failNextUpload = false;
  noisyCanvas = false;
  /** As `noisyCanvas`, but for WebGL alone. */
  noisyWebGl = false;
  /** @type {WebGL2RenderingContext | null} The last to read an image. */
  webGl = null;
  /** As in Firefox, a canvas loses its configuration when its image is taken. */
  forgetfulCanvas = false;
  /** As in Safari on a busy GPU, this many images come blank, each after 500 ms by the clock. */
  busyImages = 0;
  /** So many images come as usual first. */
  imagesBeforeBusy = 0;
  /** If set, a lost device's mappings fail with an error of this name, and `lost` stays pending. */
  quietLossError = "";
  adapterHangs = false;
  /** Unless this is set, a software adapter passes for a GPU, so that it is the one chosen. */
  softwareAdapter = false;
  interruptNextRead = false;
  adapterRequests = 0;
  reads = 0;
  loseAtRead = 0;
  /** @type {(() => void)[]} */
  readCallbacks = [];
  emptySubmits = 0;
  submitsInFlight = 0;
  mostSubmitsInFlight = 0;
  scopes = 0;
  mostScopes = 0;

  liveBytes() {
    return [...this.buffers.values()].reduce((sum, size) => sum + size, 0);
  }

  /** @param {string} text @param {string} replacement */
  editShaders(text, replacement) {
    this.shaderEdit = [text, replacement];
  }

  /** Moves the clock on. @param {number} milliseconds */
  skip(milliseconds) {
    waited += milliseconds;
  }

  /** Calls Python once the next read has started waiting. @param {() => void} callback */
  atNextRead(callback) {
    this.readCallbacks.push(callback);
  }

  lose() {
    for (const device of this.devices.splice(0)) device.destroy();
    this.buffers.clear();
  }

  /** Calls Python from JS, which puts it out of JSPI's reach. @param {() => unknown} callback */
  call(callback) {
    return callback();
  }
}

export let probe = new Probe();
export const interrupts = new Uint8Array(1);
const SIGINT = 2;

export function resetProbe() {
  probe.lose();
  probe = new Probe();
  return probe;
}

let waited = 0; // Milliseconds that have passed only on the clock.
wrap(performance, "now", (original) => original() + waited);

/** @param {ImageBitmap} like */
function blankImage(like) {
  const canvas = new OffscreenCanvas(like.width, like.height);
  canvas.getContext("2d");
  like.close();
  return transferToImageBitmap.call(canvas);
}
const { transferToImageBitmap } = OffscreenCanvas.prototype;

wrap(globalThis, "setInterval", (original, callback, delay) =>
  original(callback, probe.adapterHangs ? 1 : delay),
);

wrap(OffscreenCanvasRenderingContext2D.prototype, "getImageData", (original, ...args) => {
  probe.reads += 1;
  probe.submitsInFlight = 0;
  const image = original(...args);
  if (probe.noisyCanvas) image.data[40] ^= 1;
  return image;
});

wrap(
  WebGL2RenderingContext.prototype,
  "readPixels",
  /** @this {WebGL2RenderingContext} */ function (original, ...args) {
    original(...args);
    if (args[4] !== this.RGBA) return; // The device "webgl" reads integers.
    probe.reads += 1;
    probe.submitsInFlight = 0;
    probe.webGl = this;
    if (probe.noisyCanvas || probe.noisyWebGl) args[6][40] ^= 1;
  },
);

if (globalThis.GPU) {
  Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", {
    get: () => probe.softwareAdapter,
  });

  wrap(GPU.prototype, "requestAdapter", (original, options) => {
    probe.adapterRequests += 1;
    return probe.adapterHangs ? new Promise(() => {}) : original(options);
  });

  wrap(GPUAdapter.prototype, "requestDevice", async (original, descriptor) => {
    const { devices } = probe;
    const device = await original(descriptor);
    devices.push(device);
    if (probe.quietLossError)
      Object.defineProperty(device, "lost", { value: new Promise(() => {}) });
    return device;
  });

  wrap(
    OffscreenCanvas.prototype,
    "transferToImageBitmap",
    /** @this {OffscreenCanvas} */ function (original) {
      let image = original();
      if (probe.busyImages > 0 && probe.imagesBeforeBusy-- <= 0) {
        probe.busyImages -= 1;
        waited += 500;
        image = blankImage(image);
      }
      if (probe.forgetfulCanvas) this.getContext("webgpu")?.unconfigure();
      return image;
    },
  );

  wrap(GPUDevice.prototype, "createBuffer", (original, descriptor) => {
    const { size } = descriptor;
    if (probe.budget < Infinity && probe.liveBytes() + size > probe.budget) {
      probe.refusals += 1;
      const invalid = original({ size, usage: 0 });
      probe.refused.add(invalid);
      return invalid;
    }
    const buffer = original(descriptor);
    probe.buffers.set(buffer, size);
    return buffer;
  });

  wrap(
    GPUBuffer.prototype,
    "destroy",
    /** @this {GPUBuffer} */ function (original) {
      probe.buffers.delete(this);
      original();
    },
  );

  wrap(GPUBuffer.prototype, "mapAsync", async (original, ...args) => {
    const earlier = probe.submitsInFlight;
    probe.reads += 1;
    const mapped = original(...args);
    if (probe.reads === probe.loseAtRead) probe.lose();
    for (const callback of probe.readCallbacks.splice(0)) queueMicrotask(callback);
    await mapped;
    probe.submitsInFlight -= earlier;
    if (probe.interruptNextRead) interrupts[0] = SIGINT;
    probe.interruptNextRead = false;
  });

  // The specification's answer for an invalid buffer is that of a lost device. Chromium's differs.
  wrap(
    GPUBuffer.prototype,
    "mapAsync",
    /** @this {GPUBuffer} */ async function (original, ...args) {
      try {
        await original(...args);
      } catch (error) {
        if (probe.quietLossError) throw new DOMException("Lost device", probe.quietLossError);
        throw probe.refused.has(this) ? new DOMException("Invalid buffer", "AbortError") : error;
      }
    },
  );

  wrap(GPUDevice.prototype, "createShaderModule", (original, { code }) =>
    original({ code: code.replace(...probe.shaderEdit) }),
  );

  wrap(GPUComputePassEncoder.prototype, "dispatchWorkgroups", (original, x, y, z) => {
    original(probe.failNextSubmit ? 2 ** 32 - 1 : x, y, z);
    probe.failNextSubmit = false;
  });

  wrap(GPUQueue.prototype, "writeBuffer", (original, buffer, ...args) => {
    if (!probe.failNextUpload || !(buffer.usage & GPUBufferUsage.STORAGE)) {
      return original(buffer, ...args);
    }
    probe.failNextUpload = false;
    return original(buffer, 0, new Uint8Array(3));
  });

  wrap(GPUQueue.prototype, "submit", (original, commands) => {
    if (commands.length) probe.submitsInFlight += 1;
    else probe.emptySubmits += 1;
    probe.mostSubmitsInFlight = Math.max(probe.mostSubmitsInFlight, probe.submitsInFlight);
    original(commands);
  });

  wrap(GPUDevice.prototype, "pushErrorScope", (original, filter) => {
    probe.mostScopes = Math.max(probe.mostScopes, ++probe.scopes);
    original(filter);
  });

  wrap(GPUDevice.prototype, "popErrorScope", (original) => {
    const owner = probe;
    return original().finally(() => owner.scopes--);
  });
}
