// The worker of `run`: one script, with the host's folders and standard streams.

import { HostDisk } from "./host-disk.js";
import { shareFolders } from "./host-files.js";
import { fetchFile } from "./pyodide-loader.js";
import { startPython } from "./python.js";

/** @param {string} url */
const download = (url) => fetchFile(new URL(url, import.meta.url));

/** @param {import("./run.js").Job} job */
async function run(job) {
  if (!job.jspi) Reflect.deleteProperty(WebAssembly, "Suspending");
  const { pyodide, runScript } = await startPython({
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

  postMessage({ type: "started" });
  const code = await runScript(job.script, job.args, job.workingFolder);
  postMessage({ type: "exit", code });
}

/** @param {unknown} error */
function fail(error) {
  postMessage({ type: "failed", message: String(error) });
}

self.onmessage = ({ data }) => run(data).catch(fail);
