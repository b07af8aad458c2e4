import { byId, element, field } from "./examples/shared/dom.js";
import { attempt } from "./examples/shared/page.js";
import { setCaption, startModelPage } from "./pretrained.js";

const form = byId("form", HTMLFormElement);
const temperature = byId("temperature", HTMLInputElement);
const go = byId("go", HTMLButtonElement);
const stop = byId("stop", HTMLButtonElement);

/** Show pieces of text until there are no more, or Stop has been pressed. */
async function write() {
  const prompt = field(form, "prompt");
  const isAnswer = await python.call("start", prompt, temperature.valueAsNumber);
  const opening = element("span", { className: "prompt" }, isAnswer ? "" : prompt);
  const text = element("p", { id: "text", className: "wrapped" }, opening);
  byId("result", HTMLElement).replaceChildren(text);
  setCaption("Reading the prompt");
  /** @type {{ time: number, tokens: number } | undefined} */
  let first;
  while (!stop.disabled) {
    const [piece, tokens] = await python.call("more");
    text.append(piece);
    first ??= { time: performance.now(), tokens };
    const rate = (1000 * (tokens - first.tokens)) / (performance.now() - first.time);
    setCaption(rate > 0 ? `${tokens} tokens, ${rate.toFixed(1)} a second` : "");
    if (piece === "") break;
  }
}

/** @param {boolean} isWriting */
function setWriting(isWriting) {
  go.disabled = byId("controls", HTMLFieldSetElement).disabled = isWriting;
  stop.disabled = !isWriting;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  setWriting(true);
  await attempt(write);
  setWriting(false);
});
stop.addEventListener("click", () => {
  stop.disabled = true;
});
temperature.addEventListener("input", () => {
  byId("heat", HTMLOutputElement).value = temperature.value;
});
const python = await startModelPage(() => go.focus());
