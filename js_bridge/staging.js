// Mapped buffers that large transfers go through. Fresh ones cost twice what the copy itself does,
// so they are kept for as long as transfers keep coming.
{
  const CHUNK_BYTES = 2 << 20;
  const MAX_CHUNKS = 16;
  const MIN_STAGED_BYTES = 1 << 20;
  const IDLE_MS = 1000;

  pywebTensorBridge.Staging = class {
    /** @type {Set<GPUBuffer>} Every chunk for uploads, whether it is mapped or not. */
    #chunks = new Set();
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
        const chunk = /** @type {GPUBuffer} */ (this.#ready.pop());
        const piece = bytes.subarray(done, done + CHUNK_BYTES);
        this.#spent.push(chunk);
        new Uint8Array(chunk.getMappedRange(0, piece.length)).set(piece);
        chunk.unmap();
        copies.push({ chunk, target, start: done, size: piece.length });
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
      for (const chunk of this.#spent.splice(0)) {
        const mapped = chunk.mapAsync(GPUMapMode.WRITE).then(
          () => this.#chunks.has(chunk) && this.#ready.push(chunk),
          () => this.#chunks.delete(chunk) && chunk.destroy(),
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
      for (const buffer of [...this.#chunks, this.#readable]) buffer?.destroy();
      this.#chunks.clear();
      this.#ready = [];
      this.#readable = this.#timer = undefined;
      this.#isBusy = false;
    }

    /** @param {number} size */
    #grow(size) {
      const usage = GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC;
      for (let left = size; left >= MIN_STAGED_BYTES; left -= CHUNK_BYTES) {
        if (this.#chunks.size >= MAX_CHUNKS) return;
        const chunk = this.device.createBuffer({ size: CHUNK_BYTES, usage });
        this.#chunks.add(chunk);
        this.#spent.push(chunk);
      }
    }

    #keep() {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.clear(), IDLE_MS);
    }
  };
}
