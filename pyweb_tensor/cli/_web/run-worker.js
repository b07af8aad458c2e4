// The worker of `run`: one script, with the host's folders and standard streams.

import { HostDisk } from "./host-disk.js";
import { shareFolders } from "./host-files.js";
import { fetchFile } from "./pyodide-loader.js";
import { startPython } from "./python.js";

const IDLE_MS = 1000;

/** @param {string} url */
const download = (url) => fetchFile(new URL(url, import.meta.url));

/**
 * @param {import("./run.js").Job} job
 * @param {Int32Array} signal The number of a signal that Python has yet to see, or 0.
 */
async function run(job, signal) {
  if (!job.jspi) Reflect.deleteProperty(WebAssembly, "Suspending");
  const { pyodide, runScript, handleInterrupts, cancelTasks } = await startPython({
    folder: new URL("../pyodide/", import.meta.url),
    wheels: Promise.all(job.wheels.map(download)),
    launcher: download("../guest/launch.py"),
    write: (type, bytes) => postMessage({ type, chunks: [bytes] }),
    env: job.env,
    terminal: job.terminal,
  });
  const disk = new HostDisk(pyodide);
  pyodide.setStdin({ stdin: () => disk.readStdin(), autoEOF: false });
  shareFolders(disk, job.folders);

  pyodide.setInterruptBuffer(signal);
  handleInterrupts((number) => Atomics.store(signal, 0, number));
  // Python sees a signal only while it runs, so a script that goes on waiting is cancelled.
  self.onmessage = () => setTimeout(() => Atomics.exchange(signal, 0, 0) && cancelTasks(), IDLE_MS);

  postMessage({ type: "started" });
  const code = await runScript(job.script, job.args, job.workingFolder);
  postMessage({ type: "exit", code });
}

/** @param {unknown} error */
function fail(error) {
  postMessage({ type: "failed", message: String(error) });
}

self.onmessage = ({ data }) => run(data.job, data.signal).catch(fail);
