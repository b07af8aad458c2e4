// Times the "wasm" device beside TF.js's Wasm back end and Pyodide's NumPy, in one process.
//
//   node benchmarks/wasm.mjs --kit FOLDER --wheel FILE [--tfjs FOLDER] [--small]

import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";

const { values: options } = parseArgs({
  options: {
    kit: { type: "string" },
    wheel: { type: "string" },
    tfjs: { type: "string" },
    small: { type: "boolean", default: false },
  },
});
if (!options.kit || !options.wheel) {
  console.error("Give --kit FOLDER, which `python -m benchmarks.kit` makes, and --wheel FILE.");
  process.exit(2);
}
const tfjsFolder = resolve(options.tfjs ?? join(options.kit, "tfjs-wasm"));

const tf = await import(pathToFileURL(join(tfjsFolder, "tfjs.mjs")).href);
tf.env().set("PROD", true);
tf.env().set("WASM_HAS_MULTITHREAD_SUPPORT", false);
tf.setWasmPaths(`${tfjsFolder}/`);
if (!(await tf.setBackend("wasm"))) throw new Error("TF.js could not start its Wasm back end");

/** @type {Record<string, (a: unknown, b: unknown) => unknown>} */
const PEER = {
  matmul: (a, b) => tf.matMul(a, b),
  chain: (a, b) => tf.tanh(tf.mul(tf.relu(tf.add(tf.mul(a, b), a)), 0.5)),
};

/** @param {string} name @param {number} side @param {Float32Array[]} inputs */
function preparePeer(name, side, ...inputs) {
  const [a, b] = inputs.map((values) => tf.tensor(values, [side, side]));
  const run = () => tf.tidy(() => PEER[name](a, b));
  return { launch: () => run().dispose(), result: () => run().dataSync() };
}

const { loadPyodide } = await import(
  pathToFileURL(resolve(options.kit, "pyodide/pyodide.mjs")).href
);
const pyodide = await loadPyodide({ env: { PYTHONPATH: "/source" } });
await import("../tests/hosts/isolation.mjs");
const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
for (const wheel of [join(options.kit, "numpy.whl"), options.wheel]) {
  pyodide.unpackArchive(new Uint8Array(readFileSync(wheel)), "wheel", { extractDir });
}
pyodide.mountNodeFS("/source/benchmarks", import.meta.dirname);
const met = await pyodide.runPythonAsync(
  `import importlib
importlib.invalidate_caches()
from benchmarks.workers.wasm import main
await main(prepare_peer, small)`,
  { globals: pyodide.toPy({ prepare_peer: preparePeer, small: options.small }) },
);
process.exit(met ? 0 : 1);
