// Starts Pyodide with a set of wheels. Shared by `run`, exported apps and the Node test host.

/** @typedef {import("pyodide").PyodideAPI} Pyodide */

/**
 * @typedef {object} Launcher The functions of _guest/launch.py.
 * @property {(script: string, args: string[], folder: string) => Promise<number>} runScript
 * @property {(showPng: (png: import("pyodide/ffi").PyBuffer) => void,
 *   showNote: (text: string) => void) => Promise<string>} preparePage
 * @property {(postpone: (signal: number) => void) => void} handleInterrupts
 * @property {() => void} cancelTasks
 */

/**
 * @param {object} options
 * @param {URL} options.folder Pyodide's own files.
 * @param {typeof import("pyodide").loadPyodide} [options.loadPyodide] In place of Pyodide's own.
 * @param {Promise<Uint8Array[]>} options.wheels
 * @param {Promise<Uint8Array>} options.launcher The source of _guest/launch.py.
 * @param {(stream: "stdout" | "stderr", bytes: Uint8Array<ArrayBuffer>) => void} options.write
 * @param {Record<string, string>} [options.env]
 * @param {boolean} [options.terminal] Whether the output goes to a terminal.
 * @returns {Promise<Launcher & {pyodide: Pyodide}>}
 */
export async function startPython({
  folder,
  loadPyodide,
  wheels,
  launcher,
  write,
  env,
  terminal = false,
}) {
  const options = { env: { ...env } };
  /** @type {Promise<Pyodide>} */
  const loading = loadPyodide
    ? loadPyodide({ ...options, indexURL: folder.href })
    : import(new URL("pyodide.mjs", folder).href).then((own) => own.loadPyodide(options));
  const [pyodide, archives, source] = await Promise.all([loading, wheels, launcher]);

  /** @param {"stdout" | "stderr"} stream */
  const writer = (stream) => ({
    isatty: terminal,
    /** @param {Uint8Array} bytes A view of the Wasm heap, so it is copied. */
    write(bytes) {
      write(stream, bytes.slice());
      return bytes.length;
    },
  });
  pyodide.setStdout(writer("stdout"));
  pyodide.setStderr(writer("stderr"));

  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const archive of archives) pyodide.unpackArchive(archive, "zip", { extractDir });
  pyodide.runPython("import importlib; importlib.invalidate_caches()");

  const globals = pyodide.toPy({ __name__: "launch" });
  pyodide.runPython(new TextDecoder().decode(source), { globals, filename: "<launcher>" });
  const runScript = globals.get("run_script");
  return {
    pyodide,
    runScript: (...args) => Promise.race([suddenEnd(pyodide), runScript(...args)]),
    preparePage: globals.get("prepare_page"),
    handleInterrupts: globals.get("handle_interrupts"),
    cancelTasks: globals.get("cancel_tasks"),
  };
}

/**
 * After `os._exit` or a crash, Pyodide settles none of its promises, and calls only this hook.
 * @param {Pyodide} pyodide
 * @returns {Promise<number>} The exit code.
 */
function suddenEnd(pyodide) {
  return new Promise((resolve, reject) => {
    /** @param {Error & {status?: number}} error */
    Reflect.get(pyodide, "_api").on_fatal = (error) => {
      if (error.status === undefined) reject(new Error(`Python crashed: ${error.message}`));
      else resolve(error.status);
    };
  });
}
