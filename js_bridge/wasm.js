// Running WebAssembly kernels, on one thread or on several that share their memory.
// The commands are described in pyweb_tensor/_src/backends/wasm/backend.py.
{
  const ARGUMENTS = 64; // In words. Before them is the job that the threads share.
  const PAGE_BYTES = 65536; // After the first page comes this thread's scratch memory.
  const PATIENCE_MILLISECONDS = 5000;
  const [REPEAT, WHEN] = [0, 1]; // Any other command is the address of a module.

  /**
   * What each thread has. Workers get it as text, so it refers to nothing outside itself.
   *
   * A worker never goes back to its event loop, and nothing waits for one to start: modules reach
   * it as bytes in the memory, and every thread takes tasks from one counter until none is left.
   * @param {WebAssembly.Memory} memory @param {number} scratch
   */
  const makeThread = (memory, scratch) => {
    const [LEFT, UNFINISHED, FAILED, TASKS, CODE, LENGTH, HELPERS] = [0, 1, 2, 3, 4, 5, 6];
    const MAX_KERNELS = 1024;
    const { exp, expm1, log, log1p, sin, cos, tanh, atan2, pow } = Math;
    const fmod = (/** @type {number} */ a, /** @type {number} */ b) => a % b;
    const host = { exp, expm1, log, log1p, sin, cos, tanh, atan2, pow, fmod, memory };
    /** @type {Map<number, (task: number, scratch: number) => void>} */
    const kernels = new Map();
    let helpers = 0;
    const job = new Int32Array(memory.buffer, 0, HELPERS + 1); // Used only if the memory is shared.

    /** @param {number} code @param {number} length */
    const kernelAt = (code, length) => {
      let run = kernels.get(code);
      if (!run) {
        memory.grow(0); // Brings the buffer up to date with another thread's growth.
        const module = new WebAssembly.Module(new Uint8Array(memory.buffer, code, length).slice());
        run = /** @type {() => void} */ (new WebAssembly.Instance(module, { host }).exports.run);
        if (kernels.size >= MAX_KERNELS) kernels.clear();
        kernels.set(code, run);
      }
      return run;
    };

    const help = () => {
      for (let left = Atomics.load(job, LEFT); left > 0; left = Atomics.load(job, LEFT)) {
        if (Atomics.compareExchange(job, LEFT, left, left - 1) !== left) continue;
        // The job cannot change until this task is finished.
        try {
          kernelAt(job[CODE] >>> 0, job[LENGTH])(job[TASKS] - left, scratch);
        } catch {
          Atomics.store(job, FAILED, 1);
        }
        Atomics.sub(job, UNFINISHED, 1);
      }
    };

    return {
      /** @param {number} count How many of the workers are to take tasks. */
      enlist(count) {
        helpers = count;
        Atomics.store(job, HELPERS, count);
        for (const word of [HELPERS, LEFT]) Atomics.notify(job, word);
      },
      /** @param {number} code @param {number} length @param {number} tasks */
      lead(code, length, tasks) {
        const run = kernelAt(code, length);
        if (tasks === 1 || helpers === 0) {
          for (let task = 0; task < tasks; task++) run(task, scratch);
          return;
        }
        job.set([tasks, 0, tasks, code, length], UNFINISHED);
        Atomics.store(job, LEFT, tasks);
        Atomics.notify(job, LEFT, tasks - 1);
        help();
        // A page's main thread may not sleep, and each worker has at most one task to finish.
        while (Atomics.load(job, UNFINISHED) > 0);
        if (job[FAILED]) throw new Error("a thread could not finish its task");
      },
      /** @param {number} number */
      serve(number) {
        for (;;) {
          const count = Atomics.load(job, HELPERS);
          if (number >= count) Atomics.wait(job, HELPERS, count);
          else if (Atomics.wait(job, LEFT, 0) === "not-equal") help();
        }
      },
    };
  };

  const WORKER = `onmessage = ({ data: [memory, scratch, number] }) => {
    const thread = (${makeThread})(memory, scratch);
    postMessage("ready");
    thread.serve(number);
  };`;

  /** Whether the engine has a vector instruction of three operands. @param {number[]} opcode */
  const has = (opcode) => {
    const body = [1, 1, 0x7b, 0x20, 0, 0x20, 0, 0x20, 0, 0xfd, ...opcode, 0x1a, 0x0b];
    const head = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0, 1, 4, 1, 0x60, 0, 0, 3, 2, 1, 0];
    const code = [10, body.length + 2, 1, body.length, ...body];
    return WebAssembly.validate(new Uint8Array([...head, ...code]));
  };

  /** A shared memory reserves its largest size at once, which a phone may refuse. */
  const sharedMemory = () => {
    for (let maximum = 65536; globalThis.crossOriginIsolated && maximum >= 8192; maximum /= 2) {
      try {
        return new WebAssembly.Memory({ initial: 1, maximum, shared: true });
      } catch {}
    }
  };

  class Machine {
    cores = globalThis.navigator?.hardwareConcurrency ?? 1;
    /** Whether a worker has failed to start. */
    refused = false;
    /** @type {Worker[]} */
    #workers = [];
    /** @type {Promise<unknown>} */
    #started = Promise.resolve();
    #heap;
    #memory;
    #thread;

    /** @param {BridgeHeap} heap */
    constructor(heap) {
      const shared = sharedMemory();
      this.#heap = heap;
      this.#memory = shared ?? new WebAssembly.Memory({ initial: 1 });
      this.#thread = makeThread(this.#memory, PAGE_BYTES);
      this.features = `simd ${has([0x85, 2]) ? "relaxed-simd" : ""} ${shared ? "threads" : ""}`;
    }

    /**
     * A worker that is no longer wanted only sleeps, since ending one is not safe at any moment.
     * @param {number} count @param {number[]} added The scratch memory of each new worker.
     */
    useWorkers(count, ...added) {
      if (count > 0 || this.#workers.length > 0) this.#thread.enlist(count);
      if (added.length === 0) return;
      const url = URL.createObjectURL(new Blob([WORKER], { type: "text/javascript" }));
      const starts = added.map(
        (scratch) =>
          new Promise((resolve, reject) => {
            const worker = new Worker(url);
            [worker.onmessage, worker.onerror] = [resolve, reject];
            worker.postMessage([this.#memory, scratch, this.#workers.length]);
            this.#workers.push(worker);
          }),
      );
      const settled = Promise.allSettled(starts).then((outcomes) => {
        URL.revokeObjectURL(url);
        this.refused ||= outcomes.some(({ status }) => status === "rejected");
      });
      const late = new Promise((resolve) => setTimeout(resolve, PATIENCE_MILLISECONDS));
      this.#started = Promise.race([settled, late]);
    }

    /** A promise of its own for each caller, since cancelling one must not affect the others. */
    started() {
      return this.#started.then(() => {});
    }

    /** @param {number} pages */
    grow(pages) {
      try {
        this.#memory.grow(pages - this.#memory.buffer.byteLength / PAGE_BYTES);
        return true;
      } catch {
        return false;
      }
    }

    /** @param {number} address @param {number} source In Python's memory. @param {number} size */
    write(address, source, size) {
      new Uint8Array(this.#memory.buffer, address, size).set(this.#heap.bytes(source, size));
    }

    /** @param {number} address @param {number} target In Python's memory. @param {number} size */
    read(address, target, size) {
      this.#heap.bytes(target, size).set(new Uint8Array(this.#memory.buffer, address, size));
    }

    /**
     * Runs `length` words of commands, after which come the addresses of the slots.
     * @param {number} address @param {number} length @param {number} slots
     * @returns {string} What went wrong, if anything.
     */
    play(address, length, slots) {
      const words = this.#heap.words(address, length + slots);
      let memory = new Uint32Array(0);
      const playSpan = (/** @type {number} */ start, /** @type {number} */ end) => {
        for (let at = start; at < end; ) {
          // Loading a module detaches the view of a memory that is not shared.
          if (!memory.length) memory = new Uint32Array(this.#memory.buffer);
          const code = words[at++];
          if (code === REPEAT) at = pywebTensorBridge.repeat(words, at, playSpan);
          else if (code === WHEN) {
            const flag = memory[words[length + words[at]] / 4];
            at += 3 + (flag === words[at + 1] ? 0 : words[at + 2]);
          } else {
            const [size, tasks] = [words[at++], words[at++]];
            const [buffers, count] = [words[at++], words[at++]];
            for (let k = 0; k < buffers; k++) memory[ARGUMENTS + k] = words[length + words[at++]];
            for (let k = buffers; k < count; k++) memory[ARGUMENTS + k] = words[at++];
            this.#thread.lead(code, size, tasks);
          }
        }
      };
      try {
        playSpan(0, length);
      } catch (error) {
        return String(error);
      }
      return "";
    }
  }

  pywebTensorBridge.openWasm = (heap) =>
    has([82]) ? new Machine(heap) : "this browser's WebAssembly has no SIMD";
}
