// The page's side of `run`: starts the worker, and holds its events until the host collects them.

/**
 * @typedef {object} Job
 * @property {string} script
 * @property {string[]} args
 * @property {string} workingFolder
 * @property {string[]} folders The shared ones.
 * @property {string[]} wheels
 * @property {Record<string, string>} env
 * @property {boolean} terminal
 * @property {boolean} jspi
 */

/** @typedef {{type: string, chunks?: Uint8Array<ArrayBuffer>[], message?: string}} RunEvent */

// The host checks its time limit between two collections.
const LONGEST_WAIT_MS = 250;
const SIGINT = 2;

/**
 * @param {Job} job
 * @returns {{nextEvents: () => Promise<object[]>, interrupt: () => void}} `nextEvents` gives the
 *   events since its last call.
 */
export function start(job) {
  /** @type {RunEvent[]} */
  const events = [];
  let wake = () => {};
  /** @param {RunEvent} event */
  const record = (event) => {
    // Each event costs the host far more than each byte does, so output is merged.
    const last = events.at(-1);
    if (event.chunks && last?.type === event.type) last.chunks?.push(...event.chunks);
    else events.push(event);
    wake();
  };

  const worker = new Worker(new URL("run-worker.js", import.meta.url), { type: "module" });
  worker.onmessage = ({ data }) => record(data);
  worker.onerror = ({ message }) => record({ type: "failed", message: message ?? "no worker" });
  const signal = new Int32Array(new SharedArrayBuffer(4));
  worker.postMessage({ job, signal });

  function interrupt() {
    signal[0] = SIGINT;
    worker.postMessage("interrupted");
  }

  async function nextEvents() {
    if (events.length === 0) {
      await new Promise((resolve) => {
        wake = () => resolve(undefined);
        setTimeout(wake, LONGEST_WAIT_MS);
      });
    }
    return Promise.all(
      events.splice(0).map(async ({ chunks, ...event }) => ({
        ...event,
        bytes: new Uint8Array(await new Blob(chunks).arrayBuffer()),
      })),
    );
  }

  return { nextEvents, interrupt };
}
