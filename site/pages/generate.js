import { byId, element } from "./examples/shared/dom.js";
import { attempt } from "./examples/shared/page.js";
import { setCaption, startModelPage } from "./pretrained.js";

const form = byId("form", HTMLFormElement);
const temperature = byId("temperature", HTMLInputElement);
const go = byId("go", HTMLButtonElement);
const stop = byId("stop", HTMLButtonElement);
const restart = byId("restart", HTMLButtonElement);
const message = byId("message", HTMLTextAreaElement);
const chat = byId("chat", HTMLElement);

/** @type {string[]} The visitor's and the model's, in turn. */
const texts = [];

/** Show pieces of the answer until there are no more, or Stop has been pressed. */
async function answer() {
  const question = message.value;
  const asked = element("p", { className: "user wrapped" }, question);
  const reply = element("p", { className: "assistant wrapped" });
  chat.append(asked, reply);
  message.value = "";
  showChat();
  try {
    await python.call("start", [...texts, question], temperature.valueAsNumber);
    await write(reply);
    texts.push(question, reply.textContent);
  } catch (error) {
    asked.remove();
    reply.remove();
    message.value ||= question;
    showChat();
    throw error;
  }
}

/** @param {HTMLElement} reply */
async function write(reply) {
  setCaption("Reading your message");
  /** @type {{ time: number, tokens: number } | undefined} */
  let first;
  while (!stop.disabled) {
    const [piece, tokens] = await python.call("more");
    reply.append(piece);
    chat.scrollTop = chat.scrollHeight;
    first ??= { time: performance.now(), tokens };
    const rate = (1000 * (tokens - first.tokens)) / (performance.now() - first.time);
    setCaption(rate > 0 ? `${tokens} tokens, ${rate.toFixed(1)} a second` : "");
    if (piece === "") break;
  }
}

function showChat() {
  chat.hidden = chat.childElementCount === 0;
  byId("empty", HTMLElement).hidden = !chat.hidden;
  chat.scrollTop = chat.scrollHeight;
  setCaption("");
}

/** @param {boolean} isWriting */
function setWriting(isWriting) {
  go.disabled = restart.disabled = byId("controls", HTMLFieldSetElement).disabled = isWriting;
  stop.disabled = !isWriting;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  setWriting(true);
  await attempt(answer);
  setWriting(false);
  message.focus();
});
message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  go.click();
});
restart.addEventListener("click", () => {
  texts.length = 0;
  chat.replaceChildren();
  showChat();
  message.focus();
});
stop.addEventListener("click", () => {
  stop.disabled = true;
});
temperature.addEventListener("input", () => {
  byId("heat", HTMLOutputElement).value = temperature.value;
});
const python = await startModelPage(() => go.focus());
