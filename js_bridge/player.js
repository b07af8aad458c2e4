// Holds a device's buffers and pipelines by number, and plays command lists on them.
// The commands are described in pyweb_tensor/_src/backends/webgpu/driver.py.
{
  const [CREATE, COMPILE, FORGET, UPLOAD, SLOTS, DISPATCH, TIME] = [1, 2, 3, 4, 5, 6, 7];
  const [DEFINE, REPEAT, INDIRECT] = [8, 9, 10];
  const PARAMS_BYTES = 16384;
  const PARAMS_ALIGNMENT_WORDS = 64;
  const INITIAL_PARAMS_WORDS = 1024 * PARAMS_ALIGNMENT_WORDS;
  const MAX_BINDINGS = 1000;
  const MAX_PENDING_SCOPES = 64;
  /** @type {GPUErrorFilter[]} */
  const ERROR_FILTERS = ["out-of-memory", "internal", "validation"];
  const GENERATION = 4096; // A bind group is dropped once this many others have been used since.
  const BLOCK_BYTES = 2 << 20; // Of a staging buffer.
  const MAX_BLOCKS = 16;
  const MIN_STAGED_BYTES = 1 << 20;
  const IDLE_MS = 1000;

  /**
   * @typedef {object} Pipeline
   * @property {GPUComputePipelineDescriptor} descriptor
   * @property {GPUBindGroupLayout} layout
   * @property {number[]} numbers Of its bindings.
   * @property {GPUComputePipeline} [compiled]
   * @typedef {[number, GPUBufferBindingType][]} Bindings
   * @typedef {{ code: string, entryPoint: string, constants?: Record<string, number>, bindings: Bindings }} Definition
   * @typedef {{ at: number, slots: number, offset: number }} Dispatch
   *   Where its fields and its slots' handles begin in the list, and where its parameters are.
   * @typedef {Map<number, { handle: number, count: number }>} Timers By their first dispatch.
   * @typedef {{ key: Uint32Array, group: GPUBindGroup }} Entry
   * @typedef {{ block: GPUBuffer, target: GPUBuffer, start: number, size: number }} Copy
   */

  const decode = (/** @type {Uint8Array} */ bytes) => new TextDecoder().decode(bytes);

  /** The bind groups of recent dispatches. Making one costs several times what a dispatch does. */
  class BindGroups {
    /** @type {Map<number, Entry>} By a hash of the key. */
    #recent = new Map();
    /** @type {Map<number, Entry>} */
    #older = new Map();

    /** @param {(key: Uint32Array) => GPUBindGroup} create */
    constructor(create) {
      this.create = create;
    }

    get size() {
      return this.#recent.size + this.#older.size;
    }

    clear() {
      this.#recent.clear();
      this.#older.clear();
    }

    /** The group for the first `length` of these words. @param {Uint32Array} words @param {number} length */
    get(words, length) {
      let hash = 0;
      for (let at = 0; at < length; at++) {
        hash = Math.imul(hash ^ words[at], 0x9e3779b1);
        hash ^= hash >>> 15;
      }
      hash >>>= 2; // Small enough for the engine not to box it.
      let entry = this.#recent.get(hash);
      if (entry && startsWith(words, length, entry.key)) return entry.group;
      entry = this.#older.get(hash);
      if (!entry || !startsWith(words, length, entry.key)) {
        const key = words.slice(0, length);
        entry = { key, group: this.create(key) };
      }
      if (this.#recent.size >= GENERATION) [this.#older, this.#recent] = [this.#recent, new Map()];
      this.#recent.set(hash, entry);
      return entry.group;
    }
  }

  /** @param {Uint32Array} words @param {number} length @param {Uint32Array} key */
  const startsWith = (words, length, key) => {
    let at = 0;
    while (at < length && words[at] === key[at]) at++;
    return at === length && key.length === length;
  };

  /**
   * Mapped buffers that large transfers go through. Fresh ones cost twice what the copy itself
   * does, so they are kept for as long as transfers keep coming.
   */
  class Staging {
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
     * @param {GPUBuffer} target @param {Uint8Array<ArrayBuffer>} bytes @returns {Copy[]}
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
  }

  pywebTensorBridge.Player = class {
    lost = false;
    /** @type {Map<number, GPUBuffer>} */
    buffers = new Map();
    /** @type {Map<number, Pipeline>} */
    pipelines = new Map();
    bindGroups = new BindGroups((key) => this.#createBindGroup(key));
    /** @type {Set<Promise<unknown>>} */
    pendingScopes = new Set();
    /** @type {Set<Promise<unknown>>} */
    #underWay = new Set(); // Pipelines being compiled, and staging being mapped.
    /** @type {[boolean, string] | null} */
    #error = null;
    #uncaptured = ""; // Mostly the echo of an earlier error, so only used for want of one.
    #errorsTaken = 0;
    #isWatching = false; // An inner scope would take a later error for the first.
    /** @type {{ texture: GPUTexture, handle: number, bytesPerRow: number }[]} */
    #textureCopies = [];
    #params = new Uint32Array(INITIAL_PARAMS_WORDS);
    #key = new Uint32Array(1 + 3 * MAX_BINDINGS); // A pipeline, then (handle, start, size) triples.

    /** @param {GPUDevice} device @param {BridgeHeap} heap */
    constructor(device, heap) {
      this.device = device;
      this.queue = device.queue;
      this.heap = heap;
      this.paramsBuffer = this.#createParamsBuffer();
      this.screen = new pywebTensorBridge.Screen(device);
      this.staging = new Staging(device, (work) => this.#track(work));
      this.reader = new pywebTensorBridge.Reader(this);
      device.lost.then(({ reason, message }) => {
        this.lost = true;
        this.#error = [false, message || reason];
      });
      device.addEventListener("uncapturederror", (event) => {
        this.#uncaptured ||= event.error.message.trim();
      });
    }

    /**
     * The list is `length` words, followed by an (address, size) pair for each blob.
     * @param {number} address @param {number} length @param {number} blobs
     */
    play(address, length, blobs) {
      if (this.lost) return false;
      const words = this.heap.words(address, length + 2 * blobs);
      try {
        // Only making things fails in ways worth a message, and such commands come first.
        if (words[0] === SLOTS || words[0] === UPLOAD) this.#play(words, length);
        else this.watch(() => this.#play(words, length));
      } catch (error) {
        this.#note(/** @type {Error} */ (error));
      }
      this.staging.recycle();
      return true;
    }

    /** @param {number} handle */
    buffer(handle) {
      // Whatever uses a buffer that was never made has to fail as it would on an invalid one.
      return this.buffers.get(handle) ?? this.device.createBuffer({ size: 0, usage: 0 });
    }

    /** @param {number} handle */
    destroy(handle) {
      this.buffers.get(handle)?.destroy();
      this.buffers.delete(handle);
    }

    /**
     * The copy joins the next submit, whose stamp then vouches for it.
     * @param {GPUTexture} texture @param {number} handle @param {number} bytesPerRow
     */
    copyTexture(texture, handle, bytesPerRow) {
      this.#textureCopies.push({ texture, handle, bytesPerRow });
    }

    /** @param {number} size */
    createShared(size) {
      const { STORAGE, UNIFORM, VERTEX, INDEX, INDIRECT, COPY_SRC, COPY_DST } = GPUBufferUsage;
      const usage = STORAGE | UNIFORM | VERTEX | INDEX | INDIRECT | COPY_SRC | COPY_DST;
      return this.watch(() => this.device.createBuffer({ size, usage }));
    }

    /** @param {number} handle @param {GPUBuffer} buffer */
    adopt(handle, buffer) {
      this.buffers.set(handle, buffer);
    }

    /** @param {number} handle */
    disown(handle) {
      this.buffers.delete(handle);
      this.bindGroups.clear(); // They would keep the buffer from being collected.
    }

    /**
     * @param {number} handle @param {number} width @param {number} height
     * @param {number} pitch @param {BridgeCanvas} canvas
     */
    draw(handle, width, height, pitch, canvas) {
      return this.lost ? "" : this.screen.draw(this.buffer(handle), width, height, pitch, canvas);
    }

    /**
     * Run `work` and collect the message of any error. Failures are detected without this, so it
     * can be left out once too many scopes wait on an event loop that is not turning.
     * @template T @param {() => T} work
     */
    watch(work) {
      if (this.#isWatching || this.pendingScopes.size >= MAX_PENDING_SCOPES) return work();
      const taken = this.#errorsTaken;
      for (const filter of ERROR_FILTERS) this.device.pushErrorScope(filter);
      this.#isWatching = true;
      try {
        return work();
      } finally {
        this.#isWatching = false;
        const popped = ERROR_FILTERS.map(() => this.device.popErrorScope().catch(() => null));
        const scope = Promise.all(popped.reverse()).then((errors) => {
          this.pendingScopes.delete(scope);
          const error = errors.find(Boolean);
          // A read through a canvas finds a failure before the browser has said what it was.
          if (error && taken !== this.#errorsTaken) console.warn(`pyweb_tensor: ${error.message}`);
          else if (error) this.#note(error);
        });
        this.pendingScopes.add(scope);
      }
    }

    /**
     * Why a pipeline cannot be made, with the line and the column, or "" if it can.
     * @param {string} json A `Definition`. @returns {Promise<[string, number, number]>}
     */
    async check(json) {
      this.device.pushErrorScope("validation"); // It only keeps the error off the console.
      const { descriptor } = this.#describe(JSON.parse(json));
      this.device.popErrorScope().catch(() => null);
      try {
        const { messages } = await descriptor.compute.module.getCompilationInfo();
        const error = messages.find(({ type }) => type === "error");
        if (error) return [error.message, error.lineNum, error.linePos];
        await this.device.createComputePipelineAsync(descriptor);
        return ["", 0, 0];
      } catch (error) {
        return [this.lost ? "" : /** @type {Error} */ (error).message.trim(), 0, 0];
      }
    }

    /** Settles once the errors so far are known, and what is under way is done. */
    caughtUp() {
      return Promise.all([...this.pendingScopes, ...this.#underWay]);
    }

    takeError() {
      const error = this.#error ?? [false, this.#uncaptured];
      this.#error = null;
      this.#uncaptured = "";
      this.#errorsTaken += 1;
      this.staging.clear(); // Memory may be short.
      return error;
    }

    /** @param {{ message: string }} error */
    #note(error) {
      this.#error ??= [error instanceof GPUOutOfMemoryError, error.message.trim()];
    }

    /** @param {Uint32Array} words @param {number} length */
    #play(words, length) {
      let at = 0;
      const next = () => words[at++];
      const blob = (alignment = 1) => {
        const entry = length + 2 * next();
        return this.heap.bytes(words[entry], Math.ceil(words[entry + 1] / alignment) * alignment);
      };
      /** @type {Dispatch[]} */
      const dispatches = [];
      /** @type {Timers} */
      const timers = new Map();
      /** @type {Pipeline[]} */
      const added = [];
      /** @type {Copy[]} */
      const staged = [];
      let slots = 0;
      let used = 0;
      const follow = (/** @type {number} */ command) => {
        if (command === DISPATCH || command === INDIRECT) {
          dispatches.push({ at, slots, offset: 4 * used });
          at += 5 + 3 * words[at + 4];
          used = this.#addParams(words, at + 1, words[at], used);
          at += 1 + words[at];
        } else if (command === SLOTS) {
          slots = at + 1;
          at = slots + words[at];
        } else if (command === REPEAT) at = pywebTensorBridge.repeat(words, at, playSpan);
        else if (command === UPLOAD)
          staged.push(...this.staging.write(this.buffer(next()), blob(4)));
        else if (command === CREATE) this.#create(next(), next());
        else if (command === COMPILE) added.push(this.#declare(next(), next(), next(), blob()));
        else if (command === DEFINE) added.push(this.#define(next(), JSON.parse(decode(blob()))));
        else if (command === TIME) timers.set(dispatches.length, { handle: next(), count: next() });
        else if (command === FORGET) this.#forget();
        else throw new Error(`unknown command ${command}: js_bridge and the wheel do not match`);
      };
      const playSpan = (/** @type {number} */ start, /** @type {number} */ end) => {
        for (at = start; at < end; ) follow(next());
      };
      playSpan(0, length);
      if (dispatches.length) this.#submit(words, staged, dispatches, timers, used);
      else if (added.length) {
        for (const pipeline of added) this.#compileAhead(pipeline);
        this.queue.submit([]); // Or Chromium would hold them back until Python next waits.
      }
    }

    /** @param {number} handle @param {number} size */
    #create(handle, size) {
      const { STORAGE, UNIFORM, INDIRECT, COPY_SRC, COPY_DST, QUERY_RESOLVE } = GPUBufferUsage;
      const usage = STORAGE | UNIFORM | INDIRECT | COPY_SRC | COPY_DST | QUERY_RESOLVE;
      this.buffers.set(handle, this.device.createBuffer({ size, usage }));
    }

    /**
     * @param {number} number @param {number} writable @param {number} bindings
     * @param {Uint8Array} text
     */
    #declare(number, writable, bindings, text) {
      /** @type {Bindings} */
      const kinds = [[0, "uniform"]];
      for (let at = 0; at < bindings; at++) {
        kinds.push([at + 1, at < writable ? "storage" : "read-only-storage"]);
      }
      return this.#define(number, { code: decode(text), entryPoint: "main", bindings: kinds });
    }

    /** @param {number} number @param {Definition} definition */
    #define(number, definition) {
      const numbers = definition.bindings.map(([binding]) => binding);
      const pipeline = { ...this.#describe(definition), numbers };
      this.pipelines.set(number, pipeline);
      return pipeline;
    }

    /** On another thread. Should that fail, its first dispatch tells why. @param {Pipeline} pipeline */
    #compileAhead(pipeline) {
      const compiling = this.device.createComputePipelineAsync(pipeline.descriptor);
      this.#track(compiling.then((compiled) => (pipeline.compiled ??= compiled)));
    }

    /** @param {Promise<unknown>} work */
    #track(work) {
      /** @type {Promise<unknown>} */
      const settled = work.catch(() => {}).then(() => this.#underWay.delete(settled));
      this.#underWay.add(settled);
    }

    /** @param {Pipeline} pipeline */
    #compiled(pipeline) {
      pipeline.compiled ??= this.watch(() =>
        this.device.createComputePipeline(pipeline.descriptor),
      );
      return pipeline.compiled;
    }

    /** @param {Definition} definition */
    #describe({ code, entryPoint, constants, bindings }) {
      const entries = bindings.map(([binding, type], at) => ({
        binding,
        visibility: GPUShaderStage.COMPUTE,
        buffer: { type, hasDynamicOffset: at === 0 },
      }));
      const layout = this.device.createBindGroupLayout({ entries });
      const descriptor = {
        layout: this.device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module: this.device.createShaderModule({ code }), entryPoint, constants },
      };
      return { layout, descriptor };
    }

    #forget() {
      this.pipelines.clear();
      this.#renewParamsBuffer(); // It may be what failed.
    }

    #renewParamsBuffer() {
      this.paramsBuffer.destroy();
      this.paramsBuffer = this.#createParamsBuffer();
      this.bindGroups.clear();
    }

    #createParamsBuffer() {
      const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
      return this.device.createBuffer({ size: this.#params.byteLength + PARAMS_BYTES, usage });
    }

    /**
     * @param {Uint32Array} words @param {number} start @param {number} count @param {number} used
     */
    #addParams(words, start, count, used) {
      const end = used + Math.ceil(count / PARAMS_ALIGNMENT_WORDS) * PARAMS_ALIGNMENT_WORDS;
      if (end > this.#params.length) {
        const before = this.#params;
        this.#params = new Uint32Array(2 * end);
        this.#params.set(before);
        this.#renewParamsBuffer();
      }
      for (let at = 0; at < count; at++) this.#params[used + at] = words[start + at];
      return end;
    }

    /**
     * @param {Uint32Array} words @param {Copy[]} staged @param {Dispatch[]} dispatches
     * @param {Timers} timers @param {number} paramWords
     */
    #submit(words, staged, dispatches, timers, paramWords) {
      this.queue.writeBuffer(this.paramsBuffer, 0, this.#params, 0, paramWords);
      const encoder = this.device.createCommandEncoder();
      const copies = this.#textureCopies.splice(0);
      for (const { texture, handle, bytesPerRow } of copies) {
        const target = { buffer: this.buffer(handle), bytesPerRow };
        encoder.copyTextureToBuffer({ texture }, target, [texture.width, texture.height]);
      }
      for (const { block, target, start, size } of staged) {
        encoder.copyBufferToBuffer(block, 0, target, start, size);
      }
      const querySets = [];
      let timed = 0;
      for (const [first, { handle, count }] of timers) {
        timed = first + count;
        querySets.push(this.#encodeTimed(encoder, words, dispatches.slice(first, timed), handle));
      }
      const pass = encoder.beginComputePass();
      this.#encode(pass, words, dispatches.slice(timed));
      pass.end();
      this.queue.submit([encoder.finish()]);
      for (const querySet of querySets) querySet.destroy();
      for (const { texture } of copies) texture.destroy();
    }

    /**
     * @param {GPUCommandEncoder} encoder @param {Uint32Array} words @param {Dispatch[]} dispatches
     * @param {number} handle
     */
    #encodeTimed(encoder, words, dispatches, handle) {
      const count = 2 * dispatches.length;
      const querySet = this.device.createQuerySet({ type: "timestamp", count });
      for (const [at, dispatch] of dispatches.entries()) {
        const indices = { beginningOfPassWriteIndex: 2 * at, endOfPassWriteIndex: 2 * at + 1 };
        const pass = encoder.beginComputePass({ timestampWrites: { querySet, ...indices } });
        this.#encode(pass, words, [dispatch]);
        pass.end();
      }
      encoder.resolveQuerySet(querySet, 0, count, this.buffer(handle), 0);
      return querySet;
    }

    /** @param {GPUComputePassEncoder} pass @param {Uint32Array} words @param {Dispatch[]} dispatches */
    #encode(pass, words, dispatches) {
      const key = this.#key;
      const offsets = new Uint32Array(1); // A plain array takes longer to convert.
      let current = -1; // A call into WebGPU costs microseconds, even one that changes nothing.
      for (const { at, slots, offset } of dispatches) {
        key[0] = words[at];
        if (key[0] !== current) pass.setPipeline(this.#compiled(this.#pipeline(key[0])));
        current = key[0];
        const length = 1 + 3 * words[at + 4];
        for (let field = 1; field < length; field++) {
          const word = words[at + 4 + field];
          key[field] = field % 3 === 1 ? words[slots + word] : word;
        }
        offsets[0] = offset;
        pass.setBindGroup(0, this.bindGroups.get(key, length), offsets, 0, 1);
        if (words[at - 1] === DISPATCH) {
          pass.dispatchWorkgroups(words[at + 1], words[at + 2], words[at + 3]);
        } else {
          pass.dispatchWorkgroupsIndirect(this.buffer(words[slots + words[at + 1]]), words[at + 2]);
        }
      }
    }

    /** @param {number} number */
    #pipeline(number) {
      return /** @type {Pipeline} */ (this.pipelines.get(number));
    }

    /** @param {Uint32Array} key */
    #createBindGroup(key) {
      const { layout, numbers } = this.#pipeline(key[0]);
      const resources = [{ buffer: this.paramsBuffer, offset: 0, size: PARAMS_BYTES }];
      for (let at = 1; at < key.length; at += 3) {
        const [buffer, offset] = [this.buffer(key[at]), key[at + 1]];
        const room = buffer.size - (buffer.size % 4) - offset; // An adopted one may be short.
        resources.push({ buffer, offset, size: Math.min(key[at + 2], Math.max(room, 4)) });
      }
      const entries = resources.map((resource, at) => ({ binding: numbers[at], resource }));
      return this.device.createBindGroup({ layout, entries });
    }
  };
}
