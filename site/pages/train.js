import { Chart } from "./chart.js";
import { byId, element } from "./examples/shared/dom.js";
import { attempt, startExample } from "./examples/shared/page.js";
import { Pad } from "./pad.js";

const HELD_OUT = 1000;
/** Steps between two points of the loss, few enough for the curve to be seen growing. */
const MOST_STEPS_A_FRAME = 5;

const steps = byId("steps", HTMLSelectElement);
const pause = byId("pause", HTMLButtonElement);
const caption = byId("caption", HTMLElement);
const seen = /** @type {CanvasRenderingContext2D} */ (
  byId("seen", HTMLCanvasElement).getContext("2d")
);
const loss = new Chart("loss", "Loss", 2.5, (value) => value.toFixed(2));
const accuracy = new Chart("accuracy", "Accuracy", 1, (value) => `${(value * 100).toFixed(1)}%`);
const bars = Array.from({ length: 10 }, () => element("span", { className: "bar" }));
byId("odds", HTMLElement).append(
  ...bars.map((bar, digit) => element("div", { className: "odd" }, bar, `${digit}`)),
);

let playing = true;
let restartWanted = true;
let readingWanted = false;
/** @type {number | null} The held-out digit on show, if any. */
let example = null;
let step = 0;
let total = 0;

const pad = new Pad(byId("pad", HTMLCanvasElement), () => {
  example = null;
  readingWanted = true;
});

function showControls() {
  pause.textContent = playing ? "Pause" : "Continue";
  pause.disabled = step === total;
}

const { python, device } = await startExample();
const slow = device.software && device.kind !== "wasm";
const [batch, tested] = slow ? [32, 100] : [64, HELD_OUT];
if (slow) steps.value = "300";
const asked = Number(new URLSearchParams(location.search).get("steps"));
if (Number.isInteger(asked) && asked > 0) steps.add(new Option(`${asked}`, `${asked}`, true, true));

async function restart() {
  restartWanted = false;
  [step, total, playing] = [0, Number(steps.value), true];
  loss.clear();
  accuracy.clear();
  caption.textContent = "Compiling the first step";
  await python.call("restart", total);
}

async function train() {
  const count = Math.min(slow ? 1 : MOST_STEPS_A_FRAME, total - step);
  const start = performance.now();
  const latest = await python.call("train", count, batch);
  const rate = Math.round((count * batch * 1000) / Math.max(performance.now() - start, 1));
  step += count;
  loss.add(step / total, latest);
  if (step % 10 === 0 || step === total) {
    accuracy.add(step / total, await python.call("accuracy", tested));
    readingWanted = true;
  }
  const [done, all, pace, others] = [step, total, rate, tested].map((number) =>
    number.toLocaleString("en"),
  );
  caption.textContent = `Step ${done} of ${all} · ${pace} digits a second · tested on ${others}`;
}

/** @returns {Promise<[number[], number[]]>} The network's input, and its odds for each digit. */
async function read() {
  if (example !== null) return python.call("read_held_out", example);
  return pad.lines.length > 0 ? python.call("read_drawing", pad.lines) : [[], []];
}

async function showReading() {
  readingWanted = false;
  const [image, odds] = await read();
  const picture = seen.createImageData(28, 28);
  for (const [index, ink] of image.entries()) {
    picture.data.set([255, 255, 255, ink * 255], 4 * index);
  }
  seen.putImageData(picture, 0, 0);
  for (const [digit, bar] of bars.entries()) bar.style.height = `${100 * (odds[digit] ?? 0)}%`;
  const guess = odds.length > 0 ? `${odds.indexOf(Math.max(...odds))}` : "?";
  const output = byId("guess", HTMLOutputElement);
  if (output.value !== guess) output.value = guess;
}

async function frame() {
  try {
    if (restartWanted) await restart();
    if (playing && step < total) await train();
    if (readingWanted) await showReading();
  } catch (error) {
    playing = false;
    throw error;
  } finally {
    showControls();
  }
}

/** @type {Record<string, () => void>} */
const actions = {
  pause() {
    playing = !playing;
    showControls();
  },
  restart() {
    restartWanted = true;
  },
  clear() {
    pad.clear();
    example = null;
    readingWanted = true;
  },
  example() {
    actions.clear();
    example = Math.floor(Math.random() * HELD_OUT);
  },
};
for (const [id, action] of Object.entries(actions)) {
  byId(id, HTMLButtonElement).addEventListener("click", action);
}
steps.addEventListener("input", actions.restart);

// If the digits did not load, that is the error to leave on show.
const loaded = !byId("problem", HTMLElement).textContent;
while (loaded) {
  await new Promise(requestAnimationFrame);
  if (restartWanted || readingWanted || (playing && step < total)) await attempt(frame);
}
