import { byId } from "./examples/shared/dom.js";
import { attempt, startExample } from "./examples/shared/page.js";

const form = byId("form", HTMLFormElement);
const dish = byId("dish", HTMLCanvasElement);
const preset = byId("preset", HTMLSelectElement);
const size = byId("size", HTMLSelectElement);
const pause = byId("pause", HTMLButtonElement);
const [steps, feed, kill] = ["steps", "feed", "kill"].map((id) => byId(id, HTMLInputElement));

let playing = !matchMedia("(prefers-reduced-motion: reduce)").matches;
/** After a pause one more frame is drawn, so that the caption says "paused". */
let wasPlaying = false;
let restartWanted = true;
/** @type {[number, number][]} Places that were drawn on since the last frame. */
const drops = [];
let step = 0;

function showControls() {
  pause.textContent = playing ? "Pause" : "Play";
  for (const output of form.querySelectorAll("output")) {
    output.value = byId(output.htmlFor.value, HTMLInputElement).value;
  }
}

/** @param {PointerEvent} event */
function draw(event) {
  if (event.buttons !== 1) return;
  drops.push([event.offsetX / dish.clientWidth, event.offsetY / dish.clientHeight]);
}

showControls();
const { python, device } = await startExample();
if (device.software) size.value = "128";
await python.call("attach", dish.transferControlToOffscreen());

async function frame() {
  if (restartWanted) {
    restartWanted = false;
    step = 0;
    await python.call("restart", Number(size.value));
  }
  for (const [x, y] of drops.splice(0)) await python.call("drop", x, y);
  const count = playing ? steps.valueAsNumber : 0;
  const start = performance.now();
  await python.call("advance", count, feed.valueAsNumber, kill.valueAsNumber);
  step += count;
  const pace = playing ? `${Math.round(performance.now() - start)} ms a frame` : "paused";
  byId("caption", HTMLElement).textContent = `Step ${step.toLocaleString("en")} · ${pace}`;
}

/**
 * Pause on an error, and leave it on show.
 * @param {unknown} error
 */
function halt(error) {
  playing = false;
  wasPlaying = false;
  showControls();
  throw error;
}

preset.addEventListener("input", () => {
  [feed.value, kill.value] = preset.value.split(" ");
  restartWanted = true;
});
size.addEventListener("input", () => {
  restartWanted = true;
});
byId("restart", HTMLButtonElement).addEventListener("click", () => {
  restartWanted = true;
});
pause.addEventListener("click", () => {
  playing = !playing;
  showControls();
});
form.addEventListener("input", showControls);
dish.addEventListener("pointerdown", draw);
dish.addEventListener("pointermove", draw);

while (true) {
  await new Promise(requestAnimationFrame);
  if (playing || wasPlaying || restartWanted || drops.length > 0) {
    wasPlaying = playing;
    await attempt(() => frame().catch(halt));
  }
}
