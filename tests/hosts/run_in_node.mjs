// Runs pytest in Pyodide in Node, with Dawn as WebGPU. It needs no network and no npm.
//
//   node run_in_node.mjs --dawn FILE --pyodide FOLDER --wheel FILE_OR_FOLDER... -- PYTEST_ARGS
//
// The wheels are NumPy, pyweb_tensor, pytest, hypothesis and their dependencies. The working
// folder is visible at its own path. `--script FILE` runs that in place of pytest, and
// `--dawn-option enable-dawn-features=...` goes to Dawn.

import fs from "node:fs";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { startPython } from "../../pyweb_tensor/cli/_web/python.js";

const GUEST = fileURLToPath(new URL("../../pyweb_tensor/cli/_guest/", import.meta.url));

const { values: options, positionals: args } = parseArgs({
  allowPositionals: true,
  options: {
    dawn: { type: "string" },
    "dawn-option": { type: "string", multiple: true, default: [] },
    pyodide: { type: "string" },
    wheel: { type: "string", multiple: true, default: [] },
    script: { type: "string", default: path.join(GUEST, "run_pytest.py") },
  },
});
if (!options.dawn || !options.pyodide || options.wheel.length === 0) {
  console.error("Give --dawn FILE, --pyodide FOLDER and at least one --wheel FILE_OR_FOLDER.");
  process.exit(2);
}

/** @param {string} given */
function wheelsAt(given) {
  if (!fs.statSync(given).isDirectory()) return [given];
  const names = fs.readdirSync(given).filter((name) => name.endsWith(".whl"));
  return names.map((name) => path.join(given, name));
}

/** @param {string} file */
const read = async (file) => new Uint8Array(await readFile(file));

const dawn = createRequire(import.meta.url)(path.resolve(options.dawn));
Object.assign(globalThis, dawn.globals);
Object.defineProperty(navigator, "gpu", { value: dawn.create(options["dawn-option"]) });

// The host's PYTHONHOME or TMPDIR would name folders that Pyodide does not have.
const passed = Object.entries(process.env).filter(([name]) =>
  /^(CI|COLUMNS|(PYWEB_TENSOR|PYTEST|HYPOTHESIS)_.*)$/.test(name),
);
const { pyodide, runScript } = await startPython({
  folder: pathToFileURL(path.join(options.pyodide, "/")),
  wheels: Promise.all(options.wheel.flatMap(wheelsAt).map(read)),
  launcher: read(path.join(GUEST, "launch.py")),
  write: (stream, bytes) => process[stream].write(bytes),
  env: /** @type {Record<string, string>} */ (Object.fromEntries(passed)),
  terminal: process.stdout.isTTY,
});

const script = path.resolve(options.script);
const folders = [process.cwd()];
if (!script.startsWith(process.cwd() + path.sep)) folders.unshift(path.dirname(script));
for (const root of folders) {
  pyodide.FS.mkdirTree(root);
  pyodide.FS.mount(pyodide.FS.filesystems.NODEFS, { root }, root);
}

const code = await runScript(script, args, process.cwd());
// Dawn keeps the event loop alive, so the process has to be ended, once its output has drained.
process.stdout.write("", () => process.exit(code));
