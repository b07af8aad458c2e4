// Mapped buffers that large transfers go through. Fresh ones cost twice what the copy itself does,
// so they are kept for as long as transfers keep coming.
{
  const BLOCK_BYTES = 2 << 20;
  const MAX_BLOCKS = 16;
  const MIN_STAGED_BYTES = 1 << 20;
  const IDLE_MS = 1000;

  pywebTensorBridge.Staging = class {
    /** @type {Set<GPUBuffer>} Every block for uploads, whether it is mapped or not. */
    #blocks = new Set();
    /** @type {GPUBuffer[]} Those that are mapped, and so are known to exist. */
    #ready = [];
    /** @type {GPUBuffer[]} Those that are to be mapped once the submit is made. */
    #spent = [];
    /** @type {GPUBuffer | undefined} */
    #readable;
    /** @type {ReturnType<typeof setTimeout> | undefined} */
    #timer;
    #isBusy = false; // An earlier submit has had large uploads too.

    /** @param {GPUDevice} device @param {(work: Promise<unknown>) => void} track */
    constructor(device, track) {
      this.device = device;
      this.track = track;
    }

    /**
     * Upload now, or give the copies that the next submit has to begin with.
     * @param {GPUBuffer} target @param {Uint8Array<ArrayBuffer>} bytes @returns {BridgeCopy[]}
     */
    write(target, bytes) {
      const copies = [];
      let done = 0;
      while (bytes.length - done >= MIN_STAGED_BYTES && this.#ready.length) {
        const block = /** @type {GPUBuffer} */ (this.#ready.pop());
        const piece = bytes.subarray(done, done + BLOCK_BYTES);
        this.#spent.push(block);
        new Uint8Array(block.getMappedRange(0, piece.length)).set(piece);
        block.unmap();
        copies.push({ block, target, start: done, size: piece.length });
        done += piece.length;
      }
      if (done < bytes.length) this.device.queue.writeBuffer(target, done, bytes.subarray(done));
      if (bytes.length >= MIN_STAGED_BYTES) {
        if (this.#isBusy) this.#grow(bytes.length - done);
        this.#keep();
      }
      return copies;
    }

    /** Call it after the submit. */
    recycle() {
      this.#isBusy = this.#timer !== undefined;
      for (const block of this.#spent.splice(0)) {
        const mapped = block.mapAsync(GPUMapMode.WRITE).then(
          () => this.#blocks.has(block) && this.#ready.push(block),
          () => this.#blocks.delete(block) && block.destroy(),
        );
        this.track(mapped);
      }
    }

    /** A buffer to read this much through, if one is left from an earlier read. @param {number} size */
    takeReadable(size) {
      const buffer = this.#readable;
      this.#readable = undefined;
      if (buffer && buffer.size >= size) return buffer;
      buffer?.destroy();
    }

    /** @param {GPUBuffer} buffer */
    keepReadable(buffer) {
      this.#readable?.destroy();
      this.#readable = buffer;
      this.#keep();
    }

    clear() {
      clearTimeout(this.#timer);
      for (const buffer of [...this.#blocks, this.#readable]) buffer?.destroy();
      this.#blocks.clear();
      this.#ready = [];
      this.#readable = this.#timer = undefined;
      this.#isBusy = false;
    }

    /** @param {number} size */
    #grow(size) {
      const usage = GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC;
      for (let left = size; left >= MIN_STAGED_BYTES; left -= BLOCK_BYTES) {
        if (this.#blocks.size >= MAX_BLOCKS) return;
        const block = this.device.createBuffer({ size: BLOCK_BYTES, usage });
        this.#blocks.add(block);
        this.#spent.push(block);
      }
    }

    #keep() {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.clear(), IDLE_MS);
    }
  };
}
