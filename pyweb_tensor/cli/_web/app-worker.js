// The worker of an exported app: downloads what app.json lists, then runs the script.

import { fetchFile, loadPyodide } from "./pyodide-loader.js";
import { startPython } from "./python.js";

/**
 * @typedef {object} Manifest
 * @property {string} script
 * @property {Record<string, string>} versions
 * @property {Record<string, number>} sizes
 */

const HOME = "/app";

/** @param {import("./app.js").AppEvent} event */
const send = (event) => postMessage(event);
/** @param {string} name A path within the exported folder. */
const load = (name) =>
  fetchFile(new URL(`../${name.split("/").map(encodeURIComponent).join("/")}`, import.meta.url));
/** @param {unknown} error */
const fail = (error) => send({ type: "failed", message: String(error) });

/**
 * Reports the progress of every fetch, Pyodide's own included, until the result is called.
 * @param {number} total
 */
function watchDownloads(total) {
  const plainFetch = fetch;
  let loaded = 0;
  /** @param {Uint8Array} chunk */
  function write(chunk) {
    loaded += chunk.length;
    if (self.fetch !== plainFetch) send({ type: "progress", loaded, total });
  }
  self.fetch = async (...args) => {
    const response = await plainFetch(...args);
    response.clone().body?.pipeTo(new WritableStream({ write })).catch(fail);
    return response;
  };
  return () => {
    self.fetch = plainFetch;
  };
}

async function main() {
  /** @type {Manifest} */
  const manifest = JSON.parse(new TextDecoder().decode(await load("app.json")));
  const { script, versions, sizes } = manifest;
  const names = Object.keys(sizes);
  // Modules are imported, not fetched, so their bytes are never seen.
  const fetched = names.filter((name) => !/^(web\/|pyodide\/.*\.js$)/.test(name));
  const stopWatching = watchDownloads(fetched.reduce((sum, name) => sum + sizes[name], 0));

  const files = names.filter((name) => name.startsWith("files/"));
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  const [{ pyodide, preparePage, runScript }, contents] = await Promise.all([
    startPython({
      folder: new URL("../pyodide/", import.meta.url),
      loadPyodide,
      wheels: Promise.all(names.filter((name) => name.startsWith("wheels/")).map(load)),
      launcher: load("guest/launch.py"),
      write: (type, bytes) => send({ type, text: decoders[type].decode(bytes, { stream: true }) }),
    }),
    Promise.all(files.map(load)),
  ]);
  stopWatching();

  for (const [index, bytes] of contents.splice(0).entries()) {
    const path = HOME + files[index].slice("files".length);
    pyodide.FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    pyodide.FS.writeFile(path, bytes, { canOwn: true });
  }
  pyodide.setStdin({ stdin: () => null });
  const device = await preparePage(
    (png) => send({ type: "picture", png: png.toJs() }),
    (text) => send({ type: "note", text }),
  );
  send({ type: "started", device, versions });
  send({ type: "exit", code: await runScript(`${HOME}/${script}`, [], HOME) });
}

main().catch(fail);
