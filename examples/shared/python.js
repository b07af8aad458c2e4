/** Python with pyweb_tensor in a worker, so that no computation freezes the page. */

/**
 * @typedef {{ kind: string, name: string, software: boolean, reason: string }} Device
 *   `reason` says why WebGPU was passed over, if it was.
 * @typedef {{ kind: "stdout" | "stderr" | "png", text: string }} Output
 * @typedef {{ name: string, source: string, dispatches: number }} Kernel
 * @typedef {{ id: number, method: string, args: unknown[] }} Request
 * @typedef {{ type: "progress", done: number, label: string }
 *   | { type: "output", output: Output }
 *   | { type: "outcome", id: number, value?: unknown, error?: string, traceback?: string }} Reply
 */

/** An exception that Python raised, or a failure to load it. */
export class PythonError extends Error {
  /**
   * @param {string} message
   * @param {string} [traceback]
   */
  constructor(message, traceback = message) {
    super(message);
    this.traceback = traceback;
  }
}

export class Python {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  /** @type {Map<number, { resolve: (value: any) => void, reject: (error: Error) => void }>} */
  #pending = new Map();
  #nextId = 0;

  /** @type {(done: number, label: string) => void} */
  onProgress = () => {};
  /** @type {(output: Output) => void} */
  onOutput = () => {};

  constructor() {
    this.#worker.onmessage = ({ data }) => this.#receive(data);
    this.#worker.onerror = ({ message }) =>
      this.#rejectAll(new PythonError(message ?? "The worker's script did not load."));
  }

  /**
   * Load the interpreter and open the best device, or the one that `?device=` names. Call this
   * once, first.
   * @returns {Promise<Device>}
   */
  start() {
    return this.#request("start", [new URLSearchParams(location.search).get("device") ?? ""]);
  }

  /**
   * Run a script in a fresh namespace.
   * @param {string} source
   * @returns {Promise<void>}
   */
  run(source) {
    return this.#request("run", [source]);
  }

  /**
   * Run a script as `run` does, and list the kernels that it dispatched.
   * @param {string} source
   * @returns {Promise<Kernel[]>}
   */
  trace(source) {
    return this.#request("trace", [source]);
  }

  /**
   * Call a function of the last script. Canvases and bitmaps move to the worker for good.
   * @param {string} name
   * @param {...unknown} args
   * @returns {Promise<any>}
   */
  call(name, ...args) {
    const moved = args.filter(
      (arg) => arg instanceof OffscreenCanvas || arg instanceof ImageBitmap,
    );
    return this.#request("call", [name, args], moved);
  }

  /**
   * Call an async function whose last parameter is the `progress` of a download. That reports to
   * `onProgress`.
   * @param {string} name
   * @param {...unknown} args
   * @returns {Promise<any>}
   */
  callWithProgress(name, ...args) {
    return this.#request("call_with_progress", [name, args]);
  }

  /** End the interpreter, whatever it is doing. */
  stop() {
    this.#worker.onmessage = null;
    this.#worker.terminate();
    this.#rejectAll(new PythonError("Stopped."));
  }

  /**
   * @param {string} method
   * @param {unknown[]} args
   * @param {Transferable[]} [transfer]
   * @returns {Promise<any>}
   */
  #request(method, args, transfer = []) {
    const id = this.#nextId++;
    return new Promise((resolve, reject) => {
      this.#pending.set(id, { resolve, reject });
      this.#worker.postMessage({ id, method, args }, transfer);
    });
  }

  /** @param {Reply} reply */
  #receive(reply) {
    if (reply.type === "progress") {
      this.onProgress(reply.done, reply.label);
    } else if (reply.type === "output") {
      this.onOutput(reply.output);
    } else {
      const request = this.#pending.get(reply.id);
      this.#pending.delete(reply.id);
      if (reply.error === undefined) request?.resolve(reply.value);
      else request?.reject(new PythonError(reply.error, reply.traceback));
    }
  }

  /** @param {Error} error */
  #rejectAll(error) {
    for (const { reject } of this.#pending.values()) reject(error);
    this.#pending.clear();
  }
}
