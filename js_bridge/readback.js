// Copying GPU buffers into Python's memory.
//
// A copy that fails leaves its staging buffer as it was and reports nothing. So each copy ends
// with a number that no earlier one had, and counts only if that number arrives.
{
  const SMALL_BYTES = 1 << 16; // Staging buffers of this size are kept for reuse.
  const MAX_SPARE = 8;
  const CANVAS_ALIGNMENT = 4096;
  const TEST_WORDS = SMALL_BYTES / 4;
  // Odd, so none repeats. Tickets of 1, 2, 3 would be found among a staging buffer's old data.
  const TICKET_STEP = 0xd1b54a33;
  const PROMPT_MS = 8; // Beside a longer wait, the browser's own delay counts for little.
  const IS_CHROMIUM = /Chrome\//.test(globalThis.navigator?.userAgent ?? "");

  /** A read through a mapped buffer. Python awaits `wait`, calls `copyTo`, and always closes. */
  class PendingRead {
    #mapped = false;
    #closed = false;
    #ready;

    /**
     * @param {BridgePlayer} player @param {GPUBuffer} staging @param {number} size
     * @param {number} ticket @param {GPUBuffer[]} spare @param {boolean} catchesUp
     */
    constructor(player, staging, size, ticket, spare, catchesUp) {
      this.player = player;
      this.staging = staging;
      this.size = size;
      this.ticket = ticket;
      this.spare = spare;
      this.#ready = this.#map(catchesUp);
    }

    wait() {
      this.player.reader.prompt(this.staging);
      return this.#ready;
    }

    /** As `wait`, for Python that is suspended. @param {() => void} resume */
    notify(resume) {
      this.wait().then(() => resume());
    }

    /** @param {boolean} catchesUp */
    async #map(catchesUp) {
      const earlier = catchesUp && this.player.caughtUp();
      try {
        await this.staging.mapAsync(GPUMapMode.READ, 0, this.size + 4);
        this.#mapped = true;
      } catch {
        if (!this.#closed) await this.player.reader.checkDevice();
      }
      await earlier;
    }

    /** @param {number} address @returns {BridgeOutcome} */
    copyTo(address) {
      if (this.player.lost) return "lost";
      if (!this.#mapped) return "failed";
      const range = this.staging.getMappedRange(0, this.size + 4);
      if (new Uint32Array(range, this.size, 1)[0] !== this.ticket) return "failed";
      this.player.heap.write(address, new Uint8Array(range, 0, this.size));
      return "done";
    }

    close() {
      this.#closed = true;
      const isSmall = this.staging.size === SMALL_BYTES;
      if (!this.#mapped || (isSmall && this.spare.length >= MAX_SPARE)) {
        this.staging.destroy();
        return;
      }
      this.staging.unmap();
      if (isSmall) this.spare.push(this.staging);
      else this.player.staging.keepReadable(this.staging);
    }
  }

  pywebTensorBridge.Reader = class {
    hasCanvas = typeof OffscreenCanvas !== "undefined";
    #canvasIsExact = false;
    #hasAnswered = false; // Once it has, a blank image means that the device is gone.
    #ticket = new Uint32Array(1);
    /** @type {GPUBuffer[]} */
    #spare = [];
    /** @type {Promise<void> | undefined} */
    #checking;
    #needsPrompts;
    #isPrompting = false;
    #promptUntil = 0;
    /** @type {GPUBuffer} That of the latest read, which ends last. */
    #awaited;

    /** @param {BridgePlayer} player */
    constructor(player) {
      this.player = player;
      this.device = player.device;
      // A software adapter needs the processor for the work itself.
      this.#needsPrompts = IS_CHROMIUM && !this.device.adapterInfo?.isFallbackAdapter;
      this.ticketBuffer = this.#copyable(4);
      this.witness = this.#awaited = this.#mappable(4);
      // Set aside now, so that tensors can still be read when memory is full.
      this.canvasStaging = this.#copyable(SMALL_BYTES);
      this.#spare.push(this.#mappable(SMALL_BYTES));
    }

    /**
     * @param {number} address Of (handle, start, size) triples. @param {number} count
     * @param {boolean} catchesUp Whether it also waits for shaders and for errors' messages.
     */
    begin(address, count, catchesUp = true) {
      const ranges = this.player.heap.words(address, count);
      const size = totalSize(ranges);
      let staging =
        size + 4 <= SMALL_BYTES ? this.#spare.pop() : this.player.staging.takeReadable(size + 4);
      if (!staging) {
        this.player.watch(() => {
          staging = this.#mappable(Math.max(size + 4, SMALL_BYTES));
        });
      }
      const target = /** @type {GPUBuffer} */ (staging);
      const ticket = this.#gather(ranges, target);
      return new PendingRead(this.player, target, size, ticket, this.#spare, catchesUp);
    }

    /**
     * Chromium's GPU process looks for finished work after each submit, and else only every 2 ms.
     * So a short wait sends it empty submits, each once the last has been answered.
     * @param {GPUBuffer} staging It is being mapped.
     */
    async prompt(staging) {
      this.#awaited = staging;
      this.#promptUntil = performance.now() + PROMPT_MS;
      if (this.#isPrompting || !this.#needsPrompts) return;
      this.#isPrompting = true;
      while (this.#awaited.mapState === "pending" && performance.now() < this.#promptUntil) {
        this.device.pushErrorScope("validation");
        const answer = this.device.popErrorScope().catch(() => null);
        this.device.queue.submit([]); // It also sends the question off at once.
        await answer;
      }
      this.#isPrompting = false;
    }

    /**
     * A lost device and a buffer that could not be made may refuse a mapping in the same way, and
     * `device.lost` may settle only later. A buffer that is known to exist tells them apart.
     */
    checkDevice() {
      this.#checking ??= this.witness
        .mapAsync(GPUMapMode.READ)
        .then(() => this.witness.unmap())
        .catch((error) => {
          this.player.lost ||= error.name !== "RangeError"; // That one is a lack of memory.
        })
        .finally(() => {
          this.#checking = undefined;
        });
      return this.#checking;
    }

    /**
     * Read without returning to the event loop, by way of a canvas.
     * @param {number} address @param {number} count @param {number} outAddress
     * @returns {BridgeOutcome}
     */
    now(address, count, outAddress) {
      if (this.player.lost) return "lost";
      const verdict = this.#canvasIsExact ? "done" : this.#testCanvas();
      if (verdict !== "done") return verdict;
      const bytes = this.#throughCanvas(this.player.heap.words(address, count));
      if (bytes === "stuck") return "silent";
      if (bytes === "blank") {
        if (typeof this.#throughCanvas(new Uint32Array()) !== "string") return "failed";
        if (!this.player.screen.giveUpWebGl()) return "silent";
        // WebGL's context may be all that was lost. A 2d one is trusted after a test of its own.
        this.#canvasIsExact = false;
        return this.now(address, count, outAddress);
      }
      this.player.heap.write(outAddress, bytes);
      return "done";
    }

    /** The bytes in these ranges, or why they did not arrive. @param {Uint32Array} ranges */
    #throughCanvas(ranges) {
      const size = totalSize(ranges);
      const room = Math.ceil((size + 4) / CANVAS_ALIGNMENT) * CANVAS_ALIGNMENT;
      const staging = room <= SMALL_BYTES ? this.canvasStaging : this.#copyable(room);
      try {
        const ticket = this.#gather(ranges, staging);
        const bytes = new Uint8Array(size + 4);
        const outcome = this.player.screen.read(staging, bytes, bytes.length);
        if (outcome !== "done") return outcome;
        const arrived = new Uint32Array(bytes.buffer, size, 1)[0] === ticket;
        return arrived ? bytes.subarray(0, size) : "blank";
      } catch {
        return "blank"; // A buffer to read from is gone, or there is no room for the bytes.
      } finally {
        if (staging !== this.canvasStaging) staging.destroy();
      }
    }

    /**
     * Some browsers add noise to what a canvas returns, to defeat fingerprinting.
     * @returns {BridgeOutcome}
     */
    #testCanvas() {
      const sent = Uint32Array.from({ length: TEST_WORDS }, (_, at) => Math.imul(at, 0x9e3779b1));
      const received = new Uint32Array(TEST_WORDS);
      this.device.queue.writeBuffer(this.canvasStaging, 0, sent);
      const bytes = new Uint8Array(received.buffer);
      const outcome = this.player.screen.read(this.canvasStaging, bytes, SMALL_BYTES);
      if (outcome === "stuck" || (outcome === "blank" && this.#hasAnswered)) return "silent";
      this.#canvasIsExact = sent.every((word, at) => word === received[at]);
      if (!this.#canvasIsExact && this.player.screen.giveUpWebGl()) return this.#testCanvas();
      this.hasCanvas = this.#hasAnswered = this.#canvasIsExact;
      return this.hasCanvas ? "done" : "garbled";
    }

    /** @param {number} size */
    #mappable(size) {
      const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
      return this.device.createBuffer({ size, usage });
    }

    /** @param {number} size */
    #copyable(size) {
      const usage = GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
      return this.device.createBuffer({ size, usage });
    }

    /**
     * Copy the ranges into `staging`, followed by a new ticket, which is returned.
     * @param {Uint32Array} ranges @param {GPUBuffer} staging
     */
    #gather(ranges, staging) {
      this.#ticket[0] += TICKET_STEP;
      this.device.queue.writeBuffer(this.ticketBuffer, 0, this.#ticket);
      const encoder = this.device.createCommandEncoder();
      let done = 0;
      for (let at = 0; at < ranges.length; at += 3) {
        const source = this.player.buffer(ranges[at]);
        encoder.copyBufferToBuffer(source, ranges[at + 1], staging, done, ranges[at + 2]);
        done += ranges[at + 2];
      }
      encoder.copyBufferToBuffer(this.ticketBuffer, 0, staging, done, 4);
      this.device.queue.submit([encoder.finish()]);
      return this.#ticket[0];
    }
  };

  /** @param {Uint32Array} ranges */
  const totalSize = (ranges) =>
    ranges.reduce((sum, word, at) => sum + (at % 3 === 2 ? word : 0), 0);
}
