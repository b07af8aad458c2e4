// Python's memory, by address.
globalThis.pywebTensorBridge ??= /** @type {PywebTensorBridge} */ ({});

/** Growing the heap detaches every view of it, so a view must not outlive the call that took it. */
pywebTensorBridge.Heap = class {
  /** @param {{ HEAPU8: Uint8Array<ArrayBuffer> }} module */
  constructor(module) {
    this.module = module;
  }

  /** @param {number} address @param {number} length */
  bytes(address, length) {
    return new Uint8Array(this.module.HEAPU8.buffer, address, length);
  }

  /** @param {number} address @param {number} count */
  words(address, count) {
    return new Uint32Array(this.module.HEAPU8.buffer, address, count);
  }

  /** @param {number} address @param {ArrayBufferView} target */
  read(address, target) {
    const bytes = new Uint8Array(target.buffer, target.byteOffset, target.byteLength);
    bytes.set(this.bytes(address, bytes.length));
  }

  /** @param {number} address @param {ArrayBufferView} source */
  write(address, source) {
    const bytes = new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
    this.bytes(address, bytes.length).set(bytes);
  }
};
