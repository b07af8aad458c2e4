// Python's memory, by address, and the command lists in it.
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

// The command REPEAT, which every player has: see pyweb_tensor/_src/backends/program.py.
// `at` is where its fields begin. It leaves the words as they were, and gives the next command's place.
pywebTensorBridge.repeat = (words, at, play) => {
  const [turns, length, count] = [words[at], words[at + 1], words[at + 2]];
  const start = at + 3 + 2 * count;
  const advance = (/** @type {number} */ by) => {
    for (let k = at + 3; k < start; k += 2) words[start + words[k]] += Math.imul(words[k + 1], by);
  };
  for (let turn = 0; turn < turns; turn++) {
    play(start, start + length);
    advance(1);
  }
  advance(-turns);
  return start + length;
};
