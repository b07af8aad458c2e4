import { byId, element } from "./examples/shared/dom.js";
import { attempt, oneAtATime } from "./examples/shared/page.js";
import { setCaption, startModelPage } from "./pretrained.js";

const file = byId("file", HTMLInputElement);
const record = byId("record", HTMLButtonElement);
const result = byId("result", HTMLElement);
const player = element("audio", { controls: true });

/** @type {File | undefined} */
let sound;
/** @type {MediaRecorder | undefined} */
let recorder;

/** @param {string} text */
function placeholder(text) {
  return element("p", { className: "placeholder" }, text);
}

/** @param {[number, string]} phrase Its start in seconds, and its text. */
function line([start, text]) {
  const time = `${Math.floor(start / 60)}:${String(Math.floor(start % 60)).padStart(2, "0")}`;
  return element("li", {}, element("code", {}, time), element("span", {}, text));
}

const transcribe = oneAtATime(async () => {
  const chosen = sound;
  if (chosen === undefined) return;
  setCaption("");
  result.replaceChildren(placeholder(chosen.name));
  const start = performance.now();
  const phrases = await python.call("phrases", chosen);
  setCaption(`${chosen.name}, in ${Math.round(performance.now() - start)} ms`);
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(chosen);
  const transcript = element("ol", { className: "transcript" }, ...phrases.map(line));
  result.replaceChildren(player, phrases.length ? transcript : placeholder("Nothing was said."));
});

/** @param {boolean} isRecording */
function setRecording(isRecording) {
  record.textContent = isRecording ? "Stop" : "Record";
  file.disabled = byId("controls", HTMLFieldSetElement).disabled = isRecording;
}

async function startRecording() {
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`The microphone is not available: ${error.message}. Choose a file instead.`);
  });
  /** @type {Blob[]} */
  const parts = [];
  recorder = new MediaRecorder(microphone);
  recorder.addEventListener("dataavailable", ({ data }) => parts.push(data));
  recorder.addEventListener("stop", () => {
    for (const track of microphone.getTracks()) track.stop();
    setRecording(false);
    file.value = "";
    sound = new File(parts, "Your recording", { type: parts[0]?.type ?? "" });
    transcribe();
  });
  recorder.start();
  setRecording(true);
  setCaption("");
  result.replaceChildren(placeholder("Listening. Press Stop when you have finished."));
}

record.addEventListener("click", async () => {
  if (recorder?.state === "recording") return recorder.stop();
  record.disabled = true;
  await attempt(startRecording);
  record.disabled = false;
});
file.addEventListener("change", () => {
  sound = file.files?.[0];
  transcribe();
});
const python = await startModelPage(transcribe);
