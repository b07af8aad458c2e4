// Entry point of every worker that runs in the browser.

import { openCopy } from "./copy.mjs";
import { watchDevices } from "./gpu.mjs";
import { openJax } from "./jax.mjs";
import { openOrt } from "./ort.mjs";
import { downloadFiles, exchange, job } from "./protocol.mjs";
import { runInPyodide } from "./pyodide.mjs";
import { serve } from "./tasks.mjs";
import { openTfjs, openTfjsWasm } from "./tfjs.mjs";
import { openWllama } from "./wllama.mjs";

/** @type {Record<string, () => Promise<void>>} Any other is a way of setting up pyweb_tensor. */
const WORKERS = {
  numpy: () => runInPyodide("host"),
  "ours-startup": () => runInPyodide("startup"),
  copy: async () => serve(await openCopy()),
  jax: async () => serve(await openJax()),
  tfjs: async () => serve(await openTfjs()),
  "tfjs-wasm": async () => serve(await openTfjsWasm()),
  ort: async () => serve(await openOrt()),
  wllama: async () => serve(await openWllama()),
};

try {
  // A user's browser has started the GPU's driver before any page is opened.
  await Promise.all([navigator.gpu?.requestAdapter(), downloadFiles()]);
  watchDevices();
  if (job.library === "ours-canvas") {
    for (const name of ["Suspending", "promising"]) Reflect.deleteProperty(WebAssembly, name);
  }
  await (WORKERS[job.library] ?? (() => runInPyodide("ours")))();
} catch (error) {
  console.error(error);
  // A Python traceback ends with its message.
  await exchange(JSON.stringify({ died: String(error).trim().split("\n").at(-1) }));
}
