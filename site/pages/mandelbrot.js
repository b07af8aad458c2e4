import { byId } from "./examples/shared/dom.js";
import { attempt, startExample } from "./examples/shared/page.js";

const WIDEST = 6;
/** Below this width even float64 cannot tell pixels apart. */
const NARROWEST = 1e-12;
const CLICK_PIXELS = 4;
/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const form = byId("form", HTMLFormElement);
const plane = byId("plane", HTMLCanvasElement);
const place = byId("place", HTMLSelectElement);
const size = byId("size", HTMLSelectElement);
const limit = byId("limit", HTMLInputElement);

let [x, y, width] = [0, 0, 0];
let isStale = true;
/** @type {{x: number, y: number, travelled: number} | null} The pointer, while it is down. */
let drag = null;

function goToPlace() {
  [x, y, width] = place.value.split(" ").map(Number);
}

function showControls() {
  for (const output of form.querySelectorAll("output")) output.value = limit.value;
  isStale = true;
}

/**
 * @param {number} right In widths of the view.
 * @param {number} up
 */
function move(right, up) {
  x += right * width;
  y += up * width;
  isStale = true;
}

/**
 * @param {number} factor
 * @param {MouseEvent} [event] The point under it stays where it is; by default, the centre.
 */
function zoom(factor, event) {
  const right = event ? event.offsetX / plane.clientWidth - 0.5 : 0;
  const up = event ? 0.5 - event.offsetY / plane.clientHeight : 0;
  move(right, up);
  width = Math.min(Math.max(width / factor, NARROWEST), WIDEST);
  move(-right, -up);
}

goToPlace();
showControls();
const { python, device } = await startExample();
// WebGL2 hands a kernel like this one to WebAssembly.
if (device.kind === "wasm" || device.kind === "webgl") size.value = "256";
else if (device.kind === "cpu" || device.software) size.value = "128";
await python.call("attach", plane.transferControlToOffscreen());

async function frame() {
  const where = `${x} ${y < 0 ? "−" : "+"} ${Math.abs(y)}i, ${width.toPrecision(3)} wide`;
  const start = performance.now();
  const dtype = await python.call("render", Number(size.value), x, y, width, limit.valueAsNumber);
  const milliseconds = Math.round(performance.now() - start);
  byId("caption", HTMLElement).textContent = `${where} · ${dtype} · ${milliseconds} ms`;
}

place.addEventListener("input", goToPlace);
form.addEventListener("input", showControls);
byId("in", HTMLButtonElement).addEventListener("click", () => zoom(2));
byId("out", HTMLButtonElement).addEventListener("click", () => zoom(0.5));
plane.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(event.deltaY < 0 ? 1.25 : 0.8, event);
});
plane.addEventListener("keydown", (event) => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  move(ARROWS[event.key][0] / 8, ARROWS[event.key][1] / 8);
});
plane.addEventListener("pointerdown", (event) => {
  plane.setPointerCapture(event.pointerId);
  drag = { x: event.clientX, y: event.clientY, travelled: 0 };
});
plane.addEventListener("pointermove", (event) => {
  if (!drag) return;
  const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
  drag = { x: event.clientX, y: event.clientY, travelled: drag.travelled + Math.hypot(dx, dy) };
  move(-dx / plane.clientWidth, dy / plane.clientHeight);
});
plane.addEventListener("pointerup", (event) => {
  if (drag && drag.travelled < CLICK_PIXELS) zoom(event.shiftKey ? 0.5 : 2, event);
});
plane.addEventListener("lostpointercapture", () => {
  drag = null;
});

while (true) {
  await new Promise(requestAnimationFrame);
  if (isStale) {
    isStale = false;
    await attempt(frame);
  }
}
