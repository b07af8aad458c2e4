/** The worker that hosts Pyodide. `python.js` is its only client. */

/** @import { PyodideInterface } from "pyodide" */
/** @import { Request, Reply } from "./python.js" */

const PYODIDE = new URL("../../runtime/pyodide/", import.meta.url).href;

/** Beyond this many pieces a run's output is dropped, so that an endless loop can be stopped. */
const MAX_OUTPUTS = 2000;

/** @type {Record<string, (...args: unknown[]) => Promise<unknown>>} The functions of session.py. */
let session;
let outputs = 0;

/** @param {Reply} reply */
function send(reply) {
  self.postMessage(reply);
}

/**
 * @param {"stdout" | "stderr" | "png"} kind
 * @param {string} text Text, or a picture in base64.
 */
function emit(kind, text) {
  outputs += 1;
  if (outputs <= MAX_OUTPUTS) {
    send({ type: "output", output: { kind, text } });
  } else if (outputs === MAX_OUTPUTS + 1) {
    send({ type: "output", output: { kind: "stderr", text: "Further output is not shown.\n" } });
  }
}

/**
 * @param {number} done From 0 to 1.
 * @param {string} label
 */
function report(done, label) {
  send({ type: "progress", done, label });
}

/** @param {"stdout" | "stderr"} kind */
function stream(kind) {
  const decoder = new TextDecoder();
  return {
    isatty: true,
    /** @param {Uint8Array} bytes */
    write(bytes) {
      emit(kind, decoder.decode(bytes, { stream: true }));
      return bytes.length;
    },
  };
}

/**
 * Load Python, NumPy and pyweb_tensor, and open a device.
 * @param {unknown} kind
 */
async function start(kind) {
  report(0.05, "Loading Python");
  const { fetchFile, loadPyodide } = await import(`${PYODIDE}pyodide-loader.js`);
  /** @type {PyodideInterface} */
  const pyodide = await loadPyodide();
  pyodide.setStdout(stream("stdout"));
  pyodide.setStderr(stream("stderr"));
  pyodide.setStdin({ error: true });

  report(0.5, "Loading NumPy and pyweb_tensor");
  /** @type {string[]} */
  const failures = [];
  await pyodide.loadPackage("pyweb-tensor", {
    messageCallback: () => {},
    errorCallback: (message) => failures.push(message),
  });
  if (failures.length > 0) throw new Error(failures.join("\n"));

  report(0.8, "Opening a device");
  const source = await fetchFile(new URL("session.py", import.meta.url));
  pyodide.FS.writeFile("page_session.py", source);
  pyodide.registerJsModule("page_output", { emit, report });
  session = await pyodide.runPythonAsync("import page_session; page_session");
  return session.start(kind);
}

self.addEventListener("message", async (/** @type {MessageEvent<Request>} */ { data }) => {
  const { id, method, args } = data;
  outputs = 0;
  try {
    const outcome = method === "start" ? await start(args[0]) : await session[method](...args);
    send({ type: "outcome", id, .../** @type {object} */ (outcome) });
  } catch (error) {
    send({ type: "outcome", id, error: String(error) });
  }
});
