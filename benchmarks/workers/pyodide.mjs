// Boots Pyodide with NumPy, the job's wheel and its files, and hands the job to a Python worker.

import { promptChromium } from "./gpu.mjs";
import { browser, download, exchange, files, importFromKit, job } from "./protocol.mjs";

/** @param {string} worker A module in this folder with an `async def main`. */
export async function runInPyodide(worker) {
  const { loadPyodide } = await importFromKit("pyodide/pyodide.mjs");
  const pyodide = await loadPyodide();
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  const archives = ["/inputs/source.zip", "/kit/numpy.whl"];
  if (job.wheel) archives.push("/wheel");
  for (const path of archives) pyodide.unpackArchive(await download(path), "zip", { extractDir });
  for (const [name, bytes] of files) {
    pyodide.FS.mkdirTree(`/inputs/${name}`.replace(/\/[^/]*$/, ""));
    pyodide.FS.writeFile(`/inputs/${name}`, bytes, { canOwn: true });
  }

  Object.assign(globalThis, { promptChromium });
  await pyodide.runPythonAsync(
    `import importlib, json
importlib.invalidate_caches()
from benchmarks.workers.${worker} import main
await main(json.loads(job), exchange, browser)`,
    { globals: pyodide.toPy({ job: JSON.stringify(job), exchange, browser }) },
  );
}
