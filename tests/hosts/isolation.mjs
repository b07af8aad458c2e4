// Makes Node look like a cross-origin isolated page: `node --import ./isolation.mjs ...`.
// It gives just as much of a browser's Worker as js_bridge/wasm.js uses.

import { resolveObjectURL } from "node:buffer";
import { Worker as Thread } from "node:worker_threads";

const PRELUDE = `const port = process.getBuiltinModule("worker_threads").parentPort;
  globalThis.postMessage = (data) => port.postMessage(data);
  port.on("message", (data) => onmessage({ data }));
  globalThis.`;

class Worker {
  onmessage = () => {};

  /** @param {string} url Of a blob. */
  constructor(url) {
    const blob = /** @type {import("node:buffer").Blob} */ (resolveObjectURL(url));
    this.thread = blob.text().then((source) => {
      const thread = new Thread(PRELUDE + source, { eval: true, execArgv: [] });
      thread.on("message", () => this.onmessage()).unref();
      return thread;
    });
  }

  /** @param {unknown} data */
  postMessage(data) {
    this.thread.then((thread) => thread.postMessage(data));
  }
}

Object.assign(globalThis, { crossOriginIsolated: true, Worker });
