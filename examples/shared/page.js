/** What every page does: start Python, show progress and the device, and report errors. */

import { byId, element } from "./dom.js";
import { Python } from "./python.js";

/** @import { Device } from "./python.js" */

/** @type {Record<string, string>} */
const PREFIXES = { webgpu: "WebGPU on ", webgl: "WebGL2 on " };

/** @param {Device} device */
function describe(device) {
  const prefix = PREFIXES[device.kind];
  const lines = [element("span", {}, prefix ?? "On the CPU: ", element("strong", {}, device.name))];
  if (device.reason) lines.push(element("small", {}, `Why: ${device.reason}.`));
  if (prefix && device.software) {
    lines.push(element("small", {}, "A software adapter: right answers, far slower than a GPU."));
  }
  return lines;
}

/**
 * Start an interpreter, telling the visitor in #status how it goes.
 * @returns {Promise<{ python: Python, device: Device }>}
 */
export async function startPython() {
  const status = byId("status", HTMLElement);
  const label = element("span", {}, "Loading Python");
  const bar = element("progress", { value: 0, ariaLabel: "Loading" });
  status.dataset.state = "loading";
  status.replaceChildren(label, bar);
  try {
    const python = new Python();
    python.onProgress = (done, text) => {
      bar.value = done;
      label.textContent = text;
    };
    const device = await python.start();
    status.dataset.state = device.kind;
    status.replaceChildren(...describe(device));
    return { python, device };
  } catch (error) {
    status.dataset.state = "failed";
    status.replaceChildren(
      element("strong", {}, "Python did not load. Check the connection, then reload the page."),
      element("small", {}, String(error)),
    );
    throw error;
  }
}

/** The Python that the page shows, which is the Python that it runs. */
export function shownSource() {
  return byId("python", HTMLElement).textContent ?? "";
}

/** Start an interpreter, run the Python that the page shows, and enable the page's #controls. */
export async function startExample() {
  const started = await startPython();
  await attempt(() => started.python.run(shownSource()));
  byId("controls", HTMLFieldSetElement).disabled = false;
  return started;
}

/**
 * Run a task with #result marked busy. If it fails, say so in #problem.
 * @param {() => Promise<void>} task
 */
export async function attempt(task) {
  const result = byId("result", HTMLElement);
  const problem = byId("problem", HTMLElement);
  result.ariaBusy = "true";
  try {
    await task();
    problem.textContent = "";
  } catch (error) {
    problem.textContent = error instanceof Error ? error.message : String(error);
  }
  result.ariaBusy = "false";
}

/**
 * Wrap a task so that runs never overlap. Calls made during a run become one more run after it.
 * @param {() => Promise<void>} task
 */
export function oneAtATime(task) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      await attempt(task);
    }
    running = false;
  };
}
