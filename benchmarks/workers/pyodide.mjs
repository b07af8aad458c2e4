// Boots Pyodide with NumPy and the job's wheel, and hands the job to a Python worker.

import { readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { importFromKit, job, kitPath } from "./protocol.mjs";

/** @param {string} worker A module in this folder with an `async def main(job)`. */
export async function runInPyodide(worker) {
  const { loadPyodide } = await importFromKit("pyodide/pyodide.mjs");
  const pyodide = await loadPyodide({ env: { PYTHONPATH: "/source" } });
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const wheel of [
    kitPath("numpy.whl"),
    kitPath("protobuf.whl"),
    ...(job.wheel ? [job.wheel] : []),
  ]) {
    pyodide.unpackArchive(new Uint8Array(readFileSync(wheel)), "wheel", { extractDir });
  }
  pyodide.mountNodeFS("/source/benchmarks", dirname(import.meta.dirname));
  pyodide.mountNodeFS("/inputs", dirname(job.inputs));

  // A browser's GPU process is up before any page runs. Node starts the driver on first use.
  await navigator.gpu.requestAdapter();

  const globals = pyodide.toPy({ job: { ...job, inputs: `/inputs/${basename(job.inputs)}` } });
  await pyodide.runPythonAsync(
    `import importlib
importlib.invalidate_caches()
from benchmarks.workers.${worker} import main
await main(job)`,
    { globals },
  );
}
