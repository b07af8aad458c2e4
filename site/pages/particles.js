// A GPUDevice cannot leave its thread, so here Python runs on the page's, beside the renderer.
import { byId, element } from "./examples/shared/dom.js";
import { attempt, shownSource } from "./examples/shared/page.js";
import { createRenderer, PARTICLE_BYTES } from "./particle-renderer.js";

const PYODIDE = new URL("runtime/pyodide/", import.meta.url).href;
const TIME_STEP = 0.02;
const HAND_MASS = 0.15;
const CANVAS_PIXELS = 1024;

const status = byId("status", HTMLElement);
const sky = byId("sky", HTMLCanvasElement);
const count = byId("count", HTMLSelectElement);
const pause = byId("pause", HTMLButtonElement);

let playing = !matchMedia("(prefers-reduced-motion: reduce)").matches;
let restartWanted = true;
let hand = [0, 0, 0];

/** @param {string} state @param {...(Node | string)} children */
function report(state, ...children) {
  status.dataset.state = state;
  status.replaceChildren(element("span", {}, ...children));
}

async function openDevice() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("This page draws with WebGPU, which this browser does not offer.");
  return { device: await adapter.requestDevice(), info: adapter.info };
}

/** Run the Python that the page shows, and return its names. @param {GPUDevice} device */
async function runShownPython(device) {
  const { loadPyodide } = await import(`${PYODIDE}pyodide-loader.js`);
  /** @type {import("pyodide").PyodideInterface} */
  const pyodide = await loadPyodide({ packages: ["pyweb-tensor"] });
  await pyodide.runPythonAsync(shownSource());
  await pyodide.globals.get("start")(device);
  return pyodide.globals;
}

/** @param {GPUDevice} device @param {import("pyodide/ffi").PyProxy} python */
async function animate(device, python) {
  const [restart, step, readbacks] = ["restart", "step", "readbacks"].map((n) => python.get(n));
  const render = createRenderer(device, sky);
  /** @type {GPUBuffer | undefined} */
  let particles;
  let steps = 0;

  async function frame() {
    if (restartWanted || !particles) {
      restartWanted = false;
      const { VERTEX, STORAGE, COPY_SRC } = GPUBufferUsage;
      const old = particles;
      const size = Number(count.value) * PARTICLE_BYTES;
      particles = device.createBuffer({ size, usage: VERTEX | STORAGE | COPY_SRC });
      restart(particles, size / PARTICLE_BYTES);
      old?.destroy();
      steps = 0;
    }
    if (playing) {
      step(TIME_STEP, ...hand);
      steps += 1;
    }
    render(particles);
    const pace = playing ? "" : " · paused";
    const caption = `Step ${steps.toLocaleString("en")} · ${readbacks()} readbacks${pace}`;
    await device.queue.onSubmittedWorkDone(); // Or a slow GPU would fall ever further behind.
    byId("caption", HTMLElement).textContent = caption;
  }

  let wasPlaying = false; // One more frame is drawn after a pause, for its caption.
  while (true) {
    if (playing || wasPlaying || restartWanted) {
      wasPlaying = playing;
      await attempt(frame);
      if (byId("problem", HTMLElement).textContent) setPlaying(false);
      wasPlaying &&= !byId("problem", HTMLElement).textContent;
    }
    await new Promise(requestAnimationFrame);
  }
}

/** @param {boolean} wanted */
function setPlaying(wanted) {
  playing = wanted;
  pause.textContent = playing ? "Pause" : "Play";
}

/** @param {PointerEvent} event */
function point({ buttons, offsetX, offsetY, type }) {
  const mass = buttons === 1 && type !== "pointerleave" ? HAND_MASS : 0;
  hand = [(2 * offsetX) / sky.clientWidth - 1, 1 - (2 * offsetY) / sky.clientHeight, mass];
}

function askForRestart() {
  restartWanted = true;
}

setPlaying(playing);
pause.addEventListener("click", () => setPlaying(!playing));
count.addEventListener("input", askForRestart);
byId("restart", HTMLButtonElement).addEventListener("click", askForRestart);
sky.onpointerdown = sky.onpointermove = sky.onpointerup = sky.onpointerleave = point;

try {
  const { device, info } = await openDevice();
  report("loading", "Loading Python ", element("progress", { ariaLabel: "Loading" }));
  const python = await runShownPython(device);
  const name = info.description || `${info.vendor} ${info.architecture}`;
  report("webgpu", "The page's own WebGPU device, on ", element("strong", {}, name));
  if (info.isFallbackAdapter) count.selectedIndex = 0;
  sky.width = sky.height = info.isFallbackAdapter ? CANVAS_PIXELS / 2 : CANVAS_PIXELS;
  byId("controls", HTMLFieldSetElement).disabled = false;
  animate(device, python);
} catch (error) {
  report("failed", element("strong", {}, error instanceof Error ? error.message : String(error)));
  byId("result", HTMLElement).hidden = true;
}
