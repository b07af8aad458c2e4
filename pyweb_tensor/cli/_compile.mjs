// Byte-compiles each NAME.py in a folder to NAME.pyc, with Pyodide's own Python:
//
//   node _compile.mjs PYODIDE_FOLDER FOLDER

import path from "node:path";
import { pathToFileURL } from "node:url";

const [home, folder] = process.argv.slice(2);
const { loadPyodide } = await import(pathToFileURL(path.join(home, "pyodide.mjs")).href);
/** @type {import("pyodide").PyodideAPI} */
const pyodide = await loadPyodide();
pyodide.mountNodeFS("/sources", folder);
// Unpacking a wheel loses the files' times, so the bytecode names its source by a hash. A file with
// a syntax error gets none, and reports the error when it is imported.
pyodide.runPython(`
import glob, py_compile

mode = py_compile.PycInvalidationMode.CHECKED_HASH
for source in glob.glob("/sources/*.py"):
    py_compile.compile(source, source + "c", invalidation_mode=mode, quiet=2)
`);
