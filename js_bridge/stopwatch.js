// Times shaders on memory of its own, apart from the player, and keeps a note across page loads.
{
  const PARAMS_BYTES = 16384;
  const CACHE = "pyweb-tensor-tuning";
  /** @type {GPUErrorFilter[]} */
  const ERROR_FILTERS = ["out-of-memory", "internal", "validation"];

  /**
   * @typedef {{ code: string, grid: [number, number], params: number[] }} Runner
   * @typedef {{ runner: Runner, written: number[], read: number[], repeats: number }} Race
   */

  /** The Cache API has URLs for keys. Nothing is ever fetched from this one. @param {string} name */
  const keyOf = (name) => `https://pyweb-tensor.invalid/${name}`;

  pywebTensorBridge.Stopwatch = class {
    /** @type {Map<string, GPUComputePipeline>} Held, so that the player's copy compiles at once. */
    #pipelines = new Map();

    /** @param {GPUDevice} device */
    constructor(device) {
      this.device = device;
    }

    /** The note under this name, or "" if there is none or no storage. @param {string} name */
    async recall(name) {
      try {
        return (await (await caches.match(keyOf(name), { cacheName: CACHE }))?.text()) ?? "";
      } catch {
        return "";
      }
    }

    /** @param {string} name @param {string} note */
    async keep(name, note) {
      try {
        await (await caches.open(CACHE)).put(keyOf(name), new Response(note));
      } catch {
        // Without storage, as in Node or a private window, the next page times them again.
      }
    }

    /** A failure shows when the player compiles it. @param {string} json */
    async compile(json) {
      const { code, written, all } = JSON.parse(json);
      const layout = () => this.#layout({ written: Array(written), read: Array(all - written) });
      if (!this.#pipelines.has(code)) await this.#compile(code, layout()).catch(() => {});
    }

    /** The milliseconds in a list, empty if anything failed. @param {string} json A `Race`. */
    async race(json) {
      /** @type {(GPUBuffer | GPUQuerySet)[]} */
      const made = [];
      try {
        /** @type {Race} */
        const race = JSON.parse(json);
        const layout = this.#layout(race);
        await this.#compile(race.runner.code, layout);
        const stamps = await this.#checked(() => this.#run(race, layout, made));
        await stamps.mapAsync(GPUMapMode.READ);
        const ticks = new BigInt64Array(stamps.getMappedRange().slice(0));
        stamps.unmap();
        return [Number(ticks[1] - ticks[0]) / 1e6];
      } catch {
        return [];
      } finally {
        for (const resource of made) resource.destroy();
      }
    }

    /** @template T @param {() => T} work */
    async #checked(work) {
      for (const filter of ERROR_FILTERS) this.device.pushErrorScope(filter);
      try {
        return work();
      } finally {
        const errors = await Promise.all(ERROR_FILTERS.map(() => this.device.popErrorScope()));
        // biome-ignore lint/correctness/noUnsafeFinally: the scopes have to close either way
        if (errors.some(Boolean)) throw errors.find(Boolean);
      }
    }

    /** @param {{ written: number[], read: number[] }} race */
    #layout({ written, read }) {
      /** @type {GPUBufferBindingLayout[]} */
      const kinds = [{ type: "uniform", hasDynamicOffset: true }];
      for (const _ of written) kinds.push({ type: "storage" });
      for (const _ of read) kinds.push({ type: "read-only-storage" });
      const visibility = GPUShaderStage.COMPUTE;
      const entries = kinds.map((buffer, binding) => ({ binding, visibility, buffer }));
      return this.device.createBindGroupLayout({ entries });
    }

    /** @param {string} code @param {GPUBindGroupLayout} layout */
    async #compile(code, layout) {
      if (this.#pipelines.has(code)) return;
      const pipeline = await this.device.createComputePipelineAsync({
        layout: this.device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module: this.device.createShaderModule({ code }), entryPoint: "main" },
      });
      this.#pipelines.set(code, pipeline);
    }

    /**
     * @param {Race} race @param {GPUBindGroupLayout} layout
     * @param {(GPUBuffer | GPUQuerySet)[]} made
     */
    #run({ runner, written, read, repeats }, layout, made) {
      const { device } = this;
      const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, QUERY_RESOLVE, MAP_READ } = GPUBufferUsage;
      const create = (/** @type {number} */ size, /** @type {number} */ usage) => {
        const buffer = device.createBuffer({ size, usage });
        made.push(buffer);
        return buffer;
      };
      const params = create(PARAMS_BYTES, UNIFORM | COPY_DST);
      const zeros = create(Math.max(16, ...read), STORAGE);
      const resources = [
        { buffer: params },
        ...written.map((size) => ({ buffer: create(size, STORAGE) })),
        ...read.map((size) => ({ buffer: zeros, size })),
      ];
      const entries = resources.map((resource, binding) => ({ binding, resource }));
      const group = device.createBindGroup({ layout, entries });
      const querySet = device.createQuerySet({ type: "timestamp", count: 2 });
      made.push(querySet);
      const resolved = create(16, QUERY_RESOLVE | COPY_SRC);
      const stamps = create(resolved.size, MAP_READ | COPY_DST);

      device.queue.writeBuffer(params, 0, new Uint32Array(runner.params));
      const timed = device.createCommandEncoder();
      const indices = { beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 };
      const pass = timed.beginComputePass({ timestampWrites: { querySet, ...indices } });
      pass.setPipeline(/** @type {GPUComputePipeline} */ (this.#pipelines.get(runner.code)));
      pass.setBindGroup(0, group, [0]);
      for (let left = repeats; left > 0; left--) pass.dispatchWorkgroups(...runner.grid);
      pass.end();
      device.queue.submit([timed.finish()]);
      const encoder = device.createCommandEncoder();
      encoder.resolveQuerySet(querySet, 0, querySet.count, resolved, 0);
      encoder.copyBufferToBuffer(resolved, 0, stamps, 0, resolved.size);
      device.queue.submit([encoder.finish()]);
      return stamps;
    }
  };
}
